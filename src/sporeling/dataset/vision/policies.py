"""Augmentation policies, which choose among simple operations of a given strength."""

import enum
import math
from collections.abc import Sequence

from sporeling.dataset import checks
from sporeling.dataset.randomness import rng
from sporeling.dataset.transforms.base import Compose, RandomApply, RandomChoice, Step
from sporeling.dataset.vision import colour
from sporeling.dataset.vision.base import Fill, Inter
from sporeling.dataset.vision.warps import Warp
from sporeling.ir import Array

__all__ = [
    "AutoAugment",
    "AutoAugmentPolicy",
    "RandAugment",
    "RandomSelectSubpolicy",
    "TrivialAugmentWide",
    "UniformAugment",
]

_ENHANCEMENTS = {
    "brightness": colour.brightness,
    "color": colour.saturation,
    "contrast": colour.contrast,
    "sharpness": colour.sharpness,
}
_PLAIN = {"autocontrast": colour.AutoContrast(), "equalize": colour.Equalize(), "invert": colour.Invert()}
_CHOICES = (
    *("identity", "shear_x", "shear_y", "translate_x", "translate_y", "rotate"),
    *(*_ENHANCEMENTS, "posterize", "solarize", "autocontrast", "equalize"),
)

# The policies of Cubuk et al., "AutoAugment" (2019): pairs of operation:probability:strength, the last up to 9.
_POLICIES = {
    "imagenet": """
        posterize:.4:8 rotate:.6:9, solarize:.6:5 autocontrast:.6:0, equalize:.8:0 equalize:.6:0,
        posterize:.6:7 posterize:.6:6, equalize:.4:0 solarize:.2:4, equalize:.4:0 rotate:.8:8,
        solarize:.6:3 equalize:.6:0, posterize:.8:5 equalize:1:0, rotate:.2:3 solarize:.6:8,
        equalize:.6:0 posterize:.4:6, rotate:.8:8 color:.4:0, rotate:.4:9 equalize:.6:0, equalize:0:0 equalize:.8:0,
        invert:.6:0 equalize:1:0, color:.6:4 contrast:1:8, rotate:.8:8 color:1:2, color:.8:8 solarize:.8:7,
        sharpness:.4:7 invert:.6:0, shear_x:.6:5 equalize:1:0, color:.4:0 equalize:.6:0, equalize:.4:0 solarize:.2:4,
        solarize:.6:5 autocontrast:.6:0, invert:.6:0 equalize:1:0, color:.6:4 contrast:1:8,
        equalize:.8:0 equalize:.6:0""",
    "cifar10": """
        invert:.1:0 contrast:.2:6, rotate:.7:2 translate_x:.3:9, sharpness:.8:1 sharpness:.9:3,
        shear_y:.5:8 translate_y:.7:9, autocontrast:.5:0 equalize:.9:0, shear_y:.2:7 posterize:.3:7,
        color:.4:3 brightness:.6:7, sharpness:.3:9 brightness:.7:9, equalize:.6:0 equalize:.5:0,
        contrast:.6:7 sharpness:.6:5, color:.7:7 translate_x:.5:8, equalize:.3:0 autocontrast:.4:0,
        translate_y:.4:3 sharpness:.2:6, brightness:.9:6 color:.2:8, solarize:.5:2 invert:0:0,
        equalize:.2:0 autocontrast:.6:0, equalize:.2:0 equalize:.6:0, color:.9:9 equalize:.6:0,
        autocontrast:.8:0 solarize:.2:8, brightness:.1:3 color:.7:0, solarize:.4:5 autocontrast:.9:0,
        translate_y:.9:9 translate_y:.7:9, autocontrast:.9:0 solarize:.8:3, equalize:.8:0 invert:.1:0,
        translate_y:.7:9 autocontrast:.9:0""",
    "svhn": """
        shear_x:.9:4 invert:.2:0, shear_y:.9:8 invert:.7:0, equalize:.6:0 solarize:.6:6, invert:.9:0 equalize:.6:0,
        equalize:.6:0 rotate:.9:3, shear_x:.9:4 autocontrast:.8:0, shear_y:.9:8 invert:.4:0,
        shear_y:.9:5 solarize:.2:6, invert:.9:0 autocontrast:.8:0, equalize:.6:0 rotate:.9:3,
        shear_x:.9:4 solarize:.3:3, shear_y:.8:8 invert:.7:0, equalize:.9:0 translate_y:.6:6,
        invert:.9:0 equalize:.6:0, contrast:.3:3 rotate:.8:4, invert:.8:0 translate_y:0:2,
        shear_y:.7:6 solarize:.4:8, invert:.6:0 rotate:.8:4, shear_y:.3:7 translate_x:.9:3, shear_x:.1:6 invert:.6:0,
        solarize:.7:2 translate_y:.6:7, shear_y:.8:4 invert:.8:0, shear_x:.7:9 translate_y:.8:3,
        shear_y:.8:5 autocontrast:.7:0, shear_x:.7:2 invert:.1:0""",
}


