"""The operator classes of object detection."""

from __future__ import annotations

from collections.abc import Sequence

from sporeling.composites.arguments import as_tuple
from sporeling.composites.neural import detection
from sporeling.ops.primitive import Primitive
from sporeling.tensor import Tensor

__all__ = ["IOU", "BoundingBoxDecode", "BoundingBoxEncode", "CropAndResize", "NMSWithMask", "ROIAlign"]


class IOU(Primitive):
    """The overlaps (M, N) of M true boxes with N anchors."""

    def __init__(self, mode: str = "iou") -> None:
        self.mode = mode

    def __call__(self, anchor_boxes: Tensor, gt_boxes: Tensor) -> Tensor:
        return detection.iou(anchor_boxes, gt_boxes, self.mode)


class NMSWithMask(Primitive):
    """Scored boxes (N, 5) from best to worst, their places, and which of them no better kept box overlaps."""

    def __init__(self, iou_threshold: float = 0.5) -> None:
        self.iou_threshold = iou_threshold

    def __call__(self, bboxes: Tensor) -> tuple[Tensor, ...]:
        return detection.nms_with_mask(bboxes, self.iou_threshold)


class BoundingBoxEncode(Primitive):
    """The shifts and stretches that take each anchor to its true box."""

    def __init__(
        self, means: detection.Four = (0.0, 0.0, 0.0, 0.0), stds: detection.Four = (1.0, 1.0, 1.0, 1.0)
    ) -> None:
        self.means, self.stds = means, stds

    def __call__(self, anchor_box: Tensor, groundtruth_box: Tensor) -> Tensor:
        return detection.bounding_box_encode(anchor_box, groundtruth_box, self.means, self.stds)


class BoundingBoxDecode(Primitive):
    """The inverse of BoundingBoxEncode, held within an image of `max_shape`."""

    def __init__(
        self,
        max_shape: Sequence[int] | None,
        means: detection.Four = (0.0, 0.0, 0.0, 0.0),
        stds: detection.Four = (1.0, 1.0, 1.0, 1.0),
        wh_ratio_clip: float = 0.016,
    ) -> None:
        self.max_shape, self.means, self.stds = max_shape, means, stds
        self.wh_ratio_clip = wh_ratio_clip

    def __call__(self, anchor_box: Tensor, deltas: Tensor) -> Tensor:
        return detection.bounding_box_decode(
            anchor_box, deltas, self.max_shape, self.means, self.stds, self.wh_ratio_clip
        )


class ROIAlign(Primitive):
    """Pools each region (image, x1, y1, x2, y2) of the features into a grid of fixed size."""

    def __init__(
        self, pooled_height: int, pooled_width: int, spatial_scale: float, sample_num: int = 2, roi_end_mode: int = 1
    ) -> None:
        self.pooled_height, self.pooled_width, self.spatial_scale = pooled_height, pooled_width, spatial_scale
        self.sample_num, self.roi_end_mode = sample_num, roi_end_mode

    def __call__(self, features: Tensor, rois: Tensor) -> Tensor:
        size = (self.pooled_height, self.pooled_width)
        return detection.roi_align(features, rois, size, self.spatial_scale, self.sample_num, self.roi_end_mode)


class CropAndResize(Primitive):
    """Crops boxes from images (N, H, W, C), and resizes them to `crop_size`."""

    def __init__(self, method: str = "bilinear", extrapolation_value: float = 0.0) -> None:
        self.method, self.extrapolation_value = method, extrapolation_value

    def __call__(self, x: Tensor, boxes: Tensor, box_index: Tensor, crop_size: Sequence[int]) -> Tensor:
        return detection.crop_and_resize(
            x, boxes, box_index, as_tuple(crop_size), self.method, self.extrapolation_value
        )
