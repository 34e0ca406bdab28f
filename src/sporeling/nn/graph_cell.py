"""The Cell that runs a loaded graph."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from sporeling.nn.cell import Cell
from sporeling.tensor import Parameter, Tensor
from sporeling.transforms.jit import jit

__all__ = ["GraphCell"]


class GraphCell(Cell):
    """Runs what `load` returned, compiled in either mode. It has its own copies of the weights, and can be trained.

    `params_init` gives other values for some of the weights, by name.
    """

    def __init__(self, graph: Any, params_init: Mapping[str, Tensor] | None = None) -> None:
        super().__init__()
        if type(graph).__name__ != "FuncGraph":
            raise TypeError(f"For 'GraphCell', 'graph' must be what 'load' returns, but got {type(graph).__name__}.")
        if not isinstance(given := {} if params_init is None else params_init, Mapping):
            raise TypeError(f"For 'GraphCell', 'params_init' must be a dict, but got {type(given).__name__}.")
        for name, value in given.items():
            if not isinstance(name, str) or not isinstance(value, Tensor):
                got = f"{type(name).__name__} and {type(value).__name__}"
                raise TypeError(f"For 'GraphCell', 'params_init' must map a str to a Tensor, but got {got}.")
        self._graph, self._attributes = graph, dict[str, str]()
        for name, array in graph.parameters.items():
            weight = Parameter(given.get(name, array), name)
            if (weight.shape, weight.dtype.numpy) != (array.shape, array.dtype):
                want, got = f"{array.dtype} of shape {array.shape}", f"{weight.dtype.numpy} of shape {weight.shape}"
                raise ValueError(f"For 'GraphCell', '{name}' in 'params_init' must be {want}, but got {got}.")
            attribute = name
            while not attribute or hasattr(self, attribute):  # a file must not replace what a Cell has
                attribute += "_"
            self._attributes[name] = attribute
            self.insert_param_to_cell(attribute, weight, check_name_contain_dot=False)

    @jit
    def construct(self, *inputs: Any) -> Any:
        return self._graph({name: vars(self)[key] for name, key in self._attributes.items()}, *inputs)
