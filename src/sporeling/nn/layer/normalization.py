"""Normalisation layers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

from sporeling import ops
from sporeling.common.initializer import Init
from sporeling.composites.arguments import one_of, require
from sporeling.composites.neural import normalization as n
from sporeling.composites.neural.support import check_rank
from sporeling.ir import DType, dtypes
from sporeling.nn.configured import Configured, Count, Fraction, NotNegative
from sporeling.nn.layer.basic import new_parameter
from sporeling.tensor import Tensor

__all__ = [
    "LRN", "BatchNorm1d", "BatchNorm2d", "BatchNorm3d", "GroupNorm", "InstanceNorm1d", "InstanceNorm2d",
    "InstanceNorm3d", "LayerNorm", "SyncBatchNorm",
]  # fmt: skip


class _Norm(Configured):
    _casts_parameters = False

    def _add_affine(self: Any, shape: Sequence[int], is_learned: bool) -> None:
        self.gamma = new_parameter("gamma", self.gamma_init, shape, self.dtype, requires_grad=is_learned)
        self.beta = new_parameter("beta", self.beta_init, shape, self.dtype, requires_grad=is_learned)

    def _add_statistics(self: Any, mean: Init, variance: Init) -> None:
        self.moving_mean = new_parameter("mean", mean, (self.num_features,), self.dtype, requires_grad=False)
        self.moving_variance = new_parameter(
            "variance", variance, (self.num_features,), self.dtype, requires_grad=False
        )


class _BatchSettings(_Norm):
    num_features: Count
    eps: NotNegative = 1e-5
    momentum: Fraction = 0.9
    affine: bool = True
    gamma_init: Init = "ones"
    beta_init: Init = "zeros"
    moving_mean_init: Init = "zeros"
    moving_var_init: Init = "ones"
    use_batch_statistics: bool | None = None


class _BatchNorm(_BatchSettings):
    _ranks: ClassVar[tuple[int, ...]] = (2, 3, 4, 5)

    def _build_layer(self) -> None:
        one_of(self.cls_name, "use_batch_statistics", self.use_batch_statistics, (None, True, False))
        self.format = one_of(self.cls_name, "data_format", vars(self).get("data_format", "NCHW"), ("NCHW", "NHWC"))
        self.momentum = 1 - self.momentum  # as MindSpore stores it: the share of the batch's statistics
        self.bn_train, self.bn_infer = (  # for subclasses
            ops.BatchNorm(is_training, self.eps, self.momentum, self.format) for is_training in (True, False)
        )
        self._add_statistics(self.moving_mean_init, self.moving_var_init)
        self._add_affine((self.num_features,), self.affine)

    def construct(self: Any, x: Tensor) -> Tensor:
        check_rank(self.cls_name, x, *self._ranks)
        running, axis = (self.moving_mean, self.moving_variance), 1 if self.format == "NCHW" else -1
        if self.training if self.use_batch_statistics is None else self.use_batch_statistics:
            return n.normalize_and_track(x, self.gamma, self.beta, running, self.momentum, self.eps, axis)
        return n.normalize_by_running(x, self.gamma, self.beta, *running, self.eps, axis)

    def extend_repr(self) -> str:
        return f"num_features={self.num_features}, eps={self.eps}, momentum={1 - self.momentum:.6g}"


class BatchNorm1d(_BatchNorm):
    """Normalises each channel of (N, C) or (N, C, L): by the batch's statistics in training, else by moving ones."""

    data_format: str = "NCHW"
    dtype: DType = dtypes.float32
    _ranks = (2, 3)


class BatchNorm2d(_BatchNorm):
    """Normalises each channel of (N, C, H, W): by the batch's statistics in training, else by moving ones."""

    data_format: str = "NCHW"
    dtype: DType = dtypes.float32
    _ranks = (4,)


