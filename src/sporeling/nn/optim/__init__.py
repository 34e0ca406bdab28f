"""Optimizers."""

from sporeling.nn.optim.adam import *
from sporeling.nn.optim.adaptive import *
from sporeling.nn.optim.optimizer import *
from sporeling.nn.optim.sgd import *
