"""A loop with a fixed number of steps, as in a recurrent layer."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from sporeling.ir import (
    Abstract,
    Array,
    Dim,
    Graph,
    Interpreter,
    Item,
    Kind,
    Node,
    Primitive,
    ancestry,
    items,
    placeholder,
    primitive,
)
from sporeling.primitives.autodiff import carries_gradient, gradients
from sporeling.primitives.contractions import MatMul
from sporeling.primitives.views import Transpose, reshape, swap_axes, zeros

_T = TypeVar("_T")


@primitive(Kind.CONTROL)
class Scan(Primitive):
    """Runs `body` once for each index of the sequences' first axis.

    Operands, like the body's inputs, are (states, sequences, invariants). The body returns (states, records), and
    the results are the last states and the records stacked by index.
    """

    body: Graph
    length: Dim
    states: int
    sequences: int
    reverse: bool = False

    @property
    def regions(self) -> tuple[Graph]:
        return (self.body,)

    def with_regions(self, regions: Sequence[Graph]) -> Scan:
        return dataclasses.replace(self, body=regions[0])

    def split(self, operands: Sequence[_T]) -> tuple[list[_T], list[_T], list[_T]]:
        end = self.states + self.sequences
        return list(operands[: self.states]), list(operands[self.states : end]), list(operands[end:])

    def _stacked(self, type: Abstract) -> Abstract:
        return type.with_shape((self.length, *type.shape))

    def infer(self, *operands: Abstract) -> Abstract:
        states, steps, invariants = self.split([x.type for x in self.body.inputs])
        results = [output.type for output in self.body.outputs]
        if list(operands) != [*states, *map(self._stacked, steps), *invariants]:
            raise TypeError(f"For 'Scan', the operands {', '.join(map(str, operands))} do not fit the body.")
        if results[: self.states] != states:
            before, after = (", ".join(map(str, types[: self.states])) for types in (states, results))
            raise TypeError(f"For 'Scan', a step must keep the type of its state, but turns {before} into {after}.")
        return Abstract.tuple_of([*states, *map(self._stacked, results[self.states :])])

    def reference(self, *operands: Array) -> tuple[Array, ...]:
        (states, sequences, invariants), step = self.split(operands), Interpreter(self.body)
        records = [np.empty((self.length, *x.shape), x.dtype.numpy) for x in self.body.outputs[self.states :]]
        for index in range(self.length)[:: -1 if self.reverse else 1]:
            results = step(*states, *(sequence[index, ...] for sequence in sequences), *invariants)
            states = results[: self.states]
            for record, result in zip(records, results[self.states :], strict=True):
                record[index] = result
        return (*states, *records)

    def work(self, result: Abstract, *operands: Abstract) -> Dim:
        return self.length * sum(node.prim.work(node.type, *(x.type for x in node.inputs)) for node in self.body.nodes)

    @functools.cached_property
    def recording_all(self) -> Scan:
        """This loop, also recording each value that its derivative could need. Unused records are pruned later."""
        states, steps, _ = self.split(self.body.inputs)
        varying = dict.fromkeys(states + steps)
        for node in self.body.nodes:
            if any(operand in varying for operand in node.inputs):
                varying[node] = None
        recorded = {*steps, *self.body.outputs[self.states :]}
        steady = {dim for x in self.body.inputs for dim in x.shape}  # another symbol may change from step to step
        more = [x for x in varying if x not in recorded and x.dtype.family != "opaque" and x.prim.kind is not Kind.VIEW]
        more = [x for x in more if all(isinstance(dim, int) or dim in steady for dim in x.shape)]
        if not more:
            return self
        return self.with_regions([Graph(self.body.inputs, [*self.body.outputs, *more], self.body.name)])

    def pull_back(self, dy: list[Node | None], y: Node, wanted: Sequence[bool]) -> list[Node | None]:
        """A scan in the other direction, over what this one recorded."""
        loop, (states, steps, invariants) = self.recording_all, self.split(self.body.inputs)
        forward = y if loop is self else loop(*y.inputs)
        history = {
            x: Item(k)(forward) for k, x in enumerate(loop.body.outputs) if k >= self.states and x not in invariants
        }
        history.update(zip(steps, self.split(y.inputs)[1], strict=True))

        carried = {k: placeholder(state.type) for k, state in enumerate(states) if carries_gradient(state)}
        seeds = dict(carried)
        for k, part in enumerate(dy[self.states :], self.states):
            if part is not None:
                seeds[k] = placeholder(self.body.outputs[k].type)
                history[seeds[k]] = part
        sources = [k for k in range(len(wanted)) if wanted[k] or k in carried]
        found = gradients(
            [self.body.outputs[k] for k in seeds], list(seeds.values()), [self.body.inputs[k] for k in sources]
        )
        pulled = dict(zip(sources, found, strict=True))

        # Each state of the backward loop is (its placeholder, its first value, its next value).
        loop_states = {k: (x, dy[k] or zeros(x.type), pulled.pop(k) or zeros(x.type)) for k, x in carried.items()}
        records: dict[int, tuple[Node, ...]] = {}
        for k, part in pulled.items():
            match part:
                case None:
                    pass
                case _ if k < self.states + self.sequences:
                    records[k] = (part,)
                case Node(MatMul(), [Node(Transpose((1, 0)), [a]), b]) if b.ndim == 2:
                    records[k] = (a, b)  # a weight's gradient: one large product afterwards beats a thin one a step
                case _:
                    total = placeholder(part.type)
                    loop_states[k] = (total, zeros(part.type), total + part)

        fresh = list(dict.fromkeys(x for parts in records.values() for x in parts if x not in history))
        outputs = [following for _, _, following in loop_states.values()] + fresh
        used = {x for node in ancestry(outputs, history) for x in node.inputs}.union(outputs)
        read = [x for x in history if x in used]
        body = Graph([*(x for x, _, _ in loop_states.values()), *read, *invariants], outputs, f"{self.body.name}_grad")
        inputs = [placeholder(x.type) for x in body.inputs]
        backward = Scan(
            Graph(inputs, body.inline(*inputs), body.name), self.length, len(loop_states), len(read), not self.reverse
        )
        starts = [start for _, start, _ in loop_states.values()]
        results = items(backward.recording_all(*starts, *(history[x] for x in read), *self.split(y.inputs)[2]))

        cotangents = dict(zip(loop_states, results, strict=False))
        history.update(zip(fresh, results[len(loop_states) :], strict=False))
        for k, parts in records.items():
            cotangents[k] = history[parts[0]] if len(parts) == 1 else _summed_products(*(history[x] for x in parts))
        return [cotangents.get(k) for k in range(len(wanted))]


def _summed_products(a: Node, b: Node) -> Node:
    a, b = (reshape(x, (x.shape[0] * x.shape[1], x.shape[2])) for x in (a, b))
    return MatMul()(swap_axes(a), b)


def scan(
    step: Callable[..., Sequence[Node]],
    states: Sequence[Node],
    sequences: Sequence[Node],
    invariants: Sequence[Node] = (),
    reverse: bool = False,
) -> list[Node]:
    """Loop `step(*states, *elements, *invariants) -> (*states, *records)`. It may use no other nodes."""
    types = (
        [x.type for x in states] + [x.type.with_shape(x.shape[1:]) for x in sequences] + [x.type for x in invariants]
    )
    loop = Scan(Graph.trace(step, types, "step"), sequences[0].shape[0], len(states), len(sequences), reverse)
    return items(loop.recording_all(*states, *sequences, *invariants))[: len(loop.body.outputs)]
