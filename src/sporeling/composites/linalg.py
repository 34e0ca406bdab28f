"""Solving and decomposing. Leading axes are a batch."""

from __future__ import annotations

from typing import Any

import numpy as np

from sporeling.composites import diagonals, elementary, shapes
from sporeling.composites.arguments import float_info, integer, one_of, require
from sporeling.composites.arithmetic import maximum, where
from sporeling.composites.creation import eye, iota
from sporeling.composites.hosted import on_host, several_on_host, tensors_of
from sporeling.composites.padding import padded
from sporeling.ir import Array, dtypes
from sporeling.primitives import library
from sporeling.tensor import Operand, Tensor, build, composite, node_of, promoted, tensor_of
from sporeling.tensor.promotion import promote_types

__all__ = [
    "adjoint", "cholesky", "cholesky_inverse", "cholesky_solve", "det", "eig", "eigvals", "geqrf", "inverse", "logdet",
    "lstsq", "lu_solve", "lu_unpack", "matrix_exp", "matrix_power", "matrix_solve", "orgqr", "ormqr", "pinv", "qr",
    "slogdet", "svd", "triangular_solve",
]  # fmt: skip


def _identity_for(caller: str, x: Tensor) -> Tensor:
    require(caller, x.ndim > 1 and x.shape[-1] == x.shape[-2], "square matrices are needed", f"the shape {x.shape}")
    return eye(x.shape[-1], dtype=x.dtype).broadcast_to(x.shape)


@composite
def adjoint(x: Tensor) -> Tensor:
    """The conjugate transpose of the last two axes."""
    return elementary.conj(x.swapaxes(-2, -1))


@composite
def matrix_solve(matrix: Tensor, rhs: Tensor, adjoint: bool = False) -> Tensor:
    """The `x` of `matrix @ x == rhs`, or of that with the matrix's adjoint."""
    return tensor_of(library.Solve()(*promoted(matrix.mH if adjoint else matrix, rhs, inexact=True)))


@composite
def inverse(input: Tensor) -> Tensor:
    """The inverse matrix."""
    return matrix_solve(input, _identity_for("inverse", input))


@composite
def triangular_solve(
    b: Tensor, A: Tensor, upper: bool = True, transpose: bool = False, unitriangular: bool = False
) -> tuple[Tensor, Tensor]:
    """The `x` of `A @ x == b`, reading one triangle of `A`, and a copy of `A`."""
    triangle = diagonals.triu(A) if upper else diagonals.tril(A)
    triangle = diagonals.diagonal_scatter(triangle, 1, 0, -2, -1) if unitriangular else triangle
    return matrix_solve(triangle.mT if transpose else triangle, b), A


@composite
def slogdet(input: Tensor) -> tuple[Tensor, Tensor]:
    """The determinant's sign, and the logarithm of its size."""
    sign, size = tensors_of(library.Determinant()(node_of(elementary.inexact(input))))
    return sign[..., 0, 0], size[..., 0, 0]


@composite
def det(input: Tensor) -> Tensor:
    """The determinant."""
    x = elementary.inexact(input)
    sign, size = slogdet(x.astype(promote_types(x.dtype, dtypes.float64)))
    return (sign * elementary.exp(size)).astype(x.dtype)


@composite
def logdet(input: Tensor) -> Tensor:
    """The logarithm of the determinant."""
    sign, size = slogdet(input)
    return elementary.log(sign) + size


@composite
def cholesky(input_x: Tensor, upper: bool = False) -> Tensor:
    """The lower (or upper) triangular factor of a positive definite matrix."""
    return adjoint(cholesky(adjoint(input_x))) if upper else build(library.Cholesky(), input_x)


@composite
def cholesky_solve(input: Tensor, input2: Tensor, upper: bool = False) -> Tensor:
    """The `x` of `a @ x == input`, given the Cholesky factor `input2` of `a`."""
    lower = diagonals.tril(adjoint(input2) if upper else input2)
    return matrix_solve(lower, matrix_solve(lower, input), adjoint=True)


@composite
def cholesky_inverse(input_x: Tensor, upper: bool = False) -> Tensor:
    """The inverse of a matrix, given its Cholesky factor."""
    return cholesky_solve(_identity_for("cholesky_inverse", input_x), input_x, upper)


def _complete_basis(columns: Array) -> Array:
    return np.linalg.qr(columns, "complete")[0][..., columns.shape[-1] :]


def _completed(columns: Tensor) -> Tensor:
    """Orthonormal columns, followed by enough others to make the matrix square."""
    *batch, m, k = columns.shape
    if m == k:
        return columns
    return shapes.concat([columns, on_host(_complete_basis, [columns], (*batch, m, m - k), columns.dtype)], -1)


@composite
def qr(input: Tensor, mode: str = "reduced") -> tuple[Tensor, Tensor]:
    """An orthonormal `q` and an upper triangular `r` with `q @ r == input`. With "complete", `q` is square."""
    q, r = tensors_of(library.Qr()(node_of(elementary.inexact(input))))
    if one_of("qr", "mode", mode, ("reduced", "complete", "r")) == "complete":
        return _completed(q), padded(r, [*[(0, 0)] * (r.ndim - 2), (0, q.shape[-2] - q.shape[-1]), (0, 0)])
    return q.new_zeros(0) if mode == "r" else q, r


