"""The base of the operator classes, such as `ops.Concat(axis=1)`: an operator with some of its arguments fixed."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any, ClassVar, Generic, ParamSpec, Self, TypeVar

__all__ = ["Primitive", "PrimitiveWithCheck", "PrimitiveWithInfer", "prim_arg_register", "prim_attr_register"]

_P = ParamSpec("_P")
_R = TypeVar("_R")


class Primitive:
    """A subclass keeps its options as attributes and defines `__call__`."""

    def __init__(self, name: str | None = None) -> None:
        if name is not None:
            self.name = name

    @functools.cached_property
    def name(self) -> str:
        return type(self).__name__

    @property
    def attrs(self) -> dict[str, Any]:
        """The options, and whatever `add_prim_attr` added."""
        return {name: value for name, value in vars(self).items() if name != "name" and not name.startswith("_")}

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"The operator '{self.name}' has no kernel: define its __call__, or use ops.Custom.")

    def add_prim_attr(self, name: str, value: Any) -> Self:
        """Set an option or a hint."""
        setattr(self, name, value)
        return self

    def del_prim_attr(self, name: str) -> Self:
        """Remove what `add_prim_attr` set."""
        vars(self).pop(name, None)
        return self

    def init_prim_io_names(self, inputs: list[str], outputs: list[str]) -> None:
        """Record the names of the inputs and the outputs."""
        self.input_names, self.output_names = inputs, outputs

    def set_prim_instance_name(self, instance_name: str) -> Self:
        """Give this instance a name of its own."""
        return self.add_prim_attr("instance_name", instance_name)

    def shard(self, in_strategy: Any = None, out_strategy: Any = None) -> Self:
        """A hint on how to split the operands over devices. It changes no result."""
        return self.add_prim_attr("in_strategy", in_strategy).add_prim_attr("out_strategy", out_strategy)

    def set_device(self, device_target: str) -> Self:
        """A hint on where to run. It changes no result."""
        return self.add_prim_attr("primitive_target", device_target)

    def set_stage(self, stage: int) -> Self:
        """A hint on the pipeline stage. It changes no result."""
        return self.add_prim_attr("stage", stage)

    def recompute(self, mode: bool = True) -> Self:
        """A hint to compute the result again for the backward pass. It changes no result."""
        return self.add_prim_attr("is_recomputed", mode)

    def __repr__(self) -> str:
        options = ", ".join(f"{name}={value}" for name, value in self.attrs.items())
        return f"Prim[{self.name}]" + (f"<{options}>" if options else "")


PrimitiveWithInfer = PrimitiveWithCheck = Primitive  # types follow from `__call__`, so there is nothing to infer


def prim_attr_register(fn: Callable[..., None]) -> Callable[..., None]:
    """Decorate a Primitive's `__init__`, so that its arguments become attributes."""
    signature = inspect.signature(fn)

    @functools.wraps(fn)
    def init(self: Primitive, *args: Any, **kwargs: Any) -> None:
        bound = signature.bind(self, *args, **kwargs)
        bound.apply_defaults()
        vars(self).update(list(bound.arguments.items())[1:])
        fn(self, *args, **kwargs)

    return init


prim_arg_register = prim_attr_register


class Plain(Primitive, Generic[_P, _R]):
    """An operator class without options. The parameters carry its function's signature to editors."""

    __call__: Callable[_P, _R]

    def __init__(self) -> None:
        pass


def plain(name: str, function: Callable[_P, _R]) -> type[Plain[_P, _R]]:
    namespace = {"__call__": staticmethod(function), "__doc__": function.__doc__, "__module__": "sporeling.ops"}
    return type(name, (Plain,), namespace)


Call = Callable[..., Any]


class Configured(Primitive):
    """An operator class whose options give the function to call."""

    _configure: ClassVar[Callable[..., Call]]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        configure = type(self)._configure
        self._call = configure(*args, **kwargs)  # first, since it refuses wrong arguments
        names, defaults = self._options(), configure.__defaults__ or ()
        vars(self).update(zip(names[::-1], defaults[::-1], strict=False))
        vars(self).update(zip(names, args, strict=False), **kwargs)

    def _options(self) -> tuple[str, ...]:
        code = type(self)._configure.__code__
        return code.co_varnames[: code.co_argcount]

    def _reconfigure(self) -> None:
        self._call = type(self)._configure(*[vars(self)[name] for name in self._options()])

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._call(*args, **kwargs)

    def add_prim_attr(self, name: str, value: Any) -> Self:
        super().add_prim_attr(name, value)._reconfigure()
        return self

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_call"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._reconfigure()


def configured(configure: Callable[_P, Call]) -> Callable[_P, Configured]:
    """Make an operator class from a function that takes its options and returns what a call of it does."""
    namespace = {"_configure": configure, "__signature__": inspect.signature(configure), "__doc__": configure.__doc__}
    return type(configure.__name__, (Configured,), namespace | {"__module__": "sporeling.ops"})
