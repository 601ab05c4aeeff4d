"""Searches from 0 upward, over whole arrays. Each calls ``function(x, *args)`` on the elements
that are still open, and needs no bracket: `step` is only the first stride.
"""

from collections.abc import Callable

import numpy as np

from jaxstat.model.distributions._arguments import Values

Function = Callable[..., np.ndarray]
_TOLERANCE = 1e-13


def _flat(*arrays: Values) -> tuple[tuple[int, ...], list[np.ndarray]]:
    alike = np.broadcast_arrays(*arrays)
    return alike[0].shape, [array.ravel() for array in alike]


@np.errstate(all="ignore")
def first(holds: Function, step: Values, *args: Values) -> np.ndarray:
    """The least whole number, 0 or more, from which on a condition holds."""
    shape, (step, *rest) = _flat(np.ceil(step), *args)
    low, high = np.full(step.size, -1.0), np.full(step.size, np.inf)
    while (at := np.flatnonzero(high - low > 1)).size:
        stride = 2 * (low[at] + 1) + step[at]
        trial = np.where(np.isinf(high[at]), stride, np.floor((low[at] + high[at]) / 2))
        met = holds(trial, *(arg[at] for arg in rest))
        high[at[met]], low[at[~met]] = trial[met], trial[~met]
    return high.reshape(shape)


@np.errstate(all="ignore")
def root(function: Function, step: Values, *args: Values) -> np.ndarray:
    """Where a function stops being negative, which may be at 0. By Chandrupatla's method."""
    shape, (step, *rest) = _flat(step, *args)

    def f(x: np.ndarray, at: np.ndarray) -> np.ndarray:
        return function(x, *(arg[at] for arg in rest))

    found = np.zeros(step.size)
    a, b, fb = np.zeros((3, step.size))
    fa = f(a, np.arange(step.size))
    while (at := np.flatnonzero((fa < 0) & (a < np.inf))).size:
        b[at], fb[at] = a[at], fa[at]
        a[at] = 2 * a[at] + np.maximum(step[at], 1e-300)
        fa[at] = f(a[at], at)

    at = np.flatnonzero(a > 0)
    a, b, fa, fb = a[at], b[at], fa[at], fb[at]
    t = np.full(at.size, 0.5)
    while at.size:  # a is the newest point, b brackets the root with it, and c was dropped last.
        x = a + t * (b - a)
        fx = f(x, at)
        same = (fx < 0) == (fa < 0)
        c, fc, b, fb = np.where(same, [a, fa, b, fb], [b, fb, a, fa])
        a, fa = x, fx
        found[at] = np.where(abs(fa) < abs(fb), a, b)
        least = (_TOLERANCE * np.maximum(a, b) + 1e-300) / abs(b - a)
        xi, phi = (a - b) / (c - b), (fa - fb) / (fc - fb)
        t = fa / (fb - fa) * fc / (fb - fc) + (c - a) / (b - a) * fa / (fc - fa) * fb / (fc - fb)
        t = np.where((phi**2 < xi) & ((1 - phi) ** 2 < 1 - xi), np.clip(t, least, 1 - least), 0.5)
        going = (least < 0.5) & (fa != 0)
        at, a, b, fa, fb, t = (each[going] for each in (at, a, b, fa, fb, t))
    return found.reshape(shape)
