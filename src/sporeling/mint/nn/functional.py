"""Neural operators with PyTorch's signatures."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from sporeling import ops
from sporeling.composites.arguments import require
from sporeling.composites.elementary import sigmoid, tanh
from sporeling.composites.neural import activations as a
from sporeling.composites.neural import classification, losses, normalization, pooling
from sporeling.composites.neural import dropout as dropping
from sporeling.composites.neural.activations import (
    gelu,
    hardshrink,
    hardsigmoid,
    hardswish,
    prelu,
    relu,
    softplus,
    softshrink,
    stored,
)
from sporeling.composites.neural.classification import cross_entropy
from sporeling.composites.neural.convolution import conv_transpose2d, convolve
from sporeling.composites.neural.linear import dense as linear
from sporeling.composites.neural.linear import embedding
from sporeling.composites.neural.losses import cosine_embedding_loss, l1_loss, mse_loss, soft_margin_loss
from sporeling.composites.neural.normalization import group_norm, layer_norm
from sporeling.composites.neural.patches import fold, pixel_shuffle, unfold
from sporeling.composites.neural.resampling import grid_sample, interpolate_with
from sporeling.composites.neural.support import Sizes
from sporeling.ir import DType
from sporeling.ops.neural.functions import (
    adaptive_avg_pool1d,
    adaptive_avg_pool2d,
    adaptive_avg_pool3d,
    adaptive_max_pool1d,
    adaptive_max_pool2d,
)
from sporeling.tensor import Tensor

__all__ = [
    "adaptive_avg_pool1d", "adaptive_avg_pool2d", "adaptive_avg_pool3d", "adaptive_max_pool1d", "adaptive_max_pool2d",
    "avg_pool1d", "avg_pool2d", "avg_pool3d", "batch_norm", "binary_cross_entropy", "binary_cross_entropy_with_logits",
    "conv1d", "conv2d", "conv3d", "conv_transpose2d", "cosine_embedding_loss", "cross_entropy", "dropout", "dropout2d",
    "elu", "elu_", "embedding", "flatten", "fold", "gelu", "glu", "grid_sample", "group_norm", "hardshrink",
    "hardsigmoid", "hardswish", "hardtanh", "hardtanh_", "interpolate", "kl_div", "l1_loss", "layer_norm", "leaky_relu",
    "linear", "log_softmax", "logsigmoid", "max_pool2d", "max_unpool2d", "mish", "mse_loss", "nll_loss", "normalize",
    "one_hot", "pad", "pixel_shuffle", "prelu", "relu", "relu6", "relu_", "selu", "sigmoid", "sigmoid_", "silu",
    "smooth_l1_loss", "soft_margin_loss", "softmax", "softplus", "softshrink", "tanh", "threshold", "threshold_",
    "unfold", "upsample",
]  # fmt: skip


def relu_(input: Tensor) -> Tensor:
    """`relu`, in place."""
    return relu(input, True)


def sigmoid_(input: Tensor) -> Tensor:
    """`sigmoid`, in place."""
    return stored(input, sigmoid(input))


def relu6(input: Tensor, inplace: bool = False) -> Tensor:
    """`input` held between 0 and 6."""
    return stored(input, a.relu6(input), inplace)


def silu(input: Tensor, inplace: bool = False) -> Tensor:
    """`input * sigmoid(input)`."""
    return stored(input, a.silu(input), inplace)


def elu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """`input` where positive, and `alpha * (exp(input) - 1)` elsewhere."""
    return stored(input, a.elu(input, alpha), inplace)


def elu_(input: Tensor, alpha: float = 1.0) -> Tensor:
    """`elu`, in place."""
    return elu(input, alpha, True)


def hardtanh(input: Tensor, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False) -> Tensor:
    """`input` held between `min_val` and `max_val`."""
    return stored(input, a.hardtanh(input, min_val, max_val), inplace)


def hardtanh_(input: Tensor, min_val: float = -1, max_val: float = 1) -> Tensor:
    """`hardtanh`, in place."""
    return hardtanh(input, min_val, max_val, True)


def threshold(input: Tensor, threshold: float, value: float, inplace: bool = False) -> Tensor:
    """`input` where it exceeds `threshold`, and `value` elsewhere."""
    return stored(input, a.threshold(input, threshold, value), inplace)


def threshold_(input: Tensor, threshold: float, value: float) -> Tensor:
    """`threshold`, in place."""
    return stored(input, a.threshold(input, threshold, value))


def leaky_relu(input: Tensor, negative_slope: float = 0.01) -> Tensor:
    """`input`, with negative values times `negative_slope`."""
    return a.leaky_relu(input, negative_slope)


def selu(input: Tensor) -> Tensor:
    """The ELU that is scaled to keep a unit variance."""
    return a.selu(input)


def mish(input: Tensor) -> Tensor:
    """`input * tanh(softplus(input))`."""
    return a.mish(input)


def logsigmoid(input: Tensor) -> Tensor:
    """`log(sigmoid(input))`."""
    return a.logsigmoid(input)


def glu(input: Tensor, dim: int = -1) -> Tensor:
    """The first half of `dim`, times the sigmoid of the second."""
    return a.glu(input, dim)


def softmax(input: Tensor, dim: int | None = None, dtype: DType | None = None) -> Tensor:
    """Exponentiate `input` and scale it to sum to one along `dim`, by default the last."""
    return a.softmax(input, -1 if dim is None else dim, dtype=dtype)


def log_softmax(input: Tensor, dim: int | None = None, *, dtype: DType | None = None) -> Tensor:
    """The logarithm of softmax. By default `dim` is 0 for an input with 0, 1 or 3 axes, and otherwise 1."""
    return a.log_softmax(input, int(input.ndim not in (0, 1, 3)) if dim is None else dim, dtype=dtype)


def dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """In training, zero each element with the probability `p`, and scale the others to keep the mean."""
    return stored(input, dropping.dropout(input, p, training), inplace)


def dropout2d(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Dropout of whole channels of (N, C, H, W)."""
    return stored(input, dropping.dropout2d(input, p, training), inplace)


