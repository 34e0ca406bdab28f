"""The base of optimizers whose settings are in `param_groups`."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar

from sporeling import ops
from sporeling.common.parameter import ParameterTuple
from sporeling.composites.arguments import require
from sporeling.composites.neural import updates
from sporeling.nn.cell import Cell
from sporeling.nn.configured import check
from sporeling.tensor import Parameter, Tensor
from sporeling.tensor.parameter import UNNAMED
from sporeling.transforms.compilable import note_change

__all__ = ["Optimizer"]

Parameters = Iterable[Parameter] | Iterable[dict[str, Any]]


class Group(dict[str, Any]):
    """A group's settings. Changing one also takes effect in compiled code, and a new rate needs no recompiling."""

    owner: Cell | None = None

    def __setitem__(self, key: str, value: Any) -> None:
        if key == "lr" and key in self:
            ops.assign(self[key], value)
            return
        if self.owner is not None:
            note_change(self.owner, "param_groups")
        super().__setitem__(key, value)


class Optimizer(Cell):
    """A base for optimizers. `params` are parameters, or dicts of "params" and settings that override `defaults`."""

    def __init__(self, params: Parameters, defaults: dict[str, Any]) -> None:
        super().__init__(auto_prefix=False)
        require(self.cls_name, not isinstance(params, Tensor), "'params' must be a list", "one Tensor", TypeError)
        self.defaults, self.parameters, self.hyper_map, self.map_ = (
            defaults,
            ParameterTuple(),
            ops.HyperMap(),
            ops.Map(),
        )
        self.state: dict[Any, dict[str, Any]] = defaultdict(dict)
        self.param_groups: list[Group] = []
        self.lrs: list[Parameter] = []
        self.group_start_id = [0]
        given: list[Any] = list(params)
        require(self.cls_name, given, "there must be parameters to update", "none")
        for group in given if isinstance(given[0], dict) else [{"params": given}]:
            self.add_param_group(group)

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        """Update further parameters, with settings of their own."""
        name, settings = self.cls_name, {"weight_decay": 0.0, **self.defaults, **param_group}
        added = settings["params"]
        added = [added] if isinstance(added, Tensor) else list(added)
        weights = ParameterTuple([*self.parameters, *added])
        require(name, len(set(map(id, weights))) == len(weights), "a parameter may be listed once", "one twice")
        rate = float(settings["lr"])
        amounts = {
            key: value for key, value in settings.items() if type(value) in (int, float) and key in self.defaults
        }
        check(name, "NotNegative", **amounts | {"lr": rate})
        require(
            name,
            all(0 <= beta < 1 for beta in settings.get("betas", ())),
            "the betas must be in [0, 1)",
            settings.get("betas"),
        )
        group = Group(settings, params=added, lr=Parameter(rate, f"learning_rate_group_{len(self.lrs)}"))
        group.owner, self.parameters = self, weights
        self.param_groups.append(group)
        self.lrs.append(group["lr"])
        self.group_start_id.append(len(weights))

    def extend_repr(self) -> str:
        shown = ({**group, "lr": float(group["lr"]), "params": len(group["params"])} for group in self.param_groups)
        return "; ".join(", ".join(f"{key}={value}" for key, value in group.items()) for group in shown)


class RuleOptimizer(Optimizer):
    """An optimizer that applies one of the rules in `updates` to each group."""

    _slot_names: ClassVar[tuple[str, ...]]
    _count_name = "step_t"

    def __init__(self, params: Parameters, **defaults: Any) -> None:
        super().__init__(params, defaults)
        setattr(self, self._count_name, Parameter(0, self._count_name))

    def _rule(self, group: Group) -> tuple[updates.Rule, tuple[Any, ...], int]:
        """The rule for a group, its options, and how many of the slots it uses."""
        raise NotImplementedError

    def _first_value(self, slot: str, group: Group) -> float:
        return 0

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        super().add_param_group(param_group)
        group = self.param_groups[-1]
        for slot in self._slot_names[: self._rule(group)[2]]:
            self._slots_for(slot, len(self.parameters))

    def _slots_for(self, slot: str, count: int) -> Sequence[Parameter]:
        """The first `count` slots of one kind. They are made when a group first needs them."""
        slots: Sequence[Parameter] = vars(self).get(slot, ())
        if len(slots) < count:
            groups = [group for group in self.param_groups for _ in group["params"]]
            for k in range(len(slots), count):
                slots = [*slots, self.parameters[k].clone(self._first_value(slot, groups[k]))]
                slots[k].name = f"{slot}.{k if slots[k].name == UNNAMED else slots[k].name}"
            setattr(self, slot, ParameterTuple(slots))
        return slots

    def construct(self, gradients: Sequence[Tensor]) -> bool:
        count = getattr(self, self._count_name)
        require(
            self.cls_name,
            len(gradients) == len(self.parameters),
            f"it needs {len(self.parameters)} gradients",
            len(gradients),
        )
        jobs = []
        for group, (start, end) in zip(self.param_groups, itertools.pairwise(self.group_start_id), strict=True):
            rule, options, used = self._rule(group)
            method = updates.Method(rule, options, gradient_scale=-1 if group.get("maximize") else 1)
            slots = [self._slots_for(slot, end)[start:end] for slot in self._slot_names[:used]]
            jobs.append(
                updates.Job(
                    method,
                    self.parameters[start:end],
                    gradients[start:end],
                    slots,
                    [group["lr"]],
                    [group["weight_decay"]],
                )
            )
        updates.update(jobs, count)
        return True
