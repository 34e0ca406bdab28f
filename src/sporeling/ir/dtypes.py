"""Element types, under MindSpore's names."""

from __future__ import annotations

from typing import Any, Literal

import ml_dtypes
import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]
Family = Literal["bool", "int", "uint", "float", "complex", "opaque"]


class DType:
    """An element type. There is one instance of each, so they compare by identity."""

    __slots__ = ("family", "is_float", "is_inexact", "is_integer", "itemsize", "name", "numpy")

    def __init__(self, name: str, numpy: DTypeLike, family: Family) -> None:
        self.name, self.family = name, family
        self.numpy: np.dtype[Any] = np.dtype(numpy)
        self.itemsize = self.numpy.itemsize
        self.is_float = family == "float"
        self.is_integer = family in ("int", "uint")
        self.is_inexact = family in ("float", "complex")
        BY_NAME[name] = self
        if family != "opaque":
            _BY_NUMPY[self.numpy] = self

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"mindspore.{self.name.lower()}"

    def __reduce__(self) -> tuple[Any, ...]:
        return named, (self.name,)


BY_NAME: dict[str, DType] = {}
_BY_NUMPY: dict[np.dtype[Any], DType] = {}

bool_ = DType("Bool", np.bool_, "bool")
int8 = DType("Int8", np.int8, "int")
int16 = DType("Int16", np.int16, "int")
int32 = DType("Int32", np.int32, "int")
int64 = DType("Int64", np.int64, "int")
uint8 = DType("UInt8", np.uint8, "uint")
uint16 = DType("UInt16", np.uint16, "uint")
uint32 = DType("UInt32", np.uint32, "uint")
uint64 = DType("UInt64", np.uint64, "uint")
float16 = DType("Float16", np.float16, "float")
bfloat16 = DType("BFloat16", ml_dtypes.bfloat16, "float")
float32 = DType("Float32", np.float32, "float")
float64 = DType("Float64", np.float64, "float")
complex64 = DType("Complex64", np.complex64, "complex")
complex128 = DType("Complex128", np.complex128, "complex")

# The types of IR values that are not tensors.
TUPLE = DType("Tuple", object, "opaque")
TOKEN = DType("Token", object, "opaque")


def named(name: str) -> DType:
    return BY_NAME[name]


def from_numpy(dtype: DTypeLike) -> DType:
    try:
        return _BY_NUMPY[np.dtype(dtype)]
    except KeyError:
        raise TypeError(f"A Tensor cannot hold elements of type '{np.dtype(dtype)}'.") from None


def accumulator(dtype: DType) -> DType:
    """The type that arithmetic on `dtype` is done in: half precision is only a way to store numbers."""
    return float32 if dtype is float16 or dtype is bfloat16 else dtype
