"""A product of strided matrices, blocked for the caches and the threads.

B is read in panels as wide as a tile, which are packed unless memory already suits. Finished rows go to the epilogue
while they are still in the level 1 cache.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence

from sporeling.runtime.cpu.kernel import Launch
from sporeling.runtime.cpu.producer import Epilogue, Part
from sporeling.runtime.cpu.schedule import Schedule
from sporeling.runtime.cpu.target import host, thread_count
from sporeling.runtime.cpu.tile import Depth, Tile, are_evenly_spaced, even_share, multiply_tile, rows_from
from sporeling.runtime.cpu.vector import Index, Pointer, Variable, least, pieces
from sporeling.runtime.cpu.views import Axis, View, advanced, extent, merged, offsets, unravel

_DEPTH_BLOCK = 256  # terms summed between two visits to a partial result, where the sum has to be cut
_WIDEST_BLOCK, _TALLEST_BLOCK = 1024, 512  # columns and rows
_LINE = 64  # bytes


def panels_of(schedule: Schedule, b: View, batch: int, tile: Tile) -> View:
    """B, of shape (*batch, *depth, columns), as (*batch, panels, *depth, tile.columns). The last may be narrower."""
    packs_for_free = schedule.is_weight(b) and b.shape[-1] > tile.columns
    if b.runs_along(-1) and not packs_for_free:
        return _by_panel(b, batch, tile.columns)
    return schedule.derive(b, pack, batch, tile.columns)


def _by_panel(b: View, batch: int, width: int) -> View:
    last = len(b.shape) - 1
    return b.split(last, -(-b.shape[-1] // width), width).transposed(
        [*range(batch), last, *range(batch, last), last + 1]
    )


def pack(schedule: Schedule, b: View, batch: int, width: int) -> View:
    (whole, rest), source = divmod(b.shape[-1], width), _by_panel(b, batch, width)
    packed = View.new(b.dtype, source.shape)
    for first, count, columns in ((0, whole, width), (whole, 1, rest)):
        part, place = (
            view.narrowed(batch, first, count).narrowed(len(b.shape), 0, columns) for view in (source, packed)
        )
        schedule.copy(part, place)
    return packed


class Product:
    """A, of shape (*batch, *rows, *depth), times the panels of B.

    For the epilogue, the batch counts as rows or, with `in_groups`, as blocks of columns.
    """

    def __init__(self, a: View, panels: View, batch: int, columns: int, tile: Tile, in_groups: bool = False) -> None:
        self.a, self.b, self.columns, self.tile, self.in_groups = a, panels, columns, tile, in_groups
        first = len(a.shape) - (len(panels.shape) - batch - 2)
        depth_strides = zip(a.strides[first:], panels.strides[batch + 1 :], strict=False)
        self.batch = merged(map(Axis, a.shape[:batch], zip(a.strides, panels.strides, strict=False)))
        self.rows = merged(a.axes(range(batch, first)))
        self.depth = merged(map(Axis, a.shape[first:], depth_strides)) or [Axis(1, (0, 0))]
        self.height = min(tile.rows, extent(self.rows))
        self.panel_stride = panels.strides[batch]
        self.is_packed = self.panel_stride != tile.columns
        self._choose_blocks()

    def _choose_blocks(self) -> None:
        """A block of B stays in the level 2 cache while the rows of A go by."""
        itemsize, columns = self.a.dtype.itemsize, self.tile.columns
        room, depth = host().cache_bytes // itemsize, max(1, extent(self.depth))
        panels, self.tiles = -(-self.columns // columns), -(-extent(self.rows) // self.height)
        # Terms that are far apart take a cache line each, and crowd into few sets. Such blocks are copied first.
        apart_in_a, apart_in_b = (abs(stride) * itemsize for stride in self.depth[-1].strides)
        self.copies_a = apart_in_a >= _LINE and panels >= 3
        self.copies_b = not self.is_packed and apart_in_b > max(4 * _LINE, columns * itemsize) and self.tiles >= 4
        narrowest = 256 if apart_in_a >= _LINE or not (self.is_packed or self.copies_b) else 2 * columns
        self.cut, self.step = 0, max(1, self.depth[0].size)  # the depth axis that is cut, and the length of a piece
        if (self.copies_a or depth * min(self.columns, narrowest) > room) and depth > 2 * _DEPTH_BLOCK:
            self.cut = next(k for k in range(len(self.depth)) if extent(self.depth[k + 1 :]) <= _DEPTH_BLOCK)
            inner = extent(self.depth[self.cut + 1 :])
            self.step = even_share(self.depth[self.cut].size, _DEPTH_BLOCK // inner)
            depth = self.step * inner
        self.block_depth, self.pieces = depth, max(1, -(-self.depth[self.cut].size // self.step))
        self.depth_blocks = extent(self.depth[: self.cut]) * self.pieces
        self.block_panels = even_share(panels, max(1, min(room // depth, _WIDEST_BLOCK) // columns))
        self.column_blocks, self.width = -(-panels // self.block_panels), self.block_panels * columns
        self.block_tiles = 1
        if self.depth_blocks > 1 or self.copies_a or self.copies_b:
            blocks = -(-self.tiles // (_TALLEST_BLOCK // self.height))
            while (blocks * extent(self.batch) * self.column_blocks) % thread_count() and blocks < self.tiles:
                blocks += 1
            self.block_tiles = -(-self.tiles // blocks)

    def part(self, spans: Sequence[tuple[int, int, int]] | None = None) -> Part:
        results = extent(self.batch) * extent(self.rows) * self.columns
        return Part(self._emit, results * (4 + extent(self.depth) // 4), spans)

    def _emit(self, code: Launch, epilogue: Epilogue) -> None:
        total, height, width, columns = extent(self.rows), self.height, self.width, self.tile.columns
        strip_stride = height * width if self.depth_blocks > 1 else 0
        sums = code.scratch(self.a.dtype, self.block_tiles * strip_stride + height * width)
        counts = [extent(self.batch), self.column_blocks, -(-self.tiles // self.block_tiles)]
        for unit in code.parallel(math.prod(counts)):
            batch, column_block, row_block = unravel(unit, counts)
            left, first_tile = column_block * width, row_block * self.block_tiles
            tiles = 1 if self.block_tiles == 1 else least(self.tiles - first_tile, self.block_tiles)
            first_row, first_column = (0, left + batch * self.columns) if self.in_groups else (batch * total, left)
            for depth_block in code.range(0, self.depth_blocks):
                a, b, depth = self._operands(code, batch, depth_block)
                b += column_block * (self.block_panels * self.panel_stride)
                if self.copies_a:
                    a, tile_stride = self._copy_of_a(code, a, depth, first_tile, tiles)
                    depth = _compact(depth, 0, height)
                panel_stride = self.panel_stride
                if self.copies_b:
                    b, panel_stride = self._copy_of_b(code, b, depth, left)
                    depth = _compact(depth, 1, columns)
                resume = self.depth_blocks > 1 and code.index(depth_block) > 0
                is_last = code.index(depth_block).equals(self.depth_blocks - 1)
                for local in code.range(0, tiles):
                    tile, strip = first_tile + local, sums + local * strip_stride
                    top, prefetch = self._top(tile), self._prefetcher(code, b, tile)
                    rows = rows_from(a + local * tile_stride, 1, height) if self.copies_a else self._rows(a, top)
                    for column, count in self._across(code, left, columns):
                        panel, totals = b + column // columns * panel_stride, rows_from(strip + column, width, height)
                        multiply_tile(rows, panel, depth, totals, count, resume, prefetch)
                    with code.when(is_last):
                        for row in code.range(tile * height - top if total % height else 0, height):
                            finish = epilogue.row(first_row + top + row)
                            for column, lanes in self._across(code, left, host().lanes(self.a.dtype)):
                                finish(first_column + column, (strip + row * width + column).load(lanes))

    def _top(self, tile: Index) -> Index:
        """A tile's first row. The last tile overlaps the one before, so that it is whole."""
        total = extent(self.rows)
        return least(tile * self.height, total - self.height) if total % self.height else tile * self.height

    def _operands(self, code: Launch, batch: Index, depth_block: Index) -> tuple[Pointer, Pointer, Depth]:
        outer, (axis, *inner) = self.depth[: self.cut], self.depth[self.cut :]
        position, piece = unravel(depth_block, [extent(outer), self.pieces])
        start = offsets(batch * extent(outer) + position, [*self.batch, *outer], 2)
        in_a, in_b = advanced(start, axis, piece * self.step)
        length = least(axis.size - piece * self.step, self.step) if axis.size % self.step else min(axis.size, self.step)
        return code.pointer(self.a) + in_a, code.pointer(self.b) + in_b, Depth([axis, *inner], length)

    def _across(self, code: Launch, left: Index, step: int) -> Iterator[tuple[Index, int]]:
        """(start, length) of the steps across the block of columns that begins at `left`."""
        rest = self.columns % step
        for start in code.range(0, least(self.columns - rest - left, self.width), step):
            yield start, step
        if rest:
            with code.when(code.index(left) + self.width >= self.columns):
                yield self.columns - rest - left, rest

    def _rows(self, a: Pointer, top: Index) -> list[Pointer]:
        if self.rows and are_evenly_spaced(self.rows, self.height):
            return rows_from(a + offsets(top, self.rows, 1)[0], self.rows[-1].strides[0], self.height)
        return [a + offsets(top + k, self.rows, 1)[0] for k in range(self.height)]

    def _copy_of_a(self, code: Launch, a: Pointer, depth: Depth, first: Index, tiles: Index) -> tuple[Pointer, int]:
        """(the copy, the distance between its tiles). A few terms at a time, so that A is read along its lines."""
        stride = self.block_depth * self.height + _LINE // self.a.dtype.itemsize
        copy, (outer, *inner) = code.scratch(self.a.dtype, self.block_tiles * stride), _copying(depth, 0, self.height)
        step = 1 if inner else 8
        for start in code.range(0, depth.length, step):
            few = Depth([outer, *inner], 1 if inner else least(depth.length - start, step))
            for local in code.range(0, tiles):
                rows, tile = self._rows(a, self._top(first + local)), copy + local * stride
                for source, target in few.terms(code, advanced((0, 0), outer, start)):
                    if self.rows and are_evenly_spaced(self.rows, self.height):
                        (tile + target).store((rows[0] + source).load(self.height, self.rows[-1].strides[0]))
                    else:
                        for k, row in enumerate(rows):
                            (tile + target + k).store((row + source).load())
        return copy, stride

    def _copy_of_b(self, code: Launch, b: Pointer, depth: Depth, left: Index) -> tuple[Pointer, int]:
        """(the copy, the distance between its panels)"""
        stride = self.block_depth * self.tile.columns + _LINE // self.b.dtype.itemsize
        copy = code.scratch(self.b.dtype, self.block_panels * stride)
        for source, target in Depth(_copying(depth, 1, self.tile.columns), depth.length).terms(code):
            for column, count in self._across(code, left, self.tile.columns):
                panel = copy + target + column // self.tile.columns * stride
                for start, lanes in pieces(count, host().lanes(self.b.dtype)):
                    (panel + start).store((b + source + column + start).load(lanes))
        return copy, stride

    def _prefetcher(self, code: Launch, b: Pointer, tile: Index) -> Callable[[], None]:
        """Each tile fetches its share of the next block of B, a little with every term."""
        if not self.is_packed or self.column_blocks == 1 or self.depth_blocks > 1 or self.tiles > 64:
            return lambda: None
        block = self.block_panels * self.panel_stride
        fetched = Variable(code.index(block + tile * (block // self.tiles)))

        def fetch() -> None:
            (b + fetched.value).prefetch()
            fetched.value += -(-self.tile.columns // self.tiles)

        return fetch


def _copying(depth: Depth, side: int, width: int) -> list[Axis]:
    """The loops that copy one operand's terms, `width` elements each, to be one after another."""
    axes = depth.axes
    return [Axis(axis.size, (axis.strides[side], width * extent(axes[k + 1 :]))) for k, axis in enumerate(axes)]


def _compact(depth: Depth, side: int, width: int) -> Depth:
    """The sum's loops once that operand has been copied."""
    pairs = zip(depth.axes, (axis.strides[1] for axis in _copying(depth, side, width)), strict=True)
    axes = [Axis(x.size, (x.strides[0], stride) if side else (stride, x.strides[1])) for x, stride in pairs]
    return Depth(axes, depth.length)
