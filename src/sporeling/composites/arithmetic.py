"""Elementwise arithmetic."""

from __future__ import annotations

from sporeling import primitives as p
from sporeling.ir import DType
from sporeling.tensor import Operand, Tensor, build, composite, promoted, tensor_of


@composite
def cast(input: Tensor, dtype: DType) -> Tensor:
    """Convert the elements to `dtype`."""
    return build(p.cast, input, dtype=dtype)


@composite
def add(input: Operand, other: Operand) -> Tensor:
    """Add elementwise."""
    return tensor_of(p.Add()(*promoted(input, other)))


@composite
def mul(input: Operand, other: Operand) -> Tensor:
    """Multiply elementwise."""
    return tensor_of(p.Mul()(*promoted(input, other)))
