"""`x[key]` and `x[key] = value`, by NumPy's rules."""

from __future__ import annotations

import functools
import math
import operator
from typing import Any, NoReturn

import numpy as np

from sporeling import primitives as p
from sporeling.composites.arguments import require
from sporeling.ir import Dim, Node, Origin, Shape, SymbolicDim, UnknownValue, dtypes
from sporeling.ir.dims import broadcast_shapes, same_shape
from sporeling.tensor import Operand, Tensor, build, composite, node_of, tensor_of
from sporeling.tensor.promotion import as_node
from sporeling.tensor.views import view, written_back

# A key is parsed into a pattern, with one entry for each axis or new axis, and the offsets that its entries use up.
# Offsets are operands, so one recording serves `x[i]` and `x[i : i + n]` for every i. The entries are:
#   None: a new axis.  _ALL: the whole axis.  _AT: one place, at an offset.  (count, step): a run, from an offset.
#   A tensor: the places that it lists.  _GAP: no axis, but an ellipsis that keeps tensors apart.
_ALL, _AT, _GAP = "all", "at", "gap"
_PLAIN = {int, slice, type(None), type(...)}
_HUGE = 2**62


def getitem(x: Tensor, key: Any) -> Tensor:
    """Integers, slices, None and `...` give a view. Tensors, lists and masks give a copy."""
    x, pattern, offsets, is_view = _parsed(x, key)
    return (_viewed if is_view else _taken)(x, pattern, offsets)


def with_item(x: Tensor, key: Any, value: Any, accumulate: bool = False) -> Tensor:
    """What `x[key] = value` would make of `x`. With `accumulate`, a value is added for each mention of a place."""
    value = Tensor(value, x.dtype) if isinstance(value, tuple | list) else value
    if isinstance(key, Tensor) and key.dtype is dtypes.bool_ and not accumulate:
        shape = value.shape if isinstance(value, Tensor | np.ndarray) else ()
        if all(n == 1 for n in shape[: max(len(shape) - (x.ndim - key.ndim), 0)]):
            return _masked(x, key, value)  # the number of chosen places does not matter, so the shape stays static
    lifted, pattern, offsets, _ = _parsed(x, key)
    result = _replaced(lifted, pattern, offsets, value, accumulate)
    return result if lifted is x else result.reshape(x.shape)


def _refuse(problem: str, error: type[Exception] = IndexError) -> NoReturn:
    raise Origin.here().locate(error(f"For indexing, {problem}."))


def _parsed(x: Tensor, key: Any) -> tuple[Tensor, tuple[Any, ...], tuple[Any, ...], bool]:
    key = key if type(key) is tuple else (key,)
    is_view = True
    if not _PLAIN.issuperset(map(type, key)):
        x, key = _without_masks(x, [_normal(item) for item in key])
        is_view = not any(isinstance(item, Tensor) and item.ndim for item in key)
    shape, pattern, offsets, axis = x._type.shape, list[Any](), [], 0
    for position, item in enumerate(key):
        if item is None:
            pattern.append(None)
            continue
        if item is ...:
            later = [other for other in key[position + 1 :] if other is not None]
            if any(other is ... for other in later):
                _refuse("only one ellipsis is allowed")
            skipped = max(len(shape) - axis - len(later), 0)
            pattern += [_ALL] * skipped or [_GAP]
            axis += skipped
            continue
        if axis == len(shape):
            _refuse(f"there are too many indices for a tensor of shape {shape}")
        size = shape[axis]
        if type(item) is slice:
            if item.start is None and item.stop is None and item.step is None:
                pattern.append(_ALL)
            elif isinstance(run := _run(item, size), Tensor):
                pattern.append([run])
            else:
                pattern.append(run[1:])
                offsets.append(run[0])
        elif isinstance(item, Tensor):
            pattern.append(item)
        else:
            if type(size) is type(item) is int and not -size <= item < size:
                _refuse(f"the index {item} is out of range for axis {axis} of shape {shape}")
            pattern.append(_AT)
            offsets.append(item + size if type(item) is int and item < 0 else item)
        axis += 1
    return x, tuple(pattern), tuple(offsets), is_view


def _normal(item: Any) -> Any:
    if type(item) in _PLAIN or isinstance(item, SymbolicDim):
        return item
    if isinstance(item, np.integer):
        return int(item)
    if isinstance(item, bool | np.bool_ | list | tuple | range | np.ndarray):
        item = list(item) if isinstance(item, range) else item
        item = Tensor(item, dtypes.int64 if isinstance(item, list | tuple) and not item else None)
    if not isinstance(item, Tensor) or item.dtype.is_inexact:
        got = item.dtype if isinstance(item, Tensor) else type(item).__name__
        _refuse(f"an index must be an integer, slice, mask, None, ellipsis or tensor of integers, but got {got}")
    return item.astype(item.dtype) if item.is_weak else item  # a number that varies must stay a tensor


