"""Rarer elementwise functions: trigonometry, special functions, and the fine points of floats."""

from __future__ import annotations

import math
from collections.abc import Callable

from sporeling.composites.arguments import limits, require
from sporeling.composites.arithmetic import cast, equal, maximum, minimum, where
from sporeling.composites.elementary import abs, cos, exp, imag, inexact, isfinite, isnan, log, log1p, real, sin, trunc
from sporeling.ir import dtypes
from sporeling.primitives.library import Special
from sporeling.tensor import Operand, Tensor, composite, promoted, tensor_of

__all__ = [
    "acos", "acosh", "angle", "approximate_equal", "asin", "asinh", "atan", "atan2", "atanh", "bessel_i0", "bessel_i0e",
    "bessel_i1", "bessel_i1e", "bessel_j0", "bessel_j1", "bessel_k0", "bessel_k0e", "bessel_k1", "bessel_k1e",
    "bessel_y0", "bessel_y1", "betainc", "copysign", "cosh", "deg2rad", "digamma", "erfc", "erfinv", "exp2",
    "float_power", "fmax", "fmin", "frac", "gcd", "heaviside", "hypot", "i0", "igamma", "igammac", "isclose",
    "isneginf", "isposinf", "isreal", "lcm", "ldexp", "lgamma", "log2", "log10", "logaddexp", "logaddexp2", "logit",
    "mvlgamma", "nan_to_num", "nextafter", "polar", "polygamma", "population_count", "rad2deg", "sgn", "signbit",
    "sinc", "sinh", "tan", "xdivy", "xlogy", "zeta",
]  # fmt: skip


def library(name: str, *operands: Operand) -> Tensor:
    """Inside a composite: the NumPy or SciPy function of that name, in floating point."""
    return tensor_of(Special(name)(*promoted(*operands, inexact=True)))


@composite
def tan(input: Tensor) -> Tensor:
    """The tangent."""
    return library("tan", input)


@composite
def sinh(input: Tensor) -> Tensor:
    """The hyperbolic sine."""
    return library("sinh", input)


@composite
def cosh(input: Tensor) -> Tensor:
    """The hyperbolic cosine."""
    return library("cosh", input)


@composite
def asin(input: Tensor) -> Tensor:
    """The inverse sine."""
    return library("arcsin", input)


@composite
def acos(input: Tensor) -> Tensor:
    """The inverse cosine."""
    return library("arccos", input)


@composite
def atan(input: Tensor) -> Tensor:
    """The inverse tangent."""
    return library("arctan", input)


@composite
def asinh(input: Tensor) -> Tensor:
    """The inverse hyperbolic sine."""
    return library("arcsinh", input)


@composite
def acosh(input: Tensor) -> Tensor:
    """The inverse hyperbolic cosine."""
    return library("arccosh", input)


@composite
def atanh(input: Tensor) -> Tensor:
    """The inverse hyperbolic tangent."""
    return library("arctanh", input)


@composite
def log2(input: Tensor) -> Tensor:
    """The logarithm to base 2."""
    return library("log2", input)


@composite
def log10(input: Tensor) -> Tensor:
    """The logarithm to base 10."""
    return library("log10", input)


@composite
def erfc(input: Tensor) -> Tensor:
    """`1 - erf(input)`, accurate in the tail."""
    return library("erfc", input)


@composite
def erfinv(input: Tensor) -> Tensor:
    """The inverse error function."""
    return library("erfinv", input)


@composite
def lgamma(input: Tensor) -> Tensor:
    """The logarithm of the gamma function's size."""
    return library("gammaln", input)


@composite
def digamma(input: Tensor) -> Tensor:
    """The derivative of `lgamma`."""
    return library("psi", input)


@composite
def i0(input: Tensor) -> Tensor:
    """The modified Bessel function I0."""
    return library("i0", input)


@composite
def atan2(input: Operand, other: Operand) -> Tensor:
    """The angle of the point (`other`, `input`)."""
    return library("arctan2", input, other)


@composite
def hypot(input: Operand, other: Operand) -> Tensor:
    """`sqrt(input ** 2 + other ** 2)`, without overflow."""
    return library("hypot", input, other)


@composite
def igamma(input: Operand, other: Operand) -> Tensor:
    """The regularised lower incomplete gamma function."""
    return library("gammainc", input, other)


