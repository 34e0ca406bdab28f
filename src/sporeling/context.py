"""Settings that hold for the whole process."""

from __future__ import annotations

import os
from collections.abc import Container, Mapping
from types import SimpleNamespace
from typing import Any, NamedTuple

__all__ = [
    "COMPATIBLE", "GRAPH_MODE", "LAX", "PYNATIVE_MODE", "STRICT", "ParallelMode", "get_auto_parallel_context",
    "get_context", "get_current_device", "reset_auto_parallel_context", "set_auto_parallel_context", "set_context",
    "set_deterministic", "set_device", "set_recursion_limit",
]  # fmt: skip

GRAPH_MODE, PYNATIVE_MODE = 0, 1
STRICT, COMPATIBLE, LAX = 0, 1, 2
RELEASE, DEBUG = 0, 1


class DeviceUnavailable(ValueError, RuntimeError):
    """Programs catch either type."""


class ParallelMode:
    STAND_ALONE = "stand_alone"
    DATA_PARALLEL = "data_parallel"
    HYBRID_PARALLEL = "hybrid_parallel"
    SEMI_AUTO_PARALLEL = "semi_auto_parallel"
    AUTO_PARALLEL = "auto_parallel"
    MODE_LIST = [STAND_ALONE, DATA_PARALLEL, HYBRID_PARALLEL, SEMI_AUTO_PARALLEL, AUTO_PARALLEL]  # noqa: RUF012


class _Option(NamedTuple):
    default: Any
    allowed: Container[Any] | None = None
    types: tuple[type, ...] = ()  # besides the default's


def _hints(**defaults: Any) -> dict[str, _Option]:
    """Options that tune other hardware, or only speed. They are checked and kept, and change no result."""
    return {name: _Option(default) for name, default in defaults.items()}


_POSITIVE = range(1, 2**63)
_JIT_CONFIG = {"jit_level": ("", "O0", "O1", "O2"), "infer_boost": ("on", "off")}
_OPTIONS = {
    "mode": _Option(PYNATIVE_MODE, (GRAPH_MODE, PYNATIVE_MODE)),
    "device_target": _Option("CPU", ("CPU", "GPU", "Ascend", "Davinci")),
    "device_id": _Option(0, range(4096)),
    "jit_syntax_level": _Option(LAX, (STRICT, COMPATIBLE, LAX)),
    "save_graphs": _Option(0, range(4), (bool,)),
    "save_graphs_path": _Option(".", None, (os.PathLike,)),
    "check_numerics": _Option(False),
    "max_call_depth": _Option(1000, _POSITIVE),
    "deterministic": _Option("OFF", ("ON", "OFF")),  # results are reproducible either way
    "debug_level": _Option(RELEASE, (RELEASE, DEBUG)),
    "memory_optimize_level": _Option("O0", ("O0", "O1")),
    "exec_order": _Option("bfs", ("bfs", "dfs", "gpto")),
    "precompile_only": _Option(False, (False,)),
    "grad_for_scalar": _Option(False, (False,)),
    **_hints(
        aoe_config={}, aoe_tune_mode="", ascend_config={}, auto_tune_mode="", check_bprop=False, compile_cache_path="",
        disable_format_transform=False, enable_auto_mixed_precision=False, enable_compile_cache=False,
        enable_dump=False, enable_graph_kernel=False, enable_parallel_split=False, enable_profiling=False,
        enable_reduce_precision=True, enable_sparse=False, env_config_path="", gpu_config={},
        graph_kernel_flags="", inter_op_parallel_num=0, jit_config={}, max_device_memory="1024GB", memory_offload="OFF",
        mempool_block_size="1GB", op_timeout=900, print_file_path="",
        profiling_options="training_trace", pynative_synchronize=False, reserve_class_name_in_scope=True,
        runtime_num_threads=0, save_dump_path="", support_binary=False, variable_memory_max_size="0",
    ),
}  # fmt: skip
_PARALLEL_OPTIONS = {
    "parallel_mode": _Option(ParallelMode.STAND_ALONE, ParallelMode.MODE_LIST),
    "device_num": _Option(1, range(1, 4097)),
    "global_rank": _Option(0, range(4096)),
    "pipeline_stages": _Option(1, _POSITIVE),
    "dataset_strategy": _Option("data_parallel", None, (tuple,)),
    **_hints(
        all_reduce_fusion_config=[], auto_parallel_search_mode="recursive_programming", comm_fusion={},
        enable_alltoall=False, enable_parallel_optimizer=False, full_batch=False, grad_accumulation_step=1,
        gradient_fp32_sync=True, gradients_mean=False, loss_repeated_mean=True, optimizer_weight_shard_size=-1,
        parallel_optimizer_config={}, parameter_broadcast=False, pipeline_config={},
        search_mode="recursive_programming", strategy_ckpt_config={}, strategy_ckpt_load_file="",
        strategy_ckpt_save_file="",
    ),
}  # fmt: skip


