import math

import numpy as np
import pytest
from scipy import stats

import jaxstat as js
from jaxstat.bayesian.density import Density
from tests.support import SIGMAS, assert_mean, model_of, normal, poisson

ESS = 100_000
GAMMA = stats.gamma(4)
OPEN = (-math.inf, math.inf)


@pytest.fixture(scope="module")
def posterior():
    model = model_of(
        lambda s, w, k, e: poisson(3, s) + normal(w, np.array([1, 5])) - e,
        s=js.Free(1, low=0),
        w=js.Free(np.zeros(2)),
        k=2,
        e=js.Uniform(0, 100),
    )
    return js.hmc(model, seed=0, target_ess=ESS, progress=False)


def quantile_error(p):
    return SIGMAS * math.sqrt(p * (1 - p) / ESS) / GAMMA.pdf(GAMMA.ppf(p))


def test_shapes(posterior):
    chains, draws = posterior.chains["s"].shape
    assert list(posterior.samples) == ["s", "w", "e"]
    assert posterior.samples["w"].shape == (chains * draws, 2)
    assert np.array_equal(posterior.samples["w[1]"], posterior.chains["w"][..., 1].ravel())
    assert (
        posterior.ess["w"].shape == posterior.rhat["w"].shape == posterior.mean("w").shape == (2,)
    )
    assert posterior.interval("w").low[1] == posterior.interval("w[1]").low


def test_log_likelihood_and_best(posterior):
    point = {name: draws[77] for name, draws in posterior.samples.items()}
    assert posterior.log_likelihood[77] == pytest.approx(posterior.model.log_likelihood(point))
    assert posterior.model.log_likelihood(posterior.best) == pytest.approx(
        posterior.log_likelihood.max()
    )


def test_every_kind_of_interval(posterior):
    def interval(kind, name="s"):
        return posterior.interval(name, level=0.9, kind=kind)

    assert tuple(interval("central")) == pytest.approx((1.366, 7.754), abs=quantile_error(0.95))
    assert tuple(interval("upper")) == pytest.approx((0, 6.681), abs=quantile_error(0.9))
    assert tuple(interval("lower")) == pytest.approx(
        (GAMMA.ppf(0.1), math.inf), abs=quantile_error(0.1)
    )
    # The ends of a shortest interval, and a mode, converge as the cube root of the draws.
    slow = SIGMAS * GAMMA.std() * ESS ** (-1 / 3) / 2
    assert tuple(interval("hpd")) == pytest.approx((0.937, 6.946), abs=slow)
    assert posterior.mode("s") == pytest.approx(3, abs=slow)
    assert (interval("hpd", "e").low, interval("hpd", "e").low_at_bound, posterior.mode("e")) == (
        0,
        True,
        0,
    )
    assert repr(interval("upper")).endswith("(90% upper; lower end at the bound)")


def test_derive_and_probability(posterior):
    samples = posterior.samples
    expected = 2 * samples["s"] + samples["w"].sum(axis=1)
    assert np.allclose(posterior.derive(lambda p: p["k"] * p["s"] + p["w"].sum()), expected)
    assert np.array_equal(posterior.derive(lambda p: {"w": p["w"]})["w"], samples["w"])
    assert posterior.mean(lambda p: p["k"] * p["s"] + p["w"].sum()) == pytest.approx(
        expected.mean()
    )
    assert posterior.probability(lambda p: p["s"] > 4) == np.mean(samples["s"] > 4)
    assert_mean(posterior.chains["s"] > 4, GAMMA.sf(4))
    with pytest.raises(TypeError, match="condition"):
        posterior.probability(lambda p: p["s"])
    with pytest.raises(ValueError, match="fixed"):
        posterior.mean("k")


def test_a_function_that_is_not_jax():
    posterior = js.hmc(model_of(normal, x=js.Free(0)), seed=0)
    x = posterior.samples["x"]
    assert posterior.probability(lambda p: 0 < p["x"] < 1) == np.mean((x > 0) & (x < 1))
    assert np.allclose(posterior.derive(lambda p: math.exp(p["x"])), np.exp(x))


def test_printing(posterior):
    text = repr(posterior)
    assert text.startswith("Posterior: converged")
    assert "68.3% central" in text
    assert posterior._repr_html_().count("<tr>") == 5


def test_a_region_in_two_pieces():
    rng = np.random.default_rng(0)
    draws = rng.normal(rng.choice([-3, 3], ESS), 0.5)
    segments = np.ravel(Density(draws, ESS, OPEN).highest(0.9))
    expected = [-3.822427, -2.177573, 2.177573, 3.822427]
    assert segments == pytest.approx(expected, abs=SIGMAS * 0.5 * (ESS / 2) ** (-1 / 3) / 2)


def test_the_mode_is_the_highest_peak_not_the_heaviest():
    rng = np.random.default_rng(0)
    draws = np.r_[rng.normal(-4, 0.5, 8000), rng.normal(4, 0.05, 2000)]
    assert Density(draws, 10000, OPEN).mode == pytest.approx(4, abs=0.05)


@pytest.mark.parametrize("family", [stats.norm(), stats.cauchy(), stats.expon(), stats.uniform()])
def test_noise_does_not_split_one_mode(family):
    for seed in range(30):
        draws = np.repeat(family.rvs(1000, random_state=seed), 2)
        assert len(Density(draws, 1000, family.support()).highest(0.9)) == 1
