"""Calls whose backward pass is not the derived one: a `bprop` written by hand, and recomputation."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from sporeling import primitives as p
from sporeling.compiler.passes.expand import expand
from sporeling.ir import Graph, Item, Node, items
from sporeling.primitives.custom import Afresh, CustomGradient
from sporeling.tensor import Tensor, active, composite, node_of, tensor_of
from sporeling.transforms.differentiation import checked_gradients, distinct, intercept, interception_count
from sporeling.transforms.recording import Recording, record
from sporeling.transforms.trees import map_tensors, tensors_in, with_tensors

__all__ = ["recompute"]


@expand.rule(Item)
def drop_custom_gradients(node: Node) -> Node | None:
    """They matter only to differentiation, which is over."""
    match node:
        case Node(Item(index), [Node(CustomGradient(), operands)]):
            return operands[index]
    return None


def call_with_bprop(
    name: str,
    forward: Callable[..., Any],
    bprop: Callable[..., Any],
    args: Sequence[Any],
    kwargs: dict[str, Any],
    weights: Sequence[Tensor] = (),
) -> Any:
    """`forward(*args)`, whose arguments get their gradients from `bprop(*args, out, dout)`.

    `bprop` may also return a pair: those gradients, and a dict with those of some of the weights.
    """
    if not active.tape.differentiating:
        return forward(*args, **kwargs)
    saved = map_tensors(distinct, tuple(args))  # later writes to the arguments must not show
    targets = [*tensors_in(saved), *weights]
    value = forward(*args, **kwargs)
    outputs = tensors_in(value)

    def backward(outs: Sequence[Tensor], douts: Sequence[Tensor]) -> list[Tensor]:
        given = bprop(*saved, with_tensors(value, outs), with_tensors(value, douts), **kwargs)
        return checked_gradients(name, _by_target(name, given, saved, weights), targets)

    if active.tape.is_staging:
        count = len(outputs)
        recording, free, _ = record(lambda *xs: backward(xs[:count], xs[count:]), [x._type for x in outputs] * 2)
        return with_tensors(value, _with_gradient(recording, outputs, targets, free))
    outs = list(map(distinct, outputs))
    intercept(outs, targets, lambda douts: backward(outs, douts))
    return with_tensors(value, map(distinct, outs))


def _by_target(name: str, given: Any, args: Sequence[Any], weights: Sequence[Tensor]) -> list[Any]:
    by_weight: dict[Tensor, Tensor] = {}
    if isinstance(given, tuple) and len(given) == 2 and isinstance(given[1], dict):
        given, by_weight = given
    given = list(given) if isinstance(given, tuple | list) else [given]
    if len(given) == len(args):  # an entry for each argument, tensor or not
        pairs = [(part, arg) for part, arg in zip(given, args, strict=True) if tensors_in(arg)]
        given = [x for part, arg in pairs for x in ([part] if isinstance(arg, Tensor) else tensors_in(part))]
    if len(given) != len(tensors_in(args)):
        raise TypeError(f"For '{name}', one gradient is needed for each of {len(args)} inputs, but got {len(given)}.")
    if not {id(x) for x in by_weight} <= {id(x) for x in weights}:
        raise ValueError(f"For '{name}', the keys of the returned dict must be the Cell's own Parameters.")
    return [*given, *map(by_weight.get, weights)]


@composite
def _with_gradient(backward: Recording, outputs: list[Tensor], targets: list[Tensor], free: list[Tensor]) -> Any:
    node = CustomGradient(backward.graph, len(outputs))(*map(node_of, (*outputs, *targets, *free)))
    return list(map(tensor_of, items(node)))


def recompute(
    block: Callable[..., Any],
    *args: Any,
    use_reentrant: bool = True,
    output_recompute: bool = False,
    early_stop: bool = True,
    context_fn: None = None,
    **kwargs: Any,
) -> Any:
    """`block(*args, **kwargs)`, whose inner values are not kept for the backward pass but computed again in it.

    The graph is run again, not the Python, so effects happen once and random numbers are the same. The three flags
    are hints, which change nothing here.
    """
    check_recompute_options(context_fn)
    tape = active.tape
    if not tape.differentiating:
        return block(*args, **kwargs)
    arguments = map_tensors(lambda x: Tensor._standing_for(node_of(x), tape), tensors_in((args, kwargs)))
    before, after = _landmarks(), tape.mark()
    value = block(*args, **kwargs)
    if _landmarks() != before:
        return value
    return with_tensors(value, _recomputed(tensors_in(value), arguments, after))


def check_recompute_options(context_fn: object) -> None:
    if context_fn is not None:
        raise ValueError("For 'recompute', 'context_fn' is not supported: the block's Python code runs only once.")


def _landmarks() -> tuple[int, int]:
    """Counts the nodes that a backward pass looks for, and would not find in a copy: hooks, and new weight values."""
    return interception_count(), sum(map(len, active.tape.pinned.values()))


@composite
def _recomputed(outputs: list[Tensor], arguments: list[Tensor], after: int) -> list[Tensor]:
    ends, entries = list(map(node_of, outputs)), set(map(node_of, arguments))
    forward = Graph.cut(ends, lambda x: x.serial <= after)
    if not all(node.type.is_static and not node.prim.has_effect for node in forward.nodes):
        return outputs

    def backward(*operands: Node) -> list[Node]:
        seeds, inputs = operands[len(ends) : 2 * len(ends)], operands[2 * len(ends) :]
        fresh = [Afresh()(x) if old in entries else x for x, old in zip(inputs, forward.inputs, strict=True)]
        found = p.gradients(forward.inline(*fresh), seeds, inputs)
        return [part or p.zeros(x.type) for x, part in zip(inputs, found, strict=True)]

    graph = Graph.trace(backward, [x.type for x in (*ends, *ends, *forward.inputs)], "recompute")
    return list(map(tensor_of, items(CustomGradient(graph, len(ends))(*ends, *forward.inputs, *forward.inputs))))
