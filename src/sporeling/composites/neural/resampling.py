"""Reading images between their pixels: resizing, and sampling at given points."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any

from sporeling import primitives as p
from sporeling.composites.arguments import as_tuple, one_of, require
from sporeling.composites.neural import support as s
from sporeling.composites.neural.pooling import adaptive_avg_pool
from sporeling.ir import Dim, Node, Shape, dtypes
from sporeling.tensor import Tensor, composite, node_of, tensor_of

__all__ = ["affine_grid", "grid_sample", "interpolate", "upsample"]

_floor = p.Floor()
_RANKS = {
    "nearest": (1, 2, 3),
    "nearest-exact": (1, 2, 3),
    "area": (1, 2, 3),
    "linear": (1,),
    "bilinear": (2,),
    "bicubic": (2,),
    "trilinear": (3,),
}


def taps(position: Node, kernel: str) -> list[tuple[Node, Node]]:
    """The pixels around each position, and their weights."""
    if kernel == "nearest":
        return [(p.cast(p.Round()(position), dtypes.int64), position.like(1))]
    low = p.cast(_floor(position), dtypes.int64)
    t = position - _floor(position)
    if kernel == "linear":
        return [(low, 1 - t), (low + 1, t)]
    a = -0.5 if kernel == "catmull-rom" else -0.75  # the two usual choices in Keys' cubic kernel
    inner = [(d * (a + 2) - (a + 3)) * d * d + 1 for d in (t, 1 - t)]
    outer = [(((d - 5) * d + 8) * d - 4) * a for d in (t + 1, 2 - t)]
    return [(low - 1, outer[0]), (low, inner[0]), (low + 1, inner[1]), (low + 2, outer[1])]


def _inside(index: Node, size: Dim) -> Node:
    return s.at_most(s.at_least(index, 0), p.dim_value(size - 1, index.dtype))


def _resized(x: Node, axis: int, size: Dim, kernel: str, mapping: str, factor: float | None) -> Node:
    n = x.shape[axis]
    if (
        kernel == "nearest"
        and mapping != "corners"
        and (repeats := size // n) * n == size
        and factor in (None, repeats)
    ):
        split = (*x.shape[: axis + 1], 1, *x.shape[axis + 1 :])
        repeated = p.broadcast_to(p.reshape(x, split), (*split[: axis + 1], repeats, *split[axis + 2 :]))
        return p.reshape(repeated, (*x.shape[:axis], size, *x.shape[axis + 1 :]))
    place, old, new = (
        p.cast(p.Iota(size)(), dtypes.float64),
        p.dim_value(n, dtypes.float64),
        p.dim_value(size, dtypes.float64),
    )
    old, new = (
        (old - 1, s.at_least(new - 1, 1))
        if mapping == "corners"
        else (old.like(1), new.like(factor))
        if factor
        else (old, new)
    )
    position = (place + 0.5 if mapping == "centres" else place) * old / new
    if kernel == "nearest":
        return p.Gather(axis)(x, _inside(p.cast(position + 0.5 if mapping == "corners" else position, dtypes.int64), n))
    reads = taps(position - 0.5 if mapping == "centres" else position, kernel)
    if kernel == "catmull-rom":  # leaves out the pixels beyond the edge, where the other kernels repeat the edge
        reads = [(index, p.masked(weight, s.equal(index, _inside(index, n)))) for index, weight in reads]
        total = functools.reduce(p.Add(), (weight for _, weight in reads))
        reads = [(index, weight / total) for index, weight in reads]
    terms = (
        p.Gather(axis)(x, _inside(index, n)) * s.along(p.cast(weight, x.dtype), axis, x.ndim) for index, weight in reads
    )
    return functools.reduce(p.Add(), terms)


def mapping_for(align_corners: bool, half_pixel_centers: bool) -> str:
    require("resize", not (align_corners and half_pixel_centers), "corners and centres cannot both be aligned", "both")
    return "corners" if align_corners else "centres" if half_pixel_centers else "origin"


@composite
def resize(input: Tensor, sizes: Shape, kernel: str, mapping: str, factors: Sequence[float] | None = None) -> Tensor:
    """Give the last axes new `sizes`, with a "nearest", "linear", "cubic" or "catmull-rom" `kernel`.

    `mapping` says what old and new pixels share: the "corners" pixels, their "centres" scaled, or just the "origin".
    """
    s.check_rank("interpolate", input, len(sizes) + 2)
    require("interpolate", not any(isinstance(n, int) and n < 1 for n in sizes), "the sizes must be positive", sizes)
    x = node_of(input) if kernel == "nearest" else s.wide(s.floating("interpolate", input))
    for k, size in enumerate(sizes):
        if size != x.shape[k + 2] or factors:
            x = _resized(x, k + 2, size, kernel, mapping, factors[k] if factors else None)
    return tensor_of(p.cast(x, input.dtype))


@composite
def _interpolate(
    input: Tensor,
    size: Shape | None,
    factors: Sequence[float] | None,
    mode: str,
    align_corners: bool | None,
    recompute: bool | None,
    cubic: str,
) -> Tensor:
    rank, given = input.ndim - 2, size or factors or ()
    s.check_rank(
        f"interpolate in mode {mode}", input, *(n + 2 for n in _RANKS[one_of("interpolate", "mode", mode, _RANKS)])
    )
    require(
        "interpolate",
        (size is None) != (factors is None),
        "one of 'size' and 'scale_factor' is needed",
        f"{size} and {factors}",
    )
    require("interpolate", len(given) in (1, rank), f"the input has {rank} axes to resize", given)
    is_smooth = mode.endswith(("linear", "cubic"))
    require("interpolate", is_smooth or align_corners is None, "'align_corners' needs a linear or cubic mode", mode)
    given = tuple(given) * (rank // len(given))
    sizes: Shape = (size and given) or tuple(
        n * int(k) if k == int(k) else math.floor(int(n) * k) for n, k in zip(input.shape[2:], given, strict=True)
    )
    if mode == "area":
        return adaptive_avg_pool(input, rank, sizes)
    kernel = cubic if mode == "bicubic" else "linear" if is_smooth else "nearest"
    mapping = "corners" if align_corners else "origin" if mode == "nearest" else "centres"
    return resize(input, sizes, kernel, mapping, None if size or recompute else given)


def interpolate(
    input: Tensor,
    size: s.Sizes | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
) -> Tensor:
    """Resize the axes after (N, C) to `size`, or by `scale_factor`."""
    cubic = "cubic" if align_corners else "catmull-rom"
    return interpolate_with(cubic, input, size, scale_factor, mode, align_corners, recompute_scale_factor)


def interpolate_with(cubic: str, input: Tensor, size: Any, scale_factor: Any, *options: Any) -> Tensor:
    """`interpolate`, with the kernel that "bicubic" stands for: `ops` and `mint` differ in that."""
    sizes, factors = (None if x is None else as_tuple(x) for x in (size, scale_factor))
    mode, align_corners, recompute = options
    return _interpolate(input, sizes, factors, mode, align_corners, recompute, cubic)


upsample = interpolate


def sample(x: Node, images: Node, positions: Sequence[Node], kernel: str, is_zero_outside: bool) -> Node:
    """The channels (*, C) of the numbered `images` of `x`, at pixel positions that broadcast, one for each axis."""
    extent = x.shape[2:]
    pixels = p.reshape(s.moved(x, 1, -1), (x.shape[0] * math.prod(extent), x.shape[1]))
    terms = []
    for corner in itertools.product(*(taps(position, kernel) for position in positions)):
        row, share = images, x.like(1)
        for (index, weight), n in zip(corner, extent, strict=True):
            held = _inside(index, n)
            row = row * p.dim_value(n, dtypes.int64) + held
            share = share * (p.masked(weight, s.equal(index, held)) if is_zero_outside else weight)
        terms.append(p.Gather(0)(pixels, row) * p.reshape(share, (*share.shape, 1)))
    return functools.reduce(p.Add(), terms)


def _pixel_position(coordinate: Node, size: Dim, padding_mode: str, align_corners: bool) -> Node:
    n = p.dim_value(size, coordinate.dtype)
    if padding_mode == "reflection":
        coordinate = 1 - p.Abs()(p.Mod()(coordinate + 1, coordinate.like(4)) - 2)
    position = (coordinate + 1) * 0.5 * (n - 1) if align_corners else ((coordinate + 1) * n - 1) * 0.5
    return position if padding_mode == "zeros" else s.at_most(s.at_least(position, 0), n - 1)


@composite
def grid_sample(
    input: Tensor, grid: Tensor, mode: str = "bilinear", padding_mode: str = "zeros", align_corners: bool | None = None
) -> Tensor:
    """Read `input` (N, C, *) at the points `grid` (N, *, axes), whose coordinates span [-1, 1] and start with x."""
    one_of("grid_sample", "padding_mode", padding_mode, ("zeros", "border", "reflection"))
    kernel = one_of("grid_sample", "mode", mode, ("bilinear", "nearest")).removeprefix("bi")
    x = s.wide(s.floating("grid_sample", input))
    s.check_rank("grid_sample", x, 4, 5)
    points, rank = s.operand(grid, x), x.ndim - 2
    s.check_shape("grid_sample", "grid", points, (x.shape[0], *points.shape[1 : rank + 1], rank))
    positions = [
        _pixel_position(
            s.without(p.narrow(points, rank + 1, rank - 1 - k, 1), [rank + 1]), n, padding_mode, bool(align_corners)
        )
        for k, n in enumerate(x.shape[2:])
    ]
    y = sample(x, s.along(p.Iota(x.shape[0])(), 0, rank + 1), positions, kernel, padding_mode == "zeros")
    return tensor_of(p.cast(s.moved(y, -1, 1), input.dtype))


@composite
def affine_grid(theta: Tensor, size: Shape, align_corners: bool = False) -> Tensor:
    """The points at which `grid_sample` makes images of shape `size` under the affine maps `theta`."""
    maps, extent = s.wide(s.floating("affine_grid", theta)), tuple(size[2:])
    rank = len(extent)
    s.check_shape("affine_grid", "theta", maps, (size[0], rank, rank + 1))
    columns = [p.reshape(p.narrow(maps, 2, k, 1), (size[0], *[1] * rank, rank)) for k in range(rank + 1)]
    points = columns[rank]
    for k, n in enumerate(extent):
        centred = (p.cast(p.Iota(n)(), maps.dtype) * 2 + (1 - n)) / max(n - align_corners, 1)
        points = points + s.along(centred, k + 1, rank + 2) * columns[rank - 1 - k]
    return tensor_of(p.cast(points, theta.dtype))
