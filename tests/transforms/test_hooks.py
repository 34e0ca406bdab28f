"""Hooks, custom gradients, recomputation and custom operators."""

import copy
import pickle
import shutil
import subprocess

import numpy as np
import pytest

import sporeling as ms
from sporeling import Parameter, Tensor, nn, ops
from sporeling.compiler.pipeline import optimize
from sporeling.transforms.recorder import Recorder
from sporeling.transforms.recording import record
from sporeling.transforms.trees import map_tensors


def plain(tree):
    return map_tensors(Tensor.tolist, tree)


class Scale(nn.Cell):
    def __init__(self, factor):
        super().__init__()
        self.factor = Parameter(Tensor(factor))

    def construct(self, x, offset=0):
        return x * self.factor + offset


def chain():
    return nn.SequentialCell(Scale(2.0), Scale(3.0), Scale(5.0))


X = Tensor(1.0)


def test_forward_hooks_change_values_until_removed(mode):
    net = chain()
    assert plain(net(X)) == 30
    with (
        net[0].register_forward_pre_hook(lambda cell, args: args[0] + 1),
        net[1].register_forward_hook(lambda cell, args, output: output * 10),
        net[1].register_forward_hook(lambda cell, args, output: output + args[0], prepend=True),
    ):
        assert plain(ms.value_and_grad(net)(X)) == (800, 400)
    assert plain(net(X)) == 30


def test_forward_hooks_with_keywords(mode):
    cell = Scale(2.0)
    cell.register_forward_pre_hook(lambda cell, args, kwargs: (args, {"offset": 7}), with_kwargs=True)
    cell.register_forward_hook(lambda cell, args, kwargs, output: output * kwargs["offset"], with_kwargs=True)
    assert plain(cell(X)) == 63


def test_always_call():
    cell, seen = Scale(2.0), []
    cell.register_forward_hook(lambda cell, args, output: seen.append("usual"))
    cell.register_forward_hook(lambda cell, args, output: seen.append(output), always_call=True)
    with pytest.raises(TypeError):
        cell(X, "text")
    assert seen == [None]


def test_a_copy_has_its_own_hooks():
    cell = Scale(2.0)
    handle = cell.register_forward_hook(lambda cell, args, output: output * cell.factor)
    other = copy.deepcopy(cell)
    handle.remove()
    assert plain((cell(X), other(X))) == (2, 4)


def test_backward_hooks_see_values_and_change_them(mode):
    net, seen = chain(), []
    net[1].register_backward_pre_hook(lambda cell, grad_output: (grad_output[0] * 2,))
    net[1].register_backward_hook(lambda cell, *grads: seen.append([float(x) for (x,) in grads]))
    net[1].register_backward_hook(lambda cell, grad_input, grad_output: (grad_input[0] + 1,))
    for _ in range(2):
        assert plain(ms.grad(net, 0, net.trainable_params())(X)) == (62, (31, 20, 6))
    assert seen == [[30, 10]] * 2


def test_a_backward_hook_fires_for_integer_inputs():
    cell, seen = Scale(2.0), []
    cell.register_backward_hook(lambda cell, *grads: seen.append(plain(grads)))
    assert plain(ms.grad(cell, None, cell.factor)(Tensor(4))) == 4
    assert seen == [((0,), (1,))]


def test_a_tensor_hook_gets_the_whole_gradient(mode):
    seen = []

    def f(x):
        y = x * 2
        early = y * 3
        y.register_hook(lambda grad: seen.append(float(grad)))
        y.register_hook(lambda grad: grad * 10)
        return early + y * 4 + x

    assert plain(ms.grad(ms.jit(f))(X)) == 141
    assert seen == [7]


def test_hooks_on_arguments_and_weights(mode):
    net, x = chain(), Tensor(1.0)
    gradient = ms.grad(net, 0, net.trainable_params())
    assert plain(gradient(x)) == (30, (15, 10, 6))
    with x.register_hook(lambda grad: -grad), net[1].factor.register_hook(lambda grad: grad + 0.5):
        assert plain(gradient(x)) == (-30, (15, 10.5, 6))
    assert plain(gradient(x)) == (30, (15, 10, 6))


