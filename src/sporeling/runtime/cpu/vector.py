"""The vector language that kernels are written in. Running a kernel's Python prints its LLVM IR.

A value has any number of lanes, so the end of a row is just a shorter vector: nothing is masked, and no load or store
reaches past the data. Python's integers are constants, and its `for` loops unroll unless they are over `Code.range`.
"""

from __future__ import annotations

import contextlib
import struct
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from sporeling.ir import DType, dtypes

NAME = "function"  # of every function, until the linker names it by its digest
_FLOATS = {dtypes.float32: "float", dtypes.float64: "double"}


def type_name(dtype: DType, lanes: int = 1) -> str:
    element = _FLOATS.get(dtype) or ("i1" if dtype is dtypes.bool_ else f"i{8 * dtype.itemsize}")
    return element if lanes == 1 else f"<{lanes} x {element}>"


class Value:
    """A scalar or a vector in registers. Operators accept numbers, and repeat a scalar to match a vector."""

    __slots__ = ("code", "dtype", "lanes", "name")

    def __init__(self, code: Code, name: str, dtype: DType, lanes: int) -> None:
        self.code, self.name, self.dtype, self.lanes = code, name, dtype, lanes

    def __str__(self) -> str:
        return f"{type_name(self.dtype, self.lanes)} {self.name}"

    def like(self, other: Value | float) -> Value:
        return other if isinstance(other, Value) else self.code.constant(other, self.dtype, self.lanes)

    def spread(self, lanes: int) -> Value:
        if self.lanes == lanes:
            return self
        first = f"insertelement {type_name(self.dtype, lanes)} poison, {self}, i32 0"
        return self.code.emit(self.dtype, lanes, first).shuffle([0] * lanes)

    def shuffle(self, picks: Sequence[int | None], other: Value | None = None) -> Value:
        """The chosen lanes of this vector followed by `other`. None leaves a lane undefined."""
        if self.lanes == 1:
            return self.code.join([other if pick == 1 and other else self for pick in picks])
        if len(picks) == 1:
            return self.code.emit(self.dtype, 1, f"extractelement {self}, i32 {picks[0]}")
        mask = ", ".join("i32 poison" if pick is None else f"i32 {pick}" for pick in picks)
        second = other or f"{type_name(self.dtype, self.lanes)} poison"
        return self.code.emit(self.dtype, len(picks), f"shufflevector {self}, {second}, <{len(picks)} x i32> <{mask}>")

    def resized(self, lanes: int, fill: float | None = None) -> Value:
        """Cut, or extended by `fill`."""
        if lanes == self.lanes:
            return self
        extra = None if fill is None else self.lanes
        picks = [lane if lane < self.lanes else extra for lane in range(lanes)]
        return self.shuffle(picks, None if fill is None else self.like(fill))

    def binary(self, instruction: str, other: Value | float, dtype: DType | None = None) -> Value:
        a, b = _matched(self, self.like(other))
        return self.code.emit(dtype or self.dtype, a.lanes, f"{instruction} {a}, {b.name}")

    def _pick(self, floating: str, signed: str, unsigned: str | None = None) -> str:
        return floating if self.dtype.is_float else signed if self.dtype.family == "int" else unsigned or signed

    def __add__(self, other: Value | float) -> Value:
        return self if type(other) is int and other == 0 else self.binary(self._pick("fadd", "add"), other)

    def __sub__(self, other: Value | float) -> Value:
        return self if type(other) is int and other == 0 else self.binary(self._pick("fsub", "sub"), other)

    def __mul__(self, other: Value | float) -> Value:
        return self if type(other) is int and other == 1 else self.binary(self._pick("fmul", "mul"), other)

    __radd__, __rmul__ = __add__, __mul__

    def __rsub__(self, other: float) -> Value:
        return self.like(other) - self

    def __neg__(self) -> Value:
        return self.code.emit(self.dtype, self.lanes, f"fneg {self}") if self.dtype.is_float else 0 - self

    def __truediv__(self, other: Value | float) -> Value:
        return self.binary("fdiv", other)

    def __rtruediv__(self, other: float) -> Value:
        return self.like(other) / self

    def __floordiv__(self, other: Value | int) -> Value:
        """For positions, which are never negative; so is `%`."""
        return self if other == 1 else self.binary("udiv", other)

    def __mod__(self, other: Value | int) -> Value:
        return self.binary("urem", other)

    def __and__(self, other: Value | int) -> Value:
        return self.binary("and", other)

    def __or__(self, other: Value | int) -> Value:
        return self.binary("or", other)

    def __xor__(self, other: Value | int) -> Value:
        return self.binary("xor", other)

    def __invert__(self) -> Value:
        return self ^ -1

    def __lshift__(self, other: Value | int) -> Value:
        return self.binary("shl", other)

    def __rshift__(self, other: Value | int) -> Value:
        return self.binary(self._pick("", "ashr", "lshr"), other)

    def __lt__(self, other: Value | float) -> Value:
        return self.binary(self._pick("fcmp olt", "icmp slt", "icmp ult"), other, dtypes.bool_)

    def __le__(self, other: Value | float) -> Value:
        return self.binary(self._pick("fcmp ole", "icmp sle", "icmp ule"), other, dtypes.bool_)

    def __gt__(self, other: Value | float) -> Value:
        return self.like(other) < self

    def __ge__(self, other: Value | float) -> Value:
        return self.like(other) <= self

    def equals(self, other: Value | float) -> Value:
        return self.binary(self._pick("fcmp oeq", "icmp eq"), other, dtypes.bool_)

    def is_within(self, size: int) -> Value:
        """Whether this position is from 0 to `size` - 1."""
        return self.bits_as(dtypes.uint64) < size

    def any(self) -> Value:
        across = f"call i1 @llvm.vector.reduce.or.{self.suffix}({self})"
        return self if self.lanes == 1 else self.code.emit(dtypes.bool_, 1, across)

    def is_nan(self) -> Value:
        return self.binary("fcmp uno", self, dtypes.bool_)

    def select(self, a: Value | float, b: Value | float) -> Value:
        """`a` where this holds, else `b`. Two Python numbers are taken as int64."""
        model = a if isinstance(a, Value) else b if isinstance(b, Value) else self.code.constant(0, dtypes.int64)
        condition, a, b = _matched(self, model.like(a), model.like(b))
        return self.code.emit(a.dtype, a.lanes, f"select {condition}, {a}, {b}")

    def at_most(self, limit: Value | float) -> Value:
        """NaN stays NaN; so it does in `at_least`."""
        return (self > limit).select(limit, self)

    def at_least(self, limit: Value | float) -> Value:
        return (self < limit).select(limit, self)

    def call(self, intrinsic: str, *others: Value | float) -> Value:
        operands = _matched(self, *map(self.like, others))
        lanes = operands[0].lanes
        call = f"call {type_name(self.dtype, lanes)} @llvm.{intrinsic}.{operands[0].suffix}"
        return self.code.emit(self.dtype, lanes, f"{call}({', '.join(map(str, operands))})")

    @property
    def suffix(self) -> str:
        element = f"f{8 * self.dtype.itemsize}" if self.dtype.is_float else type_name(self.dtype)
        return element if self.lanes == 1 else f"v{self.lanes}{element}"

    def fma(self, factor: Value | float, addend: Value | float) -> Value:
        """`self * factor + addend`, rounded once where the processor can."""
        return self.call("fmuladd", factor, addend)

    def convert(self, instruction: str, dtype: DType) -> Value:
        if type_name(dtype) == type_name(self.dtype):
            return Value(self.code, self.name, dtype, self.lanes)
        return self.code.emit(dtype, self.lanes, f"{instruction} {self} to {type_name(dtype, self.lanes)}")

    def bits_as(self, dtype: DType) -> Value:
        return self.convert("bitcast", dtype)


