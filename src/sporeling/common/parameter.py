"""Parameters, and tuples of them."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Self

from sporeling.common.initializer import Init, initializer
from sporeling.tensor import Parameter
from sporeling.tensor.parameter import UNNAMED
from sporeling.transforms.compilable import note_change

__all__ = ["Parameter", "ParameterTuple"]

Parameter._initializer, Parameter._note_change = initializer, note_change


class ParameterTuple(tuple[Parameter, ...]):
    """Parameters with distinct names. As an attribute of a Cell, they are that Cell's parameters."""

    def __new__(cls, iterable: Iterable[Parameter] = ()) -> Self:
        self = super().__new__(cls, iterable)
        named: dict[str, Parameter] = {}
        for parameter in self:
            if not isinstance(parameter, Parameter):
                raise TypeError(
                    f"For 'ParameterTuple', each item must be a Parameter, but got {type(parameter).__name__}."
                )
            if parameter.name != UNNAMED and named.setdefault(parameter.name, parameter) is not parameter:
                raise ValueError(
                    f"For 'ParameterTuple', two parameters have the name '{parameter.name}'. "
                    "Tell them apart with Cell.update_parameters_name(prefix)."
                )
        return self

    def clone(self, prefix: str, init: Init = "same") -> ParameterTuple:
        """New parameters of the same types, named `prefix.name`."""
        clones = [parameter.clone(init) for parameter in self]
        for index, clone in enumerate(clones):
            clone.name = f"{prefix}.{f'{UNNAMED}${index + 1}' if clone.name == UNNAMED else clone.name}"
        return ParameterTuple(clones)
