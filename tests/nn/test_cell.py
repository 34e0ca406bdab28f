import copy
import inspect
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import sporeling as ms
from sporeling import Parameter, ParameterTuple, Tensor, amp, nn, ops


class Stage(nn.Cell):
    def __init__(self, auto_prefix=True):
        super().__init__(auto_prefix)
        self.fc, self.norm = nn.Dense(3, 3, has_bias=False), nn.LayerNorm((3,))
        self.gain = Parameter([1.5], name="strength")

    def construct(self, x):
        return self.norm(self.fc(x)) * self.gain


class Holder(nn.Cell):
    def __init__(self, held, auto_prefix=True):
        super().__init__(auto_prefix)
        self.held = held


def names(cell):
    return [parameter.name for parameter in cell.get_parameters()]


def dense():
    return nn.Dense(3, 3, has_bias=False)


def appended_late():
    net = Holder(nn.SequentialCell(dense()))
    net.held.append(dense())
    return net


def nested_lists_appended_late():
    net = Holder(nn.CellList())
    for _ in range(2):
        net.held.append(Holder(nn.CellList([dense()])))
    return net


def with_first_deleted():
    net = Holder(nn.CellList([nn.ReLU(), dense()]))
    del net.held[0]
    return net


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (Stage, ["strength", "fc.weight", "norm.gamma", "norm.beta"]),
        (lambda: Stage(auto_prefix=False), ["strength", "weight", "gamma", "beta"]),
        (lambda: Holder(Stage()), ["held.gain", "held.fc.weight", "held.norm.gamma", "held.norm.beta"]),
        (lambda: Holder(nn.CellDict({"a": dense()})), ["held.a.weight"]),
        (lambda: Holder(ParameterTuple([Parameter(1.0), Parameter(1.0, "k")])), ["Parameter$1", "k"]),
        (lambda: Holder(nn.CellList([dense(), dense()], auto_prefix=False), False), ["held.0.weight", "held.1.weight"]),
        (lambda: Holder(Holder(nn.RNN(1, 1, has_bias=False))), ["held.held.weight_ih_l0", "held.held.weight_hh_l0"]),
        (lambda: Holder([dense()]), []),
        (lambda: nn.SequentialCell([dense()] * 2), ["1.weight"]),
        (appended_late, ["held.0.weight", "held.1.weight"]),
        (nested_lists_appended_late, ["0.held.0.weight", "0.held.1.held.0.weight"]),  # as MindSpore names them
        (with_first_deleted, ["held.0.weight"]),
        (lambda: ms.mint.nn.LayerNorm(3), ["weight", "bias"]),
    ],
)
def test_parameter_names(make, expected):
    assert names(make()) == expected


def test_a_slice_shares_cells_and_leaves_their_names():
    net = Holder(nn.SequentialCell(dense(), nn.ReLU(), dense()))
    assert list(net.held[1:]) == list(net.held)[1:]
    assert names(net) == ["held.0.weight", "held.2.weight"]


@pytest.mark.parametrize(
    "edit",
    [
        lambda net: net.__setitem__(0, nn.Tanh()),
        lambda net: net._cells.__setitem__("0", nn.Tanh()),
        lambda net: net.append(nn.Tanh()),
    ],
)
def test_an_edit_takes_effect_after_a_first_call(mode, edit):
    net, x = nn.SequentialCell(nn.ReLU()), Tensor([0.5])
    assert net(x).item() == 0.5
    edit(net)
    assert net(x).item() == pytest.approx(np.tanh(0.5))


def test_assigning_a_tensor_updates_the_parameter(mode):
    class Counter(nn.Cell):
        def __init__(self):
            super().__init__()
            self.total = Parameter(0.0)

        def construct(self, x):
            self.total = self.total + x
            return self.total * 1

    net = Counter()
    total = net.total
    assert [net(Tensor(2.0)).item() for _ in range(2)] == [2, 4]
    assert net.total is total


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda net: pickle.loads(pickle.dumps(net))])
def test_a_copy_has_its_own_weights(mode, duplicate):
    net, x = nn.SequentialCell(Stage()).to_float(ms.float16), Tensor([[1.0, 2.0, 4.0]])
    before = net(x).tolist()
    twin = duplicate(net)
    assert (twin(x).tolist(), names(twin)) == (before, names(net))
    twin[0].gain.set_data(0.0)
    assert (twin(x).tolist(), net(x).tolist()) == ([[0, 0, 0]], before)


