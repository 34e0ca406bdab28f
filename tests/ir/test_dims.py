import operator

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from sporeling.ir import SymbolicDim, UnknownValue
from sporeling.ir.dims import broadcast_shapes, same_dim, substitute

N, M = SymbolicDim.fresh(), SymbolicDim.fresh()
OPERATIONS = st.sampled_from([operator.add, operator.sub, operator.mul, operator.floordiv])
EXPRESSIONS = st.recursive(
    st.sampled_from(["n", "m", 1, 2, 3, 6]), lambda parts: st.tuples(OPERATIONS, parts, parts), max_leaves=8
)


def evaluate(expression, **names):
    if isinstance(expression, tuple):
        operation, *parts = expression
        return operation(*(evaluate(part, **names) for part in parts))
    return names.get(expression, expression)


@given(EXPRESSIONS, st.integers(0, 20), st.integers(0, 20))
def test_symbolic_arithmetic_agrees_with_integers(expression, n, m):
    try:
        expected = evaluate(expression, n=n, m=m)
    except ZeroDivisionError:
        assume(False)
    assert substitute(evaluate(expression, n=N, m=M), {N.symbol: n, M.symbol: m}) == expected


@pytest.mark.parametrize(
    ("left", "right"),
    [(N + M, M + N), ((N + 1) * (N - 1), N * N - 1), (N - N, 0), (6 * N * M // (2 * M), 3 * N), (N * 0, 0)],
)
def test_equal_polynomials_are_equal(left, right):
    assert left == right
    assert hash(left) == hash(right)


@pytest.mark.parametrize("question", [bool, range, lambda n: n < 3, lambda n: n * 0.5, lambda n: same_dim(n, M)])
def test_questions_about_an_unknown_size_are_not_guessed(question):
    with pytest.raises(UnknownValue):
        question(N)


def test_unbound_symbols_stay():
    assert substitute((N * M, (N, "text")), {N.symbol: 2}) == (2 * M, (2, "text"))


SHAPES = st.lists(st.integers(0, 3), max_size=3).map(tuple)


@given(SHAPES, SHAPES)
def test_broadcasting_follows_numpy(a, b):
    try:
        expected = np.broadcast_shapes(a, b)
    except ValueError:
        expected = None
    assert broadcast_shapes(a, b) == expected


def test_a_symbol_broadcasts_against_one():
    assert broadcast_shapes((N, 1), (1, M)) == (N, M)
