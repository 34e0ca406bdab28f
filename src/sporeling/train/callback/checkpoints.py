"""Callbacks that save checkpoints."""

import os
import re
import signal
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from sporeling.formats.atomic import StrPath
from sporeling.formats.checkpoint import load_checkpoint, save_checkpoint, wait_for_saves
from sporeling.train.callback.base import Callback, CallbackParams, RunContext, step_in_epoch

__all__ = ["BackupAndRestore", "CheckpointConfig", "ModelCheckpoint", "OnRequestExit"]


@dataclass
class CheckpointConfig:
    """Steps take precedence over seconds, and a number of files to keep over minutes between kept files."""

    save_checkpoint_steps: int | None = 1
    save_checkpoint_seconds: int | None = 0
    keep_checkpoint_max: int | None = 5
    keep_checkpoint_per_n_minutes: int | None = 0
    integrated_save: bool = True
    async_save: bool | str = False
    saved_network: Any = None
    append_info: Sequence[str | dict[str, Any]] | None = None
    enc_key: bytes | None = None
    enc_mode: str = "AES-GCM"
    exception_save: bool = False
    crc_check: bool = False
    remove_redundancy: bool = False
    format: str = "ckpt"

    def __post_init__(self) -> None:
        counts = {name: value for name, value in vars(self).items() if "_checkpoint_" in name and value is not None}
        for name, count in counts.items():
            if not isinstance(count, int) or count < 0:
                kind = ValueError if isinstance(count, int) else TypeError
                raise kind(f"For 'CheckpointConfig', '{name}' must be an int >= 0, but got {count!r}.")
        if not any(counts.values()):
            raise ValueError("For 'CheckpointConfig', the steps, seconds, maximum and minutes cannot all be 0.")
        if self.enc_key is not None or self.remove_redundancy or self.format not in ("ckpt", "safetensors"):
            raise ValueError("For 'CheckpointConfig', only whole, unencrypted 'ckpt' and 'safetensors' are supported.")
        for item in self.append_info or ():
            if not isinstance(item, dict) and item not in ("epoch_num", "step_num"):
                raise ValueError(f"'append_info' takes 'epoch_num', 'step_num' and dicts, but got {item!r}.")
        if self.save_checkpoint_steps:
            self.save_checkpoint_seconds = None
        if self.keep_checkpoint_max or not self.keep_checkpoint_per_n_minutes:
            self.keep_checkpoint_max, self.keep_checkpoint_per_n_minutes = self.keep_checkpoint_max or 1, None

    @property
    def append_dict(self) -> dict[str, Any]:
        """`append_info` as one dict, whose "epoch_num" and "step_num" are the counts to start from."""
        items = self.append_info or ()
        counters = {item: 0 for item in items if isinstance(item, str)}
        return counters | {key: value for item in items if isinstance(item, dict) for key, value in item.items()}

    def get_checkpoint_policy(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if "_checkpoint_" in name or name == "saved_network"}


class ModelCheckpoint(Callback):
    """Save `<prefix>-<epoch>_<step>.ckpt` as training goes and at its end. It deletes only files that it wrote."""

    def __init__(
        self,
        prefix: str | Callable[[CallbackParams], str] = "CKP",
        directory: StrPath | Callable[[CallbackParams], StrPath] | None = None,
        config: CheckpointConfig | None = None,
    ) -> None:
        if not callable(prefix) and (not isinstance(prefix, str) or "/" in prefix):
            raise ValueError(f"For 'ModelCheckpoint', 'prefix' must be a string without '/', but got {prefix!r}.")
        if not isinstance(config, CheckpointConfig | None):
            raise TypeError(f"For 'ModelCheckpoint', 'config' must be a CheckpointConfig, but got {config!r:.80}.")
        self._prefix, self._config = prefix, config or CheckpointConfig()
        self._directory = directory if callable(directory) else os.path.abspath(directory or ".")
        self._files: list[tuple[Path, float]] = []  # with when each was saved, oldest first
        self._state: CallbackParams | None = None
        self._stem, self._last_step, self._last_time = "", 0, time.monotonic()

    @property
    def latest_ckpt_file_name(self) -> str:
        return str(self._files[-1][0]) if self._files else ""

    def step_end(self, run_context: RunContext) -> None:
        self._state = state = run_context.original_args()
        if state.get("mode") == "eval":
            return
        if state.cur_step_num <= self._last_step:  # another run, which counts from the start again
            self._stem, self._last_step = "", 0
        steps, seconds = self._config.save_checkpoint_steps, self._config.save_checkpoint_seconds
        if (steps and state.cur_step_num >= self._last_step + steps) or (
            seconds and time.monotonic() >= self._last_time + seconds
        ):
            self._save(state)

    def end(self, run_context: RunContext) -> None:
        state = run_context.original_args()
        if state.get("mode") != "eval" and state.cur_step_num not in (0, self._last_step):
            self._save(state)
        self._prune()

    def __exit__(self, *error: Any) -> None:
        if error and error[0] and self._config.exception_save and self._state:
            self._save(self._state, "_breakpoint")
        wait_for_saves()

    def _save(self, state: CallbackParams, suffix: str = "") -> None:
        config, extras = self._config, self._config.append_dict
        folder = Path(self._directory(state) if callable(self._directory) else self._directory)
        if callable(self._prefix):
            name = self._prefix(state)
        else:
            self._stem = self._stem or _unused_stem(folder, self._prefix)
            name = f"{self._stem}-{state.cur_epoch_num}_{step_in_epoch(state)}"
        for counter in extras.keys() & {"epoch_num", "step_num"}:
            extras[counter] += state[f"cur_{counter}"]
        path = folder / f"{name}{suffix}.{config.format}"
        network = state.train_network if config.saved_network is None else config.saved_network
        self._prune()
        save_checkpoint(
            network, path, True, config.async_save, extras, crc_check=config.crc_check, format=config.format
        )
        self._last_step, self._last_time = state.cur_step_num, time.monotonic()
        self._files = [*(file for file in self._files if file[0] != path), (path, self._last_time)]
        state.latest_ckpt_file, state.last_save_ckpt_step = str(path), self._last_step
        if not config.async_save:
            self._prune()

    def _prune(self) -> None:
        wait_for_saves()  # an old file goes only once its successor is whole
        files, minutes = self._files, self._config.keep_checkpoint_per_n_minutes
        if minutes:
            if len(files) > 2 and files[-2][1] - files[-3][1] < 60 * minutes:
                files.pop(-2)[0].unlink(missing_ok=True)
            return
        while len(files) > (self._config.keep_checkpoint_max or 1):
            files.pop(0)[0].unlink(missing_ok=True)


