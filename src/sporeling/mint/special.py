"""Special functions under PyTorch's names."""

from __future__ import annotations

from sporeling.composites.elementary import expm1, log1p, round
from sporeling.composites.neural import activations
from sporeling.composites.special import erfc, exp2, sinc
from sporeling.ir import DType
from sporeling.tensor import Tensor

__all__ = ["erfc", "exp2", "expm1", "log1p", "log_softmax", "round", "sinc"]


def log_softmax(input: Tensor, dim: int = -1, *, dtype: DType | None = None) -> Tensor:
    """The logarithm of the softmax along `dim`."""
    return activations.log_softmax(input, dim, dtype=dtype)
