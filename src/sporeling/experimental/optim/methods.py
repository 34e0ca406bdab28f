"""The optimizers. With `maximize`, one climbs instead."""

from __future__ import annotations

from typing import Any

from sporeling.composites.arguments import require
from sporeling.composites.neural import updates
from sporeling.experimental.optim.optimizer import Group, Parameters, RuleOptimizer

__all__ = ["ASGD", "SGD", "Adadelta", "Adagrad", "Adam", "AdamW", "Adamax", "NAdam", "RAdam", "RMSprop", "Rprop"]

Pair = tuple[float, float]
Choice = tuple[updates.Rule, tuple[Any, ...], int]


class SGD(RuleOptimizer):
    """Gradient descent, with momentum whose intake `dampening` lessens after the first step."""

    _slot_names = ("accum",)

    def __init__(
        self,
        params: Parameters,
        lr: float,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0.0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        require(
            "SGD",
            not nesterov or (momentum and not dampening),
            "'nesterov' needs a momentum and no dampening",
            f"{momentum} and {dampening}",
        )
        super().__init__(
            params,
            lr=lr,
            momentum=momentum,
            dampening=dampening,
            weight_decay=weight_decay,
            nesterov=nesterov,
            maximize=maximize,
        )

    def _rule(self, group: Group) -> Choice:
        if not group["momentum"]:
            return updates.plain, (), 0
        return updates.momentum, (group["nesterov"], group["dampening"], group["momentum"]), 1


class Adam(RuleOptimizer):
    """Steps along the gradient's moving mean over the root of its moving square. Weight decay is an L2 penalty."""

    _slot_names = ("exp_avg", "exp_avg_sq", "max_exp_avg_sq")
    _count_name, _decouples_decay = "state_step", False

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-3,
        betas: Pair = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        super().__init__(
            params, lr=lr, betas=betas, eps=eps, weight_decay=weight_decay, amsgrad=amsgrad, maximize=maximize
        )

    def _rule(self, group: Group) -> Choice:
        return updates.corrected_adam, (*group["betas"], group["eps"], self._decouples_decay), 2 + group["amsgrad"]


class AdamW(Adam):
    """Adam with decoupled weight decay."""

    _decouples_decay = True

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-3,
        betas: Pair = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        super().__init__(params, lr, betas, eps, weight_decay, amsgrad, maximize=maximize)


class Adamax(RuleOptimizer):
    """Adam with a decaying maximum of the gradient's size in place of the root of its moving square."""

    _slot_names = ("exp_avg", "exp_inf")

    def __init__(
        self,
        params: Parameters,
        lr: float = 2e-3,
        betas: Pair = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        *,
        maximize: bool = False,
    ) -> None:
        super().__init__(params, lr=lr, betas=betas, eps=eps, weight_decay=weight_decay, maximize=maximize)

    def _rule(self, group: Group) -> Choice:
        return updates.adamax, (*group["betas"], group["eps"], True), 2


class NAdam(RuleOptimizer):
    """Adam with Nesterov's momentum."""

    _slot_names = ("exp_avg", "exp_avg_sq", "mu_product")

    def __init__(
        self,
        params: Parameters,
        lr: float = 2e-3,
        betas: Pair = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        momentum_decay: float = 4e-3,
    ) -> None:
        super().__init__(params, lr=lr, betas=betas, eps=eps, weight_decay=weight_decay, momentum_decay=momentum_decay)

    def _rule(self, group: Group) -> Choice:
        return updates.nadam, (*group["betas"], group["eps"], group["momentum_decay"]), 3

    def _first_value(self, slot: str, group: Group) -> float:
        return float(slot == "mu_product")


class RAdam(RuleOptimizer):
    """Adam that trusts its moving square only as that gathers samples."""

    _slot_names = ("exp_avg", "exp_avg_sq")

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-3,
        betas: Pair = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
    ) -> None:
        super().__init__(params, lr=lr, betas=betas, eps=eps, weight_decay=weight_decay)

    def _rule(self, group: Group) -> Choice:
        return updates.radam, (*group["betas"], group["eps"]), 2


class Adagrad(RuleOptimizer):
    """Divides the gradient by the root of the sum of its squares so far."""

    _slot_names = ("accum",)

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-2,
        lr_decay: float = 0.0,
        weight_decay: float = 0.0,
        initial_accumulator_value: float = 0.0,
        eps: float = 1e-10,
        *,
        maximize: bool = False,
    ) -> None:
        super().__init__(
            params,
            lr=lr,
            lr_decay=lr_decay,
            weight_decay=weight_decay,
            initial_accumulator_value=initial_accumulator_value,
            eps=eps,
            maximize=maximize,
        )

    def _rule(self, group: Group) -> Choice:
        return updates.adagrad, (group["eps"], group["lr_decay"]), 1

    def _first_value(self, slot: str, group: Group) -> float:
        return float(group["initial_accumulator_value"])


class Adadelta(RuleOptimizer):
    """Scales the gradient by the ratio of the recent steps' size to the recent gradients' size."""

    _slot_names = ("accum", "accum_update")

    def __init__(
        self,
        params: Parameters,
        lr: float = 1.0,
        rho: float = 0.9,
        eps: float = 1e-6,
        weight_decay: float = 0.0,
        *,
        maximize: bool = False,
    ) -> None:
        super().__init__(params, lr=lr, rho=rho, eps=eps, weight_decay=weight_decay, maximize=maximize)

    def _rule(self, group: Group) -> Choice:
        return updates.adadelta, (group["rho"], group["eps"]), 2


class RMSprop(RuleOptimizer):
    """Divides the gradient by the root of its moving square, or of its variance if `centered`."""

    _slot_names = ("mean_square", "moment", "mean_grad")

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        momentum: float = 0.0,
        centered: bool = False,
        maximize: bool = False,
    ) -> None:
        super().__init__(
            params,
            lr=lr,
            alpha=alpha,
            eps=eps,
            weight_decay=weight_decay,
            momentum=momentum,
            centered=centered,
            maximize=maximize,
        )

    def _rule(self, group: Group) -> Choice:
        return updates.rmsprop, (group["alpha"], group["momentum"], group["eps"], False), 2 + group["centered"]


class Rprop(RuleOptimizer):
    """Steps by the gradient's sign. A step grows by `etas[1]` while the sign holds, and else shrinks by `etas[0]`."""

    _slot_names = ("prev", "step_size")

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-2,
        etas: Pair = (0.5, 1.2),
        step_sizes: Pair = (1e-6, 50),
        *,
        maximize: bool = False,
    ) -> None:
        super().__init__(params, lr=lr, etas=etas, step_sizes=step_sizes, maximize=maximize)

    def _rule(self, group: Group) -> Choice:
        return updates.rprop, (tuple(group["etas"]), tuple(group["step_sizes"])), 2


class ASGD(RuleOptimizer):
    """Gradient descent with a falling rate, which keeps the average of the weights from step `t0` on in `ax`."""

    _slot_names = ("ax",)

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-2,
        lambd: float = 1e-4,
        alpha: float = 0.75,
        t0: float = 1e6,
        weight_decay: float = 0.0,
        maximize: bool = False,
    ) -> None:
        super().__init__(params, lr=lr, lambd=lambd, alpha=alpha, t0=t0, weight_decay=weight_decay, maximize=maximize)

    def _rule(self, group: Group) -> Choice:
        return updates.asgd, (group["lambd"], group["alpha"], group["t0"]), 1
