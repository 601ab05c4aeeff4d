"""CLs and upper limits."""

import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy import optimize, stats

import jaxstat as js
from tests.frequentist.experiments import (
    COUNT,
    GAUSSIAN,
    ON_OFF,
    assert_within,
    count,
    on_off,
    reference,
)
from tests.support import model_of, normal


def exact_limit(n, b, level=0.95):
    ratio = lambda s: stats.poisson.cdf(n, s + b) / stats.poisson.cdf(n, b)  # noqa: E731
    return optimize.brentq(lambda s: ratio(s) - (1 - level), 0, 200)


@pytest.mark.parametrize(("name", "value"), [("two_bin", 1.0), ("twenty_bin", 0.62)])
def test_the_reference_models(name, value):
    model, answers = reference(name)
    formula, toys = answers["asymptotic_precise"], answers["toys_precise"]
    found = js.cls(model, "mu", 1, method="asymptotic")
    assert found.ts == pytest.approx(formula["qtilde_mu1"], rel=1e-6)
    assert found.observed == pytest.approx(formula["cls_mu1"], rel=1e-4)
    assert found.expected == pytest.approx(formula["cls_expected_mu1"], rel=1e-4)
    limit = js.upper_limit(model, "mu", method="asymptotic")
    assert limit.observed == pytest.approx(formula["ul95"], rel=1e-4)
    assert limit.expected == pytest.approx(formula["ul95_expected"], rel=1e-4)
    assert (limit.method, limit.checked, limit.toys) == ("asymptotic", False, 0)

    (point,) = (point for point in toys["points"] if point["mu"] == value)
    found = js.cls(model, "mu", value, method="toys", toys=8000, seed=0)
    assert_within(found.observed, found.observed_error, point["cls"], point["cls_mc_error"])
    assert_within(
        found.expected[2],
        found.expected_errors[2],
        point["cls_expected_median"],
        point["cls_mc_error"],
    )
    limit = js.upper_limit(model, "mu", method="toys", precision=0.015, seed=0)
    assert_within(limit.observed, limit.observed_error, toys["ul95"], toys["ul95_mc_error"])
    assert (limit.expected_errors < 0.015 * limit.expected).all()


def test_low_counts_get_the_exact_answer_by_default():
    limit = js.upper_limit(COUNT, "s", seed=0)
    assert (limit.method, limit.checked) == ("toys", True)
    assert limit.observed == pytest.approx(5.39545, rel=1e-4)
    assert limit.expected == pytest.approx(
        [2.995732, 3.643262, 5.39545, 7.663059, 10.170893], rel=1e-4
    )
    assert js.upper_limit(COUNT, "s", level=0.9, seed=0).observed == pytest.approx(
        4.36239, rel=1e-4
    )
    assert js.upper_limit(count(3, 3, k=0.1), "s", seed=0).observed == pytest.approx(
        53.9545, rel=1e-4
    )


@pytest.mark.parametrize(("n", "b", "s", "expected"), [(1, 1, 3, 0.124468), (2, 3, 2, 0.294553)])
def test_ties_and_toys_at_a_bound_count(n, b, s, expected):
    assert js.cls(count(n, b), "s", s, seed=0).observed == pytest.approx(expected, rel=1e-5)


def test_random_counts_with_deficits_excesses_and_no_background():
    rng = np.random.default_rng(0)
    cases = [
        (0, 20),
        (0, 0),
        (3, 0),
        (25, 2),
        *zip(rng.integers(12, size=6), rng.uniform(0, 12, 6), strict=True),
    ]
    for seed, (n, b) in enumerate(cases):
        limit = js.upper_limit(count(n, b), "s", method="toys", seed=seed)
        assert_within(
            limit.observed, limit.observed_error, exact_limit(n, b), 1e-4 * limit.observed
        )


@pytest.mark.parametrize(("n", "b"), [(200, 100), (1000, 3), (20000, 100)])
def test_large_excesses(n, b):
    model = count(n, b).with_parameters(s=js.Free(1.0, low=0))
    exact = stats.gamma.ppf(0.95, n + 1) - b
    limit = js.upper_limit(model, "s", method="toys", seed=0)
    assert_within(limit.observed, limit.observed_error, exact, 1e-5 * exact)
    assert js.upper_limit(model, "s", method="asymptotic").observed == pytest.approx(
        exact, rel=0.01
    )


def test_a_signal_that_is_far_from_linear():
    quartic = js.Model.from_distributions(
        lambda p, d: {"n": js.Poisson(p["s"] ** 4 + 100)}, {"s": js.Uniform(0, 30)}, {"n": 90}
    )
    limit = js.upper_limit(quartic, "s", method="asymptotic")
    straight = js.upper_limit(count(90, 100), "s", method="asymptotic")
    assert np.r_[limit.observed, limit.expected] ** 4 == pytest.approx(
        np.r_[straight.observed, straight.expected], rel=1e-4
    )


def test_bands_stay_in_order_where_cls_is_not_monotonic():
    assert (np.diff(js.upper_limit(on_off(7, 0, 1), "s", seed=0).expected) > 0).all()


def test_a_limit_at_the_bound_is_not_valid():
    narrow = count(3, 3, k=0.1).with_parameters(s=js.Uniform(0, 10))
    for method in ("auto", "asymptotic", "toys"):
        with pytest.warns(js.JaxstatWarning, match="upper bound of 's', 10"):
            assert js.upper_limit(narrow, "s", method=method, seed=0).observed == 10


