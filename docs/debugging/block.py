"""A bug: two additions whose result is never returned."""

import mindspore as ms
from mindspore import nn, ops


class Block(nn.Cell):
    def __init__(self, width):
        super().__init__()
        self.dense = nn.Dense(width, width)
        self.shift = ms.Parameter(ops.ones(width))

    def construct(self, x):
        hidden = ops.tanh(self.dense(x))
        out = hidden + x
        out = out + self.shift
        scale = ops.sqrt(ms.Tensor(0.25))
        return hidden * scale


class Net(nn.Cell):
    def __init__(self):
        super().__init__()
        self.block = Block(64)
        self.head = nn.Dense(64, 10)

    def construct(self, x):
        return self.head(self.block(x))


ms.set_context(mode=ms.GRAPH_MODE)
print(Net()(ops.ones((32, 64))).shape)
