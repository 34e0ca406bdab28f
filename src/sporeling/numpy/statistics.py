"""Reductions, products, calculus, histograms and polynomials."""

from __future__ import annotations

import builtins
import functools
import math
from typing import Any

from sporeling import ops
from sporeling.composites.arguments import as_tuple, one_of, require
from sporeling.composites.indexing import segment
from sporeling.numpy.creation import arange, asarray, linspace, result_type, typed
from sporeling.numpy.manipulation import concatenate, flat_if, ravel, searchsorted
from sporeling.tensor import Tensor

__all__ = [
    "amax", "amin", "argmax", "argmin", "average", "bincount", "convolve", "corrcoef", "correlate", "count_nonzero",
    "cov", "cross", "cumprod", "cumsum", "diff", "dot", "ediff1d", "gradient", "histogram", "histogram2d",
    "histogram_bin_edges", "histogramdd", "inner", "interp", "kron", "matrix_power", "max", "mean", "min", "multi_dot",
    "nancumsum", "nanmax", "nanmean", "nanmin", "nanstd", "nansum", "nanvar", "norm", "outer", "polyadd", "polyder",
    "polyint", "polymul", "polysub", "polyval", "ptp", "sometrue", "std", "sum", "tensordot", "trace", "trapz",
    "unwrap", "var",
]  # fmt: skip


def sum(a: Any, axis: Any = None, dtype: Any = None, keepdims: bool = False, initial: Any = None) -> Tensor:
    """The sum."""
    return asarray(a).sum(axis, keepdims, dtype, initial)


def mean(a: Any, axis: Any = None, keepdims: bool = False, dtype: Any = None) -> Tensor:
    """The mean."""
    return typed(ops.mean(asarray(a) * 1.0, axis, keepdims), dtype)


def var(x: Any, axis: Any = None, ddof: int = 0, keepdims: bool = False) -> Tensor:
    """The variance."""
    return ops.var(asarray(x), axis, ddof, keepdims)


def std(x: Any, axis: Any = None, ddof: int = 0, keepdims: bool = False) -> Tensor:
    """The standard deviation."""
    return ops.std(asarray(x), axis, ddof, keepdims)


def amax(a: Any, axis: Any = None, keepdims: bool = False, initial: Any = None, where: Any = True) -> Tensor:
    """The greatest element."""
    return ops.amax(asarray(a), axis, keepdims, initial=initial, where=where)


def amin(a: Any, axis: Any = None, keepdims: bool = False, initial: Any = None, where: Any = True) -> Tensor:
    """The least element."""
    return ops.amin(asarray(a), axis, keepdims, initial=initial, where=where)


max, min = amax, amin


def ptp(x: Any, axis: Any = None, keepdims: bool = False) -> Tensor:
    """The greatest element less the least."""
    return asarray(x).ptp(axis, keepdims)


def argmax(a: Any, axis: Any = None) -> Tensor:
    """The first index of the greatest element."""
    return ops.argmax(asarray(a), axis)


def argmin(a: Any, axis: Any = None) -> Tensor:
    """The first index of the least element."""
    return ops.argmin(asarray(a), axis)


def sometrue(a: Any, axis: Any = None, keepdims: bool = False) -> Tensor:
    """Whether some element is non-zero."""
    return ops.any(asarray(a), axis, keepdims)


def count_nonzero(x: Any, axis: Any = None, keepdims: bool = False) -> Tensor:
    """How many elements are non-zero."""
    return ops.count_nonzero(asarray(x), axis, keepdims)


def average(x: Any, axis: Any = None, weights: Any = None, returned: bool = False) -> Any:
    """The weighted mean, and perhaps the sum of the weights."""
    x, shares = asarray(x), asarray(1.0 if weights is None else weights)
    if shares.ndim == 1 and isinstance(axis, int):
        shares = shares.reshape(-1, *[1] * (x.ndim - 1 - axis % x.ndim))
    total = ops.sum(shares.broadcast_to(x.shape), axis)
    result = ops.sum(x * shares, axis) / total
    return (result, total) if returned else result


def cumsum(a: Any, axis: Any = None, dtype: Any = None) -> Tensor:
    """The running sums."""
    return asarray(a).cumsum(axis, dtype)


def cumprod(a: Any, axis: Any = None, dtype: Any = None) -> Tensor:
    """The running products."""
    return ops.cumprod(*flat_if(a, axis), dtype)


