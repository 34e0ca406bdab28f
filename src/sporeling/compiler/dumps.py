"""What `save_graphs` writes: the graph after each stage of a compilation, in files numbered by stage and by run."""

from __future__ import annotations

import itertools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from sporeling.context import settings
from sporeling.ir import Graph
from sporeling.ir.printer import draw, render
from sporeling.observe.history import History
from sporeling.runtime.backend import Executable
from sporeling.runtime.executor import HostProgram

STAGES = ("parse", "symbol_resolve", "abstract_specialize", "optimize", "validate", "task_emit", "execute")
_serials = itertools.count()


def folder() -> str:
    return os.environ.get("MS_DEV_SAVE_GRAPHS_PATH") or os.fspath(settings.save_graphs_path)


def _level() -> int:
    text = os.environ.get("MS_DEV_SAVE_GRAPHS")
    if text and text not in ("0", "1", "2", "3"):
        raise ValueError(f"MS_DEV_SAVE_GRAPHS must be 0, 1, 2 or 3, but got {text!r}.")
    return int(text or settings.save_graphs)


def write(path: Path, content: str | bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    partial.write_bytes(content.encode() if isinstance(content, str) else content)
    partial.replace(path)


class Dump:
    """The files of one compilation."""

    def __init__(self, level: int) -> None:
        self._level, self._folder, self._serial, self._passes = level, Path(folder()), next(_serials), itertools.count()
        self.history = History(lambda text: self._write("history", text, "json"))  # what `sporeling view` reads

    @staticmethod
    def begin() -> Dump | None:
        return Dump(level) if (level := _level()) else None

    def _write(self, name: str, text: str, suffix: str = "ir") -> None:
        name = f"{STAGES.index(name):02}_{name}" if name in STAGES else name
        write(self._folder / f"{name}_{self._serial:04}.{suffix}", text)

    def front_end(self, entry: Callable[..., Any], graph: Graph) -> None:
        from sporeling.compiler.frontend.untyped import outline  # late: only dumps need it

        for name in ("parse", "symbol_resolve"):
            self._write(name, text := outline(entry, resolves=name != "parse"))
            self.history.listing(name, text)
        self.stage("abstract_specialize", graph)

    def stage(self, name: str, graph: Graph) -> None:
        self._write(name, render(graph))
        self.history.stage(name, graph)
        if self._level >= 3:
            self._write(name, draw(graph), "dot")

    def after_pass(self, name: str, graph: Graph) -> None:
        if self._level >= 3:
            self._write(f"opt_pass_{next(self._passes)}_{name}", render(graph))

    def back_end(self, graph: Graph, executable: Executable) -> None:
        self.stage("task_emit", graph)
        self.stage("execute", graph)
        if self._level >= 2:
            self._write("kernels", _schedule(graph, executable))


def _schedule(graph: Graph, executable: Executable) -> str:
    if isinstance(executable, HostProgram):
        lines = ["# Run by the host, in this order. Each segment is compiled when it is first reached."]
        for group in executable.groups:
            place = "segment" if group[0] in executable.native else "host"
            lines.append(f"{place}: {', '.join(node.prim.name for node in group)}")
        return "\n".join(lines) + "\n"
    describe = getattr(executable, "describe", None)
    return f"# One segment of {len(graph.nodes)} nodes.\n{describe() if describe else ''}"
