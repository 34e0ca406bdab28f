"""High-level training."""

from sporeling.amp import DynamicLossScaleManager as DynamicLossScaleManager
from sporeling.amp import FixedLossScaleManager as FixedLossScaleManager
from sporeling.amp import LossScaleManager as LossScaleManager
from sporeling.amp import build_train_network as build_train_network
from sporeling.context import ParallelMode as ParallelMode
from sporeling.formats import *
from sporeling.train import callback, feeding, metrics
from sporeling.train.callback import *
from sporeling.train.feeding import *
from sporeling.train.metrics import *
from sporeling.train.model import Model

__all__ = ["DynamicLossScaleManager", "FixedLossScaleManager", "LossScaleManager", "Model", "build_train_network"]
__all__ += [*callback.__all__, *feeding.__all__, *metrics.__all__]
