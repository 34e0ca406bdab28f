"""Which calls may be made once, while staging, in place of on every run."""

from __future__ import annotations

from types import BuiltinFunctionType, FunctionType, MethodType, MethodWrapperType, ModuleType, WrapperDescriptorType
from typing import Any

from sporeling.compiler.frontend.reach import is_users
from sporeling.tensor import Parameter

# Outside the user's code and our own, only these are known to depend on nothing but their arguments.
_PURE = {
    "abc", "bisect", "builtins", "cmath", "collections", "contextlib", "copy", "dataclasses", "decimal", "enum",
    "fractions", "functools", "heapq", "inspect", "itertools", "math", "ml_dtypes", "numbers", "numpy", "operator",
    "re", "scipy", "statistics", "string", "types", "typing",
}  # fmt: skip
_IMPURE = (
    "numpy.random", "scipy.stats", "scipy.io", "numpy.lib._npyio", "sporeling.formats", "sporeling.dataset",
    "sporeling.train", "sporeling.common.seed", "sporeling.common.initializer",
    "sporeling.compat.log", "sporeling.mindrecord",
)  # fmt: skip
_IMPURE_NAMES = {
    "open", "input", "eval", "exec", "globals", "breakpoint", "exit", "quit", "load", "save", "savez", "savetxt",
    "loadtxt", "fromfile", "tofile", "set_context", "set_seed", "manual_seed",
}  # fmt: skip
# Code without source cannot be watched as it runs, so to mention one of these is enough to keep it out of a graph.
SUSPECT_NAMES = {"print", "random", "time", "datetime", "open", "input", "logging", "logger", "os", "sys", "warnings"}


def home_of(function: Any) -> str:
    """The module that defines a callable."""
    if isinstance(function, MethodType):
        return getattr(function, "__module__", None) or home_of(function.__self__)
    owner = function.__self__ if isinstance(function, BuiltinFunctionType | MethodWrapperType) else None
    if owner is not None and not isinstance(owner, ModuleType):
        bases = (owner if isinstance(owner, type) else type(owner)).__mro__
        return next((base for base in bases if function.__name__ in vars(base)), type(owner)).__module__
    if isinstance(function, type | FunctionType | BuiltinFunctionType) or "cython" in type(function).__name__:
        return getattr(function, "__module__", None) or "builtins"
    return getattr(function, "__objclass__", type(function)).__module__


def is_impure(function: Any) -> bool:
    """The user's own Python is not, since what it calls is looked at in turn."""
    if not callable(function):
        return False
    if is_users(home := home_of(function)):
        inner = getattr(function, "__func__", function)
        return isinstance(type(inner).__call__, WrapperDescriptorType) and not isinstance(inner, type | FunctionType)
    package = home.partition(".")[0].lstrip("_")
    if home.startswith(_IMPURE) or package not in (*_PURE, "sporeling") or hasattr(function, "cache_clear"):
        return True
    return function is Parameter or getattr(function, "__name__", "") in _IMPURE_NAMES
