"""The host executor: it gives a back end the segments of static shape, and runs what lies between them."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Container, Iterable, Sequence
from typing import Any

import numpy as np

from sporeling.ir import Constant, Graph, Item, Node, SymbolicDim
from sporeling.ir.dims import Symbol, substitute
from sporeling.ir.interpreter import evaluate, learn_sizes
from sporeling.primitives.control import If, While
from sporeling.primitives.control_recursion import Recur, Recursive
from sporeling.runtime.backend import Backend, Executable, Ownership
from sporeling.tensor import Buffer

_Values = dict[Node, Any]  # a Buffer, a tuple of values, or whatever an opaque value is
_Sizes = dict[Symbol, int]
_Step = Callable[[_Values, _Sizes], None]
_CONTROL = (If, While, Recursive, Recur)  # run on buffers, with compiled regions
_SHAPES_KEPT = 64  # compiled versions of one segment


def build(graph: Graph, ownership: Ownership, backend: Backend) -> Executable:
    native = _native_nodes(graph, backend)
    if len(native) == len(graph.nodes) and not _symbols_of(graph):
        return backend.compile(graph, ownership)
    return HostProgram(graph, native, {graph.inputs[k] for k in ownership.weights}, backend)


class _Asked(dict[Symbol, int]):
    def get(self, key: Symbol, default: Any = None) -> Any:
        self[key] = 0
        return default


def symbols_in(value: Any) -> set[Symbol]:
    """The symbols in a dimension, or in nested tuples of anything."""
    if type(value) is tuple:
        return set().union(*[symbols_in(x) for x in value if type(x) in (tuple, SymbolicDim)])
    substitute(value, asked := _Asked())
    return set(asked)


def _symbols_of(graph: Graph) -> set[Symbol]:
    nodes = [*graph.inputs, *graph.nodes]
    found = symbols_in(tuple({x.shape for x in nodes}))
    for prim in {id(x.prim): x.prim for x in graph.nodes}.values():
        found = found.union(symbols_in(tuple(prim.options.values())), *map(_symbols_of, prim.regions))
    return found


def _native_nodes(graph: Graph, backend: Backend) -> set[Node]:
    native: set[Node] = set()
    for node in graph.nodes:
        if node.inputs[0] in native if isinstance(node.prim, Item) else backend.supports(node):
            native.add(node)
    return native


class HostProgram:
    def __init__(self, graph: Graph, native: set[Node], weights: Container[Node], backend: Backend) -> None:
        self.graph = graph
        # A tuple cannot cross a segment's edge, so its items go with it. Constants go wherever they are used.
        nodes = sorted(graph.nodes, key=lambda x: x.inputs[0].serial if isinstance(x.prim, Item) else x.serial)
        nodes = [x for x in nodes if not isinstance(x.prim, Constant)]
        self.groups = [list(group) for _, group in itertools.groupby(nodes, lambda x: x in native or x)]
        self.native = native
        last_use = {operand: k for k, group in enumerate(self.groups) for node in group for operand in node.inputs}
        last_use.update(dict.fromkeys(graph.outputs, len(self.groups)))
        on_host = [*graph.outputs, *(x for node in nodes if node not in native for x in node.inputs)]
        self._constants = {x: Buffer.copy_of(x.prim.value) for x in on_host if isinstance(x.prim, Constant)}
        self._symbolic = [x for x in graph.inputs if not x.type.is_static]
        self._steps: list[tuple[_Step, set[Node]]] = []
        for k, group in enumerate(self.groups):
            if group[0] in native:
                step = _segment(group, [x for x in group if last_use[x] > k], weights, backend)
            else:
                step = _control(group[0], weights, backend) if type(group[0].prim) in _CONTROL else _host(group[0])
            self._steps.append((step, {x for node in group for x in node.inputs if last_use[x] == k}))

    def __call__(self, arguments: Sequence[Buffer], outer: _Sizes | None = None) -> list[Buffer]:
        values: _Values = dict(zip(self.graph.inputs, arguments, strict=True))
        values.update(self._constants)
        sizes = dict(outer or ())
        for input in self._symbolic:
            learn_sizes(input.type, values[input].array, sizes)
        for step, finished in self._steps:
            step(values, sizes)
            for node in finished:
                values.pop(node, None)
        return [values[output] for output in self.graph.outputs]


def _segment(nodes: list[Node], outputs: list[Node], weights: Container[Node], backend: Backend) -> _Step:
    inside = set(nodes)
    graph = Graph.cut(outputs, lambda x: x not in inside and not isinstance(x.prim, Constant))
    ownership = Ownership(weights=frozenset(k for k, x in enumerate(graph.inputs) if x in weights))
    symbols = list(_symbols_of(graph))

    @functools.lru_cache(_SHAPES_KEPT)
    def compiled(*sizes: int) -> Executable:
        return backend.compile(graph.bind(dict(zip(symbols, sizes, strict=True))) if sizes else graph, ownership)

    def run(values: _Values, sizes: _Sizes) -> None:
        program = compiled(*map(sizes.__getitem__, symbols))
        values.update(zip(outputs, program([values[x] for x in graph.inputs]), strict=True))

    return run


def _control(node: Node, weights: Container[Node], backend: Backend) -> _Step:
    prim = node.prim
    changing = prim.states if isinstance(prim, While) else 0

    def program(region: Graph) -> HostProgram:
        pairs = [] if isinstance(prim, Recursive) else list(zip(region.inputs, node.inputs[1:], strict=True))[changing:]
        return HostProgram(
            region, _native_nodes(region, backend), {x for x, outer in pairs if outer in weights}, backend
        )

    programs = list(map(program, prim.regions))

    def run(values: _Values, sizes: _Sizes) -> None:
        operands = [values[x] for x in node.inputs]
        if isinstance(prim, While):
            results = _wrapped(prim.iterate(lambda *xs: programs[0](xs, sizes), operator.attrgetter("array"), operands))
            if prim.recorded:
                learn_sizes(node.type, _unwrapped(results), sizes)
            values[node] = results
        elif isinstance(prim, Recursive):
            values[node] = prim.descend(lambda *xs: programs[0](xs, sizes), operands)
        elif isinstance(prim, Recur):
            values[node] = prim.reference(*operands)
        else:
            values[node] = tuple(programs[not operands[0].array](operands[1:], sizes))

    return run


def _host(node: Node) -> _Step:
    def item(values: _Values, sizes: _Sizes) -> None:
        values[node] = values[node.inputs[0]][node.prim.index]  # type: ignore[attr-defined]

    def run(values: _Values, sizes: _Sizes) -> None:
        with np.errstate(all="ignore"):
            values[node] = _wrapped(evaluate(node, _unwrapped(values[x] for x in node.inputs), sizes))

    return item if isinstance(node.prim, Item) else run


def _unwrapped(values: Iterable[Any]) -> tuple[Any, ...]:
    return tuple([x.array if isinstance(x, Buffer) else _unwrapped(x) if type(x) is tuple else x for x in values])


def _wrapped(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return Buffer.copy_of(np.asarray(value))
    return tuple(map(_wrapped, value)) if type(value) is tuple else value
