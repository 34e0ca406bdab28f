"""`x[key]` and `x[key] = value`, by NumPy's rules."""

from __future__ import annotations

from typing import Any

from sporeling import primitives as p
from sporeling.composites.arguments import axis_index
from sporeling.tensor import Tensor, build, composite

__all__ = ["gather"]


@composite
def gather(input_params: Tensor, input_indices: Tensor, axis: int) -> Tensor:
    """The entries along `axis` at the given indices."""
    axis = axis_index("gather", axis, input_params.ndim)
    indices = build(p.CheckIndex(input_params.shape[axis], True, "gather"), input_indices)
    return build(p.Gather(axis), input_params, indices)


@composite
def getitem(x: Tensor, key: Any) -> Tensor:
    key = key if isinstance(key, tuple) else (key,)
    axis = 0
    for k in key:
        if k is ...:
            axis = x.ndim - sum(j is not None for j in key[[j is ... for j in key].index(True) + 1 :])
        elif k is None:
            x, axis = x.expand_dims(axis), axis + 1
        elif isinstance(k, slice):
            if k != slice(None):
                span = range(x.shape[axis])[k]
                x = build(p.narrow, x, axis=axis, start=span.start, count=len(span), step=span.step)
            axis += 1
        elif isinstance(k, Tensor):
            x, axis = gather(x, k, axis), axis + k.ndim
        else:
            x = build(p.narrow, x, axis=axis, start=range(x.shape[axis])[k], count=1).squeeze(axis)
    return x
