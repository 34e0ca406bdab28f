"""Sorting, and what builds on order: ranks, quantiles, searches, distinct values and histograms. NaN sorts last."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from sporeling import primitives as p
from sporeling.composites import elementary, reductions, shapes
from sporeling.composites.arguments import axis_index, integer, one_of, require, tensor_argument
from sporeling.composites.arithmetic import cast, lerp, where
from sporeling.composites.creation import arange, iota, ones, zeros
from sporeling.composites.hosted import on_host
from sporeling.composites.indexing import along, elements_at, gather, gather_elements, scatter_rows, segment, take
from sporeling.composites.subscripts import flat_positions
from sporeling.ir import Array, DType, dtypes
from sporeling.tensor import Operand, Tensor, build, composite, promoted, tensor_of

__all__ = [
    "argsort", "bincount", "bucketize", "combinations", "histc", "intopk", "kthvalue", "median", "msort", "nanmedian",
    "nanquantile", "quantile", "searchsorted", "sort", "top_k", "topk", "unique", "unique_consecutive",
    "unique_with_pad",
]  # fmt: skip

_MOST_PICKED = 8


@composite
def order(x: Tensor, axis: int = -1, descending: bool = False) -> Tensor:
    """Inside a composite: the stable order, as int64."""
    axis = axis_index("sort", axis, tensor_argument("sort", x).ndim)
    if not x.ndim:
        return zeros((), dtypes.int64)
    return x.shape[axis] - 1 - order(x.flip(axis), axis).flip(axis) if descending else build(p.ArgSort(axis), x)


@composite
def ranked(x: Tensor, axis: int, descending: bool, k: int | None, dtype: DType) -> tuple[Tensor, Tensor]:
    axis = axis_index("sort", axis, tensor_argument("sort", x).ndim)
    if k is not None:
        size = reductions.count(x, axis)
        require("topk", 0 <= integer("topk", "k", k) <= size, f"'k' must be in [0, {size}]", k)
    if not x.ndim:
        return x, zeros((), dtype)
    if descending and k and k <= _MOST_PICKED and x.dtype.is_float:
        index = _greatest(x, axis, k)
    else:
        index = order(x, axis, descending)[along(axis, slice(k))]
    return elements_at(x, axis, index), index.astype(dtype)


def _greatest(x: Tensor, axis: int, k: int) -> Tensor:
    """The first `k` of the descending order, in that many fused passes, which beat a sort on the host."""
    places, is_free, found = iota(x.shape, axis), ones((), dtypes.bool_), []
    for _ in range(k):
        best = reductions.amax(where(is_free, x, -np.inf), axis, True)
        found.append(reductions.amin(where(is_free & ((x == best) | (x != x)), places, x.shape[axis]), axis, True))
        is_free = is_free & (places != found[-1])
    return shapes.concat(found, axis)


def sort(input_x: Tensor, axis: int = -1, descending: bool = False) -> tuple[Tensor, Tensor]:
    """The sorted values and their int32 indices. Equal elements keep their order."""
    return ranked(input_x, axis, descending, None, dtypes.int32)


def argsort(input: Tensor, axis: int = -1, descending: bool = False) -> Tensor:
    """The int32 indices that sort along `axis`. Equal elements keep their order."""
    return order(input, axis, descending).astype(dtypes.int32)


def msort(input: Tensor) -> Tensor:
    """The values, sorted along the first axis."""
    return sort(input, 0)[0]


def topk(
    input: Tensor, k: int, dim: int | None = None, largest: bool = True, sorted: bool = True
) -> tuple[Tensor, Tensor]:
    """The `k` greatest (or least) values along `dim`, by default the last, and their int32 indices. Always sorted."""
    return ranked(input, -1 if dim is None else dim, largest, k, dtypes.int32)


def top_k(input_x: Tensor, k: int, sorted: bool = True) -> tuple[Tensor, Tensor]:
    """The `k` greatest values along the last axis, and their indices."""
    return topk(input_x, k)


@composite
def intopk(x1: Tensor, x2: Tensor, k: int) -> Tensor:
    """For each row of scores, whether fewer than `k` of them beat that of its label in `x2`."""
    own = gather_elements(x1, 1, x2[:, None])
    return (reductions.sum(x1 > own, 1) < k) & elementary.isfinite(own[:, 0])


def _at_rank(x: Tensor, axis: int, rank: Tensor, keepdims: bool) -> tuple[Tensor, Tensor]:
    if not x.ndim:
        return x, zeros((), dtypes.int64)
    require("median", x.shape[axis] != 0, "the axis must not be empty", f"the shape {x.shape}")
    index = elements_at(order(x, axis), axis, rank.broadcast_to(x.narrow(axis, 0, 1).shape))
    values = elements_at(x, axis, index)
    return (values, index) if keepdims else (values.squeeze(axis), index.squeeze(axis))


@composite
def kthvalue(input: Tensor, k: int, dim: int = -1, keepdim: bool = False) -> tuple[Tensor, Tensor]:
    """The `k`th least value along `dim`, counting from 1, and its index."""
    size = reductions.count(input, dim)
    require("kthvalue", 1 <= k <= size, f"'k' must be in [1, {size}]", k)
    return _at_rank(input, dim, cast(k - 1, int), keepdim)


@composite
def median(input: Tensor, axis: int = -1, keepdims: bool = False) -> tuple[Tensor, Tensor]:
    """The middle value along `axis` (the lower of two) and its index. NaN wins."""
    size = reductions.count(input, axis)
    return _at_rank(input, axis, where(reductions.any(input != input, axis, True), size - 1, (size - 1) // 2), keepdims)


@composite
def nanmedian(input: Tensor, axis: int = -1, keepdims: bool = False) -> tuple[Tensor, Tensor]:
    """The middle value of those that are not NaN, and its index."""
    return _at_rank(input, axis, (reductions.sum(input == input, axis, True) - 1).clamp(0) // 2, keepdims)


@composite
def nanquantile(input: Tensor, q: Tensor | float, axis: int | None = None, keepdims: bool = False) -> Tensor:
    """The `q`th quantiles of the values that are not NaN, interpolated linearly. Several `q` give a first axis."""
    require("quantile", isinstance(q, Tensor) or 0 <= q <= 1, "'q' must be in [0, 1]", q)
    x = sort(elementary.inexact(input.ravel() if axis is None else input.movedim(axis, -1)))[0]
    shares = cast(q, x.dtype)
    rank = (reductions.sum(x == x, -1, True) - 1).clamp(0) * shares.ravel()
    low, high = (gather_elements(x, -1, end.astype(int)) for end in (rank.floor(), rank.ceil()))
    shape = reductions.sum(input, axis, keepdims).shape
    return where(low == high, low, lerp(low, high, rank - rank.floor())).movedim(-1, 0).reshape(shares.shape + shape)


@composite
def quantile(input: Tensor, q: Tensor | float, axis: int | None = None, keepdims: bool = False) -> Tensor:
    """The `q`th quantiles, interpolated linearly. NaN wins."""
    return where(reductions.any(input != input, axis, keepdims), np.nan, nanquantile(input, q, axis, keepdims))


def _search(rows: Array, values: Array, side: Any) -> Array:
    if rows.ndim == 1:
        return np.asarray(np.searchsorted(rows, values, side))
    return np.reshape([_search(row, some, side) for row, some in zip(rows, values, strict=True)], values.shape)


@composite
def searchsorted(
    sorted_sequence: Tensor,
    values: Operand,
    *,
    out_int32: bool = False,
    right: bool = False,
    side: str | None = None,
    sorter: Tensor | None = None,
) -> Tensor:
    """Where each value would go in its row of `sorted_sequence`: before its equals or, with `right`, after them."""
    side = one_of("searchsorted", "side", side or ("right" if right else "left"), ["left", "right"][right:])
    rows, wanted = map(tensor_of, promoted(sorted_sequence, values))
    fits = rows.ndim == 1 or (rows.ndim > 1 and rows.shape[:-1] == wanted.shape[:-1])
    require("searchsorted", fits, "the leading axes must be equal", f"the shapes {rows.shape} and {wanted.shape}")
    rows = rows if sorter is None else gather_elements(rows, -1, sorter)
    return on_host(_search, [rows, wanted], wanted.shape, dtypes.int32 if out_int32 else dtypes.int64, side)


def bucketize(input: Tensor, boundaries: Tensor | Sequence[float], *, right: bool = False) -> Tensor:
    """The int32 number of each element's bucket. A boundary belongs to the bucket below or, with `right`, above it."""
    return searchsorted(Tensor(boundaries), input, out_int32=True, right=right)


