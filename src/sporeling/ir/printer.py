"""Graphs as text, in MindSpore's notation."""

from __future__ import annotations

from sporeling.ir.graph import Graph, label_of
from sporeling.ir.node import Constant, Node


def render(graph: Graph) -> str:
    """The graph and, after it, its regions."""
    pending = [graph]
    blocks: list[str] = []
    for current in pending:
        names = {x: f"%para{k}_{label_of(x)}".rstrip("_") for k, x in enumerate(current.inputs, 1)}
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
            lines.append(f"      # Scope: ({node.origin.scope})")
            lines += [f"      # In file {place.file}:{place.line}/{place.source}/" for place in node.origin.stack[:1]]
        lines += [f"  Return({', '.join(names[output] for output in current.outputs)})", "}"]
        blocks.append("\n".join(lines))
    return "\n\n".join(blocks) + "\n"


def _options(node: Node) -> str:
    options = {} if isinstance(node.prim, Constant) else node.prim.options
    shown = [f"{name}: {value}" for name, value in options.items() if not isinstance(value, Graph)]
    return f" {{{', '.join(shown)}}}" if shown else ""
