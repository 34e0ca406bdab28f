"""Learning, from the calls that found no graph, which constants should have been inputs."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

from sporeling.compiler.frontend.guards import Slot
from sporeling.compiler.frontend.numbers import dtype_of
from sporeling.compiler.frontend.reach import is_used
from sporeling.compiler.state import same
from sporeling.tensor import Tensor

mutable_numbers: deque[object] = deque(maxlen=256)  # the latest that `mutable` has returned


def sort_of(value: Any) -> Hashable:
    """What must stay the same for a value to be passed in place of another. None if it cannot be."""
    if isinstance(value, Tensor):
        return None if value.is_weight else value._type
    if type(value) is tuple:  # such as the state of a recurrent layer
        return tuple(map(sort_of, value)) if all(type(x) is Tensor for x in value) else None
    return None if type(value) is bool else dtype_of(value)


def leaves_in(values: Iterable[Any]) -> list[Any]:
    """The inputs that the values of varying slots make."""
    return [x for value in values for x in (value if type(value) is tuple else (value,))]


class Variability:
    """One that `is_rigid` learns nothing, for a function that has turned out to need real values."""

    def __init__(self, is_rigid: bool = False) -> None:
        self.loose: set[int] = set()  # the ordinals of numbers among the arguments
        self.slots: dict[tuple[int, Any], Slot] = {}  # variables and attributes, by place
        self.is_rigid = is_rigid
        self._numbers: deque[Sequence[Any]] = deque(maxlen=16)
        self._changes: Counter[tuple[int, Any]] = Counter()

    def note_numbers(self, numbers: Sequence[Any]) -> bool:
        """Loosen those that were marked as mutable, or that have a third value. Whether any was new."""
        if self.is_rigid or not numbers:
            return False
        count, earlier = len(self.loose), [row for row in self._numbers if len(row) == len(numbers)]
        for k, number in enumerate(numbers):
            values = {repr(row[k]) for row in earlier if type(row[k]) is type(number)}
            if (len(values) >= 2 and repr(number) not in values) or any(number is x for x in mutable_numbers):
                self.loose.add(k)
        self._numbers.append(numbers)
        return len(self.loose) > count

    def note_changes(self, changed: Iterable[Slot]) -> None:
        """A tensor varies from its second value on, and a number from its third. Our layers need real numbers."""
        for slot in () if self.is_rigid else changed:
            value, old, owner = slot.value, slot.snapshot.saved.get(slot.key), slot.snapshot.owner
            if sort_of(value) and sort_of(value) == sort_of(old) and not same(value, old):
                self._changes[slot.place] += 1
                is_ours = type(owner).__module__.startswith("sporeling") or is_used(owner, slot.key, value)
                if isinstance(value, Tensor | tuple) or (self._changes[slot.place] >= 2 and not is_ours):
                    self.slots[slot.place] = slot
