"""PyNative mode defers its work, and no program may be able to tell."""

import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sporeling as ms
from sporeling import Parameter, Tensor, ops
from sporeling.tensor import active, composite
from sporeling.transforms import recorder, tiers
from sporeling.transforms.trie import Step


@pytest.fixture(autouse=True)
def empty_trie(monkeypatch):
    gc.collect()  # tensors that other tests left pending would become part of the recordings here
    monkeypatch.setattr(recorder.Recorder, "_root", Step())
    active.tape.flush()


@pytest.fixture
def compilations(monkeypatch):
    """The Ownership of each recording that gets compiled."""
    seen, compile_graph = [], tiers.compile_graph
    monkeypatch.setattr(tiers, "compile_graph", lambda graph, own: seen.append(own) or compile_graph(graph, own))
    return seen


@pytest.fixture
def compiling_at_once(monkeypatch):
    monkeypatch.setattr(tiers, "interpreting_cost", lambda graph: float("inf"))


@pytest.fixture(params=["interpreted", "compiled"])
def tier(request):
    if request.param == "compiled":
        request.getfixturevalue("compiling_at_once")


def f32(*values):
    return np.array(values, np.float32)


def test_a_write_through_asnumpy_reaches_later_operators_only(tier):
    x = Tensor(f32(1, 2))
    before = x * 2
    alias = x.asnumpy()
    between = x * 2
    alias[0] = 10
    assert [y.tolist() for y in (before, between, x * 2, x)] == [[2, 4], [2, 4], [20, 4], [10, 2]]


def test_from_numpy_shares_memory_both_ways(tier):
    array = f32(1, 2)
    x = Tensor.from_numpy(array)
    before = x + 1
    array[0] = 10
    assert (before.tolist(), (x + 1).tolist()) == ([2, 3], [11, 3])
    x._assign(x * 2)
    assert array.tolist() == [20, 4]


def test_the_constructor_copies():
    array = f32(1, 2)
    x = Tensor(array)
    array[0] = 10
    assert x.tolist() == [1, 2]


def test_tensors_with_one_value_do_not_share_writes(tier):
    x = Tensor(f32(1, 2))
    first, second = x * 1, x * 1
    first.asnumpy()[0] = 7
    x.asnumpy()[1] = 9
    assert [y.tolist() for y in (x, first, second)] == [[1, 9], [7, 2], [1, 2]]


def test_a_write_to_a_weight_reaches_its_packed_copy(compiling_at_once):
    weight, x = Parameter(np.ones((64, 64), np.float32)), ops.ones((8, 64))
    x.asnumpy()
    assert [float(ops.matmul(x, weight)[0, 0]) for _ in range(3)] == [64] * 3
    weight.asnumpy()[:] = 2
    assert float(ops.matmul(x, weight)[0, 0]) == 128


def test_numbers_that_python_calls_equal_stay_apart():
    x = Tensor(np.array([True]))
    assert [str((x * number).asnumpy()[0]) for number in (1, 1.0, True, 0.0, -0.0)] == [
        "1",
        "1.0",
        "True",
        "0.0",
        "-0.0",
    ]


def test_a_changing_number_becomes_an_argument(compiling_at_once, compilations):
    x = Tensor(np.ones(2, np.float16))
    for k in range(30):
        y = x * (k + 0.5)
        assert (y.dtype, y.tolist()) == (ms.float16, [k + 0.5] * 2)
    assert len(compilations) <= 4


def test_a_repeated_call_does_not_run_its_body_again():
    runs = []

    @composite
    def double(x):
        runs.append(x.shape)
        return x + x

    assert [float(double(Tensor(float(k)))) for k in range(5)] == [0, 2, 4, 6, 8]
    assert runs == [()]


def test_a_recording_is_compiled_once_it_has_proved_worth_it(compilations):
    x = Tensor(np.linspace(-1, 1, 100_000, dtype=np.float32))
    want = np.tanh(np.linspace(-1, 1, 100_000) * 2 + 1)
    history = []
    for _ in range(150):
        np.testing.assert_allclose(ops.tanh(x * 2 + 1).asnumpy()[::999], want[::999], atol=1e-6)
        history.append(len(compilations))
    assert (history[0], history[-1]) == (0, 1)


def test_ever_changing_shapes_are_never_compiled(compilations):
    assert [int(ops.ones(n).sum()) for n in range(40)] == list(range(40))
    assert not compilations


