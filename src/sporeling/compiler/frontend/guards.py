"""Whether all that a compiled function read from Python is still as it was."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from types import CellType
from typing import Any, NamedTuple

from sporeling.compiler.frontend.reach import Reach, is_used
from sporeling.compiler.state import ABSENT, CACHES, Changes, Snapshot, contents, differences


class Slot(NamedTuple):
    """One variable, attribute or item."""

    snapshot: Snapshot
    key: Any

    @property
    def place(self) -> tuple[int, Any]:
        return id(self.snapshot.holder), self.key

    @property
    def value(self) -> Any:
        holder = self.snapshot.holder
        return (holder if type(holder) is dict else contents(holder)).get(self.key, ABSENT)

    def __str__(self) -> str:
        name = self.snapshot.name
        if self.snapshot.keys is None:
            return name
        return f"{name}.{self.key}" if name else str(self.key)


class Guards:
    """Cells announce their changes, so only the little that remains is compared on each call.

    The `free` slots are arguments of the graph. The `written` holders are compared whoever owns them.
    """

    def __init__(self, reach: Reach, free: Iterable[Slot] = (), written: Collection[Snapshot] = ()) -> None:
        self._names, self._follows_all = reach.names, reach.follows_all
        self._free = {slot.place for slot in free}
        self._count = Changes.count
        self._announced: defaultdict[int, list[Snapshot]] = defaultdict(list)
        self._polled: list[Snapshot] = []
        for snapshot in reach.snapshots.values():
            if snapshot.keys is not None and snapshot.owner is None:  # keep no unnamed value alive
                snapshot.saved = {key: x if key in snapshot.keys else None for key, x in snapshot.saved.items()}
            polled = snapshot.owner is None or snapshot in written
            (self._polled if polled else self._announced[id(snapshot.owner)]).append(snapshot)
        self._flatten()

    def _flatten(self) -> None:
        """List what to compare, so that a call that finds nothing changed does little."""
        self._items: list[tuple[Any, Any, Any]] = []
        self._cells: list[tuple[CellType, Any]] = []
        self._sizes: list[tuple[Any, int]] = []
        self._others: list[Snapshot] = []
        for snapshot in self._polled:
            holder, saved = snapshot.holder, snapshot.saved
            keys = [key for key in saved if snapshot.keys is None or key in snapshot.keys]
            keys = [key for key in keys if (id(holder), key) not in self._free]
            if type(holder) is CellType and saved:
                self._cells += [(holder, saved[key]) for key in keys]
            elif type(holder) in (dict, list) or isinstance(holder, type):
                view = vars(holder) if isinstance(holder, type) else holder
                self._items += [(view, key, saved[key]) for key in keys]
                self._sizes.append((view, len(view)))
            else:
                self._others.append(snapshot)

    def _are_identical(self) -> bool:
        for holder, size in self._sizes:
            if len(holder) != size:
                return False
        for holder, key, value in self._items:
            if holder[key] is not value:
                return False
        return not self._cells or all(cell.cell_contents is value for cell, value in self._cells)

    def hold(self) -> bool:
        if self._count != Changes.count:
            count, missed = Changes.count, Changes.count - self._count
            owners = set(list(Changes.owners)[-missed:]) if missed <= len(Changes.owners) else self._announced
            if any(self._changed(x for owner in owners for x in self._announced.get(owner, ()))):
                return False
            self._count = count
        try:
            if self._are_identical():
                return not self._others or not any(self._changed(self._others))
        except (LookupError, ValueError):
            pass
        if any(self._changed(self._polled)):
            return False
        self._sizes = [(holder, len(holder)) for holder, _ in self._sizes]  # what came or went does not matter
        return True

    def changed(self) -> list[Slot]:
        return list(self._changed(itertools.chain(self._polled, *self._announced.values())))

    def _changed(self, snapshots: Iterable[Snapshot]) -> Iterator[Slot]:
        for snapshot in snapshots:
            for key, value in differences(snapshot.saved, contents(snapshot.holder)).items():
                if (id(snapshot.holder), key) not in self._free and self._matters(snapshot, key, value):
                    yield Slot(snapshot, key)

    def _matters(self, snapshot: Snapshot, key: Any, value: Any) -> bool:
        if snapshot.keys is not None and key == CACHES:
            return False
        if snapshot.keys is None or key in snapshot.keys:
            return True
        if key in snapshot.saved or snapshot.writable is not None:
            return snapshot.owner is not None and is_used(snapshot.owner, key, value)
        return self._follows_all or key in self._names or is_used(snapshot.owner, key, value)

    def __len__(self) -> int:
        return len(self._polled) + sum(map(len, self._announced.values()))