@composite
def igammac(input: Operand, other: Operand) -> Tensor:
    """The regularised upper incomplete gamma function."""
    return library("gammaincc", input, other)


@composite
def zeta(input: Operand, other: Operand) -> Tensor:
    """Hurwitz's zeta function."""
    return library("zeta", input, other)


@composite
def nextafter(input: Operand, other: Operand) -> Tensor:
    """The float next to `input`, in the direction of `other`."""
    return library("nextafter", input, other)


def _bessel(name: str) -> Callable[[Tensor], Tensor]:
    @composite
    def bessel(x: Tensor) -> Tensor:
        """The Bessel function of that kind and order; with an "e", it is scaled exponentially."""
        return library(name, x)

    return bessel


bessel_i0, bessel_i0e, bessel_i1, bessel_i1e = map(_bessel, ("i0", "i0e", "i1", "i1e"))
bessel_k0, bessel_k0e, bessel_k1, bessel_k1e = map(_bessel, ("k0", "k0e", "k1", "k1e"))
bessel_j0, bessel_j1, bessel_y0, bessel_y1 = map(_bessel, ("j0", "j1", "y0", "y1"))


@composite
def polygamma(n: int, input: Tensor) -> Tensor:
    """The `n`th derivative of `digamma`."""
    require("polygamma", n >= 0, "'n' must not be negative", n)
    return zeta(n + 1, input) * float((-1) ** (n + 1) * math.factorial(n)) if n else digamma(input)


@composite
def mvlgamma(input: Tensor, p: int) -> Tensor:
    """The logarithm of the gamma function in `p` dimensions."""
    require("mvlgamma", p >= 1, "'p' must be positive", p)
    return sum((lgamma(input - k / 2) for k in range(1, p)), lgamma(input) + p * (p - 1) / 4 * math.log(math.pi))


@composite
def gcd(input: Operand, other: Operand) -> Tensor:
    """The greatest common divisor."""
    a, b = promoted(input, other)
    require("gcd", a.dtype.is_integer, "integers are needed", a.dtype, TypeError)
    return tensor_of(Special("gcd")(a, b))


