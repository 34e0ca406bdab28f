"""Rearranging, joining and splitting."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

from sporeling import primitives as p
from sporeling.composites.arguments import (
    Axes,
    Size,
    as_tuple,
    axis_index,
    axis_list,
    integer,
    one_of,
    require,
    shape_argument,
    spread,
    tensor_argument,
    tensor_arguments,
)
from sporeling.ir import Dim, SymbolicDim
from sporeling.primitives.elementwise import common_shape
from sporeling.tensor import Tensor, build, composite, promoted, tensor_of
from sporeling.tensor.views import view

__all__ = [
    "atleast_1d", "atleast_2d", "atleast_3d", "broadcast_tensors", "broadcast_to", "cartesian_prod", "chunk",
    "column_stack", "concat", "dsplit", "dstack", "expand_dims", "flatten", "flip", "fliplr", "flipud", "hsplit",
    "hstack", "meshgrid", "movedim", "narrow", "ravel", "repeat_elements", "reshape", "roll", "rot90", "split",
    "squeeze", "stack", "swapaxes", "t", "tensor_split", "tile", "transpose", "unsqueeze", "unstack", "vsplit",
    "vstack",
]  # fmt: skip


@view
def reshape(input: Tensor, shape: Size) -> Tensor:
    """The same elements in another shape. One size may be -1, to be worked out."""
    sizes = [integer("reshape", "shape", n) for n in as_tuple(shape)]
    if -1 in sizes:
        require("reshape", sizes.count(-1) == 1, "only one size may be -1", shape)
        size, rest = tensor_argument("reshape", input).size, math.prod(n for n in sizes if n != -1)
        fits = rest != 0 and (isinstance(size * rest, SymbolicDim) or size % rest == 0)
        require("reshape", fits, f"the new shape must hold the elements of shape {input.shape}", tuple(sizes))
        sizes[sizes.index(-1)] = size // rest
    return build(p.reshape, input, shape=shape_argument("reshape", sizes))


@view
def flatten(input: Tensor, order: str = "C", *, start_dim: int = 1, end_dim: int = -1) -> Tensor:
    """Merge the axes from `start_dim` to `end_dim`. With the order "F", the axes are reversed first."""
    if tensor_argument("flatten", input).ndim < 2 and start_dim in (-1, 0, 1):
        return reshape(input, input.size)
    x = transpose(input, range(input.ndim)[::-1]) if one_of("flatten", "order", order, "CF") == "F" else input
    first, last = axis_index("flatten", start_dim, x.ndim), axis_index("flatten", end_dim, x.ndim)
    require("flatten", first <= last, "'start_dim' must not come after 'end_dim'", (start_dim, end_dim))
    return reshape(x, (*x.shape[:first], math.prod(x.shape[first : last + 1]), *x.shape[last + 1 :]))


@view
def expand_dims(input_x: Tensor, axis: int) -> Tensor:
    """Insert an axis of size 1."""
    axis = axis_index("expand_dims", axis, tensor_argument("expand_dims", input_x).ndim + 1)
    return reshape(input_x, (*input_x.shape[:axis], 1, *input_x.shape[axis:]))


def unsqueeze(input: Tensor, dim: int) -> Tensor:
    """Insert an axis of size 1."""
    return expand_dims(input, dim)


@view
def squeeze(input: Tensor, axis: Axes = None) -> Tensor:
    """Drop the axes of size 1: all of them, or those among `axis`."""
    axes = axis_list("squeeze", () if axis is None else axis, tensor_argument("squeeze", input).ndim)
    return reshape(input, [n for k, n in enumerate(input.shape) if n != 1 or (axes and k not in axes)])


@view
def transpose(input: Tensor, dims: Sequence[int]) -> Tensor:
    """Put the axes in the order `dims`."""
    perm = axis_list("transpose", dims, tensor_argument("transpose", input).ndim)
    return build(p.transpose, input, perm=perm)


@view
def swapaxes(input: Tensor, axis0: int, axis1: int) -> Tensor:
    """Exchange two axes."""
    a, b = (axis_index("swapaxes", axis, tensor_argument("swapaxes", input).ndim) for axis in (axis0, axis1))
    return build(p.swap_axes, input, a=a, b=b) if input.ndim else input


@view
def movedim(x: Tensor, source: Axes, destination: Axes) -> Tensor:
    """Move the axes `source` to the places `destination`. The others keep their order."""
    old, new = axis_list("movedim", source, x.ndim), axis_list("movedim", destination, x.ndim)
    require("movedim", len(old) == len(new), "each source needs one destination", (source, destination))
    moved, others = dict(zip(new, old, strict=True)), (axis for axis in range(x.ndim) if axis not in old)
    return transpose(x, [moved[k] if k in moved else next(others) for k in range(x.ndim)])


@view
def t(input: Tensor) -> Tensor:
    """The transpose of a matrix. Vectors and scalars stay as they are."""
    require("t", tensor_argument("t", input).ndim <= 2, "the input may have at most 2 dimensions", input.shape)
    return swapaxes(input, 0, -1)


@composite
def broadcast_to(input: Tensor, shape: Size) -> Tensor:
    """Repeat along axes of size 1 and along new leading axes. A size of -1 keeps the input's."""
    sizes = as_tuple(shape)
    extra = len(sizes) - tensor_argument("broadcast_to", input).ndim
    kept = [input.shape[k - extra] if n == -1 and k >= extra >= 0 else n for k, n in enumerate(sizes)]
    return build(p.broadcast_to, input, shape=shape_argument("broadcast_to", kept))


