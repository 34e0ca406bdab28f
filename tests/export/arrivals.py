"""For MindSpore itself: export some networks to the current folder, each with the arguments of two calls."""

import mindspore as ms
import numpy as np
from mindspore import Parameter, Tensor, mint, nn, ops


def noise(*shape):
    return np.random.RandomState(sum(shape)).uniform(-1, 1, shape).astype(np.float32)


class Weighted(nn.Cell):
    def __init__(self, function):
        super().__init__()
        self.function, self.weight = function, Parameter(Tensor(noise(4)))

    def construct(self, x):
        return self.function(x, self.weight)


def leaves_a_loop(x, w):
    n = Tensor(0, ms.int32)
    while n < 20:
        n = n + 1
        if n % 3 == 0:
            continue
        x = x + w
        if x.abs().sum() > 14:
            break
    return x, n


def returns_from_nested_loops(x, w):
    while x.abs().sum() < 100:
        x, k = x * 2, Tensor(0, ms.int32)
        while k < 2:
            ops.assign_add(w, x[0])
            k = k + 1
            if w.sum() > 40:
                return x * 0
    while x.abs().sum() > 1:
        x = x / 3
    return x + w


def indexes(x, w):
    y = x * 1
    y[0], y[:, 1] = w, 2
    y += x
    return y, x[Tensor([1, 0])], x[None, ..., 1:], ops.flip(x, (0,)), ops.chunk(x, 2, 1), ops.unbind(x), x.T


def computes(x, w):
    elementwise = ops.gelu(x), ops.silu(x), ops.leaky_relu(x), ops.elu(x), ops.softplus(x), x**2, 1 / x
    return elementwise, x.std(), x.max(1), ops.cumsum(x, 1), ops.sort(x), ops.topk(x, 2), ops.logsumexp(x * w, 1)


def uses_mint(x, w):
    reduced = mint.sum(x, 1), mint.mean(x), mint.argmax(x, 1), mint.matmul(x, w)
    return reduced, mint.add(x, w), mint.permute(x, (1, 0)), mint.clamp(x, 0, 0.5), mint.split(x, 2, 1)


class Loss(nn.Cell):
    def __init__(self, net):
        super().__init__()
        self.net, self.criterion = net, nn.CrossEntropyLoss()

    def construct(self, x):
        return self.criterion(self.net(x), Tensor([0, 1], ms.int32))


def training(optimizer, *layers):
    net = nn.SequentialCell(*layers)
    return nn.TrainOneStepCell(Loss(net), optimizer(net.trainable_params())).set_train()


ms.set_seed(1)
functions = leaves_a_loop, returns_from_nested_loops, indexes, computes, uses_mint
images = nn.SequentialCell(
    *(nn.Conv2d(2, 4, 3), nn.GroupNorm(2, 4), nn.PReLU(), nn.MaxPool2d(3, 2, "pad", 1), nn.AvgPool2d(2, 1, "pad", 1)),
    *(nn.Conv2dTranspose(4, 2, 3, 2), nn.Upsample((5, 7), mode="bilinear"), nn.ReflectionPad2d(1)),
    *(nn.AdaptiveAvgPool2d(2), nn.AdaptiveMaxPool2d(1)),
)
convolutions = nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2), nn.ReLU(), nn.MaxPool2d(2, 2), nn.Flatten(), nn.Dense(8, 2)
networks = {
    **{function.__name__: (Weighted(function), (3, 4)) for function in functions},
    "images": (images, (2, 2, 8, 8)),
    "lstm": (nn.LSTM(3, 4, 2, bidirectional=True), (3, 2, 3)),
    "transformer": (nn.TransformerEncoderLayer(8, 2, 16, 0.0), (2, 3, 8)),
    "adam": (training(nn.Adam, nn.Dense(4, 4), nn.Tanh(), nn.LayerNorm((4,)), nn.GELU(), nn.Dense(4, 2)), (2, 4)),
    "sgd": (training(nn.SGD, *convolutions), (2, 1, 4, 4)),
}
for name, (net, shape) in networks.items():
    ms.export(net, Tensor(noise(*shape)), file_name=name, file_format="MINDIR")
    np.savez(name, **{"0.0": noise(*shape), "1.0": -noise(*shape)})
