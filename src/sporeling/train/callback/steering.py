"""Callbacks that stop training or change its learning rate."""

import logging
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from sporeling.tensor import Parameter, Tensor
from sporeling.train.callback.base import Callback, CallbackParams, RunContext, loss_of

__all__ = ["EarlyStopping", "LearningRateScheduler", "ReduceLROnPlateau"]


class _Plateau(Callback):
    """Watches "loss" (that of an epoch's last training step), "eval_loss", or one of the model's metrics."""

    def __init__(self, monitor: str, min_delta: float, patience: int, verbose: bool, mode: str) -> None:
        if mode not in ("auto", "min", "max") or patience < 0:
            raise ValueError(f"'mode' must be auto, min or max, and 'patience' >= 0, but got {mode!r} and {patience}.")
        self.monitor, self.min_delta, self.patience, self.verbose = monitor, abs(min_delta), patience, verbose
        is_error = any(word in monitor.lower() for word in ("loss", "mae", "mse", "distance", "perplexity"))
        self._sign = -1 if mode == "min" or (mode == "auto" and is_error) else 1
        self.best, self.wait = -self._sign * math.inf, 0

    def on_train_begin(self, run_context: RunContext) -> None:
        self.best, self.wait = -self._sign * math.inf, 0

    def _beats(self, value: float, other: float) -> bool:
        return self._sign * (value - other) > self.min_delta

    def _current(self, state: CallbackParams) -> float | None:
        if self.monitor == "loss":
            return float(loss_of(state.net_outputs))
        results = state.get("eval_results")
        if results and self.monitor not in results:
            raise ValueError(f"'monitor' is {self.monitor!r}, but the evaluation gives {['loss', *results]}.")
        if state.get("valid_dataset") is None and not results:
            logging.getLogger("sporeling").warning("Nothing is evaluated, so '%s' cannot be watched.", self.monitor)
        return float(np.mean(results[self.monitor])) if results else None


class EarlyStopping(_Plateau):
    """Stop when the watched value has not improved by `min_delta`, and beyond `baseline`, for `patience` epochs."""

    def __init__(
        self,
        monitor: str = "eval_loss",
        min_delta: float = 0,
        patience: int = 0,
        verbose: bool = False,
        mode: str = "auto",
        baseline: float | None = None,
        restore_best_weights: bool = False,
    ) -> None:
        super().__init__(monitor, min_delta, patience, verbose, mode)
        self.baseline, self.restore_best_weights, self.stopped_epoch = baseline, restore_best_weights, 0
        self._best_weights: list[tuple[Parameter, Tensor]] = []

    def on_train_epoch_end(self, run_context: RunContext) -> None:
        state = run_context.original_args()
        if (current := self._current(state)) is None:
            return
        self.wait += 1
        if self._beats(current, self.best):
            self.best = current
            if self.restore_best_weights:
                self._best_weights = [(p, Tensor(p._array())) for p in state.train_network.get_parameters()]
            if self.baseline is None or self._beats(current, self.baseline):
                self.wait = 0
        if self.wait >= max(1, self.patience):
            self.stopped_epoch = state.cur_epoch_num
            run_context.request_stop()
            for parameter, value in self._best_weights:
                parameter.set_data(value)
            if self.verbose:
                print(f"Epoch {self.stopped_epoch}: early stopping. The best {self.monitor} was {self.best}.")


class ReduceLROnPlateau(_Plateau):
    """Multiply the learning rate by `factor` when the watched value has not improved for `patience` epochs."""

    def __init__(
        self,
        monitor: str = "eval_loss",
        factor: float = 0.1,
        patience: int = 10,
        verbose: bool = False,
        mode: str = "auto",
        min_delta: float = 1e-4,
        cooldown: int = 0,
        min_lr: float = 0,
    ) -> None:
        super().__init__(monitor, min_delta, patience, verbose, mode)
        if not 0 < factor < 1:
            raise ValueError(f"For 'ReduceLROnPlateau', 'factor' must be between 0 and 1, but got {factor}.")
        self.factor, self.cooldown, self.min_lr, self._resting = factor, cooldown, min_lr, 0

    def on_train_epoch_end(self, run_context: RunContext) -> None:
        state = run_context.original_args()
        if (current := self._current(state)) is None:
            return
        self._resting = max(0, self._resting - 1)
        if self._beats(current, self.best):
            self.best, self.wait = current, 0
        elif not self._resting:
            self.wait += 1
            if self.wait >= self.patience:
                rates = _change_rates(state, lambda rate: min(rate, max(rate * self.factor, self.min_lr)))
                self.wait, self._resting = 0, self.cooldown
                if self.verbose:
                    print(
                        f"Epoch {state.cur_epoch_num}: the learning rate is now {', '.join(f'{r:g}' for r in rates)}."
                    )


class LearningRateScheduler(Callback):
    """After each step, set the learning rate to `learning_rate_function(rate, step)`."""

    def __init__(self, learning_rate_function: Callable[[float, int], float]) -> None:
        self.learning_rate_function = learning_rate_function

    def on_train_step_end(self, run_context: RunContext) -> None:
        self.step_end(run_context)

    def on_eval_step_end(self, run_context: RunContext) -> None:
        """Evaluation is no step of the schedule."""

    def step_end(self, run_context: RunContext) -> None:
        state = run_context.original_args()
        _change_rates(state, lambda rate: self.learning_rate_function(rate, state.cur_step_num))


def _change_rates(state: CallbackParams, change: Callable[[float], float]) -> list[float]:
    optimizer = state.train_network.optimizer if state.optimizer is None else state.optimizer
    given: Any = optimizer.learning_rate
    rates = list(dict.fromkeys(given if isinstance(given, tuple | list) else [given]))  # groups may share one
    if not all(isinstance(rate, Parameter) and rate.size == 1 for rate in rates):
        raise ValueError("A callback can change only a fixed learning rate, but the optimizer has a schedule.")
    for rate in rates:
        if (new := change(old := float(rate))) != old:
            rate.set_data(Tensor(np.full(rate.shape, new), rate.dtype))
    return [float(rate) for rate in rates]
