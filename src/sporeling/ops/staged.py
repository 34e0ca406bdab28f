"""Operators that act while a function is compiled. Python itself does that here, so they are plain functions."""

from __future__ import annotations

import functools
import io
import itertools
import numbers
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from sporeling.compiler.dumps import write
from sporeling.compiler.frontend import control
from sporeling.compiler.frontend.hooks import effect, ranger, staged_print
from sporeling.ir import DType, dtypes
from sporeling.tensor import Tensor

__all__ = [
    "Assert", "Depend", "ForiLoop", "HyperMap", "Map", "MultitypeFuncGraph", "Partial", "Print", "Scan", "TensorDump",
    "WhileLoop", "add_flags", "constexpr", "depend", "hyper_map", "partial", "print_", "tensordump",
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


def add_flags(fn: Function | None = None, **flags: bool) -> Any:
    """Hints on how to compile a function. None of them changes its result."""
    return fn or (lambda function: function)


def print_(*input_x: Any) -> None:
    """Print each argument on a line of its own, in compiled code too."""
    for value in input_x:
        staged_print(value)


class Print:
    __call__ = staticmethod(print_)


_dumps = itertools.count()


def _save(file_name: str, tensor: Tensor) -> None:
    path = Path(f"{file_name.removesuffix('.npy')}_{tensor.dtype.name.lower()}_{next(_dumps)}.npy")
    content = io.BytesIO()
    np.save(
        content, tensor._array().astype(dtypes.float32.numpy) if tensor.dtype is dtypes.bfloat16 else tensor._array()
    )
    write(path, content.getvalue())


def tensordump(file_name: str, tensor: Tensor, mode: str = "out") -> None:
    """Save the tensor as `<file_name>_<dtype>_<serial>.npy`, in compiled code too."""
    if not isinstance(file_name, str) or not isinstance(tensor, Tensor):
        got = f"{type(file_name).__name__} and {type(tensor).__name__}"
        raise TypeError(f"For 'TensorDump', the arguments must be a str and a Tensor, but got {got}.")
    if not file_name or mode not in ("in", "out", "all"):  # the modes differ only on several devices
        raise ValueError(
            f"For 'TensorDump', a file name and a mode of 'in', 'out' or 'all' are needed, but got {mode!r}."
        )
    effect("TensorDump", _save, file_name, tensor)


class TensorDump:
    def __init__(self, input_output: str = "out") -> None:
        self.input_output = input_output

    def __call__(self, file: str, input_x: Tensor) -> None:
        tensordump(file, input_x, self.input_output)


class Assert:
    """Raise RuntimeError, showing up to `summarize` elements of each tensor, unless the condition holds."""

    def __init__(self, summarize: int = 3) -> None:
        self.summarize = summarize

    def __call__(self, condition: Tensor | bool, input_data: Sequence[Tensor]) -> None:
        effect("Assert", self._check, condition, tuple(input_data))

    def _check(self, condition: Tensor | bool, data: Sequence[Tensor]) -> None:
        if not condition:
            shown = [x._array().ravel()[: self.summarize].tolist() for x in data]
            raise RuntimeError(f"For 'Assert', the condition is false. The data start with {shown}.")


class WhileLoop:
    """`while cond_func(value): value = loop_func(value)`."""

    def __call__(self, cond_func: Function, loop_func: Function, init_val: Any) -> Any:
        state = [init_val]
        loop = control.Loop(id(getattr(loop_func, "__code__", type(loop_func))), (state, cond_func, loop_func))
        while loop.again(cond_func(state[0])):
            state[0] = loop_func(state[0])
        return state[0]


class ForiLoop:
    """`for i in range(lower, upper): value = loop_func(i, value)`. `unroll` is a hint."""

    def __call__(self, lower: Any, upper: Any, loop_func: Function, init_val: Any, unroll: bool = True) -> Any:
        state = [init_val]
        site = id(getattr(loop_func, "__code__", type(loop_func)))
        loop = control.Each(site, (state, loop_func), ranger(range)(lower, upper), lambda: True, True)
        while loop.advance():
            state[0] = loop_func(loop.take(), state[0])
        return state[0]


class Scan:
    """Carry a value through `carry, y = loop_func(carry, x)` for each x, and return it with the list of each y."""

    def __call__(self, loop_func: Function, init: Any, xs: Any, length: int | None = None, unroll: bool = True) -> Any:
        items = [None] * (length or 0) if xs is None else list(xs)
        if length is not None and len(items) != length:
            raise ValueError(f"For 'Scan', 'length' must be that of 'xs', {len(items)}, but got {length}.")
        ys = []
        for x in items:
            init, y = loop_func(init, x)
            ys.append(y)
        return init, ys
