"""Tensors given where an operator takes a size, an axis or another option."""

from __future__ import annotations

import inspect
from typing import Any

import numpy as np

from sporeling.tensor.tape import Body
from sporeling.tensor.tensor import Tensor

_TAKES_TENSORS = ("Tensor", "Operand", "Any")


def with_options_read(body: Body, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """The arguments, with Python values in place of tensors wherever the annotation does not ask for a tensor."""
    signature = inspect.signature(body)
    bound = signature.bind(*args, **kwargs)
    for name, value in bound.arguments.items():
        if not any(word in str(signature.parameters[name].annotation) for word in _TAKES_TENSORS):
            bound.arguments[name] = _read(value)
    return bound.args, bound.kwargs


def _read(value: Any) -> Any:
    if isinstance(value, Tensor | np.ndarray):
        return value.tolist()
    return type(value)(map(_read, value)) if type(value) in (tuple, list) else value
