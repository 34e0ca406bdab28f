"""Which dtype an operation on mixed operands is done in. These are MindSpore's rules."""

from __future__ import annotations

import functools

import numpy as np

from sporeling import primitives as p
from sporeling.ir import DType, Node, SymbolicDim, constant, dtypes
from sporeling.tensor.definition import node_of
from sporeling.tensor.tensor import Operand, Tensor, is_recorded

_RANK = {"bool": 0, "uint": 1, "int": 1, "float": 2, "complex": 3}
_NUMBER_DTYPES = {bool: dtypes.bool_, int: dtypes.int64, float: dtypes.float32, complex: dtypes.complex64}
_BY_RANK = list(_NUMBER_DTYPES.values())


def promote_types(a: DType, b: DType) -> DType:
    if a is b:
        return a
    low, high = sorted((a, b), key=lambda dtype: _RANK[dtype.family])
    if _RANK[low.family] < _RANK[high.family]:
        return dtypes.complex128 if low is dtypes.float64 else high
    if {a, b} == {dtypes.float16, dtypes.bfloat16}:
        return dtypes.float32
    if a.family == b.family:
        return max(a, b, key=lambda dtype: dtype.itemsize)
    if dtypes.uint64 in (a, b):
        raise TypeError(f"No integer type holds both {a} and {b}: cast one of them.")
    return dtypes.from_numpy(np.promote_types(a.numpy, b.numpy))


def result_type(*operands: Operand) -> DType:
    """A Python number counts only if it is of a higher family (bool, integer, float, complex) than every tensor."""
    strong, weak = dtypes.bool_, 0
    for x in operands:
        if isinstance(x, Tensor) and not x.is_weak:
            strong = promote_types(strong, x.dtype)
        elif isinstance(x, np.ndarray):
            strong = promote_types(strong, dtypes.from_numpy(x.dtype))
        elif isinstance(x, tuple | list):
            strong = promote_types(strong, result_type(*x) if x else dtypes.float32)
        else:
            weak = max(weak, _RANK[_weak_dtype(x).family])
    return strong if _RANK[strong.family] >= weak else promote_types(strong, _BY_RANK[weak])


def _weak_dtype(x: object) -> DType:
    if isinstance(x, Tensor):
        return x.dtype
    if isinstance(x, SymbolicDim):
        return dtypes.int64
    if (dtype := _NUMBER_DTYPES.get(type(x.item() if isinstance(x, np.generic) else x))) is None:
        raise TypeError(f"The operand must be a Tensor or a number, but got {type(x).__name__}.")
    return dtype


def as_node(x: Operand, dtype: DType) -> Node:
    if isinstance(x, Tensor):
        return p.cast(node_of(x), dtype)
    if isinstance(x, SymbolicDim):
        return p.dim_value(x, dtype)
    if isinstance(x, tuple | list) and is_recorded(x):
        return p.Concat(0)(*[p.reshape(part, (1, *part.shape)) for part in (as_node(item, dtype) for item in x)])
    if not isinstance(x, int | float | complex | tuple | list | np.ndarray | np.generic):
        _weak_dtype(x)
    return constant(x, dtype)


def promoted(*operands: Operand, inexact: bool = False) -> list[Node]:
    """The operands as nodes of their common dtype. With `inexact`, integers and bools become float32."""
    dtype = result_type(*operands)
    dtype = dtypes.float32 if inexact and not dtype.is_inexact else dtype
    return list(map(functools.partial(as_node, dtype=dtype), operands))
