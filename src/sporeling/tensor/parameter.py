"""Parameter: a named tensor that training updates."""

from __future__ import annotations

from typing import Any

from sporeling.tensor.tensor import Tensor


class Parameter(Tensor):
    is_weight = True

    def __init__(self, default_input: Any, name: str | None = None, requires_grad: bool = True) -> None:
        super().__init__(default_input)
        self.name, self.requires_grad = name or "Parameter", requires_grad
