"""Reports of each compilation, with its reason."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from sporeling.ir import Abstract, Graph
from sporeling.runtime.backend import Backend, Executable, Ownership


class Compilation(NamedTuple):
    graph: Graph
    reason: str  # empty for a recording or a segment, which only its graph tells from the others
    began: float
    ended: float


compile_timers: list[Callable[[Compilation], None]] = []


def report(graph: Graph, began: float, reason: str = "") -> None:
    """Say that a compilation has just ended. It includes any that were reported since it began."""
    for timer in compile_timers:
        timer(Compilation(graph, reason, began, time.perf_counter()))


class Watched:
    """A back end that reports each segment, including those that are compiled only when a run reaches them."""

    def __init__(self, backend: Backend, listener: Callable[[Executable], None] | None) -> None:
        self.supports, self._backend, self._listener = backend.supports, backend, listener

    def compile(self, graph: Graph, ownership: Ownership) -> Executable:
        began = time.perf_counter()
        executable = self._backend.compile(graph, ownership)
        report(graph, began)
        if self._listener:
            self._listener(executable)
        return executable


def reason_for(key: Any, earlier: Sequence[Any], changed: Sequence[object], is_careful: bool) -> str:
    """Why a function needs a graph. A key has an item for each positional argument, and one for the keywords."""
    if not earlier:
        return "first call"
    if is_careful:
        return "the data broke an assumption of the earlier graph"
    if changed:
        return f"{', '.join(repr(str(x)) for x in changed[:3])} changed"
    if key in earlier:
        return "a value that Python reads from a tensor changed, or the type of a tensor from outside"
    alike = [old for old in reversed(earlier) if len(old) == len(key) and old[-1] != "careful"]
    if not alike:
        return "the number of arguments changed"
    nearest = min(alike, key=lambda old: sum(a != b for a, b in zip(old, key, strict=True)))
    k, old, new = next((k, a, b) for k, (a, b) in enumerate(zip(nearest, key, strict=True), 1) if a != b)
    return f"{'a keyword argument' if k == len(key) else f'argument {k}'} {_difference(old, new)}"


def _difference(old: Any, new: Any) -> str:
    while type(old) is type(new) is tuple and len(old) == len(new):
        old, new = next((a, b) for a, b in zip(old, new, strict=True) if a != b)
    is_legible = isinstance(old, Abstract | str | bool) and isinstance(new, Abstract | str | bool)
    return f"was {old} and is now {new}" if is_legible else "changed"
