"""Probability distributions, and invertible maps between them."""

from sporeling.nn.probability import bijector as bijector
from sporeling.nn.probability import distribution as distribution
