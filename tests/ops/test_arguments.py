"""Result dtypes, refusals, and the operator classes."""

import copy
import inspect
import pickle

import numpy as np
import pytest

import sporeling as ms
from sporeling import Parameter, Tensor, mint, ops
from sporeling import numpy as mnp


def of(dtype, shape=(2, 3)):
    return ops.ones(shape, dtype)


# The expected dtypes are those of MindSpore 2.10.
@pytest.mark.parametrize(
    ("call", "dtype"),
    [
        (lambda: of(ms.uint8) + of(ms.int8), ms.int16),
        (lambda: of(ms.int64) + of(ms.float16), ms.float16),
        (lambda: of(ms.float32) + Tensor(1.0, ms.float64), ms.float64),
        (lambda: of(ms.float64) + of(ms.complex64), ms.complex128),
        (lambda: of(ms.bool_) + of(ms.bool_), ms.bool_),
        (lambda: of(ms.bool_) + 1, ms.int64),
        (lambda: of(ms.uint8) + 1, ms.uint8),
        (lambda: of(ms.int32) * 1.5, ms.float32),
        (lambda: of(ms.float16) * np.float64(2), ms.float16),
        (lambda: of(ms.int64) / of(ms.int64), ms.float32),
        (lambda: ops.RealDiv()(of(ms.int32), of(ms.int32)), ms.int32),
        (lambda: of(ms.int32).sum(), ms.int64),
        (lambda: ops.ReduceSum()(of(ms.int32)), ms.int32),
        (lambda: of(ms.int32).mean(), ms.int32),
        (lambda: of(ms.int8).cumsum(0), ms.int32),
        (lambda: of(ms.int32).sqrt(), ms.float32),
        (lambda: of(ms.float32).argmax(), ms.int64),
        (lambda: of(ms.float32).argmin(), ms.int32),
        (lambda: ops.topk(of(ms.float32), 1)[1], ms.int32),
        (lambda: mint.topk(of(ms.float32), 1)[1], ms.int64),
        (lambda: ops.clip_by_value(of(ms.int32), Tensor(0.5), Tensor(2.5)), ms.int32),
        (lambda: of(ms.int32).astype(float), ms.float64),
        (lambda: mnp.zeros(2, int), ms.int32),
        (lambda: ~of(ms.int32), ms.bool_),
        (lambda: ops.arange(3), ms.int64),
        (lambda: mnp.arange(3), ms.int32),
        (lambda: ops.add(1.0, 2), ms.float32),
    ],
)
def test_result_dtype(call, dtype):
    assert call().dtype is dtype


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: x + ops.ones(2), ValueError, r"\(2, 3\) and \(2,\)"),
        (lambda x: x + "one", TypeError, "Tensor or a number"),
        (lambda x: ops.floor([1.5]), TypeError, "'floor', 'input' must be a Tensor, but got list"),
        (lambda x: ops.assign([1.5], x), TypeError, "must be a Tensor"),
        (lambda x: x @ x, ValueError, "inner dimensions"),
        (lambda x: x.reshape(4, -1), ValueError, r"elements of shape \(2, 3\)"),
        (lambda x: x.sum(2), ValueError, r"axis must be in \[-2, 2\)"),
        (lambda x: x.sum((0, -2)), ValueError, "repeated"),
        (lambda x: x.sum(axis=0, dim=0), TypeError, "once"),
        (lambda x: ops.split(x, [1, 1], 1), ValueError, "add up to 3"),
        (lambda x: ops.Split(1, 2)(x), ValueError, "equal parts"),
        (lambda x: ops.concat([x, x.T]), ValueError, "differ only along axis 0"),
        (lambda x: ops.zeros((2, -1)), ValueError, "negative"),
        (lambda x: ops.div(x, 2, rounding_mode="up"), ValueError, "rounding_mode"),
        (lambda x: ops.einsum("ij,jk", x), ValueError, "2 operands"),
        (lambda x: ops.einsum("ii", x), ValueError, "must be equal"),
        (lambda x: ops.topk(x, 4), ValueError, r"\[0, 3\]"),
        (lambda x: ops.gather(x, Tensor([2]), 0), IndexError, "index 2"),
        (lambda x: x.scatter(1, Tensor([[3]]), 0.0), IndexError, "index 3"),
        (lambda x: ops.unsorted_segment_sum(x, Tensor([0, 2]), 2), IndexError, "index 2"),
        (lambda x: ops.multinomial(x / 0, 1), ValueError, "must be finite"),
        (lambda x: x.int().mul_(0.5), TypeError, "cannot hold"),
        (lambda x: ops.inverse(x[:, :2]), ValueError, "Singular"),
        (lambda x: ops.cholesky(-x[:, :2]), ValueError, "positive definite"),
    ],
)
@pytest.mark.parametrize("wrap", [lambda f: f, ms.jit], ids=["pynative", "graph"])
def test_refusal_leaves_the_program_working(wrap, call, error, message):
    x = of(ms.float32)
    with pytest.raises(error, match=message):
        wrap(call)(x)
    assert float(x.sum()) == 6


