"""Writing to a tensor. Each write computes the new value purely, and then stores it."""

from __future__ import annotations

from collections.abc import Callable

from sporeling.composites import arithmetic
from sporeling.composites.arguments import tensor_argument
from sporeling.composites.shapes import broadcast_to
from sporeling.tensor import Operand, Tensor, composite

__all__ = ["assign", "assign_add", "assign_sub"]


@composite
def _state(variable: Tensor, value: Operand, combine: Callable[..., Tensor] | None) -> Tensor:
    """State is outside differentiation: no gradient flows through an assignment."""
    value = arithmetic.cast(value, tensor_argument("assign", variable).dtype)
    if value.size == 1:
        value = value.reshape(())
    return arithmetic.stop_gradient(broadcast_to(combine(variable, value) if combine else value, variable.shape))


def assign(variable: Tensor, value: Operand) -> Tensor:
    """Store `value` in `variable`, and return that."""
    variable._assign(_state(variable, value, None))
    return variable


def assign_add(variable: Tensor, value: Operand) -> Tensor:
    """Add `value` to `variable`, and return that."""
    variable._assign(_state(variable, value, arithmetic.add))
    return variable


def assign_sub(variable: Tensor, value: Operand) -> Tensor:
    """Subtract `value` from `variable`, and return that."""
    variable._assign(_state(variable, value, arithmetic.sub))
    return variable
