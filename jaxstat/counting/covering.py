"""The exact coverage of any rule that makes an interval from one observation.

The rule is tried on a lattice. Wherever one of its ends passes the true value between two points,
bisection finds the place, and the chances of the pieces that cover are added up.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from jaxstat.counting.inputs import arguments, plain
from jaxstat.counting.tails import poisson_tails
from jaxstat.model.distributions._arguments import Values
from jaxstat.results.interval import Interval

IntervalRule = Callable[[Any, float], Any]

_REACH = 8.5  # Standard deviations on each side.
_CELLS = 2048
_FINEST = 2.0**-40  # Of a Gaussian's sd.
_CHUNK = 512


def coverage(rule: IntervalRule, s: Values, b: Values) -> Any:
    """The chance that ``rule(n, b)`` contains the true signal s, for n ~ Poisson(s + b).

    The rule gives an `Interval`, a ``(low, high)`` pair or an upper limit; NaN covers nothing.
    It gets an array of counts if it can take one.

    >>> from jaxstat.counting import feldman_cousins
    >>> round(coverage(feldman_cousins, 0.5, 3), 4)
    0.9347
    """

    def covered(s: np.ndarray, b: float) -> np.ndarray:
        mean = s + b
        reach = _REACH * np.sqrt(mean) + 30
        stride = 2 ** np.ceil(np.log2(np.maximum(2 * reach / _CELLS, 1)))
        start = np.floor(np.maximum(mean - reach, 0) / stride)
        cells = np.arange(np.max(np.ceil(2 * reach / stride)) + 2)
        lattice = (stride[:, None] * (start[:, None] + cells)).astype(np.int64)
        rows, *piece = _pieces(lambda n: _ends(rule, n, b), s, lattice)
        before, after = np.exp(poisson_tails(np.stack(piece), mean[rows])[0])
        return np.bincount(rows, after - before, len(s))

    return _for_each(covered, rule, *arguments("coverage", s=s, b=b))


def coverage_gaussian(rule: IntervalRule, mean: Values, sd: Values = 1.0) -> Any:
    """The chance that ``rule(x, sd)`` contains the true mean, for x ~ Normal(mean, sd)."""
    from scipy.special import ndtr

    def covered(mean: np.ndarray, sd: float) -> np.ndarray:
        # Whole numbers of a tiny unit, counted from a point near the means, serve as the lattice.
        total, stride = np.zeros(len(mean)), 2**33
        origins = np.round(mean / sd / 1024) * 1024 * sd
        for origin in np.unique(origins):
            z = (mean[near := origins == origin] - origin) / sd
            cells = np.arange(2 * _REACH / _FINEST / stride + 2)
            start = np.floor((z - _REACH) / _FINEST / stride)
            lattice = stride * (start[:, None] + cells).astype(np.int64)
            rows, *piece = _pieces(
                lambda i, origin=origin: _ends(rule, origin + sd * (_FINEST * i), sd),
                mean[near],
                lattice,
            )
            before, after = ndtr(_FINEST * np.stack(piece) - z[rows])
            total[near] = np.bincount(rows, after - before, len(z))
        return total

    return _for_each(covered, rule, *arguments("coverage_gaussian", mean=mean, sd=sd))


def _for_each(
    covered: Callable[..., np.ndarray], rule: IntervalRule, truths: np.ndarray, known: np.ndarray
) -> Any:
    """For each background or sd, in chunks of true values."""
    if not callable(rule):
        raise TypeError(f"rule is {rule!r}. Pass a function, such as js.counting.feldman_cousins.")
    total = np.empty(truths.size)
    for value in np.unique(known):
        places = np.flatnonzero(known == value)
        for chunk in np.split(places, range(_CHUNK, len(places), _CHUNK)):
            total[chunk] = covered(truths.flat[chunk], float(value))
    return plain(total.clip(0, 1).reshape(truths.shape))


def _pieces(
    ends: Callable[..., np.ndarray], truths: np.ndarray, lattice: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The row, start and excluded stop of each piece of a lattice's rows that covers its truth."""

    def holds(points: np.ndarray, truths: np.ndarray) -> np.ndarray:
        distinct = np.unique(points)
        low, high = ends(distinct)[:, np.searchsorted(distinct, points)]
        return np.stack([low <= truths, truths <= high])

    held = holds(lattice, truths[:, None])
    left, right = lattice[:, :-1], lattice[:, 1:]
    end, row, cell = changes = np.nonzero(held[..., :-1] != held[..., 1:])
    old, new = left[row, cell], right[row, cell]
    while (new - old > 1).any():
        middle = (old + new) // 2
        same = holds(middle, truths[row])[end, np.arange(len(end))] == held[changes]
        old, new = np.where(same, middle, old), np.where(same, new, middle)
    cuts = np.stack([right, right])
    cuts[changes] = new
    start = np.where(held[..., :-1], left, cuts).max(axis=0)
    stop = np.where(held[..., 1:], right, cuts).min(axis=0)
    some = start < stop
    return np.nonzero(some)[0], start[some], stop[some]


def _ends(rule: IntervalRule, observed: np.ndarray, known: float) -> np.ndarray:
    """The rule's low and high ends, stacked."""

    def pair(answer: Any, shape: tuple[int, ...]) -> np.ndarray:
        if answer is None:
            raise TypeError("The rule gave None. Return (low, high), or NaN for an empty interval.")
        low, high = answer if isinstance(answer, Interval | tuple | list) else (-np.inf, answer)
        return np.array([np.broadcast_to(end, shape) for end in (low, high)], float)

    try:
        return pair(rule(observed.copy(), known), observed.shape)
    except (TypeError, ValueError):  # It takes one number at a time, or else it fails again below.
        pass
    return np.stack([pair(rule(each, known), ()) for each in observed.tolist()], axis=1)
