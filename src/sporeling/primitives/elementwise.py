"""Primitives that treat each element alone. Operands share a dtype (promotion is the API's job) and broadcast."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from sporeling.ir import Abstract, Array, Dim, DType, Kind, Node, Primitive, Shape, constant, dtypes, primitive
from sporeling.ir.dims import broadcast_shapes
from sporeling.ir.node import OPERATORS

BITS = ("bool", "int", "uint")
INTEGERS = ("int", "uint")
REALS = ("int", "uint", "float")
FLOATS = ("float",)
INEXACT = ("float", "complex")
NUMBERS = (*REALS, "complex")
ORDERED = ("bool", *REALS)
ANY = ("bool", *NUMBERS)


def common_shape(name: str, *operands: Abstract) -> Shape:
    shape: Shape | None = operands[0].shape
    for operand in operands[1:]:
        shape = shape if shape is None else broadcast_shapes(shape, operand.shape)
    if shape is None:
        shapes = " and ".join(str(operand.shape) for operand in operands)
        raise ValueError(f"For '{name}', the shapes must broadcast against each other, but got {shapes}.")
    return shape


def common_dtype(name: str, accepts: tuple[str, ...], *operands: Abstract) -> DType:
    dtype = operands[0].dtype
    if any(operand.dtype is not dtype for operand in operands):
        got = " and ".join(f"{operand.dtype} of shape {operand.shape}" for operand in operands)
        raise TypeError(f"For '{name}', the operands must have the same dtype, but got {got}.")
    if dtype.family not in accepts:
        got = " and ".join(str(operand.shape) for operand in operands)
        raise TypeError(f"For '{name}', the dtype must be {' or '.join(accepts)}, but got {dtype} of shape {got}.")
    return dtype


def widened(array: Array) -> Array:
    """Half precision as float32, which is what it is computed in."""
    return array.astype(dtypes.accumulator(dtypes.from_numpy(array.dtype)).numpy, copy=False)


class Elementwise(Primitive):
    accepts: ClassVar[tuple[str, ...]] = INEXACT
    function: ClassVar[Callable[..., Any]]

    def infer(self, *operands: Abstract) -> Abstract:
        return Abstract(common_shape(self.name, *operands), common_dtype(self.name, self.accepts, *operands))

    def reference(self, *operands: Array) -> Array:
        return np.asarray(type(self).function(*map(widened, operands)), operands[0].dtype)


class Stepwise(Elementwise):
    """Constant between its jumps, so its derivative is zero."""

    def vjp(self, dy: Node, y: Node, *operands: Node) -> list[None]:
        return [None] * len(operands)


class Comparison(Elementwise):
    def infer(self, *operands: Abstract) -> Abstract:
        return super().infer(*operands).with_dtype(dtypes.bool_)

    def reference(self, a: Array, b: Array) -> Array:  # type: ignore[override]
        return np.asarray(type(self).function(widened(a), widened(b)))


def _special(name: str) -> Callable[..., Any]:
    def call(x: Array) -> Any:
        import scipy.special  # late: it is slow to import

        return getattr(scipy.special, name)(x)

    return call


elementwise = primitive(Kind.ELEMENTWISE)


@elementwise
class Identity(Elementwise):
    """A new name for a value, so that it can be differentiated apart from the old one."""

    accepts, function = ANY, np.asarray

    def vjp(self, dy: Node, y: Node, x: Node) -> tuple[Node]:
        return (dy,)


@elementwise
class StopGradient(Stepwise):
    accepts, function = ANY, np.asarray


@primitive(Kind.ELEMENTWISE)
class Cast(Elementwise):
    """Floats become integers by truncation, through int64: they saturate there (NaN is 0) and then wrap."""

    dtype: DType

    def infer(self, x: Abstract) -> Abstract:  # type: ignore[override]
        return x.with_dtype(self.dtype)

    def reference(self, x: Array) -> Array:  # type: ignore[override]
        x = widened(x)
        if x.dtype.kind == "c" and self.dtype.family not in ("complex", "bool"):
            x = x.real
        if x.dtype.kind == "f" and self.dtype.is_integer:
            limits = np.iinfo(np.uint64 if self.dtype is dtypes.uint64 else np.int64)
            inside = np.where((x >= limits.min) & (x < limits.max), x, 0).astype(limits.dtype)
            x = np.where(x >= limits.max, limits.max, np.where(x < limits.min, limits.min, inside))
        return x.astype(dtypes.accumulator(self.dtype).numpy).astype(self.dtype.numpy, copy=False)

    def vjp(self, dy: Node, y: Node, x: Node) -> tuple[Node]:
        return (cast(dy, x.dtype),)


def cast(x: Node, dtype: DType) -> Node:
    return x if x.dtype is dtype else Cast(dtype)(x)


@elementwise
class Select(Elementwise):
    def infer(self, condition: Abstract, a: Abstract, b: Abstract) -> Abstract:  # type: ignore[override]
        common_dtype(self.name, ("bool",), condition)
        return Abstract(common_shape(self.name, condition, a, b), common_dtype(self.name, ANY, a, b))

    def reference(self, condition: Array, a: Array, b: Array) -> Array:  # type: ignore[override]
        return np.where(condition, a, b)

    def vjp(self, dy: Node, y: Node, condition: Node, a: Node, b: Node) -> tuple[None, Node, Node]:
        return None, masked(dy, condition), Select()(condition, dy.like(0), dy)


def masked(x: Node, keep: Node) -> Node:
    """`x` where `keep` holds and zero elsewhere, even where `x` is NaN."""
    return Select()(keep, x, x.like(0))


@elementwise
class Neg(Elementwise):
    accepts, function = NUMBERS, np.negative

    def vjp(self, dy: Node, y: Node, x: Node) -> tuple[Node]:
        return (-dy,)


@elementwise
class Abs(Elementwise):
    accepts, function = REALS, np.abs

    def vjp(self, dy: Node, y: Node, x: Node) -> tuple[Node]:
        return (dy * Sign()(x),)


@elementwise
class Sign(Stepwise):
    accepts, function = REALS, np.sign


@elementwise
class Floor(Stepwise):
    accepts, function = FLOATS, np.floor


@elementwise
class Round(Stepwise):
    """Halves go to the even neighbour."""

    accepts, function = FLOATS, np.rint


@elementwise
class ReLU(Elementwise):
    """Not Maximum, whose derivative at a tie is a half."""

    accepts, function = REALS, lambda x: np.maximum(x, 0)

    def vjp(self, dy: Node, y: Node, x: Node) -> tuple[Node]:
        return (masked(dy, y > 0),)


@elementwise
class Sqrt(Elementwise):
    function = np.sqrt

    def vjp(self, dy: Node, y: Node, x: Node) -> tuple[Node]:
        return (dy * 0.5 / y,)


@elementwise
class Exp(Elementwise):
    function = np.exp

    def vjp(self, dy: Node, y: Node, x: Node) -> tuple[Node]:
        return (dy * y,)


@elementwise
class Expm1(Elementwise):
    function = np.expm1

    def vjp(self, dy: Node, y: Node, x: Node) -> tuple[Node]:
        return (dy * Exp()(x),)


@elementwise
class Log(Elementwise):
    function = np.log

    def vjp(self, dy: Node, y: Node, x: Node) -> tuple[Node]:
        return (dy / x,)


@elementwise
class Log1p(Elementwise):
    function = np.log1p

    def vjp(self, dy: Node, y: Node, x: Node) -> tuple[Node]:
        return (dy / (x + 1),)


@elementwise
class Sin(Elementwise):
    function = np.sin

    def vjp(self, dy: Node, y: Node, x: Node) -> tuple[Node]:
        return (dy * Cos()(x),)


@elementwise
class Cos(Elementwise):
    function = np.cos

    def vjp(self, dy: Node, y: Node, x: Node) -> tuple[Node]:
        return (-dy * Sin()(x),)


@elementwise
class Tanh(Elementwise):
    function = np.tanh

    def vjp(self, dy: Node, y: Node, x: Node) -> tuple[Node]:
        return (dy * (1 - y * y),)


@elementwise
class Sigmoid(Elementwise):
    accepts, function = FLOATS, lambda x: np.exp(np.minimum(x, 0)) / (1 + np.exp(-np.abs(x)))

    def vjp(self, dy: Node, y: Node, x: Node) -> tuple[Node]:
        return (dy * (y * (1 - y)),)


@elementwise
class Erf(Elementwise):
    accepts, function = FLOATS, _special("erf")

    def vjp(self, dy: Node, y: Node, x: Node) -> tuple[Node]:
        return (dy * (Exp()(-(x * x)) * (2 / math.sqrt(math.pi))),)


@elementwise
class Add(Elementwise):
    accepts, function = NUMBERS, np.add

    def vjp(self, dy: Node, y: Node, a: Node, b: Node) -> tuple[Node, Node]:
        return dy, dy


@elementwise
class Sub(Elementwise):
    accepts, function = NUMBERS, np.subtract

    def vjp(self, dy: Node, y: Node, a: Node, b: Node) -> tuple[Node, Node]:
        return dy, -dy


@elementwise
class Mul(Elementwise):
    accepts, function = NUMBERS, np.multiply

    def vjp(self, dy: Node, y: Node, a: Node, b: Node) -> tuple[Node, Node]:
        return dy * b, dy * a


@elementwise
class Div(Elementwise):
    function = np.divide

    def vjp(self, dy: Node, y: Node, a: Node, b: Node) -> tuple[Node, Node]:
        share = dy / b
        return share, -(share * y)


@elementwise
class FloorDiv(Stepwise):
    """As in NumPy, an integer divided by zero is zero."""

    accepts, function = REALS, np.floor_divide


@elementwise
class Mod(Elementwise):
    """The remainder of FloorDiv, so it has the divisor's sign."""

    accepts, function = REALS, np.mod

    def vjp(self, dy: Node, y: Node, a: Node, b: Node) -> tuple[Node, Node]:
        return dy, -(dy * FloorDiv()(a, b))


