"""How an operator is defined: a pure function on tensors, over primitives and other composites."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import numpy as np

from sporeling.ir import Node, Origin, UnknownValue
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
        except (UnknownValue, AttributeError) as error:
            return active.tape.apply(body, *mended(body, args, kwargs, error))  # type: ignore[no-any-return]

    return call


def mended(body: Body, args: tuple[Any, ...], kwargs: dict[str, Any], error: Exception) -> tuple[Any, dict[str, Any]]:
    """After a call has failed, hold its arguments against the annotations, which costs a good call nothing.

    Tensors that came for sizes, axes and other options are read. What should be a tensor and is not is refused.
    """
    signature = inspect.signature(body)
    bound, options = signature.bind(*args, **kwargs), {}
    for name, value in bound.arguments.items():
        parameter = signature.parameters[name]
        wanted = str(parameter.annotation)
        is_single = wanted == "Tensor" and parameter.kind is not parameter.VAR_POSITIONAL
        if is_single and isinstance(error, AttributeError) and not isinstance(value, Tensor | np.ndarray):
            problem = f"For '{body.__name__.strip('_')}', '{name}' must be a Tensor, but got {type(value).__name__}."
            raise Origin.here().locate(TypeError(problem)) from None
        if _has_tensor(value) and not any(word in wanted for word in ("Tensor", "Operand", "Any")):
            options[name] = _read(value)
    if not options or not isinstance(error, UnknownValue):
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
