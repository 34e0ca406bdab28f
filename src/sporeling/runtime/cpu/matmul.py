"""The matmul core. Dense layers, convolutions and their gradients all run on it.

A is read an element at a time, through any strides, so an image's windows need no copy. B is read in panels, a few
vectors wide, which are packed unless memory already suits. A tile of the result is summed in registers, and finished
rows go to the epilogue while they are still in the level 1 cache.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sporeling.ir import DType
from sporeling.runtime.cpu.fused import Epilogue, Part
from sporeling.runtime.cpu.kernel import Launch
from sporeling.runtime.cpu.schedule import Schedule
from sporeling.runtime.cpu.target import host, thread_count
from sporeling.runtime.cpu.vector import Index, Pointer, Variable, least, pieces
from sporeling.runtime.cpu.views import Axis, View, advanced, extent, merged, offsets, unravel

_DEPTH_BLOCK = 256  # terms summed between two visits to a partial result, where the sum has to be cut
_UNROLLED_DEPTH = 8


class Tile(NamedTuple):
    rows: int
    columns: int


def _are_evenly_spaced(rows: Sequence[Axis], count: int) -> bool:
    """Whether every tile's rows are one stride apart, so that one address serves them all."""
    return len(rows) <= 1 or rows[-1].size % count == 0


