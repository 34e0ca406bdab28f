"""Combining the elements along axes. An `axis` of None or () means all of them."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from sporeling import primitives as p
from sporeling.composites import arithmetic, elementary, shapes, special
from sporeling.composites.arguments import Axes, axis_index, reduced_axes, require, tensor_argument
from sporeling.composites.creation import iota
from sporeling.composites.indexing import along, elements_at
from sporeling.ir import Dim, DType, Node, dtypes
from sporeling.primitives.reductions import Reduction
from sporeling.tensor import Operand, Tensor, build, composite, node_of, tensor_of

__all__ = [
    "all", "amax", "amin", "aminmax", "any", "argmax", "argmin", "count_nonzero", "cov", "cummax", "cummin", "cumprod",
    "cumsum", "diff", "logcumsumexp", "logsumexp", "max", "mean", "min", "nanmean", "nansum", "prod", "std", "std_mean",
    "sum", "trapz", "var", "var_mean",
]  # fmt: skip


def _dropping(x: Node, axes: tuple[int, ...], keepdims: bool) -> Tensor:
    return tensor_of(x if keepdims else p.reshape(x, (n for axis, n in enumerate(x.shape) if axis not in axes)))


def reduce(kind: type[Reduction], x: Tensor, axis: Axes, keepdims: bool) -> Tensor:
    """Inside a composite: apply a reduction, keeping the dtype."""
    axes = reduced_axes(kind.__name__, axis, tensor_argument(kind.__name__, x).ndim)
    require(kind.__name__, isinstance(keepdims, int), "'keepdims' must be a bool", repr(keepdims), TypeError)
    return _dropping(kind(axes)(node_of(x)) if axes else node_of(x), axes, keepdims)


def count(x: Tensor, axis: Axes) -> Dim:
    """How many elements go into each result."""
    return math.prod(x.shape[k] for k in reduced_axes("mean", axis, x.ndim))


def accumulated(x: Tensor, dtype: DType | None) -> Tensor:
    """`x` in the dtype of its sum: integers and bools widen to int64."""
    return arithmetic.cast(x, dtype or (x.dtype if x.dtype.is_inexact or x.dtype is dtypes.uint64 else dtypes.int64))


@composite
def sum(input: Tensor, dim: Axes = None, keepdim: bool = False, *, dtype: DType | None = None) -> Tensor:
    """The sum. Integers and bools are summed as int64."""
    x = accumulated(tensor_argument("sum", input), dtype)
    return reduce(p.ReduceMax if x.dtype is dtypes.bool_ else p.ReduceSum, x, dim, keepdim)


@composite
def prod(input: Tensor, axis: Axes = None, keep_dims: bool = False, dtype: DType | None = None) -> Tensor:
    """The product. Integers and bools are multiplied as int64."""
    return reduce(p.ReduceProd, accumulated(tensor_argument("prod", input), dtype), axis, keep_dims)


@composite
def mean(x: Tensor, axis: Axes = None, keep_dims: bool = False) -> Tensor:
    """The mean. That of no elements is NaN. As in MindSpore, that of integers is truncated to their dtype."""
    axes = reduced_axes("mean", axis, tensor_argument("mean", x).ndim)
    values = node_of(x.astype(dtypes.float64) if x.dtype.is_integer else elementary.inexact(x))
    result = _dropping(p.mean(values, axes) if axes else values, axes, keep_dims)
    return result.astype(x.dtype) if x.dtype.is_integer else result


def _extreme(greatest: bool, x: Tensor, axis: Axes, keepdims: bool, initial: Operand | None, where: Any) -> Tensor:
    kind, pick = (p.ReduceMax, arithmetic.maximum) if greatest else (p.ReduceMin, arithmetic.minimum)
    if initial is None:
        require(kind.__name__, where is None or where is True, "'where' needs an 'initial' value", None)
        return reduce(kind, x, axis, keepdims)
    start = arithmetic.cast(initial, x.dtype)
    if count(x, axis) == 0:
        return reduce(p.ReduceSum, x, axis, keepdims) + start
    return pick(reduce(kind, x if where is None else arithmetic.where(where, x, start), axis, keepdims), start)


@composite
def amax(
    input: Tensor, axis: Axes = None, keepdims: bool = False, *, initial: Operand | None = None, where: Any = None
) -> Tensor:
    """The greatest of `initial` and the elements at which `where` holds. NaN wins, and ties share the gradient."""
    return _extreme(True, input, axis, keepdims, initial, where)


@composite
def amin(
    input: Tensor, axis: Axes = None, keepdims: bool = False, *, initial: Operand | None = None, where: Any = None
) -> Tensor:
    """The least of `initial` and the elements at which `where` holds. NaN wins, and ties share the gradient."""
    return _extreme(False, input, axis, keepdims, initial, where)


def _first_place(x: Tensor, best: Tensor, axis: int, keepdims: bool) -> Tensor:
    is_best = (x == best) | (x != x)
    return amin(arithmetic.where(is_best, iota(x.shape, axis), x.shape[axis]), axis, keepdims)


@composite
def arg_extreme(greatest: bool, x: Tensor, axis: int | None, keepdims: bool) -> Tensor:
    name = "argmax" if greatest else "argmin"
    if axis is None or not tensor_argument(name, x).ndim:
        return arg_extreme(greatest, x.reshape(x.size), 0, False).reshape((1,) * x.ndim if keepdims else ())
    axis = axis_index(name, axis, x.ndim)
    return _first_place(x, _extreme(greatest, x, axis, True, None, None), axis, keepdims)


@composite
def argmax(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """The first index of the greatest element, as int64. Without `dim`, it is an index into the flattened input."""
    return arg_extreme(True, input, dim, keepdim)


@composite
def argmin(input: Tensor, axis: int | None = None, keepdims: bool = False) -> Tensor:
    """The first index of the least element, as int32. Without `axis`, it is an index into the flattened input."""
    return arg_extreme(False, input, axis, keepdims).astype(dtypes.int32)


def _extreme_and_index(
    greatest: bool, x: Tensor, axis: int | None, keepdims: bool, initial: Operand | None, where: Any
) -> tuple[Tensor, Tensor]:
    if axis is None or not x.ndim:
        return _extreme(greatest, x, axis, keepdims, initial, where), arithmetic.cast(0, dtypes.int64)
    if initial is not None or isinstance(where, Tensor):
        x = _extreme(greatest, x[None], 0, False, initial, where)
    index = arg_extreme(greatest, x, axis, True)
    best = elements_at(x, axis, index)  # so that only the indexed element gets the gradient
    return _dropping(node_of(best), (axis % x.ndim,), keepdims), _dropping(node_of(index), (axis % x.ndim,), keepdims)


@composite
def max(
    input: Tensor, axis: int | None = None, keepdims: bool = False, *, initial: Operand | None = None, where: Any = None
) -> tuple[Tensor, Tensor]:
    """The greatest elements along `axis` and their first indices. Without `axis`, the index is 0."""
    return _extreme_and_index(True, tensor_argument("max", input), axis, keepdims, initial, where)


@composite
def min(
    input: Tensor, axis: int | None = None, keepdims: bool = False, *, initial: Operand | None = None, where: Any = None
) -> tuple[Tensor, Tensor]:
    """The least elements along `axis` and their first indices. Without `axis`, the index is 0."""
    return _extreme_and_index(False, tensor_argument("min", input), axis, keepdims, initial, where)


@composite
def aminmax(input: Tensor, *, axis: int | None = 0, keepdims: bool = False) -> tuple[Tensor, Tensor]:
    """The least and the greatest elements."""
    return amin(input, axis, keepdims), amax(input, axis, keepdims)


@composite
def all(input: Tensor, axis: Axes = None, keep_dims: bool = False) -> Tensor:
    """Whether every element is non-zero."""
    return ~any(arithmetic.logical_not(input), axis, keep_dims)


@composite
def any(input: Tensor, axis: Axes = None, keep_dims: bool = False) -> Tensor:
    """Whether some element is non-zero."""
    return count_nonzero(input, axis, keep_dims, dtypes.int64) > 0


@composite
def count_nonzero(x: Tensor, axis: Axes = (), keep_dims: bool = False, dtype: DType = dtypes.int32) -> Tensor:
    """How many elements are non-zero."""
    return sum(arithmetic.cast(x, bool), axis, keep_dims, dtype=dtype)


@composite
def var_mean(input: Tensor, axis: Axes = None, ddof: int = 0, keepdims: bool = False) -> tuple[Tensor, Tensor]:
    """The variance, with `ddof` taken off the count that it divides by, and the mean."""
    x = elementary.inexact(input)
    wide = x.astype(dtypes.accumulator(x.dtype))
    deviation = wide - mean(wide, axis, True)
    deviation = elementary.abs(deviation) if x.dtype.family == "complex" else deviation
    variance = sum(deviation * deviation, axis, keepdims) / arithmetic.maximum(count(x, axis) - int(ddof), 0)
    return variance.astype(x.dtype) if x.dtype.is_float else variance, mean(x, axis, keepdims)


@composite
def std_mean(input: Tensor, axis: Axes = None, ddof: int = 0, keepdims: bool = False) -> tuple[Tensor, Tensor]:
    """The standard deviation and the mean."""
    variance, centre = var_mean(input, axis, ddof, keepdims)
    return elementary.sqrt(variance), centre


@composite
def var(input: Tensor, axis: Axes = None, ddof: int = 0, keepdims: bool = False) -> Tensor:
    """The variance, with `ddof` taken off the count that it divides by."""
    return var_mean(input, axis, ddof, keepdims)[0]


@composite
def std(input: Tensor, axis: Axes = None, ddof: int = 0, keepdims: bool = False) -> Tensor:
    """The standard deviation, with `ddof` taken off the count."""
    return std_mean(input, axis, ddof, keepdims)[0]


@composite
def logsumexp(input: Tensor, dim: Axes, keepdim: bool = False) -> Tensor:
    """`log(sum(exp(input)))`, without overflow."""
    x = elementary.inexact(input)
    peak = arithmetic.stop_gradient(amax(x, dim, True, initial=-math.inf))
    shift = arithmetic.where(elementary.isfinite(peak), peak, 0)
    return sum(elementary.log(sum(elementary.exp(x - shift), dim, True)) + shift, dim, keepdim)


@composite
def cumsum(x: Tensor, axis: int, dtype: DType | None = None) -> Tensor:
    """The running sums along `axis`."""
    x = accumulated(x, dtype) if dtype or x.dtype is dtypes.bool_ else x
    axis = axis_index("cumsum", axis, x.ndim)
    return build(p.CumSum(axis), x) if x.ndim else x


def _running(combine: Callable[[Tensor, Tensor], Tensor], x: Tensor, axis: int) -> Tensor:
    """A scan in log n doubling steps. Its gradient follows from `combine`'s, with no division by an element."""
    axis = axis_index("cumulative reduction", axis, x.ndim)
    size, reach = x.shape[axis] if x.ndim else 1, 1
    while reach < size:
        done, rest = shapes.split(x, [reach, size - reach], axis)
        x, reach = shapes.concat([done, combine(shapes.narrow(x, axis, 0, size - reach), rest)], axis), 2 * reach
    return x


