"""Subscripts, and writes through views, against NumPy."""

import gc
import weakref

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import basic_indices

import sporeling as ms
from sporeling import Parameter, Tensor, ops

SHAPE = (3, 4, 5)
DATA = np.arange(60.0).reshape(SHAPE)
ROWS, COLUMNS = np.array([2, -3]), np.array([[1], [3], [0]])
KEYS = np.s_[1], np.s_[::-2, None, 1:-1], np.s_[..., -1], np.s_[2:1], (), True, [0, 2], [], ROWS, DATA > 20
KEYS += np.s_[ROWS, COLUMNS], np.s_[:, COLUMNS, ROWS], np.s_[ROWS, :, COLUMNS], np.s_[1, :, ROWS], np.s_[:, 1, ROWS]
KEYS += np.s_[:, ROWS, ..., ROWS], np.s_[:, ROWS, None, ROWS], np.s_[..., DATA[0] > 6], np.s_[[True, False, True], 1:]
KEYS += np.s_[np.array(1), ::2, np.array(-1)], np.s_[np.int32(1), False], np.s_[DATA[:, :, 0] > 12, 2]

modes = pytest.mark.parametrize("wrap", [lambda f: f, ms.jit(fullgraph=True)], ids=["pynative", "graph"])


def same(got, want):
    np.testing.assert_array_equal(got.asnumpy(), want, strict=True)


def with_tensors(key):
    return tuple(map(with_tensors, key)) if type(key) is tuple else Tensor(key) if type(key) is np.ndarray else key


def check_read_and_write(wrap, key):
    def write(x, key, value):
        x[key] = value
        return x[key]

    expected, x = DATA.copy(), Tensor(DATA)
    same(wrap(lambda x, key: x[key])(x, with_tensors(key)), np.asarray(DATA[key]))
    for value in (np.asarray(-DATA[key]), np.array(7.0)):
        same(wrap(write)(x, with_tensors(key), Tensor(value)), np.asarray(write(expected, key, value)))
        same(x, expected)


@pytest.mark.parametrize("key", KEYS, ids=range(len(KEYS)))
def test_keys(key):
    check_read_and_write(lambda f: f, key)


@pytest.mark.parametrize("key", KEYS, ids=range(len(KEYS)))
def test_keys_in_compiled_code(key):
    ours, expected = with_tensors(key), DATA.copy()

    @ms.jit(fullgraph=True)
    def exchange(x):
        part = x[ours] * 1
        x[ours] = -part
        return part

    expected[key] *= -1
    same(exchange(x := Tensor(DATA)), np.asarray(DATA[key]))
    same(x, expected)


@settings(max_examples=60)
@given(basic_indices(SHAPE, allow_newaxis=True))
def test_any_basic_key(key):
    check_read_and_write(lambda f: f, key)


def test_offsets_that_keep_changing():
    """From their third value on, they are arguments of the recording."""
    for k in range(-4, 4):
        x, expected = Tensor(DATA), DATA.copy()
        same(x[1, k, k : k + 2], DATA[1, k, k : k + 2])
        x[ROWS, k] = expected[ROWS, k] = k
        same(x, expected)


