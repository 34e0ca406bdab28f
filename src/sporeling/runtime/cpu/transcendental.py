"""Float32 functions in the vector language. LLVM would make a scalar library call for each lane.

Each is within four units in the last place, and treats NaN, infinities and subnormal numbers as IEEE 754 asks.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from sporeling.ir.dtypes import float32, float64, int32
from sporeling.runtime.cpu.vector import Value, Variable

_LN2_HIGH = 0.693359375  # so few bits that its product with an exponent is exact
_LN2_LOW = math.log(2) - _LN2_HIGH
_ROUNDER = 1.5 * 2**23  # adding it rounds to an integer, which is then in the low bits

# Chebyshev interpolants, lowest power first: of (expm1(r) - r) / r^2 for |r| <= ln(2) / 2, of erf(x) / x in x^2 for
# |x| <= 1, and of log(erfc(x)) in x - 1 for 1 <= x <= 4.
_EXP = (0.5, 0.16666577, 0.0416665547, 0.00836317307, 0.00139261761)
_ERF_NEAR = (1.12837917, -0.376126267, 0.112835947, -0.026854212, 0.00518908743, -0.00080168643, 7.87587511e-05)
_ERF_FAR = (
    -1.84960551,
    -2.6389677,
    -0.843104742,
    -0.0415757404,
    0.010077808,
    -0.00205430096,
    0.000320239568,
    -3.29608318e-05,
    1.63715145e-06,
)


def _polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = total.fma(x, coefficient)
    return total


def _reduced(x: Value) -> tuple[Value, Value]:
    """(n, expm1(r)), where x = n ln(2) + r."""
    rounded = x.fma(1 / math.log(2), _ROUNDER)
    n = rounded - _ROUNDER
    r = n.fma(-_LN2_LOW, n.fma(-_LN2_HIGH, x))
    return rounded.bits_as(int32) - x.like(_ROUNDER).bits_as(int32), (r * r).fma(_polynomial(r, _EXP), r)


def _two_to(n: Value) -> Value:
    return ((n + 127) << 23).bits_as(float32)


def exp(x: Value) -> Value:
    vanishes = x < -104.0  # kept out of the products, since some processors are slow to underflow
    n, fraction = _reduced(vanishes.select(0.0, x.at_most(89.0)))
    half = _two_to(n >> 1)  # in two factors, which reach the subnormal numbers and infinity
    return vanishes.select(0.0, fraction.fma(half, half) * _two_to(n - (n >> 1)))


def _moderate_expm1(x: Value) -> Value:
    n, fraction = _reduced(x)
    scale = _two_to(n)
    return fraction.fma(scale, scale - 1.0)


def expm1(x: Value) -> Value:
    return (x > 20.0).select(exp(x), _moderate_expm1(x.at_least(-20.0).at_most(20.0))).call("copysign", x)


def tanh(x: Value) -> Value:
    grown = _moderate_expm1(x.call("fabs").at_most(10.0) * 2.0)
    return (grown / (grown + 2.0)).call("copysign", x)


def sigmoid(x: Value) -> Value:
    n, fraction = _reduced((-x).at_least(-80.0).at_most(89.0))
    scale = _two_to(n)  # infinite from -88.4 down, where the result would be subnormal and is 0
    return 1.0 / (fraction + 1.0).fma(scale, 1.0)


def log(x: Value) -> Value:
    is_tiny = x < 2.0**-126
    bits = is_tiny.select(x * 2.0**23, x).bits_as(int32)
    exponent = (bits - x.like(math.sqrt(0.5)).bits_as(int32)) >> 23
    f = (bits - (exponent << 23)).bits_as(float32) - 1.0  # x = 2^exponent (1 + f), with 1 + f within sqrt(2) of 1
    n = exponent.convert("sitofp", float32) - is_tiny.select(x.like(23.0), 0.0)
    s = f / (f + 2.0)  # log(1 + f) = 2 atanh(s), and 2 s = f - s f
    near = s.fma((s * s).fma(_polynomial(s * s, (2 / 3, 2 / 5, 2 / 7, 2 / 9)), -f), f)
    special = (x < 0.0).select(math.nan, x.equals(0.0).select(-math.inf, x))
    return ((x > 0.0) & (x < math.inf)).select(n.fma(_LN2_HIGH, n.fma(_LN2_LOW, near)), special)


def log1p(x: Value) -> Value:
    rounded = x + 1.0
    lost = ((rounded > 0.0) & (rounded < math.inf)).select((x - (rounded - 1.0)) / rounded, 0.0)
    return (log(rounded) + lost).call("copysign", x)


def erf(x: Value) -> Value:
    size = x.call("fabs").at_most(4.0)
    far = -_moderate_expm1(_polynomial(size - 1.0, _ERF_FAR))
    return (size < 1.0).select(size * _polynomial(size * size, _ERF_NEAR), far).call("copysign", x)


def _sine(x: Value, quarter_turns: int, intrinsic: str) -> Value:
    wide = x.convert("fpext", float64)
    turns = (wide * (2 / math.pi)).call("rint")
    high = round(math.pi / 2 * 2**30) / 2**30  # so few bits that the product is exact
    low = (math.pi / 2 - high) + math.cos(math.pi / 2)  # the cosine is what the double lacks of pi / 2
    r = turns.fma(-low, turns.fma(-high, wide)).convert("fptrunc", float32)
    quadrant = (turns.convert("fptrunc", float32) + _ROUNDER).bits_as(int32) + quarter_turns
    sine, cosine = (_polynomial(r * r, [(-1) ** k / math.factorial(2 * k + odd) for k in range(5)]) for odd in (1, 0))
    size = (quadrant & 1).equals(0).select(sine * r, cosine)
    result = Variable((quadrant & 2).equals(0).select(size, -size))
    is_hard = x.call("fabs") > 1e6
    with x.code.when(is_hard.any()):
        result.value = is_hard.select(x.call(intrinsic), result.value)
    return result.value


def sin(x: Value) -> Value:
    return x.equals(0.0).select(x, _sine(x, 0, "sin"))


def cos(x: Value) -> Value:
    return _sine(x, 1, "cos")
