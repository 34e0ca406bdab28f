"""Branches and loops that depend on a tensor, and what they need for their derivatives."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sporeling.ir import (
    Abstract,
    Array,
    Constant,
    Dim,
    Graph,
    Interpreter,
    Kind,
    Node,
    Primitive,
    SymbolicDim,
    constant,
    dtypes,
    items,
    placeholder,
    primitive,
)
from sporeling.ir.graph import label_of
from sporeling.ir.node import next_serial
from sporeling.primitives.autodiff import carries_gradient, dependents, gradients
from sporeling.primitives.indexing import ScatterAdd
from sporeling.primitives.views import zeros

CONDITION = Abstract((), dtypes.bool_)
Run = Callable[..., Sequence[Any]]


def _types(nodes: Sequence[Node]) -> list[Abstract]:
    return [node.type for node in nodes]


@primitive(Kind.CONTROL)
class If(Primitive):
    """Operands are a 0-d Bool and then the inputs of both regions. The results are those of the region that runs."""

    then: Graph
    otherwise: Graph

    @property
    def regions(self) -> tuple[Graph, Graph]:
        return self.then, self.otherwise

    def with_regions(self, regions: Sequence[Graph]) -> If:
        return If(*regions)

    def infer(self, *operands: Abstract) -> Abstract:
        if any(list(operands) != [CONDITION, *_types(region.inputs)] for region in self.regions):
            raise TypeError(f"For 'If', the operands {', '.join(map(str, operands))} do not fit the branches.")
        if _types(self.then.outputs) != _types(self.otherwise.outputs):
            raise TypeError("For 'If', both branches must give results of the same types.")
        return Abstract.tuple_of(_types(self.then.outputs))

    def reference(self, condition: Array, *operands: Array) -> tuple[Array, ...]:
        return tuple(Interpreter(self.then if condition else self.otherwise)(*operands))

    def pull_back(self, dy: list[Node | None], y: Node, wanted: Sequence[bool]) -> list[Node | None]:
        """The same branch again, with its derivative. The other one never runs, so it adds no NaN."""
        sources = [k for k, is_wanted in enumerate(wanted[1:]) if is_wanted]
        after = next_serial()
        then, otherwise = [pull_through(region, y.inputs[1:], dy, sources) for region in self.regions]
        found = dict(zip(sources, branch(y.inputs[0], then, otherwise, after), strict=True))
        return [None, *(found.get(k) for k in range(len(wanted) - 1))]


@primitive(Kind.CONTROL)
class While(Primitive):
    """Operands are (condition, states, invariants). `body` maps (states, invariants) to (next condition, states).

    The results are the last states and then, for each state that is `recorded`, its values before each of the
    `trips`, stacked. Only derivatives record.
    """

    body: Graph
    recorded: tuple[int, ...] = ()
    trips: Dim = 0

    @property
    def regions(self) -> tuple[Graph]:
        return (self.body,)

    @property
    def states(self) -> int:
        return len(self.body.outputs) - 1

    def with_regions(self, regions: Sequence[Graph]) -> While:
        return dataclasses.replace(self, body=regions[0])

    def infer(self, *operands: Abstract) -> Abstract:
        types = [CONDITION, *_types(self.body.inputs)]
        if list(operands) != types or _types(self.body.outputs) != types[: self.states + 1]:
            raise TypeError(f"For 'While', the operands {', '.join(map(str, operands))} do not fit the body.")
        states = types[1 : self.states + 1]
        return Abstract.tuple_of(states + [states[k].with_shape((self.trips, *states[k].shape)) for k in self.recorded])

    def reference(self, *operands: Array) -> tuple[Array, ...]:
        return self.iterate(Interpreter(self.body), np.asarray, operands)

    def iterate(self, step: Run, array_of: Callable[[Any], Array], operands: Sequence[Any]) -> tuple[Any, ...]:
        """Run the loop on values of any sort, given its body as a function of them."""
        (going, *states), invariants = operands[: self.states + 1], operands[self.states + 1 :]
        history = []
        while array_of(going):
            if self.recorded:
                history.append(states)
            going, *states = step(*states, *invariants)
        rows = history or [states]  # never empty, so that indexing a record type-checks even where it does not run
        return (*states, *(np.stack([array_of(row[k]) for row in rows]) for k in self.recorded))

    def _varying(self, wanted: Sequence[bool]) -> list[int]:
        """The inputs of the body that depend, on some trip, on the wanted operands."""
        inputs, found = self.body.inputs, {k for k, is_wanted in enumerate(wanted[1:]) if is_wanted}
        while True:
            active = dependents(self.body.nodes, [inputs[k] for k in found])
            more = {k for k, x in enumerate(self.body.outputs[1:]) if x in active} - found
            if not more:
                return sorted(k for k in found if carries_gradient(inputs[k]))
            found |= more

    def pull_back(self, dy: list[Node | None], y: Node, wanted: Sequence[bool]) -> list[Node | None]:
        """Run again recording the states, then step back through the record, redoing one trip at a time."""
        count, (condition, *operands) = self.states, y.inputs
        counted = Graph.trace(
            lambda trip, *xs: [(results := self.body.inline(*xs))[0], trip + 1, *results[1:]],
            [Abstract((), dtypes.int64), *_types(operands)],
            self.body.name,
        )
        # The counter is recorded too. It is the record that stays if only the number of trips is needed.
        again = While(counted, tuple(range(count + 1)), SymbolicDim.fresh())
        trips, *results = items(again(condition, constant(0, dtypes.int64), *operands))
        sources = self._varying(wanted)
        by_record = {k: part for k, part in zip(self.recorded, dy[count:], strict=True) if part is not None}

        starts = [trips, *((dy[k] if k < count else None) or zeros(operands[k].type) for k in sources)]
        after = next_serial()
        left, *carried = [placeholder(start.type) for start in starts]
        trip, totals = left - 1, dict(zip(sources, carried, strict=True))
        inputs = [Recall()(stack, trip) for stack in results[count + 1 :]] + operands[count:]
        parts = pull_through(self.body, inputs, [None, *map(totals.get, range(count))], sources)
        for position, k in enumerate(sources):
            if k >= count:
                parts[position] += totals[k]
            elif k in by_record:
                parts[position] += Recall()(by_record[k], trip)
        ends = loop(trips > 0, starts, [left, *carried], [trip > 0, trip, *parts], after, f"{self.body.name}_grad")
        found = dict(zip(sources, ends[1:], strict=True))
        return [None, *(found.get(k) for k in range(len(operands)))]


@primitive(Kind.OPAQUE)
class Recall(Primitive):
    """One trip of a loop's record. The host does this, so that no kernel depends on how many trips there were."""

    def infer(self, stack: Abstract, trip: Abstract) -> Abstract:
        return stack.with_shape(stack.shape[1:])

    def reference(self, stack: Array, trip: Array) -> Array:
        return stack[int(trip), ...]

    def vjp(self, dy: Node, y: Node, stack: Node, trip: Node) -> tuple[Node, None]:
        return ScatterAdd(0)(zeros(stack.type), trip, dy), None


