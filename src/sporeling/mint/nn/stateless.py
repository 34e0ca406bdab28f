"""Layers that only hold the settings of a function."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from sporeling import nn
from sporeling.composites.neural.support import Sizes
from sporeling.mint.nn import functional as f
from sporeling.nn.configured import Configured, Fraction, NotNegative, Reduction
from sporeling.tensor import Tensor

__all__ = [
    "ELU", "GELU", "GLU", "AvgPool1d", "AvgPool2d", "AvgPool3d", "BCEWithLogitsLoss", "Dropout", "Dropout2d", "Fold",
    "Hardtanh", "KLDivLoss", "LogSoftmax", "MaxPool2d", "ReLU", "ReLU6", "SiLU", "SmoothL1Loss", "Softmax", "Threshold",
    "Unfold", "Upsample", "UpsamplingBilinear2d", "UpsamplingNearest2d",
]  # fmt: skip


class ReLU(Configured):
    """`max(input, 0)`."""

    inplace: bool = False

    def construct(self, input: Tensor) -> Tensor:
        return f.relu(input, inplace=self.inplace)


class ReLU6(Configured):
    """Holds values between 0 and 6."""

    inplace: bool = False

    def construct(self, input: Tensor) -> Tensor:
        return f.relu6(input, inplace=self.inplace)


class SiLU(Configured):
    """`input * sigmoid(input)`."""

    inplace: bool = False

    def construct(self, input: Tensor) -> Tensor:
        return f.silu(input, inplace=self.inplace)


class ELU(Configured):
    """`input` where positive, and `alpha * (exp(input) - 1)` elsewhere."""

    alpha: float = 1.0
    inplace: bool = False

    def construct(self, input: Tensor) -> Tensor:
        return f.elu(input, alpha=self.alpha, inplace=self.inplace)


class GELU(Configured):
    """`input` times the normal distribution function, which "tanh" approximates."""

    approximate: str = "none"

    def construct(self, input: Tensor) -> Tensor:
        return f.gelu(input, approximate=self.approximate)


class GLU(Configured):
    """The first half of `dim`, times the sigmoid of the second."""

    dim: int = -1

    def construct(self, input: Tensor) -> Tensor:
        return f.glu(input, dim=self.dim)


class Hardtanh(Configured):
    """Holds values between `min_val` and `max_val`."""

    min_val: float = -1.0
    max_val: float = 1.0
    inplace: bool = False

    def construct(self, input: Tensor) -> Tensor:
        return f.hardtanh(input, min_val=self.min_val, max_val=self.max_val, inplace=self.inplace)


class Threshold(Configured):
    """Replaces values up to `threshold` by `value`."""

    threshold: float
    value: float
    inplace: bool = False

    def construct(self, input: Tensor) -> Tensor:
        return f.threshold(input, threshold=self.threshold, value=self.value, inplace=self.inplace)


class Softmax(Configured):
    """Exponentiates, and scales to sum to one along `dim`."""

    dim: int | None = None

    def construct(self, input: Tensor) -> Tensor:
        return f.softmax(input, dim=self.dim)


class LogSoftmax(Configured):
    """The logarithm of softmax."""

    dim: int | None = None

    def construct(self, input: Tensor) -> Tensor:
        return f.log_softmax(input, dim=self.dim)


class Dropout(Configured):
    """In training, zeroes each element with the probability `p`."""

    p: Fraction = 0.5
    inplace: bool = False

    def construct(self, input: Tensor) -> Tensor:
        return f.dropout(input, self.p, self.training, self.inplace)


class Dropout2d(Configured):
    """In training, zeroes each channel with the probability `p`."""

    p: Fraction = 0.5
    inplace: bool = False

    def construct(self, input: Tensor) -> Tensor:
        return f.dropout2d(input, self.p, self.training, self.inplace)


class AvgPool1d(Configured):
    """The mean of each window of (N, C, L)."""

    kernel_size: Sizes
    stride: Sizes | None = None
    padding: Sizes = 0
    ceil_mode: bool = False
    count_include_pad: bool = True

    def construct(self, input: Tensor) -> Tensor:
        return f.avg_pool1d(input, **self._layer_settings())


class AvgPool2d(Configured):
    """The mean of each window of (N, C, H, W)."""

    kernel_size: Sizes
    stride: Sizes | None = None
    padding: Sizes = 0
    ceil_mode: bool = False
    count_include_pad: bool = True
    divisor_override: int | None = None

    def construct(self, input: Tensor) -> Tensor:
        return f.avg_pool2d(input, **self._layer_settings())


class AvgPool3d(Configured):
    """The mean of each window of (N, C, D, H, W)."""

    kernel_size: Sizes
    stride: Sizes | None = None
    padding: Sizes = 0
    ceil_mode: bool = False
    count_include_pad: bool = True
    divisor_override: int | None = None

    def construct(self, input: Tensor) -> Tensor:
        return f.avg_pool3d(input, **self._layer_settings())


class MaxPool2d(Configured):
    """The greatest value in each window of (N, C, H, W)."""

    kernel_size: Sizes = 1
    stride: Sizes | None = None
    padding: Sizes = 0
    dilation: Sizes = 1
    return_indices: bool = False
    ceil_mode: bool = False

    def construct(self, input: Tensor) -> Any:
        return f.max_pool2d(input, **self._layer_settings())


class Unfold(Configured):
    """The windows of an image, as columns."""

    kernel_size: Sizes
    dilation: Sizes = 1
    padding: Sizes = 0
    stride: Sizes = 1

    def construct(self, input: Tensor) -> Tensor:
        return f.unfold(input, **self._layer_settings())


class Fold(Configured):
    """Adds up the columns that Unfold gives into an image."""

    output_size: Sizes
    kernel_size: Sizes
    dilation: Sizes = 1
    padding: Sizes = 0
    stride: Sizes = 1

    def construct(self, input: Tensor) -> Tensor:
        return f.fold(input, **self._layer_settings())


class BCEWithLogitsLoss(Configured):
    """The binary cross-entropy of logits."""

    weight: Tensor | None = None
    reduction: Reduction = "mean"
    pos_weight: Tensor | None = None

    def construct(self, input: Tensor, target: Tensor) -> Tensor:
        return f.binary_cross_entropy_with_logits(
            input, target, weight=self.weight, reduction=self.reduction, pos_weight=self.pos_weight
        )


class KLDivLoss(Configured):
    """The Kullback-Leibler divergence of `target` from the log-probabilities `input`."""

    reduction: str = "mean"
    log_target: bool = False

    def construct(self, input: Tensor, target: Tensor) -> Tensor:
        return f.kl_div(input, target, reduction=self.reduction, log_target=self.log_target)


class SmoothL1Loss(Configured):
    """The absolute differences, rounded to a parabola within `beta` of zero."""

    reduction: Reduction = "mean"
    beta: NotNegative = 1.0

    def construct(self, input: Tensor, target: Tensor) -> Tensor:
        return f.smooth_l1_loss(input, target, reduction=self.reduction, beta=self.beta)


class Upsample(nn.Upsample):
    """Resizes the axes after (N, C), as `interpolate` does."""

    def construct(self, x: Tensor) -> Tensor:
        return f.interpolate(x, **self._layer_settings())


class UpsamplingNearest2d(Configured):
    """Resizes (N, C, H, W) by nearest interpolation."""

    size: Sizes | None = None
    scale_factor: float | Sequence[float] | None = None

    def construct(self, input: Tensor) -> Tensor:
        return f.interpolate(input, self.size, self.scale_factor, "nearest")


class UpsamplingBilinear2d(Configured):
    """Resizes (N, C, H, W) by bilinear interpolation."""

    size: Sizes | None = None
    scale_factor: float | Sequence[float] | None = None

    def construct(self, input: Tensor) -> Tensor:
        return f.interpolate(input, self.size, self.scale_factor, "bilinear", True)
