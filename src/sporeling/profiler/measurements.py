"""Listens to the runtime and the compiler, and adds up what they report."""

from __future__ import annotations

import itertools
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from sporeling.ir import Graph, Item, Kind, Node, Origin
from sporeling.ir.interpreter import node_timers
from sporeling.ir.origin import Place
from sporeling.observe.compilations import Compilation, compile_timers
from sporeling.runtime.backend import KernelInfo, kernel_timers

MOST_SPANS = 500_000  # in the trace; the totals go on


@dataclass(eq=False)
class Kernel:
    """A generated kernel with the copies that serve it, or one primitive that NumPy runs."""

    name: str
    nodes: tuple[Node, ...]
    bytes: int
    is_compiled: bool
    calls: int = 0
    seconds: float = 0.0

    def __post_init__(self) -> None:
        self.main = max(self.nodes, key=_weight, default=None)
        self.flops = sum(map(flops_of, self.nodes))

    def shares(self) -> list[tuple[Node, float]]:
        """How its time is put down to its nodes: by their arithmetic, or else evenly."""
        nodes = [x for x in self.nodes if x.origin.stack]
        total = sum(map(flops_of, nodes))
        return [(x, flops_of(x) / total if total else 1 / len(nodes)) for x in nodes]


def flops_of(node: Node) -> int:
    """Two for each multiply-add of the direct algorithm, and one for each element of any other arithmetic."""
    kind, operands = node.prim.kind, [x.type for x in node.inputs]
    if kind is Kind.CONTRACTION:
        count = 2 * node.prim.work(node.type, *operands)
    elif kind in (Kind.ELEMENTWISE, Kind.REDUCE, Kind.COMPOSITE, Kind.WINDOW) and node.dtype.is_inexact:
        count = max(x.size if x.is_static else 0 for x in (node.type, *operands))
    else:
        count = 0
    return count if isinstance(count, int) else 0


def _weight(node: Node) -> tuple[bool, int]:
    return node.prim.kind is Kind.CONTRACTION, flops_of(node)


def place_of(origin: Origin) -> Place | None:
    return origin.stack[0] if origin.stack else None


class Compile(NamedTuple):
    name: str
    reason: str
    place: Place | None
    began: float
    seconds: float


class Measurements:
    def __init__(self) -> None:
        self.kernels: list[Kernel] = []
        self.spans: list[tuple[Kernel, float, float]] = []  # with the beginning and the seconds
        self.steps: list[tuple[int, float, float]] = []  # the number, the beginning and the seconds
        self.began = self._step_began = time.perf_counter()
        self._seconds = 0.0
        self._since: float | None = None
        self._segments: dict[int, tuple[Sequence[KernelInfo], list[tuple[Kernel, slice]]]] = {}
        self._references: dict[Node, Kernel] = {}
        self._compiles: list[tuple[Compilation, Place | None]] = []

    def listen(self, wanted: bool) -> None:
        if wanted == (self._since is not None):
            return
        timers: list[tuple[list[Any], Any]] = [
            (kernel_timers, self._segment_ran),
            (node_timers, self._node_ran),
            (compile_timers, self._compiled),
        ]
        for listeners, listener in timers:
            (listeners.append if wanted else listeners.remove)(listener)
        self._seconds, self._step_began = self.seconds, time.perf_counter()
        self._since = self._step_began if wanted else None

    @property
    def seconds(self) -> float:
        """How long it has listened."""
        return self._seconds + (0 if self._since is None else time.perf_counter() - self._since)

    def end_step(self, number: int) -> None:
        began, self._step_began = self._step_began, time.perf_counter()
        self.steps.append((number, began, self._step_began - began))

    def _add(self, kernel: Kernel, calls: int, began: float, seconds: float) -> None:
        if not kernel.calls:
            self.kernels.append(kernel)
        kernel.calls += calls
        kernel.seconds += seconds
        if len(self.spans) < MOST_SPANS:
            self.spans.append((kernel, began, seconds))

    def _segment_ran(self, launches: Sequence[KernelInfo], seconds: Sequence[float], runs: Sequence[int]) -> None:
        clock = time.perf_counter() - sum(seconds)
        if id(launches) not in self._segments:
            self._segments[id(launches)] = launches, _kernels_of(launches)
        for kernel, part in self._segments[id(launches)][1]:
            if calls := max(runs[part], default=0):
                self._add(kernel, calls, clock, spent := sum(seconds[part]))
                clock += spent

    def _node_ran(self, node: Node, operands: Sequence[Any], result: Any, began: float) -> None:
        seconds = time.perf_counter() - began
        if node.prim.regions or not node.inputs or isinstance(node.prim, Item):  # a region's nodes report themselves
            return
        if node not in self._references:
            size = sum(getattr(x, "nbytes", 0) for x in (result, *operands))
            self._references[node] = Kernel(node.prim.name, (node,), size, is_compiled=False)
        self._add(self._references[node], 1, began, seconds)

    def _compiled(self, compilation: Compilation) -> None:
        while self._compiles and self._compiles[-1][0].began >= compilation.began:
            self._compiles.pop()  # a part of this one
        self._compiles.append((compilation, place_of(Origin.here())))

    def compiles(self) -> Iterator[Compile]:
        latest: dict[tuple[str, ...], Graph] = {}
        for (graph, reason, began, ended), place in self._compiles:
            name = graph.name if reason or graph.name == "recording" else "segment"
            key = (name, *(x.prim.name for x in graph.nodes))
            yield Compile(
                name, reason.partition("\n")[0] or _novelty(graph, latest.get(key)), place, began, ended - began
            )
            latest[key] = graph


def _novelty(graph: Graph, earlier: Graph | None) -> str:
    """How a recording or a segment differs from the latest with the same operations."""
    if earlier is None:
        return f"a new sequence of {len(graph.nodes)} operations"
    for old, new in zip(earlier.inputs, graph.inputs, strict=False):
        if old.type != new.type:
            return f"an input was {old.type} and is now {new.type}"
    return "the same operations, with other numbers or other tensors kept"


def _computes(launch: KernelInfo) -> bool:
    """A copy lists the node that it is made for, but does none of its arithmetic."""
    return launch.name not in ("Copy", "Transpose")


def _kernels_of(launches: Sequence[KernelInfo]) -> list[tuple[Kernel, slice]]:
    """Launches in a row that work for one product, like the packing of its operands, count as one kernel."""

    def purpose(k: int) -> object:
        return next((x for x in launches[k].nodes if x.prim.kind is Kind.CONTRACTION), launches[k].nodes or k)

    kernels, counted = [], set[Node]()
    for _, run in itertools.groupby(range(len(launches)), purpose):
        numbers = list(run)
        part = slice(numbers[0], numbers[-1] + 1)
        nodes = tuple(dict.fromkeys(x for launch in launches[part] for x in launch.nodes))
        main = max(launches[part], key=lambda x: (_computes(x), len(x.nodes)))
        kernel = Kernel(main.name, nodes, max(x.bytes for x in launches[part]), is_compiled=True)
        if not _computes(main) or any(x in counted for x in nodes if x.prim.kind is Kind.CONTRACTION):
            kernel.flops = 0
        else:
            counted.update(nodes)
        kernels.append((kernel, part))
    return kernels
