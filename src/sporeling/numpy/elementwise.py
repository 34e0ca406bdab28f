"""Elementwise functions. `dtype` converts the result."""

from __future__ import annotations

import numbers
from collections.abc import Callable
from typing import Any, Protocol

from sporeling import ops
from sporeling.composites.special import library
from sporeling.numpy.creation import asarray, typed
from sporeling.tensor import Tensor, composite

__all__ = [
    "abs", "absolute", "add", "arccos", "arccosh", "arcsin", "arcsinh", "arctan", "arctan2", "arctanh", "around",
    "array_equal", "array_equiv", "bitwise_and", "bitwise_not", "bitwise_or", "bitwise_xor", "cbrt", "ceil", "clip",
    "copysign", "cos", "cosh", "deg2rad", "divide", "divmod", "equal", "exp", "exp2", "expm1", "fabs", "fix",
    "float_power", "floor", "floor_divide", "fmod", "gcd", "greater", "greater_equal", "heaviside", "hypot", "invert",
    "isclose", "isfinite", "isinf", "isnan", "isneginf", "isposinf", "isscalar", "lcm", "less", "less_equal", "log",
    "log1p", "log2", "log10", "logaddexp", "logaddexp2", "logical_and", "logical_not", "logical_or", "logical_xor",
    "matmul", "maximum", "minimum", "mod", "multiply", "negative", "not_equal", "piecewise", "positive", "power",
    "rad2deg", "radians", "reciprocal", "remainder", "rint", "round", "select", "sign", "signbit", "sin", "sinh",
    "sqrt", "square", "subtract", "tan", "tanh", "true_divide", "trunc", "where",
]  # fmt: skip


class _Unary(Protocol):
    def __call__(self, x: Any, dtype: Any = None) -> Tensor: ...


class _Binary(Protocol):
    def __call__(self, x1: Any, x2: Any, dtype: Any = None) -> Tensor: ...


def _unary(function: Callable[[Tensor], Tensor]) -> _Unary:
    def call(x: Any, dtype: Any = None) -> Tensor:
        return typed(function(asarray(x)), dtype)

    call.__doc__ = function.__doc__
    return call


def _binary(function: Callable[[Any, Any], Tensor]) -> _Binary:
    def call(x1: Any, x2: Any, dtype: Any = None) -> Tensor:
        return typed(function(*_operands(x1, x2)), dtype)

    call.__doc__ = function.__doc__
    return call


def _operands(*values: Any) -> list[Any]:
    """Beside a tensor, a number takes that tensor's dtype."""
    has_tensor = any(isinstance(x, Tensor) for x in values)
    return [x if has_tensor and isinstance(x, int | float) else asarray(x) for x in values]


@composite
def _cube_root(x: Tensor) -> Tensor:
    """The cube root."""
    return library("cbrt", x)


cbrt = _unary(_cube_root)
absolute, negative, positive, sign = _unary(ops.abs), _unary(ops.neg), _unary(ops.positive), _unary(ops.sign)
square, sqrt, reciprocal, exp = _unary(ops.square), _unary(ops.sqrt), _unary(ops.reciprocal), _unary(ops.exp)
exp2, expm1, log, log2 = _unary(ops.exp2), _unary(ops.expm1), _unary(ops.log), _unary(ops.log2)
log10, log1p, sin, cos = _unary(ops.log10), _unary(ops.log1p), _unary(ops.sin), _unary(ops.cos)
tan, sinh, cosh, tanh = _unary(ops.tan), _unary(ops.sinh), _unary(ops.cosh), _unary(ops.tanh)
arcsin, arccos, arctan, arcsinh = _unary(ops.asin), _unary(ops.acos), _unary(ops.atan), _unary(ops.asinh)
arccosh, arctanh, floor, ceil = _unary(ops.acosh), _unary(ops.atanh), _unary(ops.floor), _unary(ops.ceil)
trunc, fix, rint, deg2rad = _unary(ops.trunc), _unary(ops.trunc), _unary(ops.round), _unary(ops.deg2rad)
radians, rad2deg, isnan, isinf = _unary(ops.deg2rad), _unary(ops.rad2deg), _unary(ops.isnan), _unary(ops.isinf)
isfinite, isposinf, isneginf = _unary(ops.isfinite), _unary(ops.isposinf), _unary(ops.isneginf)
signbit, invert, bitwise_not = _unary(ops.signbit), _unary(ops.invert), _unary(ops.invert)
logical_not, abs, fabs = _unary(ops.logical_not), _unary(ops.abs), _unary(ops.abs)

