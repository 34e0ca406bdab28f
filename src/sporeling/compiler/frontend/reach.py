"""The symbol_resolve stage: all that a function can get at, found by following the names in its code.

This errs towards too much. What it finds is guarded, is put back after staging, and, if it is a function of the
user's, is normalised.
"""

from __future__ import annotations

import dis
import enum
import functools
import os
import sys
from collections import defaultdict
from collections.abc import Container, Iterator
from types import BuiltinMethodType, CellType, CodeType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any

import numpy as np

from sporeling.compiler.frontend.source import nested_codes
from sporeling.compiler.state import ATOMS, CONTAINERS, Sealed, Snapshot, Tracked, Unstageable, slots_of
from sporeling.ir import DType, Node, SymbolicDim
from sporeling.tensor import Buffer, Tensor

_LIBRARIES = {"sporeling", "mindspore", "numpy", "scipy", "ml_dtypes", "_pytest", *sys.stdlib_module_names}
_STATELESS = (*ATOMS, type(None), DType, SymbolicDim, Node, Buffer, np.dtype, np.ufunc, enum.Enum, CodeType)
_ANY_NAME = {
    "getattr",
    "hasattr",
    "setattr",
    "vars",
    "__dict__",
    "attrgetter",
    "methodcaller",
    "asdict",
    "astuple",
    "deepcopy",
}
_MAKERS = {"__init__", "__new__", "__post_init__"}
_WRAPPED: dict[type, tuple[str, ...]] = {
    MethodType: ("__func__", "__self__"),
    BuiltinMethodType: ("__self__",),
    functools.partial: ("func", "args", "keywords"),
    functools.cached_property: ("func",),
    property: ("fget", "fset", "fdel"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    slice: ("start", "stop", "step"),
}
_MOST_FUNCTIONS = 5000
_MOST_ITEMS, _MOST_BYTES = 100_000, 16 << 20  # what is still worth comparing on every call


def is_users(module: object) -> bool:
    return str(module).partition(".")[0] not in _LIBRARIES


def is_users_function(function: object) -> bool:
    return isinstance(function, FunctionType) and is_users(function.__globals__.get("__name__"))


@functools.lru_cache(4096)
def names_in(code: CodeType) -> frozenset[str]:
    return frozenset(name for part in nested_codes(code) for name in part.co_names)


@functools.lru_cache(1024)
def inherited_names(kind: type) -> frozenset[str]:
    """The attributes that our own base classes of this class may use."""
    members = [x for base in kind.__mro__ if base.__module__.startswith("sporeling") for x in vars(base).values()]
    functions = [getattr(x, "fget", x) for x in members]
    return frozenset().union(*(names_in(x.__code__) for x in functions if isinstance(x, FunctionType)))


def _has_instruction(code: CodeType, name: str) -> bool:
    return any(dis.opmap[name] in part.co_code[::2] for part in nested_codes(code))


def _is_special(name: str) -> bool:
    return name.startswith("__") and name.endswith("__")


class Reach:
    """Snapshots of everything that can be reached from the roots, short of what is `known`.

    With `by_name`, an attribute is followed only once some function that was found mentions its name.
    """

    def __init__(self, by_name: bool, known: Container[int] = ()) -> None:
        self.seen: dict[int, Any] = {}
        self.snapshots: dict[int, Snapshot] = {}
        self.functions: list[FunctionType] = []
        self.labels: dict[int, str] = {}  # the attribute that a Cell was found under
        self.names: set[str] = set()
        self.follows_all, self._by_name, self._known = not by_name, by_name, known
        self._waiting: defaultdict[str, list[Snapshot]] = defaultdict(list)
        self._pending: list[tuple[Any, object, str]] = []  # a value, who announces its changes, and its name
        self._classes: set[type] = set()

    def add(self, *roots: Any) -> None:
        self._pending += [(root, None, "") for root in roots]
        while self._pending:
            value, owner, name = self._pending.pop()
            if isinstance(value, _STATELESS) or id(value) in self._known:
                continue
            if id(value) not in self.seen:
                self.seen[id(value)] = value
                self._visit(value, owner, name)
            elif owner is None and (shared := self.snapshots.get(id(value))) and shared.keys is None and shared.owner:
                shared.owner = None  # user code can change it too
                self._pending += [(x, None, name) for x in shared.saved.values()]

    def _visit(self, value: Any, owner: object, name: str) -> None:
        kind = type(value)
        if isinstance(value, Sealed):
            self._pending += [(x, None, name) for x in value.parts()]
        elif kind in _WRAPPED:
            self._pending += [(getattr(value, field), owner, name) for field in _WRAPPED[kind]]
        elif kind is CellType:
            snapshot = self.snapshots[id(value)] = Snapshot(value, name, owner)
            self._pending += [(x, owner, name) for x in snapshot.saved.values() if name != "__class__"]
        elif kind is FunctionType:
            self._visit_function(value)
        elif isinstance(value, ModuleType):
            if self._by_name and is_users(value.__name__):
                self._namespace(vars(value), value.__name__, None, ()).writable = self.names
        elif isinstance(value, type):
            self._visit_class(value, _MAKERS)
        elif isinstance(value, Iterator):
            raise Unstageable(f"'{name}' is an iterator, which cannot be wound back.")
        else:
            if isinstance(value, tuple | frozenset | MappingProxyType):
                self._pending += [(x, owner, name) for x in (value.values() if kind is MappingProxyType else value)]  # type: ignore[union-attr]
            elif isinstance(value, CONTAINERS):
                self._visit_container(value, owner, name)
            if kind.__module__ != "builtins":
                self._visit_object(value, owner, name)

    def _visit_container(self, value: Any, owner: object, name: str) -> None:
        if value.nbytes > _MOST_BYTES if isinstance(value, np.ndarray) else len(value) > _MOST_ITEMS:
            raise Unstageable(f"'{name}' is too large to be checked for changes on every call.")
        snapshot = self.snapshots[id(value)] = Snapshot(value, name, owner)
        self._pending += [(x, owner, name) for pair in snapshot.saved.items() for x in pair]

    def _visit_function(self, function: FunctionType) -> None:
        code, is_user = function.__code__, is_users_function(function)
        cells = zip(code.co_freevars, function.__closure__ or (), strict=True)
        self._pending += [(cell, None if is_user else function, name) for name, cell in cells]
        if not is_user:
            return
        self._pending += [(x, None, "a default") for x in (function.__defaults__, function.__kwdefaults__)]
        if vars(function):
            self._namespace(vars(function), function.__name__, None, ())
        if self._by_name:
            self.functions.append(function)
            if len(self.functions) > _MOST_FUNCTIONS:
                raise Unstageable(f"The function can get at more than {_MOST_FUNCTIONS} others.")
            names = names_in(code)
            scope = self._namespace(function.__globals__, "", None, None)
            scope.writable = self.names
            for name in names:
                self._follow(scope, name)
            if _has_instruction(code, "IMPORT_NAME"):
                self._pending += [(sys.modules.get(name), None, name) for name in names]
            if "environ" in names:
                self._pending.append((vars(os.environ)["_data"], None, "os.environ"))
            self._learn(names | {"getattr"} if _has_instruction(code, "MATCH_CLASS") else names)

    def _learn(self, names: frozenset[str]) -> None:
        self.follows_all |= not names.isdisjoint(_ANY_NAME)
        self.names |= names
        for name in list(self._waiting) if self.follows_all else names:
            for snapshot in self._waiting.pop(name, ()):
                self._follow(snapshot, name)

    def _visit_class(self, kind: type, also: Container[str] = ()) -> None:
        inherited = inherited_names(kind)
        for base in kind.__mro__:
            if is_users(base.__module__):
                methods = [x for x, member in vars(base).items() if _is_special(x) and callable(member)]
                used = [x for x in vars(base) if x in also or (x not in _MAKERS and (x in inherited or x in methods))]
                self._namespace(base, base.__name__, None, used)

    def _visit_object(self, value: Any, owner: object, name: str) -> None:
        kind = type(value)
        if kind not in self._classes:
            self._classes.add(kind)
            self._visit_class(kind)
        is_ours = kind.__module__.startswith("sporeling")
        members = getattr(value, "__dict__", None)
        if isinstance(value, Tensor):
            if self._by_name and value.is_weight:
                self._namespace(vars(value), name, value, ["_requires_grad", "_hooks"])
            return
        if isinstance(value, Tracked):
            self.labels[id(value)] = name
        if type(members) is dict:
            owner = value if isinstance(value, Tracked) else owner if is_ours else None
            used = [key for key, x in members.items() if is_ours or is_used(value, key, x)]
            snapshot = self._namespace(members, name, owner, ())
            for key in used:
                self._follow(snapshot, key, owner if key.startswith("_") else None)  # anyone may edit a public list
        if not is_ours and slots_of(kind) and id(value) not in self.snapshots:
            self._namespace(value, name, None, ())

    def _namespace(self, holder: Any, name: str, owner: object, used: Any) -> Snapshot:
        """`used` are the keys to follow at once. If it is None, as for globals, attributes' names do not count."""
        if (snapshot := self.snapshots.get(id(holder))) is None:
            snapshot = self.snapshots[id(holder)] = Snapshot(holder, name, owner, set())
        for key in () if used is None else snapshot.saved:
            if key in used or (not _is_special(key) and (self.follows_all or key in self.names)):
                self._follow(snapshot, key)
            elif not _is_special(key):
                self._waiting[key].append(snapshot)
        return snapshot

    def _follow(self, snapshot: Snapshot, key: str, owner: object = None) -> None:
        if snapshot.keys is not None:
            snapshot.keys.add(key)
        self._pending.append((snapshot.saved.get(key), owner, key))


def is_used(owner: object, key: str, value: object) -> bool:
    """Whether our own code may use this attribute, even if no code of the user's names it."""
    kind: Any = type(owner)
    return key in inherited_names(kind) or (isinstance(owner, Tracked) and isinstance(value, Tracked | Tensor))
