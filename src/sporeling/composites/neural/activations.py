"""Activation functions."""

from __future__ import annotations

from collections.abc import Callable

from sporeling import primitives as p
from sporeling.composites import elementary
from sporeling.composites.arguments import axis_index, one_of, reduced_axes
from sporeling.composites.neural import support as s
from sporeling.ir import DType, Node
from sporeling.tensor import Tensor, build, composite, node_of, tensor_of

__all__ = [
    "celu", "elu", "fast_gelu", "gelu", "glu", "hardshrink", "hardsigmoid", "hardswish", "hardtanh", "leaky_relu",
    "log_softmax", "logsigmoid", "mish", "prelu", "relu", "relu6", "selu", "silu", "softmax", "softmin", "softplus",
    "softshrink", "softsign", "swiglu", "tanhshrink", "threshold",
]  # fmt: skip


def _formula(name: str, input: Tensor, formula: Callable[[Node], Node]) -> Tensor:
    return tensor_of(p.cast(formula(s.wide(s.floating(name, input))), input.dtype))


def _clipped(x: Node, low: float, high: float) -> Node:
    """With no gradient at the bounds."""
    return s.select(p.LessEqual()(x, x.like(low)), low, s.select(p.LessEqual()(x.like(high), x), high, x))


def _exponential(x: Node, alpha: float, stretch: float = 1.0) -> Node:
    positive = x > 0  # positive values stay out of exp, whose overflow would spoil their gradient
    return s.select(positive, x, p.Expm1()(s.select(positive, 0, x) / stretch) * alpha)


def relu(input: Tensor, inplace: bool = False) -> Tensor:
    """`max(input, 0)`."""
    return stored(input, elementary.relu(input), inplace)


def stored(target: Tensor, value: Tensor, inplace: bool = True) -> Tensor:
    """`value`, which with `inplace` is first written to `target`."""
    if inplace:
        target._assign(value)
    return target if inplace else value


@composite
def relu6(x: Tensor) -> Tensor:
    """`x` held between 0 and 6."""
    return build(_clipped, x, low=0, high=6)


@composite
def hardtanh(input: Tensor, min_val: float = -1.0, max_val: float = 1.0) -> Tensor:
    """`input` held between `min_val` and `max_val`."""
    if min_val > max_val:
        raise ValueError(f"For 'hardtanh', 'min_val' must not exceed 'max_val', but got {min_val} and {max_val}.")
    return build(_clipped, input, low=min_val, high=max_val)


@composite
def leaky_relu(input: Tensor, alpha: float = 0.2) -> Tensor:
    """`input`, with negative values times `alpha`."""
    x = node_of(input)
    scaled = x * alpha if x.dtype.is_float else p.cast(node_of(input * float(alpha)), x.dtype)
    return tensor_of(s.select(x > 0, x, scaled))


@composite
def prelu(input: Tensor, weight: Tensor) -> Tensor:
    """`input`, with negative values times `weight`: one slope, or one for each channel."""
    x = s.floating("PReLU", input)
    slope = p.reshape(node_of(weight), ()) if weight.size == 1 else s.per_channel("PReLU", "weight", weight, x)
    return tensor_of(s.select(x > 0, x, x * p.cast(slope, x.dtype)))


@composite
def elu(input_x: Tensor, alpha: float = 1.0) -> Tensor:
    """`input_x` where positive, and `alpha * (exp(input_x) - 1)` elsewhere."""
    return _formula("Elu", input_x, lambda x: _exponential(x, alpha))


@composite
def celu(x: Tensor, alpha: float = 1.0) -> Tensor:
    """`x` where positive, and `alpha * (exp(x / alpha) - 1)` elsewhere."""
    if alpha == 0:
        raise ValueError("For 'CeLU', 'alpha' must not be 0.")
    return _formula("CeLU", x, lambda x: _exponential(x, alpha, alpha))


@composite
def selu(input_x: Tensor) -> Tensor:
    """The ELU that is scaled to keep a unit variance."""
    return _formula("SeLU", input_x, lambda x: _exponential(x, 1.6732632423543772) * 1.0507009873554805)


@composite
def gelu(input: Tensor, approximate: str = "none") -> Tensor:
    """`input` times the normal distribution function, which "tanh" approximates."""
    one_of("gelu", "approximate", approximate, ("none", "tanh"))
    return build(p.GeLU(approximate == "tanh"), input)


@composite
def fast_gelu(x: Tensor) -> Tensor:
    """`x * sigmoid(1.702 * x)`."""
    return _formula("FastGeLU", x, lambda x: x * s.sigmoid(x * 1.702))


@composite
def silu(input: Tensor) -> Tensor:
    """`input * sigmoid(input)`."""
    return _formula("SiLU", input, lambda x: x * s.sigmoid(x))


