"""Maps between the real line and an interval, for NumPy and for JAX.

Which ends are finite is known before tracing, so only the formulae in use are compiled.
"""

from typing import Any

import numpy as np

NEITHER, LOW, HIGH, BOTH = range(4)
_SLOPE = 1.6  # Of the logit of the normal cdf, at 0.


def finite_ends(low: Any, high: Any) -> np.ndarray:
    """The code of each element's kind of interval. NaN counts as finite."""
    return (LOW * ~np.isinf(low) + HIGH * ~np.isinf(high)).astype(np.int8)


def to_bounded(xp: Any, y: Any, low: Any, high: Any, ends: np.ndarray) -> tuple[Any, Any]:
    """Points of the intervals, and the logarithm of each one's derivative."""
    x, log_slope = y, xp.zeros_like(y)
    for kind in (LOW, HIGH, BOTH):
        here = ends == kind
        if here.all():
            return _MAPS[kind](xp, y, low, high)
        if here.any():
            safe = xp.where(here, y, 0), xp.where(here, low, 0), xp.where(here, high, 1)
            part, part_slope = _MAPS[kind](xp, *safe)
            x, log_slope = xp.where(here, part, x), xp.where(here, part_slope, log_slope)
    return x, log_slope


def to_unbounded(xp: Any, x: Any, low: Any, high: Any, ends: Any) -> Any:
    """The inverse of `to_bounded`."""
    if not ends.any():
        return x
    above = xp.log(xp.where(ends & LOW, x - low, 1))
    below = xp.log(xp.where(ends & HIGH, high - x, 1))
    logit = above - below
    between = logit * xp.sqrt(2 / (_SLOPE**2 + xp.sqrt(_SLOPE**4 + logit * logit)))
    return xp.where(ends == NEITHER, x, xp.where(ends == BOTH, between, logit))


def to_choice(xp: Any, y: Any, choices: np.ndarray) -> Any:
    """The value of a discrete coordinate: each of the choices has the unit cell round its index."""
    index = xp.clip(xp.nan_to_num(xp.floor(y + 0.5)), 0, choices.size - 1)
    return xp.asarray(choices)[index.astype(int)]


def to_cell(xp: Any, x: Any, choices: np.ndarray) -> Any:
    """The centre of each value's cell; NaN if it is none of the choices."""
    index = xp.minimum(xp.searchsorted(choices, x), choices.size - 1)
    return xp.where(xp.asarray(choices)[index] == x, index.astype(float), xp.nan)


def normal_quantile(probability: np.ndarray) -> np.ndarray:
    """The point of the real line that stands for this fraction of an interval."""
    return to_unbounded(np, probability, 0, 1, np.int8(BOTH))


def _above(xp: Any, y: Any, low: Any, high: Any) -> tuple[Any, Any]:
    return low + xp.exp(y), y


def _below(xp: Any, y: Any, low: Any, high: Any) -> tuple[Any, Any]:
    return high - xp.exp(-y), -y


def _between(xp: Any, y: Any, low: Any, high: Any) -> tuple[Any, Any]:
    """Nearly the normal cdf, so that a density that reaches a bound gets a normal tail there.

    It is measured from the nearest of the ends and the middle, to keep all digits.
    """
    gain = xp.sqrt(_SLOPE**2 + y * y / 4)
    logit = y * gain
    width, size = high - low, xp.where(y < 0, -logit, logit)
    tail = xp.exp(-size)
    gap = width * tail / (1 + tail)
    middle = (low + high) / 2 + width / 2 * xp.tanh(logit / 2)
    x = xp.where(size < 1, middle, xp.where(y < 0, low + gap, high - gap))
    return x, xp.log(width) - size + xp.log((gain + y * y / (4 * gain)) / (1 + tail) ** 2)


_MAPS = {LOW: _above, HIGH: _below, BOTH: _between}
