"""When a recording is worth compiling."""

from __future__ import annotations

import time
from collections.abc import Sequence

from sporeling.compiler.pipeline import compile_graph
from sporeling.ir import Graph, Interpreter, Kind
from sporeling.observe import compilations
from sporeling.runtime.backend import Executable, Ownership
from sporeling.tensor import Buffer

# Rough costs in nanoseconds. They are estimates and not clock readings, so that a program rounds alike on every run.
_COMPILE_START, _COMPILE_NODE = 8e6, 3e5
_INTERPRET_NODE, _INTERPRET_ELEMENT, _INTERPRET_PRODUCT = 8e3, 0.7, 0.04


def interpreting_cost(graph: Graph) -> float:
    cost = _INTERPRET_NODE * (len(graph.nodes) + 1)
    for node in graph.nodes:
        work = node.prim.work(node.type, *[x.type for x in node.inputs])
        if isinstance(work, int):
            dense = node.prim.kind is Kind.CONTRACTION or node.prim.regions
            cost += work * (_INTERPRET_PRODUCT if dense else _INTERPRET_ELEMENT)
    return cost


class Tiered:
    """Interprets a graph until that would have cost as much as compiling it, so changing shapes never stall."""

    def __init__(self, graph: Graph, ownership: Ownership) -> None:
        self.graph, self._ownership = graph, ownership
        self._interpret = Interpreter(graph)
        self._cold_runs = (_COMPILE_START + _COMPILE_NODE * len(graph.nodes)) // interpreting_cost(graph)
        self.run: Executable = self._run_cold

    def _run_cold(self, arguments: Sequence[Buffer]) -> list[Buffer]:
        if self._cold_runs <= 0:
            began = time.perf_counter()
            self.run = compile_graph(self.graph, self._ownership)
            compilations.report(self.graph, began)
            return self.run(arguments)
        self._cold_runs -= 1
        given = dict(zip(self.graph.inputs, arguments, strict=True))
        arrays = self._interpret(*[buffer.array for buffer in arguments])
        return [given.get(x) or Buffer.copy_of(array) for x, array in zip(self.graph.outputs, arrays, strict=True)]
