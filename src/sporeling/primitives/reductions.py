"""Primitives that combine the elements along some axes."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from sporeling.ir import Abstract, Array, Kind, Node, Primitive, Shape, dtypes, primitive
from sporeling.primitives import elementwise as e
from sporeling.primitives.views import broadcast_to, flip, reshape


@dataclass(frozen=True)
class Reduction(Primitive):
    axes: tuple[int, ...]  # sorted and non-negative: the API normalises, so that no rule has to

    accepts: ClassVar[tuple[str, ...]] = e.NUMBERS
    needs_elements: ClassVar[bool] = False

    def infer(self, x: Abstract) -> Abstract:
        e.common_dtype(self.name, self.accepts, x)
        if self.needs_elements and any(x.shape[axis] == 0 for axis in self.axes):
            raise ValueError(f"For '{self.name}', the axes {self.axes} of shape {x.shape} have no element to choose.")
        # Reduced axes stay as 1, which spares every rule a keep_dims branch.
        return x.with_shape(1 if axis in self.axes else n for axis, n in enumerate(x.shape))


@primitive(Kind.REDUCE)
class ReduceSum(Reduction):
    def reference(self, x: Array) -> Array:
        # NumPy sums pairwise only along the last axis; a wide accumulator is as exact along the others.
        wide = np.float64 if dtypes.from_numpy(x.dtype).is_float else x.dtype
        return np.asarray(np.add.reduce(e.widened(x), self.axes, wide, keepdims=True)).astype(x.dtype)

    def vjp(self, dy: Node, y: Node, x: Node) -> tuple[Node]:
        return (broadcast_to(dy, x.shape),)


@primitive(Kind.REDUCE)
class ReduceProd(Reduction):
    def reference(self, x: Array) -> Array:
        wide = e.widened(x)
        return np.asarray(np.multiply.reduce(wide, self.axes, wide.dtype, keepdims=True), x.dtype)

    def vjp(self, dy: Node, y: Node, x: Node) -> tuple[Node]:
        # The product of the others. Zeros are kept out of the division and multiplied back in as a sum (one zero) or
        # as their partner (two), which keeps the second derivative right as well.
        is_zero, total = e.Equal()(x, x.like(0)), ReduceSum(self.axes)
        safe, zero, count = e.Select()(is_zero, x.like(1), x), e.masked(x, is_zero), e.cast(is_zero, x.dtype)
        others = total(count) - count
        lone = e.masked(total(zero) - zero, e.Equal()(others, x.like(1)))
        return (dy * self(safe) / safe * e.Select()(e.Equal()(others, x.like(0)), x.like(1), lone),)


class _Extreme(Reduction):
    """NaN wins. Ties share the gradient equally."""

    accepts, needs_elements = e.ORDERED, True

    def vjp(self, dy: Node, y: Node, x: Node) -> tuple[Node]:
        chosen = e.Equal()(x, y)
        return (e.masked(dy / ReduceSum(self.axes)(e.cast(chosen, x.dtype)), chosen),)


@primitive(Kind.REDUCE)
class ReduceMax(_Extreme):
    def reference(self, x: Array) -> Array:
        return np.asarray(np.maximum.reduce(e.widened(x), self.axes, keepdims=True), x.dtype)


@primitive(Kind.REDUCE)
class ReduceMin(_Extreme):
    def reference(self, x: Array) -> Array:
        return np.asarray(np.minimum.reduce(e.widened(x), self.axes, keepdims=True), x.dtype)


@primitive(Kind.OPAQUE)
class CumSum(Primitive):
    axis: int

    def infer(self, x: Abstract) -> Abstract:
        e.common_dtype(self.name, e.NUMBERS, x)
        return x

    def reference(self, x: Array) -> Array:
        return np.cumsum(e.widened(x), self.axis).astype(x.dtype, copy=False)

    def vjp(self, dy: Node, y: Node, x: Node) -> tuple[Node]:
        return (flip(self(flip(dy, [self.axis])), [self.axis]),)


def mean(x: Node, axes: tuple[int, ...]) -> Node:
    """The mean along `axes`, which stay as 1."""
    wide = e.cast(x, dtypes.accumulator(x.dtype))
    return e.cast(ReduceSum(axes)(wide) / e.dim_value(math.prod(x.shape[k] for k in axes), wide.dtype), x.dtype)


def sum_to(x: Node, shape: Shape) -> Node:
    """Undo a broadcast from `shape`, by summing."""
    padded = (1,) * (x.ndim - len(shape)) + shape
    axes = tuple(axis for axis, (have, want) in enumerate(zip(x.shape, padded, strict=True)) if have != want)
    return reshape(ReduceSum(axes)(x) if axes else x, shape)
