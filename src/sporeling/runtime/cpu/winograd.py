"""3x3 convolutions by Winograd's F(4x4, 3x3): 36 products for 16 pixels, in place of 144.

A task transforms a block of tiles and, as it goes, the filters, so nothing transformed ever leaves its caches. The
error is about 1e-6 of the largest values in a tile, so exact zeros and ties are blurred.
SPORELING_WINOGRAD=0 turns it off.
"""

from __future__ import annotations

import math
import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from sporeling.ir import Array, Node, dtypes
from sporeling.primitives.contractions import Convolution
from sporeling.runtime.cpu.kernel import Launch, Routine
from sporeling.runtime.cpu.matmul import pack
from sporeling.runtime.cpu.producer import Epilogue, Operation, Part
from sporeling.runtime.cpu.schedule import Schedule
from sporeling.runtime.cpu.target import host, thread_count
from sporeling.runtime.cpu.tile import Depth, choose_tile, even_share, multiply_tile, rows_from
from sporeling.runtime.cpu.vector import Index, Pointer, Value, Variable, least
from sporeling.runtime.cpu.views import Axis, View, channels_last, pixel_axes, unravel

_POINTS = (0, 0.625, -0.625, 1.5, -1.5)  # and infinity; several times as accurate as the usual 0, 1, -1, 2, -2
_SIDE, _PLACES = 4, 36
_SKEW = 16  # elements between the 36 matrices, which would otherwise start in one cache set
_MOST_CHANNELS = 2048  # so that a block of tiles fits the scratch memory
_FLOAT = dtypes.float32


def _matrices() -> tuple[Array, Array, Array]:
    """Toom-Cook's, for the data (6 x 6), the filter (6 x 3) and the result (4 x 6)."""
    others = [[y for y in _POINTS if y != x] for x in _POINTS]
    data = np.array([[*np.poly(roots)[::-1], 0] for roots in others] + [np.poly(_POINTS)[::-1]])
    weights = np.array([math.prod(x - y for y in roots) for x, roots in zip(_POINTS, others, strict=True)] + [1])
    filter, result = (np.vstack([np.vander(_POINTS, n, increasing=True), np.eye(n)[-1]]) for n in (3, _SIDE))
    return data, filter / weights[:, None], result.T


_DATA, _FILTER, _RESULT = _matrices()


def _combine(matrix: Array, values: Sequence[Value]) -> list[Value]:
    """`matrix @ values`. The points come in pairs of opposite sign, so rows or columns do too, and share their sums."""

    def dot(row: Array, terms: Sequence[Value]) -> Value:
        pairs = sorted(
            ((float(x), term) for x, term in zip(row, terms, strict=True) if x), key=lambda pair: pair[0] != 1
        )
        total = pairs[0][1] if pairs[0][0] == 1 else pairs[0][1] * pairs[0][0]
        for factor, term in pairs[1:]:
            total = total + term if factor == 1 else term.fma(factor, total)
        return total

    if len(matrix) < 6:
        first, a, b, c, d, last = values
        folded = [[first, a + b, c + d, last], [first, a - b, c - d, last]]
        return [dot(row[[0, 1, 3, 5]], folded[k % 2]) for k, row in enumerate(matrix)]
    results = [dot(matrix[0], values)]
    for plus, minus in (matrix[1:3], matrix[3:5]):
        even, odd = dot((plus + minus) / 2, values), dot((plus - minus) / 2, values)
        results += [even + odd, even - odd]
    return [*results, dot(matrix[5], values)]


def _transform(matrix: Array, sources: Sequence[Pointer], offset: Index, lanes: int) -> Iterator[Value]:
    """`matrix @ block @ matrix.T`, row by row, for the square block of vectors at `sources`."""
    side = matrix.shape[1]
    columns = [_combine(matrix, [(x + offset).load(lanes) for x in sources[k::side]]) for k in range(side)]
    for row in zip(*columns, strict=True):
        yield from _combine(matrix, row)


def _transform_into(target: Pointer, stride: int, matrix: Array, sources: Sequence[Pointer], count: int) -> None:
    """For `count` channels. Each of the results goes to a matrix of its own, `stride` apart."""
    for channel, lanes in target.code.tiles(count, host().lanes(_FLOAT)):
        for place, value in enumerate(_transform(matrix, sources, channel, lanes)):
            (target + channel + place * stride).store(value)


