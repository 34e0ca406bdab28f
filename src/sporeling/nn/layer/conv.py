"""Convolution layers."""

from __future__ import annotations

import math
from typing import Any, ClassVar

from sporeling import ops
from sporeling.common.initializer import Init
from sporeling.composites.arguments import one_of, require
from sporeling.composites.neural.convolution import convolve, convolve_transposed
from sporeling.composites.neural.linear import add_bias
from sporeling.composites.neural.support import Sizes, per_axis
from sporeling.composites.neural.windows import padding_for_mode
from sporeling.ir import DType, dtypes
from sporeling.nn.configured import Configured, Count
from sporeling.nn.layer.basic import new_parameter
from sporeling.tensor import Tensor

__all__ = ["Conv1d", "Conv1dTranspose", "Conv2d", "Conv2dTranspose", "Conv3d", "Conv3dTranspose"]


class _Conv(Configured):
    in_channels: Count
    out_channels: Count
    kernel_size: Any
    stride: Any = 1
    pad_mode: str = "same"
    padding: Sizes = 0

    _rank: ClassVar[int]
    _formats: ClassVar[tuple[str, ...]] = ("NCHW",)
    _is_transposed = False

    def _build_layer(self) -> None:
        name, rank, settings = self.cls_name, self._rank, vars(self)
        one_of(name, "data_format", settings.setdefault("data_format", self._formats[0]), self._formats)
        self._channels_last = settings["data_format"] == "NHWC"
        for key in ("kernel_size", "stride", "dilation"):  # a 1-D layer is stored as a 2-D one with a single row
            setattr(self, key, (1,) * (rank == 1) + per_axis(name, key, settings[key], rank))
        self._window = (
            self.stride[-rank:],
            padding_for_mode(name, self.pad_mode, self.padding, rank),
            settings["dilation"][-rank:],
        )
        channels, group = (self.out_channels, self.in_channels), settings["group"]
        require(
            name,
            not any(n % group for n in channels),
            f"{group} groups must divide both channel counts",
            channels[::-1],
        )
        outer, inner = channels[::-1] if self._is_transposed else channels
        shape = (
            (outer, *self.kernel_size, inner // group)
            if self._channels_last
            else (outer, inner // group, *self.kernel_size)
        )
        init, fan_in = settings["weight_init"], math.prod(shape[1:])
        if isinstance(init, Tensor) and init.ndim == 3 and rank == 1:
            init = init.reshape(*init.shape[:2], 1, -1)
        self.weight = new_parameter("weight", init, shape, settings["dtype"], fan_in)
        self.bias = None
        if settings["has_bias"]:
            self.bias = new_parameter("bias", settings["bias_init"], channels[:1], settings["dtype"], fan_in)

    def _convolve(self: Any, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        rank, (stride, padding, dilation) = self._rank, self._window
        if self._is_transposed:
            extra = self.output_padding if rank == 3 else 0
            return convolve_transposed(x, weight, bias, rank, stride, padding, extra, dilation, self.group)
        return convolve(x, weight, bias, rank, stride, padding, dilation, self.group, self._channels_last)

    def construct(self, x: Tensor) -> Tensor:
        return self._convolve(x, self.weight, self.bias)

    # Subclasses that transform their weight write `construct` with these two.
    conv2d = conv3d = _convolve

    def bias_add(self, x: Tensor, bias: Tensor) -> Tensor:
        return add_bias(x, bias, -1 if self._channels_last else 1)


class _Options(_Conv):
    dilation: Any = 1
    group: Count = 1
    has_bias: bool = False
    weight_init: Init | None = None
    bias_init: Init | None = None


class Conv1d(_Options):
    """Correlates (N, C, L) with learned filters. `pad_mode` is "same", "valid", or "pad" with `padding`."""

    dtype: DType = dtypes.float32
    _rank = 1


class Conv2d(_Options):
    """Correlates (N, C, H, W) with learned filters. `pad_mode` is "same", "valid", or "pad" with `padding`."""

    data_format: str = "NCHW"
    dtype: DType = dtypes.float32
    _rank, _formats = 2, ("NCHW", "NHWC")


class Conv3d(_Options):
    """Correlates (N, C, D, H, W) with learned filters. `pad_mode` is "same", "valid", or "pad" with `padding`."""

    data_format: str = "NCDHW"
    dtype: DType = dtypes.float32
    _rank, _formats = 3, ("NCDHW",)


class Conv1dTranspose(Conv1d):
    """The transpose of Conv1d, which makes sequences longer by `stride`."""

    _is_transposed = True


class Conv2dTranspose(_Conv):
    """The transpose of Conv2d, which makes images larger by `stride`. `output_padding` appends zeros."""

    output_padding: Sizes = 0
    dilation: Any = 1
    group: Count = 1
    has_bias: bool = False
    weight_init: Init | None = None
    bias_init: Init | None = None
    dtype: DType = dtypes.float32
    _rank, _is_transposed = 2, True

    def construct(self, x: Tensor) -> Tensor:
        y = self._convolve(x, self.weight, self.bias)
        rows, columns = per_axis("Conv2dTranspose", "output_padding", self.output_padding, 2, least=0)
        return ops.pad(y, (0, columns, 0, rows)) if rows or columns else y


class Conv3dTranspose(_Conv):
    """The transpose of Conv3d, which makes volumes larger by `stride`."""

    dilation: Any = 1
    group: Count = 1
    output_padding: Sizes = 0
    has_bias: bool = False
    weight_init: Init | None = None
    bias_init: Init | None = None
    data_format: str = "NCDHW"
    dtype: DType = dtypes.float32
    _rank, _formats, _is_transposed = 3, ("NCDHW",), True
