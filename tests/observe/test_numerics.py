"""check_numerics."""

import numpy as np
import pytest

import sporeling as ms
from sporeling import Tensor, nn, ops


@pytest.fixture(autouse=True)
def checking():
    ms.set_context(check_numerics=True)
    yield
    ms.set_context(check_numerics=False)


@pytest.fixture(params=[lambda f: f, ms.jit(fullgraph=True)], ids=["pynative", "compiled"])
def run(request):
    return request.param


def hidden_inf(x):
    y = 1 / x  # here
    return ops.tanh(y)


def second_of_two(x):
    y = ops.log(x + 5)
    return y + ops.log(x)  # here


def norm(x):
    length = ops.sqrt((x * x).sum())  # here
    return length * 2


def in_a_loop(x):
    while x.min() > -9:
        x = x - ops.sqrt(x)  # here
    return x


@pytest.mark.parametrize(
    ("function", "values", "message"),
    [
        (hidden_inf, [2.0, 0.0], r"An operation gave inf in 1 of 2 elements, first at \(1,\)"),
        (hidden_inf, [np.nan, 1.0], "already held NaN"),
        (second_of_two, [-1.0, 3.0], "gave NaN .*from -1 to 3"),
        (ms.grad(norm), [0.0, 0.0], "gradient.* gave inf"),
        (in_a_loop, [2.0, 50.0], "gave NaN .*'Sqrt'"),
    ],
)
def test_the_first_bad_value_names_its_line(run, function, values, message):
    with pytest.raises(FloatingPointError, match=f"(?s){message}") as caught:
        run(function)(Tensor(values))
    assert caught.value.origin.stack[0].source.endswith("# here")
    assert (Tensor(1.0) + 1).item() == 2  # the failed operation is not left pending


def test_an_equal_call_from_another_line_is_not_blamed():
    good, bad = Tensor([1.0] * 7), Tensor([-1.0] * 7)
    ops.log(good)
    with pytest.raises(FloatingPointError, match=r"ops.log\(bad\)"):
        ops.log(bad)


def test_masks_and_what_an_operator_discards_pass(run):
    def attend(x):
        return (ops.softmax(ops.masked_fill(ops.elu(x), x < 0, -np.inf)) * x).sum()

    x = Tensor([500.0, -1.0, 499.0])
    checked = run(ms.value_and_grad(attend))(x)
    ms.set_context(check_numerics=False)
    for got, expected in zip(checked, ms.value_and_grad(attend)(x), strict=True):
        np.testing.assert_allclose(got.asnumpy(), expected.asnumpy(), rtol=1e-4)


def test_it_applies_to_compiled_steps_and_spares_the_weights(mode):
    ms.set_context(check_numerics=False)
    net = nn.Dense(2, 1)
    step = nn.TrainOneStepCell(nn.WithLossCell(net, nn.RMSELoss()), nn.SGD(net.trainable_params(), 0.1))
    step(ops.ones((1, 2)), ops.ones((1, 1)) * 9)
    before = net.weight.asnumpy().copy()
    ms.set_context(check_numerics=True)
    with pytest.raises(FloatingPointError, match="already held NaN"):
        step(Tensor([[1.0, np.nan]]), ops.ones((1, 1)))
    np.testing.assert_array_equal(net.weight.asnumpy(), before)
    assert np.isfinite(step(ops.ones((1, 2)), ops.ones((1, 1))).item())
