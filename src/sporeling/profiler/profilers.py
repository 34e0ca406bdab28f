"""MindSpore's two profiler classes."""

from __future__ import annotations

import enum
import json
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from sporeling.formats.atomic import StrPath, replacing
from sporeling.profiler import reports
from sporeling.profiler.measurements import Measurements
from sporeling.tensor import active
from sporeling.transforms.recorder import Recorder

# Options of MindSpore's that ask for what is always collected here, or for counters of other hardware.
_HINTS = frozenset((
    "aic_metrics", "data_simplification", "experimental_config", "hbm_ddr", "l2_cache", "parallel_strategy", "pcie",
    "profile_memory", "profiler_level", "record_shapes", "sync_enable", "with_stack",
))  # fmt: skip


class ProfilerActivity(enum.Enum):
    NPU = "NPU"
    GPU = "GPU"
    CPU = "CPU"


@dataclass(frozen=True, kw_only=True)
class schedule:
    """After `skip_first` steps: `repeat` cycles (0 for no end), each of which measures its last `active` steps."""

    wait: int
    active: int
    warmup: int = 0
    repeat: int = 0
    skip_first: int = 0

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            least = int(name == "active")
            if type(value) is not int or value < least:
                raise ValueError(f"For 'schedule', '{name}' must be an int of at least {least}, but got {value!r}.")

    def steps_left(self, step: int) -> int:
        """How many measured steps the cycle has from this one on, or 0 if this one is not measured."""
        length = self.wait + self.warmup + self.active
        cycle, position = divmod(step - self.skip_first, length)
        is_measured = cycle >= 0 and (not self.repeat or cycle < self.repeat) and length - position <= self.active
        return length - position if is_measured else 0


class Profiler:
    """Measures from its creation, or from `start`, to `stop`. `analyse` then writes the tables and the trace."""

    def __init__(
        self,
        *,
        output_path: StrPath = "./data",
        start_profile: bool = True,
        activities: Iterable[ProfilerActivity] | None = None,
        schedule: schedule | None = None,
        on_trace_ready: Callable[[Profiler], object] | None = None,
        **hints: Any,
    ) -> None:
        name = type(self).__name__
        if unknown := [key for key, value in hints.items() if key not in _HINTS and (key != "data_process" or value)]:
            raise ValueError(f"For '{name}', the option '{unknown[0]}' is not supported.")
        if activities is not None and ProfilerActivity.CPU not in (activities := list(activities)):
            raise ValueError(f"For '{name}', the activities must include the CPU, but got {activities}.")
        if schedule is not None and not hasattr(schedule, "steps_left"):
            raise TypeError(f"For '{name}', 'schedule' must be a profiler.schedule, but got {schedule!r}.")
        self.output_path, self.measurements = os.path.abspath(output_path), Measurements()
        self._schedule, self._on_trace_ready = schedule, on_trace_ready
        self._metadata: dict[str, Any] = {}
        self._step, self._is_started = 0, False
        if start_profile:
            self.start()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    @property
    def _steps_left(self) -> float:
        return 0 if not self._is_started else self._schedule.steps_left(self._step) if self._schedule else float("inf")

    def start(self) -> None:
        """Begin, or go on after `stop`."""
        _run_what_is_pending()
        self._is_started = True
        self.measurements.listen(self._steps_left > 0)

    def stop(self) -> None:
        was_measuring, self._is_started = self._steps_left > 0, False
        try:
            _run_what_is_pending()
        finally:
            self.measurements.listen(False)
        if was_measuring and self._on_trace_ready:
            self._on_trace_ready(self)

    def step(self) -> None:
        """Mark the end of a training step."""
        _run_what_is_pending()
        if steps_left := self._steps_left:
            self.measurements.end_step(self._step)
        self._step += 1
        if steps_left == 1 and self._on_trace_ready:
            self.measurements.listen(False)
            self._on_trace_ready(self)
        self.measurements.listen(self._steps_left > 0)

    def add_metadata(self, key: str, value: str) -> None:
        """Keep a string in the trace."""
        self._metadata[key] = value

    def add_metadata_json(self, key: str, value: str) -> None:
        """Keep the value that a JSON text stands for in the trace."""
        self._metadata[key] = json.loads(value)

    def summary(self, most_rows: int | None = 15) -> str:
        """The tables: by kernel, by line, and of compilations."""
        return reports.summary(self.measurements, most_rows)

    def save(self, folder: StrPath, pretty: bool = False) -> None:
        """Write `summary.txt` and `trace.json`, with all that has been measured so far."""
        trace = json.dumps(reports.trace(self.measurements, self._metadata), indent=1 if pretty else None)
        for name, text in ("summary.txt", self.summary(None)), ("trace.json", trace):
            with replacing(Path(folder, name)) as scratch:
                scratch.write_text(text, "utf-8")

    def analyse(self, *, pretty: bool = False, mode: str = "sync") -> None:
        """Stop, and `save` in the folder `profiler` of `output_path`. `mode` is a hint."""
        self.stop()
        self.save(Path(self.output_path, "profiler"), pretty)


class profile(Profiler):
    """A Profiler that saves its results when it stops, unless `on_trace_ready` is given."""

    def __init__(self, activities: Iterable[ProfilerActivity] | None = None, **options: Any) -> None:
        options["on_trace_ready"] = options.get("on_trace_ready") or tensorboard_trace_handler()
        super().__init__(activities=activities, **options)


def tensorboard_trace_handler(
    dir_name: StrPath | None = None, worker_name: str | None = None, analyse_flag: bool = True, async_mode: bool = False
) -> Callable[[Profiler], None]:
    """An `on_trace_ready` that saves in the folder `worker_name` of `dir_name`. The other two options are hints."""
    return lambda profiler: profiler.save(Path(dir_name or profiler.output_path, worker_name or "profiler"))


def _run_what_is_pending() -> None:
    """PyNative mode computes late, and the work belongs to the stretch in which it was asked for."""
    if isinstance(tape := active.tape, Recorder):
        tape.flush()
