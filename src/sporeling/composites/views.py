"""Operators whose results share their elements with their first argument."""

from sporeling.tensor import composite

view = composite
