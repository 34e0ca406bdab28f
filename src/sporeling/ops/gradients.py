"""Gradient transforms, as operators."""

from __future__ import annotations

from typing import Any

from sporeling.tensor import Tensor
from sporeling.transforms.gradients import (
    Function,
    Weights,
    check_flags,
    checked_weights,
    differentiate,
    get_grad,
    grad,
    value_and_grad,
)

__all__ = ["GradOperation", "get_grad", "grad", "value_and_grad"]


class GradOperation:
    """Makes gradient functions: by the first tensor argument, by all of them, by weights, or by both.

    With `sens_param`, the function's last argument (or its keyword `sens`) is the cotangent of the outputs.
    """

    def __init__(self, get_all: bool = False, get_by_list: bool = False, sens_param: bool = False) -> None:
        check_flags("GradOperation", get_all=get_all, get_by_list=get_by_list, sens_param=sens_param)
        self.get_all, self.get_by_list, self.sens_param = get_all, get_by_list, sens_param

    def __call__(self, fn: Function, weights: Weights = None) -> Function:
        listed = checked_weights("GradOperation", weights) if self.get_by_list else ()

        def gradient(*args: Any, **kwargs: Any) -> Any:
            sensitivity = None
            if self.sens_param:
                if "sens" not in kwargs and not args:
                    raise TypeError("For 'GradOperation' with sens_param=True, the call needs a sensitivity.")
                args, sensitivity = (args, kwargs.pop("sens")) if "sens" in kwargs else (args[:-1], args[-1])
            positions = [k for k, x in enumerate(args) if isinstance(x, Tensor) or hasattr(x, "__ms_mutable__")]
            positions = positions if self.get_all else [] if self.get_by_list else positions[:1]
            _, by_input, by_weight = differentiate(
                "GradOperation", fn, args, kwargs, positions, listed, sensitivity=sensitivity
            )
            if not self.get_by_list:
                return by_input[0] if by_input and not self.get_all else tuple(by_input)
            parameters = by_weight[0] if isinstance(weights, Tensor) else tuple(by_weight)
            return (tuple(by_input), parameters) if self.get_all else parameters

        return gradient
