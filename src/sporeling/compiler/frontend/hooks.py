"""What normalised code calls. Outside staging, as in a closure that outlives it, each hook does what Python does."""

from __future__ import annotations

import builtins
import functools
import inspect
import itertools
import operator
import sys
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import Any, NoReturn

import numpy as np

from sporeling import context
from sporeling.compiler.frontend import control
from sporeling.compiler.frontend.control import Each as each
from sporeling.compiler.frontend.control import Loop as loop
from sporeling.compiler.frontend.control import both, choose, either, fork
from sporeling.compiler.frontend.effects import perform
from sporeling.compiler.frontend.numbers import Number, converted, dtype_of, has_numbers, known, number_node, truth
from sporeling.compiler.frontend.numbers import plain as without_numbers
from sporeling.compiler.frontend.purity import home_of, is_impure
from sporeling.compiler.frontend.reach import is_users, is_users_function
from sporeling.compiler.frontend.recursion import recursive
from sporeling.compiler.frontend.regions import NOTHING
from sporeling.compiler.frontend.source import normalised_codes
from sporeling.compiler.frontend.templates import Template
from sporeling.compiler.frontend.tracer import BY_VALUE, Recursion, Tracer, current
from sporeling.compiler.state import Sealed, Tracked, Unstageable
from sporeling.ir import Array, Origin, SymbolicDim, dtypes, originating
from sporeling.primitives.control import Effect
from sporeling.tensor import Buffer, Parameter, Tensor, active, composite, tensor_of

__all__ = ["both", "callee", "choose", "each", "either", "fork", "handling", "loop", "negate", "nothing", "plain"]
__all__ += ["identical", "raising", "ranger", "truth"]

Function = Callable[..., Any]

_SEE_THEIR_CALLER = (super, locals, vars, dir)
_CARRY_NUMBERS = (list, tuple, dict, zip, enumerate, len, sum, abs, setattr, reversed, map, functools.partial)
_COMPOSITE = composite(len).__code__


def nothing() -> Any:
    return NOTHING


def plain(value: Any) -> Any:
    return known(value) if active.tape.is_staging else value


def negate(value: Any) -> Any:
    condition = truth(value)
    return not condition if type(condition) is bool else condition ^ True


def identical(a: Any, b: Any) -> bool:
    if type(a) is Number or type(b) is Number:
        return without_numbers(a) is without_numbers(b)
    if isinstance(a, Tensor) and isinstance(b, Tensor) and (tracer := current()):
        tracer.note_comparison(a, b)
    return a is b


def raising() -> None:
    if tracer := current():
        tracer.is_raising = True


def handling() -> None:
    if tracer := current():
        tracer.review(error := sys.exception())
        tracer.is_raising = False
        if isinstance(error, TypeError | AttributeError) and not all(x.type.is_static for x in tracer.arguments):
            tracer.refuse("This error may come from a dimension that is not known until the graph runs.")


def ranger(function: Function) -> Function:
    """`range` in the head of a `for` loop, where its bounds need not be known."""

    def span(*args: Any) -> Any:
        bounds = [converted(x, int) if isinstance(x, Tensor) and not x.dtype.is_inexact else x for x in args[:2]]
        step = range(0, 0, *args[2:]).step
        start, stop = (x if dtype_of(x) is dtypes.int64 else operator.index(x) for x in [0, *bounds][-2:])
        return control.Span(start, stop, step)

    return span if function is range and current() else callee(function)


def takes_numbers(function: Any) -> bool:
    """Whether the arguments of this callable arrive in normalised code, which cannot tell a Number from a number."""
    function = function.construct if isinstance(function, Tracked) else function  # type: ignore[attr-defined]
    function = getattr(function, "__func__", function)
    if isinstance(function, Sealed):
        return all(map(takes_numbers, function.parts()))
    code = getattr(function if isinstance(function, FunctionType) else type(function).__call__, "__code__", None)
    return code in normalised_codes


def callee(function: Any) -> Any:
    """What to call in place of `function`."""
    if not active.tape.is_staging or not callable(function) or any(function is x for x in _SEE_THEIR_CALLER):
        return function
    if isinstance(function, functools.partial):
        return functools.partial(callee(function.func), *function.args, **function.keywords)
    tracer, inner = current(), getattr(function, "__func__", function)
    if tracer:
        if is_users_function(body := inner.__init__ if isinstance(inner, type) else inner):  # type: ignore[misc]
            if body.__code__ not in normalised_codes:
                tracer.prepare(body if isinstance(inner, type) else function)
        elif function is context.get_context:
            tracer.prepare(vars(context.settings))
        if tracer.plan.recursive and (recursion := _recursion_of(tracer, inner)):
            return recursive(tracer, function, recursion)
    if takes_numbers(function):
        return function
    if is_impure(function) or (function is print and not tracer):
        name = getattr(function, "__name__", type(function).__name__)
        _refuse(f"'{name}' may give another result or have an effect on each call.")
    if tracer and id(inner) in _STAGED:
        return _STAGED[id(inner)] if inner is function else MethodType(_STAGED[id(inner)], function.__self__)
    home = home_of(function)
    if _carries_numbers(function, home):
        return function
    return _on_real_numbers(function, without_numbers if home.startswith("sporeling") or is_users(home) else known)


