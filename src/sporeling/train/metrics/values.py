"""Metrics for losses, regression and language."""

import collections
import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from sporeling.ir import Array
from sporeling.train.metrics.base import SummedMetric


class Loss(SummedMetric):
    """The mean over batches of each one's mean."""

    _inputs = 1

    def _measure(self, loss: Array) -> tuple[Any, ...]:
        self._require(loss.ndim <= 1, "the loss must have at most one dimension", loss.shape)
        return float(loss.mean()), 1


class MAE(SummedMetric):
    """The absolute error of a sample, summed over its elements, as a mean over the samples."""

    _power = 1

    def _measure(self, y_pred: Array, y: Array) -> tuple[Any, ...]:
        self._require(y.size == y_pred.size, "predictions and labels must be of one size", (y_pred.shape, y.shape))
        return (np.abs(y.reshape(y_pred.shape).astype(np.float64) - y_pred) ** self._power).sum(), len(y)


class MSE(MAE):
    """As MAE, with squared errors."""

    _power = 2


class Perplexity(SummedMetric):
    """Of probabilities whose last axis runs over the classes."""

    def __init__(self, ignore_label: int | None = None) -> None:
        self.ignore_label = ignore_label

    def _measure(self, y_pred: Array, y: Array) -> tuple[Any, ...]:
        rows, labels = y_pred.reshape(-1, y_pred.shape[-1]), y.ravel().astype(int)
        self._require(len(rows) == labels.size, "each prediction needs one label", (y_pred.shape, y.shape))
        counted = labels != self.ignore_label
        return -np.log(np.maximum(rows[counted, labels[counted]], 1e-10), dtype=np.float64).sum(), counted.sum()

    def _result(self, *totals: Any) -> float:
        return math.exp(super()._result(*totals))


class CosineSimilarity(SummedMetric):
    """Between all the rows of the last batch."""

    _inputs = 1

    def __init__(self, similarity: str = "cosine", reduction: str = "none", zero_diagonal: bool = True) -> None:
        self._require(similarity in ("cosine", "dot"), "'similarity' must be cosine or dot", similarity)
        self._require(reduction in ("none", "sum", "mean"), "'reduction' must be none, sum or mean", reduction)
        self.similarity, self.reduction, self.zero_diagonal = similarity, reduction, zero_diagonal

    def _measure(self, rows: Array) -> tuple[Any, ...]:
        self.clear()
        rows = rows / np.linalg.norm(rows, axis=1, keepdims=True) if self.similarity == "cosine" else rows
        return (np.where(np.eye(len(rows)) * self.zero_diagonal, 0, rows @ rows.T),)

    def _result(self, *totals: Any) -> Any:
        return totals[0] if self.reduction == "none" else getattr(totals[0], self.reduction)(-1)


class BleuScore(SummedMetric):
    """Corpus BLEU. `update` takes the candidates, as lists of tokens, and a list of references for each."""

    def __init__(self, n_gram: int = 4, smooth: bool = False) -> None:
        self._require(n_gram in (1, 2, 3, 4), "'n_gram' must be from 1 to 4", n_gram)
        self.n_gram, self.smooth = n_gram, smooth

    def _convert_data(self, data: Any) -> Any:
        return data

    def _grams(self, tokens: Sequence[Any]) -> collections.Counter[tuple[Any, ...]]:
        sizes = range(1, self.n_gram + 1)
        return collections.Counter(tuple(tokens[n : n + size]) for size in sizes for n in range(len(tokens) - size + 1))

    def _measure(self, candidates: Sequence[Any], references: Sequence[Any]) -> tuple[Any, ...]:
        self._require(len(candidates) == len(references), "each candidate needs its references", len(references))
        matched, offered, nearest = np.zeros(self.n_gram), np.zeros(self.n_gram), 0
        for candidate, answers in zip(candidates, references, strict=True):
            allowed = functools.reduce(operator.or_, map(self._grams, answers))
            for gram, count in self._grams(candidate).items():
                matched[len(gram) - 1] += min(count, allowed[gram])
                offered[len(gram) - 1] += count
            nearest += min((abs(len(answer) - len(candidate)), len(answer)) for answer in answers)[1]
        return matched, offered, nearest

    def _result(self, *totals: Any) -> float:
        matched, offered, reference_length = totals
        if not matched[0] or not (matched + self.smooth).all():
            return 0.0
        brevity = min(0, 1 - reference_length / offered[0])
        return np.float64(np.exp(brevity + np.log((matched + self.smooth) / (offered + self.smooth)).mean()))
