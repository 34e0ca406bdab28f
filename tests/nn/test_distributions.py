import numpy as np
import pytest
from scipy import stats

import sporeling as ms
from sporeling.nn.probability import bijector
from sporeling.nn.probability import distribution as d

CASES = [
    (d.Normal(1.0, 2.0), stats.norm(1, 2), (0.0, 1.5), stats.norm(0, 1.5)),
    (d.Uniform(-1.0, 3.0), stats.uniform(-1, 4), (-2.0, 4.0), stats.uniform(-2, 6)),
    (d.Exponential(2.0), stats.expon(scale=0.5), (0.5,), stats.expon(scale=2)),
    (d.Bernoulli(0.3), stats.bernoulli(0.3), (0.6,), stats.bernoulli(0.6)),
    (d.Categorical([0.25, 0.5, 0.25]), stats.binom(2, 0.5), ([0.81, 0.18, 0.01],), stats.binom(2, 0.1)),
]


def log_density(oracle):
    return getattr(oracle, "logpdf", None) or oracle.logpmf


@pytest.mark.parametrize(("ours", "oracle", "other_arguments", "other"), CASES)
def test_against_scipy(ours, oracle, other_arguments, other):
    ms.set_seed(0)
    x, cross_entropy = np.array([0.0, 1.0]), -oracle.expect(log_density(other))
    np.testing.assert_allclose(ours.log_prob(x).asnumpy(), log_density(oracle)(x), 1e-5)
    np.testing.assert_allclose(ours.cdf(x).asnumpy(), oracle.cdf(x), 1e-5)
    found = [ours.mean(), ours.sd(), ours.entropy(), ours.cross_entropy(ours.get_dist_type(), *other_arguments)]
    assert [x.item() for x in found] == pytest.approx(
        [oracle.mean(), oracle.std(), oracle.entropy(), cross_entropy], 1e-4
    )
    samples = ours.sample((10_000,)).asnumpy()
    assert (samples.mean(), samples.std()) == pytest.approx((oracle.mean(), oracle.std()), abs=0.06)


def test_arguments_of_a_call_and_a_transform():
    log_normal = d.TransformedDistribution(bijector.Exp(), d.Normal(sd=0.5))
    assert log_normal.prob(2.0, 0.0).item() == pytest.approx(stats.lognorm(0.5).pdf(2), 1e-5)
    with pytest.raises(ValueError, match="'mean' must be given"):
        log_normal.sample()
