"""Layers that are plain tensor operations."""

from __future__ import annotations

from collections.abc import Sequence

from sporeling import ops
from sporeling.common.sparse_tensor import COOTensor, CSRTensor
from sporeling.composites.neural.support import Sizes
from sporeling.ir import DType, dtypes
from sporeling.nn.configured import Configured, Positive
from sporeling.tensor import Tensor

__all__ = [
    "DiGamma", "IGamma", "L1Regularizer", "LBeta", "LGamma", "MatDet", "MatInverse", "MatMul", "MatrixDiag",
    "MatrixDiagPart", "MatrixSetDiag", "Moments", "Norm", "OneHot", "Range", "ReduceLogSumExp", "Roll",
    "SparseTensorDenseMatmul", "SparseToDense", "Tril", "Triu",
]  # fmt: skip


class MatMul(Configured):
    """The matrix product, of operands whose last two axes may first be swapped."""

    transpose_x1: bool = False
    transpose_x2: bool = False

    def construct(self, x1: Tensor, x2: Tensor) -> Tensor:
        operands = ((x1, self.transpose_x1), (x2, self.transpose_x2))
        return ops.matmul(*(x.swapaxes(-1, -2) if swapped and x.ndim > 1 else x for x, swapped in operands))


class Moments(Configured):
    """The mean and the biased variance along `axis`."""

    axis: Sizes | None = None
    keep_dims: bool | None = None

    def construct(self, x: Tensor) -> tuple[Tensor, Tensor]:
        return ops.var_mean(x, self.axis, 0, bool(self.keep_dims))[::-1]


class Norm(Configured):
    """The 2-norm along `axis`."""

    axis: Sizes = ()
    keep_dims: bool = False

    def construct(self, x: Tensor) -> Tensor:
        return ops.sqrt(ops.sum(x * x, self.axis, self.keep_dims))


class ReduceLogSumExp(Configured):
    """`log(sum(exp(x)))` along `axis`, without overflow."""

    axis: Sizes
    keep_dims: bool = False

    def construct(self, x: Tensor) -> Tensor:
        return ops.logsumexp(x, self.axis, self.keep_dims)


class L1Regularizer(Configured):
    """`scale` times the sum of the absolute values."""

    scale: Positive

    def construct(self, weights: Tensor) -> Tensor:
        return ops.sum(ops.abs(weights)) * float(self.scale)


class OneHot(Configured):
    """Adds an axis of `depth` that is `on_value` at each index and `off_value` elsewhere."""

    axis: int = -1
    depth: int = 1
    on_value: float = 1.0
    off_value: float = 0.0
    dtype: DType = dtypes.float32

    def construct(self, indices: Tensor) -> Tensor:
        return ops.one_hot(indices, self.depth, self.on_value, self.off_value, self.axis).astype(self.dtype)


class Range(Configured):
    """The numbers from `start` up to `limit` in steps of `delta`, or from zero up to `start`."""

    start: float
    limit: float | None = None
    delta: float = 1

    def construct(self) -> Tensor:
        numbers = ops.arange(self.start, self.limit, self.delta)
        return numbers if numbers.dtype.is_float else numbers.astype(dtypes.int32)


class Roll(Configured):
    """Shifts elements along `axis`, and brings those that leave in at the other end."""

    shift: Sizes
    axis: int | Sequence[int]

    def construct(self, input_x: Tensor) -> Tensor:
        return ops.roll(input_x, self.shift, self.axis)


class Tril(Configured):
    """Zeroes what lies above the diagonal `k`."""

    def construct(self, x: Tensor, k: int = 0) -> Tensor:
        return ops.tril(x, k)


class Triu(Configured):
    """Zeroes what lies below the diagonal `k`."""

    def construct(self, x: Tensor, k: int = 0) -> Tensor:
        return ops.triu(x, k)


class LGamma(Configured):
    """The logarithm of the gamma function's size."""

    def construct(self, x: Tensor) -> Tensor:
        return ops.lgamma(x)


class DiGamma(Configured):
    """The derivative of LGamma."""

    def construct(self, x: Tensor) -> Tensor:
        return ops.digamma(x)


class IGamma(Configured):
    """The regularised lower incomplete gamma function."""

    def construct(self, a: Tensor, x: Tensor) -> Tensor:
        return ops.igamma(a, x)


class LBeta(Configured):
    """The logarithm of the beta function."""

    def construct(self, x: Tensor, y: Tensor) -> Tensor:
        return ops.lgamma(x) + ops.lgamma(y) - ops.lgamma(x + y)


class MatDet(Configured):
    """The determinant."""

    def construct(self, a: Tensor) -> Tensor:
        return ops.det(a)


class MatInverse(Configured):
    """The inverse of a matrix."""

    def construct(self, a: Tensor) -> Tensor:
        return ops.inverse(a)


class MatrixDiag(Configured):
    """Matrices with the given diagonals."""

    def construct(self, input_x: Tensor) -> Tensor:
        return ops.diag_embed(input_x)


class MatrixDiagPart(Configured):
    """The diagonals of matrices."""

    def construct(self, input_x: Tensor) -> Tensor:
        return ops.diagonal(input_x, 0, -2, -1)


class MatrixSetDiag(Configured):
    """Matrices with their diagonals replaced."""

    def construct(self, input_x: Tensor, diagonal: Tensor) -> Tensor:
        return ops.matrix_set_diag(input_x, diagonal)


class SparseTensorDenseMatmul(Configured):
    """The product of a matrix, given by the `indices` and `values` of its entries, with a dense one."""

    adjoint_st: bool = False
    adjoint_dt: bool = False

    def construct(self, indices: Tensor, values: Tensor, sparse_shape: Sequence[int], dense: Tensor) -> Tensor:
        matrix = COOTensor(indices, values, sparse_shape)
        if self.adjoint_st:
            matrix = COOTensor(ops.flip(indices, [1]), ops.conj(values), sparse_shape[::-1])
        return matrix.mm(ops.adjoint(dense) if self.adjoint_dt else dense)


class SparseToDense(Configured):
    """A sparse tensor as a dense one."""

    def construct(self, sparse_tensor: COOTensor | CSRTensor) -> Tensor:
        return sparse_tensor.to_dense()
