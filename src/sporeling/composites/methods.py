"""Tensor's method table. Type checkers see it as Tensor's base class; at run time it is copied onto Tensor."""

from __future__ import annotations

from typing import Any

from sporeling.composites import arithmetic, elementary, indexing, products, reductions, shapes
from sporeling.composites.arguments import spread
from sporeling.tensor import Tensor


def _reflected(function: Any) -> Any:
    return lambda self, other: function(other, self)


class TensorMethods:
    astype = arithmetic.cast
    __add__ = __radd__ = add = arithmetic.add
    __mul__ = __rmul__ = mul = arithmetic.mul
    __sub__, __rsub__ = arithmetic.sub, _reflected(arithmetic.sub)
    __truediv__, __rtruediv__ = arithmetic.div, _reflected(arithmetic.div)
    __floordiv__, __rfloordiv__ = arithmetic.floor_divide, _reflected(arithmetic.floor_divide)
    __mod__, __rmod__ = arithmetic.remainder, _reflected(arithmetic.remainder)
    __pow__, __rpow__ = arithmetic.pow, _reflected(arithmetic.pow)
    __matmul__, __rmatmul__ = products.matmul, _reflected(products.matmul)
    __and__ = __rand__ = arithmetic.bitwise_and
    __or__ = __ror__ = arithmetic.bitwise_or
    __xor__ = __rxor__ = arithmetic.bitwise_xor
    __lshift__, __rshift__ = arithmetic.bitwise_left_shift, arithmetic.bitwise_right_shift
    __eq__, __ne__ = arithmetic.equal, arithmetic.not_equal
    __lt__, __le__, __gt__, __ge__ = (
        arithmetic.less,
        arithmetic.less_equal,
        arithmetic.greater,
        arithmetic.greater_equal,
    )
    __neg__, __abs__, __invert__ = elementary.neg, elementary.abs, arithmetic.bitwise_not
    __getitem__ = indexing.getitem
    abs, exp, log, sqrt, square = elementary.abs, elementary.exp, elementary.log, elementary.sqrt, elementary.square
    sin, cos, tanh, sigmoid = elementary.sin, elementary.cos, elementary.tanh, elementary.sigmoid
    copy, clamp, masked_fill = arithmetic.identity, arithmetic.clamp, arithmetic.masked_fill
    all, any, argmax, var, std = reductions.all, reductions.any, reductions.argmax, reductions.var, reductions.std
    mean, max, min = reductions.mean, reductions.amax, reductions.amin
    expand_dims, unsqueeze, squeeze, swapaxes = shapes.expand_dims, shapes.unsqueeze, shapes.squeeze, shapes.swapaxes
    broadcast_to, tile, split, chunk = shapes.broadcast_to, shapes.tile, shapes.split, shapes.chunk

    def sum(self: Any, axis: Any = None, dtype: Any = None, keepdims: bool = False) -> Tensor:
        return reductions.sum(self, axis, keepdims, dtype=dtype)

    def reshape(self: Any, *shape: Any) -> Tensor:
        return shapes.reshape(self, spread(shape))

    def transpose(self: Any, *axes: Any) -> Tensor:
        return shapes.transpose(self, spread(axes) or range(self.ndim)[::-1])

    view, permute, T = reshape, transpose, property(transpose)


def install() -> None:
    for name, method in vars(TensorMethods).items():
        if callable(method) or isinstance(method, property):
            setattr(Tensor, name, method)
