"""A Python function as a graph, for the transforms that rewrite it whole."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from sporeling.ir import Abstract, Graph, UnknownValue, placeholder
from sporeling.tensor import Tensor, active
from sporeling.tensor.staging import Staging
from sporeling.transforms.differentiation import shadowing, tensors_for
from sporeling.transforms.trees import tensors_in


class Recording:
    """A graph that equals those that compute the same, so that PyNative mode knows it again as an argument."""

    def __init__(self, graph: Graph) -> None:
        self.graph, self._key = graph, _structure(graph)

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Recording) and self._key == other._key


def _structure(graph: Graph) -> Hashable:
    numbers = {node: k for k, node in enumerate([*graph.inputs, *graph.nodes])}
    steps = []
    for node in graph.nodes:
        prim: Hashable = node.prim
        if regions := node.prim.regions:
            options = [x for x in node.prim.options.values() if not isinstance(x, Graph)]
            prim = (type(prim), *options, *map(_structure, regions))
        steps.append((prim, *map(numbers.get, node.inputs)))
    return tuple(x.type for x in graph.inputs), tuple(steps), tuple(map(numbers.get, graph.outputs))


def record(function: Callable[..., Any], types: Sequence[Abstract]) -> tuple[Recording, list[Tensor], Any]:
    """Run `function` on symbolic tensors of the given types.

    Gives its graph, the tensors from outside that are that graph's further inputs, and the function's result, whose
    tensors are the graph's outputs. Raises UnknownValue if the function reads a value or changes outside state.
    """
    outer = active.tape
    with contextlib.nullcontext(outer) if isinstance(outer, Staging) else Staging() as tape:
        tape.differentiating = outer.differentiating
        before, after = {key: capture.node for key, capture in tape.captures.items()}, tape.mark()
        inputs = [placeholder(type) for type in types]
        assign, overwritten = tape.assign, []

        def watching(target: Tensor, value: Tensor) -> None:
            if target._tape is tape and target._node.serial < after:  # a local of the function being compiled
                overwritten.append(target)
            assign(target, value)

        with shadowing(tape, "assign", watching):
            result = function(*tensors_for(inputs))
        outputs = list(map(tape.node_of, tensors_in(result)))
    if overwritten or any(capture.node is not before.get(key, capture.input) for key, capture in tape.captures.items()):
        raise UnknownValue("The function writes to a tensor from outside, draws random numbers or has another effect.")
    free = [x for x in Graph.cut(outputs, lambda x: x.serial < after).inputs if x not in inputs]
    captured = {capture.input: capture.tensor for capture in tape.captures.values()}
    operands = tensors_for(free) if tape is outer else [captured[x] for x in free]
    return Recording(closed(Graph(inputs + free, outputs))), operands, result


def closed(graph: Graph) -> Graph:
    """A copy whose inputs are placeholders, as those of a region must be."""
    return Graph.trace(graph.inline, [x.type for x in graph.inputs], graph.name)
