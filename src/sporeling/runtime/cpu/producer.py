"""Heavy operations, and the epilogues that are fused to them."""

from __future__ import annotations

import math
from collections.abc import Callable, Container, Hashable, Iterable, Sequence
from typing import NamedTuple

from sporeling import primitives as p
from sporeling.ir import Node
from sporeling.runtime.cpu.fused import Evaluator, Fused, Point, Store, same_domain
from sporeling.runtime.cpu.kernel import Describe, Launch, most_tasks
from sporeling.runtime.cpu.vector import Index, Value
from sporeling.runtime.cpu.views import Slot, View, advanced, merged, offsets

_SUMMED_ROWS = range(8, 8192)  # for one task: enough to repay a partial sum, and few enough to keep it accurate


class Epilogue:
    """Takes a heavy operation's result, a vector at a time, and does all that was fused to it."""

    def __init__(self, evaluator: Evaluator, node: Node, rows: Sequence[int], column: int) -> None:
        self._evaluator, self._node = evaluator, node
        self._rows, (self._column,) = merged(evaluator.axes(rows)), evaluator.axes([column])

    def row(self, flat: Index) -> Callable[[Index, Value], None]:
        """The function of (column, result) for one row."""
        evaluator, start = self._evaluator, offsets(flat, self._rows, len(self._evaluator.views))
        sums = [store for store in evaluator.written if store.is_reduction]
        others = [store for store in evaluator.written if not store.is_reduction]

        def finish(column: Index, result: Value) -> None:
            point = Point(advanced(start, self._column, column), self._column.strides, result.lanes)
            values = {self._node: result}
            evaluator.evaluate([store.node.inputs[0] for store in sums], point, values)
            evaluator.run(others, point, values)
            for store in sums:
                total = evaluator.place_of(store, point) + evaluator.code.task * store.view.strides[0]
                total.store(total.load(point.lanes) + values[store.node.inputs[0]])

        return finish


class Part(NamedTuple):
    """One launch of a Producer. It covers `spans` of the result, or all of it."""

    emit: Callable[[Launch, Epilogue], None]
    work: int
    spans: Sequence[tuple[int, int, int]] | None = None


class Operation(NamedTuple):
    """It gives `node` as rows (those axes, flattened) of vectors along the axis `column`."""

    node: Node
    result: View
    reads: list[View]
    rows: Sequence[int]
    column: int
    parts: list[Part]


class Producer(Fused):
    """Besides elementwise expressions, it takes sums over its rows: a bias's gradient, or a batch's statistics.

    The view of such a sum has an extra first axis, with a partial sum for each task.
    """

    def __init__(self, operation: Operation, contractible: Container[Node]) -> None:
        super().__init__(operation.result.shape, operation.result.order, contractible)
        self._operation = operation
        self.add(Store(operation.node, operation.result, [operation.node], {}))
        self.reads += operation.reads

    def can_sum(self, reduction: Node) -> bool:
        column = self._operation.column
        columns = [size if axis == column else 1 for axis, size in enumerate(self.shape)]
        return (
            isinstance(reduction.prim, p.ReduceSum)
            and reduction.dtype.is_float
            and same_domain(reduction.inputs[0].shape, self.shape)
            and same_domain(reduction.shape, columns)
            and math.prod(self.shape) // self.shape[column] // most_tasks() in _SUMMED_ROWS
        )

    def identity(self, describe: Describe) -> Hashable:
        operation = self._operation
        return (
            super().identity(describe),
            tuple(map(describe, operation.reads)),
            tuple(operation.rows),
            operation.column,
        )

    def launches(self, needed: set[Slot]) -> Iterable[Launch]:
        operation = self._operation
        written = {store: store.view for store in self.stores if store.view.slot in needed}
        if partials := [store.view for store in written if store.is_reduction]:
            code = Launch()
            for view in partials:
                code.pointer(view).clear(view.size)
            yield code
        for part in operation.parts if written else ():
            evaluator = Evaluator(code := Launch(part.work), self, written)
            if part.spans is None:
                code.overwrites = self.overwrites(store for store in written if not store.is_reduction)
            else:
                evaluator.restrict(part.spans)
            part.emit(code, Epilogue(evaluator, operation.node, operation.rows, operation.column))
            yield code
