"""sporeling: a deep-learning framework with MindSpore's API. It is independent of the MindSpore project."""

import importlib
from typing import Any

from sporeling import common as common
from sporeling import compat as compat
from sporeling import composites as composites
from sporeling import context as context
from sporeling import nn as nn
from sporeling import ops as ops
from sporeling.common import *
from sporeling.compat.installation import run_check as run_check
from sporeling.context import *
from sporeling.observe import tracebacks as _tracebacks
from sporeling.tensor import Parameter as Parameter
from sporeling.tensor import Tensor as Tensor
from sporeling.transforms.custom import *
from sporeling.transforms.differentiation import _no_grad as _no_grad
from sporeling.transforms.gradients import *
from sporeling.transforms.jacobians import *
from sporeling.transforms.jit import *
from sporeling.transforms.vmap import *

__version__ = "2.10.0"  # of the API, since programs compare it with MindSpore's; the package has its own

from_numpy, is_tensor = Tensor.from_numpy, ops.is_tensor
globals()["tensor"] = Tensor  # MindSpore's function hides our package, which `from sporeling.tensor import` still finds

_LATE_PACKAGES = (
    "amp",
    "boost",
    "communication",
    "dataset",
    "experimental",
    "mindrecord",
    "mint",
    "numpy",
    "onnx",
    "profiler",
    "train",
)


def __getattr__(name: str) -> Any:
    """Import the rarer parts on first use, which keeps `import sporeling` quick."""
    if name in _LATE_PACKAGES:
        return importlib.import_module(f"sporeling.{name}")
    if name == "Profiler":
        return importlib.import_module("sporeling.profiler").Profiler
    if name in ("bool", "float", "int"):  # not globals, which a star import would put over the builtins
        return getattr(common.dtype, name)
    for package in ("formats", "train", "amp") if not name.startswith("_") else ():
        if name in (module := importlib.import_module(f"sporeling.{package}")).__all__:
            return getattr(module, name)
    raise AttributeError(f"module 'sporeling' has no attribute '{name}'")


compat.add_module_paths()
_tracebacks.hide_our_frames_at_exit()
