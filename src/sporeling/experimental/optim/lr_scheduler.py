"""Schedulers, which change the rates of an optimizer's groups at each `step()`.

Most scale the present rate, so several can drive one optimizer.
"""

from __future__ import annotations

import bisect
import math
from collections.abc import Callable, Sequence
from typing import Any

from sporeling.composites.arguments import one_of, require
from sporeling.experimental.optim.optimizer import Optimizer
from sporeling.nn.configured import check
from sporeling.tensor import Tensor

__all__ = [
    "ConstantLR", "CosineAnnealingLR", "CosineAnnealingWarmRestarts", "CyclicLR", "ExponentialLR", "LRScheduler",
    "LambdaLR", "LinearLR", "MultiStepLR", "MultiplicativeLR", "PolynomialLR", "ReduceLROnPlateau", "SequentialLR",
    "StepLR",
]  # fmt: skip

Factor = Callable[[int], float]


class _Scheduler:
    def __init__(self, optimizer: Optimizer) -> None:
        require(
            type(self).__name__,
            isinstance(optimizer, Optimizer),
            "it needs an experimental.optim.Optimizer",
            type(optimizer).__name__,
            TypeError,
        )
        self.optimizer = optimizer

    def _rates(self) -> list[float]:
        return [float(group["lr"]) for group in self.optimizer.param_groups]

    def _set_rates(self, rates: Sequence[Any]) -> None:
        for group, rate in zip(self.optimizer.param_groups, rates, strict=True):
            group["lr"].set_data(float(rate))

    def _per_group(self, name: str, value: Any) -> list[Any]:
        count = len(self.optimizer.param_groups)
        values = list(value) if isinstance(value, tuple | list) else [value] * count
        require(
            type(self).__name__,
            len(values) == count,
            f"'{name}' needs an entry for each of {count} groups",
            len(values),
        )
        return values

    def get_last_lr(self) -> list[Tensor]:
        """The present rate of each group."""
        return [group["lr"].value() for group in self.optimizer.param_groups]


class LRScheduler(_Scheduler):
    """A base for schedulers. `get_lr` gives the rates for the epoch `last_epoch`."""

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        super().__init__(optimizer)
        for group, rate in zip(optimizer.param_groups, self._rates(), strict=True):
            fits = last_epoch == -1 or "initial_lr" in group
            require(type(self).__name__, fits, "resuming needs 'initial_lr' in each group", list(group), KeyError)
            group.setdefault("initial_lr", rate)
        self.base_lrs = [float(group["initial_lr"]) for group in optimizer.param_groups]
        self.last_epoch: Any = last_epoch
        self.step()

    def get_lr(self) -> Sequence[Any]:
        raise NotImplementedError(f"'{type(self).__name__}' must define 'get_lr'.")

    def _rates_at(self, epoch: Any) -> Sequence[Any]:
        return self.get_lr()

    def step(self, epoch: int | None = None) -> None:
        """Go on by one epoch, or to `epoch`."""
        self._last_lr = self._rates()  # first: in a compiled function this read fails, and nothing may have changed
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        self._set_rates(self.get_lr() if epoch is None else self._rates_at(epoch))


class _Scaling(LRScheduler):
    """Rates that are the first ones times `_factor(epoch)`."""

    def _factor(self, epoch: int) -> float:
        raise NotImplementedError

    def _rates_at(self, epoch: int) -> list[float]:
        return [base * self._factor(epoch) for base in self.base_lrs]

    def _ratio(self, epoch: int) -> float:
        before = self._factor(epoch - 1)
        return self._factor(epoch) / before if before else 1

    def get_lr(self) -> list[float]:
        ratio = self._ratio(self.last_epoch) if self.last_epoch else self._factor(0)
        return [rate * ratio for rate in self._last_lr]


