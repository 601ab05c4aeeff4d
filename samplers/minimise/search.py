"""The search for the best minimum, from a fixed set of starts."""

from typing import Literal, NamedTuple

import numpy as np

from samplers.minimise.descent import Descent, Status, compile_descent, descend
from samplers.minimise.local import Minimum, refine
from samplers.minimise.scaling import MOST_DENSE, first_curvature
from samplers.target import NoSupportError, Target, check_defined, is_usable

# Numbers that the automatic search may read: about two seconds of one core.
_SEARCH_WORK = 2e10
_FEWEST_STARTS = 4
MOST_REPORTED = 8  # Other minima.


class Search(NamedTuple):
    """The best minimum, the others that were met, best first, and the number of starts."""

    best: Minimum
    others: list[Descent]
    starts: int


def minimise(
    target: Target, *, starts: int | Literal["auto"] = "auto", trust_start: bool = True
) -> Search:
    """Minimise minus the log density, from the target's start and from points spread around it.

    With `trust_start`, NaN at the target's start is an error; without, another start is found.
    """
    compile_descent(target, target.size <= MOST_DENSE)
    count = _automatic_starts(target) if starts == "auto" else starts
    x, gradient = _first_point(target, trust_start)
    best = refine(target, x, first_curvature(target, x, gradient))
    if count == 1:
        return Search(best, [], 1)

    # A short first step keeps each descent in the basin where it starts.
    guess = (target.low < target.high) * (0.1 * target.scale) ** 2
    guess = np.diag(guess) if target.size <= MOST_DENSE else guess
    ends = descend(target, spread_starts(target, count - 1), guess, tolerance=1e-7, radius=0.01)
    lowest = ends.lane(int(np.argmin(ends.value)))
    first = Descent(best.x, best.value, None, None, Status.CONVERGED, 0)
    candidates = [first] if best.converged else []
    if lowest.value < best.value - 1e-6:
        best = refine(target, lowest.x)
    candidates += [ends.lane(i) for i in np.flatnonzero(ends.status == Status.CONVERGED)]
    others = _distinct(target, best, candidates)
    if others:  # A descent can stop early, so see that each one stays put.
        again = descend(target, np.array([other.x for other in others]), guess, radius=0.01)
        lanes = np.flatnonzero(again.status == Status.CONVERGED)
        others = _distinct(target, best, [again.lane(i) for i in lanes])
    if others and others[0].value < best.value - 1e-6:
        best = refine(target, others[0].x)
        others = _distinct(target, best, others + candidates)
    return Search(best, others, count)


def quasi_random(count: int, size: int) -> np.ndarray:
    """Evenly spread rows of the unit cube: multiples of the square roots of primes, modulo 1."""
    sieve = np.ones(20 * size + 20, bool)
    for factor in range(2, int(sieve.size**0.5) + 1):
        sieve[2 * factor :: factor] = False
    primes = np.flatnonzero(sieve)[2 : size + 2]
    return np.outer(np.arange(1, count + 1), np.sqrt(primes)) % 1


def _automatic_starts(target: Target) -> int:
    """Enough to meet a basin of 1% of the volume, unless the likelihood is too dear for that."""
    if target.size > MOST_DENSE:
        return 1
    wanted = {1: 128, 2: 256}.get(target.size, 512)
    one_descent = (20 + 5 * target.size) * (target.work + 10 * target.size**2)
    return int(np.clip(_SEARCH_WORK / one_descent, _FEWEST_STARTS, wanted))


def _first_point(target: Target, trust_start: bool) -> tuple[np.ndarray, np.ndarray]:
    """The start if it is usable, or else the best usable point found; and the gradient there."""
    start = np.clip(target.start, target.low, target.high)
    (value,), (gradient,) = target.evaluate(start[None])
    if is_usable(value, gradient):
        return start, gradient
    if trust_start and not ((start == target.low) | (start == target.high)).any():
        check_defined(start, value, gradient)
    tried = 0
    for count in (16, min(4096, max(2**22 // target.size, 16))):
        points = target.spread(quasi_random(count, target.size))
        if count > 16:  # Look far afield too.
            points[::2] = (
                start + (points[::2] - start) * np.geomspace(1e-3, 1e3, count // 2)[:, None]
            )
        points = np.clip(points, target.low, target.high)
        values, gradients = target.evaluate(points)
        usable, tried = is_usable(values, gradients), tried + count
        if usable.any():
            choice = np.argmax(np.where(usable, values, -np.inf))
            return points[choice], gradients[choice]
    for point in ((start, value, gradient), *zip(points, values, gradients, strict=True)):
        check_defined(*point)
    raise NoSupportError(tried)


def spread_starts(target: Target, count: int) -> np.ndarray:
    """The first of a fixed sequence of points spread over the target's range."""
    points = target.spread(quasi_random(count, target.size))
    return np.clip(points, target.low, target.high)


def _distinct(target: Target, best: Minimum, candidates: list[Descent]) -> list[Descent]:
    """The lowest few candidates that are neither the best minimum nor each other."""
    errors = best.errors
    flat = best.curvature.degenerate if best.curvature else False
    errors = np.where(flat | (errors == 0), np.inf, errors)
    turn = np.where(target.period > 0, target.period, 1)
    candidates = sorted(candidates, key=lambda candidate: candidate.value)
    points = np.array([candidate.x for candidate in candidates]).reshape(-1, target.size)
    values = np.array([candidate.value for candidate in candidates])
    unseen = np.ones(len(candidates), bool)
    kept: list[Descent] = []
    last: Minimum | Descent = best
    while len(kept) < MOST_REPORTED:
        apart = points - last.x
        apart -= target.period * np.round(apart / turn)
        # Mirror images of the best minimum matter; equal values elsewhere are mostly plateaus.
        near = (np.abs(apart) < errors).all(axis=1) | (last.value > best.value + 1e-3)
        unseen &= ~(near & (np.abs(values - last.value) < 1e-3))
        if not unseen.any():
            break
        last = candidates[int(np.argmax(unseen))]
        kept.append(last)
    return kept