@composite
def _run_starts(rows: Tensor) -> tuple[Tensor, Tensor]:
    """Which rows differ from the one before, and the number of the run that each is in."""
    changes = reductions.any(rows[1:] != rows[:-1], range(1, rows.ndim)) if rows.ndim > 1 else rows[1:] != rows[:-1]
    starts = shapes.concat([ones(rows[:1].shape[0], dtypes.bool_), changes])
    return starts, reductions.cumsum(starts, 0) - 1


def _tally(ids: Tensor, count: int) -> Tensor:
    return scatter_rows(zeros(count, dtypes.int64), ids, 1, 0, "add")


def _chosen(values: Tensor, *extras: tuple[bool, Tensor]) -> Any:
    wanted = [extra for is_wanted, extra in extras if is_wanted]
    return (values, *wanted) if wanted else values


def unique_consecutive(
    input: Tensor, return_inverse: bool = False, return_counts: bool = False, dim: int | None = None
) -> Any:
    """One of each run of equal elements (or entries along `dim`), and perhaps each one's run and the runs' lengths."""
    rows = input.ravel() if dim is None else input.movedim(dim, 0)
    starts, runs = _run_starts(rows)
    first = flat_positions(starts)
    values = gather(rows, first, 0).movedim(0, dim or 0)
    inverse = runs.reshape(input.shape) if dim is None else runs
    return _chosen(values, (return_inverse, inverse), (return_counts, _tally(runs, first.shape[0])))