def _without_nan(a: Any, value: float) -> Tensor:
    return ops.masked_fill(x := asarray(a), x != x, value)


def nansum(a: Any, axis: Any = None, dtype: Any = None, keepdims: bool = False) -> Tensor:
    """The sum, without NaN."""
    return ops.nansum(asarray(a), axis, keepdims, dtype=dtype)


def nanmean(a: Any, axis: Any = None, dtype: Any = None, keepdims: bool = False) -> Tensor:
    """The mean, without NaN."""
    return ops.nanmean(asarray(a), axis, keepdims, dtype=dtype)


def nancumsum(a: Any, axis: Any = None, dtype: Any = None) -> Tensor:
    """The running sums, without NaN."""
    return cumsum(_without_nan(a, 0), axis, dtype)


def nanmax(a: Any, axis: Any = None, dtype: Any = None, keepdims: bool = False) -> Tensor:
    """The greatest element that is not NaN."""
    is_void = ops.all(ops.isnan(asarray(a)), axis, keepdims)
    return typed(ops.masked_fill(amax(_without_nan(a, -math.inf), axis, keepdims), is_void, math.nan), dtype)


def nanmin(a: Any, axis: Any = None, dtype: Any = None, keepdims: bool = False) -> Tensor:
    """The least element that is not NaN."""
    return typed(-nanmax(-asarray(a), axis, None, keepdims), dtype)


def nanvar(a: Any, axis: Any = None, dtype: Any = None, ddof: int = 0, keepdims: bool = False) -> Tensor:
    """The variance, without NaN."""
    x = asarray(a)
    squares = nansum(ops.square(x - nanmean(x, axis, None, True)), axis, None, keepdims)
    return typed(squares / (ops.sum(x == x, axis, keepdims) - ddof).clamp(0), dtype)


def nanstd(a: Any, axis: Any = None, dtype: Any = None, ddof: int = 0, keepdims: bool = False) -> Tensor:
    """The standard deviation, without NaN."""
    return typed(ops.sqrt(nanvar(a, axis, None, ddof, keepdims)), dtype)


def cov(
    m: Any,
    y: Any = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: Any = None,
    fweights: Any = None,
    aweights: Any = None,
    dtype: Any = None,
) -> Tensor:
    """The covariances of the rows (or columns) of `m` and `y`."""
    rows = ops.vstack([asarray(x) if rowvar else asarray(x).T for x in (m, y) if x is not None])
    fweights, aweights = (None if w is None else asarray(w) for w in (fweights, aweights))
    return typed(
        ops.cov(rows, correction=int(not bias) if ddof is None else ddof, fweights=fweights, aweights=aweights), dtype
    )


def corrcoef(x: Any, y: Any = None, rowvar: bool = True, dtype: Any = None) -> Tensor:
    """Pearson's correlation coefficients."""
    covariance = cov(x, y, rowvar)
    scales = ops.sqrt(covariance.diagonal() if covariance.ndim else covariance)
    return typed((covariance / scales / scales[..., None]).clamp(-1, 1).reshape(covariance.shape), dtype)


def trace(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None) -> Tensor:
    """The sum of a diagonal."""
    return asarray(a).trace(offset, axis1, axis2, dtype)


def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Tensor:
    """A vector or matrix norm."""
    return ops.norm(asarray(x), ord, axis, keepdims)


def dot(a: Any, b: Any) -> Tensor:
    """Sum the products over the last axis of `a` and the last but one of `b`."""
    return ops.dot(asarray(a), asarray(b))


def inner(a: Any, b: Any) -> Tensor:
    """Sum the products over the last axes."""
    return ops.inner(asarray(a), asarray(b))


def outer(a: Any, b: Any) -> Tensor:
    """The matrix of all products of elements."""
    return ops.outer(ravel(a), ravel(b))


def tensordot(a: Any, b: Any, axes: Any = 2) -> Tensor:
    """Sum the products over pairs of axes."""
    return ops.tensor_dot(asarray(a), asarray(b), axes)


def multi_dot(arrays: Any) -> Tensor:
    """The product of a chain of matrices."""
    return functools.reduce(dot, map(asarray, arrays))


def kron(a: Any, b: Any) -> Tensor:
    """The Kronecker product."""
    return ops.kron(asarray(a), asarray(b))


