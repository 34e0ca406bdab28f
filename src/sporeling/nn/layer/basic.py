"""Dense layers, dropout and layers that only reshape."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from sporeling import ops
from sporeling.common.initializer import Init, Uniform, initializer
from sporeling.composites import shapes
from sporeling.composites.arguments import axis_index, require
from sporeling.composites.neural import dropout, linear
from sporeling.composites.neural.normalization import clip_along
from sporeling.composites.neural.support import Sizes
from sporeling.ir import DType, dtypes
from sporeling.nn.cell import Cell
from sporeling.nn.configured import Configured, Count, Fraction, check
from sporeling.nn.layer.activation import as_activation
from sporeling.tensor import Parameter, Tensor

__all__ = [
    "BiDense", "ClipByNorm", "Dense", "Dropout", "Dropout1d", "Dropout2d", "Dropout3d", "Flatten", "Identity", "Linear",
    "Unflatten",
]  # fmt: skip


def new_parameter(
    name: str, init: Init | None, shape: Sequence[int], dtype: DType | None, fan_in: int = 1, requires_grad: bool = True
) -> Parameter:
    """A layer's parameter. Without `init`, it is uniform within `1 / sqrt(fan_in)`."""
    init = Uniform(1 / math.sqrt(fan_in)) if init is None else init
    return Parameter(initializer(init, shape, dtype or dtypes.float32), name, requires_grad)


class Dense(Configured):
    """`activation(x @ weight.T + bias)`, over the last axis."""

    in_channels: Count
    out_channels: Count
    weight_init: Init | None = None
    bias_init: Init | None = None
    has_bias: bool = True
    activation: Any = None
    dtype: DType = dtypes.float32

    # Operators that subclasses expect to find.
    matmul, bias_add, reshape, shape_op = ops.MatMul(transpose_b=True), ops.BiasAdd(), ops.Reshape(), ops.Shape()

    def _build_layer(self) -> None:
        shape = (self.out_channels, self.in_channels)
        self.weight = new_parameter("weight", self.weight_init, shape, self.dtype, shape[1])
        self.bias = new_parameter("bias", self.bias_init, shape[:1], self.dtype, shape[1]) if self.has_bias else None
        self.activation = as_activation("Dense", self.activation)
        self.activation_flag = self.activation is not None

    def construct(self, x: Tensor) -> Tensor:
        y = linear.dense(x, self.weight, self.bias)
        return y if self.activation is None else self.activation(y)

    def extend_repr(self) -> str:
        return f"input_channels={self.in_channels}, output_channels={self.out_channels}, has_bias={self.has_bias}"


class Linear(Dense):
    """`x @ weight.T + bias`, over the last axis."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        weight_init: Init | None = None,
        bias_init: Init | None = None,
        dtype: DType | None = None,
    ) -> None:
        super().__init__(in_features, out_features, weight_init, bias_init, bias, None, dtype or dtypes.float32)
        self.in_features, self.out_features = in_features, out_features


class BiDense(Configured):
    """`input1 @ weight[k] @ input2 + bias[k]` for each output channel k."""

    in1_channels: Count
    in2_channels: Count
    out_channels: Count
    weight_init: Init | None = None
    bias_init: Init | None = None
    has_bias: bool = True
    dtype: DType = dtypes.float32

    def _build_layer(self) -> None:
        shape = (self.out_channels, self.in1_channels, self.in2_channels)
        self.weight = new_parameter("weight", self.weight_init, shape, self.dtype, shape[1])
        self.bias = new_parameter("bias", self.bias_init, shape[:1], self.dtype, shape[1]) if self.has_bias else None

    def construct(self, input1: Tensor, input2: Tensor) -> Tensor:
        return linear.bidense(input1, input2, self.weight, self.bias)


class Dropout(Cell):
    """In training, zeroes each element with the probability `p`, which is `1 - keep_prob` if not given."""

    def __init__(self, keep_prob: float = 0.5, p: float | None = None, dtype: DType = dtypes.float32) -> None:
        super().__init__()
        check("Dropout", "Fraction", **({"keep_prob": keep_prob} if p is None else {"p": p}))
        self.keep_prob, self.p = keep_prob, p
        require("Dropout", self._rate < 1, "some elements must be kept", f"keep_prob={keep_prob} and p={p}")

    @property
    def _rate(self) -> float:
        return 1 - self.keep_prob if self.p is None else self.p

    def construct(self, x: Tensor) -> Tensor:
        return dropout.dropout(x, self._rate) if self.training else x

    def extend_repr(self) -> str:
        return f"keep_prob={self.keep_prob}" if self.p is None else f"p={self.p}"


class Dropout1d(Configured):
    """In training, zeroes each channel of (N, C, L) with the probability `p`."""

    p: Fraction = 0.5

    def construct(self, x: Tensor) -> Tensor:
        return dropout.dropout1d(x, self.p, self.training)


class Dropout2d(Configured):
    """In training, zeroes each channel of (N, C, H, W) with the probability `p`."""

    p: Fraction = 0.5

    def construct(self, x: Tensor) -> Tensor:
        return dropout.dropout2d(x, self.p, self.training)


class Dropout3d(Configured):
    """In training, zeroes each channel of (N, C, D, H, W) with the probability `p`."""

    p: Fraction = 0.5

    def construct(self, x: Tensor) -> Tensor:
        return dropout.dropout3d(x, self.p, self.training)


class Flatten(Configured):
    """Merges the axes from `start_dim` to `end_dim`."""

    start_dim: int = 1
    end_dim: int = -1

    def construct(self, x: Tensor) -> Tensor:
        return shapes.flatten(x, start_dim=self.start_dim, end_dim=self.end_dim)


class Unflatten(Configured):
    """Splits `axis` into axes with the sizes `unflattened_size`."""

    axis: int
    unflattened_size: Sequence[int]

    def construct(self, input_x: Tensor) -> Tensor:
        axis = axis_index("Unflatten", self.axis, input_x.ndim)
        return shapes.reshape(input_x, (*input_x.shape[:axis], *self.unflattened_size, *input_x.shape[axis + 1 :]))


class Identity(Cell):
    """Returns its input. It takes any arguments, so that it can stand in for any layer."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()

    def construct(self, input: Any) -> Any:
        return input


class ClipByNorm(Configured):
    """Scales a tensor so that its 2-norm along `axis`, or over all axes, is at most `clip_norm`."""

    axis: Sizes | None = None

    def construct(self, x: Tensor, clip_norm: Tensor | float) -> Tensor:
        return clip_along(x, clip_norm, self.axis)
