"""Loss scales: scalers for a training loop of one's own, and managers for `Model`."""

from __future__ import annotations

import abc
from collections.abc import Sequence
from typing import Any

from sporeling import nn, ops
from sporeling.composites.arguments import require
from sporeling.composites.neural import scaling
from sporeling.nn.configured import check
from sporeling.tensor import Parameter, Tensor
from sporeling.transforms.trees import tensors_in, with_tensors

__all__ = [
    "DynamicLossScaleManager", "DynamicLossScaler", "FixedLossScaleManager", "LossScaleManager", "LossScaler",
    "StaticLossScaler", "all_finite",
]  # fmt: skip


def all_finite(inputs: Sequence[Tensor]) -> Tensor:
    """Whether no tensor holds an infinity or a NaN."""
    return scaling.all_finite(tensors_in(inputs))


def _check_scale(owner: object, scale: float) -> None:
    check(type(owner).__name__, "float", scale=scale)
    require(type(owner).__name__, scale >= 1, "the scale must be at least 1", scale)


class LossScaler(abc.ABC):
    """Scales a loss, unscales its gradients, and adjusts the scale to whether those were finite."""

    @abc.abstractmethod
    def scale(self, inputs: Any) -> Any: ...

    @abc.abstractmethod
    def unscale(self, inputs: Any) -> Any: ...

    @abc.abstractmethod
    def adjust(self, grads_finite: Tensor) -> Any: ...


class StaticLossScaler(LossScaler):
    """A scale that stays."""

    def __init__(self, scale_value: float) -> None:
        _check_scale(self, scale_value)
        self.scale_value = Parameter(float(scale_value), "scale_value")

    def scale(self, inputs: Any) -> Any:
        """A tensor, or each of several, times the scale."""
        return with_tensors(inputs, iter(scaling.rescaled(tensors_in(inputs), self.scale_value, False)))

    def unscale(self, inputs: Any) -> Any:
        """A tensor, or each of several, over the scale."""
        return with_tensors(inputs, iter(scaling.rescaled(tensors_in(inputs), self.scale_value, True)))

    def adjust(self, grads_finite: Tensor) -> bool:
        """Returns whether the scale may have changed."""
        return False


class DynamicLossScaler(StaticLossScaler):
    """Divides the scale by `scale_factor` on an overflow, and multiplies it after `scale_window` steps with none."""

    def __init__(self, scale_value: float, scale_factor: int, scale_window: int) -> None:
        super().__init__(scale_value)
        check("DynamicLossScaler", "Positive", scale_factor=scale_factor)
        check("DynamicLossScaler", "Count", scale_window=scale_window)
        self.scale_factor, self.scale_window, self.counter = scale_factor, scale_window, Parameter(0, "counter")

    def adjust(self, grads_finite: Tensor) -> bool:
        finite, count = Tensor(grads_finite), (self.counter + 1) % self.scale_window
        self.scale_value._assign(scaling.adjusted(self.scale_value, finite == 0, count == 0, self.scale_factor))
        ops.assign(self.counter, count * finite)
        return True


class LossScaleManager:
    """Tells `Model` how to scale the loss."""

    def get_loss_scale(self) -> float:
        """The present scale."""
        raise NotImplementedError

    def update_loss_scale(self, overflow: bool) -> None:
        """Note whether a step overflowed."""

    def get_update_cell(self) -> nn.Cell | None:
        """The cell that updates the scale inside a training step."""
        return None


class FixedLossScaleManager(LossScaleManager):
    """A scale that stays. Without `drop_overflow_update`, give the optimizer the same `loss_scale`."""

    def __init__(self, loss_scale: float = 128.0, drop_overflow_update: bool = True) -> None:
        _check_scale(self, loss_scale)
        self._loss_scale, self._drops = loss_scale, drop_overflow_update

    def get_loss_scale(self) -> float:
        return self._loss_scale

    def get_drop_overflow_update(self) -> bool:
        """Whether a step that overflows is skipped."""
        return self._drops

    def get_update_cell(self) -> nn.Cell | None:
        return nn.FixedLossScaleUpdateCell(self._loss_scale) if self._drops else None


class DynamicLossScaleManager(LossScaleManager):
    """Divides the scale by `scale_factor` on an overflow, and multiplies it after `scale_window` steps with none."""

    bad_step_max = 1000

    def __init__(self, init_loss_scale: float = 2**24, scale_factor: float = 2, scale_window: int = 2000) -> None:
        _check_scale(self, init_loss_scale)
        check("DynamicLossScaleManager", "Positive", scale_factor=scale_factor)
        check("DynamicLossScaleManager", "Count", scale_window=scale_window)
        self.loss_scale, self.scale_factor, self.scale_window = init_loss_scale, scale_factor, scale_window
        self.cur_iter, self.last_overflow_iter, self.bad_step = 1, 0, 0

    def get_loss_scale(self) -> float:
        return self.loss_scale

    def get_drop_overflow_update(self) -> bool:
        """Whether a step that overflows is skipped."""
        return True

    def update_loss_scale(self, overflow: bool) -> None:
        if overflow:
            self.loss_scale, self.last_overflow_iter = max(self.loss_scale / self.scale_factor, 1), self.cur_iter
        elif (self.cur_iter - self.last_overflow_iter) % self.scale_window == 0:
            self.loss_scale *= self.scale_factor
        self.cur_iter, self.bad_step = self.cur_iter + 1, self.bad_step + 1 if overflow else 0
        if self.bad_step > self.bad_step_max:
            raise RuntimeError(f"The last {self.bad_step} steps all overflowed, whatever the loss scale.")

    def get_update_cell(self) -> nn.Cell | None:
        return nn.DynamicLossScaleUpdateCell(self.loss_scale, self.scale_factor, self.scale_window)
