import math

import numpy as np
import pytest

import sporeling as ms
from sporeling import nn
from sporeling.common import initializer as init

SHAPE = (64, 32, 3, 3)  # fan-in 288, fan-out 576


@pytest.mark.parametrize(
    ("method", "spread", "bound"),
    [
        ("normal", 0.01, None),
        (init.Uniform(0.3), 0.3 / math.sqrt(3), 0.3),
        (init.TruncatedNormal(1, 0, -2, 2), 0.8796, 2),
        ("he_normal", math.sqrt(2 / 288), None),
        (init.HeNormal(mode="fan_out", nonlinearity="tanh"), 5 / 3 / math.sqrt(576), None),
        (init.HeUniform(math.sqrt(5)), math.sqrt(1 / 3 / 288), math.sqrt(1 / 288)),
        ("XavierUniform", math.sqrt(2 / 864), math.sqrt(6 / 864)),
        (init.XavierNormal(2), 2 * math.sqrt(2 / 864), None),
        (init.VarianceScaling(3, "fan_avg"), math.sqrt(3 / 432), None),
    ],
)
def test_spread(method, spread, bound):
    ms.set_seed(0)
    values = init.initializer(method, SHAPE).asnumpy()
    assert values.dtype == np.float32
    assert values.std() == pytest.approx(spread, rel=0.02)
    assert abs(values.mean()) < spread * 0.03
    assert bound is None or 0.98 * bound < np.abs(values).max() <= bound * 1.0001


@pytest.mark.parametrize("shape", [(3, 5), (5, 3)])
def test_orthogonal(shape):
    singular_values = np.linalg.svd(init.initializer(init.Orthogonal(2), shape).asnumpy(), compute_uv=False)
    np.testing.assert_allclose(singular_values, 2, rtol=1e-5)


def test_dirac_filters_pass_an_image_on():
    image = np.random.default_rng(0).random((1, 4, 5, 5), np.float32)
    layer = nn.Conv2d(4, 4, 3, group=2, weight_init=init.Dirac(2))
    np.testing.assert_allclose(layer(ms.Tensor(image)).asnumpy(), image)


def test_sparse_zeroes_a_share_of_each_column():
    assert (init.initializer(init.Sparse(0.3), (10, 4)).asnumpy() == 0).sum(0).tolist() == [3] * 4


def test_a_seed_repeats_weights_and_dropout():
    def draw(seed):
        ms.set_seed(seed)
        layers = nn.SequentialCell(nn.Dense(4, 50), nn.Dropout(p=0.5)).set_train()
        return layers(ms.ops.ones((1, 4))).tolist(), nn.Dense(4, 50).bias.tolist(), layers[0].bias.tolist()

    assert draw(1) == draw(1) != draw(2)
    assert draw(1)[1] != draw(1)[2]


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        (("nonsense", (2,)), ValueError),
        (([1], (2,)), TypeError),
        (("ones", (-1,)), ValueError),
        ((ms.Tensor([1.0]), (2,)), ValueError),
        (("he_normal", (2,)), ValueError),
        (("identity", (2, 2, 2)), ValueError),
    ],
)
def test_mistakes(arguments, error):
    with pytest.raises(error):
        init.initializer(*arguments)


@pytest.mark.parametrize(
    ("dtype", "numpy", "python"), [(ms.half, np.float16, float), (ms.uint8, np.uint8, int), (ms.bool_, np.bool_, bool)]
)
def test_dtype_conversions(dtype, numpy, python):
    assert (ms.dtype_to_nptype(dtype), ms.dtype_to_pytype(dtype), ms.pytype_to_dtype(numpy)) == (numpy, python, dtype)
    assert isinstance(dtype, ms.dtype.Float) == (python is float)
