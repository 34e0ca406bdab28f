"""Staging a function whose recursion ends on a tensor."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from sporeling.compiler.frontend.arguments import Call
from sporeling.compiler.frontend.numbers import Number, dtype_of, number_node
from sporeling.compiler.frontend.regions import UNCHANGED, Region
from sporeling.compiler.frontend.tracer import BY_VALUE, Recursion, Restage, Tracer
from sporeling.ir import Abstract, Node, Origin, items, originating, placeholder
from sporeling.primitives import control
from sporeling.primitives.control_recursion import Recur, Recursive
from sporeling.tensor import Tensor

_EVERY = range(2**62)  # each number among the arguments may change from call to call


@dataclass
class _Open:
    key: Hashable
    free: Sequence[Node] = ()  # what the body uses besides its arguments, which each call passes on


class _Values(Call):
    """Arguments or results, in which numbers count as tensors."""

    __slots__ = ()

    def __init__(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        super().__init__(args, kwargs, _EVERY)

    def _key(self, value: Any) -> Any:
        key = super()._key(value)
        return value.kind if type(value) is Number else key

    def nodes(self, tracer: Tracer) -> list[Node]:
        return [number_node(x, dtype) if (dtype := dtype_of(x)) else tracer.node_of(x) for x in self.leaves]

    def standing_for(self, nodes: Sequence[Node], tracer: Tracer) -> Any:
        return self.rebuilt(lambda k: (Number if dtype_of(self.leaves[k]) else Tensor)._standing_for(nodes[k], tracer))


def recursive(tracer: Tracer, function: Callable[..., Any], known: Recursion) -> Callable[..., Any]:
    """`function`, staged once as a graph that calls itself. It must have no effects, or its site retreats."""

    def call(*args: Any, **kwargs: Any) -> Any:
        bound = inspect.signature(function).bind(*args, **kwargs)
        bound.apply_defaults()
        given = _Values(bound.args, bound.kwargs)
        operands, key = given.nodes(tracer), (function, given.key)
        with originating(Origin.here()):
            if not tracer.recursions:
                return _stage(tracer, function, known, given, operands, _Open(key))
            if (outer := tracer.recursions[-1]).key != key:
                tracer.leave_regions()
            if known.result is None:
                if (region := tracer.regions[-1]).arm is None:
                    tracer.leave_regions()
                known.recursing[region.site] = bool(region.arm)  # and so on, until only a base case is left
                tracer.fail(Restage())
            node = Recur(Abstract.tuple_of(x.type for x in known.nodes))(*operands, *outer.free)
            return known.result.standing_for(items(node), tracer)[0][0]

    return call


def _stage(
    tracer: Tracer, function: Callable[..., Any], known: Recursion, given: _Values, operands: list[Node], frame: _Open
) -> Any:
    region = Region(tracer, known.site, BY_VALUE, [function, *given.objects])
    tracer.recursions.append(frame)
    tracer.skipped_arms = known.recursing if known.result is None else {}
    for _ in range(2):  # the first pass finds what is free
        inputs = [placeholder(x.type) for x in operands]
        args, kwargs = given.standing_for(inputs, tracer)
        result = _Values((function(*args, **kwargs),), {})
        outputs = result.nodes(tracer)
        if known.result is None:
            known.result, known.nodes = result, outputs
            tracer.fail(Restage())
        passed = _Values(args, kwargs)
        is_pure = region.undo() == UNCHANGED and passed.key == given.key and passed.nodes(tracer) == inputs
        if not is_pure or result.objects or result.key != known.result.key:
            region.give_up()
        frame.free = [x for x in control.free_nodes(outputs, region.after) if x not in inputs]
    tracer.recursions.pop()
    region.close()
    body = control.closed([*inputs, *frame.free], outputs, getattr(function, "__name__", "recursive"))
    value = result.standing_for(items(Recursive(body)(*operands, *frame.free)), tracer)[0][0]
    for tensor in _Values((value,), {}).leaves:  # a base case may return its argument
        tracer.relate([tensor, *(x for x in given.leaves if isinstance(x, Tensor))], {known.site: BY_VALUE})
    return value
