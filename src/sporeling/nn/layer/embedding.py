"""Layers that look rows up in a table."""

from __future__ import annotations

from collections.abc import Sequence

from sporeling.common.initializer import Init, initializer
from sporeling.composites.arguments import one_of, require
from sporeling.composites.neural.linear import look_up
from sporeling.composites.neural.normalization import clip_along
from sporeling.ir import DType, dtypes
from sporeling.nn.cell import Cell
from sporeling.nn.configured import Configured, Count, check
from sporeling.nn.layer.basic import new_parameter
from sporeling.tensor import Parameter, Tensor

__all__ = ["Embedding", "EmbeddingLookup"]


def new_table(owner: str, init: Init, shape: tuple[int, int], dtype: DType, padding_idx: int | None) -> Tensor:
    """A table whose row `padding_idx` is zero."""
    table = initializer(init, shape, dtype)
    if padding_idx is None:
        return table
    check(owner, "int", padding_idx=padding_idx)
    require(owner, -shape[0] <= padding_idx < shape[0], f"'padding_idx' must be one of {shape[0]} rows", padding_idx)
    rows = table._array().copy()
    rows[padding_idx] = 0
    return Tensor(rows)


class Embedding(Cell):
    """Maps ids to the rows of a learned table. The row `padding_idx` starts as zeros.

    A negative id counts from the end. `use_one_hot` names another way to compute the same result.
    """

    def __init__(
        self,
        vocab_size: int,
        embedding_size: int,
        use_one_hot: bool = False,
        embedding_table: Init = "normal",
        dtype: DType = dtypes.float32,
        padding_idx: int | None = None,
    ) -> None:
        super().__init__()
        check("Embedding", "Count", vocab_size=vocab_size, embedding_size=embedding_size)
        check("Embedding", "bool", use_one_hot=use_one_hot)
        self.vocab_size, self.embedding_size, self.use_one_hot = vocab_size, embedding_size, use_one_hot
        self.dtype, self.padding_idx = dtype, padding_idx
        table = new_table("Embedding", embedding_table, (vocab_size, embedding_size), dtype, padding_idx)
        self.embedding_table = Parameter(table, "embedding_table")

    def construct(self, ids: Tensor) -> Tensor:
        return look_up(ids, self.embedding_table, wraps=True)

    def extend_repr(self) -> str:
        return f"vocab_size={self.vocab_size}, embedding_size={self.embedding_size}, padding_idx={self.padding_idx}"


class EmbeddingLookup(Configured):
    """Maps ids to the rows of a learned table, each shortened to the norm `max_norm`.

    `target`, `slice_mode`, `manual_shapes` and `sparse` are hints on where the table lies; gradients are dense.
    """

    vocab_size: Count
    embedding_size: Count
    param_init: Init = "normal"
    target: str = "CPU"
    slice_mode: str = "batch_slice"
    manual_shapes: Sequence[int] | None = None
    max_norm: float | None = None
    sparse: bool = True
    dtype: DType = dtypes.float32

    BATCH_SLICE, FIELD_SLICE = "batch_slice", "field_slice"
    TABLE_ROW_SLICE, TABLE_COLUMN_SLICE = "table_row_slice", "table_column_slice"

    def _build_layer(self) -> None:
        one_of("EmbeddingLookup", "target", self.target, ("CPU", "DEVICE"))
        shape = (self.vocab_size, self.embedding_size)
        self.embedding_table = new_parameter("embedding_table", self.param_init, shape, self.dtype)

    def construct(self, indices: Tensor) -> Tensor:
        rows = look_up(indices, self.embedding_table)
        return rows if self.max_norm is None else clip_along(rows, self.max_norm, -1)
