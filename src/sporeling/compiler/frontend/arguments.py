"""A call's arguments, split into what selects a graph and what is passed to it."""

from __future__ import annotations

import copy
import itertools
import operator
from collections import OrderedDict
from collections.abc import Callable, Container, Hashable, Iterator
from types import MethodType
from typing import Any

from sporeling.compiler.frontend.numbers import dtype_of
from sporeling.ir import DType
from sporeling.tensor import Tensor

_BY_VALUE = (bool, str, bytes, type(None), DType, range)
_ONLY_TENSORS, _type = {Tensor}, operator.attrgetter("_type")
_MAPPINGS = (dict, OrderedDict)


def split(args: tuple[Any, ...], kwargs: dict[str, Any], loose: Container[int]) -> tuple[Hashable, list[Any]]:
    """The key and the leaves of a `Call`. The usual one, on tensors alone, is worth its own path."""
    if not kwargs and _ONLY_TENSORS.issuperset(map(type, args)):
        return (*map(_type, args), None), [*args]
    call = Call(args, kwargs, loose)
    return call.key, call.leaves


class _Identity:
    """An object as a key. This keeps it alive, so that no other can take its id."""

    __slots__ = ("value",)

    def __init__(self, value: object) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and self.value is other.value


def _is_sequence(value: object) -> bool:
    return isinstance(value, tuple | list) and (type(value) in (tuple, list) or not getattr(value, "__dict__", None))


def _is_mapping(value: object) -> bool:
    return type(value) in _MAPPINGS or (isinstance(value, dict) and hasattr(value, "__ms_mutable__"))


def _is_record(value: object) -> bool:
    """A dataclass that holds tensors is data, like a dict. One that holds none is likely to be long-lived."""
    fields = getattr(value, "__dict__", {}).values() if hasattr(type(value), "__dataclass_fields__") else ()
    return any(type(x) is Tensor for x in fields)


class Call:
    """`leaves` are the tensors, and the numbers whose ordinals are `loose`. `key` is all that else matters."""

    __slots__ = ("_loose", "args", "key", "kwargs", "leaves", "numbers", "objects")

    def __init__(self, args: tuple[Any, ...], kwargs: dict[str, Any], loose: Container[int]) -> None:
        self.args, self.kwargs, self._loose = args, kwargs, loose
        self.leaves: list[Any] = []
        self.numbers: list[Any] = []
        self.objects: list[Any] = []  # those that count by identity, and whose state is guarded
        self.key: Hashable = (*map(self._key, args), self._key(kwargs)) if kwargs else (*map(self._key, args), None)

    def _key(self, value: Any) -> Any:
        kind = type(value)
        if kind is Tensor or (isinstance(value, Tensor) and not value.is_weight):
            self.leaves.append(value)
            return value._type
        if kind is int or kind is float:
            self.numbers.append(value)
            if len(self.numbers) - 1 in self._loose and dtype_of(value):
                self.leaves.append(value)
                return kind
            return repr(value)
        if kind in _BY_VALUE:
            return kind, value
        if _is_sequence(value):
            return kind, *map(self._key, value)
        if _is_mapping(value):
            return kind, tuple(map(repr, value)), *map(self._key, value.values())
        if _is_record(value):
            self.objects.append(kind)
            return kind, self._key(vars(value))
        self.objects.append(value)
        if kind is MethodType:
            return _Identity(value.__func__), _Identity(value.__self__)
        return _Identity(value)

    def rebuilt(self, stand_in: Callable[[int], Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The arguments with `stand_in(k)` in place of each leaf."""
        return self._rebuilt((self.args, self.kwargs), map(stand_in, itertools.count()), itertools.count())  # type: ignore[no-any-return]

    def _rebuilt(self, value: Any, leaves: Iterator[Any], ordinals: Iterator[int]) -> Any:
        kind = type(value)
        if kind is int or kind is float:
            return next(leaves) if next(ordinals) in self._loose and dtype_of(value) else value
        if isinstance(value, Tensor):
            return value if value.is_weight else next(leaves)
        if _is_sequence(value):
            items = [self._rebuilt(x, leaves, ordinals) for x in value]
            return tuple.__new__(kind, items) if isinstance(value, tuple) else kind(items)
        if _is_mapping(value):
            return kind({key: self._rebuilt(x, leaves, ordinals) for key, x in value.items()})
        if _is_record(value):
            vars(value := copy.copy(value)).update(self._rebuilt(vars(value), leaves, ordinals))
        return value
