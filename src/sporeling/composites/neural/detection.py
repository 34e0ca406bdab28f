"""Boxes and regions, for object detection. A box is (x1, y1, x2, y2), and holds the pixels at both of its ends."""

from __future__ import annotations

import math
from collections.abc import Sequence

from sporeling import primitives as p
from sporeling.composites.arguments import one_of, require
from sporeling.composites.neural import support as s
from sporeling.composites.neural.resampling import sample
from sporeling.ir import Node, constant, dtypes
from sporeling.tensor import Tensor, composite, node_of, tensor_of

__all__ = ["bounding_box_decode", "bounding_box_encode", "crop_and_resize", "iou"]

Four = Sequence[float]


def _rows(name: str, boxes: Tensor, width: int = 4) -> Node:
    x = s.wide(s.floating(name, boxes))
    s.check_shape(name, "boxes", x, (*x.shape[:1], width))
    return x


def _corners(boxes: Node) -> tuple[Node, Node]:
    return p.narrow(boxes, 1, 0, 2), p.narrow(boxes, 1, 2, 2)


def _area(sides: Node) -> Node:
    return s.without(p.ReduceProd((sides.ndim - 1,))(sides), [sides.ndim - 1])


def _overlaps(rows: Node, columns: Node, pixel: int, over_union: bool) -> Node:
    low, high = (p.reshape(x, (x.shape[0], 1, 2)) for x in _corners(rows))
    other_low, other_high = _corners(columns)
    shared = _area(p.ReLU()(p.Minimum()(high, other_high) - p.Maximum()(low, other_low) + pixel))
    area = _area(high - low + pixel)
    return shared / ((area + _area(other_high - other_low + pixel) - shared if over_union else area) + 1e-10)


@composite
def iou(anchor_boxes: Tensor, gt_boxes: Tensor, mode: str = "iou") -> Tensor:
    """The overlaps (M, N) of M true boxes with N anchors: over their union, or for "iof" over the true box."""
    over_union = one_of("IOU", "mode", mode, ("iou", "iof")) == "iou"
    return tensor_of(
        p.cast(_overlaps(_rows("IOU", gt_boxes), _rows("IOU", anchor_boxes), 1, over_union), anchor_boxes.dtype)
    )


def _suppress(alive: Node, is_this: Node, covered: Node) -> list[Node]:
    alive = p.And()(alive, p.Not()(p.And()(covered, p.ReduceMax((0,))(p.And()(alive, is_this)))))
    return [alive]


@composite
def nms_with_mask(bboxes: Tensor, iou_threshold: float) -> tuple[Tensor, Tensor, Tensor]:
    """Scored boxes (N, 5) from best to worst, their places, and which of them no better kept box overlaps."""
    x = _rows("NMSWithMask", bboxes, 5)
    x = p.Gather(0)(x, p.ArgSort(0)(-s.without(p.narrow(x, 1, 4, 1), [1])))
    place = p.Iota(x.shape[0])()
    row = s.along(place, 0, 2)
    covers = p.And()(_overlaps(x, x, 0, True) > iou_threshold, row < place)
    (kept,) = p.scan(_suppress, [place > -1], [s.equal(row, place), covers])
    return tensor_of(p.cast(x, bboxes.dtype)), tensor_of(p.cast(place, dtypes.int32)), tensor_of(kept)


def _centre_and_size(boxes: Node) -> tuple[Node, Node]:
    low, high = _corners(boxes)
    return (low + high) * 0.5, high - low + 1


@composite
def bounding_box_encode(
    anchor_box: Tensor, groundtruth_box: Tensor, means: Four = (0.0, 0.0, 0.0, 0.0), stds: Four = (1.0, 1.0, 1.0, 1.0)
) -> Tensor:
    """The standardised shifts and logarithmic stretches that take each anchor to its true box."""
    (centre, size), (goal, extent) = (
        _centre_and_size(_rows("BoundingBoxEncode", x)) for x in (anchor_box, groundtruth_box)
    )
    deltas = p.Concat(1)((goal - centre) / size, s.log(extent / size))
    return tensor_of(p.cast((deltas - constant(means, size.dtype)) / constant(stds, size.dtype), anchor_box.dtype))