def matrix_power(a: Any, n: Any) -> Tensor:
    """A power of a matrix."""
    return ops.matrix_power(asarray(a), n)


def cross(a: Any, b: Any, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: Any = None) -> Tensor:
    """Cross products. A vector of two elements has a third of zero, and two such give a number."""
    axisa, axisb, axisc = (axisa, axisb, axisc) if axis is None else (axis,) * 3
    left, right = asarray(a).movedim(axisa, -1), asarray(b).movedim(axisb, -1)
    sizes = left.shape[-1], right.shape[-1]
    require("cross", set(sizes) <= {2, 3}, "vectors of 2 or 3 elements are needed", sizes)
    product = ops.cross(ops.padding(left, 3), ops.padding(right, 3), -1)
    return product[..., 2] if sizes == (2, 2) else product.movedim(-1, axisc)


def diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Tensor:
    """The differences of neighbours, taken `n` times."""
    return ops.diff(asarray(a), n, axis, *(None if x is None else asarray(x) for x in (prepend, append)))


def ediff1d(ary: Any, to_end: Any = None, to_begin: Any = None) -> Tensor:
    """The differences of the flattened array, between `to_begin` and `to_end`."""
    return concatenate([x for x in (to_begin, diff(ravel(ary)), to_end) if x is not None], None)


def gradient(f: Any, *varargs: Any, axis: Any = None, edge_order: int = 1) -> Any:
    """Central differences along each axis, one-sided at the ends. The spacings are numbers."""
    f, slopes = asarray(f), []
    axes = range(f.ndim) if axis is None else as_tuple(axis)
    one_of("gradient", "edge_order", edge_order, (1,))
    for k, spacing in zip(axes, varargs if len(varargs) > 1 else (varargs or (1,)) * len(axes), strict=True):
        require("gradient", not asarray(spacing).ndim, "each spacing must be a number", spacing)
        steps = diff(f.movedim(k, 0), axis=0) / spacing
        slopes.append(ops.concat([steps[:1], (steps[1:] + steps[:-1]) / 2, steps[-1:]]).movedim(0, k))
    return slopes if len(slopes) > 1 else slopes[0]


def trapz(y: Any, x: Any = None, dx: float = 1.0, axis: int = -1) -> Tensor:
    """The integral by the trapezoid rule."""
    return ops.trapz(asarray(y), None if x is None else asarray(x), dx=dx, dim=axis)


def unwrap(p: Any, discont: Any = math.pi, axis: int = -1) -> Tensor:
    """Add whole turns to angles, so that no jump exceeds `discont`."""
    x = asarray(p) * 1.0
    jumps = diff(x, axis=axis, prepend=x.narrow(axis, 0, 1))
    return x - ops.cumsum(ops.where(abs(jumps) < discont, 0, ops.round(jumps / math.tau) * math.tau), axis)


def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Tensor:
    """Interpolate linearly between the points (xp, fp)."""
    x, xp, fp = (asarray(v) * 1.0 for v in (x, xp, fp))
    high = searchsorted(xp, x, "right").clamp(0, xp.size - 1)
    low = (high - 1).clamp(0)
    inside = fp[low].lerp(fp[high], (x - xp[low]) / ops.where(xp[high] == xp[low], 1, xp[high] - xp[low]))
    inside = ops.where(x < xp[0], fp[0] if left is None else left, inside)
    return ops.where(x > xp[-1], fp[-1] if right is None else right, inside)


