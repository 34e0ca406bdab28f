"""Operator classes with options: arithmetic, reductions and linear algebra."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from sporeling.composites import (
    arithmetic,
    diagonals,
    elementary,
    linalg,
    norms,
    padding,
    products,
    reductions,
    sorting,
    special,
    spectral,
)
from sporeling.composites.arguments import Axes, limits
from sporeling.ir import DType, dtypes
from sporeling.ops.primitive import Call, configured
from sporeling.tensor import Operand, Tensor, composite
from sporeling.tensor.promotion import result_type

__all__ = [
    "ApproximateEqual", "ArgMaxWithValue", "ArgMinWithValue", "Argmax", "Argmin", "BartlettWindow", "BatchMatMul",
    "Betainc", "BlackmanWindow", "Cdist", "Cholesky", "CholeskyInverse", "CholeskySolve", "Complex", "Cross", "CumProd",
    "CumSum", "Cummax", "Cummin", "CumulativeLogsumexp", "DivNoNan", "Eig", "Einsum", "EqualCount", "EuclideanNorm",
    "FFTWithSize", "HammingWindow", "IsClose", "Logit", "LpNorm", "LuUnpack", "MatMul", "MatrixInverse", "MatrixPower",
    "MatrixSolve", "MatrixTriangularSolve", "Median", "MulNoNan", "Mvlgamma", "NanToNum", "Ormqr", "Pdist", "Qr",
    "Quantile", "RealDiv", "ReduceAll", "ReduceAny", "ReduceMax", "ReduceMean", "ReduceMin", "ReduceProd", "ReduceStd",
    "ReduceSum", "Renorm", "Round", "SquareSumAll", "SquaredDifference", "Svd",
]  # fmt: skip


@configured
def RealDiv() -> Call:
    """Divide. The quotient of integers is truncated."""
    return lambda x, y: arithmetic.div(x, y, rounding_mode=None if result_type(x, y).is_inexact else "trunc")


@configured
def DivNoNan() -> Call:
    """Divide, giving 0 where the divisor is 0."""
    return lambda x1, x2: arithmetic.where(x2 == 0, 0, x1 / arithmetic.where(x2 == 0, 1, x2))


@configured
def MulNoNan() -> Call:
    """Multiply, giving 0 where the second factor is 0."""
    return lambda x, y: arithmetic.where(y == 0, 0, x) * y


@configured
def SquaredDifference() -> Call:
    """`(x - y) ** 2`."""
    return lambda x, y: elementary.square(x - y)


@configured
def SquareSumAll() -> Call:
    """The sum of the squares of each of two tensors."""
    return lambda x, y: (reductions.sum(x * x), reductions.sum(y * y))


@configured
def Round() -> Call:
    """Round, with halves going to the even neighbour."""
    return lambda input, decimals=0: elementary.round(input, decimals=decimals)


@configured
def Complex() -> Call:
    """Complex numbers from their two parts."""
    return special.complex_of


@configured
def Betainc() -> Call:
    """The regularised incomplete beta function. There is no gradient."""
    return special.betainc


@configured
def Logit(eps: float = -1.0) -> Call:
    """The inverse of the sigmoid."""
    return lambda input: special.logit(input, eps)


@configured
def Mvlgamma(p: int) -> Call:
    """The logarithm of the gamma function in `p` dimensions."""
    return lambda x: special.mvlgamma(x, p)


@configured
def NanToNum(nan: float | None = None, posinf: float | None = None, neginf: float | None = None) -> Call:
    """Replace NaN and the infinities."""
    return lambda input: special.nan_to_num(input, nan, posinf, neginf)


@configured
def IsClose(rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> Call:
    """Where two tensors are close."""
    return lambda input, other: special.isclose(input, other, rtol, atol, equal_nan)


@configured
def ApproximateEqual(tolerance: float = 1e-5) -> Call:
    """Where two tensors differ by less than `tolerance`."""
    return lambda x, y: special.approximate_equal(x, y, tolerance)


@configured
def EqualCount() -> Call:
    """How many elements of two tensors are equal, with the shape (1,)."""
    return lambda x, y: reductions.sum(x == y, dtype=x.dtype).reshape(1)


@configured
def ReduceSum(keep_dims: bool = False, skip_mode: bool = False) -> Call:
    """The sum, in the input's dtype. With `skip_mode`, an empty `axis` means none rather than all."""
    return lambda x, axis=(): x if skip_mode and axis in ((), []) else reductions.sum(x, axis, keep_dims, dtype=x.dtype)


@configured
def ReduceMean(keep_dims: bool = False) -> Call:
    """The mean, in the input's dtype."""
    return lambda x, axis=(): reductions.mean(x, axis, keep_dims)


@configured
def ReduceProd(keep_dims: bool = False) -> Call:
    """The product, in the input's dtype."""
    return lambda x, axis=(): reductions.prod(x, axis, keep_dims, x.dtype)


@configured
def ReduceMax(keep_dims: bool = False) -> Call:
    """The greatest element."""
    return lambda x, axis=(): reductions.amax(x, axis, keep_dims)