@composite
def svd(input: Tensor, full_matrices: bool = False, compute_uv: bool = True) -> Any:
    """The singular values `s`, greatest first, and then `u` and `v` with `(u * s) @ v.mH == input`."""
    u, s, vh = tensors_of(library.Svd()(node_of(elementary.inexact(input))))
    values = elementary.real(s[..., 0, :])
    if not compute_uv:
        return values
    return (values, _completed(u), _completed(adjoint(vh))) if full_matrices else (values, u, adjoint(vh))


@composite
def pinv(x: Tensor, *, atol: Operand | None = None, rtol: Operand | None = None, hermitian: bool = False) -> Tensor:
    """The pseudo-inverse. Singular values up to `atol`, or `rtol` times the greatest, count as zero."""
    x = diagonals.tril(x) + adjoint(diagonals.tril(x, -1)) if hermitian else x
    s, u, v = svd(x)
    if rtol is None:
        rtol = max(x.shape[-2:]) * float(float_info(s.dtype).eps) if atol is None else 0.0
    is_kept = s > maximum(s[..., :1] * rtol, 0.0 if atol is None else atol)
    return (v * (is_kept / where(is_kept, s, 1))[..., None, :]) @ adjoint(u)  # type: ignore[no-any-return]


@composite
def lstsq(input: Tensor, A: Tensor) -> Tensor:
    """The least `x` that minimises the norm of `input @ x - A`."""
    return pinv(input) @ A


@composite
def eig(A: Tensor) -> tuple[Tensor, ...]:
    """The complex eigenvalues, and the eigenvectors as columns. There is no gradient."""
    dtype = promote_types(_identity_for("eig", A).dtype, dtypes.complex64)
    return several_on_host(np.linalg.eig, [A], [(A.shape[:-1], dtype), (A.shape, dtype)])


def eigvals(A: Tensor) -> Tensor:
    """The complex eigenvalues. There is no gradient."""
    return eig(A)[0]


@composite
def matrix_power(input: Tensor, n: int) -> Tensor:
    """A matrix multiplied by itself `n` times. A negative `n` inverts it."""
    identity = _identity_for("matrix_power", input)
    if integer("matrix_power", "n", n) < 2:
        return matrix_power(inverse(input), -n) if n < 0 else input if n else identity
    half = matrix_power(input, n // 2)
    return half @ half @ input if n % 2 else half @ half


def _matrix_exp(a: Array) -> Any:
    import scipy.linalg

    return scipy.linalg.expm(a)


@composite
def matrix_exp(input: Tensor) -> Tensor:
    """The matrix exponential. There is no gradient."""
    x = elementary.inexact(input)
    return on_host(_matrix_exp, [x], x.shape, _identity_for("matrix_exp", x).dtype)


def _reflections(vectors: Tensor, tau: Tensor) -> Tensor:
    """The square product of the Householder reflections that `geqrf` gives."""
    size = vectors.shape[-2]
    q, rows = eye(size, dtype=vectors.dtype), iota((size, 1))
    for k in range(tau.shape[-1]):
        v = where(rows > k, vectors[..., k, None], rows == k)
        q = q - (q @ v) * tau[..., k, None, None] @ adjoint(v)
    return q


def _householder(a: Array) -> tuple[Array, Array]:
    reflectors, tau = np.linalg.qr(a, "raw")
    return reflectors.swapaxes(-2, -1), tau


@composite
def geqrf(input: Tensor) -> tuple[Tensor, ...]:
    """A QR decomposition in LAPACK's form: `r` over the reflections' vectors, and their scales."""
    x = elementary.inexact(input)
    return several_on_host(_householder, [x], [(x.shape, x.dtype), ((*x.shape[:-2], min(x.shape[-2:])), x.dtype)])


@composite
def orgqr(input: Tensor, input2: Tensor) -> Tensor:
    """The `q` of what `geqrf` gives."""
    return _reflections(input, input2)[..., : input.shape[-1]]


@composite
def ormqr(input: Tensor, tau: Tensor, other: Tensor, left: bool = True, transpose: bool = False) -> Tensor:
    """Multiply `other` by the square `q` of what `geqrf` gives, or by its adjoint."""
    q = adjoint(_reflections(input, tau)) if transpose else _reflections(input, tau)
    return q @ other if left else other @ q


def _permutation(pivots: Array, size: int) -> Array:
    if pivots.ndim > 1:
        return np.stack([_permutation(row, size) for row in pivots])
    matrix = np.eye(size)
    for row, pivot in enumerate(pivots - 1):
        matrix[:, [row, pivot]] = matrix[:, [pivot, row]]
    return matrix


@composite
def lu_unpack(
    LU_data: Tensor, LU_pivots: Tensor, unpack_data: bool = True, unpack_pivots: bool = True
) -> tuple[Any, ...]:
    """The permutation, lower and upper matrices of a packed LU decomposition. A part not asked for is None."""
    *batch, m, n = LU_data.shape
    permutation = on_host(_permutation, [LU_pivots], (*batch, m, m), LU_data.dtype, m) if unpack_pivots else None
    lower = diagonals.diagonal_scatter(diagonals.tril(LU_data), 1, 0, -2, -1)[..., : min(m, n)]
    return permutation, *((lower, diagonals.triu(LU_data)[..., : min(m, n), :]) if unpack_data else (None, None))


@composite
def lu_solve(b: Tensor, LU_data: Tensor, LU_pivots: Tensor) -> Tensor:
    """The `x` of `a @ x == b`, given the packed LU decomposition of `a`."""
    permutation, lower, upper = lu_unpack(LU_data, LU_pivots)
    return matrix_solve(upper, matrix_solve(lower, permutation.mT @ b))
