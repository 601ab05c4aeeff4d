"""Logarithms of Poisson and binomial tails, in NumPy.

SciPy's underflow near 37σ, and its chance of an excess of 5σ is 3% off at 1e7 counts and 70% at
1e9. There the smaller tail comes from the quadrature of `model/distributions/_incomplete.py`.
"""

from collections.abc import Callable

import numpy as np

from jaxstat.conjugate.curves import Curve
from jaxstat.conjugate.densities import log_beta, log_poisson
from jaxstat.counting.solvers import first
from jaxstat.model.distributions import Gamma
from jaxstat.model.distributions._arguments import Values
from jaxstat.model.distributions._incomplete import _NODES, _WEIGHTS

Tails = tuple[np.ndarray, np.ndarray]

_LARGE, _TINY = 1e5, 1e-200  # The counts and the probabilities up to which SciPy is trusted.
_CHUNK = 2048
_MOST_TERMS = 2000


@np.errstate(all="ignore")
def poisson_tails(n: Values, mean: Values) -> Tails:
    """ln P(N < n) and ln P(N ≥ n)."""
    from scipy.special import gammainc, gammaincc

    n, mean = np.broadcast_arrays(n, mean)
    excess, large = mean < n, n > _LARGE
    tail = np.zeros(n.shape)
    for function, chosen in (gammainc, excess), (gammaincc, ~excess):
        chosen = chosen & (n > 0) & ~large
        tail[chosen] = function(n[chosen], mean[chosen])
    hard = (tail < _TINY) & (n > 0) & (mean > 0)
    return _both(_mended(tail, hard, _far_poisson, n, mean), excess)


@np.errstate(all="ignore")
def on_off_tails(n_on: Values, n_off: Values, alpha: Values) -> Tails:
    """Of all the counts, the log of the chance that fewer than `n_on` are ON; and of the rest."""
    from scipy.special import betainc

    a, b, x, y = np.broadcast_arrays(n_on, n_off + 1, alpha / (1 + alpha), 1 / (1 + alpha))
    excess, some = (x * (b + 1) < y * (a + 1)) & (a > 0), a > 0
    a, b, x, y = np.where(excess, [a, b, x, y], [b, a, y, x])
    usual = some & (a + b <= _LARGE) & (y > 1e-4)  # SciPy takes y to be 1 − x.
    tail = np.zeros(a.shape)
    tail[usual] = betainc(a[usual], b[usual], x[usual])
    return _both(_mended(tail, some & (tail < _TINY), _far_beta, a, b, x, y), excess)


def log_mills(n: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """ln P(N ≤ n) − ln P(N = n), for flat arrays with `mean` above n."""
    return np.log(mean * _chunked(_gamma_integral, n + 1, mean, np.ones(n.shape)))


def sigma_of(tails: Tails) -> np.ndarray:
    """The normal deviate with these two tails."""
    from scipy.special import ndtri_exp

    return np.where(tails[1] < tails[0], -1, 1) * ndtri_exp(np.minimum(*tails))


def mean_with(n: Values, p: Values, below: bool = False) -> np.ndarray:
    """The mean at which P(N ≥ n) is p; or P(N < n), if `below`."""
    mean = Curve(Gamma(np.maximum(n, 1), rate=1)).quantile(p, upper=below)
    return np.where(n > 0, mean, 0.0)


def quantile(mean: Values, log_p: Values) -> np.ndarray:
    """The least n with ln P(N ≤ n) above `log_p`."""
    return first(lambda n, mean, p: poisson_tails(n + 1, mean)[0] > p, mean, mean, log_p)


def upper_quantile(mean: Values, log_p: Values) -> np.ndarray:
    """The least n with ln P(N ≥ n) at most `log_p`."""
    return first(lambda n, mean, p: poisson_tails(n, mean)[1] <= p, mean, mean, log_p)


def likely_counts(mean: float, spread: float = 0.0) -> tuple[np.ndarray, float]:
    """Counts that hold all of a sum over a distribution of variance mean × (1 + spread), and their
    stride. That is above 1 only for a broad one, where each count is the middle of its block.
    """
    reach = 9 * np.sqrt(mean * (1 + spread)) + 40 * (1 + spread)
    start, stop = max(np.floor(mean - reach), 0), mean + reach
    half = np.ceil(((stop - start) / _MOST_TERMS - 1) / 2)
    return np.arange(start + half, stop, 2 * half + 1), 2 * half + 1


def half_deviance(n: Values, mean: Values, fitted: Values) -> np.ndarray:
    """ln P(n | fitted) − ln P(n | mean). With one rounded ratio in both terms, it is right at huge
    counts.
    """
    from scipy.special import xlogy

    ratio = fitted / mean
    return mean * (xlogy(n / mean, ratio) - (ratio - 1))


def _both(log_tail: np.ndarray, excess: np.ndarray) -> Tails:
    rest = np.log1p(-np.exp(log_tail))
    return np.where(excess, rest, log_tail), np.where(excess, log_tail, rest)


def _mended(
    tail: np.ndarray, hard: np.ndarray, far: Callable[..., np.ndarray], *args: np.ndarray
) -> np.ndarray:
    log_tail = np.log(tail, out=tail)
    if hard.any():
        log_tail[hard] = _chunked(far, *(arg[hard] for arg in args))
    return log_tail


def _chunked(function: Callable[..., np.ndarray], *args: np.ndarray) -> np.ndarray:
    """The quadrature takes memory for each of its nodes."""
    starts = range(0, max(args[0].size, 1), _CHUNK)
    return np.concatenate([function(*(arg[i : i + _CHUNK] for arg in args)) for i in starts])


def _integral(exponent: Callable[..., np.ndarray], slope: Values, curvature: Values) -> np.ndarray:
    scale = 1 / (slope + np.sqrt(curvature))
    return scale * np.einsum("i,ij->j", _WEIGHTS, np.exp(exponent(_NODES[:, None] * scale)))


def _gamma_integral(power: np.ndarray, x: np.ndarray, sign: np.ndarray) -> np.ndarray:
    return _integral(lambda s: power * sign * s - x * np.expm1(sign * s), abs(x - power), x)


def _far_poisson(n: np.ndarray, mean: np.ndarray) -> np.ndarray:
    excess = mean < n
    integral = _gamma_integral(n + excess, mean, np.where(excess, -1.0, 1.0))
    return log_poisson(n, mean) + np.log(np.where(excess, 1 + mean * integral, n * integral))


def _far_beta(a: np.ndarray, b: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    def exponent(s: np.ndarray) -> np.ndarray:
        return -(a + 1) * np.log1p(y * np.expm1(s)) - b * np.log1p(x * np.expm1(-s))

    integral = _integral(exponent, (a + 1) * y - b * x, (a + b + 1) * x * y)
    return log_beta(a, b, x, y) + np.log(x * y * (1 + (a + b) * x * integral) / a)
