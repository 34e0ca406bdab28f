"""Losses over classes, and the reduction that all losses share."""

from __future__ import annotations

from sporeling import primitives as p
from sporeling.composites.arguments import axis_index, one_of
from sporeling.composites.neural import support as s
from sporeling.ir import Node, constant
from sporeling.ir.dims import same_shape
from sporeling.tensor import Tensor, composite, node_of, tensor_of

__all__ = ["cross_entropy", "multi_margin_loss", "multilabel_margin_loss", "nll_loss"]

REDUCTIONS = ("none", "mean", "sum")


def reduced(name: str, losses: Node, reduction: str, like: Tensor, count: Node | None = None) -> Tensor:
    """The losses, their sum or their mean (over `count`, if given), in the dtype of `like` if that is a float."""
    one_of(name, "reduction", reduction, REDUCTIONS)
    if reduction == "mean":
        losses = s.total(losses) / (count or p.dim_value(losses.type.size, losses.dtype))
    losses = s.total(losses) if reduction == "sum" else losses
    return tensor_of(p.cast(losses, like.dtype) if like.dtype.is_float else losses)


def _class_axis(name: str, scores: Node) -> int:
    if not scores.shape:
        raise ValueError(f"For '{name}', the input needs an axis of classes, but has the shape ().")
    return min(scores.ndim - 1, 1)


def _is_label(name: str, scores: Node, labels: Node, axis: int) -> Node:
    """Which scores belong to the labelled classes. A comparison fuses with its neighbours, where a gather would not."""
    kept = (*scores.shape[:axis], 1, *scores.shape[axis + 1 :])
    if not same_shape(labels.shape, shape := kept[:axis] + kept[axis + 1 :]) and labels.shape != kept:
        shapes = f"the input has shape {scores.shape} and the labels {labels.shape}"
        raise ValueError(f"For '{name}', the labels must have the shape {shape}, but {shapes}.")
    labels = p.reshape(p.CheckIndex(scores.shape[axis], False, name)(labels), kept)
    return s.equal(s.along(p.Iota(scores.shape[axis])(), axis, scores.ndim), labels)


def _class_weights(name: str, weight: Tensor, scores: Node, axis: int) -> Node:
    return p.cast(s.per_channel(name, "weight", weight, scores, axis), scores.dtype)


def _check_smoothing(name: str, smoothing: float) -> None:
    if not 0 <= smoothing <= 1:
        raise ValueError(f"For '{name}', 'label_smoothing' must be in [0, 1], but got {smoothing}.")


def surprise(
    name: str, logs: Node, target: Tensor, weight: Tensor | None, ignore_index: int | None, smoothing: float = 0.0
) -> tuple[Node, Node]:
    """For log-probabilities and labels: the weighted loss of each sample, and the sum of the weights."""
    _check_smoothing(name, smoothing)
    axis, labels = _class_axis(name, logs), node_of(target)
    can_be_ignored = ignore_index is not None and constant(ignore_index, labels.dtype).prim.reference() == ignore_index
    counts = p.Not()(s.equal(labels, ignore_index or 0)) if can_be_ignored else p.full(labels.type, 1) > 0
    is_label = _is_label(name, logs, p.masked(labels, counts) if can_be_ignored else labels, axis)
    weights = None if weight is None else _class_weights(name, weight, logs, axis)
    logs = logs if weights is None else logs * weights
    losses = -s.summed(p.masked(logs, is_label), axis)
    if smoothing:
        losses = losses * (1 - smoothing) - s.without(p.mean(logs, (axis,)), [axis]) * smoothing
    shares = p.full(losses.type, 1) if weights is None else s.summed(p.masked(weights, is_label), axis)
    counts = p.reshape(counts, losses.shape)
    return p.masked(losses, counts), s.total(p.masked(shares, counts))


