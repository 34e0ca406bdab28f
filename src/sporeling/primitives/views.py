"""Primitives that move elements without computing anything."""

from __future__ import annotations

import math
from collections.abc import Iterable

import numpy as np

from sporeling.ir import Abstract, Array, Dim, Kind, Node, Primitive, Shape, constant, primitive
from sporeling.ir.dims import broadcast_shapes, is_static, same_dim, same_shape
from sporeling.primitives.elementwise import ANY, common_dtype


@primitive(Kind.VIEW)
class Reshape(Primitive):
    shape: Shape

    def infer(self, x: Abstract) -> Abstract:
        if not same_dim(math.prod(self.shape), x.size):
            raise ValueError(f"For 'Reshape', a tensor of shape {x.shape} cannot take the shape {self.shape}.")
        return x.with_shape(self.shape)

    def reference(self, x: Array) -> Array:
        return x.reshape(self.shape)

    def vjp(self, dy: Node, y: Node, x: Node) -> tuple[Node]:
        return (reshape(dy, x.shape),)


@primitive(Kind.VIEW)
class Transpose(Primitive):
    perm: tuple[int, ...]

    def infer(self, x: Abstract) -> Abstract:
        if sorted(self.perm) != list(range(x.ndim)):
            raise ValueError(f"For 'Transpose', {self.perm} is not an order of the axes of shape {x.shape}.")
        return x.with_shape(x.shape[axis] for axis in self.perm)

    def reference(self, x: Array) -> Array:
        return x.transpose(self.perm)

    def vjp(self, dy: Node, y: Node, x: Node) -> tuple[Node]:
        return (transpose(dy, map(self.perm.index, range(x.ndim))),)


@primitive(Kind.VIEW)
class BroadcastTo(Primitive):
    shape: Shape

    def infer(self, x: Abstract) -> Abstract:
        if broadcast_shapes(self.shape, x.shape) != self.shape:
            raise ValueError(f"For 'BroadcastTo', the shape {x.shape} does not broadcast to {self.shape}.")
        return x.with_shape(self.shape)

    def reference(self, x: Array) -> Array:
        return np.broadcast_to(x, self.shape)

    def vjp(self, dy: Node, y: Node, x: Node) -> tuple[Node]:
        return (dy,)


# Along one axis: the first index, how many are taken, and the step between them (which may be negative).
Span = tuple[Dim, Dim, int]


def _check_spans(name: str, spans: tuple[Span, ...], shape: Shape) -> Shape:
    # Back ends trust this, and so does a graph whose symbols have just been bound.
    for (start, count, step), size in zip(spans, shape, strict=True):
        last = start + (count - 1) * step
        if (
            is_static((start, count, size))
            and count != 0
            and not (count > 0 and 0 <= start < size and 0 <= last < size)
        ):
            raise ValueError(f"For '{name}', the (start, count, step) spans {spans} leave the shape {shape}.")
    return tuple(count for _, count, _ in spans)


def _as_slices(spans: tuple[Span, ...]) -> tuple[slice, ...]:
    stops = [start + count * step for start, count, step in spans]
    return tuple(
        slice(start, stop if stop >= 0 else None, step) if count else slice(0)
        for (start, count, step), stop in zip(spans, stops, strict=True)
    )


@primitive(Kind.VIEW)
class Slice(Primitive):
    spans: tuple[Span, ...]

    def infer(self, x: Abstract) -> Abstract:
        return x.with_shape(_check_spans(self.name, self.spans, x.shape))

    def reference(self, x: Array) -> Array:
        return x[_as_slices(self.spans)]

    def vjp(self, dy: Node, y: Node, x: Node) -> tuple[Node]:
        return (UpdateSlice(self.spans)(zeros(x.type), dy),)


@primitive(Kind.ASSEMBLE)
class UpdateSlice(Primitive):
    """`base` with a slice of it replaced. On a constant base, this is padding."""

    spans: tuple[Span, ...]

    def infer(self, base: Abstract, part: Abstract) -> Abstract:
        common_dtype(self.name, ANY, base, part)
        if not same_shape(shape := _check_spans(self.name, self.spans, base.shape), part.shape):
            raise ValueError(f"For 'UpdateSlice', a value of shape {part.shape} does not fit a slice of shape {shape}.")
        return base

    def reference(self, base: Array, part: Array) -> Array:
        result = base.copy()
        result[_as_slices(self.spans)] = part
        return result

    def vjp(self, dy: Node, y: Node, base: Node, part: Node) -> tuple[Node, Node]:
        return self(dy, zeros(part.type)), Slice(self.spans)(dy)


@primitive(Kind.ASSEMBLE)
class Concat(Primitive):
    axis: int

    def infer(self, *parts: Abstract) -> Abstract:
        common_dtype(self.name, ANY, *parts)
        first = parts[0]
        for part in parts:
            if part.ndim != first.ndim or not same_shape(*(resized(x.shape, self.axis, 1) for x in (first, part))):
                shapes = f"{first.shape} and {part.shape}"
                raise ValueError(f"For 'Concat', the shapes may differ only along axis {self.axis}, but got {shapes}.")
        return first.with_shape(resized(first.shape, self.axis, sum(part.shape[self.axis] for part in parts)))

    def reference(self, *parts: Array) -> Array:
        return np.concatenate(parts, self.axis)

    def vjp(self, dy: Node, y: Node, *parts: Node) -> list[Node]:
        start, pieces = 0, []
        for part in parts:
            pieces.append(narrow(dy, self.axis, start, part.shape[self.axis]))
            start += part.shape[self.axis]
        return pieces


def resized(shape: Shape, axis: int, size: Dim) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])


def reshape(x: Node, shape: Iterable[Dim]) -> Node:
    shape = tuple(shape)
    return x if shape == x.shape else Reshape(shape)(x)


def transpose(x: Node, perm: Iterable[int]) -> Node:
    perm = tuple(perm)
    return x if perm == tuple(range(x.ndim)) else Transpose(perm)(x)


def swap_axes(x: Node, a: int = -2, b: int = -1) -> Node:
    perm = list(range(x.ndim))
    perm[a], perm[b] = perm[b], perm[a]
    return transpose(x, perm)


def broadcast_to(x: Node, shape: Shape) -> Node:
    return x if shape == x.shape else BroadcastTo(shape)(x)


def narrow(x: Node, axis: int, start: Dim, count: Dim, step: int = 1) -> Node:
    return Slice(tuple((start, count, step) if k == axis else (0, n, 1) for k, n in enumerate(x.shape)))(x)


def flip(x: Node, axes: Iterable[int]) -> Node:
    axes = set(axes)
    return Slice(tuple((n - 1, n, -1) if k in axes else (0, n, 1) for k, n in enumerate(x.shape)))(x)


def full(type: Abstract, value: float) -> Node:
    return broadcast_to(constant(value, type.dtype), type.shape)


def zeros(type: Abstract) -> Node:
    return full(type, 0)
