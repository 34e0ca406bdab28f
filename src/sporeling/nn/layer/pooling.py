"""Pooling layers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

from sporeling.composites.arguments import one_of
from sporeling.composites.neural import pooling
from sporeling.composites.neural.pooling import OutputSize
from sporeling.composites.neural.support import Sizes, per_axis
from sporeling.composites.neural.windows import padding_for_mode
from sporeling.nn.configured import Configured
from sporeling.tensor import Tensor

__all__ = [
    "AdaptiveAvgPool1d", "AdaptiveAvgPool2d", "AdaptiveAvgPool3d", "AdaptiveMaxPool1d", "AdaptiveMaxPool2d",
    "AdaptiveMaxPool3d", "AvgPool1d", "AvgPool2d", "AvgPool3d", "FractionalMaxPool2d", "FractionalMaxPool3d",
    "LPPool1d", "LPPool2d", "MaxPool1d", "MaxPool2d", "MaxPool3d", "MaxUnpool1d", "MaxUnpool2d", "MaxUnpool3d",
]  # fmt: skip


class _Spatial(Configured):
    _rank: ClassVar[int]


class _Pool(_Spatial):
    kernel_size: Sizes = 1
    stride: Sizes = 1
    pad_mode: str = "valid"
    padding: Sizes = 0

    def _build_layer(self) -> None:
        name = self.cls_name
        per_axis(name, "kernel_size", self.kernel_size, self._rank)
        per_axis(name, "stride", self.stride, self._rank)
        self._padding = padding_for_mode(name, self.pad_mode, self.padding, self._rank)
        self._channels_last = (
            one_of(name, "data_format", vars(self).get("data_format", "NCHW"), ("NCHW", "NHWC")) == "NHWC"
        )


class _MaxPool(_Pool):
    dilation: Sizes = 1
    return_indices: bool = False
    ceil_mode: bool = False

    def construct(self, x: Tensor) -> Any:
        window = (self.kernel_size, self.stride, self._padding, self.dilation, self.ceil_mode)
        return pooling.max_pool(x, self._rank, *window, self.return_indices, self._channels_last)


class MaxPool1d(_MaxPool):
    """The greatest value in each window of (N, C, L)."""

    _rank = 1


class MaxPool2d(_MaxPool):
    """The greatest value in each window of (N, C, H, W)."""

    data_format: str = "NCHW"
    _rank = 2


class MaxPool3d(_MaxPool):
    """The greatest value in each window of (N, C, D, H, W)."""

    _rank = 3


class _AvgPool(_Pool):
    ceil_mode: bool = False
    count_include_pad: bool = True

    def construct(self, x: Tensor) -> Tensor:
        window = (self.kernel_size, self.stride, self._padding, self.ceil_mode)
        divisor = vars(self).get("divisor_override")
        return pooling.avg_pool(x, self._rank, *window, self.count_include_pad, divisor, self._channels_last)


class AvgPool1d(_AvgPool):
    """The mean of each window of (N, C, L)."""

    _rank = 1


class AvgPool2d(_AvgPool):
    """The mean of each window of (N, C, H, W)."""

    divisor_override: int | None = None
    data_format: str = "NCHW"
    _rank = 2


class AvgPool3d(_AvgPool):
    """The mean of each window of (N, C, D, H, W)."""

    divisor_override: int | None = None
    _rank = 3


class _LPPool(_Spatial):
    norm_type: float
    kernel_size: Sizes
    stride: Sizes | None = None
    ceil_mode: bool = False

    def construct(self, x: Tensor) -> Tensor:
        return pooling.lp_pool(x, self._rank, self.norm_type, self.kernel_size, self.stride, self.ceil_mode)


class _AdaptiveAvgPool(_Spatial):
    output_size: OutputSize

    def construct(self, input: Tensor) -> Tensor:
        return pooling.adaptive_avg_pool(input, self._rank, self.output_size)


class _AdaptiveMaxPool(_Spatial):
    output_size: OutputSize
    return_indices: bool = False

    def construct(self, input: Tensor) -> Any:
        return pooling.adaptive_max_pool(input, self._rank, self.output_size, self.return_indices)


class _FractionalMaxPool(_Spatial):
    kernel_size: Sizes
    output_size: Sizes | None = None
    output_ratio: float | Sequence[float] | None = None
    return_indices: bool = False
    _random_samples: Tensor | None = None

    def construct(self, input: Tensor) -> Any:
        return pooling.fractional_max_pool_by(input, self._rank, *self._layer_settings().values())


class _MaxUnpool(_Spatial):
    kernel_size: Sizes
    stride: Sizes | None = None
    padding: Sizes = 0

    def construct(self, x: Tensor, indices: Tensor, output_size: Sequence[int] | None = None) -> Tensor:
        return pooling.max_unpool(x, indices, self._rank, self.kernel_size, self.stride, self.padding, output_size)


class LPPool1d(_LPPool):
    """The `norm_type`-norm of each window of (N, C, L)."""

    _rank = 1


class LPPool2d(_LPPool):
    """The `norm_type`-norm of each window of (N, C, H, W)."""

    _rank = 2


class AdaptiveAvgPool1d(_AdaptiveAvgPool):
    """The means of `output_size` bins that cover (N, C, L)."""

    _rank = 1


class AdaptiveAvgPool2d(_AdaptiveAvgPool):
    """The means of `output_size` bins that cover (N, C, H, W)."""

    _rank = 2


class AdaptiveAvgPool3d(_AdaptiveAvgPool):
    """The means of `output_size` bins that cover (N, C, D, H, W)."""

    _rank = 3


class AdaptiveMaxPool1d(_AdaptiveMaxPool):
    """The maxima of `output_size` bins that cover (N, C, L)."""

    _rank = 1


class AdaptiveMaxPool2d(_AdaptiveMaxPool):
    """The maxima of `output_size` bins that cover (N, C, H, W)."""

    _rank = 2


class AdaptiveMaxPool3d(_AdaptiveMaxPool):
    """The maxima of `output_size` bins that cover (N, C, D, H, W)."""

    _rank = 3


class MaxUnpool1d(_MaxUnpool):
    """Puts the maxima of (N, C, L) back at their places, among zeros."""

    _rank = 1


class MaxUnpool2d(_MaxUnpool):
    """Puts the maxima of (N, C, H, W) back at their places, among zeros."""

    _rank = 2


class MaxUnpool3d(_MaxUnpool):
    """Puts the maxima of (N, C, D, H, W) back at their places, among zeros."""

    _rank = 3


class FractionalMaxPool2d(_FractionalMaxPool):
    """The maxima of windows of (N, C, H, W) at random, uneven steps."""

    _rank = 2


class FractionalMaxPool3d(_FractionalMaxPool):
    """The maxima of windows of (N, C, D, H, W) at random, uneven steps."""

    _rank = 3
