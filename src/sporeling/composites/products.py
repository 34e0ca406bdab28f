"""Products of vectors, matrices and tensors."""

from __future__ import annotations

from sporeling import primitives as p
from sporeling.composites.arguments import require, tensor_argument
from sporeling.tensor import Tensor, composite, promoted, tensor_of

__all__ = ["bmm", "matmul", "mm"]


@composite
def matmul(input: Tensor, other: Tensor) -> Tensor:
    """The matrix product, by NumPy's rules: leading axes broadcast, and a vector is a row or column as needed."""
    a, b = promoted(tensor_argument("matmul", input), tensor_argument("matmul", other))
    require("matmul", a.ndim and b.ndim, "neither operand may be a scalar", f"the shapes {a.shape} and {b.shape}")
    c = p.MatMul()(a if a.ndim > 1 else p.reshape(a, (1, *a.shape)), b if b.ndim > 1 else p.reshape(b, (*b.shape, 1)))
    return tensor_of(p.reshape(c, c.shape[:-2] + a.shape[-2:-1] + (b.shape[-1:] if b.ndim > 1 else ())))


@composite
def bmm(input_x: Tensor, mat2: Tensor) -> Tensor:
    """The products of two batches of matrices."""
    require("bmm", min(input_x.ndim, mat2.ndim) > 1, "matrices are needed", f"{input_x.shape} and {mat2.shape}")
    return matmul(input_x, mat2)


@composite
def mm(input: Tensor, mat2: Tensor) -> Tensor:
    """The product of two matrices."""
    require("mm", input.ndim == mat2.ndim == 2, "two matrices are needed", f"{input.shape} and {mat2.shape}")
    return matmul(input, mat2)
