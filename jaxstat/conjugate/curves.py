"""Quantiles and densities of priors and posteriors, at once.

A distribution's own methods take a second or so to compile, so SciPy does the work where it is as
exact. That leaves windows that are narrow or far out, and those that cut into huge counts.
"""

from typing import Any

import numpy as np

from jaxstat.conjugate import densities
from jaxstat.model.distributions import Beta, Gamma, Normal, Truncated
from jaxstat.model.distributions._arguments import Values

_HUGE = 1e6  # SciPy's incomplete gamma function loses its lower tail from about this shape.
_LEAST_MASS = 1e-3


class Curve:
    """A view of a continuous distribution, whose methods take and give NumPy arrays."""

    def __init__(self, distribution: Any) -> None:
        self._own = distribution
        cut = isinstance(distribution, Truncated)
        self._base = distribution.base if cut else distribution
        self.support = tuple(np.broadcast_to(x, distribution.shape) for x in distribution.support)
        self._beyond: tuple[Values, Values] = 0.0, 0.0  # The base's mass below and above.
        self._quick = isinstance(self._base, Beta | Gamma | Normal)
        if cut and self._quick:
            self._beyond = _tails(self._base, *self.support)
            reliable = ~_is_huge(self._base) | (sum(self._beyond) < 1e-100)
            self._quick = bool(np.all(reliable & (self._mass > _LEAST_MASS)))

    @property
    def log_mass(self) -> Values:
        """The log of the share of its base that a truncated distribution keeps."""
        if self._quick or self._own is self._base:
            return np.log1p(-sum(self._beyond))
        inside = self._own.landmarks[1]
        return np.asarray(self._base.log_prob(inside)) - np.asarray(self._own.log_prob(inside))

    def quantile(self, p: Values, upper: bool = False) -> np.ndarray:
        """The value with probability `p` below it; or above it, if `upper`."""
        if not self._quick:
            return np.asarray(self._own.isf(p) if upper else self._own.icdf(p))
        x = _quantile(self._base, self._beyond[upper] + p * self._mass, upper)
        return np.clip(x, *self.support)

    def log_density(self, x: Values) -> np.ndarray:
        if not self._quick:
            return np.asarray(self._own.log_prob(x))
        base, inside = self._base, np.clip(x, *self.support)
        if isinstance(base, Beta):
            value = densities.log_beta(base.a, base.b, inside, 1 - inside)
        elif isinstance(base, Gamma):
            value = densities.log_gamma(base.concentration, base.rate, inside)
        else:
            value = densities.log_normal(base.loc, base.scale, inside)
        return np.where(x == inside, value - self.log_mass, -np.inf)

    def moments(self) -> tuple[Values, Values]:
        """The mean and sd; for a truncated distribution, only to the digits that are printed."""
        from scipy.special import ndtr

        if self._own is self._base:
            return self._own.mean, self._own.sd
        z = np.linspace(-6, 6, 49).reshape(-1, *(1,) * len(self._own.shape))
        x, weights = self.quantile(ndtr(z)), np.exp(-z * z / 2) / np.exp(-z * z / 2).sum()
        mean = x[24] + (weights * (x - x[24])).sum(0)
        return mean, np.hypot.reduce(weights**0.5 * (x - mean), axis=0)

    @property
    def _mass(self) -> Values:
        return 1 - sum(self._beyond)


def _is_huge(base: Any) -> Any:
    if isinstance(base, Normal):
        return np.False_
    return (np.minimum(base.a, base.b) if isinstance(base, Beta) else base.concentration) > _HUGE


def _tails(base: Any, low: Values, high: Values) -> tuple[Values, Values]:
    from scipy import special

    if isinstance(base, Beta):
        return special.betainc(base.a, base.b, low), special.betaincc(base.a, base.b, high)
    if isinstance(base, Gamma):
        a, rate = base.concentration, base.rate
        return special.gammainc(a, rate * low), special.gammaincc(a, rate * high)
    return special.ndtr((low - base.loc) / base.scale), special.ndtr((base.loc - high) / base.scale)


def _quantile(base: Any, p: Values, upper: bool) -> Values:
    from scipy import special

    z, huge = special.ndtri(p) * (-1 if upper else 1), _is_huge(base)
    if isinstance(base, Normal):
        return base.loc + base.scale * z
    if isinstance(base, Beta):
        a, b, total = base.a, base.b, base.a + base.b
        invert = special.betainccinv if upper else special.betaincinv
        x = invert(np.where(huge, 1, a), np.where(huge, 1, b), p)
        skew = 2 * (b - a) / (total + 2) * np.sqrt((total + 1) / a / b)
        kurtosis = (1.5 * skew**2 * (total + 2) - 6) / (total + 3)
    else:
        a = base.concentration
        invert = special.gammainccinv if upper else special.gammaincinv
        x, skew, kurtosis = invert(np.where(huge, 1, a), p) / base.rate, 2 / np.sqrt(a), 6 / a
    if not huge.any():
        return x
    # The Cornish-Fisher series, whose next term is below 1e-8 standard deviations.
    z = np.clip(z, -40, 40)
    z = (
        z
        + skew * (z * z - 1) / 6
        + z * (kurtosis * (z * z - 3) - skew**2 * (4 * z * z - 10) / 3) / 24
    )
    return np.where(huge, base.mean + base.sd * z, x)
