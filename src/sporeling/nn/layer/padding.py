"""Padding layers. All but Pad take one amount, or a pair for each axis from the last backwards."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

from sporeling.composites.arguments import one_of, require
from sporeling.composites.padding import mirror_pad, pad, padded
from sporeling.nn.configured import Configured
from sporeling.tensor import Tensor

__all__ = [
    "ConstantPad1d", "ConstantPad2d", "ConstantPad3d", "Pad", "ReflectionPad1d", "ReflectionPad2d", "ReflectionPad3d",
    "ReplicationPad1d", "ReplicationPad2d", "ReplicationPad3d", "ZeroPad1d", "ZeroPad2d", "ZeroPad3d",
]  # fmt: skip


class Pad(Configured):
    """Pads by (before, after) for every axis: with zeros, or by mirroring in the modes "REFLECT" and "SYMMETRIC"."""

    paddings: Sequence[Sequence[int]]
    mode: str = "CONSTANT"

    def _build_layer(self) -> None:
        one_of("Pad", "mode", self.mode, ("CONSTANT", "REFLECT", "SYMMETRIC"))
        fits = isinstance(self.paddings, tuple) and all(len(pair) == 2 for pair in self.paddings)
        require("Pad", fits, "'paddings' must be a tuple of pairs", self.paddings, TypeError)

    def construct(self, x: Tensor) -> Tensor:
        return padded(x, self.paddings) if self.mode == "CONSTANT" else mirror_pad(x, self.paddings, self.mode)


class _Pad(Configured):
    padding: Any

    _rank: ClassVar[int]
    _mode: ClassVar[str] = "constant"

    def _build_layer(self) -> None:
        amounts = (self.padding,) * 2 * self._rank if isinstance(self.padding, int) else self.padding
        require(
            self.cls_name, isinstance(amounts, tuple | list), "'padding' must be an int or a tuple", amounts, TypeError
        )
        fits = len(amounts) % 2 == 0 and len(amounts) <= 2 * self._rank
        require(self.cls_name, fits, f"'padding' needs a pair for each of at most {self._rank} axes", amounts)
        self.padding = tuple(amounts)

    def construct(self, x: Tensor) -> Tensor:
        return pad(x, self.padding, self._mode, vars(self).get("value"))


class _ConstantPad(_Pad):
    value: float


class ZeroPad1d(_Pad):
    """Pads the last axis with zeros."""

    _rank = 1


class ZeroPad2d(_Pad):
    """Pads the last two axes with zeros."""

    _rank = 2


class ZeroPad3d(_Pad):
    """Pads the last three axes with zeros."""

    _rank = 3


class ConstantPad1d(_ConstantPad):
    """Pads the last axis with `value`."""

    _rank = 1


class ConstantPad2d(_ConstantPad):
    """Pads the last two axes with `value`."""

    _rank = 2


class ConstantPad3d(_ConstantPad):
    """Pads the last three axes with `value`."""

    _rank = 3


class ReflectionPad1d(_Pad):
    """Pads the last axis by mirroring, without repeating the edge."""

    _rank, _mode = 1, "reflect"


class ReflectionPad2d(_Pad):
    """Pads the last two axes by mirroring, without repeating the edge."""

    _rank, _mode = 2, "reflect"


class ReflectionPad3d(_Pad):
    """Pads the last three axes by mirroring, without repeating the edge."""

    _rank, _mode = 3, "reflect"


class ReplicationPad1d(_Pad):
    """Pads the last axis by repeating the edge."""

    _rank, _mode = 1, "replicate"


class ReplicationPad2d(_Pad):
    """Pads the last two axes by repeating the edge."""

    _rank, _mode = 2, "replicate"


class ReplicationPad3d(_Pad):
    """Pads the last three axes by repeating the edge."""

    _rank, _mode = 3, "replicate"
