"""Metrics for segmentation, and for where in a picture a model looks."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from sporeling.ir import Array
from sporeling.tensor import Tensor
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

    def _result(self, *totals: Any) -> float:
        return float(super()._result(*totals))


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
        return np.float64(np.mean([distances.mean() for distances in totals]))


class RootMeanSquareDistance(_SurfaceDistance):
    def _result(self, *totals: Any) -> float:
        return np.float64(np.sqrt(np.mean([np.square(distances).mean() for distances in totals])))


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
        return max(np.float64(np.percentile(d, self.percentile) if np.isfinite(d).all() else np.inf) for d in totals)


class OcclusionSensitivity(SummedMetric):
    """How far a class's score falls when the surroundings of each element are blanked.

    `update` takes the model, a batch of one input, and the class. `b_box` is a first and a last index for each
    axis, where -1 is the edge.
    """

    _inputs = 3

    def __init__(
        self,
        pad_val: float = 0.0,
        margin: int | Sequence[int] = 2,
        n_batch: int = 128,
        b_box: Sequence[int] | None = None,
    ) -> None:
        self.pad_val, self.margin, self.n_batch, self.b_box = pad_val, margin, n_batch, b_box

    def _convert_data(self, data: Any) -> Any:
        return data if callable(data) else np.array(data)

    def _measure(self, model: Any, image: Array, label: Array) -> tuple[Any, ...]:
        self._require(len(image) == label.size == 1, "it takes one input and one label", (image.shape, label.shape))
        self.clear()
        sizes, margins = image.shape[1:], np.broadcast_to(self.margin, image.ndim - 1)
        bounds = np.reshape(self.b_box or [-1, -1] * len(sizes), (-1, 2)).tolist()
        spans = [
            range(max(first, 0), size if last < 0 else last + 1)
            for (first, last), size in zip(bounds, sizes, strict=True)
        ]

        def scores(batch: Array) -> Array:
            return np.array(model(Tensor(batch)))[:, int(label.item())]

        places, blanked = itertools.product(*spans), []
        while group := list(itertools.islice(places, self.n_batch)):
            batch = image.repeat(len(group), 0)
            for copy, place in zip(batch, group, strict=True):
                copy[tuple(slice(max(0, n - m), n + m) for n, m in zip(place, margins, strict=True))] = self.pad_val
            blanked.append(scores(batch))
        return ((scores(image) - np.concatenate(blanked)).reshape([len(span) for span in spans]).squeeze(),)

    def _result(self, *totals: Any) -> Any:
        return totals[0]
