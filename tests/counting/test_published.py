"""The published tables, in full."""

import json

import numpy as np
import pytest
from scipy import stats

from benchmarks.paths import MissingData, data_file
from jaxstat import counting
from tests.counting.test_intervals import accepts

ROUNDING = 0.005
GRID = 0.005  # Of the signals that Feldman and Cousins tried.


def table(name):
    try:
        rows = json.loads(data_file("published_tables.json").read_text())[name]
    except MissingData as missing:
        pytest.skip(str(missing))
    return {key: np.array([row[key] for row in rows], float) for key in rows[0]}


def test_feldman_cousins_for_a_count():
    rows = table("feldman_cousins_poisson")
    assert (rows["level"] == 0.9).all()
    for name in "raw", "adjusted":
        ends = np.c_[*counting.feldman_cousins(rows["n"], rows["b"], adjusted=name != "raw")]
        np.testing.assert_allclose(ends, rows[name], atol=6e-7, rtol=0)
    (odd,) = np.flatnonzero((abs(ends - rows["published"]) > ROUNDING).any(axis=1))
    assert (rows["n"][odd], rows["b"][odd], rows["published"][odd, 1]) == (0, 2, 1.26)
    # That entry is low: a larger background accepts a signal that rounds to 1.27, but none accepts
    # the next point of their grid.
    larger = np.arange(2, 2.6, 5e-5)
    assert accepts(0, 1.26505, larger, 0.9, most=30).any()
    assert not accepts(0, 1.265 + GRID, larger, 0.9, most=30).any()


def test_feldman_cousins_for_a_gaussian():
    rows = table("feldman_cousins_gaussian")
    ends = np.c_[*counting.feldman_cousins_gaussian(rows["x"])]
    np.testing.assert_allclose(ends, rows["computed"], atol=6e-7, rtol=0)
    (odd,) = np.flatnonzero((abs(ends - rows["published"]) > ROUNDING).any(axis=1))
    assert (rows["x"][odd], rows["published"][odd, 1]) == (-1.5, 0.55)
    # That entry is low too: a mean that rounds to 0.56 accepts x = -1.5.
    mean = 0.555005
    assert stats.norm.cdf(np.sqrt(mean**2 + 3 * mean)) - stats.norm.cdf(-1.5 - mean) < 0.9


def test_mean_upper_limits():
    rows = table("feldman_cousins_mean_upper_limit")
    b, n = rows["b"], np.arange(80)[:, None]
    found = counting.sensitivity(b, 0.9, kind="feldman-cousins", average="mean")
    limits, chances = counting.feldman_cousins(n, b).high, stats.poisson.pmf(n, b)
    np.testing.assert_allclose(found, (chances * limits).sum(0), atol=1e-12)
    odd = abs(found - rows["published"]) > ROUNDING
    assert b[odd].tolist() == [1, 4, 9]
    # These three were rounded twice: they are the means of limits that had two decimals.
    twice = (chances * limits.round(2)).sum(0).round(2)
    np.testing.assert_array_equal(twice[odd], rows["published"][odd])


@pytest.mark.parametrize("level", [0.9, 0.95])
def test_one_sided_limits(level):
    rows = table("poisson_one_sided")
    n, computed, published = (
        rows[k][rows["level"] == level] for k in ("n", "computed", "published")
    )
    low = counting.classical(n, 0, level, kind="lower").low
    ends = np.c_[low, counting.classical(n, 0, level, kind="upper").high]
    np.testing.assert_allclose(ends, computed, atol=6e-7, rtol=0)
    shown = np.where(ends < 1, ends.round(3), ends.round(2))
    np.testing.assert_array_equal(shown, np.nan_to_num(published))


def test_li_ma():
    rows = table("li_ma")
    found, published = counting.li_ma(rows["n_on"], rows["n_off"], rows["alpha"]), rows["published"]
    np.testing.assert_allclose(found, rows["computed"], atol=6e-7, rtol=0)
    assert (
        abs(found - published) < np.where(published == published.round(2), ROUNDING, 1e-12)
    ).all()
