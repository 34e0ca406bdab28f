"""Losses that compare two tensors element by element, or row by row."""

from __future__ import annotations

import math

from sporeling import primitives as p
from sporeling.composites.neural import support as s
from sporeling.composites.neural.classification import reduced
from sporeling.ir import Node
from sporeling.ir.dims import broadcast_shapes
from sporeling.tensor import Operand, Tensor, composite, node_of, promoted, tensor_of
from sporeling.tensor.promotion import as_node, result_type

__all__ = [
    "binary_cross_entropy", "binary_cross_entropy_with_logits", "cosine_embedding_loss", "gaussian_nll_loss",
    "hinge_embedding_loss", "huber_loss", "kl_div", "l1_loss", "margin_ranking_loss", "mse_loss",
    "multilabel_soft_margin_loss", "smooth_l1_loss", "soft_margin_loss", "triplet_margin_loss",
]  # fmt: skip

_relu, _abs = p.ReLU(), p.Abs()


def _pair(name: str, input: Tensor, target: Tensor) -> tuple[Node, Node]:
    """Both operands, in the float that the loss is computed in."""
    for given in (input, target):
        if not isinstance(given, Tensor):
            raise TypeError(f"For '{name}', the input and the target must be Tensors, but got {type(given).__name__}.")
    if broadcast_shapes(input.shape, target.shape) is None:
        raise ValueError(
            f"For '{name}', the input and the target must broadcast, but got {input.shape} and {target.shape}."
        )
    x, y = map(s.wide, promoted(input, target, inexact=True))
    return x, y


def _alike(name: str, input: Tensor, target: Tensor) -> tuple[Node, Node]:
    """`_pair`, for losses where a broadcast, as of (N, 1) against (N,), could only be a mistake."""
    x, y = _pair(name, input, target)
    s.check_shape(name, "target, like the input,", y, x.shape)
    return x, y


def _wider(input: Tensor, target: Tensor) -> Tensor:
    return input if result_type(input, target) is input.dtype else target


def _weighted(losses: Node, weight: Tensor | None) -> Node:
    return losses if weight is None else losses * s.operand(weight, losses)


@composite
def mse_loss(input: Tensor, target: Tensor, reduction: str = "mean") -> Tensor:
    """The squared differences."""
    error = p.Sub()(*_pair("MSELoss", input, target))
    return reduced("MSELoss", error * error, reduction, _wider(input, target))


@composite
def l1_loss(input: Tensor, target: Tensor, reduction: str = "mean") -> Tensor:
    """The absolute differences."""
    return reduced("L1Loss", _abs(p.Sub()(*_pair("L1Loss", input, target))), reduction, _wider(input, target))


def _huber(error: Node, delta: float) -> Node:
    return s.select(_abs(error) < delta, error * error * 0.5, (_abs(error) - delta / 2) * delta)


@composite
def smooth_l1_loss(input: Tensor, target: Tensor, beta: float = 1.0, reduction: str = "none") -> Tensor:
    """The absolute differences, rounded to a parabola within `beta` of zero."""
    if beta < 0:
        raise ValueError(f"For 'SmoothL1Loss', 'beta' must not be negative, but got {beta}.")
    error = p.Sub()(*_alike("SmoothL1Loss", input, target))
    return reduced(
        "SmoothL1Loss", _huber(error, beta) / beta if beta else _abs(error), reduction, _wider(input, target)
    )


@composite
def huber_loss(input: Tensor, target: Tensor, reduction: str = "mean", delta: float = 1.0) -> Tensor:
    """Half the squared differences up to `delta`, and linear beyond it."""
    if delta <= 0:
        raise ValueError(f"For 'HuberLoss', 'delta' must be positive, but got {delta}.")
    return reduced(
        "HuberLoss", _huber(p.Sub()(*_pair("HuberLoss", input, target)), delta), reduction, _wider(input, target)
    )


