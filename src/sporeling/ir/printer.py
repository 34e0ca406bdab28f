"""Graphs as text: in MindSpore's notation, and in Graphviz's."""

from __future__ import annotations

import json
from collections.abc import Sequence

from sporeling.ir.graph import Graph, label_of
from sporeling.ir.node import Constant, Node
from sporeling.ir.origin import Origin


def source_comments(origin: Origin, depth: int) -> list[str]:
    return [f"      # In file {place.file}:{place.line}/{place.source}/" for place in origin.stack[:depth]]


def render(graph: Graph, ending: Sequence[str] = ()) -> str:
    """The graph and, after it, its regions. `ending` takes the place of the graph's own Return."""
    pending = [graph]
    blocks: list[str] = []
    for current in pending:
        names = {x: _parameter(k, x) for k, x in enumerate(current.inputs, 1)}
        lines = [f"{name} : {x.type}" for x, name in names.items()]
        lines.append(f"subgraph @{current.name}.{len(blocks)}({', '.join(names.values())}) {{")
        for node in current.nodes:
            if isinstance(node.prim, Constant) and not node.shape:
                names[node] = f"{node.dtype}({node.prim.value})"
                continue
            names[node] = f"%{len(names)}"
            regions = [f"@{region.name}.{len(pending) + k}" for k, region in enumerate(node.prim.regions)]
            pending.extend(node.prim.regions)
            operands = ", ".join(regions + [names[operand] for operand in node.inputs])
            lines.append(f"  {names[node]} = {node.prim.name}({operands}){_options(node)}")
            lines.append(f"      : ({', '.join(str(operand.type) for operand in node.inputs)}) -> ({node.type})")
            lines += [f"      # Scope: ({node.origin.scope})", *source_comments(node.origin, depth=1)]
        result = [f"  Return({', '.join(names[output] for output in current.outputs)})"]
        blocks.append("\n".join([*lines, *(ending if ending and current is graph else result), "}"]))
    return "\n\n".join(blocks) + "\n"


def _parameter(number: int, node: Node) -> str:
    return f"%para{number}_{label_of(node)}".rstrip("_")


def _options(node: Node) -> str:
    options = {} if isinstance(node.prim, Constant) else node.prim.options
    shown = [f"{name}: {x}" for name, x in options.items() if not isinstance(x, Graph) and not callable(x)]
    return f" {{{', '.join(shown)}}}" if shown else ""


def draw(graph: Graph) -> str:
    """The graph for Graphviz. Each region is a cluster, joined to its node by a dashed line."""
    lines, pending = ["digraph {", "  node [shape=box]"], [(graph, "")]
    for number, (current, owner) in enumerate(pending):
        names = {x: f"n{number}_{k}" for k, x in enumerate([*current.inputs, *current.nodes])}
        labels = {x: _parameter(k, x) for k, x in enumerate(current.inputs, 1)}
        lines += [f"  subgraph cluster_{number} {{", f"    label={_quoted(current.name)}"]
        for node, name in names.items():
            lines.append(f"    {name} [label={_quoted(labels.get(node, node.prim.name), str(node.type))}]")
            lines += [f"    {names[x]} -> {name}" for x in node.inputs if node not in labels]
            pending += [(region, name) for region in node.prim.regions]
        lines += [
            f'    return{number} [label="Return"]',
            *(f"    {names[x]} -> return{number}" for x in current.outputs),
        ]
        lines += ["  }", *([f"  return{number} -> {owner} [style=dashed]"] if owner else [])]
    return "\n".join([*lines, "}\n"])


def _quoted(*lines: str) -> str:
    return json.dumps("\n".join(lines), ensure_ascii=False)
