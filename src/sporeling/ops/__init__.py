"""Operators, as functions and as Primitive classes."""

from sporeling.ops.gradients import *
from sporeling.ops.neural import *
from sporeling.ops.staged import *
