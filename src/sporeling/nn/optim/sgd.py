"""Optimizers with one rate for all the elements of a weight."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from sporeling import ops
from sporeling.composites.arguments import require
from sporeling.composites.neural import updates
from sporeling.nn.cell import Cell
from sporeling.nn.configured import check
from sporeling.nn.optim.optimizer import Gradients, Optimizer, Parameters, Rate, state
from sporeling.tensor import Parameter

__all__ = ["ASGD", "LARS", "SGD", "Momentum"]


class SGD(Optimizer):
    """Gradient descent, with momentum whose intake `dampening` lessens after the first step."""

    def __init__(
        self,
        params: Parameters,
        learning_rate: Rate = 0.1,
        momentum: float = 0.0,
        dampening: float = 0.0,
        weight_decay: float = 0.0,
        nesterov: bool = False,
        loss_scale: float = 1.0,
    ) -> None:
        super().__init__(learning_rate, params, weight_decay, loss_scale)
        check("SGD", "NotNegative", momentum=momentum, dampening=dampening)
        check("SGD", "bool", nesterov=nesterov)
        fits = not nesterov or (momentum and not dampening)
        require("SGD", fits, "'nesterov' needs a momentum and no dampening", f"{momentum} and {dampening}")
        self.momentum, self.dampening, self.nesterov = state(momentum, "momentum"), dampening, nesterov
        self.accum, self.stat, self._has_momentum = (
            self._new_slots("accum"),
            self._new_slots("stat", "ones"),
            momentum > 0,
        )

    def construct(self, gradients: Gradients) -> Any:
        if not self._has_momentum:
            return self._apply_rule(gradients, updates.plain, (), ())
        return self._apply_rule(
            gradients, updates.momentum, (self.nesterov, self.dampening), (self.accum, self.stat), [self.momentum]
        )


class Momentum(Optimizer):
    """Gradient descent along a velocity, which keeps the share `momentum` of itself at each step."""

    def __init__(
        self,
        params: Parameters,
        learning_rate: Rate,
        momentum: float,
        weight_decay: float = 0.0,
        loss_scale: float = 1.0,
        use_nesterov: bool = False,
    ) -> None:
        super().__init__(learning_rate, params, weight_decay, loss_scale)
        check("Momentum", "NotNegative", momentum=momentum)
        check("Momentum", "bool", use_nesterov=use_nesterov)
        self.momentum, self.use_nesterov = state(momentum, "momentum"), use_nesterov
        self.opt = ops.ApplyMomentum(use_nesterov)  # for subclasses
        self.params, self.moments = self.parameters, self._new_slots("moments")

    def construct(self, gradients: Gradients) -> Any:
        return self._apply_rule(gradients, updates.momentum, (self.use_nesterov,), [self.moments], [self.momentum])


class ASGD(Optimizer):
    """Gradient descent with a falling rate, which keeps the average of the weights from step `t0` on in `ax`."""

    def __init__(
        self,
        params: Parameters,
        learning_rate: Rate = 0.1,
        lambd: float = 1e-4,
        alpha: float = 0.75,
        t0: float = 1e6,
        weight_decay: float = 0.0,
    ) -> None:
        super().__init__(learning_rate, params, weight_decay)
        check("ASGD", "float", lambd=lambd, alpha=alpha, t0=t0)
        self.lambd, self.alpha, self.t0, self.ax = lambd, alpha, t0, self._new_slots("ax_")

    def construct(self, gradients: Gradients) -> Any:
        return self._apply_rule(gradients, updates.asgd, (self.lambd, self.alpha, self.t0), [self.ax])


def _is_layer_weight(parameter: Parameter) -> bool:
    return "LayerNorm" not in parameter.name and "bias" not in parameter.name


class LARS(Cell):
    """Wraps an optimizer, and scales the gradient of each parameter that `lars_filter` picks to its weight's norm."""

    def __init__(
        self,
        optimizer: Optimizer,
        epsilon: float = 1e-5,
        coefficient: float = 0.001,
        use_clip: bool = False,
        lars_filter: Callable[[Parameter], bool] = _is_layer_weight,
    ) -> None:
        super().__init__(auto_prefix=False)
        require("LARS", isinstance(optimizer, Optimizer), "it wraps an Optimizer", type(optimizer).__name__, TypeError)
        self.opt, self.parameters, self.global_step = optimizer, optimizer.parameters, optimizer.global_step
        self.epsilon, self.coefficient, self.use_clip = epsilon, coefficient, use_clip
        self.lars_flag = tuple(map(lars_filter, self.parameters))
        # The decay and the loss scale come before the trust ratio, so they move here.
        self._weight_decays, self.loss_scale = optimizer._weight_decays, optimizer.loss_scale
        optimizer.weight_decay, optimizer.loss_scale = (0,) * len(self._weight_decays) if optimizer.is_group else 0, 1.0

    def get_lr(self) -> Any:
        return self.opt.get_lr()

    def construct(self, gradients: Gradients) -> Any:
        rates = self.get_lr() if self.use_clip else None
        rates = rates if isinstance(rates, tuple) else (rates,) * len(self.parameters)
        gradients = [g * (1 / self.loss_scale) for g in gradients]
        rows = zip(self.parameters, gradients, self.opt._at_this_step(self._weight_decays), rates, strict=True)
        return self.opt(
            [
                updates.lars_gradient(*row, self.coefficient, self.epsilon) if is_scaled else row[1]
                for row, is_scaled in zip(rows, self.lars_flag, strict=True)
            ]
        )