def _is_mask(item: Any) -> bool:
    return isinstance(item, Tensor) and item.dtype is dtypes.bool_


def _without_masks(x: Tensor, key: list[Any]) -> tuple[Tensor, tuple[Any, ...]]:
    """The key with the positions of each mask's true elements in its place. A 0-d mask indexes a new axis of `x`."""
    widths = [item.ndim if _is_mask(item) else int(item is not None and item is not ...) for item in key]
    axis, result, skipped = 0, list[Any](), x.ndim - sum(widths)
    for item, width in zip(key, widths, strict=True):
        if not _is_mask(item):
            result.append(item)
            axis += skipped if item is ... else width
            continue
        if not width:
            x, item, width = x.expand_dims(axis), item.reshape(1), 1
        _check_mask(item.shape, x.shape, axis)
        result += positions(item)
        axis += width
    return x, tuple(result)


def _check_mask(mask: Shape, shape: Shape, axis: int) -> None:
    if not same_shape(mask, shape[axis : axis + len(mask)]):
        _refuse(f"a mask of shape {mask} does not fit axis {axis} and on of shape {shape}")


def positions(mask: Tensor) -> tuple[Tensor, ...]:
    """For each axis, the indices of the non-zero elements."""
    return unravel(flat_positions(mask), mask.shape or (1,))


@composite
def flat_positions(mask: Tensor) -> Tensor:
    return build(p.NonZero(), mask.astype(dtypes.bool_))


