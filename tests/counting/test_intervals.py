"""Intervals, belts and coverage, against brute force."""

import numpy as np
import pytest
from scipy import optimize, special, stats

import jaxstat as js
from jaxstat import counting

LEVELS = [0.3, 0.5, js.ONE_SIGMA, 0.9, 0.99, 1 - 1e-6]


def accepts(n, s, b, level, most=160):
    """The definition: the counts with a greater likelihood ratio hold less than the level."""
    k = np.arange(most)
    mean, best = np.add(s, b)[..., None], np.maximum(k, np.asarray(b)[..., None])
    chance = np.exp(special.xlogy(k, mean) - mean - special.gammaln(k + 1))
    ratio = special.xlogy(k, mean) - mean - (special.xlogy(k, best) - best)
    return (chance * (ratio <= ratio[..., [n]])).sum(-1) > 1 - level


def random_cases(seed, count):
    rng = np.random.default_rng(seed)
    backgrounds = rng.uniform(0, 20, count) * rng.choice([0, 0.1, 1, 1], count)
    backgrounds[::4] = backgrounds[::4].round()
    return zip((25 * rng.random(count) ** 2).astype(int), backgrounds, strict=True)


@pytest.mark.parametrize("level", LEVELS)
def test_the_raw_interval_is_the_hull_of_the_accepted_signals(level):
    grid = np.arange(0, 60, 0.02)
    for n, b in random_cases(1, 16):
        low, high = counting.feldman_cousins(n, b, level, adjusted=False)
        inside = grid[accepts(n, grid, b, level)]
        assert low <= inside.min()
        assert inside.max() <= high
        assert accepts(n, np.clip([low + 1e-8, high - 1e-8], low, high), b, level).all()
        assert not accepts(n, high + 1e-8, b, level)
        assert low == 0 or not accepts(n, low - 1e-8, b, level)


def test_the_interval_spans_a_gap():
    high = counting.feldman_cousins(0, 3.5, adjusted=False).high
    assert not accepts(0, np.linspace(0, high, 1000)[:-1], 3.5, 0.9).all()
    assert accepts(0, high - 1e-8, 3.5, 0.9)


@pytest.mark.parametrize("level", LEVELS)
def test_the_adjusted_end_is_the_greatest_raw_one_at_any_larger_background(level):
    b, step = np.linspace(0, 30, 1501, retstep=True)
    n = np.array([[0], [1], [4], [11]])
    raw = counting.feldman_cousins(n, b, level, adjusted=False).high
    greatest = np.maximum.accumulate(raw[:, ::-1], axis=1)[:, ::-1]
    gain = counting.feldman_cousins(n, b[:1300:7], level).high - greatest[:, :1300:7]
    assert gain.min() > -1e-9
    assert gain.max() < step  # A raw end falls no faster than the background grows.


@pytest.mark.parametrize("b", [1e6, 1e10, 1e14])
def test_huge_counts_give_the_gaussian_interval(b):
    z = np.array([-30, -2, 0, 1.7, 3, 30])
    for level in 0.9, 1 - 1e-7:
        ends = np.array([*counting.feldman_cousins(b + z * b**0.5, b, level)]) / b**0.5
        expected = [*counting.feldman_cousins_gaussian(z, level=level)]
        np.testing.assert_allclose(ends, expected, atol=200 / b**0.5)


def test_no_count_over_a_huge_background():
    limit = stats.norm.ppf(0.9) ** 2 / 2
    assert counting.feldman_cousins(0, 1e15).high == pytest.approx(limit, abs=1e-6)


@pytest.mark.parametrize("level", [0.6, 0.9, 0.999])
def test_the_gaussian_interval_ends_where_the_belt_does(level):
    def edges(mean):
        def deviance(x):
            return (x - mean) ** 2 - min(x, 0) ** 2

        def ends(d):
            return optimize.brentq(lambda x: deviance(x) - d * d, -1e9, mean), mean + d

        held = optimize.brentq(lambda d: np.diff(stats.norm.cdf(ends(d), mean))[0] - level, 1e-3, 9)
        return ends(held)

    for mean in np.random.default_rng(2).uniform(0.02, 2, 8) ** 2:
        low, high = counting.feldman_cousins_gaussian(3e-11 * np.array(edges(mean)), 3e-11, level)
        np.testing.assert_allclose([high[0], low[1]], 3e-11 * mean, rtol=1e-7)


