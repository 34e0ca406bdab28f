"""Compile a function, and the marks that go with that."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Iterable
from types import FunctionType, MethodType
from typing import Any, TypeVar

from sporeling.compiler.frontend.signatures import Signature
from sporeling.compiler.frontend.variability import mutable_numbers
from sporeling.compiler.state import CACHES, Sealed
from sporeling.context import COMPATIBLE, GRAPH_MODE, LAX, STRICT, settings
from sporeling.tensor import Tensor, active
from sporeling.transforms.compiled import Compiled, Options, is_falling_back

__all__ = ["JitConfig", "enable_dynamic", "jit", "jit_class", "lazy_inline", "mutable", "no_inline"]

Function = Callable[..., Any]
_T = TypeVar("_T")

_SYNTAX_LEVELS = {"": None, "STRICT": STRICT, "COMPATIBLE": COMPATIBLE, "LAX": LAX}
_BACKEND_HINTS = {"disable_format_transform", "exec_order", "ge_options", "infer_boost", "auto_offload", "hash_args"}
_MOST_DERIVED = 16


def _check_choice(caller: str, name: str, value: Any, allowed: Iterable[Any]) -> None:
    if value not in (allowed := list(allowed)):
        raise ValueError(f"For '{caller}', '{name}' must be one of {allowed}, but got {value!r}.")


class JitConfig:
    """Options for compiling one function or Cell. All but the syntax level are hints on speed."""

    def __init__(
        self,
        jit_level: str = "",
        exc_mode: str = "auto",
        jit_syntax_level: str = "",
        debug_level: str = "RELEASE",
        infer_boost: str = "off",
        **kwargs: Any,
    ) -> None:
        _check_choice("JitConfig", "jit_level", jit_level, ("", "O0", "O1", "O2"))
        _check_choice("JitConfig", "exc_mode", exc_mode, ("auto", "sink", "no_sink"))
        _check_choice("JitConfig", "jit_syntax_level", jit_syntax_level, _SYNTAX_LEVELS)
        _check_choice("JitConfig", "debug_level", debug_level, ("RELEASE", "DEBUG"))
        _check_choice("JitConfig", "infer_boost", infer_boost, ("on", "off"))
        self.syntax_level = _SYNTAX_LEVELS[jit_syntax_level]
        self.jit_config_dict = kwargs | {
            "jit_level": jit_level, "exc_mode": exc_mode, "jit_syntax_level": jit_syntax_level,
            "debug_level": debug_level, "infer_boost": infer_boost,
        }  # fmt: skip


class Caches(Sealed, dict[Any, Compiled]):
    """The graphs of an object's methods. They live in its `__dict__`, so that they die with it."""

    @staticmethod
    def of(owner: object) -> Caches:
        members = vars(owner)
        return members[CACHES] if CACHES in members else members.setdefault(CACHES, Caches())  # type: ignore[no-any-return]


class Jitted(Sealed):
    """A function that runs compiled."""

    __wrapped__: Function

    def __init__(self, function: Function, options: Options) -> None:
        functools.update_wrapper(self, function, updated=())
        self._compiled = Compiled(
            options._replace(signature=options.signature or getattr(function, "_signature", None))
        )

    def parts(self) -> list[Any]:
        return [self.__wrapped__]

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._compiled.call(self.__wrapped__, args, kwargs)

    def __get__(self, owner: object, kind: type | None = None) -> Any:
        return self if owner is None else MethodType(self._as_method, owner)

    @functools.cached_property
    def _as_method(self) -> Function:
        return _JittedMethod(self)

    def __reduce__(self) -> Any:
        function = self.__wrapped__
        return (
            function.__qualname__
            if isinstance(function, FunctionType)
            else (Jitted, (function, self._compiled.options))
        )


class _JittedMethod(Sealed):
    """A jitted function that is called through an object, and so has a cache for each."""

    def __init__(self, jitted: Jitted) -> None:
        functools.update_wrapper(self, jitted.__wrapped__, updated=())
        self._function, self._shared = jitted.__wrapped__, jitted._compiled

    def parts(self) -> list[Any]:
        return [self._function]

    def compiled_for(self, owner: object) -> Compiled:
        caches, key = Caches.of(owner), getattr(self, "__qualname__", id(self))
        if key not in caches:
            options = self._shared.options
            declared = caches[None].options.signature if None in caches else None  # by `set_inputs`
            caches[key] = Compiled(options._replace(signature=options.signature or declared))
        return caches[key]

    def __call__(self, owner: object, /, *args: Any, **kwargs: Any) -> Any:
        if active.tape.is_staging:
            return self._function(owner, *args, **kwargs)
        if not isinstance(getattr(owner, "__dict__", None), dict):
            return self._shared.call(self._function, (owner, *args), kwargs)
        return self.compiled_for(owner).call(MethodType(self._function, owner), args, kwargs)


