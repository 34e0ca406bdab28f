"""Transforms of a picture together with its boxes, whose rows start with x, y, width and height."""

from collections.abc import Callable
from typing import Any

import numpy as np

from sporeling.dataset import checks
from sporeling.dataset.randomness import rng
from sporeling.dataset.transforms.base import Compose, Transform
from sporeling.dataset.vision import geometry
from sporeling.dataset.vision.base import Inter
from sporeling.dataset.vision.geometry import Window, crop, resize
from sporeling.ir import Array

__all__ = [
    "BoundingBoxAugment",
    "RandomCropWithBBox",
    "RandomHorizontalFlipWithBBox",
    "RandomResizeWithBBox",
    "RandomResizedCropWithBBox",
    "RandomVerticalFlipWithBBox",
    "ResizeWithBBox",
]


class _WithBoxes(Transform):
    def __call__(self, *columns: Any) -> tuple[Array, Array]:
        if len(columns) != 2:
            raise self._refuse("a picture and its boxes", f"{len(columns)} columns")
        image, boxes = np.asarray(columns[0]), np.array(columns[1], np.float32)
        if image.ndim not in (2, 3) or boxes.ndim != 2 or boxes.shape[1] < 4:
            raise self._refuse("a picture [H, W, C] and boxes [N, 4 or more]", f"{image.shape} and {boxes.shape}")
        if (boxes[:, :4] < 0).any() or (boxes[:, :2] + boxes[:, 2:4] > np.add(image.shape[1::-1], 0.01)).any():
            raise self._refuse(f"boxes within the picture of size {image.shape[:2]}", boxes[:, :4].tolist())
        image, boxes = self._move(image, boxes)
        return np.ascontiguousarray(image), boxes

    def _move(self, image: Array, boxes: Array) -> tuple[Array, Array]:
        raise NotImplementedError


def _cropped(image: Array, boxes: Array, window: Window) -> tuple[Array, Array]:
    """Boxes are clipped to the window, and those outside it are dropped."""
    top, left, height, width = window
    near = (boxes[:, :2] - (left, top)).clip(0, (width, height))
    far = (boxes[:, :2] + boxes[:, 2:4] - (left, top)).clip(0, (width, height))
    boxes[:, :2], boxes[:, 2:4] = near, far - near
    return crop(image, window), boxes[(far > near).all(1)]


def _scaled(image: Array, boxes: Array, resized: Array) -> tuple[Array, Array]:
    boxes[:, :4] *= np.tile(np.divide(resized.shape[1::-1], image.shape[1::-1]), 2)
    return resized, boxes


class ResizeWithBBox(_WithBoxes, geometry.Resize):
    def _move(self, image: Array, boxes: Array) -> tuple[Array, Array]:
        return _scaled(image, boxes, self._apply(image))


class RandomResizeWithBBox(ResizeWithBBox, geometry.RandomResize):
    pass


class RandomCropWithBBox(_WithBoxes, geometry.RandomCrop):
    def _move(self, image: Array, boxes: Array) -> tuple[Array, Array]:
        boxes[:, :2] += self._margins(*image.shape[:2])[:2]
        padded = geometry.Pad._apply(self, image)
        return _cropped(padded, boxes, self._window(*padded.shape[:2]))


class RandomResizedCropWithBBox(_WithBoxes, geometry.RandomResizedCrop):
    def _move(self, image: Array, boxes: Array) -> tuple[Array, Array]:
        image, boxes = _cropped(image, boxes, self._window(*image.shape[:2]))
        return _scaled(image, boxes, resize(image, self.size, self.interpolation))


class RandomHorizontalFlipWithBBox(_WithBoxes, geometry.RandomHorizontalFlip):
    def _move(self, image: Array, boxes: Array) -> tuple[Array, Array]:
        if rng().random() >= self.prob:
            return image, boxes
        boxes[:, 0] = (image.shape[1] - boxes[:, 0] - boxes[:, 2]).clip(0)
        return self._apply(image), boxes


class RandomVerticalFlipWithBBox(_WithBoxes, geometry.RandomVerticalFlip):
    def _move(self, image: Array, boxes: Array) -> tuple[Array, Array]:
        if rng().random() >= self.prob:
            return image, boxes
        boxes[:, 1] = (image.shape[0] - boxes[:, 1] - boxes[:, 3]).clip(0)
        return self._apply(image), boxes


class BoundingBoxAugment(_WithBoxes, Compose):
    """Apply `transform` inside each box with probability `ratio`."""

    def __init__(self, transform: Callable[[Array], Array], ratio: float = 0.3) -> None:
        super().__init__([transform])
        self.ratio = checks.number(self, "ratio", ratio, 0, 1)

    def _move(self, image: Array, boxes: Array) -> tuple[Array, Array]:
        image = image.copy()
        for left, top, width, height in boxes[:, :4].astype(int).tolist():
            if width and height and rng().random() < self.ratio:
                inside = crop(image, (top, left, height, width))
                inside[...] = resize(self.run((inside,))[0], (height, width), Inter.BILINEAR)
        return image, boxes
