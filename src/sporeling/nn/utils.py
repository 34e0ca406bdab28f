"""Helpers for building networks."""

from __future__ import annotations

import contextlib

__all__ = ["no_init_parameters"]


def no_init_parameters() -> contextlib.AbstractContextManager[None]:
    """A hint that the parameters made inside the block will be loaded. They are initialised all the same."""
    return contextlib.nullcontext()
