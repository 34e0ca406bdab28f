"""From a graph to a schedule of kernels."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from sporeling import primitives as p
from sporeling.ir import Constant, Graph, Item, Kind, Node, Primitive, ancestry, dtypes
from sporeling.primitives.control import If, While
from sporeling.runtime.cpu import control, elementwise, indexing, products, running, stencils
from sporeling.runtime.cpu.roots import Uses
from sporeling.runtime.cpu.schedule import Schedule, constant_view
from sporeling.runtime.cpu.views import IOTA, Order, View

_EARLY_SIZE = 4096


def _reshape(schedule: Schedule, node: Node, x: View) -> View:
    view = x.reshaped(node.shape) or schedule.relaid(x).reshaped(node.shape)
    assert view is not None
    return view


def _concat(schedule: Schedule, node: Node) -> View:
    assert isinstance(node.prim, p.Concat)
    axis, start = node.prim.axis, 0
    widest = max(node.inputs, key=lambda part: part.shape[axis])
    order = schedule.order_for(widest) if widest.shape[axis] > 1 else None
    result = View.new(node.dtype, node.shape, order)
    for part in node.inputs:
        schedule.store(part, result.narrowed(axis, start, part.shape[axis]))
        start += part.shape[axis]
    return result


def _update_slice(schedule: Schedule, node: Node) -> View:
    assert isinstance(node.prim, p.UpdateSlice)
    base, part = node.inputs
    result = View.new(
        node.dtype, node.shape, schedule.order_for(max(part, base, key=lambda x: sum(n > 1 for n in x.shape)))
    )
    schedule.store(base, result)
    schedule.store(part, result.sliced(node.prim.spans), after=schedule.ready(result))
    return result


# Each takes the schedule, the node and a view of each operand.
_LOWERINGS: dict[type[Primitive], Callable[..., View]] = {
    Constant: lambda _, node: constant_view(node.prim.value),
    p.DimValue: lambda _, node: constant_view(node.prim.reference()),
    p.Iota: lambda _, node: View(IOTA, dtypes.int64, node.shape, (1,)),
    p.Reshape: _reshape,
    p.Transpose: lambda _, node, x: x.transposed(node.prim.perm),
    p.BroadcastTo: lambda _, node, x: x.broadcast(node.shape),
    p.Slice: lambda _, node, x: x.sliced(node.prim.spans),
    p.CheckIndex: indexing.check_index,
    p.Gather: indexing.gather,
    p.ScatterAdd: indexing.scatter,
    p.ScatterUpdate: indexing.scatter,
    p.CumSum: running.cumulative_sum,
    p.MatMul: products.matmul,
    p.Conv: products.conv,
    p.ConvTranspose: products.conv_transpose,
    p.ConvFilter: products.conv_filter,
    p.MaxPool: stencils.max_pool,
    p.MaxUnpool: stencils.max_unpool,
}
_ASSEMBLERS = {p.Concat: _concat, p.UpdateSlice: _update_slice}
_CONTROL = {p.Scan: control.scan, While: control.repeat, If: control.branch}


def supports(node: Node) -> bool:
    prim, kind = node.prim, type(node.prim)
    types = [*(node.type.items or [node.type]), *(x.type for x in node.inputs if not isinstance(prim, Item))]
    if any(x.dtype.family in ("complex", "opaque") for x in types):
        return False
    if kind in _CONTROL:
        is_recording = isinstance(prim, While) and prim.recorded
        return not is_recording and all(supports(x) for region in prim.regions for x in region.nodes)
    if prim.kind is Kind.ELEMENTWISE:
        return elementwise.supports(node)
    if prim.kind is Kind.CONTRACTION and not node.dtype.is_float:
        return False
    return kind in _LOWERINGS or kind in _ASSEMBLERS or kind in elementwise.COMBINERS or kind is Item


def _in_order(graph: Graph) -> list[Node]:
    """Program order, but index checks and small values that need only the inputs come first.

    A failed check then leaves the state untouched, and a learning rate or a folded batch norm is ready in time for the
    epilogue that wants it.
    """
    light = set(graph.inputs)
    for node in graph.nodes:
        is_light = node.prim.kind in (Kind.SOURCE, Kind.ELEMENTWISE, Kind.VIEW) or node.prim.may_fail
        is_light |= node.prim.kind is Kind.REDUCE and node.inputs[0].type.size <= _EARLY_SIZE
        if is_light and light.issuperset(node.inputs):
            light.add(node)
    checks = [x for x in graph.nodes if x in light and x.prim.may_fail]
    small = [x for x in graph.nodes if x in light and x.prim.kind is Kind.ELEMENTWISE and x.type.size <= _EARLY_SIZE]
    inputs = set(graph.inputs)
    return list(dict.fromkeys([*ancestry(checks, inputs), *ancestry(small, inputs), *graph.nodes]))


def _wanted_orders(graph: Graph, uses: Uses) -> Iterator[tuple[Node, Order]]:
    for node in [*graph.outputs, *(x.inputs[0] for x in graph.nodes if isinstance(x.prim, p.Reshape))]:
        if isinstance(node.prim, p.Transpose) and len(uses.users[node.inputs[0]]) == 1:
            yield node.inputs[0], node.prim.perm
        else:
            yield node, tuple(range(node.ndim))


def lower(schedule: Schedule, graph: Graph, arguments: Sequence[View]) -> list[View]:
    """Add a graph's kernels to the schedule, and say where its outputs are."""
    uses, views = Uses(graph), schedule.views
    schedule.contractible.update(uses.contractible)
    schedule.wanted_order.update(_wanted_orders(graph, uses))
    views.update(zip(graph.inputs, arguments, strict=True))
    for node in _in_order(graph):
        prim, kind = node.prim, type(node.prim)
        if node in uses.inlined:
            continue
        schedule.lowering = node
        if kind in _CONTROL:
            schedule.items[node] = _CONTROL[kind](schedule, node, [views[x] for x in node.inputs], lower)
        elif isinstance(prim, Item):
            views[node] = schedule.items[node.inputs[0]][prim.index]
        elif node.type.size == 0:
            views[node] = View.new(node.dtype, node.shape)
        elif kind in _LOWERINGS:
            views[node] = _LOWERINGS[kind](schedule, node, *[views[x] for x in node.inputs])
        elif kind in _ASSEMBLERS:
            views[node] = _ASSEMBLERS[kind](schedule, node)
        else:
            schedule.compute(node)
    return [views[output] for output in graph.outputs]
