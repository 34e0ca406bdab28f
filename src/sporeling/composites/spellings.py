"""Other signatures for the same operators: those of Tensor's methods and of `mint`, which mostly follow PyTorch."""

from __future__ import annotations

import builtins
import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from sporeling.composites import (
    arithmetic,
    creation,
    diagonals,
    elementary,
    indexing,
    reductions,
    sampling,
    shapes,
    sorting,
    special,
)
from sporeling.composites.arguments import (
    Axes,
    Size,
    axis_index,
    dtype_argument,
    float_info,
    limits,
    one_of,
    require,
    spread,
)
from sporeling.composites.hosted import on_host
from sporeling.composites.padding import pad
from sporeling.composites.random import Generator
from sporeling.composites.subscripts import with_item
from sporeling.ir import Array, DType, dtypes
from sporeling.tensor import Operand, Tensor, composite
from sporeling.tensor.promotion import result_type

_R = TypeVar("_R")
_SYNONYMS = (("axis", "dim"), ("keepdims", "keepdim", "keep_dims"))


def also(function: Callable[..., _R], **renames: str) -> Callable[..., _R]:
    """`function`, which then takes every spelling of `axis` and `keepdims`, and each `new="own"` keyword too."""
    signature = inspect.signature(function)
    for group in _SYNONYMS:
        for own in filter(signature.parameters.__contains__, group):
            renames |= {name: own for name in group if name != own}

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> _R:
        if not kwargs:
            return function(*args)
        renamed = {renames.get(name, name): value for name, value in kwargs.items()}
        require(function.__name__, len(renamed) == len(kwargs), "each argument may come once", list(kwargs), TypeError)
        return function(*args, **renamed)

    extra = [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None) for name in renames]
    call.__signature__ = signature.replace(parameters=[*signature.parameters.values(), *extra])  # type: ignore[attr-defined]
    return call


@composite
def packed(data: Any, dtype: DType | None) -> Tensor:
    """One tensor from nested lists of tensors, dimensions and numbers."""
    return arithmetic.cast(data, dtype or result_type(data))


def astype(self: Tensor, dtype: DType | str | type, copy: bool = True) -> Tensor:
    """Convert the elements to `dtype`. Without `copy`, a tensor that has that dtype gives a view."""
    return arithmetic.cast(self, dtype) if copy else to(self, dtype_argument("astype", dtype))


def to(
    self: Tensor, dtype: Any = None, non_blocking: Any = False, copy: bool = False, *, device: str | None = None
) -> Tensor:
    """Convert to a dtype, or to another tensor's. If nothing changes, the result is a view unless `copy` is set."""
    if isinstance(dtype, str) and dtype.upper().startswith(("CPU", "GPU", "ASCEND")):
        device, dtype = dtype, non_blocking or None
    one_of("to", "device", device and device.upper(), (None, "CPU"))
    dtype = dtype.dtype if isinstance(dtype, Tensor) else dtype_argument("to", dtype, self.dtype)
    return arithmetic.cast(self, dtype) if copy or dtype is not self.dtype else shapes.alias(self)


def converter(dtype: DType) -> Callable[[Tensor], Tensor]:
    def convert(self: Tensor) -> Tensor:
        """Convert to the dtype that this method is named after."""
        return to(self, dtype)

    return convert


def type_(self: Tensor, dtype: DType | None = None) -> Any:
    """Convert to `dtype` or, without one, give the name of the present dtype."""
    return str(self.dtype) if dtype is None else to(self, dtype)


def type_as(input: Tensor, other: Tensor) -> Tensor:
    """Convert to the dtype of `other`."""
    return to(input, other)


def reshape(self: Tensor, *shape: Any) -> Tensor:
    """The same elements in another shape. One size may be -1."""
    return shapes.reshape(self, spread(shape))


def view(self: Tensor, *shape: Any, dtype: DType | None = None) -> Tensor:
    """The same elements in another shape, or a copy of their bits as another dtype."""
    target = dtype or spread(shape)
    return _reinterpreted(self, target) if isinstance(target, DType) else shapes.reshape(self, target)


def _bits_as(array: Array, dtype: DType) -> Array:
    return array.copy().view(dtype.numpy)


