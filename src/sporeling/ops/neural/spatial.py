"""The operator classes of convolution, pooling and resizing."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from sporeling.composites import creation
from sporeling.composites.arguments import as_tuple, one_of, require
from sporeling.composites.neural import convolution, patches, pooling, resampling
from sporeling.composites.neural.support import Sizes, per_axis
from sporeling.composites.neural.windows import Padding, padding_for_mode
from sporeling.ir import DType, dtypes
from sporeling.ops.primitive import Primitive
from sporeling.tensor import Tensor

__all__ = [
    "AdaptiveAvgPool2D", "AdaptiveAvgPool3D", "AdaptiveMaxPool2D", "AdaptiveMaxPool3D", "AffineGrid", "AvgPool",
    "AvgPool3D", "ChannelShuffle", "Conv2D", "Conv2DBackpropInput", "Conv2DTranspose", "Conv3D", "Conv3DTranspose",
    "GridSampler2D", "GridSampler3D", "MaxPool", "MaxPool3D", "MaxPool3DWithArgmax", "MaxPoolWithArgmax",
    "MaxPoolWithArgmaxV2", "MaxUnpool2D", "MaxUnpool3D", "ResizeBicubic", "ResizeBilinear", "ResizeBilinearV2",
    "ResizeLinear1D", "ResizeNearestNeighbor", "ResizeNearestNeighborV2", "UpsampleNearest3D", "UpsampleTrilinear3D",
]  # fmt: skip


def _padding(op: Any, weight: Tensor, rank: int, channels: int) -> Padding:
    """A convolution's padding, once its weight is known to fit its settings."""
    one_of(op.name, "mode", op.mode, (1,))
    sizes = weight.shape[1:-1] if op.data_format == "NHWC" else weight.shape[2:]
    fits = channels == op.out_channel and sizes == per_axis(op.name, "kernel_size", op.kernel_size, rank)
    require(op.name, fits, f"the weight must have {op.out_channel} filters of the size {op.kernel_size}", weight.shape)
    return padding_for_mode(op.name, op.pad_mode, op.pad, rank)


class Conv2D(Primitive):
    """Correlates an image with the filters `weight`."""

    def __init__(
        self,
        out_channel: int,
        kernel_size: Sizes,
        mode: int = 1,
        pad_mode: str = "valid",
        pad: Sizes = 0,
        stride: Sizes = 1,
        dilation: Sizes = 1,
        group: int = 1,
        data_format: str = "NCHW",
    ) -> None:
        one_of("Conv2D", "data_format", data_format, ("NCHW", "NHWC"))
        self.out_channel, self.kernel_size, self.mode = out_channel, kernel_size, mode
        self.pad_mode, self.pad, self.stride = pad_mode, pad, stride
        self.dilation, self.group, self.data_format = dilation, group, data_format

    def __call__(self, x: Tensor, weight: Tensor) -> Tensor:
        padding = _padding(self, weight, 2, weight.shape[0])
        return convolution.convolve(
            x, weight, None, 2, self.stride, padding, self.dilation, self.group, self.data_format == "NHWC"
        )


