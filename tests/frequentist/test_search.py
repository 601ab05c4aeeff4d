"""Searches over a position, against exact global p-values and iminuit's scan of Fermi photons."""

import json
from functools import cache

import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy import stats

import jaxstat as js
from benchmarks.paths import data_file
from jaxstat.frequentist.experiment import Experiment
from jaxstat.frequentist.injections import rough_signals
from jaxstat.frequentist.scanner import Scanner
from tests.support import SIGMAS, published

BINS = np.arange(12.0)
X = np.linspace(0, 10, 50)


@cache
def in_one_bin(kind):
    """Independent bins, so that the global p-value is 1 − (1 − p)ⁿ."""

    def observe(p, data):
        signal = p["s"] * (p["row"] * 4 + p["bin"] == BINS)
        return {"y": js.Normal(signal, 1) if kind == "normal" else js.Poisson(signal + 0.3)}

    parameters = {"s": js.Free(1.0), "bin": 0.0, "row": 0.0}
    return js.Model.from_distributions(observe, parameters, {"y": np.zeros(12)})


def excess(kind, height):
    return in_one_bin(kind).with_data({"y": height * (BINS == 5)})


def shape(centre, width):
    return jnp.exp(-0.5 * jnp.square((X - centre) / width))


@cache
def bump(height=2.0):
    def observe(p, data):
        return {"y": js.Normal(p["s"] * shape(p["centre"], p["width"]) + p["b"], 1)}

    y = np.random.default_rng(3).normal(height * np.asarray(shape(6, 0.3)) + 5)
    parameters = {"s": js.Free(1.0), "centre": js.Uniform(0, 10), "width": 0.3, "b": js.Free(4.0)}
    return js.Model.from_distributions(observe, parameters, {"y": y})


def linear_scan(y, centres):
    """The signed significance of the bump at each centre, by least squares."""
    lines = np.asarray(shape(centres[:, None], 0.3))
    lines = lines - lines.mean(axis=1, keepdims=True)
    return y @ lines.T / np.linalg.norm(lines, axis=1)


def assert_global(found, expected, reference_error=0.0):
    error = np.hypot(found.global_p_value_error, reference_error)
    assert abs(found.global_p_value - expected) < SIGMAS * error < 0.6 * expected


@pytest.mark.parametrize("method", ["toys", "asymptotic", "auto"])
@pytest.mark.parametrize("z", [2.0, 5.5])
def test_independent_bins(z, method):
    found = js.search(excess("normal", z), "s", {"bin": BINS}, method=method, seed=1)
    assert found.position == {"bin": 5}
    assert found.ts == pytest.approx(z**2, abs=1e-5)
    assert found.values["s"] == pytest.approx(z, abs=1e-3)
    assert found.checked == (method != "asymptotic")
    assert method in ("auto", found.method)
    local = stats.norm.sf(z)
    assert abs(found.local_p_value - local) <= SIGMAS * found.local_p_value_error + 1e-4 * local
    assert found.upcrossing_p_value == pytest.approx(1 - (1 - local) ** 12, rel=0.03)
    if method != "asymptotic":
        assert_global(found, 1 - (1 - local) ** 12)


@pytest.mark.parametrize("count", [2, 8])
def test_low_counts_overrule_the_formula_and_ties_count(count):
    found = js.search(excess("poisson", count), "s", {"bin": BINS}, seed=2)
    local = stats.poisson.sf(count - 1, 0.3)
    assert (found.method, found.local_method, found.checked) == ("toys", "toys", True)
    assert_global(found, 1 - (1 - local) ** 12)
    assert abs(found.local_p_value - local) < SIGMAS * found.local_p_value_error


def test_two_positions():
    over = {"row": [0, 1, 2], "bin": [0, 1, 2, 3]}
    found = js.search(excess("normal", 4.0), "s", over, seed=3)
    assert (found.position, found.scan.shape) == ({"row": 1, "bin": 1}, (3, 4))
    assert_global(found, 1 - stats.norm.cdf(4) ** 12)
    assert found.plot().get_ylabel() == "bin"
    plt.close("all")
    with pytest.raises(ValueError, match="one position"):
        js.search(excess("normal", 4.0), "s", over, method="asymptotic")


def test_a_range_with_a_nuisance_matches_least_squares(tmp_path):
    model = bump()
    found = js.search(model, "s", {"centre": None}, seed=4)
    grid, y = found.grid["centre"], model.data["y"]
    assert found.scan == pytest.approx(linear_scan(y, grid).clip(0) ** 2, abs=1e-4)
    assert np.sqrt(found.ts) > 0.98 * linear_scan(y, np.linspace(0, 10, 2000)).max()
    noise = np.random.default_rng(0).normal(size=(100_000, len(X)))
    p = np.mean(linear_scan(noise, grid).max(axis=1) ** 2 >= found.ts)
    assert_global(found, p, np.sqrt(p / len(noise)))

    found.save(tmp_path / "search.npz")
    loaded = js.load(tmp_path / "search.npz", model)
    assert repr(loaded) == repr(found)
    assert loaded.plot().get_yscale() == "log"
    plt.close("all")


def test_a_likelihood_that_is_not_concave():
    """The expected value dips before it rises, so a falling likelihood says nothing."""

    def observe(p, data):
        return {"y": js.Normal((p["s"] ** 2 - 0.5 * p["s"]) * (p["bin"] == BINS), 1)}

    parameters = {"s": js.Uniform(0, 5), "bin": 0.0}
    model = js.Model.from_distributions(observe, parameters, {"y": 2.0 * (BINS == 5)})
    found = js.search(model, "s", {"bin": BINS}, method="toys", toys=1000, seed=5)
    assert found.ts == pytest.approx(4, abs=1e-4)
    assert_global(found, 1 - stats.norm.cdf(2) ** 12)


