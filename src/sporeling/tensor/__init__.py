"""Tensors, and the means to define operators on them."""

from sporeling.tensor.buffer import Buffer
from sporeling.tensor.definition import build, composite, node_of, tensor_of
from sporeling.tensor.parameter import Parameter
from sporeling.tensor.promotion import promoted
from sporeling.tensor.tape import active
from sporeling.tensor.tensor import Operand, Scalar, Tensor

__all__ = [
    "Buffer",
    "Operand",
    "Parameter",
    "Scalar",
    "Tensor",
    "active",
    "build",
    "composite",
    "node_of",
    "promoted",
    "tensor_of",
]
