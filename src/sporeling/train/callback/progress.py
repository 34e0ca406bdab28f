"""The progress bar that Model shows on a terminal."""

import sys
import time
from typing import Any

from sporeling.train.callback.base import Callback, RunContext, loss_of

_SECONDS_BETWEEN_DRAWS = 0.1


class ProgressBar(Callback):
    """It is drawn from the training thread, and erased at the end, so that only what the program prints remains."""

    def __init__(self, mode: str) -> None:
        from rich import console, progress

        self._mode, self._next_draw = mode, 0.0
        self._bar = progress.Progress(
            "{task.description}",
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            progress.TimeRemainingColumn(),
            "{task.fields[loss]}",
            console=console.Console(stderr=True),
            auto_refresh=False,
            transient=True,
            redirect_stdout=sys.stdout.isatty(),  # lines then appear above the bar; output to a file is left alone
        )

    def begin(self, run_context: RunContext) -> None:
        state = run_context.original_args()
        if state.mode == self._mode:
            epochs = state.epoch_num - state.initial_epoch if self._mode == "train" else 1
            self._task = self._bar.add_task(self._mode, total=epochs * state.batch_num, loss="")
            self._bar.start()

    def step_end(self, run_context: RunContext) -> None:
        state = run_context.original_args()
        if state.mode == self._mode and time.monotonic() >= self._next_draw:
            if self._mode == "train":
                loss, epoch = loss_of(state.net_outputs), f"epoch {state.cur_epoch_num}/{state.epoch_num}"
                self._bar.update(self._task, description=epoch, loss="" if loss is None else f"loss {loss:.4g}")
            self._bar.update(self._task, completed=state.cur_step_num, refresh=True)
            self._next_draw = time.monotonic() + _SECONDS_BETWEEN_DRAWS

    def __exit__(self, *error: Any) -> None:
        self._bar.stop()
