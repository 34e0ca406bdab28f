"""Metrics for classification. Scores are [N, C, ...], and labels are class numbers [N, ...] or one-hot."""

from collections.abc import Callable
from typing import Any

import numpy as np

from sporeling.ir import Array
from sporeling.train.metrics.base import SummedMetric


def _ratio(part: Any, whole: Any) -> Any:
    """Zero where there is nothing to divide by."""
    return part / np.where(whole == 0, 1, whole)


class _ClassMetric(SummedMetric):
    def __init__(self, eval_type: str = "classification") -> None:
        if eval_type not in ("classification", "multilabel"):
            raise TypeError(f"'eval_type' must be 'classification' or 'multilabel', but got {eval_type!r}.")
        self._is_multilabel = eval_type == "multilabel"

    def _labels(self, scores: Array, y: Array) -> Array:
        if y.shape == scores.shape and y.ndim > 1 and np.isin(y, (0, 1)).all() and (y.sum(1) == 1).all():
            return y.argmax(1)  # type: ignore[no-any-return]
        shape = scores.shape[:1] + scores.shape[2:]
        fits = scores.ndim > 1 and y.shape in (shape, (*shape[:1], 1, *shape[1:]))
        self._require(fits, "scores [N, C, ...] need labels [N, ...] or one-hot ones", (scores.shape, y.shape))
        return y.reshape(shape)

    def _indicators(self, y_pred: Array, y: Array) -> tuple[Array, Array]:
        """Which classes were predicted and which are true, as booleans [samples, C]."""
        if self._is_multilabel:
            self._require_one_shape(y_pred, y)
            self._require(np.isin(y_pred, (0, 1)).all() and np.isin(y, (0, 1)).all(), "values must be 0 or 1", y_pred)
            predicted, true = (np.moveaxis(x, 1, -1).reshape(-1, y.shape[1]) == 1 for x in (y_pred, y))
            return predicted, true
        labels, classes = self._labels(y_pred, y).reshape(-1, 1), np.arange(y_pred.shape[1])
        self._require(
            labels.max(initial=0) < classes.size, f"labels must be below {classes.size}", labels.max(initial=0)
        )
        return y_pred.argmax(1).reshape(-1, 1) == classes, labels == classes


class Accuracy(_ClassMetric):
    """The share of samples whose best class or, for "multilabel", whose every label is right."""

    def _measure(self, y_pred: Array, y: Array) -> tuple[Any, ...]:
        if self._is_multilabel:
            right = np.equal(*self._indicators(y_pred, y)).all(1)
        else:
            right = self._labels(y_pred, y) == y_pred.argmax(1)
        return right.sum(), right.size


class TopKCategoricalAccuracy(_ClassMetric):
    def __init__(self, k: int) -> None:
        if not isinstance(k, int):
            raise TypeError(f"For 'TopKCategoricalAccuracy', 'k' must be an int, but got {k!r}.")
        self._require(k >= 1, "'k' must be positive", k)
        self.k = k

    def _measure(self, y_pred: Array, y: Array) -> tuple[Any, ...]:
        labels = self._labels(y_pred, y)
        return (np.argsort(-y_pred, 1, kind="stable")[:, : self.k] == labels[:, None]).sum(), labels.size


class Top1CategoricalAccuracy(TopKCategoricalAccuracy):
    def __init__(self) -> None:
        super().__init__(1)


class Top5CategoricalAccuracy(TopKCategoricalAccuracy):
    def __init__(self) -> None:
        super().__init__(5)


class _Retrieval(_ClassMetric):
    """One value for each class or, for "multilabel", for each sample."""

    _recall_weight: float  # in the harmonic mean of recall and precision

    def _measure(self, y_pred: Array, y: Array) -> tuple[Any, ...]:
        predicted, true = self._indicators(y_pred, y)
        counts = (predicted & true, predicted, true)
        return tuple(x.sum(1).tolist() if self._is_multilabel else x.sum(0) for x in counts)

    def _result(self, *totals: Any) -> Any:
        hits, predicted, true = map(np.array, totals)
        return _ratio(hits, self._recall_weight * true + (1 - self._recall_weight) * predicted)

    def eval(self, average: bool = False) -> Any:
        return super().eval().mean() if average else super().eval()


class Precision(_Retrieval):
    _recall_weight = 0


