"""vjp, jvp, the Jacobians and vmap, against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import sporeling as ms
from sporeling import Parameter, Tensor, nn, ops

RNG = np.random.default_rng(0)
A, X, V = RNG.normal(size=(4, 3)), RNG.normal(size=3), RNG.normal(size=3)
JACOBIAN = A / np.cosh(A @ X)[:, None] ** 2


@pytest.fixture(params=[lambda f: f, lambda f: ms.jit(f, fullgraph=True)], ids=["eager", "compiled"])
def run(request):
    return request.param


def close(got, want):
    assert_allclose(got.asnumpy(), want, rtol=1e-9, atol=1e-12, strict=True)


class Layer(nn.Cell):
    def __init__(self, matrix=A):
        super().__init__()
        self.matrix = Parameter(matrix)

    def construct(self, x):
        return ops.tanh(ops.matmul(self.matrix, x))


def test_jvp(run):
    layer = Layer()
    value, tangent = run(lambda x, v: ms.jvp(layer, x, v))(Tensor(X), Tensor(V))
    close(value, np.tanh(A @ X))
    close(tangent, JACOBIAN @ V)


def test_a_pullback_remembers_the_values_of_its_call():
    layer, calls = Layer(), []
    _, pull = ms.vjp(lambda x: calls.append(1) or layer(x), Tensor(X), weights=[layer.matrix])
    layer.matrix.set_data(0)
    for row in np.eye(4):
        (by_input,), (by_weight,) = pull(Tensor(row))
        close(by_input, row @ JACOBIAN)
        close(by_weight, np.outer(row / np.cosh(A @ X) ** 2, X))
    assert calls == [1]


@pytest.mark.parametrize("jacobian", [ms.jacrev, ms.jacfwd])
class TestJacobian:
    def test_of_a_cell(self, mode, jacobian):
        close(jacobian(Layer())(Tensor(X)), JACOBIAN)

    def test_is_nested_by_output_and_then_by_argument(self, jacobian):
        (by_a, by_x), (total_by_a, total_by_x) = jacobian(lambda a, x: (a * x, a.sum()), (0, 1))(Tensor(A), Tensor(X))
        close(by_a, np.einsum("ik,jl,j->ijkl", np.eye(4), np.eye(3), X))
        close(by_x, np.einsum("ij,jl->ijl", A, np.eye(3)))
        close(total_by_a, np.ones((4, 3)))
        close(total_by_x, np.zeros(3))

    def test_auxiliary_results(self, jacobian):
        matrix, aux = jacobian(lambda x: (x * x, x + 1), has_aux=True)(Tensor(X))
        close(matrix, np.diag(2 * X))
        close(aux, X + 1)

    @pytest.mark.parametrize("inner", [ms.jacrev, ms.jacfwd, ms.grad])
    def test_hessian(self, run, jacobian, inner):
        close(
            run(jacobian(inner(lambda x: x.sum() * (x * x).sum())))(Tensor(X)),
            2 * (X + X[:, None] + X.sum() * np.eye(3)),
        )

    def test_through_a_loop_on_values(self, run, jacobian):
        def grow(x):
            y = x
            while y.sum() < 20:
                y = y * x
            return y

        close(run(jacobian(grow))(Tensor(np.array([1.0, 2.0]))), np.diag([5.0, 80.0]))


def test_vmap_axes(run):
    mapped = ms.vmap(lambda pair, x: (pair[0] * x + pair[1], x.sum(), x), ((-2, None), None), (1, 0, None))
    product, total, same = run(mapped)((Tensor(A), Tensor(V)), Tensor(X))
    close(product, (A * X + V).T)
    close(total, np.full(4, X.sum()))
    close(same, X)


def test_nested_vmap(run):
    distance = ms.vmap(ms.vmap(lambda a, b: ((a - b) ** 2).sum(), (None, 0)), (0, None))
    close(run(distance)(Tensor(A), Tensor(A[:2])), ((A[:, None] - A[:2]) ** 2).sum(-1))


def test_vmap_calls_its_function_once():
    calls = []
    close(ms.vmap(lambda x: calls.append(x.shape) or x * 2)(Tensor(A)), A * 2)
    assert calls == [(3,)]


def test_gradients_of_weights_for_each_example(run):
    layer = Layer()
    each = run(ms.vmap(ms.grad(layer, None, layer.matrix)))(Tensor(A))
    want = (1 / np.cosh(A @ A.T) ** 2)[:, :, None] * A[:, None]
    close(each, want)
    close(run(ms.grad(ms.vmap(layer), None, layer.matrix))(Tensor(A)), want.sum(0))


def test_vmap_of_branches_and_loops(run):
    def halve(x):
        while x > 1:
            x = x * 0.5
        return x * x if x > 0 else -x

    x = Tensor(np.array([3.0, -2.0, 0.5, 12.0]))
    close(run(ms.vmap(halve))(x), np.array([0.5625, 2, 0.25, 0.5625]))
    for slopes in (ms.vmap(ms.grad(halve)), ms.grad(ms.vmap(halve))):
        close(run(slopes)(x), np.array([0.375, -1, 1, 0.09375]))


def test_vmap_keeps_effects_in_order(mode):
    total = Parameter(np.zeros(3))

    def accumulate(x):
        ops.assign_add(total, x)
        return total * 1

    close(ms.vmap(accumulate)(Tensor(A)), A.cumsum(0))
    close(ms.jit(ms.vmap(accumulate))(Tensor(A)), A.sum(0) + A.cumsum(0))


def test_vmap_writes_to_its_argument():
    rows = Parameter(A)
    ms.vmap(lambda row, step: ops.assign_add(row, step), (0, None))(rows, Tensor(X))
    close(rows, A + X)


def test_vmap_of_a_list_of_cells(mode):
    ensemble = ms.vmap(nn.CellList([Layer(A), Layer(-A)]), in_axes=None)
    close(ensemble(Tensor(X)), np.tanh([A @ X, -A @ X]))


def test_vmap_of_no_examples():
    close(ms.vmap(Layer())(Tensor(A[:0])), np.zeros((0, 4)))


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"in_axes": (0, 1)}, RuntimeError, "3 and 4"),
        ({"in_axes": None}, RuntimeError, "none"),
        ({"in_axes": 2}, RuntimeError, "out of range"),
        ({"in_axes": (0,)}, RuntimeError, "each of 2"),
        ({"in_axes": "0"}, TypeError, "ints"),
        ({"out_axes": None}, RuntimeError, "differs"),
        ({"out_axes": 2}, RuntimeError, "out of range"),
    ],
)
def test_bad_axes(options, error, words):
    with pytest.raises(error, match=words):
        ms.vmap(ops.add, **options)(Tensor(A), Tensor(A))


def test_vmap_writes_to_a_local_of_compiled_code():
    def f(rows):
        total = ops.zeros(3, ms.float64)
        ms.vmap(lambda row: total.add_(row))(rows)
        return total

    close(ms.jit(f)(Tensor(A)), A.sum(0))


@pytest.mark.parametrize(
    ("function", "out_axes"), [(lambda x: float(x.sum()), 0), (lambda x: x * float(x.sum()), None)]
)
def test_vmap_in_turn_drops_no_result(function, out_axes):
    with pytest.raises(RuntimeError, match="differs between the slices"):
        ms.vmap(function, 0, out_axes)(Tensor(A))
