"""The operator classes of recurrent layers, over inputs (T, N, features)."""

from __future__ import annotations

import itertools
from typing import Any

from sporeling.composites import creation
from sporeling.composites.arguments import one_of, require
from sporeling.composites.neural import recurrent
from sporeling.ops.primitive import Primitive
from sporeling.tensor import Tensor

__all__ = ["LSTM", "DynamicGRUV2", "DynamicRNN"]


def _only(name: str, **settings: tuple[Any, Any]) -> None:
    for argument, (value, supported) in settings.items():
        one_of(name, argument, value, (supported,))


class LSTM(Primitive):
    """Stacked LSTM layers with all their weights in one tensor. Returns the outputs, h, c and two unused buffers.

    `w` holds both matrices of each layer and direction, and then one or two biases for each.
    """

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int,
        has_bias: bool,
        bidirectional: bool,
        dropout: float,
        proj_size: int = 0,
    ) -> None:
        _only("LSTM", proj_size=(proj_size, 0))
        self.input_size, self.hidden_size, self.num_layers = input_size, hidden_size, num_layers
        self.has_bias, self.bidirectional, self.dropout = has_bias, bidirectional, dropout

    def __call__(self, input: Tensor, h: Tensor, c: Tensor, w: Tensor) -> tuple[Tensor, ...]:
        size, directions = self.hidden_size, 1 + self.bidirectional
        widths = [self.input_size] * directions + [size * directions] * directions * (self.num_layers - 1)
        edges = [0, *itertools.accumulate(4 * size * n for width in widths for n in (width, size))]
        count, rest = divmod(w.size - edges[-1], 4 * size * len(widths))
        require(
            "LSTM", not rest and count in ((1, 2) if self.has_bias else (0,)), "'w' must hold every weight", w.shape
        )
        flat = w.reshape(-1)
        matrices = [flat[start:end].reshape(4 * size, -1) for start, end in itertools.pairwise(edges)]
        biases = flat[edges[-1] :].reshape(len(widths), count, 4 * size).sum(1)
        weights = [(*matrices[2 * k : 2 * k + 2], biases[k]) for k in range(len(widths))]
        layers = [weights[k : k + directions] for k in range(0, len(weights), directions)]
        factors = recurrent.dropout_factors(input, size * directions, self.num_layers, self.dropout)
        unused = creation.zeros((1, 1), input.dtype)
        return *recurrent.recurrent_layers("LSTM", input, (h, c), layers, None, False, factors), unused, unused


class DynamicRNN(Primitive):
    """One LSTM layer. Returns for every step: the output, h, c, the gates i, j, f and o, and tanh(c)."""

    def __init__(
        self,
        cell_type: str = "LSTM",
        direction: str = "UNIDIRECTIONAL",
        cell_depth: int = 1,
        use_peephole: bool = False,
        keep_prob: float = 1.0,
        cell_clip: float = -1.0,
        num_proj: int = 0,
        time_major: bool = True,
        activation: str = "tanh",
        forget_bias: float = 0.0,
        is_training: bool = True,
    ) -> None:
        _only("DynamicRNN", cell_type=(cell_type, "LSTM"), use_peephole=(use_peephole, False))
        _check_plain("DynamicRNN", direction, cell_depth, keep_prob, cell_clip, num_proj, time_major, activation)
        self.forget_bias, self.is_training = forget_bias, is_training

    def __call__(
        self, x: Tensor, w: Tensor, b: Tensor, seq_length: None, init_h: Tensor, init_c: Tensor
    ) -> tuple[Tensor, ...]:
        _only("DynamicRNN", seq_length=(seq_length, None))
        return recurrent.lstm_with_gates(x, w, b, init_h, init_c, self.forget_bias)


class DynamicGRUV2(Primitive):
    """One GRU layer. Returns for every step: the output, h, the gates z, r and n, and the state's share of n."""

    def __init__(
        self,
        direction: str = "UNIDIRECTIONAL",
        cell_depth: int = 1,
        keep_prob: float = 1.0,
        cell_clip: float = -1.0,
        num_proj: int = 0,
        time_major: bool = True,
        activation: str = "tanh",
        gate_order: str = "rzh",
        reset_after: bool = True,
        is_training: bool = True,
    ) -> None:
        _only("DynamicGRUV2", gate_order=(gate_order, "rzh"), reset_after=(reset_after, True))
        _check_plain("DynamicGRUV2", direction, cell_depth, keep_prob, cell_clip, num_proj, time_major, activation)
        self.is_training = is_training

    def __call__(
        self,
        x: Tensor,
        weight_input: Tensor,
        weight_hidden: Tensor,
        bias_input: Tensor,
        bias_hidden: Tensor,
        seq_length: None,
        init_h: Tensor,
    ) -> tuple[Tensor, ...]:
        _only("DynamicGRUV2", seq_length=(seq_length, None))
        return recurrent.gru_with_gates(x, weight_input, weight_hidden, bias_input, bias_hidden, init_h)


def _check_plain(name: str, *values: Any) -> None:
    """These settings have one supported value each."""
    defaults = {
        "direction": "UNIDIRECTIONAL",
        "cell_depth": 1,
        "keep_prob": 1,
        "cell_clip": -1,
        "num_proj": 0,
        "time_major": True,
        "activation": "tanh",
    }
    _only(name, **{key: (value, default) for (key, default), value in zip(defaults.items(), values, strict=True)})
