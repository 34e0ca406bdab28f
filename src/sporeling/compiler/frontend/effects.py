"""Effects of a running graph on the world, such as printing."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any

_withheld: ContextVar[list[Callable[[], object]] | None] = ContextVar("withheld", default=None)


@contextlib.contextmanager
def withheld() -> Iterator[list[Callable[[], object]]]:
    """Collect the effects in place of performing them, for a run that may turn out not to count."""
    token = _withheld.set(pending := list[Callable[[], object]]())
    try:
        yield pending
    finally:
        _withheld.reset(token)


def perform(action: Callable[..., object], *args: Any) -> None:
    if (pending := _withheld.get()) is None:
        action(*args)
    else:
        pending.append(functools.partial(action, *args))
