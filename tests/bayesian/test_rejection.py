"""Rejection sampling: its draws, its evidence and its envelope."""

import re

import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import jaxstat as js
from samplers.rejection import Rejection
from tests.support import SIGMAS, assert_mean, assert_moments, model_of, normal, poisson, wall

GRAVITY = model_of(lambda g: normal(12.0, g, 2.0), g=js.Uniform(0, 30))


def assert_evidence(result, expected):
    assert result.valid
    assert abs(result.logz - expected) < SIGMAS * result.logz_error < 0.15


def test_draws_are_independent_and_the_evidence_is_right(tmp_path):
    result = js.rejection(GRAVITY, target_ess=4000, seed=0)
    g = result.samples["g"]
    assert len(g) == result.ess["g"] == 4000
    assert stats.kstest(g, stats.norm(12, 2).cdf).pvalue > 1e-4
    assert abs(np.corrcoef(np.abs(g[1:] - 12), np.abs(g[:-1] - 12))[0, 1]) < SIGMAS / 4000**0.5
    assert_evidence(result, -np.log(30))
    assert result.acceptance == pytest.approx(2 * np.sqrt(2 * np.pi) / 30, rel=0.04)
    np.testing.assert_allclose(result.log_likelihood, stats.norm(12, 2).logpdf(g))
    np.testing.assert_array_equal(js.rejection(GRAVITY, target_ess=4000, seed=0).samples["g"], g)
    result.save(tmp_path / "r")
    assert str(js.load(tmp_path / "r", GRAVITY)) == str(result)


def test_a_bound_is_checked_and_the_one_offered_works():
    with pytest.raises(ValueError, match=r"too low.* at g=1(2|1\.9)") as error:
        js.rejection(GRAVITY, log_bound=-1.62, seed=0)
    needed = float(re.search(r"Pass log_bound=(\S+)", str(error.value))[1])
    assert needed == pytest.approx(stats.norm(0, 2).logpdf(0), abs=2e-4)
    assert js.rejection(GRAVITY, log_bound=needed, seed=0).log_bound == needed
    with pytest.raises(ValueError, match="Lower log_bound"):
        js.rejection(GRAVITY, log_bound=30, seed=0)


def test_a_narrow_peak_that_few_draws_hit_gets_its_weight():
    def log_likelihood(x):
        return jnp.logaddexp(normal(x, 0.3, 0.1), normal(x, 0.9, 5e-5)) - np.log(2)

    result = js.rejection(model_of(log_likelihood, x=js.Uniform(-0.5, 1)), target_ess=200, seed=0)
    assert_mean(result.samples["x"][None] > 0.89, 0.5)
    assert result.log_bound >= stats.norm(0, 5e-5).logpdf(0) - np.log(2)


def test_draws_stay_exact_when_the_bound_is_raised_late():
    def log_ratio(z):  # A step 100 times as high as the rest, with no slope that leads to it.
        return np.log(np.where((z[:, 0] > 0) & (z[:, 0] < 0.0025), 100.0, 1.0))

    shares, raised = [], 0
    for seed in range(10):
        engine = Rejection(log_ratio, size=1, wanted=8000, survey=4, budget=1e7, seed=seed)
        raised += engine.adapt(engine.block(engine.init())).bound < 1
        shares.append(log_ratio(engine.sample()[0].accepted) > 0)
    assert raised > 3
    width = stats.norm.cdf(0.0025) - 0.5
    assert_mean(shares, 100 * width / (1 + 99 * width))


def test_proposals_for_free_measured_and_bounded_parameters():
    def log_likelihood(a, b, rate):
        return normal(3.0, a, 1.0) + normal(2.0, b, 1.0) + poisson(3, rate)

    model = model_of(log_likelihood, a=js.Free(0), b=js.Measured(0, 1), rate=js.Uniform(0, 50))
    proposal = {"a": js.Cauchy(3, 1), "b": js.Normal(1, 1), "rate": js.StudentT(3, 4, 3)}
    result = js.rejection(model, proposal=proposal, seed=0)
    draws = np.stack(list(result.samples.values()), axis=-1)[None]
    assert_moments(draws, [3, 1, 4], np.array([1, 0.5**0.5, 2]))
    assert np.isnan(result.logz)
    proper = model.with_parameters(a=js.Uniform(-7, 13))
    expected = stats.norm(0, 2**0.5).logpdf(2) - np.log(20 * 50)
    assert_evidence(js.rejection(proper, proposal=proposal, seed=0), expected)
    assert_evidence(js.rejection(proper, seed=0), expected)


