"""Linear algebra under PyTorch's names."""

from __future__ import annotations

from sporeling.composites import norms
from sporeling.composites.arguments import Axes
from sporeling.composites.linalg import inverse as inv
from sporeling.composites.linalg import qr
from sporeling.composites.norms import norm
from sporeling.ir import DType
from sporeling.tensor import Tensor

__all__ = ["inv", "matrix_norm", "norm", "qr", "vector_norm"]


def vector_norm(
    x: Tensor, ord: float = 2, dim: Axes = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Tensor:
    """The `ord`-norm of the elements along `dim`."""
    return norms.vector_norm(x, ord, dim, keepdim, dtype=dtype)


def matrix_norm(
    A: Tensor, ord: float | str = "fro", dim: Axes = (-2, -1), keepdim: bool = False, *, dtype: DType | None = None
) -> Tensor:
    """A matrix norm over the two axes `dim`."""
    return norms.matrix_norm(A, ord, dim, keepdim, dtype=dtype)
