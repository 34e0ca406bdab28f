"""Callbacks, and what they are told."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np

from sporeling.tensor import Tensor

__all__ = ["Callback", "LambdaCallback", "RunContext"]

MOMENTS = ("begin", "epoch_begin", "step_begin", "step_end", "epoch_end", "end")


class CallbackParams(dict[str, Any]):
    """The state of a run, by key or by attribute."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(f"The state of this run has no '{name}', but only {sorted(self)}.") from None

    def __setattr__(self, name: str, value: Any) -> None:
        self[name] = value


class RunContext:
    def __init__(self, original_args: dict[str, Any]) -> None:
        if not isinstance(original_args, dict):
            raise TypeError(
                f"For 'RunContext', 'original_args' must be a dict, but got {type(original_args).__name__}."
            )
        self._original_args, self._stop_requested = original_args, False

    def original_args(self) -> Any:
        return self._original_args

    def request_stop(self) -> None:
        """End training after this step."""
        self._stop_requested = True

    def get_stop_requested(self) -> bool:
        return self._stop_requested


class Callback:
    """Define `on_train_<moment>` and `on_eval_<moment>`, or just `<moment>` for both."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: Any) -> None:
        """Runs however the run ends."""

    def begin(self, run_context: RunContext) -> None: ...
    def epoch_begin(self, run_context: RunContext) -> None: ...
    def step_begin(self, run_context: RunContext) -> None: ...
    def step_end(self, run_context: RunContext) -> None: ...
    def epoch_end(self, run_context: RunContext) -> None: ...
    def end(self, run_context: RunContext) -> None: ...

    def _forward(moment: str) -> Callable[[Any, RunContext], None]:  # type: ignore[misc]
        return lambda self, run_context: getattr(self, moment)(run_context)

    on_train_begin = on_eval_begin = _forward("begin")
    on_train_epoch_begin = on_eval_epoch_begin = _forward("epoch_begin")
    on_train_step_begin = on_eval_step_begin = _forward("step_begin")
    on_train_step_end = on_eval_step_end = _forward("step_end")
    on_train_epoch_end = on_eval_epoch_end = _forward("epoch_end")
    on_train_end = on_eval_end = _forward("end")
    del _forward


class CallbackManager(Callback):
    """Several callbacks as one."""

    def __init__(self, callbacks: Callback | Sequence[Callback] | None) -> None:
        self.callbacks = list(callbacks) if isinstance(callbacks, list | tuple) else [callbacks] if callbacks else []
        for callback in self.callbacks:
            if not isinstance(callback, Callback):
                raise TypeError(f"'callbacks' must be Callback objects, but got {callback!r:.80}.")
        for name in (f"{phase}{moment}" for phase in ("", "on_train_", "on_eval_") for moment in MOMENTS):
            setattr(self, name, self._calling_all(name))

    def _calling_all(self, name: str) -> Callable[[RunContext], None]:
        def call(run_context: RunContext) -> None:
            for callback in self.callbacks:
                getattr(callback, name)(run_context)

        return call

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as entered:
            for callback in self.callbacks:
                entered.enter_context(callback)  # type: ignore[arg-type]
            self._entered = entered.pop_all()
        return self

    def __exit__(self, *error: Any) -> None:
        self._entered.__exit__(*error)


class LambdaCallback(Callback):
    """A callback made of functions of the RunContext."""

    def __init__(
        self, *functions: Callable[[RunContext], Any] | None, **named: Callable[[RunContext], Any] | None
    ) -> None:
        order = ("epoch_begin", "epoch_end", "step_begin", "step_end", "begin", "end")
        names = [f"on_{phase}_{moment}" for phase in ("train", "eval") for moment in order]
        for name, function in (dict(zip(names, functions, strict=False)) | named).items():
            if name not in names or not (function is None or callable(function)):
                raise TypeError(f"For 'LambdaCallback', '{name}' must be a function, and one of {names}.")
            if function is not None:
                setattr(self, name, function)


def loss_of(outputs: Any) -> Any:
    """The mean of a step's loss, which is its output or the first of them. It waits for the step."""
    loss = outputs[0] if isinstance(outputs, tuple | list) and outputs else outputs
    return (
        np.mean(loss._array() if isinstance(loss, Tensor) else loss)
        if isinstance(loss, Tensor | np.ndarray | float)
        else None
    )


def step_in_epoch(state: CallbackParams) -> int:
    return int((state.cur_step_num - 1) % state.batch_num + 1)
