"""The part of a Cell that keeps buffers, and saves and loads its state."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from sporeling.nn.members import Owner, distinct, joined
from sporeling.tensor import Tensor

_EXTRA = "_extra_state"


class IncompatibleKeys(NamedTuple):
    missing_keys: list[str]
    unexpected_keys: list[str]


class StateHook:
    """A hook on saving or loading a cell's state."""

    def __init__(self, hooks: list[StateHook], kind: str, hook: Callable[..., Any]) -> None:
        self._hooks, self.kind, self.hook = hooks, kind, hook
        hooks.append(self)

    def remove(self) -> None:
        self._hooks[:] = [other for other in self._hooks if other is not self]


class Stateful(Owner):
    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        """Add state that is not a parameter. If `persistent`, `state_dict` holds it."""
        self._check_new_name(name, self._buffer_names)
        if not isinstance(tensor, Tensor | None):
            raise TypeError(f"For 'register_buffer', 'tensor' must be a Tensor, but got {type(tensor).__name__}.")
        self._store_attribute(name, tensor)
        self._buffer_names[name] = persistent

    def named_buffers(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        """The buffers, with their paths."""
        found = (
            (joined(path, name), buffer)
            for path, cell in self._scope_of(recurse, prefix)
            for name in cell._buffer_names
            if (buffer := vars(cell)[name]) is not None
        )
        return distinct(found) if remove_duplicate else found

    def buffers(self, recurse: bool = True) -> Iterator[Tensor]:
        return (buffer for _, buffer in self.named_buffers(recurse=recurse))

    def get_buffer(self, target: str) -> Tensor:
        """The buffer at a dotted path."""
        path, _, name = target.rpartition(".")
        if name not in (cell := self.get_sub_cell(path))._buffer_names:
            raise AttributeError(f"For 'get_buffer', '{target}' is not a buffer.")
        return vars(cell)[name]  # type: ignore[no-any-return]

    def get_extra_state(self) -> Any:
        """A subclass returns here whatever else `state_dict` should hold, and takes it back in `set_extra_state`."""
        raise NotImplementedError(f"'{self.cls_name}' has no extra state.")

    def set_extra_state(self, state: Any) -> None:
        raise NotImplementedError(f"'{self.cls_name}' has no extra state.")

    def _add_state_hook(self, kind: str, hook: Callable[..., Any]) -> StateHook:
        return StateHook(vars(self).setdefault("_state_hooks", []), kind, hook)

    def _call_state_hooks(self, kind: str, *args: Any) -> None:
        for handle in list(vars(self).get("_state_hooks", ())):
            if handle.kind == kind:
                handle.hook(self, *args)

    def register_state_dict_pre_hook(self, hook: Callable[..., Any]) -> StateHook:
        """Call `hook(cell, prefix, keep_vars)` before `state_dict`."""
        return self._add_state_hook("before saving", hook)

    def register_state_dict_post_hook(self, hook: Callable[..., Any]) -> StateHook:
        """Call `hook(cell, state, prefix, metadata)` after `state_dict`. It may edit the state."""
        return self._add_state_hook("after saving", hook)

    def register_load_state_dict_pre_hook(self, hook: Callable[..., Any]) -> StateHook:
        """Call `hook(cell, state, prefix, metadata, strict, missing, unexpected, errors)` before loading."""
        return self._add_state_hook("before loading", hook)

    def register_load_state_dict_post_hook(self, hook: Callable[..., Any]) -> StateHook:
        """Call `hook(cell, incompatible_keys)` before the keys are judged. It may edit their lists."""
        return self._add_state_hook("after loading", hook)

    def state_dict(
        self, *, destination: dict[str, Any] | None = None, prefix: str = "", keep_vars: bool = False
    ) -> dict[str, Any]:
        """The parameters and persistent buffers by path. They are the tensors themselves, not copies."""
        state = OrderedDict() if destination is None else destination
        self._call_state_hooks("before saving", prefix, keep_vars)
        state.update(self._own_state(prefix))
        if type(self).get_extra_state is not Stateful.get_extra_state:
            state[prefix + _EXTRA] = self.get_extra_state()
        for name, child in self._cells.items():
            child.state_dict(destination=state, prefix=f"{prefix}{name}.", keep_vars=keep_vars)
        self._call_state_hooks("after saving", state, prefix, {})
        return state

    def _own_state(self, prefix: str) -> dict[str, Tensor]:
        buffers = ((name, vars(self)[name]) for name, persistent in self._buffer_names.items() if persistent)
        return {prefix + name: x for name, x in (*self._own_parameters(), *buffers) if x is not None}

    def _every_path(self, prefix: str = "") -> Iterator[tuple[str, Stateful]]:
        yield prefix, self
        for name, child in self._cells.items():
            yield from child._every_path(f"{prefix}{name}.")

    def load_state_dict(self, state_dict: Mapping[str, Any], strict: bool = True) -> IncompatibleKeys:
        """Copy values in by path. Nothing is changed if a shape differs or, with `strict`, if the keys do."""
        if not isinstance(state_dict, Mapping):
            raise TypeError(f"For 'load_state_dict', the state must be a dict, but got {type(state_dict).__name__}.")
        given, cells, keys = dict(state_dict), list(self._every_path()), IncompatibleKeys([], [])
        faults: list[str] = []
        for prefix, cell in cells:
            cell._call_state_hooks("before loading", given, prefix, {}, strict, *keys, faults)
        own = {key: x for prefix, cell in cells for key, x in cell._own_state(prefix).items()}
        extras = {
            path + _EXTRA: cell for path, cell in cells if type(cell).set_extra_state is not Stateful.set_extra_state
        }
        keys.missing_keys.extend(key for key in (*own, *extras) if key not in given)
        keys.unexpected_keys.extend(key for key in given if key not in own and key not in extras)
        for _, cell in cells:
            cell._call_state_hooks("after loading", keys)
        values = {key: Tensor(given[key], own[key].dtype) for key in own if key in given}
        faults += [
            f"'{key}' needs {own[key].shape}, not {x.shape}" for key, x in values.items() if x.shape != own[key].shape
        ]
        faults += [
            f"{kind} {names}" for kind, names in zip(("missing", "unexpected"), keys, strict=True) if strict and names
        ]
        if faults:
            raise RuntimeError(f"For 'load_state_dict', the state does not fit '{self.cls_name}': {'; '.join(faults)}.")
        for key, value in values.items():
            own[key]._assign(value)
        for key in extras.keys() & given.keys():
            extras[key].set_extra_state(given[key])
        return keys
