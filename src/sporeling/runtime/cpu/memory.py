"""The memory plan: a place in one arena for each intermediate value, shared by those whose lives do not overlap."""

from __future__ import annotations

import bisect
from collections import defaultdict
from collections.abc import Container, Mapping, Sequence

from sporeling.runtime.cpu.kernel import Launch
from sporeling.runtime.cpu.views import Slot
from sporeling.tensor.buffer import ALIGNMENT


class Lifetimes:
    """The first and last launch that touch each slot."""

    def __init__(self, launches: Sequence[Launch]) -> None:
        self.launches = launches
        self.first: dict[Slot, int] = {}
        self.last: dict[Slot, int] = {}
        for position, launch in enumerate(launches):
            for slot, _ in launch.operands:
                touched: Slot | None = slot
                while touched:
                    self.first.setdefault(touched, position)
                    self.last[touched] = position
                    touched = touched.parent
            if launch.skip < 0:  # the end of a loop: what came from before it is needed again
                start = position + 1 + launch.skip
                self.last.update(
                    {slot: position for slot, last in self.last.items() if self.first[slot] < start <= last}
                )

    def can_replace(self, written: Slot, read: Slot) -> bool:
        """Whether `written` may be in the memory of `read`."""
        start, end = self.first[written], self.last.get(read, -1)
        return end < start or (end == start and (written, read) in self.launches[start].overwrites)


def reuse_arguments(
    lifetimes: Lifetimes, results: Mapping[Slot, object], donated: Mapping[Slot, object]
) -> dict[Slot, Slot]:
    """Pair results with donated arguments of the same type. Nothing is overwritten while the program can still stop."""
    safe = max((k for k, launch in enumerate(lifetimes.launches) if launch.may_stop), default=-1)
    waiting = [slot for slot in results if lifetimes.first.get(slot, -1) > safe]
    spare: defaultdict[object, dict[Slot, None]] = defaultdict(dict)
    for slot, type in donated.items():
        spare[type][slot] = None
    pairs: dict[Slot, Slot] = {}
    for in_place in (True, False):  # best is the memory that the kernel has just read
        for slot in waiting:
            free, kernel = spare[results[slot]], lifetimes.launches[lifetimes.first[slot]]
            choices = (
                [read for written, read in kernel.overwrites if written is slot and read in free] if in_place else free
            )
            if slot not in pairs and (found := next((x for x in choices if lifetimes.can_replace(slot, x)), None)):
                pairs[slot] = found
                del free[found]
    return pairs


def plan_arena(lifetimes: Lifetimes, placed: Container[Slot]) -> tuple[dict[Slot, int], int]:
    """The offset of each slot that is not `placed` elsewhere, and the arena's size."""
    born: defaultdict[int, list[Slot]] = defaultdict(list)
    dying: defaultdict[int, dict[Slot, None]] = defaultdict(dict)
    for slot, first in lifetimes.first.items():
        if slot not in placed:
            born[first].append(slot)
            dying[lifetimes.last[slot]][slot] = None
    arena = _Arena()
    offsets: dict[Slot, int] = {}
    for position, launch in enumerate(lifetimes.launches):
        for slot in born[position]:
            heirs = (read for written, read in launch.overwrites if written is slot and read in dying[position])
            if (read := next((x for x in heirs if lifetimes.first[x] < position), None)) is not None:
                offsets[slot] = offsets[read]
                del dying[position][read]
            else:
                offsets[slot] = arena.take(_padded(slot))
        for slot in dying[position]:
            arena.give_back(offsets[slot], _padded(slot))
    return offsets, arena.size


def _padded(slot: Slot) -> int:
    return -(-slot.nbytes // ALIGNMENT) * ALIGNMENT


class _Arena:
    def __init__(self) -> None:
        self.size = 0
        self._gaps: list[tuple[int, int]] = []  # (start, end), in order and never adjacent

    def take(self, size: int) -> int:
        fitting = [gap for gap in self._gaps if gap[1] - gap[0] >= size]
        last = self._gaps[-1] if self._gaps and self._gaps[-1][1] == self.size else (self.size, self.size)
        start, end = gap = min(fitting, key=lambda gap: gap[1] - gap[0], default=last)
        if start < end:
            self._gaps.remove(gap)
        if start + size < end:
            bisect.insort(self._gaps, (start + size, end))
        self.size = max(self.size, start + size)
        return start

    def give_back(self, start: int, size: int) -> None:
        end, k = start + size, bisect.bisect(self._gaps, (start, start))
        if k < len(self._gaps) and self._gaps[k][0] == end:
            end = self._gaps.pop(k)[1]
        if k and self._gaps[k - 1][1] == start:
            start = self._gaps.pop(k - 1)[0]
        if start < end:
            bisect.insort(self._gaps, (start, end))
