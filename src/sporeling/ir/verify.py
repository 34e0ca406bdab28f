"""The verifier: is a graph closed, and does every node have the type that its primitive gives it?"""

from __future__ import annotations

from sporeling.ir.graph import Graph
from sporeling.ir.node import Input, Kind


class InvalidGraph(RuntimeError):
    """A fault in the compiler, not in the user's program."""


def verify(graph: Graph, *, executable: bool = False) -> None:
    """With `executable`, composites must also have been expanded."""
    if len(set(graph.inputs)) != len(graph.inputs):
        raise InvalidGraph(f"'{graph.name}' lists an input twice.")
    for node in graph.nodes:
        if isinstance(node.prim, Input):
            problem = "is used, but is not among the inputs"
        elif executable and node.prim.kind is Kind.COMPOSITE:
            problem = "was not expanded"
        else:
            try:
                inferred = node.prim.infer(*[operand.type for operand in node.inputs])
                problem = "" if inferred == node.type else f"should have the type {inferred}"
            except (TypeError, ValueError) as error:
                problem = f"has operands that do not fit: {error}"
        if problem:
            raise node.origin.locate(InvalidGraph(f"In '{graph.name}', {node} {problem}."))
        for region in node.prim.regions:
            verify(region, executable=executable)