@composite
def cumprod(input: Tensor, dim: int, dtype: DType | None = None) -> Tensor:
    """The running products along `dim`."""
    return _running(arithmetic.mul, input.astype(dtype or input.dtype), dim)


@composite
def logcumsumexp(input: Tensor, axis: int) -> Tensor:
    """`log(cumsum(exp(input)))`, without overflow."""
    return _running(special.logaddexp, elementary.inexact(input), axis)


def _running_extreme(pick: Callable[[Tensor, Tensor], Tensor], x: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    if not x.ndim:
        return x, arithmetic.cast(0, dtypes.int64)
    is_record = (x == _running(pick, x, axis)) | (x != x)
    index = _running(arithmetic.maximum, arithmetic.where(is_record, iota(x.shape, axis), 0), axis)
    return elements_at(x, axis, index), index


@composite
def cummax(input: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    """The running maxima along `axis`, and the last index of each."""
    return _running_extreme(arithmetic.maximum, input, axis)


@composite
def cummin(input: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    """The running minima along `axis`, and the last index of each, as int32."""
    values, index = _running_extreme(arithmetic.minimum, input, axis)
    return values, index.astype(dtypes.int32)


@composite
def nansum(input: Tensor, axis: Axes = None, keepdims: bool = False, *, dtype: DType | None = None) -> Tensor:
    """The sum of the elements that are not NaN."""
    return sum(arithmetic.masked_fill(input, input != input, 0), axis, keepdims, dtype=dtype)


@composite
def nanmean(input: Tensor, axis: Axes = None, keepdims: bool = False, *, dtype: DType | None = None) -> Tensor:
    """The mean of the elements that are not NaN."""
    return nansum(input, axis, keepdims, dtype=dtype) / sum(input == input, axis, keepdims)


@composite
def diff(x: Tensor, n: int = 1, axis: int = -1, prepend: Tensor | None = None, append: Tensor | None = None) -> Tensor:
    """The differences of neighbours along `axis`, taken `n` times, after joining on `prepend` and `append`."""
    require("diff", n >= 0 and x.ndim, "'n' must not be negative, nor the input a scalar", (n, x.shape))
    axis = axis_index("diff", axis, x.ndim)
    edge = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
    x = shapes.concat([y if y.ndim else y.broadcast_to(edge) for y in (prepend, x, append) if y is not None], axis)
    for _ in range(n):
        x = x[along(axis, slice(1, None))] - x[along(axis, slice(-1))]
    return x


@composite
def trapz(y: Tensor, x: Tensor | None = None, *, dx: Operand = 1.0, dim: int = -1) -> Tensor:
    """The integral along `dim` by the trapezoid rule, over the points `x` or with the spacing `dx`."""
    y = shapes.movedim(y, dim, -1)
    widths = dx if x is None else diff(x if x.ndim == 1 else shapes.movedim(x, dim, -1))
    return sum((y[..., 1:] + y[..., :-1]) * widths / 2, -1)


@composite
def cov(
    input: Tensor, *, correction: int = 1, fweights: Tensor | None = None, aweights: Tensor | None = None
) -> Tensor:
    """The covariance of the rows. Each column has a frequency (`fweights`) and an importance (`aweights`)."""
    require("cov", input.ndim <= 2, "the input may have at most 2 dimensions", input.shape)
    x = shapes.atleast_2d(elementary.inexact(input))
    counts, importance = (arithmetic.cast(1 if w is None else w, x.dtype) for w in (fweights, aweights))
    weights = (counts * importance).broadcast_to(x.shape[1:])
    total = sum(weights)
    centred = x - sum(x * weights, 1, True) / total
    freedom = total - correction * sum(weights * importance) / total
    return shapes.squeeze((centred * weights) @ elementary.conj(centred).T / freedom)
