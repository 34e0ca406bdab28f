"""The type of an IR value."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import NamedTuple

from sporeling.ir import dtypes
from sporeling.ir.dims import Dim, Shape, is_static
from sporeling.ir.dtypes import Array, DType


class Abstract(NamedTuple):
    """A tensor's shape and dtype or, with the dtype TUPLE, the types of a node's several results."""

    shape: Shape
    dtype: DType
    items: tuple[Abstract, ...] = ()

    @staticmethod
    def of(array: Array) -> Abstract:
        return Abstract(array.shape, dtypes.from_numpy(array.dtype))

    @staticmethod
    def tuple_of(items: Iterable[Abstract]) -> Abstract:
        return Abstract((), dtypes.TUPLE, tuple(items))

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Dim:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> Dim:
        return self.size * self.dtype.itemsize

    @property
    def is_static(self) -> bool:
        return is_static(self.shape) and all(item.is_static for item in self.items)

    def with_shape(self, shape: Iterable[Dim]) -> Abstract:
        return Abstract(tuple(shape), self.dtype)

    def with_dtype(self, dtype: DType) -> Abstract:
        return Abstract(self.shape, dtype)

    def __str__(self) -> str:
        if self.dtype is dtypes.TUPLE:
            return f"<Tuple[{', '.join(map(str, self.items))}]>"
        if self.dtype.family == "opaque":
            return f"<{self.dtype}>"
        return f"<Tensor[{self.dtype}], ({', '.join(map(str, self.shape))})>"
