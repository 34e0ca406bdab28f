"""Convolutions."""

from __future__ import annotations

from sporeling import primitives as p
from sporeling.composites.neural import support as s
from sporeling.composites.neural.windows import Batch, Padding, in_two_dimensions, padding_for_mode, window_over
from sporeling.ir import Node
from sporeling.ir.dims import same_dim
from sporeling.tensor import Tensor, composite, node_of, tensor_of

__all__ = ["conv1d", "conv2d", "conv3d", "conv3d_transpose", "conv_transpose2d"]


def _filters(name: str, weight: Tensor, rank: int, groups: int) -> Node:
    s.per_axis(name, "group", groups, 1)
    w = node_of(weight)
    if rank == 1 and w.ndim == 4 and w.shape[2] == 1:  # as nn.Conv1d stores them
        w = s.without(w, [2])
    s.check_rank(name, w, rank + 2, what="weight")
    return w


def _biased(name: str, y: Node, bias: Tensor | None) -> Node:
    return y if bias is None else y + p.cast(s.per_channel(name, "bias", bias, y), y.dtype)


@composite
def convolve(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    rank: int,
    stride: s.Sizes = 1,
    padding: Padding = 0,
    dilation: s.Sizes = 1,
    groups: int = 1,
    channels_last: bool = False,
) -> Tensor:
    """Correlate `input` with the filters `weight` along `rank` axes."""
    name = f"Conv{rank}D"
    batch, w = Batch(name, node_of(input), rank, channels_last), _filters(name, weight, rank, groups)
    w = s.moved(w, -1, 1) if channels_last else w
    window = window_over(name, batch.image.shape[2:], w.shape[2:], stride, padding, dilation)
    p.Conv(window, groups).infer(batch.image.type, w.type)  # an error names the shapes that the user gave
    y = in_two_dimensions(lambda window, *operands: p.Conv(window, groups)(*operands), window, batch.image, w)
    return tensor_of(batch.restore(_biased(name, y, bias)))


@composite
def convolve_transposed(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    rank: int,
    stride: s.Sizes = 1,
    padding: Padding = 0,
    output_padding: s.Sizes = 0,
    dilation: s.Sizes = 1,
    groups: int = 1,
    extent: tuple[int, ...] | None = None,
) -> Tensor:
    """The transpose of `convolve`. `extent` gives the spatial sizes of the result in place of `output_padding`."""
    name = f"Conv{rank}DTranspose"
    batch, w = Batch(name, node_of(input), rank), _filters(name, weight, rank, groups)
    x, extra = batch.image, s.per_axis(name, "output_padding", output_padding, rank, least=0)
    if not same_dim(x.shape[1], w.shape[0]):
        shapes = f"the input has shape {x.shape} and the weight {w.shape}"
        raise ValueError(f"For '{name}', the input must have {w.shape[0]} channels, but {shapes}.")
    window = window_over(
        name, extent or s.per_axis(name, "stride", stride, rank), w.shape[2:], stride, padding, dilation
    )
    if extent is None:
        sizes, pairs = [], []
        for n, reach, more, step, (before, after) in zip(x.shape[2:], window.reach, extra, *window[1:3], strict=True):
            span = max(reach, step) if isinstance(padding, str) else reach
            sizes.append((n - 1) * step + span - before - after + more)
            pairs.append((before, max(after - more, 0)))
        extent, window = tuple(sizes), window._replace(padding=tuple(pairs))
    if any(isinstance(n, int) and n < 1 for n in extent):
        raise ValueError(f"For '{name}', the padding {padding} leaves no output for an input of shape {x.shape}.")
    flat = (1, *extent) if rank == 1 else extent
    y = in_two_dimensions(lambda window, *operands: p.ConvTranspose(window, groups, flat)(*operands), window, x, w)
    return tensor_of(batch.restore(_biased(name, y, bias)))


@composite
def conv1d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: s.Sizes = 1,
    pad_mode: str = "valid",
    padding: s.Sizes = 0,
    dilation: s.Sizes = 1,
    groups: int = 1,
) -> Tensor:
    """Correlate `input` (N, C, L) with the filters `weight` (K, C / groups, L)."""
    return convolve(input, weight, bias, 1, stride, padding_for_mode("conv1d", pad_mode, padding, 1), dilation, groups)


@composite
def conv2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: s.Sizes = 1,
    pad_mode: str = "valid",
    padding: s.Sizes = 0,
    dilation: s.Sizes = 1,
    groups: int = 1,
) -> Tensor:
    """Correlate `input` (N, C, H, W) with the filters `weight` (K, C / groups, H, W)."""
    return convolve(input, weight, bias, 2, stride, padding_for_mode("conv2d", pad_mode, padding, 2), dilation, groups)


@composite
def conv3d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: s.Sizes = 1,
    pad_mode: str = "valid",
    padding: s.Sizes = 0,
    dilation: s.Sizes = 1,
    groups: int = 1,
) -> Tensor:
    """Correlate `input` (N, C, D, H, W) with the filters `weight` (K, C / groups, D, H, W)."""
    return convolve(input, weight, bias, 3, stride, padding_for_mode("conv3d", pad_mode, padding, 3), dilation, groups)


def conv_transpose2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: s.Sizes = 1,
    padding: s.Sizes = 0,
    output_padding: s.Sizes = 0,
    groups: int = 1,
    dilation: s.Sizes = 1,
) -> Tensor:
    """The transpose of `conv2d`, with the filters `weight` (C, K / groups, H, W)."""
    return convolve_transposed(input, weight, bias, 2, stride, padding, output_padding, dilation, groups)


def conv3d_transpose(
    inputs: Tensor,
    weight: Tensor,
    pad_mode: str = "valid",
    padding: s.Sizes = 0,
    stride: s.Sizes = 1,
    dilation: s.Sizes = 1,
    group: int = 1,
    output_padding: s.Sizes = 0,
) -> Tensor:
    """The transpose of `conv3d`."""
    amounts = padding_for_mode("conv3d_transpose", pad_mode, padding, 3)
    return convolve_transposed(inputs, weight, None, 3, stride, amounts, output_padding, dilation, group)
