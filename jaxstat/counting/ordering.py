"""The likelihood-ratio ordering of Feldman and Cousins, with no grid.

Two counts swap rank at one signal, which has a closed form. So the counts that outrank n are a run,
from its neighbour to some k, which grows by one at each swap; n is accepted while the chance of
falling outside that run is above the error rate. Between swaps this chance falls and then rises,
which leaves gaps in the accepted signals. But its value at the last moment before each swap falls
steadily as the run grows, so the search is a bisection over k, and not over the signal.

`side` is +1 for runs above n, and −1 for those below. `log_rate` is ln(1 − level).
"""

import numpy as np

from jaxstat.counting.solvers import first, root
from jaxstat.counting.tails import half_deviance, poisson_tails
from jaxstat.model.distributions._arguments import Values


@np.errstate(all="ignore")
def interval_end(n: Values, b: Values, log_rate: float, side: int, adjusted: bool) -> np.ndarray:
    """The greatest signal that accepts n, or the least."""

    def rejected_at_last(length: Values, n: Values, b: Values) -> np.ndarray:
        k = n + side * length
        return (k < 0) | (_log_outside(n, k, b + _swap(n, k + side, b), side) <= log_rate)

    def rejection(distance: Values, n: Values, k: Values, b: Values, near: Values) -> np.ndarray:
        mean = b + np.maximum(near + side * distance, 0)
        return np.where(k < 0, 0.0, log_rate - _log_outside(n, k, mean, side))

    k = n + side * first(rejected_at_last, 3 * np.sqrt(n) + np.maximum(side * (b - n), 0), n, b)
    near = _swap(n, k, b)
    width = abs(_swap(n, k + side, b) - near)
    end = near + side * np.minimum(root(rejection, width, n, k, b, near), width)
    return np.maximum(end, _next_jump(n, k, b, log_rate)) if adjusted else end


@np.errstate(all="ignore")
def accepted_end(s: Values, b: Values, log_rate: float, side: int) -> np.ndarray:
    """The greatest count that a signal accepts, or the least."""

    def outranks_no_more(length: Values, n: Values, s: Values, b: Values) -> np.ndarray:
        k = n - side * (length + 1)
        return (k < 0) | (side * s >= side * _swap(n, k, b))

    def rejected(distance: Values, start: Values, s: Values, b: Values) -> np.ndarray:
        n = np.maximum(start + side * distance, 0)
        k = n - side * first(outranks_no_more, 2 * distance, n, s, b)
        return (start + side * distance < 0) | (_log_outside(n, k, s + b, -side) <= log_rate)

    start = np.floor(s + b) + (side > 0)
    return start + side * (first(rejected, 2 * np.sqrt(start), start, s, b) - 1)


def _next_jump(n: Values, k: Values, b: Values, log_rate: float) -> np.ndarray:
    """The upper end at the next background above b where it jumps up: where the run to k is first
    accepted at its last moment. Between jumps the end falls, and later jumps reach less high.
    """

    def acceptance(more: Values, n: Values, k: Values, b: Values) -> np.ndarray:
        return _log_outside(n, k, b + more + _swap(n, k + 1, b + more), 1) - log_rate

    b = np.maximum(b, n)  # Until then, s + b stays the same at each swap.
    return _swap(n, k + 1, b + root(acceptance, 1 + (k - b) / 2 * (k > b), n, k, b))


def _swap(n: Values, k: Values, b: Values) -> np.ndarray:
    """The signal above which the greater of two counts outranks the other; 0 if k is negative."""
    pivot = np.maximum(np.maximum(n, b), 1)
    gain = half_deviance(k, pivot, np.maximum(k, b)) - half_deviance(n, pivot, np.maximum(n, b))
    signal = pivot - b + pivot * np.expm1(gain / (k - n))
    return np.where((k < 0) | (np.maximum(n, k) <= b), 0.0, np.maximum(signal, 0))


def _log_outside(n: Values, k: Values, mean: Values, side: int) -> np.ndarray:
    """ln P(N is not in the run from n's neighbour to k)."""
    start, stop = (n + 1, k + 1) if side > 0 else (k, n)
    below, above = poisson_tails(np.stack([start, stop]), mean)
    return np.where(k == n, 0.0, np.logaddexp(below[0], above[1]))
