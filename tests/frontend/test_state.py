"""What a compiled function reads from Python is guarded, and what it writes is repeated."""

import copy
import gc
import logging
import os
import pickle
import random
import signal
import threading
import time
import types
import weakref

import numpy as np
import pytest

import sporeling as ms
from sporeling import nn, ops
from sporeling.compiler.diagnostics import CompileError

GAIN = 2


@pytest.fixture
def graphs(tmp_path, monkeypatch):
    """Counts the compilations so far."""
    monkeypatch.setenv("MS_DEV_SAVE_GRAPHS", "1")
    monkeypatch.setenv("MS_DEV_SAVE_GRAPHS_PATH", str(tmp_path))
    return lambda: len(list(tmp_path.glob("*_execute_*.ir")))


@pytest.fixture
def strict(monkeypatch):
    monkeypatch.setenv("SPORELING_FULLGRAPH", "1")
    ms.set_context(mode=ms.GRAPH_MODE)


class Slotted:
    __slots__ = ("gain",)


class Scaled(nn.Cell):
    shared = 1

    def __init__(self):
        super().__init__()
        self.gain, self.gains, self.array = 1, [1], np.ones(1)
        self.config, self.slotted = types.SimpleNamespace(table={"gain": 1}), Slotted()
        self.slotted.gain, self.inner, self.weight = 1, nn.Identity(), ms.Parameter(1.0)

    def factor(self):
        return self.gain * self.shared * math_product(self.gains) * self.config.table["gain"] * self.slotted.gain

    def construct(self, x):
        return self.inner(x) * self.factor() * GAIN * float(self.array[0]) * getattr(self, "la" + "te", 1) * self.weight


def math_product(numbers):
    return int(np.prod(numbers))


