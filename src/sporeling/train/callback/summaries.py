"""Summaries of a run, as event files that TensorBoard opens."""

import io
import logging
import os
import re
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np

from sporeling.formats import tfrecord
from sporeling.formats.atomic import StrPath
from sporeling.formats.protos import message_classes
from sporeling.ir import Array
from sporeling.train.callback.base import Callback, RunContext, loss_of

__all__ = ["SummaryCollector", "SummaryRecord"]

_Event = message_classes(
    "summary",
    {
        "Event": {1: "double wall_time", 2: "int64 step", 3: "string file_version", 5: "Summary summary"},
        "Summary": {1: "Value* value"},
        "Value": {1: "string tag", 2: "float simple_value", 4: "Image image", 5: "Histogram histo"},
        "Image": {1: "int32 height", 2: "int32 width", 3: "int32 colorspace", 4: "bytes encoded_image_string"},
        "Histogram": {1: "double min", 2: "double max", 3: "double num", 4: "double sum", 5: "double sum_squares"}
        | {6: "double* bucket_limit", 7: "double* bucket"},
    },
)["Event"]


def _scalar(array: Array) -> dict[str, Any]:
    return {"simple_value": array.item()}


def _histogram(array: Array) -> dict[str, Any]:
    values = array[np.isfinite(array)]
    counts, edges = np.histogram(values, 30)
    moments = {"num": values.size, "sum": values.sum(), "sum_squares": values @ values}
    return {"histo": {"min": edges[0], "max": edges[-1], **moments, "bucket_limit": edges[1:], "bucket": counts}}