@composite
def _reinterpreted(x: Tensor, dtype: DType) -> Tensor:
    count, rest = divmod(x.shape[-1] * x.itemsize if x.ndim else x.itemsize, dtype.itemsize)
    require("view", not rest and (x.ndim or count == 1), f"the last axis must fill whole {dtype} elements", x._type)
    return on_host(_bits_as, [x], (*x.shape[:-1], count) if x.ndim else (), dtype, dtype)


def reshape_as(input: Tensor, other: Tensor) -> Tensor:
    """The same elements in the shape of `other`."""
    return shapes.reshape(input, other.shape)


def expand(self: Tensor, *size: Any) -> Tensor:
    """Broadcast to a shape, in which -1 keeps a size."""
    return shapes.broadcast_to(self, spread(size))


def expand_as(input: Tensor, other: Tensor) -> Tensor:
    """Broadcast to the shape of `other`."""
    return shapes.broadcast_to(input, other.shape)


def permute(self: Tensor, *dims: Any) -> Tensor:
    """Put the axes in the given order."""
    return shapes.transpose(self, spread(dims))


def transpose(self: Tensor, *axes: Any, dim0: int | None = None, dim1: int | None = None) -> Tensor:
    """Exchange two axes, put all of them in the given order or, without arguments, reverse them."""
    axes = (*axes, *(dim for dim in (dim0, dim1) if dim is not None))
    if len(axes) == 2:
        return shapes.swapaxes(self, *axes)
    return shapes.transpose(self, range(self.ndim)[::-1] if axes in ((), (None,)) else spread(axes))


def squeeze(self: Tensor, *axes: Any, axis: Axes = None) -> Tensor:
    """Drop the axes of size 1: all of them, or those among the given ones."""
    return shapes.squeeze(self, spread(axes) if axes else axis)


def flatten(input: Tensor, start_dim: Any = 0, end_dim: int = -1, *, order: str = "C") -> Tensor:
    """Merge the axes from `start_dim` to `end_dim`. An order, "C" or "F", may come in place of `start_dim`."""
    order, start_dim = (start_dim, 0) if isinstance(start_dim, str) else (order, start_dim)
    return shapes.flatten(input, order, start_dim=start_dim, end_dim=end_dim)


def tile(self: Tensor, *sizes: Any, dims: Size | None = None) -> Tensor:
    """Repeat the whole tensor along each axis."""
    return shapes.tile(self, spread(sizes) if dims is None else dims)


def repeat(self: Tensor, *counts: Any, repeats: Any = None, axis: int | None = None) -> Tensor:
    """`tile`, given a count for every axis. With `axis` or fewer counts, repeat each entry as NumPy does."""
    repeats = spread(counts) if repeats is None else repeats
    if axis is None and (len(repeats) if isinstance(repeats, tuple | list) else 1) >= self.ndim:
        return shapes.tile(self, repeats)
    require("repeat", len(counts) < 2, f"each of the {self.ndim} axes needs a count", counts)
    return indexing.repeat_interleave(self, repeats, axis)


def repeat_interleave(input: Tensor, repeats: Any, dim: int | None = None, *, output_size: int | None = None) -> Tensor:
    """Repeat each entry along `dim`: all equally often, or each by its own count."""
    result = indexing.repeat_interleave(input, repeats, dim)
    length = result.shape[dim or 0]
    require("repeat_interleave", output_size in (None, length), f"'output_size' must be {length}", output_size)
    return result


def resize(self: Tensor, *new_shape: Any) -> Tensor:
    """The elements in a shape of any size, cut short or followed by zeros."""
    shape = creation.zeros(spread(new_shape))
    return pad(self.ravel(), (0, shape.size - self.size)).reshape(shape.shape)


def select(input: Tensor, dim: Any, index: Any) -> Tensor:
    """Entry `index` along `dim`. Given a condition and a tensor, this is `where`."""
    if isinstance(dim, Tensor) and dim.dtype is dtypes.bool_:
        return arithmetic.where(dim, input, index)
    return input[indexing.along(axis_index("select", dim, input.ndim), index)]


def where(self: Tensor, condition: Tensor, y: Operand) -> Tensor:
    """This tensor where `condition` holds, and `y` elsewhere."""
    return arithmetic.where(condition, self, y)


