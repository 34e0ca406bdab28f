"""The rewrite engine. It owns traversal, rewiring, merging of equal nodes, type checks and origins."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from contextvars import ContextVar
from typing import NamedTuple

from sporeling.ir.graph import Graph, ancestry, label_of
from sporeling.ir.node import Input, Kind, Node, Primitive
from sporeling.ir.origin import originating

# A rule returns an equal value of the same type, or None. It is pure, and its docstring says why it ends.
Rule = Callable[[Node], Node | None]


class Change(NamedTuple):
    """A node gave way to another: through a rule or, if there is none, because the two are equal."""

    old: Node
    new: Node
    rule: Rule | None


journal: ContextVar[list[Change] | None] = ContextVar("journal", default=None)  # set by whoever wants to be told


class Rules:
    """A named set of rules, indexed by the primitive or the kind at the root of their pattern."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._by_root: defaultdict[type[Primitive] | Kind, list[Rule]] = defaultdict(list)

    def rule(self, *roots: type[Primitive] | Kind) -> Callable[[Rule], Rule]:
        def register(rule: Rule) -> Rule:
            for root in roots:
                self._by_root[root].append(rule)
            return rule

        return register

    def replacement(self, node: Node) -> Node | None:
        for rule in self._by_root[node.prim.kind] + self._by_root[type(node.prim)]:
            with originating(node.origin):
                found = rule(node)
            if found is not None:
                assert found.type == node.type, f"{rule.__name__} turned {node} into {found}"
                if (changes := journal.get()) is not None:
                    changes.append(Change(node, found, rule))
                return found
        return None

    def __call__(self, graph: Graph) -> Graph:
        """Apply the rules, in regions too, until none fires. Equal nodes are merged, and dead ones dropped."""
        rewriter = _Rewriter(self)
        inputs = [Node(Input(label_of(x)), (), x.type, x.origin) for x in graph.inputs]
        rewriter.settled.update(inputs)
        results = dict(zip(graph.inputs, inputs, strict=True))
        for node in ancestry(graph.outputs, results):
            results[node] = rewriter.settle(node, tuple([results[operand] for operand in node.inputs]))
        return Graph(inputs, [results[output] for output in graph.outputs], graph.name)


class _Rewriter:
    def __init__(self, rules: Rules) -> None:
        self.rules = rules
        self.settled: set[Node] = set()
        self.seen: dict[tuple[Primitive, tuple[Node, ...]], Node] = {}

    def settle(self, node: Node, inputs: tuple[Node, ...]) -> Node:
        """The final form of `node` on settled inputs."""
        prim = node.prim
        key = (prim, inputs)
        if not prim.has_effect and (equal := self.seen.get(key)) is not None:
            if (changes := journal.get()) is not None:
                changes.append(Change(node, equal, None))
            return equal
        if prim.regions:
            prim = prim.with_regions([self.rules(region) for region in prim.regions])
        result = Node(prim, inputs, node.type, node.origin)
        if (replacement := self.rules.replacement(result)) is not None:
            results: dict[Node, Node] = {}
            for fresh in ancestry([replacement], self.settled):
                results[fresh] = self.settle(fresh, tuple([results.get(x, x) for x in fresh.inputs]))
            result = results.get(replacement, replacement)
        self.settled.add(result)
        self.seen[key] = result
        return result
