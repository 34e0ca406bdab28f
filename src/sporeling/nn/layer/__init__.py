"""Layers."""

from sporeling.nn.layer.activation import *
from sporeling.nn.layer.basic import *
from sporeling.nn.layer.combined import *
from sporeling.nn.layer.conv import *
from sporeling.nn.layer.embedding import *
from sporeling.nn.layer.image import *
from sporeling.nn.layer.math import *
from sporeling.nn.layer.normalization import *
from sporeling.nn.layer.padding import *
from sporeling.nn.layer.pooling import *
from sporeling.nn.layer.rnns import *
from sporeling.nn.layer.transformer import *
