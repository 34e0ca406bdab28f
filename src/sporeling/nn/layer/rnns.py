"""Recurrent layers and their single steps."""

from __future__ import annotations

from typing import Any

from sporeling.common.parameter import ParameterTuple
from sporeling.composites.arguments import one_of
from sporeling.composites.neural.recurrent import GATE_COUNTS, dropout_factors, recurrent_layers, recurrent_step
from sporeling.ir import DType, dtypes
from sporeling.nn.configured import Configured, Count, Fraction
from sporeling.nn.layer.basic import new_parameter
from sporeling.tensor import Parameter, Tensor

__all__ = ["GRU", "LSTM", "RNN", "GRUCell", "LSTMCell", "RNNCell", "RNNCellBase"]


class _Recurrent(Configured):
    input_size: Count
    hidden_size: Count

    mode = ""

    def _new_weights(self: Any, width: int, suffix: str) -> list[Parameter]:
        if "nonlinearity" in vars(self):
            self.mode = "RNN_" + one_of(self.cls_name, "nonlinearity", self.nonlinearity, ("tanh", "relu")).upper()
        size = self.hidden_size
        rows = GATE_COUNTS[self.mode] * size
        shapes = {"weight_ih": (rows, width), "weight_hh": (rows, size)}
        shapes |= {"bias_ih": (rows,), "bias_hh": (rows,)} if self.has_bias else {}  # type: ignore[dict-item]
        return [new_parameter(name + suffix, None, shape, self.dtype, size) for name, shape in shapes.items()]

    def _states(self, hx: Any) -> Any:
        return hx if hx is None or self.mode == "LSTM" else (hx,)

    def _result(self, states: Any) -> Any:
        return tuple(states) if self.mode == "LSTM" else states[0]


class _RNNBase(_Recurrent):
    num_layers: Count = 1
    has_bias: bool = True
    batch_first: bool = False
    dropout: Fraction = 0.0
    bidirectional: bool = False
    dtype: DType = dtypes.float32

    def _build_layer(self) -> None:
        suffixes = ("", "_reverse")[: 1 + self.bidirectional]
        widths = [self.input_size] + [self.hidden_size * len(suffixes)] * (self.num_layers - 1)
        weights = [self._new_weights(width, f"_l{k}{suffix}") for k, width in enumerate(widths) for suffix in suffixes]
        kinds = [*map(ParameterTuple, zip(*weights, strict=True)), ParameterTuple(), ParameterTuple()]
        self.w_ih_list, self.w_hh_list, self.b_ih_list, self.b_hh_list = kinds[:4]

    def construct(self, x: Tensor, hx: Any = None, seq_length: Tensor | None = None) -> tuple[Tensor, Any]:
        kinds = filter(None, (self.w_ih_list, self.w_hh_list, self.b_ih_list, self.b_hh_list))
        weights, directions = list(zip(*kinds, strict=True)), 1 + self.bidirectional
        if self._computing_dtype:
            weights = self.cast_inputs(weights, self._computing_dtype)
        layers = [weights[k : k + directions] for k in range(0, len(weights), directions)]
        rate = self.dropout if self.training else 0
        factors = dropout_factors(x, self.hidden_size * directions, len(layers), rate, self.batch_first)
        output, *states = recurrent_layers(
            self.mode, x, self._states(hx), layers, seq_length, self.batch_first, factors
        )
        return output, self._result(states)


class RNN(_RNNBase):
    """Stacked Elman layers over (T, N, features). Returns the top layer's outputs and every layer's last state."""

    nonlinearity: str = "tanh"


class GRU(_RNNBase):
    """Stacked gated recurrent units over (T, N, features). Returns the top outputs and every layer's last state."""

    mode = "GRU"


class LSTM(_RNNBase):
    """Stacked LSTM layers over (T, N, features). Returns the top outputs and every layer's last (h, c)."""

    mode = "LSTM"


class RNNCellBase(_Recurrent):
    has_bias: bool = True

    def _build_layer(self) -> None:
        self.weight_ih, self.weight_hh, self.bias_ih, self.bias_hh = [
            *self._new_weights(self.input_size, ""),
            None,
            None,
        ][:4]

    def construct(self, x: Tensor, hx: Any = None) -> Any:
        weights = (self.weight_ih, self.weight_hh, self.bias_ih, self.bias_hh)
        return self._result(recurrent_step(self.mode, x, self._states(hx), weights))


class RNNCell(RNNCellBase):
    """One step of an Elman layer: the next state from an input and a state."""

    nonlinearity: str = "tanh"
    dtype: DType = dtypes.float32


class GRUCell(RNNCellBase):
    """One step of a gated recurrent unit: the next state from an input and a state."""

    dtype: DType = dtypes.float32
    mode = "GRU"


class LSTMCell(RNNCellBase):
    """One step of an LSTM: the next (h, c) from an input and (h, c)."""

    dtype: DType = dtypes.float32
    mode = "LSTM"
