"""Training with a scaled loss, which keeps half-precision gradients from vanishing."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from sporeling import ops
from sporeling.composites.arguments import require
from sporeling.composites.neural import scaling
from sporeling.ir import dtypes
from sporeling.nn.cell import Cell
from sporeling.nn.configured import Configured, Count, Positive
from sporeling.nn.wrap import TrainOneStepCell
from sporeling.tensor import Parameter, Tensor
from sporeling.transforms.trees import tensors_in

__all__ = ["DynamicLossScaleUpdateCell", "FixedLossScaleUpdateCell", "TrainOneStepWithLossScaleCell"]


def state_of(optimizer: Cell) -> list[Tensor]:
    return [*optimizer.get_parameters(), *optimizer.buffers()]


def update_unless(skips: Tensor, optimizer: Cell, state: Sequence[Tensor], gradients: Sequence[Tensor]) -> None:
    """Update, and undo that if `skips`. A selection fuses with the update, where a branch would cut the step in two."""
    before = [Tensor(x) for x in state]
    optimizer(gradients)
    for x, value in zip(state, scaling.chosen(skips, before, state), strict=True):
        x._assign(value)


class FixedLossScaleUpdateCell(Configured):
    """Keeps the loss scale as it is."""

    loss_scale_value: Positive

    def get_loss_scale(self) -> float:
        """The first scale."""
        return self.loss_scale_value

    def construct(self, loss_scale: Tensor, overflow: Tensor) -> Tensor:
        return overflow


class DynamicLossScaleUpdateCell(FixedLossScaleUpdateCell):
    """Divides the scale by `scale_factor` on an overflow, and multiplies it after `scale_window` steps with none."""

    scale_factor: Positive
    scale_window: Count

    def _build_layer(self) -> None:
        self.cur_iter = Parameter(1, "current_iterator_step")
        self.last_overflow_iter = Parameter(0, "last_overflow_iterator_step")

    def construct(self, loss_scale: Tensor, overflow: Tensor) -> Tensor:
        is_due = self.cur_iter - self.last_overflow_iter >= self.scale_window
        loss_scale._assign(scaling.adjusted(loss_scale, Tensor(overflow), is_due, self.scale_factor))
        ops.assign(
            self.last_overflow_iter, *scaling.chosen(is_due | overflow, [self.cur_iter], [self.last_overflow_iter])
        )
        ops.assign_add(self.cur_iter, 1)
        return overflow


class TrainOneStepWithLossScaleCell(TrainOneStepCell):
    """A training step on the loss times a scale. Returns the loss, whether it overflowed, and the scale.

    `scale_sense` is the scale, or a cell that updates it. A step that overflows changes no weight.
    """

    # What subclasses expect to find.
    is_distributed = gpu_target = False
    cast, reduce_sum, less_equal = ops.Cast(), ops.ReduceSum(), ops.LessEqual()

    def __init__(self, network: Cell, optimizer: Any, scale_sense: Any) -> None:
        super().__init__(network, optimizer)
        fits = isinstance(scale_sense, Cell | Tensor)
        require(self.cls_name, fits, "'scale_sense' must be a Cell or a Tensor", type(scale_sense).__name__, TypeError)
        self.loss_scaling_manager = None if isinstance(scale_sense, Tensor) else scale_sense
        scale = scale_sense if isinstance(scale_sense, Tensor) else scale_sense.get_loss_scale()
        self.scale_sense = Parameter(Tensor(scale, dtypes.float32), "scale_sense")
        require(self.cls_name, self.scale_sense.size == 1, "the scale must be one number", self.scale_sense.shape)
        self.hyper_map, self.base = ops.HyperMap(), Tensor(1.0)
        self._optimizer_state = state_of(optimizer)

    def set_sense_scale(self, sens: Tensor) -> None:
        """Set the scale."""
        require(self.cls_name, isinstance(sens, Tensor), "the scale must be a Tensor", type(sens).__name__, TypeError)
        ops.assign(self.scale_sense, sens)

    def start_overflow_check(self, pre_cond: Any, compute_input: Any) -> tuple[Tensor, Any]:
        """A status for `get_overflow_status`, and `compute_input`."""
        return Tensor([0] * 8, dtypes.int32), compute_input

    def get_overflow_status(self, status: Tensor, compute_output: Any) -> Tensor:
        """Whether `compute_output` holds an infinity or a NaN."""
        return ~scaling.all_finite(tensors_in(compute_output))

    def process_loss_scale(self, overflow: Tensor) -> Any:
        """Let the cell update the scale, and return whether to skip this step."""
        return overflow if self.loss_scaling_manager is None else self.loss_scaling_manager(self.scale_sense, overflow)

    def construct(self, *inputs: Any) -> Any:
        scale = self.scale_sense.value()
        loss, scaled = self._loss_and_gradients(inputs, scale)
        gradients = tuple(scaling.rescaled(scaled, scale, inverse=True))
        overflow = self.get_overflow_status(self.base, gradients)
        update_unless(Tensor(self.process_loss_scale(overflow)), self.optimizer, self._optimizer_state, gradients)
        return loss, overflow, scale
