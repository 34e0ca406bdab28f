"""Operator classes with options: shapes, indexing and order."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from sporeling.composites import (
    arithmetic,
    creation,
    diagonals,
    indexing,
    padding,
    shapes,
    sorting,
    spellings,
    subscripts,
    updates,
)
from sporeling.composites.arguments import Axes, Size, as_tuple, require
from sporeling.composites.padding import Widths
from sporeling.ir import DType, dtypes
from sporeling.ops import aliases
from sporeling.ops.primitive import Call, Configured, configured
from sporeling.tensor import Tensor

__all__ = [
    "BatchToSpace", "BatchToSpaceND", "Bincount", "BroadcastTo", "Bucketize", "Concat", "ConjugateTranspose",
    "DepthToSpace", "DiagPart", "DynamicShape", "Flatten", "Gather", "Histogram", "IdentityN", "InTopK", "IndexAdd",
    "IndexPut", "InplaceAdd", "InplaceIndexAdd", "InplaceSub", "InplaceUpdateV2", "InvertPermutation", "LogSpace",
    "LowerBound", "MatrixDiagPartV3", "MatrixDiagV3", "MatrixSetDiagV3", "Meshgrid", "MirrorPad", "NthElement",
    "OneHot", "Pack", "Pad", "PadV3", "Padding", "Range", "ReverseSequence", "ReverseV2", "Roll", "ScatterAdd",
    "ScatterAddWithAxis", "ScatterDiv", "ScatterMax", "ScatterMin", "ScatterMul", "ScatterNdAdd", "ScatterNdDiv",
    "ScatterNdMax", "ScatterNdMin", "ScatterNdMul", "ScatterNdSub", "ScatterNdUpdate", "ScatterSub", "ScatterUpdate",
    "SearchSorted", "SegmentMax", "SegmentMean", "SegmentMin", "SegmentProd", "SegmentSum", "Sort", "SpaceToBatch",
    "SpaceToBatchND", "SpaceToDepth", "SparseTensorDenseAdd", "SparseToDense", "Split", "SplitV", "Squeeze", "Stack",
    "StridedSlice", "TensorScatterElements", "TopK", "Tril", "TrilIndices", "Triu", "TriuIndices", "UniqueConsecutive",
    "Unpack", "UnravelIndex", "Unstack", "UpperBound",
]  # fmt: skip


@configured
def Concat(axis: int = 0) -> Call:
    """Join tensors along an axis that they have."""
    return lambda tensors: shapes.concat(tensors, axis)


@configured
def Stack(axis: int = 0) -> Call:
    """Join tensors along a new axis."""
    return lambda tensors: shapes.stack(tensors, axis)


@configured
def Unstack(axis: int = 0, num: int | None = None) -> Call:
    """The entries along `axis`, of which there must be `num` if that is given."""

    def call(input_x: Tensor) -> tuple[Tensor, ...]:
        parts = shapes.unstack(input_x, axis)
        require("Unstack", num in (None, len(parts)), f"'num' must be {len(parts)}", num)
        return parts

    return call


Pack, Unpack = Stack, Unstack


@configured
def Split(axis: int = 0, output_num: int = 1) -> Call:
    """Cut into `output_num` equal parts."""
    return lambda input_x: shapes.split_evenly(input_x, output_num, axis)


@configured
def SplitV(size_splits: Sequence[int], split_dim: int, num_split: int) -> Call:
    """Cut into parts of the listed sizes, of which one may be -1."""
    require("SplitV", len(size_splits) == num_split, f"{num_split} sizes are needed", size_splits)
    return lambda x: shapes.split(
        x, [x.shape[split_dim] - sum(size_splits) - 1 if n < 0 else n for n in size_splits], split_dim
    )


@configured
def Squeeze(axis: Axes = ()) -> Call:
    """Drop axes of size 1."""
    return lambda input: shapes.squeeze(input, axis)


@configured
def Flatten() -> Call:
    """A matrix with one row for each entry of the first axis."""
    return lambda input_x: shapes.reshape(input_x, (input_x.shape[0], math.prod(input_x.shape[1:])))


@configured
def BroadcastTo(shape: Size) -> Call:
    """Broadcast to `shape`."""
    return lambda input: shapes.broadcast_to(input, shape)


@configured
def ReverseV2(axis: Axes) -> Call:
    """Reverse along `axis`."""
    return lambda input: shapes.flip(input, axis)


@configured
def ReverseSequence(seq_dim: int, batch_dim: int = 0) -> Call:
    """Reverse the first steps of each sequence."""
    return lambda x, seq_lengths: indexing.reverse_sequence(x, seq_lengths, seq_dim, batch_dim)


@configured
def Roll(shifts: Size, dims: Axes = None) -> Call:
    """Shift cyclically."""
    return lambda input: shapes.roll(input, shifts, dims)


@configured
def Meshgrid(indexing: str = "xy") -> Call:
    """Coordinate grids from a tuple of vectors."""
    return lambda inputs: shapes.meshgrid(*inputs, indexing=indexing)


@configured
def DynamicShape(dtype: int = 9) -> Call:
    """The shape as an int64 tensor. `dtype` is the number of that type."""
    require("DynamicShape", dtype == 9, "'dtype' must be 9", dtype)
    return aliases.dyn_shape


@configured
def Range(maxlen: int = 1000000) -> Call:
    """Evenly spaced numbers."""
    return functools.partial(aliases.range, maxlen=maxlen)


@configured
def LogSpace(steps: int = 10, base: int = 10, dtype: DType = dtypes.float32) -> Call:
    """Evenly spaced powers of `base`."""
    return lambda start, end: creation.logspace(start, end, steps, base, dtype=dtype)


@configured
def Pad(paddings: Widths) -> Call:
    """Pad each axis with zeros."""
    return lambda input_x: padding.padded(input_x, paddings)


@configured
def MirrorPad(mode: str = "REFLECT") -> Call:
    """Pad each axis with its mirror image."""
    return lambda input_x, paddings: padding.mirror_pad(input_x, paddings, mode)


@configured
def PadV3(mode: str = "constant", paddings_contiguous: bool = True) -> Call:
    """`ops.pad`. Unless the paddings are contiguous, all that go before an axis come first."""

    def call(x: Tensor, paddings: Size, constant_value: Any = None) -> Tensor:
        widths = as_tuple(paddings)
        half = len(widths) // 2
        widths = widths if paddings_contiguous else tuple(n for k in range(half) for n in widths[k::half])
        return padding.pad(x, widths, "replicate" if mode == "edge" else mode, constant_value)

    return call


@configured
def Padding(pad_dim_size: int = 8) -> Call:
    """Extend the last axis with zeros."""
    return lambda x: padding.padding(x, pad_dim_size)


@configured
def DepthToSpace(block_size: int) -> Call:
    """Move channels into square blocks of pixels."""
    return lambda x: padding.depth_to_space(x, block_size)


@configured
def SpaceToDepth(block_size: int) -> Call:
    """Move square blocks of pixels into channels."""
    return lambda x: padding.space_to_depth(x, block_size)


@configured
def SpaceToBatchND(block_shape: Size, paddings: Widths) -> Call:
    """Move the positions within blocks into the batch."""
    return lambda input_x: padding.space_to_batch_nd(input_x, block_shape, paddings)


@configured
def SpaceToBatch(block_size: int, paddings: Widths) -> Call:
    """Move the positions within square blocks into the batch."""
    return SpaceToBatchND(block_size, paddings)


@configured
def BatchToSpaceND(block_shape: Size, crops: Widths) -> Call:
    """Move batch entries into blocks."""
    return lambda input_x: padding.batch_to_space_nd(input_x, block_shape, crops)


@configured
def BatchToSpace(block_size: int, crops: Widths) -> Call:
    """Move batch entries into square blocks."""
    return BatchToSpaceND(block_size, crops)


@configured
def Tril(diagonal: int = 0) -> Call:
    """The lower triangle."""
    return lambda x: diagonals.tril(x, diagonal)


@configured
def Triu(diagonal: int = 0) -> Call:
    """The upper triangle."""
    return lambda x: diagonals.triu(x, diagonal)


@configured
def TrilIndices(row: int, col: int, offset: int = 0, dtype: DType = dtypes.int32) -> Call:
    """The indices of a lower triangle."""
    return lambda: diagonals.tril_indices(row, col, offset, dtype=dtype)


@configured
def TriuIndices(row: int, col: int, offset: int = 0, dtype: DType = dtypes.int32) -> Call:
    """The indices of an upper triangle."""
    return lambda: diagonals.triu_indices(row, col, offset, dtype=dtype)


@configured
def DiagPart() -> Call:
    """The inverse of `Diag`."""
    return lambda x: x.reshape(math.prod(half := x.shape[: x.ndim // 2]), -1).diagonal().reshape(half)


@configured
def MatrixDiagV3(align: str = "RIGHT_LEFT") -> Call:
    """Matrices from diagonals."""
    return functools.partial(diagonals.matrix_diag, align=align)


@configured
def MatrixDiagPartV3(align: str = "RIGHT_LEFT") -> Call:
    """Diagonals of matrices."""
    return functools.partial(diagonals.matrix_diag_part, align=align)


@configured
def MatrixSetDiagV3(align: str = "RIGHT_LEFT") -> Call:
    """Replace diagonals of matrices."""
    return functools.partial(diagonals.matrix_set_diag, align=align)


@configured
def Gather(batch_dims: int = 0) -> Call:
    """The entries along an axis at given indices."""
    return functools.partial(indexing.gather, batch_dims=batch_dims) if batch_dims else indexing.gather


@configured
def OneHot(axis: int = -1) -> Call:
    """One value at each index along a new axis, and another elsewhere."""
    return functools.partial(indexing.one_hot, axis=axis)


@configured
def StridedSlice(
    begin_mask: int = 0, end_mask: int = 0, ellipsis_mask: int = 0, new_axis_mask: int = 0, shrink_axis_mask: int = 0
) -> Call:
    """Slice by bounds and steps, which the masks modify."""
    masks = begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask
    return lambda input_x, begin, end, strides: indexing.strided_slice(input_x, begin, end, strides, *masks)


@configured
def TensorScatterElements(axis: int = 0, reduction: str = "none") -> Call:
    """Write or combine single elements."""
    return functools.partial(indexing.tensor_scatter_elements, axis=axis, reduction=reduction)


@configured
def ScatterAddWithAxis(axis: int = 0) -> Call:
    """Add single elements."""
    return TensorScatterElements(axis, "add")


def _updating(name: str, update: Call) -> Callable[..., Configured]:
    def configure(use_locking: bool = False) -> Call:
        """Combine updates into the indexed parts of a parameter. Updates never race, so no lock is needed."""
        return update

    configure.__name__ = name
    return configured(configure)


ScatterUpdate = _updating("ScatterUpdate", updates.scatter_update)
ScatterAdd = _updating("ScatterAdd", updates.scatter_add)
ScatterSub = _updating("ScatterSub", updates.scatter_sub)
ScatterMul = _updating("ScatterMul", updates.scatter_mul)
ScatterDiv = _updating("ScatterDiv", updates.scatter_div)
ScatterMax = _updating("ScatterMax", updates.scatter_max)
ScatterMin = _updating("ScatterMin", updates.scatter_min)
ScatterNdUpdate = _updating("ScatterNdUpdate", updates.scatter_nd_update)
ScatterNdAdd = _updating("ScatterNdAdd", updates.scatter_nd_add)
ScatterNdSub = _updating("ScatterNdSub", updates.scatter_nd_sub)
ScatterNdMul = _updating("ScatterNdMul", updates.scatter_nd_mul)
ScatterNdDiv = _updating("ScatterNdDiv", updates.scatter_nd_div)
ScatterNdMax = _updating("ScatterNdMax", updates.scatter_nd_max)
ScatterNdMin = _updating("ScatterNdMin", updates.scatter_nd_min)


@configured
def IndexAdd(axis: int, use_lock: bool = True, check_index_bound: bool = True) -> Call:
    """Add to entries of a parameter."""
    return lambda x, indices, y: updates.index_add(x, indices, y, axis)


@configured
def InplaceIndexAdd(axis: int) -> Call:
    """Add to entries of a parameter."""
    return IndexAdd(axis)


@configured
def IndexPut(accumulate: int = 0) -> Call:
    """A copy of `x1` with `x2` written or added at `x1[indices]`."""
    return lambda x1, x2, indices: spellings.index_put(x1, indices, x2, bool(accumulate))


@configured
def InplaceAdd(indices: Size) -> Call:
    """A copy with values added to some rows."""
    return lambda x, input_v: indexing.inplace_add(x, input_v, indices)


@configured
def InplaceSub(indices: Size) -> Call:
    """A copy with values subtracted from some rows."""
    return lambda x, input_v: indexing.inplace_sub(x, input_v, indices)


@configured
def InplaceUpdateV2() -> Call:
    """A copy with some rows replaced."""
    return lambda x, indices, v: indexing.inplace_update(x, v, indices)


@configured
def SparseToDense() -> Call:
    """A dense tensor from indices and values."""
    return indexing.scatter_nd


@configured
def SparseTensorDenseAdd() -> Call:
    """The sum of a sparse and a dense tensor."""
    return lambda indices, values, shape, dense: indexing.scatter_nd(indices, values, shape) + dense


@configured
def SegmentSum() -> Call:
    """The sum of the rows with each id."""
    return lambda x, ids: indexing.unsorted_segment_sum(x, ids, int(ids.max()) + 1)


@configured
def SegmentProd() -> Call:
    """The product of the rows with each id."""
    return lambda x, ids: indexing.unsorted_segment_prod(x, ids, int(ids.max()) + 1)


def _segments(reduce: Call) -> Call:
    def call(x: Tensor, ids: Tensor) -> Tensor:
        counts = SegmentSum()(creation.ones_like(x), ids)
        return arithmetic.where(counts == 0, 0, reduce(x, ids, counts)).astype(x.dtype)

    return call


@configured
def SegmentMax() -> Call:
    """The maximum of the rows with each id, or 0 if there are none."""
    return _segments(lambda x, ids, counts: indexing.unsorted_segment_max(x, ids, len(counts)))


@configured
def SegmentMin() -> Call:
    """The minimum of the rows with each id, or 0 if there are none."""
    return _segments(lambda x, ids, counts: indexing.unsorted_segment_min(x, ids, len(counts)))


@configured
def SegmentMean() -> Call:
    """The mean of the rows with each id, or 0 if there are none."""
    return _segments(lambda x, ids, counts: SegmentSum()(x, ids) / counts.clamp(1))


@configured
def UnravelIndex() -> Call:
    """The coordinates of flat positions, one row for each axis."""
    return lambda indices, dims: shapes.stack(subscripts.unravel(indices, as_tuple(dims)))


@configured
def InvertPermutation() -> Call:
    """The inverse of a permutation, as a tuple."""
    return lambda input_x: tuple(map(list(input_x).index, range(len(input_x))))


@configured
def IdentityN() -> Call:
    """Copies of several tensors."""
    return lambda x: tuple(map(arithmetic.identity, x))


@configured
def ConjugateTranspose() -> Call:
    """Reorder the axes, and conjugate."""
    return lambda x, perm: shapes.transpose(x, perm).conj()


@configured
def Sort(axis: int = -1, descending: bool = False) -> Call:
    """The sorted values and their indices."""
    return lambda x: sorting.sort(x, axis, descending)


@configured
def TopK(sorted: bool = True) -> Call:
    """The `k` greatest values along the last axis, and their indices."""
    return sorting.top_k


@configured
def InTopK(k: int) -> Call:
    """Whether each label is among the `k` best scores."""
    return lambda x1, x2: sorting.intopk(x1, x2, k)


@configured
def NthElement(reverse: bool = False) -> Call:
    """Element `n` of the sorted last axis."""
    return lambda input, n: sorting.sort(input, -1, reverse)[0][..., n]


@configured
def UniqueConsecutive(return_inverse: bool = False, return_counts: bool = False, dim: int | None = None) -> Call:
    """One of each run of equal elements, with the runs' numbers and lengths where asked for."""
    return lambda input: sorting.unique_consecutive(input, return_inverse, return_counts, dim)


@configured
def SearchSorted(dtype: DType = dtypes.int64, right: bool = False) -> Call:
    """Where values would go in sorted rows."""
    return lambda rows, values, sorter=None: sorting.searchsorted(rows, values, right=right, sorter=sorter).astype(
        dtype
    )


@configured
def LowerBound(out_type: DType = dtypes.int32) -> Call:
    """The first place where each value could go in its sorted row."""
    return SearchSorted(out_type)


@configured
def UpperBound(out_type: DType = dtypes.int32) -> Call:
    """The last place where each value could go in its sorted row."""
    return SearchSorted(out_type, True)


@configured
def Bucketize(boundaries: Sequence[float]) -> Call:
    """The number of each element's bucket."""
    return lambda input: sorting.bucketize(input, boundaries, right=True)


@configured
def Bincount() -> Call:
    """The sum of the weights of each of the first `size` integers."""
    return lambda array, size, weights: sorting.bincount(array.ravel(), weights.ravel(), int(size))[: int(size)]


@configured
def Histogram(bins: int = 100, min: float = 0.0, max: float = 0.0) -> Call:
    """Counts in equal bins."""
    return lambda x: sorting.histc(x, bins, min, max)
