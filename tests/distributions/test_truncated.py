"""Truncation, in the bulk, in far tails and in narrow windows."""

import jax
import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from jaxstat.model import distributions as d

mp.mp.dps = 60
inf = np.inf


def test_normal_windows_against_mpmath():
    low, high = np.array([(-1, 2), (30, inf), (-inf, -50), (100, 100.01), (0, 1e-9), (1, 1.0001)]).T
    ours = d.TruncatedNormal(0, 1, low, high)
    x = np.asarray(ours.icdf(0.3))

    def exact(a, x, b):
        def mass(a, b):
            return mp.ncdf(-a) - mp.ncdf(-b) if a > 0 else mp.ncdf(b) - mp.ncdf(a)

        total = mass(a, b)
        mean = (mp.npdf(a) - mp.npdf(b)) / total
        ends = [0 if mp.isinf(end) else end * mp.npdf(end) for end in (a, b)]
        sd = mp.sqrt(1 + (ends[0] - ends[1]) / total - mean**2)
        return mp.log(mp.npdf(x) / total), mass(a, x) / total, mean, sd

    rows = [exact(*map(mp.mpf, row)) for row in zip(low, x, high, strict=True)]
    log_prob, cdf, mean, sd = np.array(rows, dtype=float).T
    assert_allclose(cdf, 0.3, rtol=1e-10)
    assert_allclose(ours.cdf(x), cdf, rtol=1e-10)
    assert_allclose(ours.log_prob(x), log_prob, rtol=1e-10)
    assert_allclose(ours.mean, mean, rtol=1e-10)
    assert_allclose(ours.sd, sd, rtol=1e-10)
    assert_allclose(ours.mode, np.clip(0, low, high))


def test_gamma_beyond_underflow():
    ours = d.Gamma(2, rate=1).truncate(1000, inf)
    assert_allclose(ours.log_prob([999, 1002]), [-inf, np.log(1002 / 1001) - 2], rtol=1e-10)
    assert_allclose(ours.isf(1003 / 1001 * np.exp(-2)), 1002, rtol=1e-12)


def test_draws_in_a_far_tail():
    draws = d.Normal(0, 1).truncate(30, inf).sample(jax.random.key(2), 4000)
    assert stats.kstest(draws, stats.truncnorm(30, inf).cdf).pvalue > 1e-6


def test_heavy_tails_keep_infinite_moments():
    ours = d.Cauchy(0, 1).truncate(0, [inf, 1e6])
    assert_allclose(ours.mean, [inf, np.log1p(1e12) / 2 / np.arctan(1e6)], rtol=1e-10)


def test_gradients_with_an_infinite_end_among_finite_ones():
    def total(loc, logpdf):
        return logpdf(loc, np.array([0, -inf]), np.array([inf, 2])).sum()

    def ours(loc, low, high):
        return d.TruncatedNormal(loc, 1, low, high).log_prob(1.0)

    def theirs(loc, low, high):
        return stats.truncnorm.logpdf(1.0, low - loc, high - loc, loc)

    expected = (total(1e-5, theirs) - total(-1e-5, theirs)) / 2e-5
    assert_allclose(jax.jit(jax.grad(lambda loc: total(loc, ours)))(0.0), expected, rtol=1e-8)


@pytest.mark.parametrize(
    ("base", "reference", "low", "high"),
    [
        (d.Normal(0, 1), stats.norm(), 30, inf),
        (d.Normal(0, 1), stats.norm(), -1e6, 1e6),
        (d.HalfNormal(1), stats.halfnorm(), 1, 100),
        (d.LogNormal(0, 1), stats.lognorm(1), 1e4, inf),
        (d.Exponential(2), stats.expon(0, 0.5), 100, 1e9),
        (d.Gamma(3, rate=1), stats.gamma(3), 0, 1e-3),
        (d.Beta(2, 300), stats.beta(2, 300), 0.5, 1),
        (d.StudentT(3), stats.t(3), 1e3, inf),
        (d.Cauchy(0, 1), stats.cauchy(), 0, inf),
        (d.HalfCauchy(1), stats.halfcauchy(), 50, inf),
    ],
)
def test_landmarks_follow_the_window(base, reference, low, high):
    points = np.array(base.truncate(low, high).landmarks)
    assert (np.diff([low, *points, high]) > 0).all()
    tails = reference.sf([low, high])
    exact = reference.isf(tails[0] + np.array([0.16, 0.84]) * (tails[1] - tails[0]))
    assert 1 / 3 < np.ptp(points) / np.ptp(exact) < 3


def test_windows_intersect():
    assert repr(d.Uniform(0, 5, periodic=True).truncate(1, 9)) == "Uniform(low=1, high=5)"
    assert d.Exponential(1).truncate(-1, 5).truncate(2, 9).support == (2, 5)
    assert d.Normal(0, 1, size=3).truncate(0, 1).shape == (3,)
    with pytest.raises(ValueError, match="overlaps the support, 0 to inf"):
        d.Exponential(1).truncate(-2, -1)
