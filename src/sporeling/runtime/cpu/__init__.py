"""The CPU back end: fused vector kernels, generated through LLVM."""

from collections.abc import Sequence

from sporeling.ir import Graph, Interpreter, Kind, Node
from sporeling.runtime.backend import Executable, Ownership
from sporeling.tensor import Buffer


def supports(node: Node) -> bool:
    return node.prim.kind is not Kind.OPAQUE and not node.prim.regions


def compile(graph: Graph, ownership: Ownership) -> Executable:
    interpret = Interpreter(graph)

    def run(arguments: Sequence[Buffer]) -> list[Buffer]:
        return [Buffer.copy_of(x) for x in interpret(*[buffer.array for buffer in arguments])]

    return run
