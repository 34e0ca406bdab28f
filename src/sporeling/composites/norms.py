"""Norms and distances."""

from __future__ import annotations

import math

import numpy as np

from sporeling.composites import elementary, linalg, reductions
from sporeling.composites.arguments import Axes, as_tuple, axis_list, one_of, require, tensor_argument
from sporeling.composites.arithmetic import where
from sporeling.composites.shapes import broadcast_tensors
from sporeling.ir import DType, dtypes
from sporeling.tensor import Tensor, composite

__all__ = ["cdist", "cond", "cosine_similarity", "dist", "matrix_norm", "norm", "pdist", "renorm", "vector_norm"]


@composite
def vector_norm(
    x: Tensor, ord: float = 2, axis: Axes = None, keepdims: bool = False, *, dtype: DType | None = None
) -> Tensor:
    """The `ord`-norm of the elements along `axis`. Its gradient at zero is zero."""
    require("vector_norm", not isinstance(ord, str), "'ord' must be a number", repr(ord), TypeError)
    sizes = elementary.abs(elementary.inexact(tensor_argument("norm", x).astype(dtype or x.dtype)))
    if math.isinf(ord):
        return (reductions.amax if ord > 0 else reductions.amin)(sizes, axis, keepdims)
    if ord in (0, 1):
        return reductions.sum(sizes if ord else sizes != 0, axis, keepdims, dtype=sizes.dtype)
    wide = sizes.astype(dtypes.accumulator(sizes.dtype))
    total = reductions.sum(wide**ord, axis, keepdims)
    safe = where(total == 0, 1, total)
    root = elementary.sqrt(safe) if ord == 2 else safe ** (1 / ord)
    return where(total == 0, 0 if ord > 0 else math.inf, root).astype(sizes.dtype)


@composite
def matrix_norm(
    A: Tensor, ord: float | str = "fro", axis: Axes = (-2, -1), keepdims: bool = False, *, dtype: DType | None = None
) -> Tensor:
    """Frobenius ("fro"), nuclear ("nuc"), or the extreme column sum (±1), singular value (±2) or row sum (±inf)."""
    one_of("matrix_norm", "ord", ord, ("fro", "nuc", 1, -1, 2, -2, math.inf, -math.inf))
    axes = axis_list("matrix_norm", axis, A.ndim)
    require("matrix_norm", len(axes) == 2, "two axes are needed", axis)
    if ord == "fro":
        return vector_norm(A, 2, axes, keepdims, dtype=dtype)
    x = elementary.inexact(A.astype(dtype or A.dtype)).movedim(axes, (-2, -1))
    values = (
        linalg.svd(x, compute_uv=False) if ord in ("nuc", 2, -2) else vector_norm(x, 1, -2 if ord in (1, -1) else -1)
    )
    result = vector_norm(values, 1 if isinstance(ord, str) else math.copysign(math.inf, ord), -1)
    return result.reshape([1 if k in axes else n for k, n in enumerate(A.shape)]) if keepdims else result


@composite
def norm(
    A: Tensor, ord: float | str | None = None, dim: Axes = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Tensor:
    """A matrix norm over two axes, or else a vector norm. Without `ord`, the 2-norm of the elements."""
    count = tensor_argument("norm", A).ndim if dim is None else len(as_tuple(dim))
    if ord is None or ord == "fro":
        return vector_norm(A, 2, dim, keepdim, dtype=dtype)
    if isinstance(ord, str) or (count == 2 and ord in (1, -1, 2, -2, math.inf, -math.inf)):
        return matrix_norm(A, ord, (-2, -1) if dim is None else dim, keepdim, dtype=dtype)
    return vector_norm(A, ord, dim, keepdim, dtype=dtype)


@composite
def cond(A: Tensor, p: float | str | None = None) -> Tensor:
    """The condition number in the matrix norm `p`, by default 2."""
    if p in (None, 2, -2):
        return matrix_norm(A, p or 2) / matrix_norm(A, -(p or 2))
    return matrix_norm(A, p) * matrix_norm(linalg.inverse(A), p)


@composite
def renorm(input: Tensor, p: float, axis: int, maxnorm: float) -> Tensor:
    """Scale down each entry along `axis` whose `p`-norm exceeds `maxnorm`."""
    rows = input.movedim(axis, 0)[..., None]
    sizes = vector_norm(rows, p, range(1, rows.ndim), True)
    return (rows * where(sizes > maxnorm, maxnorm / (sizes + 1e-7), 1))[..., 0].movedim(0, axis)


@composite
def dist(input: Tensor, other: Tensor, p: float = 2) -> Tensor:
    """The `p`-norm of the difference."""
    return vector_norm(input - other, p)


@composite
def cdist(x1: Tensor, x2: Tensor, p: float = 2.0) -> Tensor:
    """The `p`-distance from each row of `x1` to each row of `x2`."""
    fits = min(x1.ndim, x2.ndim) > 1 and x1.shape[-1] == x2.shape[-1]
    require("cdist", fits, "matrices with rows of one length are needed", f"the shapes {x1.shape} and {x2.shape}")
    return vector_norm(x1[..., :, None, :] - x2[..., None, :, :], p, -1)


@composite
def pdist(input: Tensor, p: float = 2.0) -> Tensor:
    """The `p`-distance of each pair of rows."""
    first, second = (input.index_select(-2, Tensor(rows)) for rows in np.triu_indices(input.shape[-2], 1))
    return vector_norm(first - second, p, -1)


@composite
def cosine_similarity(x1: Tensor, x2: Tensor, dim: int = 1, eps: float = 1e-8) -> Tensor:
    """The cosine of the angle between the vectors along `dim`. A length counts as at least `eps`."""
    a, b = (x / vector_norm(x, 2, dim, True).clamp(eps) for x in broadcast_tensors(x1, x2))
    return reductions.sum(a * b, dim)
