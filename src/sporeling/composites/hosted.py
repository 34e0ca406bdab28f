"""Calling a NumPy function from inside a composite."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from sporeling.ir import Abstract, DType, Node, Shape, items
from sporeling.primitives.library import HostFunction
from sporeling.tensor import Tensor, build, node_of, tensor_of


def on_host(
    function: Callable[..., Any], operands: Sequence[Tensor], shape: Shape, dtype: DType, *settings: Any
) -> Tensor:
    """`function(*arrays, *settings)`, which must be pure and give that shape."""
    return build(HostFunction(function, Abstract(shape, dtype), settings), *operands)


def several_on_host(
    function: Callable[..., Any], operands: Sequence[Tensor], types: Sequence[tuple[Shape, DType]], *settings: Any
) -> tuple[Tensor, ...]:
    """The same, for a function with several results."""
    result = Abstract.tuple_of(Abstract(*type) for type in types)
    return tensors_of(HostFunction(function, result, settings)(*map(node_of, operands)))


def tensors_of(results: Node) -> tuple[Tensor, ...]:
    return tuple(map(tensor_of, items(results)))
