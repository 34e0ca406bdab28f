"""Makes the table's module paths resolve, by import and by attribute, without importing anything early."""

from __future__ import annotations

import importlib
import sys
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any

from sporeling.compat.table import MODULES, RENAMED

_PARENTS = {name.rpartition(".")[0] for name in MODULES}


def add_module_paths() -> None:
    sys.meta_path.insert(0, _Finder)
    for name in sys.modules.keys() & {*MODULES, *_PARENTS}:
        _extend(sys.modules[name])


def _extend(module: ModuleType) -> None:
    """Let a module find its children and its names in the table."""
    name, own = module.__name__, vars(module).get("__getattr__")

    def find(attribute: str) -> Any:
        path, folders = f"{name}.{attribute}", vars(module).get("__path__")
        if path in MODULES or (name in MODULES and folders and PathFinder.find_spec(path, folders)):
            return importlib.import_module(path)
        if path in RENAMED:
            return getattr(module, RENAMED[path])
        for source in map(importlib.import_module, MODULES.get(name, ())):
            if not attribute.startswith("__") and hasattr(source, attribute):
                value = getattr(source, attribute)
                if own is None:
                    setattr(module, attribute, value)  # `F.relu` in a hot loop then costs no search
                return value
        if own is None:
            raise AttributeError(f"module '{name}' has no attribute '{attribute}'")
        return own(attribute)

    vars(module)["__getattr__"] = find
    if name in _PARENTS:
        vars(module).setdefault("__path__", [])  # only a package can have submodules


class _Row(ModuleType):
    """A module that has no file."""

    def __dir__(self) -> list[str]:
        source = importlib.import_module(MODULES[self.__name__][0])
        return getattr(source, "__all__", None) or [name for name in dir(source) if not name.startswith("_")]

    __all__ = property(__dir__)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """In MindSpore, `common.mutable` and its like are a module to import from, and also a function."""
        source = importlib.import_module(MODULES[self.__name__][0])
        if (function := vars(source).get(self.__name__.rpartition(".")[2])) in (None, self):
            raise TypeError(f"The module '{self.__name__}' cannot be called.")
        return function(*args, **kwargs)


class _RealLoader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        _extend(module)


class _Finder:
    """The finder of the table's modules, and the loader of those that have no file."""

    @classmethod
    def find_spec(cls, name: str, path: Any = None, target: object = None) -> ModuleSpec | None:
        if name not in MODULES and name not in _PARENTS:
            return None
        spec = PathFinder.find_spec(name, path)
        if spec is not None and spec.origin is not None:
            spec.loader = _RealLoader(name, spec.origin)
            return spec
        return ModuleSpec(name, cls) if name in MODULES else None  # type: ignore[arg-type]

    @staticmethod
    def create_module(spec: ModuleSpec) -> ModuleType:
        return _Row(spec.name)

    exec_module = staticmethod(_extend)
