"""Small models and checks that many tests use."""

import jax.numpy as jnp
import numpy as np
import pytest

import jaxstat as js
from benchmarks import problems
from samplers.diagnostics import ess_bulk

SIGMAS = 5  # Monte Carlo errors that a sampled figure may be off by.


def model_of(log_likelihood, log_prior=None, **parameters):
    """A model without data, whose functions take the parameters as keywords."""
    prior = None if log_prior is None else lambda p: log_prior(**p)
    return js.Model(lambda p, _: log_likelihood(**p), parameters, log_prior=prior)


def normal(x, mean=0.0, sd=1.0):
    return js.Normal(mean, sd).log_prob(x).sum()


def poisson(counts, rate):
    return js.Poisson(rate).log_prob(counts).sum()


def wall(allowed):
    return jnp.where(allowed, 0.0, -jnp.inf)


def two_modes(x):
    """A broad mode with most of the mass, and a narrow one that is higher."""
    return jnp.logaddexp(np.log(0.8) + normal(x, -4, 0.5), np.log(0.2) + normal(x, 4, 0.05))


def assert_mean(chains, expected, reference_error=0.0):
    """The mean of draws (chain, draw, ...) is right, within its Monte Carlo error."""
    chains = np.asarray(chains, float)
    error = np.hypot(chains.std(axis=(0, 1)) / np.sqrt(ess_bulk(chains)), reference_error)
    pulls = (chains.mean(axis=(0, 1)) - expected) / error
    assert np.abs(pulls).max() < SIGMAS, pulls


def assert_moments(chains, mean, sd, reference_ess=np.inf):
    """The mean and the variance are right; the reference may itself come from draws."""
    squares = (chains - np.asarray(mean)) ** 2
    assert_mean(chains, mean, sd / np.sqrt(reference_ess))
    assert_mean(squares, np.square(sd), squares.std(axis=(0, 1)) / np.sqrt(reference_ess))


def published(name):
    """A benchmark problem, or a skip if its data are not here."""
    try:
        return problems.load(name)
    except problems.MissingData as missing:
        pytest.skip(str(missing))
