"""Diagonals and triangles of matrices. A positive offset is above the main diagonal."""

from __future__ import annotations

import numpy as np

from sporeling import primitives as p
from sporeling.composites import reductions, shapes
from sporeling.composites.arguments import axis_list, require, tensor_argument
from sporeling.composites.arithmetic import masked_fill, where
from sporeling.composites.creation import iota, zeros
from sporeling.composites.padding import padded
from sporeling.composites.subscripts import fitted
from sporeling.ir import DType, Shape, dtypes
from sporeling.tensor import Operand, Tensor, build, composite, node_of, tensor_of
from sporeling.tensor.views import view, written_back

__all__ = [
    "block_diag", "diag", "diag_embed", "diagflat", "diagonal", "diagonal_scatter", "matrix_band_part", "matrix_diag",
    "matrix_diag_part", "matrix_set_diag", "trace", "tril", "tril_indices", "triu", "triu_indices",
]  # fmt: skip


def offsets(caller: str, shape: Shape) -> Tensor:
    """Inside a composite: which diagonal each place of the last two axes lies on."""
    require(caller, len(shape) > 1, "matrices are needed", f"the shape {shape}")
    return iota(shape[-2:], 1) - iota(shape[-2:], 0)


@composite
def tril(input: Tensor, diagonal: int = 0) -> Tensor:
    """Zero what lies above a diagonal."""
    return masked_fill(input, offsets("tril", tensor_argument("tril", input).shape) > diagonal, 0)


@composite
def triu(input: Tensor, diagonal: int = 0) -> Tensor:
    """Zero what lies below a diagonal."""
    return masked_fill(input, offsets("triu", tensor_argument("triu", input).shape) < diagonal, 0)


@composite
def matrix_band_part(x: Tensor, lower: Operand, upper: Operand) -> Tensor:
    """Keep `lower` diagonals below the main one and `upper` above it. A negative count keeps them all."""
    offset = offsets("matrix_band_part", x.shape)
    return masked_fill(x, ((-offset > lower) & (lower >= 0)) | ((offset > upper) & (upper >= 0)), 0)


def tril_indices(row: int, col: int, offset: int = 0, *, dtype: DType = dtypes.int64) -> Tensor:
    """The rows and the columns of a lower triangle."""
    return Tensor(np.stack(np.tril_indices(row, offset, col)), dtype)


def triu_indices(row: int, col: int, offset: int = 0, *, dtype: DType = dtypes.int64) -> Tensor:
    """The rows and the columns of an upper triangle."""
    return Tensor(np.stack(np.triu_indices(row, offset, col)), dtype)


