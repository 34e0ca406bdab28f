"""Random programs, with every device that should leave a derivative as it is, against finite differences."""

import functools

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import sporeling as ms
from sporeling import Parameter, Tensor, nn, ops
from sporeling import primitives as p
from sporeling.tensor import composite, node_of, tensor_of

RNG = np.random.default_rng(0)
X, V, W = (RNG.uniform(-1, 1, (2, 2)) for _ in range(3))
WEIGHT = Parameter(W)


def overwritten(a, b):
    result = a * 1
    result[0] = b[1].sin()
    return result


def read(a, b):
    return a * b if float(a.sum()) < 1e9 else a


@composite
def recurrent(a, b):
    start, steps = node_of(a), node_of(b)
    return tensor_of(p.scan(lambda state, x: [p.Tanh()(state * x + x)], [start], [steps])[0])


STEPS = [
    lambda a, b: a.sin() * b,
    lambda a, b: ops.matmul(a, WEIGHT).tanh() + b,
    lambda a, b: ops.softmax(a + b.T),
    lambda a, b: ops.concat(ops.split(a, 1)[::-1]) - b.mean(),
    lambda a, b: a[Tensor([1, 1])] * b.cos(),
    overwritten,
    read,
    recurrent,
]


class Wrapper(nn.Cell):
    def __init__(self, step):
        super().__init__()
        self.step, self.weight = step, WEIGHT

    def construct(self, a, b):
        return self.step(a, b)


class ByHand(Wrapper):
    def bprop(self, a, b, out, dout):
        by_input, by_weight = ms.vjp(self.step, a, b, weights=self.weight)[1](dout)
        return by_input, {self.weight: by_weight}


def with_cell_hook(step):
    cell = Wrapper(step)
    cell.register_backward_hook(lambda cell, grad_input, grad_output: [x * 1 for x in grad_input])
    return cell


def with_tensor_hook(step):
    def hooked(a, b):
        a = a + 0
        result = step(a, b)
        a.register_hook(lambda grad: grad * 1 if np.isfinite(grad.asnumpy()).all() else None)
        return result

    return hooked


DEVICES = [
    lambda step: step,
    lambda step: lambda a, b: ms.recompute(step, a, b),
    lambda step: lambda a, b: ms.vmap(step, (0, None))(ops.stack([b, a]), b)[1],
    ms.jit,
    ByHand,
    with_cell_hook,
    with_tensor_hook,
]
LINES = st.tuples(st.sampled_from(STEPS), st.lists(st.sampled_from(DEVICES), max_size=2), st.integers(0, 3))


def program(lines, is_plain):
    steps = [functools.reduce(lambda f, wrap: wrap(f), [] if is_plain else devices, step) for step, devices, _ in lines]

    def run(x):
        values = [x]
        for step, (_, _, other) in zip(steps, lines, strict=True):
            values.append(step(values[-1], values[other % len(values)]))
        return values[-1].sin().sum()

    return run


def slope(function, h=1e-6):
    """Along V, by central differences."""
    return (function(Tensor(X + h * V)).asnumpy() - function(Tensor(X - h * V)).asnumpy()) / (2 * h)


@settings(max_examples=50)
@given(st.lists(LINES, min_size=1, max_size=4))
def test_derivatives_to_second_order(lines):
    f, plain, x = program(lines, False), program(lines, True), Tensor(X)
    by_input, by_weight = ms.grad(f, 0, WEIGHT)(x)
    assert_allclose(np.vdot(by_input, V), slope(plain), atol=1e-7)
    assert_allclose(by_weight, ms.grad(plain, None, WEIGHT)(x), atol=1e-12)
    assert_allclose(ms.jvp(f, x, Tensor(V))[1], slope(plain), atol=1e-7)
    assert_allclose(ms.grad(ms.grad(f), sens_param=True)(x, Tensor(V)), slope(ms.grad(plain)), atol=1e-6)
