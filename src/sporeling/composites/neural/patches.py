"""Moving the pixels of images between space and channels."""

from __future__ import annotations

import itertools
import math

from sporeling import primitives as p
from sporeling.composites.arguments import require
from sporeling.composites.neural import support as s
from sporeling.composites.neural.windows import Batch, Padding, window_over
from sporeling.ir import Node
from sporeling.tensor import Tensor, composite, node_of, tensor_of

__all__ = ["channel_shuffle", "fold", "pixel_shuffle", "pixel_unshuffle", "unfold"]


def _patches(window: p.Window, x: Node) -> Node:
    """(N, C, taps, *positions)"""
    positions, whole = window.positions("unfold", x.shape), tuple((0, n, 1) for n in x.shape[:2])
    sizes = tuple(n + sum(pad) for n, pad in zip(x.shape[2:], window.padding, strict=True))
    inner = tuple((pad[0], n, 1) for n, pad in zip(x.shape[2:], window.padding, strict=True))
    padded = p.UpdateSlice(whole + inner)(p.zeros(x.type.with_shape(x.shape[:2] + sizes)), x)
    starts = (range(0, reach, step) for reach, step in zip(window.reach, window.dilation, strict=True))
    views = (
        p.Slice(whole + tuple(zip(start, positions, window.stride, strict=True)))(padded)
        for start in itertools.product(*starts)
    )
    return p.Concat(2)(*(p.reshape(view, (*x.shape[:2], 1, *positions)) for view in views))


@composite
def unfold(
    input: Tensor, kernel_size: s.Sizes, dilation: s.Sizes = 1, padding: s.Sizes = 0, stride: s.Sizes = 1
) -> Tensor:
    """The windows of an image (N, C, H, W) as columns (N, C * window, positions)."""
    batch = Batch("unfold", node_of(input), 2)
    y = _patches(window_over("unfold", batch.image.shape[2:], kernel_size, stride, padding, dilation), batch.image)
    return tensor_of(batch.restore(p.reshape(y, (y.shape[0], math.prod(y.shape[1:3]), math.prod(y.shape[3:])))))


@composite
def extract_patches(input: Tensor, size: s.Sizes, stride: s.Sizes, dilation: s.Sizes, padding: Padding) -> Tensor:
    """The windows of an image (N, C, H, W) as channels (N, window * C, rows, columns)."""
    s.check_rank("Unfold", x := node_of(input), 4)
    y = _patches(window_over("Unfold", x.shape[2:], size, stride, padding, dilation), x)
    return tensor_of(p.reshape(p.swap_axes(y, 1, 2), (y.shape[0], math.prod(y.shape[1:3]), *y.shape[3:])))


@composite
def _fold(
    input: Tensor, output_size: s.Sizes, size: s.Sizes, dilation: s.Sizes, padding: s.Sizes, stride: s.Sizes
) -> Tensor:
    batch, extent = Batch("fold", s.floating("fold", input), 1), s.per_axis("fold", "output_size", output_size, 2)
    columns, window = batch.image, window_over("fold", extent, size, stride, padding, dilation)
    image = p.zeros(columns.type.with_shape((columns.shape[0], columns.shape[1] // math.prod(window.size), *extent)))
    patches = _patches(window, image)
    s.check_shape(
        "fold", "input", columns, (image.shape[0], math.prod(patches.shape[1:3]), math.prod(patches.shape[3:]))
    )
    (folded,) = p.gradients([patches], [p.reshape(columns, patches.shape)], [image])  # the transpose of a linear map
    assert folded is not None
    return tensor_of(batch.restore(folded))


def fold(
    input: Tensor,
    output_size: s.Sizes | Tensor,
    kernel_size: s.Sizes,
    dilation: s.Sizes = 1,
    padding: s.Sizes = 0,
    stride: s.Sizes = 1,
) -> Tensor:
    """Add up the columns that `unfold` gives into an image with the sizes `output_size`."""
    extent = output_size.tolist() if isinstance(output_size, Tensor) else output_size
    return _fold(input, extent, kernel_size, dilation, padding, stride)


def _rearranged(input: Tensor, split: tuple[int, ...], order: tuple[int, ...], merged: tuple[int, ...]) -> Tensor:
    """Split the last three axes, reorder the parts and merge them."""
    lead = input.shape[:-3]
    parts = p.reshape(node_of(input), (math.prod(lead), *split))
    return tensor_of(p.reshape(p.transpose(parts, (0, *(k + 1 for k in order))), lead + merged))


@composite
def pixel_shuffle(input: Tensor, upscale_factor: int) -> Tensor:
    """From (*, C * r * r, H, W) to (*, C, H * r, W * r)."""
    (r,) = s.per_axis("pixel_shuffle", "upscale_factor", upscale_factor, 1)
    require(
        "pixel_shuffle", input.ndim > 2 and input.shape[-3] % r**2 == 0, f"{r * r} must divide axis -3", input.shape
    )
    c, h, w = input.shape[-3] // r**2, *input.shape[-2:]
    return _rearranged(input, (c, r, r, h, w), (0, 3, 1, 4, 2), (c, h * r, w * r))


@composite
def pixel_unshuffle(input: Tensor, downscale_factor: int) -> Tensor:
    """From (*, C, H * r, W * r) to (*, C * r * r, H, W)."""
    (r,) = s.per_axis("pixel_unshuffle", "downscale_factor", downscale_factor, 1)
    fits = input.ndim > 2 and all(int(n) % r == 0 for n in input.shape[-2:])
    require("pixel_unshuffle", fits, f"{r} must divide the last two of three or more axes", input.shape)
    c, h, w = input.shape[-3], input.shape[-2] // r, input.shape[-1] // r
    return _rearranged(input, (c, h, r, w, r), (0, 2, 4, 1, 3), (c * r * r, h, w))


@composite
def channel_shuffle(x: Tensor, groups: int) -> Tensor:
    """Interleave `groups` groups of channels."""
    s.per_axis("channel_shuffle", "groups", groups, 1)
    require("channel_shuffle", x.ndim > 2 and x.shape[1] % groups == 0, f"{groups} groups must divide axis 1", x.shape)
    grouped = p.reshape(node_of(x), (x.shape[0], groups, x.shape[1] // groups, *x.shape[2:]))
    return tensor_of(p.reshape(p.swap_axes(grouped, 1, 2), x.shape))
