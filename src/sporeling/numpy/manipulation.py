"""Reshaping, joining, indexing, padding and sets."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from sporeling import ops
from sporeling.composites import padding, shapes, sorting, subscripts
from sporeling.composites.arguments import as_tuple, axis_index, one_of, reduced_axes, require, spread
from sporeling.ir import dtypes
from sporeling.numpy.creation import asarray, linspace
from sporeling.tensor import Tensor

__all__ = [
    "append", "apply_along_axis", "apply_over_axes", "argwhere", "array_split", "array_str", "atleast_1d", "atleast_2d",
    "atleast_3d", "broadcast_arrays", "broadcast_to", "choose", "column_stack", "concatenate", "diagonal", "digitize",
    "dsplit", "dstack", "expand_dims", "flip", "fliplr", "flipud", "hsplit", "hstack", "in1d", "intersect1d", "isin",
    "moveaxis", "pad", "ravel", "ravel_multi_index", "repeat", "reshape", "roll", "rollaxis", "rot90", "searchsorted",
    "setdiff1d", "size", "split", "squeeze", "stack", "swapaxes", "take", "take_along_axis", "tile", "transpose",
    "unique", "unravel_index", "vsplit", "vstack",
]  # fmt: skip


def _each(arrays: Any) -> list[Tensor]:
    return list(map(asarray, arrays))


def flat_if(a: Any, axis: int | None) -> tuple[Tensor, int]:
    return (asarray(a).ravel(), 0) if axis is None else (asarray(a), axis)


def reshape(x: Any, new_shape: Any) -> Tensor:
    """The same elements in another shape."""
    return ops.reshape(asarray(x), new_shape)


def ravel(x: Any) -> Tensor:
    """The elements as a vector."""
    return ops.ravel(asarray(x))


def size(a: Any, axis: Any = None) -> Any:
    """The number of elements, or of entries along `axis`."""
    return asarray(a).size if axis is None else asarray(a).shape[axis]


def expand_dims(a: Any, axis: Any) -> Tensor:
    """Insert axes of size 1."""
    x = asarray(a)
    for k in reduced_axes("expand_dims", axis, x.ndim + len(as_tuple(axis))):
        x = x.expand_dims(k)
    return x


def squeeze(a: Any, axis: Any = None) -> Tensor:
    """Drop axes of size 1."""
    return ops.squeeze(asarray(a), axis)


def transpose(a: Any, axes: Any = None) -> Tensor:
    """Put the axes in the given order, or reverse them."""
    return asarray(a).transpose(axes)


def swapaxes(x: Any, axis1: Any, axis2: Any) -> Tensor:
    """Exchange two axes."""
    return ops.swapaxes(asarray(x), axis1, axis2)


def moveaxis(a: Any, source: Any, destination: Any) -> Tensor:
    """Move axes to new places."""
    return ops.movedim(asarray(a), source, destination)


def rollaxis(x: Any, axis: Any, start: int = 0) -> Tensor:
    """Move an axis to lie before axis `start`."""
    x = asarray(x)
    start += x.ndim * (start < 0)
    return ops.movedim(x, axis, start - (axis_index("rollaxis", axis, x.ndim) < start))


def broadcast_to(array: Any, shape: Any) -> Tensor:
    """Broadcast to `shape`."""
    return ops.broadcast_to(asarray(array), shape)


def broadcast_arrays(*args: Any) -> list[Tensor]:
    """The arrays, broadcast to their common shape."""
    return list(shapes.broadcast_tensors(*_each(args)))


def atleast_1d(*arys: Any) -> Any:
    """The arrays with at least one axis."""
    return spread(ops.atleast_1d(_each(arys)))


def atleast_2d(*arys: Any) -> Any:
    """The arrays with at least two axes."""
    return spread(ops.atleast_2d(_each(arys)))


def atleast_3d(*arys: Any) -> Any:
    """The arrays with at least three axes."""
    return spread(ops.atleast_3d(_each(arys)))


def concatenate(arrays: Any, axis: int | None = 0) -> Tensor:
    """Join along an axis that the arrays have. Without `axis`, flatten them first."""
    return ops.concat([flat_if(x, axis)[0] for x in arrays], axis or 0)


def append(arr: Any, values: Any, axis: Any = None) -> Tensor:
    """Join `values` on to the end."""
    return concatenate((arr, values), axis)


def stack(arrays: Any, axis: int = 0) -> Tensor:
    """Join along a new axis."""
    return ops.stack(_each(arrays), axis)


def vstack(tup: Any) -> Tensor:
    """Join along the first axis, with vectors as rows."""
    return ops.vstack(_each(tup))


def hstack(tup: Any) -> Tensor:
    """Join along the second axis, or vectors end to end."""
    return ops.hstack(_each(tup))


def dstack(tup: Any) -> Tensor:
    """Join along the third axis."""
    return ops.dstack(_each(tup))


def column_stack(tup: Any) -> Tensor:
    """Join along the second axis, with vectors as columns."""
    return ops.column_stack(_each(tup))


def split(x: Any, indices_or_sections: Any, axis: int = 0) -> list[Tensor]:
    """Cut into equal parts, or before the listed indices."""
    return list(shapes.split_evenly(asarray(x), indices_or_sections, axis))


def array_split(x: Any, indices_or_sections: Any, axis: int = 0) -> list[Tensor]:
    """Cut into nearly equal parts, or before the listed indices."""
    return list(ops.tensor_split(asarray(x), indices_or_sections, axis))


def vsplit(x: Any, indices_or_sections: Any) -> list[Tensor]:
    """`split` along the first axis."""
    return split(x, indices_or_sections, 0)


def hsplit(x: Any, indices_or_sections: Any) -> list[Tensor]:
    """`split` along the second axis."""
    return list(ops.hsplit(asarray(x), indices_or_sections))


def dsplit(x: Any, indices_or_sections: Any) -> list[Tensor]:
    """`split` along the third axis."""
    return split(x, indices_or_sections, 2)


def tile(a: Any, reps: Any) -> Tensor:
    """Repeat the whole array."""
    return ops.tile(asarray(a), reps)


def repeat(a: Any, repeats: Any, axis: Any = None) -> Tensor:
    """Repeat each entry."""
    return ops.repeat_interleave(asarray(a), repeats, axis)


def flip(m: Any, axis: Any = None) -> Tensor:
    """Reverse along `axis`, or along all."""
    return ops.flip(x := asarray(m), reduced_axes("flip", axis, x.ndim))


def fliplr(m: Any) -> Tensor:
    """Reverse the second axis."""
    return flip(m, 1)


def flipud(m: Any) -> Tensor:
    """Reverse the first axis."""
    return flip(m, 0)


def rot90(a: Any, k: int = 1, axes: Any = (0, 1)) -> Tensor:
    """Turn `k` quarters."""
    return ops.rot90(asarray(a), k, axes)


def roll(a: Any, shift: Any, axis: Any = None) -> Tensor:
    """Shift cyclically."""
    shifts, axes = as_tuple(shift), as_tuple(axis)
    count = max(len(shifts), len(axes))
    shifts, axes = (x * count if len(x) == 1 else x for x in (shifts, axes))
    return ops.roll(asarray(a), shifts, None if axis is None else axes)


def diagonal(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    """A diagonal, as the last axis."""
    return ops.diagonal(asarray(a), offset, axis1, axis2)


def take(a: Any, indices: Any, axis: Any = None, mode: str = "clip") -> Tensor:
    """The entries at the given indices."""
    return asarray(a).take(indices, axis, mode)


def take_along_axis(arr: Any, indices: Any, axis: Any) -> Tensor:
    """The elements whose positions along `axis` are given by `indices`."""
    x, axis = flat_if(arr, axis)
    index = asarray(indices)
    shape = [
        m if k == axis % x.ndim or m != 1 else n for k, (m, n) in enumerate(zip(index.shape, x.shape, strict=True))
    ]
    x = x.broadcast_to([-1 if k == axis % x.ndim else n for k, n in enumerate(shape)])
    return ops.gather_elements(x, axis, index.broadcast_to(shape))


def choose(a: Any, choices: Any, mode: str = "clip") -> Tensor:
    """At each place, the element of the choice that `a` names."""
    return asarray(a).choose(_each(choices), mode)


def argwhere(a: Any) -> Tensor:
    """The indices of the non-zero elements, one row for each."""
    return ops.argwhere(asarray(a))


def unravel_index(indices: Any, shape: Any, order: str = "C") -> tuple[Tensor, ...]:
    """The coordinates of flat positions."""
    step = 1 if one_of("unravel_index", "order", order, "CF") == "C" else -1
    return subscripts.unravel(asarray(indices), as_tuple(shape)[::step])[::step]


def ravel_multi_index(multi_index: Any, dims: Any, mode: str = "clip", order: str = "C") -> Tensor:
    """The flat positions of coordinates, which are clipped or wrap."""
    one_of("ravel_multi_index", "mode", mode, ("clip", "wrap"))
    pairs, total = list(zip(_each(multi_index), as_tuple(dims), strict=True)), asarray(0)
    for index, n in pairs if one_of("ravel_multi_index", "order", order, "CF") == "C" else pairs[::-1]:
        total = total * n + (index.clamp(0, n - 1) if mode == "clip" else index % n)
    return total


def apply_along_axis(func1d: Callable[..., Any], axis: Any, arr: Any, *args: Any, **kwargs: Any) -> Tensor:
    """Call a function on each vector along `axis`. The axes of its result take that axis's place."""
    x = asarray(arr).movedim(axis, -1)
    results = stack([func1d(row, *args, **kwargs) for row in x.reshape(-1, x.shape[-1])])
    first, rank = axis % x.ndim, results.ndim - 1
    return results.reshape(x.shape[:-1] + results.shape[1:]).movedim(range(-rank, 0), range(first, first + rank))


