"""Parameter: a named tensor that training updates."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np

from sporeling.ir import dtypes
from sporeling.tensor.tape import active
from sporeling.tensor.tensor import Tensor

UNNAMED = "Parameter"  # a Cell replaces this name with that of the attribute


class Parameter(Tensor):
    """A weight or a piece of state. Assigned to an attribute of a Cell, it becomes one of the Cell's parameters."""

    is_weight = True

    # Set by `common`, which lives in a higher layer.
    _initializer: ClassVar[Callable[..., Tensor]]
    _note_change: ClassVar[Callable[[object, str], None]]

    # Hints for running on several devices.
    comm_fusion, cache_enable, sliced, is_init, parallel_optimizer_comm_recompute = 0, False, False, False, False

    def __init__(
        self,
        default_input: Any,
        name: str | None = None,
        requires_grad: bool = True,
        layerwise_parallel: bool = False,
        parallel_optimizer: bool = True,
        storage_format: str = "",
        device: str | None = None,
    ) -> None:
        if isinstance(default_input, bool):
            raise ValueError("For 'Parameter', the data cannot be a bool: wrap it in a Tensor.")
        if not isinstance(default_input, Tensor | np.ndarray | np.generic | int | float | list):
            raise TypeError(
                f"For 'Parameter', the data must be a Tensor, array, list or number, but got {default_input!r:.80}."
            )
        if not isinstance(name, str | None):
            raise ValueError(f"For 'Parameter', the name must be a str or None, but got {name!r}.")
        super().__init__(default_input, dtypes.int32 if type(default_input) is int else None)
        self._name, self.requires_grad = name or UNNAMED, requires_grad
        self.layerwise_parallel, self.parallel_optimizer = layerwise_parallel, parallel_optimizer

    @property
    def name(self) -> str:
        return self._name

    @name.setter
    def name(self, name: str) -> None:
        if name != self._name:
            Parameter._note_change(self, "name")
            self._name = name

    @property
    def requires_grad(self) -> bool:
        """Whether `trainable_params` lists this parameter."""
        return self._requires_grad

    @requires_grad.setter
    def requires_grad(self, value: bool) -> None:
        if not isinstance(value, bool):
            raise TypeError(f"For 'Parameter', 'requires_grad' must be a bool, but got {value!r}.")
        if vars(self).get("_requires_grad", value) is not value:
            Parameter._note_change(self, "requires_grad")
        self._requires_grad = value

    @property
    def data(self) -> Self:
        return self

    @data.setter
    def data(self, data: Tensor) -> None:
        self.set_data(data)

    def value(self) -> Tensor:
        """The present value, which later updates leave alone."""
        return Tensor(self)

    def set_data(self, data: Tensor | float, slice_shape: bool = False) -> Self:
        """Take a new value, converted to this parameter's dtype. A number fills it, and a tensor may reshape it."""
        if not isinstance(data, Tensor | int | float):
            raise TypeError(f"For 'set_data', the data must be a Tensor or a number, but got {type(data).__name__}.")
        if not isinstance(data, Tensor):
            data = Tensor(np.full(self.shape, data), self.dtype)
        value = data if data.dtype is self.dtype else data.astype(self.dtype)
        if value.shape != self.shape:
            Parameter._note_change(self, "shape")
        if value.shape == self.shape and not active.tape.differentiating:
            self._assign(value)  # shares the memory, where `assign_value` would record an operation
        else:
            self.assign_value(value)
        return self

    def clone(self, init: Any = "same") -> Parameter:
        """A new parameter with this one's name and type, and its value or one from the initializer `init`."""
        same = isinstance(init, str) and init == "same"
        data = self if same else Parameter._initializer(init, self.shape, self.dtype)
        return Parameter(data, self.name, self.requires_grad, self.layerwise_parallel, self.parallel_optimizer)

    def copy(self) -> Parameter:
        return self.clone()

    def init_data(self, layout: None = None, set_sliced: bool = False) -> Self:  # type: ignore[override]
        """Parameters are filled when they are made, so this returns the parameter."""
        if layout is not None:
            raise ValueError("For 'init_data', a sharded layout is not supported.")
        return self

    def __repr__(self) -> str:
        return (
            f"Parameter (name={self.name}, shape={self.shape}, dtype={self.dtype}, requires_grad={self.requires_grad})"
        )

    __str__ = __repr__
