"""Making, printing, copying and exchanging tensors."""

import copy
import pickle

import numpy as np
import pytest

import sporeling as ms
from sporeling import Tensor, ops
from sporeling.common.initializer import One


@pytest.mark.parametrize(
    ("data", "dtype"),
    [
        (1.5, ms.float32),
        (2**60 + 1, ms.int64),
        (True, ms.bool_),
        ([1, 2.5], ms.float32),
        ([np.ones(2)], ms.float32),
        ([], ms.float32),
        (np.float64(2), ms.float64),
        (np.ones(2, ">i2"), ms.int16),
        (np.arange(6).reshape(2, 3).T, ms.int64),
        (np.array(["a", "bc"]), ms.string),
    ],
)
def test_data_decides_the_dtype(data, dtype):
    x = Tensor(data)
    assert (x.dtype, x.tolist()) == (dtype, np.asarray(data).tolist())


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ({}, TypeError),
        ({"input_data": "a"}, TypeError),
        ({"input_data": [[1], [1, 2]]}, TypeError),
        ({"input_data": 1, "dtype": np.float32}, TypeError),
        ({"input_data": [1], "shape": (1,)}, ValueError),
        ({"dtype": ms.float32, "shape": (None,), "init": One()}, ValueError),
    ],
)
def test_bad_arguments_are_refused(arguments, error):
    with pytest.raises(error, match="Tensor"):
        Tensor(**arguments)


def test_a_list_of_tensors_stays_differentiable():
    assert ms.grad(lambda x: Tensor([[x * 2, 1], [x, x]]).sum())(Tensor(1.0)) == 4


def test_an_initializer_fills_a_shape():
    assert Tensor(shape=(2,), dtype=ms.int32, init=One()).init_data().tolist() == [1, 1]


def test_a_description_has_no_value():
    x = copy.deepcopy(Tensor(shape=[None, 2], dtype=ms.float32))
    assert (x.shape, repr(x)) == ((-1, 2), "Tensor(shape=[-1, 2], dtype=Float32)")
    assert Tensor(shape=None, dtype=ms.float32).shape == (-2,)
    with pytest.raises(RuntimeError, match="no value"):
        x.asnumpy()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (lambda: repr(Tensor(1.5)), "Tensor(shape=[], dtype=Float32, value= 1.5)"),
        (
            lambda: repr(Tensor([1.5, -2])),
            "Tensor(shape=[2], dtype=Float32, value= [ 1.50000000e+00, -2.00000000e+00])",
        ),
        (lambda: repr(Tensor([[1], [2]])), "Tensor(shape=[2, 1], dtype=Int64, value=\n[[1],\n [2]])"),
        (lambda: str(Tensor([1.5, 2])), "[1.5 2. ]"),
        (lambda: f"{Tensor(0.125):.2f} {Tensor([1, 2])}", "0.12 [1 2]"),
    ],
)
def test_printing(text, expected):
    assert text() == expected


def test_python_protocols():
    x = Tensor([[1, 2], [3, 4]])
    assert [row.tolist() for row in x] == [[1, 2], [3, 4]]
    assert (len(x), 3 in x, 5 in x, x == None, x != "text", "abc"[x[0, 0]]) == (2, True, False, False, True, "b")  # noqa: E711
    assert (np.ones(2, np.int64) + x).tolist() == (x + [1, 1]).tolist() == [[2, 3], [4, 5]]  # noqa: RUF005
    assert (np.mean(x), np.max(x), np.argmax(x), np.concatenate([x, x]).shape) == (2.5, 4, 3, (4, 2))
    with pytest.raises(ValueError, match="ambiguous"):
        bool(x)
    with pytest.raises(TypeError, match="0-d"):
        iter(x[0, 0])


@pytest.mark.parametrize(
    "duplicate", [Tensor, Tensor.copy, copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_a_copy_shares_nothing(duplicate):
    base = ops.arange(4).astype(ms.bfloat16)
    view = base[1:]
    twin = duplicate(view)
    twin[0], base[3] = 7, 9
    assert (twin.dtype, twin.tolist(), view.tolist()) == (ms.bfloat16, [7, 2, 3], [1, 2, 9])


@pytest.mark.parametrize("adopt", [Tensor.from_numpy, Tensor.from_dlpack])
def test_exchange_shares_memory(adopt):
    array = np.zeros(2, np.float32)
    x = adopt(array)
    before = x + 1
    array[0] = 5
    x[1] = 6
    assert (before.tolist(), x.tolist(), array.tolist()) == ([1, 1], [5, 6], [5, 6])
    assert np.shares_memory(np.from_dlpack(x), array)
    assert Tensor.from_dlpack(x.to_dlpack()).tolist() == [5, 6]
