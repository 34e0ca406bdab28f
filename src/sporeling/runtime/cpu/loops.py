"""Fused loops of elementwise operations and reductions.

Reductions over the same axes share a kernel. If each row is short enough to stay in the cache, what uses their results
joins them too, as further passes over the row: softmax and layer normalisation read their input from memory once.
Longer reductions are cut into chunks, whose results a second kernel combines.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence

from sporeling.ir import Node, dtypes
from sporeling.primitives.reductions import Reduction
from sporeling.runtime.cpu import elementwise
from sporeling.runtime.cpu.fused import Evaluator, Fused, Point, Store, same_domain
from sporeling.runtime.cpu.kernel import Launch
from sporeling.runtime.cpu.target import host
from sporeling.runtime.cpu.vector import Index, Value, Variable, pieces
from sporeling.runtime.cpu.views import Axis, Order, Slot, View, advanced, extent, merged, offsets, unravel

_CHUNK = 1 << 15  # elements; a fixed size, so that sums round alike on any number of threads
_LONGEST_PRIVATE_ROW = 1 << 12


def chunk_count(shape: Sequence[int], order: Order, axes: Sequence[int]) -> int:
    """Into how many parts a reduction is cut, for threads, for the cache and for accuracy."""
    length, moving = math.prod(shape[axis] for axis in axes), [axis for axis in order if shape[axis] > 1]
    if not moving or moving[-1] in axes:
        return 1 if length <= 2 * _CHUNK else -(-length // _CHUNK)
    width = math.prod(shape[axis] for axis in moving[max(map(moving.index, set(axes) & set(moving)), default=0) + 1 :])
    rows = min(max(_CHUNK // 2 // max(width, 1), 64), 2048)
    return 1 if length <= 2 * rows else -(-length // rows)


class Loop(Fused):
    reduced: frozenset[int] = frozenset()  # axes; `is_reducing` tells an empty set from no reduction
    is_reducing = False
    chunks = 1  # if above one, a reduction's view has an extra first axis, with one entry for each chunk

    @property
    def _row_shape(self) -> tuple[int, ...]:
        return tuple(1 if axis in self.reduced else size for axis, size in enumerate(self.shape))

    def _axes_of(self, store: Store) -> frozenset[int]:
        assert isinstance(store.node.prim, Reduction)
        shift = len(self.shape) - len(store.domain)
        return frozenset(axis + shift for axis in store.node.prim.axes if store.domain[axis] != 1)

    def _is_per_row(self, store: Store) -> bool:
        return store.is_reduction or not same_domain(store.domain, self.shape)

    def accepts(self, store: Store, order: Order) -> bool:
        if (
            self.is_reducing
            and self.chunks == 1
            and not store.is_reduction
            and same_domain(store.domain, self._row_shape)
        ):
            return True
        if not store.is_reduction:
            return super().accepts(store, order)
        operand = Store(store.node, store.view._replace(shape=store.domain), [], {})
        return super().accepts(operand, order) and (not self.is_reducing or self._axes_of(store) == self.reduced)

    def add(self, store: Store) -> None:
        if store.is_reduction:
            self.reduced, self.is_reducing = self._axes_of(store), True
            self.chunks = chunk_count(self.shape, self.order, sorted(self.reduced))
        super().add(store)

    def _passes(self) -> list[list[Store]]:
        """A store that needs a reduction's result waits for the pass after it."""
        ready: dict[Node, int] = {}
        passes: list[list[Store]] = []
        for store in self.stores:
            level = max((ready.get(leaf, 0) for leaf in store.leaves), default=0)
            if store.nodes:
                ready[store.node] = level + store.is_reduction
            passes += [[] for _ in range(level + 1 - len(passes))]
            passes[level].append(store)
        return passes

    def launches(self, needed: set[Slot]) -> Iterable[Launch]:
        passes = self._passes()
        if 0 in self._row_shape or not any(store.view.slot in needed for store in self.stores):
            return []
        code = Launch(math.prod(self.shape) * (1 + len(self.computed) // 4 + len(self.stores)))
        carried = [
            store
            for k, stores in enumerate(passes)
            for store in stores
            if store.nodes and not self._is_per_row(store)
            if any(store.node in other.leaves for later in passes[k + 1 :] for other in later)
        ]
        written = {store: store.view for store in self.stores if store.view.slot in needed or store in carried}
        code.overwrites = self.overwrites(x for x in passes[-1] if x in written and not self._is_per_row(x))

        moving = [axis for axis in self.order if self.shape[axis] != 1]
        along_rows = bool(moving) and moving[-1] in self.reduced
        private = {}
        for store in carried if along_rows else ():
            row = [size if axis in self.reduced else 1 for axis, size in enumerate(self.shape)]
            if store.view.slot not in needed and math.prod(row) <= _LONGEST_PRIVATE_ROW:
                written[store] = view = View.new(store.view.dtype, row, self.order)
                private[view.slot] = code.scratch(view.dtype, view.size)
        evaluator = Evaluator(code, self, written)
        evaluator.private = private

        kept = merged(evaluator.axes(axis for axis in moving if axis not in self.reduced))
        reduced = merged(evaluator.axes(axis for axis in moving if axis in self.reduced))
        _Nest(self, evaluator, passes, carried, kept, reduced, along_rows).emit()
        return [code]


class _Nest:
    """The loops of one kernel. Vectors lie along the last reduced axis if `along_rows`, else the last kept one."""

    def __init__(
        self,
        loop: Loop,
        evaluator: Evaluator,
        passes: list[list[Store]],
        carried: list[Store],
        kept: list[Axis],
        reduced: list[Axis],
        along_rows: bool,
    ) -> None:
        self.loop, self.evaluator, self.code, self.passes, self.carried = (
            loop,
            evaluator,
            evaluator.code,
            passes,
            carried,
        )
        self.kept, self.reduced, self.along_rows = kept, reduced, along_rows
        self.still = Axis(1, (0,) * len(evaluator.views))
        floats = [node.dtype for node in loop.computed if node.dtype.is_float]
        self.lanes = min(map(host().lanes, floats or [dtypes.float32]))
        # Several accumulators hide the latency of an addition; a long expression hides it by itself.
        self.unroll = 1 if not loop.is_reducing else 4 if len(loop.computed) <= 12 else 2

    def emit(self) -> None:
        code, chunks = self.code, self.loop.chunks
        across = self.still if self.along_rows or not self.kept else self.kept[-1]
        outer = self.kept if across is self.still else self.kept[:-1]
        width = self.lanes * self.unroll
        parts = max(1, min(across.size // width, across.size * extent(self.reduced) // chunks // 2048))
        for unit in code.parallel(chunks * extent(outer) * parts):
            chunk, row, part = unravel(unit, [chunks, extent(outer), parts])
            start = offsets(row, outer, len(self.still.strides))
            for column, length in code.tiles(across.size, width, part, parts):
                tile = advanced(start, across, column)
                cells = [Point(advanced(tile, across, k), across.strides, n) for k, n in pieces(length, self.lanes)]
                self._emit_passes(cells, chunk)

    def _emit_passes(self, cells: list[Point], chunk: Index) -> None:
        """`cells` are the results in hand: one element of a row reduction, or some vectors of another."""
        evaluator, loop = self.evaluator, self.loop
        known: list[dict[Node, Value]] = [{} for _ in cells]
        for stores in self.passes:
            reductions = [store for store in stores if store.is_reduction]
            per_row = [store for store in stores if loop._is_per_row(store) and not store.is_reduction]
            full = [store for store in stores if not loop._is_per_row(store)]
            for cell, values in zip(cells, known, strict=True):
                evaluator.run(per_row, cell, values)
            if not reductions and not full:
                continue
            widths = [self.lanes] * self.unroll if self.along_rows else [cell.lanes for cell in cells]
            if self.along_rows:
                widths = [n for _, n in pieces(min(self.reduced[-1].size, sum(widths)), self.lanes)] or [1]
            totals = {store: [self._accumulator(store.node, n) for n in widths] for store in reductions}
            for k, point in self._sweep(cells, chunk):
                values = dict(known[0 if self.along_rows else k])
                evaluator.evaluate([store.node.inputs[0] for store in reductions], point, values)
                evaluator.run(full, point, values)
                for store, variables in totals.items():
                    term = values[store.node.inputs[0]].spread(point.lanes)
                    term = term.resized(widths[k], elementwise.neutral(store.node))
                    variables[k].value = elementwise.COMBINERS[type(store.node.prim)](variables[k].value, term)
            for store, variables in totals.items():
                results = [variable.value for variable in variables]
                results = [self._across_lanes(store.node, results)] if self.along_rows else results
                for cell, values, result in zip(cells, known, results, strict=True):
                    values[store.node] = result
                    evaluator.write(store, cell, result, chunk * store.view.strides[0] if loop.chunks > 1 else 0)
            evaluator.reloaded.update((store.node, store) for store in full if store in self.carried)
        evaluator.reloaded.clear()

    def _accumulator(self, reduction: Node, lanes: int) -> Variable:
        return Variable(self.code.constant(elementwise.neutral(reduction), reduction.dtype, lanes))

    def _sweep(self, cells: list[Point], chunk: Index) -> Iterator[tuple[int, Point]]:
        """Loop over the reduced axes: (which accumulator, where). Chunks share out the first axis."""
        code, chunks = self.code, self.loop.chunks

        def nest(
            starts: list[Sequence[Index]], axes: list[Axis], part: Index, parts: int
        ) -> Iterator[tuple[int, Point]]:
            if not axes:
                yield from enumerate(cell._replace(offsets=start) for cell, start in zip(cells, starts, strict=True))
            elif len(axes) == 1 and self.along_rows:
                for first, length in code.tiles(axes[0].size, self.lanes * self.unroll, part, parts):
                    tile = advanced(starts[0], axes[0], first)
                    for k, (skip, lanes) in enumerate(pieces(length, self.lanes)):
                        yield k, Point(advanced(tile, axes[0], skip), axes[0].strides, lanes)
            else:
                for position, _ in code.tiles(axes[0].size, 1, part, parts):
                    yield from nest([advanced(start, axes[0], position) for start in starts], axes[1:], 0, 1)

        return nest([cell.offsets for cell in cells], self.reduced, chunk, chunks)

    def _across_lanes(self, reduction: Node, vectors: list[Value]) -> Value:
        combine, fill = elementwise.COMBINERS[type(reduction.prim)], elementwise.neutral(reduction)
        lanes = 1 << (vectors[0].lanes - 1).bit_length()
        total = vectors[0].resized(lanes, fill)
        for vector in vectors[1:]:
            total = combine(total, vector.resized(lanes, fill))
        while lanes := lanes // 2:
            total = combine(total.shuffle(range(lanes)), total.shuffle(range(lanes, 2 * lanes)))
        return total
