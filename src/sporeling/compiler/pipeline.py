"""The stages that follow the front end."""

from __future__ import annotations

from sporeling.compiler.passes import PASSES
from sporeling.ir import Graph, verify
from sporeling.runtime import executor
from sporeling.runtime.backend import Executable, Ownership


def optimize(graph: Graph) -> Graph:
    for run in PASSES.values():
        graph = run(graph)
    return graph


def compile_graph(graph: Graph, ownership: Ownership) -> Executable:
    """optimize, validate and task_emit. The result is what the execute stage calls, holding `tape.LOCK`."""
    from sporeling.runtime import cpu  # late: LLVM is slow to load, and a short script may never need it

    graph = optimize(graph)
    verify(graph, executable=True)
    return executor.build(graph, ownership, cpu)
