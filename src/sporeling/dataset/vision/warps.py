"""Rotations, affine maps and perspective. Angles are in degrees."""

import math
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from PIL import Image

from sporeling.dataset import checks
from sporeling.dataset.randomness import rng
from sporeling.dataset.vision.base import (
    OPENCV_FILTERS,
    Fill,
    Inter,
    PictureTransform,
    Sometimes,
    checked_fill,
    opencv,
    pillow_like,
)
from sporeling.ir import Array

__all__ = ["Affine", "Perspective", "RandomAffine", "RandomPerspective", "RandomRotation", "Rotate"]

Span = float | Sequence[float]
Points = Sequence[Sequence[int]]


class Warp(PictureTransform):
    def __init__(self, resample: Inter, fill_value: Fill) -> None:
        self.resample = checks.choice(self, "resample", resample, OPENCV_FILTERS)
        self.fill_value = checked_fill(self, fill_value)

    def _warp(self, image: Array, matrix: Array, size: tuple[int, ...] | None = None) -> Array:
        function = cv2.warpAffine if len(matrix) == 2 else cv2.warpPerspective
        options = {"flags": OPENCV_FILTERS[self.resample], "borderValue": self.fill_value}
        return opencv(function, image, matrix, (size or image.shape)[1::-1], **options)

    def _affine(
        self, image: Array, degrees: float = 0, shift: Span = 0, scale: float = 1, shear: Sequence[float] = (0, 0)
    ) -> Array:
        """Shear, scale and turn clockwise about the centre, then shift by pixels (x, y)."""
        cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
        across, down = -np.tan(np.radians(shear))
        linear = scale * np.array([[cos, -sin], [sin, cos]]) @ [[1, 0], [down, 1]] @ [[1, across], [0, 1]]
        centre = (np.array(image.shape[1::-1]) - 1) / 2
        return self._warp(image, np.column_stack([linear, centre + shift - linear @ centre]))


def _about_zero(owner: object, name: str, span: Span) -> tuple[float, float]:
    if isinstance(span, tuple | list):
        return checks.interval(owner, name, span)
    most = checks.number(owner, name, span, 0)
    return -most, most


class Rotate(Warp):
    """Turn anticlockwise. With `expand`, the result grows to hold the whole picture."""

    def __init__(
        self,
        degrees: float,
        resample: Inter = Inter.NEAREST,
        expand: bool = False,
        center: tuple[float, float] | None = None,
        fill_value: Fill = 0,
    ) -> None:
        super().__init__(resample, fill_value)
        self.degrees, self.expand = (
            checks.number(self, "degrees", degrees),
            checks.instance(self, "expand", expand, bool),
        )
        checks.require(
            center is None or len(checks.instance(self, "center", center, tuple)) == 2, self, "center", "(x, y)", center
        )
        self.center = center

    def _angle(self) -> float:
        return self.degrees

    def _apply(self, image: Array) -> Array:
        extent = np.array(image.shape[1::-1])
        matrix = cv2.getRotationMatrix2D(self.center or ((extent - 1) / 2).tolist(), self._angle(), 1)
        if not self.expand:
            return self._warp(image, matrix)
        grown = np.rint(np.abs(matrix[:, :2]) @ extent)
        matrix[:, 2] = (grown - 1) / 2 - matrix[:, :2] @ (extent - 1) / 2
        return self._warp(image, matrix, (int(grown[1]), int(grown[0])))


class RandomRotation(Rotate):
    is_random = True

    def __init__(
        self,
        degrees: Span,
        resample: Inter = Inter.NEAREST,
        expand: bool = False,
        center: tuple[float, float] | None = None,
        fill_value: Fill = 0,
    ) -> None:
        super().__init__(0, resample, expand, center, fill_value)
        self._span = _about_zero(self, "degrees", degrees)

    def _angle(self) -> float:
        return rng().uniform(*self._span)


