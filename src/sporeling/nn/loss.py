"""Loss layers."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from sporeling import ops
from sporeling.composites import elementary
from sporeling.composites.neural import classification, ctc, losses
from sporeling.composites.neural.support import check_shape
from sporeling.nn.cell import Cell
from sporeling.nn.configured import Configured, Fraction, NotNegative, Positive, Reduction, check
from sporeling.nn.layer.activation import as_activation
from sporeling.tensor import Operand, Tensor

__all__ = [
    "BCELoss", "BCEWithLogitsLoss", "CTCLoss", "CosineEmbeddingLoss", "CrossEntropyLoss", "DiceLoss", "FocalLoss",
    "GaussianNLLLoss", "HingeEmbeddingLoss", "HuberLoss", "KLDivLoss", "L1Loss", "LossBase", "MAELoss", "MSELoss",
    "MarginRankingLoss", "MultiClassDiceLoss", "MultiLabelSoftMarginLoss", "MultiMarginLoss", "MultilabelMarginLoss",
    "NLLLoss", "PoissonNLLLoss", "RMSELoss", "SmoothL1Loss", "SoftMarginLoss", "SoftmaxCrossEntropyWithLogits",
    "TripletMarginLoss", "TripletMarginWithDistanceLoss",
]  # fmt: skip


class LossBase(Cell):
    """A base for losses. `construct` computes the loss of each element, and ends with `get_loss`."""

    # Operators that subclasses expect to find.
    reduce_mean, reduce_sum, mul, cast = ops.ReduceMean(), ops.ReduceSum(), ops.Mul(), ops.Cast()

    def __init__(self, reduction: str | None = "mean") -> None:
        super().__init__()
        self.reduction: str = "none" if reduction is None else reduction
        check(self.cls_name, "Reduction", reduction=self.reduction)
        self.average, self.reduce = reduction != "sum", self.reduction != "none"

    def get_axis(self, x: Tensor) -> tuple[int, ...]:
        """All the axes of `x`."""
        return tuple(range(x.ndim))

    def get_loss(self, x: Tensor, weights: Operand = 1.0) -> Tensor:
        """`x * weights`, reduced."""
        return losses.weighted_loss(x, weights, self.reduction)


class _ConfiguredLoss(Configured, LossBase):
    pass


class MSELoss(_ConfiguredLoss):
    """The squared differences."""

    reduction: Reduction = "mean"

    def construct(self, logits: Tensor, labels: Tensor) -> Tensor:
        return losses.mse_loss(logits, labels, self.reduction)


class L1Loss(_ConfiguredLoss):
    """The absolute differences."""

    reduction: Reduction = "mean"

    def construct(self, logits: Tensor, labels: Tensor) -> Tensor:
        return losses.l1_loss(logits, labels, self.reduction)


class MAELoss(_ConfiguredLoss):
    """The absolute differences."""

    reduction: Reduction = "mean"

    def construct(self, logits: Tensor, label: Tensor) -> Tensor:
        return losses.l1_loss(logits, label, self.reduction)


class RMSELoss(_ConfiguredLoss):
    """The root of the mean squared difference."""

    def construct(self, logits: Tensor, label: Tensor) -> Tensor:
        return elementary.sqrt(losses.mse_loss(logits, label))


class SmoothL1Loss(_ConfiguredLoss):
    """The absolute differences, rounded to a parabola within `beta` of zero."""

    beta: NotNegative = 1.0
    reduction: Reduction = "none"

    def construct(self, logits: Tensor, labels: Tensor) -> Tensor:
        return losses.smooth_l1_loss(logits, labels, self.beta, self.reduction)


class HuberLoss(_ConfiguredLoss):
    """Half the squared differences up to `delta`, and linear beyond it."""

    reduction: Reduction = "mean"
    delta: Positive = 1.0

    def construct(self, logits: Tensor, labels: Tensor) -> Tensor:
        return losses.huber_loss(logits, labels, self.reduction, self.delta)


class SoftmaxCrossEntropyWithLogits(_ConfiguredLoss):
    """The cross-entropy of logits with classes if `sparse`, and otherwise with probabilities."""

    sparse: bool = False
    reduction: Reduction = "none"

    def construct(self, logits: Tensor, labels: Tensor) -> Tensor:
        return classification.softmax_cross_entropy(logits, labels, self.sparse, self.reduction)


class CrossEntropyLoss(_ConfiguredLoss):
    """The cross-entropy of logits (N, C, *) with classes (N, *) or with probabilities (N, C, *)."""

    weight: Tensor | None = None
    ignore_index: int = -100
    reduction: Reduction = "mean"
    label_smoothing: Fraction = 0.0

    def construct(self, logits: Tensor, labels: Tensor) -> Tensor:
        return classification.cross_entropy(
            logits, labels, self.weight, self.ignore_index, self.reduction, self.label_smoothing
        )


class NLLLoss(_ConfiguredLoss):
    """Minus the log-probabilities of the labelled classes."""

    weight: Tensor | None = None
    ignore_index: int = -100
    reduction: Reduction = "mean"

    def construct(self, logits: Tensor, labels: Tensor) -> Tensor:
        return classification.nll_loss(logits, labels, self.weight, self.ignore_index, self.reduction)


class FocalLoss(_ConfiguredLoss):
    """The cross-entropy, scaled down by `(1 - p) ** gamma` where the right class has the probability p."""

    weight: Tensor | None = None
    gamma: NotNegative = 2.0
    reduction: Reduction = "mean"

    def construct(self, logits: Tensor, labels: Tensor) -> Tensor:
        return classification.focal_loss(logits, labels, self.weight, self.gamma, self.reduction)


class BCELoss(_ConfiguredLoss):
    """The binary cross-entropy of probabilities."""

    weight: Tensor | None = None
    reduction: Reduction = "mean"

    def construct(self, logits: Tensor, labels: Tensor) -> Tensor:
        return losses.binary_cross_entropy(logits, labels, self.weight, self.reduction)


class BCEWithLogitsLoss(_ConfiguredLoss):
    """The binary cross-entropy of logits. `pos_weight` scales the terms of the positives."""

    reduction: Reduction = "mean"
    weight: Tensor | None = None
    pos_weight: Tensor | None = None

    def construct(self, input: Tensor, target: Tensor) -> Tensor:
        return losses.binary_cross_entropy_with_logits(input, target, self.weight, self.pos_weight, self.reduction)


class KLDivLoss(_ConfiguredLoss):
    """The Kullback-Leibler divergence of the probabilities `labels` from the log-probabilities `logits`."""

    reduction: str = "mean"

    def construct(self, logits: Tensor, labels: Tensor) -> Tensor:
        return losses.kl_div(logits, labels, self.reduction)


class SoftMarginLoss(_ConfiguredLoss):
    """`log(1 + exp(-labels * logits))`, for labels of 1 and -1."""

    reduction: Reduction = "mean"

    def construct(self, logits: Tensor, labels: Tensor) -> Tensor:
        return losses.soft_margin_loss(logits, labels, self.reduction)


class MultiLabelSoftMarginLoss(_ConfiguredLoss):
    """The binary cross-entropy of each class's logit, averaged over the classes."""

    weight: Tensor | None = None
    reduction: Reduction = "mean"

    def construct(self, x: Tensor, target: Tensor) -> Tensor:
        return losses.multilabel_soft_margin_loss(x, target, self.weight, self.reduction)


