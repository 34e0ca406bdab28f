"""Learning rates as functions of the step, which an optimizer calls."""

from __future__ import annotations

import math

from sporeling import ops
from sporeling.composites.arguments import require
from sporeling.ir import dtypes
from sporeling.nn.cell import Cell
from sporeling.nn.configured import Configured, Count, NotNegative, Positive
from sporeling.tensor import Tensor

__all__ = [
    "CosineDecayLR", "ExponentialDecayLR", "InverseDecayLR", "LearningRateSchedule", "NaturalExpDecayLR",
    "PolynomialDecayLR", "WarmUpLR",
]  # fmt: skip


class LearningRateSchedule(Cell):
    """A base for schedules. `construct` maps the step, an integer tensor, to the rate."""


class _Schedule(Configured, LearningRateSchedule):
    def construct(self, global_step: Tensor) -> Tensor:
        return self._rate(ops.cast(global_step, dtypes.float32))

    def _rate(self, step: Tensor) -> Tensor:
        raise NotImplementedError


class _Decay(_Schedule):
    learning_rate: Positive
    decay_rate: Positive
    decay_steps: Count
    is_stair: bool = False

    def _periods(self, step: Tensor) -> Tensor:
        return step // self.decay_steps if self.is_stair else step / self.decay_steps


class ExponentialDecayLR(_Decay):
    """`learning_rate * decay_rate ** (step / decay_steps)`. With `is_stair` the quotient is rounded down."""

    def _rate(self, step: Tensor) -> Tensor:
        return ops.pow(self.decay_rate, self._periods(step)) * self.learning_rate


class NaturalExpDecayLR(_Decay):
    """`learning_rate * exp(-decay_rate * step)`. With `is_stair` the step is rounded down to `decay_steps`."""

    def _rate(self, step: Tensor) -> Tensor:
        return ops.exp(self._periods(step) * (-self.decay_rate * self.decay_steps)) * self.learning_rate


class InverseDecayLR(_Decay):
    """`learning_rate / (1 + decay_rate * step / decay_steps)`. With `is_stair` the quotient is rounded down."""

    def _rate(self, step: Tensor) -> Tensor:
        return ops.div(self.learning_rate, self._periods(step) * self.decay_rate + 1)


class CosineDecayLR(_Schedule):
    """Falls from `max_lr` to `min_lr` along half a cosine, over `decay_steps`."""

    min_lr: NotNegative
    max_lr: Positive
    decay_steps: Count

    def _build_layer(self) -> None:
        require("CosineDecayLR", self.min_lr < self.max_lr, f"'max_lr' must exceed 'min_lr' {self.min_lr}", self.max_lr)

    def _rate(self, step: Tensor) -> Tensor:
        wave = ops.cos(ops.minimum(step, self.decay_steps) * (math.pi / self.decay_steps))
        return (wave + 1) * ((self.max_lr - self.min_lr) / 2) + self.min_lr


class PolynomialDecayLR(_Schedule):
    """Falls to `end_learning_rate` over `decay_steps`, or with `update_decay_steps` over the next multiple of them."""

    learning_rate: Positive
    end_learning_rate: NotNegative
    decay_steps: Count
    power: Positive
    update_decay_steps: bool = False

    def _rate(self, step: Tensor) -> Tensor:
        periods = step / self.decay_steps
        done = periods / ops.maximum(ops.ceil(periods), 1) if self.update_decay_steps else ops.minimum(periods, 1)
        return ops.sub(1, done) ** self.power * (self.learning_rate - self.end_learning_rate) + self.end_learning_rate


class WarmUpLR(_Schedule):
    """Rises from zero to `learning_rate` over `warmup_steps`."""

    learning_rate: NotNegative
    warmup_steps: Count

    def _rate(self, step: Tensor) -> Tensor:
        return ops.minimum(step, self.warmup_steps) / self.warmup_steps * self.learning_rate
