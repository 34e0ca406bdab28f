"""What export keeps, what it refuses, and what a loaded graph can do."""

import copy
import inspect

import numpy as np
import onnx
import onnxruntime
import pytest
from export.programs import PROGRAMS, flat, noise

import sporeling as ms
from sporeling import Parameter, Tensor, mint, nn, ops
from sporeling.formats import emitter

X = Tensor(noise(2, 3))
OUTSIDE = Parameter(noise(3), name="outside")


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    ms.set_context(jit_syntax_level=ms.LAX)


def again(net, *inputs):
    ms.export(net, *inputs, file_name="model", file_format="MINDIR")
    return nn.GraphCell(ms.load("model.mindir"))


def close(got, want):
    for a, b in zip(flat(got), flat(want), strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-4, atol=1e-5)


def test_results_keep_their_types_and_nesting():
    def results(x):
        return [x, (1, 0.5, True, "déjà", [])], ms.COOTensor(Tensor([[0, 1]]), x[0, :1], (2, 3)), int(x.sum() * 9)

    (same, constants), sparse, number = again(results, X * 0)(X)
    close(same, X)
    assert repr(constants) == "(1, 0.5, True, 'déjà', [])"
    assert isinstance(sparse, ms.COOTensor) and sparse.shape == (2, 3)
    assert type(number) is int and number == int(X.sum() * 9)


def test_plain_arguments_become_constants_and_the_others_stay():
    net = again(lambda pair, times, plus: (pair[0] - pair[1]) * times + plus, (X, X), 3, ms.mutable(0.5))
    close(net((X, -X), 2.0), X * 6 + 2)


def test_the_file_holds_the_values_of_its_moment():
    before = X + OUTSIDE
    net = again(lambda x: x + OUTSIDE, X)
    OUTSIDE.set_data(OUTSIDE + 1)
    close(net(X), before)
    assert list(net.parameters_dict()) == ["outside"]


def test_random_numbers_are_fresh_on_each_call():
    net = again(lambda x: mint.rand(64) + x.sum(), X)
    assert not np.allclose(net(X).asnumpy(), net(X).asnumpy())


def reads_values(x):
    return Tensor(np.sort(x.asnumpy()))  # here


def returns_a_dtype(x):
    return x.dtype  # here


def asks_for_a_size(x):
    return ops.ones(int(x.sum()))  # here


def compares_a_dynamic_size(x):
    return x if x.shape[0] == 1 else -x  # here


def solves(x):
    return ops.det(x.T @ x)  # here


def uses_outside(x):
    return x + OUTSIDE  # here


def draws(x):
    return x + mint.randn(3)  # here


def raises(x):
    if x.sum() > 0:  # here
        raise ValueError
    return x


def saves(x):
    ops.tensordump("x", x)  # here
    return x


@pytest.mark.parametrize("file_format", ["MINDIR", "ONNX"])
@pytest.mark.parametrize(
    ("function", "level", "words"),
    [
        (reads_values, ms.LAX, "interpreter"),
        (returns_a_dtype, ms.LAX, "cannot hold a dtype"),
        (asks_for_a_size, ms.LAX, "interpreter"),
        (compares_a_dynamic_size, ms.LAX, "dynamic dimension"),
        (solves, ms.LAX, "'Determinant' cannot be written"),
        (raises, ms.LAX, "exception that depends on a tensor"),
        (saves, ms.LAX, "TensorDump"),
        (uses_outside, ms.STRICT, "__init__"),
        (draws, ms.STRICT, "ops.randn"),
    ],
)
def test_refusals_name_the_line_and_write_nothing(function, level, words, file_format, tmp_path):
    ms.set_context(jit_syntax_level=level)
    lines, first = inspect.getsourcelines(function)
    (line,) = [first + k for k, text in enumerate(lines) if "# here" in text]
    with pytest.raises(RuntimeError, match=words) as error:
        ms.export(function, Tensor(shape=[None, 3], dtype=ms.float32), file_name="model", file_format=file_format)
    assert f'test_export.py", line {line},' in str(error.value)
    assert not list(tmp_path.iterdir())


def test_state_in_an_attribute_is_refused():
    class Counting(nn.Cell):
        def __init__(self):
            super().__init__()
            self.calls = 0

        def construct(self, x):
            self.calls += 1
            return x * self.calls

    with pytest.raises(RuntimeError, match="keeps state in 'calls'"):
        again(Counting(), X)


