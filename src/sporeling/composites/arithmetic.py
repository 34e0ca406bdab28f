"""Elementwise arithmetic, comparison and logic."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from sporeling import primitives as p
from sporeling.composites.arguments import dtype_argument, one_of, require, tensor_arguments
from sporeling.ir import DType, Node, dtypes
from sporeling.tensor import Operand, Tensor, build, composite, promoted, tensor_of
from sporeling.tensor.promotion import as_node, result_type

__all__ = [
    "add", "addcdiv", "addcmul", "addn", "bitwise_and", "bitwise_left_shift", "bitwise_not", "bitwise_or",
    "bitwise_right_shift", "bitwise_xor", "cast", "clamp", "div", "equal", "floor_divide", "fmod", "greater",
    "greater_equal", "identity", "lerp", "less", "less_equal", "logical_and", "logical_not", "logical_or",
    "logical_xor", "masked_fill", "maximum", "minimum", "mul", "not_equal", "pow", "remainder", "stop_gradient", "sub",
    "truncate_div", "where",
]  # fmt: skip


@composite
def cast(input: Operand, dtype: DType | str | type) -> Tensor:
    """Convert the elements to `dtype`."""
    return tensor_of(as_node(input, dtype_argument("cast", dtype)))


@composite
def identity(x: Tensor) -> Tensor:
    """A tensor with the same elements, which later writes to `x` do not reach."""
    return build(p.Identity(), x)


@composite
def stop_gradient(value: Any) -> Any:
    """The same value, as a constant to differentiation. Tuples and lists are taken item by item."""
    if isinstance(value, tuple | list):
        return type(value)(map(stop_gradient, value))
    return build(p.StopGradient(), value) if isinstance(value, Tensor) else value


@composite
def add(input: Operand, other: Operand, *, alpha: Operand | None = None) -> Tensor:
    """`input + alpha * other`. For bools, this is `or`."""
    a, b = promoted(input, other) if alpha is None else _scaled(input, other, alpha)
    return tensor_of(p.Or()(a, b) if a.dtype is dtypes.bool_ else a + b)


@composite
def sub(input: Operand, other: Operand, *, alpha: Operand | None = None) -> Tensor:
    """`input - alpha * other`."""
    a, b = promoted(input, other) if alpha is None else _scaled(input, other, alpha)
    return tensor_of(p.Xor()(a, b) if a.dtype is dtypes.bool_ else a - b)


def _scaled(input: Operand, other: Operand, alpha: Operand) -> list[Node]:
    if not isinstance(alpha, Tensor) and alpha == 1:
        return promoted(input, other)
    a, b, scale = promoted(input, other, alpha)
    return [a, b * scale]


@composite
def mul(input: Operand, other: Operand) -> Tensor:
    """Multiply elementwise. For bools, this is `and`."""
    a, b = promoted(input, other)
    return tensor_of(p.And()(a, b) if a.dtype is dtypes.bool_ else a * b)


@composite
def div(input: Operand, other: Operand, *, rounding_mode: str | None = None) -> Tensor:
    """Divide elementwise: exactly, or rounding towards zero ("trunc") or downwards ("floor")."""
    if one_of("div", "rounding_mode", rounding_mode, (None, "floor", "trunc")):
        return floor_divide(input, other) if rounding_mode == "floor" else truncate_div(input, other)
    return tensor_of(p.Div()(*promoted(input, other, inexact=True)))


@composite
def truncate_div(x: Operand, y: Operand) -> Tensor:
    """The quotient, rounded towards zero."""
    a, b = promoted(x, y)
    if a.dtype.is_inexact:
        return tensor_of(truncated(a / b))
    is_low = p.And()(p.Xor()(a < 0, b < 0), p.Not()(p.Equal()(p.Mod()(a, b), a.like(0))))
    return tensor_of(p.FloorDiv()(a, b) + p.cast(is_low, a.dtype))


def truncated(x: Node) -> Node:
    return p.Select()(x < 0, -p.Floor()(-x), p.Floor()(x))


@composite
def fmod(input: Operand, other: Operand) -> Tensor:
    """The remainder with the sign of `input`, as in C."""
    a, b = promoted(input, other)
    if a.dtype.is_inexact:
        rest = p.Mod()(p.Select()(a < 0, -a, a), p.Abs()(b))
        return tensor_of(p.Select()(a < 0, -rest, rest))
    rest = p.Mod()(a, b)
    return tensor_of(p.Select()(p.And()(p.Xor()(a < 0, b < 0), p.Not()(p.Equal()(rest, a.like(0)))), rest - b, rest))


@composite
def pow(input: Operand, exponent: Operand) -> Tensor:
    """Raise `input` to `exponent`."""
    a, b = promoted(input, exponent)
    return tensor_of(a * a if type(exponent) in (int, float) and exponent == 2 else p.Pow()(a, b))


@composite
def floor_divide(input: Operand, other: Operand) -> Tensor:
    """The quotient, rounded downwards."""
    return tensor_of(p.FloorDiv()(*promoted(input, other)))


@composite
def remainder(input: Operand, other: Operand) -> Tensor:
    """The remainder with the sign of `other`, as in Python."""
    return tensor_of(p.Mod()(*promoted(input, other)))


@composite
def maximum(input: Operand, other: Operand) -> Tensor:
    """The greater of each pair. NaN wins."""
    return tensor_of(p.Maximum()(*promoted(input, other)))


@composite
def minimum(input: Operand, other: Operand) -> Tensor:
    """The lesser of each pair. NaN wins."""
    return tensor_of(p.Minimum()(*promoted(input, other)))


@composite
def bitwise_and(input: Operand, other: Operand) -> Tensor:
    """The bits that both have."""
    return tensor_of(p.And()(*promoted(input, other)))


@composite
def bitwise_or(input: Operand, other: Operand) -> Tensor:
    """The bits that either has."""
    return tensor_of(p.Or()(*promoted(input, other)))


@composite
def bitwise_xor(input: Operand, other: Operand) -> Tensor:
    """The bits in which they differ."""
    return tensor_of(p.Xor()(*promoted(input, other)))


@composite
def bitwise_left_shift(input: Operand, other: Operand) -> Tensor:
    """Shift the bits of `input` left by `other`."""
    return tensor_of(p.ShiftLeft()(*promoted(input, other)))


@composite
def bitwise_right_shift(input: Operand, other: Operand) -> Tensor:
    """Shift the bits of `input` right by `other`, keeping the sign."""
    return tensor_of(p.ShiftRight()(*promoted(input, other)))


@composite
def bitwise_not(input: Tensor) -> Tensor:
    """Flip every bit."""
    return build(p.Not(), input)


def _compared(a: Operand, b: Operand) -> list[Node]:
    """A Python integer may not fit a narrow tensor's dtype, and must not wrap."""
    dtype = result_type(a, b)
    if dtype.is_integer and dtype.itemsize < 8 and any(not isinstance(x, Tensor) or x.is_weak for x in (a, b)):
        dtype = dtypes.int64
    return [as_node(a, dtype), as_node(b, dtype)]


