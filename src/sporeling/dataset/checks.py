"""Argument checks. `owner` is the object being built, or the name of the function."""

import enum
import math
import numbers
from collections.abc import Collection
from typing import Any, TypeVar

T = TypeVar("T")


def _subject(owner: object, name: str) -> str:
    return f"For '{owner if isinstance(owner, str) else type(owner).__name__}', '{name}'"


def require(condition: object, owner: object, name: str, wanted: str, value: object) -> None:
    if not condition:
        raise ValueError(f"{_subject(owner, name)} must be {wanted}, but got {value!r:.80}.")


def instance(owner: object, name: str, value: T, *kinds: type) -> T:
    if not isinstance(value, kinds) or (isinstance(value, bool) and bool not in kinds):
        wanted = " or ".join(kind.__name__ for kind in kinds)
        raise TypeError(f"{_subject(owner, name)} must be of type {wanted}, but got {value!r:.80}.")
    return value


def number(owner: object, name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> float:
    instance(owner, name, value, numbers.Real)
    require(low <= value <= high, owner, name, f"at least {low}" if high == math.inf else f"in [{low}, {high}]", value)
    return float(value)


def positive(owner: object, name: str, value: Any) -> float:
    require(number(owner, name, value) > 0, owner, name, "positive", value)
    return float(value)


def integer(owner: object, name: str, value: Any, low: float = 0, high: float = math.inf) -> int:
    number(owner, name, instance(owner, name, value, numbers.Integral), low, high)
    return int(value)


def interval(
    owner: object, name: str, value: Any, low: float = -math.inf, high: float = math.inf
) -> tuple[float, float]:
    require(len(instance(owner, name, value, tuple, list)) == 2, owner, name, "a pair (min, max)", value)
    least, most = (number(owner, name, bound, low, high) for bound in value)
    require(least <= most, owner, name, "in the order (min, max)", value)
    return least, most


def pair(owner: object, name: str, value: Any, low: int = 1) -> tuple[int, int]:
    """Two integers, or one that stands for both."""
    values = value if isinstance(value, tuple | list) else (value, value)
    require(len(values) == 2, owner, name, "one integer or two", value)
    return integer(owner, name, values[0], low), integer(owner, name, values[1], low)


def choice(owner: object, name: str, value: T, allowed: Collection[Any]) -> T:
    if isinstance(first := next(iter(allowed)), enum.Enum):
        instance(owner, name, value, type(first))
    require(value in allowed, owner, name, f"one of {list(allowed)}", value)
    return value


def function(owner: object, name: str, value: T) -> T:
    if not callable(value):
        raise TypeError(f"{_subject(owner, name)} must be callable, but got {value!r:.80}.")
    return value


def names(owner: object, name: str, value: Any) -> list[str]:
    """Column names: a list, one string, or None for an empty list."""
    if value is None:
        return []
    listed = [value] if isinstance(value, str) else list(instance(owner, name, value, list, tuple))
    for item in listed:
        instance(owner, name, item, str)
    require(listed and all(listed) and len(set(listed)) == len(listed), owner, name, "distinct, non-empty names", value)
    return listed
