"""Kernels that evaluate elementwise expressions: on their own, or as the epilogue of a heavier operation."""

from __future__ import annotations

from collections import Counter
from collections.abc import Container, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from sporeling import primitives as p
from sporeling.ir import Input, Kind, Node, ancestry, dtypes
from sporeling.runtime.cpu import elementwise
from sporeling.runtime.cpu.kernel import Describe, Kernel, Launch
from sporeling.runtime.cpu.vector import Index, Pointer, Value
from sporeling.runtime.cpu.views import IOTA, Axis, Order, Slot, View, axes_of

_MOST_NODES, _MOST_STREAMS = 400, 24  # in one kernel: beyond these, compiling is slow and the prefetchers lose track


@dataclass(eq=False)
class Store:
    """An expression to write to a view."""

    node: Node
    view: View
    nodes: list[Node]  # the expression, operands first
    leaves: dict[Node, View]  # where it ends: values that have a view already

    @property
    def is_reduction(self) -> bool:
        return bool(self.nodes) and self.node.prim.kind is Kind.REDUCE

    @property
    def domain(self) -> tuple[int, ...]:
        return self.node.inputs[0].shape if self.is_reduction else self.view.shape


def same_domain(a: Sequence[int], b: Sequence[int]) -> bool:
    """Equal but for leading ones."""
    return (1,) * len(b) + tuple(a) == (1,) * len(a) + tuple(b)


class Fused(Kernel):
    """Evaluates its stores at each point of `shape`."""

    def __init__(self, shape: tuple[int, ...], order: Order, contractible: Container[Node]) -> None:
        self.shape, self.order, self.contractible = shape, order, contractible
        self.stores: list[Store] = []
        self.computed: set[Node] = set()
        self.loaded: dict[Node, View] = {}
        self.reads = []

    @property
    def nodes(self) -> tuple[Node, ...]:
        found = {node for node in self.computed if not isinstance(node.prim, Input)}.union(super().nodes)
        return tuple(sorted(found, key=lambda node: node.serial))

    @property
    def name(self) -> str:  # type: ignore[override]
        return "_".join(dict.fromkeys(node.prim.name for node in self.nodes)) if self.computed else "Copy"

    def accepts(self, store: Store, order: Order) -> bool:
        """Whether the store fits these loops. The caller sees to it that its operands are ready."""
        rank = len(self.shape) - len(order)
        return (
            not store.is_reduction
            and same_domain(store.domain, self.shape)
            and [k + rank for k in order if store.domain[k] > 1] == [k for k in self.order if self.shape[k] > 1]
        )

    def has_room_for(self, store: Store) -> bool:
        streams = len(self.stores) + sum(view.size > 1 for view in (self.loaded | store.leaves).values())
        return len(self.computed) + len(store.nodes) <= _MOST_NODES and streams < _MOST_STREAMS

    def holds(self, node: Node, view: View) -> bool:
        """Whether the leaf is a value of this kernel, which another store can use from its register."""
        return any(store.node is node and store.view == view for store in self.stores) and node in self.computed

    def add(self, store: Store) -> None:
        for node, view in store.leaves.items():
            if node not in self.loaded and not self.holds(node, view):
                self.loaded[node] = view
                self.reads.append(view)
        self.stores.append(store)
        self.computed.update(store.nodes)

    def identity(self, describe: Describe) -> Hashable:
        numbers = {
            node: k
            for k, node in enumerate(dict.fromkeys([*self.loaded, *sorted(self.computed, key=lambda x: x.serial)]))
        }
        nodes = [
            (node.prim, node.type, node in self.contractible, *map(numbers.get, node.inputs))
            for node in numbers
            if node in self.computed
        ]
        stores = [(numbers[store.node], describe(store.view), bool(store.nodes)) for store in self.stores]
        return self.shape, self.order, tuple(map(describe, self.loaded.values())), tuple(nodes), tuple(stores)

    def overwrites(self, stores: Iterable[Store]) -> list[tuple[Slot, Slot]]:
        """Pairs of slots that may be one: each element is read once, just before its place is written."""
        uses = Counter(view.slot for view in self.reads)
        return [
            (store.view.slot, view.slot)
            for store in stores
            for view in self.loaded.values()
            if uses[view.slot] == 1
            and view.slot.nbytes == store.view.slot.nbytes == store.view.size * store.view.dtype.itemsize
            and view.broadcast(self.shape)[1:] == store.view.broadcast(self.shape)[1:]
        ]