@composite
def equal(input: Operand, other: Operand) -> Tensor:
    """Where `input == other`."""
    return tensor_of(p.Equal()(*_compared(input, other)))


@composite
def not_equal(input: Operand, other: Operand) -> Tensor:
    """Where `input != other`."""
    return bitwise_not(equal(input, other))


@composite
def less(input: Operand, other: Operand) -> Tensor:
    """Where `input < other`."""
    return tensor_of(p.Less()(*_compared(input, other)))


@composite
def less_equal(input: Operand, other: Operand) -> Tensor:
    """Where `input <= other`."""
    return tensor_of(p.LessEqual()(*_compared(input, other)))


@composite
def greater(input: Operand, other: Operand) -> Tensor:
    """Where `input > other`."""
    return less(other, input)


@composite
def greater_equal(input: Operand, other: Operand) -> Tensor:
    """Where `input >= other`."""
    return less_equal(other, input)


@composite
def logical_and(input: Operand, other: Operand) -> Tensor:
    """Where both are non-zero."""
    return bitwise_and(cast(input, bool), cast(other, bool))


@composite
def logical_or(input: Operand, other: Operand) -> Tensor:
    """Where either is non-zero."""
    return bitwise_or(cast(input, bool), cast(other, bool))


@composite
def logical_xor(input: Operand, other: Operand) -> Tensor:
    """Where just one is non-zero."""
    return bitwise_xor(cast(input, bool), cast(other, bool))


@composite
def logical_not(input: Operand) -> Tensor:
    """Where `input` is zero."""
    return bitwise_not(cast(input, bool))


@composite
def where(condition: Tensor | bool, input: Operand, other: Operand) -> Tensor:
    """Take from `input` where `condition` holds, and from `other` elsewhere."""
    return tensor_of(p.Select()(as_node(condition, dtypes.bool_), *promoted(input, other)))


@composite
def masked_fill(input_x: Tensor, mask: Tensor, value: Operand) -> Tensor:
    """Put `value` where `mask` holds."""
    require("masked_fill", mask.dtype is dtypes.bool_, "the mask must be Bool", mask.dtype, TypeError)
    return where(mask, cast(value, input_x.dtype), input_x)


@composite
def clamp(input: Tensor, min: Operand | None = None, max: Operand | None = None) -> Tensor:
    """Limit the elements to [min, max]. NaN stays, and an element on a limit keeps its gradient."""
    require("clamp", min is not None or max is not None, "'min' or 'max' is needed", "neither")
    if min is not None:
        input = where(less(input, min) | not_equal(min, min), min, input)
    return input if max is None else where(greater(input, max) | not_equal(max, max), max, input)


@composite
def addn(x: Sequence[Tensor]) -> Tensor:
    """The sum of several tensors."""
    return functools.reduce(add, tensor_arguments("addn", x))


@composite
def addcmul(input: Tensor, tensor1: Tensor, tensor2: Tensor, value: Operand = 1) -> Tensor:
    """`input + value * tensor1 * tensor2`."""
    return add(input, mul(tensor1, tensor2), alpha=value)


@composite
def addcdiv(input: Tensor, tensor1: Tensor, tensor2: Tensor, value: Operand = 1) -> Tensor:
    """`input + value * tensor1 / tensor2`."""
    return add(input, div(tensor1, tensor2), alpha=value)


@composite
def lerp(input: Tensor, end: Tensor, weight: Operand) -> Tensor:
    """The point that lies `weight` of the way from `input` to `end`."""
    return add(input, mul(sub(end, input), weight))
