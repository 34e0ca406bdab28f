"""MindSpore's files."""

from sporeling.formats import checkpoint, models
from sporeling.formats.checkpoint import *
from sporeling.formats.models import *

__all__ = [*checkpoint.__all__, *models.__all__]