def _defaults(options: Mapping[str, _Option]) -> dict[str, Any]:
    return {name: option.default for name, option in options.items()}


settings = SimpleNamespace(**_defaults(_OPTIONS))
_parallel = _defaults(_PARALLEL_OPTIONS)


def _check_known(caller: str, name: str, options: Container[str]) -> None:
    if name not in options:
        raise ValueError(f"For '{caller}', there is no setting named {name!r}.")


def _check(caller: str, values: Mapping[str, Any], options: Mapping[str, _Option]) -> None:
    for name, value in values.items():
        _check_known(caller, name, options)
        default, allowed, more = options[name]
        types = (type(default), *more)
        if not isinstance(value, types) or (isinstance(value, bool) and bool not in types):
            raise TypeError(f"For '{caller}', '{name}' must be of type {types[0].__name__}, but got {value!r}.")
        if allowed is not None and value not in allowed:
            raise ValueError(f"For '{caller}', '{name}' must be in {allowed}, but got {value!r}.")


def _resolve_device(caller: str, target: str) -> str:
    target = os.environ.get("SPORELING_DEVICE") or target
    if target != "CPU":
        raise DeviceUnavailable(
            f"For '{caller}', the device '{target}' is not available: sporeling runs on 'CPU'. Ask for that, "
            "or run the script unchanged with `sporeling run --device CPU SCRIPT`."
        )
    return target


def _update(caller: str, values: dict[str, Any]) -> None:
    _check(caller, values, _OPTIONS)
    _check(caller, values.get("jit_config", {}), {name: _Option("", allowed) for name, allowed in _JIT_CONFIG.items()})
    if "device_target" in values:
        values["device_target"] = _resolve_device(caller, values["device_target"])
    if isinstance(values.get("save_graphs"), bool):
        values["save_graphs"] *= 2
    vars(settings).update(values)


def set_context(**kwargs: Any) -> None:
    """Change settings. If any is refused, none changes."""
    _update("set_context", kwargs)


def get_context(attr_key: str) -> Any:
    """The present value of a setting."""
    if attr_key in _JIT_CONFIG:
        return settings.jit_config.get(attr_key, "off" if attr_key == "infer_boost" else "")
    _check_known("get_context", attr_key, _OPTIONS)
    return getattr(settings, attr_key)


def get_jit_config() -> dict[str, str]:
    return dict(settings.jit_config)


class Device(NamedTuple):
    device_target: str
    device_id: int


def set_device(device_target: str, device_id: int | None = None) -> None:
    """Choose the device. The environment variable SPORELING_DEVICE overrides the choice."""
    _update("set_device", {"device_target": device_target, "device_id": 0 if device_id is None else device_id})


def get_current_device() -> Device:
    return Device(settings.device_target, settings.device_id)


def set_deterministic(deterministic: bool) -> None:
    """Results are reproducible whichever is chosen."""
    _check("set_deterministic", {"deterministic": deterministic}, {"deterministic": _Option(False)})
    settings.deterministic = "ON" if deterministic else "OFF"


def set_recursion_limit(recursion_limit: int = 1000) -> None:
    """How deep a compiled function may call itself."""
    _update("set_recursion_limit", {"max_call_depth": recursion_limit})


def set_auto_parallel_context(**kwargs: Any) -> None:
    """Describe how work is shared between devices. There is one device, on which every mode gives the same result."""
    _check("set_auto_parallel_context", kwargs, _PARALLEL_OPTIONS)
    for name in ("device_num", "pipeline_stages", "global_rank"):
        if kwargs.get(name, one := _PARALLEL_OPTIONS[name].default) != one:
            raise DeviceUnavailable(
                f"For 'set_auto_parallel_context', '{name}' must be {one}, but got {kwargs[name]}: "
                "sporeling runs on one device."
            )
    _parallel.update(kwargs)


def get_auto_parallel_context(attr_key: str) -> Any:
    _check_known("get_auto_parallel_context", attr_key, _parallel)
    return _parallel[attr_key]


def reset_auto_parallel_context() -> None:
    _parallel.update(_defaults(_PARALLEL_OPTIONS))
