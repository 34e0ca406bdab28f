"""The vector functions against float64, in units of the last place."""

import numpy as np
import pytest
import scipy.special
from primitives.harness import compiled

from sporeling import primitives as p
from sporeling.ir import Abstract, Graph

FUNCTIONS = {
    p.Exp: np.exp, p.Expm1: np.expm1, p.Log: np.log, p.Log1p: np.log1p, p.Tanh: np.tanh, p.Sin: np.sin, p.Cos: np.cos,
    p.Sigmoid: scipy.special.expit, p.Erf: scipy.special.erf,
}  # fmt: skip


@pytest.mark.parametrize("prim", FUNCTIONS, ids=lambda prim: prim.__name__)
def test_within_four_units_over_all_floats(prim):
    every_sort = np.arange(0, 2**32, 9973, np.uint64).astype(np.uint32).view(np.float32)
    special = np.float32([0, -0.0, np.inf, -np.inf, np.nan, 1, -1, 88.7, 88.8, -103.9, np.pi, np.pi / 2])
    x = np.concatenate([every_sort, np.linspace(-12, 12, 100_001, dtype=np.float32), special])
    (got,) = compiled(Graph.trace(lambda x: [prim()(x)], [Abstract.of(x)]))(x)
    with np.errstate(all="ignore"):
        exact = FUNCTIONS[prim](x.astype(np.float64))
        want = exact.astype(np.float32)
        finite = np.isfinite(want)
        slack = np.finfo(np.float32).tiny if prim is p.Sigmoid else 0
        errors = (np.abs(got - exact) - slack)[finite] / np.spacing(np.abs(want[finite]))
    np.testing.assert_array_equal(got[~finite], want[~finite])
    assert errors.max() <= 4, f"{errors.max()} units at {x[finite][errors.argmax()]}"
    np.testing.assert_array_equal(np.signbit(got[x == 0]), np.signbit(want[x == 0]))
