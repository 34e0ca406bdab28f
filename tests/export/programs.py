"""Programs that between them use every rule of the writers, each with the arguments of a few calls."""

from typing import Any, NamedTuple

import numpy as np

import sporeling as ms
from sporeling import Parameter, Tensor, mint, nn, ops


def noise(*shape, seed=0, dtype=np.float32):
    return np.random.default_rng(seed).uniform(-1, 1, shape).astype(dtype)


def whole(*shape, top=10, seed=0, dtype=np.int32):
    return (np.abs(noise(*shape, seed=seed)) * top).astype(dtype)


class Program(NamedTuple):
    make: Any
    calls: list
    dynamic: bool = False  # the first axis of each argument
    has_onnx: bool = True

    def build(self):
        ms.set_seed(1)
        return self.make()

    def examples(self):
        shapes = [(None, *x.shape[1:]) if self.dynamic else x.shape for x in self.calls[0]]
        return [Tensor(shape=s, dtype=Tensor(x).dtype) for s, x in zip(shapes, self.calls[0], strict=True)]

    def results(self, net):
        return [flat(net(*map(Tensor, call))) for call in self.calls]


def flat(result):
    if isinstance(result, tuple | list):
        return [x for item in result for x in flat(item)]
    return [result.asnumpy().copy() if isinstance(result, Tensor) else np.asarray(result)]


PROGRAMS = {}


def program(*calls, **options):
    def register(x):
        PROGRAMS[x.__name__] = Program(x if isinstance(x, type) else lambda: x, list(calls), **options)
        return x

    return register


def layers(name, make, *shapes, **options):
    PROGRAMS[name] = Program(lambda: nn.SequentialCell(make()), [(noise(*shape),) for shape in shapes], **options)


layers("mlp", lambda: [nn.Dense(5, 8), nn.GELU(), nn.LayerNorm((8,)), nn.Dense(8, 3), nn.Softmax()], (4, 2, 5))
layers(
    "images",
    lambda: [
        *(nn.Conv2d(2, 4, 3, 2, has_bias=True), nn.BatchNorm2d(4), nn.HSwish(), nn.MaxPool2d(3, 2, "same")),
        *(nn.Conv2d(4, 4, 3, dilation=2, group=2), nn.GroupNorm(2, 4), nn.AvgPool2d(2, 1, "same")),
        *(nn.Conv2dTranspose(4, 2, 3, 2), nn.Upsample((5, 7), mode="bilinear"), nn.AdaptiveAvgPool2d(2), nn.Flatten()),
    ],
    (2, 2, 10, 9),
    (1, 2, 10, 9),
    dynamic=True,
)
layers("sounds", lambda: [nn.Conv1d(2, 3, 3), nn.MaxPool1d(2, 2), nn.Conv1dTranspose(3, 2, 2, 2)], (2, 2, 8))
layers("volumes", lambda: [nn.Conv3d(1, 2, 2), nn.MaxPool3d(2), nn.Conv3dTranspose(2, 1, 2, 2)], (1, 1, 3, 4, 4))
layers("lstm", lambda: [nn.LSTM(3, 4, bidirectional=True)], (5, 2, 3))
layers("gru_of_any_length", lambda: [nn.GRU(3, 4, bidirectional=True)], (5, 2, 3), (2, 2, 3), dynamic=True)
layers("transformer", lambda: [nn.TransformerEncoderLayer(8, 2, 16, 0.0, "gelu", batch_first=True)], (2, 3, 8))


@program((noise(3, 4), noise(4, seed=1)))
def arithmetic(x, y):
    unary = ops.sin, ops.cos, ops.tan, ops.asin, ops.atan, ops.sinh, ops.erf, ops.erfc, ops.expm1, ops.log1p, ops.sign
    exact = ops.floor(x * 3), ops.ceil(x * 3), ops.round(x * 3), x // y, x % y, ops.maximum(x, y), -x, x / y
    return [f(x) for f in unary], exact, x.abs() ** y, ops.log2(x.abs()), ops.rsqrt(x + 2), ops.log_softmax(x, 0)


@program((whole(6) - 5, whole(6, seed=1, top=3) + 1))
def integers(a, b):
    flags, short = a > 0, a.astype(ms.int8)
    bits = a & b, a | b, a ^ b, ~a, a << b, a >> b, flags & (b <= 2), flags ^ (b == 1), ~flags
    return a // b, a % b, ops.relu(a), short * short, bits, flags.any(), flags.all(), ops.where(b > 1, flags, ~flags)


