"""The stages that follow the front end."""

from __future__ import annotations

from collections.abc import Sequence

from sporeling.compiler.dumps import Dump
from sporeling.compiler.passes import PASSES
from sporeling.compiler.passes.prune import prune
from sporeling.ir import Graph, verify
from sporeling.observe.compilations import Watched
from sporeling.observe.numerics import run_checked
from sporeling.runtime import executor
from sporeling.runtime.backend import Executable, Ownership
from sporeling.tensor import Buffer


def optimize(graph: Graph, dump: Dump | None = None) -> Graph:
    for name, run in PASSES.items():
        graph = dump.history.run_pass(name, run, graph) if dump else run(graph)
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
    executable = executor.build(graph, ownership, Watched(cpu, dump.history.segment if dump else None))
    if dump:
        dump.back_end(graph, executable)
        dump.history.finish(graph, cpu)
    return executable


def run_with_checks(graph: Graph, arguments: Sequence[Buffer]) -> list[Buffer]:
    """What takes the place of the compiled graph while `check_numerics` is set."""
    return run_checked(prune(graph), arguments)
