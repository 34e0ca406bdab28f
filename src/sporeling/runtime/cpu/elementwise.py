"""Elementwise primitives in the vector language. Half-precision values are float32 in registers."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable

import numpy as np

from sporeling import primitives as p
from sporeling.ir import DType, Node, Primitive, dtypes
from sporeling.ir.dtypes import bfloat16, bool_, float16, float32, float64, int64, uint8, uint16, uint32, uint64
from sporeling.primitives.custom import Afresh
from sporeling.runtime.cpu import transcendental
from sporeling.runtime.cpu.vector import Value, type_name


def _halves(lanes: int) -> str:
    return "half" if lanes == 1 else f"<{lanes} x half>"


def decode(bits: Value, dtype: DType) -> Value:
    """From memory's form to that of registers."""
    if dtype is float16:
        half = bits.code.assign(f"bitcast {bits} to {_halves(bits.lanes)}")
        return bits.code.emit(
            float32, bits.lanes, f"fpext {_halves(bits.lanes)} {half} to {type_name(float32, bits.lanes)}"
        )
    if dtype is bfloat16:
        return (bits.convert("zext", uint32) << 16).bits_as(float32)
    return ~bits.equals(0) if dtype is bool_ else bits


def encode(x: Value, dtype: DType) -> Value:
    if dtype is float16:
        half = x.code.assign(f"fptrunc {x} to {_halves(x.lanes)}")
        return x.code.emit(uint16, x.lanes, f"bitcast {_halves(x.lanes)} {half} to {type_name(uint16, x.lanes)}")
    if dtype is bfloat16:
        bits = x.bits_as(uint32)
        nearest_even = (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16
        return x.is_nan().select(0x7FC0, nearest_even).convert("trunc", uint16)
    return x.convert("zext", uint8) if dtype is bool_ else x


def cast(x: Value, dtype: DType) -> Value:
    source = x.dtype
    if dtype is bool_:
        return ~x.equals(0)
    if source.is_float and dtype.is_float:
        return x.convert("fpext" if dtype is float64 else "fptrunc", dtype)
    if dtype.is_float:
        return x.convert("sitofp" if source.family == "int" else "uitofp", dtype)
    if source.is_float:
        wide, name = (
            (x.code.constant(0, uint64, x.lanes), "fptoui")
            if dtype is uint64
            else (x.code.constant(0, int64, x.lanes), "fptosi")
        )
        call = f"call {type_name(int64, x.lanes)} @llvm.{name}.sat.{wide.suffix}.{x.suffix}({x})"
        return x.code.emit(wide.dtype, x.lanes, call).convert("trunc", dtype)
    if source is not bool_ and dtype.itemsize < source.itemsize:
        return x.convert("trunc", dtype)
    return x.convert("sext" if source.family == "int" else "zext", dtype)


def maximum(a: Value, b: Value) -> Value:
    return a.is_nan().select(a, (a > b).select(a, b)) if a.dtype.is_float else (a > b).select(a, b)


def minimum(a: Value, b: Value) -> Value:
    return a.is_nan().select(a, (a < b).select(a, b)) if a.dtype.is_float else (a < b).select(a, b)


def _divmod(a: Value, b: Value) -> tuple[Value, Value]:
    """NumPy's, which never traps."""
    by_zero = b.equals(0)
    if a.dtype.is_float:
        rest = a.binary("frem", b)
        wraps = ~rest.equals(0) & ((rest < 0) ^ (b < 0))
        quotient = (a - rest) / b - wraps.select(a.like(1), 0)
        floor = quotient.call("floor")
        floor = quotient.equals(0).select(
            a.like(0).call("copysign", a / b), (quotient - floor > 0.5).select(floor + 1, floor)
        )
        return by_zero.select(a / b, floor), rest.equals(0).select(
            a.like(0).call("copysign", b), wraps.select(rest + b, rest)
        )
    if a.dtype.family == "uint":
        safe = by_zero.select(1, b)
        return by_zero.select(0, a // safe), a % safe
    safe = (by_zero | b.equals(-1)).select(1, b)
    quotient, rest = a.binary("sdiv", safe), a.binary("srem", safe)
    wraps = ~rest.equals(0) & ((rest ^ b) < 0)
    quotient = b.equals(-1).select(-a, wraps.select(quotient - 1, quotient))
    return by_zero.select(0, quotient), wraps.select(rest + b, rest)


def _shift(a: Value, count: Value, move: Callable[[Value, Value], Value], beyond: Value) -> Value:
    fits = (count >= 0) & (count < 8 * a.dtype.itemsize)
    return fits.select(move(a, fits.select(count, 0)), beyond)


def _library(name: str) -> Callable[[Value], Value]:
    """Our own vector function for float32, and the C library's for float64."""

    def call(x: Value) -> Value:
        if x.dtype is float32:
            return getattr(transcendental, name)(x)  # type: ignore[no-any-return]
        lanes = [x.shuffle([lane]) for lane in range(x.lanes)]
        return x.code.join([x.code.emit(float64, 1, f"call double @{name}({lane})") for lane in lanes])

    return call


DECLARATIONS = "".join(
    f"declare double @{name}(double)\n" for name in ("exp", "expm1", "log", "log1p", "sin", "cos", "tanh", "erf")
)

OPERATIONS: dict[type[Primitive], Callable[..., Value]] = {
    p.Add: operator.add,
    p.Sub: operator.sub,
    p.Mul: operator.mul,
    p.Div: operator.truediv,
    p.Neg: operator.neg,
    Afresh: lambda x: x,
    p.FloorDiv: lambda a, b: _divmod(a, b)[0],
    p.Mod: lambda a, b: _divmod(a, b)[1],
    p.Pow: lambda a, b: a.call("pow", b),
    p.Maximum: maximum,
    p.Minimum: minimum,
    p.ReLU: lambda x: x.at_least(0),
    p.Abs: lambda x: x.call("fabs") if x.dtype.is_float else (x < 0).select(-x, x),
    p.Sign: lambda x: (x > 0).select(1, (x < 0).select(-1, x.equals(0).select(0, x))),
    p.Floor: lambda x: x.call("floor"),
    p.Round: lambda x: x.call("rint"),
    p.Sqrt: lambda x: x.call("sqrt"),
    p.Sigmoid: lambda x: transcendental.sigmoid(x) if x.dtype is float32 else 1.0 / (_library("exp")(-x) + 1.0),
    **{op: _library(op.__name__.lower()) for op in (p.Exp, p.Expm1, p.Log, p.Log1p, p.Sin, p.Cos, p.Tanh, p.Erf)},
    p.Equal: Value.equals,
    p.Less: operator.lt,
    p.LessEqual: operator.le,
    p.Select: Value.select,
    p.Not: operator.invert,
    p.And: operator.and_,
    p.Or: operator.or_,
    p.Xor: operator.xor,
    p.ShiftLeft: lambda a, n: _shift(a, n, operator.lshift, a.like(0)),
    p.ShiftRight: lambda a, n: _shift(a, n, operator.rshift, (a < 0).select(a.like(-1), 0)),
}

# Recomputing one of these costs less than storing its result and loading it again.
CHEAP = frozenset(
    {p.Add, p.Sub, p.Mul, p.Neg, p.ReLU, p.Abs, p.Maximum, p.Minimum, p.Equal, p.Less, p.LessEqual, p.Select, p.Cast}
    | {p.Not, p.And, p.Or, p.Xor}
)

COMBINERS: dict[type[Primitive], Callable[[Value, Value], Value]] = {
    p.ReduceSum: operator.add,
    p.ReduceProd: operator.mul,
    p.ReduceMax: maximum,
    p.ReduceMin: minimum,
}


def neutral(reduction: Node) -> float:
    """The value that a reduction starts from."""
    dtype, is_max = reduction.dtype, isinstance(reduction.prim, p.ReduceMax)
    if isinstance(reduction.prim, p.ReduceSum | p.ReduceProd):
        return int(isinstance(reduction.prim, p.ReduceProd))
    if dtype.is_integer:
        return np.iinfo(dtype.numpy).min if is_max else np.iinfo(dtype.numpy).max
    return not is_max if dtype is bool_ else -math.inf if is_max else math.inf


def supports(node: Node) -> bool:
    if isinstance(node.prim, p.Pow):
        return node.dtype.is_float
    return type(node.prim) in OPERATIONS or isinstance(node.prim, p.Cast)


def apply(node: Node, operands: list[Value]) -> Value:
    held = dtypes.accumulator(node.dtype)
    result = cast(operands[0], held) if isinstance(node.prim, p.Cast) else OPERATIONS[type(node.prim)](*operands)
    return result if held is node.dtype else decode(encode(result, node.dtype), node.dtype)
