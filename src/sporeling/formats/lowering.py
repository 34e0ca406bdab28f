"""Primitives in terms of simpler ones, for a format that has no operator of their own.

Each function takes a node, and gives an equal node, a list of them for a tuple, or None if it cannot.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from sporeling import primitives as p
from sporeling.ir import Constant, Dim, DType, Kind, Node, constant, dtypes, placeholder
from sporeling.ir.node import next_serial
from sporeling.primitives import control
from sporeling.primitives.custom import CustomGradient
from sporeling.primitives.library import Special
from sporeling.primitives.views import Span, resized

_MOST_UNROLLED = 64  # steps of a Scan
_BITWISE = (p.Not, p.And, p.Or, p.Xor, p.ShiftLeft, p.ShiftRight)


def widened(node: Node) -> Node | None:
    """Other runtimes have few kernels for bools, short integers and bfloat16, so compute those in 32 bits."""
    prim = node.prim
    if prim.kind not in (Kind.ELEMENTWISE, Kind.REDUCE, Kind.CONTRACTION) or isinstance(prim, (p.Cast, *_BITWISE)):
        return None
    narrow = node.inputs[-1].dtype
    if narrow is not dtypes.bfloat16 and (narrow.is_inexact or narrow.itemsize > 2):
        return None
    wide, kept = dtypes.float32 if narrow.is_float else dtypes.int32, int(isinstance(prim, p.Select))
    return p.cast(prim(*node.inputs[:kept], *(p.cast(x, wide) for x in node.inputs[kept:])), node.dtype)


def _clamped(indices: Node, size: Dim) -> Node:
    """Our primitives clamp indices that nothing has checked, where other runtimes raise."""
    if isinstance(indices.prim, p.CheckIndex):
        return indices
    if isinstance(indices.prim, Constant) and isinstance(size, int):
        return constant(np.clip(indices.prim.value, 0, size - 1), indices.dtype)
    return p.Minimum()(p.Maximum()(indices, indices.like(0)), p.dim_value(size - 1, indices.dtype))


def gathered(node: Any) -> tuple[Node, Node]:
    x, indices = node.inputs
    return x, _clamped(indices, x.shape[node.prim.axis])


def row_scatter(node: Any) -> tuple[Node, Node, Node] | None:
    """A scatter's operands with the indices as a column, if it writes a list of rows."""
    base, indices, updates = node.inputs
    if node.prim.axis or indices.ndim != 1:
        return None
    return base, p.reshape(_clamped(indices, base.shape[0]), (*indices.shape, 1)), updates


def output_padding(node: Any) -> tuple[Dim, ...]:
    """By how much a ConvTranspose's result is larger than the least that gives its operand."""
    window = node.prim.window
    axes = zip(node.shape[2:], node.inputs[0].shape[2:], window.stride, window.reach, window.padding, strict=True)
    return tuple(n + sum(pads) - (positions - 1) * stride - reach for n, positions, stride, reach, pads in axes)


def _check_index(node: Any) -> Node:
    indices = p.cast(node.inputs[0], dtypes.int64)
    wrapped = indices + p.dim_value(node.prim.size, dtypes.int64)
    return p.Select()(indices < 0, wrapped, indices) if node.prim.wraps else indices


def _scatter(node: Any) -> Node:
    """Along the first axis, with a vector of indices."""
    (base, indices, updates), axis = node.inputs, node.prim.axis
    order = (axis, *range(axis), *range(axis + 1, base.ndim))
    updates = p.transpose(p.reshape(updates, resized(base.shape, axis, indices.type.size)), order)
    result = type(node.prim)(0)(p.transpose(base, order), p.reshape(indices, [indices.type.size]), updates)
    return p.transpose(result, map(order.index, range(base.ndim)))


def _update_slice(base: Node, part: Node, spans: tuple[Span, ...]) -> Node:
    """One axis at a time."""
    for axis, ((start, count, step), size) in enumerate(zip(spans, base.shape, strict=True)):
        if (start, count, step) != (0, size, 1):
            rest = (*spans[:axis], (0, count, 1), *spans[axis + 1 :])
            part = _update_slice(p.narrow(base, axis, start, count, step), part, rest)
            if step != 1:
                return p.ScatterUpdate(axis)(base, p.Iota(count)() * step + p.dim_value(start, dtypes.int64), part)
            pieces = p.narrow(base, axis, 0, start), part, p.narrow(base, axis, start + count, size - start - count)
            return p.Concat(axis)(*(x for x in pieces if x.shape[axis] != 0))
    return part


def _interior(window: p.Window, x: Node) -> tuple[Span, ...]:
    return tuple((before, n, 1) for (before, _), n in zip(((0, 0), (0, 0), *window.padding), x.shape, strict=True))


def padded(window: p.Window, x: Node, value: float) -> Node:
    extent = (n + sum(pair) for n, pair in zip(x.shape[2:], window.padding, strict=True))
    shape = (*x.shape[:2], *extent)
    return x if shape == x.shape else p.UpdateSlice(_interior(window, x))(p.full(x.type.with_shape(shape), value), x)


def _taps(window: p.Window, x: Node, value: float) -> list[Node]:
    """For each element of the window, what it sees at every position."""
    counts, image = window.positions("export", x.shape), padded(window, x, value)
    axes = [
        [(k * dilation, count, stride) for k in range(size)]
        for count, size, stride, _, dilation in zip(counts, *window, strict=True)
    ]
    return [p.Slice(((0, x.shape[0], 1), (0, x.shape[1], 1), *spans))(image) for spans in itertools.product(*axes)]


