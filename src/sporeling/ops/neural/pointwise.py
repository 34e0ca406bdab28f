"""The operator classes of activations, normalisation and dropout."""

from __future__ import annotations

from collections.abc import Sequence

from sporeling.composites import arithmetic, elementary, random, reductions
from sporeling.composites.arguments import as_tuple, one_of
from sporeling.composites.neural import activations as a
from sporeling.composites.neural import dropout, linear, normalization, scaling
from sporeling.composites.neural.support import Sizes
from sporeling.ir import dtypes
from sporeling.ops.primitive import Primitive, plain
from sporeling.tensor import Operand, Tensor, composite

__all__ = [
    "GLU", "LRN", "BatchNorm", "BiasAdd", "CeLU", "Dense", "Dropout", "Dropout2D", "Dropout3D", "DropoutDoMask",
    "DropoutGenMask", "Elu", "EmbeddingLookup", "FastGeLU", "FastGelu", "FloatStatus", "GeLU", "Gelu", "HShrink",
    "HSigmoid", "HSwish", "L2Normalize", "LayerNorm", "LogSoftmax", "Mish", "PReLU", "ReLU", "ReLU6", "RmsNorm", "SeLU",
    "SiLU", "SoftShrink", "Softmax", "Softplus", "Softsign",
]  # fmt: skip

ReLU = plain("ReLU", elementary.relu)
ReLU6 = plain("ReLU6", a.relu6)
SeLU = plain("SeLU", a.selu)
SiLU = plain("SiLU", a.silu)
Mish = plain("Mish", a.mish)
HSwish = plain("HSwish", a.hardswish)
HSigmoid = plain("HSigmoid", a.hardsigmoid)
Softplus = plain("Softplus", a.softplus)
Softsign = plain("Softsign", a.softsign)
FastGeLU = plain("FastGeLU", a.fast_gelu)
FastGelu = plain("FastGelu", a.fast_gelu)
PReLU = plain("PReLU", a.prelu)
Dense = plain("Dense", linear.dense)


class Softmax(Primitive):
    """Exponentiates, and scales to sum to one along `axis`."""

    def __init__(self, axis: Sizes = -1) -> None:
        self.axis = axis

    def __call__(self, input: Tensor) -> Tensor:
        return a.softmax(input, self.axis)


class LogSoftmax(Primitive):
    """The logarithm of softmax."""

    def __init__(self, axis: int = -1) -> None:
        self.axis = axis

    def __call__(self, logits: Tensor) -> Tensor:
        return a.log_softmax(logits, self.axis)


class GeLU(Primitive):
    """`x` times the tanh approximation of the normal distribution function."""

    def __call__(self, x: Tensor) -> Tensor:
        return a.gelu(x, "tanh")


Gelu = GeLU


class Elu(Primitive):
    """`x` where positive, and `alpha * (exp(x) - 1)` elsewhere."""

    def __init__(self, alpha: float = 1.0) -> None:
        self.alpha = alpha

    def __call__(self, input_x: Tensor) -> Tensor:
        return a.elu(input_x, self.alpha)


class CeLU(Primitive):
    """`x` where positive, and `alpha * (exp(x / alpha) - 1)` elsewhere."""

    def __init__(self, alpha: float = 1.0) -> None:
        self.alpha = alpha

    def __call__(self, input_x: Tensor) -> Tensor:
        return a.celu(input_x, self.alpha)


class GLU(Primitive):
    """The first half of `axis`, times the sigmoid of the second."""

    def __init__(self, axis: int = -1) -> None:
        self.axis = axis

    def __call__(self, x: Tensor) -> Tensor:
        return a.glu(x, self.axis)


class HShrink(Primitive):
    """Sets values within `lambd` of zero to zero."""

    def __init__(self, lambd: float = 0.5) -> None:
        self.lambd = lambd

    def __call__(self, input: Tensor) -> Tensor:
        return a.hardshrink(input, self.lambd)


class SoftShrink(Primitive):
    """Moves values towards zero by at most `lambd`."""

    def __init__(self, lambd: float = 0.5) -> None:
        self.lambd = lambd

    def __call__(self, input: Tensor) -> Tensor:
        return a.softshrink(input, self.lambd)


class BiasAdd(Primitive):
    """Adds one value to each channel."""

    def __init__(self, data_format: str = "NCHW") -> None:
        one_of("BiasAdd", "data_format", data_format, ("NCHW", "NHWC", "NCDHW"))
        self.data_format = data_format

    def __call__(self, input_x: Tensor, bias: Tensor) -> Tensor:
        return linear.add_bias(input_x, bias, -1 if self.data_format == "NHWC" else 1)


class EmbeddingLookup(Primitive):
    """The rows `input_indices - offset` of a table, with zeros for those that it lacks."""

    def __call__(self, input_params: Tensor, input_indices: Tensor, offset: int) -> Tensor:
        rows = input_indices - offset
        is_there = (rows >= 0) & (rows < input_params.shape[0])
        picked = linear.look_up(arithmetic.where(is_there, rows, 0), input_params)
        return arithmetic.where(is_there.reshape(rows.shape + (1,) * (input_params.ndim - 1)), picked, 0)