@view
def narrow(input: Tensor, axis: int, start: int, length: int) -> Tensor:
    """`length` entries along `axis`, from `start` on."""
    require("narrow", tensor_argument("narrow", input).ndim, "the input needs a dimension", "a scalar")
    axis, start = axis_index("narrow", axis, input.ndim), integer("narrow", "start", start)
    start += input.shape[axis] if isinstance(start, int) and start < 0 else 0
    return build(p.narrow, input, axis=axis, start=start, count=integer("narrow", "length", length))


@composite
def flip(input: Tensor, dims: Axes) -> Tensor:
    """Reverse the order of the elements along `dims`."""
    return build(p.flip, input, axes=axis_list("flip", dims, tensor_argument("flip", input).ndim))


@composite
def concat(tensors: Sequence[Tensor], axis: int = 0) -> Tensor:
    """Join tensors along an axis that they have."""
    parts = promoted(*tensor_arguments("concat", tensors))
    require("concat", all(part.ndim for part in parts), "each tensor needs a dimension", "a scalar")
    return tensor_of(p.Concat(axis_index("concat", axis, parts[0].ndim))(*parts))


@composite
def stack(tensors: Sequence[Tensor], axis: int = 0) -> Tensor:
    """Join tensors of one shape along a new axis."""
    return concat([expand_dims(x, axis) for x in tensor_arguments("stack", tensors)], axis)


@view
def split(tensor: Tensor, split_size_or_sections: Size, axis: int = 0) -> tuple[Tensor, ...]:
    """Cut into parts of one size (the last may be smaller), or of the listed sizes."""
    require("split", tensor_argument("split", tensor).ndim, "the input needs a dimension", "a scalar")
    length, sizes = tensor.shape[axis_index("split", axis, tensor.ndim)], split_size_or_sections
    if not isinstance(sizes, tuple | list):
        require("split", integer("split", "split_size", sizes) > 0, "the size must be positive", sizes)
        sizes = [min(sizes, length - start) for start in range(0, length, sizes)] or [0]
    sizes = shape_argument("split", sizes)
    require("split", sum(sizes) == length, f"the sizes must add up to {length}", sizes)
    starts = itertools.accumulate(sizes, initial=0)
    return tuple(narrow(tensor, axis, start, size) for start, size in zip(starts, sizes, strict=False))


