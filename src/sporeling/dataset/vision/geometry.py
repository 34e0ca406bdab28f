"""Crops, padding, flips and resizing. Sizes are (height, width)."""

import enum
import math
from collections.abc import Sequence
from typing import Any, Literal, cast

import cv2
import numpy as np
from PIL import Image

from sporeling.dataset import checks
from sporeling.dataset.randomness import rng
from sporeling.dataset.transforms.base import Transform
from sporeling.dataset.vision.base import (
    OPENCV_FILTERS,
    Border,
    Fill,
    Inter,
    Picture,
    PictureTransform,
    Sometimes,
    checked_fill,
    get_image_size,
    opencv,
    to_pillow,
)
from sporeling.dataset.vision.codecs import decode
from sporeling.ir import Array

__all__ = [
    "CenterCrop",
    "Crop",
    "FiveCrop",
    "HorizontalFlip",
    "Pad",
    "PadToSize",
    "RandomCrop",
    "RandomCropDecodeResize",
    "RandomHorizontalFlip",
    "RandomResize",
    "RandomResizedCrop",
    "RandomVerticalFlip",
    "Resize",
    "ResizedCrop",
    "SliceMode",
    "SlicePatches",
    "TenCrop",
    "VerticalFlip",
]

Size = int | Sequence[int]
Window = tuple[int, int, int, int]  # top, left, height, width
Margins = tuple[int, int, int, int]  # left, top, right, bottom

_PILLOW_FILTERS = {
    Inter.NEAREST: Image.Resampling.NEAREST,
    Inter.ANTIALIAS: Image.Resampling.LANCZOS,
    Inter.BILINEAR: Image.Resampling.BILINEAR,
    Inter.BICUBIC: Image.Resampling.BICUBIC,
    Inter.AREA: Image.Resampling.BOX,
    Inter.PILCUBIC: Image.Resampling.BICUBIC,
}


class SliceMode(enum.IntEnum):
    PAD, DROP = range(2)


def resize(picture: Any, size: tuple[int, int], interpolation: Inter) -> Any:
    """As in MindSpore, Pillow images are smoothed when they shrink, and arrays are not."""
    if isinstance(picture, Image.Image):
        return picture.resize(size[::-1], _PILLOW_FILTERS[interpolation])
    if interpolation in OPENCV_FILTERS:
        return opencv(cv2.resize, picture, size[::-1], interpolation=OPENCV_FILTERS[interpolation])
    return np.array(resize(to_pillow(picture), size, interpolation)).reshape(*size, *picture.shape[2:])


def crop(picture: Any, window: Window) -> Any:
    (top, left, height, width), size = window, get_image_size(picture)
    if min(top, left) < 0 or top + height > size[0] or left + width > size[1]:
        raise RuntimeError(f"A crop of size {[height, width]} at {[top, left]} does not fit a picture of size {size}.")
    if isinstance(picture, Image.Image):
        return picture.crop((left, top, left + width, top + height))
    return picture[top : top + height, left : left + width]


def pad(image: Array, margins: Margins, fill: tuple[int, ...] = (0, 0, 0), mode: Border = Border.CONSTANT) -> Array:
    left, top, right, bottom = margins
    if not any(margins):
        return image
    if mode is not Border.CONSTANT:
        return np.pad(image, [(top, bottom), (left, right), (0, 0)][: image.ndim], cast(Literal["edge"], mode.value))
    height, width = image.shape[:2]
    padded = np.zeros((top + height + bottom, left + width + right, *image.shape[2:]), image.dtype)
    if any(fill):
        padded[...] = fill if image.shape[2:] == (3,) else fill[0]
    padded[top : top + height, left : left + width] = image
    return padded


class HorizontalFlip(PictureTransform):
    def _apply(self, image: Array) -> Array:
        return opencv(cv2.flip, image, 1) if image.dtype == np.uint8 else image[:, ::-1]


class VerticalFlip(PictureTransform):
    def _apply(self, image: Array) -> Array:
        return image[::-1]


class RandomHorizontalFlip(Sometimes, HorizontalFlip):
    pass


class RandomVerticalFlip(Sometimes, VerticalFlip):
    pass


class Pad(PictureTransform):
    """`padding` is one margin, (left and right, top and bottom), or (left, top, right, bottom)."""

    def __init__(self, padding: Size, fill_value: Fill = 0, padding_mode: Border = Border.CONSTANT) -> None:
        given = list(padding) if isinstance(padding, tuple | list) else [padding] * 2
        checks.require(len(given) in (2, 4), self, "padding", "one, two or four integers", padding)
        left, top, right, bottom = (checks.integer(self, "padding", margin) for margin in (given * 2)[:4])
        self.padding, self.fill_value = (left, top, right, bottom), checked_fill(self, fill_value)
        self.padding_mode = checks.choice(self, "padding_mode", padding_mode, list(Border))

    def _margins(self, height: int, width: int) -> Margins:
        return self.padding

    def _apply(self, image: Array) -> Array:
        return pad(image, self._margins(*image.shape[:2]), self.fill_value, self.padding_mode)


