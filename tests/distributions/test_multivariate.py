"""MultivariateNormal and Dirichlet."""

import jax
import numpy as np
from numpy.testing import assert_allclose
from scipy import stats

from jaxstat.model.distributions import Dirichlet, MultivariateNormal

MEAN, COV = np.array([1.0, -2.0]), np.array([[2.0, -0.9], [-0.9, 0.5]])


def test_normal_in_mixed_units_with_a_concrete_or_traced_covariance():
    x, units = np.random.default_rng(0).normal(size=(5, 2)), np.array([1e-11, 1e11])

    def log_prob(cov):
        return MultivariateNormal(MEAN * units, cov).log_prob(x * units)

    for function in (log_prob, jax.jit(log_prob)):
        value = function(COV * np.outer(units, units))
        assert_allclose(value, stats.multivariate_normal(MEAN, COV).logpdf(x), rtol=1e-10)
    assert np.isnan(jax.jit(log_prob)(-COV)).all()


def test_normal_draws():
    draws = np.asarray(MultivariateNormal(MEAN, COV, size=4).sample(jax.random.key(4), 2000))
    assert draws.shape == (2000, 4, 2)
    z = np.linalg.solve(np.linalg.cholesky(COV), (draws - MEAN).reshape(-1, 2).T)
    assert stats.kstest((z**2).sum(0), stats.chi2(2).cdf).pvalue > 1e-6


def test_dirichlet():
    ours, theirs = Dirichlet([1, 2.5, 40]), stats.dirichlet([1, 2.5, 40])
    x = np.array([[0.1, 0.2, 0.7], [0, 0.5, 0.5], [-0.1, 0.6, 0.5], [0.5, 0.5, 0.5]])
    assert_allclose(ours.log_prob(x), [*theirs.logpdf(x[:2].T), -np.inf, -np.inf], rtol=1e-10)
    assert_allclose([ours.mean, ours.sd**2], [theirs.mean(), theirs.var()], rtol=1e-10)
    assert_allclose(ours.mode, np.array([0, 1.5, 39]) / 40.5)
    draws = np.asarray(ours.sample(jax.random.key(5), 2000))
    assert (abs(draws.mean(0) - ours.mean) < 5 * ours.sd / np.sqrt(2000)).all()