def test_hooks_fire_on_each_pull():
    net, seen = chain(), []
    net[1].register_backward_hook(lambda cell, grad_input, grad_output: seen.append(float(grad_input[0])))
    _, pull = ms.vjp(net, X)
    assert plain([pull(Tensor(seed)) for seed in (1.0, 2.0)]) == [(30,), (60,)]
    assert seen == [15, 30]


def test_operators_that_change_gradients(mode):
    seen = []
    clip = ops.InsertGradientOf(lambda grad: ops.minimum(grad, 4))
    watch = ops.HookBackward(lambda grads: seen.append(plain(grads)))
    assert plain(ms.grad(ms.jit(lambda x: clip(watch(x * 2) * 3) * 100))(X)) == 24
    assert seen == [(12,)]


class Pair(nn.Cell):
    def construct(self, x, power, y):
        return x**power, x * y

    def bprop(self, x, power, y, out, dout):
        return dout[0] * out[0] + dout[1], None, dout[1] * x * 100


def test_bprop_replaces_the_derivative(mode):
    def f(x, y):
        a, b = pair(x * 2, 3, y)
        return a * 5 + b * 7 + y

    pair = Pair()
    for gradient in (ms.grad(f, (0, 1)), ms.jit(ms.grad(f, (0, 1)), fullgraph=True)):
        assert plain(gradient(X, X)) == (94, 1401)


class NumpyExp(nn.Cell):
    def construct(self, x):
        return Tensor(np.exp(x.asnumpy()))

    def bprop(self, x, out, dout):
        return (out * dout,)


def test_bprop_around_numpy_to_second_order(mode):
    x, f = Tensor(np.array([0.0, 1.0])), NumpyExp()
    np.testing.assert_allclose(ms.grad(ms.grad(lambda x: f(x * 2)))(x).asnumpy(), 4 * np.exp([0, 2]))
    np.testing.assert_allclose(ms.jacrev(f)(x).asnumpy(), np.diag(np.exp([0, 1])))


class Reversal(Scale):
    def bprop(self, x, out, dout):
        return (-dout * self.factor,), {self.factor: (dout * x).sum() * 10}


def test_bprop_for_weights(mode):
    cell = Reversal(2.0)
    assert plain(ms.grad(cell, 0, cell.factor)(Tensor(3.0))) == (-2, 30)
    assert plain(ms.grad(ms.vmap(cell), 0, cell.factor)(Tensor([3.0, 4.0]))) == ([-2, -2], 70)


def test_bprop_inside_a_compiled_loop():
    def f(x):
        while x < 7:
            x = cell(x)
        return x

    cell = Reversal(2.0)
    assert plain(ms.jit(ms.grad(f), fullgraph=True)(X)) == -8


@pytest.mark.parametrize(
    ("result", "error", "words"),
    [(lambda d: (d, d), TypeError, "1 inputs, but got 2"), (lambda d: ops.ones(3), ValueError, r"\(2,\).*\(3,\)")],
)
def test_a_bprop_that_does_not_fit_is_named(mode, result, error, words):
    class Wrong(Scale):
        def bprop(self, x, out, dout):
            return result(dout)

    with pytest.raises(error, match=f"Wrong.bprop.*{words}"):
        ms.grad(Wrong(1.0))(ops.ones(2))


class Block(Scale):
    def construct(self, x):
        return ops.sin(ops.exp(x * self.factor))


def test_recompute_changes_no_derivative(mode):
    kept, recomputed = (nn.SequentialCell(Block(0.5), Block(0.25)) for _ in range(2))
    recomputed.recompute()
    recomputed[0].recompute()
    got, want = (
        plain((ms.grad(net, 0, net.trainable_params())(X), ms.grad(ms.grad(net))(X))) for net in (recomputed, kept)
    )
    np.testing.assert_allclose([got[0][0], *got[0][1], got[1]], [want[0][0], *want[0][1], want[1]], rtol=1e-5)


def test_recompute_survives_the_optimizer():
    def count(f):
        graph = optimize(record(ms.value_and_grad(f), [X._type])[0].graph)
        return sum(node.prim.name == "Exp" for node in graph.nodes)

    block = Block(0.5)
    assert (count(block), count(lambda x: ms.recompute(block, x))) == (1, 2)


