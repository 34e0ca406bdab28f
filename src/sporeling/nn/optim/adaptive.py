"""Optimizers that adapt the rate of each element to the history of its gradient. `use_locking` is only a hint."""

from __future__ import annotations

from typing import Any

import numpy as np

from sporeling.common.parameter import ParameterTuple
from sporeling.composites.arguments import require
from sporeling.composites.neural import updates
from sporeling.ir import dtypes
from sporeling.nn.configured import check
from sporeling.nn.optim.optimizer import Gradients, Optimizer, Parameters, Rate
from sporeling.tensor import Parameter

__all__ = ["FTRL", "AdaFactor", "Adadelta", "Adagrad", "ProximalAdagrad", "RMSProp", "Rprop"]


class Adagrad(Optimizer):
    """Divides the gradient by the root of the sum of its squares so far, which starts at `accum`."""

    def __init__(
        self,
        params: Parameters,
        accum: float = 0.1,
        learning_rate: Rate = 0.001,
        update_slots: bool = True,
        loss_scale: float = 1.0,
        weight_decay: float = 0.0,
    ) -> None:
        super().__init__(learning_rate, params, weight_decay, loss_scale)
        check("Adagrad", "NotNegative", accum=accum)
        check("Adagrad", "bool", update_slots=update_slots)
        self.accum, self.update_slots = self._new_slots("accum", accum), update_slots

    def construct(self, grads: Gradients) -> Any:
        return self._apply_rule(grads, updates.adagrad, (updates.TINY, 0, self.update_slots), [self.accum])


class ProximalAdagrad(Optimizer):
    """Adagrad, followed by the shrinking that the penalties `l1` and `l2` ask for."""

    def __init__(
        self,
        params: Parameters,
        accum: float = 0.1,
        learning_rate: Rate = 0.001,
        l1: float = 0.0,
        l2: float = 0.0,
        use_locking: bool = False,
        loss_scale: float = 1.0,
        weight_decay: float = 0.0,
    ) -> None:
        super().__init__(learning_rate, params, weight_decay, loss_scale)
        check("ProximalAdagrad", "NotNegative", accum=accum, l1=l1, l2=l2)
        self.accum, self.l1, self.l2 = self._new_slots("accum", accum), l1, l2

    def construct(self, grads: Gradients) -> Any:
        return self._apply_rule(grads, updates.proximal_adagrad, (self.l1, self.l2), [self.accum])


class Adadelta(Optimizer):
    """Scales the gradient by the ratio of the recent steps' size to the recent gradients' size."""

    def __init__(
        self,
        params: Parameters,
        learning_rate: Rate = 1.0,
        rho: float = 0.9,
        epsilon: float = 1e-6,
        loss_scale: float = 1.0,
        weight_decay: float = 0.0,
    ) -> None:
        super().__init__(learning_rate, params, weight_decay, loss_scale)
        check("Adadelta", "Fraction", rho=rho)
        check("Adadelta", "NotNegative", epsilon=epsilon)
        self.rho, self.epsilon = rho, epsilon
        self.accum, self.accum_update = self._new_slots("accum"), self._new_slots("accum_update")

    def construct(self, grads: Gradients) -> Any:
        return self._apply_rule(grads, updates.adadelta, (self.rho, self.epsilon), (self.accum, self.accum_update))


class RMSProp(Optimizer):
    """Divides the gradient by the root of its moving square, which starts at one, or of its variance if `centered`."""

    def __init__(
        self,
        params: Parameters,
        learning_rate: Rate = 0.1,
        decay: float = 0.9,
        momentum: float = 0.0,
        epsilon: float = 1e-10,
        use_locking: bool = False,
        centered: bool = False,
        loss_scale: float = 1.0,
        weight_decay: float = 0.0,
    ) -> None:
        super().__init__(learning_rate, params, weight_decay, loss_scale)
        check("RMSProp", "NotNegative", decay=decay, momentum=momentum)
        check("RMSProp", "Positive", epsilon=epsilon)
        check("RMSProp", "bool", centered=centered)
        self.decay, self.momentum, self.epsilon, self.centered = decay, momentum, epsilon, centered
        if centered:
            self.mg = self._new_slots("mean_grad")
        self.ms, self.moment = self._new_slots("mean_square", "ones"), self._new_slots("moment")

    def construct(self, gradients: Gradients) -> Any:
        slots = (self.ms, self.moment, self.mg) if self.centered else (self.ms, self.moment)
        return self._apply_rule(gradients, updates.rmsprop, (self.decay, self.momentum, self.epsilon, True), slots)


