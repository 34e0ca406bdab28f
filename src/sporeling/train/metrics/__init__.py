"""Metrics, and their short names."""

from collections.abc import Callable, Mapping
from typing import Any

from sporeling.train.metrics.base import Metric, rearrange_inputs
from sporeling.train.metrics.classes import (
    F1,
    ROC,
    Accuracy,
    ConfusionMatrix,
    ConfusionMatrixMetric,
    Fbeta,
    Precision,
    Recall,
    Top1CategoricalAccuracy,
    Top5CategoricalAccuracy,
    TopKCategoricalAccuracy,
    auc,
)
from sporeling.train.metrics.masks import (
    Dice,
    HausdorffDistance,
    MeanSurfaceDistance,
    OcclusionSensitivity,
    RootMeanSquareDistance,
)
from sporeling.train.metrics.values import MAE, MSE, BleuScore, CosineSimilarity, Loss, Perplexity

__all__ = [
    "F1",
    "MAE",
    "MSE",
    "ROC",
    "Accuracy",
    "BleuScore",
    "ConfusionMatrix",
    "ConfusionMatrixMetric",
    "CosineSimilarity",
    "Dice",
    "Fbeta",
    "HausdorffDistance",
    "Loss",
    "MeanSurfaceDistance",
    "Metric",
    "OcclusionSensitivity",
    "Perplexity",
    "Precision",
    "Recall",
    "RootMeanSquareDistance",
    "Top1CategoricalAccuracy",
    "Top5CategoricalAccuracy",
    "TopKCategoricalAccuracy",
    "auc",
    "get_metric_fn",
    "get_metrics",
    "names",
    "rearrange_inputs",
]

_BY_NAME: dict[str, Callable[..., Any]] = {
    "F1": F1,
    "acc": Accuracy,
    "accuracy": Accuracy,
    "auc": auc,
    "bleu_score": BleuScore,
    "confusion_matrix": ConfusionMatrix,
    "confusion_matrix_metric": ConfusionMatrixMetric,
    "cosine_similarity": CosineSimilarity,
    "dice": Dice,
    "hausdorff_distance": HausdorffDistance,
    "loss": Loss,
    "mae": MAE,
    "mean_surface_distance": MeanSurfaceDistance,
    "mse": MSE,
    "occlusion_sensitivity": OcclusionSensitivity,
    "perplexity": Perplexity,
    "precision": Precision,
    "recall": Recall,
    "roc": ROC,
    "root_mean_square_distance": RootMeanSquareDistance,
    "top_1_accuracy": Top1CategoricalAccuracy,
    "top_5_accuracy": Top5CategoricalAccuracy,
    "topk": TopKCategoricalAccuracy,
}


def names() -> list[str]:
    return list(_BY_NAME)


def get_metric_fn(name: str, *args: Any, **kwargs: Any) -> Any:
    if name not in _BY_NAME:
        raise KeyError(f"There is no metric named {name!r}. The names are {names()}.")
    return _BY_NAME[name](*args, **kwargs)


def get_metrics(metrics: Mapping[str, Metric] | set[str] | None) -> dict[str, Metric]:
    """Metrics by name, from those or from a set of short names."""
    if isinstance(metrics, set):
        return {name: get_metric_fn(name) for name in sorted(metrics)}
    if not isinstance(metrics, Mapping | None) or not all(isinstance(m, Metric) for m in (metrics or {}).values()):
        raise TypeError(f"'metrics' must be a dict of Metric objects or a set of names, but got {metrics!r:.80}.")
    return dict(metrics or {})
