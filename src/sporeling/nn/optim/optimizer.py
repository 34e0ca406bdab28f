"""What all optimizers share: parameter groups, learning rates, weight decay and loss scaling."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import numpy as np

from sporeling import ops
from sporeling.common.initializer import Init
from sporeling.common.parameter import ParameterTuple
from sporeling.composites.arguments import one_of, require
from sporeling.composites.neural import updates
from sporeling.ir import dtypes
from sporeling.nn.cell import Cell
from sporeling.nn.configured import check
from sporeling.nn.containers import CellList
from sporeling.nn.learning_rate_schedule import LearningRateSchedule
from sporeling.tensor import Parameter, Tensor

__all__ = ["Optimizer", "opt_init_args_register"]

Rate = float | Tensor | Iterable[float] | Cell
Parameters = Iterable[Parameter] | Iterable[dict[str, Any]]
Gradients = Sequence[Tensor]
_Function = TypeVar("_Function", bound=Callable[..., Any])
_GROUP_KEYS = ("params", "lr", "weight_decay", "order_params", "grad_centralization")


def opt_init_args_register(fn: _Function) -> _Function:
    """MindSpore's optimizers mark their `__init__` with this. Nothing here needs the mark."""
    return fn


def state(value: float, name: str, shape: tuple[int, ...] = ()) -> Parameter:
    return Parameter(np.full(shape, value, np.float32), name)


class _Listed(LearningRateSchedule):
    """A rate for each step."""

    def __init__(self, rates: Parameter) -> None:
        super().__init__()
        self.learning_rate = rates

    def construct(self, global_step: Tensor) -> Tensor:
        return updates.listed_rate(self.learning_rate, global_step)


class _Fixed(_Listed):
    def construct(self, global_step: Tensor) -> Tensor:
        return self.learning_rate


