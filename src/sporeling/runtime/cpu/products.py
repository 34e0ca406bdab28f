"""Matrix products and convolutions, as views of their operands for the matmul core. Images are channels-last."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

from sporeling import primitives as p
from sporeling.ir import Abstract, Node, placeholder
from sporeling.primitives.contractions import Convolution
from sporeling.runtime.cpu import stencils, winograd
from sporeling.runtime.cpu.matmul import Product, panels_of
from sporeling.runtime.cpu.producer import Operation
from sporeling.runtime.cpu.schedule import Schedule
from sporeling.runtime.cpu.target import host
from sporeling.runtime.cpu.tile import choose_tile
from sporeling.runtime.cpu.views import Order, View, channels_last, pixel_axes

_MOST_SPLITS, _SHORTEST_SPLIT, _LARGEST_SPLIT_RESULT = 8, 256, 1 << 16


class _Layout(NamedTuple):
    """Where a product goes in its node: the axes that are its rows and its columns, and their order in memory."""

    rows: Sequence[int]
    column: int
    order: Order
    in_groups: bool = False  # the batch counts as blocks of columns, not as rows


def _contract(schedule: Schedule, node: Node, a: View, b: View, batch: int, layout: _Layout) -> View:
    """A (*batch, *rows, *depth) times B (*batch, *depth, columns)."""
    first = len(a.shape) - (len(b.shape) - batch - 1)
    depth, (rows, column, order, in_groups) = math.prod(a.shape[first:]), layout
    is_long = depth >= 8 * max(a.size // depth, b.shape[-1]) and node.type.size <= _LARGEST_SPLIT_RESULT
    splits = [n for n in range(2, min(_MOST_SPLITS, depth // _SHORTEST_SPLIT) + 1) if a.shape[first] % n == 0]
    if is_long and splits and math.prod(a.shape[:batch]) == 1 and not schedule.is_weight(b):
        # Threads that share out the sum each read only their own part of the operands.
        a, b = _split_off(a, first, splits[-1]), _split_off(b, batch, splits[-1])
        partial = placeholder(Abstract((splits[-1], *node.shape), node.dtype))
        shifted = _Layout([0, *(axis + 1 for axis in rows)], column + 1, (0, *(axis + 1 for axis in order)))
        return schedule.combined(_contract(schedule, partial, a, b, batch + 1, shifted))
    row_axes = a.axes(range(batch, first))
    tile = choose_tile(row_axes, b.shape[-1], a.dtype)
    panels = panels_of(schedule, b, batch, tile)
    part = Product(a, panels, batch, b.shape[-1], tile, in_groups).part()
    return schedule.produce(Operation(node, View.new(node.dtype, node.shape, order), [a, panels], rows, column, [part]))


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
    return _contract(schedule, node, a, b, batch, _Layout(range(last), last, order))


def _is_depthwise(conv: Convolution, filters: Sequence[int]) -> bool:
    return conv.groups > 1 and tuple(filters[:2]) == (conv.groups, 1)


def _prepared(schedule: Schedule, image: View, padding: Sequence[tuple[int, int]]) -> View:
    order = channels_last(len(image.shape))
    if any(map(any, padding)):
        return schedule.padded(image, [(0, 0), (0, 0), *padding], order)
    return image if image.runs_along(1) or image.shape[1] <= 4 else schedule.relaid(image, order)


class _Taps(NamedTuple):
    """Along one axis: the position `k` sees `first + k * stride + tap * step` for each of `length` taps."""

    positions: int
    stride: int
    first: int
    length: int
    step: int


def _windows(image: View, groups: int, taps: Sequence[_Taps]) -> View:
    """(groups, images, *positions, *taps, channels of a group)"""
    (images, channels, *_), (image_stride, channel_stride, *strides) = image.shape, image.strides
    axes = list(zip(taps, strides, strict=True))
    shape = (groups, images, *(x.positions for x in taps), *(x.length for x in taps), channels // groups)
    steps = (*(x.stride * stride for x, stride in axes), *(x.step * stride for x, stride in axes))
    offset = image.offset + sum(x.first * stride for x, stride in axes)
    return View(
        image.slot, image.dtype, shape, (channel_stride * shape[-1], image_stride, *steps, channel_stride), offset
    )


def _forward_windows(schedule: Schedule, conv: Convolution, image: View, response: Sequence[int]) -> View:
    window = conv.window
    taps = [_Taps(n, stride, 0, size, step) for n, size, stride, _, step in zip(response[2:], *window, strict=True)]
    return _windows(_prepared(schedule, image, window.padding), conv.groups, taps)


def _is_narrow(node: Node, source: View) -> bool:
    """Whether the result has so few channels that it pays to fill the vectors with taps as well."""
    assert isinstance(node.prim, Convolution)
    lanes, taps, depth = host().lanes(node.dtype), math.prod(node.prim.window.size), source.shape[1]
    sources, results = math.prod(source.shape[2:]), math.prod(node.shape[2:])
    used = taps / math.prod(node.prim.window.stride) if isinstance(node.prim, p.ConvTranspose) else taps
    by_taps = sources * depth * -(-taps * node.shape[1] // lanes) + results * (10 * used + 2 * taps)
    return node.prim.groups == 1 and node.shape[1] < lanes and by_taps < 0.8 * results * used * depth


def _by_taps(schedule: Schedule, node: Node, source: View, filters: View) -> View:
    """Multiply each source pixel by all of `filters`, which are (source channels, *taps, channels), and then sum."""
    rank, columns = node.ndim, math.prod(filters.shape[1:])
    b = schedule.relaid(filters)._replace(shape=(filters.shape[0], columns), strides=(columns, 1))
    shares = placeholder(Abstract((source.shape[0], columns, *source.shape[2:]), node.dtype))
    layout = _Layout(pixel_axes(rank), 1, channels_last(rank))
    return stencils.sum_of_taps(
        schedule, node, _contract(schedule, shares, source.transposed(layout.order), b, 0, layout)
    )


def conv(schedule: Schedule, node: Node, image: View, filters: View) -> View:
    assert isinstance(node.prim, p.Conv)
    if _is_depthwise(node.prim, filters.shape):
        return stencils.depthwise(schedule, node, image, filters)
    if _is_narrow(node, image):
        return _by_taps(schedule, node, image, filters.transposed([*range(1, node.ndim), 0]))
    if winograd.is_worthwhile(node.prim, image.shape, node.shape, node.dtype):
        padding = [before for before, _ in node.prim.window.padding]
        return winograd.convolve(schedule, node, image, filters.transposed([2, 3, 1, 0]), padding)
    groups, rank = node.prim.groups, node.ndim
    a = _forward_windows(schedule, node.prim, image, node.shape)
    b = filters.split(0, groups, filters.shape[0] // groups).transposed([0, *range(3, rank + 1), 2, 1])
    return _contract(schedule, node, a, b, 1, _Layout(pixel_axes(rank), 1, channels_last(rank), in_groups=True))


def conv_filter(schedule: Schedule, node: Node, image: View, response: View) -> View:
    assert isinstance(node.prim, p.ConvFilter)
    if _is_depthwise(node.prim, node.shape):
        return stencils.depthwise_filter(schedule, node, image, response)
    if winograd.is_worthwhile(node.prim, image.shape, response.shape, node.dtype):
        return winograd.filter_gradient(schedule, node, image, response)
    groups, rank = node.prim.groups, node.ndim
    a = _forward_windows(schedule, node.prim, image, response.shape).transposed(
        [0, *range(rank, 2 * rank - 1), *range(1, rank)]
    )
    b = response.split(1, groups, response.shape[1] // groups).transposed([1, 0, *range(3, rank + 1), 2])
    if groups == 1 and math.prod(node.shape[2:]) == 1:  # the other way round, it comes out as filters are stored
        a, b = (
            b.transposed([0, rank, *range(1, rank)]),
            a.transposed([0, *range(1, rank - 1), *range(rank, 2 * rank - 1), rank - 1]),
        )
        b = b._replace(shape=b.shape[rank - 2 :], strides=b.strides[rank - 2 :])
        return _contract(schedule, node, a, b, 1, _Layout(pixel_axes(rank), 1, tuple(range(rank))))
    # Output channels last and the rest in order: one plain transposition away from how filters are stored.
    return _contract(schedule, node, a, b, 1, _Layout([*range(2, rank), 1], 0, (*range(1, rank), 0), in_groups=True))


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
    if _is_narrow(node, response):
        return _by_taps(schedule, node, response, filters.transposed(channels_last(node.ndim)))
    if winograd.is_worthwhile(node.prim, response.shape, node.shape, node.dtype):
        flipped = filters.transposed([2, 3, 0, 1]).narrowed(0, 2, 3, -1).narrowed(1, 2, 3, -1)
        return winograd.convolve(
            schedule, node, response, flipped, [2 - before for before, _ in node.prim.window.padding]
        )
    groups, rank, columns = node.prim.groups, node.ndim, filters.shape[1]
    by_axis = list(map(_phases, node.shape[2:], *node.prim.window))
    padding = []
    for length, phases in zip(response.shape[2:], by_axis, strict=True):
        seen = [phase.taps for phase in phases if phase.taps.length]
        before = max([0, *(-(x.first + (x.length - 1) * x.step) for x in seen)])
        padding.append((before, max([0, *(x.first + x.positions - length for x in seen)])))
    response = _prepared(schedule, response, padding)

    def windows(phases: Sequence[_Phase]) -> View:
        taps = [x.taps._replace(first=x.taps.first + before) for x, (before, _) in zip(phases, padding, strict=True)]
        return _windows(response, groups, taps)

    rows = windows([phases[0] for phases in by_axis]).axes(range(1, rank))
    tile = choose_tile(rows, columns, node.dtype)
    b = filters.split(0, groups, filters.shape[0] // groups).transposed([0, *range(3, rank + 1), 1, 2])
    panels, parts = panels_of(schedule, b, 1, tile), []
    for phases in map(list, itertools.product(*by_axis)):
        these = panels
        for axis, phase in enumerate(phases, 2):
            these = these.narrowed(axis, *phase.filter_taps)
        spans = [(0, node.shape[0], 1), (0, node.shape[1], 1), *(phase.pixels for phase in phases)]
        product = Product(windows(phases), these, 1, columns, tile, in_groups=True)
        parts.append(product.part(spans if max(node.prim.window.stride) > 1 else None))
    result = View.new(node.dtype, node.shape, channels_last(rank))
    return schedule.produce(Operation(node, result, [response, panels], pixel_axes(rank), 1, parts))
