import math

import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import jaxstat as js
from examples import profile_or_marginal as example
from tests.support import SIGMAS, model_of, normal, poisson, two_modes, wall

ESS = 4000
END = SIGMAS * 2 / math.sqrt(ESS)  # The tolerance of an HPD end or a mode, in sd.


@pytest.fixture(scope="module")
def line():
    return example.straight_line()


def test_a_linear_normal_model_agrees_and_matches_propagated_errors(line):
    design = np.c_[np.ones(6), example.LINE["x"]]
    covariance = 0.09 * np.linalg.inv(design.T @ design)
    best = np.linalg.lstsq(design, example.LINE["y"])[0]
    found = js.compare(line, ["intercept", "slope", example.at_ten], seed=0)
    for result, gradient in zip(found.values(), np.array([[1, 0], [0, 1], [1, 10]]), strict=True):
        centre, sd = gradient @ best, math.sqrt(gradient @ covariance @ gradient)
        assert result.valid and result.agree and result.prior_shift == 0
        assert abs(result.volume_shift) < END
        assert_allclose(tuple(result.profile_interval), [centre - sd, centre + sd], atol=1e-4 * sd)
        assert_allclose(tuple(result.credible_interval), [centre - sd, centre + sd], atol=END * sd)
        assert_allclose(result.profile, ((result.grid - centre) / sd) ** 2, atol=1e-4)
        assert np.array_equal(result.penalised, result.profile)
        near = result.profile < 4
        assert_allclose(result.marginal[near] ** 0.5, result.profile[near] ** 0.5, atol=END)
    assert "agree within Monte Carlo error" in repr(found["slope"])


def test_a_pair_agrees(line):
    found = js.compare(line, ("intercept", "slope"), level=0.9, seed=0)
    assert found.agree and found.marginal.shape == found.profile.shape == (40, 40)
    assert len(found.profile_interval) == len(found.credible_interval) == 1
    assert np.abs(found.volume_shift).max() < 2 * END


def test_the_volume_effect_matches_the_integral():
    # Each nuisance integrates to exp(0.3 x), so the marginal is N(1.2, 1).
    model = example.widening_valley()
    found = js.compare(model, "x", seed=0)
    assert found.valid and not found.agree
    assert (found.mle, found.prior_shift) == pytest.approx((0, 0), abs=1e-4)
    assert found.volume_shift == pytest.approx(1.2, abs=END)
    assert tuple(found.credible_interval) == pytest.approx((0.2, 2.2), abs=END)
    near = np.abs(found.grid - 1.2) < 2
    assert_allclose(found.marginal[near] ** 0.5, np.abs(found.grid[near] - 1.2), atol=END)
    assert "more room" in repr(found)
    assert not js.compare(model, ("x", "nuisance[0]"), found.posterior).agree


def test_the_prior_shift_and_the_map():
    found = js.compare(example.measured_g(js.Normal(9.8, 0.1)), "g", seed=0)
    assert (found.mle, found.map) == pytest.approx((12, 9.805486), abs=1e-5)
    assert found.prior_shift * found.sd == pytest.approx(9.805486 - 12, abs=1e-5)
    assert_allclose(found.penalised, ((found.grid - 9.805486) / 0.0998752) ** 2, 1e-4, 1e-3)
    assert abs(found.volume_shift) < END and not found.agree
    assert js.fit_map(example.measured_g(js.Uniform(0, 11))).values["g"] == 11
    # A change of variable has no slope at a bound, and would trap a fit that starts there.
    trapped = js.fit_map(example.measured_g(js.Uniform(0, 30)), {"g": 0}, starts=1)
    assert trapped.values["g"] == pytest.approx(12)


def test_a_best_fit_on_a_bound():
    found = js.compare(model_of(lambda s: poisson(1, s + 3), s=js.Free(1, low=0)), "s", seed=0)
    posterior = stats.gamma(2)
    upper = posterior.isf((1 - js.ONE_SIGMA) * posterior.sf(3)) - 3
    assert (found.mle, found.mode, found.credible_interval.low) == (0, 0, 0)
    assert tuple(found.profile_interval) == pytest.approx((0, 0.71331), abs=1e-5)
    assert found.credible_interval.high == pytest.approx(upper, abs=END * found.sd)
    assert not found.agree and "curves themselves match" in repr(found).replace("\n", " ")


def test_a_wall():
    model = model_of(
        lambda x, y: -((x + 1) ** 2) - (y - 2) ** 2 + wall(x >= 0), x=js.Free(1), y=js.Free(0)
    )
    found = js.compare(model, grid=20, seed=0)
    assert (found["x"].mle, found["y"].mle) == pytest.approx((0, 2), abs=1e-5)
    assert found["y"].agree


def test_a_mode_on_a_periodic_seam():
    model = model_of(
        lambda phi: 20 * jnp.cos(phi - 0.05), phi=js.Uniform(0, 2 * np.pi, periodic=True)
    )
    found = js.compare(model, "phi", seed=0)
    assert found.agree and abs(found.volume_shift) < END
    expected = 2 * np.pi + 0.05 - 0.2262, 0.05 + 0.2262
    assert tuple(found.credible_interval) == pytest.approx(expected, abs=END * 0.23)
    assert np.isfinite(found.marginal[found.profile < 6]).all()


