"""Cells: layers, losses and optimizers."""

import importlib
from typing import Any

from sporeling.nn.cell import *
from sporeling.nn.containers import *
from sporeling.nn.dynamic_lr import *
from sporeling.nn.layer import *
from sporeling.nn.learning_rate_schedule import *
from sporeling.nn.loss import *
from sporeling.nn.loss_scale import *
from sporeling.nn.optim import *
from sporeling.nn.utils import *
from sporeling.nn.wrap import *


def __getattr__(name: str) -> Any:
    """The metrics are also known here. They live in `train`, which is imported on first use."""
    if not name.startswith("_") and name in (metrics := importlib.import_module("sporeling.train.metrics")).__all__:
        return getattr(metrics, name)
    raise AttributeError(f"module 'sporeling.nn' has no attribute '{name}'")
