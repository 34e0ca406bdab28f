"""Sparse tensors. Their work and memory grow with the number of entries, and gradients flow through their values."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any, Self

from sporeling.composites import arithmetic, creation, indexing, reductions, shapes, sorting
from sporeling.composites.arguments import require, shape_argument, tensor_argument
from sporeling.ir import DType, dtypes
from sporeling.tensor import Operand, Tensor

__all__ = ["COOTensor", "CSRTensor", "RowTensor", "SparseTensor"]


class _Entries:
    def __init__(self, indices: Any, values: Any, shape: Any) -> None:
        name = type(self).__name__
        self.indices, self.values = tensor_argument(name, indices), tensor_argument(name, values)
        self.shape = self.dense_shape = shape_argument(name, shape)
        require(name, indices.dtype.is_integer, "the indices must be integers", indices.dtype, TypeError)
        require(
            name,
            indices.shape[:1] == values.shape[:1],
            "each index needs a value",
            f"{indices.shape} and {values.shape}",
        )

    def __repr__(self) -> str:
        parts = "".join(f", {name}={x!r}" for name, x in vars(self).items() if isinstance(x, Tensor))
        return f"{type(self).__name__}(shape={list(self.shape)}, dtype={self.values.dtype}{parts})"


class RowTensor(_Entries):
    """A tensor whose rows `indices` hold `values`, and whose other rows are zero."""

    def __init__(
        self,
        indices: Tensor | None = None,
        values: Tensor | None = None,
        shape: Sequence[int] | None = None,
        row_tensor: RowTensor | None = None,
    ) -> None:
        super().__init__(
            *((row_tensor.indices, row_tensor.values, row_tensor.shape) if row_tensor else (indices, values, shape))
        )


class _Sparse(_Entries):
    def _points(self) -> Tensor:
        """The coordinates (entries, axes)."""
        raise NotImplementedError

    def _with_values(self, values: Tensor) -> Self:
        result = copy.copy(self)
        result.values = values
        return result

    @property
    def dtype(self) -> DType:
        return self.values.dtype

    @property
    def size(self) -> int:
        """The number of entries."""
        return int(self.values.size)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def to_dense(self) -> Tensor:
        """The dense tensor. Entries at one place add up."""
        return indexing.scatter_nd(self._points(), self.values, self.shape)

    def astype(self, dtype: DType) -> Self:
        return self._with_values(self.values.astype(dtype))

    def abs(self) -> Self:
        return self._with_values(self.values.abs())

    def __neg__(self) -> Self:
        return self._with_values(-self.values)

    def _at_entries(self, dense: Operand) -> Operand:
        if not isinstance(dense, Tensor):
            return dense
        return indexing.gather_nd(shapes.broadcast_to(dense, self.shape), self._points())

    def __mul__(self, other: Operand) -> Self:
        return self._with_values(self.values * self._at_entries(other))

    def __truediv__(self, other: Operand) -> Self:
        return self._with_values(arithmetic.div(self.values, self._at_entries(other)))

    def __sub__(self: Any, other: Any) -> Any:
        return self + -other

    def mm(self, matrix: Tensor) -> Tensor:
        """The product with a dense matrix."""
        fits = self.ndim == tensor_argument("mm", matrix).ndim == 2 and self.shape[1] == matrix.shape[0]
        require(
            "mm", fits, "it needs two matrices whose inner dimensions are equal", f"{self.shape} and {matrix.shape}"
        )
        points = self._points()
        terms = indexing.gather(matrix, points[:, 1], 0) * self.values.reshape(-1, 1)
        return indexing.scatter_nd(points[:, :1], terms, (self.shape[0], matrix.shape[1]))


class COOTensor(_Sparse):
    """A sparse tensor, as the coordinates `indices` (entries, axes) of its `values`."""

    def __init__(
        self,
        indices: Tensor | None = None,
        values: Tensor | None = None,
        shape: Sequence[int] | None = None,
        coo_tensor: COOTensor | None = None,
    ) -> None:
        super().__init__(*(coo_tensor.to_tuple() if coo_tensor else (indices, values, shape)))
        need = f"the indices must have the shape (entries, {self.ndim})"
        require("COOTensor", self.indices.shape[1:] == (self.ndim,), need, self.indices.shape)

    def _points(self) -> Tensor:
        return self.indices

    def to_tuple(self) -> tuple[Any, ...]:
        return self.indices, self.values, self.shape

    def coalesce(self) -> COOTensor:
        """The same tensor with its entries in order, and those at one place added up."""
        points, places = sorting.distinct(self.indices, True, True, False, 0)
        return COOTensor(points, indexing.unsorted_segment_sum(self.values, places, len(points)), self.shape)

    def to_csr(self) -> CSRTensor:
        require("to_csr", self.ndim == 2, "it needs a matrix", self.shape)
        order = sorting.order(self.indices[:, 0].astype(dtypes.int64) * self.shape[1] + self.indices[:, 1])
        rows, columns = shapes.unstack(self.indices[order], 1)
        counts = indexing.unsorted_segment_sum(creation.ones_like(rows), rows + 1, self.shape[0] + 1)
        return CSRTensor(reductions.cumsum(counts, 0, rows.dtype), columns, self.values[order], self.shape)

    def add(self, other: COOTensor, thresh: Operand) -> COOTensor:
        """The sum, without the entries whose size is below `thresh`."""
        require("add", other.shape == self.shape, "the shapes must be equal", f"{self.shape} and {other.shape}")
        indices, values = shapes.concat([self.indices, other.indices]), shapes.concat([self.values, other.values])
        total = COOTensor(indices, values, self.shape).coalesce()
        stays = ~(total.values.abs() < thresh)
        return COOTensor(total.indices[stays], total.values[stays], self.shape)

    def __add__(self, other: COOTensor | Tensor) -> Any:
        return self.add(other, 0) if isinstance(other, COOTensor) else self.to_dense() + other


SparseTensor = COOTensor


class CSRTensor(_Sparse):
    """A sparse matrix by rows: row k has the `values` and the columns `indices` from `indptr[k]` to `indptr[k + 1]`."""

    def __init__(
        self,
        indptr: Tensor | None = None,
        indices: Tensor | None = None,
        values: Tensor | None = None,
        shape: Sequence[int] | None = None,
        csr_tensor: CSRTensor | None = None,
    ) -> None:
        pointers, *entries = csr_tensor.to_tuple() if csr_tensor else (indptr, indices, values, shape)
        self.indptr = tensor_argument("CSRTensor", pointers)
        super().__init__(*entries)
        fits = self.ndim > 1 and self.indptr.shape == (self.shape[0] + 1,)
        require(
            "CSRTensor",
            fits,
            "'indptr' needs one more item than there are rows",
            f"{self.indptr.shape} for {self.shape}",
        )

    def _points(self) -> Tensor:
        count = self.indices.shape[0]
        starts = indexing.scatter_nd(self.indptr[1:, None], creation.ones_like(self.indptr[1:]), (count + 1,))
        return shapes.stack([reductions.cumsum(starts[:count], 0, self.indices.dtype), self.indices], 1)

    def to_tuple(self) -> tuple[Any, ...]:
        return self.indptr, self.indices, self.values, self.shape

    def to_coo(self) -> COOTensor:
        return COOTensor(self._points(), self.values, self.shape)

    def mv(self, dense_vector: Tensor) -> Tensor:
        """The product with a dense column (N, 1)."""
        return self.mm(dense_vector)

    def sum(self, axis: int) -> Tensor:
        """The sum of each row, as a column."""
        require("sum", axis in (1, -1), "the axis must be 1", axis)
        return self.mm(creation.ones((self.shape[1], 1), self.dtype))

    def add(self, b: CSRTensor, alpha: Operand, beta: Operand) -> CSRTensor:
        """`alpha * self + beta * b`."""
        return (self * alpha).to_coo().add((b * beta).to_coo(), 0).to_csr()

    def __add__(self, other: CSRTensor) -> CSRTensor:
        return self.add(other, 1, 1)
