"""Primitives whose value or derivative the user supplies."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence

from sporeling.ir import Abstract, Array, Graph, Item, Kind, Node, Primitive, primitive
from sporeling.primitives.elementwise import Identity, elementwise
from sporeling.primitives.views import zeros


@primitive(Kind.CONTROL)
class CustomGradient(Primitive):
    """Operands are (results, targets, saved), and it gives the results.

    `backward` maps (results, their cotangents, saved) to the cotangents of the targets. Nothing else gets one.
    """

    backward: Graph
    results: int

    @property
    def regions(self) -> tuple[Graph]:
        return (self.backward,)

    def with_regions(self, regions: Sequence[Graph]) -> CustomGradient:
        return dataclasses.replace(self, backward=regions[0])

    def infer(self, *operands: Abstract) -> Abstract:
        return Abstract.tuple_of(operands[: self.results])

    def reference(self, *operands: Array) -> tuple[Array, ...]:
        return operands[: self.results]

    def vjp(self, dy: list[Node | None], y: Node, *operands: Node) -> list[Node | None]:
        results = [Item(k)(y) for k in range(self.results)]
        seeds = [part or zeros(result.type) for part, result in zip(dy, results, strict=True)]
        saved = operands[self.results + len(self.backward.outputs) :]
        return [*[None] * self.results, *self.backward.inline(*results, *seeds, *saved), *[None] * len(saved)]


@elementwise
class Afresh(Identity):
    """An Identity that no pass removes, so that what follows is computed again and not merged with the first time."""


@primitive(Kind.OPAQUE)
class Foreign(Primitive):
    """A pure function from arrays to a tuple of arrays of the given types."""

    function: Callable[..., tuple[Array, ...]]
    types: tuple[Abstract, ...]

    def infer(self, *operands: Abstract) -> Abstract:
        return Abstract.tuple_of(self.types)

    def reference(self, *operands: Array) -> tuple[Array, ...]:
        return self.function(*operands)

    def vjp(self, dy: list[Node | None], y: Node, *operands: Node) -> list[Node | None]:
        raise TypeError("For 'Custom', a gradient needs the argument 'bprop'.")
