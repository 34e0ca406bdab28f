"""Optimizers with `param_groups`, and the schedulers that change their rates."""

from sporeling.experimental.optim import lr_scheduler as lr_scheduler
from sporeling.experimental.optim.methods import *
from sporeling.experimental.optim.optimizer import *