def distinct(
    input: Tensor,
    sorted: bool = True,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: int | None = None,
) -> Any:
    rows = input.reshape(input.size, 1) if dim is None else input.movedim(dim, 0)
    index = arange(rows.shape[0])
    for column in rows.flatten(1).unbind(1)[::-1] if rows.ndim > 1 else [rows]:
        index = take(index, order(take(column, index)))
    values, runs, counts = unique_consecutive(gather(rows, index, 0), True, True, 0)
    inverse = scatter_rows(runs, index, runs)
    values, inverse = (
        (values.ravel(), inverse.reshape(input.shape)) if dim is None else (values.movedim(0, dim), inverse)
    )
    return _chosen(values, (return_inverse, inverse), (return_counts, counts))


def unique(input: Tensor) -> tuple[Tensor, Tensor]:
    """The distinct elements in the order of their first appearance, and each element's index among them."""
    flat = tensor_argument("unique", input).ravel()
    index = order(flat)
    starts, runs = _run_starts(take(flat, index))
    first = take(index, flat_positions(starts))
    arrival = order(first)
    inverse = scatter_rows(runs, index, take(order(arrival), runs))
    dtype = dtypes.int64 if input.dtype is dtypes.int64 else dtypes.int32
    return take(flat, take(first, arrival)), inverse.astype(dtype).reshape(input.shape)


def unique_with_pad(x: Tensor, pad_num: int) -> tuple[Tensor, Tensor]:
    """`unique`, with the values padded to the length of `x`."""
    values, inverse = unique(x)
    return shapes.concat([values, x.new_full(x.shape[0] - values.shape[0], pad_num)]), inverse


def bincount(input: Tensor, weights: Tensor | None = None, minlength: int = 0) -> Tensor:
    """How often each of 0, 1, 2, ... occurs, or the sum of its weights."""
    require(
        "bincount",
        input.dtype.is_integer and input.ndim == 1,
        "a vector of integers is needed",
        repr(input._type),
        TypeError,
    )
    require("bincount", not (input < 0).any(), "no element may be negative", "one")
    count = max(int(reductions.amax(input.astype(int), initial=-1)) + 1, minlength)
    return _tally(input, count) if weights is None else segment(weights, input, count, "add", 0)


@composite
def histc(input: Tensor, bins: int = 100, min: float = 0.0, max: float = 0.0) -> Tensor:
    """How many elements fall into each of `bins` equal parts of [min, max]. If those are equal, the data's range."""
    require("histc", bins > 0 and min <= max, "'bins' must be positive and 'min' at most 'max'", (bins, min, max))
    x = input.ravel().astype(dtypes.float64)
    low, high = (x.amin(), x.amax()) if min == max else (cast(min, x.dtype), cast(max, x.dtype))
    low, high = low - (low == high), high + (low == high)
    ids = where((x >= low) & (x <= high), ((x - low) * bins / (high - low)).astype(int).clamp(0, bins - 1), -1)
    return segment(ones(x.shape, dtypes.int64), ids, bins, "add", 0).astype(input.dtype)


def combinations(input: Tensor, r: int = 2, with_replacement: bool = False) -> Tensor:
    """One row for each way to choose `r` elements of a vector."""
    choose: Any = itertools.combinations_with_replacement if with_replacement else itertools.combinations
    return take(input, Tensor(np.array(list(choose(range(len(input)), r)), np.int64).reshape(-1, r)))
