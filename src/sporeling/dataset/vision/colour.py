"""Changes of brightness, colour and detail. Integer pixels run from 0 to 255, and float ones from 0 to 1."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import cv2
import numpy as np
from PIL import Image, ImageOps

from sporeling.dataset import checks
from sporeling.dataset.randomness import rng
from sporeling.dataset.vision.base import Picture, PictureTransform, Sometimes, like, opencv, to_pillow
from sporeling.ir import Array

__all__ = [
    "AdjustBrightness",
    "AdjustContrast",
    "AdjustGamma",
    "AdjustHue",
    "AdjustSaturation",
    "AdjustSharpness",
    "AutoContrast",
    "Equalize",
    "GaussianBlur",
    "Grayscale",
    "Invert",
    "Posterize",
    "RandomAdjustSharpness",
    "RandomAutoContrast",
    "RandomColor",
    "RandomColorAdjust",
    "RandomEqualize",
    "RandomGrayscale",
    "RandomInvert",
    "RandomLighting",
    "RandomPosterize",
    "RandomSharpness",
    "RandomSolarize",
    "Solarize",
]

Span = float | Sequence[float]
_SMOOTHING = np.array([[1, 1, 1], [1, 5, 1], [1, 1, 1]]) / 13
# The principal components of ImageNet's colours, as columns, each times its eigenvalue for levels up to 255.
_LIGHTING = np.array([[-0.5675, 0.7192, 0.4009], [-0.5808, -0.0045, -0.8140], [-0.5836, -0.6948, 0.4203]])
_LIGHTING *= (55.46, 4.794, 1.148)


def _white(image: Array) -> float:
    return 1.0 if image.dtype.kind == "f" else 255


def _blend(image: Array, base: Array, factor: float) -> Array:
    """`base` at a factor of 0, `image` at 1, and beyond it after that."""
    if image.dtype == np.uint8:
        return opencv(cv2.addWeighted, image, factor, base, 1 - factor, 0)
    return like(image * factor + base * (1 - factor), image)


def _grey(image: Array) -> Array:
    """In the same shape."""
    if image.shape[2:] != (3,):
        return image
    if image.dtype == np.uint8:
        return cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
    return like(image @ np.array([[0.299], [0.587], [0.114]]), image).repeat(3, 2)


def brightness(image: Array, factor: float) -> Array:
    return _blend(image, np.zeros_like(image), factor)


def contrast(image: Array, factor: float) -> Array:
    return _blend(image, np.full(image.shape, like(np.array(_grey(image).mean()), image)), factor)


def saturation(image: Array, factor: float) -> Array:
    return _blend(image, _grey(image), factor)


def sharpness(image: Array, factor: float) -> Array:
    smooth = image.copy()
    smooth[1:-1, 1:-1] = opencv(cv2.filter2D, image, -1, _SMOOTHING)[1:-1, 1:-1]
    return _blend(image, smooth, factor)


def hue(image: Array, turns: float) -> Array:
    if image.shape[2:] != (3,) or not turns:
        return image
    hsv = cv2.cvtColor(image.astype(np.float32), cv2.COLOR_RGB2HSV)
    hsv[..., 0] = (hsv[..., 0] + 360 * turns) % 360
    return like(cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB), image)


def posterize(image: Array, bits: int) -> Array:
    return _bytes("Posterize", image) & np.uint8(256 - (256 >> bits))


def solarize(image: Array, least: float, most: float = 255) -> Array:
    return np.where((least <= image) & (image <= most), 255 - image, image)


def _bytes(name: str, image: Array) -> Array:
    if image.dtype != np.uint8:
        raise RuntimeError(f"For '{name}', the picture must be uint8, but got {image.dtype}.")
    return image


class _Adjustment(PictureTransform):
    _adjust: ClassVar[Callable[[Array, float], Array]]
    _span: tuple[float, float]

    def _fix(self, name: str, factor: float, low: float = 0, high: float = np.inf) -> None:
        self._span = (checks.number(self, name, factor, low, high),) * 2

    def _apply(self, image: Array) -> Array:
        least, most = self._span
        return type(self)._adjust(image, least if least == most else rng().uniform(least, most))


class AdjustBrightness(_Adjustment):
    _adjust = brightness

    def __init__(self, brightness_factor: float) -> None:
        self._fix("brightness_factor", brightness_factor)


class AdjustContrast(_Adjustment):
    _adjust = contrast

    def __init__(self, contrast_factor: float) -> None:
        self._fix("contrast_factor", contrast_factor)


class AdjustSaturation(_Adjustment):
    _adjust = saturation

    def __init__(self, saturation_factor: float) -> None:
        self._fix("saturation_factor", saturation_factor)


class AdjustHue(_Adjustment):
    _adjust = hue

    def __init__(self, hue_factor: float) -> None:
        self._fix("hue_factor", hue_factor, -0.5, 0.5)


class AdjustSharpness(_Adjustment):
    _adjust = sharpness

    def __init__(self, sharpness_factor: float) -> None:
        self._fix("sharpness_factor", sharpness_factor)


class RandomAdjustSharpness(Sometimes, AdjustSharpness):
    def __init__(self, degree: float, prob: float = 0.5) -> None:
        super().__init__(prob)
        self._fix("degree", degree)


class RandomColor(_Adjustment):
    _adjust, is_random = saturation, True

    def __init__(self, degrees: Sequence[float] = (0.1, 1.9)) -> None:
        self._span = checks.interval(self, "degrees", degrees, 0)


class RandomSharpness(RandomColor):
    _adjust = sharpness


class RandomColorAdjust(PictureTransform):
    """Each argument is the (min, max) of a factor, or how far it may be from the one that changes nothing."""

    is_random = True
    _ADJUSTMENTS = (brightness, contrast, saturation, hue)

    def __init__(
        self, brightness: Span = (1, 1), contrast: Span = (1, 1), saturation: Span = (1, 1), hue: Span = (0, 0)
    ) -> None:
        self._steps = []
        for adjust, span in zip(self._ADJUSTMENTS, (brightness, contrast, saturation, hue), strict=True):
            neutral, low, high = (0, -0.5, 0.5) if adjust.__name__ == "hue" else (1, 0, np.inf)
            if not isinstance(span, tuple | list):
                reach = checks.number(self, adjust.__name__, span, 0, high)
                span = (max(low, neutral - reach), neutral + reach)
            if (span := checks.interval(self, adjust.__name__, span, low, high)) != (neutral, neutral):
                self._steps.append((adjust, span))

    def _apply(self, image: Array) -> Array:
        for adjust, span in rng().sample(self._steps, len(self._steps)):
            image = adjust(image, rng().uniform(*span))
        return image


class AdjustGamma(PictureTransform):
    def __init__(self, gamma: float, gain: float = 1) -> None:
        self.gamma, self.gain = checks.number(self, "gamma", gamma, 0), checks.number(self, "gain", gain)

    def _apply(self, image: Array) -> Array:
        return like((self.gain * (image / _white(image)) ** self.gamma).clip(0, 1) * _white(image), image)


class AutoContrast(PictureTransform):
    """Stretch each channel to the full range, leaving out `cutoff` percent at each end and the levels `ignore`."""

    def __init__(self, cutoff: float = 0.0, ignore: int | Sequence[int] | None = None) -> None:
        checks.require(checks.number(self, "cutoff", cutoff, 0) < 50, self, "cutoff", "below 50", cutoff)
        levels = ignore if isinstance(ignore, Sequence) else () if ignore is None else (ignore,)
        self.cutoff, self.ignore = cutoff, [checks.integer(self, "ignore", level, 0, 255) for level in levels]

    def _apply(self, image: Array) -> Array:
        stretched = ImageOps.autocontrast(to_pillow(_bytes("AutoContrast", image)), self.cutoff, self.ignore)
        return np.array(stretched).reshape(image.shape)


class RandomAutoContrast(Sometimes, AutoContrast):
    def __init__(self, cutoff: float = 0.0, ignore: int | Sequence[int] | None = None, prob: float = 0.5) -> None:
        Sometimes.__init__(self, prob)
        AutoContrast.__init__(self, cutoff, ignore)


class Equalize(PictureTransform):
    takes_pillow = True

    def _apply(self, picture: Picture) -> Picture:
        if isinstance(picture, Image.Image):
            return ImageOps.equalize(picture)
        return cv2.merge([cv2.equalizeHist(plane) for plane in cv2.split(_bytes("Equalize", picture))]).reshape(
            picture.shape
        )


class RandomEqualize(Sometimes, Equalize):
    pass


class Invert(PictureTransform):
    def _apply(self, image: Array) -> Array:
        return _white(image) - image


class RandomInvert(Sometimes, Invert):
    pass


class Posterize(PictureTransform):
    def __init__(self, bits: int) -> None:
        self.bits = checks.integer(self, "bits", bits, 0, 8)

    def _apply(self, image: Array) -> Array:
        return posterize(image, self.bits)


class RandomPosterize(PictureTransform):
    is_random = True

    def __init__(self, bits: int | Sequence[int] = (8, 8)) -> None:
        self.bits = checks.pair(self, "bits", bits)
        checks.interval(self, "bits", self.bits, 1, 8)

    def _apply(self, image: Array) -> Array:
        return posterize(image, rng().randint(*self.bits))


class Solarize(PictureTransform):
    """Invert the levels in (min, max), or from one threshold up."""

    def __init__(self, threshold: Span) -> None:
        span = threshold if isinstance(threshold, tuple | list) else (threshold, 255)
        self.threshold = checks.interval(self, "threshold", span, 0, 255)

    def _apply(self, image: Array) -> Array:
        return solarize(image, *self.threshold)


class RandomSolarize(Solarize):
    is_random = True

    def __init__(self, threshold: Sequence[int] = (0, 255)) -> None:
        super().__init__(checks.instance(self, "threshold", threshold, tuple, list))

    def _apply(self, image: Array) -> Array:
        least, most = sorted(rng().randint(*map(int, self.threshold)) for _ in range(2))
        return solarize(image, least, 255 if least == most else most)


class Grayscale(PictureTransform):
    def __init__(self, num_output_channels: int = 1) -> None:
        self.channels = checks.choice(self, "num_output_channels", num_output_channels, [1, 3])

    def _apply(self, image: Array) -> Array:
        return _grey(np.atleast_3d(image)[..., :3])[..., :1].repeat(self.channels, 2)


class RandomGrayscale(Sometimes):
    def __init__(self, prob: float = 0.1) -> None:
        super().__init__(prob)

    def _apply(self, image: Array) -> Array:
        return _grey(image)


class GaussianBlur(PictureTransform):
    """Both arguments are (along x, along y), or one number. By default `sigma` follows from the size."""

    def __init__(self, kernel_size: int | Sequence[int], sigma: Span | None = None) -> None:
        self.kernel_size = checks.pair(self, "kernel_size", kernel_size)
        checks.require(all(size % 2 for size in self.kernel_size), self, "kernel_size", "odd", kernel_size)
        sigmas: Sequence[Any] = sigma if isinstance(sigma, tuple | list) else [sigma or 0] * 2
        checks.require(len(sigmas) == 2, self, "sigma", "one number or two", sigma)
        pairs = zip(sigmas, self.kernel_size, strict=True)
        self.sigma = [checks.number(self, "sigma", given, 0) or 0.15 * size + 0.35 for given, size in pairs]

    def _apply(self, image: Array) -> Array:
        return opencv(cv2.GaussianBlur, image, self.kernel_size, sigmaX=self.sigma[0], sigmaY=self.sigma[1])


class RandomLighting(PictureTransform):
    """AlexNet's noise along the principal components of colour."""

    is_random = True

    def __init__(self, alpha: float = 0.05) -> None:
        self.alpha = checks.number(self, "alpha", alpha, 0)

    def _apply(self, image: Array) -> Array:
        self._require_rgb(image)
        return like(image + _LIGHTING @ [rng().gauss(0, self.alpha) for _ in range(3)], image)