def test_no_sensitivity_far_tails_and_units():
    assert js.cls(GAUSSIAN, "mu", 0, seed=0).observed == 1
    limit = js.upper_limit(GAUSSIAN, "mu", seed=0)
    assert (limit.method, limit.checked) == ("asymptotic", True)
    assert limit.observed == pytest.approx(1.959964, rel=1e-5)
    far = js.cls(GAUSSIAN.with_data({"x": -40}), "mu", 1, seed=0)
    assert far.observed == pytest.approx(2.51398e-18, rel=1e-4, abs=0)
    assert not far.checked
    for sd in (1e-12, 1e9):
        scaled = js.upper_limit(GAUSSIAN.with_data({"sd": sd}), "mu", method="asymptotic")
        assert scaled.observed / sd == pytest.approx(1.959964, rel=1e-5)
    shifted = js.upper_limit(GAUSSIAN.with_data({"x": 7}), "mu", null=7, method="asymptotic")
    assert shifted.observed == pytest.approx(8.959964)


def test_errors_are_honest():
    model = GAUSSIAN.with_data({"x": 0.7})
    exact = js.upper_limit(model, "mu", method="asymptotic")
    runs = [js.upper_limit(model, "mu", method="toys", toys=2000, seed=seed) for seed in range(25)]
    pulls = [
        (np.r_[r.observed, r.expected] - np.r_[exact.observed, exact.expected])
        / np.r_[r.observed_error, r.expected_errors]
        for r in runs
    ]
    assert np.abs(np.mean(pulls, axis=0)).max() < 1
    assert 0.6 < np.std(pulls) < 1.4
    rough, fine = (
        js.upper_limit(model, "mu", method="toys", precision=p, seed=0) for p in (0.03, 0.004)
    )
    assert fine.observed_error < 0.004 * fine.observed < rough.observed_error


@pytest.mark.parametrize("x", [-1.5, 0.0, 2.0])
def test_a_model_that_cannot_simulate_says_so(x):
    limit = js.upper_limit(model_of(lambda mu: normal(x, mu), mu=js.Free(1.0, low=0)), "mu")
    exact = js.upper_limit(GAUSSIAN.with_data({"x": x}), "mu", method="asymptotic")
    assert np.r_[limit.observed, limit.expected] == pytest.approx(
        np.r_[exact.observed, exact.expected], rel=1e-4
    )
    assert not limit.checked
    assert "cannot simulate" in str(limit)
    assert "observed profile" in str(limit)


def test_a_plain_model_with_its_own_toys():
    model = js.Model(
        lambda p, n: n * jnp.log(p["s"] + 3) - p["s"],
        {"s": js.Uniform(0, 50)},
        3.0,
        simulate=lambda key, p, n: js.Poisson(p["s"] + 3).sample(key),
    )
    limit = js.upper_limit(model, "s", precision=0.02, seed=0)
    assert limit.method == "toys"
    assert_within(limit.observed, limit.observed_error, 5.39545)


def test_unbinned_events_that_only_count():
    def observe(p, data):
        return {"x": js.PoissonProcess(lambda x: p["s"] + 3 + 0 * x, 0, 1, total=p["s"] + 3)}

    model = js.Model.from_distributions(observe, {"s": js.Uniform(0, 50)}, {"x": [0.1, 0.5, 0.7]})
    limit = js.upper_limit(model, "s", precision=0.02, seed=0)
    assert_within(limit.observed, limit.observed_error, 5.39545)


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda: js.upper_limit(COUNT, "s", level=90), "level is 90"),
        (lambda: js.upper_limit(COUNT, "s", level=1.2), "level is 1.2"),
        (lambda: js.upper_limit(ON_OFF.fix(s=1), "s"), "fixed"),
        (lambda: js.upper_limit(COUNT, "signal"), "no parameter 'signal'"),
        (lambda: js.upper_limit(COUNT, "s", null=-1), "outside the range"),
        (lambda: js.cls(COUNT, "s", 500), "outside the range"),
        (lambda: js.cls(COUNT, "s", 1, method="exact"), "method is"),
        (lambda: js.cls(COUNT, "s", 1, toys=0.5), "toys is"),
        (lambda: js.cls(COUNT, "s", 1, precision=5), "precision is"),
        (lambda: js.cls(ON_OFF.with_parameters(b=js.Normal(4, 1)), "s", 1), "Measured"),
        (
            lambda: js.cls(model_of(lambda x: normal(x), x=js.Free(1)), "x", 1, method="toys"),
            "simulate",
        ),
    ],
)
def test_bad_requests(ask, message):
    with pytest.raises(ValueError, match=message):
        ask()


def test_results_plot_and_survive_a_file(tmp_path):
    results = [
        js.upper_limit(COUNT, "s", seed=0),
        js.upper_limit(COUNT, "s", method="asymptotic"),
        js.cls(COUNT, "s", 4, seed=0),
        js.significance(count(9, 3), "s", seed=0),
        js.sensitivity(COUNT, "s", seed=0),
        js.power(COUNT, "s", [5, 10], seed=0),
        js.statistic_distribution(COUNT, "s", 4, seed=0),
    ]
    for result in results:
        result.save(tmp_path / "result.npz")
        loaded = js.load(tmp_path / "result.npz", result.model)
        assert str(loaded) == str(result)
        assert loaded.plot().has_data()
        plt.close("all")
    scan = results[1].scan
    assert np.interp(results[1].observed, scan["values"], scan["observed"]) == pytest.approx(
        0.05, rel=0.05
    )
