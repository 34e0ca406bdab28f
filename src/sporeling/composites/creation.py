"""Making tensors from sizes and numbers."""

from __future__ import annotations

import math

from sporeling import primitives as p
from sporeling.composites.arguments import Size, dtype_argument, integer, require, shape_argument, tensor_argument
from sporeling.composites.arithmetic import cast, where
from sporeling.ir import Dim, DType, Shape, SymbolicDim, dtypes
from sporeling.tensor import Operand, Tensor, build, composite, tensor_of
from sporeling.tensor.promotion import result_type

__all__ = [
    "arange", "eye", "fill", "full", "full_like", "linspace", "logspace", "ones", "ones_like", "zeros", "zeros_like",
]  # fmt: skip


def iota(shape: Shape, axis: int = 0) -> Tensor:
    """Inside a composite: the int64 positions along `axis`, which broadcast against `shape`."""
    axis %= len(shape)
    return tensor_of(p.reshape(p.Iota(shape[axis])(), (n if k == axis else 1 for k, n in enumerate(shape))))


@composite
def full(size: Size, fill_value: Operand, *, dtype: DType | None = None) -> Tensor:
    """A tensor of one value. Without `dtype`, it has the value's."""
    value = cast(fill_value, dtype or result_type(fill_value))
    return build(p.broadcast_to, value, shape=shape_argument("full", size))


@composite
def zeros(size: Size, dtype: DType | None = None) -> Tensor:
    """A tensor of zeros, float32 by default."""
    return full(shape_argument("zeros", size), 0, dtype=dtype or dtypes.float32)


@composite
def ones(shape: Size, dtype: DType | None = None) -> Tensor:
    """A tensor of ones, float32 by default."""
    return full(shape_argument("ones", shape), 1, dtype=dtype or dtypes.float32)


@composite
def full_like(input: Tensor, fill_value: Operand, *, dtype: DType | None = None) -> Tensor:
    """A tensor of one value, with the shape and (by default) the dtype of `input`."""
    return full(tensor_argument("full_like", input).shape, fill_value, dtype=dtype or input.dtype)


@composite
def zeros_like(input: Tensor, *, dtype: DType | None = None) -> Tensor:
    """Zeros with the shape and (by default) the dtype of `input`."""
    return full_like(input, 0, dtype=dtype)


@composite
def ones_like(input: Tensor, *, dtype: DType | None = None) -> Tensor:
    """Ones with the shape and (by default) the dtype of `input`."""
    return full_like(input, 1, dtype=dtype)


@composite
def fill(type: DType, shape: Size, value: Operand) -> Tensor:
    """A tensor of one value, with the dtype `type`."""
    return full(shape, value, dtype=type)


def arange(start: Operand = 0, end: Operand | None = None, step: Operand = 1, *, dtype: DType | None = None) -> Tensor:
    """The numbers from `start` up to, but without, `end`. They are int64 if all three are integers."""
    start, end = (0, start) if end is None else (start, end)
    given = result_type(start, end, step)
    first, last, stride = (x.item() if isinstance(x, Tensor) else x for x in (start, end, step))
    require("arange", stride != 0, "the step must not be zero", stride)
    if isinstance(last - first, int | SymbolicDim) and isinstance(stride, int):
        count = (last - first + stride - (1 if stride > 0 else -1)) // stride
    else:
        count = math.ceil((last - first) / stride)
    count = max(count, 0) if isinstance(count, int) else count
    return _progression(first, stride, count, dtype or (given if given.is_inexact else dtypes.int64))


@composite
def _progression(start: Operand, step: Operand, count: Dim, dtype: DType) -> Tensor:
    places = iota((count,))
    if result_type(start, step).is_inexact:
        places = cast(places, dtypes.float64)
    return cast(places * step + start, dtype)


@composite
def linspace(start: Operand, end: Operand, steps: int, *, dtype: DType | None = None) -> Tensor:
    """`steps` evenly spaced numbers, from `start` to `end`."""
    (steps,) = shape_argument("linspace", integer("linspace", "steps", steps))
    first, last, places = cast(start, dtypes.float64), cast(end, dtypes.float64), iota((steps,))
    values = first + places * ((last - first) / max(steps - 1, 1))
    return cast(where((places == steps - 1) & (places > 0), last, values), dtype or result_type(start, end, 0.0))


@composite
def eye(n: int, m: int | None = None, dtype: DType | None = None) -> Tensor:
    """An `n` by `m` matrix with ones on its diagonal."""
    shape = shape_argument("eye", (n, n if m is None else m))
    return cast(iota(shape, 0) == iota(shape, 1), dtype_argument("eye", dtype, dtypes.float32))


@composite
def logspace(start: Operand, end: Operand, steps: int, base: float = 10, *, dtype: DType = dtypes.float32) -> Tensor:
    """`base` to the power of `linspace(start, end, steps)`."""
    return cast(base ** linspace(start, end, steps, dtype=dtypes.float64), dtype)
