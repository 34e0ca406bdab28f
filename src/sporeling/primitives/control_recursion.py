"""A function that calls itself, to a depth that depends on a tensor."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any

from sporeling.context import settings
from sporeling.ir import Abstract, Graph, Interpreter, Kind, Node, Primitive, items, primitive
from sporeling.primitives.autodiff import carries_gradient
from sporeling.primitives.control import Run, pull_through
from sporeling.primitives.views import zeros

_FRAMES_A_CALL = 20  # of Python's, with room for nested branches
_running: ContextVar[tuple[Run, int]] = ContextVar("running")  # the innermost Recursive's body, and its depth


@primitive(Kind.OPAQUE)
class Recur(Primitive):
    """A call of the innermost Recursive that this node is in."""

    results: Abstract

    def infer(self, *operands: Abstract) -> Abstract:
        return self.results

    def reference(self, *operands: Any) -> tuple[Any, ...]:
        body, depth = _running.get()
        if depth >= settings.max_call_depth:
            raise RecursionError(f"A compiled function called itself {depth} deep. See 'set_recursion_limit'.")
        return _enter(body, depth + 1, operands)


def _enter(body: Run, depth: int, operands: Sequence[Any]) -> tuple[Any, ...]:
    token = _running.set((body, depth))
    try:
        return tuple(body(*operands))
    finally:
        _running.reset(token)


@primitive(Kind.OPAQUE)
class Recursive(Primitive):
    """Applies `body`, in which Recur stands for this function."""

    body: Graph

    @property
    def regions(self) -> tuple[Graph]:
        return (self.body,)

    def with_regions(self, regions: Sequence[Graph]) -> Recursive:
        return type(self)(*regions)

    def infer(self, *operands: Abstract) -> Abstract:
        if list(operands) != [x.type for x in self.body.inputs]:
            raise TypeError(f"For 'Recursive', the operands {', '.join(map(str, operands))} do not fit the body.")
        return Abstract.tuple_of(x.type for x in self.body.outputs)

    def reference(self, *operands: Any) -> tuple[Any, ...]:
        return self.descend(Interpreter(self.body), operands)

    def descend(self, body: Run, operands: Sequence[Any]) -> tuple[Any, ...]:
        """Run on values of any sort, given the body as a function of them."""
        limit = sys.getrecursionlimit()
        sys.setrecursionlimit(limit + _FRAMES_A_CALL * settings.max_call_depth)
        try:
            return _enter(body, 1, operands)
        finally:
            sys.setrecursionlimit(limit)

    def _derivative(self, sources: list[int]) -> Primitive:
        """A function from the operands and the results' cotangents to the cotangents of the sources."""
        linked = _replaced(self.body, lambda prim: _Linked(self.body) if isinstance(prim, Recur) else prim)
        count = len(linked.inputs)
        body = Graph.trace(
            lambda *xs: pull_through(linked, xs[:count], xs[count:], sources),
            [x.type for x in (*linked.inputs, *linked.outputs)],
            f"{linked.name}_grad",
        )
        return Recursive(_replaced(body, lambda prim: self if isinstance(prim, _Linked) else prim))

    def pull_back(self, dy: list[Node | None], y: Node, wanted: Sequence[bool]) -> list[Node | None]:
        """The derivative is recursive too. Each of its calls runs the function again from there."""
        sources = [k for k, x in enumerate(y.inputs) if carries_gradient(x)]
        seeds = [part or zeros(type) for part, type in zip(dy, y.type.items, strict=True)]
        found = dict(zip(sources, items(self._derivative(sources)(*y.inputs, *seeds)), strict=True))
        return [found.get(k) for k in range(len(wanted))]


class _Linked(Recursive):
    """A function's call of itself, while its derivative is being built. There the derivative calls itself."""

    def _derivative(self, sources: list[int]) -> Primitive:
        return Recur(Abstract.tuple_of(self.body.inputs[k].type for k in sources))


def _replaced(graph: Graph, replace: Callable[[Primitive], Primitive]) -> Graph:
    """The graph with other primitives, in its regions too, but not in other recursive functions."""
    copies = {x: x for x in graph.inputs}
    for node in graph.nodes:
        prim = replace(node.prim)
        if not isinstance(prim, Recursive):
            prim = prim.with_regions([_replaced(region, replace) for region in prim.regions])
        copies[node] = Node(prim, tuple(copies[x] for x in node.inputs), node.type, node.origin)
    return Graph(graph.inputs, [copies[x] for x in graph.outputs], graph.name)
