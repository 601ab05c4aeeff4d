import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import optimize, stats

import jaxstat as js
from tests.frequentist.experiments import COUNT, count
from tests.support import SIGMAS

NORMAL = js.Model.from_distributions(
    lambda p, d: {"x": js.Normal(p["mu"] + p["offset"], 1.0)},
    {"mu": js.Free(1.0, 0), "offset": 0.0},
    {"x": 0.5},
)
PLANE = js.Model.from_distributions(
    lambda p, d: {"x": js.Normal(jnp.array([p["a"], p["a"] + p["b"]]), 1.0)},
    {"a": js.Free(0.0), "b": js.Free(0.0)},
    {"x": [1.0, 3.0]},
)
PHASE = js.Model.from_distributions(
    lambda p, d: {"x": js.Normal(p["r"] * jnp.array([jnp.cos(p["phi"]), jnp.sin(p["phi"])]), 1.0)},
    {"phi": js.Uniform(0, 2 * np.pi, periodic=True), "r": 3.0},
    {"x": [3.0, 0.0]},
)


def count_p_values(n, b, signals):
    counts, rates = np.arange(100), np.asarray(signals)[:, None] + b
    chances = stats.poisson.pmf(counts, rates)
    ratios = chances / stats.poisson.pmf(counts, np.maximum(counts, b))
    return (chances * (ratios <= ratios[:, [n]])).sum(axis=1)


def assert_ends(result, expected):
    pulls = [
        (end - true) / (error + 1e-12)
        for end, true, error in zip(result.interval, expected, result.errors, strict=True)
    ]
    assert result.valid
    assert np.abs(pulls).max() < SIGMAS, pulls


@pytest.fixture(scope="module")
def six():
    return js.neyman(count(6, 3.0), "s", seed=0)


@pytest.fixture(scope="module")
def ellipse():
    return js.neyman(PLANE, ("a", "b"), grid=9, seed=0)


def test_one_count_gives_the_interval_and_belt_of_feldman_and_cousins(six):
    assert six.exact
    assert tuple(six.interval) == pytest.approx((0.152, 8.469), abs=1e-3)
    assert six.p_values == pytest.approx(count_p_values(6, 3, six.grid), abs=2e-4, rel=0.3)
    assert six.belt[np.argmin(np.abs(six.grid - 0.5))] == pytest.approx([0, 3], abs=1e-4)
    assert six.contains([0.1, 0.2, 8.4, 8.5]).tolist() == [False, True, True, False]


def test_random_counts_and_levels_match_the_exact_construction():
    rng = np.random.default_rng(0)
    for level in (0.68, 0.95, 0.9999):
        n, b = int(rng.integers(15)), rng.uniform(0, 8)
        exact = js.counting.feldman_cousins(n, b, level, adjusted=False)
        found = js.neyman(count(n, b), "s", level=level, seed=0).interval
        assert tuple(found) == pytest.approx(tuple(exact), abs=2e-3)


def test_gaps_are_kept_as_segments():
    result = js.neyman(count(0, 3.5), "s", seed=0)
    fine = np.linspace(0, 3, 30_001)
    accepted = count_p_values(0, 3.5, fine) > 0.1
    edges = np.r_[0, fine[1:][np.diff(accepted)]]
    assert len(edges) > 2
    assert np.ravel(result.interval.segments) == pytest.approx(edges, abs=2e-3)
    assert result.interval.low_at_bound and not result.interval.high_at_bound


@pytest.mark.parametrize(
    ("ordering", "n", "high"), [("upper", 1, 0.890), ("upper", 0, np.nan), ("central", 3, 4.754)]
)
def test_classical_orderings(ordering, n, high):
    result = js.neyman(count(n, 3.0), "s", ordering=ordering, seed=0)
    assert result.interval.high == pytest.approx(high, abs=1e-3, nan_ok=True)
    assert result.valid and ("empty" in repr(result)) == (n == 0)
    result.plot(kind="statistic")


def test_bounded_normal_to_the_precision_asked_for():
    result = js.neyman(NORMAL, "mu", precision=0.005, seed=0)
    assert_ends(result, (0, 0.5 + stats.norm.ppf(0.95)))
    assert 0 < result.errors[1] <= 0.005 * result.interval.high
    low = js.neyman(NORMAL.with_data({"x": -1.0}), "mu", level=0.95, seed=0)
    assert low.interval.high == pytest.approx(1.10, abs=0.005 + SIGMAS * low.errors[1])


def test_a_nuisance_is_profiled_and_its_measurement_redrawn():
    model = NORMAL.with_parameters(mu=js.Free(0.0), offset=js.Measured(1.0, 2.0))
    half = stats.norm.ppf(0.95) * math.sqrt(5)
    assert_ends(js.neyman(model, "mu", grid=7, seed=0), (-0.5 - half, -0.5 + half))


