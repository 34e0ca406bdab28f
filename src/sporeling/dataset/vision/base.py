"""What the picture transforms share. A picture is an array [H, W] or [H, W, C], or a Pillow image."""

import enum
from collections.abc import Callable, Iterable
from typing import Any

import cv2
import numpy as np
from PIL import Image

from sporeling.dataset import checks, randomness
from sporeling.dataset.transforms.base import Transform
from sporeling.dataset.values import as_column
from sporeling.ir import Array

__all__ = ["Border", "Inter", "get_image_num_channels", "get_image_size"]

# Pipelines spread pictures over threads themselves, and OpenCV's own pool does not survive a fork.
cv2.setNumThreads(0)

Picture = Array | Image.Image
Fill = int | tuple[int, int, int]
_OPENCV_TYPES = {np.dtype(name) for name in ("uint8", "uint16", "int16", "float32", "float64")}


class Inter(enum.IntEnum):
    NEAREST = 0
    ANTIALIAS = 1
    BILINEAR = LINEAR = 2
    BICUBIC = CUBIC = 3
    AREA = 4
    PILCUBIC = 5


class Border(enum.StrEnum):
    CONSTANT = "constant"
    EDGE = "edge"
    REFLECT = "reflect"
    SYMMETRIC = "symmetric"


OPENCV_FILTERS = {
    Inter.NEAREST: cv2.INTER_NEAREST,
    Inter.BILINEAR: cv2.INTER_LINEAR,
    Inter.BICUBIC: cv2.INTER_CUBIC,
    Inter.AREA: cv2.INTER_AREA,
}


class PictureTransform(Transform):
    """Gives the kind of picture that it gets. Given several, it makes the same random choices for each."""

    takes_pillow = False  # otherwise `_apply` gets the pixels as an array
    ranks: tuple[int, ...] = (2, 3)

    def __call__(self, *pictures: Any) -> Any:
        return self._transform(pictures[0]) if len(pictures) == 1 else self._transform_alike(pictures)

    def _transform_alike(self, pictures: Iterable[Any]) -> tuple[Any, ...]:
        seed, results = randomness.rng().getrandbits(64), []
        for picture in pictures:
            with randomness.seeded(seed):
                results.append(self._transform(picture))
        return tuple(results)

    def _transform(self, picture: Any) -> Any:
        if isinstance(picture, Image.Image):
            return self._apply(picture) if self.takes_pillow else pillow_like(self._apply(np.array(picture)), picture)
        array = picture if type(picture) is np.ndarray else as_column(picture)
        if array.dtype.kind not in "biuf" or not array.size:
            raise self._refuse("a picture", f"{array.dtype} of shape {array.shape}")
        if array.ndim in self.ranks:
            result = self._apply(array)
            return result.copy() if np.may_share_memory(result, array) else np.ascontiguousarray(result)
        if array.ndim > max(self.ranks):  # a video, or a batch
            return np.stack(self._transform_alike(array))
        raise self._refuse("a decoded picture [H, W, C]", f"the shape {array.shape}")

    def _require_rgb(self, image: Array) -> None:
        if image.shape[2:] != (3,):
            raise self._refuse("a colour picture [H, W, 3]", f"the shape {image.shape}")


class Sometimes(PictureTransform):
    """Mixed in before a transform, it applies that with probability `prob`."""

    is_random = True

    def __init__(self, prob: float = 0.5) -> None:
        self.prob = checks.number(self, "prob", prob, 0, 1)

    def _transform(self, picture: Any) -> Any:
        is_batch = getattr(picture, "ndim", 0) > max(self.ranks)  # whose frames come here one by one
        return super()._transform(picture) if is_batch or randomness.rng().random() < self.prob else picture


def to_pillow(image: Array) -> Image.Image:
    return Image.fromarray(image[..., 0] if image.shape[2:] == (1,) else image)


def pillow_like(image: Array, original: Image.Image) -> Image.Image:
    picture = to_pillow(image)
    if original.mode == "P":  # a mask's values are class numbers, and its colours are only for looking at
        picture.putpalette(original.getpalette() or ())
    return picture


def like(values: Array, image: Array) -> Array:
    """`values` in the type of `image`, rounded and clipped if that holds integers."""
    if image.dtype.kind in "iu" and values.dtype != image.dtype:
        values = np.rint(values).clip(np.iinfo(image.dtype).min, np.iinfo(image.dtype).max)
    return values.astype(image.dtype, copy=False)


def opencv(function: Callable[..., Any], image: Array, *args: Any, **kwargs: Any) -> Array:
    """Call OpenCV, which takes only some types and drops a lone channel."""
    result = function(image if image.dtype in _OPENCV_TYPES else image.astype(np.float64), *args, **kwargs)
    return like(result.reshape(*result.shape[:2], *image.shape[2:]), image)


def checked_fill(owner: object, fill_value: Fill) -> tuple[int, ...]:
    levels = fill_value if isinstance(fill_value, tuple | list) else (fill_value,) * 3
    checks.require(len(levels) == 3, owner, "fill_value", "one level, or three for R, G and B", fill_value)
    return tuple(checks.integer(owner, "fill_value", level, 0, 255) for level in levels)


def get_image_size(image: Picture) -> list[int]:
    """[height, width]."""
    if isinstance(image, Image.Image):
        return [image.height, image.width]
    if checks.instance("get_image_size", "image", image, np.ndarray).ndim < 2:
        raise RuntimeError(f"A picture has at least two dimensions, but got the shape {image.shape}.")
    return list(image.shape[:2])


def get_image_num_channels(image: Picture) -> int:
    get_image_size(image)
    return len(image.getbands()) if isinstance(image, Image.Image) else 1 if image.ndim == 2 else image.shape[-1]