class AutoAugmentPolicy(enum.StrEnum):
    IMAGENET = "imagenet"
    CIFAR10 = "cifar10"
    SVHN = "svhn"


class _Policy(Warp):
    is_random = True
    _shear, _degrees, _enhancement, _lost_bits = 0.3, 30.0, 0.9, 4  # at full strength

    def _reach(self, size: int) -> float:
        return size * 150 / 331

    def _operate(self, image: Array, name: str, strength: float) -> Array:
        """`strength` is from 0 to 1, and its direction is random."""
        self._require_rgb(image)
        signed, along_x = rng().choice((strength, -strength)), name.endswith("x")
        if name in _ENHANCEMENTS:
            return _ENHANCEMENTS[name](image, 1 + signed * self._enhancement)
        if name.startswith("shear"):
            angle = math.degrees(math.atan(signed * self._shear))
            return self._affine(image, shear=(angle, 0) if along_x else (0, angle))
        if name.startswith("translate"):
            pixels = int(signed * self._reach(image.shape[along_x]))
            return self._affine(image, shift=(pixels, 0) if along_x else (0, pixels))
        if name == "rotate":
            return self._affine(image, signed * self._degrees)
        if name == "posterize":
            return colour.posterize(image, 8 - round(strength * self._lost_bits))
        if name == "solarize":
            return colour.solarize(image, 255 * (1 - strength))
        return _PLAIN[name](image) if name in _PLAIN else image


class AutoAugment(_Policy):
    def __init__(
        self,
        policy: AutoAugmentPolicy = AutoAugmentPolicy.IMAGENET,
        interpolation: Inter = Inter.NEAREST,
        fill_value: Fill = 0,
    ) -> None:
        super().__init__(interpolation, fill_value)
        self._pairs = _POLICIES[checks.choice(self, "policy", policy, list(AutoAugmentPolicy))].split(",")

    def _apply(self, image: Array) -> Array:
        for step in rng().choice(self._pairs).split():
            name, probability, strength = step.split(":")
            if rng().random() < float(probability):
                image = self._operate(image, name, int(strength) / 9)
        return image


class RandAugment(_Policy):
    def __init__(
        self,
        num_ops: int = 2,
        magnitude: int = 9,
        num_magnitude_bins: int = 31,
        interpolation: Inter = Inter.NEAREST,
        fill_value: Fill = 0,
    ) -> None:
        super().__init__(interpolation, fill_value)
        strongest = checks.integer(self, "num_magnitude_bins", num_magnitude_bins, 2) - 1
        self._strength = checks.integer(self, "magnitude", magnitude, 0, strongest) / strongest
        self.num_ops = checks.integer(self, "num_ops", num_ops)

    def _apply(self, image: Array) -> Array:
        for _ in range(self.num_ops):
            image = self._operate(image, rng().choice(_CHOICES), self._strength)
        return image


class TrivialAugmentWide(_Policy):
    _shear, _degrees, _enhancement, _lost_bits = 0.99, 135.0, 0.99, 6

    def __init__(
        self, num_magnitude_bins: int = 31, interpolation: Inter = Inter.NEAREST, fill_value: Fill = 0
    ) -> None:
        super().__init__(interpolation, fill_value)
        self._strongest = checks.integer(self, "num_magnitude_bins", num_magnitude_bins, 2) - 1

    def _reach(self, size: int) -> float:
        return 32

    def _apply(self, image: Array) -> Array:
        return self._operate(image, rng().choice(_CHOICES), rng().randint(0, self._strongest) / self._strongest)


class UniformAugment(Compose):
    """Choose `num_ops` of the transforms, and apply each with probability one half."""

    def __init__(self, transforms: Sequence[Step], num_ops: int = 2) -> None:
        super().__init__(transforms)
        self.num_ops = checks.integer(self, "num_ops", num_ops, 1, len(transforms))

    def _chosen(self) -> Sequence[Step]:
        return [step for step in rng().sample(self.transforms, self.num_ops) if rng().random() < 0.5]


class RandomSelectSubpolicy(RandomChoice):
    """Choose one list of (transform, probability)."""

    def __init__(self, policy: Sequence[Sequence[tuple[Step, float]]]) -> None:
        checks.instance(self, "policy", policy, list)
        super().__init__([Compose([RandomApply([step], prob) for step, prob in steps]) for steps in policy])
