"""Confidence intervals for a signal that cannot be negative."""

import math

import numpy as np

from jaxstat.counting.inputs import arguments, check_choice, error_rate
from jaxstat.counting.ordering import interval_end
from jaxstat.counting.solvers import root
from jaxstat.counting.tails import mean_with
from jaxstat.model.distributions._arguments import Values
from jaxstat.model.names import read_only
from jaxstat.results.interval import Interval


def feldman_cousins(n: Values, b: Values, level: float = 0.9, *, adjusted: bool = True) -> Interval:
    """The unified interval for the signal s, from a count n ~ Poisson(s + b).

    Parameters
    ----------
    adjusted
        As in the published tables, the upper end is the greatest that this or any larger background
        gives. If false it is the raw one, which toys converge to.

    Examples
    --------
    >>> round(feldman_cousins(0, 3).high, 3), round(feldman_cousins(0, 3, adjusted=False).high, 3)
    (1.078, 0.953)
    """
    log_rate = math.log(error_rate(level))
    n, b = arguments("feldman_cousins", n=n, b=b)
    low = interval_end(n, b, log_rate, -1, adjusted=False)
    high = interval_end(n, b, log_rate, 1, adjusted)
    return _interval(low, high, level, "Feldman-Cousins" if adjusted else "raw Feldman-Cousins")


def feldman_cousins_gaussian(x: Values, sd: Values = 1.0, level: float = 0.9) -> Interval:
    """The unified interval for a mean of 0 or more, from a measurement x ~ Normal(mean, sd)."""
    from scipy.special import log_ndtr

    log_rate = math.log(error_rate(level))
    x, sd = arguments("feldman_cousins_gaussian", x=x, sd=sd)

    def acceptance(mean: np.ndarray, x: np.ndarray) -> np.ndarray:
        # The measurements that rank as x does lie this far above and below the mean.
        above = np.where(x < 0, np.sqrt(mean * (mean - 2 * x)), abs(x - mean))
        beyond_bound = np.where(x < 0, mean - x, (mean + above**2 / mean) / 2)
        below = np.where((x < 0) | (above > mean), beyond_bound, above)
        return np.logaddexp(log_ndtr(-above), log_ndtr(-below)) - log_rate

    z = x / sd
    best = np.maximum(z, 0)
    low = root(lambda mean, z: acceptance(np.minimum(mean, z), z), best, best)
    more = root(lambda more, best, z: -acceptance(best + more, z), 1.0, best, z)
    return _interval(sd * low, sd * (best + more), level, "Feldman-Cousins")


def classical(n: Values, b: Values, level: float = 0.9, *, kind: str = "central") -> Interval:
    """Neyman's ``"central"`` interval for the signal, or his ``"upper"`` or ``"lower"`` limit.

    It is empty, with NaN for both ends, if the count is too low even for the background alone.
    """
    check_choice("kind", kind, ("central", "upper", "lower"))
    rate = error_rate(level) / (2 if kind == "central" else 1)
    n, b = arguments("classical", n=n, b=b)
    low = np.zeros(n.shape) if kind == "upper" else np.maximum(mean_with(n, rate) - b, 0)
    high = np.full(n.shape, np.inf) if kind == "lower" else mean_with(n + 1, rate, below=True) - b
    low, high = np.where(high < 0, np.nan, [low, high])
    return _interval(low, high, level, kind)


def _interval(low: np.ndarray, high: np.ndarray, level: float, kind: str) -> Interval:
    ends = zip(np.ravel(low).tolist(), np.ravel(high).tolist(), strict=True)
    segments = tuple(() if math.isnan(pair[0]) else (pair,) for pair in ends)
    return Interval(
        read_only(low),
        read_only(high),
        float(level),
        kind,
        segments if np.ndim(low) else segments[0],
        read_only(low == 0),
        read_only(high == np.inf),
    )
