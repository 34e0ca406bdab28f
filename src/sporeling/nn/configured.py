"""Cells that declare their settings, in place of writing an `__init__` that stores them."""

from __future__ import annotations

import functools
import inspect
import numbers
from collections.abc import Callable
from typing import Any, dataclass_transform

from sporeling.composites.neural.classification import REDUCTIONS
from sporeling.ir import DType
from sporeling.nn.cell import Cell

Count = int
Fraction = float
Positive = float
NotNegative = float
Reduction = str

# By annotation: the type of a setting, and what its value must be.
_RULES: dict[str, tuple[type, str, Callable[[Any], bool]]] = {
    "Count": (numbers.Integral, "a positive int", lambda n: n > 0),
    "Fraction": (numbers.Real, "a number in [0, 1]", lambda x: 0 <= x <= 1),
    "Positive": (numbers.Real, "a positive number", lambda x: x > 0),
    "NotNegative": (numbers.Real, "a number that is not negative", lambda x: x >= 0),
    "Reduction": (object, f"one of {list(REDUCTIONS)}", REDUCTIONS.__contains__),
    "int": (numbers.Integral, "an int", lambda _: True),
    "float": (numbers.Real, "a number", lambda _: True),
    "bool": (bool, "a bool", lambda _: True),
    "str": (str, "a str", lambda _: True),
    "DType": (DType, "a dtype", lambda _: True),
}


def check(owner: str, annotation: str, /, **settings: Any) -> None:
    """Raise TypeError or ValueError unless each setting is what `annotation` promises."""
    kind, needs, holds = _RULES[annotation]
    for name, value in settings.items():
        has_type = isinstance(value, kind) and (kind is bool or not isinstance(value, bool))
        if not (has_type and holds(value)):
            raise (ValueError if has_type else TypeError)(
                f"For '{owner}', '{name}' must be {needs}, but got {value!r}."
            )


def _declared(cls: type) -> inspect.Signature:
    ours = [
        base
        for base in reversed(cls.__mro__)
        if issubclass(base, Configured) and base.__module__.startswith("sporeling.")
    ]
    fields = {
        name: (base, kind)
        for base in ours
        for name, kind in inspect.get_annotations(base).items()
        if "ClassVar" not in kind
    }
    style, empty = inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.empty
    return inspect.Signature(
        [
            inspect.Parameter(name, style, default=vars(base).get(name, empty), annotation=kind)
            for name, (base, kind) in fields.items()
        ]
    )


_signature: Callable[[type], inspect.Signature] = functools.cache(_declared)


class _Signature:
    def __get__(self, instance: object, cls: type[Any]) -> inspect.Signature | None:
        return _signature(cls) if instance is None and cls.__init__ is Configured.__init__ else None


@dataclass_transform(eq_default=False)
class Configured(Cell):
    """As in a dataclass, annotated class attributes are the arguments. They are checked and stored.

    Real dataclasses would add a tenth of a second to the import.
    """

    __signature__ = _Signature()

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()
        signature = _signature(type(self))
        try:
            settings = signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"For '{self.cls_name}', the arguments do not fit: {error}.") from None
        settings.apply_defaults()
        for name, value in settings.arguments.items():
            if (annotation := signature.parameters[name].annotation) in _RULES:
                check(self.cls_name, annotation, **{name: value})
            # A Parameter that only gives an initial value must not become one of this cell's.
            setattr(self, name, value.value() if name.endswith("_init") and hasattr(value, "set_data") else value)
        self._build_layer()

    def _build_layer(self) -> None:
        """Make the parameters and children."""

    def _layer_settings(self) -> dict[str, Any]:
        return {name: vars(self).get(name) for name in _signature(type(self)).parameters}

    def extend_repr(self) -> str:
        shown = {name: x for name, x in self._layer_settings().items() if isinstance(x, numbers.Real | str | tuple)}
        return ", ".join(f"{name}={x}" for name, x in shown.items() if not name.endswith("_init"))
