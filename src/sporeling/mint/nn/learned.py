"""Layers with parameters."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, ClassVar

from sporeling import ops
from sporeling.common.initializer import Normal
from sporeling.composites.arguments import as_tuple, one_of, require
from sporeling.composites.neural import normalization
from sporeling.composites.neural.convolution import convolve, convolve_transposed
from sporeling.composites.neural.support import Sizes, check_rank, per_axis
from sporeling.composites.neural.windows import window_over
from sporeling.ir import DType, dtypes
from sporeling.mint.nn import functional as f
from sporeling.nn.configured import Configured, Count, NotNegative
from sporeling.nn.layer.basic import new_parameter
from sporeling.nn.layer.embedding import new_table
from sporeling.tensor import Parameter, Tensor

__all__ = [
    "BatchNorm1d", "BatchNorm2d", "BatchNorm3d", "Conv1d", "Conv2d", "Conv3d", "ConvTranspose2d", "Embedding",
    "GroupNorm", "LayerNorm", "PReLU", "SyncBatchNorm",
]  # fmt: skip


class _Filters(Configured):
    in_channels: Count
    out_channels: Count
    kernel_size: Any
    stride: Any = 1
    padding: Any = 0

    _rank: ClassVar[int]

    def _add_filters(self: Any, outer: int, inner: int) -> None:
        name, groups = self.cls_name, self.groups
        require(
            name,
            not (outer % groups or inner % groups),
            f"{groups} groups must divide both channel counts",
            (inner, outer),
        )
        for key in ("kernel_size", "stride", "dilation"):
            setattr(self, key, per_axis(name, key, getattr(self, key), self._rank))
        shape, has_bias = (outer, inner // groups, *self.kernel_size), self.bias
        self.weight, self.bias = new_parameter("weight", None, shape, self.dtype, math.prod(shape[1:])), None
        if has_bias:
            self.bias = new_parameter("bias", None, (self.out_channels,), self.dtype, math.prod(shape[1:]))


class _Conv(_Filters):
    dilation: Any = 1
    groups: Count = 1
    bias: Any = True
    padding_mode: str = "zeros"
    dtype: DType | None = None

    def _build_layer(self) -> None:
        one_of(self.cls_name, "padding_mode", self.padding_mode, ("zeros", "reflect", "replicate", "circular"))
        self._add_filters(self.out_channels, self.in_channels)

    def construct(self: Any, input: Tensor) -> Tensor:
        padding = self.padding
        if self.padding_mode != "zeros":
            window = window_over(
                self.cls_name, input.shape[-self._rank :], self.kernel_size, self.stride, padding, self.dilation
            )
            input, padding = f.pad(input, [n for pair in window.padding[::-1] for n in pair], self.padding_mode), 0
        return convolve(input, self.weight, self.bias, self._rank, self.stride, padding, self.dilation, self.groups)


class Conv1d(_Conv):
    """Correlates (N, C, L) with learned filters."""

    _rank = 1


class Conv2d(_Conv):
    """Correlates (N, C, H, W) with learned filters."""

    _rank = 2


class Conv3d(_Conv):
    """Correlates (N, C, D, H, W) with learned filters."""

    _rank = 3


class ConvTranspose2d(_Filters):
    """The transpose of Conv2d, which makes images larger by `stride`."""

    output_padding: Sizes = 0
    groups: Count = 1
    bias: Any = True
    dilation: Any = 1
    padding_mode: str = "zeros"
    dtype: DType | None = None
    _rank = 2

    def _build_layer(self) -> None:
        one_of(self.cls_name, "padding_mode", self.padding_mode, ("zeros",))
        self._add_filters(self.in_channels, self.out_channels)

    def construct(self: Any, input: Tensor, output_size: Sequence[int] | None = None) -> Tensor:
        window = (self.stride, self.padding, self.output_padding, self.dilation)
        extent = None if output_size is None else tuple(output_size[-2:])
        return convolve_transposed(input, self.weight, self.bias, 2, *window, self.groups, extent)


class _Norm(Configured):
    _casts_parameters = False

    def _add_affine(self: Any, shape: Sequence[int], has_weight: bool, has_bias: bool) -> None:
        self.weight = new_parameter("weight", "ones", shape, self.dtype) if has_weight else None
        self.bias = new_parameter("bias", "zeros", shape, self.dtype) if has_bias else None


class _BatchNorm(_Norm):
    num_features: Count
    eps: NotNegative = 1e-5
    momentum: float | None = 0.1
    affine: bool = True
    track_running_stats: bool = True

    _ranks: ClassVar[tuple[int, ...]] = (2, 3, 4, 5)

    def _build_layer(self: Any) -> None:
        shape = (self.num_features,)
        self._add_affine(shape, self.affine, self.affine)
        self.running_mean = self.running_var = self.num_batches_tracked = None
        if self.track_running_stats:
            self.running_mean = new_parameter("running_mean", "zeros", shape, self.dtype, requires_grad=False)
            self.running_var = new_parameter("running_var", "ones", shape, self.dtype, requires_grad=False)
            self.num_batches_tracked = new_parameter("num_batches_tracked", 0, (), dtypes.int64, requires_grad=False)

    def construct(self: Any, input: Tensor) -> Tensor:
        check_rank(self.cls_name, input, *self._ranks)
        share: Any = self.momentum or 0
        if self.training and self.track_running_stats:
            ops.assign_add(self.num_batches_tracked, 1)
            share = 1 / self.num_batches_tracked if self.momentum is None else share
        by_batch = self.training or not self.track_running_stats
        return normalization.batch_norm(
            input, self.running_mean, self.running_var, self.weight, self.bias, by_batch, share, self.eps
        )


class BatchNorm1d(_BatchNorm):
    """Normalises each channel of (N, C) or (N, C, L). `momentum` is the batch's share in the running statistics."""

    dtype: DType | None = None
    _ranks = (2, 3)


