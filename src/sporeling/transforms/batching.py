"""Turns the graph of one example into that of a batch. A batched value has the batch as its first axis."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from sporeling import primitives as p
from sporeling.ir import Dim, Graph, Item, Kind, Node, Primitive, dtypes, items, originating
from sporeling.transforms.recording import closed


class Lane(NamedTuple):
    """A value, and whether it is one for each example or one for all."""

    node: Node
    is_batched: bool


def batch(graph: Graph, operands: Sequence[Lane], size: Dim) -> list[Lane]:
    """Apply `graph` to `size` examples at once."""
    if size == 0 or not all(node.type.is_static for node in graph.nodes):
        return _one_at_a_time(graph, operands, size)
    values: dict[Node, Any] = dict(zip(graph.inputs, operands, strict=True))  # a list of lanes for a tuple
    for node in graph.nodes:
        lanes = [values[x] for x in node.inputs]
        with originating(node.origin):
            if isinstance(node.prim, Item):
                results = [lanes[0][node.prim.index]]
            elif not any(lane.is_batched for lane in lanes):
                results = [Lane(x, False) for x in _results(node.prim(*(lane.node for lane in lanes)))]
            elif rule := _RULES.get(type(node.prim)) or _RULES.get(node.prim.kind):
                result = rule(node, size, *lanes)
                results = [Lane(x, True) for x in (result if isinstance(result, list) else [result])]
            else:
                alone = Graph.trace(lambda *xs, node=node: _results(node.prim(*xs)), [x.type for x in node.inputs])
                results = _one_at_a_time(alone, lanes, size)
        values[node] = results if node.dtype is dtypes.TUPLE else results[0]
    return [values[output] for output in graph.outputs]


def _results(node: Node) -> list[Node]:
    return items(node) if node.dtype is dtypes.TUPLE else [node]


def _one_at_a_time(graph: Graph, operands: Sequence[Lane], size: Dim) -> list[Lane]:
    """A loop over the examples, which is right for anything: a branch, a loop, a call of NumPy."""
    order = sorted(range(len(operands)), key=lambda k: not operands[k].is_batched)
    body = closed(Graph([graph.inputs[k] for k in order], graph.outputs, "example"))
    loop = p.Scan(body, size, 0, sum(lane.is_batched for lane in operands))
    return [Lane(x, True) for x in items(loop(*(operands[k].node for k in order)))]


def spread(lane: Lane, size: Dim) -> Node:
    """The value with a batch axis, whether it had one or not."""
    return lane.node if lane.is_batched else p.broadcast_to(lane.node, (size, *lane.node.shape))


def move_axis(x: Node, source: int, destination: int) -> Node:
    order = [k for k in range(x.ndim) if k != source]
    order.insert(destination, source)
    return p.transpose(x, order)


def _aligned(lane: Lane, ndim: int) -> Node:
    """Ready to broadcast against examples of `ndim` dimensions."""
    x = lane.node
    return p.reshape(x, (x.shape[0], *[1] * (ndim + 1 - x.ndim), *x.shape[1:])) if lane.is_batched else x


def _merged(x: Node, axis: int) -> Node:
    """The batch folded into an example's `axis`, as its outer part."""
    x = move_axis(x, 0, axis)
    return p.reshape(x, (*x.shape[:axis], x.shape[axis] * x.shape[axis + 1], *x.shape[axis + 2 :]))


def _unmerged(x: Node, axis: int, example: Node, size: Dim) -> Node:
    return move_axis(p.reshape(x, (*example.shape[:axis], size, *example.shape[axis:])), axis, 0)


def _changed(prim: Primitive, **options: Any) -> Primitive:
    return dataclasses.replace(prim, **options)


_Rule = Callable[..., Node | list[Node]]
_RULES: dict[type[Primitive] | Kind, _Rule] = {}


def _rule(*roots: type[Primitive] | Kind) -> Callable[[_Rule], _Rule]:
    def register(rule: _Rule) -> _Rule:
        _RULES.update(dict.fromkeys(roots, rule))
        return rule

    return register


@_rule(Kind.ELEMENTWISE, p.CheckIndex, p.MatMul)
def _broadcasting(node: Node, size: Dim, *lanes: Lane) -> Node:
    return node.prim(*(_aligned(lane, node.ndim) for lane in lanes))