@composite
def nll_loss(
    inputs: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """Minus the log-probabilities `inputs` (N, C, *) of the classes `target`."""
    losses, count = surprise(
        "NLLLoss", s.wide(s.floating("NLLLoss", inputs)), target, weight, ignore_index, label_smoothing
    )
    return reduced("NLLLoss", losses, reduction, inputs, count)


@composite
def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """The cross-entropy of the logits (N, C, *) with classes (N, *) or with probabilities (N, C, *)."""
    name = "CrossEntropyLoss"
    x = s.wide(s.floating(name, input))
    logs = p.LogSoftmax((axis := _class_axis(name, x),))(x)
    if not (isinstance(target, Tensor) and target.dtype.is_float and target.ndim == x.ndim):
        losses, count = surprise(name, logs, target, weight, ignore_index, label_smoothing)
        return reduced(name, losses, reduction, input, count)
    s.check_shape(name, "probabilities", target, x.shape)
    _check_smoothing(name, label_smoothing)
    shares = s.operand(target, x)
    if label_smoothing:
        shares = shares * (1 - label_smoothing) + label_smoothing / p.dim_value(x.shape[axis], x.dtype)
    shares = shares if weight is None else shares * _class_weights(name, weight, x, axis)
    return reduced(name, -s.summed(logs * shares, axis), reduction, input)


@composite
def softmax_cross_entropy(logits: Tensor, labels: Tensor, sparse: bool, reduction: str) -> Tensor:
    """The cross-entropy along the last axis, with classes if `sparse` and otherwise with probabilities."""
    name = "SoftmaxCrossEntropyWithLogits"
    x = s.wide(s.floating(name, logits))
    logs = p.LogSoftmax((axis := axis_index(name, -1, x.ndim),))(x)
    if not sparse:
        s.check_shape(name, "labels", labels, x.shape)
    terms = p.masked(logs, _is_label(name, logs, node_of(labels), axis)) if sparse else logs * s.operand(labels, x)
    return reduced(name, -s.summed(terms, axis), reduction, logits)


@composite
def multi_margin_loss(
    input: Tensor, target: Tensor, p: int = 1, margin: float = 1, weight: Tensor | None = None, reduction: str = "mean"
) -> Tensor:
    """The mean, over the wrong classes, of how far each comes within `margin` of the right one, to the power `p`."""
    one_of("MultiMarginLoss", "p", p, (1, 2))
    return reduced("MultiMarginLoss", _hinges(input, target, p, margin, weight), reduction, input)


def _hinges(input: Tensor, target: Tensor, order: int, margin: float, weight: Tensor | None) -> Node:
    name = "MultiMarginLoss"
    x = s.wide(s.floating(name, input))
    is_label = _is_label(name, x, node_of(target), axis := _class_axis(name, x))
    hinges = s.select(is_label, 0, p.ReLU()(x - p.ReduceSum((axis,))(p.masked(x, is_label)) + margin))
    losses = s.without(p.mean(hinges if order == 1 else hinges * hinges, (axis,)), [axis])
    return (
        losses if weight is None else losses * s.summed(p.masked(_class_weights(name, weight, x, axis), is_label), axis)
    )


@composite
def multilabel_margin_loss(input: Tensor, target: Tensor, reduction: str = "mean") -> Tensor:
    """The hinge loss of each listed class against each other one. A list in `target` ends at its first -1."""
    name = "MultilabelMarginLoss"
    x, labels = s.wide(s.floating(name, input)), node_of(target)
    s.check_shape(name, "target", labels, x.shape)
    listed = s.equal(p.CumSum(x.ndim - 1)(p.cast(labels < 0, labels.dtype)), 0)
    column = (*x.shape, 1)
    labels = p.reshape(p.CheckIndex(x.shape[-1], False, name)(p.masked(labels, listed)), column)
    is_label = p.And()(s.equal(labels, p.Iota(x.shape[-1])()), p.reshape(listed, column))  # (*, entry, class)
    rows, last = p.reshape(x, (*x.shape[:-1], 1, x.shape[-1])), x.ndim
    counted = p.And()(p.reshape(listed, column), p.Not()(p.ReduceMax((last - 1,))(is_label)))
    hinges = p.masked(p.ReLU()(rows - p.ReduceSum((last,))(p.masked(rows, is_label)) + 1), counted)
    return reduced(name, s.summed(hinges, -2, -1) / p.dim_value(x.shape[-1], x.dtype), reduction, input)


@composite
def focal_loss(logits: Tensor, labels: Tensor, weight: Tensor | None, gamma: float, reduction: str) -> Tensor:
    """For logits (N, C, *), and classes (N, 1, *) or shares (N, C, *): each sample's mean loss over the other axes."""
    x = s.wide(s.floating("FocalLoss", logits))
    if x.ndim < 2 or labels.ndim != x.ndim:
        raise ValueError(f"For 'FocalLoss', both inputs need the axes (N, C, *), but got {x.shape} and {labels.shape}.")
    logs, has_classes = p.LogSoftmax((1,))(x), labels.shape[1] == 1
    losses = -logs * s.power(1 - s.exp(logs), gamma)
    losses = losses if weight is None else losses * _class_weights("FocalLoss", weight, x, 1)
    if has_classes:
        losses = p.ReduceSum((1,))(p.masked(losses, _is_label("FocalLoss", x, node_of(labels), 1)))
    losses, spatial = losses if has_classes else losses * s.operand(labels, x), tuple(range(2 - has_classes, x.ndim))
    return reduced("FocalLoss", s.without(p.mean(losses, spatial), spatial), reduction, logits)


@composite
def one_hot(labels: Tensor, classes: int) -> Tensor:
    """Unlike `ops.one_hot`, this refuses a label beyond the classes."""
    scores = p.zeros(node_of(labels).type.with_shape((*labels.shape, classes)))
    return tensor_of(p.cast(_is_label("one_hot", scores, node_of(labels), labels.ndim), labels.dtype))


@composite
def nll_with_weight(
    logs: Tensor, target: Tensor, weight: Tensor, ignore_index: int, reduction: str
) -> tuple[Tensor, Tensor]:
    losses, count = surprise("NLLLoss", s.wide(s.floating("NLLLoss", logs)), target, weight, ignore_index)
    return reduced("NLLLoss", losses, reduction, logs, count), tensor_of(p.cast(count, weight.dtype))
