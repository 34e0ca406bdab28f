"""From pixels to what a network takes, and between colour spaces."""

import enum
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from PIL import Image

from sporeling.dataset import checks
from sporeling.dataset.transforms.arrays import TypeCast
from sporeling.dataset.transforms.base import Transform
from sporeling.dataset.values import numpy_type
from sporeling.dataset.vision.base import PictureTransform, to_pillow
from sporeling.ir import Array

__all__ = [
    "HWC2CHW",
    "ConvertColor",
    "ConvertMode",
    "HsvToRgb",
    "LinearTransformation",
    "Normalize",
    "NormalizePad",
    "Rescale",
    "RgbToHsv",
    "ToNumpy",
    "ToPIL",
    "ToTensor",
    "ToType",
]


class ConvertMode(enum.IntEnum):
    """The values are OpenCV's."""

    COLOR_BGR2BGRA = COLOR_RGB2RGBA = 0
    COLOR_BGRA2BGR = COLOR_RGBA2RGB = 1
    COLOR_BGR2RGBA = COLOR_RGB2BGRA = 2
    COLOR_RGBA2BGR = COLOR_BGRA2RGB = 3
    COLOR_BGR2RGB = COLOR_RGB2BGR = 4
    COLOR_BGRA2RGBA = COLOR_RGBA2BGRA = 5
    COLOR_BGR2GRAY = 6
    COLOR_RGB2GRAY = 7
    COLOR_GRAY2BGR = COLOR_GRAY2RGB = 8
    COLOR_GRAY2BGRA = COLOR_GRAY2RGBA = 9
    COLOR_BGRA2GRAY = 10
    COLOR_RGBA2GRAY = 11


class _Batchable(Transform):
    """`_convert` takes a batch, and one picture is a batch of one."""

    takes_batches = True

    def _convert(self, batch: Array) -> Array:
        raise NotImplementedError

    def on_batch(self, batch: Array) -> Array:
        if batch.ndim < 3 or batch.dtype.kind not in "biuf":
            raise self._refuse("a decoded picture", f"{batch.dtype} of shape {batch.shape[1:]}")
        return self._convert(batch)

    def _apply(self, image: Array) -> Array:
        return self.on_batch(image[None])[0]  # type: ignore[no-any-return]


class Rescale(Transform):
    """`image * rescale + shift`, as float32."""

    takes_batches = True

    def __init__(self, rescale: float, shift: float) -> None:
        self.rescale, self.shift = checks.number(self, "rescale", rescale), checks.number(self, "shift", shift)

    def _apply(self, image: Array) -> Array:
        result: Array = np.multiply(image, self.rescale, dtype=np.float32)
        result += self.shift
        return result


class Normalize(_Batchable):
    """`(image - mean) / std` for each channel, as float32."""

    def __init__(self, mean: Sequence[float], std: Sequence[float], is_hwc: bool = True) -> None:
        for name, values in (("mean", mean), ("std", std)):
            checks.instance(self, name, values, list, tuple, np.ndarray)
        checks.require(len(mean) == len(std) > 0, self, "std", f"as long as 'mean', {len(mean)}", std)
        self.mean = np.array([checks.number(self, "mean", value) for value in mean], np.float32)
        self.std = np.array([checks.positive(self, "std", value) for value in std], np.float32)
        self.is_hwc = checks.instance(self, "is_hwc", is_hwc, bool)
        self._table = (np.arange(256, dtype=np.float32)[:, None, None] - self.mean) / self.std

    def _convert(self, batch: Array) -> Array:
        channels = 1 if batch.ndim == 3 else batch.shape[-1 if self.is_hwc else -3]
        if self.mean.size not in (1, channels):
            layout = "[H, W, C]" if self.is_hwc else "[C, H, W]"
            raise self._refuse(
                f"{layout} with {self.mean.size} channels (see 'is_hwc')", f"the shape {batch.shape[1:]}"
            )
        if batch.dtype == np.uint8 and self.is_hwc and batch.size and channels <= 4:
            # NumPy is slow to broadcast along so short an axis, and a table gives the same numbers.
            return cv2.LUT(batch.reshape(len(batch), -1, channels), self._table).reshape(batch.shape)
        shape = (-1,) if self.is_hwc else (-1, 1, 1)
        result: Array = np.subtract(batch, self.mean.reshape(shape), dtype=np.float32)
        result /= self.std.reshape(shape)
        return result


