"""`check_numerics`: run a graph by the references, and stop at the first operation that gives a NaN or makes an inf.

What is checked is the result of each operator that the user called. Inside one, an inf may well be made and discarded.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sporeling.ir import Abstract, Array, Constant, Graph, Interpreter, Kind, Node, Primitive, ancestry
from sporeling.tensor import Buffer


def run_checked(graph: Graph, arguments: Sequence[Buffer]) -> list[Buffer]:
    """The graph's results. No argument is overwritten. Its loops should record only what is read."""
    arrays = Interpreter(_with_checks(graph))(*[buffer.array for buffer in arguments])
    return [Buffer.copy_of(np.asarray(array)) for array in arrays]


def _in_one_call(a: Node, b: Node) -> bool:
    """Each call has a stack of its own, which its gradient shares."""
    return a.origin.stack is b.origin.stack


def _with_checks(graph: Graph) -> Graph:
    nodes = ancestry(graph.outputs, inputs := set(graph.inputs))
    results = {x for node in nodes for x in node.inputs if not _in_one_call(x, node)}.union(graph.outputs)
    copies = {x: x for x in graph.inputs}
    checks = []
    for node in nodes:
        prim = node.prim.with_regions([_with_checks(region) for region in node.prim.regions])
        copies[node] = Node(prim, tuple(copies[x] for x in node.inputs), node.type, node.origin)
        if node in results and node.dtype.is_inexact and node.inputs and node.prim.kind is not Kind.CONTROL:
            call = Graph.cut([node], lambda x: x in inputs or not x.inputs or not _in_one_call(x, node))  # noqa: B023
            operands = (copies[node], *(copies[x] for x in call.inputs if x.dtype.is_inexact))
            checks.append(Node(_Check(node, call), operands, node.type, node.origin))
    return Graph(graph.inputs, [copies[x] for x in graph.outputs], graph.name, checks)


@dataclass(frozen=True)
class _Check(Primitive):
    """Takes a result, and then the floating-point operands of the call that gave it."""

    node: Node
    call: Graph

    kind = Kind.OPAQUE

    def infer(self, result: Abstract, *operands: Abstract) -> Abstract:
        return result

    def reference(self, result: Array, *operands: Array) -> Array:
        if np.isfinite(result).all():
            return result
        test, word = (np.isnan, "NaN") if np.isnan(result).any() else (np.isinf, "inf")
        is_inherited = any(test(x).any() for x in operands)
        if is_inherited and word == "inf":  # such as a mask of -inf
            return result
        bad, origin = test(result), self.node.origin
        names = "', '".join(dict.fromkeys(x.prim.name for x in self.call.nodes if x.prim.kind is not Kind.VIEW))
        is_gradient = origin.scope.startswith("Gradients/")
        subject = "The gradient of an operation" if is_gradient else "An operation"
        if is_gradient and any(x.origin.scope != origin.scope for x in self.call.nodes):
            subject = "An operation or its gradient"  # nothing but the gradient uses the result
        extent = f" in {bad.sum()} of {bad.size} elements, first at {tuple(map(int, np.argwhere(bad)[0]))}"
        given = [x for x in self.call.inputs if x.dtype.is_inexact]
        lines = [
            f"{subject} gave {word}{extent if bad.ndim else ''}.",
            f"It computes '{names or self.node.prim.name}' -> {self.node.type}."
            + " An operand already held NaN." * is_inherited,
            *(
                f"  operand {x.type}: {_range_of(array)}"
                for x, array in zip(given, operands, strict=True)
                if not isinstance(x.prim, Constant) or x.shape
            ),
        ]
        raise origin.locate(FloatingPointError("\n".join(lines)))


def _range_of(array: Array) -> str:
    if array.size == 1:
        return f"{array.item():.6g}"
    known = array[~np.isnan(array)]
    parts = [f"from {known.min().item():.6g} to {known.max().item():.6g}"] if known.size else []
    return ", ".join(parts + [f"{array.size - known.size} NaN"] * (known.size < array.size)) or "empty"
