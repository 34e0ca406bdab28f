"""Dtypes, initializers, parameters and the global seed."""

from sporeling.common import dtype, parameter, seed, sparse_tensor
from sporeling.common import initializer as initializer
from sporeling.common.dtype import *
from sporeling.common.parameter import *
from sporeling.common.seed import *
from sporeling.common.sparse_tensor import *
from sporeling.tensor import Tensor as Tensor

__all__ = ["dtype"]
__all__ += dtype.__all__
__all__ += parameter.__all__
__all__ += seed.__all__
__all__ += sparse_tensor.__all__