@composite
def lcm(input: Tensor, other: Operand) -> Tensor:
    """The least common multiple."""
    return abs(input // gcd(input, other) * other)


@composite
def exp2(input: Tensor) -> Tensor:
    """2 to the power of each element."""
    return 2 ** inexact(input)


@composite
def ldexp(x: Tensor, other: Operand) -> Tensor:
    """`x * 2 ** other`."""
    return x * 2 ** cast(other, inexact(x).dtype)


@composite
def float_power(input: Operand, exponent: Operand) -> Tensor:
    """The power, in float64."""
    return cast(input, dtypes.float64) ** exponent


@composite
def sinc(input: Tensor) -> Tensor:
    """`sin(pi * input) / (pi * input)`, which is 1 at zero."""
    turned = where(input == 0, 1, input) * math.pi
    return where(input == 0, 1, sin(turned) / turned)


@composite
def logit(input: Tensor, eps: float | None = None) -> Tensor:
    """The inverse of `sigmoid`, after limiting the input to [eps, 1 - eps]."""
    x = input if eps is None or eps < 0 else input.clamp(eps, 1 - eps)
    return log(x / (1 - x))


@composite
def logaddexp(input: Operand, other: Operand) -> Tensor:
    """`log(exp(input) + exp(other))`, without overflow."""
    a, b = map(tensor_of, promoted(input, other, inexact=True))
    gap = where((a == b) & ~isfinite(a), 0, a - b)
    return maximum(a, b) + log1p(exp(-abs(gap)))


@composite
def logaddexp2(input: Tensor, other: Tensor) -> Tensor:
    """`log2(2 ** input + 2 ** other)`, without overflow."""
    return logaddexp(input * math.log(2), other * math.log(2)) / math.log(2)


@composite
def xlogy(input: Operand, other: Operand) -> Tensor:
    """`input * log(other)`, which is 0 where `input` is."""
    a, b = map(tensor_of, promoted(input, other, inexact=True))
    return a * log(where((a == 0) & ((b <= 0) | (b == math.inf)), 1, b))


@composite
def xdivy(x: Operand, y: Operand) -> Tensor:
    """`x / y`, which is 0 where `x` is."""
    a, b = map(tensor_of, promoted(x, y, inexact=True))
    return a / where((a == 0) & (b == 0), 1, b)


@composite
def frac(x: Tensor) -> Tensor:
    """The part after the point, with the element's sign."""
    return x - trunc(x)


@composite
def deg2rad(x: Tensor) -> Tensor:
    """Degrees as radians."""
    return x * (math.pi / 180)


@composite
def rad2deg(x: Tensor) -> Tensor:
    """Radians as degrees."""
    return x * (180 / math.pi)


@composite
def signbit(input: Tensor) -> Tensor:
    """Where the sign bit is set, as it is for -0.0."""
    return (input < 0) | (1 / input < 0)


@composite
def copysign(x: Operand, other: Operand) -> Tensor:
    """The size of `x` with the sign of `other`."""
    size, sign = map(tensor_of, promoted(x, other, inexact=True))
    return where(signbit(sign), -abs(size), abs(size))


@composite
def heaviside(input: Tensor, values: Operand) -> Tensor:
    """0 below zero, `values` at zero and 1 above."""
    return where(input == 0, values, (input > 0).astype(input.dtype))


@composite
def fmax(input: Tensor, other: Tensor) -> Tensor:
    """The greater of each pair, where NaN loses."""
    return where(isnan(input), other, where(isnan(other), input, maximum(input, other)))


@composite
def fmin(input: Tensor, other: Tensor) -> Tensor:
    """The lesser of each pair, where NaN loses."""
    return where(isnan(input), other, where(isnan(other), input, minimum(input, other)))


@composite
def isposinf(input: Tensor) -> Tensor:
    """Where the element is plus infinity."""
    return equal(input, math.inf)


@composite
def isneginf(input: Tensor) -> Tensor:
    """Where the element is minus infinity."""
    return equal(input, -math.inf)


@composite
def isreal(input: Tensor) -> Tensor:
    """Where the imaginary part is zero."""
    return imag(input) == 0


@composite
def isclose(input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> Tensor:
    """Where `abs(input - other) <= atol + rtol * abs(other)`."""
    a, b = map(tensor_of, promoted(input, other, inexact=True))
    close = (input == other) | (isfinite(b) & (abs(a - b) <= atol + rtol * abs(b)))
    return close | (isnan(a) & isnan(b) & equal_nan)


@composite
def approximate_equal(x: Tensor, y: Tensor, tolerance: float = 1e-5) -> Tensor:
    """Where `abs(x - y) < tolerance`."""
    return abs(x - y) < tolerance


@composite
def nan_to_num(
    input: Tensor, nan: float | None = None, posinf: float | None = None, neginf: float | None = None
) -> Tensor:
    """Replace NaN (by default with 0) and the infinities (by default with the extreme finite numbers)."""
    if not input.dtype.is_float:
        return input
    low, high = limits(input.dtype)
    x = where(isposinf(input), high if posinf is None else posinf, input)
    return where(isnan(input), nan or 0.0, where(isneginf(input), low if neginf is None else neginf, x))


@composite
def angle(input: Tensor) -> Tensor:
    """The argument of a complex number."""
    return atan2(imag(input), real(input))


@composite
def sgn(input: Tensor) -> Tensor:
    """The direction of a complex number, or the sign of a real one."""
    return input / where(input == 0, 1, abs(input)) if input.dtype.family == "complex" else input.sign()


@composite
def polar(abs: Tensor, angle: Tensor) -> Tensor:
    """The complex number with that size and argument."""
    return complex_of(abs * cos(angle), abs * sin(angle))


@composite
def population_count(input_x: Tensor) -> Tensor:
    """How many bits are set, as uint8."""
    return sum(((input_x >> k) & 1 for k in range(1, 8 * input_x.itemsize)), input_x & 1).astype(dtypes.uint8)


@composite
def betainc(a: Tensor, b: Tensor, x: Tensor) -> Tensor:
    """The regularised incomplete beta function. There is no gradient."""
    return library("betainc", a, b, x)


@composite
def complex_of(real: Tensor, imag: Tensor) -> Tensor:
    return real + imag * Tensor(1j, dtypes.complex64)
