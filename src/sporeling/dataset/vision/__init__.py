"""Transforms for pictures."""

from sporeling.dataset.vision.base import *
from sporeling.dataset.vision.boxes import *
from sporeling.dataset.vision.codecs import *
from sporeling.dataset.vision.colour import *
from sporeling.dataset.vision.conversions import *
from sporeling.dataset.vision.geometry import *
from sporeling.dataset.vision.mixing import *
from sporeling.dataset.vision.policies import *
from sporeling.dataset.vision.warps import *