def gather(
    self: Tensor,
    input_indices: Any = None,
    axis: Any = None,
    batch_dims: int = 0,
    *,
    dim: Any = None,
    index: Any = None,
) -> Tensor:
    """`gather(indices, axis)` takes whole entries, while `gather(dim, index)` takes single elements."""
    first, second = (x for x in (input_indices, axis, dim, index) if x is not None)
    if isinstance(first, int) and isinstance(second, Tensor):
        return indexing.gather_elements(self, first, second)
    return indexing.gather(self, first, second, batch_dims)


def take(self: Tensor, indices: Any, axis: int | None = None, mode: str = "clip") -> Tensor:
    """The entries along `axis`, or elements of the flattened tensor. An index beyond either end is clipped or wraps."""
    x, axis, places = *((self.ravel(), 0) if axis is None else (self, axis)), Tensor(indices)
    size = x.shape[axis_index("take", axis, x.ndim)]
    if one_of("take", "mode", mode, ("clip", "wrap", "raise")) != "raise":
        places = places % size if mode == "wrap" else places.clamp(-size, size - 1)
    return indexing.gather(x, places, axis)


def choose(self: Tensor, choices: Any, mode: str = "clip") -> Tensor:
    """At each place, the element of the choice that this tensor names."""
    index, *options = shapes.broadcast_tensors(self, *map(Tensor, choices))
    chosen = take(creation.arange(len(options)), index.clamp(0) if mode == "clip" else index, mode=mode)
    return indexing.gather_elements(shapes.stack(options), 0, chosen[None])[0]


def scatter(input: Tensor, dim: int, index: Tensor, src: Operand, *, reduce: str | None = None) -> Tensor:
    """A copy with `src` written, added ("add") or multiplied ("multiply") where `gather_elements` would read."""
    reduction = (one_of("scatter", "reduce", reduce, (None, "none", "add", "multiply")) or "none").removesuffix("tiply")
    return indexing.tensor_scatter_elements(input, index, src, dim, reduction)


def scatter_add(input: Tensor, dim: Any, index: Tensor, src: Tensor | None = None) -> Tensor:
    """A copy with `src` added where `gather_elements` would read or, given only two tensors, `gather_nd`."""
    return (
        indexing.tensor_scatter_add(input, dim, index) if src is None else scatter(input, dim, index, src, reduce="add")
    )


def index_add(
    input: Tensor, dim: Any, index: Tensor, source: Any = None, *, alpha: Operand = 1, axis: Any = None
) -> Tensor:
    """A copy with `alpha * source` added to the listed entries. The order `(indices, y, axis)` works too."""
    if isinstance(dim, Tensor):
        dim, index, source = source if axis is None else axis, dim, index
    return indexing.scatter_rows(input, index, source * alpha, dim, "add")


def index_copy(self: Tensor, dim: int, index: Tensor, tensor: Tensor) -> Tensor:
    """A copy with `tensor` in the listed entries."""
    return indexing.scatter_rows(self, index, tensor, dim)


def index_put(self: Tensor, indices: Sequence[Tensor], values: Operand, accumulate: bool = False) -> Tensor:
    """A copy with `values` written or added at `self[indices]`."""
    return with_item(self, tuple(indices), values, accumulate)


def put(self: Tensor, index: Tensor, source: Tensor, accumulate: bool = False) -> Tensor:
    """A copy with `source` written or added at positions of the flattened tensor."""
    return index_put(self.ravel(), [index.ravel()], source.ravel(), accumulate).reshape(self.shape)


def itemset(self: Tensor, *args: Any) -> Tensor:
    """A copy with the last argument at the place that the others give. One integer is a flat position."""
    key = spread(args[:-1])
    return with_item(self.ravel() if isinstance(key, int) else self, key, args[-1]).reshape(self.shape)


@composite
def sum(
    self: Tensor,
    axis: Axes = None,
    keepdims: Any = False,
    dtype: Any = None,
    initial: Operand | None = None,
) -> Tensor:
    """The sum. Integers and bools are summed as int64. NumPy's order, `(axis, dtype, keepdims)`, works too."""
    if not isinstance(keepdims, bool):
        keepdims, dtype = bool(dtype), keepdims
    total = reductions.sum(self, axis, keepdims, dtype=dtype)
    return total if initial is None else total + arithmetic.cast(initial, total.dtype)