@configured
def ReduceMin(keep_dims: bool = False) -> Call:
    """The least element."""
    return lambda x, axis=(): reductions.amin(x, axis, keep_dims)


@configured
def ReduceAll(keep_dims: bool = False) -> Call:
    """Whether every element is true."""
    return lambda input, axis=None: reductions.all(input, axis, keep_dims)


@configured
def ReduceAny(keep_dims: bool = False) -> Call:
    """Whether some element is true."""
    return lambda x, axis=(): reductions.any(x, axis, keep_dims)


@configured
def ReduceStd(axis: Axes = (), unbiased: bool = True, keep_dims: bool = False) -> Call:
    """The standard deviation and the mean."""
    return lambda x: reductions.std_mean(x, axis, unbiased, keep_dims)


@configured
def Argmax(axis: int = -1, output_type: DType = dtypes.int32) -> Call:
    """The first index of the greatest element."""
    return lambda input_x: reductions.argmax(input_x, axis).astype(output_type)


@configured
def Argmin(axis: int = -1, output_type: DType = dtypes.int32) -> Call:
    """The first index of the least element."""
    return lambda x: reductions.argmin(x, axis).astype(output_type)


@configured
def ArgMaxWithValue(axis: int = 0, keep_dims: bool = False) -> Call:
    """The index of the greatest element, and then that element."""
    return lambda input: reductions.max(input, axis, keep_dims)[::-1]


@configured
def ArgMinWithValue(axis: int = 0, keep_dims: bool = False) -> Call:
    """The index of the least element, and then that element."""
    return lambda input: reductions.min(input, axis, keep_dims)[::-1]


@configured
def Median(global_median: bool = False, axis: int = 0, keep_dims: bool = False, ignore_nan: bool = False) -> Call:
    """The middle value and its index: along `axis`, or of all elements, with the index 0."""
    median = sorting.nanmedian if ignore_nan else sorting.median
    return lambda x: (median(x.ravel())[0], Tensor(0)) if global_median else median(x, axis, keep_dims)


@configured
def Quantile(dim: int | None = None, keep_dims: bool = False, ignore_nan: bool = False) -> Call:
    """Quantiles, interpolated linearly."""
    return lambda input, q: (sorting.nanquantile if ignore_nan else sorting.quantile)(input, q, dim, keep_dims)


@composite
def _running(x: Tensor, axis: int, scan: Call, neutral: Operand, exclusive: bool, reverse: bool) -> Tensor:
    y = scan(x.flip(axis) if reverse else x, axis)
    if exclusive:
        y = padding.padded(y, [(1, -1) if k == axis % x.ndim else (0, 0) for k in range(x.ndim)], value=neutral)
    return y.flip(axis) if reverse else y  # type: ignore[no-any-return]


@configured
def CumSum(exclusive: bool = False, reverse: bool = False) -> Call:
    """Running sums, perhaps without each element itself, perhaps from the end."""
    return lambda input, axis: _running(input, axis, reductions.cumsum, 0, exclusive, reverse)


@configured
def CumProd(exclusive: bool = False, reverse: bool = False) -> Call:
    """Running products, perhaps without each element itself, perhaps from the end."""
    return lambda x, axis: _running(x, axis, reductions.cumprod, 1, exclusive, reverse)


@configured
def CumulativeLogsumexp(exclusive: bool = False, reverse: bool = False) -> Call:
    """Running `logsumexp`, perhaps without each element itself, perhaps from the end."""
    return lambda x, axis: _running(x, int(axis), reductions.logcumsumexp, limits(x.dtype)[0], exclusive, reverse)


@configured
def Cummax(axis: int) -> Call:
    """Running maxima and their indices."""
    return lambda input: reductions.cummax(input, axis)


@configured
def Cummin(axis: int) -> Call:
    """Running minima and their indices."""
    return lambda input: reductions.cummin(input, axis)


@configured
def LpNorm(axis: Axes, p: int = 2, keep_dims: bool = False, epsilon: float = 1e-12) -> Call:
    """The `p`-norm, but at least `epsilon`."""
    return lambda input: norms.vector_norm(input, p, axis, keep_dims).clamp(epsilon)


@configured
def EuclideanNorm(keep_dims: bool = False) -> Call:
    """The 2-norm, in the input's dtype."""
    return lambda x, axes: norms.vector_norm(x, 2, axes, keep_dims).astype(x.dtype)


@configured
def Renorm(p: float, dim: int, maxnorm: float) -> Call:
    """Limit the norm of each entry along `dim`."""
    return lambda x: norms.renorm(x, p, dim, maxnorm)


@configured
def Cdist(p: float = 2.0) -> Call:
    """The distances between the rows of two matrices."""
    return lambda x1, x2: norms.cdist(x1, x2, p)


@configured
def Pdist(p: float = 2.0) -> Call:
    """The distances between the rows of one matrix."""
    return lambda x: norms.pdist(x, p)


