"""grad, value_and_grad and GradOperation, against derivatives worked out by hand."""

import pytest

import sporeling as ms
from sporeling import Parameter, Tensor, nn, ops
from sporeling.runtime import executor
from sporeling.transforms.trees import map_tensors


def plain(tree):
    return map_tensors(Tensor.tolist, tree)


class Product(nn.Cell):
    def __init__(self):
        super().__init__()
        self.w, self.b = Parameter(Tensor(5.0)), Parameter(Tensor(1.0))

    def construct(self, x, y):
        return self.w * x * y + self.b


X, Y = Tensor(2.0), Tensor(3.0)
FORMS = {
    "default": (lambda net: ms.grad(net), 15),
    "a tuple of one position": (lambda net: ms.grad(net, (1,)), 10),
    "positions in their order": (lambda net: ms.grad(net, (1, 0)), (10, 15)),
    "one weight": (lambda net: ms.grad(net, None, net.w), 6),
    "a list of one weight": (lambda net: ms.grad(net, None, [net.w]), (6,)),
    "no weights": (lambda net: ms.grad(net, 0, []), (15, ())),
    "both": (lambda net: ms.value_and_grad(net, (0, 1), [net.w, net.b]), (31, ((15, 10), (6, 1)))),
    "ids": (lambda net: ms.grad(net, 1, [net.w], return_ids=True), ((1, 10), (("w", 6),))),
    "operation": (lambda net: ops.GradOperation()(net), 15),
    "operation, all": (lambda net: ops.GradOperation(get_all=True)(net), (15, 10)),
    "operation, list": (lambda net: ops.GradOperation(get_by_list=True)(net, [net.w]), (6,)),
    "operation, both": (lambda net: ops.GradOperation(True, True)(net, [net.b]), ((15, 10), (1,))),
}


@pytest.mark.parametrize(("transform", "expected"), FORMS.values(), ids=FORMS)
def test_the_form_of_the_result(mode, transform, expected):
    assert plain(transform(Product())(X, Y)) == expected


def test_different_transforms_of_one_cell_stay_apart(mode):
    net = Product()
    assert [plain(transform(net)(X, Y)) for transform, _ in FORMS.values()] == [want for _, want in FORMS.values()]


def test_sensitivity(mode):
    net = Product()
    assert plain(ops.GradOperation(sens_param=True)(net)(X, Y, Tensor(2.0))) == 30
    assert plain(ops.GradOperation(sens_param=True)(net)(X, Y, sens=3.0)) == 45
    assert plain(ms.value_and_grad(net, sens_param=True)(X, Y, Tensor(-1.0))) == (31, -15)


def test_get_grad():
    net = Product()
    found = ms.grad(net, (0, 1), net.trainable_params(), return_ids=True)(X, Y)
    assert plain([ms.get_grad(found, key) for key in (0, 1, net.w, net.b)]) == [15, 10, 6, 1]
    with pytest.raises(RuntimeError, match="no gradient for 2"):
        ms.get_grad(found, 2)


def test_a_frozen_weight_gets_zeros(mode):
    net = Product()
    net.w.requires_grad = False
    assert plain(ms.grad(net, None, [net.w, net.b])(X, Y)) == (0, 1)


def test_one_tensor_in_two_positions(mode):
    assert plain(ms.grad(ms.jit(lambda a, b: a * b * b), (0, 1))(X, X)) == (4, 8)


def test_a_closed_over_argument_is_a_constant():
    x = X * 1
    assert plain(ms.grad(lambda a: a * x)(x)) == 2


def test_nested_gradients_do_not_confuse_their_variables():
    assert plain(ms.grad(lambda x: x * ms.grad(lambda y: x + y)(x))(X)) == 1


def test_integers_get_zeros_and_python_numbers_nothing():
    assert plain(ms.grad(lambda n, k, x: n * k * x, (0, 1, 2))(Tensor(4), 2.0, X)) == (0, 8)


def test_nested_arguments_get_nested_gradients():
    assert plain(ms.grad(lambda d: d["a"] * d["b"][0])({"a": X, "b": [Y]})) == {"a": 3, "b": [2]}


def test_auxiliary_results_are_constants_to_an_outer_grad():
    def outer(x):
        slope, (aux,) = ms.grad(lambda x: (x * x, x * 100), has_aux=True)(x)
        return slope + aux

    assert plain(ms.value_and_grad(outer)(X)) == (204, 2)


def test_a_write_to_an_argument_reaches_the_caller():
    def f(x):
        x._assign(x * 3)
        return x * x

    x = Tensor(2.0)
    assert plain((ms.grad(f)(x), x)) == (36, 6)


def test_no_grad():
    def f(x):
        with ms._no_grad():
            with ms._no_grad():
                square = x * x
            slope = ms.grad(lambda y: y * y * y)(x)
            constant = square + slope + x
        return constant * x

    assert plain(ms.value_and_grad(f)(X)) == (36, 18)


def test_no_grad_in_compiled_code():
    def f(x):
        with ms._no_grad():
            constant = x * x
        return constant * x

    assert plain(ms.jit(ms.grad(f), fullgraph=True)(X)) == 4


@pytest.mark.parametrize(
    ("action", "error", "words"),
    [
        (lambda: ms.grad(ops.sin, None), ValueError, "both be None"),
        (lambda: ms.grad(ops.sin, -1), ValueError, "negative"),
        (lambda: ms.grad(ops.sin, [0]), TypeError, "tuple of ints"),
        (lambda: ms.grad(ops.sin, 0, ["w"]), TypeError, "Parameters"),
        (lambda: ms.grad(ops.sin, has_aux=1), TypeError, "bool"),
        (lambda: ms.grad(ops.sin, 1)(X), RuntimeError, "argument 1"),
        (lambda: ms.grad(ops.sin, has_aux=True)(X), ValueError, "two values"),
        (lambda: ms.grad(ops.sin, sens_param=True)(X, (X, X)), ValueError, "but got 2"),
        (lambda: ms.grad(ops.sin, sens_param=True)(ops.ones(2), ops.ones(3)), ValueError, r"\(2,\).*\(3,\)"),
    ],
)
def test_bad_requests(action, error, words):
    with pytest.raises(error, match=words):
        action()


def test_a_gradient_made_anew_for_each_step_is_compiled_once(monkeypatch):
    ms.set_context(mode=ms.GRAPH_MODE)
    net, graphs, build = Product(), [], executor.build
    monkeypatch.setattr(executor, "build", lambda graph, *rest: graphs.append(graph) or build(graph, *rest))
    assert [plain(ms.grad(ms.grad(net), 1)(X, Y)) for _ in range(3)] == [5] * 3
    assert [graph.name for graph in graphs] == ["grad_of_grad_of_Product"]