@pytest.mark.parametrize("simulates", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_function_beyond_the_toys_is_unchecked(simulates):
    def simulate(key, p, y):
        return p["s"] * (p["bin"] == BINS) + jax.random.normal(key, y.shape)

    model = js.Model(
        lambda p, y: -0.5 * jnp.square(y - p["s"] * (p["bin"] == BINS)).sum(),
        {"s": js.Free(1.0), "bin": 0.0},
        np.where(BINS == 5, 6, np.tile([0.5, 0.5, -0.5, -0.5], 3)),
        simulate=simulate if simulates else None,
    )
    found = js.search(model, "s", {"bin": BINS}, seed=6)
    assert (found.method, found.checked, found.valid) == ("asymptotic", False, True)
    assert found.global_p_value == pytest.approx(12 * stats.norm.sf(6), rel=0.02)


@pytest.mark.slow
def test_few_events_with_quadrature_and_a_measurement_match_single_fits():
    def observe(p, data):
        def intensity(x):
            return p["s"] * jnp.exp(js.Normal(p["at"], 0.02).log_prob(x)) + p["b"]

        return {"x": js.PoissonProcess(intensity, 0, 1)}

    parameters = {
        "s": js.Uniform(0, 50),
        "at": 0.5,
        "b": js.Measured(5, 1, prior=js.Uniform(0, 20)),
    }
    events = [0.1, 0.29, 0.3, 0.31, 0.55, 0.9]
    model = js.Model.from_distributions(observe, parameters, {"x": events})
    grid = np.linspace(0.1, 0.9, 9)
    found = js.search(model, "s", {"at": grid}, toys=2500, seed=9)
    null = js.fit(model.fix(s=0)).log_likelihood
    heights = np.array([js.fit(model.fix(at=at)).log_likelihood for at in grid])
    assert found.scan == pytest.approx(2 * (heights - null), abs=1e-3)

    toys = model.simulate(js.fit(model.fix(s=0)).values, 40_000, seed=9)
    highest = np.max([js.fit_many(model.fix(at=at), toys).log_likelihood for at in grid], axis=0)
    p = np.mean(2 * (highest - js.fit_many(model.fix(s=0), toys).log_likelihood) >= found.ts)
    assert_global(found, p, np.sqrt(p / 40_000))


def test_no_excess():
    found = js.search(excess("normal", -1.0), "s", {"bin": BINS}, seed=7)
    assert (found.ts, found.global_p_value) == (0, pytest.approx(1, abs=0.05))


@pytest.mark.parametrize(
    ("over", "options", "message"),
    [
        (["centre"], {}, "Pass a dict"),
        ({"center": None}, {}, "centre"),
        ({"s": None}, {}, "is the signal"),
        ({"width": None}, {}, "no finite bounds"),
        ({"centre": [1.0]}, {}, "two or more"),
        ({"centre": (0, 20)}, {}, "outside its bounds"),
        ({"b": [4, 5]}, {}, "still depends on"),
        ({"centre": None}, {"method": "exact"}, "method is"),
        ({"centre": None}, {"toys": 0}, "toys is"),
    ],
)
def test_bad_input(over, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        js.search(bump(), "s", over, **options)


def test_the_fermi_search():
    problem = published("fermi_search")
    expected = json.loads(data_file("references.json").read_text())["fermi_line"]["look_elsewhere"]
    grid = {"e_line": problem.data["grid"]}
    found = js.search(problem.model(), "ns", grid, toys=200, seed=8)
    assert found.ts == pytest.approx(expected["max_ts"], abs=1e-3)
    assert found.position["e_line"] == pytest.approx(expected["at_gev"])
    assert found.local_p_value == pytest.approx(expected["p_local"], rel=1e-3)
    assert found.failed == 0
    assert_global(found, expected["p_global"], expected["p_global_error"])


def test_a_range_resolves_a_narrow_line_on_a_sparse_background():
    def observe(p, data):
        return {"n": js.Poisson(p["s"] * shape(p["centre"], 0.12) + 1e-4)}

    counts = 5 * (np.arange(len(X)) == 41)
    parameters = {"s": js.Uniform(0, 50), "centre": js.Uniform(0, 10)}
    model = js.Model.from_distributions(observe, parameters, {"n": counts})
    found = js.search(model, "s", {"centre": None}, method="asymptotic", seed=0)
    height = js.fit(model.fix(centre=X[41])).log_likelihood
    assert found.ts > 0.97 * 2 * (height - model.log_likelihood({"s": 0, "centre": 5}))


def test_signals_aimed_between_sparse_events_are_of_a_few_events():
    def observe(p, data):
        def intensity(x):
            return p["s"] * jnp.exp(js.Normal(p["centre"], 0.05).log_prob(x)) + p["b"] / 10

        return {"x": js.PoissonProcess(intensity, 0, 10, total=p["s"] + p["b"])}

    parameters = {"s": js.Free(1, low=0), "centre": 5.0, "b": js.Free(5, low=0)}
    model = js.Model.from_distributions(observe, parameters, {"x": [1.2, 6.31, 6.33]})
    scanner = Scanner(Experiment(model, ["s"], "js.search", 0), ["centre"], 0)
    places = [(centre,) for centre in np.linspace(1, 9, 100).tolist()]
    signals = rough_signals(scanner, places, 3, np.random.default_rng(0))[:, scanner.column]
    assert signals.min() > 0.1 and signals.max() < 50


def test_a_scan_with_no_excess_plots():
    found = js.search(excess("poisson", 0), "s", {"bin": BINS}, method="toys", toys=200, seed=0)
    assert found.ts == 0 and found.plot().lines
    plt.close("all")
