"""Reverse-mode differentiation. It builds ordinary nodes, so it composes to any order."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from sporeling.ir import Item, Node, ancestry, dtypes, originating
from sporeling.primitives.elementwise import StopGradient
from sporeling.primitives.reductions import sum_to


def carries_gradient(node: Node) -> bool:
    """A bool or integer value has a zero gradient that is never computed."""
    return node.dtype.is_inexact or node.dtype is dtypes.TUPLE


def dependents(nodes: Iterable[Node], sources: Iterable[Node]) -> set[Node]:
    """The sources, and those of `nodes` (oldest first) that vary differentiably with them."""
    active = set(filter(carries_gradient, sources))
    for node in nodes:
        if carries_gradient(node) and not isinstance(node.prim, StopGradient) and not active.isdisjoint(node.inputs):
            active.add(node)
    return active


def gradients(
    outputs: Sequence[Node], seeds: Sequence[Node | None], sources: Sequence[Node], after: int = -1
) -> list[Node | None]:
    """The cotangent of each source (None for zero), given those of the outputs.

    Nodes with serials up to `after` were made before the differentiated function began, and count as constants.
    """
    nodes = ancestry(outputs, after=after)
    active = dependents(nodes, sources)
    cotangents: dict[Node, Any] = {}  # a node or, for a tuple, a list with one entry for each item

    def accumulate(node: Node, part: Node | None) -> None:
        if part is not None and node in active:
            cotangents[node] = _add(cotangents.get(node), sum_to(part, node.shape))

    for output, seed in zip(outputs, seeds, strict=True):
        accumulate(output, seed)
    for node in reversed(nodes):
        wanted = [operand in active for operand in node.inputs]
        if (dy := cotangents.get(node)) is None or not any(wanted):
            continue
        with originating(node.origin.of_gradient()):
            if isinstance(node.prim, Item):
                (results,) = node.inputs
                parts = cotangents.setdefault(results, [None] * len(results.type.items))
                parts[node.prim.index] = _add(parts[node.prim.index], dy)
                continue
            try:
                pulled = node.prim.pull_back(dy, node, wanted)
            except TypeError as error:
                raise node.origin.locate(error) from None
            for operand, part in zip(node.inputs, pulled, strict=True):
                accumulate(operand, part)
    return [cotangents.get(source) for source in sources]


def _add(total: Node | None, part: Node) -> Node:
    return part if total is None else total + part