def test_separate_modes_are_weighed():
    found = js.compare(model_of(two_modes, x=js.Uniform(-10, 10)), "x", seed=0)
    assert found.valid and (found.mle, found.mode) == pytest.approx((4, 4), abs=0.02)
    assert np.mean(found.posterior.samples["x"] > 0) == pytest.approx(
        0.2, abs=SIGMAS * 0.4 / ESS**0.5
    )


def test_a_region_in_two_pieces():
    model = model_of(
        lambda x: jnp.logaddexp(normal(x, -3, 0.5), normal(x, 3, 0.5)), x=js.Free(1, -9, 9)
    )
    found, ends = (
        js.compare(model, "x", level=0.9, seed=0),
        [-3.822427, -2.177573, 2.177573, 3.822427],
    )
    assert found.agree
    assert_allclose(np.ravel(found.profile_interval.segments), ends, atol=1e-4)
    assert_allclose(np.ravel(found.credible_interval.segments), ends, atol=END)


def test_several_priors_share_one_profile_over_the_union():
    priors = {"low": js.Uniform(0, 9), "high": js.Uniform(13, 30), "narrow": js.Uniform(14, 15)}
    found = js.compare(example.measured_g(js.Uniform(0, 1)), "g", priors=priors, seed=0)
    low, high, _ = found.values()
    assert list(found) == list(priors) and low.profile is high.profile
    allowed = (low.grid <= 9) | (low.grid >= 13)
    assert_allclose(
        low.profile, np.where(allowed, ((low.grid - 12) / 2) ** 2 - 0.25, np.inf), atol=1e-4
    )
    assert [each.map for each in found.values()] == [9, 13, 14]
    assert (
        np.isinf(low.penalised[low.grid > 9]).all() and np.isinf(high.marginal[low.grid < 13]).all()
    )


def test_prior_dependence_matches_importance_sampling():
    model, rng = example.weak_decay(), np.random.default_rng(0)
    found = js.compare(model, "fast", priors=example.DECAY_PRIORS, seed=0)
    points = rng.uniform(*np.transpose(list(example.DECAY_RANGES.values())), (400_000, 4))
    time, counts = model.data["time"], model.data["counts"]
    rates = sum(points[:, [i]] * np.exp(-time / points[:, [i + 1]]) for i in (0, 2))
    logs = np.log(rates) @ counts - rates.sum(axis=1)
    for result, prior in zip(found.values(), (1, 1 / points.prod(axis=1)), strict=True):
        weights = np.exp(logs - logs.max()) * prior
        error = result.sd * math.sqrt(1 / ESS + (weights**2).sum() / weights.sum() ** 2)
        assert result.mean == pytest.approx(
            np.average(points[:, 0], weights=weights), abs=SIGMAS * error
        )
    assert found["log priors"].mean < found["flat priors"].mean - 0.3 * found["flat priors"].sd


def test_a_new_prior_keeps_the_measurement():
    model = model_of(lambda s, b: normal(5, s + b), s=js.Free(1), b=js.Measured(2, 1))
    found = js.compare(model, "s", priors={"wide": {"b": js.Normal(0, 100)}}, seed=0)["wide"]
    assert tuple(found.profile_interval) == pytest.approx((3 - 2**0.5, 3 + 2**0.5), abs=1e-4)


def test_a_hierarchy_has_no_map():
    y = np.array([0.3, -0.5, 0.9, 0.1, -0.8])
    model = model_of(
        lambda tau, theta: normal(y, theta),
        tau=js.HalfNormal(2),
        theta=lambda p: js.Normal(0, p["tau"], size=5),
    )
    found = js.compare(model, "theta[2]", seed=0)
    assert found.valid and not found.agree and math.isnan(found.prior_shift)
    assert tuple(found.profile_interval) == pytest.approx((-0.1, 1.9), abs=1e-4)
    assert "no maximum" in repr(found).replace("\n", " ")


def test_options_and_bad_input(line):
    posterior = js.hmc(line, seed=0)
    given = js.compare(line, "slope", posterior, level=0.95, grid=[1.9, 2, 2.1])
    assert given.posterior is posterior and given.grid.tolist() == [1.9, 2, 2.1]
    assert given.credible_interval == posterior.interval("slope", level=0.95, kind="hpd")
    assert min(js.compare(line, "slope", target_ess=9000).posterior.ess.values()) >= 9000
    with pytest.raises(ValueError, match="its data differ"):
        js.compare(line.with_data({"sd": 0.4}), "slope", posterior)
    with pytest.raises(ValueError, match="probability"):
        js.compare(line, "slope", level=90)
    with pytest.raises(TypeError, match="prior of 'slope'"):
        js.compare(line, "slope", priors={"fixed": 2.0})


@pytest.mark.slow
def test_agreement_is_rarely_denied_by_chance(line):
    verdicts = [
        result.agree
        for seed in range(100)
        for result in js.compare(line, ["slope", ("intercept", "slope")], seed=seed).values()
    ]
    assert sum(verdicts) >= 198
