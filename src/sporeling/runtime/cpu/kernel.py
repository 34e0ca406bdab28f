"""Kernels, and the calling convention of their code."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass

from sporeling.ir import DType, Node, dtypes
from sporeling.runtime.backend import KernelInfo
from sporeling.runtime.cpu.target import thread_count
from sporeling.runtime.cpu.vector import Code, Index, Pointer, Value
from sporeling.runtime.cpu.views import IOTA, Slot, View

# An operand is two numbers: which entry of `bases` it is in, and how many bytes in. A kernel of one task returns how
# many launches to skip, or FAILED.
PARAMETERS = "ptr noalias %operands, ptr %bases, i64 %task, ptr noalias %scratch"
FAILED = -(1 << 40)
SCRATCH_BYTES = 16 << 20  # for each thread; most of it is never touched

_TASK_WORK = 12_000  # simple operations on elements: a few microseconds, next to which starting a task is cheap
_TASKS_A_THREAD = 8


def most_tasks() -> int:
    return _TASKS_A_THREAD * thread_count() if thread_count() > 1 else 1


def task_count(work: int, most: int) -> int:
    """Into how many tasks to cut `work`: the same number for each thread, and enough to even out their speeds."""
    tasks = min(work // _TASK_WORK, most_tasks())
    return max(1, min(tasks - tasks % thread_count() or tasks, most))


class Launch(Code):
    """A function that the thread pool calls once for each task. Addresses are operands, so equal kernels share code."""

    def __init__(self, work: int = 0) -> None:
        super().__init__()
        self.work, self.tasks = work, 1
        self.task = Value(self, "%task", dtypes.int64, 1)
        self.operands: dict[tuple[Slot, int], str] = {}
        self.overwrites: list[tuple[Slot, Slot]] = []  # (written, read): they may be the same memory
        self.skip = 0  # how many launches it may skip; negative at the end of a loop
        self.poll_cost = 0  # at the end of an unbounded loop, the work of one trip
        self.check: tuple[Node, View] | None = None  # the node that it can fail for, and that node's operand
        self.kernel: Kernel | None = None
        self._scratch_used = 0

    @functools.cached_property
    def source(self) -> str:
        return self.text(PARAMETERS)

    @property
    def info(self) -> KernelInfo:
        assert self.kernel is not None
        touched = {slot for slot, _ in self.operands}
        return KernelInfo(self.kernel.name, self.kernel.nodes, self.tasks, sum(slot.nbytes for slot in touched))

    def on(self, others: dict[Slot, Slot]) -> Launch:
        """The same code on other operands."""
        twin = copy.copy(self)
        twin.source, twin.kernel = self.source, None
        twin.operands = {(others[slot], offset): name for (slot, offset), name in self.operands.items()}
        twin.overwrites = [(others[written], others[read]) for written, read in self.overwrites]
        return twin

    @property
    def may_stop(self) -> bool:
        """Whether the program can end here, by an error or by Ctrl-C."""
        return bool(self.check or self.poll_cost)

    def _fetch(self, type: str, table: str, position: str) -> str:
        entry = self.assign(f"getelementptr {type}, ptr {table}, i64 {position}", at_entry=True)
        return self.assign(f"load {type}, ptr {entry}", at_entry=True)

    def pointer(self, view: View) -> Pointer:
        key = (view.slot, view.offset * view.dtype.itemsize)
        if key not in self.operands:
            base = self._fetch("ptr", "%bases", self._fetch("i64", "%operands", str(2 * len(self.operands))))
            skip = self._fetch("i64", "%operands", str(2 * len(self.operands) + 1))
            self.operands[key] = self.assign(f"getelementptr i8, ptr {base}, i64 {skip}", at_entry=True)
        return Pointer(self, self.operands[key], view.dtype)

    def move(self, window: Slot, to: Pointer) -> None:
        """Point a loop's window at other memory."""
        base = self._fetch("i64", "%operands", str(2 * len(self.operands)))
        self.operands[window, 0] = entry = self.assign(f"getelementptr ptr, ptr %bases, i64 {base}")
        self.line(f"store ptr {to.name}, ptr {entry}")

    def scratch(self, dtype: DType, count: int) -> Pointer:
        """Memory of the thread's own, for the length of a task."""
        start = self._scratch_used
        self._scratch_used += -(-count * dtype.itemsize // 64) * 64
        assert self._scratch_used <= SCRATCH_BYTES
        return Pointer(self, self.assign(f"getelementptr i8, ptr %scratch, i64 {start}", at_entry=True), dtype)

    def parallel(self, units: int) -> Iterator[Index]:
        """A loop over independent units of work, of which each task takes a consecutive share."""
        self.tasks = task_count(self.work, units)
        if self.tasks == 1:
            return self.range(0, units)
        return self.range(self.task * units // self.tasks, (self.task + 1) * units // self.tasks)


Describe = Callable[[View], Hashable]  # all that code can depend on, with slots numbered in the order of asking


class Kernel:
    """One step of a schedule."""

    name: str
    reads: list[View]
    cause: Node | None = None  # the node that was being lowered when this was added

    @property
    def nodes(self) -> tuple[Node, ...]:
        return (self.cause,) if self.cause else ()

    def identity(self, describe: Describe) -> Hashable:
        """Kernels with equal identities generate the same code. It asks about every view that the code touches."""
        return self

    def launches(self, needed: set[Slot]) -> Iterable[Launch]:
        """Generate the code. Results that are not `needed` stay in registers."""
        raise NotImplementedError


@dataclass(eq=False)
class Routine(Kernel):
    """A kernel that nothing is fused into."""

    name: str
    reads: list[View]
    writes: list[View]
    work: int
    emit: Callable[[Launch], None]
    options: Hashable = None  # what the code depends on, besides the views

    def identity(self, describe: Describe) -> Hashable:
        return self.name, self.options, tuple(map(describe, self.reads + self.writes))

    def launches(self, needed: set[Slot]) -> Iterable[Launch]:
        self.emit(code := Launch(self.work))
        return [code]


def generate(kernels: Iterable[Kernel], needed: set[Slot]) -> list[Launch]:
    """The launches of the kernels. Networks repeat their layers, so most are earlier ones on other operands."""
    known: dict[object, tuple[list[Slot], list[Launch]]] = {}
    launches: list[Launch] = []
    slots: dict[Slot, int] = {}

    def describe(view: View) -> Hashable:
        slot = view.slot
        literal = slot.data.tobytes() if slot.data is not None and slot.data.size == 1 else slot is IOTA
        return slots.setdefault(slot, len(slots)), slot.nbytes, literal, slot in needed, view[1:]

    for kernel in kernels:
        slots.clear()
        if (identity := (type(kernel), kernel.identity(describe))) in known:
            before, originals = known[identity]
            found = [launch.on(dict(zip(before, slots, strict=True))) for launch in originals]
        else:
            known[identity] = list(slots), (found := list(kernel.launches(needed)))
        for launch in found:
            launch.kernel = launch.kernel or kernel  # those of a loop's body have theirs
        launches += found
    return launches
