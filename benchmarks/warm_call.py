"""Microseconds for a warm call of a compiled function, or of an operator, whose kernels take next to no time.

python benchmarks/warm_call.py
"""

import importlib.util
import timeit

import numpy as np

import sporeling as ms
from sporeling import nn, ops


def report(name, call, number=20_000, per=1):
    call()
    print(f"{name:<42}{min(timeit.repeat(call, number=number, repeat=5)) / number / per * 1e6:10.3f} us")


def affine(x, y):
    return x * y + 1


def count_up(n):
    i, total = n * 0, n * 0
    while i < n:
        i, total = i + 1, total + i % 7
    return total


def add_up(x):
    total = x
    for _ in range(500):
        total = total + x
    return total.asnumpy()


def main():
    array = np.ones(4, np.float32)
    x, compiled = ms.Tensor(array), ms.jit(affine, fullgraph=True)
    report("x * y + 1", lambda: compiled(x, x))
    if importlib.util.find_spec("jax"):
        import jax

        y, peer = jax.numpy.asarray(array), jax.jit(affine)
        report("x * y + 1, by jax.jit", lambda: peer(y, y).block_until_ready())

    for _ in range(100):  # until the recording is compiled
        add_up(x)
    report("one operator in PyNative mode", lambda: add_up(x), number=100, per=500)

    trips, loop = ms.Tensor(1_000_000), ms.jit(count_up, fullgraph=True)
    report("one trip of a scalar loop", lambda: loop(trips), number=3, per=1_000_000)

    ms.set_context(mode=ms.GRAPH_MODE, jit_syntax_level=ms.STRICT)
    net = nn.SequentialCell([nn.Dense(2, 2) for _ in range(100)])
    step = nn.TrainOneStepCell(nn.WithLossCell(net, nn.MSELoss()), nn.Adam(net.trainable_params()))
    batch = ops.ones((1, 2))
    report("a training step with 600 Parameters", lambda: step(batch, batch), number=200)


if __name__ == "__main__":
    main()
