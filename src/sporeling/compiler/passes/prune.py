"""Drop the results of branches and loops that nothing reads, and the operands that only they needed."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence

from sporeling.ir import Abstract, Dim, Graph, Item, Node, Primitive
from sporeling.primitives import Scan
from sporeling.primitives.control import If, While


def prune(graph: Graph) -> Graph:
    """A merge keeps every variable, and a Scan all that a derivative might want, so most of them go here."""
    if not any(node.prim.regions for node in graph.nodes):
        return graph
    live, dims = set(graph.outputs), set[Dim]()
    read: defaultdict[Node, set[int]] = defaultdict(set)
    smaller: dict[Node, tuple[Primitive, list[int], list[int]]] = {}  # the operands and the results that stay
    for node in reversed(graph.nodes):
        if node not in live:
            continue
        if isinstance(node.prim, Item):
            read[node.inputs[0]].add(node.prim.index)
        dims.update(node.shape)
        if (
            isinstance(node.prim, While)
            and node.prim.recorded
            and node.prim.trips in dims
            and max(read[node]) < node.prim.states
        ):
            read[node].add(node.prim.states)  # a record is what tells the number of trips to later shapes
        if shrink := _SHRINKERS.get(type(node.prim)):
            smaller[node] = shrink(node.prim, read[node])
            live.update(node.inputs[k] for k in smaller[node][1])
        else:
            live.update(node.inputs)

    copies = {x: x for x in graph.inputs}
    for node in filter(live.__contains__, graph.nodes):
        prim, inputs, result = node.prim, node.inputs, node.type
        if node in smaller:
            prim, operands, results = smaller[node]
            inputs, result = tuple(inputs[k] for k in operands), Abstract.tuple_of(result.items[k] for k in results)
        elif isinstance(prim, Item) and inputs[0] in smaller:
            prim = Item(smaller[inputs[0]][2].index(prim.index))
        else:
            prim = prim.with_regions([prune(region) for region in prim.regions])
        copies[node] = Node(prim, tuple(copies[x] for x in inputs), result, node.origin)
    return Graph(graph.inputs, [copies[x] for x in graph.outputs], graph.name)


def _giving(region: Graph, outputs: Sequence[int]) -> tuple[Graph, set[int]]:
    """The region with only these outputs, and the inputs that it then uses."""
    pruned = prune(Graph(region.inputs, [region.outputs[k] for k in outputs], region.name))
    used = {x for node in pruned.nodes for x in node.inputs}.union(pruned.outputs)
    return pruned, {k for k, x in enumerate(region.inputs) if x in used}


def _taking(region: Graph, inputs: Sequence[int]) -> Graph:
    return Graph([region.inputs[k] for k in inputs], region.outputs, region.name)


def _prune_if(branch: If, read: set[int]) -> tuple[If, list[int], list[int]]:
    results = sorted(read)
    (then, used), (otherwise, also) = (_giving(region, results) for region in branch.regions)
    inputs = sorted(used | also)
    return If(_taking(then, inputs), _taking(otherwise, inputs)), [0, *(k + 1 for k in inputs)], results


def _prune_while(loop: While, read: set[int]) -> tuple[While, list[int], list[int]]:
    records = {j: k for j, k in enumerate(loop.recorded, loop.states) if j in read}
    needed = {k for k in read if k < loop.states}.union(records.values())
    while True:
        states = sorted(needed)
        body, used = _giving(loop.body, [0, *(k + 1 for k in states)])
        if not (more := {k for k in used if k < loop.states} - needed):
            break
        needed |= more
    inputs = sorted(used | needed)
    smaller = While(_taking(body, inputs), tuple(map(states.index, records.values())), loop.trips if records else 0)
    return smaller, [0, *(k + 1 for k in inputs)], [*states, *records]


def _prune_scan(loop: Scan, read: set[int]) -> tuple[Scan, list[int], list[int]]:
    results = sorted(read.union(range(loop.states)))
    return loop.with_regions([_giving(loop.body, results)[0]]), list(range(len(loop.body.inputs))), results


_SHRINKERS: dict[type[Primitive], Callable[..., tuple[Primitive, list[int], list[int]]]] = {
    If: _prune_if,
    While: _prune_while,
    Scan: _prune_scan,
}
