"""Cell: the unit that networks are built from."""

from __future__ import annotations

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, Self

from sporeling.ir import DType, dtypes
from sporeling.nn.state import Stateful
from sporeling.tensor import Parameter, Tensor, active
from sporeling.tensor.tape import LOCK
from sporeling.transforms.compilable import note_change

__all__ = ["Cell"]

_PRECISIONS = {"fp16": dtypes.float16, "fp32": dtypes.float32, "bf16": dtypes.bfloat16}


class Cell(Stateful):
    """A layer or a network. A subclass makes its parts in `__init__` and writes its computation in `construct`."""

    training = False
    requires_grad = False
    phase = "train"
    parameter_layout_dict: Mapping[str, Any] = MappingProxyType({})  # no parameter is split over devices
    _computing_dtype: DType | None = None
    _result_dtype: DType | None = None  # set by `amp`, where a cell borders on another precision
    _casts_parameters = True  # False for layers whose parameters stay in full precision under `to_float`

    def __init__(self, auto_prefix: bool = True, flags: dict[str, Any] | None = None) -> None:
        super().__init__(auto_prefix)
        self._cell_flags: dict[str, Any] = {}
        if flags:
            self.add_flags(**flags)

    def set_train(self, mode: bool = True) -> Self:
        """Switch this cell and all below it between training and inference."""
        return self.add_flags_recursive(training=mode)

    def set_grad(self, requires_grad: bool = True) -> Self:
        """Set `requires_grad`. Gradients are there for any cell, whatever its value."""
        self.requires_grad = requires_grad
        return self

    def add_flags(self, **flags: Any) -> Self:
        """Set attributes. `fp16`, `bf16` and `fp32` choose the precision, as `to_float` does."""
        for name, value in flags.items():
            if name not in self._cell_flags or vars(self).get(name) is not value:  # else compiled code stays valid
                self._cell_flags[name] = value
                self._store_attribute(name, value)
                if name in _PRECISIONS and (value or self._computing_dtype is _PRECISIONS[name]):
                    self._computing_dtype = _PRECISIONS[name] if value else None
                    self._store_attribute("_forward_with_hooks", self._forward_in_precision)
        return self

    def add_flags_recursive(self, **flags: Any) -> Self:
        """`add_flags` on this cell and all below it."""
        for _, cell in self.cells_and_names():
            cell.add_flags(**flags)
        return self

    def get_flags(self) -> dict[str, Any]:
        return self._cell_flags

    def to_float(self, dst_type: DType) -> Self:
        """Compute in `dst_type`: inputs and parameters are cast on each call, and the parameters keep their dtype."""
        if dst_type not in _PRECISIONS.values():
            raise ValueError(f"For 'to_float', the dtype must be float16, bfloat16 or float32, but got {dst_type}.")
        return self.add_flags_recursive(**{name: dtype is dst_type for name, dtype in _PRECISIONS.items()})

    def cast_inputs(self, inputs: Any, dst_type: DType) -> Any:
        """The floating-point tensors among `inputs`, which may be nested, as `dst_type`."""
        if isinstance(inputs, Tensor):
            return inputs.astype(dst_type) if inputs.dtype.is_float and inputs.dtype is not dst_type else inputs
        if type(inputs) is dict:
            return {key: self.cast_inputs(value, dst_type) for key, value in inputs.items()}
        return type(inputs)(self.cast_inputs(x, dst_type) for x in inputs) if type(inputs) in (tuple, list) else inputs

    def _forward_in_precision(self, *args: Any, **kwargs: Any) -> Any:
        """`_forward_with_hooks` with cast inputs, while cast copies stand in for this cell's own weights."""
        dtype, members = self._computing_dtype, vars(self)
        if dtype is None:
            return type(self)._forward_with_hooks(self, *args, **kwargs)
        with LOCK:  # another thread would take the copies for the weights
            weights = {name: x for name, x in members.items() if isinstance(x, Parameter) and self._casts_parameters}
            copies = {name: copy for name, x in weights.items() if (copy := self.cast_inputs(x, dtype)) is not x}
            nodes = {name: copy._node for name, copy in copies.items()}
            if copies and active.tape.is_staging:
                note_change(self, "weights")  # so that the compiler remembers the weights, and not their copies
            members.update(copies)
            try:
                args, kwargs = self.cast_inputs((args, kwargs), dtype)
                result = type(self)._forward_with_hooks(self, *args, **kwargs)
                return result if self._result_dtype is None else self.cast_inputs(result, self._result_dtype)
            finally:
                for name, node in nodes.items():
                    copy, members[name] = members[name], weights[name]
                    if getattr(copy, "_node", None) is not node:  # `construct` wrote to it
                        weights[name].set_data(copy)

    def to(self, device: DType | str | None = None, dtype: DType | None = None, non_blocking: bool = False) -> Self:
        """Convert the floating-point parameters and buffers to a dtype. The context, not `device`, picks the device."""
        dtype = device if isinstance(device, DType) else dtype
        if dtype is not None:
            for tensor in (*self.get_parameters(), *self.buffers()):
                note_change(tensor, "dtype")
                tensor.assign_value(self.cast_inputs(tensor, dtype))
        return self

    def set_comm_fusion(self, fusion_type: int, recurse: bool = True) -> Self:
        """A hint on which gradients to send together."""
        for parameter in self.trainable_params(recurse):
            parameter.comm_fusion = fusion_type
        return self

    def set_broadcast_flag(self, mode: bool = True) -> Self:
        return self.add_flags_recursive(broadcast_flag=mode)

    def extend_repr(self) -> str:
        """The settings that `print` shows between the brackets."""
        return ""

    def __repr__(self) -> str:
        lines = [f"({name}): {child!r}" for name, child in self._cells.items()]
        if not lines:
            return f"{self.cls_name}({self.extend_repr()})"
        body = "\n".join(filter(None, [self.extend_repr(), *lines])).replace("\n", "\n  ")
        return f"{self.cls_name}(\n  {body}\n)"