@pytest.mark.parametrize("level", LEVELS)
def test_belts_and_rankings_follow_the_definition(level):
    rng = np.random.default_rng(3)
    s, b = rng.uniform(0, 15, (2, 60)) * rng.choice([0, 0.1, 1], (2, 60))
    n = np.arange(70)[:, None]
    chance = stats.poisson.pmf(n, s + b)
    at_most, at_least = stats.poisson.cdf(n, s + b), stats.poisson.sf(n - 1, s + b)
    expected = {
        "likelihood-ratio": np.array([accepts(k, s, b, level) for k in n.flat]),
        "upper": at_most > 1 - level,
        "central": np.minimum(at_most, at_least) > (1 - level) / 2,
    }
    for ordering, accepted in expected.items():
        belt = counting.belt(b, level, s=s, ordering=ordering)
        np.testing.assert_array_equal((belt.low <= n) & (n <= belt.high), accepted)
        np.testing.assert_allclose(belt.probability, (chance * accepted).sum(0), atol=1e-9)
    for table in (counting.ranking(*pair, level) for pair in zip(s[:9], b[:9], strict=True)):
        assert table.rank[table.accepted].max() < table.rank[~table.accepted].min()


def test_empty_and_one_sided_intervals():
    empty = counting.classical(0, 3, kind="upper")
    assert np.isnan([*empty]).all()
    assert (empty.segments, empty.low_at_bound) == ((), False)
    mixed = counting.classical([0, 2, 9], 3)
    assert [len(each) for each in mixed.segments] == [0, 1, 1]
    assert mixed.low_at_bound.tolist() == [False, True, False]
    lower = counting.classical(9, 3, 0.95, kind="lower")
    assert (lower.low, lower.high, lower.high_at_bound) == (
        pytest.approx(mixed.low[2]),
        np.inf,
        True,
    )


def test_classical_ends_have_their_tails_at_huge_counts():
    n = np.array([1e3, 5e5, 1e7, 1e12])
    low, high = counting.classical(n, 0, 1 - 2 * counting.to_p_value(5))
    np.testing.assert_allclose(counting.significance(n, low), 5, atol=1e-6)
    np.testing.assert_allclose(counting.significance(n + 1, high), -5, atol=1e-6)


def root_n(n, b):
    return n - b - np.sqrt(n), n - b + np.sqrt(n)


def erratic(n, b):
    """It takes one count at a time, and is not monotone."""
    return (np.nan, np.nan) if n % 3 == 0 else (0, n * (n % 3))


@pytest.mark.parametrize("rule", [counting.feldman_cousins, counting.classical, root_n, erratic])
def test_coverage_is_the_sum_over_counts(rule):
    s, n = np.append(0, np.random.default_rng(4).uniform(0, 20, 40)), np.arange(90)
    for b, found in zip([0, 2.5], counting.coverage(rule, s, [[0], [2.5]]), strict=True):
        low, high = np.array([tuple(rule(k, b)) for k in n]).T[..., None]
        expected = (stats.poisson.pmf(n[:, None], s + b) * ((low <= s) & (s <= high))).sum(0)
        np.testing.assert_allclose(found, expected, atol=1e-12)


def test_coverage_of_limits_and_of_huge_counts():
    assert counting.coverage(counting.cls_limit, 5, 3) == pytest.approx(stats.poisson.sf(2, 8))
    n = np.arange(99e4, 101e4)
    expected = stats.poisson.pmf(n, 1e6)[abs(n - 1e6) <= np.sqrt(n)].sum()
    assert counting.coverage(root_n, 1e6, 0) == pytest.approx(expected, abs=1e-8)


def test_gaussian_coverage():
    means = 1e-11 * np.array([0, 0.3, 2, 1e5])
    found = counting.coverage_gaussian(counting.feldman_cousins_gaussian, means, 1e-11)
    np.testing.assert_allclose(found, 0.9, atol=1e-9)
    found = counting.coverage_gaussian(lambda x, sd: x + sd, -7, [1, 5])
    np.testing.assert_allclose(found, stats.norm.cdf(1), atol=1e-9)
