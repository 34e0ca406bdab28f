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
        if f"{name}.{attribute}" in MODULES:
            return importlib.import_module(f"{name}.{attribute}")
        if f"{name}.{attribute}" in RENAMED:
            return getattr(module, RENAMED[f"{name}.{attribute}"])
        for source in map(importlib.import_module, MODULES.get(name, ())):
            if attribute == "__all__" and not hasattr(module, "__file__"):
                return getattr(source, "__all__", None) or [x for x in dir(source) if not x.startswith("_")]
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
    def create_module(spec: ModuleSpec) -> None:
        return None

    @staticmethod
    def exec_module(module: ModuleType) -> None:
        _extend(module)
        vars(module)["__dir__"] = lambda: module.__all__
