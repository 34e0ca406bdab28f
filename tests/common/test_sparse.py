import numpy as np
import pytest
from scipy import sparse

import sporeling as ms
from sporeling import COOTensor, CSRTensor, Tensor, nn

# Out of order, with an empty first and last row, and with two entries at one place.
POINTS, VALUES = np.array([[2, 1], [1, 2], [2, 0], [1, 2]], np.int32), np.array([1, -2, 3, 5], np.float32)
ORACLE = sparse.coo_array((VALUES, POINTS.T), (4, 3))
A, DENSE = ORACLE.toarray(), np.arange(1, 13, dtype=np.float32).reshape(4, 3)


@pytest.mark.parametrize("convert", [lambda x: x, COOTensor.to_csr, lambda x: x.coalesce().to_csr().to_coo()])
@pytest.mark.parametrize(
    ("operation", "expected"),
    [
        (lambda x: x.to_dense(), A),
        (lambda x: (x * Tensor(DENSE)).to_dense(), A * DENSE),
        (lambda x: (x / Tensor(DENSE[0])).to_dense(), A / DENSE[0]),
        (lambda x: (x - x * 3).to_dense(), A * -2),
        (lambda x: x.mm(Tensor(DENSE.T)), A @ DENSE.T),
    ],
)
def test_against_dense(convert, operation, expected):
    found = operation(convert(COOTensor(Tensor(POINTS), Tensor(VALUES), (4, 3))))
    np.testing.assert_allclose(found.asnumpy(), expected, 1e-6, strict=True)


def test_rows_are_laid_out_as_scipy_does():
    found, expected = COOTensor(Tensor(POINTS), Tensor(VALUES), (4, 3)).coalesce().to_csr(), ORACLE.tocsr()
    assert [x.tolist() for x in found.to_tuple()[:3]] == [
        x.tolist() for x in (expected.indptr, expected.indices, expected.data)
    ]


def test_gradients_reach_the_values(mode):
    class Product(nn.Cell):
        def construct(self, values):
            return CSRTensor(Tensor([0, 1, 3]), Tensor([2, 0, 1]), values, (2, 3)).mv(Tensor([[1.0], [2.0], [4.0]]))

    assert Product()(Tensor([1.0, 1.0, 1.0])).tolist() == [[4], [3]]
    assert ms.grad(Product())(Tensor([1.0, 1.0, 1.0])).tolist() == [4, 1, 2]


def test_an_entry_outside_the_shape_is_refused():
    with pytest.raises(IndexError):
        COOTensor(Tensor(POINTS), Tensor(VALUES), (2, 3)).to_dense().asnumpy()
