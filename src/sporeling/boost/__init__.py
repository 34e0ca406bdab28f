"""Ways to train with less memory."""

from sporeling.boost.grad_accumulation import *
