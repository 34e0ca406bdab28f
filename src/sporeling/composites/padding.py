"""Padding, and moving blocks between the spatial axes and the batch or the channels."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from sporeling import primitives as p
from sporeling.composites import shapes
from sporeling.composites.arguments import as_tuple, integer, one_of, require, tensor_argument
from sporeling.composites.creation import full
from sporeling.ir import Shape
from sporeling.tensor import Operand, Tensor, build, composite

__all__ = ["batch_to_space_nd", "mirror_pad", "pad", "padding", "space_to_batch_nd"]

Widths = Sequence[Sequence[int]]  # before and after, for each axis
_MODES = {"replicate": "edge", "circular": "wrap"}


@composite
def padded(x: Tensor, widths: Widths, mode: str = "constant", value: Operand = 0) -> Tensor:
    """Pad by NumPy's "constant", "edge", "wrap", "reflect" or "symmetric". Negative widths cut."""
    one_of("pad", "mode", mode, ("constant", "edge", "wrap", "reflect", "symmetric"))
    pairs = [[integer("pad", "padding", n) for n in pair] for pair in widths]
    fits = len(pairs) == tensor_argument("pad", x).ndim and all(len(pair) == 2 for pair in pairs)
    require("pad", fits, f"each axis of shape {x.shape} needs two widths", widths)
    for axis, pair in enumerate(pairs):
        low, high = (-n if isinstance(n, int) and n < 0 else 0 for n in pair)
        x = shapes.narrow(x, axis, low, x.shape[axis] - low - high) if low or high else x
        pair[:] = pair[0] + low, pair[1] + high
    if mode == "constant":
        base = full([low + n + high for (low, high), n in zip(pairs, x.shape, strict=True)], value, dtype=x.dtype)
        return build(p.UpdateSlice(tuple((low, n, 1) for (low, _), n in zip(pairs, x.shape, strict=True))), base, x)
    for axis, (low, high) in enumerate(pairs):
        x = _extended(x, axis, low, high, mode) if low or high else x
    return x


def _extended(x: Tensor, axis: int, low: int, high: int, mode: str) -> Tensor:
    size = x.shape[axis]
    require("pad", size != 0, "an empty axis cannot be extended", x.shape)
    if mode == "edge" or size == 1:
        ends = [shapes.repeat_elements(x.narrow(axis, k, 1), n, axis) for k, n in ((0, low), (size - 1, high))]
        return shapes.concat([ends[0], x, ends[1]], axis)
    skip = int(mode == "reflect")
    period = x if mode == "wrap" else shapes.concat([x, x.narrow(axis, skip, size - 2 * skip).flip(axis)], axis)
    length = period.shape[axis]
    before = [period.narrow(axis, length - low % length, low % length), *[period] * (low // length)]
    after = [*[period] * ((size + high) // length), period.narrow(axis, 0, (size + high) % length)]
    return shapes.concat([part for part in before + after if part.shape[axis]], axis)


@composite
def pad(input_x: Tensor, padding: Sequence[int], mode: str = "constant", value: Operand | None = None) -> Tensor:
    """Pad by pairs of widths, from the last axis backwards: "constant", "reflect", "replicate" or "circular"."""
    one_of("pad", "mode", mode, ("constant", "reflect", *_MODES))
    widths, ndim = as_tuple(padding), tensor_argument("pad", input_x).ndim
    require("pad", len(widths) % 2 == 0 and len(widths) <= 2 * ndim, f"at most {ndim} pairs are needed", padding)
    require(
        "pad",
        mode == "constant" or value is None or (not isinstance(value, Tensor) and value == 0),
        "only the mode 'constant' takes a value",
        mode,
    )
    pairs = [widths[k : k + 2] or (0, 0) for k in range(0, 2 * ndim, 2)]
    return padded(input_x, pairs[::-1], _MODES.get(mode, mode), 0 if value is None else value)


@composite
def mirror_pad(input_x: Tensor, paddings: Widths, mode: str) -> Tensor:
    """Pad each axis with its mirror image, without ("REFLECT") or with ("SYMMETRIC") the edge."""
    return padded(input_x, paddings, one_of("mirror_pad", "mode", mode, ("REFLECT", "SYMMETRIC")).lower())


def padding(x: Tensor, pad_dim_size: int = 8) -> Tensor:
    """Extend the last axis with zeros to that size."""
    return pad(x, (0, pad_dim_size - x.shape[-1]))


def _blocks(block: Any, widths: Widths) -> tuple[int, ...]:
    return (block,) * len(widths) if isinstance(block, int) else tuple(block)


@composite
def space_to_batch_nd(input_x: Tensor, block_size: int | Sequence[int], paddings: Widths) -> Tensor:
    """Pad the last axes, and make a batch entry of each position within a block."""
    blocks = _blocks(block_size, paddings)
    kept = input_x.ndim - len(blocks)
    x = padded(input_x, [(0, 0)] * kept + list(paddings))
    counts = [n // block for n, block in zip(x.shape[kept:], blocks, strict=True)]
    x = x.reshape(*x.shape[:kept], *(n for pair in zip(counts, blocks, strict=True) for n in pair))
    x = shapes.movedim(x, range(kept + 1, x.ndim, 2), range(len(blocks)))
    return x.reshape(-1, *input_x.shape[1:kept], *counts)


@composite
def batch_to_space_nd(input_x: Tensor, block_shape: int | Sequence[int], crops: Widths) -> Tensor:
    """The inverse of `space_to_batch_nd`."""
    blocks = _blocks(block_shape, crops)
    kept = input_x.ndim - len(blocks)
    x = input_x.reshape(*blocks, input_x.shape[0] // math.prod(blocks), *input_x.shape[1:])
    x = shapes.movedim(x, range(len(blocks)), range(kept + 1, x.ndim, 2))
    x = x.reshape(*x.shape[:kept], *(n * block for n, block in zip(input_x.shape[kept:], blocks, strict=True)))
    return padded(x, [(0, 0)] * kept + [(-low, -high) for low, high in crops])


def _image_shape(caller: str, x: Tensor) -> Shape:
    require(caller, tensor_argument(caller, x).ndim == 4, "the shape must be (N, C, H, W)", x.shape)
    return x.shape


@composite
def depth_to_space(x: Tensor, block: int) -> Tensor:
    n, c, h, w = _image_shape("DepthToSpace", x)
    blocks = x.reshape(n, block, block, c // block**2, h, w).permute(0, 3, 4, 1, 5, 2)
    return blocks.reshape(n, c // block**2, h * block, w * block)


@composite
def space_to_depth(x: Tensor, block: int) -> Tensor:
    n, c, h, w = _image_shape("SpaceToDepth", x)
    blocks = x.reshape(n, c, h // block, block, w // block, block).permute(0, 3, 5, 1, 2, 4)
    return blocks.reshape(n, c * block**2, h // block, w // block)