@composite
def mean(input: Tensor, dim: Axes = None, keepdim: bool = False, *, dtype: DType | None = None) -> Tensor:
    """The mean, computed in `dtype`."""
    return reductions.mean(input.astype(dtype) if dtype else input, dim, keepdim)


@composite
def cumsum(input: Tensor, dim: int | None = None, dtype: DType | None = None) -> Tensor:
    """The running sums along `dim`, or of the flattened tensor. Small integers and bools are summed as int32."""
    is_small = not input.dtype.is_inexact and input.itemsize < 4
    return reductions.cumsum(
        input.ravel() if dim is None else input, dim or 0, dtype or (dtypes.int32 if is_small else None)
    )


def _extreme(
    pair: Callable[..., Any], values: Callable[..., Tensor], both: Callable[..., Tensor]
) -> Callable[..., Any]:
    def extreme(
        input: Tensor,
        dim: Any = None,
        keepdim: bool = False,
        *,
        axis: Axes = None,
        keepdims: bool = False,
        initial: Operand | None = None,
        where: Any = True,
        return_indices: bool = False,
    ) -> Any:
        """The extreme of all elements; with one `dim`, the extremes and their indices; with `axis`, the extremes."""
        if isinstance(dim, Tensor):
            return both(input, dim)
        axes, keep = axis if dim is None else dim, keepdim or keepdims
        if return_indices or (isinstance(dim, int) and not keepdims and initial is None):
            return pair(input, axes, keep, initial=initial, where=where)
        return values(input, axes, keep, initial=initial, where=where)

    return extreme


max = _extreme(reductions.max, reductions.amax, arithmetic.maximum)
min = _extreme(reductions.min, reductions.amin, arithmetic.minimum)