def test_a_counted_measurement_and_a_hierarchy():
    model = model_of(
        lambda b, mu, x: poisson(4, b) + normal(1.0, x),
        b=js.Measured(0, lambda b: js.Poisson(b)),
        mu=js.Normal(0, 1),
        x=lambda p: js.Normal(p["mu"], 1),
    )
    result = js.rejection(model, proposal={"x": js.Normal(1, 2)}, seed=0)
    assert_mean(np.stack(list(result.samples.values()), axis=-1)[None], [2.5, 1 / 3, 2 / 3])
    assert_evidence(result, stats.norm(0, 3**0.5).logpdf(1) - np.log(32))


def test_log_prior_is_normalised_and_a_wall_in_the_likelihood_is_not():
    square = {"x": js.Uniform(0, 1), "y": js.Uniform(0, 1)}
    in_prior = model_of(lambda x, y: jnp.log(x), lambda x, y: wall(y < x), **square)
    assert_evidence(js.rejection(in_prior, seed=0), -0.405465)
    in_likelihood = model_of(lambda x, y: jnp.log(x) + wall(y < x), **square)
    assert_evidence(js.rejection(in_likelihood, seed=0), -1.098612)


def test_hopeless_and_unbounded_ratios_are_refused():
    needle = model_of(lambda x: normal(x, 0.5, 1e-3), x=js.Uniform(0, 1, size=4))
    with pytest.raises(ValueError, match=r"hopeless.*js\.metropolis"):
        js.rejection(needle, seed=0)
    free = GRAVITY.with_parameters(g=js.Free(10))
    with pytest.raises(ValueError, match="heavier tails"):
        js.rejection(free, proposal={"g": js.Normal(12, 1)}, seed=0)


def test_a_budget_that_runs_out_gives_the_draws_so_far():
    with pytest.warns(js.JaxstatWarning, match="Raise max_evaluations"):
        result = js.rejection(GRAVITY, max_evaluations=8000, seed=0)
    assert not result.valid
    assert_moments(result.samples["g"][None], 12, 2)


def test_nan_is_an_error_only_beside_the_bulk():
    model = model_of(lambda x, at: normal(x, at, 0.1) + 0 * jnp.sqrt(x), x=js.Uniform(-1, 3), at=0)
    with pytest.raises(ValueError, match="NaN at x=-"):
        js.rejection(model, seed=0)
    assert "met NaN" in str(js.rejection(model.fix(at=2), seed=0))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"proposal": {"g": js.Uniform(5, 30)}}, "does not cover 'g'"),
        ({"proposal": {"G": js.Normal(0, 1)}}, "no free parameter 'G'"),
        ({"proposal": {"g": js.Normal(0, 1, size=2)}}, "has shape"),
        ({"proposal": {"g": 3}}, "Pass a distribution"),
        ({"proposal": js.Normal(0, 1)}, "dict of distributions"),
        ({"log_bound": np.nan}, "finite"),
        ({"log_bound": "3"}, "Pass a number"),
        ({"target_ess": 0}, "target_ess"),
        ({"target_ess": 1e12}, "GB"),
        ({"max_evaluations": -1}, "max_evaluations"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        js.rejection(GRAVITY, **options)


def test_a_free_parameter_needs_a_proposal():
    with pytest.raises(ValueError, match="no prior to draw 'g'"):
        js.rejection(GRAVITY.with_parameters(g=js.Free(10)))


def test_a_discrete_parameter_in_a_likelihood_that_is_not_jax():
    heads = np.array([0.5, 0.6, 0.9])

    def log_likelihood(p, _):
        assert (p["x"] >= 0).all()
        return 2 * np.log(heads[p["coin"]]) + np.log(p["x"])

    parameters = {"coin": js.Categorical([0.4, 0.4, 0.2]), "x": js.Uniform(0, 2)}
    model = js.Model(js.external(log_likelihood, vectorised=True), parameters)
    proposal = {"coin": js.Categorical([0.25] * 4, [0, 1, 1.5, 2]), "x": js.Normal(1, 1)}
    result = js.rejection(model, proposal=proposal, seed=0)
    assert_mean(result.samples["coin"][None, :, None] == np.arange(3), [0.2463, 0.3547, 0.3990])
    assert_evidence(result, np.log(0.406))
    with pytest.raises(ValueError, match="does not cover 'coin'"):
        js.rejection(model, proposal={"coin": js.Categorical([0.5, 0, 0.5])})
