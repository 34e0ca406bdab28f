"""Activation layers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sporeling.composites import elementary
from sporeling.composites.arguments import require
from sporeling.composites.neural import activations as a
from sporeling.composites.neural.dropout import rrelu
from sporeling.composites.neural.support import Sizes
from sporeling.nn.cell import Cell
from sporeling.nn.configured import Configured, NotNegative, check
from sporeling.tensor import Parameter, Tensor

__all__ = [
    "CELU", "ELU", "GELU", "GLU", "FastGelu", "HShrink", "HSigmoid", "HSwish", "Hardtanh", "LeakyReLU", "LogSigmoid",
    "LogSoftmax", "Mish", "PReLU", "RReLU", "ReLU", "ReLU6", "SeLU", "SiLU", "Sigmoid", "SoftShrink", "Softmax",
    "Softmax2d", "Softmin", "Softsign", "Tanh", "Tanhshrink", "Threshold", "get_activation",
]  # fmt: skip


class ReLU(Configured):
    """`max(x, 0)`."""

    def construct(self, input: Tensor) -> Tensor:
        return elementary.relu(input)


class ReLU6(Configured):
    """Holds values between 0 and 6."""

    def construct(self, x: Tensor) -> Tensor:
        return a.relu6(x)


class Tanh(Configured):
    """The hyperbolic tangent."""

    def construct(self, x: Tensor) -> Tensor:
        return elementary.tanh(x)


class Sigmoid(Configured):
    """`1 / (1 + exp(-x))`."""

    def construct(self, x: Tensor) -> Tensor:
        return elementary.sigmoid(x)


class SiLU(Configured):
    """`x * sigmoid(x)`."""

    def construct(self, x: Tensor) -> Tensor:
        return a.silu(x)


class SeLU(Configured):
    """The ELU that is scaled to keep a unit variance."""

    def construct(self, input_x: Tensor) -> Tensor:
        return a.selu(input_x)


class Mish(Configured):
    """`x * tanh(softplus(x))`."""

    def construct(self, input_x: Tensor) -> Tensor:
        return a.mish(input_x)


class FastGelu(Configured):
    """`x * sigmoid(1.702 * x)`."""

    def construct(self, x: Tensor) -> Tensor:
        return a.fast_gelu(x)


class HSigmoid(Configured):
    """`x / 6 + 0.5`, held between 0 and 1."""

    def construct(self, input: Tensor) -> Tensor:
        return a.hardsigmoid(input)


class HSwish(Configured):
    """`x * hardsigmoid(x)`."""

    def construct(self, input: Tensor) -> Tensor:
        return a.hardswish(input)


class LogSigmoid(Configured):
    """`log(sigmoid(x))`."""

    def construct(self, input_x: Tensor) -> Tensor:
        return a.logsigmoid(input_x)


class Softsign(Configured):
    """`x / (1 + |x|)`."""

    def construct(self, x: Tensor) -> Tensor:
        return a.softsign(x)


class Tanhshrink(Configured):
    """`x - tanh(x)`."""

    def construct(self, x: Tensor) -> Tensor:
        return a.tanhshrink(x)


class Softmax2d(Configured):
    """Softmax over the channels of an image."""

    def construct(self, x: Tensor) -> Tensor:
        return a.softmax(x, -3)


class Softmax(Configured):
    """Exponentiates, and scales to sum to one along `axis`."""

    axis: Sizes = -1

    def construct(self, input: Tensor) -> Tensor:
        return a.softmax(input, self.axis)


class Softmin(Configured):
    """`softmax(-x)`."""

    axis: Sizes = -1

    def construct(self, x: Tensor) -> Tensor:
        return a.softmin(x, self.axis)


class LogSoftmax(Configured):
    """The logarithm of softmax."""

    axis: int = -1

    def construct(self, x: Tensor) -> Tensor:
        return a.log_softmax(x, self.axis)


class GLU(Configured):
    """The first half of `axis`, times the sigmoid of the second."""

    axis: int = -1

    def construct(self, x: Tensor) -> Tensor:
        return a.glu(x, self.axis)


class LeakyReLU(Configured):
    """Multiplies negative values by `alpha`."""

    alpha: float = 0.2

    def construct(self, x: Tensor) -> Tensor:
        return a.leaky_relu(x, self.alpha)


class ELU(Configured):
    """`x` where positive, and `alpha * (exp(x) - 1)` elsewhere."""

    alpha: float = 1.0

    def construct(self, x: Tensor) -> Tensor:
        return a.elu(x, self.alpha)


class CELU(Configured):
    """`x` where positive, and `alpha * (exp(x / alpha) - 1)` elsewhere."""

    alpha: float = 1.0

    def construct(self, x: Tensor) -> Tensor:
        return a.celu(x, self.alpha)


class GELU(Configured):
    """`x` times the normal distribution function, or its tanh approximation."""

    approximate: bool = True

    def construct(self, x: Tensor) -> Tensor:
        return a.gelu(x, "tanh" if self.approximate else "none")


class Hardtanh(Configured):
    """Holds values between `min_val` and `max_val`."""

    min_val: float = -1.0
    max_val: float = 1.0

    def construct(self, x: Tensor) -> Tensor:
        return a.hardtanh(x, self.min_val, self.max_val)


class HShrink(Configured):
    """Sets values within `lambd` of zero to zero."""

    lambd: float = 0.5

    def construct(self, input: Tensor) -> Tensor:
        return a.hardshrink(input, self.lambd)


class SoftShrink(Configured):
    """Moves values towards zero by at most `lambd`."""

    lambd: NotNegative = 0.5

    def construct(self, input: Tensor) -> Tensor:
        return a.softshrink(input, self.lambd)


class Threshold(Configured):
    """Replaces values up to `threshold` by `value`."""

    threshold: float
    value: float

    def construct(self, input_x: Tensor) -> Tensor:
        return a.threshold(input_x, self.threshold, self.value)


class RReLU(Configured):
    """Multiplies each negative value by a random slope between `lower` and `upper`."""

    lower: float = 1 / 8
    upper: float = 1 / 3

    def construct(self, x: Tensor) -> Tensor:
        return rrelu(x, self.lower, self.upper)


class PReLU(Cell):
    """Multiplies negative values by a learned slope: one for each of `channel` channels, starting at `w`."""

    def __init__(self, channel: int = 1, w: float | Sequence[float] | Tensor = 0.25) -> None:
        super().__init__()
        check("PReLU", "Count", channel=channel)
        slopes = Tensor(w if isinstance(w, Tensor) else np.full(np.shape(w) or channel, w, np.float32))
        require("PReLU", slopes.shape == (channel,), f"'w' needs a slope for each of {channel} channels", slopes.shape)
        self.w = Parameter(slopes, name="a")

    def construct(self, x: Tensor) -> Tensor:
        return a.prelu(x, self.w)


_activation: dict[str, Callable[[], Cell]] = {"fast_gelu": FastGelu} | {
    layer.__name__.lower(): layer
    for layer in (
        ELU, GELU, HShrink, HSigmoid, HSwish, Hardtanh, LeakyReLU, LogSigmoid, LogSoftmax, Mish, PReLU, RReLU, ReLU,
        ReLU6, SiLU, Sigmoid, SoftShrink, Softmax, Softmax2d, Softmin, Softsign, Tanh, Tanhshrink,
    )
}  # fmt: skip


def get_activation(name: str | None, prim_name: str | None = None) -> Any:
    """A new layer from its name in lower case, or None from None."""
    need = f"the activation must be one of {list(_activation)}"
    require(prim_name or "get_activation", name is None or name in _activation, need, repr(name), KeyError)
    return None if name is None else _activation[name]()


def as_activation(owner: str, activation: Any) -> Any:
    """A layer's `activation` argument as a callable, or None."""
    fits = isinstance(activation, str | None) or callable(activation)
    require(owner, fits, "'activation' must be a str, a Cell or an operator", repr(activation), TypeError)
    return activation if callable(activation) else get_activation(activation, owner)