def _recursion_of(tracer: Tracer, function: Any) -> Recursion | None:
    code: Any = getattr(inspect.unwrap(function), "__code__", None)
    recursion = tracer.plan.recursive.get(code)
    return recursion if recursion and tracer.plan.levels.get(recursion.site) != BY_VALUE else None


def _carries_numbers(function: Any, home: str) -> bool:
    """Whether it only stores its arguments or computes with them, or is an operator, which the tracer looks after."""
    return (
        getattr(function, "__code__", None) is _COMPOSITE
        or isinstance(getattr(function, "__self__", None), list)
        or (isinstance(function, type) and is_users(home))
        or any(function is x for x in _CARRY_NUMBERS)
        or home in ("copy", "dataclasses", "sporeling.ops.staged")
    )


def _refuse(reason: str) -> NoReturn:
    if tracer := current():
        tracer.refuse(reason)
    raise Origin.here().locate(Unstageable(reason))


def _on_real_numbers(function: Function, convert: Function) -> Function:
    def call(*args: Any, **kwargs: Any) -> Any:
        return function(*convert(args), **convert(kwargs))

    return call


def _conversion(kind: type) -> Function:
    def convert(*args: Any, **kwargs: Any) -> Any:
        if len(args) == 1 and not kwargs and isinstance(args[0], Tensor):
            return converted(args[0], kind)
        return args[0] if kind is int and [type(x) for x in args] == [SymbolicDim] else kind(*known(args), **kwargs)

    return convert


def _item(x: Tensor, *args: Any) -> Any:
    if args or x._type.size != 1 or x.dtype.family == "complex":
        return x.item(*args)
    return converted(x, float if x.dtype.is_float else int if x.dtype.is_integer else bool)


def _example(value: Any) -> Any:
    return value.kind() if type(value) is Number else 0 if type(value) is SymbolicDim else value


def _type(*args: Any) -> Any:
    return type(_example(args[0])) if len(args) == 1 else type(*args)


def _extreme(function: Function, beats: Function, site: int) -> Function:
    def extreme(*args: Any, **kwargs: Any) -> Any:
        if kwargs or len(args) != 2 or not any(isinstance(x, Tensor) for x in args):
            return function(*args, **kwargs)
        return choose(site, beats(args[1], args[0]), lambda: args[1], lambda: args[0])

    return extreme


def _tensor(*args: Any, **kwargs: Any) -> Tensor:
    if not args or type(args[0]) is not Number or len(args) + len(kwargs.keys() - {"dtype"}) > 2:
        return Tensor(*known(args), **kwargs)
    return tensor_of(number_node(args[0], Tensor(_example(args[0]), *args[1:], **kwargs).dtype))


def effect(label: str, action: Function, *args: Any) -> None:
    """Call `action(*args)` when the graph gets here, with the values that the arguments have then."""
    if not active.tape.is_staging:
        action(*args)
        return
    if (tracer := current()) is None:
        _refuse(f"'{label}' cannot be staged inside this transform.")
    template = Template(tracer, [], lambda _: False)
    root = template.add(args)
    template.seal()

    def run(*arrays: Array) -> None:
        values = template.build([], [Buffer.copy_of(array) for array in arrays])
        perform(action, *values[root])

    with originating(Origin.here()):
        token = Effect(run, label)(tracer.node_of(tracer.token), *template.outputs)
    tracer.assign(tracer.token, tensor_of(token))


def staged_print(*args: Any, **options: Any) -> None:
    def is_varying(value: Any) -> bool:
        kinds = (Tensor, Parameter, Number, SymbolicDim)
        return isinstance(value, Tensor) or any(map(has_numbers, itertools.repeat(value), kinds))

    effect("Print", functools.partial(print, **options), *[x if is_varying(x) else str(x) for x in args])


_STAGED: dict[int, Function] = {
    id(bool): _conversion(bool),
    id(int): _conversion(int),
    id(float): _conversion(float),
    id(isinstance): lambda value, kinds: isinstance(_example(value), kinds),
    id(hasattr): lambda value, name: hasattr(_example(value), name),
    id(np.isscalar): lambda value: np.isscalar(_example(value)),
    id(type): _type,
    id(max): _extreme(max, operator.gt, -1),
    id(min): _extreme(min, operator.lt, -2),
    id(builtins.print): staged_print,
    id(Tensor): _tensor,
    id(Tensor.item): _item,
}