@composite
def mish(x: Tensor) -> Tensor:
    """`x * tanh(softplus(x))`."""
    return _formula("Mish", x, lambda x: x * s.tanh(s.softplus(x)))


@composite
def hardsigmoid(input: Tensor) -> Tensor:
    """`input / 6 + 0.5`, held between 0 and 1."""
    return _formula("HSigmoid", input, lambda x: _clipped(x + 3, 0, 6) * (1 / 6))


@composite
def hardswish(input: Tensor) -> Tensor:
    """`input * hardsigmoid(input)`."""
    return _formula("HSwish", input, lambda x: x * _clipped(x + 3, 0, 6) * (1 / 6))


@composite
def softplus(input: Tensor, beta: float = 1, threshold: float = 20) -> Tensor:
    """`log(1 + exp(beta * input)) / beta`, or `input` itself where `beta * input` exceeds `threshold`."""
    return _formula("Softplus", input, lambda x: s.select(x * beta > threshold, x, s.softplus(x * beta) / beta))


@composite
def logsigmoid(x: Tensor) -> Tensor:
    """`log(sigmoid(x))`, without overflow."""
    return _formula("LogSigmoid", x, lambda x: -s.softplus(-x))


@composite
def softsign(x: Tensor) -> Tensor:
    """`x / (1 + |x|)`."""
    return _formula("Softsign", x, lambda x: x / (p.Abs()(x) + 1))


@composite
def tanhshrink(input: Tensor) -> Tensor:
    """`input - tanh(input)`."""
    return _formula("Tanhshrink", input, lambda x: x - s.tanh(x))


@composite
def hardshrink(input: Tensor, lambd: float = 0.5) -> Tensor:
    """`input`, with values within `lambd` of zero set to zero."""
    return _formula("HShrink", input, lambda x: s.select(p.LessEqual()(p.Abs()(x), x.like(lambd)), 0, x))


@composite
def softshrink(input: Tensor, lambd: float = 0.5) -> Tensor:
    """`input`, moved towards zero by at most `lambd`."""
    if lambd < 0:
        raise ValueError(f"For 'SoftShrink', 'lambd' must not be negative, but got {lambd}.")
    return _formula("SoftShrink", input, lambda x: x - s.at_least(s.at_most(x, lambd), -lambd))


@composite
def threshold(input: Tensor, thr: float, value: float) -> Tensor:
    """`input` where it exceeds `thr`, and `value` elsewhere."""
    x = node_of(input)
    return tensor_of(s.select(p.LessEqual()(x, x.like(thr)), value, x))


def _halves(name: str, input: Tensor, axis: int) -> tuple[Node, Node]:
    x = s.floating(name, input)
    axis = axis_index(name, axis, x.ndim)
    if (half := x.shape[axis] // 2) * 2 != x.shape[axis]:
        raise ValueError(f"For '{name}', axis {axis} must have an even size, but the shape is {x.shape}.")
    return p.narrow(x, axis, 0, half), p.narrow(x, axis, half, half)


@composite
def glu(x: Tensor, axis: int = -1) -> Tensor:
    """The first half of `axis`, times the sigmoid of the second."""
    value, gate = _halves("GLU", x, axis)
    return tensor_of(value * s.sigmoid(gate))


@composite
def swiglu(input: Tensor, dim: int = -1) -> Tensor:
    """The SiLU of the first half of `dim`, times the second."""
    gate, value = _halves("swiglu", input, dim)
    return tensor_of(gate * s.sigmoid(gate) * value)


def _normalised(whole: type[p.Softmax | p.LogSoftmax], input: Tensor, axis: s.Sizes, dtype: DType | None) -> Tensor:
    x = s.floating(whole.__name__, input if dtype is None else input.astype(dtype))
    axes = reduced_axes(whole.__name__, axis, max(x.ndim, 1))
    return tensor_of(p.reshape(whole(axes)(p.reshape(x, x.shape or (1,))), x.shape))


@composite
def softmax(input: Tensor, axis: s.Sizes = -1, *, dtype: DType | None = None) -> Tensor:
    """Exponentiate `input` and scale it to sum to one along `axis`."""
    return _normalised(p.Softmax, input, axis, dtype)


@composite
def softmin(x: Tensor, axis: s.Sizes = -1, *, dtype: DType | None = None) -> Tensor:
    """`softmax(-x)`."""
    return _normalised(p.Softmax, build(p.Neg(), x), axis, dtype)


@composite
def log_softmax(logits: Tensor, axis: int = -1, *, dtype: DType | None = None) -> Tensor:
    """The logarithm of `softmax`, without overflow."""
    return _normalised(p.LogSoftmax, logits, axis, dtype)