def _moment(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def moment(
        self: Tensor,
        axis: Axes = None,
        ddof: int | None = None,
        keepdims: bool = False,
        *,
        dim: Axes = None,
        correction: int | None = None,
        keepdim: bool | None = None,
    ) -> Tensor:
        """With NumPy's arguments, the count is not corrected by default. With PyTorch's, it is, by 1."""
        ddof = next(x for x in (ddof, correction, int(dim is not None or keepdim is not None)) if x is not None)
        return function(self, axis if dim is None else dim, ddof, bool(keepdims or keepdim))

    return moment


var, std = _moment(reductions.var), _moment(reductions.std)


def ptp(self: Tensor, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """The greatest element less the least."""
    return reductions.amax(self, axis, keepdims) - reductions.amin(self, axis, keepdims)


def argmax_with_value(self: Tensor, axis: int = 0, keep_dims: bool = False) -> tuple[Tensor, Tensor]:
    """The greatest elements along `axis`, and their indices."""
    return reductions.max(self, axis, keep_dims and axis is not None)


def argmin_with_value(self: Tensor, axis: int = 0, keep_dims: bool = False) -> tuple[Tensor, Tensor]:
    """The least elements along `axis`, and their indices."""
    return reductions.min(self, axis, keep_dims and axis is not None)


def sum_to_size(self: Tensor, *size: Any) -> Tensor:
    """Undo a broadcast from `size`, by summing."""
    shape = creation.zeros(spread(size)).shape
    padded = shapes.broadcast_tensors(creation.zeros(shape), self)[0].shape
    require("sum_to_size", padded == self.shape, f"the size must broadcast to {self.shape}", shape)
    axes = [k for k in range(-self.ndim, 0) if -k > len(shape) or shape[k] != self.shape[k]]
    return (reductions.sum(self, axes, dtype=self.dtype) if axes else self).reshape(shape)


def count_nonzero(self: Tensor, axis: Axes = None, keep_dims: bool = False, dtype: DType | None = None) -> Tensor:
    """How many elements are non-zero."""
    return reductions.count_nonzero(self, axis, keep_dims, dtype or dtypes.int32)


def diag(self: Tensor, diagonal: int | None = None) -> Tensor:
    """`ops.diag` or, given a `diagonal`, `mint.diag`. They agree on vectors."""
    return diagonals.diag(self) if diagonal is None else diagonals.vector_or_diagonal(self, diagonal)


def trace(self: Tensor, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: DType | None = None) -> Tensor:
    """The sum of a diagonal."""
    return reductions.sum(diagonals.diagonal(self, offset, axis1, axis2), -1, dtype=dtype or self.dtype)


def sort(self: Tensor, axis: int = -1, descending: bool = False, stable: bool = False) -> tuple[Tensor, Tensor]:
    """The sorted values and their indices. The sort is always stable."""
    return sorting.sort(self, axis, descending)


def argsort(self: Tensor, axis: int = -1, descending: bool = False, stable: bool = False) -> Tensor:
    """The indices that sort. The sort is always stable."""
    return sorting.argsort(self, axis, descending)


def searchsorted(self: Tensor, v: Any, side: str = "left", sorter: Any = None) -> Tensor:
    """Where each of `v` would go in this sorted vector."""
    return sorting.searchsorted(self, v, side=side, sorter=sorter if sorter is None else Tensor(sorter), out_int32=True)


def round(self: Tensor, decimals: int | None = 0) -> Tensor:
    """Round to `decimals` places. Halves go to the even neighbour."""
    return elementary.round(self, decimals=decimals or 0)


def allclose(input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> bool:
    """Whether `isclose` holds everywhere."""
    return bool(special.isclose(input, other, rtol, atol, equal_nan).all())


def new_full(self: Tensor, size: Size, fill_value: Operand, *, dtype: DType | None = None) -> Tensor:
    """A tensor of one value, by default in this tensor's dtype."""
    return creation.full(size, fill_value, dtype=dtype or self.dtype)


def new_zeros(self: Tensor, size: Size, dtype: DType | None = None) -> Tensor:
    """Zeros, by default in this tensor's dtype."""
    return creation.zeros(size, dtype or self.dtype)


def new_ones(self: Tensor, size: Size, dtype: DType | None = None) -> Tensor:
    """Ones, by default in this tensor's dtype."""
    return creation.ones(size, dtype or self.dtype)


def fill(input: Tensor, value: Operand) -> Tensor:
    """A tensor of this one's type, filled with `value`."""
    return creation.full_like(input, value)


def bernoulli(input: Tensor, *, generator: Generator | None = None) -> Tensor:
    """Ones with the probabilities in `input`, and otherwise zeros."""
    return sampling.bernoulli(input, input, generator)


def uniform(self: Tensor, from_: Operand = 0.0, to: Operand = 1.0, generator: Generator | None = None) -> Tensor:
    """A tensor of this one's type, spread evenly over [from_, to)."""
    return sampling.uniform(self.shape, from_, to, generator, self.dtype)


def normal(self: Tensor, mean: Operand = 0, std: Operand = 1, *, generator: Generator | None = None) -> Tensor:
    """A tensor of this one's type, drawn from a normal distribution."""
    return sampling.randn_like(self, generator) * std + mean


def log_normal(self: Tensor, mean: float = 1.0, std: float = 2.0) -> Tensor:
    """A tensor of this one's type, whose logarithm is normal."""
    return normal(self, mean, std).exp()


def cauchy(self: Tensor, median: float = 0.0, sigma: float = 1.0) -> Tensor:
    """A tensor of this one's shape, drawn from a Cauchy distribution."""
    return ((sampling.rand(self.shape) - 0.5) * np.pi).tan() * sigma + median


def exponential(self: Tensor, lambd: float = 1, *, generator: Generator | None = None) -> Tensor:
    """A tensor of this one's shape, drawn from the exponential distribution with the rate `lambd`."""
    return sampling.exponential(self.shape, generator) / lambd


def random(self: Tensor, from_: int = 0, to: int | None = None, *, generator: Generator | None = None) -> Tensor:
    """Whole numbers in [from_, to), by default up to the last that the dtype holds without gaps."""
    if to is None:
        to = (
            2 ** (float_info(self.dtype).nmant + 1)
            if self.dtype.is_float
            else builtins.min(limits(self.dtype)[1] + 1, 2**63 - 1)
        )
    return sampling.randint_like(self, from_, to, generator)


def coin_flips(self: Tensor, p: Operand = 0.5, *, generator: Generator | None = None) -> Tensor:
    """Ones with probability `p`, and otherwise zeros."""
    return sampling.bernoulli(self, p, generator)
