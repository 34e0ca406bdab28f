"""Pooling over the axes after (N, C)."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

from sporeling import primitives as p
from sporeling.composites.arguments import as_tuple, require
from sporeling.composites.neural import support as s
from sporeling.composites.neural.windows import Batch, Padding, in_two_dimensions, padding_pairs, window_over
from sporeling.composites.sampling import rand
from sporeling.ir import Abstract, Dim, Node, Shape, dtypes
from sporeling.tensor import Tensor, composite, node_of, tensor_of

OutputSize = int | Sequence[int | None]


def _rounded_up(window: p.Window, extent: Shape) -> p.Window:
    """More padding after, for one more position if that starts inside the image."""
    pairs = []
    for n, reach, step, (before, after) in zip(extent, window.reach, window.stride, window.padding, strict=True):
        last = -(-(n + before + after - reach) // step) * step
        pairs.append((before, max(last + reach - n - before, after) if last < n + before else after))
    return window._replace(padding=tuple(pairs))


def _maxima(window: p.Window, keys: Node, values: Node) -> Node:
    if keys is values:
        return in_two_dimensions(lambda window, x: p.MaxPool(window)(x, x), window, keys)
    return in_two_dimensions(lambda window, *operands: p.MaxPool(window)(*operands), window, keys, values)


def _winners(window: p.Window, x: Node, places: Node | None) -> list[Node]:
    """The greatest value in each window and, with `places`, its entry in those."""
    keys = x if x.dtype.is_float else p.cast(x, dtypes.float64)
    found = [p.cast(_maxima(window, keys, keys), x.dtype)]
    if places is not None:
        exact = [p.cast(y, dtypes.float64) for y in (keys, p.broadcast_to(places, x.shape))]
        found.append(p.cast(_maxima(window, *exact), dtypes.int64))
    return found


def _results(batch: Batch, found: list[Node]) -> Any:
    results = tuple(tensor_of(batch.restore(y)) for y in found)
    return results if len(results) > 1 else results[0]


@composite
def max_pool(
    input: Tensor,
    rank: int,
    size: s.Sizes,
    stride: s.Sizes | None = None,
    padding: Padding = 0,
    dilation: s.Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
    channels_last: bool = False,
) -> Any:
    """The greatest value in each window and, with `return_indices`, its flat place in its channel."""
    batch = Batch("MaxPool", node_of(input), rank, channels_last)
    x, extent = batch.image, batch.image.shape[2:]
    window = window_over("MaxPool", extent, size, size if stride is None else stride, padding, dilation)
    window = _rounded_up(window, extent) if ceil_mode else window
    window.positions("MaxPool", x.shape)
    return _results(
        batch, _winners(window, x, p.reshape(p.Iota(math.prod(extent))(), extent) if return_indices else None)
    )


def _tile_sums(x: Node, size: Sequence[int]) -> Node:
    """The sums over windows that neither overlap nor leave gaps. A ragged edge is dropped."""
    counts = [n // k for n, k in zip(x.shape[2:], size, strict=True)]
    for axis, (count, k) in enumerate(zip(counts, size, strict=True), 2):
        x = x if count * k == x.shape[axis] else p.narrow(x, axis, 0, count * k)
    tiled = p.reshape(x, (*x.shape[:2], *(n for pair in zip(counts, size, strict=True) for n in pair)))
    return s.summed(tiled, *range(3, tiled.ndim, 2))


def _window_sums(window: p.Window, x: Node) -> Node:
    if window.size == window.stride and not any(map(any, window.padding)):
        return _tile_sums(x, window.size)
    ones = p.full(x.type.with_shape((x.shape[1], 1, *window.size)), 1)
    return in_two_dimensions(lambda window, *operands: p.Conv(window, x.shape[1])(*operands), window, x, ones)


def _covered(window: p.Window, image: Shape, counted: Sequence[tuple[int, int]]) -> Node:
    """How many elements of the image, with the padding `counted`, lie in each window."""
    counts = []
    for k, positions in enumerate(window.positions("AvgPool", image)):
        start = p.Iota(positions)() * window.stride[k] - window.padding[k][0]
        stop = s.at_most(start + window.size[k], p.dim_value(image[k + 2] + counted[k][1], dtypes.int64))
        counts.append(s.along(stop - s.at_least(start, -counted[k][0]), k + 2, len(image)))
    return functools.reduce(p.Mul(), counts)


@composite
def avg_pool(
    input: Tensor,
    rank: int,
    size: s.Sizes,
    stride: s.Sizes | None = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor: int | None = None,
    channels_last: bool = False,
) -> Tensor:
    """The mean of each window, or its sum over `divisor`. What "same" pads counts only in three dimensions."""
    batch = Batch("AvgPool", s.wide(s.floating("AvgPool", input)), rank, channels_last)
    x, extent = batch.image, batch.image.shape[2:]
    window = window_over("AvgPool", extent, size, size if stride is None else stride, padding)
    counted = window.padding if count_include_pad and (padding != "same" or rank == 3) else ((0, 0),) * rank
    window = _rounded_up(window, extent) if ceil_mode else window
    window.positions("AvgPool", x.shape)
    if divisor or counted == window.padding:
        share = x.like(1 / (divisor or math.prod(window.size)))
    else:
        share = 1 / p.cast(_covered(window, x.shape, counted), x.dtype)
    return tensor_of(p.cast(batch.restore(_window_sums(window, x) * share), input.dtype))


@composite
def lp_pool(input: Tensor, rank: int, order: float, size: s.Sizes, stride: s.Sizes | None, ceil_mode: bool) -> Tensor:
    """The `order`-th root of the sum of powers in each window."""
    if order == 0:
        raise ValueError("For 'LPPool', 'norm_type' must not be 0.")
    means = node_of(avg_pool(tensor_of(s.power(s.floating("LPPool", input), order)), rank, size, stride, 0, ceil_mode))
    return tensor_of(s.power(means * math.prod(s.per_axis("LPPool", "kernel_size", size, rank)), 1 / order))


def _output_extent(name: str, output_size: OutputSize, extent: Shape) -> Shape:
    sizes = output_size if isinstance(output_size, tuple | list) else (output_size,) * len(extent)
    s.per_axis(name, "output_size", [1 if n is None else n for n in sizes], len(extent))  # type: ignore[misc]
    return tuple(have if n is None else n for n, have in zip(sizes, extent, strict=True))


def _bins(n: int, count: int) -> tuple[Node, Node]:
    """Split `n` places into `count` bins: the (count, widest) places of each, and which of those are its own."""
    widest = max(-(-(k + 1) * n // count) - k * n // count for k in range(count))
    edge = p.reshape(p.Iota(count)() * n, (count, 1))
    start, stop = (p.FloorDiv()(x, x.like(count)) for x in (edge, edge + (n + count - 1)))
    places = start + p.Iota(widest)()
    return s.at_most(places, stop - 1), places < stop


def _divides(count: Dim, n: Dim) -> bool:
    return count == 1 or count == n or int(n) % count == 0


@composite
def adaptive_avg_pool(input: Tensor, rank: int, output_size: OutputSize) -> Tensor:
    """The means of `output_size` bins that cover the image."""
    batch = Batch("AdaptiveAvgPool", s.wide(s.floating("AdaptiveAvgPool", input)), rank)
    x, counts = batch.image, _output_extent("AdaptiveAvgPool", output_size, batch.image.shape[2:])
    if all(count == 1 for count in counts):
        x = p.mean(x, tuple(range(2, x.ndim)))
    tiles = [n // count if _divides(count, n) else 1 for n, count in zip(x.shape[2:], counts, strict=True)]
    if math.prod(tiles) != 1:
        x = _tile_sums(x, tiles) / p.dim_value(math.prod(tiles), x.dtype)
    for axis, count in enumerate(counts, 2):
        if count != x.shape[axis]:
            places, own = _bins(x.shape[axis], count)
            own = p.reshape(own, own.shape + (1,) * (x.ndim - axis - 1))
            x = s.summed(p.masked(p.Gather(axis)(x, places), own), axis + 1) / s.summed(p.cast(own, x.dtype), 1)
    return tensor_of(p.cast(batch.restore(x), input.dtype))


@composite
def adaptive_max_pool(input: Tensor, rank: int, output_size: OutputSize, return_indices: bool = False) -> Any:
    """The maxima of `output_size` bins that cover the image."""
    batch = Batch("AdaptiveMaxPool", node_of(input), rank)
    x, extent = batch.image, batch.image.shape[2:]
    counts = _output_extent("AdaptiveMaxPool", output_size, extent)
    if all(map(_divides, counts, extent)):
        return max_pool(
            input, rank, [n // k for n, k in zip(extent, counts, strict=True)], return_indices=return_indices
        )
    places = p.zeros(Abstract((1, 1), dtypes.int64))
    for n, count in zip(extent, counts, strict=True):
        places = _crossed(places * n, _bins(n, count)[0])
    gathered = p.Gather(2)(p.reshape(x, (*x.shape[:2], math.prod(extent))), places)
    return _best_of_each(batch, gathered, places if return_indices else None, counts)


def _crossed(a: Node, b: Node) -> Node:
    """For two tables (*, bins, places in each): the sums over each pair of bins and each pair of their places."""
    sums = p.reshape(a, (*a.shape[:-1], 1, a.shape[-1], 1)) + p.reshape(
        b, (*b.shape[:-2], 1, b.shape[-2], 1, b.shape[-1])
    )
    return p.reshape(sums, (*sums.shape[:-4], math.prod(sums.shape[-4:-2]), math.prod(sums.shape[-2:])))


def _best_of_each(batch: Batch, gathered: Node, places: Node | None, counts: Sequence[int]) -> Any:
    """The maxima of the bins (N, C, bins, values in each), as an image of the sizes `counts`."""
    found = _winners(window_over("MaxPool", gathered.shape[2:], (1, gathered.shape[3]), 1, 0), gathered, places)
    return _results(batch, [p.reshape(y, (*gathered.shape[:2], *counts)) for y in found])


@composite
def max_unpool(
    input: Tensor,
    indices: Tensor,
    rank: int,
    size: s.Sizes,
    stride: s.Sizes | None = None,
    padding: s.Sizes = 0,
    output_size: Sequence[int] | None = None,
) -> Tensor:
    """Put each value back at the place that `max_pool` found it, among zeros."""
    s.check_shape("MaxUnpool", "indices", indices, input.shape)
    batch = Batch("MaxUnpool", node_of(input), rank)
    x = batch.image
    window = window_over("MaxUnpool", x.shape[2:], size, stride or size, padding_pairs("MaxUnpool", padding, rank))
    natural = [(n - 1) * step + k - sum(pad) for n, k, step, pad in zip(x.shape[2:], *window[:3], strict=True)]
    extent = tuple(output_size[-rank:] if output_size else natural)
    planes, area = math.prod(x.shape[:2]), math.prod(extent)
    within = p.reshape(p.CheckIndex(area, False, "MaxUnpool")(node_of(indices)), (planes, math.prod(x.shape[2:])))
    places = within + p.reshape(p.Iota(planes)() * area, (planes, 1))
    flat = p.ScatterUpdate(0)(p.zeros(x.type.with_shape([planes * area])), places, p.reshape(x, places.shape))
    return tensor_of(batch.restore(p.reshape(flat, x.shape[:2] + extent)))


@composite
def fractional_max_pool(
    input: Tensor, samples: Tensor, rank: int, size: s.Sizes, counts: Sequence[int], return_indices: bool
) -> Any:
    """The maxima of `counts` windows at uneven steps, which `samples` in [0, 1) shift along (W, H) or (D, H, W)."""
    batch = Batch("FractionalMaxPool", s.floating("FractionalMaxPool", input), rank)
    x, extent = batch.image, batch.image.shape[2:]
    planes, area, sizes = (
        math.prod(x.shape[:2]),
        math.prod(extent),
        s.per_axis("FractionalMaxPool", "kernel_size", size, rank),
    )
    shifts = p.reshape(p.cast(node_of(samples), dtypes.float32), (planes, rank))
    places = p.zeros(Abstract((1, 1), dtypes.int64))
    for axis, (n, k, count) in enumerate(zip(extent, sizes, counts, strict=True)):
        require("FractionalMaxPool", 0 < count <= n - k + 1, f"an axis of {n} has room for {n - k + 1} windows", count)
        shift, number, step = (
            p.narrow(shifts, 1, 1 - axis if rank == 2 else axis, 1),
            p.Iota(count)(),
            (n - k) / max(count - 1, 1),
        )
        start = p.cast((p.cast(number, shift.dtype) + shift) * step, dtypes.int64) - p.cast(shift * step, dtypes.int64)
        start = s.select(number < count - 1, start, n - k)
        places = _crossed(places * n, p.reshape(start, (planes, count, 1)) + p.Iota(k)())
    gathered = p.Gather(0)(p.reshape(x, (planes * area,)), places + s.along(p.Iota(planes)() * area, 0, 3))
    shape = x.shape[:2] + places.shape[1:]
    return _best_of_each(
        batch, p.reshape(gathered, shape), p.reshape(places, shape) if return_indices else None, counts
    )


def fractional_max_pool_by(
    input: Tensor,
    rank: int,
    size: s.Sizes,
    output_size: s.Sizes | None,
    ratio: Any,
    return_indices: bool,
    samples: Tensor | None,
) -> Any:
    """`fractional_max_pool` to `output_size` or by `ratio`, with fresh samples if none are given."""
    name = "FractionalMaxPool"
    require(
        name,
        (output_size is None) != (ratio is None),
        "one of 'output_size' and 'output_ratio' is needed",
        f"{output_size} and {ratio}",
    )
    if output_size is None:
        output_size = [int(n * share) for n, share in zip(input.shape[-rank:], as_tuple(ratio) * rank, strict=False)]
    samples = rand((*input.shape[:-rank], rank)) if samples is None else samples
    return fractional_max_pool(
        input, samples, rank, size, s.per_axis(name, "output_size", output_size, rank), return_indices
    )
