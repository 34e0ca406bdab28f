"""What PyNative mode remembers: each sequence of calls that it has seen, with the nodes that they made."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np

from sporeling.ir import Node, ancestry
from sporeling.ir.node import next_serial
from sporeling.tensor import Buffer, Scalar, Tensor
from sporeling.tensor.staging import Staging
from sporeling.tensor.tape import Body, Tape


class Step:
    """A place in the trie. A call's key leads from it to the next one."""

    __slots__ = ("checks", "following", "is_plain", "mark", "plans", "result", "size")

    def __init__(self, result: Any = None, after: int = -1) -> None:
        self.result = result  # a node, or nested tuples and lists of them
        nodes = ancestry(leaves(result), after=after)
        self.size = len(nodes)
        self.checks = [node for node in nodes if node.prim.may_fail]
        self.is_plain = type(result) is Node and result.type.is_static and not self.checks
        self.following: dict[Hashable, Step] = {}
        self.plans: dict[Hashable, Any] = {}
        self.mark = next_serial()


def leaves(result: Any) -> Iterator[Node]:
    if isinstance(result, Node):
        yield result
    elif isinstance(result, tuple | list):
        for item in result:
            yield from leaves(item)


def freeze(value: Any, tape: Tape) -> Any:
    """An argument as a key. Values that Python calls equal, like 1, 1.0 and True, or 0.0 and -0.0, stay apart."""
    kind = type(value)
    if kind is int or kind is str or value is None:
        return value
    if isinstance(value, Tensor):
        return (Scalar, tape.node_of(value)) if value.is_weak else tape.node_of(value)
    if kind is float:
        return float, value.hex()
    if kind is bool or kind is complex:
        return kind, value
    if isinstance(value, tuple | list) and not hasattr(value, "_fields"):
        return list if kind is list else tuple, *[freeze(item, tape) for item in value]
    if kind is slice:
        return slice, freeze(value.start, tape), freeze(value.stop, tape), freeze(value.step, tape)
    if isinstance(value, np.generic):
        return freeze(value.item(), tape)
    return freeze(Tensor(value), tape) if isinstance(value, np.ndarray) else value


def _thaw(key: Any, tape: Tape) -> Any:
    if type(key) is Node:
        return Tensor._standing_for(key, tape)
    if type(key) is not tuple:
        return key
    kind, *parts = key
    if kind is Scalar:
        return Scalar._standing_for(parts[0], tape)
    if kind is bool or kind is complex or kind is float:
        return float.fromhex(parts[0]) if kind is float else parts[0]
    items = [_thaw(part, tape) for part in parts]
    return slice(*items) if kind is slice else kind(items)


def learn(body: Body, key: tuple[Any, ...], keywords: tuple[str, ...], after: int) -> Step:
    """Run a composite on the symbolic form of its frozen arguments."""
    with Staging() as staging:
        values = [_thaw(part, staging) for part in key]
        count = len(values) - len(keywords)
        result = staging.apply(body, tuple(values[:count]), dict(zip(keywords, values[count:], strict=True)))
    assert not staging.captures, f"{body.__name__} used a tensor that is not among its arguments"
    return Step(_nodes_of(result), after)


def _nodes_of(result: Any) -> Any:
    if isinstance(result, Tensor):
        return result._node
    return type(result)(map(_nodes_of, result)) if type(result) in (tuple, list) else result


def numbers_in(key: Any) -> list[Hashable]:
    """Those in a frozen argument that `with_scalars` would replace."""
    if type(key) is tuple:
        return [key] if key[0] is float else [number for part in key[1:] for number in numbers_in(part)]
    return [key] if type(key) is int and -(2**63) <= key < 2**63 else []


def with_scalars(value: Any) -> Any:
    """The value with its Python numbers as tensors, which makes them arguments of the recording."""
    value = value.item() if isinstance(value, np.generic) else value
    if type(value) is float or (type(value) is int and -(2**63) <= value < 2**63):
        return Scalar._holding(Buffer.copy_of(np.asarray(value)))
    if type(value) is slice:
        return slice(*map(with_scalars, (value.start, value.stop, value.step)))
    if isinstance(value, tuple | list) and not hasattr(value, "_fields"):
        return (list if type(value) is list else tuple)(map(with_scalars, value))
    return value