class Optimizer(Cell):
    """A base for optimizers, which are called with a gradient for each of `parameters` and update those in place.

    `parameters` may be groups: dicts of "params" with their own "lr", "weight_decay" and "grad_centralization",
    and one with "order_params" that fixes the order. A rate is a number, a rate for each step, or a schedule.
    """

    use_parallel = use_flattened_params = False
    unique, _target = True, "CPU"

    def __init__(
        self, learning_rate: Rate, parameters: Parameters, weight_decay: float | Cell = 0.0, loss_scale: float = 1.0
    ) -> None:
        super().__init__(auto_prefix=False)
        check(self.cls_name, "Positive", loss_scale=loss_scale)
        self.loss_scale, self.reciprocal_scale, self.need_scale = loss_scale, Tensor(1 / loss_scale), loss_scale != 1
        self.global_step = Parameter(np.zeros(1, np.int32), "global_step")
        self.global_step_increase_tensor = Tensor([1], dtypes.int32)
        given: list[Any] = list(parameters)
        require(self.cls_name, given, "there must be parameters to update", "none")
        self.is_group = isinstance(given[0], dict)
        rate, decay = self._checked_rate(learning_rate, "learning_rate"), self._checked_decay(weight_decay)
        rows = self._checked_rows(given if self.is_group else [{"params": given}], rate, decay)
        weights, rates, self._weight_decays, self.grad_centralization_flags = zip(*rows, strict=True)
        self.is_group_lr = any(x is not rate for x in rates)
        self.dynamic_lr = any(isinstance(x, Cell) for x in rates)
        if not self.is_group_lr:
            self.learning_rate: Any = rate
        elif self.dynamic_lr:
            cells = {id(x): x if isinstance(x, Cell) else _Fixed(x) for x in rates}
            self.learning_rate = CellList((cells[id(x)] for x in rates), auto_prefix=False)
        else:
            self.learning_rate = ParameterTuple(rates)
        self.parameters = self._parameters = ParameterTuple(weights)
        self.dynamic_weight_decay = any(isinstance(x, Cell) for x in self._weight_decays)
        self.decay_flags = tuple(x != 0 for x in self._weight_decays)
        self.exec_weight_decay, self.param_length = any(self.decay_flags), len(weights)
        self.weight_decay = self._weight_decays if self.is_group else decay
        self.optim_filter, self.ps_parameters = (True,) * len(weights), (False,) * len(weights)
        self.cache_enable = self.ps_parameters
        self.hyper_map, self.hyper_map_reverse = ops.HyperMap(), ops.HyperMap(None, True)
        self.map_, self.map_reverse, self.assignadd = ops.Map(), ops.Map(None, True), ops.assign_add

    @property
    def target(self) -> str:
        """A hint on which device to update on."""
        return self._target

    @target.setter
    def target(self, value: str) -> None:
        self._set_base_target(value)

    def _set_base_target(self, value: str) -> None:
        self._target = one_of(self.cls_name, "target", value, ("CPU", "GPU", "Ascend"))

    def _is_dynamic_lr_or_weight_decay(self) -> bool:
        """Published optimizers call this to know whether to count steps."""
        return self.dynamic_lr or self.dynamic_weight_decay

    def _checked_rate(self, rate: Rate, name: str) -> Any:
        if isinstance(rate, Cell):
            return rate
        fits = isinstance(rate, numbers.Real | Iterable | Tensor) and not isinstance(rate, str | bool)
        require(
            self.cls_name, fits, "a learning rate must be a number, Tensor, list or schedule", repr(rate), TypeError
        )
        values = np.array(rate if isinstance(rate, numbers.Real | Tensor) else list(rate), np.float32)  # type: ignore[arg-type]
        require(self.cls_name, values.ndim < 2, "a learning rate has at most one axis", values.shape)
        require(self.cls_name, (values >= 0).all(), "a learning rate must not be negative", values.min(initial=0))
        return _Listed(Parameter(values, name)) if values.ndim else Parameter(values, name)

    def _checked_decay(self, decay: float | Cell) -> Any:
        if not isinstance(decay, Cell):
            check(self.cls_name, "NotNegative", weight_decay=decay)
        return decay

    def _checked_rows(self, groups: list[dict[str, Any]], rate: Any, decay: Any) -> list[tuple[Any, ...]]:
        """For each parameter: itself, its rate, its decay and whether its gradient is centred."""
        rows, order, name = {}, None, self.cls_name
        for number, group in enumerate(groups):
            require(
                name, isinstance(group, dict), "groups and parameters cannot be mixed", type(group).__name__, TypeError
            )
            require(
                name,
                set(group) <= set(_GROUP_KEYS),
                f"a group's keys must be among {_GROUP_KEYS}",
                list(group),
                KeyError,
            )
            if "order_params" in group:
                order = list(group["order_params"])
                continue
            own_rate = self._checked_rate(group["lr"], f"learning_rate_group_{number}") if "lr" in group else rate
            settings = (
                own_rate,
                self._checked_decay(group.get("weight_decay", decay)),
                group.get("grad_centralization", False),
            )
            for parameter in group["params"]:
                require(
                    name, isinstance(parameter, Parameter), "it updates Parameters", type(parameter).__name__, TypeError
                )
                require(name, id(parameter) not in rows, "a parameter may be listed once", parameter, RuntimeError)
                rows[id(parameter)] = (parameter, *settings)
        require(name, rows, "there must be parameters to update", "none")
        if order is None:
            return list(rows.values())
        require(
            name, sorted(map(id, order)) == sorted(rows), "'order_params' must list the groups' parameters", "others"
        )
        return [rows[id(parameter)] for parameter in order]

    def _at_this_step(self, values: Iterable[Any]) -> tuple[Any, ...]:
        """The values, with each schedule among them called once."""
        now = {id(x): x for x in values if isinstance(x, Cell)}
        now = {key: schedule(self.global_step).reshape(()) for key, schedule in now.items()}
        return tuple(now.get(id(x), x) for x in values)

    def get_lr(self) -> Any:
        """The rate for this step; with groups that have their own, a rate for each parameter."""
        if not self.dynamic_lr:
            return self.learning_rate
        return (
            self._at_this_step(self.learning_rate) if self.is_group_lr else self._at_this_step([self.learning_rate])[0]
        )

    def get_lr_parameter(self, param: Parameter | list[Parameter]) -> Any:
        """The rate, or the schedule, of a parameter or of each in a list."""
        if isinstance(param, list):
            return [self.get_lr_parameter(x) for x in param]
        places = [k for k, x in enumerate(self.parameters) if x is param]
        require(self.cls_name, places, "the parameter must be one of those it updates", param)
        return self.learning_rate[places[0]] if self.is_group_lr else self.learning_rate

    def _present_decays(self) -> tuple[Any, ...]:
        decays = self.weight_decay if self.is_group else (self.weight_decay,)
        return self._at_this_step(decays) if self.dynamic_weight_decay else decays

    def get_weight_decay(self) -> Any:
        """The decay for this step, times the loss scale; with groups, that of each parameter."""
        decays = tuple(Tensor(x * self.loss_scale, dtypes.float32) for x in self._present_decays())
        return decays if self.is_group else decays[0]

    def decay_weight(self, gradients: Gradients) -> Gradients:
        """The gradients with those of the L2 penalty."""
        decays = self._present_decays() * (1 if self.is_group else len(self.parameters))
        rows = zip(gradients, self.parameters, decays, self.decay_flags, strict=True)
        return tuple(
            g + (w * (decay * self.loss_scale)).astype(g.dtype) if decays else g for g, w, decay, decays in rows
        )

    def gradients_centralization(self, gradients: Gradients) -> Gradients:
        """The gradients, less each filter's mean: in groups that ask for it, where 16 divides the input channels."""
        rows = zip(gradients, self.grad_centralization_flags, strict=True)
        picked = ((g, centred and g.ndim > 1 and g.shape[1] % 16 == 0) for g, centred in rows)
        return tuple(g - g.mean(tuple(range(1, g.ndim)), True) if centred else g for g, centred in picked)

    def scale_grad(self, gradients: Gradients) -> Gradients:
        """The gradients over the loss scale."""
        return tuple(g * (1 / self.loss_scale) for g in gradients) if self.need_scale else gradients

    def _grad_sparse_indices_deduplicate(self, gradients: Gradients) -> Gradients:
        """Published optimizers call this. Gradients are dense, so it returns them."""
        return gradients

    def flatten_gradients(self, gradients: Gradients) -> Gradients:
        """Parameters are never fused into one tensor, so this returns the gradients."""
        return gradients

    def _new_slots(self, prefix: str, init: Init = "zeros") -> ParameterTuple:
        return self.parameters.clone(prefix, init)

    _decouples_decay = False

    def _apply_rule(
        self,
        gradients: Gradients,
        rule: updates.Rule,
        options: tuple[Any, ...],
        slots: Sequence[ParameterTuple],
        scalars: Sequence[Tensor] = (),
        factors: tuple[float, ...] = (),
    ) -> tuple[bool, ...]:
        rates, decays = self.get_lr(), self._present_decays()
        if any(self.grad_centralization_flags):
            gradients, decays = (gradients, decays) if self._decouples_decay else (self.decay_weight(gradients), (0,))
            gradients = self.gradients_centralization(gradients)
        method = updates.Method(rule, options, 1 / self.loss_scale)
        rates = tuple(rates) if self.is_group_lr else (rates,)
        job = updates.Job(method, self.parameters, gradients, slots, rates, decays)
        updates.update([job], self.global_step, scalars, factors)
        return self.optim_filter
