"""Blanking parts of a picture, and mixing the pictures and labels of a batch."""

import enum
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from sporeling.dataset import checks
from sporeling.dataset.randomness import numpy_rng, rng
from sporeling.dataset.transforms.base import Transform
from sporeling.dataset.vision.base import PictureTransform, Sometimes, like
from sporeling.dataset.vision.geometry import crop
from sporeling.ir import Array

__all__ = ["CutMixBatch", "CutOut", "Erase", "ImageBatchFormat", "MixUp", "MixUpBatch", "RandomErasing"]


class ImageBatchFormat(enum.IntEnum):
    NHWC, NCHW = range(2)


def _patch(sizes: Sequence[int], lengths: Sequence[int]) -> tuple[slice, ...]:
    """A window around a random point, clipped to the picture."""
    starts = [rng().randrange(size) - length // 2 for size, length in zip(sizes, lengths, strict=True)]
    return tuple(slice(max(0, start), start + length) for start, length in zip(starts, lengths, strict=True))


class Erase(PictureTransform):
    def __init__(self, top: int, left: int, height: int, width: int, value: Any = 0.0, inplace: bool = False) -> None:
        self.corner, self.size = (
            checks.pair(self, "top and left", (top, left), 0),
            checks.pair(self, "height and width", (height, width)),
        )
        self.value = [checks.number(self, "value", level, 0, 255) for level in np.atleast_1d(value).tolist()]
        self.inplace = checks.instance(self, "inplace", inplace, bool)

    def _apply(self, image: Array) -> Array:
        image = image if self.inplace else image.copy()
        (top, left), (height, width) = self.corner, self.size
        crop(image, (top, left, min(height, len(image) - top), min(width, image.shape[1] - left)))[...] = self.value
        return image


class CutOut(PictureTransform):
    is_random = True

    def __init__(self, length: int, num_patches: int = 1, is_hwc: bool = True) -> None:
        self.length, self.num_patches = (
            checks.integer(self, "length", length),
            checks.integer(self, "num_patches", num_patches),
        )
        self.is_hwc = checks.instance(self, "is_hwc", is_hwc, bool)

    def _apply(self, image: Array) -> Array:
        result = image.copy()
        pixels = result if self.is_hwc or image.ndim == 2 else result.transpose(1, 2, 0)
        if self.length > min(pixels.shape[:2]):
            raise self._refuse(f"larger than the patch of {self.length} (see 'is_hwc')", f"the shape {image.shape}")
        for _ in range(self.num_patches):
            pixels[_patch(pixels.shape[:2], (self.length, self.length))] = 0
        return result


class RandomErasing(Sometimes):
    """Blank a random window of an array [C, H, W] with `value`: a level, one for each channel, or "random"."""

    ranks = (3,)

    def __init__(
        self,
        prob: float = 0.5,
        scale: Sequence[float] = (0.02, 0.33),
        ratio: Sequence[float] = (0.3, 3.3),
        value: Any = 0,
        inplace: bool = False,
        max_attempts: int = 10,
    ) -> None:
        super().__init__(prob)
        self.scale, self.ratio = checks.interval(self, "scale", scale, 0), checks.interval(self, "ratio", ratio, 0)
        self.value = (
            checks.choice(self, "value", value, ["random"]) if isinstance(value, str) else np.reshape(value, (-1, 1, 1))
        )
        self.inplace = checks.instance(self, "inplace", inplace, bool)
        self.max_attempts = checks.integer(self, "max_attempts", max_attempts, 1)

    def _apply(self, image: Array) -> Array:
        (_, height, width), draw = image.shape, rng()
        for _ in range(self.max_attempts):
            area, ratio = height * width * draw.uniform(*self.scale), draw.uniform(*self.ratio)
            rows, columns = round(math.sqrt(area / ratio)), round(math.sqrt(area * ratio))
            if rows < height and columns < width:
                top, left = draw.randint(0, height - rows), draw.randint(0, width - columns)
                image = image if self.inplace else image.copy()
                window = image[:, top : top + rows, left : left + columns]
                window[...] = numpy_rng().normal(size=window.shape) if isinstance(self.value, str) else self.value
                break
        return image


class MixUpBatch(Transform):
    """Blend each picture of a batch, and its one-hot label, with another."""

    is_random = True

    def __init__(self, alpha: float = 1.0) -> None:
        self.alpha = checks.positive(self, "alpha", alpha)

    def _partners(self, images: Array, labels: Array) -> Array:
        if images.ndim != 4 or labels.ndim not in (2, 3) or len(images) != len(labels):
            raise self._refuse("a batch of pictures and their one-hot labels", f"{images.shape} and {labels.shape}")
        return numpy_rng().permutation(len(images))

    def _apply(self, images: Array, labels: Array) -> tuple[Array, Array]:
        partners, kept = self._partners(images, labels), rng().betavariate(self.alpha, self.alpha)
        mixed_images, mixed_labels = (kept * batch + (1 - kept) * batch[partners] for batch in (images, labels))
        return like(mixed_images, images), mixed_labels.astype(np.float32)


class CutMixBatch(MixUpBatch):
    """Paste a window of another picture into each, and mix their one-hot labels by area."""

    def __init__(self, image_batch_format: ImageBatchFormat, alpha: float = 1.0, prob: float = 1.0) -> None:
        super().__init__(alpha)
        self.format = checks.choice(self, "image_batch_format", image_batch_format, list(ImageBatchFormat))
        self.prob = checks.number(self, "prob", prob, 0, 1)

    def _apply(self, images: Array, labels: Array) -> tuple[Array, Array]:
        partners, mixed_images, mixed_labels = self._partners(images, labels), images.copy(), labels.astype(np.float32)
        source, target = (
            x if self.format is ImageBatchFormat.NHWC else np.moveaxis(x, 1, 3) for x in (images, mixed_images)
        )
        for number, partner in enumerate(partners):
            if rng().random() < self.prob:
                side = math.sqrt(1 - rng().betavariate(self.alpha, self.alpha))
                window = _patch(source.shape[1:3], [int(size * side) for size in source.shape[1:3]])
                target[number][window] = pasted = source[partner][window]
                share = pasted.size / source[partner].size
                mixed_labels[number] = (1 - share) * labels[number] + share * labels[partner]
        return mixed_images, mixed_labels


class MixUp(Transform):
    """Blend each row of a batch with the next or, unless `is_single`, with the same row of the previous result."""

    is_random = True

    def __init__(self, batch_size: int, alpha: float, is_single: bool = True) -> None:
        self.batch_size, self.alpha = (
            checks.integer(self, "batch_size", batch_size, 1),
            checks.positive(self, "alpha", alpha),
        )
        self.is_single = checks.instance(self, "is_single", is_single, bool)
        self._previous: tuple[Array, ...] | None = None

    @property
    def is_builtin(self) -> bool:
        return self.is_single  # otherwise it has state, and must see the batches in order

    def _apply(self, *columns: Array) -> tuple[Array, ...]:
        kept = numpy_rng().beta(self.alpha, self.alpha, self.batch_size)
        others = [np.roll(column, -1, 0) for column in columns] if self.is_single else self._previous or columns
        weights = [
            kept.reshape(-1, *[1] * max(column.ndim - 1, rank)) for column, rank in zip(columns, (3, 1), strict=True)
        ]
        self._previous = tuple(
            w * ours + (1 - w) * other for w, ours, other in zip(weights, columns, others, strict=True)
        )
        return self._previous
