"""Rewrites that put a graph in the form that fusion expects.

A view is a view of memory, so it parts two kernels. These rules move reshapes out from between operations that could
share a loop, and turn the products that are too thin for the matmul core into loops.
"""

from __future__ import annotations

from collections.abc import Sequence

from sporeling import primitives as p
from sporeling.ir import Kind, Node, Rules, Shape
from sporeling.primitives.reductions import Reduction
from sporeling.runtime.cpu.views import matching_axes

canonical = Rules("canonical")


def _is_computed(node: Node) -> bool:
    return node.prim.kind in (Kind.ELEMENTWISE, Kind.REDUCE, Kind.CONTRACTION)


def _in_terms_of(part: Shape, whole: Shape, source: Shape) -> Shape | None:
    """`part` broadcasts to `whole`, which is `source` reshaped: the shape in which it broadcasts to `source` alike."""
    part, result = (1,) * (len(whole) - len(part)) + part, [1] * len(source)
    for these, those in matching_axes(whole, source):
        if all(part[axis] == whole[axis] for axis in these):
            for axis in those:
                result[axis] = source[axis]
        elif any(part[axis] != 1 for axis in these):
            return None
    return tuple(result)


def _reshaped_source(operands: Sequence[Node], shape: Shape) -> Node | None:
    """The latest computed value that an operand of the full shape is a reshape of."""
    sources = [x.inputs[0] for x in operands if isinstance(x.prim, p.Reshape) and x.shape == shape and 0 not in shape]
    return max(filter(_is_computed, sources), key=lambda x: x.serial, default=None)


def _reshaped(x: Node, shape: Shape) -> Node:
    """An operation on stored values is redone in the new shape, since a reshape would make it a stored value too."""
    operands = [y for y in x.inputs if y.shape]
    if x.prim.kind is Kind.ELEMENTWISE and all(y.shape == x.shape and not y.inputs for y in operands) and operands:
        return x.prim(*(p.reshape(y, shape) if y.shape else y for y in x.inputs))
    return p.reshape(x, shape)


@canonical.rule(p.Reshape)
def merge_reshapes(node: Node) -> Node | None:
    """Each firing shortens a chain."""
    (x,) = node.inputs
    return p.reshape(x.inputs[0], node.shape) if isinstance(x.prim, p.Reshape) else None


@canonical.rule(Kind.ELEMENTWISE)
def reshape_after_elementwise(node: Node) -> Node | None:
    """The new node has its latest computed operand in that operand's own shape, so the rule does not fire on it."""
    source = _reshaped_source(node.inputs, node.shape)
    if source is None or any(
        _is_computed(x) and x.shape == node.shape and x.serial > source.serial for x in node.inputs
    ):
        return None
    operands = []
    for x in node.inputs:
        if (shape := _in_terms_of(x.shape, node.shape, source.shape)) is None:
            return None
        operands.append(x if node.shape and not x.shape else _reshaped(x, shape))
    return p.reshape(node.prim(*operands), node.shape)


@canonical.rule(Kind.REDUCE)
def reshape_after_reduction(node: Node) -> Node | None:
    """Each firing moves a reshape later."""
    assert isinstance(node.prim, Reduction)
    (x,) = node.inputs
    if all(x.shape[axis] == 1 for axis in node.prim.axes):
        return x
    if (source := _reshaped_source([x], x.shape)) is None or (
        kept := _in_terms_of(node.shape, x.shape, source.shape)
    ) is None:
        return None
    axes = tuple(axis for axis, size in enumerate(kept) if size != source.shape[axis])
    return p.reshape(type(node.prim)(axes)(source), node.shape)


@canonical.rule(Kind.CONTRACTION)
def thin_product_as_loop(node: Node) -> Node | None:
    """With one row, column or term, an operand is used once, and memory is the limit. No contraction remains."""
    a, b = node.inputs
    if a.type.size == 0 or b.type.size == 0:
        return p.zeros(node.type)
    if not isinstance(node.prim, p.MatMul):
        return None
    if a.shape[-1] == 1:
        return a * b
    if b.shape[-1] == 1:
        return p.ReduceSum((node.ndim - 1,))(a * p.swap_axes(b))
    if a.shape[-2] == 1:
        return p.ReduceSum((node.ndim - 2,))(p.swap_axes(a) * b)
    return None
