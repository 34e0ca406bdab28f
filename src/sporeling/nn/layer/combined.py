"""Layers made of other layers."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from sporeling import ops
from sporeling.common.initializer import Init
from sporeling.composites.arguments import axis_index, require
from sporeling.composites.neural.support import Sizes
from sporeling.nn.cell import Cell
from sporeling.nn.configured import Configured, Count
from sporeling.nn.layer.activation import LeakyReLU, as_activation
from sporeling.nn.layer.basic import Dense
from sporeling.nn.layer.conv import Conv2d
from sporeling.nn.layer.normalization import BatchNorm1d, BatchNorm2d
from sporeling.tensor import Tensor

__all__ = ["Conv2dBnAct", "DenseBnAct", "TimeDistributed"]


class _BnAct(Configured):
    in_channels: Count
    out_channels: Count

    def _add_rest(self: Any, norm: Callable[..., Cell]) -> None:
        if self.has_bn:
            self.batchnorm = norm(self.out_channels, self.eps, self.momentum)
        is_leaky = self.activation == "leakyrelu"
        self.activation = LeakyReLU(self.alpha) if is_leaky else as_activation(self.cls_name, self.activation)

    def _rest(self: Any, x: Tensor) -> Any:
        x = self.batchnorm(x) if self.has_bn else x
        return x if self.activation is None else self.activation(x)


class Conv2dBnAct(_BnAct):
    """Conv2d, then BatchNorm2d if `has_bn`, then `activation`. `after_fake` matters only to quantisation."""

    kernel_size: Sizes
    stride: Sizes = 1
    pad_mode: str = "same"
    padding: Sizes = 0
    dilation: Sizes = 1
    group: Count = 1
    has_bias: bool = False
    weight_init: Init = "normal"
    bias_init: Init = "zeros"
    has_bn: bool = False
    momentum: float = 0.997
    eps: float = 1e-5
    activation: Any = None
    alpha: float = 0.2
    after_fake: bool = True

    def _build_layer(self) -> None:
        self.conv = Conv2d(*list(self._layer_settings().values())[:11])
        self._add_rest(BatchNorm2d)

    def construct(self, x: Tensor) -> Any:
        return self._rest(self.conv(x))


class DenseBnAct(_BnAct):
    """Dense, then BatchNorm1d if `has_bn`, then `activation`. `after_fake` matters only to quantisation."""

    weight_init: Init = "normal"
    bias_init: Init = "zeros"
    has_bias: bool = True
    has_bn: bool = False
    momentum: float = 0.9
    eps: float = 1e-5
    activation: Any = None
    alpha: float = 0.2
    after_fake: bool = True

    def _build_layer(self) -> None:
        self.dense = Dense(self.in_channels, self.out_channels, self.weight_init, self.bias_init, self.has_bias)
        self._add_rest(BatchNorm1d)

    def construct(self, x: Tensor) -> Any:
        return self._rest(self.dense(x))


class TimeDistributed(Configured):
    """Applies `layer` to each step along `time_axis`: one by one, or at once with that axis merged into another."""

    layer: Any
    time_axis: int
    reshape_with_axis: int | None = None

    def construct(self, inputs: Tensor) -> Any:
        time = axis_index("TimeDistributed", self.time_axis, inputs.ndim)
        if self.reshape_with_axis is None:
            return ops.stack([self.layer(x) for x in ops.unstack(inputs, time)], time)
        other = axis_index("TimeDistributed", self.reshape_with_axis, inputs.ndim)
        require("TimeDistributed", other != time, "'reshape_with_axis' must differ from 'time_axis'", other)
        merged = other - (time < other)
        x = ops.movedim(inputs, time, merged + 1)
        y = self.layer(ops.flatten(x, start_dim=merged, end_dim=merged + 1))
        return ops.movedim(
            y.reshape(*y.shape[:merged], -1, inputs.shape[time], *y.shape[merged + 1 :]), merged + 1, time
        )
