"""Windows that treat each channel alone: depthwise convolution and max pooling. Vectors lie along the channels."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence

from sporeling import primitives as p
from sporeling.ir import Node, dtypes
from sporeling.runtime.cpu.elementwise import maximum
from sporeling.runtime.cpu.kernel import Launch, Routine
from sporeling.runtime.cpu.producer import Epilogue, Operation, Part
from sporeling.runtime.cpu.schedule import Schedule
from sporeling.runtime.cpu.target import host
from sporeling.runtime.cpu.vector import Index, Pointer, Value, Variable, pieces
from sporeling.runtime.cpu.views import View, channels_last, pixel_axes, unravel

_UNROLLED_TAPS = 9
_FILTER_CHUNKS = 16  # partial sums of a filter's gradient; a fixed number, so that it rounds alike on any machine

_Vectors = list[tuple[int, int]]  # (first channel, lanes), counted from the start of a tile


def _taps(
    code: Launch, window: p.Window, place: Sequence[Index], source: View, transposed: bool = False
) -> Iterator[tuple[Index, Index]]:
    """Loop over the taps at `place` that fall inside `source`: (number of the tap, offset in an image of the source).

    If `transposed`, the place is a pixel and the source a response: the taps are those of the windows that cover it.
    """
    unrolled = math.prod(window.size) <= _UNROLLED_TAPS

    def along(axis: int, tap: Index, offset: Index) -> Iterator[tuple[Index, Index]]:
        if axis == len(place):
            yield tap, offset
            return
        size, stride, padding, dilation = list(zip(*window, strict=True))[axis]
        for k in range(size) if unrolled else code.range(0, size):
            reach = k * dilation - padding[0]
            if transposed:
                spot = code.index(place[axis] - reach)
                inside = spot.is_within(source.shape[2 + axis] * stride) & (spot % stride).equals(0)
                spot = spot // stride
            else:
                spot = code.index(place[axis] * stride + reach)
                inside = spot.is_within(source.shape[2 + axis])
            with code.when(inside) if transposed or any(padding) else contextlib.nullcontext():
                yield from along(axis + 1, tap * size + k, offset + spot * source.strides[2 + axis])

    return along(0, 0, 0)


def _channel_tiles(code: Launch, view: View, vectors: int) -> Iterator[tuple[Index, _Vectors]]:
    lanes = host().lanes(view.dtype)
    return ((start, pieces(length, lanes)) for start, length in code.tiles(view.shape[1], vectors * lanes))


def _pixels(code: Launch, shape: Sequence[int], lines: Iterator[Index]) -> Iterator[tuple[Index, Index, list[Index]]]:
    """Loop along the given lines of an image: (number of the pixel, of its image, place in the image)."""
    for line in lines:
        image, *place = unravel(line, [shape[0], *shape[2:-1]])
        for x in code.range(0, shape[-1]):
            yield line * shape[-1] + x, image, [*place, x]


def _line_count(shape: Sequence[int]) -> int:
    return shape[0] * math.prod(shape[2:-1])


def _dense(schedule: Schedule, image: View) -> View:
    return schedule.relaid(image, channels_last(len(image.shape)))


def _at(code: Launch, view: View, image: Index, channel: Index) -> Pointer:
    return code.pointer(view) + image * view.strides[0] + channel


def _produce(
    schedule: Schedule,
    node: Node,
    reads: list[View],
    taps: int,
    compute: Callable[[Launch, Index, list[Index], Index, _Vectors], list[Variable]],
) -> View:
    """`compute(code, image, place, first channel, vectors)` gives one tile of one pixel."""
    result = View.new(node.dtype, node.shape, channels_last(node.ndim))

    def emit(code: Launch, epilogue: Epilogue) -> None:
        for pixel, image, place in _pixels(code, node.shape, code.parallel(_line_count(node.shape))):
            finish = epilogue.row(pixel)
            for channel, vectors in _channel_tiles(code, result, 4):
                for (start, _), total in zip(vectors, compute(code, image, place, channel, vectors), strict=True):
                    finish(channel + start, total.value)

    return schedule.produce(
        Operation(node, result, reads, pixel_axes(node.ndim), 1, [Part(emit, result.size * (2 + taps))])
    )


def depthwise(schedule: Schedule, node: Node, source: View, filters: View) -> View:
    """Conv, or ConvTranspose."""
    assert isinstance(node.prim, p.Conv | p.ConvTranspose)
    window, transposed = node.prim.window, isinstance(node.prim, p.ConvTranspose)
    source, filters = _dense(schedule, source), schedule.relaid(filters, (*range(1, node.ndim), 0))

    def compute(code: Launch, image: Index, place: list[Index], channel: Index, vectors: _Vectors) -> list[Variable]:
        totals = [Variable(code.constant(0, node.dtype, lanes)) for _, lanes in vectors]
        first, weights = _at(code, source, image, channel), code.pointer(filters) + channel
        for tap, offset in _taps(code, window, place, source, transposed):
            for total, (start, lanes) in zip(totals, vectors, strict=True):
                weight = (weights + (tap * node.shape[1] + start)).load(lanes)
                total.value = (first + offset + start).load(lanes).fma(weight, total.value)
        return totals

    return _produce(schedule, node, [source, filters], math.prod(window.size), compute)


def sum_of_taps(schedule: Schedule, node: Node, shares: View) -> View:
    """Finish a Conv or ConvTranspose, given each source pixel's share of the result for each tap, as its channels."""
    assert isinstance(node.prim, p.Conv | p.ConvTranspose)
    window, transposed = node.prim.window, isinstance(node.prim, p.ConvTranspose)

    def compute(code: Launch, image: Index, place: list[Index], channel: Index, vectors: _Vectors) -> list[Variable]:
        totals = [Variable(code.constant(0, node.dtype, lanes)) for _, lanes in vectors]
        for tap, offset in _taps(code, window, place, shares, transposed):
            first = _at(code, shares, image, channel) + (offset + tap * node.shape[1])
            for total, (start, lanes) in zip(totals, vectors, strict=True):
                total.value += (first + start).load(lanes)
        return totals

    return _produce(schedule, node, [shares], math.prod(window.size), compute)