class NormalizePad(Normalize):
    """Normalize, and add a channel of zeros."""

    def __init__(
        self, mean: Sequence[float], std: Sequence[float], dtype: str = "float32", is_hwc: bool = True
    ) -> None:
        super().__init__(mean, std, is_hwc)
        self.dtype = checks.choice(self, "dtype", dtype, ["float32", "float16"])

    def _convert(self, batch: Array) -> Array:
        axis = -1 if self.is_hwc else -3
        result = super()._convert(np.expand_dims(batch, axis) if batch.ndim == 3 else batch)
        return np.concatenate([result, np.zeros_like(result.take([0], axis))], axis, dtype=self.dtype)


class HWC2CHW(_Batchable):
    def _convert(self, batch: Array) -> Array:
        if batch.ndim > 4:
            raise self._refuse("[H, W, C] or [H, W]", f"the shape {batch.shape[1:]}")
        return batch if batch.ndim == 3 else batch.transpose(0, 3, 1, 2).copy()


class ToTensor(HWC2CHW):
    """Pixels [H, W, C] as an array [C, H, W], divided by 255."""

    def __init__(self, output_type: Any = np.float32) -> None:
        self.output_type = numpy_type(output_type)

    def _convert(self, batch: Array) -> Array:
        planes = super()._convert(batch[..., None] if batch.ndim == 3 else batch)
        scaled = np.divide(planes, 255, dtype=np.result_type(np.float32, self.output_type))
        return scaled.astype(self.output_type, copy=False)


class ToType(TypeCast):
    pass


class ToNumpy(Transform):
    def _apply(self, image: Array) -> Array:
        return image


class ToPIL(Transform):
    def __call__(self, *columns: Any) -> Image.Image:
        (image,) = columns
        return image if isinstance(image, Image.Image) else to_pillow(checks.instance(self, "image", image, np.ndarray))


class ConvertColor(PictureTransform):
    def __init__(self, convert_mode: ConvertMode) -> None:
        self.convert_mode = checks.choice(self, "convert_mode", convert_mode, list(ConvertMode))

    def _apply(self, image: Array) -> Array:
        try:
            return cv2.cvtColor(image, self.convert_mode)
        except cv2.error:
            raise self._refuse(f"fit for {self.convert_mode.name}", f"{image.dtype} of shape {image.shape}") from None


class RgbToHsv(Transform):
    """Both are in [0, 1]. It takes one picture or a batch."""

    def __init__(self, is_hwc: bool = False) -> None:
        self._axis = -1 if checks.instance(self, "is_hwc", is_hwc, bool) else -3

    def _convert(self, pixels: Array) -> Array:
        return cv2.cvtColor(pixels, cv2.COLOR_RGB2HSV) / (360, 1, 1)

    def _apply(self, image: Array) -> Array:
        name = type(self).__name__
        checks.require(image.ndim in (3, 4) and image.shape[self._axis] == 3, name, "image", "3 channels", image.shape)
        pixels = np.moveaxis(image, self._axis, -1)
        converted = self._convert(pixels.astype(np.float32).reshape(1, -1, 3)).reshape(pixels.shape)
        return np.moveaxis(converted, -1, self._axis).astype(np.float64, order="C")


class HsvToRgb(RgbToHsv):
    def _convert(self, pixels: Array) -> Array:
        return cv2.cvtColor(pixels * np.array([360, 1, 1], np.float32), cv2.COLOR_HSV2RGB)


class LinearTransformation(Transform):
    """`(image - mean_vector) @ transformation_matrix` on the flattened picture, as in whitening."""

    def __init__(self, transformation_matrix: Array, mean_vector: Array) -> None:
        self.matrix = checks.instance(self, "transformation_matrix", transformation_matrix, np.ndarray)
        self.mean = checks.instance(self, "mean_vector", mean_vector, np.ndarray)
        square = self.mean.shape * 2
        checks.require(
            self.matrix.shape == square, self, "transformation_matrix", f"of shape {square}", self.matrix.shape
        )

    def _apply(self, image: Array) -> Array:
        checks.require(image.size == self.mean.size, self, "image", f"of {self.mean.size} elements", image.shape)
        return ((image.ravel() - self.mean) @ self.matrix).reshape(image.shape)  # type: ignore[no-any-return]
