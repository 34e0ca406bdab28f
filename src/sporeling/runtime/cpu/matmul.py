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
from sporeling.runtime.cpu.vector import Index, Pointer, Variable, least
from sporeling.runtime.cpu.views import Axis, View, advanced, extent, merged, offsets, unravel

_DEPTH_BLOCK = 256  # terms summed between two visits to a partial result, where the sum has to be cut
_WIDEST_BLOCK = 1024  # columns
_WIDEST_UNPACKED = 2048  # bytes from one row of B to the next; rows further apart crowd into few cache sets


def panels_of(schedule: Schedule, b: View, batch: int, tile: Tile, rows: int) -> View:
    """B, of shape (*batch, *depth, columns), as (*batch, panels, *depth, tile.columns). The last may be narrower."""
    step = min((abs(axis.strides[0]) for axis in merged(b.axes(range(batch, len(b.shape) - 1)))), default=0)
    packs_for_free = schedule.is_weight(b) and b.shape[-1] > tile.columns
    if (
        b.runs_along(-1)
        and not packs_for_free
        and (step * b.dtype.itemsize <= _WIDEST_UNPACKED or rows <= 2 * tile.rows)
    ):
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
        room, depth = host().cache_bytes // self.a.dtype.itemsize, max(1, extent(self.depth))
        panels, self.tiles = -(-self.columns // self.tile.columns), -(-extent(self.rows) // self.height)
        narrowest = 2 * self.tile.columns if self.is_packed else 256
        self.cut, self.step = 0, max(1, self.depth[0].size)  # the depth axis that is cut, and the length of a piece
        if depth * min(self.columns, narrowest) > room and depth > 2 * _DEPTH_BLOCK:
            self.cut = next(k for k in range(len(self.depth)) if extent(self.depth[k + 1 :]) <= _DEPTH_BLOCK)
            inner = extent(self.depth[self.cut + 1 :])
            self.step = even_share(self.depth[self.cut].size, _DEPTH_BLOCK // inner)
            depth = self.step * inner
        self.block_depth, self.pieces = depth, max(1, -(-self.depth[self.cut].size // self.step))
        self.depth_blocks = extent(self.depth[: self.cut]) * self.pieces
        self.block_panels = even_share(panels, max(1, min(room // depth, _WIDEST_BLOCK) // self.tile.columns))
        self.column_blocks, self.width = -(-panels // self.block_panels), self.block_panels * self.tile.columns
        self.block_tiles = 1
        if self.depth_blocks > 1:
            blocks = -(-self.tiles // max(1, room // 2 // (self.width * self.height)))
            while (blocks * extent(self.batch) * self.column_blocks) % thread_count() and blocks < self.tiles:
                blocks += 1
            self.block_tiles = -(-self.tiles // blocks)

    def part(self, spans: Sequence[tuple[int, int, int]] | None = None) -> Part:
        results = extent(self.batch) * extent(self.rows) * self.columns
        return Part(self._emit, results * (4 + extent(self.depth) // 4), spans)

    def _emit(self, code: Launch, epilogue: Epilogue) -> None:
        total, height, width = extent(self.rows), self.height, self.width
        sums = code.scratch(self.a.dtype, self.block_tiles * height * width)
        counts = [extent(self.batch), self.column_blocks, -(-self.tiles // self.block_tiles)]
        for unit in code.parallel(math.prod(counts)):
            batch, column_block, row_block = unravel(unit, counts)
            left, first_tile = column_block * width, row_block * self.block_tiles
            tiles = 1 if self.block_tiles == 1 else least(self.tiles - first_tile, self.block_tiles)
            for depth_block in code.range(0, self.depth_blocks):
                a, b, depth = self._operands(code, batch, depth_block)
                b += column_block * (self.block_panels * self.panel_stride)
                for local in code.range(0, tiles):
                    tile, strip = first_tile + local, sums + local * (height * width)
                    top = least(tile * height, total - height) if total % height else tile * height  # the last overlaps
                    rows, terms = self._compacted(code, self._row_pointers(a, top), depth)
                    resume = self.depth_blocks > 1 and code.index(depth_block) > 0
                    prefetch = self._prefetcher(code, b, tile)
                    for column, count in self._across(code, left, self.tile.columns):
                        panel = b + column // self.tile.columns * self.panel_stride
                        multiply_tile(
                            rows, panel, terms, rows_from(strip + column, width, height), count, resume, prefetch
                        )
                    with code.when(code.index(depth_block).equals(self.depth_blocks - 1)):
                        for row in code.range(tile * height - top if total % height else 0, height):
                            finish = epilogue.row(top + row + (0 if self.in_groups else batch * total))
                            base = left + (batch * self.columns if self.in_groups else 0)
                            for column, lanes in self._across(code, left, host().lanes(self.a.dtype)):
                                finish(base + column, (strip + row * width + column).load(lanes))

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

    def _row_pointers(self, a: Pointer, top: Index) -> list[Pointer]:
        if self.rows and are_evenly_spaced(self.rows, self.height):
            return rows_from(a + offsets(top, self.rows, 1)[0], self.rows[-1].strides[0], self.height)
        return [a + offsets(top + k, self.rows, 1)[0] for k in range(self.height)]

    def _compacted(self, code: Launch, rows: list[Pointer], depth: Depth) -> tuple[list[Pointer], Depth]:
        """Copy a tile of A whose terms are far apart: each would take a cache line, again for every panel."""
        if abs(depth.axes[-1].strides[0]) < 16 or self.block_panels < 3 or self.block_depth > 4096:
            return rows, depth
        copy = code.scratch(self.a.dtype, self.block_depth * self.height)
        axes = [(axis, self.height * extent(depth.axes[k + 1 :])) for k, axis in enumerate(depth.axes)]
        for source, target in depth._replace(axes=[Axis(x.size, (x.strides[0], new)) for x, new in axes]).terms(code):
            if self.rows and are_evenly_spaced(self.rows, self.height):
                (copy + target).store((rows[0] + source).load(self.height, self.rows[-1].strides[0]))
            else:
                for k, row in enumerate(rows):
                    (copy + target + k).store((row + source).load())
        return rows_from(copy, 1, self.height), depth._replace(
            axes=[Axis(x.size, (new, x.strides[1])) for x, new in axes]
        )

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
