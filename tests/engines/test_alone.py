"""The engines on flat log densities, with no model."""

import jax.numpy as jnp
import numpy as np
import pytest

from samplers import NaNError, Target, hmc, minimise
from samplers.diagnostics.assessment import assess
from samplers.runtime.device import GPU
from tests.support import assert_moments


def test_hmc_on_a_correlated_gaussian():
    rng = np.random.default_rng(0)
    root = rng.normal(size=(20, 20)) * 10.0 ** rng.uniform(-3, 3, (20, 1))
    whiten = np.linalg.inv(root)
    result = hmc.sample(lambda x: -0.5 * jnp.sum((whiten @ x) ** 2), np.ones(20), seed=0)
    assert (result.converged, result.metric) == (True, "dense")
    assert_moments(result.draws @ whiten.T, 0, 1)


@pytest.mark.parametrize(("stiff", "metric"), [(0, "diagonal"), (5, "low-rank")])
def test_hmc_chooses_a_metric_for_many_coordinates(stiff, metric):
    axes = np.linalg.qr(np.random.default_rng(0).normal(size=(600, 5)))[0]
    pull = np.where(np.arange(5) < stiff, 2499, 0)
    result = hmc.sample(lambda x: -0.5 * (x @ x + pull @ (x @ axes) ** 2), np.ones(600), seed=0)
    assert (result.converged, result.metric) == (True, metric)
    assert_moments(result.draws @ axes, 0, (1 + pull) ** -0.5)


def test_hmc_with_the_choices_for_a_gpu():
    result = hmc.sample(lambda x: jnp.sum(3 * x - jnp.exp(x)), np.zeros(4), seed=0, device=GPU)
    assert (result.converged, len(result.draws)) == (True, GPU.chains)
    assert_moments(np.exp(result.draws), 3, 3**0.5)


def test_nan_is_an_error():
    with pytest.raises(NaNError, match=r"NaN at \[-1"):
        hmc.sample(lambda x: jnp.log(x[0]), [-1.0])


def test_each_check_can_fail():
    draws = np.random.default_rng(0).normal(size=(16, 400, 2))
    assert assess(draws, 0, 1000, None).problem == hmc.Problem.NONE
    assert assess(draws, 0, 10_000, None).problem == hmc.Problem.FEW_DRAWS
    assert (
        assess(draws, 2 * hmc.DIVERGENCE_RATE * 6400, 1000, None).problem == hmc.Problem.DIVERGENCES
    )
    assert (
        assess(draws + np.arange(16)[:, None, None] / 16, 0, 10, None).problem == hmc.Problem.RHAT
    )
    across = np.cumsum(draws[..., :1], axis=1)
    assert assess(draws, 0, 10, None, across).problem == hmc.Problem.RIDGE
    draws[3, 100:250] = draws[3, 100]
    assert assess(draws, 0, 10, None).problem == hmc.Problem.STUCK


def test_the_minimiser_on_rosenbrocks_valley():
    def log_density(x):
        return -jnp.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)

    best = minimise.minimise(Target.from_log_density(log_density, np.full(8, -1.2))).best
    assert best.converged
    assert best.x == pytest.approx(1, abs=1e-6)
    bounded = minimise.minimise(Target.from_log_density(log_density, [-1.2, 0], high=[0.5, 9])).best
    assert bounded.x.tolist() == [0.5, pytest.approx(0.25)]