class BatchNorm(Primitive):
    """Batch normalisation. Returns the result, and twice over the mean and the variance that it used."""

    def __init__(
        self, is_training: bool = False, epsilon: float = 1e-5, momentum: float = 0.1, data_format: str = "NCHW"
    ) -> None:
        one_of("BatchNorm", "data_format", data_format, ("NCHW", "NHWC"))
        self.is_training, self.epsilon, self.momentum = is_training, epsilon, momentum
        self.data_format = data_format

    def __call__(
        self, input_x: Tensor, scale: Tensor, bias: Tensor, mean: Tensor, variance: Tensor
    ) -> tuple[Tensor, ...]:
        axis = -1 if self.data_format == "NHWC" else 1
        if not self.is_training:
            return (
                normalization.normalize_by_running(input_x, scale, bias, mean, variance, self.epsilon, axis),
                mean,
                variance,
                mean,
                variance,
            )
        y = normalization.normalize_and_track(input_x, scale, bias, (mean, variance), self.momentum, self.epsilon, axis)
        others = [k for k in range(input_x.ndim) if k != axis % input_x.ndim]
        statistics = reductions.var_mean(input_x.astype(mean.dtype), others)[::-1]
        return y, *statistics, *statistics


class LayerNorm(Primitive):
    """Layer normalisation. Returns the result, the mean and the variance."""

    def __init__(self, begin_norm_axis: int = 1, begin_params_axis: int = 1, epsilon: float = 1e-7) -> None:
        self.begin_norm_axis, self.begin_params_axis, self.epsilon = begin_norm_axis, begin_params_axis, epsilon

    def __call__(self, input_x: Tensor, gamma: Tensor, beta: Tensor) -> tuple[Tensor, ...]:
        y = normalization.normalize_from(
            input_x, gamma, beta, self.begin_norm_axis, self.begin_params_axis, self.epsilon
        )
        axes = tuple(range(input_x.ndim)[self.begin_norm_axis :])
        return y, *reductions.var_mean(input_x.astype(dtypes.accumulator(y.dtype)), axes, 0, True)[::-1]


class RmsNorm(Primitive):
    """`x * gamma` over the root mean square. Also returns the reciprocal of that root."""

    def __init__(self, epsilon: float = 1e-6) -> None:
        self.epsilon = epsilon

    def __call__(self, x: Tensor, gamma: Tensor) -> tuple[Tensor, ...]:
        return normalization.rms_norm(x, gamma, self.epsilon)


class L2Normalize(Primitive):
    """`x / sqrt(max(sum(x * x), epsilon))` along `axis`."""

    def __init__(self, axis: Sizes = 0, epsilon: float = 1e-4) -> None:
        self.axis, self.epsilon = axis, epsilon

    def __call__(self, x: Tensor) -> Tensor:
        return normalization.normalize(x, 2, self.axis, self.epsilon**0.5)


class LRN(Primitive):
    """Divides by a power of the summed squares of the channels within `depth_radius`."""

    def __init__(
        self,
        depth_radius: int = 5,
        bias: float = 1.0,
        alpha: float = 1.0,
        beta: float = 0.5,
        norm_region: str = "ACROSS_CHANNELS",
    ) -> None:
        self.depth_radius, self.bias, self.alpha = depth_radius, bias, alpha
        self.beta, self.norm_region = beta, norm_region

    def __call__(self, x: Tensor) -> Tensor:
        return normalization.lrn(x, self.depth_radius, self.bias, self.alpha, self.beta, self.norm_region)


class Dropout(Primitive):
    """Keeps each element with the probability `keep_prob`, scaled to keep the mean. Also returns the mask."""

    def __init__(self, keep_prob: float = 0.5, Seed0: int = 0, Seed1: int = 0) -> None:
        self.keep_prob, self.Seed0, self.Seed1 = keep_prob, Seed0, Seed1

    def __call__(self, x: Tensor) -> tuple[Tensor, ...]:
        y, mask = dropout.drop(x, _key(self.Seed0, self.Seed1), 1 - self.keep_prob)
        return y, mask.astype(x.dtype)


class Dropout2D(Primitive):
    """Dropout of whole channels of (N, C, H, W). Also returns the mask."""

    def __init__(self, keep_prob: float = 0.5) -> None:
        self.keep_prob = keep_prob

    def __call__(self, x: Tensor) -> tuple[Tensor, ...]:
        return dropout.drop(x, random.next_key(), 1 - self.keep_prob, 2)


class Dropout3D(Primitive):
    """Dropout of whole channels of (N, C, D, H, W). Also returns the mask."""

    def __init__(self, keep_prob: float = 0.5) -> None:
        self.keep_prob = keep_prob

    def __call__(self, x: Tensor) -> tuple[Tensor, ...]:
        return dropout.drop(x, random.next_key(), 1 - self.keep_prob, 3)


class DropoutGenMask(Primitive):
    """A mask for DropoutDoMask."""

    def __init__(self, Seed0: int = 0, Seed1: int = 0) -> None:
        self.Seed0, self.Seed1 = Seed0, Seed1

    def __call__(self, shape: Sequence[int], keep_prob: Operand) -> Tensor:
        return _mask(_key(self.Seed0, self.Seed1), as_tuple(shape), keep_prob)


class DropoutDoMask(Primitive):
    """Keeps the elements that a mask from DropoutGenMask picks, over `keep_prob`."""

    def __call__(self, input_x: Tensor, mask: Tensor, keep_prob: Operand) -> Tensor:
        return arithmetic.where(mask.reshape(input_x.shape) != 0, input_x / keep_prob, 0).astype(input_x.dtype)


class FloatStatus(Primitive):
    """`[1.]` if the input holds an infinity or a NaN, and otherwise `[0.]`."""

    def __call__(self, x: Tensor) -> Tensor:
        return (~scaling.all_finite([x])).astype(dtypes.float32).reshape(1)


def _key(first: int, second: int) -> Tensor:
    return random.next_key((first << 32 | second) or None)


@composite
def _mask(key: Tensor, shape: tuple[int, ...], keep_prob: Operand) -> Tensor:
    return (random.unit(key, shape) < keep_prob).astype(dtypes.uint8).reshape(-1)