class AdaFactor(Optimizer):
    """Adam that keeps a matrix's moving squares only by row and by column.

    `relative_step` derives the rate from the step's number, and `scale_parameter` scales it to each weight's size.
    """

    _decouples_decay = True

    def __init__(
        self,
        params: Parameters,
        learning_rate: Rate | None = None,
        eps: tuple[float, float] = (1e-30, 1e-3),
        clip_threshold: float = 1.0,
        decay_rate: float = 0.8,
        beta1: float | None = 0.9,
        weight_decay: float = 0.0,
        scale_parameter: bool = True,
        relative_step: bool = True,
        warmup_init: bool = False,
        compression: bool = False,
        loss_scale: float = 1.0,
    ) -> None:
        fits = (learning_rate is None) == relative_step
        require(
            "AdaFactor",
            fits,
            "it needs either a learning rate or 'relative_step'",
            f"{learning_rate} and {relative_step}",
        )
        require("AdaFactor", relative_step or not warmup_init, "'warmup_init' needs 'relative_step'", relative_step)
        super().__init__(0.0 if learning_rate is None else learning_rate, params, weight_decay, loss_scale)
        self._options = (
            tuple(eps),
            clip_threshold,
            decay_rate,
            beta1,
            scale_parameter,
            warmup_init if relative_step else None,
        )
        self.exp_avg = self._new_slots("exp_avg") if beta1 else ParameterTuple()
        for velocity in self.exp_avg if compression else ():
            velocity.set_dtype(dtypes.float16)
        shapes = [
            (w.shape[:-1], w.shape[:-2] + w.shape[-1:], (1,)) if w.ndim > 1 else ((1,), (1,), w.shape)
            for w in self.parameters
        ]
        self.exp_avg_sq_row, self.exp_avg_sq_col, self.exp_avg_sq = (
            ParameterTuple(
                Parameter(np.zeros(shape[k], np.float32), f"exp_avg_sq_{kind}{w.name}")
                for w, shape in zip(self.parameters, shapes, strict=True)
            )
            for k, kind in enumerate(("row_", "col_", ""))
        )

    def construct(self, gradients: Gradients) -> Any:
        slots = [self.exp_avg_sq_row, self.exp_avg_sq_col, self.exp_avg_sq, *filter(None, [self.exp_avg])]
        return self._apply_rule(gradients, updates.adafactor, self._options, slots)


class FTRL(Optimizer):
    """Follow the regularised leader, whose penalty `l1` makes weights exactly zero."""

    def __init__(
        self,
        params: Parameters,
        initial_accum: float = 0.1,
        learning_rate: Rate = 0.001,
        lr_power: float = -0.5,
        l1: float = 0.0,
        l2: float = 0.0,
        use_locking: bool = False,
        loss_scale: float = 1.0,
        weight_decay: float = 0.0,
    ) -> None:
        super().__init__(learning_rate, params, weight_decay, loss_scale)
        check("FTRL", "NotNegative", initial_accum=initial_accum, l1=l1, l2=l2)
        require("FTRL", lr_power <= 0, "'lr_power' must not be positive", lr_power)
        self.l1, self.l2, self.lr_power = l1, l2, lr_power
        self.moments, self.linear = self._new_slots("moments", initial_accum), self._new_slots("linear")

    def construct(self, grads: Gradients) -> Any:
        return self._apply_rule(grads, updates.ftrl, (self.l1, self.l2, self.lr_power), (self.moments, self.linear))


class Rprop(Optimizer):
    """Steps by the gradient's sign. A step grows by `etas[1]` while the sign holds, and else shrinks by `etas[0]`."""

    def __init__(
        self,
        params: Parameters,
        learning_rate: Rate = 0.1,
        etas: tuple[float, float] = (0.5, 1.2),
        step_sizes: tuple[float, float] = (1e-6, 50.0),
        weight_decay: float = 0.0,
    ) -> None:
        super().__init__(learning_rate, params, weight_decay)
        require(
            "Rprop", len(etas) == 2 and 0 < etas[0] < 1 < etas[1], "'etas' must be a factor below 1 and one above", etas
        )
        require(
            "Rprop", len(step_sizes) == 2 and step_sizes[0] <= step_sizes[1], "'step_sizes' must be a range", step_sizes
        )
        self.etas, self.step_sizes = tuple(etas), tuple(step_sizes)
        self.prev, self.step_size = self._new_slots("prev"), self._new_slots("step_size")

    def construct(self, gradients: Gradients) -> Any:
        return self._apply_rule(gradients, updates.rprop, (self.etas, self.step_sizes), (self.prev, self.step_size))
