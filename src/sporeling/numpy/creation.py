"""Making arrays."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from sporeling import ops
from sporeling.composites.arguments import dtype_argument, spread
from sporeling.composites.diagonals import vector_or_diagonal
from sporeling.composites.shapes import broadcast_tensors
from sporeling.ir import DType, dtypes
from sporeling.tensor import Tensor, promotion

__all__ = [
    "arange", "array", "asarray", "asfarray", "bartlett", "blackman", "copy", "diag", "diag_indices", "diagflat",
    "empty", "empty_like", "eye", "full", "full_like", "geomspace", "hamming", "hanning", "identity", "indices", "ix_",
    "linspace", "logspace", "meshgrid", "mgrid", "ogrid", "ones", "ones_like", "promote_types", "rand", "randint",
    "randn", "result_type", "tri", "tril", "tril_indices", "tril_indices_from", "triu", "triu_indices",
    "triu_indices_from", "vander", "zeros", "zeros_like",
]  # fmt: skip

_NARROW = {dtypes.int64: dtypes.int32, dtypes.float64: dtypes.float32, dtypes.complex128: dtypes.complex64}


def typed(x: Tensor, dtype: Any) -> Tensor:
    return x if dtype is None else x.astype(_dtype(dtype))


def _dtype(dtype: Any) -> DType:
    """Python's own types are the narrow ones here."""
    found = dtype_argument("numpy", dtype)
    return _NARROW[found] if dtype in (int, float, complex, "int", "float") else found


def narrowed(x: Any, dtype: Any = None) -> Tensor:
    tensor: Tensor = x if isinstance(x, Tensor) else Tensor(x, dtype and _dtype(dtype))
    return typed(tensor, dtype or _NARROW.get(tensor.dtype, tensor.dtype))


def asarray(a: Any, dtype: Any = None) -> Tensor:
    """A tensor as it is, or anything else as a tensor."""
    return typed(a, dtype) if isinstance(a, Tensor) and not a.is_weak else narrowed(a, dtype)


def array(obj: Any, dtype: Any = None, copy: bool = True, ndmin: int = 0) -> Tensor:
    """A tensor with at least `ndmin` axes."""
    x = asarray(obj, dtype)
    x = x.reshape((1,) * (ndmin - x.ndim) + x.shape)
    return x.copy() if copy else x


def asfarray(a: Any, dtype: Any = dtypes.float32) -> Tensor:
    """A tensor of floats."""
    return asarray(a, dtype if dtype_argument("asfarray", dtype).is_float else dtypes.float32)


def copy(a: Any) -> Tensor:
    """A copy."""
    return array(a)


def full(shape: Any, fill_value: Any, dtype: Any = None) -> Tensor:
    """An array of one value."""
    return asarray(fill_value, dtype).broadcast_to(shape)


def zeros(shape: Any, dtype: Any = dtypes.float32) -> Tensor:
    """An array of zeros."""
    return ops.zeros(shape, dtype and _dtype(dtype))


def ones(shape: Any, dtype: Any = dtypes.float32) -> Tensor:
    """An array of ones."""
    return ops.ones(shape, dtype and _dtype(dtype))


def full_like(a: Any, fill_value: Any, dtype: Any = None, shape: Any = None) -> Tensor:
    """One value, by default in the shape and dtype of `a`."""
    a = asarray(a)
    return full(a.shape if shape is None else shape, fill_value, dtype or a.dtype)


def zeros_like(a: Any, dtype: Any = None, shape: Any = None) -> Tensor:
    """Zeros, by default in the shape and dtype of `a`."""
    return full_like(a, 0, dtype, shape)


def ones_like(a: Any, dtype: Any = None, shape: Any = None) -> Tensor:
    """Ones, by default in the shape and dtype of `a`."""
    return full_like(a, 1, dtype, shape)


empty, empty_like = zeros, zeros_like


def arange(start: Any, stop: Any = None, step: Any = None, dtype: Any = None) -> Tensor:
    """Evenly spaced numbers, without `stop`."""
    numbers = ops.arange(start, stop, 1 if step is None else step, dtype=dtype and _dtype(dtype))
    return narrowed(numbers, dtype)


def linspace(
    start: Any, stop: Any, num: int = 50, endpoint: bool = True, retstep: bool = False, dtype: Any = None, axis: int = 0
) -> Any:
    """`num` evenly spaced numbers, or arrays of them along `axis`."""
    first, last = (
        x[..., None] for x in broadcast_tensors(asarray(start, dtypes.float64), asarray(stop, dtypes.float64))
    )
    values = narrowed(ops.linspace(first, last, num + (not endpoint))[..., :num].movedim(-1, axis), dtype)
    return (values, narrowed((last - first)[..., 0] / (num - endpoint or math.nan), dtype)) if retstep else values


def logspace(
    start: Any, stop: Any, num: int = 50, endpoint: bool = True, base: float = 10.0, dtype: Any = None, axis: int = 0
) -> Tensor:
    """`base` to the power of `linspace`."""
    return narrowed(base ** linspace(start, stop, num, endpoint, dtype=dtypes.float64, axis=axis), dtype)


def geomspace(start: Any, stop: Any, num: int = 50, endpoint: bool = True, dtype: Any = None, axis: int = 0) -> Tensor:
    """`num` numbers with a constant ratio."""
    first, last = broadcast_tensors(asarray(start, dtypes.float64), asarray(stop, dtypes.float64))
    sizes = logspace(abs(first).log10(), abs(last).log10(), num, endpoint, dtype=dtypes.float64)
    return narrowed((sizes * first.sign()).movedim(0, axis), dtype)


