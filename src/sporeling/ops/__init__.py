"""Operators, as functions and as Primitive classes."""

from sporeling.composites.arithmetic import *
from sporeling.composites.creation import *
from sporeling.composites.elementary import *
from sporeling.composites.indexing import *
from sporeling.composites.products import *
from sporeling.composites.reductions import *
from sporeling.composites.shapes import *
from sporeling.composites.updates import *
from sporeling.ops.gradients import *
from sporeling.ops.neural import *
from sporeling.ops.staged import *

cat = concat  # noqa: F405