class MultilabelMarginLoss(_ConfiguredLoss):
    """The hinge loss of each listed class against each other one."""

    reduction: Reduction = "mean"

    def construct(self, x: Tensor, target: Tensor) -> Tensor:
        return classification.multilabel_margin_loss(x, target, self.reduction)


class HingeEmbeddingLoss(_ConfiguredLoss):
    """The distance where the label is 1, and its shortfall from `margin` where it is -1."""

    margin: float = 1.0
    reduction: Reduction = "mean"

    def construct(self, logits: Tensor, labels: Tensor) -> Tensor:
        return losses.hinge_embedding_loss(logits, labels, self.margin, self.reduction)


class MarginRankingLoss(_ConfiguredLoss):
    """`max(0, margin - target * (input1 - input2))`."""

    margin: float = 0.0
    reduction: Reduction = "mean"

    def construct(self, input1: Tensor, input2: Tensor, target: Tensor) -> Tensor:
        return losses.margin_ranking_loss(input1, input2, target, self.margin, self.reduction)


class CosineEmbeddingLoss(_ConfiguredLoss):
    """One less the rows' cosine where the label is 1, and its excess over `margin` where it is -1."""

    margin: float = 0.0
    reduction: Reduction = "mean"

    def construct(self, logits_x1: Tensor, logits_x2: Tensor, labels: Tensor) -> Tensor:
        return losses.cosine_embedding_loss(logits_x1, logits_x2, labels, self.margin, self.reduction)


