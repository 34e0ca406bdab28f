"""Each layer against NumPy or SciPy in both modes, and its gradient against finite differences."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage, signal, special, stats

import sporeling as ms
from sporeling import Tensor, mint, nn, ops


def randn(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


def doubled(layer):
    """The layer in float64, with seeded weights."""
    for seed, parameter in enumerate(layer.to(ms.float64).trainable_params(), 1):
        parameter.set_data(Tensor(randn(*parameter.shape, seed=seed)))
    return layer


def correlate(x, w, padding, stride):
    x = np.pad(x, [(0, 0), (0, 0), *padding])
    y = np.array([[signal.correlate(image, filters, "valid")[0] for filters in w] for image in x])
    return y[:, :, *[slice(None, None, stride)] * (x.ndim - 2)]


def correlate_transposed(x, w, stride):
    spread = np.zeros((*x.shape[:2], *((n - 1) * stride + 1 for n in x.shape[2:])))
    spread[:, :, ::stride, ::stride] = x
    return np.array([[sum(map(signal.convolve, image, filters)) for filters in w.swapaxes(0, 1)] for image in spread])


def pool(reduce, x, size, stride, padding):
    x = np.pad(x, [(0, 0), (0, 0), padding, padding], constant_values=np.nan)
    return reduce(sliding_window_view(x, (size, size), (2, 3))[:, :, ::stride, ::stride], (4, 5))


def bins(reduce, x):
    return np.stack([reduce(x[..., start:stop], -1) for start, stop in ((0, 2), (1, 4), (3, 5))], -1)


def standard(x, axes, eps=1e-5):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + eps)


def lstm(x, on_input, on_state, *biases):
    h = c = np.zeros((x.shape[1], on_state.shape[1]))
    for step in x:
        i, f, g, o = np.split(step @ on_input.T + h @ on_state.T + sum(biases), 4, 1)
        c = special.expit(f) * c + special.expit(i) * np.tanh(g)
        h = special.expit(o) * np.tanh(c)
        yield h


def gru(x, on_input, on_state, input_bias, state_bias):
    h = np.zeros((x.shape[1], on_state.shape[1]))
    for step in x:
        (r, z, n), (hr, hz, hn) = (
            np.split(step @ on_input.T + input_bias, 3, 1),
            np.split(h @ on_state.T + state_bias, 3, 1),
        )
        keep = special.expit(z + hz)
        h = keep * h + (1 - keep) * np.tanh(n + special.expit(r + hr) * hn)
        yield h


def both_ways(x, *w):
    return np.concatenate([list(gru(x, *w[0::2])), list(gru(x[::-1], *w[1::2]))[::-1]], -1)


def causal_attention(x, packed, bias, out, out_bias):
    q, k, v = (y.reshape(3, 2, 2).swapaxes(0, 1) for y in np.split(x @ packed.T + bias, 3, -1))
    shares = special.softmax(np.where(np.tri(3), q @ k.swapaxes(1, 2) / np.sqrt(2), -np.inf), -1)
    return (shares @ v).swapaxes(0, 1).reshape(3, 4) @ out.T + out_bias


def ctc_by_enumeration(x):
    """The loss of the spelling (1, 1), summed over every path of classes."""
    paths = [
        path
        for path in np.ndindex(*[3] * len(x))
        if [c for k, c in enumerate(path) if c and path[k - 1 : k] != (c,)] == [1, 1]
    ]
    return -special.logsumexp([x[np.arange(len(x)), 0, path].sum() for path in paths]) / 2


class Calling(nn.Cell):
    def __init__(self, call, layer=None):
        super().__init__()
        self.call, self.layer = call, layer

    def construct(self, x):
        return self.call(x) if self.layer is None else self.call(self.layer, x)


def against(loss, *targets):
    targets = [Tensor(target) for target in targets]
    return Calling(lambda layer, x: layer(x, *targets), loss)


def first(layer):
    return Calling(lambda layer, x: layer(x)[0], layer)


IMAGE, ROWS, STEPS = (2, 2, 6, 5), (4, 3), (4, 2, 3)
Y, LABELS, WEIGHTS = randn(*ROWS, seed=9), np.array([2, 0, 1, 2]), np.array([1.0, 2.0, 0.5])
FLAGS = (Y > 0) * 1.0


def picked(x):
    return -special.log_softmax(x, 1)[np.arange(4), LABELS]


# By name: the layer, the shape of its input, and its result from that input and its trainable parameters.
CASES = {
    "Dense": (nn.Dense(3, 2, activation="tanh"), STEPS, lambda x, w, b: np.tanh(x @ w.T + b)),
    "BiDense": (against(nn.BiDense(3, 3, 2), Y), ROWS, lambda x, w, b: np.einsum("ni,kij,nj->nk", x, w, Y) + b),
    "Conv1d": (nn.Conv1d(2, 3, 4, 2), (2, 2, 7), lambda x, w: correlate(x, w[:, :, 0], [(1, 2)], 2)),
    "Conv2d same": (nn.Conv2d(2, 3, 3, 2), IMAGE, lambda x, w: correlate(x, w, [(0, 1), (1, 1)], 2)),
    "Conv2d pad": (
        nn.Conv2d(2, 3, 2, 1, "pad", (1, 0, 2, 1), has_bias=True),
        IMAGE,
        lambda x, w, b: correlate(x, w, [(1, 0), (2, 1)], 1) + b[:, None, None],
    ),
    "Conv2d NHWC": (
        nn.Conv2d(5, 3, 2, 1, "valid", data_format="NHWC"),
        IMAGE,
        lambda x, w: np.moveaxis(correlate(np.moveaxis(x, 3, 1), np.moveaxis(w, 3, 1), [(0, 0)] * 2, 1), 1, 3),
    ),
    "Conv3d": (nn.Conv3d(2, 1, 2, pad_mode="valid"), (1, 2, 3, 3, 4), lambda x, w: correlate(x, w, [(0, 0)] * 3, 1)),
    "Conv2dTranspose": (
        nn.Conv2dTranspose(2, 3, 3, 2),
        IMAGE,
        lambda x, w: correlate_transposed(x, w, 2)[..., :-1, :-1],
    ),
    "mint ConvTranspose2d": (
        mint.nn.ConvTranspose2d(2, 3, 3, 2, 1, 1, bias=False),
        IMAGE,
        lambda x, w: correlate_transposed(x, w, 2)[..., 1:, 1:],
    ),
    "mint Conv2d reflect": (
        mint.nn.Conv2d(2, 1, 3, padding=1, bias=False, padding_mode="reflect"),
        IMAGE,
        lambda x, w: correlate(np.pad(x, [(0, 0)] * 2 + [(1, 1)] * 2, "reflect"), w, [(0, 0)] * 2, 1),
    ),
    "MaxPool2d": (nn.MaxPool2d(3, 2, "pad", 1), IMAGE, lambda x: pool(np.nanmax, x, 3, 2, (1, 1))),
    "MaxPool2d ceil": (nn.MaxPool2d(2, 2, "pad", ceil_mode=True), IMAGE, lambda x: pool(np.nanmax, x, 2, 2, (0, 1))),
    "AvgPool2d tiles": (nn.AvgPool2d(2, 2), IMAGE, lambda x: pool(np.mean, x, 2, 2, (0, 0))),
    "AvgPool2d same": (nn.AvgPool2d(3, 1, "same"), IMAGE, lambda x: pool(np.nanmean, x, 3, 1, (1, 1))),
    "AvgPool2d pad": (nn.AvgPool2d(3, 2, "pad", 1), IMAGE, lambda x: pool(np.nansum, x, 3, 2, (1, 1)) / 9),
    "AdaptiveAvgPool2d": (nn.AdaptiveAvgPool2d((1, 3)), IMAGE, lambda x: bins(np.mean, x).mean(2, keepdims=True)),
    "AdaptiveMaxPool2d": (nn.AdaptiveMaxPool2d((None, 3)), IMAGE, lambda x: bins(np.max, x)),
    "FractionalMaxPool2d": (
        nn.FractionalMaxPool2d((6, 2), (1, 3), _random_samples=ops.zeros((2, 2, 2))),
        IMAGE,
        lambda x: pool(np.max, x, 2, 1, (0, 0))[..., [0, 1, 3]].max(2, keepdims=True),
    ),
    "unpool": (
        Calling(lambda x: ops.max_unpool2d(*ops.max_pool2d(x, 2, return_indices=True), 2)),
        (1, 2, 2, 2),
        lambda x: x * (x == x.max((2, 3), keepdims=True)),
    ),
    "BatchNorm2d": (
        nn.BatchNorm2d(2).set_train(),
        IMAGE,
        lambda x, g, b: standard(x, (0, 2, 3)) * g[:, None, None] + b[:, None, None],
    ),
    "BatchNorm1d inference": (
        nn.BatchNorm1d(3, moving_mean_init=1, moving_var_init=4),
        ROWS,
        lambda x, g, b: (x - 1) / np.sqrt(4 + 1e-5) * g + b,
    ),
    "InstanceNorm1d": (nn.InstanceNorm1d(2, affine=False), STEPS, lambda x: standard(x, 2)),
    "GroupNorm": (
        nn.GroupNorm(2, 4),
        (2, 4, 3),
        lambda x, g, b: standard(x.reshape(2, 2, 6), 2).reshape(x.shape) * g[:, None] + b[:, None],
    ),
    "LayerNorm": (nn.LayerNorm((3,), 1, 2), STEPS, lambda x, g, b: standard(x, (1, 2), 1e-7) * g + b),
    "LSTM": (first(nn.LSTM(3, 2)), STEPS, lambda x, *w: np.array(list(lstm(x, *w)))),
    "GRU both ways": (first(nn.GRU(3, 2, bidirectional=True)), STEPS, both_ways),
    "attention": (
        Calling(lambda layer, x: layer(x, x, x, attn_mask=Tensor(np.tri(3) == 0))[0], nn.MultiheadAttention(4, 2)),
        (3, 4),
        causal_attention,
    ),
    "bilinear": (
        nn.Upsample((12, 10), mode="bilinear"),
        IMAGE,
        lambda x: ndimage.zoom(x, (1, 1, 2, 2), order=1, mode="nearest", grid_mode=True),
    ),
    "bilinear corners": (
        nn.Upsample((4, 8), None, "bilinear", True),
        IMAGE,
        lambda x: ndimage.zoom(x, (1, 1, 4 / 6, 8 / 5), order=1, mode="nearest"),
    ),
    "nearest": (nn.Upsample((12, 3)), IMAGE, lambda x: x.repeat(2, 2)[..., [0, 1, 3]]),
    "grid_sample": (
        Calling(
            lambda x: ops.grid_sample(x, ops.affine_grid(Tensor([[[-1.0, 0, 0], [0, 1, 0]]] * 2, ms.float64), IMAGE))
        ),
        IMAGE,
        lambda x: x[..., ::-1],
    ),
    "fold of unfold": (
        Calling(lambda x: ops.fold(ops.unfold(x, (1, 2)), (6, 5), (1, 2))),
        IMAGE,
        lambda x: x * [1, 2, 2, 2, 1],
    ),
    "PixelShuffle": (nn.PixelShuffle(2), (1, 4, 1, 1), lambda x: x.reshape(1, 1, 2, 2)),
    "ReflectionPad1d": (nn.ReflectionPad1d((2, 1)), ROWS, lambda x: np.pad(x, [(0, 0), (2, 1)], "reflect")),
    "TimeDistributed": (nn.TimeDistributed(nn.Dense(3, 2), 1, 0), STEPS, lambda x, w, b: x @ w.T + b),
    "GELU": (nn.GELU(False), ROWS, lambda x: x * stats.norm.cdf(x)),
    "ELU": (nn.ELU(0.5), ROWS, lambda x: np.where(x > 0, x, 0.5 * np.expm1(x))),
    "Mish": (nn.Mish(), ROWS, lambda x: x * np.tanh(np.logaddexp(0, x))),
    "HSwish": (nn.HSwish(), ROWS, lambda x: x * np.clip(x / 6 + 0.5, 0, 1)),
    "LogSigmoid": (nn.LogSigmoid(), ROWS, special.log_expit),
    "Softmax": (nn.Softmax(0), ROWS, lambda x: special.softmax(x, 0)),
    "PReLU": (nn.PReLU(3), ROWS, lambda x, w: np.where(x > 0, x, x * w)),
    "MSELoss": (against(nn.MSELoss(), Y), ROWS, lambda x: np.mean((x - Y) ** 2)),
    "HuberLoss": (against(nn.HuberLoss("none", 0.7), Y), ROWS, lambda x: special.huber(0.7, x - Y)),
    "sparse cross-entropy": (against(nn.SoftmaxCrossEntropyWithLogits(True), LABELS), ROWS, picked),
    "weighted cross-entropy": (
        against(nn.CrossEntropyLoss(Tensor(WEIGHTS), 0), LABELS),
        ROWS,
        lambda x: np.average(picked(x), weights=WEIGHTS[LABELS] * (LABELS != 0)),
    ),
    "smoothed cross-entropy": (
        against(nn.CrossEntropyLoss(reduction="none", label_smoothing=0.3), LABELS),
        ROWS,
        lambda x: 0.7 * picked(x) - 0.3 * special.log_softmax(x, 1).mean(1),
    ),
    "BCEWithLogitsLoss": (
        against(nn.BCEWithLogitsLoss("sum"), FLAGS),
        ROWS,
        lambda x: -stats.bernoulli.logpmf(FLAGS, special.expit(x)).sum(),
    ),
    "KLDivLoss": (
        against(nn.KLDivLoss("batchmean"), FLAGS / 2),
        ROWS,
        lambda x: special.rel_entr(FLAGS / 2, np.exp(x)).sum() / 4,
    ),
    "CTCLoss": (against(nn.CTCLoss(), [[1, 1, 0]], [4], [2]), (4, 1, 3), ctc_by_enumeration),
}


@pytest.mark.parametrize("name", CASES)
def test_value(mode, name):
    layer, shape, oracle = CASES[name]
    x, weights = randn(*shape), [parameter.asnumpy().copy() for parameter in doubled(layer).trainable_params()]
    np.testing.assert_allclose(layer(Tensor(x)).asnumpy(), oracle(x, *weights), 1e-6, 1e-9, strict=True)


@pytest.mark.parametrize("name", CASES)
def test_gradient_along_a_random_direction(name):
    layer, shape, oracle = CASES[name]
    parameters = doubled(layer).trainable_params()
    values = [randn(*shape), *(parameter.asnumpy().copy() for parameter in parameters)]
    moves, shares = [randn(*x.shape, seed=20) for x in values], randn(*np.shape(oracle(*values)), seed=21)
    by_input, by_weight = ms.grad(lambda x: layer(x) * Tensor(shares), 0, parameters)(Tensor(values[0]))
    slope = sum(np.vdot(found.asnumpy(), move) for found, move in zip((by_input, *by_weight), moves, strict=True))
    ahead, behind = (
        oracle(*(x + step * move for x, move in zip(values, moves, strict=True))) for step in (1e-6, -1e-6)
    )
    assert slope == pytest.approx(np.vdot(ahead - behind, shares) / 2e-6, rel=1e-5, abs=1e-7)


def test_batch_norm_tracks_the_unbiased_variance(mode):
    layer, x = nn.BatchNorm1d(3, momentum=0.8).set_train(), randn(*ROWS).astype(np.float32)
    layer(Tensor(x))
    np.testing.assert_allclose(layer.moving_mean.asnumpy(), 0.2 * x.mean(0), 1e-5)
    np.testing.assert_allclose(layer.moving_variance.asnumpy(), 0.8 + 0.2 * x.var(0, ddof=1), 1e-5)


def test_padded_sequences_give_what_short_ones_do(mode):
    layer, x = nn.LSTM(3, 2, 2, batch_first=True, bidirectional=True), Tensor(randn(2, 5, 3), ms.float32)
    (padded, states), (short, short_states) = layer(x, None, Tensor([5, 2])), layer(x[1:, :2])
    np.testing.assert_allclose(padded[1].asnumpy(), np.pad(short[0].asnumpy(), [(0, 3), (0, 0)]), atol=1e-6)
    np.testing.assert_allclose(states[1][:, 1:].asnumpy(), short_states[1].asnumpy(), atol=1e-6)


@pytest.mark.parametrize(
    ("layer", "shared"), [(nn.Dropout(p=0.25), ()), (nn.Dropout(0.75), ()), (nn.Dropout2d(0.25), (2, 3))]
)
def test_dropout(mode, layer, shared):
    ms.set_seed(0)
    x = ops.ones((40, 50, 2, 2))
    y, gradient = (result.asnumpy() for result in ms.value_and_grad(layer.set_train())(x))
    assert np.unique(y) == pytest.approx([0, 4 / 3])
    assert y.mean() == pytest.approx(1, abs=0.04)
    assert (y == gradient).all() and (y.min(shared) == y.max(shared)).all()
    assert layer(x).tolist() != layer(x).tolist()
    assert layer.set_train(False)(x).tolist() == x.tolist()


def test_an_embedding_sums_the_gradients_of_repeated_ids_and_skips_padding(mode):
    layer = mint.nn.Embedding(4, 1, padding_idx=0)
    assert ms.grad(layer, None, layer.weight)(Tensor([[0, 2], [2, 3]])).tolist() == [[0], [0], [2], [1]]


@pytest.mark.parametrize("function", [ops.softplus, ops.logsigmoid, ops.mish, ops.elu, ops.silu, ops.log_softmax])
def test_large_inputs_stay_finite(function):
    assert ms.amp.all_finite(ms.value_and_grad(function)(Tensor([-1e4, 0, 1e4])))


def test_detection_by_hand(mode):
    boxes = Tensor([[0, 0, 10, 10, 0.5], [1, 0, 11, 10, 0.9], [0, 6, 10, 16, 0.1], [0, 5, 10, 15, 0.2]])
    ordered, _, kept = Calling(ops.NMSWithMask(0.5))(boxes)
    assert (ordered[:, 1].tolist(), kept.tolist()) == ([0, 0, 5, 6], [True, False, True, False])
    anchors, truths = boxes[:2, :4], boxes[2:, :4]
    assert ops.iou(anchors[:1], truths[1:]).item() == pytest.approx(66 / 176)
    decoded = ops.bounding_box_decode(anchors, ops.bounding_box_encode(anchors, truths), (99, 99))
    np.testing.assert_allclose(decoded.asnumpy(), truths.asnumpy(), atol=1e-5)
    ramp = ops.arange(8.0).broadcast_to((1, 1, 8, 8))
    assert ops.ROIAlign(1, 2, 0.5, 2, 0)(ramp, Tensor([[0.0, 2, 2, 10, 10]])).tolist() == [[[[2, 4]]]]


def test_image_quality_by_hand():
    flat = ops.full((1, 1, 12, 12), 0.5)
    assert nn.PSNR()(flat, flat + 0.1).item() == pytest.approx(20, rel=1e-4)
    assert nn.SSIM()(flat, flat * 0.5).item() == pytest.approx((0.25 + 1e-4) / (0.3125 + 1e-4), rel=1e-3)


ones = ops.ones


@pytest.mark.parametrize(
    ("make", "inputs", "error", "words"),
    [
        (lambda: nn.Dense(0, 2), (), ValueError, "'in_channels' must be a positive int"),
        (lambda: nn.Dense(2, 2, has_bias=1), (), TypeError, "'has_bias' must be a bool"),
        (lambda: nn.Conv2d(2, 2, 3, padding=1), (), ValueError, "pad_mode='pad'"),
        (lambda: nn.Conv2d(2, 3, 3, group=2), (), ValueError, "2 groups"),
        (lambda: nn.MSELoss("avg"), (), ValueError, "'reduction'"),
        (lambda: nn.Dense(3, 2), [ones((2, 4))], ValueError, r"\(2, 4\).*\(2, 3\)(.|\n)*test_layers.py"),
        (lambda: nn.Dense(3, 2), [ones((2, 3), ms.float64)], TypeError, "Float64.*Float32"),
        (lambda: nn.Conv1d(3, 2, 1), [ones((1, 2, 4))], ValueError, r"3 channels.*\(1, 2, 4\)"),
        (lambda: nn.BatchNorm2d(3), [ones(IMAGE)], ValueError, "each channel"),
        (lambda: nn.MaxPool2d(7), [ones(IMAGE)], ValueError, "window"),
        (lambda: nn.LSTM(2, 2), [ones(STEPS)], ValueError, r"\(4, 2, 2\).*\(4, 2, 3\)"),
        (nn.BCELoss, [ones((4, 1)), ones(4)], ValueError, r"\(4, 1\).*\(4,\)"),
        (lambda: nn.Embedding(3, 2), [Tensor([3])], IndexError, "index 3"),
        (nn.CrossEntropyLoss, [ones(ROWS), Tensor([0, 1, 2, 3])], IndexError, "index 3"),
        (nn.CrossEntropyLoss, [ones(ROWS), Tensor([0, 1])], ValueError, r"\(4, 3\).*\(2,\)"),
    ],
)
def test_mistakes(mode, make, inputs, error, words):
    with pytest.raises(error, match=words):
        make()(*inputs).asnumpy()


def test_subclasses_can_write_construct_with_the_layers_operators(mode):
    class Norm(nn.LayerNorm):
        def construct(self, x):
            return self.layer_norm(x, self.gamma, self.beta)[0]

    class Affine(nn.Dense):
        def construct(self, x):
            return self.bias_add(self.matmul(x, self.weight), self.bias)

    x = Tensor(Y, ms.float32)
    np.testing.assert_allclose(Norm((3,))(x).asnumpy(), standard(Y, 1, 1e-7), 1e-5)
    np.testing.assert_allclose(Affine(3, 1, "ones", "ones")(x).asnumpy()[:, 0], Y.sum(1) + 1, 1e-5)


def test_the_gated_operators_agree_with_the_layers():
    x, zeros = Tensor(randn(*STEPS)), ops.zeros((1, 2, 2), ms.float64)
    w = [randn(*shape, seed=k) for k, shape in enumerate([(8, 3), (8, 2), (8,)])]
    expected, order = np.array(list(lstm(x.asnumpy(), *w))), [0, 1, 4, 5, 2, 3, 6, 7]
    flat = Tensor(np.concatenate([part.ravel() for part in w]))
    np.testing.assert_allclose(ops.LSTM(3, 2, 1, True, False, 0.0)(x, zeros, zeros, flat)[0].asnumpy(), expected)
    joined, bias = Tensor(np.hstack(w[:2])[order].T), Tensor(w[2][order])
    np.testing.assert_allclose(ops.DynamicRNN()(x, joined, bias, None, zeros, zeros)[0].asnumpy(), expected)
    w = [randn(*shape, seed=k) for k, shape in enumerate([(6, 3), (6, 2), (6,), (6,)])]
    found = ops.DynamicGRUV2()(x, *(Tensor(part.T) for part in w), None, zeros[0])[0]
    np.testing.assert_allclose(found.asnumpy(), list(gru(x.asnumpy(), *w)))