@_rule(p.BroadcastTo)
def _broadcast(node: Node, size: Dim, x: Lane) -> Node:
    return p.broadcast_to(_aligned(x, node.ndim), (size, *node.shape))


@_rule(p.Reshape, p.Transpose, p.Slice, Kind.ASSEMBLE, Kind.REDUCE, p.CumSum, p.ArgSort, p.Softmax, p.LogSoftmax)
def _along_later_axes(node: Node, size: Dim, *lanes: Lane) -> Node:
    """The same primitive, with options that leave a new first axis alone."""
    shifts: dict[str, Callable[[Any], Any]] = {
        "axis": lambda axis: axis + 1,
        "axes": lambda axes: tuple(axis + 1 for axis in axes),
        "perm": lambda perm: (0, *(axis + 1 for axis in perm)),
        "shape": lambda shape: (size, *shape),
        "spans": lambda spans: ((0, size, 1), *spans),
    }
    prim = _changed(node.prim, **{name: shifts[name](x) for name, x in node.prim.options.items()})
    return prim(*(spread(lane, size) for lane in lanes))


@_rule(Kind.COMPOSITE)
def _expanded(node: Node, size: Dim, *lanes: Lane) -> Node:
    whole = node.prim
    assert isinstance(whole, p.Whole)
    graph = Graph.trace(lambda *operands: [whole.expand(*operands)], [x.type for x in node.inputs])
    return spread(batch(graph, lanes, size)[0], size)


@_rule(p.Gather, p.ScatterAdd, p.ScatterUpdate)
def _indexing(node: Node, size: Dim, x: Lane, indices: Lane, *updates: Lane) -> Node:
    axis, values = node.prim.options["axis"], [spread(lane, size) for lane in updates]
    if not indices.is_batched:
        return _changed(node.prim, axis=axis + 1)(spread(x, size), indices.node, *values)
    if not x.is_batched and not updates:
        return move_axis(node.prim(x.node, indices.node), axis, 0)
    # The examples lie end to end along the indexed axis, and each one's indices move to its own part.
    length, index = node.inputs[0].shape[axis], indices.node
    inside = p.Minimum()(p.Maximum()(index, index.like(0)), index.like(length - 1))
    index = inside + _aligned(Lane(p.Iota(size)() * length, True), index.ndim - 1)
    result = node.prim(_merged(spread(x, size), axis), index, *(move_axis(value, 0, axis) for value in values))
    return _unmerged(result, axis, node, size)


@_rule(Kind.WINDOW)
def _among_images(node: Node, size: Dim, *lanes: Lane) -> Node:
    return _unmerged(node.prim(*(_merged(spread(lane, size), 0) for lane in lanes)), 0, node, size)


@_rule(p.Conv, p.ConvTranspose, p.ConvFilter)
def _convolution(node: Node, size: Dim, first: Lane, second: Lane) -> Node:
    gives_filters = isinstance(node.prim, p.ConvFilter)
    if not gives_filters and not second.is_batched:
        return _unmerged(node.prim(_merged(first.node, 0), second.node), 0, node, size)
    # Each example has its own filters, and so becomes its own groups.
    prim = _changed(node.prim, groups=node.prim.options["groups"] * size)
    result = prim(_merged(spread(first, size), 1), _merged(spread(second, size), 1 if gives_filters else 0))
    return _unmerged(result, 0 if gives_filters else 1, node, size)


@_rule(p.Scan)
def _scan(node: Node, size: Dim, *lanes: Lane) -> list[Node]:
    """One loop, whose every step takes the whole batch."""
    loop = node.prim
    assert isinstance(loop, p.Scan)
    states, sequences, invariants = loop.split(lanes)
    operands = [spread(lane, size) for lane in states]
    operands += [move_axis(x, 0, 1) if is_batched else x for x, is_batched in sequences] + [x for x, _ in invariants]
    flags = [True] * len(states) + [lane.is_batched for lane in sequences + invariants]
    types = [
        x.type.with_shape((size, *x.shape)) if flag else x.type for x, flag in zip(loop.body.inputs, flags, strict=True)
    ]

    def step(*inputs: Node) -> list[Node]:
        return [spread(lane, size) for lane in batch(loop.body, list(map(Lane, inputs, flags)), size)]

    results = items(loop.with_regions([Graph.trace(step, types, loop.body.name)])(*operands))
    return results[: len(states)] + [move_axis(x, 1, 0) for x in results[len(states) :]]
