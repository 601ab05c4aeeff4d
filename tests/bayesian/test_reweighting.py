"""Importance reweighting: right within its errors, or not valid."""

import warnings

import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import jaxstat as js
from samplers.importance import pareto_k, weighted_ess
from tests.support import SIGMAS, model_of, normal, wall

WIDE = js.Uniform(-40, 40)
UNIT = model_of(lambda x, mean, sd: normal(x, mean, sd), x=WIDE, mean=0, sd=1)


@pytest.fixture(scope="module")
def unit():
    return js.rejection(UNIT, target_ess=4000, seed=0)


def pulls(result, mean, sd, log_ratio):
    root = np.sqrt(result.ess["x"])
    return np.array(
        [
            (result.mean("x") - mean) / sd * root,
            (result.sd("x") / sd - 1) * root,
            (result.log_evidence_ratio - log_ratio) / result.log_evidence_ratio_error,
        ]
    )


def assert_right(result, *expected):
    assert result.valid
    assert np.abs(pulls(result, *expected)).max() < SIGMAS


def test_a_new_prior_from_chains_and_from_a_file(tmp_path):
    js.hmc(UNIT, seed=0).save(tmp_path / "old")
    with pytest.raises(ValueError, match="needs the model"):
        js.reweight(js.load(tmp_path / "old"), UNIT)
    old, model = js.load(tmp_path / "old", UNIT), UNIT.with_parameters(x=js.Normal(1, 1))
    result = js.reweight(old, model, seed=0)
    assert_right(result, 0.5, 0.5**0.5, stats.norm(0, 2**0.5).logpdf(1) + np.log(80))
    weights = stats.norm(1, 1).pdf(old.samples["x"])
    np.testing.assert_allclose(result.weights, weights / weights.sum())
    np.testing.assert_array_equal(result.points["x"], old.samples["x"])
    np.testing.assert_allclose(result.log_likelihood, stats.norm.logpdf(result.samples["x"]))
    result.save(tmp_path / "new")
    assert str(js.load(tmp_path / "new", model)) == str(result)
    back = js.reweight(js.load(tmp_path / "new", model), UNIT, seed=0)
    np.testing.assert_array_equal(back.samples["x"], old.samples["x"])
    assert back.log_evidence_ratio == pytest.approx(-result.log_evidence_ratio)


def test_another_order_of_parameters_and_a_log_prior():
    def log_likelihood(x, y):
        return normal(x) + normal(y, 3.0)

    old = js.nested(model_of(log_likelihood, x=js.Normal(0, 1), y=js.Measured(3, 1)), seed=0)
    model = model_of(
        log_likelihood, lambda x, y: wall(x > 0), y=js.Measured(3, 1), x=js.Normal(0, 1)
    )
    half = stats.halfnorm(0, 0.5**0.5)
    assert_right(js.reweight(old, model, seed=0), half.mean(), half.std(), 0)


def test_free_parameters_have_an_evidence_ratio_only_if_they_cancel():
    free = UNIT.with_parameters(x=js.Free(0))
    old = js.rejection(free, proposal={"x": js.Cauchy(0, 1)}, seed=0)
    assert_right(js.reweight(old, free.fix(sd=0.7), seed=0), 0, 0.7, 0)
    assert np.isnan(js.reweight(old, UNIT, seed=0).log_evidence_ratio)


@pytest.mark.parametrize("change", [{"mean": 3}, {"sd": 3}, {"sd": 0.003}])
def test_a_target_that_the_samples_cannot_reach_is_not_valid(unit, change):
    with pytest.warns(js.JaxstatWarning, match="Sample the new model"):
        assert not js.reweight(unit, UNIT.fix(**change), seed=0).valid


def test_wider_bounds_are_refused_only_with_mass_beyond_the_old(unit):
    wider = UNIT.with_parameters(x=js.Uniform(-80, 80))
    assert_right(js.reweight(unit, wider, seed=0), 0, 1, -np.log(2))
    old = js.rejection(UNIT.with_parameters(x=js.Uniform(-1.5, 40)), seed=0)
    with pytest.warns(js.JaxstatWarning, match="no samples, as at x=-"):
        assert 0.03 < js.reweight(old, UNIT, seed=0).uncovered < 0.1


