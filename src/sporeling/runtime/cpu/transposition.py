"""Copies between layouts whose fastest axes differ, by blocks that are transposed in registers."""

from __future__ import annotations

from collections.abc import Callable

from sporeling.runtime.cpu.kernel import Launch
from sporeling.runtime.cpu.vector import Value
from sporeling.runtime.cpu.views import Axis, View, axes_of, extent, merged, offsets, unravel

_BLOCK = 8
_BAND = 32  # rows of the source that are read side by side


def _lengthen(run: list[Axis], axes: list[Axis], side: int, enough: int) -> list[Axis]:
    """Move axes into `run` (slowest first) while they continue it contiguously on one side."""
    while extent(run) < enough and (axis := next((x for x in axes if x.strides[side] == extent(run)), None)):
        axes.remove(axis)
        run.insert(0, axis)
    return run


def transposing_copy(source: View, target: View) -> Callable[[Launch], None] | None:
    """The kernel, or None if a plain loop does as well."""
    axes = merged(axes_of([source, target], target.order))
    if source.size < 512 or source.dtype.itemsize != 4 or axes[-1].strides[0] in (0, 1):
        return None
    written = _lengthen([], axes, 1, 2)
    read = _lengthen([], axes, 0, _BAND)
    if not written or not read:
        return None
    _lengthen(written, axes, 1, _BLOCK)

    def emit(code: Launch) -> None:
        length, height = extent(read), extent(written)
        bands, parts = max(1, height // _BAND), max(1, length // 256)
        for unit in code.parallel(extent(axes) * bands * parts):
            outer, band, part = unravel(unit, [extent(axes), bands, parts])
            start, end = (
                code.pointer(view) + k for view, k in zip((source, target), offsets(outer, axes, 2), strict=True)
            )
            for x, columns in code.tiles(length, _BLOCK, part, parts):
                ends = [end + offsets(x + k, read, 2)[1] for k in range(columns)]
                for y, rows in code.tiles(height, _BLOCK, band, bands):
                    block = [(start + x + offsets(y + k, written, 2)[0]).load(columns) for k in range(rows)]
                    for pointer, column in zip(ends, _transposed(block), strict=True):
                        (pointer + y).store(column)

    return emit


def _transposed(rows: list[Value]) -> list[Value]:
    """The columns. The three rounds are the shuffles that x86 has single instructions for."""
    v = [row.resized(_BLOCK) for row in rows]
    v += [v[0]] * (_BLOCK - len(v))
    v = [v[k].shuffle([j + x for x in (0, 8, 1, 9, 4, 12, 5, 13)], v[k + 1]) for k in (0, 2, 4, 6) for j in (0, 2)]
    v = [v[k].shuffle([j + x for x in (0, 1, 8, 9, 4, 5, 12, 13)], v[k + 2]) for k in (0, 1, 4, 5) for j in (0, 2)]
    v = [v[k].shuffle([j + x for x in (0, 1, 2, 3, 8, 9, 10, 11)], v[k + 4]) for j in (0, 4) for k in range(4)]
    return [column.resized(len(rows)) for column in v[: rows[0].lanes]]