class Recall(_Retrieval):
    _recall_weight = 1


class Fbeta(_Retrieval):
    def __init__(self, beta: float) -> None:
        super().__init__()
        self._require(beta > 0, "'beta' must be positive", beta)
        self._recall_weight = beta**2 / (1 + beta**2)


class F1(Fbeta):
    def __init__(self) -> None:
        super().__init__(1)


class ConfusionMatrix(SummedMetric):
    """Rows are true classes and columns are predicted ones."""

    def __init__(self, num_classes: int, normalize: str = "no_norm", threshold: float = 0.5) -> None:
        self._axes = {"no_norm": (), "target": (1,), "prediction": (0,), "all": (0, 1)}.get(normalize)
        self._require(self._axes is not None, "'normalize' must be no_norm, target, prediction or all", normalize)
        self.num_classes, self.threshold = num_classes, threshold

    def _measure(self, y_pred: Array, y: Array) -> tuple[Any, ...]:
        if y_pred.ndim == y.ndim + 1:
            y_pred = y_pred.argmax(1)
        elif y_pred.dtype.kind == "f" and (y_pred % 1).any():  # probabilities of the second class
            y_pred = y_pred >= self.threshold
        self._require_one_shape(y_pred, y)
        shape = (self.num_classes, self.num_classes)
        pairs = np.stack([y.ravel(), y_pred.ravel()]).astype(int)
        self._require(((pairs >= 0) & (pairs < shape[0])).all(), f"classes must be below {shape[0]}", np.unique(pairs))
        return (np.bincount(np.ravel_multi_index(tuple(pairs), shape), minlength=shape[0] ** 2).reshape(shape),)

    def _result(self, *totals: Any) -> Any:
        return _ratio(totals[0], totals[0].sum(self._axes, keepdims=True)) if self._axes else totals[0].astype(float)


# Each rate under its names, from the true and false positives and negatives.
_RATES: dict[str, Callable[[Array, Array, Array, Array], Any]] = {
    "sensitivity recall hit_rate true_positive_rate tpr": lambda tp, fp, tn, fn: _ratio(tp, tp + fn),
    "specificity selectivity true_negative_rate tnr": lambda tp, fp, tn, fn: _ratio(tn, tn + fp),
    "precision positive_predictive_value ppv": lambda tp, fp, tn, fn: _ratio(tp, tp + fp),
    "negative_predictive_value npv": lambda tp, fp, tn, fn: _ratio(tn, tn + fn),
    "miss_rate false_negative_rate fnr": lambda tp, fp, tn, fn: _ratio(fn, tp + fn),
    "fall_out false_positive_rate fpr": lambda tp, fp, tn, fn: _ratio(fp, tn + fp),
    "false_discovery_rate fdr": lambda tp, fp, tn, fn: _ratio(fp, tp + fp),
    "false_omission_rate for": lambda tp, fp, tn, fn: _ratio(fn, tn + fn),
    "threat_score critical_success_index ts csi": lambda tp, fp, tn, fn: _ratio(tp, tp + fp + fn),
    "accuracy acc": lambda tp, fp, tn, fn: _ratio(tp + tn, tp + fp + tn + fn),
    "balanced_accuracy ba": lambda tp, fp, tn, fn: (_ratio(tp, tp + fn) + _ratio(tn, tn + fp)) / 2,
    "f1_score f1": lambda tp, fp, tn, fn: _ratio(2 * tp, 2 * tp + fp + fn),
    "fowlkes_mallows_index fm": lambda tp, fp, tn, fn: _ratio(tp, np.sqrt((tp + fp) * (tp + fn))),
    "informedness bookmaker_informedness bm": lambda tp, fp, tn, fn: _ratio(tp, tp + fn) - _ratio(fp, tn + fp),
    "markedness deltap mk": lambda tp, fp, tn, fn: _ratio(tp, tp + fp) - _ratio(fn, tn + fn),
    "prevalence_threshold pt": lambda tp, fp, tn, fn: _ratio(
        np.sqrt(fp * (tp + fn)), np.sqrt(fp * (tp + fn)) + np.sqrt(tp * (tn + fp))
    ),
    "matthews_correlation_coefficient mcc": lambda tp, fp, tn, fn: _ratio(
        tp * tn - fp * fn, np.sqrt((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn))
    ),
}


