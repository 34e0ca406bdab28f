"""Sliding windows over the axes after (N, C), and max pooling. Average pooling is a convolution."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sporeling.ir import Abstract, Array, Kind, Node, Primitive, Shape, primitive
from sporeling.ir.dims import same_shape
from sporeling.primitives.elementwise import FLOATS, common_dtype, widened


class Window(NamedTuple):
    """One entry for each spatial axis."""

    size: tuple[int, ...]
    stride: tuple[int, ...]
    padding: tuple[tuple[int, int], ...]  # before and after; not negative
    dilation: tuple[int, ...]

    @property
    def rank(self) -> int:
        return len(self.size) + 2

    @property
    def reach(self) -> tuple[int, ...]:
        return tuple((size - 1) * dilation + 1 for size, dilation in zip(self.size, self.dilation, strict=True))

    def positions(self, name: str, image: Shape) -> Shape:
        """How many places the window takes along each axis."""
        if len(image) != self.rank:
            raise ValueError(f"For '{name}', the input needs {self.rank} dimensions, but has the shape {image}.")
        if min(self.size + self.stride + self.dilation) < 1 or min(map(min, self.padding)) < 0:
            raise ValueError(
                f"For '{name}', sizes and steps must be positive and padding not negative, but got {self}."
            )
        room = [n + sum(pad) - reach for n, pad, reach in zip(image[2:], self.padding, self.reach, strict=True)]
        if any(isinstance(n, int) and n < 0 for n in room):
            raise ValueError(
                f"For '{name}', the window spans {self.reach} (kernel_size {self.size}, dilation {self.dilation}), "
                f"which is more than the input of shape {image} with its padding {self.padding}."
            )
        return tuple(n // stride + 1 for n, stride in zip(room, self.stride, strict=True))

    def pad(self, image: Array, value: float) -> Array:
        return np.pad(image, ((0, 0), (0, 0), *self.padding), constant_values=value)

    def taps(self, padded: Array) -> list[Array]:
        """For each element of the window, a view of what it sees at every position."""
        axes = [
            [slice(k * dilation, n - reach + k * dilation + 1, stride) for k in range(size)]
            for n, reach, size, stride, _, dilation in zip(padded.shape[2:], self.reach, *self, strict=True)
        ]
        return [padded[:, :, *key] for key in itertools.product(*axes)]

    def overlap(self, parts: Iterable[Array], image: Shape) -> Array:
        """The transpose of `taps`: add each part to what its tap sees."""
        parts = list(parts)
        padded = self.pad(np.zeros(image, parts[0].dtype), 0)
        for tap, part in zip(self.taps(padded), parts, strict=True):
            tap += part
        return padded[:, :, *(slice(low, low + n) for (low, _), n in zip(self.padding, image[2:], strict=True))]


@dataclass(frozen=True)
class _Pooling(Primitive):
    window: Window

    def _pooled(self, keys: Abstract, values: Abstract) -> Abstract:
        common_dtype("MaxPool", FLOATS, keys, values)
        return keys.with_shape((*keys.shape[:2], *self.window.positions("MaxPool", keys.shape)))

    def _winners(self, keys: Array) -> Array:
        """The first tap with the greatest key. NaN is greatest, and padding is minus infinity."""
        return np.asarray(np.argmax(self.window.taps(self.window.pad(widened(keys), -np.inf)), 0))


@primitive(Kind.WINDOW)
class MaxPool(_Pooling):
    """In each window, the value at the place of the greatest key. Plain pooling passes one tensor as both.

    With the keys apart, it is linear in the values, and MaxUnpool is its transpose.
    """

    def infer(self, keys: Abstract, values: Abstract) -> Abstract:
        if not same_shape(keys.shape, values.shape):
            raise ValueError(f"For 'MaxPool', the shapes must be equal, but got {keys.shape} and {values.shape}.")
        return self._pooled(keys, values)

    def reference(self, keys: Array, values: Array) -> Array:
        taps = np.stack(self.window.taps(self.window.pad(values, -np.inf)))
        return np.asarray(np.take_along_axis(taps, self._winners(keys)[None], 0)[0])

    def vjp(self, dy: Node, y: Node, keys: Node, values: Node) -> tuple[None, Node]:
        return None, MaxUnpool(self.window)(keys, dy)


@primitive(Kind.WINDOW)
class MaxUnpool(_Pooling):
    """Adds each window's value at the place of its greatest key."""

    def infer(self, keys: Abstract, values: Abstract) -> Abstract:
        if not same_shape(shape := self._pooled(keys, values).shape, values.shape):
            raise ValueError(f"For 'MaxUnpool', the values must have the shape {shape}, but got {values.shape}.")
        return keys

    def reference(self, keys: Array, values: Array) -> Array:
        winners = self._winners(keys)
        parts = (np.where(winners == tap, widened(values), 0) for tap in range(np.prod(self.window.size)))
        return self.window.overlap(parts, keys.shape).astype(keys.dtype)

    def vjp(self, dy: Node, y: Node, keys: Node, values: Node) -> tuple[None, Node]:
        return None, MaxPool(self.window)(keys, dy)
