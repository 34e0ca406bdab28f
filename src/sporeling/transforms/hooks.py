"""Hooks on the gradients of tensors."""

from __future__ import annotations

from collections.abc import Callable
from typing import Self

from sporeling.compiler.state import note_change
from sporeling.tensor import Tensor, active
from sporeling.tensor.tensor import Private
from sporeling.transforms.differentiation import Hook, watch

any_on_tensors = False  # until then, a gradient function need not look for them


class _Hooks(dict[object, Hook], Private):
    pass


class HookHandle:
    """Removes a hook, when told to or at the end of a `with` block."""

    def __init__(self, remove: Callable[[], object]) -> None:
        self._remove = remove

    def remove(self) -> None:
        self._remove()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.remove()


def check_hook(name: str, hook: object) -> None:
    if not callable(hook):
        raise TypeError(f"For '{name}', the hook must be a function, but got {type(hook).__name__}.")


def register_hook(self: Tensor, hook: Hook) -> HookHandle:
    """Call `hook(gradient)` whenever this tensor's gradient is computed. What it returns replaces the gradient."""
    global any_on_tensors
    check_hook("register_hook", hook)
    any_on_tensors = True
    if self.is_weight and not active.tape.is_staging:
        note_change(self, "_hooks")
    hooks, key = vars(self).setdefault("_hooks", _Hooks()), object()
    if active.tape.differentiating:
        watch(self, hooks)
    hooks[key] = hook
    return HookHandle(lambda: hooks.pop(key, None))


Tensor.register_hook = register_hook  # type: ignore[attr-defined]