@program((noise(3, 4, 5), whole(2, top=3)))
def moves(x, rows):
    y = x * 1
    y[1:, ::2] = 7
    y[:, :, rows] = x[:, :, :2] * 0
    padded = ops.pad(x, (1, 2, 0, 1), value=3), ops.pad(x, (1, 2), mode="reflect"), ops.roll(x, 2, 1), ops.tril(x)
    return y, x[::-1, 1:3, ::-2], x[rows - 3], x.T, ops.tile(x, (1, 2, 1)), padded, ops.one_hot(rows, 4), x[:, 2:2]


@program((noise(3, 5),))
def reductions(x):
    ranked = ops.sort(x, 1, True), ops.topk(x, 2), x.argmax(1), x.argmin()
    return x.sum(), x.mean(0), x.prod(1), x.max(1), x.min(), x.var(1), x.cumsum(1), ranked, x[x > 0]


@program(*[(noise(n, 6), noise(n, 6, seed=1)) for n in (3, 1, 4)], dynamic=True)
def shapes(x, y):
    both = ops.concat([x, y])
    rows = ops.arange(x.shape[0])
    return (x + y).mean(0), both.reshape(2, -1, 3), both[1:], x @ y.T, ops.ones_like(x), rows, x.shape[0] * 2


@program((noise(2, 3),), (-noise(2, 3),))
class Branch(nn.Cell):
    def __init__(self):
        super().__init__()
        self.dense = nn.Dense(3, 3)

    def construct(self, x):
        if x.sum() > 0:
            return self.dense(x), 1
        return x * x, 2


@program(*[(noise(3), np.array(n, np.int32)) for n in (3, 0, 9)])
class Loops(nn.Cell):
    def __init__(self):
        super().__init__()
        self.step = Parameter(noise(3))

    def construct(self, x, n):
        while n > 0:
            k = n
            while k > 1:
                x, k = x + self.step, k // 2
            if x.abs().sum() > 12:
                break
            n = n - 1
        return x, n


@program((noise(3), np.array(4, np.int32)), (noise(3), np.array(0, np.int32)))
def counting(x, n):
    total, k = ops.zeros(3), Tensor(0, ms.int32)
    while k < n:
        total, k = total + x * k, k + 1
    for j in range(n):
        total = total * 0.5 + j
    k = Tensor(0, ms.int32)
    while k < 3:
        total, k = total + x, k + 1
    return total


def _factorial(n):
    return n if n <= 1 else n * _factorial(n - 1)


@program((np.array(5, np.int32),), (np.array(1, np.int32),), has_onnx=False)
def recursion(n):
    return _factorial(n) + 1


@program(*[(noise(3, seed=k),) for k in range(3)], has_onnx=False)
class Running(nn.Cell):
    def __init__(self):
        super().__init__()
        self.last, self.before = Parameter(noise(3), "last"), Parameter(noise(3, seed=1), "before")

    def construct(self, x):
        oldest = self.before * 1
        ops.assign(self.before, self.last)
        if x.sum() > 0:
            ops.assign_add(self.last, x)
        return oldest, self.last


def _training():
    net = nn.SequentialCell(nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2), nn.MaxPool2d(2, 2), nn.Flatten(), nn.Dense(8, 3))
    loss = nn.WithLossCell(net, nn.CrossEntropyLoss())
    return nn.TrainOneStepCell(loss, nn.Momentum(net.trainable_params(), 0.1, 0.9)).set_train()


PROGRAMS["training"] = Program(_training, [(noise(4, 1, 4, 4), whole(4, top=3))] * 3, has_onnx=False)


@program((noise(2, 2, 4, 4), noise(3, 2, 2, 2)))
def derivatives(x, w):
    def loss(x, w):
        return ops.max_pool2d(ops.conv2d(x, w), 2, 1)[:, ms.Tensor([0, 0, 2]), ::2].square().sum()

    return ms.grad(loss, (0, 1))(x, w), ops.max_pool2d(x, 2, return_indices=True)


@program((noise(2),))
def randomness(x):
    draws, order = ops.rand(4096) + x[0] * 0, mint.randperm(8)
    return (draws.mean() - 0.5).abs() < 0.05, (ops.randn(4096).std() - 1).abs() < 0.1, order.sum()