@composite
def binary_cross_entropy(
    logits: Tensor, labels: Tensor, weight: Tensor | None = None, reduction: str = "mean"
) -> Tensor:
    """The cross-entropy of the probabilities `logits` with `labels`. It stays finite at 0 and 1."""
    x, y = _alike("BinaryCrossEntropy", logits, labels)
    losses = -(y * s.log(x + 1e-12) + (1 - y) * s.log(s.at_least(1 - x, 0) + 1e-12))
    return reduced("BinaryCrossEntropy", _weighted(losses, weight), reduction, logits)


def _logistic(x: Node, y: Node, pos_weight: Tensor | None = None) -> Node:
    return (1 - y) * s.softplus(x) + _weighted(y, pos_weight) * s.softplus(-x)


@composite
def binary_cross_entropy_with_logits(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    pos_weight: Tensor | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The cross-entropy of `sigmoid(input)` with `target`. `pos_weight` scales the terms of the positives."""
    losses = _logistic(*_alike("BCEWithLogitsLoss", input, target), pos_weight)
    return reduced("BCEWithLogitsLoss", _weighted(losses, weight), reduction, input)


@composite
def multilabel_soft_margin_loss(
    input: Tensor, target: Tensor, weight: Tensor | None = None, reduction: str = "mean"
) -> Tensor:
    """The binary cross-entropy of each class's logit, averaged over the classes."""
    losses = _weighted(_logistic(*_pair("MultiLabelSoftMarginLoss", input, target)), weight)
    last = losses.ndim - 1
    return reduced("MultiLabelSoftMarginLoss", s.without(p.mean(losses, (last,)), [last]), reduction, input)


@composite
def soft_margin_loss(input: Tensor, target: Tensor, reduction: str = "mean") -> Tensor:
    """`log(1 + exp(-target * input))`, for targets of 1 and -1."""
    x, y = _alike("SoftMarginLoss", input, target)
    return reduced("SoftMarginLoss", s.softplus(-(x * y)), reduction, input)


@composite
def kl_div(logits: Tensor, labels: Tensor, reduction: str = "mean", log_target: bool = False) -> Tensor:
    """`labels * (log(labels) - logits)`, for log-probabilities `logits`. "batchmean" divides the sum by axis 0."""
    x, y = _alike("KLDivLoss", logits, labels)
    is_void = p.LessEqual()(y, y.like(0))
    losses = s.exp(y) * (y - x) if log_target else s.select(is_void, 0, y * (s.log(s.select(is_void, 1, y)) - x))
    if reduction == "batchmean":
        return reduced("KLDivLoss", losses, "mean", logits, p.dim_value((*losses.shape, 1)[0], x.dtype))
    return reduced("KLDivLoss", losses, reduction, logits)


@composite
def hinge_embedding_loss(inputs: Tensor, targets: Tensor, margin: float = 1.0, reduction: str = "mean") -> Tensor:
    """The distance where the target is 1, and its shortfall from `margin` where it is -1."""
    x, y = _pair("HingeEmbeddingLoss", inputs, targets)
    losses = s.select(s.equal(y, -1), 0, x) + s.select(s.equal(y, 1), 0, _relu(margin - x))
    return reduced("HingeEmbeddingLoss", losses, reduction, inputs)


@composite
def margin_ranking_loss(
    input1: Tensor, input2: Tensor, target: Tensor, margin: float = 0.0, reduction: str = "mean"
) -> Tensor:
    """`max(0, margin - target * (input1 - input2))`."""
    lead = p.Sub()(*_pair("MarginRankingLoss", input1, input2))
    return reduced("MarginRankingLoss", _relu(margin - _weighted(lead, target)), reduction, input1)


@composite
def cosine_embedding_loss(
    input1: Tensor, input2: Tensor, target: Tensor, margin: float = 0.0, reduction: str = "mean"
) -> Tensor:
    """One less the rows' cosine where the target is 1, and its excess over `margin` where it is -1."""
    a, b = _pair("CosineEmbeddingLoss", input1, input2)
    cosine = s.summed(a * b, -1) / s.sqrt((s.summed(a * a, -1) + 1e-12) * (s.summed(b * b, -1) + 1e-12))
    y = node_of(target)
    losses = p.masked(1 - cosine, s.equal(y, 1)) + p.masked(_relu(cosine - margin), s.equal(y, -1))
    return reduced("CosineEmbeddingLoss", losses, reduction, input1)


@composite
def distance(a: Tensor, b: Tensor, order: float = 2, eps: float = 1e-6) -> Tensor:
    """The norm of `a - b + eps` along the last axis."""
    gap = p.Sub()(*_pair("TripletMarginLoss", a, b)) + eps
    return tensor_of(p.cast(s.without(s.norm(gap, order, (gap.ndim - 1,)), [gap.ndim - 1]), a.dtype))


@composite
def triplet_hinge(near: Tensor, far: Tensor, swapped: Tensor | None, margin: Operand, reduction: str) -> Tensor:
    """How far the distance `near` comes within `margin` of `far`, or of `swapped` where that is less."""
    x, y = _pair("TripletMarginLoss", near, far)
    y = y if swapped is None else p.Minimum()(y, s.operand(swapped, y))
    return reduced("TripletMarginLoss", _relu(x - y + as_node(margin, x.dtype)), reduction, near)


@composite
def triplet_margin_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    margin: Operand = 1.0,
    p: float = 2,
    eps: float = 1e-6,
    swap: bool = False,
    reduction: str = "mean",
) -> Tensor:
    """How far each anchor is from being nearer to its positive than to its negative by `margin`."""
    swapped = distance(positive, negative, p, eps) if swap else None
    return triplet_hinge(
        distance(anchor, positive, p, eps), distance(anchor, negative, p, eps), swapped, margin, reduction
    )