@view
def chunk(input: Tensor, chunks: int, axis: int = 0) -> tuple[Tensor, ...]:
    """Cut into at most `chunks` parts of one size (the last may be smaller)."""
    require("chunk", integer("chunk", "chunks", chunks) > 0, "'chunks' must be positive", chunks)
    length = input.shape[axis_index("chunk", axis, tensor_argument("chunk", input).ndim)]
    return split(input, -(-length // chunks) or [0] * chunks, axis)


@view
def unstack(input_x: Tensor, axis: int = 0) -> tuple[Tensor, ...]:
    """The entries along `axis`, each without that axis."""
    require("unstack", tensor_argument("unstack", input_x).ndim, "the input needs a dimension", "a scalar")
    axis = axis_index("unstack", axis, input_x.ndim)
    return tuple(squeeze(narrow(input_x, axis, k, 1), axis) for k in range(input_x.shape[axis]))


@composite
def tile(input: Tensor, dims: Sequence[Dim]) -> Tensor:
    """Repeat the whole tensor `dims[k]` times along axis k. The shorter of the two gets leading ones."""
    counts = shape_argument("tile", dims)
    rank = max(len(counts), tensor_argument("tile", input).ndim)
    counts, shape = ((1,) * (rank - len(sizes)) + sizes for sizes in (counts, input.shape))
    pairs = list(zip(counts, shape, strict=True))
    spaced = reshape(input, [size for n in shape for size in (1, n)])
    return reshape(broadcast_to(spaced, [size for pair in pairs for size in pair]), [m * n for m, n in pairs])


@view
def alias(input: Tensor) -> Tensor:
    return input


@view
def ravel(input: Tensor) -> Tensor:
    """The elements as a vector."""
    return reshape(input, tensor_argument("ravel", input).size)


@composite
def broadcast_tensors(*tensors: Tensor) -> tuple[Tensor, ...]:
    """The tensors, broadcast to their common shape."""
    shape = common_shape("broadcast", *(x._type for x in tensor_arguments("broadcast", tensors)))
    return tuple(broadcast_to(x, shape) for x in tensors)


@composite
def repeat_elements(x: Tensor, rep: int, axis: int = 0) -> Tensor:
    """Repeat each entry along `axis` `rep` times."""
    axis = axis_index("repeat_elements", axis, tensor_argument("repeat_elements", x).ndim)
    before, (size, *after) = x.shape[:axis], x.shape[axis:] or (1,)
    repeated = broadcast_to(reshape(x, (*before, size, 1, *after)), (*before, size, rep, *after))
    return reshape(repeated, (*before, size * rep, *after))


@view
def tensor_split(input: Tensor, indices_or_sections: Size, axis: int = 0) -> tuple[Tensor, ...]:
    """Cut before the listed indices, or into that many parts whose sizes differ by at most one."""
    axis = axis_index("tensor_split", axis, tensor_argument("tensor_split", input).ndim)
    cuts, length = indices_or_sections, input.shape[axis]
    if not isinstance(cuts, tuple | list):
        require("tensor_split", integer("tensor_split", "sections", cuts) > 0, "at least one part is needed", cuts)
        return split(input, [length // cuts + (k < length % cuts) for k in range(cuts)], axis)
    runs = [range(length)[a:b] for a, b in itertools.pairwise([0, *cuts, length])]
    return tuple(narrow(input, axis, run.start if run else 0, len(run)) for run in runs)


@view
def split_evenly(input: Tensor, parts: Size, axis: int = 0) -> tuple[Tensor, ...]:
    axis = axis_index("split", axis, tensor_argument("split", input).ndim)
    if isinstance(parts, int):
        fits = parts > 0 and input.shape[axis] % parts == 0
        require("split", fits, f"axis {axis} must divide into {parts} equal parts", f"the shape {input.shape}")
    return tensor_split(input, parts, axis)


def vsplit(input: Tensor, indices_or_sections: Size) -> tuple[Tensor, ...]:
    """Cut the first axis into equal parts, or before the listed indices."""
    return split_evenly(input, indices_or_sections, 0)


def hsplit(input: Tensor, indices_or_sections: Size) -> tuple[Tensor, ...]:
    """Cut the second axis (a vector's only one) into equal parts, or before the listed indices."""
    return split_evenly(input, indices_or_sections, int(input.ndim > 1))


def dsplit(input: Tensor, indices_or_sections: Size) -> tuple[Tensor, ...]:
    """Cut the third axis into equal parts, or before the listed indices."""
    return split_evenly(input, indices_or_sections, 2)


def _at_least(rank: int, inputs: Any) -> Any:
    if isinstance(inputs, tuple | list):
        return tuple(_at_least(rank, x) for x in tensor_arguments(f"atleast_{rank}d", inputs))
    shape = (1,) * (min(rank, 2) - tensor_argument(f"atleast_{rank}d", inputs).ndim) + inputs.shape
    return reshape(inputs, shape + (1,) * (rank - len(shape)))


def atleast_1d(inputs: Any) -> Any:
    """A tensor, or each of several, with a scalar as a vector."""
    return _at_least(1, inputs)


def atleast_2d(inputs: Any) -> Any:
    """A tensor, or each of several, with a scalar or vector as a row."""
    return _at_least(2, inputs)


def atleast_3d(inputs: Any) -> Any:
    """A tensor, or each of several, as a row if need be and then with a last axis if need be."""
    return _at_least(3, inputs)


@composite
def vstack(inputs: Sequence[Tensor]) -> Tensor:
    """Join along the first axis, with vectors as rows."""
    return concat(atleast_2d(inputs))


@composite
def hstack(tensors: Sequence[Tensor]) -> Tensor:
    """Join along the second axis, or vectors end to end."""
    parts = atleast_1d(tensors)
    return concat(parts, int(parts[0].ndim > 1))


@composite
def dstack(tensors: Sequence[Tensor]) -> Tensor:
    """Join along the third axis."""
    return concat(atleast_3d(tensors), 2)


@composite
def column_stack(tensors: Sequence[Tensor]) -> Tensor:
    """Join along the second axis, with vectors as columns."""
    return concat([x if x.ndim > 1 else reshape(x, (x.size, 1)) for x in tensor_arguments("column_stack", tensors)], 1)


@composite
def meshgrid(*inputs: Tensor, indexing: str = "xy") -> tuple[Tensor, ...]:
    """Coordinate grids from vectors. With "xy", the first two axes are exchanged."""
    vectors = tensor_arguments("meshgrid", spread(inputs) if isinstance(inputs[0], tuple | list) else inputs)
    require("meshgrid", all(x.ndim < 2 for x in vectors), "vectors are needed", [x.shape for x in vectors])
    axes = list(range(len(vectors)))
    if one_of("meshgrid", "indexing", indexing, ("xy", "ij")) == "xy":
        axes[:2] = axes[:2][::-1]
    return broadcast_tensors(
        *(reshape(x, [x.size if k == axis else 1 for k in sorted(axes)]) for x, axis in zip(vectors, axes, strict=True))
    )


@composite
def cartesian_prod(*inputs: Tensor) -> Tensor:
    """One row for each way to take an element from every vector."""
    return stack([ravel(x) for x in meshgrid(*inputs, indexing="ij")], 1) if len(inputs) > 1 else inputs[0]


@composite
def roll(input: Tensor, shifts: Size, dims: Axes = None) -> Tensor:
    """Shift along `dims`; what leaves at one end returns at the other. Without `dims`, shift the flattened input."""
    if dims is None:
        return reshape(roll(ravel(input), shifts, 0), input.shape)
    amounts, axes = as_tuple(shifts), as_tuple(dims)
    require("roll", len(amounts) == len(axes), "each axis needs one shift", (shifts, dims))
    for amount, axis in zip(amounts, axes, strict=True):
        size = input.shape[axis_index("roll", axis, input.ndim)]
        if cut := size and integer("roll", "shifts", amount) % size:
            input = concat(split(input, [size - cut, cut], axis)[::-1], axis)
    return input


def fliplr(input: Tensor) -> Tensor:
    """Reverse the second axis."""
    return flip(input, 1)


def flipud(input: Tensor) -> Tensor:
    """Reverse the first axis."""
    return flip(input, 0)


@composite
def rot90(input: Tensor, k: int = 1, dims: Sequence[int] = (0, 1)) -> Tensor:
    """Turn `k` quarters, from the first of `dims` towards the second."""
    first, second = axis_list("rot90", dims, input.ndim)
    for _ in range(k % 4):
        input = swapaxes(flip(input, second), first, second)
    return input