class PadToSize(Pad):
    """`offset` is (top, left). Without it the picture is centred."""

    def __init__(
        self, size: Size, offset: Size | None = None, fill_value: Fill = 0, padding_mode: Border = Border.CONSTANT
    ) -> None:
        super().__init__(0, fill_value, padding_mode)
        self.size = checks.pair(self, "size", size)
        self.offset = None if offset is None or offset in ([], ()) else checks.pair(self, "offset", offset, 0)

    def _margins(self, height: int, width: int) -> Margins:
        rows, columns = self.size[0] - height, self.size[1] - width
        top, left = self.offset or (rows // 2, columns // 2)
        if min(rows - top, columns - left, rows, columns) < 0:
            raise self._refuse(f"within {self.size} when padded", f"the size {height, width}")
        return left, top, columns - left, rows - top


class RandomCrop(Pad):
    is_random = True

    def __init__(
        self,
        size: Size,
        padding: Size | None = None,
        pad_if_needed: bool = False,
        fill_value: Fill = 0,
        padding_mode: Border = Border.CONSTANT,
    ) -> None:
        super().__init__(padding or 0, fill_value, padding_mode)
        self.size = checks.pair(self, "size", size)
        self.pad_if_needed = checks.instance(self, "pad_if_needed", pad_if_needed, bool)

    def _margins(self, height: int, width: int) -> Margins:
        left, top, right, bottom = self.padding
        if not self.pad_if_needed:
            return self.padding
        rows, columns = max(0, self.size[0] - top - height - bottom), max(0, self.size[1] - left - width - right)
        return left + columns, top + rows, right + columns, bottom + rows

    def _window(self, height: int, width: int) -> Window:
        if height < self.size[0] or width < self.size[1]:
            raise self._refuse(f"at least {self.size} when padded (see 'pad_if_needed')", f"the size {height, width}")
        return rng().randint(0, height - self.size[0]), rng().randint(0, width - self.size[1]), *self.size

    def _apply(self, image: Array) -> Any:
        padded = super()._apply(image)
        return crop(padded, self._window(*padded.shape[:2]))


class Crop(PictureTransform):
    def __init__(self, coordinates: Sequence[int], size: Size) -> None:
        checks.instance(self, "coordinates", coordinates, list, tuple)
        self.window = (*checks.pair(self, "coordinates", coordinates, 0), *checks.pair(self, "size", size))

    def _apply(self, image: Array) -> Any:
        return crop(image, self.window)


class CenterCrop(PictureTransform):
    """A picture that is too small is padded with zeros."""

    takes_pillow = True

    def __init__(self, size: Size) -> None:
        self.size = checks.pair(self, "size", size)

    def _apply(self, picture: Picture) -> Any:
        if isinstance(picture, Image.Image):  # MindSpore rounds the corner for these, and floors it for arrays
            top, left = round((picture.height - self.size[0]) / 2), round((picture.width - self.size[1]) / 2)
            return picture.crop((left, top, left + self.size[1], top + self.size[0]))
        image = picture
        rows, columns = (max(0, wanted - have) for wanted, have in zip(self.size, image.shape, strict=False))
        image = pad(image, (columns - columns // 2, rows - rows // 2, columns // 2, rows // 2))
        return crop(image, ((image.shape[0] - self.size[0]) // 2, (image.shape[1] - self.size[1]) // 2, *self.size))


class FiveCrop(Transform):
    """The four corners, then the centre."""

    def __init__(self, size: Size) -> None:
        self.size = checks.pair(self, "size", size)

    def __call__(self, *columns: Any) -> tuple[Picture, ...]:
        (picture,) = columns
        bottom, right = (have - wanted for have, wanted in zip(get_image_size(picture), self.size, strict=True))
        checks.require(min(bottom, right) >= 0, self, "size", "within the picture", self.size)
        corners = ((0, 0), (0, right), (bottom, 0), (bottom, right), (round(bottom / 2), round(right / 2)))
        return tuple(crop(picture, (*corner, *self.size)) for corner in corners)


class TenCrop(FiveCrop):
    """FiveCrop of the picture, then of its mirror image."""

    def __init__(self, size: Size, use_vertical_flip: bool = False) -> None:
        super().__init__(size)
        vertical = checks.instance(self, "use_vertical_flip", use_vertical_flip, bool)
        self._flip = VerticalFlip() if vertical else HorizontalFlip()

    def __call__(self, *columns: Any) -> tuple[Picture, ...]:
        return super().__call__(*columns) + super().__call__(self._flip(*columns))


class SlicePatches(Transform):
    def __init__(
        self, num_height: int = 1, num_width: int = 1, slice_mode: SliceMode = SliceMode.PAD, fill_value: int = 0
    ) -> None:
        self.counts = checks.integer(self, "num_height", num_height, 1), checks.integer(self, "num_width", num_width, 1)
        self.slice_mode = checks.choice(self, "slice_mode", slice_mode, list(SliceMode))
        self.fill_value = checked_fill(self, fill_value)

    def _apply(self, image: Array) -> Any:
        (height, width), (down, across) = get_image_size(image), self.counts
        if height < down or width < across:
            raise self._refuse(f"at least of size {self.counts}", (height, width))
        if self.slice_mode is SliceMode.PAD:
            image = pad(image, (0, 0, -width % across, -height % down), self.fill_value)
        size = image.shape[0] // down, image.shape[1] // across
        patches = tuple(crop(image, (i * size[0], j * size[1], *size)).copy() for i, j in np.ndindex(down, across))
        return patches if len(patches) > 1 else patches[0]


class Resize(PictureTransform):
    """One integer is the length of the shorter side."""

    takes_pillow = True

    def __init__(self, size: Size, interpolation: Inter = Inter.BILINEAR) -> None:
        lone = size[0] if isinstance(size, tuple | list) and len(size) == 1 else size
        self.size, self._keeps_ratio = checks.pair(self, "size", lone), not isinstance(lone, tuple | list)
        self.interpolation = checks.choice(self, "interpolation", interpolation, list(Inter))

    def _filter(self) -> Inter:
        return self.interpolation

    def _apply(self, picture: Picture) -> Any:
        size, (height, width) = self.size, get_image_size(picture)
        if self._keeps_ratio:
            longer = size[0] * max(height, width) // min(height, width)
            size = (size[0], longer) if height < width else (longer, size[0])
        return resize(picture, size, self._filter())


class RandomResize(Resize):
    """Resize with an interpolation that is chosen at random."""

    is_random = True

    def __init__(self, size: Size) -> None:
        super().__init__(size)

    def _filter(self) -> Inter:
        return rng().choice(list(OPENCV_FILTERS))


class ResizedCrop(Resize):
    """One integer is the side of a square."""

    def __init__(
        self, top: int, left: int, height: int, width: int, size: Size, interpolation: Inter = Inter.BILINEAR
    ) -> None:
        super().__init__(checks.pair(self, "size", size), interpolation)
        self.window = (
            *checks.pair(self, "top and left", (top, left), 0),
            *checks.pair(self, "height and width", (height, width)),
        )

    def _apply(self, picture: Picture) -> Any:
        return super()._apply(crop(picture, self.window))


class RandomResizedCrop(PictureTransform):
    """A window with a random share `scale` of the area, and a random `ratio` of width to height, resized."""

    is_random = takes_pillow = True

    def __init__(
        self,
        size: Size,
        scale: Sequence[float] = (0.08, 1.0),
        ratio: Sequence[float] = (3 / 4, 4 / 3),
        interpolation: Inter = Inter.BILINEAR,
        max_attempts: int = 10,
    ) -> None:
        self.size, self.scale = checks.pair(self, "size", size), checks.interval(self, "scale", scale, 0)
        self.ratio = checks.interval(self, "ratio", ratio)
        checks.positive(self, "ratio", self.ratio[0])
        self.interpolation = checks.choice(self, "interpolation", interpolation, list(Inter))
        self.max_attempts = checks.integer(self, "max_attempts", max_attempts, 1)

    def _window(self, height: int, width: int) -> Window:
        draw = rng()
        for _ in range(self.max_attempts):
            area, ratio = height * width * draw.uniform(*self.scale), math.exp(draw.uniform(*map(math.log, self.ratio)))
            rows, columns = round(math.sqrt(area / ratio)), round(math.sqrt(area * ratio))
            if 0 < rows <= height and 0 < columns <= width:
                return draw.randint(0, height - rows), draw.randint(0, width - columns), rows, columns
        rows = max(1, min(height, round(width / self.ratio[0])))
        columns = max(1, min(width, round(height * self.ratio[1])))
        return (height - rows) // 2, (width - columns) // 2, rows, columns

    def _apply(self, picture: Picture) -> Any:
        return resize(crop(picture, self._window(*get_image_size(picture))), self.size, self.interpolation)


class RandomCropDecodeResize(RandomResizedCrop):
    def _transform(self, picture: Any) -> Any:
        return super()._transform(decode(picture))