def test_only_a_value_that_nobody_holds_is_donated(compiling_at_once, compilations):
    weight, kept = Parameter(np.zeros(300, np.float32)), []
    for step in range(6):
        if step % 2:
            kept.append(Tensor(weight))
        weight._assign(weight + 1)
        assert float(weight.sum()) == 300 * (step + 1)
    assert [x.tolist() for x in kept] == [[step] * 300 for step in (1, 3, 5)]
    assert any(ownership.donated for ownership in compilations)


def test_reading_inside_grad_keeps_the_tape(tier):
    def f(x):
        y = x * x
        while float(y) < 50:
            y = y * x
        return y

    assert [float(ms.grad(f)(Tensor(x))) for x in (2.0, 4.0, 8.0, 2.0)] == [6 * 32, 3 * 16, 16, 6 * 32]


def test_an_error_leaves_pending_work_intact(tier):
    x = Tensor(f32(1, 2))
    pending = x * 2
    with pytest.raises(ValueError, match=r"(?s)\(2,\) and \(3,\).*test_recorder.py"):
        pending + ops.ones(3)
    with pytest.raises(IndexError, match=r"(?s)index 2.*test_recorder.py"):
        ops.gather(x, pending.astype(ms.int32), 0)
    with pytest.raises(ZeroDivisionError):
        ms.grad(lambda y: y * (1 / 0))(pending)
    assert ((pending + 1).tolist(), active.tape.differentiating) == ([3, 5], 0)


def test_a_program_that_never_reads_holds_bounded_memory():
    total = Tensor(f32(0))
    for _ in range(recorder._MOST_PENDING_TENSORS + 10):
        total = total + 1
    assert len(active.tape._holders) < 100
    assert float(total) == recorder._MOST_PENDING_TENSORS + 10


def test_forgetting_the_trie_changes_nothing(monkeypatch):
    monkeypatch.setattr(recorder, "_MOST_REMEMBERED_NODES", 3)
    assert [float(ms.grad(lambda x: x * x * x)(Tensor(float(k)))) for k in range(5)] == [0, 3, 12, 27, 48]


def test_threads_record_apart_and_share_tensors(tier):
    shared = Tensor(f32(1, 2)) * 2  # pending on this thread

    def work(k):
        x = Tensor(f32(k, k))
        return [ms.grad(lambda x: (x * x * shared).sum())(x) for _ in range(20)][-1]  # pending on that one

    with ThreadPoolExecutor(4) as pool:
        assert [x.tolist() for x in pool.map(work, range(8))] == [[4 * k, 8 * k] for k in range(8)]


SLOT = st.integers(0, 2)
ACTIONS = st.sampled_from(["add", "scale", "assign", "copy", "read", "alias", "write", "drop", "borrow"])


@settings(max_examples=150)
@given(st.lists(st.tuples(ACTIONS, SLOT, SLOT), max_size=25))
def test_any_order_of_reads_and_writes_gives_what_numpy_gives(program):
    arrays = [np.full(2, k + 1.0) for k in range(3)]
    tensors, aliases = [Tensor(x) for x in arrays], []
    for step, (action, i, j) in enumerate(program):
        match action:
            case "add":
                tensors[i], arrays[i] = tensors[i] + tensors[j], arrays[i] + arrays[j]
            case "scale":
                tensors[i], arrays[i] = tensors[j] * step, arrays[j] * step
            case "assign":
                tensors[i]._assign(tensors[j] + 1)
                arrays[i][...] = arrays[j] + 1
            case "copy":
                tensors[i], arrays[i] = Tensor(tensors[j]), arrays[j].copy()
            case "read":
                assert tensors[i].tolist() == arrays[i].tolist()
            case "alias":
                aliases.append((tensors[i].asnumpy(), arrays[i]))
            case "borrow":
                aliases.append((np.full(2, step + 0.5), np.full(2, step + 0.5)))
                tensors[i], arrays[i] = Tensor.from_numpy(aliases[-1][0]), aliases[-1][1]
            case "write" if aliases:
                for array in aliases[i % len(aliases)]:
                    array[0] += 100
            case "drop":
                del aliases[i : i + 1]
    assert [x.tolist() for x in tensors] == [x.tolist() for x in arrays]
    assert all(np.array_equal(*pair) for pair in aliases)


def test_a_long_loop_of_changing_indices_soon_repeats_its_recordings(monkeypatch):
    learned, learn = [], recorder.trie.learn
    monkeypatch.setattr(recorder.trie, "learn", lambda *call: learned.append(call) or learn(*call))
    monkeypatch.setattr(recorder, "_MOST_PENDING_TENSORS", 30)
    x, total = ms.Tensor(np.arange(2000)), ms.Tensor(0)
    for k in range(2000):
        total = total + x[k]
    assert int(total) == 1999 * 1000
    assert len(learned) < 300
