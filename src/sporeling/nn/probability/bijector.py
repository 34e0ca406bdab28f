"""Invertible maps, which turn one distribution into another."""

from __future__ import annotations

from typing import Any

from sporeling import ops
from sporeling.ir import DType, dtypes
from sporeling.nn.cell import Cell
from sporeling.tensor import Tensor

__all__ = ["Bijector", "Exp", "ScalarAffine"]


class Bijector(Cell):
    """A subclass writes `_forward`, `_inverse` and `_forward_log_jacobian`."""

    def __init__(
        self,
        is_constant_jacobian: bool = False,
        is_injective: bool = True,
        name: str | None = None,
        dtype: DType | None = None,
        param: dict[str, Any] | None = None,
    ) -> None:
        super().__init__()
        self.is_constant_jacobian, self.is_injective, self.name, self.dtype = (
            is_constant_jacobian,
            is_injective,
            name,
            dtype,
        )
        self.parameters = {key: value for key, value in (param or {}).items() if key != "self" and key[0] != "_"}

    def forward(self: Any, value: Tensor) -> Any:
        """The map."""
        return self._forward(value)

    def inverse(self: Any, value: Tensor) -> Any:
        """The inverse map."""
        return self._inverse(value)

    def forward_log_jacobian(self: Any, value: Tensor) -> Any:
        """The logarithm of the size of the map's slope."""
        return self._forward_log_jacobian(value)

    def inverse_log_jacobian(self: Any, value: Tensor) -> Any:
        """The logarithm of the size of the inverse map's slope."""
        return self._inverse_log_jacobian(value)

    def _inverse_log_jacobian(self, value: Tensor) -> Any:
        return -self.forward_log_jacobian(self.inverse(value))

    def construct(self, name: str, *args: Any) -> Any:
        return getattr(self, name)(*args)


class Exp(Bijector):
    """`exp(x)`."""

    def __init__(self, name: str = "Exp") -> None:
        super().__init__(name=name)

    _forward, _inverse = staticmethod(ops.exp), staticmethod(ops.log)

    def _forward_log_jacobian(self, value: Tensor) -> Tensor:
        return value


class ScalarAffine(Bijector):
    """`scale * x + shift`."""

    def __init__(self, scale: Any = 1.0, shift: Any = 0.0, name: str = "ScalarAffine") -> None:
        super().__init__(is_constant_jacobian=True, name=name)
        self.scale, self.shift = Tensor(scale, dtypes.float32), Tensor(shift, dtypes.float32)

    def _forward(self, value: Tensor) -> Tensor:
        return value * self.scale + self.shift

    def _inverse(self, value: Tensor) -> Tensor:
        return ops.div(value - self.shift, self.scale)

    def _forward_log_jacobian(self, value: Tensor) -> Tensor:
        return ops.log(ops.abs(self.scale))
