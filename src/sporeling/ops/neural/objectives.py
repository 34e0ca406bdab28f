"""The operator classes of losses."""

from __future__ import annotations

from sporeling.composites import reductions
from sporeling.composites.arguments import one_of
from sporeling.composites.neural import activations, classification, ctc, losses
from sporeling.ops.primitive import Primitive
from sporeling.tensor import Operand, Tensor

__all__ = [
    "BCEWithLogitsLoss", "BinaryCrossEntropy", "CTCLoss", "CTCLossV2", "KLDivLoss", "L2Loss", "MultiMarginLoss",
    "NLLLoss", "SigmoidCrossEntropyWithLogits", "SmoothL1Loss", "SoftMarginLoss", "SoftmaxCrossEntropyWithLogits",
    "SparseSoftmaxCrossEntropyWithLogits", "TripletMarginLoss",
]  # fmt: skip


class SoftmaxCrossEntropyWithLogits(Primitive):
    """Each row's cross-entropy with the probabilities `labels`, and its gradient."""

    def __call__(self, logits: Tensor, labels: Tensor) -> tuple[Tensor, ...]:
        return classification.softmax_cross_entropy(logits, labels, False, "none"), activations.softmax(logits) - labels


class SparseSoftmaxCrossEntropyWithLogits(Primitive):
    """The mean cross-entropy with the classes `labels` or, with `is_grad`, its gradient."""

    def __init__(self, is_grad: bool = False) -> None:
        self.is_grad = is_grad

    def __call__(self, logits: Tensor, labels: Tensor) -> Tensor:
        if self.is_grad:
            return (activations.softmax(logits) - classification.one_hot(labels, logits.shape[-1])) / logits.shape[0]
        return classification.softmax_cross_entropy(logits, labels, True, "mean")


class SigmoidCrossEntropyWithLogits(Primitive):
    """The binary cross-entropy of each logit."""

    def __call__(self, logits: Tensor, label: Tensor) -> Tensor:
        return losses.binary_cross_entropy_with_logits(logits, label, reduction="none")


class BCEWithLogitsLoss(Primitive):
    """The binary cross-entropy of logits."""

    def __init__(self, reduction: str = "mean") -> None:
        self.reduction = reduction

    def __call__(
        self, input: Tensor, target: Tensor, weight: Tensor | None = None, pos_weight: Tensor | None = None
    ) -> Tensor:
        return losses.binary_cross_entropy_with_logits(input, target, weight, pos_weight, self.reduction)


class BinaryCrossEntropy(Primitive):
    """The binary cross-entropy of probabilities."""

    def __init__(self, reduction: str = "mean") -> None:
        self.reduction = reduction

    def __call__(self, logits: Tensor, labels: Tensor, weight: Tensor | None = None) -> Tensor:
        return losses.binary_cross_entropy(logits, labels, weight, self.reduction)


class NLLLoss(Primitive):
    """Minus the log-probabilities of the labelled classes, and the sum of those classes' weights."""

    def __init__(self, reduction: str = "mean", ignore_index: int = -100) -> None:
        self.reduction, self.ignore_index = reduction, ignore_index

    def __call__(self, logits: Tensor, labels: Tensor, weight: Tensor) -> tuple[Tensor, ...]:
        return classification.nll_with_weight(logits, labels, weight, self.ignore_index, self.reduction)


class KLDivLoss(Primitive):
    """The Kullback-Leibler divergence of the probabilities `labels` from the log-probabilities `logits`."""

    def __init__(self, reduction: str = "mean") -> None:
        self.reduction = reduction

    def __call__(self, logits: Tensor, labels: Tensor) -> Tensor:
        return losses.kl_div(logits, labels, self.reduction)


class SmoothL1Loss(Primitive):
    """The absolute differences, rounded to a parabola within `beta` of zero."""

    def __init__(self, beta: float = 1.0, reduction: str = "none") -> None:
        self.beta, self.reduction = beta, reduction

    def __call__(self, logits: Tensor, labels: Tensor) -> Tensor:
        return losses.smooth_l1_loss(logits, labels, self.beta, self.reduction)


class SoftMarginLoss(Primitive):
    """`log(1 + exp(-labels * logits))`, for labels of 1 and -1."""

    def __init__(self, reduction: str = "mean") -> None:
        self.reduction = reduction

    def __call__(self, logits: Tensor, labels: Tensor) -> Tensor:
        return losses.soft_margin_loss(logits, labels, self.reduction)


class L2Loss(Primitive):
    """Half the sum of the squares."""

    def __call__(self, input_x: Tensor) -> Tensor:
        return reductions.sum(input_x * input_x) * 0.5


class MultiMarginLoss(Primitive):
    """The mean hinge loss of the labelled class against each other one."""

    def __init__(self, p: int = 1, margin: float = 1.0, reduction: str = "mean") -> None:
        self.p, self.margin, self.reduction = p, margin, reduction

    def __call__(self, inputs: Tensor, target: Tensor, weight: Tensor | None = None) -> Tensor:
        return classification.multi_margin_loss(inputs, target, self.p, self.margin, weight, self.reduction)


class TripletMarginLoss(Primitive):
    """How far each anchor is from being nearer to its positive than to its negative by `margin`."""

    def __init__(self, p: float = 2, swap: bool = False, eps: float = 1e-6, reduction: str = "mean") -> None:
        self.p, self.swap, self.eps = p, swap, eps
        self.reduction = reduction

    def __call__(self, x: Tensor, positive: Tensor, negative: Tensor, margin: Operand) -> Tensor:
        return losses.triplet_margin_loss(x, positive, negative, margin, self.p, self.eps, self.swap, self.reduction)


class CTCLossV2(Primitive):
    """The CTC loss of each sample, and the log-probabilities of its partial alignments."""

    def __init__(self, blank: int = 0, reduction: str = "none", zero_infinity: bool = False) -> None:
        self.blank, self.reduction, self.zero_infinity = blank, reduction, zero_infinity

    def __call__(
        self, log_probs: Tensor, targets: Tensor, input_lengths: ctc.Lengths, target_lengths: ctc.Lengths
    ) -> tuple[Tensor, ...]:
        return ctc.ctc_loss(
            log_probs, targets, input_lengths, target_lengths, self.blank, self.reduction, self.zero_infinity
        )


class CTCLoss(Primitive):
    """The CTC loss of logits (T, N, C) with sparse labels, and its gradient. The last class is the blank."""

    def __init__(
        self,
        preprocess_collapse_repeated: bool = False,
        ctc_merge_repeated: bool = True,
        ignore_longer_outputs_than_inputs: bool = False,
    ) -> None:
        one_of("CTCLoss", "preprocess_collapse_repeated", preprocess_collapse_repeated, (False,))
        one_of("CTCLoss", "ctc_merge_repeated", ctc_merge_repeated, (True,))
        self.preprocess_collapse_repeated, self.ctc_merge_repeated, self.ignore_longer_outputs_than_inputs = (
            preprocess_collapse_repeated,
            ctc_merge_repeated,
            ignore_longer_outputs_than_inputs,
        )

    def __call__(
        self, x: Tensor, labels_indices: Tensor, labels_values: Tensor, sequence_length: Tensor
    ) -> tuple[Tensor, ...]:
        return ctc.sparse_ctc_loss(
            x, labels_indices, labels_values, sequence_length, self.ignore_longer_outputs_than_inputs
        )
