"""Running a loaded graph. It calls our own operators, so it is staged, differentiated and compiled like source."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sporeling.compiler.frontend import control
from sporeling.compiler.frontend.numbers import Number
from sporeling.compiler.frontend.regions import NOTHING
from sporeling.compiler.frontend.tracer import current
from sporeling.compiler.state import Sealed
from sporeling.formats.mindir.operators import OPERATORS
from sporeling.formats.mindir.reader import Contents, Function, Operator, Step
from sporeling.formats.staging import mapped
from sporeling.ir import constant, dtypes
from sporeling.tensor import Tensor

_CONTROL = ("Partial", "Switch")


class _Partial(NamedTuple):
    callee: Any
    args: tuple[Any, ...]


class _Switch(NamedTuple):
    condition: Any
    then: Any
    otherwise: Any


# How a call ended, as (k, values): with 0, it returned values[0]. With another k, the k-th of the loops that are open
# is to go round again, on the arguments values[k]. While staging, k may be unknown, and several values are filled.
_Exit = tuple[Any, tuple[Any, ...]]


def _exit(k: int, value: Any, loops: Sequence[Function]) -> _Exit:
    return k, tuple(value if position == k else NOTHING for position in range(len(loops) + 1))


class FuncGraph(Sealed):
    """A graph from a MindIR file. `nn.GraphCell` runs it."""

    def __init__(self, path: Path, contents: Contents) -> None:
        if unknown := sorted(contents.operators.keys() - OPERATORS.keys() - set(_CONTROL)):
            raise ValueError(f"it uses operators that cannot be loaded: {', '.join(map(repr, unknown)):.400}")
        self.path, self.contents, self.parameters = path, contents, contents.parameters

    def __deepcopy__(self, memo: object) -> FuncGraph:
        return self  # it never changes

    def __call__(self, parameters: Mapping[str, Tensor], *args: Any) -> Any:
        main = self.contents.functions[0]
        if len(args) != len(main.inputs):
            raise TypeError(f"The graph in '{self.path}' takes {len(main.inputs)} inputs, but got {len(args)}.")
        return _Run(self, parameters).call(main, args)


class _Run(Sealed):
    def __init__(self, graph: FuncGraph, parameters: Mapping[str, Tensor]) -> None:
        self._path, self._constants = graph.path, graph.contents.constants
        self._parameters = {key: parameters[name] for key, name in graph.contents.parameter_names.items()}
        self._active: list[Function] = []

    def call(self, callee: Any, args: Sequence[Any]) -> Any:
        return self._jump(callee, tuple(args), ())[1][0]

    def _jump(self, callee: Any, args: tuple[Any, ...], loops: tuple[Function, ...]) -> _Exit:
        """A call whose result is that of its caller."""
        if isinstance(callee, _Partial):
            return self._jump(callee.callee, callee.args + args, loops)
        if isinstance(callee, _Switch):
            arms = [lambda arm=arm: self._jump(arm, args, loops) for arm in callee[1:]]
            return control.choose(hash(tuple(self._active)), callee.condition, *arms)  # type: ignore[no-any-return]
        if not isinstance(callee, Function) or len(args) != len(callee.inputs):
            raise RuntimeError(f"The graph in '{self._path}' is corrupt: a call does not fit what it calls.")
        if callee in loops:
            return _exit(loops.index(callee) + 1, args, loops)
        if callee in self._active and (tracer := current()):
            tracer.refuse("The loaded graph is recursive.")
        return self._loop(callee, args, loops) if callee.is_loop else self._enter(callee, args, loops)

    def _loop(self, header: Function, args: tuple[Any, ...], loops: tuple[Function, ...]) -> _Exit:
        """MindIR writes a loop as a function that ends by calling itself."""
        inner = (*loops, header)
        state = [_exit(len(inner), args, inner)]
        loop, going = control.Loop(id(header), state), Number.of(constant(True, dtypes.bool_)) if current() else True
        while loop.again(going):
            state[0] = self._enter(header, state[0][1][-1], inner)
            going = state[0][0] == len(inner)
        return state[0][0], state[0][1][:-1]

    def _enter(self, function: Function, args: tuple[Any, ...], loops: tuple[Function, ...]) -> _Exit:
        values = self._parameters | dict(zip(function.inputs, args, strict=True))

        def get(name: str) -> Any:
            if name in values:
                return values[name]
            return mapped(lambda x: Tensor(x) if isinstance(x, np.ndarray) else x, self._constants[name])

        self._active.append(function)
        try:
            for step in function.steps:
                operands = list(map(get, step.operands))
                is_call = not isinstance(step.callee, Operator)
                values[step.result] = self.call(get(step.callee), operands) if is_call else self._apply(step, operands)
            if tail := function.tail:
                return self._jump(get(tail.callee), tuple(map(get, tail.operands)), loops)
            return _exit(0, get(function.output), loops)
        finally:
            self._active.pop()

    def _apply(self, step: Step, operands: list[Any]) -> Any:
        name, attributes = step.callee
        try:
            if name in _CONTROL:
                return _Switch(*operands) if name == "Switch" else _Partial(operands[0], tuple(operands[1:]))
            return OPERATORS[name](attributes, *operands)
        except (TypeError, ValueError, LookupError, AttributeError, ArithmeticError) as error:
            kind = next((x for x in (TypeError, ValueError, IndexError) if isinstance(error, x)), RuntimeError)
            raise kind(f"{error}\nThe operator is a '{name}' in '{self._path}'.") from None
