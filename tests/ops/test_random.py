"""Random tensors follow their distributions, and their seeds."""

import numpy as np
import pytest
from scipy import stats

import sporeling as ms
from sporeling import Tensor, mint, ops

N = 20_000


@pytest.fixture(autouse=True)
def seeded():
    ms.set_seed(0)


@pytest.mark.parametrize(
    ("draw", "law"),
    [
        (lambda: ops.rand(N), stats.uniform()),
        (lambda: ops.rand(N, dtype=ms.float64), stats.uniform()),
        (lambda: ops.uniform((N,), Tensor(-1.0), Tensor(3.0)), stats.uniform(-1, 4)),
        (lambda: ops.randn(N), stats.norm()),
        (lambda: ops.zeros(N).normal_(2, 3), stats.norm(2, 3)),
        (lambda: ops.zeros(N).exponential_(4), stats.expon(0, 0.25)),
        (lambda: ops.zeros(N).cauchy(), stats.cauchy()),
        (lambda: ops.standard_laplace((N,)), stats.laplace()),
        (lambda: ops.TruncatedNormal()((N,)), stats.truncnorm(-2, 2)),
        (lambda: ops.gamma((N,), Tensor(3.0), Tensor(2.0)), stats.gamma(3, 0, 2)),
    ],
)
def test_continuous_distribution(draw, law):
    assert stats.kstest(draw().asnumpy(), law.cdf).pvalue > 1e-3


@pytest.mark.parametrize(
    ("draw", "shares"),
    [
        (lambda: ops.randint(0, 3, (N,)), [1 / 3] * 3),
        (lambda: ops.bernoulli(ops.zeros(N, ms.int32), 0.2), [0.8, 0.2]),
        (lambda: ops.multinomial(Tensor([1.0, 3, 6]), N), [0.1, 0.3, 0.6]),
        (lambda: mint.multinomial(Tensor([[1.0, 3, 6]]).tile((N, 1)), 2)[:, 0], [0.1, 0.3, 0.6]),
    ],
)
def test_discrete_distribution(draw, shares):
    assert stats.chisquare(np.bincount(draw().asnumpy()), np.multiply(shares, N)).pvalue > 1e-3


def test_neighbours_and_successive_draws_are_independent():
    a, b = ops.rand(N).asnumpy(), ops.rand(N).asnumpy()
    for x, y in [(a, b), (a[1:], a[:-1]), (a[1:], b[:-1])]:
        assert abs(np.corrcoef(x, y)[0, 1]) < 0.03


def test_compiled_code_draws_what_eager_code_draws():
    def draw():
        return ops.rand(3) + ops.rand(3, seed=7)

    eager = [draw().tolist() for _ in range(2)]
    ms.set_seed(0)
    compiled = ms.jit(draw, fullgraph=True)
    assert [compiled().tolist() for _ in range(2)] == eager
    assert eager[0] != eager[1]


def test_a_generator_returns_to_its_state():
    generator = ms.Generator().manual_seed(5)
    state, first = generator.get_state(), mint.randperm(9, generator=generator).tolist()
    generator.set_state(state)
    assert mint.randperm(9, generator=generator).tolist() == first != sorted(first) == list(range(9))


def test_choice_with_mask_takes_only_true_elements():
    mask = np.eye(3, dtype=bool)
    index, is_real = ops.RandomChoiceWithMask(12)(Tensor(mask))
    assert sorted(index[is_real].tolist()) == np.argwhere(mask).tolist()
