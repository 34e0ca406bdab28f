"""Boxes, and the regions of images that they mark. A box is (x1, y1, x2, y2), in pixels that include both ends."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from sporeling.composites import elementary, reductions, shapes, sorting
from sporeling.composites.arguments import one_of, require
from sporeling.composites.arithmetic import maximum, minimum, where
from sporeling.composites.creation import iota
from sporeling.composites.hosted import on_host
from sporeling.ir import Array, dtypes
from sporeling.tensor import Tensor, composite

__all__ = ["bounding_box_decode", "bounding_box_encode", "check_valid", "crop_and_resize", "iou"]

_NO_SHIFT, _NO_SCALE = (0.0,) * 4, (1.0,) * 4


def _corners(caller: str, boxes: Tensor) -> tuple[Tensor, Tensor]:
    require(caller, boxes.ndim == 2 and boxes.shape[1] == 4, "boxes of shape (n, 4) are needed", boxes.shape)
    wide = boxes.astype(dtypes.accumulator(boxes.dtype))
    return wide[:, :2], wide[:, 2:]


def _overlaps(anchors: Tensor, truths: Tensor, border: int, mode: str = "iou") -> Tensor:
    (low, high), (first, last) = _corners("iou", anchors), _corners("iou", truths)
    first, last = first[:, None], last[:, None]
    shared, area, own = (
        reductions.prod(size + border, -1)
        for size in ((minimum(high, last) - maximum(low, first)).clamp(-border), high - low, last - first)
    )
    return shared / ((area + own - shared if mode == "iou" else own) + 1e-10)


@composite
def iou(anchor_boxes: Tensor, gt_boxes: Tensor, mode: str = "iou") -> Tensor:
    """For each true box and each anchor, their intersection over their union ("iou") or over the true box ("iof")."""
    return _overlaps(anchor_boxes, gt_boxes, 1, one_of("iou", "mode", mode, ("iou", "iof"))).astype(gt_boxes.dtype)


def _survivors(clashes: Array) -> Array:
    kept = np.ones(len(clashes), bool)
    for k, row in enumerate(clashes):
        if kept[k]:
            kept[k + 1 :] &= ~row[k + 1 :]
    return kept


@composite
def suppressed(scored: Tensor, threshold: float) -> tuple[Tensor, Tensor, Tensor]:
    require("NMSWithMask", scored.ndim == 2 and scored.shape[1] == 5, "the shape must be (n, 5)", scored.shape)
    ranked = scored[sorting.order(scored[:, 4], 0, True)]
    clashes = _overlaps(ranked[:, :4], ranked[:, :4], 0) > threshold
    count = scored.shape[:1]
    return ranked, iota(count).astype(dtypes.int32), on_host(_survivors, [clashes], count, dtypes.bool_)


def _centre_and_size(caller: str, boxes: Tensor) -> tuple[Tensor, Tensor]:
    low, high = _corners(caller, boxes)
    return (low + high) / 2, high - low + 1


@composite
def bounding_box_encode(
    anchor_box: Tensor, groundtruth_box: Tensor, means: Sequence[float] = _NO_SHIFT, stds: Sequence[float] = _NO_SCALE
) -> Tensor:
    """The normalised shifts and log scales that take the anchors to the true boxes."""
    (centre, size), (goal, extent) = (_centre_and_size("bounding_box_encode", x) for x in (anchor_box, groundtruth_box))
    deltas = shapes.concat([(goal - centre) / size, elementary.log(extent / size)], 1)
    return ((deltas - Tensor(means)) / Tensor(stds)).astype(anchor_box.dtype)


@composite
def bounding_box_decode(
    anchor_box: Tensor,
    deltas: Tensor,
    max_shape: Sequence[int],
    means: Sequence[float] = _NO_SHIFT,
    stds: Sequence[float] = _NO_SCALE,
    wh_ratio_clip: float = 0.016,
) -> Tensor:
    """Undo `bounding_box_encode`, and keep the boxes within an image of (height, width) `max_shape`."""
    centre, size = _centre_and_size("bounding_box_decode", anchor_box)
    shift, growth = _corners("bounding_box_decode", deltas * Tensor(stds) + Tensor(means))
    most = abs(math.log(wh_ratio_clip))
    centre, reach = centre + size * shift, (size * elementary.exp(growth.clamp(-most, most)) - 1) / 2
    boxes = shapes.concat([centre - reach, centre + reach], 1)
    return boxes.clamp(0, Tensor([max_shape[1], max_shape[0]] * 2) - 1).astype(anchor_box.dtype)


@composite
def check_valid(bboxes: Tensor, img_metas: Tensor) -> Tensor:
    """Which boxes lie within an image, given as (height, width, scale)."""
    low, high = _corners("check_valid", bboxes)
    return reductions.all((low >= 0) & (high <= img_metas[:2].flip(0) * img_metas[2] - 1), 1)


def _sampled(images: Tensor, which: Tensor, ys: Tensor, xs: Tensor) -> Tensor:
    """Bilinear samples (box, y, x, channel) of channels-last images. Positions are clamped to the image."""

    def taps(places: Tensor, size: int) -> list[tuple[Tensor, Tensor]]:
        places = places.clamp(0, size - 1)
        low = places.floor()
        return [(low.astype(int), 1 - (places - low)), ((low + 1).clamp(0, size - 1).astype(int), places - low)]

    first, *rest = (
        images[which[:, None, None], y[:, :, None], x[:, None]] * (down[:, :, None] * across[:, None])[..., None]
        for y, down in taps(ys, images.shape[1])
        for x, across in taps(xs, images.shape[2])
    )
    return sum(rest, first)


def _inside(ys: Tensor, xs: Tensor, images: Tensor, margin: int) -> Tensor:
    rows, columns = ((x >= -margin) & (x <= n - 1 + margin) for x, n in zip((ys, xs), images.shape[1:], strict=False))
    return (rows[:, :, None] & columns[:, None])[..., None]


@composite
def roi_align(features: Tensor, rois: Tensor, size: tuple[int, int], scale: float, samples: int, end: int) -> Tensor:
    require("ROIAlign", samples > 0, "'sample_num' must be positive", samples)
    low, high = _corners("ROIAlign", rois[:, 1:])
    extent = (high + one_of("ROIAlign", "roi_end_mode", end, (0, 1)) - low) * scale
    extent, images = extent if end else extent.clamp(1), features.permute(0, 2, 3, 1)
    ys, xs = (
        low[:, k, None] * scale + extent[:, k, None] * (iota((n * samples,)) + 0.5) / (n * samples)
        for k, n in zip((1, 0), size, strict=True)
    )
    values = where(_inside(ys, xs, images, 1), _sampled(images, rois[:, 0].astype(int), ys, xs), 0)
    bins = values.reshape(rois.shape[0], size[0], samples, size[1], samples, features.shape[1])
    return reductions.mean(bins, (2, 4)).permute(0, 3, 1, 2).astype(features.dtype)


@composite
def crop_and_resize(
    image: Tensor,
    boxes: Tensor,
    box_indices: Tensor,
    crop_size: Sequence[int],
    method: str = "bilinear",
    extrapolation_value: float = 0.0,
) -> Tensor:
    """Resample boxes (y1, x1, y2, x2), given as shares of the size, from channels-last images."""
    one_of("crop_and_resize", "method", method, ("bilinear", "nearest"))
    low, high = _corners("crop_and_resize", boxes)
    ys, xs = (
        low[:, k, None].lerp(high[:, k, None], iota((n,)) / (n - 1) if n > 1 else 0.5) * (image.shape[k + 1] - 1)
        for k, n in enumerate(crop_size)
    )
    places = (ys, xs) if method == "bilinear" else ((ys + 0.5).floor(), (xs + 0.5).floor())
    values = _sampled(image.astype(dtypes.float32), box_indices, *places)
    return where(_inside(ys, xs, image, 0), values, extrapolation_value)
