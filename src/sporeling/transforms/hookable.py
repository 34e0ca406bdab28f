"""The part of a Cell that surrounds `construct`: hooks, a custom gradient, recomputation."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from sporeling.tensor import Tensor, active
from sporeling.transforms.custom import call_with_bprop, check_recompute_options, recompute
from sporeling.transforms.differentiation import checked_gradients, distinct, intercept
from sporeling.transforms.hooks import HookHandle, check_hook
from sporeling.transforms.trees import map_tensors, tensors_in

Function = Callable[..., Any]
_Stage = Literal["forward_pre", "forward", "backward_pre", "backward"]
_RECOMPUTE_HINTS = {"mode", "mp_comm_recompute", "parallel_optimizer_comm_recompute", "recompute_slice_activation"}


@dataclass(eq=False)
class _Hook:
    stage: _Stage
    function: Function
    with_kwargs: bool = False
    always_call: bool = False


class Hookable:
    """Private names are mangled, since users give their Cells attributes such as `_run` and `_hooks`."""

    __hooks: tuple[_Hook, ...] = ()  # replaced, never changed, so that compiled code hears of it
    __recomputes = False

    # A subclass may define `bprop(self, *inputs, out, dout)`, which returns the gradient of each input.
    bprop: Function | None = None
    trainable_params: Callable[..., list[Any]]

    def construct(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"'{type(self).__name__}' must define 'construct'.")

    def _forward_with_hooks(self, *args: Any, **kwargs: Any) -> Any:
        if self.__hooks:
            return self.__run_hooked(args, kwargs)
        if self.__recomputes or self.bprop is not None:
            return self.__run(args, kwargs)
        return self.construct(*args, **kwargs)

    def __run(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if self.bprop is not None and active.tape.differentiating:
            name = f"{type(self).__name__}.bprop"
            return call_with_bprop(name, self.construct, self.bprop, args, kwargs, self.trainable_params())
        if self.__recomputes:
            return recompute(lambda args, kwargs: self.construct(*args, **kwargs), args, kwargs)
        return self.construct(*args, **kwargs)

    def __run_hooked(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        waiting, output = self.__hooks_for("forward"), None
        try:
            for hook in self.__hooks_for("forward_pre"):
                args, kwargs = self.__changed_inputs(hook, args, kwargs)
            is_watched = active.tape.differentiating and any("backward" in hook.stage for hook in self.__hooks)
            watch_output = None
            if is_watched:
                args = map_tensors(distinct, args)
                watch_output = self.__watch(tensors_in(args))
            output = self.__run(args, kwargs)
            while waiting:
                output = self.__changed_output(waiting.pop(0), args, kwargs, output)
        finally:
            for hook in waiting:
                if hook.always_call:
                    self.__changed_output(hook, args, kwargs, output)
        return watch_output(output) if watch_output else output

    def __hooks_for(self, stage: _Stage) -> list[_Hook]:
        return [hook for hook in self.__hooks if hook.stage == stage]

    def __changed_inputs(self, hook: _Hook, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, Any]:
        changed = hook.function(self, args, *[kwargs] * hook.with_kwargs)
        if changed is None:
            return args, kwargs
        if not hook.with_kwargs:
            return _as_tuple(changed), kwargs
        if not isinstance(changed, tuple) or len(changed) != 2:
            raise RuntimeError("A forward pre-hook with with_kwargs=True must return None or (args, kwargs).")
        return changed

    def __changed_output(self, hook: _Hook, args: tuple[Any, ...], kwargs: dict[str, Any], output: Any) -> Any:
        changed = hook.function(self, args, *[kwargs] * hook.with_kwargs, output)
        return output if changed is None else changed

    def __watch(self, inputs: list[Tensor]) -> Function:
        """Have the backward hooks called for these inputs, and for the output that is given to the result."""
        grad_output: list[Tensor] = []

        def through(stage: _Stage, grads: list[Tensor], *more: tuple[Tensor, ...]) -> list[Tensor]:
            for hook in self.__hooks_for(stage):
                if (changed := hook.function(self, tuple(grads), *more)) is not None:
                    grads = checked_gradients(f"register_{stage}_hook", _as_tuple(changed), grads)
            return grads

        def at_inputs(grads: list[Tensor]) -> list[Tensor]:
            return through("backward", grads, tuple(grad_output))

        def at_output(grads: list[Tensor]) -> list[Tensor]:
            grad_output[:] = through("backward_pre", grads)
            if not any(x.dtype.is_inexact for x in inputs):  # no gradient will arrive there
                at_inputs(checked_gradients("register_backward_hook", [None] * len(inputs), inputs))
            return grad_output

        def watch_output(output: Any) -> Any:
            output = map_tensors(distinct, output)
            intercept(tensors_in(output), tensors_in(output), at_output)
            return output

        intercept(inputs, inputs, at_inputs)
        return watch_output

    def __register(self, hook: _Hook, prepend: bool = False) -> HookHandle:
        check_hook(f"register_{hook.stage}_hook", hook.function)
        self.__hooks = (hook, *self.__hooks) if prepend else (*self.__hooks, hook)
        return HookHandle(functools.partial(self.__unregister, hook))

    def __unregister(self, hook: _Hook) -> None:
        self.__hooks = tuple(other for other in self.__hooks if other is not hook)

    def register_forward_pre_hook(
        self, hook_fn: Function, *, prepend: bool = False, with_kwargs: bool = False
    ) -> HookHandle:
        """Call `hook_fn(cell, args)` before `construct`. What it returns replaces the arguments."""
        return self.__register(_Hook("forward_pre", hook_fn, with_kwargs), prepend)

    def register_forward_hook(
        self, hook_fn: Function, *, prepend: bool = False, with_kwargs: bool = False, always_call: bool = False
    ) -> HookHandle:
        """Call `hook_fn(cell, args, output)` after `construct`. What it returns replaces the output."""
        return self.__register(_Hook("forward", hook_fn, with_kwargs, always_call), prepend)

    def register_backward_pre_hook(self, hook_fn: Function) -> HookHandle:
        """Call `hook_fn(cell, grad_output)` in the backward pass. What it returns replaces `grad_output`."""
        return self.__register(_Hook("backward_pre", hook_fn))

    def register_backward_hook(self, hook_fn: Function) -> HookHandle:
        """Call `hook_fn(cell, grad_input, grad_output)` in the backward pass. Its result replaces `grad_input`."""
        return self.__register(_Hook("backward", hook_fn))

    def recompute(
        self,
        *,
        use_reentrant: bool = True,
        output_recompute: bool = False,
        early_stop: bool = True,
        context_fn: None = None,
        **kwargs: bool,
    ) -> None:
        """Save memory: compute this Cell's inner values again in the backward pass. See `sporeling.recompute`."""
        check_recompute_options(context_fn)
        if unknown := sorted(kwargs.keys() - _RECOMPUTE_HINTS):
            raise ValueError(f"For 'recompute', there is no option '{unknown[0]}'.")
        self.__recomputes = kwargs.get("mode", True)


def _as_tuple(value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, tuple | list) else (value,)
