"""ops.Custom: an operator that is a Python function on arrays, or a function in a shared library."""

from __future__ import annotations

import ctypes
import functools
import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sporeling.ir import Abstract, Array, DType, UnknownValue, items
from sporeling.primitives.custom import Foreign
from sporeling.tensor import Buffer, Tensor, active, composite, node_of, tensor_of
from sporeling.transforms.custom import call_with_bprop

Types = tuple[Abstract, ...]


class Custom:
    """`func` is a function on NumPy arrays ("pyfunc"), or "library.so:name" ("aot"). It must have no effects.

    `out_shape` and `out_dtype` are values, or functions of the inputs' shapes and dtypes; lists of them mean several
    outputs, and None means "as the first input". `bprop(*inputs, out, dout)` returns the inputs' gradients.
    """

    def __init__(
        self,
        func: Callable[..., Any] | str,
        out_shape: Any = None,
        out_dtype: Any = None,
        func_type: str = "pyfunc",
        bprop: Callable[..., Any] | None = None,
        reg_info: None = None,
    ) -> None:
        if func_type not in ("pyfunc", "aot"):
            raise ValueError(f"For 'Custom', 'func_type' must be 'pyfunc' or 'aot', but got {func_type!r}.")
        if reg_info is not None:
            raise ValueError("For 'Custom', 'reg_info' is not supported: tensors are passed as they are, contiguous.")
        if func_type == "aot":
            _native(func)
        elif not callable(func):
            raise TypeError(f"For 'Custom' of type 'pyfunc', 'func' must be a function, but got {func!r}.")
        self.func, self.out_shape, self.out_dtype, self.func_type, self.bprop = (
            func, out_shape, out_dtype, func_type, bprop,
        )  # fmt: skip

    def __call__(self, *inputs: Tensor) -> Any:
        if self.bprop is None:
            return self._forward(*inputs)
        return call_with_bprop("Custom", self._forward, self.bprop, inputs, {})

    def _forward(self, *inputs: Tensor) -> Any:
        for x in inputs:
            if not isinstance(x, Tensor):
                raise TypeError(f"For 'Custom', the inputs must be Tensors, but got {type(x).__name__}.")
        types, is_single = self._infer(inputs)
        run = functools.partial(_call_native if self.func_type == "aot" else _call_python, self.func, types)
        if active.tape.is_staging:
            results = _foreign(run, types, inputs)
        else:  # at once, so that what the function raises comes from this line
            results = [Tensor._holding(Buffer.copy_of(x)) for x in run(*(x._array() for x in inputs))]
            if active.tape.differentiating and self.bprop is None:  # a gradient through it must fail, not be zero
                results = _foreign(_leading(len(results)), types, (*results, *inputs))
        return results[0] if is_single else tuple(results)

    def _infer(self, inputs: Sequence[Tensor]) -> tuple[Types, bool]:
        if not all(x._type.is_static for x in inputs):
            raise UnknownValue("'Custom' needs to know the shapes of its inputs.")
        shapes = _inferred("out_shape", self.out_shape, [list(x.shape) for x in inputs])
        kinds = _inferred("out_dtype", self.out_dtype, [x.dtype for x in inputs])
        is_single = not isinstance(kinds, tuple | list)
        shapes, kinds = ([shapes], [kinds]) if is_single else (shapes, kinds)
        if len(shapes) != len(kinds) or not all(map(_is_type, shapes, kinds)):
            raise TypeError(f"For 'Custom', each output needs a shape and a dtype, but got {shapes} and {kinds}.")
        return tuple(Abstract(tuple(map(int, x)), kind) for x, kind in zip(shapes, kinds, strict=True)), is_single


def _inferred(name: str, rule: Any, of_inputs: list[Any]) -> Any:
    if rule is None and not of_inputs:
        raise ValueError(f"For 'Custom' with no inputs, '{name}' must be given.")
    return of_inputs[0] if rule is None else rule(*of_inputs) if callable(rule) else rule


def _is_type(shape: Any, dtype: Any) -> bool:
    is_shape = isinstance(shape, tuple | list) and all(isinstance(n, int | np.integer) and n >= 0 for n in shape)
    return is_shape and isinstance(dtype, DType)


@composite
def _foreign(function: Callable[..., Any], types: Types, inputs: Sequence[Tensor]) -> list[Tensor]:
    return list(map(tensor_of, items(Foreign(function, tuple(types))(*map(node_of, inputs)))))


@functools.cache
def _leading(count: int) -> Callable[..., tuple[Array, ...]]:
    return lambda *arrays: arrays[:count]


def _call_python(function: Any, types: Types, *arrays: Array) -> tuple[Array, ...]:
    given = function(*(array.copy() for array in arrays))  # copies, since it may write to them or keep them
    results = [np.asarray(x) for x in (given if isinstance(given, tuple) else (given,))]
    if (shapes := [x.shape for x in results]) != (declared := [type.shape for type in types]):
        raise ValueError(f"For 'Custom', 'out_shape' says {declared}, but the function returned {shapes}.")
    return tuple(x.astype(type.dtype.numpy) for x, type in zip(results, types, strict=True))


@functools.cache
def _native(func: Any) -> Any:
    path, _, name = func.rpartition(":") if isinstance(func, str) else ("", "", "")
    if not path or not name:
        raise TypeError(f"For 'Custom' of type 'aot', 'func' must be like 'library.so:function', but got {func!r}.")
    try:
        return getattr(ctypes.CDLL(os.path.abspath(path)), name)
    except (OSError, AttributeError) as error:
        raise ValueError(f"For 'Custom', '{func}' is not a function in a compiled shared library: {error}") from None


def _call_native(func: Any, types: Types, *arrays: Array) -> tuple[Array, ...]:
    """int f(int count, void **data, int *ndims, int64_t **shapes, const char **dtypes, void *stream, void *extra)"""
    results = tuple(np.zeros(type.shape, type.dtype.numpy) for type in types)
    every = [*(array.copy() for array in arrays), *results]
    shapes = [np.array(x.shape, np.int64) for x in every]
    code = _native(func)(
        len(every),
        (ctypes.c_void_p * len(every))(*(x.ctypes.data for x in every)),
        (ctypes.c_int * len(every))(*(x.ndim for x in every)),
        (ctypes.c_void_p * len(every))(*(shape.ctypes.data for shape in shapes)),
        (ctypes.c_char_p * len(every))(*(x.dtype.name.encode() for x in every)),
        None,
        None,
    )
    if code:
        raise RuntimeError(f"For 'Custom', '{func}' returned the error code {code}.")
    return results