def apply_over_axes(func: Callable[..., Tensor], a: Any, axes: Any) -> Tensor:
    """Reduce along each axis in turn, keeping the rank."""
    x = asarray(a)
    for axis in as_tuple(axes):
        y = func(x, axis=axis)
        x = y if y.ndim == x.ndim else y.expand_dims(axis)
    return x


def array_str(a: Any) -> str:
    """The elements as text."""
    return str(asarray(a))


def _pairs(values: Any, ndim: int) -> Any:
    return np.broadcast_to(np.array(values.tolist() if isinstance(values, Tensor) else values), (ndim, 2)).tolist()


_STATISTICS: dict[str, Callable[..., Tensor]] = {
    "maximum": ops.amax,
    "minimum": ops.amin,
    "mean": lambda x, axis: ops.mean(x * 1.0, axis),
}


def pad(
    arr: Any,
    pad_width: Any,
    mode: str = "constant",
    stat_length: Any = None,
    constant_values: int = 0,
    end_values: int = 0,
    reflect_type: str = "even",
) -> Tensor:
    """Pad each axis in turn: with constants, copies of the array, a ramp, or a statistic of the nearest entries."""
    x = asarray(arr)
    widths = _pairs(pad_width, x.ndim)
    require("pad", reflect_type == "even", "only even reflection is supported", reflect_type)
    if mode in ("edge", "wrap", "reflect", "symmetric"):
        return padding.padded(x, widths, mode)
    one_of("pad", "mode", mode, ("constant", "empty", "linear_ramp", *_STATISTICS))
    settings = stat_length if mode in _STATISTICS else end_values if mode == "linear_ramp" else constant_values
    for axis, ((low, high), (first, last)) in enumerate(zip(widths, _pairs(settings, x.ndim), strict=True)):
        y = x.movedim(axis, 0)
        x = ops.concat([_border(y, low, mode, first), y, _border(y.flip(0), high, mode, last).flip(0)]).movedim(0, axis)
    return x