def test_an_invalid_posterior_stays_so():
    with pytest.warns(js.JaxstatWarning):
        old = js.rejection(UNIT, max_evaluations=32_000, seed=0)
    with pytest.warns(js.JaxstatWarning, match="reweighted is not valid"):
        js.reweight(old, UNIT, seed=0)


def test_a_mirror_mode_beyond_an_old_bound_is_found():
    model = model_of(lambda x: normal(jnp.abs(x), 2.0, 0.05), x=js.HalfNormal(3))
    with pytest.warns(js.JaxstatWarning, match="no samples"):
        js.reweight(js.rejection(model, seed=0), model.with_parameters(x=js.Normal(0, 3)), seed=0)


def test_discrete_values_and_a_likelihood_that_is_not_jax():
    log_likelihood = js.external(lambda p, _: np.log([0.5, 0.6, 0.9])[p["x"]], vectorised=True)
    model = js.Model(log_likelihood, {"x": js.Categorical([0.4, 0.4, 0.2])})
    fewer = model.with_parameters(x=js.Categorical([0.5, 0.5], [0, 2]))
    result = js.reweight(js.rejection(model, seed=0), fewer, seed=0)
    assert_right(result, 9 / 7, 2 * 45**0.5 / 14, np.log(0.7 / 0.62))
    with pytest.warns(js.JaxstatWarning, match="no samples, as at x=1"):
        js.reweight(result, model, seed=0)


def test_the_ess_allows_for_autocorrelation():
    draws = np.random.default_rng(0).standard_normal((8, 500, 1))
    weights = np.exp(-(draws[..., 0] ** 2))
    weights /= weights.mean()
    slow = weighted_ess(draws.repeat(10, axis=1), weights.repeat(10, axis=1))
    assert slow == pytest.approx(weighted_ess(draws, weights), rel=0.3)


@pytest.mark.parametrize("k", [0.2, 0.5, 1.0])
def test_pareto_k(k):
    weights = stats.genpareto(k).rvs(100_000, random_state=0)
    assert abs(pareto_k(weights) - k) < SIGMAS * (1 + k) / np.sqrt(3 * 100_000**0.5)


def test_bad_input(unit):
    with pytest.raises(ValueError, match="only one has 'mean'"):
        js.reweight(unit, UNIT.with_parameters(mean=WIDE))
    with pytest.raises(ValueError, match="excludes every sample"):
        js.reweight(unit, UNIT.with_parameters(x=js.Uniform(20, 30)))
    with pytest.raises(ValueError, match=r"NaN or \+inf at x=-"):
        js.reweight(unit, model_of(lambda x: jnp.log(x), x=WIDE))
    for wrong in (UNIT, js.sample_prior(UNIT, seed=0)):
        with pytest.raises(TypeError, match="posterior of one model"):
            js.reweight(wrong, UNIT)


@pytest.mark.slow
@pytest.mark.parametrize("sampler", ["hmc", "metropolis", "nested", "rejection"])
def test_valid_answers_are_within_their_errors(sampler):
    targets = [(0, 0.2), (0.5, 1), (1, 1), (1.5, 1), (2, 0.5), (0, 1.2), (0, 1.5), (0, 2), (1, 1.5)]
    found = []
    for seed in range(30):
        old = getattr(js, sampler)(UNIT, seed=seed)
        for mean, sd in targets:
            with warnings.catch_warnings(action="ignore", category=js.JaxstatWarning):
                result = js.reweight(old, UNIT.fix(mean=mean, sd=sd), seed=seed)
            found += [pulls(result, mean, sd, 0)] * result.valid
    assert len(found) > 90
    assert np.abs(found).max() < SIGMAS
    assert np.sqrt(np.mean(np.square(found))) < 1.2