class StepLR(_Scaling):
    """Multiplies the rates by `gamma` every `step_size` epochs."""

    def __init__(self, optimizer: Optimizer, step_size: int, gamma: float = 0.1, last_epoch: int = -1) -> None:
        check(type(self).__name__, "Count", step_size=step_size)
        check(type(self).__name__, "float", gamma=gamma)
        self.step_size, self.gamma = step_size, gamma
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        return math.pow(self.gamma, epoch // self.step_size)


class ExponentialLR(StepLR):
    """Multiplies the rates by `gamma` every epoch."""

    def __init__(self, optimizer: Optimizer, gamma: float, last_epoch: int = -1) -> None:
        super().__init__(optimizer, 1, gamma, last_epoch)


class MultiStepLR(_Scaling):
    """Multiplies the rates by `gamma` at each milestone."""

    def __init__(
        self, optimizer: Optimizer, milestones: Sequence[int], gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        self.milestones, self.gamma = sorted(milestones), gamma
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        return self.gamma ** bisect.bisect_right(self.milestones, epoch)


class ConstantLR(_Scaling):
    """Scales the rates by `factor` for the first `total_iters` epochs."""

    def __init__(self, optimizer: Optimizer, factor: float = 1 / 3, total_iters: int = 5, last_epoch: int = -1) -> None:
        require("ConstantLR", 0 < factor <= 1, "'factor' must be in (0, 1]", factor)
        self.factor, self.total_iters = factor, total_iters
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        return self.factor if epoch < self.total_iters else 1


class LinearLR(_Scaling):
    """Scales the rates by a factor that goes from `start_factor` to `end_factor` over `total_iters` epochs."""

    def __init__(
        self,
        optimizer: Optimizer,
        start_factor: float = 1 / 3,
        end_factor: float = 1.0,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        require("LinearLR", 0 < start_factor <= 1, "'start_factor' must be in (0, 1]", start_factor)
        check("LinearLR", "Fraction", end_factor=end_factor)
        self.start_factor, self.end_factor, self.total_iters = start_factor, end_factor, total_iters
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        return self.start_factor + (self.end_factor - self.start_factor) * min(epoch / max(self.total_iters, 1), 1)


class PolynomialLR(_Scaling):
    """Scales the rates by `(1 - epoch / total_iters) ** power`."""

    def __init__(self, optimizer: Optimizer, total_iters: int = 5, power: float = 1.0, last_epoch: int = -1) -> None:
        check("PolynomialLR", "Count", total_iters=total_iters)
        self.total_iters, self.power = total_iters, power
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        return math.pow(1 - min(epoch / self.total_iters, 1), self.power)


class LambdaLR(LRScheduler):
    """Sets the rates to the first ones times `lr_lambda(epoch)`. It may be a function for each group."""

    def __init__(self, optimizer: Optimizer, lr_lambda: Factor | Sequence[Factor], last_epoch: int = -1) -> None:
        self.lr_lambda = lr_lambda
        super().__init__(optimizer, last_epoch)

    def _scaled(self, rates: Sequence[float]) -> list[float]:
        factors = self._per_group("lr_lambda", self.lr_lambda)
        return [rate * factor(self.last_epoch) for rate, factor in zip(rates, factors, strict=True)]

    def get_lr(self) -> list[float]:
        return self._scaled(self.base_lrs)


class MultiplicativeLR(LambdaLR):
    """Multiplies the rates by `lr_lambda(epoch)` at each epoch."""

    def get_lr(self) -> list[float]:
        return self._scaled(self._last_lr) if self.last_epoch else self._last_lr


def _annealed(high: float, low: float, progress: float) -> float:
    return low + (high - low) * (1 + math.cos(math.pi * progress)) / 2


class CosineAnnealingLR(LRScheduler):
    """Moves the rates along a cosine, which reaches `eta_min` at the epoch `T_max`."""

    def __init__(self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, last_epoch: int = -1) -> None:
        check("CosineAnnealingLR", "Positive", T_max=T_max)
        self.T_max, self.eta_min = T_max, eta_min
        super().__init__(optimizer, last_epoch)

    def _rates_at(self, epoch: int) -> list[float]:
        return [_annealed(base, self.eta_min, epoch / self.T_max) for base in self.base_lrs]

    def get_lr(self) -> list[float]:
        before, now = (_annealed(1, 0, epoch / self.T_max) for epoch in (max(self.last_epoch - 1, 0), self.last_epoch))
        if before < 1e-12 or (self.eta_min and before < 1e-4):  # too near the trough to scale from
            return self._rates_at(self.last_epoch)
        return [(rate - self.eta_min) * now / before + self.eta_min for rate in self._last_lr]


class CosineAnnealingWarmRestarts(LRScheduler):
    """Lowers the rates along half a cosine and restarts: after `T_0` epochs, then after `T_mult` times as many."""

    def __init__(
        self, optimizer: Optimizer, T_0: int, T_mult: int = 1, eta_min: float = 0, last_epoch: int = -1
    ) -> None:
        check("CosineAnnealingWarmRestarts", "Count", T_0=T_0, T_mult=T_mult)
        self.T_0, self.T_mult, self.eta_min = T_0, T_mult, eta_min
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        epoch, period = self.last_epoch % self.T_0 if self.T_mult == 1 else self.last_epoch, self.T_0
        while epoch >= period:
            epoch, period = epoch - period, period * self.T_mult
        return [_annealed(base, self.eta_min, epoch / period) for base in self.base_lrs]


class CyclicLR(LRScheduler):
    """Moves the rates from `base_lr` to `max_lr` and back. `mode` or `scale_fn` scales the height of each cycle."""

    def __init__(
        self,
        optimizer: Optimizer,
        base_lr: float | Sequence[float],
        max_lr: float | Sequence[float],
        step_size_up: int = 2000,
        step_size_down: int | None = None,
        mode: str = "triangular",
        gamma: float = 1.0,
        scale_fn: Callable[[float], float] | None = None,
        scale_mode: str = "cycle",
        last_epoch: int = -1,
    ) -> None:
        _Scheduler.__init__(self, optimizer)
        if scale_fn is None:
            ratios = {"triangular": 1, "triangular2": 0.5, "exp_range": gamma}
            self._ratio = ratios[one_of("CyclicLR", "mode", mode, ratios)]
            scale_mode = "iterations" if mode == "exp_range" else "cycle"
        self.scale_fn, self.scale_mode = scale_fn, one_of("CyclicLR", "scale_mode", scale_mode, ("cycle", "iterations"))
        self._up, self._down = step_size_up, step_size_up if step_size_down is None else step_size_down
        self._bounds = list(zip(self._per_group("base_lr", base_lr), self._per_group("max_lr", max_lr), strict=True))
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        cycle, within = divmod(self.last_epoch, self._up + self._down)
        height = within / self._up if within <= self._up else 1 - (within - self._up) / self._down
        by_cycle = self.scale_mode == "cycle"
        if self.scale_fn is None:
            height *= self._ratio ** (cycle if by_cycle else self.last_epoch)
        else:
            height *= self.scale_fn(cycle + 1 if by_cycle else self.last_epoch)
        return [low + (high - low) * height for low, high in self._bounds]


class SequentialLR(_Scheduler):
    """Follows each scheduler in turn, changing to the next at each milestone."""

    def __init__(
        self, optimizer: Optimizer, schedulers: Sequence[LRScheduler], milestones: Sequence[int], last_epoch: int = -1
    ) -> None:
        super().__init__(optimizer)
        name = "SequentialLR"
        require(
            name, all(x.optimizer is optimizer for x in schedulers), "the schedulers must share its optimizer", "others"
        )
        require(name, len(milestones) == len(schedulers) - 1, f"it needs {len(schedulers) - 1} milestones", milestones)
        self._schedulers, self._starts, self.last_epoch = list(schedulers), [0, *milestones], last_epoch + 1
        self._set_rates(schedulers[0].base_lrs)
        self._follow(jumps=True)

    def _follow(self, jumps: bool) -> None:
        index = bisect.bisect_right(self._starts, self.last_epoch) - 1
        epoch = self.last_epoch - self._starts[index]
        self._schedulers[index].step(epoch if jumps or epoch == 0 else None)

    def step(self) -> None:
        """Go on by one epoch."""
        self._rates()  # first: in a compiled function this read fails, and nothing may have changed
        self.last_epoch += 1
        self._follow(jumps=False)


class ReduceLROnPlateau(_Scheduler):
    """Multiplies the rates by `factor` when a metric has not improved for more than `patience` epochs."""

    def __init__(
        self,
        optimizer: Optimizer,
        mode: str = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: str = "rel",
        cooldown: int = 0,
        min_lr: float | Sequence[float] = 0,
        eps: float = 1e-8,
    ) -> None:
        super().__init__(optimizer)
        name = "ReduceLROnPlateau"
        require(name, factor < 1, "'factor' must be below 1", factor)
        self.mode, self.factor, self.patience = one_of(name, "mode", mode, ("min", "max")), factor, patience
        self.threshold, self.threshold_mode = threshold, one_of(name, "threshold_mode", threshold_mode, ("rel", "abs"))
        self.cooldown, self.min_lrs, self.eps = cooldown, self._per_group("min_lr", min_lr), eps
        self.best = math.inf if mode == "min" else -math.inf
        self.last_epoch = self.num_bad_epochs = self.cooldown_counter = 0

    def step(self, metrics: Tensor | float) -> None:
        """Note the metric of an epoch."""
        rates, value, sign = self._rates(), float(metrics), -1 if self.mode == "min" else 1
        margin = sign * self.threshold
        bar = self.best * (1 + margin) if self.threshold_mode == "rel" else self.best + margin
        self.last_epoch += 1
        self.best, self.num_bad_epochs = (
            (value, 0) if sign * value > sign * bar else (self.best, self.num_bad_epochs + 1)
        )
        if self.cooldown_counter:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown_counter - 1, 0
        if self.num_bad_epochs > self.patience:
            lowered = [max(rate * self.factor, least) for rate, least in zip(rates, self.min_lrs, strict=True)]
            self._set_rates([new if old - new > self.eps else old for old, new in zip(rates, lowered, strict=True)])
            self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0
