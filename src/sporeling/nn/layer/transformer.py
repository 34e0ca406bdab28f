"""Attention and Transformer layers."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any

from sporeling.common.initializer import initializer
from sporeling.composites.arguments import one_of, require
from sporeling.composites.neural import activations
from sporeling.composites.neural.attention import multi_head_attention
from sporeling.composites.random import next_key
from sporeling.ir import DType, dtypes
from sporeling.nn.cell import Cell
from sporeling.nn.configured import Configured, Count, Fraction, check
from sporeling.nn.containers import CellList
from sporeling.nn.layer.basic import Dense, Dropout, new_parameter
from sporeling.nn.layer.normalization import LayerNorm
from sporeling.tensor import Tensor

__all__ = [
    "MultiheadAttention", "Transformer", "TransformerDecoder", "TransformerDecoderLayer", "TransformerEncoder",
    "TransformerEncoderLayer",
]  # fmt: skip

Mask = Tensor | None


class MultiheadAttention(Configured):
    """Attention with `num_heads` heads. True in a bool mask forbids a place; a float mask is added to the scores."""

    embed_dim: Count
    num_heads: Count
    dropout: Fraction = 0.0
    has_bias: bool = True
    add_bias_kv: bool = False
    add_zero_attn: bool = False
    kdim: int | None = None
    vdim: int | None = None
    batch_first: bool = False
    dtype: DType = dtypes.float32

    def _build_layer(self) -> None:
        width, dtype = self.embed_dim, self.dtype
        require(self.cls_name, width % self.num_heads == 0, f"{self.num_heads} heads must divide 'embed_dim'", width)
        self.kdim, self.vdim, self.head_dim = self.kdim or width, self.vdim or width, width // self.num_heads
        self.in_proj_weight = self.bias_k = self.bias_v = None
        if self.kdim == self.vdim == width:
            self.in_proj_weight = new_parameter("in_proj_weight", "xavier_uniform", (3 * width, width), dtype)
        else:
            self.q_proj_weight, self.k_proj_weight, self.v_proj_weight = (
                new_parameter(f"{letter}_proj_weight", "xavier_uniform", (width, size), dtype)
                for letter, size in zip("qkv", (width, self.kdim, self.vdim), strict=True)
            )
        self.in_proj_bias = new_parameter("in_proj_bias", "zeros", (3 * width,), dtype) if self.has_bias else None
        self.out_proj = Dense(width, width, has_bias=self.has_bias, dtype=dtype)
        if self.add_bias_kv:
            self.bias_k, self.bias_v = (new_parameter(f"bias_{x}", "xavier_normal", (1, 1, width), dtype) for x in "kv")

    def construct(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Mask = None,
        need_weights: bool = True,
        attn_mask: Mask = None,
        average_attn_weights: bool = True,
    ) -> tuple[Tensor, ...]:
        packed = self.in_proj_weight
        mixed, shares = multi_head_attention(
            (query, key, value),
            (self.q_proj_weight, self.k_proj_weight, self.v_proj_weight) if packed is None else packed,
            self.in_proj_bias,
            self.num_heads,
            [x for x in (self.bias_k, self.bias_v) if x is not None],
            self.add_zero_attn,
            attn_mask,
            key_padding_mask,
            self.batch_first,
            (next_key(), self.dropout) if self.training and self.dropout else None,
            average_attn_weights,
        )
        return (self.out_proj(mixed), shares) if need_weights else (self.out_proj(mixed),)


class _Layer(Configured):
    d_model: Count
    nhead: Count
    dim_feedforward: Count = 2048
    dropout: Any = 0.1
    activation: Any = "relu"
    layer_norm_eps: float = 1e-5
    batch_first: bool = False
    norm_first: bool = False
    dtype: DType = dtypes.float32

    _attentions = ("self_attn",)

    def _build_layer(self) -> None:
        width, rate, dtype = self.d_model, self.dropout, self.dtype
        for name in self._attentions:
            setattr(self, name, MultiheadAttention(width, self.nhead, rate, batch_first=self.batch_first, dtype=dtype))
        self.dense1 = Dense(width, self.dim_feedforward, dtype=dtype)
        self.dropout = Dropout(p=rate)
        self.dense2 = Dense(self.dim_feedforward, width, dtype=dtype)
        for number in range(1, len(self._attentions) + 2):
            setattr(self, f"norm{number}", LayerNorm((width,), epsilon=self.layer_norm_eps, dtype=dtype))
            setattr(self, f"dropout{number}", Dropout(p=rate))
        if not callable(self.activation):
            self.activation = getattr(
                activations, one_of(self.cls_name, "activation", self.activation, ("relu", "gelu"))
            )

    def _residual(self, number: int, x: Tensor, branch: Callable[[Tensor], Tensor]) -> Any:
        norm, dropout = getattr(self, f"norm{number}"), getattr(self, f"dropout{number}")
        return x + dropout(branch(norm(x))) if self.norm_first else norm(x + dropout(branch(x)))

    def _attend(self, number: int, x: Tensor, memory: Tensor | None, mask: Mask, padding: Mask) -> Any:
        attention = getattr(self, self._attentions[number - 1])
        return self._residual(
            number, x, lambda y: attention(y, *[y if memory is None else memory] * 2, padding, False, mask)[0]
        )

    def _feed_forward(self, x: Tensor) -> Any:
        return self.dense2(self.dropout(self.activation(self.dense1(x))))


class TransformerEncoderLayer(_Layer):
    """Self-attention and a feed-forward network, each with a residual connection and a layer norm."""

    def construct(self, src: Tensor, src_mask: Mask = None, src_key_padding_mask: Mask = None) -> Any:
        return self._residual(2, self._attend(1, src, None, src_mask, src_key_padding_mask), self._feed_forward)


class TransformerDecoderLayer(_Layer):
    """An encoder layer that also attends to `memory`."""

    _attentions = ("self_attn", "multihead_attn")  # type: ignore[assignment]

    def construct(
        self,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: Mask = None,
        memory_mask: Mask = None,
        tgt_key_padding_mask: Mask = None,
        memory_key_padding_mask: Mask = None,
    ) -> Any:
        x = self._attend(1, tgt, None, tgt_mask, tgt_key_padding_mask)
        return self._residual(3, self._attend(2, x, memory, memory_mask, memory_key_padding_mask), self._feed_forward)


class _Stack(Cell):
    def __init__(self, layer: Cell, num_layers: int, norm: Cell | None) -> None:
        super().__init__()
        check(self.cls_name, "Count", num_layers=num_layers)
        self.layers = CellList(_fresh(layer) for _ in range(num_layers))
        self.num_layers, self.norm = num_layers, norm

    def _through_layers(self, x: Tensor, *args: Any) -> Any:
        for layer in self.layers:
            x = layer(x, *args)
        return x if self.norm is None else self.norm(x)


def _fresh(layer: Cell) -> Cell:
    """A layer like this one. One of ours gets new initial weights; any other is copied."""
    if type(layer) not in (TransformerEncoderLayer, TransformerDecoderLayer):
        return copy.deepcopy(layer)
    settings = layer._layer_settings()  # type: ignore[attr-defined]
    return type(layer)(
        **settings | {"dropout": settings["dropout"].p, "activation": copy.deepcopy(settings["activation"])}
    )


class TransformerEncoder(_Stack):
    """`num_layers` layers like `encoder_layer`, and then `norm`."""

    def __init__(self, encoder_layer: Cell, num_layers: int, norm: Cell | None = None) -> None:
        super().__init__(encoder_layer, num_layers, norm)

    def construct(self, src: Tensor, src_mask: Mask = None, src_key_padding_mask: Mask = None) -> Any:
        return self._through_layers(src, src_mask, src_key_padding_mask)


class TransformerDecoder(_Stack):
    """`num_layers` layers like `decoder_layer`, and then `norm`."""

    def __init__(self, decoder_layer: Cell, num_layers: int, norm: Cell | None = None) -> None:
        super().__init__(decoder_layer, num_layers, norm)

    def construct(
        self,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: Mask = None,
        memory_mask: Mask = None,
        tgt_key_padding_mask: Mask = None,
        memory_key_padding_mask: Mask = None,
    ) -> Any:
        return self._through_layers(tgt, memory, tgt_mask, memory_mask, tgt_key_padding_mask, memory_key_padding_mask)


class Transformer(Configured):
    """An encoder for `src`, and a decoder for `tgt` that attends to its result."""

    d_model: Count = 512
    nhead: Count = 8
    num_encoder_layers: int = 6
    num_decoder_layers: int = 6
    dim_feedforward: Count = 2048
    dropout: Fraction = 0.1
    activation: Any = "relu"
    custom_encoder: Cell | None = None
    custom_decoder: Cell | None = None
    layer_norm_eps: float = 1e-5
    batch_first: bool = False
    norm_first: bool = False
    dtype: DType = dtypes.float32

    def _build_layer(self) -> None:
        settings = {name: value for name, value in self._layer_settings().items() if "coder" not in name}
        encoder, decoder = self.custom_encoder, self.custom_decoder
        self.custom_encoder = self.custom_decoder = None  # they are children under the names below
        norms = [LayerNorm((self.d_model,), epsilon=self.layer_norm_eps, dtype=self.dtype) for _ in range(2)]
        self.encoder = encoder or TransformerEncoder(
            TransformerEncoderLayer(**settings), self.num_encoder_layers, norms[0]
        )
        self.decoder = decoder or TransformerDecoder(
            TransformerDecoderLayer(**settings), self.num_decoder_layers, norms[1]
        )
        for parameter in self.get_parameters():
            if parameter.ndim > 1:
                parameter.set_data(initializer("xavier_uniform", parameter.shape, parameter.dtype))

    def construct(
        self,
        src: Tensor,
        tgt: Tensor,
        src_mask: Mask = None,
        tgt_mask: Mask = None,
        memory_mask: Mask = None,
        src_key_padding_mask: Mask = None,
        tgt_key_padding_mask: Mask = None,
        memory_key_padding_mask: Mask = None,
    ) -> Any:
        memory = self.encoder(src, src_mask=src_mask, src_key_padding_mask=src_key_padding_mask)
        return self.decoder(
            tgt,
            memory,
            tgt_mask=tgt_mask,
            memory_mask=memory_mask,
            tgt_key_padding_mask=tgt_key_padding_mask,
            memory_key_padding_mask=memory_key_padding_mask,
        )
