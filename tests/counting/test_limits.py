"""Tails, significances, limits and power."""

import mpmath
import numpy as np
import pytest
from scipy import integrate, special, stats

import jaxstat as js
from jaxstat import counting


def log_sum(log_first, ratio):
    """A tail from its first term, and the ratio of each term to the one before."""
    with np.errstate(divide="ignore"):
        steps = np.log(np.maximum(ratio(np.arange(400_000.0)), 0))
    return float(log_first) + special.logsumexp(np.append(0, steps.cumsum()))


@pytest.mark.parametrize("b", [1e-3, 3, 1e3, 2e5, 1e7, 1e9])
@mpmath.workdps(40)
def test_significance_in_far_tails(b):
    def log_chance(k):
        return k * mpmath.log(b) - b - mpmath.loggamma(k + 1)

    for z in 1, 5, 30, 100:
        n = int(b + z * b**0.5 + z)
        log_p = log_sum(log_chance(n), lambda i, n=n: b / (n + 1 + i))
        assert counting.significance(n, b) == pytest.approx(-special.ndtri_exp(log_p), abs=1e-9)
        assert counting.p_value(n, b) == pytest.approx(np.exp(log_p), rel=1e-8, abs=0)
        if (n := int(b - z * b**0.5)) >= 0:
            log_p = log_sum(log_chance(n), lambda i, n=n: (n - i) / b)
            assert counting.significance(n + 1, b) == pytest.approx(special.ndtri_exp(log_p))


@pytest.mark.parametrize(
    ("on", "off", "alpha"),
    [(4, 5, 0.2), (5, 0, 0.2), (1000, 100, 0.1), (10**8 + 420_000, 10**8, 1), (9, 10**9, 3e-9)],
)
@mpmath.workdps(40)
def test_on_off_significance_is_the_binomial_tail(on, off, alpha):
    ways = mpmath.log(mpmath.binomial(on + off, on))
    first = ways + on * mpmath.log(alpha) - (on + off) * mpmath.log1p(alpha)
    log_p = log_sum(first, lambda i: alpha * (off - i) / (on + 1 + i))
    sigma = -special.ndtri_exp(log_p)
    assert counting.on_off_significance(on, off, alpha) == pytest.approx(sigma, abs=1e-9)
    assert counting.on_off_significance(off + 1, on - 1, 1 / alpha) == pytest.approx(-sigma)
    assert counting.on_off_p_value(on, off, alpha) == pytest.approx(np.exp(log_p), rel=1e-8, abs=0)


def test_p_values_and_sigma_both_ways():
    assert counting.to_p_value(30) == pytest.approx(4.906713927148187e-198, rel=1e-12, abs=0)
    assert counting.to_sigma(0.05, sides=2) == pytest.approx(1.959964)
    for sides in 1, 2:
        p = counting.to_p_value(np.arange(37), sides=sides)
        np.testing.assert_allclose(counting.to_sigma(p, sides=sides), np.arange(37), atol=1e-13)
    assert counting.significance([0, 0, 1], [0, 3, 0]).tolist() == [-np.inf, -np.inf, np.inf]


def test_known_values():
    assert counting.asimov_significance(2.3, 3.2) == pytest.approx(1.165148, abs=1e-6)
    assert counting.asimov_significance(1e-3, 1e14) == pytest.approx(1e-10, abs=0)
    assert counting.li_ma(5, 0, 0.2) ** 2 == pytest.approx(17.91759, abs=1e-5)
    assert counting.li_ma(12, 4, 1) ** 2 == pytest.approx(4.185985, abs=1e-6)
    assert counting.cls_limit(3, 3, 0.9) == pytest.approx(4.36239, abs=1e-5)
    assert counting.cls_limit(3, 3) / 0.1 == pytest.approx(53.9545, abs=1e-4)
    # The observed count ties with itself, and is part of both tails.
    np.testing.assert_allclose(
        counting.cls([1, 2], [1, 3], [3, 2]), [0.124468, 0.294553], atol=1e-6
    )
    bands = [2.995732, 3.643262, 5.395450, 7.663059, 10.170893]
    np.testing.assert_allclose(counting.expected_limits(3), bands, atol=1e-6)


def test_li_ma_is_the_root_of_wstat():
    rng = np.random.default_rng(1)
    on, off, alpha = rng.poisson(2, 99), rng.poisson(3, 99), rng.lognormal(size=99)
    sigma = counting.li_ma(on, off, alpha)
    np.testing.assert_allclose(sigma**2, js.wstat(on, off, alpha, 0), atol=1e-12)
    np.testing.assert_array_equal(sigma < 0, on < alpha * off)
    assert counting.li_ma(1e14 + 1e7, 1e14, 1) == pytest.approx(0.5**0.5, abs=1e-6)


