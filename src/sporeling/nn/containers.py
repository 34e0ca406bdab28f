"""Cells that hold other cells."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any, Self

from sporeling.nn.cell import Cell

__all__ = ["CellDict", "CellList", "SequentialCell"]


class _Container(Cell):
    def _prefix(self) -> str:
        """What owners have put before the names of this container's parameters, guessed as MindSpore guesses it.

        That is the text before the first child's key, where the second child has its key too, or else the last such
        place. The guess is wrong for some nested lists, but the names that it gives are those in checkpoints.
        """
        named = (
            (key, x.name.split("."))
            for key, cell in self._cells.items()
            for _, x in islice(cell.parameters_and_names(), 1)
        )
        key, parts = next(named, ("", []))
        next_key, next_parts = next(named, ("", []))
        places = [k for k, part in enumerate(parts) if part == key]
        confirmed = [k for k in places if next_parts[k : k + 1] == [next_key]]
        return "".join(f"{part}." for part in parts[: (confirmed or places[-1:] or [0])[0]])

    def _adopt(self, name: str, cell: Cell, prefix: str) -> None:
        if not isinstance(cell, Cell):
            raise TypeError(f"For '{self.cls_name}', each item must be a Cell, but got {type(cell).__name__}.")
        self._check_new_name(name, self._cells)
        if self._auto_prefix:
            cell.update_parameters_name(f"{prefix}{name}.")
        self._store_attribute(name, cell)


class _Sequence(_Container):
    def __init__(self, auto_prefix: bool = True) -> None:
        super().__init__(auto_prefix)
        self.cell_list: list[Cell] = []

    def _store_attribute(self, name: str, value: Any) -> None:
        super()._store_attribute(name, value)
        if isinstance(value, Cell):
            self._list_children()

    def __delattr__(self, name: str) -> None:
        super().__delattr__(name)
        self._list_children()

    def _list_children(self) -> None:
        self.cell_list = [value for value in vars(self).values() if isinstance(value, Cell)]

    def _position(self, index: int) -> int:
        if not -len(self) <= operator.index(index) < len(self):
            raise IndexError(f"For '{self.cls_name}', the index {index} is out of range [{-len(self)}, {len(self)}).")
        return operator.index(index) % len(self)

    def _renumber(self, cells: list[Cell]) -> None:
        prefix = self._prefix()
        self._cells.clear()
        for index, cell in enumerate(cells):
            self._adopt(str(index), cell, prefix)

    def __len__(self) -> int:
        return len(self.cell_list)

    def __iter__(self) -> Iterator[Cell]:
        return iter(self.cell_list)

    def __getitem__(self, index: int | slice) -> Any:
        if not isinstance(index, slice):
            return self.cell_list[self._position(index)]
        part = SequentialCell() if isinstance(self, SequentialCell) else CellList()
        for position, (name, cell) in enumerate(list(self._cells.items())[index]):
            part._store_attribute(str(position) if name.isdigit() else name, cell)  # their parameters keep their names
        return part

    def __setitem__(self, index: int, cell: Cell) -> None:
        self._adopt(list(self._cells)[self._position(index)], cell, self._prefix())

    def __delitem__(self, index: int | slice) -> None:
        names = list(self._cells)
        for name in names[index] if isinstance(index, slice) else [names[self._position(index)]]:
            delattr(self, name)
        if all(map(str.isdigit, names)):
            self._renumber(self.cell_list)

    def append(self, cell: Cell) -> Self:
        """Add a cell at the end."""
        return self.extend([cell])

    def extend(self, cells: Iterable[Cell]) -> Self:
        """Add cells at the end."""
        prefix = self._prefix()
        for cell in list(cells):
            number = len(self)
            while str(number) in vars(self):
                number += 1
            self._adopt(str(number), cell, prefix)
        return self


class SequentialCell(_Sequence):
    """Feeds each cell with the result of the one before. Takes cells, a list of them, or a dict that names them."""

    def __init__(self, *args: Any) -> None:
        super().__init__()
        cells = args[0] if len(args) == 1 and not isinstance(args[0], Cell) else args
        if isinstance(cells, Mapping):
            for name, cell in cells.items():
                self._adopt(name, cell, "")
        else:
            self.extend(cells)

    def construct(self, input_data: Any) -> Any:
        for cell in self.cell_list:
            input_data = cell(input_data)
        return input_data


class CellList(_Sequence):
    """A list whose items are children, so their parameters are found."""

    def __init__(self, args: Iterable[Cell] = (), *, auto_prefix: bool = True) -> None:
        super().__init__(auto_prefix)
        self.extend(args)

    def insert(self, index: int, cell: Cell) -> None:
        """Add a cell before `index`."""
        position = index if index == len(self) else self._position(index)
        if not isinstance(cell, Cell):
            raise TypeError(f"For 'CellList', each item must be a Cell, but got {type(cell).__name__}.")
        self._renumber([*self.cell_list[:position], cell, *self.cell_list[position:]])

    def __iadd__(self, cells: Iterable[Cell]) -> Self:
        return self.extend(cells)


class CellDict(_Container):
    """An ordered dict whose values are children."""

    def __init__(self, args: Any = (), *, auto_prefix: bool = True) -> None:
        super().__init__(auto_prefix)
        self.update(args)

    def __getitem__(self, key: str) -> Any:
        return self._cells[key]

    def __setitem__(self, key: str, cell: Cell) -> None:
        self._adopt(key, cell, self._prefix())

    def __delitem__(self, key: str) -> None:
        self.pop(key)

    def __len__(self) -> int:
        return len(self._cells)

    def __iter__(self) -> Iterator[str]:
        return iter(self._cells)

    def __contains__(self, key: str) -> bool:
        return key in self._cells

    def clear(self) -> None:
        self._cells.clear()

    def pop(self, key: str) -> Any:
        return self._cells.pop(key)

    def keys(self) -> Iterable[str]:
        return dict(self._cells).keys()

    def values(self) -> Iterable[Any]:
        return dict(self._cells).values()

    def items(self) -> Iterable[tuple[str, Any]]:
        return dict(self._cells).items()

    def update(self, cells: Any) -> None:
        """Add the cells of a dict, or of (name, cell) pairs."""
        for key, cell in dict(cells).items():
            self[key] = cell
