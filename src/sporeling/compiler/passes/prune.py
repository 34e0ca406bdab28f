"""Drop the records of a loop that nothing reads."""

from __future__ import annotations

from collections import defaultdict

from sporeling.ir import Abstract, Graph, Item, Node
from sporeling.primitives import Scan


def prune_records(graph: Graph) -> Graph:
    """A loop records all that a derivative might want, so most of it goes here."""
    if not any(node.prim.regions for node in graph.nodes):
        return graph
    read: defaultdict[Node, set[int]] = defaultdict(set)
    for node in graph.nodes:
        if isinstance(node.prim, Item):
            read[node.inputs[0]].add(node.prim.index)

    copies = {x: x for x in graph.inputs}
    kept: dict[Node, list[int]] = {}
    for node in graph.nodes:
        prim, type = node.prim, node.type
        if isinstance(prim, Scan):
            kept[node] = sorted(read[node].union(range(prim.states)))
            prim = prim.with_regions(
                [Graph(prim.body.inputs, [prim.body.outputs[k] for k in kept[node]], prim.body.name)]
            )
            type = Abstract.tuple_of(type.items[k] for k in kept[node])
        elif isinstance(prim, Item) and node.inputs[0] in kept:
            prim = Item(kept[node.inputs[0]].index(prim.index))
        prim = prim.with_regions([prune_records(region) for region in prim.regions])
        copies[node] = Node(prim, tuple(copies[x] for x in node.inputs), type, node.origin)
    return Graph(graph.inputs, [copies[x] for x in graph.outputs], graph.name)