def eye(N: Any, M: Any = None, k: int = 0, dtype: Any = dtypes.float32) -> Tensor:
    """Ones on diagonal `k`."""
    return ops.triu(tri(N, M, k, dtype), k)


def identity(n: Any, dtype: Any = dtypes.float32) -> Tensor:
    """The identity matrix."""
    return eye(n, dtype=dtype)


def tri(N: Any, M: Any = None, k: int = 0, dtype: Any = dtypes.float32) -> Tensor:
    """Ones on and below diagonal `k`."""
    return ops.tril(ones((N, N if M is None else M), dtype), k)


def _matrix(m: Any) -> Tensor:
    x = asarray(m)
    return x.broadcast_to(x.shape * 2) if x.ndim == 1 else x


def tril(m: Any, k: int = 0) -> Tensor:
    """Zero what lies above diagonal `k`."""
    return ops.tril(_matrix(m), k)


def triu(m: Any, k: int = 0) -> Tensor:
    """Zero what lies below diagonal `k`."""
    return ops.triu(_matrix(m), k)


def diag(v: Any, k: int = 0) -> Tensor:
    """A matrix with a vector on diagonal `k`, or that diagonal of a matrix."""
    return vector_or_diagonal(asarray(v), k)


def diagflat(v: Any, k: int = 0) -> Tensor:
    """A matrix with the flattened `v` on diagonal `k`."""
    return ops.diagflat(asarray(v), k)


def vander(x: Any, N: Any = None, increasing: bool = False) -> Tensor:
    """The powers of each element, one row for each."""
    powers = ops.vander(asarray(x), N)
    return powers.flip(-1) if increasing else powers


def meshgrid(*xi: Any, sparse: bool = False, indexing: str = "xy") -> list[Tensor]:
    """Coordinate grids from vectors. Sparse ones are not broadcast."""
    vectors = [asarray(x).ravel() for x in xi]
    axes = [1, 0, *range(2, len(xi))] if indexing == "xy" and len(xi) > 1 else range(len(xi))
    grids = zip(ops.meshgrid(*vectors, indexing=indexing), vectors, axes, strict=True)
    return [x.reshape([-1 if k == axis else 1 for k in range(len(xi))]) if sparse else grid for grid, x, axis in grids]


def ix_(*args: Any) -> tuple[Tensor, ...]:
    """Vectors that broadcast to a grid, for indexing."""
    return tuple(meshgrid(*args, sparse=True, indexing="ij"))


def indices(dimensions: Any, dtype: Any = dtypes.int32, sparse: bool = False) -> Any:
    """The coordinates of each place of a grid."""
    grids = meshgrid(*(arange(n, dtype=dtype) for n in dimensions), sparse=sparse, indexing="ij")
    return tuple(grids) if sparse else ops.stack(grids)


class _Grid:
    def __init__(self, grid: Any) -> None:
        self._grid = grid

    def __getitem__(self, key: Any) -> Any:
        made = self._grid[key]
        return narrowed(made) if isinstance(made, np.ndarray) else list(map(narrowed, made))


mgrid, ogrid = _Grid(np.mgrid), _Grid(np.ogrid)


def diag_indices(n: Any, ndim: int = 2) -> tuple[Tensor, ...]:
    """The indices of the main diagonal."""
    return (arange(n),) * ndim


def tril_indices(n: Any, k: int = 0, m: Any = None) -> tuple[Tensor, ...]:
    """The indices of a lower triangle."""
    return tuple(map(narrowed, np.tril_indices(n, k, m)))


def triu_indices(n: Any, k: int = 0, m: Any = None) -> tuple[Tensor, ...]:
    """The indices of an upper triangle."""
    return tuple(map(narrowed, np.triu_indices(n, k, m)))


def tril_indices_from(arr: Tensor, k: int = 0) -> tuple[Tensor, ...]:
    """The indices of a matrix's lower triangle."""
    return tril_indices(arr.shape[0], k, arr.shape[1])


def triu_indices_from(arr: Tensor, k: int = 0) -> tuple[Tensor, ...]:
    """The indices of a matrix's upper triangle."""
    return triu_indices(arr.shape[0], k, arr.shape[1])


def bartlett(M: int) -> Tensor:
    """A triangular window."""
    return narrowed(np.bartlett(M))


def blackman(M: int) -> Tensor:
    """Blackman's window."""
    return narrowed(np.blackman(M))


def hamming(M: int) -> Tensor:
    """Hamming's window."""
    return narrowed(np.hamming(M))


def hanning(M: int) -> Tensor:
    """A raised cosine window."""
    return narrowed(np.hanning(M))


def rand(*shape: Any, dtype: Any = dtypes.float32) -> Tensor:
    """Numbers spread evenly over [0, 1)."""
    return ops.rand(spread(shape), dtype=_dtype(dtype))


def randn(*shape: Any, dtype: Any = dtypes.float32) -> Tensor:
    """Standard normal numbers."""
    return ops.randn(spread(shape), dtype=_dtype(dtype))


def randint(minval: Any, maxval: Any = None, shape: Any = None, dtype: Any = dtypes.int32) -> Tensor:
    """Integers spread evenly over [minval, maxval), or over [0, minval)."""
    low, high = (0, minval) if maxval is None else (minval, maxval)
    return ops.randint(low, high, (1,) if shape is None else shape, dtype=dtype)


def promote_types(type1: Any, type2: Any) -> DType:
    """The dtype that two dtypes give together."""
    return result_type(type1, type2)


def result_type(*arrays_and_dtypes: Any) -> DType:
    """The dtype that arrays and dtypes give together."""
    found = (_dtype(x) if isinstance(x, DType | str | type) else asarray(x).dtype for x in arrays_and_dtypes)
    return functools.reduce(promotion.promote_types, found)
