"""What the host executor asks of a back end."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from sporeling.ir import Graph, Node
from sporeling.tensor import Buffer

# Takes a buffer for each input and gives one for each output. A result may be an argument, or another result.
Executable = Callable[[Sequence[Buffer]], list[Buffer]]


@dataclass(frozen=True)
class Ownership:
    """What the caller promises about the arguments, by position."""

    donated: frozenset[int] = frozenset()  # nobody else holds them, so they may be overwritten and returned
    weights: frozenset[int] = frozenset()  # the same buffers come again and again, and are never lent


class Interrupted(KeyboardInterrupt):
    """Ctrl-C arrived during a program that then ran to its end. Its donated arguments are spent: take `results`."""

    def __init__(self, results: list[Buffer]) -> None:
        super().__init__()
        self.results = results


class KernelInfo(NamedTuple):
    """One launch of a compiled segment, for dumps and profiles. A segment lists them as `kernels`."""

    name: str
    nodes: tuple[Node, ...]  # what it computes; a copy or a partial sum has the node that it is made for
    tasks: int
    bytes: int  # of the buffers that it touches


# While this has members, segments run a launch at a time, and then tell each every kernel's seconds and runs.
kernel_timers: list[Callable[[Sequence[KernelInfo], Sequence[float], Sequence[int]], None]] = []


class Backend(Protocol):
    def supports(self, node: Node) -> bool:
        """Whether the node can be part of a segment. If not, the host runs its reference."""

    def compile(self, graph: Graph, ownership: Ownership) -> Executable:
        """Compile a graph of static shapes whose nodes are all supported."""
