"""Replace the composites that were kept whole by their parts."""

from __future__ import annotations

from sporeling import primitives as p
from sporeling.ir import Kind, Node, Rules, dtypes

expand = Rules("expand")


@expand.rule(Kind.COMPOSITE)
def expand_whole(node: Node) -> Node:
    """No composite contains itself, so this ends."""
    assert isinstance(node.prim, p.Whole)
    return node.prim.expand(*node.inputs)


@expand.rule(Kind.CONTRACTION, Kind.REDUCE, Kind.WINDOW, p.ScatterAdd, p.CumSum)
def widen_half_precision(node: Node) -> Node | None:
    """These compute in float32, as their references do. The result of a firing is not in half precision."""
    wide = dtypes.accumulator(node.dtype)
    if wide is node.dtype:
        return None
    return p.cast(node.prim(*(p.cast(x, wide) if x.dtype is node.dtype else x for x in node.inputs)), node.dtype)