@pytest.mark.parametrize("options", [{"file_format": "AIR"}, {"file_format": "MINDIR", "enc_key": b"0" * 16}])
def test_unsupported_options_are_refused(options):
    with pytest.raises(ValueError, match="For 'export'"):
        ms.export(nn.ReLU(), X, file_name="model", **options)


@pytest.mark.parametrize("name", ["mlp", "images", "lstm", "Branch", "Loops"])
def test_a_loaded_graph_has_the_gradients_of_its_source(name, mode):
    program = PROGRAMS[name]
    source, arguments = program.build(), list(map(Tensor, program.calls[0]))
    loaded = again(source, *program.examples())

    def gradients(net):
        def loss(*xs):
            result = net(*xs)
            return (result[0] if isinstance(result, tuple) else result).square().sum()

        weights = [net.parameters_dict()[x.name] for x in source.trainable_params()]
        function = ms.grad(loss, 0, weights)
        return (ms.jit(function) if mode == ms.GRAPH_MODE else function)(*arguments)

    close(gradients(loaded), gradients(source))


def test_a_loaded_graph_stops_gradients_where_its_source_does():
    close(ms.grad(again(lambda x: x * ops.stop_gradient(x), X))(X), X)


def test_cells_of_one_graph_have_their_own_weights():
    first = again(nn.Dense(3, 2, weight_init="zeros", bias_init="zeros"), X)
    second, third = nn.GraphCell(ms.load("model.mindir"), {"bias": Tensor([1.0, 2.0])}), copy.deepcopy(first)
    third.bias.set_data(5)
    close([net(X)[0] for net in (first, second, third)], [np.zeros(2), np.array([1, 2]), np.full(2, 5)])
    with pytest.raises(ValueError, match="'bias'"):
        nn.GraphCell(ms.load("model.mindir"), {"bias": Tensor([1.0])})


def test_a_weight_may_have_the_name_of_a_method():
    weight = Parameter(noise(3), name="construct")
    net = again(lambda x: x * weight, X)
    close(net(X), X * weight)
    assert list(net.parameters_dict()) == ["construct"]


def test_a_loaded_graph_can_be_exported_again():
    program = PROGRAMS["Loops"]
    twice = again(again(program.build(), *program.examples()), *program.examples())
    close(program.results(twice), program.results(program.build()))


def test_large_weights_go_in_a_file_of_their_own(monkeypatch, tmp_path):
    monkeypatch.setattr(emitter, "LARGEST_INLINE", 0)
    net = nn.Dense(3, 2)
    for file_format in ("MINDIR", "ONNX"):
        ms.export(net, X, file_name="new/big", file_format=file_format)
    files = sorted(str(x.relative_to(tmp_path / "new")) for x in tmp_path.rglob("*") if x.is_file())
    assert files == ["big.onnx", "big.onnx.data", "big_graph.mindir", "big_variables/data_0"]
    close(nn.GraphCell(ms.load("new/big_graph.mindir"))(X), net(X))
    close(onnxruntime.InferenceSession("new/big.onnx").run(None, {"input0": X.asnumpy()}), net(X))


def test_onnx_has_names_and_dynamic_axes_and_is_in_inference_mode():
    net = nn.SequentialCell(nn.Dense(3, 2), nn.Dropout(p=0.5)).set_train()
    ms.onnx.export(net, X, file_name="m", input_names=["x"], output_names=["y"], dynamic_axes={"x": {0: "batch"}})
    onnx.checker.check_model("m.onnx", full_check=True)
    session = onnxruntime.InferenceSession("m.onnx")
    slots = [(x.name, x.shape) for x in session.get_inputs() + session.get_outputs()]
    assert slots == [("x", ["batch", 3]), ("y", ["batch", 2])]
    assert net.training and net[1].training
    close(session.run(None, {"x": noise(5, 3)}), net.set_train(False)(Tensor(noise(5, 3))))


def test_onnx_refuses_state():
    with pytest.raises(RuntimeError, match="cannot hold the update"):
        ms.export(PROGRAMS["Running"].build(), X[0], file_name="model", file_format="ONNX")
