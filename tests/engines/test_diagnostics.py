import numpy as np
import pytest
from scipy import signal, stats

from samplers.diagnostics import rhat, rhat_limit, summarise
from samplers.diagnostics.ranks import normal_scores


def autoregressive(rho, shape, seed=0):
    noise = np.random.default_rng(seed).normal(size=shape)
    noise[:, 0] /= np.sqrt(1 - rho**2)
    return signal.lfilter([1], [1, -rho], noise, axis=1)


@pytest.mark.parametrize("rho", [-0.3, 0, 0.5, 0.95])
def test_ess_of_a_known_process(rho):
    ess = summarise(autoregressive(rho, (8, 10_001, 40))).ess_bulk
    expected = 80_000 * (1 - rho) / (1 + rho)
    # Stopping the sum at its first negative term biases the estimate by up to its own error.
    assert abs(ess.mean() - expected) < 1.5 * ess.std()


def test_agreement_with_arviz():
    """The figures are those of ArviZ 1.3."""
    steps = np.arange(4 * 201).reshape(4, 201)
    draws = np.round(np.exp(np.sin(steps**2 / 7) + np.sin(steps / 9)), 2)
    summary = summarise(draws)
    assert summary[:3] == pytest.approx((1.00915556, 88.5215967, 259.006556), rel=1e-6)


def test_normal_scores_with_ties():
    values = np.random.default_rng(0).integers(-20, 20, (3, 500)).astype(float)
    scores = np.empty_like(values)
    normal_scores(values, scores)
    assert scores == pytest.approx(
        stats.norm.ppf((stats.rankdata(values, axis=1) - 3 / 8) / 500.25), abs=1e-7
    )


@pytest.mark.parametrize(
    "draws", [np.ones((4, 50)), np.arange(4.0)[:, None] * np.ones(50), np.full((4, 50), np.nan)]
)
def test_chains_that_never_moved_do_not_pass(draws):
    summary = summarise(draws)
    assert (summary.rhat, summary.ess_bulk, summary.ess_tail) == (np.inf, 0, 0)


def test_rhat_sees_a_chain_with_another_width():
    draws = autoregressive(0, (4, 1000))
    assert rhat(draws) < 1.01 < rhat(draws * [[1], [1], [1], [3]])


def test_nested_rhat_passes_short_chains_unless_they_remember_their_start():
    draws = autoregressive(0.7, (1024, 8))
    assert rhat(draws, superchains=16) < 1.015 < rhat(draws)
    start = np.repeat(np.random.default_rng(1).normal(size=16), 64)[:, None]
    assert rhat(draws + start, superchains=16) > rhat_limit(1, 16)


def test_the_rhat_limit_allows_for_many_parameters():
    assert rhat_limit(1, 32) == rhat_limit(30, 32) == 1.01 < rhat_limit(4096, 32) < 1.02
