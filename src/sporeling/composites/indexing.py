"""Reading and writing at positions that tensors give. A negative index counts from the end, and a bad one raises."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sporeling import primitives as p
from sporeling.composites import arithmetic, shapes
from sporeling.composites.arguments import (
    Size,
    as_tuple,
    axis_index,
    integer,
    limits,
    one_of,
    require,
    shape_argument,
    tensor_argument,
)
from sporeling.composites.creation import full, iota, zeros
from sporeling.composites.subscripts import fitted, flat_positions, picked, positions, with_item
from sporeling.ir import Dim, Node, dtypes
from sporeling.primitives.library import ScatterReduce
from sporeling.tensor import Operand, Tensor, build, composite, node_of, tensor_of
from sporeling.tensor.promotion import as_node, result_type
from sporeling.tensor.views import written_back

__all__ = [
    "argwhere", "gather", "gather_elements", "gather_nd", "index_fill", "index_select", "inplace_add", "inplace_sub",
    "inplace_update", "masked_scatter", "masked_select", "nonzero", "one_hot", "repeat_interleave", "reverse_sequence",
    "scatter", "scatter_nd", "select_scatter", "sequence_mask", "slice_scatter", "strided_slice", "take",
    "tensor_scatter_add", "tensor_scatter_div", "tensor_scatter_elements", "tensor_scatter_max", "tensor_scatter_min",
    "tensor_scatter_mul", "tensor_scatter_sub", "tensor_scatter_update", "tensor_slice", "unsorted_segment_max",
    "unsorted_segment_min", "unsorted_segment_prod", "unsorted_segment_sum",
]  # fmt: skip

_SCATTERS: dict[str, Callable[[int], Any]] = {
    "none": p.ScatterUpdate,
    "add": p.ScatterAdd,
    "mul": functools.partial(ScatterReduce, combine="multiply"),
    "max": functools.partial(ScatterReduce, combine="maximum"),
    "min": functools.partial(ScatterReduce, combine="minimum"),
}


def _checked(caller: str, index: Any, size: Dim) -> Node:
    return p.CheckIndex(size, True, caller)(as_node(index, result_type(index)))


def _rows(caller: str, x: Tensor, index: Any, axis: int) -> Node:
    require(caller, tensor_argument(caller, x).ndim, "the input needs a dimension", "a scalar")
    axis = axis_index(caller, axis, x.ndim)
    return p.Gather(axis)(node_of(x), _checked(caller, index, x.shape[axis]))


def _elements(caller: str, x: Tensor, axis: int, index: Tensor) -> Node:
    axis = axis_index(caller, axis, tensor_argument(caller, x).ndim)
    both = f"the shapes {x.shape} and {tensor_argument(caller, index).shape}"
    require(caller, index.ndim == x.ndim > 0, "the input and the index need equal, positive ranks", both)
    fits = all(k == axis or m == n or m < n for k, (m, n) in enumerate(zip(index.shape, x.shape, strict=True)))
    require(caller, fits, "the index may be larger than the input only along the axis", both)
    return node_of(elements_at(x, axis, tensor_of(_checked(caller, index, x.shape[axis]))))


def elements_at(x: Tensor, axis: int, index: Tensor) -> Tensor:
    """Inside a composite: `gather_elements` with int64 indices of our own making, which need no check."""
    places = {k: node_of(index if k == axis % x.ndim else iota(index.shape, k)) for k in range(x.ndim)}
    return tensor_of(picked(node_of(x), places, 0))


def _points(caller: str, x: Tensor, indices: Tensor) -> Node:
    both = f"the shapes {tensor_argument(caller, x).shape} and {tensor_argument(caller, indices).shape}"
    require(caller, indices.ndim and 0 < indices.shape[-1] <= x.ndim, "each index may name only the input's axes", both)
    columns = shapes.unstack(indices, -1)
    return picked(node_of(x), {k: _checked(caller, column, x.shape[k]) for k, column in enumerate(columns)}, 0)


def _scattered(x: Tensor, part: Node, updates: Operand, reduction: str) -> Tensor:
    """`x` with `updates` combined into `part`, which was gathered from it."""
    one_of("scatter", "reduction", reduction, [*_SCATTERS, "sub", "div"])
    new = fitted(updates, part)
    if reduction == "div":
        return (x / _scattered(ones := full(x.shape, 1, dtype=x.dtype), _moved(part, x, ones), updates, "mul")).astype(
            x.dtype
        )
    if reduction == "sub":
        new, reduction = -new, "add"
    return tensor_of(written_back(node_of(x), part, new, _SCATTERS[reduction]))


def _moved(part: Node, old: Tensor, new: Tensor) -> Node:
    """The same part of another tensor."""
    return node_of(new) if part is node_of(old) else part.prim(_moved(part.inputs[0], old, new), *part.inputs[1:])


@composite
def gather(input_params: Tensor, input_indices: Operand, axis: int, batch_dims: int = 0) -> Tensor:
    """The entries along `axis` at the given indices. The first `batch_dims` axes of the two tensors are paired."""
    x = tensor_argument("gather", input_params)
    if not batch_dims:
        return tensor_of(_rows("gather", x, input_indices, axis))
    axis, index = axis_index("gather", axis, x.ndim), tensor_argument("gather", input_indices)
    batch = batch_dims + index.ndim if batch_dims < 0 else batch_dims
    fits = 0 <= batch <= min(axis, index.ndim) and x.shape[:batch] == index.shape[:batch]
    require("gather", fits, "the batch axes must be equal and come before 'axis'", f"{x.shape} and {index.shape}")
    places = {k: node_of(iota(index.shape, k)) for k in range(batch)} | {axis: _checked("gather", index, x.shape[axis])}
    found = tensor_of(picked(node_of(x), places, 0))
    return shapes.movedim(found, range(index.ndim, index.ndim + axis - batch), range(batch, axis))


@composite
def index_select(input: Tensor, axis: int, index: Tensor) -> Tensor:
    """The entries along `axis` that a vector of indices lists."""
    require("index_select", tensor_argument("index_select", index).ndim < 2, "the index must be a vector", index.shape)
    return tensor_of(_rows("index_select", input, index.reshape(index.size), axis))


@composite
def take(input: Tensor, index: Tensor) -> Tensor:
    """The elements at the given positions of the flattened input."""
    return tensor_of(_rows("take", shapes.ravel(input), index, 0))


@composite
def gather_elements(input: Tensor, dim: int, index: Tensor) -> Tensor:
    """For each element of `index`, the input's element at the same place but for its position along `dim`."""
    return tensor_of(_elements("gather_elements", input, dim, index))