def depthwise_filter(schedule: Schedule, node: Node, images: View, response: View) -> View:
    assert isinstance(node.prim, p.ConvFilter)
    window, images, response = node.prim.window, _dense(schedule, images), _dense(schedule, response)
    lines, channels, size = _line_count(response.shape), node.shape[0], node.type.size
    chunks = min(lines, _FILTER_CHUNKS)
    partial = View.new(node.dtype, (chunks, *node.shape), (0, *range(2, node.ndim + 1), 1))

    def emit(code: Launch) -> None:
        for chunk in code.parallel(chunks):
            sums = code.pointer(partial) + chunk * size
            sums.clear(size)
            for pixel, image, place in _pixels(
                code, response.shape, code.range(chunk * lines // chunks, (chunk + 1) * lines // chunks)
            ):
                for channel, vectors in _channel_tiles(code, response, 4):
                    slopes = [
                        (code.pointer(response) + pixel * channels + channel + start).load(n) for start, n in vectors
                    ]
                    first = _at(code, images, image, channel)
                    for tap, offset in _taps(code, window, place, images):
                        for slope, (start, lanes) in zip(slopes, vectors, strict=True):
                            total = sums + channel + (tap * channels + start)
                            total.store((first + offset + start).load(lanes).fma(slope, total.load(lanes)))

    schedule.append(
        Routine("ConvFilter", [images, response], [partial], response.size * size // channels, emit, window)
    )
    return schedule.combined(partial)


def _at_greatest_key(
    code: Launch,
    window: p.Window,
    keys: View,
    first: Pointer,
    place: list[Index],
    vectors: _Vectors,
    start: Value,
    candidate: Callable[[Index, Index, int], Value],
) -> list[Variable]:
    """For each lane, `candidate(tap, offset, lanes)` at the first tap with the greatest key. NaN is greatest."""
    best = [Variable(code.constant(-math.inf, keys.dtype, lanes)) for _, lanes in vectors]
    chosen = [Variable(start.spread(lanes)) for _, lanes in vectors]
    for tap, offset in _taps(code, window, place, keys):
        for greatest, choice, (skip, lanes) in zip(best, chosen, vectors, strict=True):
            key = (first + offset + skip).load(lanes)
            wins = ~((key <= greatest.value) | greatest.value.is_nan()) | code.index(tap).equals(0)
            greatest.value = wins.select(key, greatest.value)
            choice.value = wins.select(candidate(tap, offset + skip, lanes), choice.value)
    return chosen


def max_pool(schedule: Schedule, node: Node, keys: View, values: View) -> View:
    assert isinstance(node.prim, p.MaxPool)
    window, keys, values = node.prim.window, _dense(schedule, keys), _dense(schedule, values)

    def compute(code: Launch, image: Index, place: list[Index], channel: Index, vectors: _Vectors) -> list[Variable]:
        first, lowest = _at(code, values, image, channel), code.constant(-math.inf, node.dtype)
        if keys != values:
            start = _at(code, keys, image, channel)
            return _at_greatest_key(
                code, window, keys, start, place, vectors, lowest, lambda _, at, n: (first + at).load(n)
            )
        totals = [Variable(lowest.spread(lanes)) for _, lanes in vectors]
        for _, offset in _taps(code, window, place, values):
            for total, (skip, lanes) in zip(totals, vectors, strict=True):
                total.value = maximum((first + offset + skip).load(lanes), total.value)
        return totals

    return _produce(schedule, node, [keys, values], math.prod(window.size), compute)


def max_unpool(schedule: Schedule, node: Node, keys: View, values: View) -> View:
    assert isinstance(node.prim, p.MaxUnpool)
    window, keys, values = node.prim.window, _dense(schedule, keys), _dense(schedule, values)
    result = View.new(node.dtype, node.shape, channels_last(node.ndim))
    lines = math.prod(values.shape[2:-1])

    def emit(code: Launch) -> None:
        def number(tap: Index, *_: Index) -> Value:
            return code.index(tap).convert("trunc", dtypes.int32)

        for image in code.parallel(node.shape[0]):  # windows may overlap, so one task has a whole image
            _at(code, result, image, 0).clear(result.strides[0])
            for pixel, _, place in _pixels(code, values.shape, code.range(image * lines, (image + 1) * lines)):
                for channel, vectors in _channel_tiles(code, values, 2):
                    winners = _at_greatest_key(
                        code, window, keys, _at(code, keys, image, channel), place, vectors, number(0), number
                    )
                    parts = [(code.pointer(values) + pixel * node.shape[1] + channel + k).load(n) for k, n in vectors]
                    for tap, offset in _taps(code, window, place, result):
                        for winner, part, (skip, lanes) in zip(winners, parts, vectors, strict=True):
                            total = _at(code, result, image, channel) + offset + skip
                            total.store(total.load(lanes) + winner.value.equals(number(tap)).select(part, 0))

    schedule.append(
        Routine("MaxUnpool", [keys, values], [result], values.size * 6 * math.prod(window.size), emit, window)
    )
    return result
