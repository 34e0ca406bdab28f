"""Writing to a tensor. Each write computes the new value purely, and then stores it."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec

from sporeling import primitives as p
from sporeling.composites import arithmetic
from sporeling.composites.arguments import tensor_argument
from sporeling.composites.indexing import scatter_points, scatter_rows
from sporeling.composites.shapes import broadcast_to
from sporeling.composites.subscripts import fitted, with_item
from sporeling.ir import Origin
from sporeling.tensor import Operand, Tensor, build, composite, node_of, tensor_of

__all__ = [
    "assign", "assign_add", "assign_sub", "index_add", "inplace_index_add", "scatter_add", "scatter_div", "scatter_max",
    "scatter_min", "scatter_mul", "scatter_nd_add", "scatter_nd_div", "scatter_nd_max", "scatter_nd_min",
    "scatter_nd_mul", "scatter_nd_sub", "scatter_nd_update", "scatter_sub", "scatter_update",
]  # fmt: skip

_P = ParamSpec("_P")


@composite
def _state(variable: Tensor, value: Operand, combine: Callable[..., Tensor] | None) -> Tensor:
    """State is outside differentiation: no gradient flows through an assignment."""
    value = arithmetic.cast(value, variable.dtype)
    if value.size == 1:
        value = value.reshape(())
    return build(p.StopGradient(), broadcast_to(combine(variable, value) if combine else value, variable.shape))


def _store(variable: Tensor, value: Operand, combine: Callable[..., Tensor] | None) -> Tensor:
    tensor_argument("assign", variable)._assign(_state(variable, value, combine))
    return variable


def assign(variable: Tensor, value: Operand) -> Tensor:
    """Store `value` in `variable`, and return that."""
    return _store(variable, value, None)


def assign_add(variable: Tensor, value: Operand) -> Tensor:
    """Add `value` to `variable`, and return that."""
    return _store(variable, value, arithmetic.add)


def assign_sub(variable: Tensor, value: Operand) -> Tensor:
    """Subtract `value` from `variable`, and return that."""
    return _store(variable, value, arithmetic.sub)


def _scatter_into(scatter: Callable[..., Tensor], reduction: str) -> Callable[..., Tensor]:
    def update(input_x: Tensor, indices: Tensor, updates: Tensor, use_locking: bool = False) -> Tensor:
        """Combine `updates` into the indexed rows (or, for `nd`, points) of `input_x`, and return that."""
        return assign(input_x, scatter(input_x, indices, updates, reduction=reduction))

    return update


_REDUCTIONS = ("none", "add", "sub", "mul", "div", "max", "min")
scatter_update, scatter_add, scatter_sub, scatter_mul, scatter_div, scatter_max, scatter_min = (
    _scatter_into(scatter_rows, reduction) for reduction in _REDUCTIONS
)
scatter_nd_update, scatter_nd_add, scatter_nd_sub, scatter_nd_mul, scatter_nd_div, scatter_nd_max, scatter_nd_min = (
    _scatter_into(scatter_points, reduction) for reduction in _REDUCTIONS
)


def index_add(
    x: Tensor, indices: Tensor, y: Tensor, axis: int, use_lock: bool = True, check_index_bound: bool = True
) -> Tensor:
    """Add `y` to the listed entries of `x` along `axis`, and return that. Indices are always checked."""
    total = scatter_rows(x, indices, y, axis, "add")
    assign(x, total)
    return total


def inplace_index_add(var: Tensor, indices: Tensor, updates: Tensor, axis: int) -> Tensor:
    """Add `updates` to the listed entries of `var` along `axis`, and return that."""
    return index_add(var, indices, updates, axis)


def overwrite(x: Tensor, value: Operand) -> Tensor:
    if not isinstance(value, Tensor) or value._type != x._type:
        value = _fitted(x, value)
    x._assign(
        arithmetic.stop_gradient(value) if x.is_weight else value
    )  # a weight's gradient already sums over its values
    return x


def setitem(x: Tensor, key: Any, value: Any) -> None:
    overwrite(x, with_item(x, key, value))


def in_place(function: Callable[Concatenate[Tensor, _P], Tensor]) -> Callable[Concatenate[Tensor, _P], Tensor]:
    @functools.wraps(function, ("__name__",))
    def update(self: Tensor, /, *args: _P.args, **kwargs: _P.kwargs) -> Tensor:
        """Store the result of the method without the underscore in this tensor, and return it. Gradients flow."""
        result = function(self, *args, **kwargs)
        if result.dtype.is_inexact and not self.dtype.is_inexact:
            raise Origin.here().locate(
                TypeError(f"For '{function.__name__}_', {self.dtype} cannot hold a {result.dtype} result.")
            )
        return overwrite(self, result)

    return update


@composite
def _fitted(x: Tensor, value: Operand) -> Tensor:
    return tensor_of(fitted(value, node_of(x)))
