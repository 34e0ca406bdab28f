"""Normalisation layers' arithmetic."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

from sporeling import primitives as p
from sporeling.composites.arguments import axis_index, one_of, reduced_axes
from sporeling.composites.neural import support as s
from sporeling.ir import Node, dtypes
from sporeling.tensor import Operand, Tensor, composite, node_of, tensor_of
from sporeling.tensor.promotion import as_node

__all__ = ["batch_norm", "group_norm", "layer_norm", "lrn", "rms_norm"]


def _affine(name: str, x: Node, weight: Tensor | None, bias: Tensor | None, axis: int = 1) -> tuple[Node, Node]:
    return (
        x.like(1) if weight is None else s.per_channel(name, "weight", weight, x, axis),
        x.like(0) if bias is None else s.per_channel(name, "bias", bias, x, axis),
    )


def _blend(running: Tensor, fresh: Node, share: Operand) -> Tensor:
    old, weight = s.operand(running, fresh), as_node(share, fresh.dtype)
    new = old * (1 - weight) + p.reshape(p.StopGradient()(fresh), running.shape) * weight
    return tensor_of(p.cast(new, running.dtype))


@composite
def normalize_by_batch(
    input: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    running: Sequence[Tensor],
    share: Operand,
    eps: float,
    axis: int = 1,
    per_instance: bool = False,
) -> tuple[Tensor, ...]:
    """`input` normalised by its own statistics, and the `running` mean and variance moved towards them by `share`."""
    name = "InstanceNorm" if per_instance else "BatchNorm"
    x = s.floating(name, input)
    axis = axis_index(name, axis, x.ndim)
    axes = tuple(k for k in range(per_instance, x.ndim) if k != axis)
    y = tensor_of(p.Normalize(axes, eps)(x, *_affine(name, x, weight, bias, axis)))
    if not running:
        return (y,)
    for statistic in running:
        s.per_channel(name, "running statistic", statistic, x, axis)
    mean, variance = p.moments(s.wide(x), axes)
    count = p.dim_value(math.prod(x.shape[k] for k in axes), mean.dtype)
    fresh = [mean, variance * (count / s.at_least(count - 1, 1))]
    fresh = [p.mean(statistic, (0,)) for statistic in fresh] if per_instance else fresh
    return y, *(_blend(old, new, share) for old, new in zip(running, fresh, strict=True))


@composite
def normalize_by_running(
    input: Tensor, weight: Tensor | None, bias: Tensor | None, mean: Tensor, variance: Tensor, eps: float, axis: int = 1
) -> Tensor:
    """`input` normalised by given statistics: one scale and one shift for each channel."""
    x = s.wide(s.floating("BatchNorm", input))
    axis = axis_index("BatchNorm", axis, x.ndim)
    statistics = [s.per_channel("BatchNorm", "running statistic", y, x, axis) for y in (mean, variance)]
    centre, spread, gain, offset = (
        p.cast(y, x.dtype) for y in (*statistics, *_affine("BatchNorm", x, weight, bias, axis))
    )
    scale = gain / s.sqrt(spread + eps)
    return tensor_of(p.cast(x * scale + (offset - centre * scale), input.dtype))


def normalize_and_track(
    input: Tensor, weight: Tensor | None, bias: Tensor | None, running: Sequence[Tensor], *options: Operand
) -> Tensor:
    """`normalize_by_batch`, which updates the running statistics in place."""
    y, *statistics = normalize_by_batch(input, weight, bias, running, *options)  # type: ignore[arg-type]
    for old, new in zip(running, statistics, strict=True):
        old._assign(new)
    return y


def batch_norm(
    input_x: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None,
    bias: Tensor | None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Normalise each channel. In training the batch's statistics are used, and the running ones move by `momentum`."""
    if running_mean is None or running_var is None:
        if not training:
            raise ValueError("For 'batch_norm', inference needs 'running_mean' and 'running_var', but got None.")
        return normalize_and_track(input_x, weight, bias, (), momentum, eps)
    if training:
        return normalize_and_track(input_x, weight, bias, (running_mean, running_var), momentum, eps)
    return normalize_by_running(input_x, weight, bias, running_mean, running_var, eps)


@composite
def normalize_from(
    input: Tensor, weight: Tensor | None, bias: Tensor | None, first: int, first_affine: int, eps: float
) -> Tensor:
    """Normalise over the axes from `first` on. `weight` and `bias` span those from `first_affine` on."""
    x = s.floating("LayerNorm", input)
    first, first_affine = (axis_index("LayerNorm", axis, x.ndim) for axis in (first, first_affine))
    for values in (weight, bias):
        if values is not None:
            s.check_shape(
                "LayerNorm", f"gamma and beta for an input of shape {x.shape}", values, x.shape[first_affine:]
            )
    gain, offset = x.like(1) if weight is None else node_of(weight), x.like(0) if bias is None else node_of(bias)
    return tensor_of(p.Normalize(tuple(range(first, x.ndim)), eps)(x, gain, offset))