def _power(a: Array, b: Array) -> Any:
    if a.dtype.kind != "i":
        return np.power(a, b)
    return np.where(b >= 0, np.power(a, np.maximum(b, 0)), np.where(np.abs(a) == 1, np.power(a, b & 1), 0))


@elementwise
class Pow(Elementwise):
    """A negative power of an integer is truncated."""

    accepts, function = NUMBERS, _power

    def vjp(self, dy: Node, y: Node, a: Node, b: Node) -> tuple[Node, Node]:
        # The selections keep 0 ** 0 and 0 ** b from giving NaN.
        lowered = Select()(Equal()(b, b.like(0)), b.like(1), b - 1)
        base = Select()(Equal()(a, a.like(0)), a.like(1), a)
        return dy * (b * Pow()(a, lowered)), dy * (y * Log()(base))


class _Extremum(Elementwise):
    """NaN wins. At a tie, each side gets half of the gradient."""

    accepts = ORDERED

    def vjp(self, dy: Node, y: Node, a: Node, b: Node) -> tuple[Node, Node]:
        share = Select()(Equal()(a, b), dy * 0.5, dy)
        return masked(share, Equal()(a, y)), masked(share, Equal()(b, y))


@elementwise
class Maximum(_Extremum):
    function = np.maximum


@elementwise
class Minimum(_Extremum):
    function = np.minimum


