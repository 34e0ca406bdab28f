"""Tensors in nested tuples, lists and dicts."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from sporeling.tensor import Tensor


def tensors_in(tree: Any) -> list[Tensor]:
    if isinstance(tree, Tensor):
        return [tree]
    if isinstance(tree, dict):
        tree = list(tree.values())
    return [x for item in tree for x in tensors_in(item)] if isinstance(tree, tuple | list) else []


def map_tensors(function: Callable[[Tensor], Any], tree: Any) -> Any:
    """The tree with `function` applied to each tensor. Other leaves stay."""
    if isinstance(tree, Tensor):
        return function(tree)
    if isinstance(tree, dict):
        return {key: map_tensors(function, item) for key, item in tree.items()}
    if not isinstance(tree, tuple | list):
        return tree
    items = [map_tensors(function, item) for item in tree]
    if hasattr(tree, "_fields"):
        return type(tree)(*items)
    return items if isinstance(tree, list) else tuple(items)


def with_tensors(tree: Any, values: Iterable[Any]) -> Any:
    """The tree with the next of `values` in place of each tensor."""
    remaining = iter(values)
    return map_tensors(lambda _: next(remaining), tree)
