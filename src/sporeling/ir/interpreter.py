"""Runs a graph through its primitives' NumPy references: the oracle, the constant folder and the cold tier."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sporeling.ir.abstract import Abstract
from sporeling.ir.dims import Symbol, SymbolicDim
from sporeling.ir.graph import Graph
from sporeling.ir.node import Node

# Each is told of every node that runs by its reference, with the operands, the result and the time when it began.
node_timers: list[Callable[[Node, Sequence[Any], Any, float], None]] = []


def learn_sizes(type: Abstract, value: Any, sizes: dict[Symbol, int]) -> None:
    """Bind the symbols in `type` to the sizes that `value` has."""
    for item, part in zip(type.items, value if type.items else (), strict=True):
        learn_sizes(item, part, sizes)
    for axis, dim in enumerate(type.shape):
        if isinstance(dim, SymbolicDim) and dim.symbol:
            sizes[dim.symbol] = value.shape[axis]


def evaluate(node: Node, operands: Sequence[Any], sizes: dict[Symbol, int]) -> Any:
    """One node's value. A result whose shape depends on the data adds to `sizes`."""
    began = time.perf_counter() if node_timers else 0.0
    try:
        value = (node.prim.bind(sizes) if sizes else node.prim).reference(*operands)
    except (IndexError, ValueError) as error:
        raise node.origin.locate(error) from None
    except Exception as error:  # from an effect, or from the user's own operator
        node.origin.locate(error)
        raise
    for timer in node_timers if began else ():
        timer(node, operands, value, began)
    if not node.type.is_static:
        learn_sizes(node.type, value, sizes)
    return np.asarray(value) if isinstance(value, np.generic) else value


class Interpreter:
    """A graph as a function from arrays to arrays. Results may be views of the arguments or of constants."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self._symbolic = [(k, x.type) for k, x in enumerate(graph.inputs) if not x.type.is_static]
        last_use = {operand: node for node in graph.nodes for operand in node.inputs}
        for output in graph.outputs:
            last_use.pop(output, None)
        self._steps = [(node, {x for x in node.inputs if last_use.get(x) is node}) for node in graph.nodes]

    def __call__(self, *arguments: Any) -> list[Any]:
        values = dict(zip(self.graph.inputs, arguments, strict=True))
        sizes: dict[Symbol, int] = {}
        for position, type in self._symbolic:
            learn_sizes(type, arguments[position], sizes)
        with np.errstate(all="ignore"):
            for node, finished in self._steps:
                values[node] = evaluate(node, [values[operand] for operand in node.inputs], sizes)
                for operand in finished:
                    del values[operand]
        return [values[output] for output in self.graph.outputs]