def _unused_stem(folder: Path, prefix: str) -> str:
    """`prefix`, or `prefix_<n>` if the folder has checkpoints of earlier runs."""
    pattern = re.compile(rf"{re.escape(prefix)}(?:_(\d+))?-\d+_\d+(?:_breakpoint)?\.(?:ckpt|safetensors)")
    taken = [int(match[1] or 0) for path in folder.glob("*") if (match := pattern.fullmatch(path.name))]
    return f"{prefix}_{max(taken) + 1}" if taken else prefix


class BackupAndRestore(Callback):
    """Keep `backup.ckpt` up to date, each epoch or every `save_freq` steps, and load it when training starts."""

    def __init__(self, backup_dir: StrPath, save_freq: str | int = "epoch", delete_checkpoint: bool = True) -> None:
        if save_freq != "epoch" and (not isinstance(save_freq, int) or save_freq < 1):
            raise ValueError(f"For 'BackupAndRestore', 'save_freq' must be 'epoch' or positive, but got {save_freq!r}.")
        self._path = Path(backup_dir, "backup.ckpt").absolute()
        self.save_freq, self.delete_checkpoint = save_freq, delete_checkpoint

    def on_train_begin(self, run_context: RunContext) -> None:
        if self._path.exists():
            load_checkpoint(self._path, run_context.original_args().train_network)

    def on_train_step_end(self, run_context: RunContext) -> None:
        state = run_context.original_args()
        if self.save_freq != "epoch" and state.cur_step_num % self.save_freq == 0:
            save_checkpoint(state.train_network, self._path)

    def on_train_epoch_end(self, run_context: RunContext) -> None:
        if self.save_freq == "epoch":
            save_checkpoint(run_context.original_args().train_network, self._path)

    def on_train_end(self, run_context: RunContext) -> None:
        if self.delete_checkpoint:
            self._path.unlink(missing_ok=True)


class OnRequestExit(Callback):
    """On a signal, finish the step, save `<file_name>_train.ckpt`, and end training."""

    def __init__(
        self,
        save_ckpt: bool = True,
        save_mindir: bool = True,
        file_name: str = "Net",
        directory: StrPath = "./",
        config_file: None = None,
        sig: int = signal.SIGTERM,
    ) -> None:
        if save_mindir or config_file is not None:
            raise ValueError("For 'OnRequestExit', pass save_mindir=False and no 'config_file': they are unsupported.")
        self._path = Path(directory, f"{file_name}_train.ckpt").absolute() if save_ckpt else None
        self._signal, self._is_requested = sig, False

    def __enter__(self) -> Self:
        self._is_requested = False
        self._previous_handler = signal.signal(self._signal, lambda *_: setattr(self, "_is_requested", True))
        return self

    def __exit__(self, *error: Any) -> None:
        signal.signal(self._signal, self._previous_handler)

    def on_train_step_end(self, run_context: RunContext) -> None:
        if self._is_requested:
            run_context.request_stop()
            if self._path:
                save_checkpoint(run_context.original_args().train_network, self._path)
