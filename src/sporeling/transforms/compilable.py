"""The part of a Cell that GRAPH_MODE compiles."""

from __future__ import annotations

from typing import Any

from sporeling.context import GRAPH_MODE, settings
from sporeling.transforms.hookable import Hookable
from sporeling.transforms.jit import jit


def note_change(owner: object, name: str) -> None:
    """Tell compiled code that an attribute of a Cell, or its set of children or hooks, is about to change."""


class Compilable(Hookable):
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if settings.mode == GRAPH_MODE:
            return (vars(self).get("_compiled") or vars(self).setdefault("_compiled", jit(self._forward)))(*args)
        return self._forward(*args, **kwargs)