class Conv3D(Primitive):
    """Correlates a volume with the filters `weight`."""

    def __init__(
        self,
        out_channel: int,
        kernel_size: Sizes,
        mode: int = 1,
        pad_mode: str = "valid",
        pad: Sizes = 0,
        stride: Sizes = 1,
        dilation: Sizes = 1,
        group: int = 1,
        data_format: str = "NCDHW",
    ) -> None:
        one_of("Conv3D", "data_format", data_format, ("NCDHW",))
        self.out_channel, self.kernel_size, self.mode = out_channel, kernel_size, mode
        self.pad_mode, self.pad, self.stride = pad_mode, pad, stride
        self.dilation, self.group, self.data_format = dilation, group, data_format

    def __call__(self, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        padding = _padding(self, weight, 3, weight.shape[0])
        return convolution.convolve(x, weight, bias, 3, self.stride, padding, self.dilation, self.group)


class Conv2DTranspose(Primitive):
    """The transpose of Conv2D, for an input of the shape `input_size`."""

    def __init__(
        self,
        out_channel: int,
        kernel_size: Sizes,
        pad_mode: str = "valid",
        pad: Sizes = 0,
        pad_list: Sequence[int] | None = None,
        mode: int = 1,
        stride: Sizes = 1,
        dilation: Sizes = 1,
        group: int = 1,
        data_format: str = "NCHW",
    ) -> None:
        one_of("Conv2DTranspose", "data_format", data_format, ("NCHW",))
        self.out_channel, self.kernel_size, self.pad_mode = out_channel, kernel_size, pad_mode
        self.pad, self.pad_list, self.mode = pad, pad_list, mode
        self.stride, self.dilation, self.group = stride, dilation, group
        self.data_format = data_format

    def __call__(self, dout: Tensor, weight: Tensor, input_size: Sequence[int]) -> Tensor:
        padding = self.pad_list or _padding(self, weight, 2, self.out_channel)
        window = (self.stride, padding, 0, self.dilation)
        return convolution.convolve_transposed(dout, weight, None, 2, *window, self.group, as_tuple(input_size)[2:])


Conv2DBackpropInput = Conv2DTranspose


class Conv3DTranspose(Primitive):
    """The transpose of Conv3D."""

    def __init__(
        self,
        in_channel: int,
        out_channel: int,
        kernel_size: Sizes,
        mode: int = 1,
        pad_mode: str = "valid",
        pad: Sizes = 0,
        stride: Sizes = 1,
        dilation: Sizes = 1,
        group: int = 1,
        output_padding: Sizes = 0,
        data_format: str = "NCDHW",
    ) -> None:
        one_of("Conv3DTranspose", "data_format", data_format, ("NCDHW",))
        self.in_channel, self.out_channel, self.kernel_size = in_channel, out_channel, kernel_size
        self.mode, self.pad_mode, self.pad = mode, pad_mode, pad
        self.stride, self.dilation, self.group = stride, dilation, group
        self.output_padding, self.data_format = output_padding, data_format

    def __call__(self, dout: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        window = (
            self.stride,
            _padding(self, weight, 3, weight.shape[1] * self.group),
            self.output_padding,
            self.dilation,
        )
        return convolution.convolve_transposed(dout, weight, bias, 3, *window, self.group)


class _ImagePool(Primitive):
    def __init__(
        self, kernel_size: Sizes = 1, strides: Sizes = 1, pad_mode: str = "valid", data_format: str = "NCHW"
    ) -> None:
        one_of(type(self).__name__, "data_format", data_format, ("NCHW", "NHWC"))
        self.kernel_size, self.strides, self.pad_mode = kernel_size, strides, pad_mode
        self.data_format = data_format


class MaxPool(_ImagePool):
    """The greatest value in each window of an image."""

    def __call__(self, x: Tensor) -> Any:
        return pooling.max_pool(
            x, 2, self.kernel_size, self.strides, self.pad_mode.lower(), channels_last=self.data_format == "NHWC"
        )


class MaxPoolWithArgmax(Primitive):
    """MaxPool, and the flat place of each maximum in its sample."""

    def __init__(
        self, kernel_size: Sizes = 1, strides: Sizes = 1, pad_mode: str = "valid", data_format: str = "NCHW"
    ) -> None:
        one_of("MaxPoolWithArgmax", "data_format", data_format, ("NCHW",))
        self.kernel_size, self.strides, self.pad_mode = kernel_size, strides, pad_mode
        self.data_format = data_format

    def __call__(self, x: Tensor) -> tuple[Tensor, ...]:
        y, places = pooling.max_pool(x, 2, self.kernel_size, self.strides, self.pad_mode.lower(), return_indices=True)
        planes = creation.arange(x.shape[1]).reshape(-1, 1, 1) * (x.shape[2] * x.shape[3])
        return y, (places + planes).astype(dtypes.int32)


class MaxPoolWithArgmaxV2(Primitive):
    """The greatest value in each window of an image, and its flat place in its channel."""

    def __init__(
        self,
        kernel_size: Sizes,
        strides: Sizes | None = None,
        pads: Sizes = 0,
        dilation: Sizes = (1, 1),
        ceil_mode: bool = False,
        argmax_type: DType = dtypes.int64,
    ) -> None:
        self.kernel_size, self.strides, self.pads = kernel_size, strides, pads
        self.dilation, self.ceil_mode, self.argmax_type = dilation, ceil_mode, argmax_type

    def __call__(self, x: Tensor) -> tuple[Tensor, ...]:
        y, places = pooling.max_pool(
            x, 2, self.kernel_size, self.strides, self.pads, self.dilation, self.ceil_mode, True
        )
        return y, places.astype(self.argmax_type)


class MaxPool3D(Primitive):
    """The greatest value in each window of a volume."""

    def __init__(
        self,
        kernel_size: Sizes = 1,
        strides: Sizes = 1,
        pad_mode: str = "valid",
        pad_list: Sizes = 0,
        ceil_mode: bool | None = None,
        data_format: str = "NCDHW",
    ) -> None:
        one_of("MaxPool3D", "data_format", data_format, ("NCDHW",))
        self.kernel_size, self.strides, self.pad_mode = kernel_size, strides, pad_mode
        self.pad_list, self.ceil_mode, self.data_format = pad_list, ceil_mode, data_format

    def __call__(self, x: Tensor) -> Any:
        padding = padding_for_mode("MaxPool3D", self.pad_mode, self.pad_list, 3)
        return pooling.max_pool(x, 3, self.kernel_size, self.strides, padding, 1, bool(self.ceil_mode))


class MaxPool3DWithArgmax(Primitive):
    """The greatest value in each window of a volume, and its flat place in its channel."""

    def __init__(
        self,
        ksize: Sizes,
        strides: Sizes,
        pads: Sizes,
        dilation: Sizes = (1, 1, 1),
        ceil_mode: bool = False,
        data_format: str = "NCDHW",
        argmax_type: DType = dtypes.int64,
    ) -> None:
        one_of("MaxPool3DWithArgmax", "data_format", data_format, ("NCDHW",))
        self.ksize, self.strides, self.pads = ksize, strides, pads
        self.dilation, self.ceil_mode, self.data_format = dilation, ceil_mode, data_format
        self.argmax_type = argmax_type

    def __call__(self, x: Tensor) -> tuple[Tensor, ...]:
        y, places = pooling.max_pool(x, 3, self.ksize, self.strides, self.pads, self.dilation, self.ceil_mode, True)
        return y, places.astype(self.argmax_type)


class MaxUnpool2D(Primitive):
    """Puts maxima back at their places, among zeros."""

    def __init__(
        self,
        ksize: Sizes,
        strides: Sizes = 0,
        pads: Sizes = 0,
        output_shape: Sequence[int] = (),
        data_format: str = "NCHW",
    ) -> None:
        one_of("MaxUnpool2D", "data_format", data_format, ("NCHW",))
        self.ksize, self.strides, self.pads = ksize, strides, pads
        self.output_shape, self.data_format = output_shape, data_format

    def __call__(self, x: Tensor, argmax: Tensor) -> Tensor:
        return pooling.max_unpool(x, argmax, 2, self.ksize, self.strides, self.pads, self.output_shape)


class MaxUnpool3D(Primitive):
    """Puts maxima back at their places, among zeros."""

    def __init__(
        self,
        ksize: Sizes,
        strides: Sizes = 0,
        pads: Sizes = 0,
        output_shape: Sequence[int] = (),
        data_format: str = "NCDHW",
    ) -> None:
        one_of("MaxUnpool3D", "data_format", data_format, ("NCDHW",))
        self.ksize, self.strides, self.pads = ksize, strides, pads
        self.output_shape, self.data_format = output_shape, data_format

    def __call__(self, x: Tensor, argmax: Tensor) -> Tensor:
        return pooling.max_unpool(x, argmax, 3, self.ksize, self.strides, self.pads, self.output_shape)


class AvgPool(_ImagePool):
    """The mean of each window of an image."""

    def __call__(self, x: Tensor) -> Tensor:
        return pooling.avg_pool(
            x, 2, self.kernel_size, self.strides, self.pad_mode.lower(), channels_last=self.data_format == "NHWC"
        )


class AvgPool3D(Primitive):
    """The mean of each window of a volume."""

    def __init__(
        self,
        kernel_size: Sizes = 1,
        strides: Sizes = 1,
        pad_mode: str = "valid",
        pad: Sizes = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int = 0,
        data_format: str = "NCDHW",
    ) -> None:
        one_of("AvgPool3D", "data_format", data_format, ("NCDHW",))
        self.kernel_size, self.strides, self.pad_mode = kernel_size, strides, pad_mode
        self.pad, self.ceil_mode, self.count_include_pad = pad, ceil_mode, count_include_pad
        self.divisor_override, self.data_format = divisor_override, data_format

    def __call__(self, x: Tensor) -> Tensor:
        window = (self.kernel_size, self.strides, padding_for_mode("AvgPool3D", self.pad_mode, self.pad, 3))
        return pooling.avg_pool(x, 3, *window, self.ceil_mode, self.count_include_pad, self.divisor_override)


class AdaptiveAvgPool2D(Primitive):
    """The means of `output_size` bins that cover the input."""

    def __init__(self, output_size: pooling.OutputSize) -> None:
        self.output_size = output_size

    def __call__(self, input_x: Tensor) -> Tensor:
        return pooling.adaptive_avg_pool(input_x, 2, self.output_size)


class AdaptiveAvgPool3D(Primitive):
    """The means of `output_size` bins that cover the input."""

    def __init__(self, output_size: pooling.OutputSize) -> None:
        self.output_size = output_size

    def __call__(self, input_x: Tensor) -> Tensor:
        return pooling.adaptive_avg_pool(input_x, 3, self.output_size)


class AdaptiveMaxPool2D(Primitive):
    """The maxima of `output_size` bins that cover an image, and their places."""

    def __init__(self, output_size: pooling.OutputSize) -> None:
        self.output_size = output_size

    def __call__(self, input_x: Tensor) -> Any:
        return pooling.adaptive_max_pool(input_x, 2, self.output_size, True)


class AdaptiveMaxPool3D(Primitive):
    """The maxima of `output_size` bins that cover a volume, and their places."""

    def __call__(self, x: Tensor, output_size: Sequence[int] | Tensor) -> tuple[Tensor, ...]:
        y, places = pooling.adaptive_max_pool(x, 3, as_tuple(output_size), True)
        return y, places.astype(dtypes.int32)


class ResizeNearestNeighbor(Primitive):
    """Resizes an image to `size` by repeating and skipping pixels."""

    def __init__(self, size: Sequence[int], align_corners: bool = False, half_pixel_centers: bool = False) -> None:
        self.size, self.align_corners, self.half_pixel_centers = size, align_corners, half_pixel_centers

    def __call__(self, input_x: Tensor) -> Tensor:
        return resampling.resize(
            input_x, as_tuple(self.size), "nearest", resampling.mapping_for(self.align_corners, self.half_pixel_centers)
        )


class ResizeNearestNeighborV2(Primitive):
    """Resizes an image to `size` by repeating and skipping pixels."""

    def __init__(self, align_corners: bool = False, half_pixel_centers: bool = False) -> None:
        self.align_corners, self.half_pixel_centers = align_corners, half_pixel_centers

    def __call__(self, x: Tensor, size: Sequence[int] | Tensor) -> Tensor:
        return resampling.resize(
            x, as_tuple(size), "nearest", resampling.mapping_for(self.align_corners, self.half_pixel_centers)
        )


class ResizeBilinearV2(Primitive):
    """Resizes an image to `size` by linear interpolation."""

    def __init__(self, align_corners: bool = False, half_pixel_centers: bool = False) -> None:
        self.align_corners, self.half_pixel_centers = align_corners, half_pixel_centers

    def __call__(self, x: Tensor, size: Sequence[int] | Tensor) -> Tensor:
        return resampling.resize(
            x, as_tuple(size), "linear", resampling.mapping_for(self.align_corners, self.half_pixel_centers)
        )


class ResizeBilinear(Primitive):
    """ResizeBilinearV2 with a fixed size. MindSpore dropped this operator, but many programs use it."""

    def __init__(self, size: Sequence[int], align_corners: bool = False, half_pixel_centers: bool = False) -> None:
        self.size, self.align_corners, self.half_pixel_centers = size, align_corners, half_pixel_centers

    def __call__(self, x: Tensor) -> Tensor:
        return resampling.resize(
            x, as_tuple(self.size), "linear", resampling.mapping_for(self.align_corners, self.half_pixel_centers)
        )


class ResizeBicubic(Primitive):
    """Resizes an image to `size` by cubic interpolation."""

    def __init__(self, align_corners: bool = False, half_pixel_centers: bool = False) -> None:
        self.align_corners, self.half_pixel_centers = align_corners, half_pixel_centers

    def __call__(self, images: Tensor, size: Sequence[int] | Tensor) -> Tensor:
        return resampling.resize(
            images,
            as_tuple(size),
            "catmull-rom" if self.half_pixel_centers else "cubic",
            resampling.mapping_for(self.align_corners, self.half_pixel_centers),
        )


class ResizeLinear1D(Primitive):
    """Resizes a sequence to `size` by linear interpolation."""

    def __init__(self, coordinate_transformation_mode: str = "align_corners") -> None:
        self.coordinate_transformation_mode = coordinate_transformation_mode

    def __call__(self, x: Tensor, size: Sequence[int] | Tensor) -> Tensor:
        mappings = {"align_corners": "corners", "half_pixel": "centres"}
        mode = one_of(self.name, "coordinate_transformation_mode", self.coordinate_transformation_mode, mappings)
        return resampling.resize(x, as_tuple(size), "linear", mappings[mode])


class UpsampleNearest3D(Primitive):
    """Resizes a volume by repeating and skipping voxels."""

    def __call__(self, x: Tensor, output_size: Sizes | None = None, scales: Sequence[float] | None = None) -> Tensor:
        return resampling.interpolate(x, output_size, scales)


class UpsampleTrilinear3D(Primitive):
    """Resizes a volume by linear interpolation."""

    def __init__(self, align_corners: bool = False) -> None:
        self.align_corners = align_corners

    def __call__(self, x: Tensor, output_size: Sizes | None = None, scales: Sequence[float] | None = None) -> Tensor:
        return resampling.interpolate(x, output_size, scales, "trilinear", self.align_corners)


class GridSampler2D(Primitive):
    """Reads an image at the points `grid`, as `grid_sample` does."""

    def __init__(
        self, interpolation_mode: str = "bilinear", padding_mode: str = "zeros", align_corners: bool = False
    ) -> None:
        self.interpolation_mode, self.padding_mode, self.align_corners = interpolation_mode, padding_mode, align_corners

    def __call__(self, input_x: Tensor, grid: Tensor) -> Tensor:
        return resampling.grid_sample(input_x, grid, self.interpolation_mode, self.padding_mode, self.align_corners)


class GridSampler3D(GridSampler2D):
    """Reads a volume at the points `grid`, as `grid_sample` does."""


class AffineGrid(Primitive):
    """The points at which to sample an image to map it by `theta`."""

    def __init__(self, align_corners: bool = False) -> None:
        self.align_corners = align_corners

    def __call__(self, theta: Tensor, output_size: Sequence[int]) -> Tensor:
        return resampling.affine_grid(theta, as_tuple(output_size), self.align_corners)


class ChannelShuffle(Primitive):
    """Interleaves `group` groups of channels."""

    def __init__(self, group: int) -> None:
        self.group = group

    def __call__(self, x: Tensor) -> Tensor:
        return patches.channel_shuffle(x, self.group)
