"""Saving parameters to a file, and loading them into a network."""

import logging
import os
from collections.abc import Callable, Collection, Iterable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from sporeling.formats import ckpt, safetensor
from sporeling.formats.atomic import StrPath, replacing
from sporeling.formats.ckpt import Entry
from sporeling.tensor import Parameter, Tensor
from sporeling.tensor.tensor import as_array

__all__ = [
    "async_ckpt_thread_status",
    "load_checkpoint",
    "load_checkpoint_async",
    "load_param_into_net",
    "save_checkpoint",
]

_FORMATS = {"ckpt": ckpt, "safetensors": safetensor}
_log = logging.getLogger("sporeling")
_saves: list[Future[None]] = []  # the asynchronous save that nobody has waited for yet, if any
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_saves.clear)


def save_checkpoint(
    save_obj: Any,
    ckpt_file_name: StrPath,
    integrated_save: bool = True,
    async_save: bool | str = False,
    append_dict: Mapping[str, Any] | None = None,
    enc_key: bytes | None = None,
    enc_mode: str = "AES-GCM",
    choice_func: Callable[[str], bool] | None = None,
    crc_check: bool = False,
    format: str = "ckpt",
) -> None:
    """Save a Cell, a dict of tensors, or a list of Parameters or of `{"name": ..., "data": ...}`, atomically."""
    path = _path_for("save_checkpoint", ckpt_file_name, format, enc_key)
    if path.is_dir():
        raise IsADirectoryError(f"For 'save_checkpoint', '{path}' is a directory, not a file name.")
    path = path if path.name.endswith(f".{format}") else path.with_name(f"{path.name}.{format}")
    if not isinstance(append_dict, Mapping | None):
        raise TypeError(f"For 'save_checkpoint', 'append_dict' must be a dict, but got {type(append_dict).__name__}.")
    values = {name: value for name, value in _named_values(save_obj).items() if not choice_func or choice_func(name)}
    entries = {name: _entry(name, value, bool(async_save)) for name, value in {**values, **(append_dict or {})}.items()}
    if not entries:
        raise ValueError(f"For 'save_checkpoint', there is nothing to save to '{path}'.")

    def write() -> None:
        with replacing(path) as scratch:
            _FORMATS[format].write(scratch, entries, crc_check)

    def report(save: Future[None]) -> None:
        if error := save.exception():
            _log.error("The checkpoint '%s' was not saved: %s", path, error)

    wait_for_saves()
    if async_save:
        _saves.append(_in_background(write))
        _saves[-1].add_done_callback(report)
    else:
        write()


def wait_for_saves() -> None:
    """Let an asynchronous save finish, and raise its error if it failed."""
    while _saves:
        _saves.pop().result()


def async_ckpt_thread_status() -> bool:
    """Whether an asynchronous save is still writing."""
    return not all(save.done() for save in _saves)


def load_checkpoint(
    ckpt_file_name: StrPath,
    net: Any = None,
    strict_load: bool = False,
    filter_prefix: str | Iterable[str] | None = None,
    dec_key: bytes | None = None,
    dec_mode: str = "AES-GCM",
    specify_prefix: str | Iterable[str] | None = None,
    choice_func: Callable[[str], bool] | None = None,
    crc_check: bool = False,
    remove_redundancy: bool = False,
    format: str = "ckpt",
) -> dict[str, Any]:
    """Read a checkpoint into a dict of Parameters and strings, and into `net` if one is given."""
    path = _path_for("load_checkpoint", ckpt_file_name, format, dec_key)
    wait_for_saves()
    if not path.is_file():
        raise ValueError(f"For 'load_checkpoint', the file '{path}' does not exist.")
    dropped, kept = (
        (prefixes,) if isinstance(prefixes, str) else tuple(prefixes)
        for prefixes in (filter_prefix or (), specify_prefix or "")
    )
    loaded: dict[str, Any] = {}
    try:
        if not path.stat().st_size:
            raise ValueError("it is empty")
        for name, entry in _FORMATS.get(path.suffix[1:], _FORMATS[format]).read(path, crc_check):
            if name.startswith(kept) and not name.startswith(dropped) and (not choice_func or choice_func(name)):
                loaded[name] = entry if isinstance(entry, str) else Parameter(Tensor(entry), name=name)
    except ValueError as error:
        raise ValueError(f"For 'load_checkpoint', '{path}' cannot be read: {error}.") from None
    if not loaded:
        raise ValueError(f"For 'load_checkpoint', the filters leave nothing of '{path}'.")
    if net is not None:
        load_param_into_net(net, loaded, strict_load, remove_redundancy)
    return loaded


def load_checkpoint_async(ckpt_file_name: StrPath, *args: Any, **kwargs: Any) -> Future[dict[str, Any]]:
    """Run `load_checkpoint` in a thread. `result()` waits for it."""
    return _in_background(lambda: load_checkpoint(ckpt_file_name, *args, **kwargs))


