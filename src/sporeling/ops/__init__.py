"""Operators, as functions and as Primitive classes."""

from sporeling.composites.arithmetic import *
from sporeling.composites.creation import *
from sporeling.composites.diagonals import *
from sporeling.composites.elementary import *
from sporeling.composites.indexing import *
from sporeling.composites.linalg import *
from sporeling.composites.norms import *
from sporeling.composites.padding import *
from sporeling.composites.products import *
from sporeling.composites.reductions import *
from sporeling.composites.sampling import *
from sporeling.composites.shapes import *
from sporeling.composites.sorting import *
from sporeling.composites.special import *
from sporeling.composites.spectral import *
from sporeling.composites.updates import *
from sporeling.ops.aliases import *
from sporeling.ops.classes import *
from sporeling.ops.gradients import *
from sporeling.ops.neural import *
from sporeling.ops.primitive import *
from sporeling.ops.staged import *
