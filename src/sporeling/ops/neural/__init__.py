"""Operators of neural networks."""

from sporeling.composites.neural.activations import *
from sporeling.composites.neural.classification import *
from sporeling.composites.neural.convolution import *
from sporeling.composites.neural.ctc import *
from sporeling.composites.neural.detection import *
from sporeling.composites.neural.dropout import *
from sporeling.composites.neural.linear import *
from sporeling.composites.neural.losses import *
from sporeling.composites.neural.normalization import *
from sporeling.composites.neural.patches import *
from sporeling.composites.neural.resampling import *
from sporeling.ops.neural.functions import *
