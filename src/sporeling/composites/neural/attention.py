"""Multi-head attention."""

from __future__ import annotations

from collections.abc import Sequence

from sporeling import primitives as p
from sporeling.composites.arguments import require
from sporeling.composites.neural import support as s
from sporeling.composites.neural.dropout import drop
from sporeling.composites.neural.linear import dense
from sporeling.ir import Node, dtypes
from sporeling.tensor import Tensor, composite, node_of, tensor_of

_NAME = "MultiheadAttention"


def _additive(what: str, mask: Tensor, like: Node) -> Node:
    """A mask as a term of the scores. True in a bool mask forbids a place."""
    is_bool = mask.dtype is dtypes.bool_
    require(_NAME, is_bool or mask.dtype.is_float, f"'{what}' must hold bools or floats", mask.dtype)
    return s.select(node_of(mask), like.like(float("-inf")), 0) if is_bool else s.operand(mask, like)


def _mask(scores: Node, attn_mask: Tensor | None, padding: Tensor | None, length: int) -> Node:
    """Mask the first `length` keys of the scores (N, heads, queries, keys)."""
    batch, heads, queries, keys = scores.shape
    terms = []
    if attn_mask is not None:
        s.check_shape(_NAME, "attn_mask", attn_mask, (batch * heads, queries, length)[attn_mask.ndim == 2 :])
        term = _additive("attn_mask", attn_mask, scores)
        terms.append(term if term.ndim == 2 else p.reshape(term, (batch, heads, queries, length)))
    if padding is not None:
        s.check_shape(_NAME, "key_padding_mask", padding, (batch, length)[padding.ndim == batch == 1 :])
        terms.append(p.reshape(_additive("key_padding_mask", padding, scores), (batch, 1, 1, length)))
    for term in terms:
        if keys != length:
            term = p.Concat(term.ndim - 1)(term, p.zeros(term.type.with_shape((*term.shape[:-1], keys - length))))
        scores = scores + term
    return scores


def _thirds(packed: Tensor | None) -> list[Tensor | None]:
    if packed is None:
        return [None] * 3
    size = packed.shape[0] // 3
    return [tensor_of(p.narrow(node_of(packed), 0, k * size, size)) for k in range(3)]


@composite
def multi_head_attention(
    inputs: Sequence[Tensor],
    weights: Tensor | Sequence[Tensor],
    bias: Tensor | None,
    heads: int,
    extra: Sequence[Tensor],
    add_zero: bool,
    attn_mask: Tensor | None,
    padding: Tensor | None,
    batch_first: bool,
    dropout: tuple[Tensor, float] | None,
    average: bool,
) -> tuple[Tensor, Tensor]:
    """The heads' results side by side and their weights, for a query, a key and a value.

    `weights` project those, as one matrix or three. `extra` is a further key and value; `dropout` a key and a rate.
    """
    s.check_rank(_NAME, inputs[0], 3, 2, what="query")
    is_batched = inputs[0].ndim == 3
    projected = []
    for x, weight, offset in zip(
        inputs, _thirds(weights) if isinstance(weights, Tensor) else weights, _thirds(bias), strict=True
    ):
        s.check_rank(_NAME, x, inputs[0].ndim, what="key and the value")
        y = node_of(dense(x, weight, offset))  # type: ignore[arg-type]
        projected.append(p.reshape(y, (1, *y.shape)) if not is_batched else y if batch_first else p.swap_axes(y, 0, 1))
    q, k, v = projected
    (batch, _, width), length = q.shape, k.shape[1]
    s.check_shape(_NAME, "projected value", v, (batch, length, width))
    s.check_shape(_NAME, "projected key", k, v.shape)
    rows = [[node_of(x) for x in extra]] * bool(extra) + [[k.like(0)] * 2] * add_zero
    for row in rows:
        k, v = (p.Concat(1)(x, p.broadcast_to(y, (batch, 1, width))) for x, y in zip((k, v), row, strict=True))
    q, k, v = (p.swap_axes(p.reshape(x, (*x.shape[:2], heads, width // heads)), 1, 2) for x in (q, k, v))
    scores = p.MatMul()(q * (width // heads) ** -0.5, p.swap_axes(k))
    shares = p.Softmax((3,))(_mask(scores, attn_mask, padding, length))
    if dropout:
        shares = node_of(drop(tensor_of(shares), *dropout)[0])
    mixed = p.reshape(p.swap_axes(p.MatMul()(shares, v), 1, 2), (batch, q.shape[2], width))
    shares = s.without(p.mean(shares, (1,)), [1]) if average else shares
    if not is_batched:
        return tensor_of(s.without(mixed, [0])), tensor_of(s.without(shares, [0]))
    return tensor_of(mixed if batch_first else p.swap_axes(mixed, 0, 1)), tensor_of(shares)
