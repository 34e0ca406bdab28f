"""What the user is told when a function cannot be compiled."""

from __future__ import annotations

import contextlib
import os
import traceback
from pathlib import Path

from sporeling.compiler.dumps import folder, write
from sporeling.compiler.frontend.tracer import Tracer
from sporeling.ir import Graph, Origin
from sporeling.ir.origin import Place, is_user_code
from sporeling.ir.printer import render, source_comments


class CompileError(RuntimeError):
    """Falling back to PyNative mode was ruled out, and the function cannot be one graph."""


def origin_of(error: BaseException) -> Origin:
    """Where the user's code was when the error was raised."""
    if isinstance(origin := getattr(error, "origin", None), Origin):
        return origin
    places, entry = [], error.__traceback__
    while entry:
        if is_user_code(entry.tb_frame.f_code):
            places.append(Place(entry.tb_frame.f_code, entry.tb_lasti))
        entry = entry.tb_next
    return Origin(tuple(places[:-9:-1]))


def refusal(name: str, reason: BaseException) -> CompileError:
    message = traceback.format_exception_only(reason)[-1].partition(": ")[2].partition("\n  File")[0].strip()
    where = origin_of(reason).render()
    return CompileError(
        f"'{name}' cannot be compiled as one graph. {message}\n{where}\n"
        "Use tensor operators there, or move it out of the compiled function. Without fullgraph=True, "
        "SPORELING_FULLGRAPH=1 and jit_syntax_level=STRICT, the function runs in PyNative mode."
    )


class Failure:
    """The graph as far as it got when staging raised."""

    def __init__(self, name: str) -> None:
        self._graph = Graph([], [], name)
        self._operation = ""

    def note(self, tracer: Tracer) -> None:
        self._graph = Graph(tracer.sources(), [], self._graph.name, tracer.results)
        self._operation = tracer.failed_operation

    def report(self, error: Exception) -> None:
        """Add the user's lines to an error that Python or an operator raised, and write analyze_fail.ir."""
        origin = origin_of(error)
        if not self._operation:
            if isinstance(error, NameError | AttributeError):  # the user's own messages stay as they are
                origin.locate(error)
            return
        path = Path(folder(), "analyze_fail.ir")
        marked = [f"------------------------> {self._operation}", *source_comments(origin, depth=8)]
        marked += [
            f"      # {line}" for line in f"{type(error).__name__}: {error}".partition("\n  File")[0].splitlines()
        ]
        with contextlib.suppress(OSError):  # the error matters more than the file
            write(path, render(self._graph, ending=marked))
            if error.args == (str(error),):
                error.args = (f"{error.args[0]}\nThe graph up to this operation is in {os.path.abspath(path)}.",)