def jit(
    function: Function | None = None,
    *,
    capture_mode: str = "ast",
    jit_level: str = "O0",
    dynamic: int = 0,
    fullgraph: bool = False,
    backend: str = "",
    input_signature: Any = None,
    jit_config: JitConfig | None = None,
    **options: Any,
) -> Any:
    """Compile a function when it is called. With `fullgraph`, it is an error if it has to run in PyNative mode.

    `input_signature` gives example arguments, whose unknown dimensions one graph then covers.
    """
    _check_choice("jit", "capture_mode", capture_mode, ("ast", "bytecode", "trace"))
    _check_choice("jit", "jit_level", jit_level, ("O0", "O1"))
    _check_choice("jit", "dynamic", dynamic, (0, 1))
    _check_choice("jit", "backend", backend, ("", "ms_backend", "GE"))
    if not isinstance(fullgraph, bool):
        raise TypeError(f"For 'jit', 'fullgraph' must be a bool, but got {fullgraph!r}.")
    for name in options:
        _check_choice("jit", "an option", name, sorted(_BACKEND_HINTS))
    examples = input_signature if isinstance(input_signature, tuple | list) else (input_signature,)
    signature = None if input_signature is None else Signature(tuple(examples), {})
    chosen = Options(fullgraph, jit_config.syntax_level if jit_config else None, signature)

    def decorate(function: Function) -> Jitted:
        if not callable(function):
            raise TypeError(f"For 'jit', the function must be callable, but got {type(function).__name__}.")
        return Jitted(function, chosen)

    return decorate if function is None else decorate(function)


def _cache_of(model: Any) -> Compiled | None:
    """Where the graphs of `model` are, if it is to run compiled now."""
    if isinstance(model, Jitted):
        return model._compiled
    method = getattr(model, "construct", model)
    if isinstance(method, MethodType) and isinstance(method.__func__, _JittedMethod):
        return method.__func__.compiled_for(method.__self__) if hasattr(method.__self__, "__dict__") else None
    is_compiled = settings.mode == GRAPH_MODE and not is_falling_back.get() and hasattr(model, "_compiled_forward")
    return model._compiled_forward if is_compiled else getattr(model, "_derived_cache", lambda: None)()


def compiled_like(model: object, key: Hashable, function: Function) -> Function:
    """`function`, compiled whenever `model` would be. Transforms of one model with equal keys share their graphs."""

    def cache() -> Compiled | None:
        if (parent := _cache_of(model)) is None:
            return None
        if key not in parent.derived:
            if len(parent.derived) == _MOST_DERIVED:
                del parent.derived[next(iter(parent.derived))]
            parent.derived[key] = Compiled(parent.options._replace(signature=None)), function
        return parent.derived[key][0]  # its function keeps alive whatever the key has the id of

    def call(*args: Any, **kwargs: Any) -> Any:
        tape = active.tape
        if tape.is_staging or tape.differentiating or (compiled := cache()) is None:
            return function(*args, **kwargs)
        return compiled.call(function, args, kwargs)

    call._derived_cache = cache  # type: ignore[attr-defined]
    return call


class _MutableTuple(tuple[Any, ...]):
    __slots__, __ms_mutable__ = (), True


class _MutableList(list[Any]):
    __slots__, __ms_mutable__ = (), True


class _MutableDict(dict[Any, Any]):
    __slots__, __ms_mutable__ = (), True


def mutable(input_data: Any, dynamic_len: bool = False) -> Any:
    """Mark an argument as one that changes: its numbers are passed to the graph, and its tensors get gradients."""
    if dynamic_len and not isinstance(input_data, tuple | list):
        raise TypeError(
            f"For 'mutable' with dynamic_len, the data must be a tuple or list, but got {input_data!r:.80}."
        )
    if isinstance(input_data, dict):
        return _MutableDict({key: mutable(x) for key, x in input_data.items()})
    if isinstance(input_data, tuple | list):
        return (_MutableList if isinstance(input_data, list) else _MutableTuple)(map(mutable, input_data))
    if not isinstance(input_data, Tensor | int | float):
        raise TypeError(f"For 'mutable', the data must be tensors or numbers, but got {type(input_data).__name__}.")
    if not isinstance(input_data, Tensor):
        mutable_numbers.append(input_data)  # not a subclass, so it stays a real number for all other code
    return input_data


def enable_dynamic(**kwargs: Any) -> Callable[[_T], _T]:
    """Declare, by the names of a function's parameters, example tensors with unknown dimensions."""

    def decorate(function: Any) -> Any:
        signature = Signature((), kwargs, getattr(function, "__wrapped__", function))
        if isinstance(function, Jitted):
            function._compiled.options = function._compiled.options._replace(signature=signature)
        else:
            function._signature = signature
        return function

    return decorate


def jit_class(cls: _T) -> _T:
    """Mark a class for use in compiled code. Any class can be, marked or not."""
    if not isinstance(cls, type):
        raise TypeError(f"For 'jit_class', the argument must be a class, but got {type(cls).__name__}.")
    if hasattr(cls, "_compiled_forward"):
        raise TypeError(f"For 'jit_class', the class must not be a Cell, but got {cls.__name__}.")
    return cls


def lazy_inline(fn: Function | None = None, attrs: Any = None, policy: Any = None) -> Any:
    """A hint that a Cell is used many times. Equal kernels are compiled once without it."""
    return fn or (lambda function: function)


def no_inline(fn: Function | None = None) -> Any:
    """A hint that a function is called many times. See `lazy_inline`."""
    return lazy_inline(fn)
