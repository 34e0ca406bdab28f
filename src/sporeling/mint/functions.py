"""The functions of `mint` whose signatures differ from those in `ops`. Indices are int64."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from sporeling.composites import (
    arithmetic,
    creation,
    diagonals,
    elementary,
    indexing,
    norms,
    products,
    reductions,
    sampling,
    shapes,
    sorting,
    spellings,
)
from sporeling.composites.arguments import Axes, Size, require, spread
from sporeling.composites.neural import activations
from sporeling.composites.random import Generator
from sporeling.ir import DType, dtypes
from sporeling.tensor import Operand, Tensor

__all__ = [
    "all", "allclose", "amax", "amin", "any", "argmin", "argsort", "bernoulli", "bincount", "bmm", "cat", "cdist",
    "chunk", "clone", "concat", "count_nonzero", "cummax", "cummin", "cumsum", "diag", "diff", "empty", "empty_like",
    "equal", "fix", "flatten", "gather", "index_add", "index_select", "item", "max", "mean", "median", "meshgrid",
    "min", "multinomial", "mv", "nansum", "narrow", "norm", "normal", "ones", "permute", "prod", "rand", "rand_like",
    "randint", "randint_like", "randn", "randn_like", "randperm", "repeat_interleave", "scatter", "scatter_add",
    "select", "softmax", "sort", "split", "sqrt", "squeeze", "stack", "std", "std_mean", "topk", "transpose", "unique",
    "var", "var_mean", "vdot", "where",
]  # fmt: skip

Pair = tuple[Tensor, Tensor]


def all(input: Tensor, dim: Axes = None, keepdim: bool = False) -> Tensor:
    """Whether every element is non-zero."""
    return reductions.all(input, dim, keepdim)


def any(input: Tensor, dim: Axes = None, keepdim: bool = False) -> Tensor:
    """Whether some element is non-zero."""
    return reductions.any(input, dim, keepdim)


def amax(input: Tensor, dim: Axes = (), keepdim: bool = False) -> Tensor:
    """The greatest element."""
    return reductions.amax(input, dim, keepdim)


def amin(input: Tensor, dim: Axes = (), keepdim: bool = False) -> Tensor:
    """The least element."""
    return reductions.amin(input, dim, keepdim)


def argmin(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """The first index of the least element."""
    return reductions.arg_extreme(False, input, dim, keepdim)


def prod(input: Tensor, dim: Axes = None, keepdim: bool = False, *, dtype: DType | None = None) -> Tensor:
    """The product."""
    return reductions.prod(input, dim, keepdim, dtype)


def nansum(input: Tensor, dim: Axes = None, keepdim: bool = False, *, dtype: DType | None = None) -> Tensor:
    """The sum of the elements that are not NaN."""
    return reductions.nansum(input, dim, keepdim, dtype=dtype)


def count_nonzero(input: Tensor, dim: Axes = None) -> Tensor:
    """How many elements are non-zero."""
    return reductions.count_nonzero(input, dim, dtype=dtypes.int64)


def var(input: Tensor, dim: Axes = None, *, correction: int = 1, keepdim: bool = False) -> Tensor:
    """The variance."""
    return reductions.var(input, dim, correction, keepdim)


def std(input: Tensor, dim: Axes = None, *, correction: int = 1, keepdim: bool = False) -> Tensor:
    """The standard deviation."""
    return reductions.std(input, dim, correction, keepdim)


def var_mean(input: Tensor, dim: Axes = None, *, correction: int = 1, keepdim: bool = False) -> Pair:
    """The variance and the mean."""
    return reductions.var_mean(input, dim, correction, keepdim)


def std_mean(input: Tensor, dim: Axes = None, *, correction: int = 1, keepdim: bool = False) -> Pair:
    """The standard deviation and the mean."""
    return reductions.std_mean(input, dim, correction, keepdim)


def cumsum(input: Tensor, dim: int, dtype: DType | None = None) -> Tensor:
    """The running sums. Integers and bools are summed as int64."""
    return reductions.cumsum(input, dim, dtype or (None if input.dtype.is_inexact else dtypes.int64))


def cummax(input: Tensor, dim: int) -> Pair:
    """The running maxima and their indices."""
    return reductions.cummax(input, dim)


def cummin(input: Tensor, dim: int) -> Pair:
    """The running minima and their indices."""
    values, index = reductions.cummin(input, dim)
    return values, index.astype(dtypes.int64)


def diff(
    input: Tensor, n: int = 1, dim: int = -1, prepend: Tensor | None = None, append: Tensor | None = None
) -> Tensor:
    """The differences of neighbours."""
    return reductions.diff(input, n, dim, prepend, append)


def norm(
    input: Tensor, p: float | str | None = "fro", dim: Axes = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Tensor:
    """The `p`-norm of the elements, or a matrix norm that is given by name."""
    return (
        norms.norm(input, p, dim, keepdim, dtype=dtype)
        if p is None or isinstance(p, str)
        else norms.vector_norm(input, p, dim, keepdim, dtype=dtype)
    )


def cdist(x1: Tensor, x2: Tensor, p: float = 2.0, compute_mode: str = "use_mm_for_euclid_dist_if_necessary") -> Tensor:
    """The distances between the rows of two matrices. `compute_mode` is a hint on speed."""
    return norms.cdist(x1, x2, p)


def median(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    """The middle of all values or, along `dim`, the middle values and their indices."""
    return sorting.median(input.ravel())[0] if dim is None else sorting.median(input, dim, keepdim)


def sort(input: Tensor, dim: int = -1, descending: bool = False, stable: bool = False) -> Pair:
    """The sorted values and their indices. The sort is always stable."""
    return sorting.ranked(input, dim, descending, None, dtypes.int64)


def argsort(input: Tensor, dim: int = -1, descending: bool = False, stable: bool = False) -> Tensor:
    """The indices that sort. The sort is always stable."""
    return sorting.order(input, dim, descending)


def topk(input: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> Pair:
    """The `k` greatest (or least) values, always sorted, and their indices."""
    return sorting.ranked(input, dim, largest, k, dtypes.int64)


def cat(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    """Join along an axis that the tensors have."""
    return shapes.concat(tensors, dim)


def stack(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    """Join along a new axis."""
    return shapes.stack(tensors, dim)


def split(tensor: Tensor, split_size_or_sections: Size, dim: int = 0) -> tuple[Tensor, ...]:
    """Cut into parts of one size, or of the listed sizes."""
    return shapes.split(tensor, split_size_or_sections, dim)


def chunk(input: Tensor, chunks: int, dim: int = 0) -> tuple[Tensor, ...]:
    """Cut into at most `chunks` parts."""
    return shapes.chunk(input, chunks, dim)


def narrow(input: Tensor, dim: int, start: int, length: int) -> Tensor:
    """`length` entries along `dim`, from `start` on."""
    return shapes.narrow(input, dim, start, length)


def squeeze(input: Tensor, dim: Axes = None) -> Tensor:
    """Drop axes of size 1."""
    return shapes.squeeze(input, dim)


def permute(input: Tensor, dims: Sequence[int]) -> Tensor:
    """Put the axes in the order `dims`."""
    return shapes.transpose(input, dims)


def transpose(input: Tensor, dim0: int, dim1: int) -> Tensor:
    """Exchange two axes."""
    return shapes.swapaxes(input, dim0, dim1)


def meshgrid(*tensors: Tensor, indexing: str | None = None) -> tuple[Tensor, ...]:
    """Coordinate grids from vectors."""
    return shapes.meshgrid(*tensors, indexing=indexing or "ij")


def gather(input: Tensor, dim: int, index: Tensor) -> Tensor:
    """The elements whose positions along `dim` are given by `index`."""
    return indexing.gather_elements(input, dim, index)


def index_select(input: Tensor, dim: int, index: Tensor) -> Tensor:
    """The entries along `dim` that `index` lists."""
    return indexing.index_select(input, dim, index)


def where(condition: Tensor, input: Operand | None = None, other: Operand | None = None) -> Any:
    """Choose between two tensors or, given only a condition, the indices where it holds."""
    if input is None or other is None:
        require("where", input is None and other is None, "both values are needed, or neither", "one", TypeError)
        return indexing.nonzero(condition, as_tuple=True)
    return arithmetic.where(condition, input, other)


def equal(input: Tensor, other: Tensor) -> bool:
    """Whether the shapes and all elements are equal."""
    return input.shape == other.shape and bool(reductions.all(input == other))


def sqrt(input: Tensor) -> Tensor:
    """The square root."""
    return elementary.sqrt(input)


def bmm(input: Tensor, mat2: Tensor) -> Tensor:
    """The products of two batches of matrices."""
    return products.bmm(input, mat2)


def mv(input: Tensor, vec: Tensor) -> Tensor:
    """The product of a matrix and a vector."""
    return products.mv(input, vec)


def vdot(input: Tensor, other: Tensor) -> Tensor:
    """The inner product, with `input` conjugated."""
    return products.vecdot(input, other)


def softmax(input: Tensor, dim: int, *, dtype: DType | None = None) -> Tensor:
    """Exponentiate, and scale to sum to one along `dim`."""
    return activations.softmax(input, dim, dtype=dtype)


def clone(input: Tensor) -> Tensor:
    """A copy."""
    return arithmetic.identity(input)


def item(input: Tensor) -> Any:
    """The only element, as a Python number."""
    return input.item()


def ones(size: Size, *, dtype: DType | None = None) -> Tensor:
    """A tensor of ones."""
    return creation.ones(size, dtype)


def empty(*size: Any, dtype: DType | None = None, device: str | None = None, pin_memory: bool = False) -> Tensor:
    """A tensor whose elements are yet to be set. They are zeros."""
    return creation.zeros(spread(size), dtype).to(device=device)


def empty_like(
    input: Tensor, *, dtype: DType | None = None, device: str | None = None, pin_memory: bool = False
) -> Tensor:
    """`empty`, in the shape and (by default) the dtype of `input`."""
    return empty(input.shape, dtype=dtype or input.dtype, device=device)


def rand(
    *size: Any, generator: Generator | None = None, dtype: DType | None = None, device: str | None = None
) -> Tensor:
    """Numbers spread evenly over [0, 1)."""
    return sampling.rand(*size, dtype=dtype, seed=generator).to(device=device)


def randn(
    *size: Any, generator: Generator | None = None, dtype: DType | None = None, device: str | None = None
) -> Tensor:
    """Standard normal numbers."""
    return sampling.randn(*size, dtype=dtype, seed=generator).to(device=device)


def rand_like(input: Tensor, *, dtype: DType | None = None, device: str | None = None) -> Tensor:
    """`rand`, in the shape of `input`."""
    return sampling.rand_like(input, dtype=dtype).to(device=device)


def randn_like(input: Tensor, *, dtype: DType | None = None, device: str | None = None) -> Tensor:
    """`randn`, in the shape of `input`."""
    return sampling.randn_like(input, dtype=dtype).to(device=device)


def randint(
    *args: Any,
    size: Size = None,
    generator: Generator | None = None,
    dtype: DType | None = None,
    device: str | None = None,
) -> Tensor:
    """`randint([low,] high, size)`: integers spread evenly over [low, high)."""
    *bounds, size = args if size is None else (*args, size)
    low, high = bounds if len(bounds) > 1 else (0, *bounds)
    return sampling.randint(low, high, size, generator, dtype=dtype).to(device=device)


def randint_like(input: Tensor, *bounds: int, dtype: DType | None = None, device: str | None = None) -> Tensor:
    """`randint_like(input, [low,] high)`: `randint`, in the shape of `input`."""
    return randint(*bounds, input.shape, dtype=dtype or input.dtype, device=device)


def randperm(n: int, *, generator: Generator | None = None, dtype: DType = dtypes.int64) -> Tensor:
    """0 to n - 1 in a random order."""
    return sampling.randperm(n, generator, dtype=dtype)


def normal(mean: Operand = 0.0, std: Operand = 1.0, size: Size = None, generator: Generator | None = None) -> Tensor:
    """Normal numbers, in the shape that the arguments broadcast to."""
    return sampling.normal(() if size is None else size, mean, std, generator)


def multinomial(
    input: Tensor, num_samples: int, replacement: bool = False, *, generator: Generator | None = None
) -> Tensor:
    """For each row of weights, indices drawn in proportion to them."""
    return sampling.multinomial(input, num_samples, replacement, generator).astype(dtypes.int64)


max, min, mean, allclose, flatten = spellings.max, spellings.min, spellings.mean, spellings.allclose, spellings.flatten
select, scatter, scatter_add, index_add = (
    spellings.select,
    spellings.scatter,
    spellings.scatter_add,
    spellings.index_add,
)
bernoulli, repeat_interleave, unique = spellings.bernoulli, spellings.repeat_interleave, sorting.distinct
concat, bincount, diag, fix = cat, sorting.bincount, diagonals.vector_or_diagonal, elementary.trunc