class ConfusionMatrixMetric(SummedMetric):
    """A rate of binary predictions [N, C, ...], without channel 0 unless `skip_channel` is False.

    By default the counts are pooled. With `calculation_method`, the rate is that of each sample and channel, reduced as
    `decrease` says.
    """

    def __init__(
        self,
        skip_channel: bool = True,
        metric_name: str = "sensitivity",
        calculation_method: bool = False,
        decrease: str = "mean",
    ) -> None:
        rates = {name: rate for names, rate in _RATES.items() for name in names.split()}
        self._require((name := metric_name.lower().replace(" ", "_")) in rates, "'metric_name' must be a rate", name)
        self._how, _, over = decrease.partition("_")
        known = self._how in ("none", "mean", "sum") and over in ("", "batch", "channel")
        self._require(known, "'decrease' must be none, or mean or sum with an optional _batch or _channel", decrease)
        self._rate, self._axis = rates[name], {"batch": 0, "channel": 1}.get(over)
        self.skip_channel, self.calculation_method = skip_channel, calculation_method

    def _measure(self, y_pred: Array, y: Array) -> tuple[Any, ...]:
        self._require_one_shape(y_pred, y)
        self._require(
            y.ndim > 1 and np.isin((y_pred, y), (0, 1)).all(), "inputs must be [N, C, ...] of 0 and 1", y_pred
        )
        first = self.skip_channel and y.shape[1] > 1
        predicted, true = (x.reshape(*y.shape[:2], -1)[:, first:] == 1 for x in (y_pred, y))
        cases = (predicted & true, predicted & ~true, ~predicted & ~true, ~predicted & true)
        return tuple(case.sum(2, float).tolist() for case in cases)

    def _result(self, *totals: Any) -> Any:
        if not self.calculation_method:
            return self._rate(*(np.sum(counts).reshape(1) for counts in totals))
        rates = self._rate(*map(np.array, totals))
        return rates if self._how == "none" else getattr(rates, self._how)(self._axis)


class ROC(SummedMetric):
    """False-positive rates, true-positive rates and thresholds; for scores [N, C], lists with those of each class."""

    def __init__(self, class_num: int | None = None, pos_label: int | None = None) -> None:
        self.class_num, self.pos_label = class_num, 1 if pos_label is None else pos_label

    def _measure(self, y_pred: Array, y: Array) -> tuple[Any, ...]:
        if y_pred.ndim != y.ndim + 1:
            self._require_one_shape(y_pred, y)
        else:
            self._require(
                self.class_num in (None, y_pred.shape[1]), f"there are {self.class_num} classes", y_pred.shape
            )
        return [y_pred], [y]

    def _result(self, *totals: Any) -> Any:
        scores, labels = map(np.concatenate, totals)
        if scores.shape == labels.shape:
            return self._curve(scores.ravel(), labels.ravel() == self.pos_label)
        curves = [self._curve(scores[:, n].ravel(), labels.ravel() == n) for n in range(scores.shape[1])]
        return tuple(map(list, zip(*curves, strict=True)))

    def _curve(self, scores: Array, is_positive: Array) -> tuple[Array, Array, Array]:
        self._require(
            0 < is_positive.sum() < is_positive.size, "a class needs positive and negative samples", "one kind"
        )
        thresholds, ranks = np.unique(scores, return_inverse=True)
        false, true = (np.bincount(ranks, kind)[::-1].cumsum() for kind in (~is_positive, is_positive))
        return (
            np.append(0, false / false[-1]),
            np.append(0, true / true[-1]),
            np.append(thresholds, thresholds[-1] + 1)[::-1],
        )


def auc(x: Any, y: Any, reorder: bool = False) -> float:
    """The area under a curve, by trapezoids."""
    x, y = np.ravel(x), np.ravel(y)
    if x.size < 2 or x.size != y.size:
        raise ValueError(f"For 'auc', 'x' and 'y' need one length of at least 2, but got {x.size} and {y.size}.")
    if reorder:
        x, y = np.stack([x, y])[:, np.lexsort((y, x))]
    steps = np.diff(x)
    if steps.min() < 0 < steps.max():
        raise ValueError("For 'auc', 'x' must only rise or only fall, unless 'reorder' is set.")
    return np.float64(np.trapezoid(y, x) * (-1 if steps.min() < 0 else 1))
