import math

import numpy as np
import pytest
from scipy import stats

import jaxstat as js
from tests.support import SIGMAS

COUNT = js.Model.from_distributions(
    lambda p, d: {"n": js.Poisson(p["s"] + p["b"])}, {"s": js.Uniform(0, 50), "b": 3.0}, {"n": 3}
)
NORMAL = js.Model.from_distributions(
    lambda p, d: {"x": js.Normal(p["mu"] + p["offset"], 1.0)},
    {"mu": js.Free(0.0), "offset": js.Measured(0.0, 1.0)},
    {"x": 0.5},
)
ON_OFF = js.Model.from_distributions(
    lambda p, d: {"on": js.Poisson(p["s"] + p["b"]), "off": js.Poisson(p["b"])},
    {"s": js.Uniform(0, 50), "b": js.Uniform(0, 50)},
    {"on": 3, "off": 1},
)
COUNTS = np.arange(80)


def assert_coverage(result, expected):
    pulls = (result.coverage - expected) / result.errors
    assert result.valid and not result.failed.any()
    assert np.abs(pulls).max() < SIGMAS, pulls


def count_of(model):
    return float(model.data["n"])


@pytest.mark.parametrize("kind", ["two-sided", "upper", "lower"])
def test_profile_intervals_cover_as_those_of_each_toy_do(kind):
    def interval(model):
        return js.fit(model).interval("s", level=0.9, kind=kind)

    batched = js.coverage(COUNT, "s", [0.5, 4], level=0.9, kind=kind, toys=5000, seed=0)
    single = js.coverage(COUNT, "s", [0.5, 4], interval, toys=5000, seed=0)
    assert batched.coverage.tolist() == single.coverage.tolist()
    assert single.level == 0.9 and single.method == "interval"


def test_neyman_on_one_count():
    result = js.coverage(COUNT, "s", 0.5, "neyman", seed=0)
    assert_coverage(result, stats.poisson.cdf(6, 3.5))
    central = js.coverage(COUNT, "s", 0.5, "neyman", kind="central", seed=0)
    assert_coverage(central, np.diff(stats.poisson.cdf([0, 7], 3.5)))


def test_cls_on_one_count():
    values = np.array([0, 2, 4, 8.0])
    rates = values[:, None] + 3
    kept = stats.poisson.cdf(COUNTS, rates) >= 0.05 * stats.poisson.cdf(COUNTS, 3)
    expected = (stats.poisson.pmf(COUNTS, rates) * kept).sum(axis=1)
    assert_coverage(js.coverage(COUNT, "s", values, "cls", toys=20_000, seed=0), expected)


@pytest.mark.slow
def test_a_normal_model_with_a_nuisance_covers_exactly():
    assert_coverage(js.coverage(NORMAL, "mu", [-1, 2], toys=3000, seed=0), js.ONE_SIGMA)
    assert_coverage(js.coverage(NORMAL, "mu", 1, "neyman", level=0.8, toys=600, seed=0), 0.8)


@pytest.mark.slow
def test_batched_neyman_follows_the_nuisance_of_each_toy():
    def interval(model):
        return js.neyman(model, "s", grid=5, seed=0).interval

    options = {"nuisances": {"b": 0.7}, "toys": 300, "seed": 0}
    batched = js.coverage(ON_OFF, "s", 1.0, "neyman", **options)
    assert batched.coverage == js.coverage(ON_OFF, "s", 1.0, interval, **options).coverage


@pytest.mark.slow
def test_a_credible_limit_with_a_flat_prior_is_that_of_cls():
    result = js.coverage(COUNT, "s", 0.5, "credible", level=0.2, kind="upper", toys=100, seed=0)
    kept = stats.poisson.cdf(COUNTS, 3.5) >= 0.8 * stats.poisson.cdf(COUNTS, 3)
    assert_coverage(result, stats.poisson.pmf(COUNTS, 3.5) @ kept)


def test_equal_toys_are_evaluated_once_and_undercoverage_is_flagged(tmp_path):
    seen = []

    def root_n(model):
        seen.append(n := count_of(model))
        return n - 3 - math.sqrt(n), n - 3 + math.sqrt(n)

    result = js.coverage(COUNT, "s", [0.5, 1.0], root_n, level=0.8, seed=0)
    held = np.abs(COUNTS - [[3.5], [4]]) <= np.sqrt(COUNTS)
    assert_coverage(result, (stats.poisson.pmf(COUNTS, [[3.5], [4]]) * held).sum(axis=1))
    assert len(seen) == len(set(seen)) + 1  # The data come first.
    assert result.undercovers.all() and "undercovers at 2" in repr(result)
    result.save(tmp_path / "coverage.npz")
    loaded = js.load(tmp_path / "coverage.npz", COUNT)
    assert repr(loaded) == repr(result)
    assert len(loaded.plot(result.plot()).get_legend().get_texts()) == 3


def test_true_nuisances_are_the_best_fit_or_given():
    def off_is_empty(model):
        return (0, 50) if model.data["off"] == 0 else (math.nan, math.nan)

    assert_coverage(js.coverage(ON_OFF, "s", 1, off_is_empty, seed=0), math.exp(-1))
    given = js.coverage(ON_OFF, "s", 1, off_is_empty, nuisances={"b": 2}, seed=0)
    assert_coverage(given, math.exp(-2))
    assert given.nuisances["b"] == 2


def test_failed_toys_are_counted_as_misses():
    def fragile(model):
        return 0, 50 + 1 / count_of(model)

    with pytest.warns(js.JaxstatWarning, match="division by zero"):
        result = js.coverage(COUNT, "s", 0, fragile, toys=1000, seed=0)
    assert 0 < result.failed[0] == round(1000 * (1 - result.coverage[0]))


@pytest.mark.parametrize(
    ("values", "method", "options", "message"),
    [
        (1, "wilks", {}, "Choose from"),
        (1, "profile", {"level": 90}, "probability"),
        (1, "neyman", {"kind": "hpd"}, "Choose from"),
        ([], "profile", {}, "one or more"),
        ([1, -1], "profile", {}, "outside the range"),
        ([np.nan], "profile", {}, "finite"),
        (1, "profile", {"nuisances": {"b": -1}}, "Keep it in"),
        (1, "profile", {"nuisances": {"s": 1}}, "tested"),
        (1, lambda model: 3.0, {}, "pair of numbers"),
    ],
)
def test_bad_input(values, method, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        js.coverage(ON_OFF, "s", values, method, **options)


@pytest.mark.parametrize(("kind", "most"), [("upper", math.inf), ("central", 6)])
def test_signed_orderings_cover_a_truth_on_its_bound_as_their_intervals_do(kind, most):
    holds = (COUNTS >= 1) & (most >= COUNTS)
    result = js.coverage(COUNT, "s", [0], "neyman", level=0.9, kind=kind, seed=0)
    assert_coverage(result, stats.poisson.pmf(COUNTS, 3) @ holds)