@composite
def _product(a: Tensor, b: Tensor, transpose_a: bool, transpose_b: bool, is_batched: bool) -> Tensor:
    return (products.bmm if is_batched else products.mm)(a.mT if transpose_a else a, b.mT if transpose_b else b)


@configured
def MatMul(transpose_a: bool = False, transpose_b: bool = False) -> Call:
    """The product of two matrices, either of which may be transposed first."""
    return lambda input, mat2: _product(input, mat2, transpose_a, transpose_b, False)


@configured
def BatchMatMul(transpose_a: bool = False, transpose_b: bool = False) -> Call:
    """The products of two batches of matrices, either of which may be transposed first."""
    return lambda x, y: _product(x, y, transpose_a, transpose_b, True)


@configured
def Einsum(equation: str) -> Call:
    """Sum products of a tuple of tensors, in Einstein's notation."""
    return lambda x: products.einsum(equation, *x)


@configured
def Cross(dim: int = -65530) -> Call:
    """Cross products. The default `dim` means the first axis of size 3."""
    return lambda input, other: products.cross(input, other, None if dim == -65530 else dim)


@configured
def MatrixInverse(adjoint: bool = False) -> Call:
    """The inverse of a matrix, or of its adjoint."""
    return lambda x: linalg.inverse(x.mH if adjoint else x)


@configured
def MatrixPower(n: int) -> Call:
    """A power of a matrix."""
    return lambda x: linalg.matrix_power(x, n)


@configured
def MatrixSolve(adjoint: bool = False) -> Call:
    """Solve linear systems."""
    return functools.partial(linalg.matrix_solve, adjoint=adjoint)


@configured
def MatrixTriangularSolve(lower: bool = True, adjoint: bool = False) -> Call:
    """Solve linear systems, reading one triangle of the matrix."""
    return lambda matrix, rhs: linalg.matrix_solve((diagonals.tril if lower else diagonals.triu)(matrix), rhs, adjoint)


@configured
def Cholesky(upper: bool = False) -> Call:
    """The Cholesky factor."""
    return functools.partial(linalg.cholesky, upper=upper)


@configured
def CholeskyInverse(upper: bool = False) -> Call:
    """The inverse of a matrix, given its Cholesky factor."""
    return functools.partial(linalg.cholesky_inverse, upper=upper)


@configured
def CholeskySolve(upper: bool = False) -> Call:
    """Solve linear systems, given a Cholesky factor."""
    return functools.partial(linalg.cholesky_solve, upper=upper)


@configured
def Qr(full_matrices: bool = False) -> Call:
    """The QR decomposition."""
    return lambda x: linalg.qr(x, "complete" if full_matrices else "reduced")


@configured
def Svd(full_matrices: bool = False, compute_uv: bool = True) -> Call:
    """The singular values, then `u` and `v`, which are empty without `compute_uv`."""
    return lambda input: (
        linalg.svd(input, full_matrices)
        if compute_uv
        else (linalg.svd(input, compute_uv=False), input.new_zeros(0), input.new_zeros(0))
    )


@configured
def Eig(compute_v: bool = False) -> Call:
    """The eigenvalues and the eigenvectors, which are empty without `compute_v`."""
    return lambda x: linalg.eig(x) if compute_v else (values := linalg.eigvals(x), values.new_zeros(0))


@configured
def LuUnpack(unpack_data: bool = True, unpack_pivots: bool = True) -> Call:
    """The parts of a packed LU decomposition."""
    return functools.partial(linalg.lu_unpack, unpack_data=unpack_data, unpack_pivots=unpack_pivots)


@configured
def Ormqr(left: bool = True, transpose: bool = False) -> Call:
    """Multiply by a product of Householder reflections."""
    return functools.partial(linalg.ormqr, left=left, transpose=transpose)


@configured
def FFTWithSize(
    signal_ndim: int,
    inverse: bool,
    real: bool,
    norm: str = "backward",
    onesided: bool = True,
    signal_sizes: Sequence[int] = (),
) -> Call:
    """A Fourier transform over the last `signal_ndim` axes."""
    transforms = (spectral.rfftn, spectral.irfftn) if real and onesided else (spectral.fftn, spectral.ifftn)

    def call(x: Tensor) -> Tensor:
        y = transforms[inverse](x, signal_sizes or None, range(-signal_ndim, 0), norm)
        return elementary.real(y) if real and inverse else y

    return call


@configured
def BartlettWindow(periodic: bool = True, dtype: DType = dtypes.float32) -> Call:
    """A triangular window."""
    return functools.partial(spectral.bartlett_window, periodic=periodic, dtype=dtype)


@configured
def BlackmanWindow(periodic: bool = True, dtype: DType = dtypes.float32) -> Call:
    """Blackman's window."""
    return functools.partial(spectral.blackman_window, periodic=periodic, dtype=dtype)


@configured
def HammingWindow(
    periodic: bool = True, alpha: float = 0.54, beta: float = 0.46, dtype: DType = dtypes.float32
) -> Call:
    """Hamming's window."""
    return functools.partial(spectral.hamming_window, periodic=periodic, alpha=alpha, beta=beta, dtype=dtype)
