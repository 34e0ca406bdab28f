"""Compile a function."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

__all__ = ["jit"]


def jit(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    return jit if function is None else function


def compiled_like(model: object, key: Any, function: Callable[..., Any]) -> Callable[..., Any]:
    return function
