"""Rare, heavy maths. These have no kernel of their own: they run on the host, through NumPy and SciPy."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np

from sporeling.ir import Abstract, Array, Kind, Node, Primitive, dtypes, items, primitive
from sporeling.primitives import elementwise as e
from sporeling.primitives.contractions import MatMul
from sporeling.primitives.indexing import Gather, ScatterAdd, _Scatter
from sporeling.primitives.views import reshape, swap_axes, zeros


@primitive(Kind.ELEMENTWISE)
class Special(e.Elementwise):
    """The NumPy or `scipy.special` function of that name."""

    which: str
    accepts = e.NUMBERS

    def reference(self, *operands: Array) -> Array:
        function = getattr(np, self.which, None)
        if function is None or self.which == "i0":
            import scipy.special  # late: it is slow to import

            function = getattr(scipy.special, self.which)
        return np.asarray(function(*map(e.widened, operands))).astype(operands[0].dtype, copy=False)

    def vjp(self, dy: Node, y: Node, *operands: Node) -> Sequence[Node | None]:
        if self.which == "conj":
            return (self(dy),)
        if self.which not in _SLOPES:
            raise TypeError(f"'{self.which}' has no derivative.")
        slopes = _SLOPES[self.which](y, *operands)
        return [slope and dy * slope for slope in (slopes if isinstance(slopes, tuple) else (slopes,))]

    def pull_back(self, dy: Node, y: Node, wanted: Sequence[bool]) -> Sequence[Node | None]:
        parts = self.vjp(dy, y, *y.inputs)
        if any(want and part is None for want, part in zip(wanted, parts, strict=True)):
            raise TypeError(f"'{self.which}' has a derivative only by its last operand.")
        return parts


def _special(name: str, *operands: Node) -> Node:
    return Special(name)(*operands)


def _over(y: Node, x: Node) -> Node:
    """`y / x` for a first-order Bessel function, which is a half at zero."""
    is_zero = e.Equal()(x, x.like(0))
    return e.Select()(is_zero, x.like(0.5), y / e.Select()(is_zero, x.like(1), x))


def _gamma_density(a: Node, x: Node) -> Node:
    return e.Exp()((a - 1) * e.Log()(x) - x - _special("gammaln", a))


_HALF_ROOT_PI = math.sqrt(math.pi) / 2

# Each takes the result and the operands, and gives the partial derivatives.
_SLOPES: dict[str, Callable[..., Any]] = {
    "tan": lambda y, x: 1 + y * y,
    "sinh": lambda y, x: _special("cosh", x),
    "cosh": lambda y, x: _special("sinh", x),
    "arcsin": lambda y, x: 1 / e.Sqrt()(1 - x * x),
    "arccos": lambda y, x: -1 / e.Sqrt()(1 - x * x),
    "arctan": lambda y, x: 1 / (1 + x * x),
    "arcsinh": lambda y, x: 1 / _special("cosh", y),
    "arccosh": lambda y, x: 1 / _special("sinh", y),
    "arctanh": lambda y, x: 1 / (1 - x * x),
    "arctan2": lambda y, a, b: (b / (a * a + b * b), -a / (a * a + b * b)),
    "hypot": lambda y, a, b: (a / y, b / y),
    "log2": lambda y, x: (1 / math.log(2)) / x,
    "log10": lambda y, x: (1 / math.log(10)) / x,
    "cbrt": lambda y, x: (1 / 3) / (y * y),
    "nextafter": lambda y, a, b: (a.like(1), b.like(0)),
    "imag": lambda y, x: x.like(-1j),
    "erfc": lambda y, x: e.Exp()(-(x * x)) / -_HALF_ROOT_PI,
    "erfinv": lambda y, x: e.Exp()(y * y) * _HALF_ROOT_PI,
    "gammaln": lambda y, x: _special("psi", x),
    "psi": lambda y, x: _special("zeta", x.like(2), x),
    "zeta": lambda y, s, q: (None, -s * _special("zeta", s + 1, q)),
    "gammainc": lambda y, a, x: (None, _gamma_density(a, x)),
    "gammaincc": lambda y, a, x: (None, -_gamma_density(a, x)),
    "i0": lambda y, x: _special("i1", x),
    "i1": lambda y, x: _special("i0", x) - _over(y, x),
    "i0e": lambda y, x: _special("i1e", x) - e.Sign()(x) * y,
    "i1e": lambda y, x: _special("i0e", x) - _over(y, x) - e.Sign()(x) * y,
    "j0": lambda y, x: -_special("j1", x),
    "j1": lambda y, x: _special("j0", x) - _over(y, x),
    "y0": lambda y, x: -_special("y1", x),
    "y1": lambda y, x: _special("y0", x) - y / x,
    "k0": lambda y, x: -_special("k1", x),
    "k1": lambda y, x: -_special("k0", x) - y / x,
    "k0e": lambda y, x: y - _special("k1e", x),
    "k1e": lambda y, x: y - _special("k0e", x) - y / x,
}


@primitive(Kind.OPAQUE)
class HostFunction(Primitive):
    """A pure function on NumPy arrays, with a declared result type and no derivative."""

    function: Callable[..., Any]
    result: Abstract
    settings: tuple[Any, ...] = ()  # passed after the operands

    def infer(self, *operands: Abstract) -> Abstract:
        return self.result

    def reference(self, *operands: Array) -> Any:
        value = self.function(*operands, *self.settings)
        if self.result.items:
            return tuple(np.asarray(x).astype(t.dtype.numpy) for x, t in zip(value, self.result.items, strict=True))
        return np.asarray(value).astype(self.result.dtype.numpy, copy=False)

    def vjp(self, dy: Any, y: Node, *operands: Node) -> Sequence[None]:
        raise TypeError(f"'{self.function.__name__.strip('_')}' has no derivative.")


@primitive(Kind.OPAQUE)
class Ensure(Primitive):
    """Its operand, a mask that must be true everywhere. Whatever uses the result runs after the check."""

    problem: str

    may_fail = True

    def infer(self, mask: Abstract) -> Abstract:
        return mask

    def reference(self, mask: Array) -> Array:
        if not mask.all():
            raise ValueError(self.problem)
        return mask


@primitive(Kind.OPAQUE)
class ScatterReduce(_Scatter):
    """`base` combined with every update that is sent to its place. Ties share the gradient of an extreme."""

    combine: Literal["multiply", "maximum", "minimum"]

    def reference(self, base: Array, indices: Array, updates: Array) -> Array:
        result = e.widened(base).copy()
        getattr(np, self.combine).at(result, self._key(base, indices), e.widened(updates))
        return result.astype(base.dtype, copy=False)

    def vjp(self, dy: Node, y: Node, base: Node, indices: Node, updates: Node) -> tuple[Node, None, Node]:
        def at_updates(x: Node) -> Node:
            return Gather(self.axis)(x, indices)

        def counted(start: Node, flags: Node) -> Node:
            return ScatterAdd(self.axis)(e.cast(start, y.dtype), indices, e.cast(flags, y.dtype))

        if self.combine != "multiply":
            kept, won = e.Equal()(base, y), e.Equal()(updates, at_updates(y))
            share = dy / counted(kept, won)
            return e.masked(share, kept), None, e.masked(at_updates(share), won)
        is_zero = e.Equal()(updates, y.like(0))  # zeros stay out of the division
        safe = e.Select()(is_zero, y.like(1), updates)
        others_zero = at_updates(counted(zeros(y.type), is_zero)) > e.cast(is_zero, y.dtype)
        others = e.masked(at_updates(dy * self(base, indices, safe)) / safe, e.Not()(others_zero))
        return self(dy, indices, updates), None, others


@primitive(Kind.OPAQUE)
class FFT(Primitive):
    """The unscaled discrete Fourier transform along `axes`. Its matrix is symmetric, so it is its own transpose."""

    axes: tuple[int, ...]
    inverse: bool

    def infer(self, x: Abstract) -> Abstract:
        e.common_dtype(self.name, ("complex",), x)
        return x

    def reference(self, x: Array) -> Array:
        y = np.fft.ifftn(x, axes=self.axes, norm="forward") if self.inverse else np.fft.fftn(x, axes=self.axes)
        return y.astype(x.dtype, copy=False)

    def vjp(self, dy: Node, y: Node, x: Node) -> tuple[Node]:
        return (self(dy),)


def _matrices(name: str, *operands: Abstract, square: bool = True) -> Abstract:
    a = operands[0]
    if dtypes.accumulator(e.common_dtype(name, e.INEXACT, *operands)) is not a.dtype:
        raise TypeError(f"For '{name}', half precision is not supported, but got {a.dtype}.")
    if a.ndim < 2 or (square and a.shape[-1] != a.shape[-2]):
        raise ValueError(f"For '{name}', {'square ' * square}matrices are needed, but got the shape {a.shape}.")
    return a


def _product(*factors: Node) -> Node:
    return factors[0] if len(factors) == 1 else MatMul()(_product(*factors[:-1]), factors[-1])


def _offsets(a: Node) -> Node:
    """Row less column, for each place of a square matrix."""
    places = e.Iota(a.shape[-1])()
    return reshape(places, (a.shape[-1], 1)) - places


def identity_like(a: Node) -> Node:
    return e.cast(e.Equal()(offsets := _offsets(a), offsets.like(0)), a.dtype)


def _real_only(name: str, a: Node) -> None:
    if not a.dtype.is_float:
        raise TypeError(f"'{name}' has no derivative for complex matrices.")


@primitive(Kind.OPAQUE)
class Solve(Primitive):
    """The `x` of `a @ x == b`. A singular matrix raises ValueError."""

    may_fail = True

    def infer(self, a: Abstract, b: Abstract) -> Abstract:
        return MatMul().infer(_matrices(self.name, a, b), b)

    def reference(self, a: Array, b: Array | None = None) -> Array:
        return np.linalg.solve(a, a[..., :1] if b is None else b)  # PyNative's early check passes only the matrix

    def vjp(self, dy: Node, y: Node, a: Node, b: Node) -> tuple[Node, Node]:
        db = self(swap_axes(a), dy)
        return -_product(db, swap_axes(y)), db


@primitive(Kind.OPAQUE)
class Determinant(Primitive):
    """The determinant's sign and the logarithm of its size, each with the shape (..., 1, 1)."""

    def infer(self, a: Abstract) -> Abstract:
        return Abstract.tuple_of([a.with_shape((*_matrices(self.name, a).shape[:-2], 1, 1))] * 2)

    def reference(self, a: Array) -> tuple[Array, ...]:
        wide = a.astype(np.result_type(a, np.float64))
        return tuple(np.asarray(x, a.dtype)[..., None, None] for x in np.linalg.slogdet(wide))

    def vjp(self, dy: Sequence[Node | None], y: Node, a: Node) -> tuple[Node | None]:
        _real_only(self.name, a)
        return (dy[1] and dy[1] * Solve()(swap_axes(a), identity_like(a)),)


