"""Matrix products and convolutions, as views of their operands for the matmul core. Images are channels-last."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

from sporeling import primitives as p
from sporeling.ir import Abstract, Node, placeholder
from sporeling.primitives.contractions import Convolution
from sporeling.runtime.cpu import stencils
from sporeling.runtime.cpu.matmul import Product, choose_tile, panels_of
from sporeling.runtime.cpu.schedule import Schedule
from sporeling.runtime.cpu.views import Order, View, channels_last, extent, pixel_axes

_MOST_SPLITS, _SHORTEST_SPLIT, _LARGEST_SPLIT_RESULT = 8, 256, 1 << 16


def _contract(
    schedule: Schedule,
    node: Node,
    order: Order,
    a: View,
    b: View,
    batch: int,
    rows: Sequence[int],
    column: int,
    in_groups: bool = False,
) -> View:
    """A (*batch, *rows, *depth) times B (*batch, *depth, columns), into the axes `rows` and `column` of `node`."""
    first = len(a.shape) - (len(b.shape) - batch - 1)
    depth, result = math.prod(a.shape[first:]), View.new(node.dtype, node.shape, order)
    splits = 1
    if (
        math.prod(a.shape[:batch]) == 1
        and result.size <= _LARGEST_SPLIT_RESULT
        and depth >= 4 * max(a.size // depth, b.shape[-1])
    ):
        # A long sum with a small result: threads that share out the sum each read only their part of the operands.
        splits = max(
            n
            for n in range(1, _MOST_SPLITS + 1)
            if n == 1 or (a.shape[first] % n == 0 and depth // n >= _SHORTEST_SPLIT)
        )
    if splits > 1:
        a, b = (_split_off(view, axis, splits) for view, axis in ((a, first), (b, batch)))
        node = placeholder(Abstract((splits, *node.shape), node.dtype))
        result = View.new(node.dtype, node.shape, (0, *(axis + 1 for axis in order)))
        batch, first, rows, column, in_groups = (
            batch + 1,
            first + 1,
            [0, *(axis + 1 for axis in rows)],
            column + 1,
            False,
        )
    row_axes = a.axes(range(batch, first))
    tile = choose_tile(row_axes, b.shape[-1], a.dtype)
    panels = panels_of(schedule, b, batch, tile, extent(row_axes))
    schedule.produce(
        node, result, [a, panels], rows, column, [Product(a, panels, batch, b.shape[-1], tile, in_groups).part()]
    )
    return schedule.combined(result) if splits > 1 else result


def _split_off(view: View, axis: int, parts: int) -> View:
    """Cut an axis into parts, and make those the first axis."""
    view = view.split(axis, parts, view.shape[axis] // parts)
    return view.transposed([axis, *(k for k in range(len(view.shape)) if k != axis)])


def matmul(schedule: Schedule, node: Node, a: View, b: View) -> View:
    batch, last = node.ndim - 2, node.ndim - 1
    a, b = (view.broadcast(node.shape[:batch] + view.shape[-2:]) for view in (a, b))
    order = schedule.wanted_order.get(node)
    order = order if order and order[-1] == last else tuple(range(node.ndim))
    if batch and not any(b.strides[:batch]):  # one B for all, so the batch is just more rows
        b, batch = b._replace(shape=b.shape[-2:], strides=b.strides[-2:]), 0
    return _contract(schedule, node, order, a, b, batch, range(last), last)


def _is_depthwise(conv: Convolution, filters: Sequence[int]) -> bool:
    return conv.groups > 1 and tuple(filters[:2]) == (conv.groups, 1)


def _prepared(schedule: Schedule, image: View, padding: Sequence[tuple[int, int]]) -> View:
    order = channels_last(len(image.shape))
    if any(map(any, padding)):
        return schedule.padded(image, [(0, 0), (0, 0), *padding], order)
    return image if image.runs_along(1) or image.shape[1] <= 4 else schedule.relaid(image, order)


class _Taps(NamedTuple):
    """Along one axis: the position `k` sees `first + k * stride + tap * step` for each of `count` taps."""

    positions: int
    stride: int
    first: int
    count: int
    step: int


def _windows(image: View, groups: int, taps: Sequence[_Taps]) -> View:
    """(groups, images, *positions, *taps, channels of a group)"""
    (images, channels, *_), (image_stride, channel_stride, *strides) = image.shape, image.strides
    axes = list(zip(taps, strides, strict=True))
    shape = (groups, images, *(x.positions for x in taps), *(x.count for x in taps), channels // groups)
    steps = (*(x.stride * stride for x, stride in axes), *(x.step * stride for x, stride in axes))
    offset = image.offset + sum(x.first * stride for x, stride in axes)
    return View(
        image.slot, image.dtype, shape, (channel_stride * shape[-1], image_stride, *steps, channel_stride), offset
    )


def _forward_windows(schedule: Schedule, conv: Convolution, image: View, response: Sequence[int]) -> View:
    window = conv.window
    taps = [_Taps(n, stride, 0, size, step) for n, size, stride, _, step in zip(response[2:], *window, strict=True)]
    return _windows(_prepared(schedule, image, window.padding), conv.groups, taps)


def conv(schedule: Schedule, node: Node, image: View, filters: View) -> View:
    assert isinstance(node.prim, p.Conv)
    if _is_depthwise(node.prim, filters.shape):
        return stencils.depthwise(schedule, node, image, filters)
    groups, rank = node.prim.groups, node.ndim
    a = _forward_windows(schedule, node.prim, image, node.shape)
    b = filters.split(0, groups, filters.shape[0] // groups).transposed([0, *range(3, rank + 1), 2, 1])
    return _contract(schedule, node, channels_last(rank), a, b, 1, pixel_axes(rank), 1, in_groups=True)


def conv_filter(schedule: Schedule, node: Node, image: View, response: View) -> View:
    assert isinstance(node.prim, p.ConvFilter)
    if _is_depthwise(node.prim, node.shape):
        return stencils.depthwise_filter(schedule, node, image, response)
    groups, rank = node.prim.groups, node.ndim
    a = _forward_windows(schedule, node.prim, image, response.shape).transposed(
        [0, *range(rank, 2 * rank - 1), *range(1, rank)]
    )
    b = response.split(1, groups, response.shape[1] // groups).transposed([1, 0, *range(3, rank + 1), 2])
    # Output channels last and the rest in order: one plain transposition away from how filters are stored.
    return _contract(schedule, node, (*range(1, rank), 0), a, b, 1, [*range(2, rank), 1], 0, in_groups=True)


class _Phase(NamedTuple):
    """Along one axis, the pixels that are equal modulo the stride. The same taps reach them all."""

    pixels: tuple[int, int, int]  # spans
    filter_taps: tuple[int, int, int]
    taps: _Taps


def _phases(length: int, size: int, stride: int, padding: tuple[int, int], dilation: int) -> list[_Phase]:
    phases, skip = [], stride // math.gcd(stride, dilation)
    for pixel in range(min(stride, length)):
        taps = [tap for tap in range(size) if (pixel + padding[0] - tap * dilation) % stride == 0]
        count, first = (
            len(range(pixel, length, stride)),
            (pixel + padding[0] - taps[0] * dilation) // stride if taps else 0,
        )
        seen = _Taps(count, 1, first, len(taps), -skip * dilation // stride)
        phases.append(_Phase((pixel, count, stride), (taps[0] if taps else 0, len(taps), skip), seen))
    return phases


def conv_transpose(schedule: Schedule, node: Node, response: View, filters: View) -> View:
    """An ordinary convolution of the response for each phase, so that no product is with an inserted zero."""
    assert isinstance(node.prim, p.ConvTranspose)
    if _is_depthwise(node.prim, filters.shape):
        return stencils.depthwise(schedule, node, response, filters)
    groups, rank, columns = node.prim.groups, node.ndim, filters.shape[1]
    by_axis = list(map(_phases, node.shape[2:], *node.prim.window))
    padding = []
    for length, phases in zip(response.shape[2:], by_axis, strict=True):
        seen = [phase.taps for phase in phases if phase.taps.count]
        before = max([0, *(-(x.first + (x.count - 1) * x.step) for x in seen)])
        padding.append((before, max([0, *(x.first + x.positions - length for x in seen)])))
    response = _prepared(schedule, response, padding)

    def windows(phases: Sequence[_Phase]) -> View:
        taps = [x.taps._replace(first=x.taps.first + before) for x, (before, _) in zip(phases, padding, strict=True)]
        return _windows(response, groups, taps)

    rows = windows([phases[0] for phases in by_axis]).axes(range(1, rank))
    tile = choose_tile(rows, columns, node.dtype)
    b = filters.split(0, groups, filters.shape[0] // groups).transposed([0, *range(3, rank + 1), 1, 2])
    panels, parts = panels_of(schedule, b, 1, tile, extent(rows)), []
    for phases in map(list, itertools.product(*by_axis)):
        these = panels
        for axis, phase in enumerate(phases, 2):
            these = these.narrowed(axis, *phase.filter_taps)
        spans = [(0, node.shape[0], 1), (0, node.shape[1], 1), *(phase.pixels for phase in phases)]
        product = Product(windows(phases), these, 1, columns, tile, in_groups=True)
        parts.append(product.part(spans if max(node.prim.window.stride) > 1 else None))
    result = View.new(node.dtype, node.shape, channels_last(rank))
    return schedule.produce(node, result, [response, panels], pixel_axes(rank), 1, parts)
