"""Where values live: slots of memory, and strided views of them. A layout is a choice of strides."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from sporeling.ir import Array, DType
from sporeling.runtime.cpu.vector import Index

Order = tuple[int, ...]  # the axes, from the slowest in memory to the fastest


@dataclass(eq=False)
class Slot:
    """Storage. The memory plan gives it a place in the arena, unless it is an argument, a result or a constant."""

    nbytes: int
    data: Array | None = None
    parent: Slot | None = None  # this is a window that a loop moves over the parent


IOTA = Slot(0)  # holds nothing: each element is its own offset


class View(NamedTuple):
    """Strides and the offset count elements."""

    slot: Slot
    dtype: DType
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int = 0

    @staticmethod
    def new(dtype: DType, shape: Iterable[int], order: Order | None = None) -> View:
        shape = tuple(shape)
        strides, stride = [0] * len(shape), 1
        for axis in reversed(range(len(shape)) if order is None else order):
            strides[axis] = stride
            stride *= shape[axis]
        return View(Slot(stride * dtype.itemsize), dtype, shape, tuple(strides))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def order(self) -> Order:
        """Axes that go nowhere (of size one, or broadcast) come first."""
        keys = [
            abs(stride) if size > 1 and stride else math.inf
            for size, stride in zip(self.shape, self.strides, strict=True)
        ]
        return tuple(sorted(range(len(keys)), key=lambda axis: -keys[axis]))

    @property
    def is_broadcast(self) -> bool:
        return any(size > 1 and stride == 0 for size, stride in zip(self.shape, self.strides, strict=True))

    @property
    def is_row_major(self) -> bool:
        return self.size <= 1 or merged(self.axes(range(len(self.shape)))) == [Axis(self.size, (1,))]

    def runs_along(self, axis: int) -> bool:
        return self.shape[axis] == 1 or self.strides[axis] == 1

    def axes(self, which: Iterable[int]) -> list[Axis]:
        return axes_of([self], which)

    def transposed(self, perm: Iterable[int]) -> View:
        perm = tuple(perm)
        return self._replace(shape=tuple(self.shape[k] for k in perm), strides=tuple(self.strides[k] for k in perm))

    def broadcast(self, shape: Sequence[int]) -> View:
        """Aligned at the last axis. Leading axes of size one may also be dropped."""
        own = [0] * len(shape) + [stride * (size != 1) for size, stride in zip(self.shape, self.strides, strict=True)]
        return self._replace(shape=tuple(shape), strides=tuple(own[len(own) - len(shape) :]))

    def sliced(self, spans: Iterable[tuple[int, int, int]]) -> View:
        pairs = list(zip(spans, self.strides, strict=True))
        offset = self.offset + sum(start * stride for (start, _, _), stride in pairs)
        shape, strides = tuple(span[1] for span, _ in pairs), tuple(span[2] * stride for span, stride in pairs)
        return View(self.slot, self.dtype, shape, strides, offset)

    def narrowed(self, axis: int, start: int, count: int, step: int = 1) -> View:
        return self.sliced((start, count, step) if k == axis else (0, n, 1) for k, n in enumerate(self.shape))

    def split(self, axis: int, outer: int, inner: int) -> View:
        """With two axes in place of one."""
        shape, strides = list(self.shape), list(self.strides)
        shape[axis : axis + 1], strides[axis : axis + 1] = (outer, inner), (strides[axis] * inner, strides[axis])
        return self._replace(shape=tuple(shape), strides=tuple(strides))

    def reshaped(self, shape: Sequence[int]) -> View | None:
        """None if no strides can do it."""
        strides = [0] * len(shape)
        for before, after in matching_axes(self.shape, shape) if self.size else ():
            if len(run := merged(self.axes(before))) > 1:
                return None
            stride = run[0].strides[0]
            for axis in reversed(after):
                strides[axis] = stride
                stride *= shape[axis]
        return self._replace(shape=tuple(shape), strides=tuple(strides))


def matching_axes(a: Sequence[int], b: Sequence[int]) -> list[tuple[list[int], list[int]]]:
    """The shortest runs of axes of two shapes of one size that hold the same elements. Ones belong to no run."""
    left, right = ([axis for axis, size in enumerate(shape) if size != 1] for shape in (a, b))
    runs = []
    while left:
        these, those = [left.pop(0)], [right.pop(0)]
        while (m := math.prod(a[k] for k in these)) != (n := math.prod(b[k] for k in those)):
            run, rest = (these, left) if m < n else (those, right)
            run.append(rest.pop(0))
        runs.append((these, those))
    return runs


class Axis(NamedTuple):
    """A loop, and how far each of several views moves in one of its steps."""

    size: int
    strides: tuple[int, ...]


def axes_of(views: Sequence[View], which: Iterable[int]) -> list[Axis]:
    return [Axis(views[0].shape[axis], tuple(view.strides[axis] for view in views)) for axis in which]


def merged(axes: Iterable[Axis]) -> list[Axis]:
    """The fewest loops that visit the same elements in the same order."""
    result: list[Axis] = []
    for axis in axes:
        if axis.size == 1:
            continue
        if result and result[-1].strides == tuple(stride * axis.size for stride in axis.strides):
            axis = Axis(result.pop().size * axis.size, axis.strides)
        result.append(axis)
    return result


def extent(axes: Iterable[Axis]) -> int:
    return math.prod(axis.size for axis in axes)


def unravel(flat: Index, sizes: Sequence[int]) -> list[Index]:
    positions: list[Index] = []
    for size in reversed(sizes[1:]):
        positions.append(flat % size if size > 1 else 0)
        flat = flat // max(size, 1)
    return [flat if sizes[0] > 1 else 0, *reversed(positions)] if sizes else []


def offsets(flat: Index, axes: Sequence[Axis], count: int) -> list[Index]:
    """Where each of `count` views is after `flat` steps through the loops."""
    totals: list[Index] = [0] * count
    for position, axis in zip(unravel(flat, [axis.size for axis in axes]), axes, strict=True):
        totals = advanced(totals, axis, position)
    return totals


def advanced(totals: Sequence[Index], axis: Axis, steps: Index) -> list[Index]:
    moves = {stride: steps * stride if stride else 0 for stride in dict.fromkeys(axis.strides)}
    return [total + moves[stride] for total, stride in zip(totals, axis.strides, strict=True)]


def around(shape: Sequence[int], axis: int) -> tuple[int, int, int]:
    """The size of all before an axis, its own, and that of all after it."""
    return math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])


def pixel_axes(rank: int) -> tuple[int, ...]:
    """Of an image (N, C, *), all but the channels."""
    return (0, *range(2, rank))


def channels_last(rank: int) -> Order:
    return (*pixel_axes(rank), 1)
