"""`import mindspore` as another name for `import sporeling`."""

from __future__ import annotations

import importlib
import importlib.util
import os
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

_SHIM = os.path.join(os.path.dirname(__file__), "shim")


def stand_in_for_mindspore() -> None:
    """From now on `mindspore` and its submodules are sporeling's own module objects, here and in child processes."""
    if _Alias not in sys.meta_path:
        sys.meta_path.insert(0, _Alias)
    sys.modules["mindspore"] = sys.modules["sporeling"]
    if _SHIM not in sys.path:
        sys.path.insert(1, _SHIM)  # `multiprocessing` gives its workers this list in place of their own
    inherited = os.environ.get("PYTHONPATH")
    if not inherited or _SHIM not in inherited.split(os.pathsep):
        os.environ["PYTHONPATH"] = _SHIM + os.pathsep + inherited if inherited else _SHIM


def _real_name(name: str) -> str:
    return "sporeling" + name.removeprefix("mindspore")


class _Alias:
    """The finder and the loader of `mindspore.*`."""

    @classmethod
    def find_spec(cls, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name.partition(".")[0] != "mindspore" or importlib.util.find_spec(_real_name(name)) is None:
            return None
        return ModuleSpec(name, cls)  # type: ignore[arg-type]

    @staticmethod
    def create_module(spec: ModuleSpec) -> None:
        return None

    @staticmethod
    def exec_module(module: ModuleType) -> None:
        # The import system hands out whatever a module has left under its name.
        sys.modules[module.__name__] = importlib.import_module(_real_name(module.__name__))
