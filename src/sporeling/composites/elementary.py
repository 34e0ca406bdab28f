"""Elementary functions. Integers and bools become float32 where the result is not an integer."""

from __future__ import annotations

import math

from sporeling import primitives as p
from sporeling.composites.arguments import tensor_argument
from sporeling.composites.arithmetic import div, mul, not_equal, truncated, where
from sporeling.ir import dtypes
from sporeling.primitives.library import Special
from sporeling.tensor import Operand, Tensor, build, composite, promoted, tensor_of

__all__ = [
    "abs", "ceil", "conj", "cos", "erf", "exp", "expm1", "floor", "imag", "isfinite", "isinf", "isnan", "log", "log1p",
    "neg", "real", "reciprocal", "relu", "round", "rsqrt", "sigmoid", "sign", "sin", "sqrt", "square", "tanh", "trunc",
]  # fmt: skip


def inexact(x: Operand) -> Tensor:
    """Inside a composite: `x`, as float32 if it is an integer or bool."""
    return tensor_of(*promoted(x, inexact=True))


@composite
def exp(input: Tensor) -> Tensor:
    """e to the power of each element."""
    return build(p.Exp(), inexact(input))


@composite
def expm1(input: Tensor) -> Tensor:
    """`exp(input) - 1`, accurate near zero."""
    return build(p.Expm1(), inexact(input))


@composite
def log(input: Tensor) -> Tensor:
    """The natural logarithm."""
    return build(p.Log(), inexact(input))


@composite
def log1p(input: Tensor) -> Tensor:
    """`log(1 + input)`, accurate near zero."""
    return build(p.Log1p(), inexact(input))


@composite
def sin(input: Tensor) -> Tensor:
    """The sine."""
    return build(p.Sin(), inexact(input))


@composite
def cos(input: Tensor) -> Tensor:
    """The cosine."""
    return build(p.Cos(), inexact(input))


@composite
def tanh(input: Tensor) -> Tensor:
    """The hyperbolic tangent."""
    return build(p.Tanh(), inexact(input))


@composite
def sigmoid(input: Tensor) -> Tensor:
    """The logistic function, `1 / (1 + exp(-input))`."""
    return build(p.Sigmoid(), inexact(input))


@composite
def erf(input: Tensor) -> Tensor:
    """The error function."""
    return build(p.Erf(), inexact(input))


@composite
def sqrt(x: Tensor) -> Tensor:
    """The square root."""
    return build(p.Sqrt(), inexact(x))


@composite
def rsqrt(input: Tensor) -> Tensor:
    """`1 / sqrt(input)`."""
    return 1 / sqrt(input)


@composite
def reciprocal(input: Tensor) -> Tensor:
    """`1 / input`."""
    return div(1, input)


@composite
def square(input: Tensor) -> Tensor:
    """`input * input`."""
    return mul(input, input)


@composite
def neg(input: Tensor) -> Tensor:
    """`-input`."""
    return build(p.Neg(), input)


@composite
def sign(input: Tensor) -> Tensor:
    """-1, 0 or 1, by the sign of each element."""
    return input if input.dtype is dtypes.bool_ else build(p.Sign(), input)


@composite
def relu(input: Tensor) -> Tensor:
    """`max(input, 0)`."""
    return build(p.ReLU(), input)


@composite
def floor(input: Tensor) -> Tensor:
    """Round downwards."""
    return build(p.Floor(), input) if input.dtype.is_inexact else input


@composite
def ceil(input: Tensor) -> Tensor:
    """Round upwards."""
    return -floor(-input) if input.dtype.is_inexact else input


@composite
def trunc(input: Tensor) -> Tensor:
    """Round towards zero."""
    return build(truncated, input) if input.dtype.is_inexact else input


@composite
def isnan(input: Tensor) -> Tensor:
    """Where the element is NaN."""
    return not_equal(input, input)


@composite
def isinf(input: Tensor) -> Tensor:
    """Where the element is infinite."""
    return abs(input) == math.inf


@composite
def isfinite(input: Tensor) -> Tensor:
    """Where the element is neither infinite nor NaN."""
    return abs(input) < math.inf


@composite
def round(input: Tensor, *, decimals: int = 0) -> Tensor:
    """Round to `decimals` places. Halves go to the even neighbour."""
    if decimals:
        scale = 10.0**decimals
        return where(isfinite(input * scale), round(input * scale) / scale, input).astype(input.dtype)
    return build(p.Round(), input) if input.dtype.is_inexact else input


@composite
def abs(input: Tensor) -> Tensor:
    """The absolute value. That of a complex number is real."""
    if tensor_argument("abs", input).dtype.family == "complex":
        return build(Special("hypot"), real(input), imag(input))
    return input if input.dtype is dtypes.bool_ else build(p.Abs(), input)


@composite
def real(input: Tensor) -> Tensor:
    """The real part."""
    return input.astype(
        {dtypes.complex64: dtypes.float32, dtypes.complex128: dtypes.float64}.get(input.dtype, input.dtype)
    )


@composite
def imag(input: Tensor) -> Tensor:
    """The imaginary part, which is zero for a real tensor."""
    return real(build(Special("imag"), input) if input.dtype.family == "complex" else tensor_of(p.zeros(input._type)))


@composite
def conj(input: Tensor) -> Tensor:
    """The complex conjugate."""
    return build(Special("conj"), input) if input.dtype.family == "complex" else input
