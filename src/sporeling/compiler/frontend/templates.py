"""Python values with tensors in them, taken apart while staging and rebuilt after each run."""

from __future__ import annotations

import copy
import enum
import functools
from collections import deque
from collections.abc import Callable, Sequence
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

import numpy as np

from sporeling import primitives as p
from sporeling.compiler.frontend.numbers import Number
from sporeling.compiler.frontend.reach import is_users
from sporeling.compiler.state import ABSENT, ATOMS, Tracked, Unstageable, apply, contents, slots_of
from sporeling.ir import DType, Node, SymbolicDim, dtypes
from sporeling.tensor import Buffer, Tensor
from sporeling.tensor.tape import Tape

_CONSTANTS = (*ATOMS, type(None), type(...), type, DType, np.dtype, enum.Enum, ModuleType, BuiltinFunctionType)
_Step = Callable[[list[Any], Sequence[Buffer]], Any]  # from the values so far and the graph's results


class Template:
    """A recipe for several values. An object that occurs twice is built once.

    `given` stand for the caller's own objects. What `is_outside` lives on between calls, and is used as it is.
    """

    def __init__(self, tape: Tape, given: Sequence[Any], is_outside: Callable[[Any], bool]) -> None:
        self.outputs: list[Node] = []
        self._tape, self._is_outside, self._count = tape, is_outside, len(given)
        self._steps: list[_Step] = []
        self._positions: dict[int, tuple[Any, int | None]] = {id(x): (x, k) for k, x in enumerate(given)}

    def add(self, value: Any) -> int:
        """The position that the value will have among those that `build` returns."""
        if id(value) not in self._positions:
            self._positions[id(value)] = value, None
            self._steps.append(self._step(value))
            self._positions[id(value)] = value, self._count + len(self._steps) - 1
        if (position := self._positions[id(value)][1]) is None:
            raise Unstageable(f"A {type(value).__name__} that contains itself cannot leave a graph.")
        return position

    def seal(self) -> None:
        """Let go of what only `add` needs."""
        del self._tape, self._is_outside, self._positions

    def build(self, given: list[Any], results: Sequence[Buffer]) -> list[Any]:
        values = given.copy()
        for step in self._steps:
            values.append(step(values, results))
        return values

    def _output(self, node: Node) -> int:
        self.outputs.append(node)
        return len(self.outputs) - 1

    def _step(self, value: Any) -> _Step:
        kind = type(value)
        if kind is Number or kind is SymbolicDim:
            k = self._output(self._tape.node_of(value) if kind is Number else p.dim_value(value, dtypes.int64))
            return lambda _, results: results[k].array.item()
        if value is ABSENT or isinstance(value, _CONSTANTS) or self._is_outside(value):
            return lambda _, __: value
        if isinstance(value, Tensor):
            return self._tensor(value)
        if kind is slice:
            parts = list(map(self.add, (value.start, value.stop, value.step)))
            return lambda values, _: slice(*[values[k] for k in parts])
        if kind is list or isinstance(value, tuple | frozenset | set):
            parts = list(map(self.add, value))
            make = functools.partial(tuple.__new__, kind) if isinstance(value, tuple) else kind
            return lambda values, _: make([values[k] for k in parts])
        if isinstance(value, np.ndarray | bytearray):
            saved = value.copy()
            return lambda _, __: saved.copy()
        if kind is FunctionType and not value.__closure__ and not value.__defaults__:
            return lambda _, __: value
        return self._object(value)

    def _tensor(self, value: Tensor) -> _Step:
        k, kind = self._output(self._tape.node_of(value)), type(value)
        if kind is Tensor or not value.is_weight:
            holding = Tensor._holding
            return lambda _, results: holding(results[k])
        members = dict(vars(value))

        def parameter(_: list[Any], results: Sequence[Buffer]) -> Tensor:
            vars(result := kind._holding(results[k])).update(members)
            return result

        return parameter

    def _object(self, value: Any) -> _Step:
        kind = type(value)
        is_record = is_users(kind.__module__) or kind.__name__ in ("SimpleNamespace", "COOTensor", "CSRTensor")
        is_container = isinstance(value, list | dict | deque)
        if not is_container and (not is_record or isinstance(value, Tracked)):
            raise Unstageable(f"A {kind.__name__} that was made in the function cannot leave a graph.")

        def holders(x: Any) -> list[Any]:
            return [x] * (is_container or bool(slots_of(kind))) + ([vars(x)] if hasattr(x, "__dict__") else [])

        for key in value if isinstance(value, dict) else ():
            if isinstance(key, Tensor) and not self._is_outside(key):
                raise Unstageable("A dict whose keys are tensors cannot leave a graph.")
        members = [{key: self.add(x) for key, x in contents(holder).items()} for holder in holders(value)]
        model = copy.copy(value)

        def rebuild(values: list[Any], _: Sequence[Buffer]) -> Any:
            result = copy.copy(model)
            for holder, positions in zip(holders(result), members, strict=True):
                apply(holder, {key: values[k] for key, k in positions.items()})
            return result

        return rebuild
