"""Dimensions: integers, or polynomials in symbols that are bound when a graph runs."""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NoReturn


class UnknownValue(Exception):
    """Python asked for a number that exists only when the graph runs."""


_serials = itertools.count()

# While this holds a set, each pair of dimensions that compared unequal goes into it: a graph is right only for sizes
# under which they stay so.
assumed_unequal: ContextVar[set[tuple[Any, Any]] | None] = ContextVar("assumed_unequal", default=None)


@dataclass(frozen=True)
class Symbol:
    serial: int = field(default_factory=lambda: next(_serials))

    def __str__(self) -> str:
        return f"s{self.serial}"


@dataclass(frozen=True)
class _Quotient:
    dividend: Dim
    divisor: Dim

    def __str__(self) -> str:
        return f"(({self.dividend}) // ({self.divisor}))"


_Product = tuple[Symbol | _Quotient, ...]


@dataclass(frozen=True, repr=False)
class SymbolicDim:
    """A sum of products in normal form, so `==` means "equal whatever the symbols are"."""

    terms: frozenset[tuple[_Product, int]]

    def __eq__(self, other: object) -> bool:
        equal = isinstance(other, SymbolicDim) and self.terms == other.terms
        if not equal and isinstance(other, int | SymbolicDim) and (assumed := assumed_unequal.get()) is not None:
            assumed.add((self, other))
        return equal

    def __hash__(self) -> int:
        return hash(self.terms)

    @staticmethod
    def fresh() -> SymbolicDim:
        return SymbolicDim(frozenset({((Symbol(),), 1)}))

    @property
    def symbol(self) -> Symbol | None:
        """The symbol, if this is one alone."""
        match list(self.terms):
            case [((Symbol() as symbol,), 1)]:
                return symbol
        return None

    def __add__(self, other: Dim) -> Dim:
        return _normal([*self.terms, *_terms(other)])

    def __mul__(self, other: Dim) -> Dim:
        return _normal([(tuple(sorted(p + q, key=str)), a * b) for p, a in self.terms for q, b in _terms(other)])

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Dim:
        return self * -1

    def __sub__(self, other: Dim) -> Dim:
        return self + -other

    def __rsub__(self, other: Dim) -> Dim:
        return -self + other

    def __floordiv__(self, other: Dim) -> Dim:
        return _divide(self, other)

    def __rfloordiv__(self, other: Dim) -> Dim:
        return _divide(other, self)

    def _unknown(self, other: object = None) -> NoReturn:
        raise UnknownValue(f"The dimension {self} is not known until the graph runs.")

    __lt__ = __le__ = __gt__ = __ge__ = __bool__ = __index__ = _unknown

    def __repr__(self) -> str:
        products = ("*".join(map(str, product if n == 1 and product else (n, *product))) for product, n in self.terms)
        return " + ".join(sorted(products, reverse=True))


# Rules do arithmetic on dimensions without caring which sort they have, so the checker is not told either.
Dim = int | Any
Shape = tuple[Dim, ...]
Sizes = Mapping[Symbol, int]


def _terms(dim: Dim) -> frozenset[tuple[_Product, int]]:
    if isinstance(dim, SymbolicDim):
        return dim.terms
    if not isinstance(dim, int):
        raise UnknownValue(f"An unknown dimension cannot be combined with a {type(dim).__name__}.")
    return frozenset({((), dim)})


def _normal(terms: list[tuple[_Product, int]]) -> Dim:
    totals: Counter[_Product] = Counter()
    for product, coefficient in terms:
        totals[product] += coefficient
    kept = frozenset(term for term in totals.items() if term[1])
    return SymbolicDim(kept) if any(product for product, _ in kept) else totals[()]


def _divide(dividend: Dim, divisor: Dim) -> Dim:
    if dividend == divisor:
        return 1
    if len(_terms(divisor)) == 1:
        ((factors, scale),) = _terms(divisor)
        if all(n % scale == 0 and Counter(factors) <= Counter(product) for product, n in _terms(dividend)):
            return _normal(
                [(tuple((Counter(p) - Counter(factors)).elements()), n // scale) for p, n in _terms(dividend)]
            )
    return SymbolicDim(frozenset({((_Quotient(dividend, divisor),), 1)}))


def is_static(shape: Shape) -> bool:
    return SymbolicDim not in map(type, shape)


def substitute(value: Any, sizes: Sizes) -> Any:
    """Evaluate the symbolic dimensions in `value`, which may be nested tuples of anything. Unbound symbols stay."""
    match value:
        case SymbolicDim(terms):
            return sum(n * math.prod(substitute(factor, sizes) for factor in product) for product, n in terms)
        case Symbol():
            return sizes.get(value, SymbolicDim(frozenset({((value,), 1)})))
        case _Quotient(dividend, divisor):
            return substitute(dividend, sizes) // substitute(divisor, sizes)
        case tuple() if type(value) is tuple:
            return tuple(substitute(item, sizes) for item in value)
    return value


def same_dim(a: Dim, b: Dim) -> bool:
    """Whether two dimensions are equal. Raises UnknownValue if that depends on a symbol."""
    if a == b:
        return True
    if isinstance(a, SymbolicDim) or isinstance(b, SymbolicDim):
        raise UnknownValue(f"Whether the dimensions {a} and {b} are equal is not known until the graph runs.")
    return False


def same_shape(a: Shape, b: Shape) -> bool:
    return a == b or (len(a) == len(b) and all(map(same_dim, a, b)))


def broadcast_shapes(a: Shape, b: Shape) -> Shape | None:
    """NumPy's rule. None if the shapes do not fit."""
    if a == b or not b:
        return a
    result = []
    for m, n in itertools.zip_longest(reversed(a), reversed(b), fillvalue=1):
        if m != 1 and n != 1 and not same_dim(m, n):
            return None
        result.append(n if m == 1 else m)
    return tuple(reversed(result))
