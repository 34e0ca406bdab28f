"""Python numbers whose values are not known until the graph runs: counters, flags, `int(tensor)`."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from sporeling import primitives as p
from sporeling.compiler.state import apply, contents
from sporeling.ir import DType, Node, Origin, SymbolicDim, UnknownValue, constant, dtypes, originating
from sporeling.tensor import Scalar, Tensor, active

DTYPES = {bool: dtypes.bool_, int: dtypes.int64, float: dtypes.float64}
_TYPES = {dtype: kind for kind, dtype in DTYPES.items()}
_LARGEST = 2.0**62  # an int is held in 64 bits; past this the graph stops, and Python takes over


class Number(Scalar):
    """Computes as a bool, int or float does. Where only a real one will do, its value is asked for."""

    __slots__ = ()

    @staticmethod
    def of(node: Node) -> Number:
        return Number._standing_for(node, active.tape)

    @property
    def kind(self) -> type:
        return _TYPES[self.dtype]

    def __hash__(self) -> int:
        return hash(self.item())

    def __repr__(self) -> str:
        return repr(self.item())

    __str__ = __repr__

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec)

    def __round__(self, digits: int | None = None) -> Any:
        return round(self.item(), digits)

    def __neg__(self) -> Any:
        return self * -1

    def __pos__(self) -> Any:
        return self * 1

    def __invert__(self) -> Any:
        return -1 - self if self.kind is not float else ~self.item()

    def __abs__(self) -> Any:
        return Number.of(p.Abs()(active.tape.node_of(+self)))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(self.item(), dtype)


def dtype_of(value: object) -> DType | None:
    """The dtype that holds this number exactly, if it is one."""
    if type(value) is Number:
        return value.dtype
    return None if type(value) is int and abs(value) >= _LARGEST else DTYPES.get(type(value))


def number_node(value: Any, dtype: DType) -> Node:
    return p.cast(active.tape.node_of(value), dtype) if type(value) is Number else constant(value, dtype)


def _expect(condition: Node) -> bool:
    expect = getattr(active.tape, "expect", None)
    return bool(expect(condition) if expect else Number.of(condition))


def _fits(wide: Node) -> bool:
    return _expect(p.Abs()(wide) < _LARGEST)


def converted(x: Tensor, kind: type) -> Any:
    """`bool(x)`, `int(x)` or `float(x)`."""
    if x._type.size != 1 or x.dtype.family == "complex" or x.dtype is dtypes.uint64:
        return kind(x)
    with originating(Origin.here()):
        node = p.reshape(active.tape.node_of(x), ())
        if kind is int and x.dtype.is_float and not _fits(p.cast(node, dtypes.float64)):
            return int(Number.of(p.cast(node, dtypes.float64)).item())
        if kind is bool and x.dtype is not dtypes.bool_:
            node = p.Not()(p.Equal()(node, node.like(0)))
        return Number.of(p.StopGradient()(p.cast(node, DTYPES[kind])) if kind is float else p.cast(node, DTYPES[kind]))


def truth(value: Any) -> Any:
    """`bool(value)`, as a Number if that is not known yet."""
    return converted(value, bool) if isinstance(value, Tensor) and active.tape.is_staging else bool(value)


_COMPARISONS: dict[str, Callable[[Node, Node], Node]] = {
    "lt": p.Less(),
    "le": p.LessEqual(),
    "gt": lambda a, b: p.Less()(b, a),
    "ge": lambda a, b: p.LessEqual()(b, a),
    "eq": p.Equal(),
    "ne": lambda a, b: p.Not()(p.Equal()(a, b)),
}
_SUMS = {"add": p.Add(), "sub": p.Sub(), "mul": p.Mul()}
_QUOTIENTS = {"truediv": p.Div(), "floordiv": p.FloorDiv(), "mod": p.Mod()}
_BITWISE = {"and": p.And(), "or": p.Or(), "xor": p.Xor()}


def _compute(name: str, a: Any, b: Any) -> Node | None:
    """None where the graph would not give what Python does."""
    found = {dtype_of(a), dtype_of(b)}
    if None in found:
        return None
    dtype = dtypes.float64 if dtypes.float64 in found or name == "truediv" else dtypes.int64
    if name in _BITWISE and dtype is dtypes.int64:
        dtype = dtypes.bool_ if found == {dtypes.bool_} else dtype
        return _BITWISE[name](number_node(a, dtype), number_node(b, dtype))
    x, y = number_node(a, dtype), number_node(b, dtype)
    if name in _COMPARISONS:
        return _COMPARISONS[name](x, y)
    if name in _QUOTIENTS:
        is_safe = _expect(p.Not()(p.Equal()(y, y.like(0)))) if type(b) is Number else b != 0
        return _QUOTIENTS[name](x, y) if is_safe else None
    if name == "pow" and type(b) is int and 0 < b <= 4 and dtype is dtypes.int64:
        return number_node(a * a ** (b - 1) if b > 1 else a, dtype)
    if name == "pow" and dtype is dtypes.float64:  # Python raises, or goes complex, where this is not finite
        power = p.Pow()(x, y)
        return power if _expect(p.Abs()(power) < np.inf) else None
    if name not in _SUMS:
        return None
    small = 1 if name == "mul" else 2**16  # a counter would take years to overflow
    if dtype is dtypes.float64 or dtypes.bool_ in found or any(type(v) is int and abs(v) <= small for v in (a, b)):
        return _SUMS[name](x, y)
    return _SUMS[name](x, y) if _fits(_SUMS[name](*(p.cast(v, dtypes.float64) for v in (x, y)))) else None


def _operator(name: str, is_reflected: bool = False) -> Callable[[Number, Any], Any]:
    function = getattr(operator, f"__{name}__")

    def method(self: Number, other: Any) -> Any:
        if other is None or (isinstance(other, Tensor) and not other.is_weak):
            return NotImplemented
        a, b = (other, self) if is_reflected else (self, other)
        with originating(Origin.here()):
            node = _compute(name, a, b)
        return function(plain(a), plain(b)) if node is None else Number.of(node)

    return method


for _name in _COMPARISONS:
    setattr(Number, f"__{_name}__", _operator(_name))
for _name in (*_SUMS, *_QUOTIENTS, *_BITWISE, "pow", "lshift", "rshift"):
    setattr(Number, f"__{_name}__", _operator(_name))
    setattr(Number, f"__i{_name}__", _operator(_name))
    setattr(Number, f"__r{_name}__", _operator(_name, is_reflected=True))


def _parts(value: Any) -> Any:
    if isinstance(value, tuple | list):
        return value
    if type(value) is slice:
        return value.start, value.stop, value.step
    return value.values() if isinstance(value, dict) else ()


def has_numbers(value: Any, kind: type = Number) -> bool:
    return type(value) is kind or any(has_numbers(x, kind) for x in _parts(value))


def plain(value: Any) -> Any:
    """The value with real numbers in place of the Numbers in it."""
    if type(value) is Number:
        return value.item()
    if not has_numbers(value):
        return value
    parts = [plain(x) for x in _parts(value)]
    if isinstance(value, list | dict):  # in place, since whoever gets it may change it
        apply(value, dict(zip(contents(value), parts, strict=True)))
        return value
    return type(value)(*parts) if type(value) is slice or hasattr(value, "_fields") else type(value)(parts)


def known(value: Any) -> Any:
    """`plain`, for code that could not use a symbolic dimension either."""
    if has_numbers(value, SymbolicDim):
        raise Origin.here().locate(UnknownValue("Python needs a dimension that is not known until the graph runs."))
    return plain(value)