def test_recompute_has_its_effects_once_and_keeps_hooks(mode):
    calls, seen = Parameter(Tensor(0.0), requires_grad=False), []
    cell = Scale(2.0)

    def block(x):
        ops.assign_add(calls, 1)
        return cell(x) * calls

    gradient = ms.grad(ms.jit(lambda x: ms.recompute(block, x)))
    assert plain((gradient(X), calls)) == (2, 1)
    cell.register_backward_hook(lambda cell, grad_input, grad_output: seen.append(float(grad_output[0])))
    assert (plain(gradient(X)), seen) == (4, [2])


@pytest.mark.parametrize("run", [lambda f: f, lambda f: ms.jit(f, fullgraph=True)], ids=["eager", "compiled"])
class TestCustom:
    def test_several_outputs(self, run):
        op = ops.Custom(lambda a, b: (a + b, a.argmax()), lambda a, b: (a, []), (ms.float32, ms.int32))
        total, place = run(lambda a: op(a, a))(Tensor([1.0, 4.0]))
        assert (plain((total, place)), place.dtype) == (([2, 8], 1), ms.int32)

    def test_bprop(self, run):
        op = ops.Custom(np.square, bprop=lambda x, out, dout: (2 * x * dout,))
        assert plain(run(ms.value_and_grad(lambda x: op(x + 2)))(X)) == (9, 6)

    def test_a_gradient_needs_bprop_only_where_it_passes(self, run):
        op = ops.Custom(np.square)
        assert plain(run(ms.grad(lambda x, y: x * op(y)))(X, Tensor(3.0))) == 9
        with pytest.raises(TypeError, match="bprop"):
            run(ms.grad(lambda x: op(x)))(X)

    def test_a_wrong_shape_is_refused(self, run):
        op = ops.Custom(np.sum)
        with pytest.raises(ValueError, match=r"says \[\(2,\)\].*returned \[\(\)\]"):
            run(lambda x: op(x))(ops.ones(2))


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_custom_operator_in_a_shared_library(tmp_path):
    source = """
    #include <stdint.h>
    #include <string.h>
    int twice(int count, void **data, int *ndims, int64_t **shapes, const char **dtypes, void *stream, void *extra) {
        if (count != 2 || ndims[0] != 1 || strcmp(dtypes[0], "float32")) return 3;
        for (int64_t i = 0; i < shapes[0][0]; i++) ((float *)data[1])[i] = 2 * ((float *)data[0])[i];
        return 0;
    }
    """
    library = tmp_path / "twice.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-", "-o", library], input=source, text=True, check=True)
    op = ops.Custom(f"{library}:twice", func_type="aot")
    assert plain(op(Tensor([1.0, 4.0]))) == plain(ms.jit(lambda x: op(x))(Tensor([1.0, 4.0]))) == [2, 8]
    with pytest.raises(RuntimeError, match="code 3"):
        op(Tensor([1, 4]))
    with pytest.raises(ValueError, match="thrice"):
        ops.Custom(f"{library}:thrice", func_type="aot")


def test_a_cell_may_use_common_private_names(mode):
    class Own(Scale):
        _hooks = "mine"

        def _run(self, x):
            return x + 1

        def construct(self, x):
            return self._run(x) * self.factor

    cell = Own(2.0)
    cell.register_forward_hook(lambda cell, args, output: -output)
    assert (plain(cell(X)), cell._hooks) == (-4, "mine")


def test_steps_with_new_hook_functions_repeat_their_recording():
    cell = Reversal(2.0)

    def f(x):
        y = ms.recompute(ops.sin, cell(x))
        y.register_hook(lambda grad: grad * 2)
        return ms.vmap(lambda row: row * cell.factor)(y)

    remembered = []
    for _ in range(4):
        assert plain(ms.grad(f)(ops.zeros(2))) == [-8, -8]
        remembered.append(Recorder._remembered)
    assert remembered[-1] == remembered[-2]


def test_a_hooked_tensor_can_be_pickled():
    x = Tensor(2.0)
    x.register_hook(lambda grad: -grad)
    assert plain(ms.grad(ops.square)(pickle.loads(pickle.dumps(x)))) == 4
