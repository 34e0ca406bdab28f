"""The host executor: it gives a back end the segments of static shape, and runs what lies between them."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sporeling.ir import Constant, Graph, Item, Node
from sporeling.ir.dims import Symbol
from sporeling.ir.interpreter import evaluate, learn_sizes
from sporeling.primitives import DimValue
from sporeling.runtime.backend import Backend, Executable, Ownership
from sporeling.tensor import Buffer

_Values = dict[Node, Any]  # a Buffer, a tuple of values, or whatever an opaque value is
_Step = Callable[[_Values, dict[Symbol, int]], None]
_SHAPES_KEPT = 64  # compiled versions of one segment


def build(graph: Graph, ownership: Ownership, backend: Backend) -> Executable:
    native = _native_nodes(graph, backend)
    if len(native) == len(graph.nodes) and all(map(_is_static_tensor, graph.inputs)) and _is_static(graph):
        return backend.compile(graph, ownership)
    return _HostProgram(graph, native, {graph.inputs[k] for k in ownership.weights}, backend)


def _is_static_tensor(node: Node) -> bool:
    return node.type.is_static and node.dtype.family != "opaque"


def _is_static(graph: Graph) -> bool:
    return all(node.type.is_static and not isinstance(node.prim, DimValue) for node in graph.nodes)


def _native_nodes(graph: Graph, backend: Backend) -> set[Node]:
    native: set[Node] = set()
    for node in graph.nodes:
        if node.inputs[0] in native if isinstance(node.prim, Item) else backend.supports(node):
            native.add(node)
    return native


class _HostProgram:
    def __init__(self, graph: Graph, native: set[Node], weights: set[Node], backend: Backend) -> None:
        self.graph = graph
        # A tuple cannot cross a segment's edge, so its items go with it. Constants go wherever they are used.
        nodes = sorted(graph.nodes, key=lambda x: x.inputs[0].serial if isinstance(x.prim, Item) else x.serial)
        nodes = [x for x in nodes if not isinstance(x.prim, Constant)]
        groups = [list(group) for _, group in itertools.groupby(nodes, lambda x: x in native or x)]
        last_use = {operand: k for k, group in enumerate(groups) for node in group for operand in node.inputs}
        last_use.update(dict.fromkeys(graph.outputs, len(groups)))
        self.constants = {x: Buffer.copy_of(x.prim.value) for x in graph.nodes if isinstance(x.prim, Constant)}
        self.steps: list[tuple[_Step, set[Node]]] = []
        for k, group in enumerate(groups):
            if group[0] in native:
                step = _segment(group, [x for x in group if last_use[x] > k], weights, backend)
            else:
                step = _host_node(group[0])
            self.steps.append((step, {x for node in group for x in node.inputs if last_use[x] == k}))

    def __call__(self, arguments: Sequence[Buffer]) -> list[Buffer]:
        values: _Values = {**self.constants, **dict(zip(self.graph.inputs, arguments, strict=True))}
        sizes: dict[Symbol, int] = {}
        for input in self.graph.inputs:
            if not input.type.is_static:
                learn_sizes(input.type, _unwrapped(values[input]), sizes)
        for step, finished in self.steps:
            step(values, sizes)
            for node in finished:
                values.pop(node, None)
        return [values[output] for output in self.graph.outputs]


def _segment(nodes: list[Node], outputs: list[Node], weights: set[Node], backend: Backend) -> _Step:
    inside = set(nodes)
    graph = Graph.cut(outputs, lambda x: x not in inside and not isinstance(x.prim, Constant))
    ownership = Ownership(weights=frozenset(k for k, x in enumerate(graph.inputs) if x in weights))
    static = _is_static(graph) and all(map(_is_static_tensor, graph.inputs))

    @functools.lru_cache(_SHAPES_KEPT)
    def compiled(sizes: tuple[tuple[Symbol, int], ...]) -> Executable:
        return backend.compile(graph.bind(dict(sizes)) if sizes else graph, ownership)

    def run(values: _Values, sizes: dict[Symbol, int]) -> None:
        program = compiled(() if static else tuple(sizes.items()))
        values.update(zip(outputs, program([values[x] for x in graph.inputs]), strict=True))

    return run


def _host_node(node: Node) -> _Step:
    def run(values: _Values, sizes: dict[Symbol, int]) -> None:
        if isinstance(node.prim, Item):
            values[node] = values[node.inputs[0]][node.prim.index]
            return
        with np.errstate(all="ignore"):
            values[node] = _wrapped(evaluate(node, [_unwrapped(values[x]) for x in node.inputs], sizes))

    return run


def _unwrapped(value: Any) -> Any:
    if isinstance(value, Buffer):
        return value.array
    return tuple(map(_unwrapped, value)) if type(value) is tuple else value


def _wrapped(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return Buffer.copy_of(np.asarray(value))
    return tuple(map(_wrapped, value)) if type(value) is tuple else value
