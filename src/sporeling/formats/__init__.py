"""MindSpore's files."""

from sporeling.formats import checkpoint
from sporeling.formats.checkpoint import *

__all__ = [*checkpoint.__all__]
