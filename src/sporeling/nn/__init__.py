"""Cells: layers, losses and optimizers."""

import importlib
from typing import Any

from sporeling.nn.cell import *
from sporeling.nn.containers import *
from sporeling.nn.dynamic_lr import *
from sporeling.nn.graph_cell import *
from sporeling.nn.layer import *
from sporeling.nn.learning_rate_schedule import *
from sporeling.nn.loss import *
from sporeling.nn.loss_scale import *
from sporeling.nn.optim import *
from sporeling.nn.utils import *
from sporeling.nn.wrap import *


def __getattr__(name: str) -> Any:
    """Names from modules that are imported on first use: the metrics, and `mint.nn`'s layers with the suffix Ext."""
    if name == "probability":
        return importlib.import_module("sporeling.nn.probability")
    module = "sporeling.mint.nn" if name.endswith("Ext") else "sporeling.train.metrics"
    if not name.startswith("_") and (found := name.removesuffix("Ext")) in importlib.import_module(module).__all__:
        return getattr(importlib.import_module(module), found)
    raise AttributeError(f"module 'sporeling.nn' has no attribute '{name}'")