Index = int | Value


def _matched(*values: Value) -> list[Value]:
    lanes = max(value.lanes for value in values)
    return [value.spread(lanes) for value in values]


def least(a: Index, b: Index) -> Index:
    if isinstance(a, Value):
        return a.at_most(b)
    return b.at_most(a) if isinstance(b, Value) else min(a, b)


class Pointer:
    """The address of an element. It reads and writes raw bits: a bool is a byte, and a half-precision float 16 bits."""

    __slots__ = ("code", "dtype", "name")

    def __init__(self, code: Code, name: str, dtype: DType) -> None:
        self.code, self.name = code, name
        self.dtype = (
            dtypes.uint8
            if dtype is dtypes.bool_
            else dtypes.uint16
            if dtype.is_float and dtype not in _FLOATS
            else dtype
        )

    def __add__(self, offset: Index) -> Pointer:
        if isinstance(offset, int) and offset == 0:
            return self
        step = f"getelementptr {type_name(self.dtype)}, ptr {self.name}, {self.code.index(offset)}"
        return Pointer(self.code, self.code.assign(step), self.dtype)

    def load(self, lanes: int = 1, stride: int = 1) -> Value:
        if lanes > 1 and stride != 1:
            return self.code.join([(self + lane * stride).load() for lane in range(lanes)])
        load = f"load {type_name(self.dtype, lanes)}, ptr {self.name}, align {self.dtype.itemsize}"
        return self.code.emit(self.dtype, lanes, load)

    def store(self, value: Value, stride: int = 1) -> None:
        if value.lanes > 1 and stride != 1:
            for lane in range(value.lanes):
                (self + lane * stride).store(value.shuffle([lane]))
        else:
            self.code.line(f"store {value}, ptr {self.name}, align {self.dtype.itemsize}")

    def where(self, condition: Value, otherwise: Pointer) -> Pointer:
        return Pointer(
            self.code, self.code.assign(f"select {condition}, ptr {self.name}, ptr {otherwise.name}"), self.dtype
        )

    def clear(self, count: int) -> None:
        self.code.line(f"call void @llvm.memset.p0.i64(ptr {self.name}, i8 0, i64 {count * self.dtype.itemsize}, i1 0)")

    def prefetch(self) -> None:
        """Start to bring the line into the level 2 cache. Any address will do: it never faults."""
        self.code.line(f"call void @llvm.prefetch.p0(ptr {self.name}, i32 0, i32 2, i32 1)")