@composite
def layer_norm(
    input: Tensor,
    normalized_shape: s.Sizes,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Normalise over the last axes, which have the sizes `normalized_shape`."""
    shape = tuple(normalized_shape) if isinstance(normalized_shape, Sequence) else (normalized_shape,)
    s.check_shape("LayerNorm", "input", input, (*input.shape[: -len(shape)], *shape))
    return normalize_from(input, weight, bias, -len(shape), -len(shape), eps)


@composite
def group_norm(
    input: Tensor, num_groups: int, weight: Tensor | None = None, bias: Tensor | None = None, eps: float = 1e-5
) -> Tensor:
    """Normalise each of `num_groups` groups of channels, in each sample."""
    x = s.floating("GroupNorm", input)
    if x.ndim < 2 or num_groups < 1 or x.shape[1] % num_groups:
        raise ValueError(f"For 'GroupNorm', {num_groups} groups must divide axis 1, but the shape is {x.shape}.")
    groups = (num_groups, x.shape[1] // num_groups)
    gain, offset = (p.reshape(y, (*groups, 1)) if y.shape else y for y in _affine("GroupNorm", x, weight, bias))
    grouped = p.reshape(x, (x.shape[0], *groups, math.prod(x.shape[2:])))
    return tensor_of(p.reshape(p.Normalize((2, 3), eps)(grouped, gain, offset), x.shape))


@composite
def rms_norm(x: Tensor, gamma: Tensor, epsilon: float = 1e-6) -> tuple[Tensor, Tensor]:
    """`x * gamma` over the root mean square along the axes that `gamma` spans, and the reciprocal of that root."""
    values = s.wide(s.floating("RmsNorm", x))
    s.check_shape("RmsNorm", "gamma", gamma, x.shape[x.ndim - gamma.ndim :])
    scale = 1 / s.sqrt(p.mean(values * values, tuple(range(x.ndim - gamma.ndim, x.ndim))) + epsilon)
    return tensor_of(p.cast(values * scale * s.operand(gamma, values), x.dtype)), tensor_of(scale)


@composite
def normalize(input: Tensor, order: float = 2.0, axis: s.Sizes = 1, eps: float = 1e-12) -> Tensor:
    """`input` over its norm along `axis`, or over `eps` where that is more."""
    x = s.wide(s.floating("normalize", input))
    return tensor_of(
        p.cast(x / s.at_least(s.norm(x, order, reduced_axes("normalize", axis, x.ndim)), eps), input.dtype)
    )


@composite
def lrn(
    x: Tensor,
    depth_radius: int = 5,
    bias: float = 1.0,
    alpha: float = 1.0,
    beta: float = 0.5,
    norm_region: str = "ACROSS_CHANNELS",
) -> Tensor:
    """`x / (bias + alpha * S) ** beta`, where S sums the squares over the channels within `depth_radius`."""
    one_of("LRN", "norm_region", norm_region, ("ACROSS_CHANNELS",))
    values = s.wide(s.floating("LRN", x))
    s.check_rank("LRN", values, 4)
    edge = p.zeros(values.type.with_shape((x.shape[0], depth_radius, *x.shape[2:])))
    squares = p.Concat(1)(edge, values * values, edge)
    sums = functools.reduce(p.Add(), (p.narrow(squares, 1, k, x.shape[1]) for k in range(2 * depth_radius + 1)))
    return tensor_of(p.cast(values * s.power(sums * alpha + bias, -beta), x.dtype))


def _joint_norm(parts: Sequence[Tensor], order: float) -> Node:
    dtype = dtypes.float64 if any(part.dtype is dtypes.float64 for part in parts) else dtypes.float32
    flat = [p.reshape(p.cast(node_of(part), dtype), (part.size,)) for part in parts]
    return p.reshape(s.norm(p.Concat(0)(*(s.norm(x, order, (0,)) for x in flat)), order, (0,)), ())


@composite
def clip_jointly(
    parts: Sequence[Tensor], limit: Operand, order: float, slack: float = 0.0
) -> tuple[tuple[Tensor, ...], Tensor]:
    """The parts, scaled alike so that their joint norm is at most `limit`, and that norm as it was."""
    joint = _joint_norm(parts, order)
    scale = s.at_most(p.reshape(as_node(limit, joint.dtype), ()) / (joint + slack), 1)
    scaled = (p.cast(s.operand(part, scale) * scale, part.dtype) for part in parts)
    return tuple(map(tensor_of, scaled)), tensor_of(joint)


@composite
def clip_along(input: Tensor, limit: Operand, axis: s.Sizes | None) -> Tensor:
    """`input`, scaled so that its 2-norm along `axis` (or over all) is at most `limit`."""
    x = s.wide(s.floating("ClipByNorm", input))
    axes, most = reduced_axes("ClipByNorm", axis, x.ndim), as_node(limit, x.dtype)
    return tensor_of(p.cast(x * (most / s.at_least(s.norm(x, 2, axes), most)), input.dtype))
