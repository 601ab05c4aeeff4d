"""Test statistics, significance, sensitivity and power."""

import doctest

import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import jaxstat as js
from tests.frequentist.experiments import COUNT, GAUSSIAN, ON_OFF, assert_within, count, on_off

NUISANCE = js.Model.from_distributions(
    lambda p, d: {"x": js.Normal(p["mu"] + p["t"], 0.6)},
    {"mu": js.Free(1.0), "t": js.Measured(0, 0.8)},
    {"x": 5.0},
)


def test_the_statistics_give_what_their_docs_show():
    assert doctest.testmod(js.statistics) == (0, 5)


@pytest.mark.parametrize("statistic", ["t", "t_tilde", "q0", "q", "q_tilde"])
@pytest.mark.parametrize("truth", [None, 0.0, 2.0])
def test_toys_and_formulae_agree_for_normal_data(statistic, truth):
    options = {"statistic": statistic, "truth": truth}
    value, marks = 0.0 if statistic == "q0" else 0.8, np.array([0.1, 0.5, 1, 3])
    formula = js.statistic_distribution(NUISANCE, "mu", value, method="asymptotic", **options)
    toys = js.statistic_distribution(NUISANCE, "mu", value, toys=4000, seed=0, **options)
    tails = formula.sf(marks)
    assert_within(toys.sf(marks), np.sqrt((tails * (1 - tails) + 1e-3) / 4000), tails)
    assert formula.isf(tails) == pytest.approx(marks)
    assert len(toys.samples) == 4000


@pytest.mark.parametrize("start", [1.0, 50.0])
def test_toys_are_drawn_at_the_fitted_nuisances(start):
    found = js.significance(
        ON_OFF.with_parameters(b=js.Free(start, low=0)), "s", method="toys", seed=0
    )
    assert found.ts == pytest.approx(4.185985)
    assert_within(found.p_value, found.p_value_error, 0.022998)


@pytest.mark.parametrize(("on", "alpha", "exact"), [(2, 0.05, 6.735e-4), (10, 0.05, 8.843e-15)])
def test_the_tail_is_whole_when_the_best_fit_has_no_background(on, alpha, exact):
    found = js.significance(on_off(on, 0, alpha), "s", method="toys", seed=0)
    assert_within(found.p_value, found.p_value_error, exact, 1e-4 * exact)


@pytest.mark.parametrize("model", [count(0, 0), on_off(0, 0, 0.2)])
def test_without_background_one_count_is_a_discovery(model):
    found = js.sensitivity(model, "s", seed=0)
    assert (found.discovery, found.exclusion) == pytest.approx((np.log(2), np.log(20)), rel=1e-3)


def test_sensitivity_with_a_counted_background():
    found = js.sensitivity(on_off(1, 3, 1), "s", method="toys", seed=0)
    assert_within(found.discovery, found.discovery_error, 16.199)  # By enumeration.


def test_no_off_counts():
    model = js.Model(lambda p, d: -0.5 * js.wstat(5, 0, 0.2, p["s"]), {"s": js.Free(1.0, low=0)})
    found = js.significance(model, "s")
    assert found.ts == pytest.approx(17.91759)
    assert not found.checked


@pytest.mark.parametrize(("n", "b"), [(16, 3), (3, 0.1), (60, 3), (4, 3)])
def test_a_count_gets_its_exact_tail(n, b):
    found = js.significance(count(n, b), "s", method="auto" if n < 20 else "toys", seed=0)
    assert_within(
        found.p_value, found.p_value_error, stats.poisson.sf(n - 1, b), 1e-4 * found.p_value
    )


@pytest.mark.parametrize(("x", "sides"), [(5, 1), (-5, 2), (12, 1)])
def test_far_tails_by_few_reweighted_toys(x, sides):
    model = NUISANCE.with_data({"x": x})
    found = js.significance(model, "mu", sides=sides, method="toys", seed=0)
    assert found.toys < 1e5
    assert found.p_value_error < 0.03 * found.p_value
    assert_within(found.p_value, found.p_value_error, sides * stats.norm.sf(abs(x)))
    auto = js.significance(model, "mu", sides=sides, seed=0)
    assert (auto.method, auto.checked, auto.sigma) == ("asymptotic", True, pytest.approx(abs(x)))


def test_deficits_nulls_and_the_impossible():
    deficit = js.significance(count(1, 3), "s")
    assert (deficit.ts, deficit.p_value, deficit.sigma, deficit.checked) == (0, 0.5, 0, False)
    assert js.significance(NUISANCE, "mu", null=3, method="asymptotic").sigma == pytest.approx(2)
    assert js.significance(NUISANCE.with_data({"x": 50}), "mu").sigma == pytest.approx(50)
    assert js.significance(count(2, 0), "s").p_value == 0
    with pytest.raises(ValueError, match="sides"):
        js.significance(COUNT, "s", sides=3)


def test_a_parameter_that_drops_out_gets_a_global_p_value():
    def observe(p, data):
        return {"xy": js.Normal(p["r"] * jnp.stack([jnp.cos(p["phi"]), jnp.sin(p["phi"])]), 1)}

    parameters = {"r": js.Uniform(0, 20), "phi": js.Uniform(0, 2 * np.pi, periodic=True)}
    model = js.Model.from_distributions(observe, parameters, {"xy": [1.5, 2.0]})
    found = js.significance(model, "r", toys=3000, seed=0)
    assert_within(found.p_value, found.p_value_error, np.exp(-6.25 / 2))
    for ask in (js.significance, js.upper_limit):
        with pytest.raises(ValueError, match=r"'phi'.*js\.search"):
            ask(model, "r", method="asymptotic")


@pytest.mark.parametrize(
    ("b", "half", "asimov", "most"),
    [(3, 12.67, 12.22, 18.29), (10, 19.67, 19.58, 27.20), (100, 54.67, 54.01, 71.15)],
)
def test_detection_potential(b, half, asimov, most):
    model = count(b, b)
    assert js.sensitivity(model, "s", method="asymptotic").discovery == pytest.approx(
        asimov, abs=0.006
    )
    for power, expected in ((0.5, half), (0.9, most)):
        found = js.sensitivity(model, "s", power=power, method="toys", seed=0)
        assert_within(found.discovery, found.discovery_error, expected, 0.002)
    found = js.power(model, "s", [half, most], method="toys", seed=0)
    assert_within(found.power, found.errors, [0.5, 0.9], 2e-4)


def test_asimov_counts_need_not_be_whole():
    found = js.power(count(3, 3.2), "s", 2.3, sigma=1.165148, method="asymptotic")
    assert found.power == pytest.approx(0.5, abs=1e-6)


def test_sensitivity_with_a_nuisance_ignores_the_excess_in_the_data():
    found = js.sensitivity(NUISANCE, "mu", sigma=4, power=0.9, level=0.9, seed=0)
    assert (found.method, found.checked) == ("asymptotic", True)
    assert (found.discovery, found.exclusion) == pytest.approx((5.281552, 1.644854), rel=1e-5)
    by_toys = js.power(GAUSSIAN, "mu", [0, 2, 3, 9], sigma=3, method="toys", seed=0)
    assert_within(by_toys.power, by_toys.errors, stats.norm.cdf([-3, -1, 0, 6]), 1e-9)