@primitive(Kind.OPAQUE)
class Effect(Primitive):
    """Calls `action` with the operands' arrays. It takes and gives a token, which orders it among other effects."""

    action: Callable[..., None]
    label: str

    has_effect = True

    @property
    def name(self) -> str:
        return self.label

    def infer(self, token: Abstract, *operands: Abstract) -> Abstract:
        return token

    def reference(self, token: Array, *operands: Array) -> Array:
        self.action(*operands)
        return token


def pull_through(
    region: Graph, operands: Sequence[Node], seeds: Sequence[Node | None], sources: Sequence[int]
) -> list[Node]:
    """The cotangents of some of a region's inputs, at the given operands."""
    chosen = [region.inputs[k] for k in sources]
    slots = [None if seed is None else placeholder(seed.type) for seed in seeds]
    found = gradients(region.outputs, slots, chosen)
    parts = [part or zeros(x.type) for x, part in zip(chosen, found, strict=True)]
    return Graph([*region.inputs, *filter(None, slots)], parts).inline(*operands, *filter(None, seeds))


def free_nodes(outputs: Sequence[Node], after: int) -> tuple[Node, ...]:
    return Graph.cut(outputs, lambda x: x.serial < after and not isinstance(x.prim, Constant)).inputs


def closed(inputs: Sequence[Node], outputs: Sequence[Node], name: str) -> Graph:
    fresh = [placeholder(x.type, label_of(x)) for x in inputs]
    return Graph(fresh, Graph(inputs, outputs).inline(*fresh), name)


def branch(condition: Node, then: Sequence[Node], otherwise: Sequence[Node], after: int) -> list[Node]:
    """Choose between two lists of values. Of the nodes made since the serial `after`, only the chosen side runs."""
    free = free_nodes([*then, *otherwise], after)
    return items(If(closed(free, then, "then"), closed(free, otherwise, "else"))(condition, *free))


def loop(
    condition: Node,
    starts: Sequence[Node],
    states: Sequence[Node],
    following: Sequence[Node],
    after: int,
    name: str = "while",
) -> list[Node]:
    """Repeat the nodes made since `after`, which take the placeholders `states` to (next condition, next states)."""
    carried = set(states)
    free = [x for x in free_nodes(following, after) if x not in carried]
    return items(While(closed([*states, *free], following, name))(condition, *starts, *free))