class _Tiling(NamedTuple):
    """The tiles that cover a response."""

    images: int
    height: int
    width: int

    @staticmethod
    def of(response: Sequence[int]) -> _Tiling:
        return _Tiling(response[0], -(-response[2] // _SIDE), -(-response[3] // _SIDE))

    @property
    def total(self) -> int:
        return math.prod(self)

    def corner(self, tile: Index) -> tuple[Index, Index, Index]:
        image, y, x = unravel(tile, self)
        return image, y * _SIDE, x * _SIDE


def _pixel(source: Pointer, view: View, zeros: Pointer, image: Index, y: Index, x: Index) -> Pointer:
    """The pixel's channels, or zeros if it is outside the image."""
    code = source.code
    inside = code.index(y).is_within(view.shape[2]) & code.index(x).is_within(view.shape[3])
    return (source + (image * view.strides[0] + y * view.strides[2] + x * view.strides[3])).where(inside, zeros)


def _patch(
    source: Pointer, view: View, zeros: Pointer, corner: Sequence[Index], side: int, padding: Sequence[int] = (0, 0)
) -> list[Pointer]:
    image, top, left = corner
    ys, xs = ([start + (k - before) for k in range(side)] for start, before in zip((top, left), padding, strict=True))
    return [_pixel(source, view, zeros, image, y, x) for y in ys for x in xs]


def _zeros(code: Launch, count: int) -> Pointer:
    zeros = code.scratch(_FLOAT, count)
    zeros.clear(count)
    return zeros


def _inside(code: Launch, shape: Sequence[int], corner: Sequence[Index]) -> Iterator[tuple[Index, Index, Index]]:
    """Loop over the pixels of a tile that the response has: (number in the tile, y, x)."""
    _, top, left = corner
    for y in code.range(0, least(shape[2] - top, _SIDE)):
        for x in code.range(0, least(shape[3] - left, _SIDE)):
            yield y * _SIDE + x, top + y, left + x


def _is_spoilt(values: Pointer, count: int) -> Value:
    """Whether there is an infinity or a NaN. The transforms spread either over a whole tile, as NaN."""
    found = Variable(values.code.constant(False, dtypes.bool_))
    for start, lanes in values.code.tiles(count, host().lanes(_FLOAT)):
        value = (values + start).load(lanes)
        found.value |= (value - value).is_nan().any()
    return found.value


def is_worthwhile(conv: Convolution, image: Sequence[int], response: Sequence[int], dtype: dtypes.DType) -> bool:
    window, channels = conv.window, (image[1], response[1])
    fits = (window.size, window.stride, window.dilation, conv.groups, dtype) == ((3, 3), (1, 1), (1, 1), 1, _FLOAT)
    if not fits or max(channels) > _MOST_CHANNELS or os.environ.get("SPORELING_WINOGRAD") == "0":
        return False
    # In products, for each pair of an input and an output channel.
    tiles, direct = _Tiling.of(response).total, 9 * response[0] * response[2] * response[3]
    cost = tiles * (1.2 * _PLACES + sum(300 / count for count in channels)) + 140 * -(-tiles // 64)
    return cost < 0.8 * direct and direct * math.prod(channels) > 1 << 22  # small ones stay exact, and compile fast


def convolve(schedule: Schedule, node: Node, image: View, filters: View, padding: Sequence[int]) -> View:
    """`filters` are (3, 3, input channels, output channels), and `padding` is what comes before each axis."""
    image, tiling = schedule.relaid(image, channels_last(4)), _Tiling.of(node.shape)
    channels, outputs = filters.shape[2:]
    blocks = -(-tiling.total // min(72, (1 << 15) // channels))
    if blocks > 1:
        blocks += -blocks % thread_count()
    tile = choose_tile([Axis(-(-tiling.total // blocks), (1,))], outputs, _FLOAT)
    block = -(-tiling.total // (blocks * tile.rows)) * tile.rows  # tiles
    blocks, panels = -(-tiling.total // block), -(-outputs // tile.columns)
    shares = min(panels, -(-thread_count() // blocks))
    slab = even_share(channels, 1024 * host().cache_bytes // (256 << 10) // tile.columns)  # channels of filters in hand
    # The taps are packed in the order of memory, whichever way they are used.
    spans = [(2, 3, -1) if stride < 0 else (0, 3, 1) for stride in filters.strides[:2]]
    packed = schedule.derive(filters.narrowed(0, *spans[0]).narrowed(1, *spans[1]), pack, 0, tile.columns)
    packed = packed.narrowed(1, *spans[0]).narrowed(2, *spans[1])
    pitch = channels + _SKEW
    strides = data_stride, filter_stride, sum_stride = [
        n + _SKEW for n in (block * pitch, slab * tile.columns, block * tile.columns)
    ]

    def emit(code: Launch, epilogue: Epilogue) -> None:
        data, weights, sums = (code.scratch(_FLOAT, _PLACES * stride) for stride in strides)
        pixels, zeros, source = (
            code.scratch(_FLOAT, _SIDE * _SIDE * tile.columns),
            _zeros(code, channels),
            code.pointer(image),
        )

        def multiply(taps: list[Pointer], count: Index, columns: int) -> None:
            for first in code.range(0, channels, slab):
                length = least(channels - first, slab) if channels % slab else slab
                for channel in code.range(0, length):
                    sources = [tap + (first + channel) * tile.columns for tap in taps]
                    _transform_into(weights + channel * tile.columns, filter_stride, _FILTER, sources, columns)
                for place in code.range(0, _PLACES):
                    for top in code.range(0, count, tile.rows):
                        a = rows_from(data + (place * data_stride + top * pitch + first), pitch, tile.rows)
                        totals = rows_from(sums + (place * sum_stride + top * tile.columns), tile.columns, tile.rows)
                        resume = slab < channels and code.index(first) > 0
                        multiply_tile(
                            a,
                            weights + place * filter_stride,
                            Depth.simple(length, 1, tile.columns),
                            totals,
                            columns,
                            resume,
                        )

        def redo_directly(taps: Pointer, corner: Sequence[Index], columns: int) -> None:
            for pixel in code.range(0, _SIDE * _SIDE):
                for tap in code.range(0, 9):
                    (y, x), (down, across) = unravel(pixel, (_SIDE, _SIDE)), unravel(tap, (3, 3))
                    a = _pixel(
                        source,
                        image,
                        zeros,
                        corner[0],
                        corner[1] + y + down - padding[0],
                        corner[2] + x + across - padding[1],
                    )
                    b = taps + (down * packed.strides[1] + across * packed.strides[2])
                    multiply_tile(
                        [a],
                        b,
                        Depth.simple(channels, 1, tile.columns),
                        [pixels + pixel * tile.columns],
                        columns,
                        code.index(tap) > 0,
                    )

        def finish(taps: Pointer, local: Index, corner: Sequence[Index], left: Index, columns: int) -> None:
            sources = rows_from(sums + local * tile.columns, sum_stride, _PLACES)
            is_spoilt = Variable(code.constant(False, dtypes.bool_))
            for column, lanes in code.tiles(columns, host().lanes(_FLOAT)):
                values = list(_transform(_RESULT, sources, column, lanes))
                for pixel, value in enumerate(values):
                    (pixels + column + pixel * tile.columns).store(value)
                probe = values[0] + values[_SIDE - 1] + values[-_SIDE] + values[-1]  # the corners see all 36 sums
                is_spoilt.value |= (probe - probe).is_nan().any()
            with code.when(is_spoilt.value):
                redo_directly(taps, corner, columns)
            for place, y, x in _inside(code, node.shape, corner):
                row = epilogue.row((corner[0] * node.shape[2] + y) * node.shape[3] + x)
                for column, lanes in code.tiles(columns, host().lanes(_FLOAT)):
                    row(left + column, (pixels + place * tile.columns + column).load(lanes))

        for unit in code.parallel(blocks * shares):
            number, share = unravel(unit, [blocks, shares])
            first = number * block
            count = least(tiling.total - first, block)
            for local in code.range(0, count):
                patch = _patch(source, image, zeros, tiling.corner(first + local), 6, padding)
                _transform_into(data + local * pitch, data_stride, _DATA, patch, channels)
            for left, columns in code.tiles(outputs, tile.columns, share, shares):
                panel = code.pointer(packed) + left // tile.columns * packed.strides[0]
                multiply(
                    [panel + (y * packed.strides[1] + x * packed.strides[2]) for y in range(3) for x in range(3)],
                    count,
                    columns,
                )
                for local in code.range(0, count):
                    finish(panel, local, tiling.corner(first + local), left, columns)

    result, part = View.new(_FLOAT, node.shape, channels_last(4)), Part(emit, tiling.total * channels * outputs * 9)
    return schedule.produce(Operation(node, result, [image, packed], pixel_axes(4), 1, [part]))


def filter_gradient(schedule: Schedule, node: Node, image: View, response: View) -> View:
    """The transpose of `convolve` in its filters."""
    assert isinstance(node.prim, Convolution)
    padding, tiling = [before for before, _ in node.prim.window.padding], _Tiling.of(response.shape)
    image, response = (schedule.relaid(view, channels_last(4)) for view in (image, response))
    outputs, channels = node.shape[:2]
    lanes, block = host().lanes(_FLOAT), even_share(tiling.total, 64)
    # A task has a patch of the filters, `tall` input channels by `wide` output channels. The last may overlap.
    tall, wide = (min(n, even_share(-(-n // lanes), 128 // lanes) * lanes) for n in (channels, outputs))
    tile = choose_tile([Axis(tall, (1,))], wide, _FLOAT)
    counts = [-(-channels // tall), -(-outputs // wide)]
    splits = max(1, min(-(-thread_count() // math.prod(counts)), tiling.total // block))
    partial = View.new(_FLOAT, (splits, *node.shape), (0, 2, 3, 4, 1))
    pitches = tall + _SKEW, wide + _SKEW
    strides = data_stride, slope_stride, sum_stride = [n + _SKEW for n in (*(block * n for n in pitches), tall * wide)]

    def emit(code: Launch) -> None:
        data, slopes, sums = (code.scratch(_FLOAT, _PLACES * stride) for stride in strides)
        zeros, taps = _zeros(code, max(tall, wide)), code.scratch(_FLOAT, 9 * wide)

        def redo_directly(corner: Sequence[Index], channel: Index, left: Index) -> None:
            for _, y, x in _inside(code, response.shape, corner):
                slope = _pixel(code.pointer(response) + left, response, zeros, corner[0], y, x)
                a = _patch(code.pointer(image) + channel, image, zeros, (corner[0], y, x), 3, padding)
                for column, n in code.tiles(wide, lanes):
                    multiply_tile(a, slope + column, Depth.simple(1, 0, 0), rows_from(taps + column, wide, 9), n, True)

        for unit in code.parallel(splits * math.prod(counts)):
            split, down, across = unravel(unit, [splits, *counts])
            top, left = least(down * tall, channels - tall), least(across * wide, outputs - wide)
            start, stop = split * tiling.total // splits, (split + 1) * tiling.total // splits
            for first in code.range(start, stop, block):
                count = least(stop - first, block)
                for local in code.range(0, count):
                    corner = tiling.corner(first + local)
                    patch = _patch(code.pointer(image) + top, image, zeros, corner, 6, padding)
                    _transform_into(data + local * pitches[0], data_stride, _DATA, patch, tall)
                    patch = _patch(code.pointer(response) + left, response, zeros, corner, _SIDE)
                    _transform_into(slopes + local * pitches[1], slope_stride, _RESULT.T, patch, wide)
                for place in code.range(0, _PLACES):
                    for row, height in code.tiles(tall, tile.rows):
                        for column, width in code.tiles(wide, tile.columns):
                            a = rows_from(data + (place * data_stride + row), 1, height)
                            b = slopes + (place * slope_stride + column)
                            totals = rows_from(sums + (place * sum_stride + row * wide + column), wide, height)
                            multiply_tile(a, b, Depth.simple(count, *pitches), totals, width, code.index(first) > start)
            for row in code.range(0, tall):
                target = code.pointer(partial) + (split * partial.strides[0] + (top + row) * partial.strides[2] + left)
                _transform_into(taps, wide, _FILTER.T, rows_from(sums + row * wide, sum_stride, _PLACES), wide)
                with code.when(_is_spoilt(taps, 9 * wide)):
                    taps.clear(9 * wide)
                    for index in code.range(start, stop):
                        redo_directly(tiling.corner(index), top + row, left)
                for tap in code.range(0, 9):
                    for column, n in code.tiles(wide, lanes):
                        (target + tap * outputs + column).store((taps + tap * wide + column).load(n))

    schedule.append(Routine("ConvFilter", [image, response], [partial], tiling.total * node.type.size, emit, node.prim))
    return schedule.combined(partial)
