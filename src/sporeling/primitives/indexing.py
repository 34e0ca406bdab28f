"""Primitives that read and write at positions given by a tensor.

Only CheckIndex looks at what the user gave. The others clamp, so no graph can touch memory that is not its own.
"""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from sporeling.ir import Abstract, Array, Dim, Kind, Node, Primitive, SymbolicDim, dtypes, primitive
from sporeling.ir.dims import same_shape
from sporeling.primitives import elementwise as e
from sporeling.primitives.views import reshape, zeros


@primitive(Kind.INDEX)
class CheckIndex(Primitive):
    """Indices into an axis of `size`, as int64. With `wraps`, negative ones count from the end."""

    size: Dim
    wraps: bool
    caller: str  # the operator that the error names

    may_fail = True

    def infer(self, indices: Abstract) -> Abstract:
        if not indices.dtype.is_integer:
            got = f"{indices.dtype} of shape {indices.shape}"
            raise TypeError(f"For '{self.caller}', the indices must be integers, but got {got}.")
        return indices.with_dtype(dtypes.int64)

    def reference(self, indices: Array) -> Array:
        low = -self.size if self.wraps else 0
        least, greatest = (int(indices.min()), int(indices.max())) if indices.size else (0, -1)
        if least < low or greatest >= self.size:
            index = indices[(indices < low) | (indices >= self.size)].flat[0]
            raise IndexError(f"For '{self.caller}', the index {index} is out of range [{low}, {self.size}).")
        wide = indices.astype(np.int64, copy=False)
        return np.where(wide < 0, wide + self.size, wide) if least < 0 else wide


def _picked(name: str, x: Abstract, indices: Abstract, axis: int) -> Abstract:
    if indices.dtype is not dtypes.int64:
        raise TypeError(f"For '{name}', the indices must be Int64, but got {indices.dtype}.")
    return x.with_shape((*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]))


@primitive(Kind.INDEX)
class Gather(Primitive):
    """`np.take`: the axes of the indices take the place of `axis`."""

    axis: int

    def infer(self, x: Abstract, indices: Abstract) -> Abstract:
        return _picked(self.name, x, indices, self.axis)

    def reference(self, x: Array, indices: Array) -> Array:
        if x.shape[self.axis] == 0:
            return np.zeros(self.infer(Abstract.of(x), Abstract.of(indices)).shape, x.dtype)
        return np.take(x, indices, self.axis, mode="clip")

    def vjp(self, dy: Node, y: Node, x: Node, indices: Node) -> tuple[Node, None]:
        return ScatterAdd(self.axis)(zeros(x.type), indices, dy), None


@dataclass(frozen=True)
class _Scatter(Primitive):
    axis: int

    def infer(self, base: Abstract, indices: Abstract, updates: Abstract) -> Abstract:
        e.common_dtype(self.name, e.ANY, base, updates)
        if not same_shape(shape := _picked(self.name, base, indices, self.axis).shape, updates.shape):
            raise ValueError(f"For '{self.name}', the updates must have the shape {shape}, but got {updates.shape}.")
        return base

    def _key(self, base: Array, indices: Array) -> tuple[slice | Array, ...]:
        return (*[slice(None)] * self.axis, np.clip(indices, 0, base.shape[self.axis] - 1))


@primitive(Kind.INDEX)
class ScatterAdd(_Scatter):
    """Gather's transpose, added to `base`."""

    def reference(self, base: Array, indices: Array, updates: Array) -> Array:
        result = e.widened(base).copy()
        if base.size:
            np.add.at(result, self._key(base, indices), e.widened(updates))  # type: ignore[arg-type]
        return result.astype(base.dtype, copy=False)

    def vjp(self, dy: Node, y: Node, base: Node, indices: Node, updates: Node) -> tuple[Node, None, Node]:
        return dy, None, Gather(self.axis)(dy, indices)


@primitive(Kind.INDEX)
class ScatterUpdate(_Scatter):
    """`base` with the indexed parts replaced. Of equal indices, the last wins."""

    def reference(self, base: Array, indices: Array, updates: Array) -> Array:
        result = base.copy()
        if base.size:
            result[self._key(base, indices)] = updates
        return result

    def vjp(self, dy: Node, y: Node, base: Node, indices: Node, updates: Node) -> tuple[Node, None, Node]:
        order = reshape(e.Iota(indices.type.size)(), indices.shape)
        winners = ScatterUpdate(0)(zeros(order.type.with_shape([base.shape[self.axis]])), indices, order)
        won = reshape(e.Equal()(Gather(0)(winners, indices), order), indices.shape + (1,) * (base.ndim - self.axis - 1))
        return self(dy, indices, zeros(updates.type)), None, e.masked(Gather(self.axis)(dy, indices), won)


@primitive(Kind.OPAQUE)
class ArgSort(Primitive):
    """The stable ascending order along `axis`, with NaN last."""

    axis: int

    def infer(self, x: Abstract) -> Abstract:
        return x.with_dtype(dtypes.int64)

    def reference(self, x: Array) -> Array:
        return np.argsort(e.widened(x), self.axis, kind="stable").astype(np.int64, copy=False)


@primitive(Kind.OPAQUE)
class NonZero(Primitive):
    """The flat positions of the true elements. The one primitive whose shape depends on the data."""

    count: Dim = field(default_factory=SymbolicDim.fresh)

    def infer(self, mask: Abstract) -> Abstract:
        return Abstract((self.count,), dtypes.int64)

    def reference(self, mask: Array) -> Array:
        return np.flatnonzero(mask).astype(np.int64, copy=False)
