"""The `ops` signatures of pooling and clipping."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from sporeling.composites.arguments import require
from sporeling.composites.neural import pooling
from sporeling.composites.neural.activations import softshrink
from sporeling.composites.neural.normalization import clip_jointly
from sporeling.composites.neural.pooling import OutputSize
from sporeling.composites.neural.support import Sizes
from sporeling.tensor import Tensor

__all__ = [
    "adaptive_avg_pool1d", "adaptive_avg_pool2d", "adaptive_avg_pool3d", "adaptive_max_pool1d", "adaptive_max_pool2d",
    "adaptive_max_pool3d", "avg_pool1d", "avg_pool2d", "avg_pool3d", "clip_by_global_norm", "clip_by_norm",
    "fractional_max_pool2d", "fractional_max_pool3d", "lp_pool1d", "lp_pool2d", "max_pool2d", "max_pool3d",
    "max_unpool1d", "max_unpool2d", "max_unpool3d", "soft_shrink",
]  # fmt: skip

soft_shrink = softshrink


def clip_by_global_norm(
    x: Sequence[Tensor] | Tensor, clip_norm: float = 1.0, use_norm: None = None
) -> tuple[Tensor, ...]:
    """The tensors, scaled alike so that their joint 2-norm is at most `clip_norm`."""
    require("clip_by_global_norm", use_norm is None, "'use_norm' must be None", use_norm)
    require(
        "clip_by_global_norm", isinstance(clip_norm, Tensor) or clip_norm > 0, "'clip_norm' must be positive", clip_norm
    )
    return clip_jointly((x,) if isinstance(x, Tensor) else tuple(x), clip_norm, 2)[0]


def clip_by_norm(
    x: Sequence[Tensor] | Tensor, max_norm: float, norm_type: float | None = 2.0, error_if_nonfinite: bool = False
) -> Any:
    """A tensor or several, scaled alike so that their joint norm is at most `max_norm`."""
    parts, norm = clip_jointly((x,) if isinstance(x, Tensor) else tuple(x), max_norm, norm_type or 2, 1e-6)
    if error_if_nonfinite and not float(norm) < float("inf"):
        raise RuntimeError(f"For 'clip_by_norm', the norm must be finite, but got {norm}.")
    return parts[0] if isinstance(x, Tensor) else list(parts)


def max_pool2d(
    x: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    return_indices: bool = False,
    ceil_mode: bool = False,
) -> Any:
    """The greatest value in each window of (N, C, H, W)."""
    return pooling.max_pool(x, 2, kernel_size, stride, padding, dilation, ceil_mode, return_indices)


def max_pool3d(
    x: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """The greatest value in each window of (N, C, D, H, W)."""
    return pooling.max_pool(x, 3, kernel_size, stride, padding, dilation, ceil_mode, return_indices)


def avg_pool1d(
    input_x: Tensor,
    kernel_size: Sizes = 1,
    stride: Sizes = 1,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    """The mean of each window of (N, C, L)."""
    return pooling.avg_pool(input_x, 1, kernel_size, stride, padding, ceil_mode, count_include_pad)


def avg_pool2d(
    input_x: Tensor,
    kernel_size: Sizes = 1,
    stride: Sizes = 1,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int = 0,
) -> Tensor:
    """The mean of each window of (N, C, H, W)."""
    return pooling.avg_pool(input_x, 2, kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override)


def avg_pool3d(
    input_x: Tensor,
    kernel_size: Sizes = 1,
    stride: Sizes = 1,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int = 0,
) -> Tensor:
    """The mean of each window of (N, C, D, H, W)."""
    return pooling.avg_pool(input_x, 3, kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override)


def adaptive_avg_pool1d(input: Tensor, output_size: OutputSize) -> Tensor:
    """The means of `output_size` bins that cover (N, C, L)."""
    return pooling.adaptive_avg_pool(input, 1, output_size)


def adaptive_avg_pool2d(input: Tensor, output_size: OutputSize) -> Tensor:
    """The means of `output_size` bins that cover (N, C, H, W)."""
    return pooling.adaptive_avg_pool(input, 2, output_size)


def adaptive_avg_pool3d(input: Tensor, output_size: OutputSize) -> Tensor:
    """The means of `output_size` bins that cover (N, C, D, H, W)."""
    return pooling.adaptive_avg_pool(input, 3, output_size)


def adaptive_max_pool1d(input: Tensor, output_size: OutputSize, return_indices: bool = False) -> Any:
    """The maxima of `output_size` bins that cover (N, C, L)."""
    return pooling.adaptive_max_pool(input, 1, output_size, return_indices)


def adaptive_max_pool2d(input: Tensor, output_size: OutputSize, return_indices: bool = False) -> Any:
    """The maxima of `output_size` bins that cover (N, C, H, W)."""
    return pooling.adaptive_max_pool(input, 2, output_size, return_indices)


def adaptive_max_pool3d(input: Tensor, output_size: OutputSize, return_indices: bool = False) -> Any:
    """The maxima of `output_size` bins that cover (N, C, D, H, W)."""
    return pooling.adaptive_max_pool(input, 3, output_size, return_indices)


def lp_pool1d(
    x: Tensor, norm_type: float, kernel_size: Sizes, stride: Sizes | None = None, ceil_mode: bool = False
) -> Tensor:
    """The `norm_type`-norm of each window of (N, C, L)."""
    return pooling.lp_pool(x, 1, norm_type, kernel_size, stride, ceil_mode)


def lp_pool2d(
    x: Tensor, norm_type: float, kernel_size: Sizes, stride: Sizes | None = None, ceil_mode: bool = False
) -> Tensor:
    """The `norm_type`-norm of each window of (N, C, H, W)."""
    return pooling.lp_pool(x, 2, norm_type, kernel_size, stride, ceil_mode)


def max_unpool1d(
    x: Tensor,
    indices: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    output_size: Sequence[int] | None = None,
) -> Tensor:
    """Put the maxima of (N, C, L) back at their places, among zeros."""
    return pooling.max_unpool(x, indices, 1, kernel_size, stride, padding, output_size)


def max_unpool2d(
    x: Tensor,
    indices: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    output_size: Sequence[int] | None = None,
) -> Tensor:
    """Put the maxima of (N, C, H, W) back at their places, among zeros."""
    return pooling.max_unpool(x, indices, 2, kernel_size, stride, padding, output_size)


def max_unpool3d(
    x: Tensor,
    indices: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    output_size: Sequence[int] | None = None,
) -> Tensor:
    """Put the maxima of (N, C, D, H, W) back at their places, among zeros."""
    return pooling.max_unpool(x, indices, 3, kernel_size, stride, padding, output_size)


def fractional_max_pool2d(
    input: Tensor,
    kernel_size: Sizes,
    output_size: Sizes | None = None,
    output_ratio: float | Sequence[float] | None = None,
    return_indices: bool = False,
    _random_samples: Tensor | None = None,
) -> Any:
    """The maxima of windows of (N, C, H, W) at random, uneven steps."""
    return pooling.fractional_max_pool_by(
        input, 2, kernel_size, output_size, output_ratio, return_indices, _random_samples
    )


def fractional_max_pool3d(
    input: Tensor,
    kernel_size: Sizes,
    output_size: Sizes | None = None,
    output_ratio: float | Sequence[float] | None = None,
    return_indices: bool = False,
    _random_samples: Tensor | None = None,
) -> Any:
    """The maxima of windows of (N, C, D, H, W) at random, uneven steps."""
    return pooling.fractional_max_pool_by(
        input, 3, kernel_size, output_size, output_ratio, return_indices, _random_samples
    )