def _border(x: Tensor, width: int, mode: str, setting: Any) -> Tensor:
    """What comes before the first entry of `x`."""
    if mode == "linear_ramp":
        return linspace(setting, x[0], width, False, dtype=x.dtype)  # type: ignore[no-any-return]
    value = _STATISTICS[mode](x[:setting], 0) if mode in _STATISTICS else setting
    value = value.round() if mode == "mean" and not x.dtype.is_inexact else value
    return ops.full((width, *x.shape[1:]), value, dtype=x.dtype)


def unique(x: Any, return_inverse: bool = False) -> Any:
    """The distinct elements, in the order of their first appearance."""
    values, inverse = ops.unique(asarray(x))
    return (values, inverse) if return_inverse else values


def isin(element: Any, test_elements: Any, invert: bool = False) -> Tensor:
    """Which elements are among `test_elements`."""
    return ops.any(asarray(element)[..., None] == ravel(test_elements), -1) ^ invert


def in1d(ar1: Any, ar2: Any, invert: bool = False) -> Tensor:
    """`isin`, flattened."""
    return isin(ravel(ar1), ar2, invert)


def setdiff1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> Tensor:
    """The sorted distinct elements of `ar1` that `ar2` lacks."""
    values = ravel(ar1) if assume_unique else sorting.distinct(asarray(ar1))
    return values[isin(values, ar2, True)]


def intersect1d(ar1: Any, ar2: Any, assume_unique: bool = False, return_indices: bool = False) -> Any:
    """The sorted distinct elements that both have, and perhaps where each first appears."""
    values = sorting.distinct(asarray(ar1))
    values = values[isin(values, ar2)]
    return (
        (values, *(ops.argmax(values[:, None] == ravel(x), 1).astype(dtypes.int32) for x in (ar1, ar2)))
        if return_indices
        else values
    )


def searchsorted(a: Any, v: Any, side: str = "left", sorter: Any = None) -> Tensor:
    """Where each of `v` would go in the sorted vector `a`."""
    return asarray(a).searchsorted(asarray(v), side, sorter)


def digitize(x: Any, bins: Any, right: bool = False) -> Tensor:
    """The number of each element's bin. The bins may rise or fall."""
    edges, side = asarray(bins), "left" if right else "right"
    return ops.where(
        edges[0] <= edges[-1], searchsorted(edges, x, side), edges.size - searchsorted(edges.flip(0), x, side)
    )