@primitive(Kind.OPAQUE)
class Cholesky(Primitive):
    """The lower factor of a positive definite matrix. Its gradient is symmetric."""

    may_fail = True

    def infer(self, a: Abstract) -> Abstract:
        return _matrices(self.name, a)

    def reference(self, a: Array) -> Array:
        return np.linalg.cholesky(a)

    def vjp(self, dy: Node, y: Node, a: Node) -> tuple[Node]:
        _real_only(self.name, a)
        upper = swap_axes(y)
        inner = _product(upper, dy) * (e.cast(_offsets(a) > 0, a.dtype) + identity_like(a) * 0.5)
        half = Solve()(upper, swap_axes(Solve()(upper, inner)))
        return ((half + swap_axes(half)) * 0.5,)


def _thin(name: str, a: Abstract) -> tuple[Abstract, Abstract, Abstract]:
    *batch, m, n = _matrices(name, a, square=False).shape
    return (
        a.with_shape((*batch, m, min(m, n))),
        a.with_shape((*batch, 1, min(m, n))),
        a.with_shape((*batch, min(m, n), n)),
    )


def _cotangents(dy: Sequence[Node | None], y: Node) -> list[Node]:
    return [part or zeros(type) for part, type in zip(dy, y.type.items, strict=True)]


@primitive(Kind.OPAQUE)
class Qr(Primitive):
    """The thin QR decomposition. It has a derivative if there are no more columns than rows."""

    def infer(self, a: Abstract) -> Abstract:
        return Abstract.tuple_of(_thin(self.name, a)[::2])

    def reference(self, a: Array) -> tuple[Array, ...]:
        return tuple(np.linalg.qr(a))

    def vjp(self, dy: Sequence[Node | None], y: Node, a: Node) -> tuple[Node]:
        _real_only(self.name, a)
        if a.shape[-1] > a.shape[-2]:
            raise TypeError(f"'Qr' has no derivative for the wide shape {a.shape}.")
        (q, r), (dq, dr) = items(y), _cotangents(dy, y)
        m = _product(r, swap_axes(dr)) - _product(swap_axes(dq), q)
        mirrored = e.Select()(_offsets(r) > 0, m, swap_axes(m))
        return (swap_axes(Solve()(r, swap_axes(dq + _product(q, mirrored)))),)


