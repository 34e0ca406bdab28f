"""Transforms for arrays of any kind."""

import enum
import operator as operators
from collections.abc import Sequence
from typing import Any

import numpy as np

from sporeling.dataset import checks
from sporeling.dataset.transforms.base import Transform
from sporeling.dataset.values import numpy_type
from sporeling.ir import Array, dtypes

__all__ = ["Concatenate", "Duplicate", "Fill", "Mask", "OneHot", "PadEnd", "Relational", "Slice", "TypeCast", "Unique"]


class Relational(enum.IntEnum):
    EQ, NE, GT, GE, LT, LE = range(6)


def _filled(shape: Sequence[int], filling: Any, like: Array) -> Array:
    """An array of `like`'s type, but wide enough for a longer string."""
    is_text = like.dtype.kind in "SU"
    if filling is None:
        return np.zeros(shape, like.dtype)
    if isinstance(filling, str | bytes) != is_text:
        raise RuntimeError(f"An array of {like.dtype} cannot be filled with {filling!r}.")
    return np.full(shape, filling, np.result_type(like, np.array(filling)) if is_text else like.dtype)


def pad_end(array: Array, shape: Sequence[int], filling: Any) -> Array:
    """`array` padded, or cut, to `shape`."""
    padded, kept = _filled(shape, filling, array), tuple(map(slice, map(min, shape, array.shape)))
    padded[kept] = array[kept]
    return padded


class TypeCast(Transform):
    takes_batches = True

    def __init__(self, data_type: Any) -> None:
        self.data_type = numpy_type(data_type)

    def _apply(self, array: Array) -> Array:
        return array.astype(self.data_type)


class OneHot(Transform):
    def __init__(self, num_classes: int, smoothing_rate: float = 0.0) -> None:
        self.num_classes = checks.integer(self, "num_classes", num_classes, 1)
        self.smoothing_rate = checks.number(self, "smoothing_rate", smoothing_rate, 0, 1)

    def _apply(self, labels: Array) -> Array:
        if labels.dtype.kind not in "iu" or ((labels < 0) | (labels >= self.num_classes)).any():
            raise self._refuse(f"integers in [0, {self.num_classes})", f"{labels!r:.80}")
        hot = labels.squeeze()[..., None] == np.arange(self.num_classes)
        if not self.smoothing_rate:
            return hot.astype(labels.dtype)  # type: ignore[no-any-return]
        return hot * (1 - self.smoothing_rate) + self.smoothing_rate / self.num_classes  # type: ignore[no-any-return]


class Fill(Transform):
    def __init__(self, fill_value: Any) -> None:
        self.fill_value = checks.instance(self, "fill_value", fill_value, str, bytes, bool, int, float)

    def _apply(self, array: Array) -> Array:
        return _filled(array.shape, self.fill_value, array)


class PadEnd(Transform):
    """Pad or cut to `pad_shape`, in which None keeps a dimension as it is."""

    def __init__(self, pad_shape: Sequence[int | None], pad_value: Any = None) -> None:
        checks.instance(self, "pad_shape", pad_shape, list, tuple)
        self.pad_shape = [None if size is None else checks.integer(self, "pad_shape", size, 1) for size in pad_shape]
        self.pad_value = pad_value

    def _apply(self, array: Array) -> Array:
        if not array.ndim:
            return array
        if array.ndim != len(self.pad_shape):
            raise self._refuse(f"of rank {len(self.pad_shape)}", f"the shape {array.shape}")
        return pad_end(
            array, [new or old for new, old in zip(self.pad_shape, array.shape, strict=True)], self.pad_value
        )


class Slice(Transform):
    """Each argument selects along one axis, which is kept: an int, a list of them, a slice, or None or ... for all."""

    def __init__(self, *slices: Any) -> None:
        kinds = (int, list, slice, type(None), type(...))
        self.slices = [checks.instance(self, "slices", chosen, *kinds) for chosen in slices]

    def _apply(self, array: Array) -> Array:
        try:
            for axis, chosen in enumerate(self.slices):
                if chosen is not None and chosen is not ...:
                    array = array[(slice(None),) * axis + ([chosen] if isinstance(chosen, int) else chosen,)]
        except IndexError as error:
            raise RuntimeError(f"For 'Slice', {error}.") from None
        return array


class Mask(Transform):
    takes_batches = True

    def __init__(self, operator: Relational, constant: Any, dtype: Any = dtypes.bool_) -> None:
        self._compare = getattr(operators, checks.choice(self, "operator", operator, list(Relational)).name.lower())
        self.constant = checks.instance(self, "constant", constant, str, bytes, bool, int, float)
        self.dtype = numpy_type(dtype)

    def _apply(self, array: Array) -> Array:
        return np.asarray(self._compare(array, _filled((), self.constant, array)), self.dtype)


class Concatenate(Transform):
    """Join one-dimensional columns into one."""

    def __init__(self, axis: int = 0, prepend: Array | None = None, append: Array | None = None) -> None:
        checks.choice(self, "axis", checks.instance(self, "axis", axis, int), [0, -1])
        for name, end in (("prepend", prepend), ("append", append)):
            checks.require(
                end is None or checks.instance(self, name, end, np.ndarray).ndim == 1, self, name, "1-d", end
            )
        self.prepend, self.append = prepend, append

    def _apply(self, *arrays: Array) -> Array:
        parts = [part for part in (self.prepend, *arrays, self.append) if part is not None]
        if any(part.ndim != 1 or part.dtype.type is not parts[0].dtype.type for part in parts):
            raise self._refuse("1-d arrays of one type", [f"{part.dtype}{list(part.shape)}" for part in parts])
        return np.concatenate(parts)


class Duplicate(Transform):
    def _apply(self, array: Array) -> tuple[Array, Array]:
        return array, array.copy()


class Unique(Transform):
    """The distinct values in order of appearance, each element's index among them, and their counts."""

    def _apply(self, array: Array) -> tuple[Array, Array, Array]:
        values, first, inverse, counts = np.unique(array, return_index=True, return_inverse=True, return_counts=True)
        order = np.argsort(first)
        return values[order], np.argsort(order)[inverse.ravel()].astype(np.int32), counts[order].astype(np.int32)
