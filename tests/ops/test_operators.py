"""Every row of the table against its oracle, eagerly and compiled, and its gradient against finite differences."""

import numpy as np
import pytest
from ops.operators import CASES

import sporeling as ms
from sporeling import Tensor


def operands(case):
    rng = np.random.default_rng(0)
    return [x if isinstance(x, np.ndarray) else rng.uniform(*case.domain, x) for x in case.operands]


def results(value):
    return list(value) if isinstance(value, tuple | list) else [value]


@pytest.mark.parametrize("compiled", [False, True], ids=["pynative", "graph"])
@pytest.mark.parametrize("case", CASES, ids=str)
def test_value(case, compiled):
    arrays = operands(case)
    with np.errstate(all="ignore"):
        expected = results(case.oracle(*arrays))
    call = ms.jit(case.call, fullgraph=True) if compiled else case.call
    for got, want in zip(results(call(*map(Tensor, arrays))), expected, strict=True):
        assert got.shape == np.shape(want)
        if got.dtype.is_inexact:
            np.testing.assert_allclose(got.asnumpy(), want, 1e-9 if got.dtype is ms.float64 else 1e-5, 1e-12)
        else:
            np.testing.assert_array_equal(got.asnumpy(), want)


def differentiable(case):
    arrays = [x for x in operands(case) if x.dtype.kind == "f"]
    return case.has_gradient and arrays and all(np.isfinite(x).all() for x in arrays)


@pytest.mark.parametrize("case", list(filter(differentiable, CASES)), ids=str)
def test_gradient(case):
    def total(*tensors):
        outputs = [y for y in results(case.call(*tensors)) if y.dtype is ms.float64]
        return sum(
            ((y * Tensor(np.cos(np.arange(y.size)).reshape(y.shape))).sum() for y in outputs), Tensor(np.float64(0))
        )

    rng, step, arrays = np.random.default_rng(1), 1e-6, operands(case)
    moving = tuple(k for k, x in enumerate(arrays) if x.dtype.kind == "f")
    gradients = results(ms.grad(total, moving)(*map(Tensor, arrays)))
    for k, gradient in zip(moving, gradients, strict=True):
        direction = rng.uniform(-1, 1, arrays[k].shape)
        ahead, behind = (
            float(total(*map(Tensor, [*arrays[:k], arrays[k] + h * direction, *arrays[k + 1 :]])))
            for h in (step, -step)
        )
        assert np.vdot(gradient.asnumpy(), direction) == pytest.approx((ahead - behind) / (2 * step), 1e-4, 1e-6)