@primitive(Kind.OPAQUE)
class Svd(Primitive):
    """The thin `u`, `s` and `vh` of `a == (u * s) @ vh`, with `s` as a row."""

    may_fail = True  # on NaN

    def infer(self, a: Abstract) -> Abstract:
        return Abstract.tuple_of(_thin(self.name, a))

    def reference(self, a: Array) -> tuple[Array, ...]:
        u, s, vh = np.linalg.svd(a, full_matrices=False)
        return u, s[..., None, :].astype(a.dtype), vh

    def vjp(self, dy: Sequence[Node | None], y: Node, a: Node) -> tuple[Node]:
        _real_only(self.name, a)
        (u, s, vh), (du, ds, dvh) = items(y), _cotangents(dy, y)
        if dy[0] is None and dy[2] is None:  # defined even where singular values are equal
            return (_product(u * ds, vh),)
        column, eye = swap_axes(s), identity_like(s)
        gaps = (1 - eye) / (s * s - column * column + eye)
        left, right = _product(swap_axes(u), du), _product(vh, swap_axes(dvh))
        core = gaps * ((left - swap_axes(left)) * s + column * (right - swap_axes(right))) + eye * ds
        outside_u, outside_v = (du - _product(u, left)) / s, (dvh - _product(swap_axes(right), vh)) / column
        return (_product(_product(u, core) + outside_u, vh) + _product(u, outside_v),)
