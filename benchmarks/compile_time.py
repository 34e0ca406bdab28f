"""Seconds for the first call of a training step in GRAPH_MODE, with an empty kernel cache.

python benchmarks/compile_time.py [LAYERS ...]
"""

import os
import sys
import tempfile
import time

import sporeling as ms
from sporeling import nn, ops


class Block(nn.Cell):
    def __init__(self):
        super().__init__()
        self.dense = nn.Dense(16, 16)

    def construct(self, x):
        return x + 0.01 * ops.tanh(self.dense(x))


def first_step(layers):
    net = nn.SequentialCell([Block() for _ in range(layers)])
    step = nn.TrainOneStepCell(nn.WithLossCell(net, nn.MSELoss()), nn.SGD(net.trainable_params()))
    batch, start = ops.ones((8, 16)), time.perf_counter()
    step(batch, batch).item()
    return time.perf_counter() - start


def main():
    ms.set_context(mode=ms.GRAPH_MODE, jit_syntax_level=ms.STRICT)
    with tempfile.TemporaryDirectory() as os.environ["SPORELING_CACHE_DIR"]:
        for layers in map(int, sys.argv[1:] or (100, 1000)):
            seconds = first_step(layers)
            print(f"{layers:6} layers {seconds:8.2f} s {seconds / layers * 1e3:8.2f} ms a layer")


if __name__ == "__main__":
    main()
