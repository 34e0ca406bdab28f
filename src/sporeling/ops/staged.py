"""Operators that act while a function is compiled. Python itself does that here, so they are plain functions."""

from __future__ import annotations

import functools
import numbers
from collections.abc import Callable
from typing import Any, TypeVar

from sporeling.ir import DType
from sporeling.tensor import Tensor

__all__ = [
    "Depend", "HyperMap", "Map", "MultitypeFuncGraph", "Partial", "constexpr", "depend", "hyper_map", "partial",
]  # fmt: skip

Function = Callable[..., Any]
_T = TypeVar("_T")

_KINDS: dict[str, type | tuple[type, ...]] = {
    "Tensor": Tensor, "Number": numbers.Number, "Bool": bool, "Int": int, "Float": float, "String": str,
    "Tuple": tuple, "List": list, "Dictionary": dict, "Slice": slice, "None": type(None), "Ellipsis": type(...),
    "TypeType": DType,
}  # fmt: skip
_ABSENT_KINDS = ("RowTensor", "COOTensor", "CSRTensor", "SparseTensor", "MapTensor")  # registered, and told by name


def constexpr(
    fn: Function | None = None,
    get_instance: bool = True,
    name: str | None = None,
    reuse_result: bool = True,
    check: bool = True,
) -> Any:
    """Mark a function of constants. Every such function runs while its caller is compiled, marked or not."""

    def mark(function: Function) -> Function:
        return function if get_instance else lambda: function

    return mark if fn is None else mark(fn)


def depend(value: _T, expr: object) -> _T:
    """`value`, after the effects of `expr`. Effects always keep the order of the source."""
    return value


def partial(function: Function, *args: Any, **kwargs: Any) -> Function:
    """`function` with its first arguments given."""
    return functools.partial(function, *args, **kwargs)


class Depend:
    __call__ = staticmethod(depend)


class Partial:
    __call__ = staticmethod(partial)


def _is_of_kind(value: object, kind: str) -> bool:
    if isinstance(value, Tensor) and value.is_weak:
        value = value.dtype.numpy.type(0).item()
    if kind == "Function":
        return callable(value)
    return isinstance(value, _KINDS[kind]) if kind in _KINDS else type(value).__name__ == kind


class MultitypeFuncGraph:
    """A function with one body for each list of argument types."""

    def __init__(self, name: str, read_value: bool = False) -> None:
        self.name = name
        self.entries: list[tuple[tuple[str, ...], Function]] = []

    def register(self, *type_names: str) -> Callable[[Function], Function]:
        for kind in type_names:
            if kind not in (*_KINDS, *_ABSENT_KINDS, "Function"):
                raise TypeError(f"For 'MultitypeFuncGraph', a type must be one of {list(_KINDS)}, but got {kind!r}.")

        def add(function: Function) -> Function:
            self.entries.append((type_names, function))
            return function

        return add

    def __call__(self, *args: Any) -> Any:
        fitting = [x for x in self.entries if len(x[0]) == len(args) and all(map(_is_of_kind, args, x[0]))]
        if not fitting and len(self.entries) != 1:
            known, got = [kinds for kinds, _ in self.entries], tuple(type(x).__name__ for x in args)
            raise ValueError(f"For '{self.name}', the arguments must have one of the types {known}, but got {got}.")
        # A Bool is also a Number, so the narrower body wins.
        return min(fitting or self.entries, key=lambda entry: entry[0].count("Number"))[1](*args)


class Map:
    """Apply a function to the corresponding items of sequences."""

    def __init__(self, ops: Function | None = None, reverse: bool = False) -> None:
        self.ops, self.reverse = ops, reverse

    def __call__(self, *args: Any) -> Any:
        return self._apply(args[0], args[1:]) if self.ops is None else self._apply(self.ops, args)

    def _apply(self, function: Function, args: tuple[Any, ...]) -> Any:
        return self._each(function, args)

    def _each(self, function: Function, args: tuple[Any, ...]) -> Any:
        name = type(self).__name__
        if not args or not all(isinstance(x, tuple | list) for x in args):
            got = [type(x).__name__ for x in args]
            raise TypeError(f"For '{name}', the arguments must all be tuples or lists, but got {got}.")
        if len(set(map(len, args))) > 1:
            raise ValueError(f"For '{name}', the sequences must have one length, but got {list(map(len, args))}.")
        step = -1 if self.reverse else 1
        results = [function(*row) for row in list(zip(*args, strict=True))[::step]][::step]
        return results if isinstance(args[0], list) else tuple(results)


class HyperMap(Map):
    """Like `Map`, but it descends into nested sequences and dicts."""

    def _apply(self, function: Function, args: tuple[Any, ...]) -> Any:
        if args and isinstance(args[0], dict):
            return {key: self._apply(function, tuple(x[key] for x in args)) for key in args[0]}
        if args and isinstance(args[0], tuple | list):
            return self._each(lambda *row: self._apply(function, row), args)
        return function(*args)


hyper_map = HyperMap()