@elementwise
class Equal(Comparison):
    accepts, function = ANY, np.equal


@elementwise
class Less(Comparison):
    accepts, function = ORDERED, np.less


@elementwise
class LessEqual(Comparison):
    accepts, function = ORDERED, np.less_equal


@elementwise
class Not(Elementwise):
    accepts, function = BITS, np.invert


@elementwise
class And(Elementwise):
    accepts, function = BITS, np.bitwise_and


@elementwise
class Or(Elementwise):
    accepts, function = BITS, np.bitwise_or


@elementwise
class Xor(Elementwise):
    accepts, function = BITS, np.bitwise_xor


@elementwise
class ShiftLeft(Elementwise):
    accepts, function = INTEGERS, np.left_shift


@elementwise
class ShiftRight(Elementwise):
    accepts, function = INTEGERS, np.right_shift


@primitive(Kind.SOURCE)
class Iota(Primitive):
    """0, 1, 2, ... as int64."""

    length: Dim

    def infer(self) -> Abstract:
        return Abstract((self.length,), dtypes.int64)

    def reference(self) -> Array:
        return np.arange(self.length, dtype=np.int64)


@primitive(Kind.SOURCE)
class DimValue(Primitive):
    """A symbolic dimension as an int64 scalar."""

    dim: Dim

    def infer(self) -> Abstract:
        return Abstract((), dtypes.int64)

    def reference(self) -> Array:
        return np.asarray(self.dim, np.int64)


def dim_value(dim: Dim, dtype: DType) -> Node:
    return constant(dim, dtype) if isinstance(dim, int) else cast(DimValue(dim)(), dtype)


OPERATORS.update({"+": Add(), "-": Sub(), "*": Mul(), "/": Div(), "neg": Neg(), "<": Less()})
