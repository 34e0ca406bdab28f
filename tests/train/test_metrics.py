import math

import numpy as np
import pytest

from sporeling import Tensor, train

SCORES = np.array([[0.7, 0.2, 0.1], [0.1, 0.6, 0.3], [0.2, 0.5, 0.3], [0.4, 0.25, 0.35]])
LABELS = np.array([0, 1, 2, 1])
TAGS = np.array([[1, 0], [1, 1], [0, 1], [1, 1]]), np.array([[1, 0], [1, 0], [0, 1], [1, 1]])
VALUES = np.array([1.0, 2, 3, 4]), np.array([1, 0, 4, 4])


@pytest.mark.parametrize(
    ("metric", "inputs", "expected"),
    [
        (train.Accuracy(), (SCORES, LABELS), 0.5),
        (train.Accuracy(), (SCORES, np.eye(3)[LABELS]), 0.5),
        (train.Accuracy("multilabel"), TAGS, 0.75),
        (train.Accuracy().set_indexes([2, 0]), (LABELS, LABELS, SCORES), 0.5),
        (train.TopKCategoricalAccuracy(2), (SCORES, LABELS), 0.75),
        (train.Precision(), (SCORES, LABELS), [0.5, 0.5, 0]),
        (train.Precision("multilabel"), TAGS, [1, 0.5, 1, 1]),
        (train.Recall(), (SCORES, LABELS), [1, 0.5, 0]),
        (train.F1(), (SCORES, LABELS), [2 / 3, 0.5, 0]),
        (train.Fbeta(2), (SCORES, LABELS), [5 / 6, 0.5, 0]),
        (train.ConfusionMatrix(3, "target"), (SCORES, LABELS), [[1, 0, 0], [0.5, 0.5, 0], [0, 1, 0]]),
        (train.ConfusionMatrixMetric(False, "precision"), TAGS, [5 / 6]),
        (train.ConfusionMatrixMetric(False, "accuracy", True, "mean_batch"), TAGS, [1, 0.75]),
        (train.MAE(), VALUES, 0.75),
        (train.MSE(), VALUES, 1.25),
        (train.Loss(), VALUES[:1], 2.5),
        (train.Perplexity(ignore_label=1), (SCORES, LABELS), 1 / math.sqrt(0.7 * 0.3)),
        (train.ROC(), (VALUES[0], np.array([0, 1, 0, 1])), [[0, 0, 0.5, 0.5, 1], [0, 0.5, 0.5, 1, 1], [5, 4, 3, 2, 1]]),
    ],
    ids=lambda value: type(value).__name__,
)
def test_two_batches_add_up(metric, inputs, expected):
    with pytest.raises(RuntimeError, match="no samples"):
        metric.eval()
    for half in (slice(2), slice(2, None)):
        metric.update(*[Tensor(array[half]) for array in inputs])
    np.testing.assert_allclose(metric.eval(), expected)


def test_whole_inputs():
    assert train.auc([1, 0.5, 0], [1, 1, 0]) == 0.75
    assert train.BleuScore(2)([list("abc")], [[list("abxc")]]) == pytest.approx(math.exp(-1 / 3) * math.sqrt(0.5))
    occluded = train.OcclusionSensitivity(margin=1, n_batch=2)(lambda x: x.sum(1, keepdims=True), [[1.0, 2, 4]], 0)
    assert occluded.tolist() == [1, 3, 6]
    assert train.Dice(1e-9)([[1, 1, 0]], [[1, 0, 0]]) == pytest.approx(2 / 3)
    assert train.HausdorffDistance()([[1, 0, 0, 0]], [[1, 0, 0, 1]], 1) == 3
    assert train.MeanSurfaceDistance(symmetric=True)([[1, 0, 0, 0]], [[1, 0, 0, 1]], 1) == 0.75
    np.testing.assert_allclose(train.CosineSimilarity()([[3, 4], [1, 0]]), [[0, 0.6], [0.6, 0]])


def test_labels_that_would_broadcast_are_refused():
    with pytest.raises(ValueError, match=r"\(4, 3\), \(1,\)"):
        train.Accuracy()(SCORES, LABELS[:1])
