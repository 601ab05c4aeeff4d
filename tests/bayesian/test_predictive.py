"""Draws from the prior, and predictive checks."""

import jax
import jax.numpy as jnp
import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy import stats

import jaxstat as js
from tests.support import SIGMAS, assert_mean, assert_moments, model_of, normal, wall

matplotlib.use("agg")
X = np.linspace(0, 1, 30)
FLAT = js.Model.from_distributions(
    lambda p, d: {"n": js.Poisson(p["rate"] + 0 * d["x"])},
    {"rate": js.Exponential(0.05)},
    {"n": np.zeros(30, int), "x": X},
)


def flat_counts(counts):
    return FLAT.with_data({"n": counts})


def test_the_prior_has_hierarchies_measurements_and_log_prior(tmp_path):
    model = model_of(
        lambda **p: 0.0,
        lambda **p: wall(p["half"] > 0),
        mu=js.Normal(1, 3),
        theta=lambda p: js.Normal(p["mu"], 4),
        gain=js.Measured(5, 0.5),
        counted=js.Measured(24, lambda b: js.Poisson(5 * b)),
        held=js.Measured(9, 0.1, prior=js.Normal(0, 2)),
        half=js.Normal(0, 1),
    )
    prior = js.sample_prior(model, 4000, seed=0)
    draws = np.stack(list(prior.samples.values()), axis=-1)[None]
    mean, sd = stats.halfnorm.mean(), stats.halfnorm.std()
    assert_moments(draws, [1, 1, 5, 5, 0, mean], np.array([3, 5, 0.5, 1, 2, sd]))
    prior.save(tmp_path / "p")
    assert str(js.load(tmp_path / "p", model)) == str(prior)
    assert str(prior).startswith("Prior: 4,000 draws")


@pytest.mark.slow
def test_a_log_prior_too_sharp_for_rejection():
    model = model_of(lambda x: 0.0, lambda x: normal(x, 0.5, 1e-3), x=js.Uniform(0, 1, size=2))
    assert_moments(js.sample_prior(model, seed=0).samples["x"][None], 0.5, 1e-3, 1000)


def test_tail_probabilities_count_ties():
    model = js.Model.from_distributions(
        lambda p, d: {"k": js.Binomial(4, p["q"])}, {"q": js.Uniform(0, 1)}, {"k": 3}
    )
    check = js.predictive_check(model, lambda d: d["k"], n=4000, seed=0)
    error = SIGMAS * 0.5 / np.sqrt(4000)
    assert check.above["statistic"] == pytest.approx(0.4, abs=error)
    assert check.below["statistic"] == pytest.approx(0.8, abs=error)
    assert (check.kind, check.consistent, check.bands()["k"].median) == ("prior", True, 2)
    check.plot()
    check.plot(kind="data")
    plt.close("all")


@pytest.mark.parametrize(
    ("rates", "culprit"),
    [
        (20 + 0 * X, None),
        (20 * np.random.default_rng(1).gamma(4, 1 / 4, 30), "χ²"),
        (20 + 30 * (np.arange(30) == 7), "largest residual"),
        (8 + 24 * X, "neighbour correlation"),
    ],
)
def test_a_wrong_model_is_caught_and_a_right_one_is_not(rates, culprit):
    counts = np.random.default_rng(0).poisson(rates)
    check = js.predictive_check(js.rejection(flat_counts(counts), seed=0), seed=0)
    assert check.valid
    assert check.consistent == (culprit is None) == ("NOT CONSISTENT" not in str(check))
    assert culprit is None or check.above[culprit] < 0.01
    assert_mean(check.replicated["n"].mean(axis=1)[None], (1 + counts.sum()) / 30.05, 0.03)


@pytest.mark.slow
def test_prior_p_values_are_uniform():
    toys = js.sample_prior(FLAT, 60, seed=0).predict()["n"]
    found = [
        js.predictive_check(flat_counts(toy), n=200, seed=seed).p_value
        for seed, toy in enumerate(toys)
    ]
    assert stats.kstest(found, "uniform").pvalue > 1e-4


def test_masked_and_unbinned_data_together(tmp_path):
    rng = np.random.default_rng(0)
    counts = np.ma.array(rng.poisson(20, 30), mask=np.arange(30) == 3)
    counts.data[3] = 10_000
    events = js.Model.from_distributions(
        lambda p, d: {"t": js.PoissonProcess(lambda t: p["rate"] + 0 * t, 0, 10)},
        {"rate": js.Exponential(0.05)},
        {"t": rng.uniform(0, 10, 200)},
    )
    model = js.combine({"$a": flat_counts(counts), "b": events})
    posterior = js.rejection(model, seed=0)
    statistics = {"most": lambda d: d["$a"]["n"].max(), "events": lambda d: len(d["b"]["t"])}
    check = js.predictive_check(posterior, statistics, n=200, seed=0)
    assert check.consistent
    assert check.observed == {"most": counts.max(), "events": 200}
    assert_mean(check.statistics["events"][None], 10 * posterior.mean("rate"))
    bands = check.bands(level=0.9)
    assert np.isnan(bands["$a / n"].observed[3])
    assert bands["b / t"].observed.sum() == 200

    check.save(tmp_path / "c")
    loaded = js.load(tmp_path / "c")
    assert str(loaded) == str(js.load(tmp_path / "c", model)) == str(check)
    assert loaded.replicated["$a"]["n"].mask[:, 3].all()
    for axes in (loaded.plot(), loaded.plot(x="x")):
        assert len(axes) == 2
        axes[0].figure.canvas.draw()
    plt.close("all")

    bunched = model.with_data({"b": {"t": 10 * rng.beta(3, 3, 200)}})
    check = js.predictive_check(js.rejection(bunched, seed=0), n=200, seed=0)
    assert not check.consistent
    assert check.above["b / t: χ²"] < 0.01


def test_a_model_with_its_own_simulate_and_bare_data():
    model = js.Model(
        lambda p, y: normal(y, p["mu"]),
        {"mu": js.Normal(0, 1)},
        3 * np.random.default_rng(0).standard_normal(20),
        simulate=lambda key, p, y: p["mu"] + jax.random.normal(key, y.shape),
    )
    check = js.predictive_check(model, np.std, seed=0)
    assert check.above == {"std": pytest.approx(1 / 1001)}
    assert not check.consistent


def test_bad_input():
    model = flat_counts(np.ones(30, int))
    for arguments, message in [
        ((model.with_parameters(rate=js.Free(1, 0)),), "no prior to draw 'rate'"),
        ((model.with_parameters(rate=js.Normal(1, 1)),), "NaN or infinite at rate=-"),
        ((model_of(lambda x: jnp.sin(x), x=js.Normal(0, 1)),), "cannot simulate"),
        ((model.data,), "Model or a Posterior"),
        ((model, "mean"), "Pass a function"),
        ((model, lambda d: d["n"]), "Return one number"),
        ((model, lambda d: np.nan), "NaN for the data"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            js.predictive_check(*arguments, seed=0)
    with pytest.raises(ValueError, match="n is 0"):
        js.sample_prior(model, 0)