def test_sizes_and_axes_may_be_tensors():
    x, two = of(ms.float32), Tensor(2)
    assert ops.zeros((two, 3)).shape == ops.ones(np.array([2, 3])).shape == (2, 3)
    assert ops.Tile()(x, ops.TensorShape()(x)).shape == (4, 9)
    assert ops.topk(x, two)[0].shape == ops.one_hot(Tensor([0, 1]), two).shape == (2, 2)
    assert x.sum(Tensor(1)).tolist() == [3, 3]


def test_a_number_that_keeps_changing_gives_the_same_results():
    """From its third value on, it reaches the operator as a tensor."""
    for n in range(1, 7):
        x = Tensor(np.uint8([1, 200]))
        assert (x * n).tolist() == [n, 200 * n % 256]
        assert (x > 100 * n).tolist() == [False, n < 2]
        assert ops.arange(n, n + 2).tolist() == [n, n + 1]
        assert ops.full(1, n / 2).dtype is ms.float32
        assert ops.pad(x, (1, 0), value=n).tolist() == [n, 1, 200]
        assert ops.add(x, x, alpha=n).tolist() == [1 + n, 200 * (1 + n) % 256]


def test_updates_of_a_parameter(mode):
    class Counter(ms.nn.Cell):
        def __init__(self):
            super().__init__()
            self.table = Parameter(ops.zeros((3, 2)))

        def construct(self, rows):
            ops.assign_add(self.table, 1)
            self.table *= 2
            ops.ScatterAdd()(self.table, rows, ops.ones((2, 2)))
            self.table[1, 0] = -1
            return self.table.sum()

    counter = Counter()
    assert float(counter(Tensor([2, 2]))) == 13
    assert counter.table.tolist() == [[2, 2], [-1, 2], [4, 4]]


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda op: pickle.loads(pickle.dumps(op))])
def test_operator_classes_keep_their_options(duplicate):
    x, join = of(ms.float32), duplicate(ops.Concat(1).shard(((1, 1),)))
    assert (join.name, join.axis, join((x, x)).shape) == ("Concat", 1, (2, 6))
    assert join.add_prim_attr("axis", 0)((x, x)).shape == (4, 3)
    assert duplicate(ops.Add())(x, 1).sum() == 12
    assert list(inspect.signature(ops.ReduceSum).parameters) == ["keep_dims", "skip_mode"]


def test_a_primitive_of_ones_own():
    class Scale(ops.Primitive):
        @ops.prim_attr_register
        def __init__(self, factor, offset=1):
            pass

        def __call__(self, x):
            return x * self.factor + self.offset

    assert Scale(3)(Tensor(2)) == 7
    with pytest.raises(NotImplementedError, match="Mystery"):
        ops.Primitive("Mystery")(Tensor(2))
