"""Affine maps and table look-ups."""

from __future__ import annotations

import math

from sporeling import primitives as p
from sporeling.composites.arguments import require
from sporeling.composites.neural import support as s
from sporeling.ir import Node
from sporeling.ir.dims import same_dim
from sporeling.tensor import Tensor, composite, node_of, tensor_of

__all__ = ["bias_add", "bidense", "dense", "embedding"]


def affine(x: Node, weight: Node, bias: Node | None = None) -> Node:
    """`x @ weight.T + bias`, as one product of two matrices."""
    rows = p.MatMul()(p.reshape(x, (math.prod(x.shape[:-1]), x.shape[-1])), p.swap_axes(weight))
    return p.reshape(rows if bias is None else rows + bias, (*x.shape[:-1], weight.shape[0]))


@composite
def dense(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`input @ weight.T + bias`, over the last axis of `input`."""
    x, w = node_of(input), node_of(weight)
    s.check_rank("Dense", w, 1, 2, what="weight")
    if not x.shape or not same_dim(x.shape[-1], w.shape[-1]):
        shapes = f"the input has shape {x.shape} and the weight {w.shape}"
        raise ValueError(f"For 'Dense', the last axis of the input must have the size {w.shape[-1]}, but {shapes}.")
    if x.dtype is not w.dtype:
        raise TypeError(
            f"For 'Dense', the input and the weight must have the same dtype, but got {x.dtype} of shape {x.shape} "
            f"and {w.dtype} of shape {w.shape}."
        )
    if bias is not None and bias.size != 1:
        s.check_shape("Dense", "bias", bias, w.shape[:-1])
    matrix = p.reshape(w, (math.prod(w.shape[:-1]), w.shape[-1]))
    y = affine(x, matrix, None if bias is None else s.operand(bias, x))
    return tensor_of(p.reshape(y, x.shape[:-1] + w.shape[:-1]))


@composite
def bidense(input1: Tensor, input2: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`input1 @ weight[k] @ input2 + bias[k]` for each k."""
    a, b, w = map(node_of, (input1, input2, weight))
    s.check_shape("BiDense", "weight", w, (w.shape[0], a.shape[-1], b.shape[-1]))
    s.check_shape("BiDense", "second input", b, (*a.shape[:-1], b.shape[-1]))
    partial = p.reshape(affine(b, p.reshape(w, (w.shape[0] * w.shape[1], w.shape[2]))), a.shape[:-1] + w.shape[:2])
    y = s.summed(partial * p.reshape(a, (*a.shape[:-1], 1, a.shape[-1])), -1)
    return tensor_of(y if bias is None else y + s.operand(bias, y))


@composite
def add_bias(input_x: Tensor, bias: Tensor, axis: int) -> Tensor:
    x = node_of(input_x)
    return tensor_of(x + p.cast(s.per_channel("BiasAdd", "bias", bias, x, axis % max(x.ndim, 1) or 1), x.dtype))


def bias_add(input_x: Tensor, bias: Tensor) -> Tensor:
    """Add one value to each channel, which is axis 1."""
    return add_bias(input_x, bias, 1)


def _rows(input: Tensor, table: Node, wraps: bool = False) -> Node:
    return p.CheckIndex(table.shape[0], wraps, "Embedding")(node_of(input))


def _counts(rows: Node, table: Node) -> Node:
    """How often each row is picked, shaped to broadcast against the table."""
    counts = p.ScatterAdd(0)(
        p.zeros(table.type.with_shape(table.shape[:1])), rows, p.full(table.type.with_shape(rows.shape), 1)
    )
    return s.along(counts, 0, table.ndim)


@composite
def look_up(
    input: Tensor, weight: Tensor, padding_idx: int | None = None, by_frequency: bool = False, wraps: bool = False
) -> Tensor:
    table = node_of(weight)
    rows = _rows(input, table, wraps)
    if by_frequency:  # the value stays and the gradient is divided
        fixed = p.StopGradient()(table)
        table = fixed + (table - fixed) / s.at_least(_counts(rows, table), 1)
    picked = p.Gather(0)(table, rows)
    if padding_idx is not None:
        require("Embedding", -len(weight) <= padding_idx < len(weight), "'padding_idx' must be a row", padding_idx)
        is_padding = s.equal(rows, padding_idx % table.shape[0])
        picked = s.select(p.reshape(is_padding, rows.shape + (1,) * (table.ndim - 1)), p.StopGradient()(picked), picked)
    return tensor_of(picked)


@composite
def _renormalised(input: Tensor, weight: Tensor, max_norm: float, norm_type: float) -> Tensor:
    table = p.StopGradient()(node_of(weight))
    norms = s.norm(table, norm_type, (1,))
    is_long = p.And()(norms > max_norm, _counts(_rows(input, table), table) > 0)
    return tensor_of(s.select(is_long, table * (max_norm / (norms + 1e-7)), table))


def embedding(
    input: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
) -> Tensor:
    """The rows of `weight` at the indices `input`.

    The row `padding_idx` gets no gradient. Picked rows whose norm exceeds `max_norm` are first shortened in place.
    """
    if max_norm is not None:
        weight._assign(_renormalised(input, weight, max_norm, norm_type))
    return look_up(input, weight, padding_idx, scale_grad_by_freq)
