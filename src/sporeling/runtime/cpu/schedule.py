"""The list of kernels for a graph, as it is built. Layout and fusion are decided here, in one pass.

Each value gets a view. An expression joins an earlier kernel over the same points if all that it needs is ready by
then, so the list stays in a valid order by construction.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from sporeling import primitives as p
from sporeling.ir import Abstract, Array, DType, Kind, Node, ancestry, dtypes, placeholder
from sporeling.primitives.reductions import Reduction
from sporeling.runtime.cpu.fused import Fused, Store
from sporeling.runtime.cpu.kernel import Kernel, Routine, most_tasks
from sporeling.runtime.cpu.loops import Loop, chunk_count
from sporeling.runtime.cpu.producer import Operation, Producer
from sporeling.runtime.cpu.transposition import transposing_copy
from sporeling.runtime.cpu.views import IOTA, Order, Slot, View

_LOOKBACK = 24  # kernels searched for one to join
_SMALL = 1 << 14  # elements; loops as short as this are joined just to save a launch

Recipe = Callable[..., View]  # (schedule, view, *options): another arrangement of the same elements


class Derivation(NamedTuple):
    """A rearranged copy of a weight, made once and kept with it."""

    slot: Slot
    source: View
    recipe: Recipe
    options: tuple[Hashable, ...]


def constant_view(array: Array) -> View:
    view = View.new(dtypes.from_numpy(array.dtype), array.shape)
    view.slot.data = array
    return view


class Schedule:
    def __init__(self, weights: Sequence[Slot] = (), outer: Schedule | None = None) -> None:
        """In a loop's body, `outer` is the schedule around it, and `weights` are the loop's invariants."""
        self.kernels: list[Kernel] = []
        self.lowering: Node | None = None
        self.views: dict[Node, View] = {}
        self.items: dict[Node, list[View]] = {}  # for tuples
        self.derivations: list[Derivation] = []
        self.contractible: set[Node] = set()
        self.wanted_order: dict[Node, Order] = {}  # the layout that would spare a value's user a copy
        self._weights, self._outer = set(weights), outer
        self._ready: dict[Slot, int] = {}  # the last kernel that writes it
        self._makers: dict[View, Node] = {}
        self._derived: dict[Hashable, View] = {}

    def append(self, kernel: Kernel, *results: View) -> None:
        """A Routine knows its own results."""
        results += tuple(kernel.writes) if isinstance(kernel, Routine) else ()
        self._ready.update(dict.fromkeys((view.slot for view in results), len(self.kernels)))
        self.kernels.append(kernel)
        kernel.cause = self.lowering

    def ready(self, view: View) -> int:
        return self._ready.get(view.slot, -1)

    def is_own(self, view: View) -> bool:
        """Whether the view is the whole, in row-major order, of a slot that these kernels write."""
        whole = view.offset == 0 and view.size * view.dtype.itemsize == view.slot.nbytes
        return view.slot in self._ready and view.slot.parent is None and whole and view.is_row_major

    def is_weight(self, view: View) -> bool:
        return view.slot in self._weights

    def node_for(self, view: View) -> Node:
        if view not in self._makers:
            self._name(placeholder(Abstract(view.shape, view.dtype)), view)
        return self._makers[view]

    def _name(self, node: Node, view: View) -> View:
        self.views[node], self._makers[view] = view, node
        return view

    def produce(self, operation: Operation) -> View:
        """Add a heavy operation, which later expressions may join."""
        self.append(Producer(operation, self.contractible), operation.result)
        return self._name(operation.node, operation.result)

    def _expression(self, node: Node) -> tuple[list[Node], dict[Node, View]]:
        nodes = ancestry([node], self.views)
        operands = [x for inner in nodes for x in inner.inputs] if nodes else [node]
        return nodes, {x: self.views[x] for x in operands if x in self.views}

    def order_for(self, node: Node) -> Order:
        """The layout that an expression is best computed in: that of its latest full-size operand."""
        domain = node.inputs[0].shape if node.prim.kind is Kind.REDUCE and node not in self.views else node.shape
        operands = [view.broadcast(domain) for view in self._expression(node)[1].values()]
        full = sorted((view for view in operands if not view.is_broadcast), key=self.ready)
        wanted = self.wanted_order.get(node) if domain == node.shape else None
        if wanted is not None and (not full or any(view.transposed(wanted).is_row_major for view in full)):
            return wanted
        return full[-1].order if full else tuple(range(len(domain)))

    def compute(self, node: Node) -> View:
        """Give an elementwise expression, or the reduction of one, a place of its own."""
        order = self.order_for(node)
        if not isinstance(node.prim, Reduction):
            return self._name(node, self._place(node, View.new(node.dtype, node.shape, order), order))
        store = Store(node, View.new(node.dtype, (most_tasks(), *node.shape)), *self._expression(node))
        latest = max(map(self.ready, store.leaves.values()))
        kernel = self.kernels[latest] if latest >= 0 else None
        if isinstance(kernel, Producer) and kernel.can_sum(node) and self._has_operands(latest, store):
            partial = self._add(latest, store)
        elif (chunks := chunk_count(store.domain, order, node.prim.axes)) > 1:
            partial = View.new(node.dtype, (chunks, *node.shape), (0, *(axis + 1 for axis in order)))
            self._place(node, partial, order)
        else:
            return self._name(node, self._place(node, View.new(node.dtype, node.shape, order), order))
        return self._name(node, self.combined(partial, type(node.prim)))

    def combined(self, partial: View, reduction: type[Reduction] = p.ReduceSum) -> View:
        """Reduce over the first axis, and drop it."""
        total = partial if partial.shape[0] == 1 else self.compute(reduction((0,))(self.node_for(partial)))
        return total._replace(shape=total.shape[1:], strides=total.strides[1:])

    def store(self, node: Node, target: View, after: int = -1) -> None:
        """Write a value or an expression to `target`, in a kernel later than position `after`."""
        if target.size == 0:
            return
        source = self.views.get(node)
        if source and (emit := transposing_copy(source.broadcast(target.shape), target)):
            source = source.broadcast(target.shape)
            self.append(Routine("Transpose", [source], [target], 3 * target.size, emit))
        else:
            self._place(node, target, target.order, after)

    def _place(self, node: Node, target: View, order: Order, after: int = -1) -> View:
        store = Store(node, target, *self._expression(node))
        for leaf, view in store.leaves.items() if store.nodes else ():
            spread = view.broadcast(store.domain)
            if not spread.is_broadcast and transposing_copy(spread, View.new(view.dtype, spread.shape, order)):
                store.leaves[leaf] = self.relaid(spread, order)
        latest = max(map(self.ready, store.leaves.values()))
        newer = range(len(self.kernels) - 1, max(latest, len(self.kernels) - _LOOKBACK, -1), -1)
        for position in (latest, *newer):
            kernel = self.kernels[position] if position > after else None
            fits = isinstance(kernel, Fused) and kernel.accepts(store, order) and self._has_operands(position, store)
            if fits and (position == latest or (isinstance(kernel, Loop) and _gains_from(kernel, store))):
                return self._add(position, store)
        self.append(Loop(store.domain, order, self.contractible))
        return self._add(len(self.kernels) - 1, store)

    def _has_operands(self, position: int, store: Store) -> bool:
        """Whether a kernel has room for the store, and in its registers whatever of the operands it writes itself."""
        kernel = self.kernels[position]
        assert isinstance(kernel, Fused)
        own = [(node, view) for node, view in store.leaves.items() if self.ready(view) == position]
        return kernel.has_room_for(store) and all(kernel.holds(*leaf) for leaf in own)

    def _add(self, position: int, store: Store) -> View:
        kernel = self.kernels[position]
        assert isinstance(kernel, Fused)
        kernel.add(store)
        self._ready[store.view.slot] = max(position, self.ready(store.view))
        return store.view

    def last_reader(self, slot: Slot) -> int:
        return max(
            (k for k, kernel in enumerate(self.kernels) if any(view.slot is slot for view in kernel.reads)), default=-1
        )

    def copy(self, source: View, target: View, after: int = -1) -> View:
        self.store(self.node_for(source), target, after)
        return target

    def derive(self, view: View, recipe: Recipe, *options: Any) -> View:
        """`recipe(self, view, *options)`, done once: for a weight, ahead of the program, and outside any loop."""
        key = (view, recipe, options)
        if key in self._derived:
            return self._derived[key]
        if not self.is_weight(view):
            result = recipe(self, view, *options)
        elif self._outer:
            result = self._outer.derive(view, recipe, *options)
        else:
            result = recipe(Schedule(), view, *options)  # only to learn the layout
            self.derivations.append(Derivation(result.slot, view, recipe, options))
        return self._derived.setdefault(key, result)

    def relaid(self, view: View, order: Order | None = None) -> View:
        """The same values, dense in memory in the given order of axes (by default, row-major)."""
        order = tuple(range(len(view.shape))) if order is None else order
        is_dense = view.slot is not IOTA and view.transposed(order).is_row_major
        return view if is_dense else self.derive(view, _relay, order)

    def padded(self, view: View, padding: Sequence[tuple[int, int]], order: Order) -> View:
        """The values with zeros before and after each axis."""
        return self.derive(view, _pad, tuple(padding), order)

    def fill(self, target: View, number: float = 0) -> None:
        self.copy(_scalar(number, target.dtype), target)


def _gains_from(loop: Loop, store: Store) -> bool:
    """Whether joining a loop that gives it no operand saves a store anything: a launch, or a pass over memory."""
    size, slots = math.prod(loop.shape), {view.slot for view in loop.reads}
    return size <= _SMALL or any(view.slot in slots and view.size >= size for view in store.leaves.values())


def _scalar(number: float, dtype: DType) -> View:
    return constant_view(np.array(number, dtype.numpy))


def _relay(schedule: Schedule, view: View, order: Order) -> View:
    return schedule.copy(view, View.new(view.dtype, view.shape, order))


def _pad(schedule: Schedule, view: View, padding: tuple[tuple[int, int], ...], order: Order) -> View:
    inside = result = View.new(view.dtype, [n + sum(pad) for n, pad in zip(view.shape, padding, strict=True)], order)
    for axis in order:
        before, after = padding[axis]
        schedule.fill(inside.narrowed(axis, 0, before))
        schedule.fill(inside.narrowed(axis, before + view.shape[axis], after))
        inside = inside.narrowed(axis, before, view.shape[axis])
    schedule.copy(view, inside)
    return result
