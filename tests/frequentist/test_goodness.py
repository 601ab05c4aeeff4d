"""Goodness of fit: exact where χ² is, uniform under the model, and small for a wrong one."""

from functools import cache

import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy import stats

import jaxstat as js
from jaxstat.frequentist.discrepancies import anderson_darling, deviance
from tests.support import SIGMAS

X = np.linspace(0, 1, 12)
Y = np.random.default_rng(0).normal(1 + 2 * X, 1.2)
LINE = {"a": js.Free(0.0), "b": js.Free(1.0)}


def straight(y=Y, parameters=LINE):
    return js.Model.from_distributions(
        lambda p, d: {"y": js.Normal(p["a"] + p["b"] * X, 1)}, parameters, {"y": y}
    )


@cache
def falling():
    def observe(p, data):
        return {"n": js.Poisson(p["n"] * jnp.exp(-p["k"] * X))}

    parameters = {"n": js.Uniform(0, 100), "k": js.Measured(2, 0.5)}
    return js.Model.from_distributions(observe, parameters, {"n": np.ones(12)})


@cache
def decays():
    def observe(p, data):
        def intensity(t):
            return p["n"] * p["k"] * jnp.exp(-p["k"] * t) / -jnp.expm1(-5 * p["k"])

        return {"t": js.PoissonProcess(intensity, 0, 5, total=p["n"])}

    parameters = {"n": js.Uniform(0, 1000), "k": js.Uniform(0.01, 5)}
    return js.Model.from_distributions(observe, parameters, {"t": [1.0, 2.0]})


def assert_p(found, expected):
    assert abs(found.p_value - expected) < SIGMAS * found.p_value_error


def test_a_linear_model_follows_chi_squared(tmp_path):
    model, squares = straight(), np.polyfit(X, Y, 1, full=True)[1][0]
    found = js.goodness_of_fit(model, toys=4000, seed=1)
    assert found.observed == {("y", "deviance"): pytest.approx(squares)}
    assert_p(found, stats.chi2.sf(squares, 10))
    found.save(tmp_path / "fit.npz")
    loaded = js.load(tmp_path / "fit.npz", model)
    assert repr(loaded) == repr(found)
    assert loaded.plot().get_xlabel() == "deviance"
    plt.close("all")


def test_combined_masked_and_measured_terms_count():
    parameters = LINE | {"b": js.Measured(1.0, 0.5)}
    masked = np.ma.array(Y[::-1] + 4 * X - 2, mask=X > 0.8)
    model = js.combine({"one": straight(Y, parameters), "two": straight(masked, parameters)})
    found = js.goodness_of_fit(model, toys=4000, seed=2)
    assert list(found.p_values) == ["one / y", "two / y", "Measured"]
    assert found.observed["Measured", "deviance"] == pytest.approx(4 * (found.values["b"] - 1) ** 2)
    assert_p(found, stats.chi2.sf(sum(found.observed.values()), 12 + masked.count() + 1 - 2))


@pytest.mark.slow
def test_a_function_with_a_simulator():
    model = js.Model(
        lambda p, y: -0.5 * jnp.square(y - p["a"] - p["b"] * X).sum(), LINE, Y,
        simulate=lambda key, p, y: p["a"] + p["b"] * X + jax.random.normal(key, y.shape),
    )  # fmt: skip
    design = np.c_[X**0, X]
    projector = np.eye(12) - design @ np.linalg.pinv(design)
    rows = np.vstack([Y, np.random.default_rng(0).normal(size=(100_000, 12))])
    squares = np.square(rows @ projector) @ (1 / projector.diagonal())
    assert_p(js.goodness_of_fit(model, seed=3), np.mean(squares >= squares[0]))


@pytest.mark.parametrize(
    ("make", "truth", "repeats"),
    [
        (falling, {"n": 3, "k": 2}, 30),
        pytest.param(falling, {"n": 3, "k": 2}, 300, marks=pytest.mark.slow),
        pytest.param(decays, {"n": 60, "k": 0.7}, 200, marks=pytest.mark.slow),
    ],
)
def test_p_is_uniform_under_the_model(make, truth, repeats):
    drawn = make().simulate(truth, repeats, seed=4)
    p = [
        js.goodness_of_fit(
            make().with_data(jax.tree.map(lambda leaf, i=i: leaf[i], drawn)), toys=99, seed=i
        ).p_value
        for i in range(repeats)
    ]
    assert stats.kstest(p, "uniform").pvalue > 1e-3


