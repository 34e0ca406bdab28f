"""Checking and normalising the arguments that many operators share. `caller` is the operator that an error names."""

from __future__ import annotations

import operator
from collections.abc import Collection, Sequence
from typing import Any, TypeVar

import ml_dtypes
import numpy as np

from sporeling.ir import Dim, DType, Shape, SymbolicDim, dtypes
from sporeling.tensor import Tensor

Axes = int | Sequence[int] | None
Size = Any  # a dimension, or a sequence of them
_T = TypeVar("_T")

_PYTHON_TYPES = {bool: dtypes.bool_, int: dtypes.int64, float: dtypes.float64, complex: dtypes.complex128}


def require(caller: str, condition: object, need: str, got: object, error: type[Exception] = ValueError) -> None:
    if not condition:
        raise error(f"For '{caller}', {need}, but got {got}.")


def tensor_argument(caller: str, x: Any) -> Tensor:
    require(caller, isinstance(x, Tensor), "the input must be a Tensor", type(x).__name__, TypeError)
    return x  # type: ignore[no-any-return]


def tensor_arguments(caller: str, xs: Any) -> list[Tensor]:
    require(caller, isinstance(xs, tuple | list), "the input must be a tuple or list", type(xs).__name__, TypeError)
    require(caller, xs, "at least one tensor is needed", "none")
    return [tensor_argument(caller, x) for x in xs]


def integer(caller: str, name: str, value: Any) -> Dim:
    if isinstance(value, SymbolicDim):
        return value
    is_integer = hasattr(value, "__index__") and not isinstance(value, bool)
    require(caller, is_integer, f"'{name}' must be an integer", repr(value), TypeError)
    return operator.index(value)


def one_of(caller: str, name: str, value: _T, choices: Collection[_T]) -> _T:
    require(caller, value in choices, f"'{name}' must be one of {list(choices)}", repr(value))
    return value


def axis_index(caller: str, axis: Any, ndim: int) -> int:
    """A non-negative axis. A 0-d tensor counts as having one."""
    axis, rank = integer(caller, "axis", axis), max(ndim, 1)
    require(caller, -rank <= axis < rank, f"the axis must be in [{-rank}, {rank})", axis)
    return int(axis % rank)


def axis_list(caller: str, axes: Any, ndim: int) -> list[int]:
    """Distinct non-negative axes, in the order given."""
    found = [axis_index(caller, axis, ndim) for axis in as_tuple(axes)]
    require(caller, len(set(found)) == len(found), "no axis may be repeated", axes)
    return found


def reduced_axes(caller: str, axes: Any, ndim: int) -> tuple[int, ...]:
    """Sorted axes, where None and () mean all of them."""
    found = [] if axes is None else axis_list(caller, axes, ndim)
    return tuple(sorted(found)) if found and ndim else tuple(range(ndim))


def as_tuple(value: Any) -> tuple[Any, ...]:
    if isinstance(value, Tensor | np.ndarray) and value.ndim == 1:
        return tuple(value.tolist())
    return tuple(value) if isinstance(value, tuple | list | range) else (value,)


def spread(values: tuple[Any, ...]) -> Any:
    """The sequence in `f(*values)`, whether it was given as `f(1, 2)` or as `f((1, 2))`."""
    return values[0] if len(values) == 1 else values


def shape_argument(caller: str, size: Any) -> Shape:
    shape = tuple(integer(caller, "shape", n) for n in as_tuple(size))
    require(caller, not any(isinstance(n, int) and n < 0 for n in shape), "no size may be negative", shape)
    return shape


def dtype_argument(caller: str, dtype: Any, default: DType | None = None) -> DType:
    """A dtype, from ours, NumPy's, a Python type or a name."""
    if dtype is None and default is not None:
        return default
    if isinstance(dtype, DType):
        return dtype
    require(caller, dtype is not None and not isinstance(dtype, Tensor), "a dtype is needed", dtype, TypeError)
    dtype = {"int": int, "float": float}.get(dtype, dtype)
    return _PYTHON_TYPES.get(dtype) or dtypes.from_numpy(dtype.lower() if isinstance(dtype, str) else dtype)


def limits(dtype: DType) -> tuple[Any, Any]:
    """The least and the greatest finite number."""
    if dtype.is_inexact:
        return float(float_info(dtype).min), float(float_info(dtype).max)
    return (False, True) if dtype is dtypes.bool_ else (np.iinfo(dtype.numpy).min, np.iinfo(dtype.numpy).max)


def float_info(dtype: DType) -> Any:
    return ml_dtypes.finfo(dtype.numpy)  # type: ignore[no-untyped-call]