@composite
def bounding_box_decode(
    anchor_box: Tensor,
    deltas: Tensor,
    max_shape: Sequence[int] | None,
    means: Four = (0.0, 0.0, 0.0, 0.0),
    stds: Four = (1.0, 1.0, 1.0, 1.0),
    wh_ratio_clip: float = 0.016,
) -> Tensor:
    """The inverse of `bounding_box_encode`, held within an image of `max_shape` (height, width)."""
    centre, size = _centre_and_size(_rows("BoundingBoxDecode", anchor_box))
    shift, stretch = _corners(
        _rows("BoundingBoxDecode", deltas) * constant(stds, size.dtype) + constant(means, size.dtype)
    )
    most = abs(math.log(wh_ratio_clip))
    centre, reach = centre + size * shift, (size * s.exp(s.at_most(s.at_least(stretch, -most), most)) - 1) * 0.5
    boxes = p.Concat(1)(centre - reach, centre + reach)
    if max_shape is not None:
        boxes = s.at_most(s.at_least(boxes, 0), constant([max_shape[1], max_shape[0]] * 2, size.dtype))
    return tensor_of(p.cast(boxes, anchor_box.dtype))


def _crops(name: str, x: Node, images: Node, lines: Sequence[Node], margin: float, kernel: str, fill: float) -> Node:
    """(R, rows, columns, C), from each region's positions along both axes. Beyond `margin` outside is `fill`."""
    images = s.along(p.CheckIndex(x.shape[0], False, name)(images), 0, 3)
    rows, columns = (
        p.reshape(lines[0], (*lines[0].shape, 1)),
        p.reshape(lines[1], (lines[1].shape[0], 1, lines[1].shape[1])),
    )
    held, outside = [], []
    for position, n in zip((rows, columns), x.shape[2:], strict=True):
        last = p.dim_value(n - 1, x.dtype)
        held.append(s.at_most(s.at_least(position, 0), last))
        outside.append(p.Or()(position < -margin, position > last + margin))
    is_outside = p.Or()(*outside)
    held = [p.Floor()(position + 0.5) for position in held] if kernel == "nearest" else held
    return s.select(p.reshape(is_outside, (*is_outside.shape, 1)), fill, sample(x, images, held, kernel, False))


@composite
def roi_align(
    features: Tensor, rois: Tensor, size: tuple[int, int], scale: float, samples: int, end_mode: int
) -> Tensor:
    """For regions (image, x1, y1, x2, y2): (R, C, *size), each bin the mean of `samples ** 2` bilinear reads."""
    require("ROIAlign", samples > 0, "'sample_num' must be positive", samples)
    x, regions = s.wide(s.floating("ROIAlign", features)), p.StopGradient()(_rows("ROIAlign", rois, 5))
    s.check_rank("ROIAlign", x, 4)
    image, *edges = (p.narrow(p.cast(regions, x.dtype), 1, k, 1) for k in range(5))
    lines = []
    for low, high, count in ((edges[1], edges[3], size[0] * samples), (edges[0], edges[2], size[1] * samples)):
        length = (high - low + one_of("ROIAlign", "roi_end_mode", end_mode, (0, 1))) * scale
        length = length if end_mode else s.at_least(length, 1)
        lines.append(low * scale + length * ((p.cast(p.Iota(count)(), x.dtype) + 0.5) / count))
    reads = _crops("ROIAlign", x, p.cast(image, dtypes.int64), lines, 1, "linear", 0)
    bins = p.mean(p.reshape(reads, (reads.shape[0], size[0], samples, size[1], samples, x.shape[1])), (2, 4))
    return tensor_of(p.cast(s.moved(s.without(bins, (2, 4)), -1, 1), features.dtype))


@composite
def crop_and_resize(
    image: Tensor,
    boxes: Tensor,
    box_indices: Tensor,
    crop_size: Sequence[int],
    method: str = "bilinear",
    extrapolation_value: float = 0.0,
) -> Tensor:
    """Crops (R, *crop_size, C) of images (N, H, W, C), in boxes (y1, x1, y2, x2) given as shares of the image."""
    kernel = one_of("CropAndResize", "method", method, ("bilinear", "nearest")).removeprefix("bi")
    s.check_rank("CropAndResize", image, 4)
    x, regions = (
        s.moved(p.cast(node_of(image), dtypes.float32), -1, 1),
        p.cast(_rows("CropAndResize", boxes), dtypes.float32),
    )
    lines = []
    for k, count in enumerate(s.per_axis("CropAndResize", "crop_size", crop_size, 2)):
        low, high = (p.narrow(regions, 1, column, 1) for column in (k, k + 2))
        share = p.cast(p.Iota(count)(), x.dtype) / (count - 1) if count > 1 else x.like(0.5)
        lines.append((low * (1 - share) + high * share) * p.dim_value(x.shape[k + 2] - 1, x.dtype))
    return tensor_of(_crops("CropAndResize", x, node_of(box_indices), lines, 0, kernel, extrapolation_value))
