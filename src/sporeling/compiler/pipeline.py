"""The stages that follow the front end."""

from __future__ import annotations

from sporeling.compiler.dumps import Dump
from sporeling.compiler.liveness import prune_control
from sporeling.compiler.passes import PASSES
from sporeling.ir import Graph, verify
from sporeling.runtime import executor
from sporeling.runtime.backend import Executable, Ownership


def optimize(graph: Graph, dump: Dump | None = None) -> Graph:
    for name, run in {"prune_control": prune_control, **PASSES}.items():
        graph = run(graph)
        if dump:
            dump.after_pass(name, graph)
    return graph


def compile_graph(graph: Graph, ownership: Ownership, dump: Dump | None = None) -> Executable:
    """optimize, validate and task_emit. The result is what the execute stage calls, holding `tape.LOCK`."""
    from sporeling.runtime import cpu  # late: LLVM is slow to load, and a short script may never need it

    graph = optimize(graph, dump)
    if dump:
        dump.stage("optimize", graph)
    verify(graph, executable=True)
    if dump:
        dump.stage("validate", graph)
    executable = executor.build(graph, ownership, cpu)
    if dump:
        dump.back_end(graph, executable)
    return executable
