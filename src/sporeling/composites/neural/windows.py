"""From the ways in which the API describes a sliding window to the one that the primitives take."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

from sporeling import primitives as p
from sporeling.composites.arguments import one_of
from sporeling.composites.neural import support as s
from sporeling.ir import Node, Shape

Pairs = tuple[tuple[int, int], ...]
Padding = str | int | Sequence[int] | Pairs  # "same", "valid", or amounts


def padding_pairs(name: str, padding: Padding, rank: int) -> Pairs:
    """(before, after) for each axis, from one amount for all sides, one for each axis, or one for each side."""
    if isinstance(padding, tuple | list) and padding and isinstance(padding[0], tuple):
        return tuple(padding)
    if isinstance(padding, tuple | list) and len(padding) == 2 * rank:
        sides = s.per_axis(name, "padding", padding, 2 * rank, least=0)  # type: ignore[arg-type]
        return tuple(zip(sides[::2], sides[1::2], strict=True))
    return tuple((n, n) for n in s.per_axis(name, "padding", padding, rank, least=0))  # type: ignore[arg-type]


def padding_for_mode(name: str, pad_mode: str, padding: s.Sizes, rank: int) -> Padding:
    """MindSpore's `pad_mode` and `padding` as one value."""
    mode = pad_mode.lower() if isinstance(pad_mode, str) else pad_mode
    one_of(name, "pad_mode", mode, ("same", "valid", "pad"))
    pairs = padding_pairs(name, padding, rank)
    if mode != "pad" and any(map(any, pairs)):
        raise ValueError(f"For '{name}', 'padding' needs pad_mode='pad', but got {padding} with {pad_mode!r}.")
    return pairs if mode == "pad" else mode


def window_over(
    name: str, extent: Shape, size: s.Sizes, stride: s.Sizes, padding: Padding, dilation: s.Sizes = 1
) -> p.Window:
    """The window over an image with the spatial sizes `extent`."""
    rank = len(extent)
    window = p.Window(
        s.per_axis(name, "kernel_size", size, rank),
        s.per_axis(name, "stride", stride, rank),
        padding_pairs(name, 0 if isinstance(padding, str) else padding, rank),
        s.per_axis(name, "dilation", dilation, rank),
    )
    if isinstance(padding, str):
        one_of(name, "padding", padding, ("same", "valid"))
    if padding != "same":
        return window
    # Enough for ceil(n / stride) positions. An odd amount puts the extra element after.
    totals = [
        max(reach - 1 - (0 if step == 1 else (int(n) - 1) % step), 0)
        for n, reach, step in zip(extent, window.reach, window.stride, strict=True)
    ]
    return window._replace(padding=tuple((total // 2, total - total // 2) for total in totals))


def in_two_dimensions(apply: Callable[..., Node], window: p.Window, *images: Node) -> Node:
    """`apply(window, *images)`, with 1-D images as rows, so that back ends and exporters need no 1-D case."""
    if len(window.size) != 1:
        return apply(window, *images)
    flat = p.Window((1, *window.size), (1, *window.stride), ((0, 0), *window.padding), (1, *window.dilation))
    return s.without(apply(flat, *(p.reshape(x, (*x.shape[:2], 1, x.shape[2])) for x in images)), [2])


class Batch:
    """An image as (N, C, *), whether it came so, without N, or with C last; `restore` undoes that for a result."""

    def __init__(self, name: str, x: Node, rank: int, channels_last: bool = False) -> None:
        s.check_rank(name, x, rank + 2, rank + 1)
        self._steps: list[Callable[[Node], Node]] = []
        if x.ndim == rank + 1:
            x = p.reshape(x, (1, *x.shape))
            self._steps.append(lambda y: s.without(y, [0]))
        if channels_last:
            x = s.moved(x, -1, 1)
            self._steps.append(lambda y: s.moved(y, 1, -1))
        self.image = x

    def restore(self, y: Node) -> Node:
        return functools.reduce(lambda y, step: step(y), reversed(self._steps), y)
