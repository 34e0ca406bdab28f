"""How an operator is defined: a pure function on tensors, over primitives and other composites."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import numpy as np

from sporeling.ir import Node, UnknownValue
from sporeling.tensor.tape import Body, active
from sporeling.tensor.tensor import Tensor

_P = ParamSpec("_P")
_R = TypeVar("_R")


def composite(body: Callable[_P, _R]) -> Callable[_P, _R]:
    """Record calls of `body` as one step.

    The body sees symbolic tensors, and in PyNative mode runs only the first time that a call recurs. So it must be
    pure: it reads no values, assigns to no tensor and uses only its arguments (tensors, hashable options, and tuples
    and lists of those). It returns a tensor, or nested tuples and lists of them.
    """

    @functools.wraps(body)
    def call(*args: _P.args, **kwargs: _P.kwargs) -> _R:
        try:
            return active.tape.apply(body, args, kwargs)  # type: ignore[no-any-return]
        except UnknownValue as error:
            return active.tape.apply(body, *with_options_read(body, args, kwargs, error))  # type: ignore[no-any-return]

    return call


def with_options_read(
    body: Body, args: tuple[Any, ...], kwargs: dict[str, Any], error: UnknownValue
) -> tuple[Any, dict[str, Any]]:
    """A size or an axis may come as a tensor: read those whose annotation asks for none, or else raise `error`."""
    signature = inspect.signature(body)
    bound = signature.bind(*args, **kwargs)
    options = {
        name: _read(value)
        for name, value in bound.arguments.items()
        if not any(word in str(signature.parameters[name].annotation) for word in ("Tensor", "Operand", "Any"))
        if _has_tensor(value)
    }
    if not options:
        raise error
    bound.arguments.update(options)
    return bound.args, bound.kwargs


def _has_tensor(value: Any) -> bool:
    return any(map(_has_tensor, value)) if type(value) in (tuple, list) else isinstance(value, Tensor | np.ndarray)


def _read(value: Any) -> Any:
    if isinstance(value, Tensor | np.ndarray):
        return value.tolist()
    return type(value)(map(_read, value)) if type(value) in (tuple, list) else value


def node_of(tensor: Tensor) -> Node:
    """Inside a composite: the IR value of a tensor."""
    if not isinstance(tensor, Tensor):
        raise TypeError(f"The operand must be a Tensor, but got {type(tensor).__name__}.")
    return active.tape.node_of(tensor)


def tensor_of(node: Node) -> Tensor:
    """Inside a composite: an IR value as a tensor."""
    return Tensor._standing_for(node, active.tape)


def build(function: Callable[..., Node], *operands: Tensor, **options: Any) -> Tensor:
    """Inside a composite: apply a primitive, or a function on nodes, to tensors."""
    return tensor_of(function(*map(node_of, operands), **options))
