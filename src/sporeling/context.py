"""Settings that hold for the whole process."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

__all__ = ["GRAPH_MODE", "PYNATIVE_MODE", "get_context", "set_context"]

GRAPH_MODE, PYNATIVE_MODE = 0, 1


@dataclass
class Settings:
    mode: int = PYNATIVE_MODE
    device_target: str = "CPU"


settings = Settings()


def set_context(*, mode: int | None = None, device_target: str = "CPU") -> None:
    settings.mode = settings.mode if mode is None else mode
    settings.device_target = device_target


def get_context(key: str) -> Any:
    return getattr(settings, key)