def _image(array: Array) -> dict[str, Any]:
    from PIL import Image

    if array.ndim != 4 or array.shape[1] not in (1, 3):
        raise ValueError(f"An image summary must be [N, 1 or 3, H, W], but got the shape {array.shape}.")
    strip = np.concatenate(array.transpose(0, 2, 3, 1), 1)
    if strip.min() < 0 or strip.max() <= 1 or strip.max() > 255:  # not levels yet
        strip = 255 * (strip - strip.min()) / (np.ptp(strip) or 1)
    height, width, channels = strip.shape
    Image.fromarray(strip.astype(np.uint8).repeat(3 // channels, 2)).save(png := io.BytesIO(), "png")
    return {"image": {"height": height, "width": width, "colorspace": 3, "encoded_image_string": png.getvalue()}}


_PLUGINS = {"scalar": _scalar, "histogram": _histogram, "tensor": _histogram, "image": _image}


class SummaryRecord:
    """Add values, then `record` them under a step. A "tensor" is shown as its histogram."""

    def __init__(
        self,
        log_dir: StrPath,
        file_prefix: str = "events",
        file_suffix: str = "_MS",
        num_process: int = 32,
        network: Any = None,
        max_file_size: int | None = None,
        raise_exception: bool = False,
        export_options: None = None,
    ) -> None:
        if export_options:
            raise ValueError("For 'SummaryRecord', 'export_options' is unsupported.")
        name = f"{file_prefix}.out.tfevents.{time.time_ns()}.{os.getpid()}{file_suffix}"
        if Path(name).name != name:
            raise ValueError(f"For 'SummaryRecord', the prefix and suffix must not hold a folder, but give {name!r}.")
        Path(log_dir).mkdir(parents=True, exist_ok=True)
        self.log_dir = str(Path(log_dir, name).absolute())
        self._file, self._limit = open(self.log_dir, "xb", buffering=0), max_file_size  # noqa: SIM115
        self._pending: dict[tuple[str, str], dict[str, Any]] = {}
        self._write(_Event(wall_time=time.time(), file_version="brain.Event:2"))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: Any) -> None:
        self.close()

    def set_mode(self, mode: str) -> None:
        """Both modes record alike."""
        if mode not in ("train", "eval"):
            raise ValueError(f"For 'set_mode', the mode must be 'train' or 'eval', but got {mode!r}.")

    def add_value(self, plugin: str, name: str, value: Any) -> None:
        if plugin not in _PLUGINS:
            raise ValueError(f"For 'add_value', 'plugin' must be one of {list(_PLUGINS)}, but got {plugin!r}.")
        self._pending[plugin, name] = {"tag": name, **_PLUGINS[plugin](np.array(value, np.float64))}

    def record(self, step: int, train_network: Any = None, plugin_filter: Callable[[str], bool] | None = None) -> bool:
        """Write what was added since the last call. Returns False if `max_file_size` leaves no room."""
        values = [value for (plugin, _), value in self._pending.items() if not plugin_filter or plugin_filter(plugin)]
        self._pending.clear()
        return self._write(_Event(wall_time=time.time(), step=step, summary={"value": values}))

    def flush(self) -> None:
        os.fsync(self._file.fileno())

    def close(self) -> None:
        self._file.close()

    def _write(self, event: Any) -> bool:
        record = tfrecord.frame(event.SerializeToString())
        if fits := self._limit is None or self._file.tell() + len(record) <= self._limit:
            self._file.write(record)
        return fits


class SummaryCollector(Callback):
    """Record the loss and histograms of parameters every `collect_freq` steps, and each evaluation's metrics.

    In `collect_specified_data`, "collect_metric" turns the numbers on or off, and "histogram_regular" is a pattern
    for the parameters' names (by default the first five are taken).
    """

    def __init__(
        self,
        summary_dir: StrPath,
        collect_freq: int = 10,
        num_process: int = 32,
        collect_specified_data: Mapping[str, Any] | None = None,
        keep_default_action: bool = True,
        custom_lineage_data: None = None,
        collect_tensor_freq: int | None = None,
        max_file_size: int | None = None,
        export_options: None = None,
    ) -> None:
        if not isinstance(collect_freq, int) or collect_freq < 1:
            raise ValueError(f"For 'SummaryCollector', 'collect_freq' must be positive, but got {collect_freq!r}.")
        wanted = dict(collect_specified_data or {})
        self._numbers, self._pattern = (
            wanted.pop("collect_metric", keep_default_action),
            wanted.pop("histogram_regular", None),
        )
        others = wanted | {"custom_lineage_data": custom_lineage_data, "export_options": export_options}
        if unsupported := [name for name, value in others.items() if value]:
            logging.getLogger("sporeling").warning("TensorBoard files have no place for %s.", ", ".join(unsupported))
        self._folder, self._frequency, self._limit = summary_dir, collect_freq, max_file_size
        self._histogram_frequency, self._default_histograms = (
            collect_tensor_freq or collect_freq,
            5 * keep_default_action,
        )
        self._step = 0

    def __enter__(self) -> Self:
        self._record = SummaryRecord(self._folder, max_file_size=self._limit)
        return self

    def __exit__(self, *error: Any) -> None:
        self._record.close()

    def on_train_step_end(self, run_context: RunContext) -> None:
        state = run_context.original_args()
        self._step = step = state.cur_step_num
        wants_loss, wants_histograms = (
            step == 1 or step % n == 0 for n in (self._frequency, self._histogram_frequency)
        )
        if wants_loss and self._numbers and (loss := loss_of(state.net_outputs)) is not None:
            self._record.add_value("scalar", "loss", loss)
        if wants_histograms:
            parameters = state.network.trainable_params()
            chosen = (
                [p for p in parameters if re.match(self._pattern, p.name)]
                if self._pattern
                else parameters[: self._default_histograms]
            )
            for parameter in chosen:
                self._record.add_value("histogram", parameter.name, parameter)
        if wants_loss or wants_histograms:
            self._record.record(step)

    def on_eval_end(self, run_context: RunContext) -> None:
        for name, value in run_context.original_args().metrics.items():
            if self._numbers and np.isscalar(value):
                self._record.add_value("scalar", f"eval/{name}", value)
        self._record.record(self._step)
