"""Matrix products and convolutions. Each is bilinear, so its derivatives are members of the same family."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from sporeling.ir import Abstract, Array, Dim, Kind, Node, Primitive, Shape, primitive
from sporeling.ir.dims import broadcast_shapes, same_dim, same_shape
from sporeling.primitives.elementwise import FLOATS, NUMBERS, common_dtype, widened
from sporeling.primitives.views import Transpose, reshape, swap_axes
from sporeling.primitives.windows import Window


@primitive(Kind.CONTRACTION)
class MatMul(Primitive):
    """The product over the last two axes; the others broadcast. A transposed operand is a Transpose node."""

    def infer(self, a: Abstract, b: Abstract) -> Abstract:
        dtype, shapes = common_dtype(self.name, NUMBERS, a, b), f"{a.shape} and {b.shape}"
        if a.ndim < 2 or b.ndim < 2:
            raise ValueError(f"For 'MatMul', both operands need two or more dimensions, but got {shapes}.")
        if not same_dim(a.shape[-1], b.shape[-2]):
            raise ValueError(f"For 'MatMul', the inner dimensions must be equal, but got {shapes}.")
        if (batch := broadcast_shapes(a.shape[:-2], b.shape[:-2])) is None:
            raise ValueError(f"For 'MatMul', the batch dimensions must broadcast, but got {shapes}.")
        return Abstract((*batch, a.shape[-2], b.shape[-1]), dtype)

    def reference(self, a: Array, b: Array) -> Array:
        return np.asarray(np.matmul(widened(a), widened(b)), a.dtype)

    def vjp(self, dy: Node, y: Node, a: Node, b: Node) -> tuple[Node, Node]:
        da = self._product_like(a, dy, swap_axes(b))
        if b.ndim == 2:  # one product sums over the batch too
            a, dy = (reshape(x, (math.prod(x.shape[:-1]), x.shape[-1])) for x in (a, dy))
        return da, self._product_like(b, swap_axes(a), dy)

    def _product_like(self, operand: Node, a: Node, b: Node) -> Node:
        """For a transposed operand, the transposed product of the transposes: its source then gets it as it is."""
        match operand.prim:
            case Transpose(perm) if perm[-2] == operand.ndim - 1:
                return swap_axes(self(swap_axes(b), swap_axes(a)))
        return self(a, b)

    def work(self, result: Abstract, a: Abstract, b: Abstract) -> Dim:  # type: ignore[override]
        return result.size * a.shape[-1]


@dataclass(frozen=True)
class Convolution(Primitive):
    """Relates an image (N, C, *), filters (K, C / groups, *) and a response (N, K, *): each from the other two."""

    window: Window
    groups: int

    def response_shape(self, image: Shape, filters: Shape) -> Shape:
        name, shapes = f"Conv{len(self.window.size)}D", f"the input has shape {image} and the weight {filters}"
        if len(image) != len(filters) or filters[2:] != self.window.size:
            raise ValueError(
                f"For '{name}', the input and the weight need {self.window.rank} dimensions, but {shapes}."
            )
        if not same_dim(image[1], filters[1] * self.groups):
            raise ValueError(f"For '{name}', the input must have {filters[1] * self.groups} channels, but {shapes}.")
        if filters[0] % self.groups:
            raise ValueError(f"For '{name}', {self.groups} groups must divide the output channels, but {shapes}.")
        return (image[0], filters[0], *self.window.positions(name, image))

    def _check_response(self, image: Shape, filters: Shape, response: Shape) -> None:
        if not same_shape(shape := self.response_shape(image, filters), response):
            raise ValueError(f"For '{self.name}', the response must have the shape {shape}, but got {response}.")

    def _columns(self, image: Array) -> Array:
        """(N, groups, C / groups * taps, positions)"""
        stacked = np.stack(self.window.taps(self.window.pad(widened(image), 0)), 2)
        return self._by_group(stacked.reshape(len(image), math.prod(stacked.shape[1:3]), *stacked.shape[3:]), 1)

    def _by_group(self, x: Array, axis: int) -> Array:
        """Split `axis` by group, and flatten what follows it."""
        shape = (*x.shape[:axis], self.groups, x.shape[axis] // self.groups, math.prod(x.shape[axis + 1 :]))
        return widened(x).reshape(shape)


@primitive(Kind.CONTRACTION)
class Conv(Convolution):
    def infer(self, image: Abstract, filters: Abstract) -> Abstract:
        dtype = common_dtype(f"Conv{len(self.window.size)}D", FLOATS, image, filters)
        return Abstract(self.response_shape(image.shape, filters.shape), dtype)

    def reference(self, image: Array, filters: Array) -> Array:
        response = self._by_group(filters, 0) @ self._columns(image)
        return np.asarray(response.reshape(self.response_shape(image.shape, filters.shape)), image.dtype)

    def vjp(self, dy: Node, y: Node, image: Node, filters: Node) -> tuple[Node, Node]:
        return (
            ConvTranspose(self.window, self.groups, image.shape[2:])(dy, filters),
            ConvFilter(self.window, self.groups)(image, dy),
        )

    def work(self, result: Abstract, image: Abstract, filters: Abstract) -> Dim:  # type: ignore[override]
        return result.size * math.prod(filters.shape[1:])


@primitive(Kind.CONTRACTION)
class ConvTranspose(Convolution):
    """The image from a response and filters: Conv's transpose in its first operand."""

    extent: Shape  # of the image; a stride above one leaves it open

    def _image_shape(self, response: Shape, filters: Shape) -> Shape:
        return (response[0], filters[1] * self.groups, *self.extent)

    def infer(self, response: Abstract, filters: Abstract) -> Abstract:
        image = self._image_shape(response.shape, filters.shape)
        self._check_response(image, filters.shape, response.shape)
        return Abstract(image, common_dtype(self.name, FLOATS, response, filters))

    def reference(self, response: Array, filters: Array) -> Array:
        shape = self._image_shape(response.shape, filters.shape)
        columns = self._by_group(filters, 0).swapaxes(1, 2) @ self._by_group(response, 1)
        parts = columns.reshape(*shape[:2], math.prod(self.window.size), *response.shape[2:])
        return self.window.overlap(np.moveaxis(parts, 2, 0), shape).astype(response.dtype)

    def vjp(self, dy: Node, y: Node, response: Node, filters: Node) -> tuple[Node, Node]:
        return Conv(self.window, self.groups)(dy, filters), ConvFilter(self.window, self.groups)(dy, response)

    def work(self, result: Abstract, response: Abstract, filters: Abstract) -> Dim:  # type: ignore[override]
        return response.size * math.prod(filters.shape[1:])


@primitive(Kind.CONTRACTION)
class ConvFilter(Convolution):
    """The filters from an image and a response: Conv's transpose in its second operand."""

    def _filters_shape(self, image: Shape, response: Shape) -> Shape:
        return (response[1], image[1] // self.groups, *self.window.size)

    def infer(self, image: Abstract, response: Abstract) -> Abstract:
        filters = self._filters_shape(image.shape, response.shape)
        self._check_response(image.shape, filters, response.shape)
        return Abstract(filters, common_dtype(self.name, FLOATS, image, response))

    def reference(self, image: Array, response: Array) -> Array:
        filters = np.einsum("ngkp,ngcp->gkc", self._by_group(response, 1), self._columns(image), optimize=True)
        return np.asarray(filters.reshape(self._filters_shape(image.shape, response.shape)), image.dtype)

    def vjp(self, dy: Node, y: Node, image: Node, response: Node) -> tuple[Node, Node]:
        return (
            ConvTranspose(self.window, self.groups, image.shape[2:])(response, dy),
            Conv(self.window, self.groups)(image, dy),
        )

    def work(self, result: Abstract, image: Abstract, response: Abstract) -> Dim:  # type: ignore[override]
        return response.size * math.prod(result.shape[1:])