class BatchNorm3d(_BatchSettings):
    """BatchNorm2d for (N, C, D, H, W). Its parameters are in the child `bn2d`, as MindSpore's checkpoints have them."""

    dtype: DType = dtypes.float32

    def _build_layer(self) -> None:
        self.bn2d = BatchNorm2d(**self._layer_settings())

    def construct(self, x: Tensor) -> Tensor:
        check_rank("BatchNorm3d", x, 5)
        return self.bn2d(x.reshape(*x.shape[:2], x.shape[2] * x.shape[3], x.shape[4])).reshape(x.shape)  # type: ignore[no-any-return]


class SyncBatchNorm(_BatchNorm):
    """Batch normalisation with statistics over all devices. There is one device, so they are the batch's own."""

    process_groups: Sequence[Sequence[int]] | None = None
    dtype: DType = dtypes.float32

    def _build_layer(self) -> None:
        groups = self.process_groups
        require("SyncBatchNorm", not groups or list(map(list, groups)) == [[0]], "there is only the device 0", groups)
        super()._build_layer()


class _InstanceNorm(_Norm):
    num_features: Count
    eps: NotNegative = 1e-5
    momentum: Fraction = 0.1
    affine: bool = True
    gamma_init: Init = "ones"
    beta_init: Init = "zeros"
    dtype: DType = dtypes.float32

    _rank: ClassVar[int]

    def _build_layer(self) -> None:
        self._add_statistics("zeros", "ones")
        self._add_affine((self.num_features,), self.affine)

    def construct(self: Any, x: Tensor) -> Tensor:
        check_rank(self.cls_name, x, self._rank)
        running = (self.moving_mean, self.moving_variance) if self.training else ()
        return n.normalize_and_track(x, self.gamma, self.beta, running, self.momentum, self.eps, 1, True)


class InstanceNorm1d(_InstanceNorm):
    """Normalises each channel of each sample of (N, C, L) by its own statistics."""

    _rank = 3


class InstanceNorm2d(_InstanceNorm):
    """Normalises each channel of each sample of (N, C, H, W) by its own statistics."""

    _rank = 4


class InstanceNorm3d(_InstanceNorm):
    """Normalises each channel of each sample of (N, C, D, H, W) by its own statistics."""

    _rank = 5


class LayerNorm(_Norm):
    """Normalises over the axes from `begin_norm_axis` on. `gamma` and `beta` span those from `begin_params_axis`."""

    normalized_shape: Sequence[int]
    begin_norm_axis: int = -1
    begin_params_axis: int = -1
    gamma_init: Init = "ones"
    beta_init: Init = "zeros"
    epsilon: NotNegative = 1e-7
    dtype: DType = dtypes.float32

    def _build_layer(self) -> None:
        shape = self.normalized_shape
        require(
            "LayerNorm", isinstance(shape, tuple | list), "'normalized_shape' must be a tuple or list", shape, TypeError
        )
        self._add_affine(shape, True)
        self.layer_norm = ops.LayerNorm(self.begin_norm_axis, self.begin_params_axis, self.epsilon)  # for subclasses

    def construct(self: Any, input_x: Tensor) -> Tensor:
        return n.normalize_from(
            input_x, self.gamma, self.beta, self.begin_norm_axis, self.begin_params_axis, self.epsilon
        )


class GroupNorm(_Norm):
    """Normalises each of `num_groups` groups of channels, in each sample."""

    num_groups: Count
    num_channels: Count
    eps: NotNegative = 1e-5
    affine: bool = True
    gamma_init: Init = "ones"
    beta_init: Init = "zeros"
    dtype: DType = dtypes.float32

    def _build_layer(self) -> None:
        groups, channels = self.num_groups, self.num_channels
        require("GroupNorm", channels % groups == 0, f"{groups} groups must divide 'num_channels'", channels)
        self._add_affine((channels,), self.affine)

    def construct(self: Any, x: Tensor) -> Tensor:
        return n.group_norm(x, self.num_groups, self.gamma, self.beta, self.eps)


class LRN(Configured):
    """Divides by a power of the summed squares of the channels within `depth_radius`."""

    depth_radius: int = 5
    bias: float = 1.0
    alpha: float = 1.0
    beta: float = 0.5
    norm_region: str = "ACROSS_CHANNELS"

    def construct(self, input_x: Tensor) -> Tensor:
        return n.lrn(input_x, **self._layer_settings())
