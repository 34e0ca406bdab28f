"""Argument checks and small node builders that the neural operators share."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from sporeling import primitives as p
from sporeling.ir import Dim, Node, dtypes
from sporeling.ir.dims import same_shape
from sporeling.tensor import Tensor, node_of

Sizes = int | Sequence[int]


def floating(name: str, input: Tensor) -> Node:
    """The node of a tensor that must hold floats."""
    if not isinstance(input, Tensor):
        raise TypeError(f"For '{name}', the input must be a Tensor, but got {type(input).__name__}.")
    if not input.dtype.is_float:
        raise TypeError(f"For '{name}', the dtype must be a float, but got {input.dtype} of shape {input.shape}.")
    return node_of(input)


def wide(x: Node) -> Node:
    """Half precision as float32, so that a formula is rounded once."""
    return p.cast(x, dtypes.accumulator(x.dtype))


def operand(tensor: Tensor, like: Node) -> Node:
    """The node of `tensor`, in the dtype of `like`."""
    return p.cast(node_of(tensor), like.dtype)


def per_axis(name: str, argument: str, value: Sizes, count: int, least: int = 1) -> tuple[int, ...]:
    """An int for each of `count` axes, from one for all or one for each."""
    values = tuple(value) if isinstance(value, tuple | list) else (value,)
    if not all(hasattr(n, "__index__") and not isinstance(n, bool) for n in values):
        raise TypeError(f"For '{name}', '{argument}' must be an int or a tuple of ints, but got {value!r}.")
    if len(values) == count + 2 and values[:2] == (least, least):  # with entries for N and C
        values = values[2:]
    if len(values) not in (1, count) or any(n < least for n in values):
        raise ValueError(f"For '{name}', '{argument}' must be 1 or {count} ints of at least {least}, but got {value}.")
    return tuple(map(int, values)) * (count // len(values))


def check_rank(name: str, x: Node | Tensor, *ranks: int, what: str = "input") -> None:
    if x.ndim not in ranks:
        needs = " or ".join(map(str, ranks))
        raise ValueError(f"For '{name}', the {what} needs {needs} dimensions, but has the shape {x.shape}.")


def check_shape(name: str, what: str, x: Node | Tensor, shape: Sequence[Dim]) -> None:
    if not same_shape(x.shape, tuple(shape)):
        raise ValueError(f"For '{name}', the {what} must have the shape {tuple(shape)}, but got {x.shape}.")


def along(vector: Node, axis: int, ndim: int) -> Node:
    """A vector shaped to broadcast along `axis` of a tensor with `ndim` axes."""
    return p.reshape(vector, (vector.type.size, *[1] * (ndim - axis - 1)))


def per_channel(name: str, what: str, values: Tensor, x: Node, axis: int = 1) -> Node:
    """One value for each channel of `x`, ready to broadcast against it."""
    if x.ndim <= axis or not same_shape((vector := node_of(values)).shape, (x.shape[axis],)):
        shapes = f"the input has shape {x.shape} and the {what} {values.shape}"
        raise ValueError(f"For '{name}', the {what} needs one value for each channel, but {shapes}.")
    return along(vector, axis, x.ndim)


def moved(x: Node, source: int, destination: int) -> Node:
    order = [axis for axis in range(x.ndim) if axis != source % x.ndim]
    order.insert(destination % x.ndim, source % x.ndim)
    return p.transpose(x, order)


def without(x: Node, axes: Collection[int]) -> Node:
    """`x` less some axes of size 1."""
    return p.reshape(x, (n for axis, n in enumerate(x.shape) if axis not in axes))


def summed(x: Node, *axes: int) -> Node:
    """The sum along `axes`, which are dropped."""
    axes = tuple(sorted(axis % x.ndim for axis in axes))
    return without(p.ReduceSum(axes)(x), axes) if axes else x


def total(x: Node) -> Node:
    return summed(x, *range(x.ndim))


def select(condition: Node, a: Node | float, b: Node | float) -> Node:
    model = a if isinstance(a, Node) else b
    assert isinstance(model, Node)
    return p.Select()(condition, model.like(a), model.like(b))


def at_least(x: Node, low: Node | float) -> Node:
    """Unlike Maximum, this keeps the whole gradient at the bound. NaN stays."""
    return select(x < low, low, x)


def at_most(x: Node, high: Node | float) -> Node:
    return select(x > high, high, x)


def equal(x: Node, y: Node | float) -> Node:
    return p.Equal()(x, x.like(y))


def power(x: Node, exponent: Node | float) -> Node:
    return p.Pow()(x, x.like(exponent))


def norm(x: Node, order: float, axes: tuple[int, ...]) -> Node:
    """The vector norm along `axes`, which stay as 1. Its gradient at zero is zero."""
    if order == float("inf"):
        return p.ReduceMax(axes)(p.Abs()(x))
    if order == 1:
        return p.ReduceSum(axes)(p.Abs()(x))
    sums = p.ReduceSum(axes)(x * x if order == 2 else power(p.Abs()(x), order))
    safe = select(is_zero := equal(sums, 0), 1, sums)
    return select(is_zero, 0, sqrt(safe) if order == 2 else power(safe, 1 / order))


exp, log, sqrt, tanh, sigmoid = p.Exp(), p.Log(), p.Sqrt(), p.Tanh(), p.Sigmoid()


def softplus(x: Node) -> Node:
    """`log(1 + exp(x))`, finite and smooth to every order for any `x`."""
    positive = x > 0
    return p.masked(x, positive) + p.Log1p()(exp(select(positive, -x, x)))