def test_wrong_models_fail():
    rng = np.random.default_rng(5)
    counts = rng.poisson(20 * np.exp(-2 * X) + 30 * (X[7] == X))
    found = js.goodness_of_fit(falling().with_data({"n": counts}), seed=5)
    assert found.p_value < 1e-3
    assert found.toys > 1000
    times = rng.exponential(size=600)
    for wrong in (np.r_[times, rng.normal(1, 0.03, 70)], rng.gamma(2, 0.5, 200)):
        found = js.goodness_of_fit(decays().with_data({"t": wrong[wrong < 5]}), toys=300, seed=5)
        assert found.p_value < 0.01


def test_a_fitted_spread_does_not_hide_a_wrong_shape():
    model = js.Model.from_distributions(
        lambda p, d: {"x": js.Normal(p["mean"], p["sd"])},
        {"mean": js.Free(0.0), "sd": js.Free(1.0, low=0)},
        {"x": np.random.default_rng(6).exponential(size=80)},
    )
    found = js.goodness_of_fit(model, toys=500, seed=6)
    x = model.data["x"]
    expected = anderson_darling(stats.norm.cdf(x, x.mean(), x.std())[None])[0]
    assert found.observed["x", "Anderson-Darling"] == pytest.approx(expected, rel=1e-3)
    assert found.p_value < 0.01


@pytest.mark.slow
def test_a_correlation_that_no_margin_shows():
    model = js.Model.from_distributions(
        lambda p, d: {"xy": js.PoissonProcess(lambda xy: p["n"] + 0 * xy[0], [0, 0], [1, 1])},
        {"n": js.Free(100.0, low=0)},
        {"xy": np.random.default_rng(7).random((100, 1)).repeat(2, axis=1)},
    )
    assert js.goodness_of_fit(model, toys=200, seed=7).p_value < 0.01


@pytest.mark.parametrize(
    ("distribution", "x", "expected"),
    [
        (js.Poisson(2.0), 0.0, 4.0),
        (js.Poisson(2.0), 5.0, 2 * (5 * np.log(2.5) - 3)),
        (js.Binomial(4, 0.5), 4.0, 8 * np.log(2)),
        (js.LogNormal(0, 2), np.exp(3), 2.25),
        (js.MultivariateNormal([0, 0], [[4, 0], [0, 1]]), np.array([2.0, 3.0]), 10),
    ],
)
def test_deviances(distribution, x, expected):
    assert float(deviance(distribution, x)) == pytest.approx(expected)


def test_what_cannot_be_tested():
    with pytest.raises(ValueError, match="cannot simulate"):
        js.goodness_of_fit(js.Model(lambda p, _: -(p["a"] ** 2), {"a": js.Free(1.0)}))
    with pytest.raises(ValueError, match="Measured"):
        js.goodness_of_fit(straight(Y, LINE | {"b": js.Normal(0, 1)}))
    saturated = js.Model.from_distributions(
        lambda p, d: {"y": js.Normal(p["a"], 1)}, {"a": js.Free(0.0)}, {"y": 1.0}
    )
    with pytest.warns(js.JaxstatWarning, match="nothing to test"):
        assert js.goodness_of_fit(saturated, seed=8).p_value == 1


@pytest.mark.parametrize(
    ("family", "sample"),
    [
        (lambda p: js.Categorical(jnp.array([p, 1 - p, 1 - p]) / (2 - p)), [0] * 20 + [1] * 40),
        (lambda p: js.Binomial(1, p / 100 + np.full(60, 0.5)), [1] * 55 + [0] * 5),
        (lambda p: js.Poisson(20 * p), [10] * 60),
    ],
)
def test_a_discrete_sample_with_the_wrong_frequencies_is_rejected(family, sample):
    model = js.Model.from_distributions(
        lambda p, d: {"k": family(p["p"])}, {"p": js.Uniform(0, 1)}, {"k": sample}
    )
    assert js.goodness_of_fit(model, toys=500, seed=0).p_value < 0.005
    usual = model.with_data({"k": model.simulate({"p": 0.5}, 1, seed=0)["k"][0]})
    assert js.goodness_of_fit(usual, toys=500, seed=0).p_value > 0.005


def test_choices_are_judged_by_their_counts():
    def observe(p, data):
        return {"k": js.Categorical(jnp.array([p["a"], 1 - p["a"], 1 - p["a"]]) / (2 - p["a"]))}

    sample = [0] * 300 + [1] * 280 + [2] * 320
    model = js.Model.from_distributions(observe, {"a": js.Uniform(0, 1)}, {"k": sample})
    expected = stats.power_divergence([300, 280, 320], lambda_="log-likelihood").statistic
    found = js.goodness_of_fit(model, toys=100, seed=0)
    assert found.observed["k", "deviance"] == pytest.approx(expected, abs=1e-4)
