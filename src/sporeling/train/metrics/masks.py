"""Metrics for segmentation."""

from typing import Any

import numpy as np

from sporeling.ir import Array
from sporeling.train.metrics.base import SummedMetric


class Dice(SummedMetric):
    """As in MindSpore, the sum of the batches' coefficients over the number of samples: so use batches of 1."""

    def __init__(self, smooth: float = 1e-5) -> None:
        self._require(smooth > 0, "'smooth' must be positive", smooth)
        self.smooth = smooth

    def _measure(self, y_pred: Array, y: Array) -> tuple[Any, ...]:
        self._require_one_shape(y_pred, y)
        a, b = y_pred.ravel().astype(np.float64), y.ravel().astype(np.float64)
        return 2 * (a @ b) / (a @ a + b @ b + self.smooth), len(y)


class _SurfaceDistance(SummedMetric):
    """`update` takes two maps of labels, and the label whose outlines to compare. It keeps the last pair."""

    _inputs = 3

    def __init__(self, symmetric: bool = False, distance_metric: str = "euclidean") -> None:
        known = distance_metric in ("euclidean", "chessboard", "taxicab")
        self._require(known, "'distance_metric' must be euclidean, chessboard or taxicab", distance_metric)
        self.symmetric, self.distance_metric = symmetric, distance_metric

    def _convert_data(self, data: Any) -> Array:
        return np.array(data)

    def _distances(self, start: Array, end: Array) -> Array:
        from scipy import ndimage

        if self.distance_metric == "euclidean":
            return np.asarray(ndimage.distance_transform_edt(~end)[start])
        return np.asarray(ndimage.distance_transform_cdt(~end, self.distance_metric)[start])

    def _measure(self, y_pred: Array, y: Array, label: Array) -> tuple[Any, ...]:
        from scipy import ndimage

        self._require_one_shape(y_pred, y)
        self.clear()
        ours, theirs = (mask ^ ndimage.binary_erosion(mask) for mask in (y_pred == label, y == label))
        if not ours.any() or not theirs.any():
            return (np.array([np.inf]),)
        return (self._distances(ours, theirs), self._distances(theirs, ours))[: 1 + self.symmetric]


class MeanSurfaceDistance(_SurfaceDistance):
    def _result(self, *totals: Any) -> float:
        return float(np.mean([distances.mean() for distances in totals]))


class RootMeanSquareDistance(_SurfaceDistance):
    def _result(self, *totals: Any) -> float:
        return float(np.sqrt(np.mean([np.square(distances).mean() for distances in totals])))


class HausdorffDistance(_SurfaceDistance):
    def __init__(
        self,
        distance_metric: str = "euclidean",
        percentile: float | None = None,
        directed: bool = False,
        crop: bool = True,
    ) -> None:
        super().__init__(not directed, distance_metric)
        self._require(percentile is None or 0 <= percentile <= 100, "'percentile' must be in [0, 100]", percentile)
        self.percentile = percentile or 100

    def _result(self, *totals: Any) -> float:
        return max(float(np.percentile(d, self.percentile) if np.isfinite(d).all() else np.inf) for d in totals)