def load_param_into_net(
    net: Any, parameter_dict: Mapping[str, Any], strict_load: bool = False, remove_redundancy: bool = False
) -> tuple[list[str], list[str]]:
    """Copy values into `net` by name. Returns the parameters that got none, and the entries that were not used.

    Unless `strict_load` is set, names may have an extra prefix, and precision may differ. On an error `net` is intact.
    """
    if not hasattr(net, "parameters_dict"):
        raise TypeError(f"For 'load_param_into_net', 'net' must be a Cell, but got {type(net).__name__}.")
    if not isinstance(parameter_dict, Mapping):
        kind = type(parameter_dict).__name__
        raise TypeError(f"For 'load_param_into_net', 'parameter_dict' must be a dict, but got {kind}.")
    if remove_redundancy:
        raise ValueError("For 'load_param_into_net', 'remove_redundancy' is for parallel layouts, and is unsupported.")
    targets = net.parameters_dict()
    prefix = "" if strict_load else _wrapper_prefix(targets, parameter_dict)
    sources = {name: key for name in targets for key in (prefix + name, name) if key in parameter_dict}
    values = {name: _fitted(name, targets[name], parameter_dict[key], strict_load) for name, key in sources.items()}
    for name, value in values.items():
        targets[name].set_data(value)
    missing, used = [name for name in targets if name not in sources], set(sources.values())
    if missing:
        _log.warning("%d parameters of the network are not in the checkpoint: %.400s", len(missing), ", ".join(missing))
    return missing, [name for name in parameter_dict if name not in used]


def _in_background(action: Callable[[], Any]) -> Future[Any]:
    thread = ThreadPoolExecutor(1)  # Python waits for it before it exits
    future = thread.submit(action)
    thread.shutdown(wait=False)
    return future


def _path_for(caller: str, name: StrPath, format: str, key: bytes | None) -> Path:
    if not isinstance(name, str | os.PathLike):
        raise TypeError(f"For '{caller}', 'ckpt_file_name' must be a path, but got {type(name).__name__}.")
    if format not in _FORMATS:
        raise ValueError(f"For '{caller}', 'format' must be 'ckpt' or 'safetensors', but got {format!r}.")
    if key is not None:
        raise ValueError(f"For '{caller}', encrypted checkpoints are unsupported.")
    return Path(name).absolute()


def _named_values(save_obj: Any) -> Mapping[str, Any]:
    if hasattr(save_obj, "parameters_dict"):
        return dict(save_obj.parameters_dict())
    if isinstance(save_obj, Mapping):
        return save_obj
    if not isinstance(save_obj, list | tuple) or not all(isinstance(item, Parameter | Mapping) for item in save_obj):
        raise TypeError(
            "For 'save_checkpoint', 'save_obj' must be a Cell, a dict, or a list of Parameters or of dicts with "
            f"'name' and 'data', but got {save_obj!r:.80}."
        )
    values: dict[str, Any] = {}
    for item in save_obj:
        name, value = (item.name, item) if isinstance(item, Parameter) else (item["name"], item["data"])
        if values.setdefault(name, value) is not value:
            raise ValueError(f"For 'save_checkpoint', two different values are named '{name}'.")
    return values


def _entry(name: str, value: Any, copy: bool) -> Entry:
    if not isinstance(name, str) or not isinstance(value, Tensor | np.ndarray | np.generic | int | float | str):
        raise TypeError(
            "For 'save_checkpoint', a name must be a string, and its value a Tensor, a number or a string, "
            f"but got {name!r} with a {type(value).__name__}."
        )
    if isinstance(value, str):
        return value
    array = value._array() if isinstance(value, Tensor) else as_array(value)
    return array.copy() if copy else array


def _wrapper_prefix(names: Collection[str], keys: Iterable[str]) -> str:
    """What comes before the names in entries that were saved from inside a wrapper, or "" if nothing does."""
    by_prefix: dict[str, set[str]] = {}
    for key in keys:
        for cut in (0, *(position + 1 for position, letter in enumerate(key) if letter == ".")):
            if key[cut:] in names:
                by_prefix.setdefault(key[:cut], set()).add(key[cut:])
    # An optimizer's state repeats the entries under a longer prefix, and must never stand in for a missing weight.
    candidates = [
        prefix
        for prefix, found in by_prefix.items()
        if prefix and not any(prefix.endswith(p) and p != prefix and found & by_prefix[p] for p in by_prefix)
    ]
    prefix = max(candidates, key=lambda prefix: len(by_prefix[prefix]), default="")
    if prefix:
        _log.warning("%d parameters are loaded from entries prefixed '%s'.", len(by_prefix[prefix]), prefix)
    return prefix


def _fitted(name: str, target: Tensor, value: Any, strict: bool) -> Tensor:
    if not isinstance(value, Tensor):
        raise TypeError(f"For 'load_param_into_net', '{name}' must be a Parameter, but got {type(value).__name__}.")
    if value.shape != target.shape and {value.shape, target.shape} != {(), (1,)}:
        raise RuntimeError(
            f"For 'load_param_into_net', '{name}' has the shape {target.shape} in the network, "
            f"but {value.shape} in the checkpoint."
        )
    if value.dtype is not target.dtype and (strict or value.dtype.family != target.dtype.family):
        raise RuntimeError(
            f"For 'load_param_into_net', '{name}' is {target.dtype} in the network, but was saved as {value.dtype}."
        )
    if value.shape == target.shape and value.dtype is target.dtype:
        return value
    return Tensor(value._array().reshape(target._array().shape), target.dtype)