@view
def diagonal(input: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    """A diagonal of the axes `dim1` and `dim2`, as the last axis."""
    require("diagonal", tensor_argument("diagonal", input).ndim > 1, "matrices are needed", f"the shape {input.shape}")
    x = shapes.movedim(input, axis_list("diagonal", (dim1, dim2), input.ndim), (-2, -1))
    (*batch, m, n), row, column = x.shape, max(-offset, 0), max(offset, 0)
    count = max(min(m - row, n - column), 0)
    flat = x.reshape(*batch, m * n)
    return build(p.narrow, flat, axis=len(batch), start=row * n + column if count else 0, count=count, step=n + 1)


@composite
def diagonal_scatter(input: Tensor, src: Operand, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    """A copy with `src` on a diagonal."""
    part = node_of(diagonal(input, offset, dim1, dim2))
    return tensor_of(written_back(node_of(input), part, fitted(src, part)))


@composite
def diag_embed(input: Tensor, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    """Square matrices, over the axes `dim1` and `dim2`, with the last axis of `input` on a diagonal."""
    size = input.shape[-1] + abs(offset)
    matrices = diagonal_scatter(zeros((*input.shape[:-1], size, size), input.dtype), input, offset, -2, -1)
    return shapes.movedim(matrices, (-2, -1), (dim1, dim2))


@composite
def diagflat(input: Tensor, offset: int = 0) -> Tensor:
    """A square matrix with the flattened input on a diagonal."""
    return diag_embed(shapes.ravel(input), offset)


@composite
def diag(input: Tensor) -> Tensor:
    """A tensor of twice the rank, with `input[i...]` at `[i..., i...]` and zeros elsewhere."""
    return diagflat(input).reshape(input.shape * 2)


def vector_or_diagonal(input: Tensor, diagonal: int = 0) -> Tensor:
    require("diag", input.ndim in (1, 2), "a vector or a matrix is needed", f"the shape {input.shape}")
    return diagflat(input, diagonal) if input.ndim == 1 else input.diagonal(diagonal).copy()


@composite
def trace(input: Tensor) -> Tensor:
    """The sum of a matrix's diagonal."""
    require("trace", input.ndim == 2, "a matrix is needed", f"the shape {input.shape}")
    return reductions.sum(diagonal(input), dtype=input.dtype)


@composite
def fill_diagonal(input: Tensor, fill_value: Operand, wrap: bool = False) -> Tensor:
    require(
        "fill_diagonal",
        input.ndim == 2 or len(set(input.shape)) == 1 < input.ndim,
        "a matrix or a cube is needed",
        input.shape,
    )
    rows = iota(input.shape) % (input.shape[1] + 1) if wrap else iota(input.shape)
    for axis in range(1, input.ndim):
        rows = where(rows == iota(input.shape, axis), rows, -1)
    return masked_fill(input, rows >= 0, fill_value)


@composite
def block_diag(*inputs: Tensor) -> Tensor:
    """A matrix with the inputs along its diagonal. Vectors are rows."""
    blocks, rows, start = shapes.atleast_2d(inputs), [], 0
    width = sum(block.shape[1] for block in blocks)
    for block in blocks:
        rows.append(padded(block, [(0, 0), (start, width - start - block.shape[1])]))
        start += block.shape[1]
    return shapes.concat(rows)


def _band(k: int | list[int], align: str) -> list[tuple[int, bool]]:
    """The diagonals from the highest down, each with whether it is packed to the right."""
    low, high = (k, k) if isinstance(k, int) else (k[0], k[-1])
    above, below = align.split("_")
    return [(d, (above if d >= 0 else below) == "RIGHT") for d in range(high, low - 1, -1)]


@composite
def matrix_diag_part(x: Tensor, k: int | list[int], padding_value: Operand, align: str = "RIGHT_LEFT") -> Tensor:
    """Diagonal `k`, or the band `k[0]` to `k[1]` with the shorter diagonals padded as `align` says."""
    band = [(diagonal(x, d, -2, -1), right) for d, right in _band(k, align)]
    longest, rest = max(row.shape[-1] for row, _ in band), [(0, 0)] * (x.ndim - 2)
    rows = [
        padded(row, [*rest, (0, longest - row.shape[-1])[:: -1 if right else 1]], value=padding_value)
        for row, right in band
    ]
    return shapes.stack(rows, -2) if len(rows) > 1 else rows[0]


@composite
def matrix_set_diag(x: Tensor, diagonal: Tensor, k: int | list[int] = 0, align: str = "RIGHT_LEFT") -> Tensor:
    """A copy with the diagonals that `matrix_diag_part` would read replaced."""
    band = _band(k, align)
    for (d, right), row in zip(band, diagonal.unbind(-2) if len(band) > 1 else [diagonal], strict=True):
        count = x.diagonal(d, -2, -1).shape[-1]
        x = diagonal_scatter(x, row.narrow(-1, row.shape[-1] - count if right else 0, count), d, -2, -1)
    return x


@composite
def matrix_diag(
    x: Tensor,
    k: int | list[int] = 0,
    num_rows: int = -1,
    num_cols: int = -1,
    padding_value: Operand = 0,
    align: str = "RIGHT_LEFT",
) -> Tensor:
    """Matrices of `padding_value` with `x` on diagonal `k`, or on a band. Sizes of -1 are the least that fit."""
    band = _band(k, align)
    rows, columns = x.shape[-1] - min(band[0][0], 0), x.shape[-1] + max(band[-1][0], 0)
    if num_rows < 0 and num_cols < 0:
        rows = columns = max(rows, columns)
    shape = (*x.shape[: -1 - (len(band) > 1)], max(rows, num_rows), max(columns, num_cols))
    return matrix_set_diag(x.new_full(shape, padding_value), x, k, align)