@pytest.mark.parametrize("size", [1, 3, 7])
def test_slices_of_an_axis_of_unknown_size(size):
    def parts(x):
        return x[1:] - x[:-1], x[:2], x[-2:], x[::-2], x[2::3], x[-1], x[: x.shape[0] // 2]

    data = np.arange(size, dtype=np.float32) ** 2
    compiled = ms.jit(parts, input_signature=Tensor(shape=[None], dtype=ms.float32), fullgraph=True)
    for got, want in zip(compiled(Tensor(data)), parts(data), strict=True):
        same(got, np.asarray(want))


@modes
def test_a_bound_that_is_a_tensor(wrap):
    assert wrap(lambda x, n: x[n:-1].sum())(ops.arange(6), Tensor(-4)) == 2 + 3 + 4


@modes
@pytest.mark.parametrize(
    ("key", "message"),
    [
        (3, "index 3 is out of range"),
        ((0, -5), "index -5 is out of range"),
        ([0, 3], "index 3 is out of range"),
        ((0, 0, 0, 0), "too many"),
        ((..., ...), "one ellipsis"),
        (1.0, "must be an integer"),
        ([True, False], "mask of shape"),
        (([0, 1], [0, 1, 2]), "broadcast"),
    ],
)
def test_a_bad_key_raises(wrap, key, message):
    with pytest.raises(IndexError, match=message):
        wrap(lambda x: x[key])(Tensor(DATA))


VIEWS = [
    lambda x: x[..., 1:],
    lambda x: x[::-1],
    lambda x: x[None],
    lambda x: x[-1:, ...],
    lambda x: x.T,
    lambda x: x.reshape(-1),  # a copy, if strides cannot express it
    lambda x: x.swapaxes(0, -1)[::2],
    lambda x: x.copy(),
]
STEPS = st.lists(
    st.tuples(st.sampled_from(["view", "view", "write", "drop"]), st.integers(0, 99), st.sampled_from(VIEWS)),
    max_size=12,
)


@settings(max_examples=150)
@given(STEPS)
def test_a_write_shows_wherever_it_does_in_numpy(steps):
    pairs = [(Tensor(DATA), DATA.copy())]
    for action, number, take in steps:
        ours, theirs = pairs[number % len(pairs)]
        if action == "view":
            pairs.append((take(ours), take(theirs)))
        elif action == "write":
            ours.add_(number)
            theirs += number
        elif len(pairs) > 1:
            del pairs[number % len(pairs)]
    for ours, theirs in pairs:
        same(ours, theirs)


@modes
def test_writes_reach_the_callers_tensors_and_their_views(wrap):
    def update(x):
        first, second = x.split(1)
        first.mul_(10)
        x.diagonal().add_(1)
        x.T.contiguous().zero_()
        second += 100  # rebinds the name
        return first.sum()

    x = Tensor([[1.0, 2], [3, 4]])
    column = x[:, 0]
    assert wrap(update)(x) == 31
    assert (x.tolist(), column.tolist()) == ([[11, 20], [3, 5]], [11, 3])


@modes
def test_gradients_flow_through_writes_to_views(wrap):
    def function(x):
        y = x * 1
        y[1:].mul_(x[:-1])
        y[0] = 5
        return y.sum()

    assert wrap(ms.grad(function))(Tensor([2.0, 3, 4])).tolist() == [3, 6, 3]


@modes
def test_views_that_numpy_cannot_write_through(wrap):
    def update(x, k):
        total, element, diagonal = x.reshape(-1), x[1, 1], x.T.diagonal()
        diagonal.add_(10)
        x[k].mul_(2)
        element.add_(1)
        return total * 1, diagonal * 1

    total, diagonal = wrap(update)(Tensor([[1, 2], [3, 4]]), Tensor(0))
    assert (total.tolist(), diagonal.tolist()) == ([22, 4, 3, 15], [22, 15])


def test_a_write_leaves_the_views_beside_it_alone():
    base = ops.zeros((4, 2))
    rows = list(base)
    arrays = [row.asnumpy() for row in rows]
    arrays[0][0] = 1  # the base does not see this, so it would be lost if the row were made anew
    rows[1].add_(5)
    assert np.array(arrays).tolist() == [[1, 0], [5, 5], [0, 0], [0, 0]]
    assert rows[0].is_contiguous() and not ops.zeros((4, 2)).T.is_contiguous()


def test_a_view_follows_a_parameter():
    weight = Parameter(ops.zeros((2, 2)))
    row, alias = weight[0], weight
    weight += 1
    weight.data.mul_(3)
    assert (row.tolist(), alias.tolist()) == ([3, 3], [[3, 3], [3, 3]])


def test_a_view_does_not_keep_its_base_alive():
    gc.disable()
    try:
        base = ops.arange(6) * 2
        row, watcher = base.reshape(2, 3)[1], weakref.ref(base)
        del base
        assert watcher() is None
    finally:
        gc.enable()
    assert row.tolist() == [6, 8, 10]