class BatchNorm2d(BatchNorm1d):
    """Normalises each channel of (N, C, H, W). `momentum` is the batch's share in the running statistics."""

    _ranks = (4,)  # type: ignore[assignment]


class BatchNorm3d(BatchNorm1d):
    """Normalises each channel of (N, C, D, H, W). `momentum` is the batch's share in the running statistics."""

    _ranks = (5,)  # type: ignore[assignment]


class SyncBatchNorm(_BatchNorm):
    """Batch normalisation with statistics over all devices. There is one device, so they are the batch's own."""

    process_group: str | None = None
    dtype: DType | None = None


class LayerNorm(_Norm):
    """Normalises over the last axes, which have the sizes `normalized_shape`."""

    normalized_shape: Any
    eps: NotNegative = 1e-5
    elementwise_affine: bool = True
    bias: Any = True
    dtype: DType | None = None

    def _build_layer(self) -> None:
        self.normalized_shape = as_tuple(self.normalized_shape)
        self._add_affine(self.normalized_shape, self.elementwise_affine, self.elementwise_affine and self.bias)

    def construct(self: Any, input: Tensor) -> Tensor:
        return f.layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)


class GroupNorm(_Norm):
    """Normalises each of `num_groups` groups of channels, in each sample."""

    num_groups: Count
    num_channels: Count
    eps: NotNegative = 1e-5
    affine: bool = True
    dtype: DType | None = None

    def _build_layer(self) -> None:
        groups, channels = self.num_groups, self.num_channels
        require("GroupNorm", channels % groups == 0, f"{groups} groups must divide 'num_channels'", channels)
        self._add_affine((channels,), self.affine, self.affine)

    def construct(self: Any, input: Tensor) -> Tensor:
        return f.group_norm(input, self.num_groups, self.weight, self.bias, self.eps)


class PReLU(Configured):
    """Multiplies negative values by a learned slope: one, or one for each channel."""

    num_parameters: Count = 1
    init: float = 0.25
    dtype: DType | None = None

    def _build_layer(self) -> None:
        self.weight = new_parameter("weight", self.init, (self.num_parameters,), self.dtype)

    def construct(self, input: Tensor) -> Tensor:
        return f.prelu(input, self.weight)


class Embedding(Configured):
    """Maps ids to the rows of a learned table. The row `padding_idx` starts as zeros and gets no gradient."""

    num_embeddings: Count
    embedding_dim: Count
    padding_idx: int | None = None
    max_norm: float | None = None
    norm_type: float = 2.0
    scale_grad_by_freq: bool = False
    sparse: bool = False
    _weight: Tensor | None = None
    _freeze: bool = False
    dtype: DType | None = None

    def _build_layer(self) -> None:
        require("Embedding", not self.sparse, "gradients are dense, so 'sparse' must be False", self.sparse)
        given, self._weight = self._weight, None
        init, zeroed = (Normal(1), self.padding_idx) if given is None else (given, None)
        table = new_table(
            "Embedding", init, (self.num_embeddings, self.embedding_dim), self.dtype or dtypes.float32, zeroed
        )
        self.weight = Parameter(table, "weight", not self._freeze)

    def construct(self, input: Tensor) -> Tensor:
        return f.embedding(input, self.weight, self.padding_idx, self.max_norm, self.norm_type, self.scale_grad_by_freq)
