"""Tensor's method table. Type checkers see it as Tensor's base class; at run time it is copied onto Tensor."""

from __future__ import annotations

from sporeling.composites import arithmetic
from sporeling.tensor import Tensor


class TensorMethods:
    astype = arithmetic.cast
    __add__ = __radd__ = arithmetic.add
    __mul__ = __rmul__ = arithmetic.mul


def install() -> None:
    for name, method in vars(TensorMethods).items():
        if callable(method) or isinstance(method, property):
            setattr(Tensor, name, method)
