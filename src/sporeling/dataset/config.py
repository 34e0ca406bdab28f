"""Settings that all pipelines share."""

import inspect
import os
import random
from collections.abc import Callable
from typing import Any

import numpy as np

from sporeling.common import seed as global_seed
from sporeling.dataset import checks

DEFAULT_SEED = 5489
_values: dict[str, Any] = {}


def set_seed(seed: int) -> None:
    """Make shuffling and random transforms repeat. It also seeds `random` and `np.random`."""
    _values["seed"] = checks.integer("set_seed", "seed", seed, 0, 2**32 - 1)
    random.seed(_values["seed"])
    np.random.seed(seed)


def chosen_seed() -> int | None:
    """The seed of the pipelines or else the global one, if either was set."""
    seed: int | None = _values.get("seed", global_seed.get_seed())
    return seed


def get_seed() -> int:
    return DEFAULT_SEED if (seed := chosen_seed()) is None else seed


def set_prefetch_size(size: int) -> None:
    """The most rows that a pipeline prepares ahead of its reader."""
    _values["prefetch_size"] = checks.integer("set_prefetch_size", "size", size, 1)


def get_prefetch_size() -> int:
    return int(_values.get("prefetch_size", 16))


def set_num_parallel_workers(num: int) -> None:
    """The most threads that a built-in source or transform uses when it is given no number."""
    _values["workers"] = checks.integer("set_num_parallel_workers", "num", num, 1)


def get_num_parallel_workers() -> int:
    return int(_values.get("workers", 8))


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _hint(name: str, argument: str, default: bool | int) -> tuple[Callable[..., None], Callable[[], Any]]:
    """A setting that tunes MindSpore's engine, and that no result depends on. It is only remembered."""
    signature = inspect.Signature([inspect.Parameter(argument, inspect.Parameter.POSITIONAL_OR_KEYWORD)])

    def setter(*args: Any, **kwargs: Any) -> None:
        (value,) = signature.bind(*args, **kwargs).args
        _values[name] = checks.instance(f"set_{name}", argument, value, type(default))

    setter.__signature__ = signature  # type: ignore[attr-defined]
    return setter, lambda: _values.get(name, default)


set_auto_num_workers, get_auto_num_workers = _hint("auto_num_workers", "enable", False)
set_auto_offload, get_auto_offload = _hint("auto_offload", "offload", False)
set_autotune_interval, get_autotune_interval = _hint("autotune_interval", "interval", 0)
set_callback_timeout, get_callback_timeout = _hint("callback_timeout", "timeout", 60)
set_enable_autotune, get_enable_autotune = _hint("enable_autotune", "enable", False)
set_enable_shared_mem, get_enable_shared_mem = _hint("enable_shared_mem", "enable", True)
set_enable_watchdog, get_enable_watchdog = _hint("enable_watchdog", "enable", True)
set_fast_recovery, get_fast_recovery = _hint("fast_recovery", "fast_recovery", True)
set_monitor_sampling_interval, get_monitor_sampling_interval = _hint("monitor_sampling_interval", "interval", 1000)
set_multiprocessing_timeout_interval, get_multiprocessing_timeout_interval = _hint(
    "multiprocessing_timeout_interval", "interval", 300
)
set_numa_enable, get_numa_enable = _hint("numa_enable", "numa_enable", False)


class DatasetCache:
    """A request for MindSpore's cache server. There is none here, so rows are computed again each epoch."""

    def __init__(
        self,
        session_id: int,
        size: int = 0,
        spilling: bool = False,
        hostname: str | None = None,
        port: int | None = None,
        num_connections: int | None = None,
        prefetch_size: int | None = None,
    ) -> None:
        self.session_id = checks.integer(self, "session_id", session_id)
