"""The general operators as Primitive classes."""

from sporeling.ops.classes.arrays import *
from sporeling.ops.classes.maths import *
from sporeling.ops.classes.plain import *
from sporeling.ops.classes.random import *