@pytest.mark.parametrize("level", [0.5, 0.95, 1 - 1e-9])
def test_limits_hold_their_share_of_the_flat_posterior(level):
    rng = np.random.default_rng(2)
    n, b = rng.integers(0, 30, 12), 10 ** rng.uniform(-2, 5, 12)
    limits = counting.cls_limit(n, b, level)
    np.testing.assert_array_equal(limits, counting.flat_prior_limit(n, b, level))
    for count, background, limit in zip(n, b, limits, strict=True):

        def likelihood(s, count=count, background=background):
            return (1 + s / background) ** count * np.exp(-s)

        beyond, whole = (integrate.quad(likelihood, a, 300, epsabs=0)[0] for a in (limit, 0))
        assert beyond / whole == pytest.approx(1 - level, rel=1e-7, abs=0)


def test_cls_limits_at_huge_counts():
    limits = counting.cls_limit([0, 5e14, 1e14], [1e15, 1e15, 1e14])
    np.testing.assert_allclose(limits, [np.log(20), 2 * np.log(20), 1.959964e7], rtol=1e-6)


def test_on_off_limits_against_the_whole_sum():
    rng = np.random.default_rng(3)
    alpha, off = 10 ** rng.uniform(-2, 2, 40), np.floor(10 ** rng.uniform(-1, 3.5, 40))
    on = rng.poisson(alpha * off * rng.uniform(0.9, 1, 40) + rng.choice([0, 5, 3000, 1e5], 40))
    limits = counting.on_off_limit(on, off, alpha, 0.9)
    for n, m, ratio, limit in zip(on, off, alpha, limits, strict=True):
        k = np.arange(n + 1)
        weights = special.softmax(stats.nbinom.logpmf(k, m + 1, 1 / (1 + ratio)))
        assert weights @ stats.poisson.cdf(n - k, limit) == pytest.approx(0.1, abs=1e-5)


def test_on_off_limits_at_the_extremes():
    assert counting.on_off_limit(3, *counting.as_on_off(3, 1e-5)) == pytest.approx(5.39545)
    assert counting.on_off_limit(1e12, 1e12, 1) == pytest.approx(1.959964 * 2e12**0.5, rel=1e-5)
    assert counting.on_off_limit(0, 1e6, 1) == pytest.approx(np.log(20))
    assert counting.as_on_off(3, 0.5) == pytest.approx((36, 1 / 12))


def test_size_power_and_detection_potential_agree():
    rng = np.random.default_rng(4)
    b, sigma, power = 10 ** rng.uniform(-3, 4, 50), rng.uniform(1, 30, 50), rng.uniform(0.2, 1, 50)
    n = counting.critical_count(b, sigma=sigma)
    assert (stats.poisson.sf(n - 2, b) > stats.norm.sf(sigma)).all()
    assert (stats.poisson.sf(n - 1, b) <= stats.norm.sf(sigma)).all()
    np.testing.assert_allclose(counting.size(b, sigma=sigma), stats.poisson.sf(n - 1, b))
    s = counting.detection_potential(b, sigma=sigma, power=power)
    np.testing.assert_allclose(stats.poisson.sf(n - 1, s + b), power)
    np.testing.assert_allclose(counting.power(s, b, sigma=sigma), power)
    s = counting.detection_potential(b, sigma=sigma, power=power, method="asimov")
    np.testing.assert_allclose(counting.asimov_significance(s, b), sigma + stats.norm.ppf(power))


def test_sensitivity_to_a_huge_background():
    for average in "median", "mean":
        found = counting.sensitivity(1e10, kind="upper", level=1 - 1e-9, average=average)
        assert found == pytest.approx(1e5 * stats.norm.isf(1e-9), rel=1e-4)


def test_a_limit_far_below_the_sensitivity_is_flagged():
    assert counting.check_limit(0, 3).valid
    assert counting.check_limit(0, 3, kind="feldman-cousins", fraction=0.1).valid
    with pytest.warns(js.JaxstatWarning, match="0.935 is far below the sensitivity") as caught:
        limit = counting.check_limit([10, 0, 2], 10, 0.9, kind="feldman-cousins")
    assert (len(caught), caught[0].filename) == (1, __file__)
    assert limit.below_sensitivity.tolist() == [False, True, True]
    assert "NOT VALID" in repr(limit)
    with pytest.warns(js.JaxstatWarning, match="limit of 0 is far below"):
        counting.check_limit(0, 3, 0.9, kind="upper")