def conv1d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Sizes | str = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Tensor:
    """Correlate (N, C, L) with the filters `weight`. `padding` may be "same" or "valid"."""
    return convolve(input, weight, bias, 1, stride, padding, dilation, groups)


def conv2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Sizes | str = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Tensor:
    """Correlate (N, C, H, W) with the filters `weight`. `padding` may be "same" or "valid"."""
    return convolve(input, weight, bias, 2, stride, padding, dilation, groups)


def conv3d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Sizes | str = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Tensor:
    """Correlate (N, C, D, H, W) with the filters `weight`. `padding` may be "same" or "valid"."""
    return convolve(input, weight, bias, 3, stride, padding, dilation, groups)


def avg_pool1d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    """The mean of each window of (N, C, L)."""
    return pooling.avg_pool(input, 1, kernel_size, stride, padding, ceil_mode, count_include_pad)


def avg_pool2d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """The mean of each window of (N, C, H, W)."""
    return pooling.avg_pool(input, 2, kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override)


def avg_pool3d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """The mean of each window of (N, C, D, H, W)."""
    return pooling.avg_pool(input, 3, kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override)


def max_pool2d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """The greatest value in each window of (N, C, H, W)."""
    return pooling.max_pool(input, 2, kernel_size, stride, padding, dilation, ceil_mode, return_indices)


def max_unpool2d(
    input: Tensor,
    indices: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    output_size: Sequence[int] | None = None,
) -> Tensor:
    """Put the maxima of (N, C, H, W) back at their places, among zeros."""
    return pooling.max_unpool(input, indices, 2, kernel_size, stride, padding, output_size)


def batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Normalise each channel. In training the batch's statistics are used, and the running ones move by `momentum`."""
    return normalization.batch_norm(input, running_mean, running_var, weight, bias, training, momentum, eps)


def normalize(input: Tensor, p: float = 2.0, dim: Sizes = 1, eps: float = 1e-12) -> Tensor:
    """`input` over its `p`-norm along `dim`, or over `eps` where that is more."""
    return normalization.normalize(input, p, dim, eps)


def pad(input: Tensor, pad: Sequence[int], mode: str = "constant", value: float | None = None) -> Tensor:
    """Pad the last axes, by a pair of amounts for each, from the last axis backwards."""
    return ops.pad(input, pad, mode, value or None)


def flatten(input: Tensor, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    """Merge the axes from `start_dim` to `end_dim`."""
    return ops.flatten(input, start_dim=start_dim, end_dim=end_dim)


def nll_loss(
    input: Tensor, target: Tensor, weight: Tensor | None = None, ignore_index: int = -100, reduction: str = "mean"
) -> Tensor:
    """Minus the log-probabilities `input` of the classes `target`."""
    return classification.nll_loss(input, target, weight, ignore_index, reduction)


def binary_cross_entropy(
    input: Tensor, target: Tensor, weight: Tensor | None = None, reduction: str = "mean"
) -> Tensor:
    """The cross-entropy of the probabilities `input` with `target`."""
    return losses.binary_cross_entropy(input, target, weight, reduction)


def binary_cross_entropy_with_logits(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    reduction: str = "mean",
    pos_weight: Tensor | None = None,
) -> Tensor:
    """The cross-entropy of `sigmoid(input)` with `target`."""
    return losses.binary_cross_entropy_with_logits(input, target, weight, pos_weight, reduction)


def kl_div(input: Tensor, target: Tensor, reduction: str = "mean", log_target: bool = False) -> Tensor:
    """`target * (log(target) - input)`. With `log_target`, the target comes as logarithms."""
    return losses.kl_div(input, target, reduction, log_target)


def smooth_l1_loss(input: Tensor, target: Tensor, reduction: str = "mean", beta: float = 1.0) -> Tensor:
    """The absolute differences, rounded to a parabola within `beta` of zero."""
    return losses.smooth_l1_loss(input, target, beta, reduction)


def interpolate(
    input: Tensor,
    size: Sizes | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
) -> Tensor:
    """Resize the axes after (N, C) to `size`, or by `scale_factor`."""
    return interpolate_with("cubic", input, size, scale_factor, mode, align_corners, recompute_scale_factor)


upsample = interpolate


def one_hot(tensor: Tensor, num_classes: int = -1) -> Tensor:
    """A new last axis that is 1 at each class and 0 elsewhere. By default it ends at the greatest class."""
    require("one_hot", num_classes >= -1, "'num_classes' must be -1 or a count", num_classes)
    return classification.one_hot(tensor, int(ops.amax(tensor)) + 1 if num_classes == -1 else num_classes)