add, subtract, multiply, divide = _binary(ops.add), _binary(ops.sub), _binary(ops.mul), _binary(ops.div)
true_divide, floor_divide, remainder = _binary(ops.div), _binary(ops.floor_divide), _binary(ops.remainder)
mod, fmod, power, maximum = _binary(ops.remainder), _binary(ops.fmod), _binary(ops.pow), _binary(ops.maximum)
minimum, arctan2, hypot, copysign = _binary(ops.minimum), _binary(ops.atan2), _binary(ops.hypot), _binary(ops.copysign)
heaviside, logaddexp, logaddexp2 = _binary(ops.heaviside), _binary(ops.logaddexp), _binary(ops.logaddexp2)
gcd, lcm, matmul, equal = _binary(ops.gcd), _binary(ops.lcm), _binary(ops.matmul), _binary(ops.equal)
not_equal, less, less_equal = _binary(ops.not_equal), _binary(ops.less), _binary(ops.less_equal)
greater, greater_equal, logical_and = _binary(ops.greater), _binary(ops.greater_equal), _binary(ops.logical_and)
logical_or, logical_xor, bitwise_and = _binary(ops.logical_or), _binary(ops.logical_xor), _binary(ops.bitwise_and)
bitwise_or, bitwise_xor = _binary(ops.bitwise_or), _binary(ops.bitwise_xor)


def float_power(x1: Any, x2: Any, dtype: Any = None) -> Tensor:
    """The power, in floating point."""
    return power(asarray(x1) * 1.0, x2, dtype)


def divmod(x1: Any, x2: Any, dtype: Any = None) -> tuple[Tensor, Tensor]:
    """The floored quotient and the remainder."""
    return floor_divide(x1, x2, dtype), remainder(x1, x2, dtype)


def around(a: Any, decimals: int = 0) -> Tensor:
    """Round to `decimals` places."""
    return ops.round(asarray(a), decimals=decimals)


round = around


def clip(x: Any, xmin: Any, xmax: Any, dtype: Any = None) -> Tensor:
    """Limit the elements. A limit may be None."""
    return typed(ops.clamp(asarray(x), xmin, xmax), dtype)


def where(condition: Any, x: Any = None, y: Any = None) -> Any:
    """Choose between `x` and `y` or, without them, give the indices where `condition` holds."""
    if x is None and y is None:
        return ops.nonzero(asarray(condition), as_tuple=True)
    return ops.where(asarray(condition), *_operands(x, y))


def select(condlist: Any, choicelist: Any, default: int = 0) -> Tensor:
    """At each place, the choice of the first condition that holds."""
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        default = where(condition, asarray(choice), default)
    return asarray(default)


def piecewise(x: Any, condlist: Any, funclist: Any, *args: Any, **kw: Any) -> Tensor:
    """At each place, the function or value of the last condition that holds. An extra one is the default."""
    x = asarray(x)
    values = [f(x, *args, **kw) if callable(f) else f for f in funclist]
    default = values.pop() if len(values) > len(condlist) else 0
    return select(list(condlist)[::-1], values[::-1], default).astype(x.dtype)


def isclose(a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> Tensor:
    """Where `abs(a - b) <= atol + rtol * abs(b)`."""
    return ops.isclose(asarray(a), asarray(b), rtol, atol, equal_nan)


def array_equal(a1: Any, a2: Any, equal_nan: bool = False) -> Tensor:
    """Whether the shapes and all elements are equal."""
    a, b = asarray(a1), asarray(a2)
    return ops.all((a == b) | ((a != a) & (b != b) & equal_nan)) if a.shape == b.shape else Tensor(False)


def array_equiv(a1: Any, a2: Any) -> Tensor:
    """Whether the arrays broadcast and then are equal."""
    a, b = asarray(a1), asarray(a2)
    fits = all(m == n or 1 in (m, n) for m, n in zip(a.shape[::-1], b.shape[::-1], strict=False))
    return ops.all(a == b) if fits else Tensor(False)


def isscalar(element: Any) -> bool:
    """Whether `element` is a Python number or string."""
    return isinstance(element, numbers.Number | str)