@composite
def gather_nd(input_x: Tensor, indices: Tensor) -> Tensor:
    """The parts that the rows of `indices` name, each by its leading coordinates."""
    return tensor_of(_points("gather_nd", input_x, indices))


@composite
def tensor_scatter_elements(
    input_x: Tensor, indices: Tensor, updates: Operand, axis: int = 0, reduction: str = "none"
) -> Tensor:
    """Write ("none") or combine ("add", "mul", "max", "min") `updates` where `gather_elements` would read."""
    if isinstance(updates, Tensor) and updates.ndim == indices.ndim:
        updates = updates[
            tuple(slice(None if m == n else n) for m, n in zip(updates.shape, indices.shape, strict=True))
        ]
    return _scattered(input_x, _elements("scatter", input_x, axis, indices), updates, reduction)


@composite
def scatter_points(x: Tensor, indices: Tensor, updates: Operand, reduction: str = "none") -> Tensor:
    return _scattered(x, _points("scatter_nd", x, indices), updates, reduction)


@composite
def scatter_rows(x: Tensor, indices: Any, updates: Operand, axis: int = 0, reduction: str = "none") -> Tensor:
    return _scattered(x, _rows("scatter", x, indices, axis), updates, reduction)


def scatter(input: Tensor, axis: int, index: Tensor, src: Operand) -> Tensor:
    """A copy with `src` written where `gather_elements` would read."""
    return tensor_scatter_elements(input, index, src, axis)


@composite
def scatter_nd(indices: Tensor, updates: Tensor, shape: Size) -> Tensor:
    """Zeros of `shape`, with `updates` added where `gather_nd` would read."""
    return scatter_points(zeros(shape, updates.dtype), indices, updates, "add")


