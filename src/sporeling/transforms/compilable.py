"""The part of a Cell that GRAPH_MODE compiles."""

from __future__ import annotations

from typing import Any

from sporeling.transforms.hookable import Hookable


def note_change(owner: object, name: str) -> None:
    """Tell compiled code that an attribute of a Cell, or its set of children or hooks, is about to change."""


class Compilable(Hookable):
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._forward(*args, **kwargs)
