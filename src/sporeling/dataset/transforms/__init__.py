"""Transforms that are not particular to pictures or text."""

from sporeling.dataset.transforms.arrays import *
from sporeling.dataset.transforms.base import *