class GaussianNLLLoss(_ConfiguredLoss):
    """Minus the log-density of the labels under normals with the means `logits` and the variances `var`."""

    full: bool = False
    eps: Positive = 1e-6
    reduction: Reduction = "mean"

    def construct(self, logits: Tensor, labels: Tensor, var: Tensor) -> Tensor:
        return losses.gaussian_nll_loss(logits, labels, var, self.full, self.eps, self.reduction)


class PoissonNLLLoss(_ConfiguredLoss):
    """Minus the log-probability of counts under Poisson distributions."""

    log_input: bool = True
    full: bool = False
    eps: Positive = 1e-8
    reduction: Reduction = "mean"

    def construct(self, input: Tensor, target: Tensor) -> Tensor:
        return losses.poisson_nll_loss(input, target, self.log_input, self.full, self.eps, self.reduction)


class DiceLoss(_ConfiguredLoss):
    """One less the Dice coefficient, which measures how two masks overlap."""

    smooth: Positive = 1e-5

    def construct(self, logits: Tensor, label: Tensor) -> Tensor:
        return losses.dice_loss(logits, label, self.smooth)


class MultiClassDiceLoss(_ConfiguredLoss):
    """The Dice loss of each class along axis 1, averaged. The class `ignore_indiex` adds nothing."""

    weights: Tensor | None = None
    ignore_indiex: int | None = None
    activation: Any = "softmax"

    def _build_layer(self) -> None:
        self.activation = as_activation("MultiClassDiceLoss", self.activation)

    def construct(self, logits: Tensor, label: Tensor) -> Tensor:
        check_shape("MultiClassDiceLoss", "label", label, logits.shape)
        shares, classes = logits if self.activation is None else self.activation(logits), label.shape[1]
        parts = {
            k: losses.dice_loss(shares[:, k], label[:, k], 1e-5) for k in range(classes) if k != self.ignore_indiex
        }
        terms = [part if self.weights is None else part * self.weights[k] for k, part in parts.items()]
        return sum(terms[1:], terms[0]) / classes


class MultiMarginLoss(_ConfiguredLoss):
    """The mean hinge loss of the labelled class against each other one."""

    p: int = 1
    margin: float = 1.0
    reduction: Reduction = "mean"
    weight: Tensor | None = None

    def construct(self, x: Tensor, target: Tensor, weight: Tensor | None = None) -> Tensor:
        weight = self.weight if weight is None else weight
        return classification.multi_margin_loss(x, target, self.p, self.margin, weight, self.reduction)


class TripletMarginLoss(_ConfiguredLoss):
    """How far each anchor is from being nearer to its positive than to its negative by `margin`."""

    p: float = 2
    swap: bool = False
    eps: float = 1e-6
    reduction: Reduction = "mean"
    margin: Operand = 1.0

    def construct(self, x: Tensor, positive: Tensor, negative: Tensor, margin: Operand | None = None) -> Tensor:
        margin = self.margin if margin is None else margin
        return losses.triplet_margin_loss(x, positive, negative, margin, self.p, self.eps, self.swap, self.reduction)


class TripletMarginWithDistanceLoss(_ConfiguredLoss):
    """TripletMarginLoss with any function for the distance."""

    distance_function: Callable[[Tensor, Tensor], Tensor] | None = None
    swap: bool = False
    reduction: Reduction = "mean"
    margin: float = 1.0

    def construct(self, x: Tensor, positive: Tensor, negative: Tensor) -> Tensor:
        distance = self.distance_function or (lambda a, b: losses.distance(a, b, eps=0))
        swapped = distance(positive, negative) if self.swap else None
        return losses.triplet_hinge(distance(x, positive), distance(x, negative), swapped, self.margin, self.reduction)


class CTCLoss(_ConfiguredLoss):
    """Minus the log-probability of the targets over all their alignments with `log_probs` (T, N, C) or (T, C)."""

    blank: int = 0
    reduction: Reduction = "mean"
    zero_infinity: bool = False

    def construct(
        self, log_probs: Tensor, targets: Tensor, input_lengths: ctc.Lengths, target_lengths: ctc.Lengths
    ) -> Tensor:
        if log_probs.ndim == 2:
            return self.construct(
                log_probs.unsqueeze(1), targets.reshape(1, -1), input_lengths, target_lengths
            ).reshape(())
        return ctc.ctc_loss(log_probs, targets, input_lengths, target_lengths, **self._layer_settings())[0]