def choose_tile(rows: Sequence[Axis], columns: int, dtype: DType) -> Tile:
    """The tile with the fewest cycles, on a core that starts two loads and two four-cycle products in each."""
    lanes, rows = host().lanes(dtype), merged(rows)

    def cycles(tile: Tile) -> float:
        widths = [-(-length // lanes) for _, length in pieces(columns, tile.columns)]
        step = sum(max(tile.rows * n / 2, (tile.rows + n) / 2 + 0.5, 4.5) + 0.2 * n + 0.03 * tile.rows for n in widths)
        return -(-extent(rows) // tile.rows) * step * (1 if _are_evenly_spaced(rows, tile.rows) else 1.02)

    tiles = [
        Tile(count, vectors * lanes)
        for vectors in range(1, min(4, -(-columns // lanes)) + 1)
        for count in range(1, min(extent(rows), (host().registers - vectors - 1) // vectors, 14) + 1)
        if count <= 8 or _are_evenly_spaced(rows, count)  # else there are too few registers for the addresses
    ]
    return min(tiles, key=cycles)


def panels_of(schedule: Schedule, b: View, batch: int, tile: Tile, rows: int) -> View:
    """B, of shape (*batch, *depth, columns), as (*batch, panels, *depth, tile.columns). The last may be narrower."""
    step = min(
        (abs(stride) for size, stride in zip(b.shape[batch:-1], b.strides[batch:-1], strict=True) if size > 1),
        default=0,
    )
    is_compact = step * b.dtype.itemsize <= 2048 and not (schedule.is_weight(b) and b.shape[-1] > tile.columns)
    if b.runs_along(-1) and (is_compact or rows <= 2 * tile.rows):
        return _by_panel(b, batch, -(-b.shape[-1] // tile.columns), tile.columns)
    return schedule.derive(b, _pack, batch, tile.columns)


def _by_panel(b: View, batch: int, count: int, width: int) -> View:
    last = len(b.shape) - 1
    return b.split(last, count, width).transposed([*range(batch), last, *range(batch, last), last + 1])


def _pack(schedule: Schedule, b: View, batch: int, width: int) -> View:
    whole, rest = divmod(b.shape[-1], width)
    source = _by_panel(b, batch, whole + bool(rest), width)
    packed = View.new(b.dtype, source.shape)
    schedule.copy(source.narrowed(batch, 0, whole), packed.narrowed(batch, 0, whole))
    if rest:
        schedule.copy(*(view.narrowed(batch, whole, 1).narrowed(len(b.shape), 0, rest) for view in (source, packed)))  # type: ignore[arg-type]
    return packed


class Product:
    """A, of shape (*batch, *rows, *depth), times the panels of B.

    For the epilogue, the batch counts as rows or, with `in_groups`, as blocks of columns.
    """

    def __init__(self, a: View, panels: View, batch: int, columns: int, tile: Tile, in_groups: bool = False) -> None:
        self.a, self.b, self.columns, self.tile, self.in_groups = a, panels, columns, tile, in_groups
        first = len(a.shape) - (len(panels.shape) - batch - 2)
        self.batch = merged(map(Axis, a.shape[:batch], zip(a.strides, panels.strides, strict=False)))
        self.rows = merged(a.axes(range(batch, first)))
        self.depth = merged(
            map(Axis, a.shape[first:], zip(a.strides[first:], panels.strides[batch + 1 :], strict=False))
        )
        self.depth = self.depth or [Axis(1, (0, 0))]
        self.height = min(tile.rows, extent(self.rows))
        self.panel_stride, self.lanes = panels.strides[batch], host().lanes(a.dtype)
        self.is_packed = self.panel_stride != tile.columns
        self._choose_blocks()

    def _choose_blocks(self) -> None:
        """A block of B stays in the level 2 cache while the rows of A go by."""
        room, depth = host().cache_bytes // self.a.dtype.itemsize, max(1, extent(self.depth))
        self.panels, self.tiles = -(-self.columns // self.tile.columns), -(-extent(self.rows) // self.height)
        narrowest = 2 * self.tile.columns if self.is_packed else 256
        self.cut, self.step = 0, max(1, self.depth[0].size)  # the depth axis that is cut, and the length of a piece
        if depth * min(self.columns, narrowest) > room and depth > 2 * _DEPTH_BLOCK:
            self.cut = next(k for k in range(len(self.depth)) if extent(self.depth[k + 1 :]) <= _DEPTH_BLOCK)
            inner, size = extent(self.depth[self.cut + 1 :]), self.depth[self.cut].size
            self.step = _even_share(size, _DEPTH_BLOCK // inner)
            depth = self.step * inner
        self.block_depth, self.pieces = depth, max(1, -(-self.depth[self.cut].size // self.step))
        self.depth_blocks = extent(self.depth[: self.cut]) * self.pieces
        self.block_panels = _even_share(self.panels, max(1, min(room // depth, 1024) // self.tile.columns))
        self.column_blocks = -(-self.panels // self.block_panels)
        self.block_tiles = 1
        if self.depth_blocks > 1:
            fitting = room // 2 // (self.block_panels * self.tile.columns * self.height)
            others = extent(self.batch) * self.column_blocks
            blocks = -(-self.tiles // max(1, fitting))
            while (blocks * others) % thread_count() and blocks < self.tiles:
                blocks += 1
            self.block_tiles = -(-self.tiles // blocks)

    def part(self, spans: Sequence[tuple[int, int, int]] | None = None) -> Part:
        products = extent(self.batch) * extent(self.rows) * self.columns
        return Part(self._emit, products * (4 + extent(self.depth) // 4), spans)

    def _emit(self, code: Launch, epilogue: Epilogue) -> None:
        total, height, width = extent(self.rows), self.height, self.block_panels * self.tile.columns
        sums = code.scratch(self.a.dtype, self.block_tiles * height * width)
        counts = [extent(self.batch), self.column_blocks, -(-self.tiles // self.block_tiles)]
        for unit in code.parallel(math.prod(counts)):
            batch, column_block, row_block = unravel(unit, counts)
            first_column = column_block * width
            for depth_block in code.range(0, self.depth_blocks):
                outer, piece = unravel(depth_block, [extent(self.depth[: self.cut]), self.pieces])
                start = [
                    x + y
                    for x, y in zip(
                        offsets(batch, self.batch, 2), offsets(outer, self.depth[: self.cut], 2), strict=True
                    )
                ]
                start = advanced(start, self.depth[self.cut], piece * self.step)
                size = self.depth[self.cut].size
                length = self.step if size % self.step == 0 and size else least(size - piece * self.step, self.step)
                b = code.pointer(self.b) + start[1] + column_block * (self.block_panels * self.panel_stride)
                first_tile = row_block * self.block_tiles
                for local in code.range(
                    0, 1 if self.block_tiles == 1 else least(self.tiles - first_tile, self.block_tiles)
                ):
                    tile, strip = first_tile + local, sums + local * (height * width)
                    top = least(tile * height, total - height) if total % height else tile * height  # the last overlaps
                    rows = self._row_pointers(code.pointer(self.a) + start[0], top)
                    rows, depth = self._compacted(code, rows, length)
                    ahead = self._prefetcher(code, b, tile)
                    for column, count in self._spans(code, first_column, width, self.tile.columns):
                        panel = b + column // self.tile.columns * self.panel_stride
                        self._multiply(code, rows, panel, depth, length, strip + column, count, depth_block, ahead)
                    with code.when(code.index(depth_block).equals(self.depth_blocks - 1)):
                        for row in code.range(tile * height - top if total % height else 0, height):
                            finish = epilogue.row(top + row + (0 if self.in_groups else batch * total))
                            base = first_column + (batch * self.columns if self.in_groups else 0)
                            for column, lanes in self._spans(code, first_column, width, self.lanes):
                                finish(base + column, (strip + row * width + column).load(lanes))

    def _spans(self, code: Launch, first: Index, width: int, step: int) -> Iterator[tuple[Index, int]]:
        """(start, length) of the steps across the block of columns that begins at `first`."""
        rest = self.columns % step
        for start in code.range(0, least(self.columns - rest - first, width), step):
            yield start, step
        if rest:
            with code.when(code.index(first) + width >= self.columns):
                yield self.columns - rest - first, rest

    def _row_pointers(self, a: Pointer, top: Index) -> list[Pointer]:
        if not _are_evenly_spaced(self.rows, self.height):
            return [a + offsets(top + k, self.rows, 1)[0] for k in range(self.height)]
        first = a + offsets(top, self.rows, 1)[0]
        return [first + k * self.rows[-1].strides[0] if k else first for k in range(self.height)]

    def _compacted(self, code: Launch, rows: list[Pointer], length: Index) -> tuple[list[Pointer], list[Axis]]:
        """Copy a tile of A whose terms are far apart: each would take a cache line, again for every panel."""
        depth = self.depth[self.cut :]
        if abs(depth[-1].strides[0]) < 16 or self.block_panels < 3 or self.block_depth > 4096:
            return rows, depth
        copy = code.scratch(self.a.dtype, self.block_depth * self.height)
        strides = [self.height * extent(depth[k + 1 :]) for k in range(len(depth))]
        both = [Axis(axis.size, (axis.strides[0], stride)) for axis, stride in zip(depth, strides, strict=True)]
        for source, target in _terms(code, both, length):
            if _are_evenly_spaced(self.rows, self.height) and self.rows:
                (copy + target).store((rows[0] + source).load(self.height, self.rows[-1].strides[0]))
            else:
                for k, row in enumerate(rows):
                    (copy + target + k).store((row + source).load())
        compact = [Axis(axis.size, (stride, axis.strides[1])) for axis, stride in zip(depth, strides, strict=True)]
        return [copy + k for k in range(self.height)], compact

    def _prefetcher(self, code: Launch, b: Pointer, tile: Index) -> tuple[Pointer, Variable, int] | None:
        """Each tile fetches its share of the next block of B, a little with every term."""
        if not self.is_packed or self.column_blocks == 1 or self.depth_blocks > 1 or self.tiles > 64:
            return None
        block = self.block_panels * self.panel_stride
        return b + block + tile * (block // self.tiles), Variable(code.index(0)), -(-self.tile.columns // self.tiles)

    def _multiply(
        self,
        code: Launch,
        rows: list[Pointer],
        b: Pointer,
        depth: list[Axis],
        length: Index,
        sums: Pointer,
        columns: int,
        depth_block: Index,
        ahead: tuple[Pointer, Variable, int] | None,
    ) -> None:
        """One tile, in registers."""
        vectors, width = pieces(columns, self.lanes), self.block_panels * self.tile.columns
        places = [(sums + (k * width + start), lanes) for k in range(len(rows)) for start, lanes in vectors]
        totals = [Variable(code.constant(0, self.a.dtype, lanes)) for _, lanes in places]
        if self.depth_blocks > 1:
            with code.when(code.index(depth_block) > 0):
                for total, (place, lanes) in zip(totals, places, strict=True):
                    total.value = place.load(lanes)
        for in_a, in_b in _terms(code, depth, length):
            factors = [(b + in_b + start).load(lanes) for start, lanes in vectors]
            for k, row in enumerate(rows):
                element = (row + in_a).load()
                for total, factor in zip(totals[k * len(vectors) :], factors, strict=False):
                    total.value = element.fma(factor, total.value)
            if ahead:
                start, fetched, step = ahead
                (start + fetched.value).prefetch()
                fetched.value += step
        for total, (place, _) in zip(totals, places, strict=True):
            place.store(total.value)


def _terms(code: Launch, axes: list[Axis], length: Index, start: Sequence[Index] = (0, 0)) -> Iterator[Sequence[Index]]:
    """Loop over the depth axes, the first of which runs for `length` steps."""
    unrolled = len(axes) == 1 and isinstance(length, int) and length <= _UNROLLED_DEPTH
    for position in range(length) if unrolled else code.range(0, length):  # type: ignore[arg-type]
        here = advanced(start, axes[0], position)
        yield from _terms(code, axes[1:], axes[1].size, here) if axes[1:] else [here]


def _even_share(count: int, most: int) -> int:
    """The size of the fewest equal parts, of at most `most`, that cover `count`."""
    return -(-count // -(-count // most))
