"""The timed networks, written once against `kit`, which is one of the kit_*.py files.

Every framework thus gets the same architecture, weights and data, through its own stock layers.
WORKLOADS maps a name to (network, make_inputs, optimizer). With an optimizer the network returns
a loss and one training step is timed; without one, inference is timed.
"""

from itertools import pairwise

import kit as k
from weights import floats, ints


class Classifier(k.Cell):
    def __init__(self, *layers):
        super().__init__()
        self.body = k.Sequential(layers)

    def construct(self, x, labels):
        logits = self.body(x)
        return k.cross_entropy(logits.reshape(-1, logits.shape[-1]), labels.reshape(-1))


class GlobalPool(k.Cell):
    def construct(self, x):
        return x.mean((2, 3))


class Sum(k.Cell):
    def __init__(self, branch, shortcut=None):
        super().__init__()
        self.branch = k.Sequential(branch)
        self.shortcut = k.Sequential(shortcut) if shortcut else None

    def construct(self, x):
        return self.branch(x) + (x if self.shortcut is None else self.shortcut(x))


class Attention(k.Cell):
    def __init__(self, width, heads, causal):
        super().__init__()
        self.heads, self.causal = heads, causal
        self.q, self.k, self.v, self.out = (k.Dense(width, width) for _ in range(4))

    def split(self, x):
        return k.permute(x.reshape(x.shape[0], x.shape[1], self.heads, -1), (0, 2, 1, 3))

    def construct(self, x):
        mixed = k.attention(self.split(self.q(x)), self.split(self.k(x)), self.split(self.v(x)), self.causal)
        return self.out(k.permute(mixed, (0, 2, 1, 3)).reshape(x.shape))


class Burgers(k.Cell):
    """A physics-informed loss: second derivatives of the network inside the loss."""

    def __init__(self, width=64, depth=4):
        super().__init__()
        sizes = [2] + [width] * depth
        hidden = [layer for a, b in pairwise(sizes) for layer in (k.Dense(a, b), k.Tanh())]
        self.body = k.Sequential([*hidden, k.Dense(width, 1)])

    def u(self, x, t):
        return self.body(k.concat((x, t), 1))

    def construct(self, x, t):
        u, u_t, u_x, u_xx = k.derivatives(self.u, x, t)
        error = u_t + u * u_x - 0.01 * u_xx
        return (error * error).mean()


def conv_bn(a, b, size, stride=1, groups=1):
    return [k.Conv(a, b, size, stride, size // 2, groups), k.BatchNorm(b)]


def residual(a, b, stride, branch):
    return [Sum(branch, conv_bn(a, b, 1, stride) if stride > 1 or a != b else None), k.ReLU()]


def transformer(width, depth, heads, causal):
    layers = []
    for _ in range(depth):
        layers.append(Sum([k.LayerNorm(width), Attention(width, heads, causal)]))
        layers.append(Sum([k.LayerNorm(width), k.Dense(width, 4 * width), k.GELU(), k.Dense(4 * width, width)]))
    return [*layers, k.LayerNorm(width)]


def mlp():
    return Classifier(k.Dense(784, 512), k.ReLU(), k.Dense(512, 512), k.ReLU(), k.Dense(512, 10))


def lenet():
    return Classifier(
        *(k.Conv(1, 6, 5, bias=True), k.ReLU(), k.MaxPool(2, 2)),
        *(k.Conv(6, 16, 5, bias=True), k.ReLU(), k.MaxPool(2, 2), k.Flatten()),
        *(k.Dense(400, 120), k.ReLU(), k.Dense(120, 84), k.ReLU(), k.Dense(84, 10)),
    )


def resnet18():
    layers, widths = [*conv_bn(3, 64, 3), k.ReLU()], [64, 64, 64, 128, 128, 256, 256, 512, 512]
    for a, b in pairwise(widths):
        layers += residual(a, b, b // a, [*conv_bn(a, b, 3, b // a), k.ReLU(), *conv_bn(b, b, 3)])
    return Classifier(*layers, GlobalPool(), k.Dense(512, 10))


def resnet50():
    layers, a = [*conv_bn(3, 64, 7, 2), k.ReLU(), k.MaxPool(3, 2, 1)], 64
    for stage, depth in enumerate([3, 4, 6, 3]):
        for block in range(depth):
            b, stride = 64 << stage, 2 if stage and not block else 1
            branch = [*conv_bn(a, b, 1), k.ReLU(), *conv_bn(b, b, 3, stride), k.ReLU(), *conv_bn(b, 4 * b, 1)]
            layers += residual(a, 4 * b, stride, branch)
            a = 4 * b
    return k.Sequential([*layers, GlobalPool(), k.Dense(a, 1000)])


def mobilenet():
    layers, a = [*conv_bn(3, 16, 3, 2), k.ReLU()], 16
    for b, stride in [(24, 2), (24, 1), (32, 2), (32, 1), (64, 2), (64, 1), (96, 1), (160, 2)]:
        wide = 6 * a
        branch = [*conv_bn(a, wide, 1), k.ReLU(), *conv_bn(wide, wide, 3, stride, wide), k.ReLU(), *conv_bn(wide, b, 1)]
        layers += [Sum(branch)] if a == b else branch
        a = b
    return Classifier(*layers, GlobalPool(), k.Dense(a, 100))


def gpt():
    return Classifier(k.Embedding(2048, 256), *transformer(256, 4, 4, True), k.Dense(256, 2048))


def bert():
    return k.Sequential([k.Embedding(8192, 768), *transformer(768, 12, 12, False)])


def lstm():
    return Classifier(k.Embedding(1000, 128), k.LSTM(128, 256), k.Dense(256, 1000))


WORKLOADS = {
    "mlp": (mlp, lambda: (floats(64, 784), ints(10, 64)), "adam"),
    "lenet": (lenet, lambda: (floats(64, 1, 32, 32), ints(10, 64)), "momentum"),
    "resnet18": (resnet18, lambda: (floats(32, 3, 32, 32), ints(10, 32)), "momentum"),
    "mobilenet": (mobilenet, lambda: (floats(16, 3, 128, 128), ints(100, 16)), "momentum"),
    "gpt": (gpt, lambda: (ints(2048, 8, 256), ints(2048, 8, 256)), "adam"),
    "lstm": (lstm, lambda: (ints(1000, 32, 64), ints(1000, 32, 64)), "adam"),
    "pinn": (Burgers, lambda: (floats(4096, 1), floats(4096, 1)), "adam"),
    "resnet50-infer": (resnet50, lambda: (floats(1, 3, 224, 224),), None),
    "bert-infer": (bert, lambda: (ints(8192, 1, 128),), None),
}
