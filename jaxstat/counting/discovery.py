"""Tests for an excess over a known background: p-values and σ, size and power."""

from typing import Any

import numpy as np

from jaxstat.counting.inputs import arguments, check_choice, plain
from jaxstat.counting.solvers import root
from jaxstat.counting.tails import half_deviance, mean_with, poisson_tails, sigma_of, upper_quantile
from jaxstat.model.distributions._arguments import Rule, Values


def to_sigma(p: Values, *, sides: int = 1) -> Any:
    """The significance of a p-value: the normal deviate with that much in one tail, or in two."""
    from scipy.special import ndtri

    (p,) = arguments("to_sigma", p=p)
    return plain(0.0 - ndtri(p / _checked_sides(sides)))


def to_p_value(sigma: Values, *, sides: int = 1) -> Any:
    """The inverse of `to_sigma`. It underflows to 0 from about 38σ."""
    from scipy.special import ndtr

    rule = Rule("a number of σ", lambda x: ~np.isnan(x))
    (sigma,) = arguments("to_p_value", {"sigma": rule}, sigma=sigma)
    return plain(ndtr(-sigma) if _checked_sides(sides) == 1 else 2 * ndtr(-abs(sigma)))


def p_value(n: Values, b: Values) -> Any:
    """The chance of n counts or more from the background alone."""
    return plain(np.exp(poisson_tails(*arguments("p_value", n=n, b=b))[1]))


def significance(n: Values, b: Values) -> Any:
    """`p_value` in σ, however far out. It is negative for p above one half, and −inf for n = 0."""
    return plain(sigma_of(poisson_tails(*arguments("significance", n=n, b=b))))


def asimov_significance(s: Values, b: Values) -> Any:
    """The asymptotic median significance of a signal: √(2 (s + b) ln(1 + s / b) − 2 s)."""
    return plain(_asimov(*arguments("asimov_significance", s=s, b=b)))


def critical_count(b: Values, *, sigma: Values = 5) -> Any:
    """The least count whose significance reaches `sigma`."""
    return plain(_critical(*arguments("critical_count", b=b, sigma=sigma)).astype(np.int64))


def size(b: Values, *, sigma: Values = 5) -> Any:
    """The chance of a false discovery at `sigma`. Counts are whole, so it is below the nominal."""
    b, sigma = arguments("size", b=b, sigma=sigma)
    return plain(np.exp(poisson_tails(_critical(b, sigma), b)[1]))


def power(s: Values, b: Values, *, sigma: Values = 5) -> Any:
    """The chance that a signal s is discovered at `sigma`."""
    s, b, sigma = arguments("power", s=s, b=b, sigma=sigma)
    pairs, places = np.unique(b + 1j * sigma, return_inverse=True)  # A curve needs one threshold.
    critical = _critical(pairs.real, pairs.imag)[places].reshape(s.shape)
    return plain(np.exp(poisson_tails(critical, s + b)[1]))


def detection_potential(
    b: Values, *, sigma: Values = 5, power: Values = 0.5, method: str = "exact"
) -> Any:
    """The least signal that has a chance of `power` to be discovered at `sigma`.

    With ``method="asimov"``, where `asimov_significance` is `sigma` plus the deviate of `power`.
    """
    from scipy.special import ndtri

    check_choice("method", method, ("exact", "asimov"))
    b, sigma, power = arguments("detection_potential", b=b, sigma=sigma, power=power)
    if method == "exact":
        return plain(np.maximum(mean_with(_critical(b, sigma), power) - b, 0))
    needed = np.where(b > 0, sigma + ndtri(power), 0.0)
    return plain(root(lambda s, b, z: _asimov(s, b) - z, needed * (np.sqrt(b) + 1), b, needed))


def _critical(b: Values, sigma: Values) -> np.ndarray:
    from scipy.special import log_ndtr

    return upper_quantile(b, log_ndtr(-sigma))


@np.errstate(all="ignore")
def _asimov(s: np.ndarray, b: np.ndarray) -> np.ndarray:
    ratio = s / b
    series = s * ratio * (1 - ratio / 3 + ratio**2 / 6)  # For a signal that s + b would round.
    square = np.where(ratio < 1e-4, series, 2 * half_deviance(s + b, b, s + b))
    return np.where(s == 0, 0.0, np.where(b == 0, np.inf, np.sqrt(square)))


def _checked_sides(sides: int) -> int:
    if sides not in (1, 2):
        raise ValueError(f"sides is {sides!r}. Pass 1 or 2.")
    return sides
