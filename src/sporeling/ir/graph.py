"""Graphs: inputs, outputs, and the nodes between them."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Container, Iterable, Sequence

from sporeling.ir.abstract import Abstract
from sporeling.ir.dims import Sizes, substitute
from sporeling.ir.node import Input, Node, placeholder
from sporeling.ir.origin import originating


def ancestry(roots: Iterable[Node], known: Container[Node] = (), after: int = -1) -> list[Node]:
    """The roots and all that they depend on, oldest first, short of `known` nodes and of serials up to `after`."""
    seen: set[Node] = set()
    stack = list(roots)
    while stack:
        node = stack.pop()
        if node not in seen and node.serial > after and node not in known:
            seen.add(node)
            stack.extend(node.inputs)
    return sorted(seen, key=operator.attrgetter("serial"))


class Graph:
    """A pure function. State is explicit: what is read is an input, and what is written is an output.

    `unused` are nodes that the program computed but no output needs. The first rewrite drops them.
    """

    def __init__(
        self, inputs: Iterable[Node], outputs: Iterable[Node], name: str = "graph", unused: Iterable[Node] = ()
    ) -> None:
        self.inputs, self.outputs, self.name, self.unused = tuple(inputs), tuple(outputs), name, tuple(unused)

    @functools.cached_property
    def nodes(self) -> list[Node]:
        """Every node but the inputs, in the order in which they were made."""
        return ancestry(self.outputs + self.unused, set(self.inputs))

    @staticmethod
    def trace(function: Callable[..., Iterable[Node]], types: Iterable[Abstract], name: str = "graph") -> Graph:
        inputs = [placeholder(type) for type in types]
        return Graph(inputs, function(*inputs), name)

    @staticmethod
    def cut(outputs: Sequence[Node], outside: Callable[[Node], bool], name: str = "graph") -> Graph:
        """The graph that computes `outputs`. Its inputs are the nearest nodes that are `outside`, or Inputs."""
        seen: set[Node] = set()
        stack, inputs = list(outputs), []
        while stack:
            node = stack.pop()
            if node not in seen:
                seen.add(node)
                if isinstance(node.prim, Input) or outside(node):
                    inputs.append(node)
                else:
                    stack.extend(node.inputs)
        return Graph(sorted(inputs, key=operator.attrgetter("serial")), outputs, name)

    def copy_onto(self, operands: Sequence[Node], sizes: Sizes | None = None) -> dict[Node, Node]:
        """Apply this graph's nodes to other operands, and map each node to its copy."""
        copies = dict(zip(self.inputs, operands, strict=True))
        for node in self.nodes:
            inputs = tuple(copies[operand] for operand in node.inputs)
            if sizes:
                with originating(node.origin):
                    copies[node] = node.prim.bind(sizes)(*inputs)
            else:
                copies[node] = Node(node.prim, inputs, node.type, node.origin)
        return copies

    def inline(self, *operands: Node) -> list[Node]:
        copies = self.copy_onto(operands)
        return [copies[output] for output in self.outputs]

    def bind(self, sizes: Sizes) -> Graph:
        """This graph with values for its symbols."""
        inputs = [placeholder(x.type._replace(shape=substitute(x.shape, sizes)), label_of(x)) for x in self.inputs]
        copies = self.copy_onto(inputs, sizes)
        return Graph(inputs, [copies[output] for output in self.outputs], self.name)


def label_of(node: Node) -> str:
    return node.prim.label if isinstance(node.prim, Input) else ""
