"""Dropout, and the other operators that are random in training."""

from __future__ import annotations

from sporeling import primitives as p
from sporeling.composites import random
from sporeling.composites.arguments import axis_index, require
from sporeling.composites.neural import support as s
from sporeling.ir import Node, Shape, dtypes
from sporeling.tensor import Tensor, composite, node_of, tensor_of

__all__ = ["dropout", "dropout1d", "dropout2d", "dropout3d", "gumbel_softmax", "rrelu"]


def _check_rate(rate: float) -> None:
    require("dropout", isinstance(rate, int | float), "'p' must be a number", repr(rate), TypeError)
    require("dropout", 0 <= rate <= 1, "'p' must be in [0, 1]", rate)


@composite
def kept(key: Tensor, shape: Shape, rate: float) -> Tensor:
    """A mask that is false with the probability `rate`."""
    _check_rate(rate)
    return tensor_of(p.Not()(node_of(random.unit(key, shape)) < rate))


def thinned(x: Node, mask: Node, rate: float) -> Node:
    return p.masked(p.cast(s.wide(x) * (1 / (1 - rate) if rate < 1 else 0), x.dtype), mask)


@composite
def drop(input: Tensor, key: Tensor, rate: float, shared: int = 0) -> tuple[Tensor, Tensor]:
    """The result of dropout and its mask, which is the same along the last `shared` axes."""
    x = s.floating("Dropout", input)
    if shared:
        s.check_rank(f"Dropout{shared}d", x, shared + 2, shared + 1)
    mask = node_of(kept(key, x.shape[: x.ndim - shared] + (1,) * shared, rate))
    return tensor_of(thinned(x, mask, rate)), tensor_of(p.broadcast_to(mask, x.shape))


def _dropout(input: Tensor, rate: float, training: bool, shared: int, seed: int | None = None) -> Tensor:
    if training and rate != 0:
        return drop(input, random.next_key(seed), rate, shared)[0]
    _check_rate(rate)
    return input


def dropout(input: Tensor, p: float = 0.5, training: bool = True, seed: int | None = None) -> Tensor:
    """In training, zero each element with the probability `p`, and scale the others to keep the mean."""
    return _dropout(input, p, training, 0, seed)


def dropout1d(input: Tensor, p: float = 0.5, training: bool = True) -> Tensor:
    """Dropout of whole channels of (N, C, L)."""
    return _dropout(input, p, training, 1)


def dropout2d(input: Tensor, p: float = 0.5, training: bool = True) -> Tensor:
    """Dropout of whole channels of (N, C, H, W)."""
    return _dropout(input, p, training, 2)


def dropout3d(input: Tensor, p: float = 0.5, training: bool = True) -> Tensor:
    """Dropout of whole channels of (N, C, D, H, W)."""
    return _dropout(input, p, training, 3)


@composite
def _rrelu(input: Tensor, key: Tensor, lower: float, upper: float) -> Tensor:
    require("rrelu", lower <= upper, "'lower' must not exceed 'upper'", f"{lower} and {upper}")
    x = s.floating("rrelu", input)
    return tensor_of(s.select(x > 0, x, x * (s.operand(random.unit(key, x.shape), x) * (upper - lower) + lower)))


def rrelu(input: Tensor, lower: float = 1 / 8, upper: float = 1 / 3) -> Tensor:
    """`input`, with each negative value times a random slope between `lower` and `upper`."""
    return _rrelu(input, random.next_key(), lower, upper)


@composite
def _gumbel_softmax(logits: Tensor, key: Tensor, tau: float, hard: bool, dim: int) -> Tensor:
    require("gumbel_softmax", tau > 0, "'tau' must be positive", tau)
    x = s.wide(s.floating("gumbel_softmax", logits))
    axis = axis_index("gumbel_softmax", dim, x.ndim)
    noise = -s.log(-s.log(s.at_least(node_of(random.unit(key, x.shape, x.dtype)), 1e-20)))
    y = p.Softmax((axis,))((x + noise) / tau)
    if hard:
        places = s.along(p.Iota(x.shape[axis])(), axis, x.ndim)
        ranked = s.select(s.equal(y, p.ReduceMax((axis,))(y)), places, p.dim_value(x.shape[axis], dtypes.int64))
        y = p.cast(s.equal(places, p.ReduceMin((axis,))(ranked)), y.dtype) + (y - p.StopGradient()(y))
    return tensor_of(p.cast(y, logits.dtype))


def gumbel_softmax(logits: Tensor, tau: float = 1.0, hard: bool = False, dim: int = -1) -> Tensor:
    """A differentiable sample of a category. With `hard` it is one-hot, and has the gradient of the soft one."""
    return _gumbel_softmax(logits, random.next_key(), tau, hard, dim)
