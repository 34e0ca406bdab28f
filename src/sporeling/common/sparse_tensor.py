"""Sparse tensors: containers for the entries that are not zero."""

from __future__ import annotations

from typing import NamedTuple

from sporeling.ir import Shape
from sporeling.tensor import Tensor

__all__ = ["RowTensor"]


class RowTensor(NamedTuple):
    """A tensor of `dense_shape` whose rows `indices` hold `values`, and whose other rows are zero."""

    indices: Tensor
    values: Tensor
    dense_shape: Shape
