"""The dtype namespace, `mindspore.dtype`."""

from __future__ import annotations

import builtins
from typing import Any

import numpy as np

from sporeling.ir import DType, dtypes
from sporeling.ir.dtypes import (
    bfloat16,
    bool_,
    complex64,
    complex128,
    float16,
    float32,
    float64,
    int8,
    int16,
    int32,
    int64,
    uint8,
    uint16,
    uint32,
    uint64,
)
from sporeling.tensor import Tensor

__all__ = [
    "Int", "TensorType", "Type", "bfloat16", "bool_", "byte", "cdouble", "cfloat", "complex64", "complex128", "double",
    "dtype_to_nptype", "dtype_to_pytype", "float16", "float32", "float64", "float_", "get_py_obj_dtype", "half", "int8",
    "int16", "int32", "int64", "int_", "intc", "intp", "list_", "long", "number", "pytype_to_dtype", "short", "single",
    "string", "tensor_type", "tuple_", "type_none", "ubyte", "uint", "uint8", "uint16", "uint32", "uint64", "uintc",
    "uintp", "ushort",
]  # fmt: skip

Type = DType
byte, short, intc, intp, long, int_ = int8, int16, int32, int64, int64, int64
ubyte, ushort, uintc, uintp, uint = uint8, uint16, uint32, uint64, uint64
half, single, double, float_, cfloat, cdouble = float16, float32, float64, float32, complex64, complex128

int_type = (int8, int16, int32, int64)
uint_type = (uint8, uint16, uint32, uint64)
float_type = (float16, float32, float64, bfloat16)
complex_type = (complex64, complex128)
number_type = (*int_type, *uint_type, *float_type, *complex_type)
all_types = (bool_, *number_type)

# The types of Python values that are not tensor elements.
string, list_, number, tensor_type, type_none = (
    DType(name, object, "opaque") for name in ("String", "List", "Number", "Tensor", "None")
)
tuple_ = dtypes.TUPLE

_OF_PYTHON: dict[Any, DType] = {
    bool: bool_, int: int64, float: float64, complex: complex128, str: string, list: list_, tuple: tuple_,
    type(None): type_none,
}  # fmt: skip


class _Family(type):
    """`isinstance(dtype, Float)` asks for a dtype's family, and `Float(32)` picks a member."""

    members: tuple[DType, ...]

    def __instancecheck__(cls, dtype: object) -> bool:
        return dtype in cls.members

    def __call__(cls, bits: int = 32) -> DType:
        return {8 * dtype.itemsize: dtype for dtype in reversed(cls.members)}[bits]


Bool, Int, UInt, Float, Complex, Number, Tuple, List, String, TensorType = (
    _Family(name, (), {"members": members})
    for name, members in {
        "Bool": (bool_,), "Int": int_type, "UInt": uint_type, "Float": float_type, "Complex": complex_type,
        "Number": all_types, "Tuple": (tuple_,), "List": (list_,), "String": (string,), "TensorType": (tensor_type,),
    }.items()
)  # fmt: skip


def dtype_to_nptype(type_: DType) -> type[np.generic]:
    """NumPy's scalar type for a dtype."""
    return np.str_ if type_ is string else type_.numpy.type


def dtype_to_pytype(type_: DType) -> type:
    """The Python type that holds values of a dtype."""
    if type_.family == "opaque":
        return {dtype: kind for kind, dtype in _OF_PYTHON.items()}[type_]  # type: ignore[no-any-return]
    return getattr(builtins, type_.family.removeprefix("u"))  # type: ignore[no-any-return]


def pytype_to_dtype(obj: Any) -> DType:
    """The dtype for a Python or NumPy type."""
    if isinstance(obj, DType):
        return obj
    if not isinstance(obj, type | np.dtype):
        raise TypeError(f"For 'pytype_to_dtype', the argument must be a type, but got {obj!r}.")
    return _OF_PYTHON.get(obj) or (string if np.dtype(obj).kind == "U" else dtypes.from_numpy(obj))


def get_py_obj_dtype(obj: Any) -> DType:
    """The type of a Python value."""
    if isinstance(obj, Tensor):
        return tensor_type
    return obj if isinstance(obj, DType) else pytype_to_dtype(obj if isinstance(obj, type) else type(obj))


def __getattr__(name: str) -> DType:
    """`bool`, `int` and `float` stay out of the module's names, so that a star import leaves Python's own alone."""
    if name in ("bool", "int", "float"):
        return {"bool": bool_, "int": int32, "float": float32}[name]
    raise AttributeError(f"module 'sporeling.dtype' has no attribute '{name}'")
