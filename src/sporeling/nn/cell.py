"""Cell: the unit that networks are built from."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping
from typing import Any, NamedTuple, Self

from sporeling.common.parameter import ParameterTuple
from sporeling.ir import DType, dtypes
from sporeling.tensor import Parameter, Tensor
from sporeling.tensor.parameter import UNNAMED
from sporeling.transforms.compilable import Compilable, note_change

__all__ = ["Cell"]

_PRECISIONS = {"fp16": dtypes.float16, "fp32": dtypes.float32, "bf16": dtypes.bfloat16}


class IncompatibleKeys(NamedTuple):
    missing_keys: list[str]
    unexpected_keys: list[str]


class _Members(MutableMapping[str, Any]):
    """A live view of the attributes of one type, for programs that edit `cell._cells` or `cell._params`."""

    def __init__(self, cell: Cell, kind: type) -> None:
        self._cell, self._kind = cell, kind

    def __iter__(self) -> Iterator[str]:
        return iter([name for name, value in vars(self._cell).items() if isinstance(value, self._kind)])

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __getitem__(self, name: str) -> Any:
        if not isinstance(value := vars(self._cell)[name], self._kind):
            raise KeyError(name)
        return value

    def __setitem__(self, name: str, value: Any) -> None:
        self._cell._store_attribute(name, value)

    def __delitem__(self, name: str) -> None:
        delattr(self._cell, name)


class Cell(Compilable):
    """A layer or a network. A subclass makes its parts in `__init__` and writes its computation in `construct`.

    Children and parameters are ordinary attributes: those whose values are Cells and Parameters.
    """

    training = False
    requires_grad = False
    param_prefix = ""
    _computing_dtype: DType | None = None
    _result_dtype: DType | None = None  # set by `amp`, where a cell borders on another precision
    _casts_parameters = True  # False for layers whose parameters stay in full precision under `to_float`

    def __init__(self, auto_prefix: bool = True, flags: dict[str, Any] | None = None) -> None:
        super().__init__()
        vars(self).update(_auto_prefix=auto_prefix, _buffer_names={}, _cell_flags={})
        if flags:
            self.add_flags(**flags)

    def __setattr__(self, name: str, value: Any) -> None:
        old = vars(self).get(name)
        if isinstance(value, Cell | Parameter | ParameterTuple):
            self._name_parameters_of(name, value)
        elif isinstance(old, Parameter) and isinstance(value, Tensor):
            old.set_data(value)  # as in `self.weight += 1`
            return
        elif isinstance(old, Cell | Parameter) and value is not None:
            raise TypeError(
                f"For '{self.cls_name}', '{name}' is a {'Cell' if isinstance(old, Cell) else 'Parameter'}, "
                f"and cannot be replaced by a value of type {type(value).__name__}."
            )
        self._store_attribute(name, value)

    def _name_parameters_of(self, name: str, value: Cell | Parameter | ParameterTuple) -> None:
        if "_auto_prefix" not in vars(self):
            raise AttributeError(f"For '{self.cls_name}', call super().__init__() before assigning '{name}'.")
        if isinstance(value, Cell):
            if self._auto_prefix:
                value.update_parameters_name(f"{name}.")
        elif isinstance(value, Parameter):
            value.name = name if value.name == UNNAMED else value.name
        else:
            unnamed = [parameter for parameter in value if parameter.name == UNNAMED]
            taken = sum(key.startswith(f"{UNNAMED}$") for key, _ in self._own_parameters())
            for number, parameter in enumerate(unnamed, taken + 1):
                parameter.name = f"{UNNAMED}${number}"

    def _store_attribute(self, name: str, value: Any) -> None:
        """Every change of an attribute ends here."""
        note_change(self, name)
        if isinstance(value, Cell | Parameter) and vars(self).get(name) is None:
            vars(self).pop(name, None)  # members are listed in the order in which they became members
        object.__setattr__(self, name, value)

    def __delattr__(self, name: str) -> None:
        note_change(self, name)
        object.__delattr__(self, name)
        self._buffer_names.pop(name, None)

    _auto_prefix: bool
    _buffer_names: dict[str, bool]  # whether each is persistent
    _cell_flags: dict[str, Any]

    @property
    def _cells(self) -> MutableMapping[str, Any]:
        return _Members(self, Cell)

    @property
    def _params(self) -> MutableMapping[str, Any]:
        return _Members(self, Parameter)

    @property
    def cls_name(self) -> str:
        return type(self).__name__

    # Children

    def name_cells(self) -> OrderedDict[str, Cell]:
        """The immediate children by name, each once."""
        return OrderedDict(_distinct((name, x) for name, x in vars(self).items() if isinstance(x, Cell)))

    def cells(self) -> Iterable[Cell]:
        """The immediate children."""
        return self.name_cells().values()

    def cells_and_names(self, cells: set[Cell] | None = None, name_prefix: str = "") -> Iterator[tuple[str, Cell]]:
        """This cell and all below it, each once and with its path. Those in `cells` are left out."""
        seen = set() if cells is None else cells
        if self not in seen:
            seen.add(self)
            yield name_prefix, self
            for name, child in self.name_cells().items():
                yield from child.cells_and_names(seen, _joined(name_prefix, name))

    def _scope_of(self, recurse: bool, prefix: str = "") -> Iterable[tuple[str, Cell]]:
        return self.cells_and_names(name_prefix=prefix) if recurse else [(prefix, self)]

    def get_sub_cell(self, target: str) -> Cell:
        """The cell at a dotted path."""
        cell = self
        for name in target.split(".") if target else ():
            if not isinstance(child := getattr(cell, name), Cell):
                raise AttributeError(f"For 'get_sub_cell', '{name}' in '{target}' is not a Cell.")
            cell = child
        return cell

    def _check_new_name(self, name: str, members: Iterable[str], dots: bool = False) -> None:
        if not isinstance(name, str):
            raise TypeError(f"For '{self.cls_name}', a member's name must be a str, but got {name!r}.")
        if not name or ("." in name and not dots):
            raise KeyError(f"For '{self.cls_name}', a member's name cannot be empty or hold a dot, but got {name!r}.")
        if getattr(self, name, None) is not None and name not in members:
            raise KeyError(f"For '{self.cls_name}', the name '{name}' is already that of another attribute.")

    def insert_child_to_cell(self, child_name: str, child_cell: Cell | None) -> None:
        """Add a child, and leave the names of its parameters as they are."""
        self._check_new_name(child_name, self._cells)
        if not isinstance(child_cell, Cell | None):
            raise TypeError(f"For '{self.cls_name}', a child must be a Cell, but got {type(child_cell).__name__}.")
        self._store_attribute(child_name, child_cell)

    def apply(self, fn: Callable[[Cell], object]) -> Self:
        """Call `fn` on every cell below this one, children first, and then on this one."""
        for child in self.cells():
            child.apply(fn)
        fn(self)
        return self

    # Parameters

    def _own_parameters(self) -> Iterator[tuple[str, Parameter]]:
        for name, value in list(vars(self).items()):
            if isinstance(value, Parameter):
                yield name, value
            elif isinstance(value, ParameterTuple):
                yield from ((parameter.name, parameter) for parameter in value)

    def parameters_and_names(self, name_prefix: str = "", expand: bool = True) -> Iterator[tuple[str, Parameter]]:
        """Each parameter once, with its path."""
        cells = self._scope_of(expand, name_prefix)
        return _distinct((_joined(path, name), x) for path, cell in cells for name, x in cell._own_parameters())

    def get_parameters(self, expand: bool = True) -> Iterator[Parameter]:
        """Each parameter once."""
        if expand:
            self.check_names_and_refresh_name()
        return (parameter for _, parameter in self.parameters_and_names(expand=expand))

    def trainable_params(self, recurse: bool = True) -> list[Parameter]:
        """The parameters that require gradients."""
        return [parameter for parameter in self.get_parameters(recurse) if parameter.requires_grad]

    def untrainable_params(self, recurse: bool = True) -> list[Parameter]:
        """The parameters that require no gradients."""
        return [parameter for parameter in self.get_parameters(recurse) if not parameter.requires_grad]

    def parameters_dict(self, recurse: bool = True) -> OrderedDict[str, Parameter]:
        """The parameters by their own names."""
        return OrderedDict((parameter.name, parameter) for parameter in self.get_parameters(recurse))

    def update_parameters_name(self, prefix: str = "", recurse: bool = True) -> None:
        """Name each parameter by `prefix` and its path."""
        for path, parameter in list(self.parameters_and_names(expand=recurse)):
            parameter.name = prefix + path

    def _repeated_name(self) -> str | None:
        names: set[str] = set()
        for _, parameter in self.parameters_and_names():
            if parameter.name in names:
                return parameter.name
            names.add(parameter.name)
        return None

    def check_names_and_refresh_name(self) -> None:
        """If two parameters share a name, name all of them by their paths."""
        if self._repeated_name() is not None:
            self.update_parameters_name()

    def check_names(self) -> None:
        """Raise if two parameters share a name."""
        if (name := self._repeated_name()) is not None:
            raise ValueError(f"For '{self.cls_name}', two parameters have the name '{name}'.")

    def update_cell_prefix(self) -> None:
        """Set each cell's `param_prefix` to its path."""
        for path, cell in self.cells_and_names():
            cell.param_prefix = path

    def insert_param_to_cell(
        self, param_name: str, param: Parameter | None, check_name_contain_dot: bool = True
    ) -> None:
        """Add a parameter under a name that is known only at run time."""
        self._check_new_name(param_name, self._params, dots=not check_name_contain_dot)
        if not isinstance(param, Parameter | None):
            raise TypeError(f"For 'insert_param_to_cell', 'param' must be a Parameter, but got {type(param).__name__}.")
        setattr(self, param_name, param)

    def init_parameters_data(self, auto_parallel_mode: bool = False) -> dict[Parameter, Parameter]:
        """Parameters are filled when they are made, so this maps each to itself."""
        return {parameter: parameter for parameter in self.get_parameters()}

    # Buffers and state

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        """Add state that is not a parameter. If `persistent`, `state_dict` holds it."""
        self._check_new_name(name, self._buffer_names)
        if not isinstance(tensor, Tensor | None):
            raise TypeError(f"For 'register_buffer', 'tensor' must be a Tensor, but got {type(tensor).__name__}.")
        self._store_attribute(name, tensor)
        self._buffer_names[name] = persistent

    def named_buffers(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        """The buffers, with their paths."""
        found = (
            (_joined(path, name), buffer)
            for path, cell in self._scope_of(recurse, prefix)
            for name in cell._buffer_names
            if (buffer := vars(cell)[name]) is not None
        )
        return _distinct(found) if remove_duplicate else found

    def buffers(self, recurse: bool = True) -> Iterator[Tensor]:
        return (buffer for _, buffer in self.named_buffers(recurse=recurse))

    def get_buffer(self, target: str) -> Tensor:
        """The buffer at a dotted path."""
        path, _, name = target.rpartition(".")
        if name not in (cell := self.get_sub_cell(path))._buffer_names:
            raise AttributeError(f"For 'get_buffer', '{target}' is not a buffer.")
        return vars(cell)[name]  # type: ignore[no-any-return]

    def state_dict(
        self, *, destination: dict[str, Any] | None = None, prefix: str = "", keep_vars: bool = False
    ) -> dict[str, Any]:
        """The parameters and persistent buffers by path. They are the tensors themselves, not copies."""
        state = OrderedDict() if destination is None else destination
        state.update((prefix + name, parameter) for name, parameter in self._own_parameters())
        for name, persistent in self._buffer_names.items():
            if persistent and vars(self)[name] is not None:
                state[prefix + name] = vars(self)[name]
        for name, child in self._cells.items():
            child.state_dict(destination=state, prefix=f"{prefix}{name}.", keep_vars=keep_vars)
        return state

    def load_state_dict(self, state_dict: Mapping[str, Any], strict: bool = True) -> IncompatibleKeys:
        """Copy values in by path. Nothing is changed if a shape differs or, with `strict`, if the keys do."""
        if not isinstance(state_dict, Mapping):
            raise TypeError(f"For 'load_state_dict', the state must be a dict, but got {type(state_dict).__name__}.")
        own = self.state_dict()
        keys = IncompatibleKeys(
            [key for key in own if key not in state_dict], [key for key in state_dict if key not in own]
        )
        values = {key: Tensor(state_dict[key], own[key].dtype) for key in own if key in state_dict}
        faults = [
            f"'{key}' has the shape {own[key].shape}, but got {x.shape}"
            for key, x in values.items()
            if x.shape != own[key].shape
        ]
        if strict:
            faults += [f"{kind} {names}" for kind, names in zip(("missing", "unexpected"), keys, strict=True) if names]
        if faults:
            raise RuntimeError(f"For 'load_state_dict', the state does not fit '{self.cls_name}': {'; '.join(faults)}.")
        for key, value in values.items():
            own[key]._assign(value)
        return keys

    # Modes and flags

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
        weights = {name: x for name, x in members.items() if isinstance(x, Parameter) and self._casts_parameters}
        copies = {name: copy for name, x in weights.items() if (copy := self.cast_inputs(x, dtype)) is not x}
        nodes = {name: copy._node for name, copy in copies.items()}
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

    def to(self, dtype: DType | str) -> Self:
        """Convert the floating-point parameters and buffers to a dtype. A device's name changes nothing."""
        for _, cell in self.cells_and_names() if isinstance(dtype, DType) else ():
            for name, value in list(vars(cell).items()):
                if isinstance(value, Parameter):
                    note_change(cell, name)
                    value._replace(self.cast_inputs(value, dtype))  # type: ignore[arg-type]
                elif name in cell._buffer_names:
                    cell._store_attribute(name, self.cast_inputs(value, dtype))  # type: ignore[arg-type]
        return self

    def set_comm_fusion(self, fusion_type: int, recurse: bool = True) -> Self:
        """A hint on which gradients to send together."""
        for parameter in self.trainable_params(recurse):
            parameter.comm_fusion = fusion_type
        return self

    def set_broadcast_flag(self, mode: bool = True) -> Self:
        return self.add_flags_recursive(broadcast_flag=mode)

    # Printing

    def extend_repr(self) -> str:
        """The settings that `print` shows between the brackets."""
        return ""

    def __repr__(self) -> str:
        lines = [f"({name}): {child!r}" for name, child in self._cells.items()]
        if not lines:
            return f"{self.cls_name}({self.extend_repr()})"
        body = "\n".join(filter(None, [self.extend_repr(), *lines])).replace("\n", "\n  ")
        return f"{self.cls_name}(\n  {body}\n)"


def _joined(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name


def _distinct(pairs: Iterable[tuple[str, Any]]) -> Iterator[tuple[str, Any]]:
    """The first name of each object."""
    seen: set[int] = set()
    for name, value in pairs:
        if id(value) not in seen:
            seen.add(id(value))
            yield name, value
