"""Arguments whose shapes were declared to vary."""

from __future__ import annotations

import inspect
from collections.abc import Hashable
from typing import Any

from sporeling.compiler.frontend.arguments import Call
from sporeling.ir import Abstract, SymbolicDim
from sporeling.tensor import Tensor


class Signature:
    """Example arguments, by position and by name. A tensor among them may have unknown dimensions or rank."""

    def __init__(self, args: tuple[Any, ...], kwargs: dict[str, Any], function: Any = None) -> None:
        self.args, self.kwargs = args, kwargs
        self._names = [x for x in inspect.signature(function).parameters if x != "self"] if function else []
        if unknown := kwargs.keys() - self._names:
            raise ValueError(f"An input was declared for '{min(unknown)}', but the parameters are {self._names}.")

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()  # it only saves compiling, and tensors without values cannot be copied

    def generalise(self, call: Call) -> tuple[Hashable, list[Abstract | None]] | None:
        """A key for all the calls that can share this one's graph, and the types of their leaves.

        Raises if an argument does not fit. Unknown dimensions that are equal in this call share a symbol.
        """
        if self.args and len(self.args) != len(call.args):
            raise ValueError(f"The declared inputs are {len(self.args)}, but the call has {len(call.args)}.")
        named = dict(zip(self._names, call.args, strict=False)) | call.kwargs
        pairs = [*zip(self.args, call.args, strict=False), *((x, named.get(k)) for k, x in self.kwargs.items())]
        unknown: dict[int, list[bool]] = {}
        for position, (declared, given) in enumerate(pairs):
            for model, leaf in zip(_tensors(declared), _tensors(given), strict=False):
                unknown[id(leaf)] = _unknown_axes(position, model, leaf)
        symbols: dict[int, SymbolicDim] = {}
        types, patterns = [], []
        for leaf in call.leaves:
            type = leaf._type if isinstance(leaf, Tensor) else None
            axes = unknown.get(id(leaf), ())
            if type is not None and any(axes) and 0 not in type.shape:
                shape = [
                    symbols.setdefault(n, SymbolicDim.fresh()) if free else n
                    for n, free in zip(type.shape, axes, strict=True)
                ]
                type = type.with_shape(shape)
            types.append(type)
            order = {id(symbol): f"s{k}" for k, symbol in enumerate(symbols.values())}
            patterns.append(type and (type.dtype, *(order.get(id(n), n) for n in type.shape)))
        return ((_without_types(call.key), *patterns), types) if symbols else None


def _tensors(value: Any) -> list[Tensor]:
    if isinstance(value, tuple | list | dict):
        return [x for item in (value.values() if isinstance(value, dict) else value) for x in _tensors(item)]
    return [value] if isinstance(value, Tensor) else []


def _unknown_axes(position: int, model: Tensor, given: Tensor) -> list[bool]:
    if model.dtype is not given.dtype:
        raise TypeError(f"Input {position} was declared as {model.dtype}, but got {given.dtype}.")
    if model._is_unranked:
        return [True] * given.ndim
    shape = model._type.shape
    if len(shape) != given.ndim or any(type(m) is int and m != n for m, n in zip(shape, given.shape, strict=True)):
        raise ValueError(f"Input {position} was declared with the shape {model.shape}, but got {given.shape}.")
    return [type(m) is not int for m in shape]


def _without_types(key: Any) -> Hashable:
    return tuple(map(_without_types, key)) if type(key) is tuple else Abstract if type(key) is Abstract else key
