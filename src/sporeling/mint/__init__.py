"""The operators under PyTorch's names and signatures."""

import importlib
from typing import TYPE_CHECKING, Any

from sporeling.mint import linalg as linalg
from sporeling.mint import special as special
from sporeling.mint.functions import *
from sporeling.mint.shared import *

if TYPE_CHECKING:
    from sporeling.mint import nn as nn
    from sporeling.mint import optim as optim


def __getattr__(name: str) -> Any:
    if name in ("nn", "optim"):
        return importlib.import_module(f"sporeling.mint.{name}")
    raise AttributeError(f"module 'sporeling.mint' has no attribute '{name}'")