@composite
def unravel(flat: Tensor, shape: Shape) -> tuple[Tensor, ...]:
    return tuple(flat // math.prod(shape[axis + 1 :]) % size for axis, size in enumerate(shape))


def _run(span: slice, size: Dim) -> tuple[Dim, Dim, int] | Tensor:
    """The start, count and step of a slice or, if a bound is not known until the graph runs, its positions."""
    try:
        start, stop, step = span.indices(size)
    except UnknownValue:
        return _symbolic_run(span, size)
    except (TypeError, ValueError):
        error = ValueError if type(span.step) is int and not span.step else TypeError
        _refuse(f"a slice takes integers, and a step that is not zero, but got {span}", error)
    count = len(range(start, stop, step))
    return start if count else 0, count, step


def _at_least_zero(n: Dim) -> Dim:
    return n + n * (n // _HUGE)  # the quotient is -1 or 0, so a dimension's own arithmetic can say this


def _symbolic_run(span: slice, size: Dim) -> tuple[Dim, Dim, int] | Tensor:
    step = 1 if span.step is None else operator.index(span.step)
    bounds = [span.start, span.stop]
    if step < 0 and bounds[0] is None and bounds[1] is None:
        return size - 1, (size - step - 1) // -step, step
    if step <= 0:
        raise UnknownValue("The bounds of a backward slice must be known.")
    if any(isinstance(bound, Tensor) and not bound.is_weak for bound in bounds):
        return flat_positions(_between(size, span.start, span.stop, step))
    start, stop = (n if n is None or isinstance(n, SymbolicDim) else operator.index(n) for n in bounds)
    # A symbolic bound is taken to lie within the axis. Slice checks that when the sizes are known.
    is_clipped = (type(start) is int and start != 0) or type(stop) is int
    if type(start) is int and start < 0:
        start = _at_least_zero(size + start)
    if type(stop) is int:
        stop = size + stop if stop < 0 else size - _at_least_zero(size - stop)
    start = 0 if start is None else start
    length = (size if stop is None else stop) - start
    return start, ((_at_least_zero(length) if is_clipped else length) + step - 1) // step, step


@composite
def _between(size: Dim, start: Operand | None, stop: Operand | None, step: int) -> Tensor:
    places = tensor_of(p.Iota(size)())
    first, last = (
        tensor_of(as_node(n, dtypes.int64)) for n in (start if start is not None else 0, size if stop is None else stop)
    )
    first, last = ((n + (n < 0) * size).clamp(0) for n in (first, last))
    return (places >= first) & (places < last) & ((places - first) % step == 0)


def _part(x: Node, pattern: Any, offsets: Any) -> Node:
    """The selected elements, by operations that `written_back` can undo."""
    starts, spans, shape, late = iter(offsets), list[Any](), list[Dim](), []
    listed: dict[int, Node] = {}  # by axis of `shape`
    is_advanced = any(isinstance(entry, Tensor) and entry.ndim for entry in pattern)
    entry: Any
    marks = []  # for each entry, whether NumPy counts it as a tensor
    for entry in (*pattern, *[_ALL] * (x.ndim - sum(entry is not None and entry is not _GAP for entry in pattern))):
        marks.append(isinstance(entry, Tensor) or entry is _AT)
        if entry is None or entry is _GAP:
            shape += [1] * (entry is None)
            continue
        axis, size = len(spans), x.shape[len(spans)]
        span, count = (0, size, 1), size
        if isinstance(entry, Tensor):
            listed[len(shape)] = p.CheckIndex(size, True, "indexing")(node_of(entry))
        elif isinstance(entry, list):
            late.append((axis, node_of(entry[0])))
            count = entry[0].shape[0]
        elif entry is not _ALL:
            start, (count, step) = next(starts), (1, 1) if entry is _AT else entry
            if isinstance(start, Tensor):
                late.append((axis, p.Iota(count)() * step + node_of(start)))
            else:
                span = (start, count, step)
        spans.append(span)
        if entry is _AT and is_advanced:
            listed[len(shape)] = as_node(0, dtypes.int64)
        if entry is not _AT or is_advanced:
            shape.append(count)
    part = x if all(span == (0, n, 1) for span, n in zip(spans, x.shape, strict=True)) else p.Slice(tuple(spans))(x)
    for axis, places in late:
        part = p.Gather(axis)(part, places)
    part = p.reshape(part, shape)
    if not is_advanced:
        for axis in reversed(listed):
            part = p.Gather(axis)(part, listed[axis])
        return part
    are_adjacent = all(marks[marks.index(True) :][: sum(marks)])
    return picked(part, listed, min(listed) if are_adjacent else 0)


def picked(x: Node, indices: dict[int, Node], destination: int) -> Node:
    """Index several axes at once, with checked indices that broadcast. Their axes come at `destination`."""
    shape: Shape | None = ()
    for index in indices.values():
        shape = shape if shape is None else broadcast_shapes(shape, index.shape)
    shapes = [index.shape for index in indices.values()]
    require("indexing", shape is not None, "the shapes of the indices must broadcast", shapes, IndexError)
    others = [axis for axis in range(x.ndim) if axis not in indices]
    before, after = others[:destination], others[destination:]
    (_, first), *rest = indices.items()
    flat = functools.reduce(lambda total, k: total * p.dim_value(x.shape[k[0]], total.dtype) + k[1], rest, first)
    merged = [math.prod(x.shape[axis] for axis in axes) for axes in (*zip(before), indices, *zip(after))]
    return p.Gather(destination)(p.reshape(p.transpose(x, [*before, *indices, *after]), merged), flat)


def _take(x: Tensor, pattern: tuple[Any, ...], offsets: tuple[Operand, ...]) -> Tensor:
    return tensor_of(_part(node_of(x), pattern, offsets))


_viewed, _taken = view(_take), composite(_take)


def fitted(value: Any, like: Node) -> Node:
    """`value` in the type of `like`. As in NumPy, leading axes of size 1 may be dropped."""
    node = as_node(value, like.dtype)
    extra = max(node.ndim - like.ndim, 0)
    fits = all(n == 1 for n in node.shape[:extra]) and broadcast_shapes(like.shape, node.shape[extra:]) == like.shape
    require("assignment", fits, f"the value must broadcast to the shape {like.shape}", f"the shape {node.shape}")
    return p.broadcast_to(p.reshape(node, node.shape[extra:]), like.shape)


@composite
def _replaced(x: Tensor, pattern: Any, offsets: tuple[Operand, ...], value: Operand, accumulate: bool) -> Tensor:
    base = node_of(x)
    part = _part(base, pattern, offsets)
    new = fitted(value, part)
    if accumulate and not isinstance(part.prim, p.Gather):
        new, accumulate = part + new, False
    return tensor_of(written_back(base, part, new, p.ScatterAdd if accumulate else p.ScatterUpdate))


@composite
def _masked(x: Tensor, mask: Tensor, value: Operand) -> Tensor:
    _check_mask(mask.shape, x.shape, 0)
    rest = x.shape[mask.ndim :]
    row = fitted(value, p.zeros(x._type.with_shape(rest)))
    return tensor_of(p.Select()(p.reshape(node_of(mask), mask.shape + (1,) * len(rest)), row, node_of(x)))
