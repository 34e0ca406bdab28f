"""Gradient transforms, as operators."""

from __future__ import annotations

from typing import Any

from sporeling.ops.custom import Custom
from sporeling.tensor import Tensor, active
from sporeling.transforms.custom import call_with_bprop
from sporeling.transforms.differentiation import checked_gradients, distinct, intercept
from sporeling.transforms.gradients import (
    Function,
    Weights,
    alone_or_tuple,
    check_flags,
    checked_weights,
    compiled_unless_hooked,
    differentiate,
    get_grad,
    grad,
    split_sensitivity,
    value_and_grad,
)
from sporeling.transforms.hooks import check_hook
from sporeling.transforms.jacobians import jacfwd, jacrev, jvp, linearize, vjp
from sporeling.transforms.trees import map_tensors, tensors_in
from sporeling.transforms.vmap import vmap

__all__ = [
    "Custom", "GradOperation", "HookBackward", "InsertGradientOf", "get_grad", "grad", "jacfwd", "jacrev", "jvp",
    "linearize", "value_and_grad", "vjp", "vmap",
]  # fmt: skip


class GradOperation:
    """Makes gradient functions: by the first argument, by all tensor arguments, by weights, or by both.

    With `sens_param`, the function's last argument (or its keyword `sens`) is the cotangent of the outputs.
    """

    def __init__(self, get_all: bool = False, get_by_list: bool = False, sens_param: bool = False) -> None:
        check_flags("GradOperation", get_all=get_all, get_by_list=get_by_list, sens_param=sens_param)
        self.get_all, self.get_by_list, self.sens_param = get_all, get_by_list, sens_param

    def __call__(self, fn: Function, weights: Weights = None) -> Function:
        name, get_all, get_by_list, sens_param = "GradOperation", self.get_all, self.get_by_list, self.sens_param
        listed, is_one_weight = checked_weights(name, weights) if get_by_list else (), isinstance(weights, Tensor)

        def gradient(*args: Any, **kwargs: Any) -> Any:
            args, sensitivity = split_sensitivity(name, args, kwargs) if sens_param else (args, None)
            candidates = args if get_all else () if get_by_list else args[:1]
            positions = [k for k, x in enumerate(candidates) if _is_variable(x)]
            _, by_input, by_weight = differentiate(name, fn, args, kwargs, positions, listed, sensitivity=sensitivity)
            if not get_by_list:
                return tuple(by_input) if get_all else alone_or_tuple(by_input)
            parameters = by_weight[0] if is_one_weight else tuple(by_weight)
            return (tuple(by_input), parameters) if get_all else parameters

        return compiled_unless_hooked(name, fn, (get_all, get_by_list, sens_param, is_one_weight), listed, gradient)


def _is_variable(x: object) -> bool:
    return isinstance(x, Tensor) or (hasattr(x, "__ms_mutable__") and bool(tensors_in(x)))


class InsertGradientOf:
    """Passes its input on, and in the backward pass replaces the gradient `g` by `f(g)`."""

    def __init__(self, f: Function) -> None:
        check_hook("InsertGradientOf", f)
        self.f = f

    def __call__(self, x: Any) -> Any:
        return call_with_bprop("InsertGradientOf", lambda x: x, self._bprop, (x,), {})

    def _bprop(self, x: Any, out: Any, dout: Any) -> tuple[Any]:
        changed = self.f(dout)
        return (dout if changed is None else changed,)


class HookBackward:
    """Passes its inputs on, and calls `hook_fn` with the tuple of their gradients. What it returns replaces them."""

    def __init__(self, hook_fn: Function, cell_id: str = "") -> None:
        check_hook("HookBackward", hook_fn)
        if cell_id:
            raise ValueError("For 'HookBackward', 'cell_id' is not supported: use Cell.register_backward_hook.")
        self.hook_fn = hook_fn

    def __call__(self, *inputs: Any) -> Any:
        if active.tape.differentiating:
            inputs = map_tensors(distinct, inputs)
            intercept(tensors_in(inputs), tensors_in(inputs), self._rule)
        return alone_or_tuple(inputs)

    def _rule(self, grads: list[Tensor]) -> list[Tensor]:
        changed = self.hook_fn(tuple(grads))
        return grads if changed is None else checked_gradients("HookBackward", tensors_in(changed), grads)