CHANGES = {
    "attribute": lambda net, patch: setattr(net, "gain", 3),
    "new attribute": lambda net, patch: setattr(net, "late", 3),
    "class attribute": lambda net, patch: patch.setattr(Scaled, "shared", 3),
    "method": lambda net, patch: patch.setattr(Scaled, "factor", lambda self: 3),
    "shadowed method": lambda net, patch: setattr(net, "factor", lambda: 3),
    "global": lambda net, patch: patch.setitem(globals(), "GAIN", 6),
    "global function": lambda net, patch: patch.setitem(globals(), "math_product", lambda _: 3),
    "list": lambda net, patch: net.gains.append(3),
    "nested dict": lambda net, patch: net.config.table.update(gain=3),
    "slot": lambda net, patch: setattr(net.slotted, "gain", 3),
    "array": lambda net, patch: net.array.fill(3),
    "hook of a child": lambda net, patch: net.inner.register_forward_hook(lambda cell, args, out: out * 3),
    "value": lambda net, patch: net.weight.set_data(3),
    "value through NumPy": lambda net, patch: net.weight.asnumpy().fill(3),
    "shape": lambda net, patch: net.weight.set_data(ms.Tensor([3.0])),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_between_calls_is_seen(change, strict, monkeypatch):
    net, x = Scaled(), ms.Tensor(1.0)
    assert net(x).item() == net(x).item() == 2
    CHANGES[change](net, monkeypatch)
    assert net(x).item() == 6


def test_unread_attributes_and_known_modes_compile_nothing(strict, graphs):
    class Net(nn.Cell):
        def construct(self, x):
            return x * 2 if self.training else x

    net = nn.SequentialCell(Net(), nn.Dense(1, 1))
    for epoch in range(6):
        net[0].epoch = epoch
        net.set_train(epoch % 2 == 0)(ms.Tensor([[1.0]]))
    assert graphs() == 2


def test_changing_numbers_and_tensors_become_arguments(strict, graphs):
    class Running(nn.Cell):
        def __init__(self):
            super().__init__()
            self.calls, self.total = 0, None

        def construct(self, x, rate):
            self.calls += 1
            self.total = x if self.total is None else self.total + x * rate
            return self.total / self.calls

    net = Running()
    got = [net(ms.Tensor(1.0), k * 0.5).item() for k in range(30)]
    assert got == pytest.approx([(1 + k * (k + 1) / 4) / (k + 1) for k in range(30)])
    assert type(net.calls) is int and net.calls == 30
    assert graphs() <= 6


def test_changing_numbers_stay_real_where_that_would_show(strict):
    class Times(nn.Cell):
        def construct(self, x, k):
            return x * k

    slopes = ops.GradOperation(get_all=True)(Times())
    exec("def run(x, k): return x * isinstance(k, float)", scope := {"__name__": "__main__"})
    sourceless = ms.jit(scope["run"])
    for k in (1.5, 2.5, 3.5, 4.5):
        assert [slope.item() for slope in slopes(ms.Tensor(1.0), k)] == [k]
        assert sourceless(ms.Tensor(1.0), k).item() == 1


def test_a_chosen_parameter_is_that_parameter():
    left, right = ms.Parameter(0.0), ms.Parameter(0.0)

    @ms.jit(fullgraph=True)
    def bump(x):
        chosen = left if x > 0 else right
        chosen += x
        return chosen

    assert [bump(ms.Tensor(x)) is left for x in (1.0, -2.0, 4.0)] == [True, False, True]
    assert (left.item(), right.item()) == (5, -2)


def test_a_tuple_of_state_becomes_arguments(strict, graphs):
    class Fibonacci(nn.Cell):
        def construct(self):
            self.state = self.state[1], self.state[0] + self.state[1]
            return self.state[0]

    net = Fibonacci()
    net.state = ms.Tensor(0), ms.Tensor(1)
    assert [net().item() for _ in range(7)] == [1, 1, 2, 3, 5, 8, 13]
    assert graphs() == 2


def test_is_sees_that_two_arguments_are_one():
    x, run = ms.Tensor(1), ms.jit(lambda a, b: a is b)
    assert [run(x, x), run(x, ms.Tensor(1)), run(x, x)] == [True, False, True]


def test_a_training_step_leaves_other_holders_of_its_weights_alone(strict):
    net = nn.Dense(2, 1, weight_init="ones", has_bias=False)
    step = nn.TrainOneStepCell(nn.WithLossCell(net, nn.MSELoss()), nn.SGD(net.trainable_params(), 0.125))
    x, y = ms.Tensor([[1.0, 1.0]]), ms.Tensor([[0.0]])
    step(x, y)
    before, pending = net.weight.value(), net.weight * 1
    step(x, y)
    alias, row = net.weight.asnumpy(), net.weight[0]
    step(x, y)
    assert before.tolist() == pending.tolist() == [[0.5, 0.5]]
    assert alias.tolist() == [row.tolist()] == net.weight.tolist() == [[0.125, 0.125]]


@pytest.mark.parametrize("alias", [lambda x: x, lambda x: x[:]], ids=["same", "view"])
def test_a_write_shows_through_another_argument(alias):
    @ms.jit
    def stamp(a, b):
        a[0] = 5
        return b * 1

    assert stamp(ms.Tensor([1.0]), ms.Tensor([1.0])).item() == 1
    x = ms.Tensor([1.0])
    assert stamp(x, alias(x)).item() == x.item() == 5


def test_a_bad_index_keeps_the_updates_before_it_and_no_others():
    before, after = ms.Parameter([1.0]), ms.Parameter([1.0])

    @ms.jit(fullgraph=True)
    def step(index):
        ops.assign_add(before, 1)
        ops.assign_add(after, before[index])

    step(ms.Tensor(0))
    with pytest.raises(IndexError):
        step(ms.Tensor(7))
    assert (before.item(), after.item()) == (3, 3)


def test_settings_and_the_environment_are_guarded(monkeypatch):
    run = ms.jit(lambda: (ms.get_context("mode"), os.environ.get("SPORELING_TEST_WORD")), fullgraph=True)
    assert run() == (ms.PYNATIVE_MODE, None)
    ms.set_context(mode=ms.GRAPH_MODE)
    assert run() == (ms.GRAPH_MODE, None)
    monkeypatch.setenv("SPORELING_TEST_WORD", "set")
    assert run() == (ms.GRAPH_MODE, "set")


def appends(x, log):
    log.append(x)
    return x


FALLS_BACK = {
    "asnumpy": (lambda x: ms.Tensor(np.sort(x.asnumpy())), "value of this tensor"),
    "numpy.random": (lambda x: x * np.random.uniform(1, 1), "'uniform'"),
    "random": (lambda x: x * random.uniform(1, 1), "'uniform'"),
    "time": (lambda x: x * (time.time() > 0), "'time'"),
    "argument": (lambda x, log=[]: appends(x, log) if log is None else ms.Tensor(x.tolist()), "value"),
    "new layer": (lambda x: nn.Dense(1, 1, "ones", has_bias=False)(x), "Dense"),
    "closure": (lambda x: lambda: x, "function"),
}


@pytest.mark.parametrize("name", FALLS_BACK)
def test_lax_falls_back_and_strict_refuses(name, caplog):
    function, reason = FALLS_BACK[name]
    with caplog.at_level(logging.INFO, "sporeling.compiler"):
        result = ms.jit(function)(ms.Tensor([2.0]))
    assert (result() if callable(result) else result).item() == 2
    assert "runs in PyNative mode" in caplog.text
    with pytest.raises(CompileError, match=reason):
        ms.jit(function, fullgraph=True)(ms.Tensor([2.0]))
    with pytest.raises(CompileError, match=reason):
        ms.jit(function, jit_config=ms.JitConfig(jit_syntax_level="STRICT"))(ms.Tensor([2.0]))


def test_falling_back_repeats_no_effect(capsys):
    seen, total, numbers = [], ms.Parameter(0.0), iter(range(9))

    @ms.jit
    def late(x):
        seen.append(1)
        print("once")
        ops.assign_add(total, x)
        return x.asnumpy()

    late(ms.Tensor(1.0))
    assert (seen, total.item(), capsys.readouterr().out) == ([1], 1, "once\n")
    take = ms.jit(lambda: next(numbers))
    assert [take(), take()] == [0, 1]
    log = []
    ms.jit(appends)(total, log)
    assert len(log) == 1


def test_a_function_that_keeps_recompiling_is_left_to_pynative(graphs):
    history = []
    run = ms.jit(lambda x: history.append(x) or x * len(history))
    assert [run(ms.Tensor(1)).item() for _ in range(40)] == list(range(1, 41))
    assert graphs() == 3


def test_code_without_source_or_with_edited_source(tmp_path):
    source = "def run(x):\n    return x * GAIN if x > 0 else x - 1\n"
    edited = tmp_path / "edited.py"
    edited.write_text(source.replace("*", "+"))
    for file in ("<stdin>", str(edited)):
        exec(compile(source, file, "exec"), scope := {"GAIN": 3, "__name__": "__main__"})
        run = ms.jit(scope["run"], fullgraph=True)
        got = [run(ms.Tensor(k)).item() for k in (2, -2)]
        scope["GAIN"] = 5
        assert [*got, run(ms.Tensor(2)).item()] == [6, -3, 10]


def test_a_compiled_cell_can_be_copied_pickled_and_freed(strict):
    net, x = nn.Dense(1, 1, "ones"), ms.Tensor([[2.0]])
    expected = net(x).item()
    copies = [copy.deepcopy(net), pickle.loads(pickle.dumps(net))]
    net.weight.set_data(0)
    assert [other(x).item() for other in copies] == [expected] * 2
    reference, net = weakref.ref(net), None
    gc.collect()
    assert reference() is None


def test_threads_share_a_function():
    total = ms.Parameter(0.0)
    add = ms.jit(lambda x: ops.assign_add(total, x) if x > 0 else total, fullgraph=True)
    threads = [threading.Thread(target=lambda: [add(ms.Tensor(1.0)) for _ in range(50)]) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert total.item() == 200


def test_declared_shapes_share_a_graph_unless_python_tells_them_apart(strict, graphs):
    class Net(nn.Cell):
        def construct(self, x):
            return x.sum(0) / x.shape[0] + (100 if x.shape[0] == 4 else 0)

    net = Net()
    net.set_inputs(ms.Tensor(shape=[None, 1], dtype=ms.float32))
    assert [net(ops.ones((n, 1), ms.float32)).item() for n in (2, 3, 5)] == [1] * 3
    assert graphs() == 1
    assert [net(ops.ones((n, 1), ms.float32)).item() for n in (4, 6, 4)] == [101, 1, 101]
    with pytest.raises(ValueError, match=r"\(2, 2\)"):
        net(ops.ones((2, 2), ms.float32))
    with pytest.raises(TypeError, match="Float32"):
        net(ops.ones((2, 1), ms.int32))


def test_mutable_numbers_and_gradients_of_a_cell_compile_once(strict, graphs):
    scale = ms.jit(lambda x, k: x * k)
    assert [scale(ms.Tensor(2.0), ms.mutable(k)).item() for k in (1.5, 2.5)] == [3, 5]
    net = nn.Tanh()
    assert [ms.grad(net)(ms.Tensor(0.0)).item() for _ in range(3)] == [1] * 3
    assert graphs() == 2


def test_ctrl_c_stops_an_endless_loop():
    @ms.jit(fullgraph=True)
    def spin(x):
        while x > 0:
            x = x * 1.0 + ops.sin(x) * 0
        return x

    assert spin(ms.Tensor(0.0)).item() == 0
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        spin(ms.Tensor(1.0))
    signal.signal(signal.SIGINT, previous)
