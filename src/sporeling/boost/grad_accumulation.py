"""Averaging the gradients of several small batches into one update."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from sporeling import nn, ops
from sporeling.nn.configured import check
from sporeling.nn.loss_scale import state_of, update_unless
from sporeling.tensor import Parameter, Tensor

__all__ = ["GradientAccumulation", "gradient_accumulation_op", "gradient_clear_op"]


def gradient_accumulation_op(accumulation_step: int, cumulative_grad: Tensor, grad: Tensor) -> Tensor:
    """Add a gradient's share to the mean of `accumulation_step` of them."""
    return ops.assign_add(cumulative_grad, grad / accumulation_step)


def gradient_clear_op(cumulative_grad: Tensor) -> Tensor:
    """Start a new mean."""
    return ops.assign(cumulative_grad, 0)


class GradientAccumulation(nn.Cell):
    """Takes a loss and its gradients, and gives the optimizer their mean at every `max_accumulation_step`-th call."""

    def __init__(self, max_accumulation_step: int, optimizer: Any) -> None:
        super().__init__(auto_prefix=False)
        check(self.cls_name, "Count", max_accumulation_step=max_accumulation_step)
        self._max_accumulation_step, self.optimizer, self.weights = (
            max_accumulation_step,
            optimizer,
            optimizer.parameters,
        )
        self._grad_accumulation = self.weights.clone("grad_accumulation", "zeros")
        self._accumulation_step, self.hyper_map = Parameter(0, "accumulation_step"), ops.HyperMap()
        self._optimizer_state = state_of(optimizer)

    def construct(self, loss: Any, grads: Sequence[Tensor]) -> Any:
        for mean, grad in zip(self._grad_accumulation, grads, strict=True):
            gradient_accumulation_op(self._max_accumulation_step, mean, grad)
        goes_on = ops.assign(self._accumulation_step, (self._accumulation_step + 1) % self._max_accumulation_step) != 0
        update_unless(goes_on, self.optimizer, self._optimizer_state, self._grad_accumulation)
        for mean in self._grad_accumulation:
            ops.assign(mean, ops.where(goes_on, mean, 0))
        return loss
