"""Layers that resize, rearrange and compare images (N, C, H, W)."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from sporeling import ops
from sporeling.composites.arguments import one_of, require
from sporeling.composites.neural import patches, resampling
from sporeling.composites.neural.convolution import convolve
from sporeling.composites.neural.pooling import avg_pool
from sporeling.composites.neural.support import Sizes, check_rank, check_shape
from sporeling.ir import dtypes
from sporeling.nn.configured import Configured, Count, Fraction, Positive
from sporeling.tensor import Tensor, composite

__all__ = [
    "MSSSIM", "PSNR", "SSIM", "CentralCrop", "ChannelShuffle", "ImageGradients", "PixelShuffle", "PixelUnshuffle",
    "ResizeBilinear", "Unfold", "Upsample",
]  # fmt: skip


class Upsample(Configured):
    """Resizes the axes after (N, C), as `ops.interpolate` does."""

    size: Sizes | None = None
    scale_factor: float | Sequence[float] | None = None
    mode: str = "nearest"
    align_corners: bool | None = None
    recompute_scale_factor: bool | None = None

    def construct(self, x: Tensor) -> Tensor:
        return resampling.interpolate(
            x, self.size, self.scale_factor, self.mode, self.align_corners, self.recompute_scale_factor
        )


class ResizeBilinear(Configured):
    """Resizes to `size`, or by a whole `scale_factor`. MindSpore dropped this layer, but many programs use it."""

    half_pixel_centers: bool = False

    def construct(
        self, x: Tensor, size: Sequence[int] | None = None, scale_factor: int | None = None, align_corners: bool = False
    ) -> Tensor:
        fits = (size is None) != (scale_factor is None)
        require("ResizeBilinear", fits, "one of 'size' and 'scale_factor' is needed", f"{size} and {scale_factor}")
        sizes = tuple(n * scale_factor for n in x.shape[2:]) if scale_factor else tuple(size or ())
        return resampling.resize(x, sizes, "linear", resampling.mapping_for(align_corners, self.half_pixel_centers))


class PixelShuffle(Configured):
    """From (*, C * r * r, H, W) to (*, C, H * r, W * r)."""

    upscale_factor: Count

    def construct(self, input: Tensor) -> Tensor:
        return patches.pixel_shuffle(input, self.upscale_factor)


class PixelUnshuffle(Configured):
    """From (*, C, H * r, W * r) to (*, C * r * r, H, W)."""

    downscale_factor: Count

    def construct(self, input: Tensor) -> Tensor:
        return patches.pixel_unshuffle(input, self.downscale_factor)


class ChannelShuffle(Configured):
    """Interleaves `groups` groups of channels."""

    groups: Count

    def construct(self, x: Tensor) -> Tensor:
        return patches.channel_shuffle(x, self.groups)


class Unfold(Configured):
    """Gathers each window into the channels of its position. Each setting has the form (1, rows, columns, 1)."""

    ksizes: Sequence[int]
    strides: Sequence[int]
    rates: Sequence[int]
    padding: str = "valid"

    def _build_layer(self) -> None:
        one_of("Unfold", "padding", self.padding.lower(), ("same", "valid"))
        for given in (self.ksizes, self.strides, self.rates):
            require(
                "Unfold", len(given) == 4 and given[0] == given[3] == 1, "a setting is (1, rows, columns, 1)", given
            )

    def construct(self, input_x: Tensor) -> Tensor:
        return patches.extract_patches(
            input_x, self.ksizes[1:3], self.strides[1:3], self.rates[1:3], self.padding.lower()
        )


class CentralCrop(Configured):
    """Keeps the middle `central_fraction` of the last two axes."""

    central_fraction: Fraction

    def construct(self, image: Tensor) -> Tensor:
        check_rank("CentralCrop", image, 3, 4)
        (height, top), (width, left) = ((n, int((n - n * self.central_fraction) / 2)) for n in image.shape[-2:])
        return image[..., top : height - top, left : width - left]


class ImageGradients(Configured):
    """The differences to the next row and to the next column, with zeros at the far edges."""

    def construct(self, images: Tensor) -> tuple[Tensor, Tensor]:
        check_rank("ImageGradients", images, 4)
        down, across = images[:, :, 1:] - images[:, :, :-1], images[..., 1:] - images[..., :-1]
        return ops.pad(down, (0, 0, 0, 1)), ops.pad(across, (0, 1))


def _in_unit_range(name: str, first: Tensor, second: Tensor, peak: float) -> tuple[Tensor, Tensor]:
    check_rank(name, first, 4)
    check_shape(name, "second image", second, first.shape)
    return first.astype(dtypes.float32) / peak, second.astype(dtypes.float32) / peak


class PSNR(Configured):
    """The peak signal-to-noise ratio of each pair of images, in decibels."""

    max_val: Positive = 1.0

    def construct(self, img1: Tensor, img2: Tensor) -> Tensor:
        a, b = _in_unit_range("PSNR", img1, img2, self.max_val)
        return ops.log10(ops.square(a - b).mean((1, 2, 3))) * -10


@composite
def _similarity(a: Tensor, b: Tensor, size: int, sigma: float, k1: float, k2: float) -> tuple[Tensor, Tensor]:
    """For each channel: the mean structural similarity, and the mean of its factor for contrast and structure."""
    bell, channels = np.exp(-0.5 * ((np.arange(size) - (size - 1) / 2) / sigma) ** 2), a.shape[1]
    filters = Tensor(np.outer(bell, bell) / bell.sum() ** 2, a.dtype).broadcast_to((channels, 1, size, size))
    mean_a, mean_b, product, squares = (
        convolve(x, filters, None, 2, groups=channels) for x in (a, b, a * b, a * a + b * b)
    )
    shared, own = mean_a * mean_b * 2, mean_a * mean_a + mean_b * mean_b
    structure = (product * 2 - shared + k2**2) / (squares - own + k2**2)
    return (structure * (shared + k1**2) / (own + k1**2)).mean((2, 3)), structure.mean((2, 3))


class SSIM(Configured):
    """The structural similarity of each pair of images, under a Gaussian window."""

    max_val: Positive = 1.0
    filter_size: Count = 11
    filter_sigma: Positive = 1.5
    k1: float = 0.01
    k2: float = 0.03

    def construct(self, img1: Tensor, img2: Tensor) -> Tensor:
        a, b = _in_unit_range("SSIM", img1, img2, self.max_val)
        return _similarity(a, b, self.filter_size, self.filter_sigma, self.k1, self.k2)[0].mean(1)


class MSSSIM(Configured):
    """The structural similarity over as many halvings of the images as there are `power_factors`."""

    max_val: Positive = 1.0
    power_factors: Sequence[float] = (0.0448, 0.2856, 0.3001, 0.2363, 0.1333)
    filter_size: Count = 11
    filter_sigma: Positive = 1.5
    k1: float = 0.01
    k2: float = 0.03

    def construct(self, img1: Tensor, img2: Tensor) -> Tensor:
        a, b = _in_unit_range("MSSSIM", img1, img2, self.max_val)
        product = ops.ones(a.shape[:2])
        for level, power in enumerate(self.power_factors, 1):
            whole, structure = _similarity(a, b, self.filter_size, self.filter_sigma, self.k1, self.k2)
            if level == len(self.power_factors):
                product = product * ops.relu(whole) ** power
            else:
                product, a, b = product * ops.relu(structure) ** power, avg_pool(a, 2, 2), avg_pool(b, 2, 2)
        return product.mean(1)