def test_state_dict_round_trip_with_buffers_and_hooks():
    source, target = Stage(), Stage()
    for net, value in ((source, 3.0), (target, 0.0)):
        net.register_buffer("seen", Tensor([value]))
        net.register_buffer("scratch", Tensor([value]), persistent=False)
    hook = source.register_state_dict_post_hook(lambda cell, state, *_: state.update(note=1))
    assert target.load_state_dict(source.state_dict(), strict=False) == ([], ["note"])
    assert (target.seen.item(), target.scratch.item()) == (3, 0)
    assert target.fc.weight.tolist() == source.fc.weight.tolist()
    hook.remove()
    assert list(source.state_dict()) == ["gain", "seen", "fc.weight", "norm.gamma", "norm.beta"]


def test_a_state_that_does_not_fit_changes_nothing():
    net = Stage()
    with pytest.raises(RuntimeError, match=r"'norm.beta' needs \(3,\), not \(2,\)"):
        net.load_state_dict({**net.state_dict(), "gain": Tensor([9.0]), "norm.beta": Tensor([1.0, 2.0])})
    assert net.gain.item() == 1.5


def test_to_float_casts_weights_for_the_call_and_keeps_writes(mode):
    class Scaled(nn.Cell):
        def __init__(self):
            super().__init__()
            self.weight, self.calls = Parameter([[2.0]]), Parameter(0.0, requires_grad=False)

        def construct(self, x):
            ops.assign_add(self.calls, 1)
            return ops.dense(x, self.weight)

    net, x = Scaled().to_float(ms.float16), Tensor([[3.0]])
    value, (gradient,) = ms.value_and_grad(net, None, net.trainable_params())(x)
    assert (value.dtype, gradient.dtype, net.weight.dtype) == (ms.float16, ms.float32, ms.float32)
    assert (net(x).item(), gradient.item(), net.calls.item()) == (6, 3, 2)


@pytest.mark.parametrize(
    ("level", "expected"),
    [
        ("O0", [ms.float32] * 3),
        ("O1", [ms.float16, ms.float32, ms.float32]),
        ("O2", [ms.float16, ms.float32, ms.float16]),
        ("O3", [ms.float16] * 3),
    ],
)
def test_amp_levels(level, expected):
    net, seen = nn.SequentialCell(dense(), nn.LayerNorm((3,)), nn.Tanh()), []
    for layer in net:
        layer.register_forward_pre_hook(lambda cell, inputs: seen.append(inputs[0].dtype))
    assert amp.auto_mixed_precision(net, level)(ops.ones((2, 3))).dtype == ms.float32
    assert seen == expected


def test_declared_settings_are_the_signature():
    class Mine(nn.LeakyReLU):
        def __init__(self, percent):
            super().__init__(alpha=percent / 100)

    assert list(inspect.signature(nn.Conv2d).parameters)[:5] == [
        "in_channels",
        "out_channels",
        "kernel_size",
        "stride",
        "pad_mode",
    ]
    assert list(inspect.signature(Mine).parameters) == ["percent"]
    assert repr(nn.SequentialCell(Mine(50))) == "SequentialCell(\n  (0): Mine(alpha=0.5)\n)"


class NoSuper(nn.Cell):
    def __init__(self):
        self.fc = dense()


@pytest.mark.parametrize(
    ("action", "error", "words"),
    [
        (NoSuper, AttributeError, "super"),
        (lambda: setattr(Stage(), "fc", 3), TypeError, "is a Cell"),
        (lambda: nn.SequentialCell([len]), TypeError, "must be a Cell"),
        (lambda: nn.CellList([dense()])[1], IndexError, "out of range"),
        (lambda: nn.CellDict({"keys": dense()}), KeyError, "another attribute"),
        (lambda: ParameterTuple([Parameter(1.0, "a"), Parameter(2.0, "a")]), ValueError, "name 'a'"),
        (lambda: Parameter([1.0]).set_data(np.ones(1)), TypeError, "ndarray"),
        (lambda: dense().to_float(ms.int32), ValueError, "float16"),
    ],
)
def test_mistakes(action, error, words):
    with pytest.raises(error, match=words):
        action()


def test_threads_can_share_a_cell_that_casts_its_weights():
    net = nn.Dense(8, 8, weight_init="ones", bias_init="zeros").to_float(ms.float16)

    def answers(number):
        return {float(net(Tensor(np.full((1, 8), number, np.float32))).max()) for _ in range(200)}

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(answers, range(4))) == [{0}, {8}, {16}, {24}]
    finally:
        sys.setswitchinterval(interval)
