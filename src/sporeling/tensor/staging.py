"""Running Python on symbolic tensors, to get a graph."""

from __future__ import annotations

import functools
import inspect
from dataclasses import dataclass
from typing import Any, Self

from sporeling.ir import Graph, Interpreter, Node, Origin, UnknownValue, ancestry, originating, placeholder
from sporeling.ir.node import Input, next_serial
from sporeling.tensor.buffer import Buffer
from sporeling.tensor.tape import Body, Tape, active
from sporeling.tensor.tensor import Tensor

USER_ERRORS = (TypeError, ValueError, IndexError)


@functools.cache
def _operand_names(body: Body) -> tuple[list[str], set[str]]:
    parameters = inspect.signature(body).parameters.values()
    positional = [x.name for x in parameters if x.kind not in (x.KEYWORD_ONLY, x.VAR_KEYWORD)]
    return positional, {x.name for x in parameters if "Operand" in str(x.annotation)}


def operand_flags(body: Body, count: int, keywords: tuple[str, ...]) -> list[bool]:
    """For `count` positional arguments and then the keywords: may a number there be a Scalar?"""
    positional, operands = _operand_names(body)
    return [name in operands for name in (*(positional[min(k, len(positional) - 1)] for k in range(count)), *keywords)]


@dataclass
class Capture:
    """A tensor from outside. It becomes an input of the graph and, if its node has changed, an output too."""

    tensor: Tensor
    input: Node
    node: Node


class Staging(Tape):
    """The tape inside its `with` block. Nothing is computed, and tensors from outside are left untouched."""

    is_staging = True

    def __init__(self) -> None:
        super().__init__()
        self.captures: dict[int, Capture] = {}
        self._inside_composite = False

    def __enter__(self) -> Self:
        self._outer, active.tape = active.tape, self
        return self

    def __exit__(self, *_: object) -> None:
        active.tape = self._outer

    def apply(self, body: Body, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if self._inside_composite:
            return body(*args, **kwargs)
        origin = Origin.here()
        self._inside_composite = True
        try:
            with originating(origin):
                return self._renamed(body(*args, **kwargs))
        except USER_ERRORS as error:
            # Rules know shapes and the tape knows the source; joined here, no rule handles locations.
            raise origin.locate(error).with_traceback(None) from None
        finally:
            self._inside_composite = False

    def _renamed(self, result: Any) -> Any:
        """New tensors, as in PyNative mode, even where the body returned one of its arguments."""
        if isinstance(result, Tensor):
            return Tensor._standing_for(self.node_of(result), self)
        return type(result)(map(self._renamed, result)) if type(result) in (tuple, list) else result

    def node_of(self, tensor: Tensor) -> Node:
        return tensor._node if tensor._tape is self else self._capture(tensor).node

    def _capture(self, tensor: Tensor) -> Capture:
        if id(tensor) not in self.captures:
            input = placeholder(tensor._type, getattr(tensor, "name", ""))
            self.captures[id(tensor)] = Capture(tensor, input, input)
        return self.captures[id(tensor)]

    def read(self, tensor: Tensor) -> Buffer:
        node = self.node_of(tensor)
        if any(isinstance(x.prim, Input) or x.prim.has_effect or not x.type.is_static for x in ancestry([node])):
            raise Origin.here().locate(UnknownValue("The value of this tensor is not known until the graph runs."))
        return Buffer.copy_of(Interpreter(Graph([], [node]))()[0])

    def assign(self, target: Tensor, value: Tensor) -> None:
        node = self.node_of(value)
        if target._tape is self or (target._tape is None and target._buffer is None):  # ours, or being constructed
            target._node, target._tape, target._buffer = node, self, None
        else:
            self._capture(target).node = node
        if id(target) in self.pinned:
            self.pinned[id(target)].append(node)

    def mark(self) -> int:
        return next_serial()
