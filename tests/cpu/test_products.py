"""Matrix products at sizes that reach each path of the blocking. Small integers make every sum exact."""

import numpy as np
import pytest
from primitives.harness import compiled

from sporeling import primitives as p
from sporeling.ir import Abstract, Graph
from sporeling.runtime.backend import Ownership

SIZES = [(2, 2, 2), (7, 130, 33), (65, 1100, 301), (301, 9, 1300), (13, 4096, 21), (200, 9001, 70), (3, 600, 700)]


def whole_numbers(*shape, dtype=np.float32):
    return np.random.default_rng(shape).integers(-3, 4, shape).astype(dtype)


@pytest.mark.parametrize("size", SIZES, ids=str)
@pytest.mark.parametrize("transposed", ["", "a", "b", "ab"])
def test_dense_layer_with_its_column_sums(size, transposed):
    (m, k, n), flips = size, ["a" in transposed, "b" in transposed]
    a, b, bias = whole_numbers(m, k), whole_numbers(k, n), whole_numbers(n)
    arrays = [x.T.copy() if flip else x for x, flip in zip((a, b), flips, strict=True)] + [bias]

    def layer(*operands):
        a, b = (p.swap_axes(x) if flip else x for x, flip in zip(operands, flips, strict=False))
        y = p.ReLU()(p.MatMul()(a, b) + operands[2])
        return [y, p.ReduceSum((0,))(y)]

    want = np.maximum(a @ b + bias, 0)
    weights = frozenset({1} if len(transposed) == 1 else ())
    got = compiled(Graph.trace(layer, map(Abstract.of, arrays)), Ownership(weights=weights))(*arrays)
    np.testing.assert_array_equal(got[0], want)
    np.testing.assert_array_equal(got[1], want.sum(0, keepdims=True))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_heads_are_multiplied_where_they_lie(dtype):
    q, k = whole_numbers(3, 37, 4, 24, dtype=dtype), whole_numbers(3, 50, 4, 24, dtype=dtype)

    def attend(q, k):
        scores = p.MatMul()(p.transpose(q, (0, 2, 1, 3)), p.transpose(k, (0, 2, 3, 1)))
        mixed = p.MatMul()(scores, p.transpose(k, (0, 2, 1, 3)))
        return [p.reshape(p.transpose(mixed, (0, 2, 1, 3)), (3, 37, 96))]

    (got,) = compiled(Graph.trace(attend, map(Abstract.of, (q, k))))(q, k)
    np.testing.assert_array_equal(got, np.einsum("bqhd,bkhd,bkhe->bqhe", q, k, k, optimize=True).reshape(3, 37, 96))
