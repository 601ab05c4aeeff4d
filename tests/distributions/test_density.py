"""The user's own densities, and the quadrature that normalises them."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from jaxstat.model.distributions import Density

inf = np.inf
LOG_ROOT = np.log(2 * np.pi) / 2


def peak(centre, sd):
    return lambda x: -0.5 * ((x - centre) / sd) ** 2 - np.log(sd) - LOG_ROOT


@pytest.mark.parametrize(
    ("function", "low", "high", "integral"),
    [
        (peak(4e-11, 1e-13), -inf, inf, 1),
        (peak(12345.678, 1e-2), 0, inf, 1),
        (lambda x: jnp.logaddexp(0, peak(0.61234, 1e-5)(x)), 0, 1, 2),
        (lambda x: jnp.logaddexp(peak(-3e5, 1)(x), peak(7, 1e-3)(x)), -inf, inf, 2),
        (lambda x: -0.5 * jnp.log(x), 0, 1, 2),
        (lambda x: -1.5 * jnp.log(x), 1, inf, 2),
        (lambda x: jnp.log(x**3 / (jnp.exp(x) - 1)), 0, inf, np.pi**4 / 15),
        (lambda x: jnp.where(abs(x - 0.3) < 0.01, 0, -inf), -5, 5, 0.02),
        (lambda x: 0, 1e9, 1e9 + 1, 1),
    ],
)
def test_normalisation(function, low, high, integral):
    density = Density(function, low, high)
    assert (np.diff([low, *density.landmarks, high]) > 0).all()
    ratio = jax.jit(lambda x: jnp.exp(function(x) - density.log_prob(x)))(density.landmarks[0])
    assert_allclose(ratio, integral, rtol=1e-10)


def test_behaves_like_the_family_it_spells_out():
    ours, theirs = Density(lambda x: 2 * jnp.log(x) - x - 5000, 0, inf), stats.gamma(3)
    x = np.array([-1, 1e-9, 0.3, 1, 2.7, 300])
    assert_allclose(ours.log_prob(x), theirs.logpdf(x), rtol=1e-10)
    assert_allclose(ours.cdf(x), theirs.cdf(x), rtol=1e-10)
    sf, slope = jax.jit(lambda x: jax.jvp(ours.sf, (x,), (jnp.ones_like(x),)))(x)
    assert_allclose([sf, -slope], [theirs.sf(x), theirs.pdf(x)], rtol=1e-10)
    p = np.array([1e-20, 0.2, theirs.cdf(1), 0.999])
    quantile, slope = jax.jit(lambda p: jax.jvp(ours.icdf, (p,), (jnp.ones_like(p),)))(p)
    assert_allclose([quantile, 1 / slope], [theirs.ppf(p), theirs.pdf(quantile)], rtol=1e-10)
    assert_allclose([ours.mean, ours.sd, ours.mode], [3, np.sqrt(3), 2], rtol=1e-10)


def test_far_truncation():
    ours = Density(peak(0, 1), -inf, inf).truncate(100, inf)
    assert_allclose(ours.log_prob(100.01), stats.truncnorm(100, inf).logpdf(100.01), rtol=1e-10)


@pytest.mark.parametrize(
    ("function", "low", "high", "message"),
    [
        (lambda x: 0.0, 0, inf, "improper"),
        (lambda x: -jnp.log(x), 0, 1, "improper"),
        (lambda x: -jnp.log(x), 1, inf, "improper"),
        (lambda x: -jnp.log(abs(x - 0.3)), 0, 1, "improper|is inf"),
        (jnp.log, -1, 1, "nan at x = -"),
        (lambda x: jnp.log(x) - x, -inf, inf, "nan at x = -"),
        (lambda x: -inf, 0, 1, "-inf at every point"),
        (lambda x: jnp.array([x, x]), 0, 1, "returns shape"),
    ],
)
def test_refusals(function, low, high, message):
    with pytest.raises(ValueError, match=message):
        Density(function, low, high)


def test_is_a_snapshot_of_the_function():
    centre = np.array([0.0])

    def function(x):
        return -0.5 * ((x - centre) ** 2).sum()

    first, again = Density(function, -50, 50), Density(function, -50, 50)
    centre[0] = 3
    second = Density(function, -50, 50)
    assert jax.tree.structure(first) == jax.tree.structure(again) != jax.tree.structure(second)
    assert_allclose([first.log_prob(0), second.log_prob(3)], -LOG_ROOT)


def test_under_a_trace():
    def log_prob(rate):
        fixed = Density(lambda x: -x, 0, inf).log_prob(1.0)
        closing = Density(lambda x: -rate * x, 0, inf).log_prob(1.0)
        return jnp.array([fixed, closing, Density(lambda x: 0.0, 0, rate).log_prob(1.0)])

    value, slope = jax.jit(lambda rate: jax.jvp(log_prob, (rate,), (1.0,)))(2.0)
    assert_allclose(value, [-1, np.log(2) - 2, -np.log(2)], rtol=1e-10)
    assert_allclose(slope, [0, -0.5, -0.5], rtol=1e-10)
    assert np.isnan(jax.jit(lambda c: Density(peak(c, 1e-6), 0, 1).log_prob(c))(0.4))