class Variable:
    """A value that a loop or a branch changes. LLVM keeps it in a register."""

    def __init__(self, first: Value) -> None:
        self._first, self._type = first, type_name(first.dtype, first.lanes)
        self._cell = first.code.assign(f"alloca {self._type}", at_entry=True)
        self.value = first

    @property
    def value(self) -> Value:
        return self._first.code.emit(self._first.dtype, self._first.lanes, f"load {self._type}, ptr {self._cell}")

    @value.setter
    def value(self, value: Value) -> None:
        value.code.line(f"store {value.spread(self._first.lanes)}, ptr {self._cell}")


class Code:
    """The body of one function."""

    def __init__(self) -> None:
        self._entry: list[str] = []
        self._lines: list[str] = []
        self._count = 0

    def text(self, parameters: str) -> str:
        body = "\n".join(self._entry + self._lines)
        attributes = 'nounwind "prefer-vector-width"="512" "min-legal-vector-width"="512"'
        return f"define i64 @{NAME}({parameters}) {attributes} {{\nentry:\n{body}\nret i64 0\n}}\n"

    def line(self, text: str) -> None:
        self._lines.append(text)

    def assign(self, expression: str, at_entry: bool = False) -> str:
        self._count += 1
        (self._entry if at_entry else self._lines).append(f"%v{self._count} = {expression}")
        return f"%v{self._count}"

    def emit(self, dtype: DType, lanes: int, expression: str) -> Value:
        return Value(self, self.assign(expression), dtype, lanes)

    def constant(self, number: Any, dtype: DType, lanes: int = 1) -> Value:
        if dtype.is_float:
            literal = "0x" + struct.pack(">d", np.array(number).astype(dtype.numpy)).hex()
        else:
            literal = str(bool(number)).lower() if dtype is dtypes.bool_ else str(int(number))
        return Value(self, literal if lanes == 1 else f"splat ({type_name(dtype)} {literal})", dtype, lanes)

    def index(self, position: Index) -> Value:
        return position if isinstance(position, Value) else self.constant(position, dtypes.int64)

    def indices(self, numbers: Iterable[int]) -> Value:
        items = [f"i64 {number}" for number in numbers]
        return Value(self, f"<{', '.join(items)}>", dtypes.int64, len(items))

    def join(self, scalars: Sequence[Value]) -> Value:
        if len(scalars) == 1:
            return scalars[0]
        vector = Value(self, "poison", scalars[0].dtype, len(scalars))
        for lane, scalar in enumerate(scalars):
            vector = self.emit(vector.dtype, vector.lanes, f"insertelement {vector}, {scalar}, i32 {lane}")
        return vector

    def _label(self) -> str:
        self._count += 1
        return f"b{self._count}"

    @contextlib.contextmanager
    def when(self, condition: Value | bool) -> Iterator[None]:
        inside, after = self._label(), self._label()
        test = condition if isinstance(condition, Value) else self.constant(condition, dtypes.bool_)
        self.line(f"br {test}, label %{inside}, label %{after}\n{inside}:")
        yield
        self.line(f"br label %{after}\n{after}:")

    @contextlib.contextmanager
    def forever(self) -> Iterator[str]:
        """An endless loop. It gives the label that `jump` leaves it by."""
        head, after = self._label(), self._label()
        self.line(f"br label %{head}\n{head}:")
        yield after
        self.line(f"br label %{head}\n{after}:")

    def jump(self, label: str) -> None:
        self.line(f"br label %{label}\n{self._label()}:")

    def finish(self, result: Index) -> None:
        self.line(f"ret {self.index(result)}\n{self._label()}:")

    def range(self, start: Index, stop: Index, step: int = 1) -> Iterator[Index]:
        """A loop in the generated code: the Python body runs once, or not at all if the loop is known to be empty."""
        if isinstance(start, int) and isinstance(stop, int) and stop - start <= step:
            yield from range(start, stop, step)
            return
        counter, head, after = Variable(self.index(start)), self._label(), self._label()
        self.line(f"br {self.index(start) < stop}, label %{head}, label %{after}\n{head}:")
        position = counter.value
        yield position
        counter.value = following = position.binary("add nsw", step)
        self.line(f"br {following < stop}, label %{head}, label %{after}\n{after}:")

    def tiles(self, size: int, width: int, part: Index = 0, parts: int = 1) -> Iterator[tuple[Index, int]]:
        """(start, length) of the tiles that cover `size`: a loop over the whole ones, then the rest.

        With `parts`, only one share of them; the last share has the rest.
        """
        whole = size // width
        first, last = (0, whole) if parts == 1 else (part * whole // parts, (part + 1) * whole // parts)
        for start in self.range(first * width, last * width, width) if whole else ():
            yield start, width
        if size % width:
            with self.when(self.index(part).equals(parts - 1)) if parts > 1 else contextlib.nullcontext():
                yield whole * width, size % width


def pieces(length: int, width: int) -> list[tuple[int, int]]:
    """(start, lanes) of the vectors in a tile."""
    return [(start, min(width, length - start)) for start in range(0, length, width)]
