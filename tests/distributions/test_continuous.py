"""Every continuous family against scipy, and against mpmath where scipy is inexact."""

import jax
import jax.numpy as jnp
import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from jaxstat.model import distributions as d

mp.mp.dps = 50
P = np.array([1e-30, 1e-12, 1e-3, 0.16, 0.3, 0.5, 0.84])[:, None]


def array(*values):
    return np.array(values, dtype=float)


A, B, DF = array(0.3, 1, 2.5, 40, 900), array(0.5, 1, 300, 7, 800), array(0.5, 1, 2.5, 30, 2000)
FAMILIES = {
    "uniform": (d.Uniform(0, [3, 4e-11]), stats.uniform(0, [3, 4e-11])),
    "log-uniform": (d.LogUniform(1e-12, [1e-9, 5]), stats.loguniform(1e-12, [1e-9, 5])),
    "normal": (d.Normal([1, 4e-11], [2, 1e-12]), stats.norm([1, 4e-11], [2, 1e-12])),
    "half-normal": (d.HalfNormal([2]), stats.halfnorm(0, [2])),
    "log-normal": (d.LogNormal(1, [0.1, 2]), stats.lognorm([0.1, 2], 0, np.e)),
    "exponential": (d.Exponential([4]), stats.expon(0, [0.25])),
    "gamma": (d.Gamma(A, scale=3), stats.gamma(A, 0, 3)),
    "beta": (d.Beta(A, B), stats.beta(A, B)),
    "student": (d.StudentT(DF, 1, 2), stats.t(DF, 1, 2)),
    "cauchy": (d.Cauchy(1, [2]), stats.cauchy(1, [2])),
    "half-cauchy": (d.HalfCauchy([2]), stats.halfcauchy(0, [2])),
}
each_family = pytest.mark.parametrize(("ours", "theirs"), FAMILIES.values(), ids=FAMILIES)


@each_family
def test_agrees_with_scipy(ours, theirs):
    p = P[2:] if isinstance(ours, d.HalfNormal | d.LogUniform) else P  # scipy cancels below that.
    x = theirs.ppf(p)
    assert_allclose(ours.icdf(p), x, rtol=1e-10)
    assert_allclose(ours.log_prob(x), theirs.logpdf(x), rtol=1e-10, atol=1e-12)
    assert_allclose(ours.cdf(x), theirs.cdf(x), rtol=1e-10)
    exists = np.isfinite(theirs.mean())
    assert_allclose(ours.mean[exists], theirs.mean()[exists], rtol=1e-10)
    assert not np.isfinite(ours.mean[~exists]).any()
    assert_allclose(ours.sd, theirs.std(), rtol=1e-10)


@each_family
def test_draws_follow_the_distribution(ours, theirs):
    draws = np.asarray(ours.sample(jax.random.key(1), 4000))
    assert draws.shape == (4000, *ours.shape)
    assert stats.kstest(theirs.cdf(draws), "uniform").pvalue.min() > 1e-6


@each_family
def test_landmarks_are_rough_quantiles(ours, theirs):
    lower, middle, upper = ours.landmarks
    assert_allclose(theirs.cdf([lower, middle, upper]).T - [0.16, 0.5, 0.84], 0, atol=0.08)


@each_family
def test_edges_of_the_support(ours, theirs):
    low, high = (np.broadcast_to(end, ours.shape) for end in ours.support)
    assert_allclose([low, high], np.broadcast_arrays(*theirs.support()))
    x = np.array([low - 1, high + 1, low, high, np.full(ours.shape, np.nan)])

    @jax.jit
    def evaluate(ours, x):
        return ours.log_prob(x), jax.grad(lambda ours: ours.log_prob(x[:2]).sum())(ours)

    value, gradient = jax.device_get(evaluate(ours, x))
    assert (value[:2] == -np.inf).all()
    assert np.isnan(value[4]).all()
    finite = np.isfinite(x[2:4])
    assert_allclose(
        value[2:4][finite], theirs.logpdf(np.where(finite, x[2:4], 1))[finite], atol=1e-12
    )
    assert not np.isfinite(low).any() or all(
        np.isfinite(g).all() for g in jax.tree.leaves(gradient)
    )


@pytest.mark.parametrize("name", ["normal", "half-normal", "gamma", "half-cauchy"])
def test_normal_scores_keep_both_tails(name):
    ours, theirs = FAMILIES[name]
    z = array(-9, -1, 0, 0.5, 9)[:, None]
    x, slope = jax.jit(lambda z: jax.jvp(ours.from_normal, (z,), (jnp.ones_like(z),)))(z)
    assert_allclose(theirs.cdf(x[:3]) / stats.norm.cdf(z[:3]), 1, rtol=1e-10)
    assert_allclose(theirs.sf(x[3:]) / stats.norm.sf(z[3:]), 1, rtol=1e-10)
    assert_allclose(slope, stats.norm.pdf(z) / theirs.pdf(x), rtol=1e-10)


def test_icdf_at_the_ends():
    p = array(0, 1, -0.1, 1.1, np.nan)
    assert_allclose(d.Exponential(2).icdf(p), [0, np.inf, np.nan, np.nan, np.nan])
    assert_allclose(d.Exponential(2).isf(p), [np.inf, 0, np.nan, np.nan, np.nan])


def test_icdf_has_a_gradient_in_the_parameters():
    gradient = jax.jit(jax.grad(lambda ab: d.Beta(*ab).icdf(0.3)))(array(2, 5))
    steps = 1e-5 * np.eye(2)
    above, below = (stats.beta.ppf(0.3, *(array(2, 5) + sign * steps).T) for sign in (1, -1))
    assert_allclose(gradient, (above - below) / 2e-5, rtol=1e-8)


def test_extreme_gamma_parameters():
    a, x = array(1e-3, 1e-3, 0.01, 3, 1e6, 1e6), array(1e-200, 0.9, 1.1, 600, 0.995e6, 1.03e6)
    gamma = d.Gamma(a, rate=1)
    pairs = [(mp.mpf(a), mp.mpf(x)) for a, x in zip(a, x, strict=True)]
    log_prob = [float((a - 1) * mp.log(x) - x - mp.loggamma(a)) for a, x in pairs]
    sf = [float(mp.gammainc(a, x, regularized=True)) for a, x in pairs]
    assert_allclose(gamma.log_prob(x), log_prob, rtol=1e-12)
    assert_allclose(gamma.sf(x), sf, rtol=1e-10)


def test_student_tends_to_normal_and_never_overflows():
    log_prob = d.StudentT([1e15, 1]).log_prob([2, 1e200])
    assert_allclose(log_prob, [stats.norm.logpdf(2), -np.log(np.pi) - 400 * np.log(10)], rtol=1e-12)


def test_log_uniform_over_very_wide_and_very_narrow_ranges():
    low, high = array(1e-200, 1), array(1e200, 1 + 2**-30)
    expected = -np.log([400 * np.log(10), np.log1p(2**-30)])
    assert_allclose(d.LogUniform(low, high).log_prob(1), expected, rtol=1e-12)


def test_modes():
    assert_allclose(d.Gamma([0.5, 3], rate=4).mode, [0, 0.5])
    assert_allclose(d.Beta([2, 1, 3, 1], [4, 3, 0.5, 1]).mode, [0.25, 0, 1, 0.5])
    assert_allclose(d.LogNormal(1, 2).mode, np.exp(-3))