class Point(NamedTuple):
    """A vector's place: each view's offset, and how far each view moves from lane to lane."""

    offsets: Sequence[Index]
    strides: tuple[int, ...]
    lanes: int


class Evaluator:
    """Emits a kernel's loads, arithmetic and stores. `views` are all that it touches, in the kernel's shape."""

    def __init__(self, code: Launch, kernel: Fused, written: dict[Store, View]) -> None:
        self.code, self.kernel, self.written = code, kernel, written
        self._sources = {node: k for k, node in enumerate(kernel.loaded)}
        self._targets = {store: k for k, store in enumerate(written, len(kernel.loaded))}
        self.views = [view.broadcast(kernel.shape) for view in (*kernel.loaded.values(), *written.values())]
        self.reloaded: dict[Node, Store] = {}  # values of an earlier pass, which are read back
        self.private: dict[Slot, Pointer] = {}  # slots that stand for the thread's scratch memory

    def restrict(self, spans: Sequence[tuple[int, int, int]]) -> None:
        self.views = [view.sliced(spans) for view in self.views]

    def axes(self, which: Iterable[int]) -> list[Axis]:
        return axes_of(self.views, which)

    def _pointer(self, position: int, point: Point) -> Pointer:
        view = self.views[position]
        return (self.private.get(view.slot) or self.code.pointer(view)) + point.offsets[position]

    def place_of(self, store: Store, point: Point) -> Pointer:
        return self._pointer(self._targets[store], point)

    def _load(self, position: int, point: Point) -> Value:
        view, stride = self.views[position], point.strides[position]
        lanes = point.lanes if stride else 1
        if view.slot is IOTA:
            first = self.code.index(point.offsets[position] + view.offset)
            return first if lanes == 1 else first + self.code.indices(lane * stride for lane in range(lanes))
        if view.slot.data is not None and view.slot.data.size == 1:
            return self.code.constant(view.slot.data.item(), dtypes.accumulator(view.dtype), point.lanes)
        return elementwise.decode(self._pointer(position, point).load(lanes, stride), view.dtype)

    def evaluate(self, nodes: Sequence[Node], point: Point, values: dict[Node, Value]) -> None:
        """Add the nodes to `values`."""
        sources = self._sources | {node: self._targets[store] for node, store in self.reloaded.items()}
        missing = ancestry(nodes, sources.keys() | values.keys())
        for node in [*nodes, *(x for inner in missing for x in inner.inputs)]:
            if node not in values and node in sources:
                values[node] = self._load(sources[node], point)
        for node in missing:
            values[node] = self._compute(node, values)

    def _compute(self, node: Node, values: dict[Node, Value]) -> Value:
        if isinstance(node.prim, p.Add | p.Sub):
            for side, product in enumerate(node.inputs):
                if product in self.kernel.contractible:
                    (a, b), c = (values[x] for x in product.inputs), values[node.inputs[1 - side]]
                    return a.fma(b, c) if isinstance(node.prim, p.Add) else (-a).fma(b, c) if side else a.fma(b, -c)
        return elementwise.apply(node, [values[x] for x in node.inputs])

    def write(self, store: Store, point: Point, value: Value, shift: Index = 0) -> None:
        if (position := self._targets.get(store)) is not None:
            bits = elementwise.encode(value.spread(point.lanes), store.view.dtype)
            (self._pointer(position, point) + shift).store(bits, point.strides[position])

    def run(self, stores: Sequence[Store], point: Point, values: dict[Node, Value]) -> None:
        """Every load comes before every store, so a result may take an operand's place."""
        self.evaluate([store.node for store in stores], point, values)
        for store in stores:
            self.write(store, point, values[store.node])
