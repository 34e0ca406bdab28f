"""The matmul core: one tile of a product, summed in registers. Every contraction runs on it.

A is read an element at a time, through any strides, so an image's windows need no copy. B is read a few vectors at a
time, so its rows must be contiguous.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from sporeling.ir import DType
from sporeling.runtime.cpu.target import host
from sporeling.runtime.cpu.vector import Code, Index, Pointer, Value, Variable, pieces
from sporeling.runtime.cpu.views import Axis, advanced, extent, merged

_UNROLLED_DEPTH = 8


class Tile(NamedTuple):
    rows: int
    columns: int


def are_evenly_spaced(rows: Sequence[Axis], count: int) -> bool:
    """Whether every tile's rows are one stride apart, so that one address serves them all."""
    return len(rows) <= 1 or rows[-1].size % count == 0


def choose_tile(rows: Sequence[Axis], columns: int, dtype: DType) -> Tile:
    """The tile with the fewest cycles, on a core that starts two loads and two four-cycle products in each."""
    lanes, rows = host().lanes(dtype), merged(rows)
    # More rows than a cache set has ways would evict each other, and too few registers hold uneven ones' addresses.
    apart = abs(rows[-1].strides[0]) * dtype.itemsize if rows else 0
    most_rows = 6 if apart % 1024 == 0 else 8

    def cycles(tile: Tile) -> float:
        def step(width: int) -> float:
            vectors = -(-width // lanes)
            busiest = max(tile.rows * vectors / 2, (tile.rows + vectors + 1) / 2, 4.5)
            return busiest + 0.2 * vectors + 0.03 * tile.rows if width else 0

        across = columns // tile.columns * step(tile.columns) + step(columns % tile.columns)
        return -(-extent(rows) // tile.rows) * across * (1 if are_evenly_spaced(rows, tile.rows) else 1.02)

    tiles = [
        Tile(count, vectors * lanes)
        for vectors in range(1, min(4, -(-columns // lanes)) + 1)
        for count in range(1, min(extent(rows), (host().registers - vectors - 1) // vectors, 14) + 1)
        if count <= most_rows or (vectors == 1 and (count <= 8 or (apart <= 256 and are_evenly_spaced(rows, count))))
    ]
    return min(tiles, key=cycles)


class Depth(NamedTuple):
    """The loops of a sum, with their strides in A and in B. The first runs for `length` steps, whatever its size."""

    axes: Sequence[Axis]
    length: Index

    @staticmethod
    def simple(length: Index, in_a: int, in_b: int) -> Depth:
        return Depth([Axis(0, (in_a, in_b))], length)

    def terms(self, code: Code, start: Sequence[Index] = (0, 0)) -> Iterator[Sequence[Index]]:
        (axis, *inner), length = self
        is_short = not inner and isinstance(length, int) and length <= _UNROLLED_DEPTH
        for position in range(length) if is_short and isinstance(length, int) else code.range(0, length):
            here = advanced(start, axis, position)
            yield from Depth(inner, inner[0].size).terms(code, here) if inner else [here]


def multiply_tile(
    a: Sequence[Pointer],
    b: Pointer,
    depth: Depth,
    sums: Sequence[Pointer],
    columns: int,
    resume: Value | bool = False,
    each_term: Callable[[], None] = lambda: None,
) -> None:
    """Write the rows `a` times `columns` columns of `b` to the rows `sums`. With `resume`, add to what is there."""
    code, vectors = b.code, pieces(columns, host().lanes(b.dtype))
    places = [[row + start for start, _ in vectors] for row in sums]
    totals = [[Variable(code.constant(0, b.dtype, lanes)) for _, lanes in vectors] for _ in sums]
    cells = [cell for row in zip(totals, places, strict=True) for cell in zip(*row, vectors, strict=True)]
    if resume is not False:
        with code.when(resume):
            for total, place, (_, lanes) in cells:
                total.value = place.load(lanes)
    for in_a, in_b in depth.terms(code):
        factors = [(b + in_b + start).load(lanes) for start, lanes in vectors]
        for row, row_totals in zip(a, totals, strict=True):
            element = (row + in_a).load()
            for total, factor in zip(row_totals, factors, strict=True):
                total.value = element.fma(factor, total.value)
        each_term()
    for total, place, _ in cells:
        place.store(total.value)


def rows_from(first: Pointer, stride: int, count: int) -> list[Pointer]:
    return [first + k * stride for k in range(count)]


def even_share(count: int, most: int) -> int:
    """The size of the fewest equal parts, of at most `most`, that cover `count`."""
    return -(-count // -(-count // most))
