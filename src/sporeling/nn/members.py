"""The part of a Cell that owns children and parameters, and names them."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping
from types import MappingProxyType
from typing import Any, Self

from sporeling.common.parameter import ParameterTuple
from sporeling.tensor import Parameter, Tensor
from sporeling.tensor.parameter import UNNAMED
from sporeling.transforms.compilable import Compilable, note_change


class _Members(MutableMapping[str, Any]):
    """A live view of the attributes of one type, for programs that edit `cell._cells` or `cell._params`."""

    def __init__(self, cell: Owner, kind: type) -> None:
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


class Owner(Compilable):
    """Children and parameters are ordinary attributes: those whose values are Cells and Parameters.

    So reading one costs nothing, and there is no registry to keep in step.
    """

    param_prefix = ""
    _tuple_paths: Mapping[str, tuple[str, ...]] = MappingProxyType({})

    def __init__(self, auto_prefix: bool) -> None:
        super().__init__()
        vars(self).update(_auto_prefix=auto_prefix, _buffer_names={})

    def __setattr__(self, name: str, value: Any) -> None:
        old = vars(self).get(name)
        if isinstance(value, Owner | Parameter | ParameterTuple):
            self._name_parameters_of(name, value)
        elif isinstance(old, Parameter) and isinstance(value, Tensor | int | float):
            old.set_data(value)  # as in `self.weight += 1`
            return
        elif isinstance(old, Owner | Parameter) and value is not None:
            raise TypeError(
                f"For '{self.cls_name}', '{name}' is a {'Cell' if isinstance(old, Owner) else 'Parameter'}, "
                f"and cannot be replaced by a value of type {type(value).__name__}."
            )
        self._store_attribute(name, value)

    def _name_parameters_of(self, name: str, value: Owner | Parameter | ParameterTuple) -> None:
        if "_auto_prefix" not in vars(self):
            raise AttributeError(f"For '{self.cls_name}', call super().__init__() before assigning '{name}'.")
        if isinstance(value, Owner):
            if self._auto_prefix:
                value.update_parameters_name(f"{name}.")
        elif isinstance(value, Parameter):
            value.name = name if value.name == UNNAMED else value.name
        else:
            unnamed = [parameter for parameter in value if parameter.name == UNNAMED]
            taken = sum(key.startswith(f"{UNNAMED}$") for key, _ in self._own_parameters())
            for number, parameter in enumerate(unnamed, taken + 1):
                parameter.name = f"{UNNAMED}${number}"
            # Their paths are the names that they have now; owners will put prefixes before the names.
            self._tuple_paths = {**self._tuple_paths, name: tuple(parameter.name for parameter in value)}

    def _store_attribute(self, name: str, value: Any) -> None:
        """Every change of an attribute ends here."""
        note_change(self, name)
        if isinstance(value, Owner | Parameter) and not isinstance(vars(self).get(name), Owner | Parameter):
            vars(self).pop(name, None)  # members are listed in the order in which they became members
        object.__setattr__(self, name, value)

    def __delattr__(self, name: str) -> None:
        note_change(self, name)
        object.__delattr__(self, name)
        self._buffer_names.pop(name, None)

    _auto_prefix: bool
    _buffer_names: dict[str, bool]  # whether each is persistent

    @property
    def _cells(self) -> MutableMapping[str, Any]:
        return _Members(self, Owner)

    @property
    def _params(self) -> MutableMapping[str, Any]:
        return _Members(self, Parameter)

    @property
    def cls_name(self) -> str:
        return type(self).__name__

    # Children

    def name_cells(self) -> OrderedDict[str, Any]:
        """The immediate children by name, each once."""
        return OrderedDict(distinct((name, x) for name, x in vars(self).items() if isinstance(x, Owner)))

    def cells(self) -> Iterable[Any]:
        """The immediate children."""
        return self.name_cells().values()

    def cells_and_names(self, cells: set[Owner] | None = None, name_prefix: str = "") -> Iterator[tuple[str, Any]]:
        """This cell and all below it, each once and with its path. Those in `cells` are left out."""
        seen = set() if cells is None else cells
        if self not in seen:
            seen.add(self)
            yield name_prefix, self
            for name, child in self.name_cells().items():
                yield from child.cells_and_names(seen, joined(name_prefix, name))

    def _scope_of(self, recurse: bool, prefix: str = "") -> Iterable[tuple[str, Any]]:
        return self.cells_and_names(name_prefix=prefix) if recurse else [(prefix, self)]

    def get_sub_cell(self, target: str) -> Any:
        """The cell at a dotted path."""
        cell: Owner = self
        for name in target.split(".") if target else ():
            if not isinstance(child := getattr(cell, name), Owner):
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

    def insert_child_to_cell(self, child_name: str, child_cell: Owner | None) -> None:
        """Add a child, and leave the names of its parameters as they are."""
        self._check_new_name(child_name, self._cells)
        if not isinstance(child_cell, Owner | None):
            raise TypeError(f"For '{self.cls_name}', a child must be a Cell, but got {type(child_cell).__name__}.")
        self._store_attribute(child_name, child_cell)

    def apply(self, fn: Callable[[Any], object]) -> Self:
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
                yield from zip(self._tuple_paths[name], value, strict=True)

    def parameters_and_names(self, name_prefix: str = "", expand: bool = True) -> Iterator[tuple[str, Parameter]]:
        """Each parameter once, with its path."""
        cells = self._scope_of(expand, name_prefix)
        return distinct((joined(path, name), x) for path, cell in cells for name, x in cell._own_parameters())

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


def joined(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name


def distinct(pairs: Iterable[tuple[str, Any]]) -> Iterator[tuple[str, Any]]:
    """The first name of each object."""
    seen: set[int] = set()
    for name, value in pairs:
        if id(value) not in seen:
            seen.add(id(value))
            yield name, value