@composite
def gaussian_nll_loss(
    x: Tensor, target: Tensor, var: Tensor, full: bool = False, eps: float = 1e-6, reduction: str = "mean"
) -> Tensor:
    """Minus the log-density of `target` under normals with the means `x` and the variances `var`."""
    error = p.Sub()(*_pair("GaussianNLLLoss", x, target))
    variance = s.at_least(s.operand(var, error), eps)
    variance = p.reshape(variance, (*var.shape, 1)) if var.shape == x.shape[:-1] else variance
    losses = (s.log(variance) + error * error / variance + full * math.log(2 * math.pi)) * 0.5
    return reduced("GaussianNLLLoss", losses, reduction, x)


@composite
def poisson_nll_loss(input: Tensor, target: Tensor, log_input: bool, full: bool, eps: float, reduction: str) -> Tensor:
    """Minus the log-probability of the counts `target`. `full` adds Stirling's approximation of their factorial."""
    x, y = _pair("PoissonNLLLoss", input, target)
    losses = s.exp(x) - y * x if log_input else x - y * s.log(x + eps)
    if full:
        logs = s.log(s.at_least(y, 1))
        losses = losses + p.masked(y * logs - y + (logs + math.log(math.tau)) * 0.5, y > 1)
    return reduced("PoissonNLLLoss", losses, reduction, input)


@composite
def dice_loss(input: Tensor, target: Tensor, smooth: float) -> Tensor:
    """One less the Dice coefficient of the two tensors as wholes."""
    x, y = _alike("DiceLoss", input, target)
    return reduced("DiceLoss", 1 - s.total(x * y) * 2 / (s.total(x * x + y * y) + smooth), "none", input)


@composite
def weighted_loss(losses: Tensor, weights: Operand, reduction: str) -> Tensor:
    """The losses times `weights`, reduced."""
    x = s.wide(promoted(losses, inexact=True)[0])
    return reduced("LossBase", x * as_node(weights, x.dtype), reduction, losses)