class Affine(Warp):
    """`translate` is (x, y), as fractions of the size. `shear` is along x, or (along x, along y)."""

    def __init__(
        self,
        degrees: float,
        translate: Sequence[float],
        scale: float,
        shear: Span,
        resample: Inter = Inter.NEAREST,
        fill_value: Fill = 0,
    ) -> None:
        super().__init__(resample, fill_value)
        self.degrees, self.scale = (
            checks.number(self, "degrees", degrees, -180, 180),
            checks.positive(self, "scale", scale),
        )
        self.translate = [checks.number(self, "translate", part, -1, 1) for part in translate]
        self.shear = [
            checks.number(self, "shear", a, -180, 180) for a in (shear if isinstance(shear, Sequence) else (shear, 0))
        ]
        checks.require(
            len(self.translate) == len(self.shear) == 2, self, "translate and shear", "pairs", (translate, shear)
        )

    def _apply(self, image: Array) -> Array:
        shift = np.multiply(self.translate, image.shape[1::-1]).tolist()
        return self._affine(image, self.degrees, shift, self.scale, self.shear)


class RandomAffine(Warp):
    """`translate` and `shear` are (min, max) along x, optionally followed by (min, max) along y.

    For a Pillow image, as in MindSpore, a `translate` of two numbers is the most along x and along y.
    """

    is_random = takes_pillow = True

    def __init__(
        self,
        degrees: Span,
        translate: Sequence[float] | None = None,
        scale: Sequence[float] | None = None,
        shear: Span | None = None,
        resample: Inter = Inter.NEAREST,
        fill_value: Fill = 0,
    ) -> None:
        super().__init__(resample, fill_value)
        self.degrees, self.scale = (
            _about_zero(self, "degrees", degrees),
            checks.interval(self, "scale", scale or (1, 1), 0),
        )
        shears = shear if isinstance(shear, Sequence) else _about_zero(self, "shear", shear or 0)
        self.translate, self.shear = self._spans("translate", translate or (0, 0), 1), self._spans("shear", shears, 180)
        self._has_two_shifts = len(translate or ()) == 2

    def _spans(self, name: str, bounds: Sequence[float], limit: float) -> list[tuple[float, float]]:
        checks.instance(self, name, bounds, list, tuple)
        return [checks.interval(self, name, span, -limit, limit) for span in (bounds[:2], bounds[2:] or (0, 0))]

    def _apply(self, picture: Any) -> Any:
        is_pillow, image, shifts = isinstance(picture, Image.Image), np.asarray(picture), self.translate
        if is_pillow and self._has_two_shifts:
            shifts = [(-most, most) for most in shifts[0]]
        x, y, *shear, degrees, scale = (rng().uniform(*s) for s in (*shifts, *self.shear, self.degrees, self.scale))
        warped = self._affine(image, degrees, (x * image.shape[1], y * image.shape[0]), scale, shear)
        return pillow_like(warped, picture) if is_pillow else warped


class Perspective(Warp):
    """Move four points (x, y) to four others."""

    def __init__(self, start_points: Points, end_points: Points, interpolation: Inter = Inter.BILINEAR) -> None:
        super().__init__(interpolation, 0)
        for name, points in (("start_points", start_points), ("end_points", end_points)):
            checks.require(np.shape(points) == (4, 2), self, name, "four points (x, y)", points)
        self._matrix = cv2.getPerspectiveTransform(np.array(start_points, np.float32), np.array(end_points, np.float32))

    def _apply(self, image: Array) -> Array:
        return self._warp(image, self._matrix)


class RandomPerspective(Sometimes, Warp):
    """Move each corner inward by up to `distortion_scale` of half the size."""

    def __init__(self, distortion_scale: float = 0.5, prob: float = 0.5, interpolation: Inter = Inter.BICUBIC) -> None:
        Sometimes.__init__(self, prob)
        Warp.__init__(self, interpolation, 0)
        self.distortion_scale = checks.number(self, "distortion_scale", distortion_scale, 0, 1)

    def _apply(self, image: Array) -> Array:
        corners, extent = np.array([[0, 0], [1, 0], [1, 1], [0, 1]]), np.array(image.shape[1::-1]) - 1
        inward = np.reshape([rng().uniform(0, self.distortion_scale / 2) for _ in range(8)], (4, 2))
        start, end = (np.asarray(points * extent, np.float32) for points in (corners, np.abs(corners - inward)))
        return self._warp(image, cv2.getPerspectiveTransform(start, end))