def convolve(a: Any, v: Any, mode: str = "full") -> Tensor:
    """The convolution of two vectors: all of it, as much as the longer has ("same"), or whole overlaps ("valid")."""
    short, long = sorted((ravel(a) * 1.0, ravel(v) * 1.0), key=len)
    m, n = len(short), len(long)
    spans = {"full": (0, n + m - 1), "same": ((m - 1) // 2, n), "valid": (m - 1, n - m + 1)}
    start, count = spans[one_of("convolve", "mode", mode, spans)]
    return ops.pad(long, (m - 1, m - 1))[arange(start, start + count)[:, None] + arange(m)] @ short.flip(0)


def correlate(a: Any, v: Any, mode: str = "valid") -> Tensor:
    """The cross-correlation of two vectors."""
    a, v = ravel(a), ravel(v).conj()
    return convolve(a, v.flip(0), mode) if len(a) >= len(v) else convolve(a.flip(0), v, mode).flip(0)


def bincount(x: Any, weights: Any = None, minlength: int = 0, length: Any = None) -> Tensor:
    """How often each integer occurs, or the sum of its weights, as floats. `length` fixes the size."""
    counts = ops.bincount(asarray(x), None if weights is None else asarray(weights), length or minlength)
    return counts[:length] * 1.0


def histogram_bin_edges(a: Any, bins: Any = 10, range: Any = None, weights: Any = None) -> Tensor:
    """The given edges, or those of that many equal bins over `range` or the data. Weights do not affect them."""
    if not isinstance(bins, int):
        return asarray(bins)
    low, high = (amin(a), amax(a)) if range is None else map(asarray, range)
    return asarray(linspace(low - (low == high) / 2, high + (low == high) / 2, bins + 1))


def histogramdd(
    sample: Any, bins: Any = 10, range: Any = None, weights: Any = None, density: bool = False
) -> tuple[Tensor, list[Tensor]]:
    """The counts in a grid of bins, and its edges. A tensor holds a point a row, and a list a coordinate an item."""
    columns = list(sample.reshape(len(sample), -1).T) if isinstance(sample, Tensor) else list(map(asarray, sample))
    counts = [bins] * len(columns) if isinstance(bins, int) else bins
    edges = list(map(histogram_bin_edges, columns, counts, range or [None] * len(columns)))
    cell, is_inside, volume = asarray(0), asarray(True), asarray(1.0)
    for x, edge in zip(columns, edges, strict=True):
        cell = cell * (edge.size - 1) + (searchsorted(edge, x, "right") - 1).clamp(0, edge.size - 2)
        is_inside, volume = is_inside & (x >= edge[0]) & (x <= edge[-1]), volume[..., None] * diff(edge)
    shares = asarray(1.0 if weights is None else weights).broadcast_to(cell.shape) * 1.0
    totals = segment(shares, ops.where(is_inside, cell, -1), volume.size, "add", 0).reshape(volume.shape)
    return totals / totals.sum() / volume if density else totals, edges


def histogram(
    a: Any, bins: Any = 10, range: Any = None, weights: Any = None, density: bool = False
) -> tuple[Tensor, Tensor]:
    """The counts in each bin, and the bins' edges."""
    counts, (edges,) = histogramdd([ravel(a)], [bins], [range], None if weights is None else ravel(weights), density)
    return counts, edges


def histogram2d(
    x: Any, y: Any, bins: Any = 10, range: Any = None, weights: Any = None, density: bool = False
) -> tuple[Tensor, ...]:
    """The counts in a grid of bins, and the edges along each axis."""
    counts, edges = histogramdd(
        [x, y], bins if isinstance(bins, int) or len(bins) == 2 else [bins] * 2, range, weights, density
    )
    return counts, *edges


def polyadd(a1: Any, a2: Any) -> Tensor:
    """The sum of two polynomials, whose coefficients start at the highest power."""
    a, b = ravel(a1), ravel(a2)
    size = builtins.max(a.size, b.size)
    return ops.pad(a, (size - a.size, 0)) + ops.pad(b, (size - b.size, 0))


def polysub(a1: Any, a2: Any) -> Tensor:
    """The difference of two polynomials."""
    return polyadd(a1, -asarray(a2))


def polymul(a1: Any, a2: Any) -> Tensor:
    """The product of two polynomials."""
    return convolve(a1, a2).astype(result_type(a1, a2))


def polyval(p: Any, x: Any) -> Tensor:
    """A polynomial's value, by Horner's rule."""
    x = asarray(x)
    return functools.reduce(lambda total, coefficient: total * x + coefficient, asarray(p), ops.zeros_like(x))


def polyder(p: Any, m: int = 1) -> Tensor:
    """The `m`th derivative of a polynomial."""
    p = asarray(p)
    return polyder(p[:-1] * arange(p.size - 1, 0, -1), m - 1) if m else p


def polyint(p: Any, m: int = 1, k: Any = None) -> Tensor:
    """The `m`th antiderivative of a polynomial, with the constants `k`."""
    p = asarray(p)
    for constant in ravel(0 if k is None else k)[:m].broadcast_to(m):
        p = ops.concat([p / arange(p.size, 0, -1), constant[None]])
    return asarray(p)
