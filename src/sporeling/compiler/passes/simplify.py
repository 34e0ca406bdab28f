"""Constant folding and algebra. No rule changes a result: `x * 0` and `x - x` stay, since x may be NaN."""

from __future__ import annotations

import numpy as np

from sporeling import primitives as p
from sporeling.ir import Array, Constant, Kind, Node, Rules
from sporeling.ir.dims import is_static
from sporeling.primitives.views import Span

simplify = Rules("simplify")
_LARGEST_FOLDED = 256  # elements; a larger result is cheaper to compute in a fused loop than to load


def _is_everywhere(node: Node, number: float) -> bool:
    match node:
        case Node(p.BroadcastTo(), [x]):
            return _is_everywhere(x, number)
        case Node(Constant(value)):
            return bool(value.size == 1 and value.item() == number and np.signbit(value.item().real) == (number < 0))
    return False


@simplify.rule(Kind.ELEMENTWISE, Kind.REDUCE, p.Reshape, p.Transpose, p.Slice, p.Concat, p.CheckIndex)
def fold_constants(node: Node) -> Node | None:
    """A constant is not rewritten further."""
    values: list[Array] = [x.prim.value for x in node.inputs if isinstance(x.prim, Constant)]
    if len(values) < len(node.inputs) or not node.type.is_static or node.type.size > _LARGEST_FOLDED:
        return None
    if isinstance(node.prim, p.CheckIndex) and not isinstance(node.prim.size, int):
        return None
    try:
        with np.errstate(all="ignore"):
            return Constant(np.array(node.prim.reference(*values)))()
    except IndexError:
        return None  # it may be in a branch that never runs


@simplify.rule(p.Identity, p.StopGradient)
def drop_markers(node: Node) -> Node:
    """They matter only to differentiation, which is over."""
    return node.inputs[0]


@simplify.rule(Kind.VIEW, p.Cast, p.Concat)
def merge_views(node: Node) -> Node | None:
    """Each firing shortens a chain of views."""
    match node:
        case Node(p.Transpose(outer), [Node(p.Transpose(inner), [x])]):
            return p.transpose(x, (inner[axis] for axis in outer))
        case Node(p.Reshape(shape), [Node(p.Reshape(), [x])]):
            return p.reshape(x, shape)
        case Node(_, [Node(p.BroadcastTo(), [x])]) if not x.shape and node.prim.kind is Kind.VIEW:
            return p.broadcast_to(x, node.shape)
        case Node(p.Transpose(perm), [x]):
            return x if perm == tuple(range(x.ndim)) else None
        case Node(p.Slice(spans), [x]):
            return x if spans == tuple((0, n, 1) for n in x.shape) else None
        case Node(_, [x]) if x.type == node.type:
            return x
    return None


@simplify.rule(Kind.ELEMENTWISE)
def broadcast_last(node: Node) -> Node | None:
    """Compute on the small operands. Each firing moves a broadcast later."""
    operands = [x.inputs[0] if isinstance(x.prim, p.BroadcastTo) else x for x in node.inputs]
    if operands == list(node.inputs):
        return None
    return p.broadcast_to(node.prim(*operands), node.shape)


@simplify.rule(p.Mul, p.Div, p.Sub, p.Pow, p.Neg)
def drop_neutral_operations(node: Node) -> Node | None:
    """Each firing removes a node, or trades a power for products."""
    match node:
        case Node(p.Neg(), [Node(p.Neg(), [x])]):
            found = x
        case Node(p.Mul(), [one, x]) if _is_everywhere(one, 1) and x.dtype.family != "complex":
            found = x
        case Node(p.Mul() | p.Div() | p.Pow(), [x, one]) if _is_everywhere(one, 1) and x.dtype.family != "complex":
            found = x
        case Node(p.Sub(), [x, zero]) if _is_everywhere(zero, 0):
            found = x
        case Node(p.Pow(), [x, power]) if _is_everywhere(power, 2):
            found = x * x
        case Node(p.Pow(), [x, power]) if _is_everywhere(power, 3) and x.dtype.itemsize > 2:
            found = x * x * x
        case _:
            return None
    return p.broadcast_to(found, node.shape)


def _patches(node: Node) -> list[tuple[tuple[Span, ...], Node]] | None:
    """The slices that `node` writes into zeros, if that is all that it does."""
    found = []
    while isinstance(node.prim, p.UpdateSlice) and all(is_static(span) and span[2] == 1 for span in node.prim.spans):
        found.append((node.prim.spans, node.inputs[1]))
        node = node.inputs[0]
    return found if found and _is_everywhere(node, 0) else None


def _are_disjoint(a: tuple[Span, ...], b: tuple[Span, ...]) -> bool:
    return any(i + m <= j or j + n <= i for (i, m, _), (j, n, _) in zip(a, b, strict=True))


@simplify.rule(p.Add)
def join_patches(node: Node) -> Node | None:
    """The gradient of a split is a sum of padded parts: write them into one tensor. Each firing removes an Add."""
    total, last = node.inputs
    if total.type != last.type or not (new := _patches(last)) or len(new) > 1 or not (old := _patches(total)):
        return None
    ((spans, part),) = new
    if not all(_are_disjoint(spans, other) for other, _ in old):
        return None
    parts = sorted(old + new, key=lambda patch: patch[0])
    cut = {axis for _, x in parts for axis in range(node.ndim) if x.shape[axis] != node.shape[axis]}
    if len(cut) == 1 and sum(x.type.size for _, x in parts) == node.type.size:
        return p.Concat(cut.pop())(*(x for _, x in parts))
    return p.UpdateSlice(spans)(total, part)