@pytest.mark.slow
def test_a_fixed_number_of_toys_and_a_seed():
    first, again, other = (
        js.neyman(NORMAL, "mu", ordering="upper", toys=500, grid=5, seed=s) for s in (1, 1, 2)
    )
    assert first.toys == 500 * len(first.grid)
    assert first.interval == again.interval != other.interval
    assert_ends(first, (0, 0.5 + stats.norm.ppf(0.9)))


@pytest.mark.slow
def test_a_model_that_only_simulates_converges_too():
    model = js.Model(
        lambda p, d: js.Poisson(p["s"] + 3).log_prob(d["n"]),
        {"s": js.Uniform(0, 50)},
        {"n": 10},
        simulate=lambda key, p, d: {"n": jax.random.poisson(key, p["s"] + 3)},
    )
    result = js.neyman(model, "s", seed=0)
    assert not result.exact
    assert tuple(result.interval) == pytest.approx((2.633, 13.5), abs=SIGMAS * 0.01 * 10.9)


@pytest.mark.slow
def test_an_interval_across_a_periodic_seam():
    result = js.neyman(PHASE, "phi", seed=0)
    x = np.random.default_rng(0).normal([3, 0], 1, (200_000, 2))
    critical = np.quantile(6 * (np.hypot(*x.T) - x[:, 0]), 0.9)
    half = optimize.brentq(lambda phi: 18 * (1 - np.cos(phi)) - critical, 0, 3)
    assert_ends(result, (2 * np.pi - half, half))
    assert result.contains([0.1, -0.1, 6.2, 3.0]).tolist() == [True, True, True, False]
    assert np.abs(result.belt.mean(axis=1) - result.grid).max() < 0.2
    blind = js.neyman(PHASE.with_data({"x": [0.05, 0.0]}), "phi", grid=7, seed=0).interval
    assert tuple(blind) == (0, 2 * np.pi) and blind.low_at_bound


def test_a_normal_region_is_the_ellipse(ellipse):
    (curve,) = ellipse.contour()
    radii = np.hypot(curve[:, 0] - 1, curve.sum(axis=1) - 3) / math.sqrt(-2 * math.log(0.1))
    assert ellipse.valid and (curve[0] == curve[-1]).all()
    assert np.abs(radii - 1).max() < SIGMAS * 2 * 0.01
    near = ellipse.delta < 8
    pulls = (ellipse.p_values - np.exp(-ellipse.delta / 2))[near] / (ellipse.p_errors[near] + 1e-3)
    assert np.abs(pulls).max() < SIGMAS
    assert ellipse.contains([1, 1, 99], [2, 5, 2]).tolist() == [True, False, False]


def test_a_grid_that_cuts_the_region_is_not_valid():
    with pytest.warns(js.JaxstatWarning, match="edge of the grid"):
        assert not js.neyman(PLANE, ("a", "b"), grid=([0, 1, 2], [1, 2, 3]), seed=0).valid


@pytest.mark.slow
def test_a_parameter_that_drops_out():
    model = PHASE.with_parameters(r=js.Uniform(0, 10)).with_data({"x": [1.0, 0.0]})
    result = js.neyman(model, ("r", "phi"), grid=11, seed=0)
    r, phi = np.meshgrid(*result.grid, indexing="ij")
    expected = np.exp(-((r * np.cos(phi) - 1) ** 2 + (r * np.sin(phi)) ** 2) / 2)
    pulls = ((result.p_values - expected) / (result.p_errors + 1e-3))[expected > 0.02]
    assert result.valid and np.abs(pulls).max() < SIGMAS
    assert result.contains(0, np.linspace(-7, 7, 9)).all()


def test_files_and_plots(six, ellipse, tmp_path):
    for result, model in ((six, six.model), (ellipse, None)):
        result.save(tmp_path / "result.npz")
        loaded = js.load(tmp_path / "result.npz", model)
        assert repr(loaded) == repr(result)
        assert loaded.plot().get_legend()
    assert six.plot(kind="p-value").get_yscale() == "log"
    with pytest.raises(AttributeError, match="contour"):
        _ = ellipse.interval


@pytest.mark.parametrize(
    ("model", "names", "options", "message"),
    [
        (COUNT, "s", {"level": 90}, "probability"),
        (COUNT, "s", {"ordering": "lower"}, "Choose from"),
        (COUNT, "s", {"toys": 0}, "whole number"),
        (COUNT, "s", {"toys": 20}, "too few"),
        (COUNT, "s", {"grid": [-1, 2]}, "outside its bounds"),
        (COUNT, ["s"], {}, "tuple of two"),
        (NORMAL, "offset", {}, "fixed"),
        (PLANE, ("a", "a"), {}, "twice"),
        (PLANE, ("a", "b"), {"ordering": "upper"}, "one parameter"),
        (PHASE, "phi", {"ordering": "central"}, "periodic"),
        (js.Model(lambda p, _: -(p["x"] ** 2), {"x": js.Free(0.0)}), "x", {}, "simulate"),
    ],
)
def test_bad_input(model, names, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        js.neyman(model, names, **options)
