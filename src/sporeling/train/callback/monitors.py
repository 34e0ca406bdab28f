"""Callbacks that report."""

import math
import time
from typing import Any

import numpy as np

from sporeling.train.callback.base import Callback, RunContext, loss_of, step_in_epoch

__all__ = ["History", "LossMonitor", "TimeMonitor"]


class LossMonitor(Callback):
    """Print the loss every `per_print_times` steps, or never for 0, and raise if it is not finite."""

    def __init__(self, per_print_times: int = 1) -> None:
        if not isinstance(per_print_times, int) or per_print_times < 0:
            raise ValueError(f"For 'LossMonitor', 'per_print_times' must be an int >= 0, but got {per_print_times!r}.")
        self._per_print_times = per_print_times

    def step_end(self, run_context: RunContext) -> None:
        state = run_context.original_args()
        loss, place = loss_of(state.net_outputs), f"epoch: {state.get('cur_epoch_num', 1)} step: {step_in_epoch(state)}"
        if loss is not None and not math.isfinite(loss):
            raise ValueError(f"In {place}, the loss is {loss}, so training cannot go on.")
        if self._per_print_times and state.cur_step_num % self._per_print_times == 0:
            print(f"{place}, loss is {state.net_outputs if loss is None else float(loss)}", flush=True)

    def on_eval_step_end(self, run_context: RunContext) -> None:
        if "train_network" not in run_context.original_args():  # in `fit`, the metrics are reported instead
            self.step_end(run_context)

    def on_train_epoch_end(self, run_context: RunContext) -> None:
        state = run_context.original_args()
        if state.get("eval_results"):
            with np.printoptions(legacy="1.25"):  # numbers without their types
                print(f"Eval result: epoch {state.cur_epoch_num}, metrics: {state.metrics}", flush=True)
        self.epoch_end(run_context)


class TimeMonitor(Callback):
    """Print how long each epoch took and, with `data_time`, how much of that was spent waiting for data."""

    def __init__(self, data_size: int | None = None, data_time: bool = False) -> None:
        self.data_size, self.data_time = data_size, data_time
        self._started: dict[str, float] = {}  # by mode, since `fit` evaluates within a training epoch

    def epoch_begin(self, run_context: RunContext) -> None:
        self._started[run_context.original_args().get("mode", "train")] = time.perf_counter()

    def epoch_end(self, run_context: RunContext) -> None:
        state = run_context.original_args()
        mode, steps = state.get("mode", "train"), state.get("batch_num") or self.data_size or 1
        elapsed = 1000 * (time.perf_counter() - self._started[mode])
        report = f"{mode.title()} epoch time: {elapsed:5.3f} ms, per step time: {elapsed / steps:5.3f} ms"
        waited = f", per step data time: {1000 * state.get('data_seconds', 0) / steps:5.3f} ms"
        print(report + waited * self.data_time, flush=True)


class History(Callback):
    """Keep each epoch's last loss, and its metrics if it was evaluated."""

    def __init__(self) -> None:
        self.history: dict[str, list[Any]] = {}
        self.epoch: dict[str, list[int]] = {"epoch": []}

    def epoch_end(self, run_context: RunContext) -> None:
        state = run_context.original_args()
        self.epoch["epoch"].append(state.get("cur_epoch_num", 1))
        metrics = state.metrics if state.get("eval_results") else {}
        for name, value in {"net_output": loss_of(state.net_outputs), **metrics}.items():
            self.history.setdefault(name, []).append(value)

    def on_eval_epoch_end(self, run_context: RunContext) -> None:
        if "train_network" not in run_context.original_args():
            self.epoch_end(run_context)
