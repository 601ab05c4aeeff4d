"""Poisson, Binomial and the W statistic."""

import itertools

import jax
import jax.numpy as jnp
import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from jaxstat.model.distributions import Binomial, Poisson, wstat

mp.mp.dps = 50


def log_poisson(n, rate):
    n, rate = mp.mpf(n), mp.mpf(rate)
    return (n * mp.log(rate) if n else 0) - rate - mp.loggamma(n + 1)


def test_poisson_against_mpmath_with_counts_traced_or_constant():
    n = np.array([0, 1e-305, 0.3, 1, 2.5, 15, 16, 300, 1e7, 1e12, 3.3e12])[:, None]
    rate = np.hstack([n + 0.7 * np.sqrt(n) + 1e-20, n / 1e9 + 1e-30, 1e5 * (n + 1)])
    exact = np.vectorize(lambda n, rate: float(log_poisson(n, rate)))(n, rate)
    assert_allclose(Poisson(rate).log_prob(n), exact, rtol=1e-10)
    assert_allclose(jax.jit(lambda rate: Poisson(rate).log_prob(n))(rate), exact, rtol=1e-10)


def test_empty_bin_with_zero_rate():
    def log_likelihood(s):
        return Poisson(s * np.array([0, 1])).log_prob([0, 3]).sum()

    assert_allclose(jax.jit(jax.value_and_grad(log_likelihood))(2.0), [-1.712318, 0.5], atol=1e-6)


def test_poisson_at_the_edges():
    n = np.array([0, 2, 0, -1, 2, np.nan, 0, np.nan])
    rate = np.array([0, 0, -1, 1, np.inf, 1, np.nan, -1])
    both = jax.jit(jax.vmap(jax.value_and_grad(lambda rate, n: Poisson(rate).log_prob(n))))
    value, slope = jax.device_get(both(rate, n))
    assert_allclose(value, [0] + 4 * [-np.inf] + 3 * [np.nan], atol=1e-15)
    assert_array_equal(slope[:5], [-1, 0, 0, 0, 0])


def test_asimov_counts_and_large_counts():
    n = np.array([2.5, 1e7, 1e7, 1e7, 1e7])
    value = np.asarray(Poisson(n + np.array([0, 0, 1, 2, 3]) * np.sqrt(n)).log_prob(n))
    assert_allclose(value[0], -1.410247, atol=1e-6)
    assert_allclose(-2 * (value[2:] - value[1]), [0.999789, 3.998314, 8.994312], atol=1e-6)


def test_binomial_against_mpmath():
    rows = [(3, 10, 0.2), (0, 1e12, 1e-12), (2.5, 7, 0.9), (3e11 + 4e5, 1e12, 0.3), (5, 5, 0.1)]
    exact = [
        float(mp.log(mp.binomial(n, k)) + k * mp.log(p) + (n - k) * mp.log1p(-p))
        for k, n, p in rows
    ]
    k, n, p = np.array(rows).T
    assert_allclose(Binomial(n, p).log_prob(k), exact, rtol=1e-10)


def test_binomial_at_the_edges():
    p, k = np.array([(0, 0), (1, 5), (0, 1), (1, 4), (0.5, 6), (1.1, 5)]).T
    both = jax.jit(jax.vmap(jax.value_and_grad(lambda p, k: Binomial(5, p).log_prob(k))))
    value, slope = jax.device_get(both(p, k))
    assert_allclose(value, [0, 0, -np.inf, -np.inf, -np.inf, np.nan], atol=1e-14)
    assert_allclose(slope[:2], [-5, 5])
    assert np.isfinite(slope).all()


RATE = np.array([0, 0.01, 3, 39.99, 40, 47.3, 1e4, 1e6, 1e8, 1e12])
TRIALS = np.array([0, 5, 5, 1, 79, 80, 400, 1e4, 1e12, 1e12])
CHANCE = np.array([0.5, 0, 1, 0.3, 0.5, 0.5, 0.87, 0.01, 3e-12, 0.3])
each_kind = pytest.mark.parametrize(
    ("ours", "theirs"),
    [(Poisson(RATE), stats.poisson(RATE)), (Binomial(TRIALS, CHANCE), stats.binom(TRIALS, CHANCE))],
    ids=["poisson", "binomial"],
)


@each_kind
def test_draws_have_the_right_tails(ours, theirs):
    draws = np.asarray(ours.sample(jax.random.key(3), 50_000))
    assert_array_equal(draws, draws.round())
    for z in np.arange(-3, 3.1, 0.5):
        k = np.floor(ours.mean + z * ours.sd)
        p = theirs.cdf(k)
        error = np.sqrt(p * (1 - p) / len(draws))
        assert (abs((draws <= k).mean(0) - p) <= 5 * error).all()


@each_kind
def test_cdf_and_its_inverse(ours, theirs):
    k = np.floor(ours.mean + np.array([[-4], [-1], [0], [2]]) * ours.sd)
    p = np.asarray(ours.cdf(k + 0.5))
    assert_allclose(p[:, :8], theirs.cdf(k)[:, :8], rtol=1e-10)
    inner = (p > 0) & (p < 1)
    assert_array_equal(np.asarray(ours.icdf(p))[inner], k[inner])


def test_an_invalid_rate_draws_nan():
    draw = jax.jit(lambda rate: Poisson(rate).sample(jax.random.key(0)))
    assert np.isnan(draw(np.array([-1, np.nan, np.inf]))).all()


def exact_wstat(n_on, n_off, alpha, signal):
    n_on, n_off, alpha, signal = map(mp.mpf, (n_on, n_off, alpha, signal))
    c = alpha * (n_on + n_off) - (1 + alpha) * signal
    b = (c + mp.sqrt(c**2 + 4 * alpha * (1 + alpha) * n_off * signal)) / (2 * alpha * (1 + alpha))
    pairs = (n_on, signal + alpha * b), (n_off, b)
    return 2 * sum(log_poisson(n, n) - log_poisson(n, rate) for n, rate in pairs)


def test_wstat_and_its_derivatives_against_mpmath():
    counts, signals = [0, 0.5, 5, 1e9], [-1e7, -2, 0, 1e-9, 0.3, 4, 1e7]
    rows = list(itertools.product(counts, counts, [0.2, 3], signals))
    slope = jax.grad(wstat, 3)

    @jax.jit
    @jax.vmap
    def evaluate(row):
        return jnp.array([wstat(*row), slope(*row), jax.grad(slope, 3)(*row)])

    h = mp.mpf("1e-14")
    with mp.workdps(90):
        w = np.array([[exact_wstat(*row[:3], row[3] + i * h) for i in range(3)] for row in rows]).T
        exact = [w[0], (w[1] - w[0]) / h, (w[2] - 2 * w[1] + w[0]) / h**2]
    assert_allclose(evaluate(np.array(rows)).T, np.array(exact, float), rtol=1e-10, atol=1e-12)


def test_wstat_with_no_off_counts():
    assert_allclose(wstat(5, 0, 0.2, [0, 5]), [17.91759, 0], atol=1e-5)
    kink = jax.jit(jax.value_and_grad(wstat, 3))(4.0, 0.0, 1.0, 2.0)
    assert_allclose(kink, [float(exact_wstat(4, 0, 1, 2)), -2])