def _max_pool(window: p.Window, keys: Node, values: Node) -> Node:
    (best, found), *others = zip(_taps(window, keys, -math.inf), _taps(window, values, -math.inf), strict=True)
    for key, value in others:
        best, found = p.Maximum()(best, key), p.Select()(key > best, value, found)
    return found


def _transposed(linear: Callable[[Node], Node], result: Node, cotangent: Node) -> Node:
    """The transpose of a linear function, which is its derivative anywhere."""
    x = placeholder(result.type)
    (found,) = p.gradients([linear(x)], [cotangent], [x], x.serial - 1)
    assert found
    return found


def _conv_filter(node: Any) -> Node:
    (image, response), groups = node.inputs, node.prim.groups

    def rows(x: Node) -> Node:
        return p.reshape(p.swap_axes(x, 0, 1), (groups, x.shape[1] // groups, x.shape[0] * math.prod(x.shape[2:])))

    taps = [p.MatMul()(rows(response), p.swap_axes(rows(tap))) for tap in _taps(node.prim.window, image, 0)]
    return p.reshape(p.Concat(3)(*(p.reshape(tap, (*tap.shape, 1)) for tap in taps)), node.shape)


def _scan(node: Any) -> list[Node]:
    """A short one is unrolled. Another becomes a loop, which writes each step's records into their stacks."""
    scan: p.Scan = node.prim
    (states, sequences, invariants), stacks = scan.split(node.inputs), node.type.items[scan.states :]

    def step(states: list[Node], index: Node) -> tuple[list[Node], list[Node]]:
        results = scan.body.inline(*states, *(p.Gather(0)(x, index) for x in sequences), *invariants)
        return results[: scan.states], results[scan.states :]

    if isinstance(scan.length, int) and 0 < scan.length <= _MOST_UNROLLED:
        rows = {}
        for index in range(scan.length)[:: -1 if scan.reverse else 1]:
            states, records = step(states, constant(index, dtypes.int64))
            rows[index] = [p.reshape(x, (1, *x.shape)) for x in records]
        return states + [p.Concat(0)(*(rows[index][k] for index in sorted(rows))) for k in range(len(stacks))]
    length = p.dim_value(scan.length, dtypes.int64)
    starts, after = [length.like(0), *states, *map(p.zeros, stacks)], next_serial()
    trip, *carried = [placeholder(x.type) for x in starts]
    place = length - 1 - trip if scan.reverse else trip
    states, records = step(carried[: scan.states], place)
    written = [p.ScatterUpdate(0)(x, place, y) for x, y in zip(carried[scan.states :], records, strict=True)]
    return control.loop(length > 0, starts, [trip, *carried], [trip + 1 < length, trip + 1, *states, *written], after)[
        1:
    ]


def _log1p(x: Node) -> Node:
    # The quotient makes up for what rounding took from 1 + x.
    total = x + 1
    ratio = p.Select()(p.Equal()(total - 1, x), x.like(1), x / (total - 1))
    return p.Select()(p.Equal()(total, x.like(1)), x, p.Log()(total) * ratio)


def _power_of_two(exponent: Node, dtype: DType) -> Node:
    return p.cast(p.ShiftLeft()(constant(1, dtypes.uint64), p.cast(exponent, dtypes.uint64)), dtype)


_SPECIAL: dict[str, Callable[..., Node]] = {
    "log2": lambda x: p.Log()(x) / math.log(2),
    "log10": lambda x: p.Log()(x) / math.log(10),
    "erfc": lambda x: 1 - p.Erf()(x),
    "hypot": lambda a, b: p.Sqrt()(a * a + b * b),
}


def _on_operands(function: Callable[..., Any]) -> Callable[[Node], Any]:
    return lambda node: function(*node.inputs)


LOWERINGS: dict[type, Callable[[Any], Any]] = {
    p.Whole: lambda node: node.prim.expand(*node.inputs),
    p.CheckIndex: _check_index,
    p.ScatterAdd: _scatter,
    p.ScatterUpdate: _scatter,
    p.UpdateSlice: lambda node: _update_slice(node.inputs[0], node.inputs[1], node.prim.spans),
    p.MaxPool: lambda node: _max_pool(node.prim.window, *node.inputs),
    p.MaxUnpool: lambda node: _transposed(
        functools.partial(_max_pool, node.prim.window, node.inputs[0]), node, node.inputs[1]
    ),
    p.ConvFilter: _conv_filter,
    p.Scan: _scan,
    CustomGradient: lambda node: list(node.inputs[: node.prim.results]),
    Special: lambda node: _SPECIAL[node.prim.which](*node.inputs) if node.prim.which in _SPECIAL else None,
    p.Identity: _on_operands(lambda x: x),
    p.StopGradient: _on_operands(lambda x: x),
    p.ReLU: _on_operands(lambda x: p.Maximum()(x, x.like(0))),
    p.Log1p: _on_operands(_log1p),
    p.Expm1: _on_operands(lambda x: p.Tanh()(x * 0.5) * (p.Exp()(x) + 1)),
    p.ShiftLeft: _on_operands(lambda a, b: a * _power_of_two(b, a.dtype)),
    p.ShiftRight: _on_operands(lambda a, b: p.FloorDiv()(a, _power_of_two(b, a.dtype))),
}
