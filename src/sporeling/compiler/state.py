"""Python's mutable state, seen alike whatever holds it, so that it can be saved, compared and put back."""

from __future__ import annotations

import contextlib
from collections import deque
from collections.abc import Callable, Iterable
from types import CellType, MemberDescriptorType
from typing import Any, ClassVar

import numpy as np

from sporeling.ir import UnknownValue

Contents = dict[Any, Any]
CONTAINERS = (dict, list, set, deque, bytearray, np.ndarray)
ATOMS = (int, float, complex, str, bytes, range, np.generic)
ABSENT: Any = object()
CACHES = "_sporeling_graphs"  # the attribute under which an object keeps the graphs of its methods


class Unstageable(UnknownValue):
    """The function does something that a graph cannot."""


class Sealed:
    """An object of the compiler's own. Its insides are no state of the user's program."""

    def parts(self) -> Iterable[Any]:
        """What user code can get at through it."""
        return ()


class Tracked:
    """An object that calls `note_change` before it changes, so that nobody has to look at it in between."""


class Changes:
    count = 0
    owners: ClassVar[deque[int]] = deque(maxlen=256)  # the ids of the latest
    listener: Callable[[object], None] | None = None


def note_change(owner: object, name: str) -> None:
    """Tell compiled code that an attribute of a Cell or Parameter, or something that it holds, is about to change."""
    Changes.owners.append(id(owner))
    Changes.count += 1
    if Changes.listener:
        Changes.listener(owner)


def same(a: Any, b: Any) -> bool:
    """Whether no program could tell the two apart. 1, 1.0 and True differ, and so do 0.0 and -0.0."""
    if a is b or type(a) is not type(b):
        return a is b
    if isinstance(a, tuple):
        return len(a) == len(b) and all(map(same, a, b))
    return isinstance(a, ATOMS) and bool(a == b if isinstance(a, int | str | bytes) else repr(a) == repr(b))


def slots_of(kind: type) -> list[str]:
    bases = [base for base in kind.__mro__ if "__slots__" in vars(base)]
    return [name for base in bases for name, x in vars(base).items() if isinstance(x, MemberDescriptorType)]


def contents(holder: Any) -> Contents:
    """A shallow copy of a container, a closure cell, a class or an object with slots."""
    match holder:
        case dict():
            return dict(holder.items())
        case CellType():
            try:
                return {"cell_contents": holder.cell_contents}
            except ValueError:
                return {}
        case list() | deque():
            return dict(enumerate(holder))
        case set():
            return dict.fromkeys(holder)
        case np.ndarray() | bytearray():
            return {"bytes": holder.tobytes() if isinstance(holder, np.ndarray) else bytes(holder)}
        case type():
            return dict(vars(holder))
    return {name: x for name in slots_of(type(holder)) if (x := getattr(holder, name, ABSENT)) is not ABSENT}


def differences(old: Contents, new: Contents) -> Contents:
    """What to `apply` to a holder of `old` to get `new`."""
    changed = {key: value for key, value in new.items() if old.get(key, ABSENT) is not value}
    changed = {key: value for key, value in changed.items() if not same(old.get(key, ABSENT), value)}
    return changed | {key: ABSENT for key in old if key not in new}


def apply(holder: Any, changes: Contents) -> None:
    """Store the values under their keys. ABSENT removes one."""
    match holder:
        case list() | deque():
            items = [x for x in (contents(holder) | changes).values() if x is not ABSENT]
            holder.clear()
            holder.extend(items)
        case np.ndarray():
            holder[...] = np.frombuffer(changes["bytes"], holder.dtype).reshape(holder.shape)
        case bytearray():
            holder[:] = changes["bytes"]
        case _:
            for key, value in changes.items():
                _store(holder, key, value)


def _store(holder: Any, key: Any, value: Any) -> None:
    base: Any = type if isinstance(holder, type) else object
    if isinstance(holder, set):
        (holder.discard if value is ABSENT else holder.add)(key)
    elif isinstance(holder, dict):
        if value is ABSENT:
            holder.pop(key, None)
        else:
            holder[key] = value
    elif value is ABSENT:
        with contextlib.suppress(AttributeError):
            base.__delattr__(holder, key)
    else:
        base.__setattr__(holder, key, value)


class Snapshot:
    """A holder and what it held."""

    __slots__ = ("holder", "keys", "name", "owner", "saved", "was_reordered", "writable")

    def __init__(self, holder: Any, name: str = "", owner: object = None, keys: set[Any] | None = None) -> None:
        self.holder, self.saved, self.name = holder, contents(holder), name
        self.owner = owner  # who announces its changes, if anyone
        self.keys = keys  # of a namespace, those that the code can name
        self.writable: set[str] | None = None  # of a module: other changes are those of other threads
        self.was_reordered = False  # which `apply` could not repeat

    def restore(self) -> Contents:
        """Put the saved contents back, and return the changes that this undid."""
        now = contents(self.holder)
        if self.writable is not None:
            changes = {key: x for key, x in differences(self.saved, now).items() if key in self.writable}
            apply(self.holder, {key: self.saved.get(key, ABSENT) for key in changes})
            return changes
        if changes := differences(self.saved, now):
            apply(self.holder, differences(now, self.saved))
        if isinstance(self.holder, dict):
            in_order = [key for key in self.saved if key in now] + [key for key in now if key not in self.saved]
            self.was_reordered = self.keys is None and in_order != list(now)
            if list(self.holder) != list(self.saved):
                for key in self.saved:
                    self.holder[key] = self.holder.pop(key)
        return changes
