"""Which elementwise values are computed once and given a place, and which are evaluated wherever they are used."""

from __future__ import annotations

from collections import defaultdict

from sporeling import primitives as p
from sporeling.ir import Graph, Kind, Node, dtypes
from sporeling.runtime.cpu.elementwise import CHEAP

_TAKE_EXPRESSIONS = (Kind.ELEMENTWISE, Kind.REDUCE, Kind.ASSEMBLE)
_LONGEST_EXPRESSION = 160  # nodes
_LONGEST_RECOMPUTED = 8


class Uses:
    """How the values of a graph are used."""

    def __init__(self, graph: Graph) -> None:
        self.users: defaultdict[Node, list[Node]] = defaultdict(list)
        for node in graph.nodes:
            for operand in node.inputs:
                self.users[operand].append(node)
        self.outputs = set(graph.outputs)
        self.inlined = self._find_inlined([x for x in graph.nodes if x.prim.kind is Kind.ELEMENTWISE])
        # Decided for the graph, not for each kernel: copies of an expression must agree to the bit, or `x == max(x)`
        # could hold nowhere. And only a product with no other use, or `x * y - x * y` would not be zero.
        self.contractible = {
            x
            for x in self.inlined
            if isinstance(x.prim, p.Mul) and x.dtype in (dtypes.float32, dtypes.float64) and len(self.users[x]) == 1
        }

    def _must_be_stored(self, node: Node) -> bool:
        return node in self.outputs or any(
            user.prim.kind not in _TAKE_EXPRESSIONS
            or (user.prim.kind is Kind.ELEMENTWISE and user.type.size != node.type.size)
            for user in self.users[node]
        )

    def _find_inlined(self, nodes: list[Node]) -> set[Node]:
        candidates: dict[Node, frozenset[Node]] = {}  # each with the nodes that it would bring along
        cheap: dict[Node, frozenset[Node]] = {}  # each with the full-size values that recomputing it would load
        for node in nodes:
            expression = frozenset([node]).union(*(candidates.get(x, ()) for x in node.inputs))
            if self._must_be_stored(node) or len(expression) > _LONGEST_EXPRESSION:
                continue
            candidates[node] = expression
            loads = frozenset[Node]().union(*(cheap.get(x, [x]) for x in node.inputs if x.type.size == node.type.size))
            if type(node.prim) in CHEAP and len(loads) <= 1 and _depth(node, cheap) <= _LONGEST_RECOMPUTED:
                cheap[node] = loads

        consumers: dict[Node, set[Node]] = {}  # for an inlined node, the stored values that evaluate it
        for node in reversed(candidates):
            found = set[Node]().union(*(consumers.get(user, [user]) for user in self.users[node]))
            if len(found) == 1 or node in cheap:
                consumers[node] = found
        return set(consumers)


def _depth(node: Node, cheap: dict[Node, frozenset[Node]]) -> int:
    """How many cheap nodes recomputing `node` takes."""
    return 1 + sum(_depth(x, cheap) for x in node.inputs if x in cheap)