def _tensor_scatter(reduction: str) -> Callable[[Tensor, Tensor, Tensor], Tensor]:
    def scattered(input_x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
        """A copy with `updates` combined into the parts that `gather_nd` would read."""
        return scatter_points(input_x, indices, updates, reduction)

    return scattered


tensor_scatter_update, tensor_scatter_add, tensor_scatter_sub = map(_tensor_scatter, ("none", "add", "sub"))
tensor_scatter_mul, tensor_scatter_div = map(_tensor_scatter, ("mul", "div"))
tensor_scatter_max, tensor_scatter_min = map(_tensor_scatter, ("max", "min"))


def index_fill(x: Tensor, axis: int, index: Tensor, value: Operand) -> Tensor:
    """A copy with `value` in the entries along `axis` that `index` lists."""
    return scatter_rows(x, index, value, axis)


def inplace_update(x: Tensor, v: Tensor, indices: Any) -> Tensor:
    """A copy with `v` in the listed rows."""
    return scatter_rows(x, indices if isinstance(indices, Tensor) else as_tuple(indices), v)


def inplace_add(x: Tensor, v: Tensor, indices: Any) -> Tensor:
    """A copy with `v` added to the listed rows."""
    return scatter_rows(x, as_tuple(indices), v, 0, "add")


def inplace_sub(x: Tensor, v: Tensor, indices: Any) -> Tensor:
    """A copy with `v` subtracted from the listed rows."""
    return scatter_rows(x, as_tuple(indices), v, 0, "sub")


def select_scatter(input: Tensor, src: Tensor, axis: int, index: int) -> Tensor:
    """A copy with `src` as entry `index` along `axis`."""
    return with_item(input, along(axis_index("select_scatter", axis, input.ndim), index), src)


def slice_scatter(
    input: Tensor, src: Tensor, axis: int = 0, start: int | None = None, end: int | None = None, step: int = 1
) -> Tensor:
    """A copy with `src` in a slice along `axis`."""
    return with_item(input, along(axis_index("slice_scatter", axis, input.ndim), slice(start, end, step)), src)


def along(axis: int, item: Any) -> tuple[Any, ...]:
    return (*[slice(None)] * axis, item)


@composite
def masked_scatter(input: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    """A copy with the elements of `source`, in order, where `mask` holds."""
    mask = shapes.broadcast_to(mask, input.shape)
    order = build(p.CumSum(0), shapes.ravel(mask).astype(dtypes.int64)).reshape(input.shape)
    return arithmetic.where(mask, take(source, arithmetic.maximum(order - 1, 0)).astype(input.dtype), input)


def masked_select(input: Tensor, mask: Tensor) -> Tensor:
    """The elements where `mask` holds, as a vector. The two broadcast."""
    require("masked_select", mask.dtype is dtypes.bool_, "the mask must be Bool", mask.dtype, TypeError)
    input, mask = shapes.broadcast_tensors(input, mask)
    return take(input, flat_positions(mask))


def nonzero(input: Tensor, *, as_tuple: bool = False) -> Any:
    """The indices of the non-zero elements: one row for each or, `as_tuple`, one vector for each axis."""
    found = positions(tensor_argument("nonzero", input))
    return found if as_tuple else shapes.stack(found, 1)[:, : input.ndim]


def argwhere(input: Tensor) -> Tensor:
    """The indices of the non-zero elements, one row for each."""
    return nonzero(input)  # type: ignore[no-any-return]


@composite
def one_hot(indices: Tensor, depth: int, on_value: Operand = 1, off_value: Operand = 0, axis: int = -1) -> Tensor:
    """`on_value` at each index along a new axis of size `depth`. An index out of range gives only `off_value`."""
    require("one_hot", indices.dtype.is_integer, "the indices must be integers", indices.dtype, TypeError)
    places = shapes.expand_dims(indices, axis)
    (depth,) = shape_argument("one_hot", depth)
    return arithmetic.where(places.astype(dtypes.int64) == iota((depth,) * places.ndim, axis), on_value, off_value)


def sequence_mask(lengths: Tensor, maxlen: int | None = None) -> Tensor:
    """Along a new last axis, whether each position is below its length. `maxlen` defaults to the greatest length."""
    return _below(lengths, int(lengths.amax()) if maxlen is None else maxlen)


@composite
def _below(lengths: Tensor, size: int) -> Tensor:
    return iota(shape_argument("sequence_mask", size)) < shapes.expand_dims(lengths, -1)


@composite
def reverse_sequence(x: Tensor, seq_lengths: Tensor, seq_dim: int, batch_dim: int = 0) -> Tensor:
    """Reverse the first `seq_lengths[b]` steps of each sequence b."""
    steps, lengths = iota(x.shape, seq_dim), seq_lengths.reshape(iota(x.shape, batch_dim).shape)
    sources = arithmetic.where(steps < lengths, lengths - 1 - steps, steps)
    return gather_elements(x, seq_dim, shapes.broadcast_to(sources, x.shape))


@composite
def segment(x: Tensor, ids: Tensor, count: int, reduction: str, start: Operand) -> Tensor:
    """Combine the rows that have the same id. Rows with a negative id go to a spare row, which is dropped."""
    (count,) = shape_argument("segment", count)
    shifted = p.CheckIndex(count, False, "segment")(node_of(arithmetic.maximum(ids, 0)))
    rows = arithmetic.where(ids < 0, count, tensor_of(shifted))
    return scatter_rows(full((count + 1, *x.shape[ids.ndim :]), start, dtype=x.dtype), rows, x, 0, reduction)[:count]


def unsorted_segment_sum(input_x: Tensor, segment_ids: Tensor, num_segments: int) -> Tensor:
    """The sum of the rows with each id. Negative ids are left out."""
    return segment(input_x, segment_ids, num_segments, "add", 0)


def unsorted_segment_prod(x: Tensor, segment_ids: Tensor, num_segments: int) -> Tensor:
    """The product of the rows with each id."""
    return segment(x, segment_ids, num_segments, "mul", 1)


def unsorted_segment_max(x: Tensor, segment_ids: Tensor, num_segments: int) -> Tensor:
    """The maximum of the rows with each id. An id without rows gets the dtype's least number."""
    return segment(x, segment_ids, num_segments, "max", limits(x.dtype)[0])


def unsorted_segment_min(x: Tensor, segment_ids: Tensor, num_segments: int) -> Tensor:
    """The minimum of the rows with each id. An id without rows gets the dtype's greatest number."""
    return segment(x, segment_ids, num_segments, "min", limits(x.dtype)[1])


def repeat_interleave(input: Tensor, repeats: Tensor | int | Sequence[int], axis: int | None = None) -> Tensor:
    """Repeat each entry along `axis`: all equally often, or each by its own count. Without `axis`, flatten first."""
    x, axis = (shapes.ravel(input), 0) if axis is None else (input, axis_index("repeat_interleave", axis, input.ndim))
    counts = shape_argument("repeat_interleave", repeats)
    if len(counts) == 1:
        return shapes.repeat_elements(x, counts[0], axis)
    require("repeat_interleave", len(counts) == x.shape[axis], f"{x.shape[axis]} counts are needed", len(counts))
    return gather(x, Tensor(np.repeat(np.arange(len(counts)), counts)), axis)


def strided_slice(
    input_x: Tensor,
    begin: Size,
    end: Size,
    strides: Size,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
) -> Tensor:
    """Slice by `begin:end:strides`. Bit k of a mask opens a bound of entry k, or makes it `...`, None or an index."""
    key: list[Any] = []
    begin, end, strides = map(as_tuple, (begin, end, strides))
    require("strided_slice", len(begin) == len(end) == len(strides), "equal lengths are needed", (begin, end, strides))
    for k, (start, stop, step) in enumerate(zip(begin, end, strides, strict=True)):
        if (ellipsis_mask | new_axis_mask | shrink_axis_mask) >> k & 1:
            key.append(... if ellipsis_mask >> k & 1 else None if new_axis_mask >> k & 1 else start)
        else:
            key.append(slice(None if begin_mask >> k & 1 else start, None if end_mask >> k & 1 else stop, step))
    return input_x[tuple(key)]


def tensor_slice(input_x: Tensor, begin: Size, size: Size) -> Tensor:
    """The block of shape `size` that starts at `begin`. A size of -1 reaches to the end."""
    begin, size = ([integer("slice", "begin and size", n) for n in as_tuple(sizes)] for sizes in (begin, size))
    require("slice", len(begin) == len(size) == input_x.ndim, f"{input_x.ndim} entries are needed", (begin, size))
    for axis, (start, count) in enumerate(zip(begin, size, strict=True)):
        input_x = shapes.narrow(input_x, axis, start, input_x.shape[axis] - start if count == -1 else count)
    return input_x
