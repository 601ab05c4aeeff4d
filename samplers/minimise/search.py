"""The search for the best minimum, from a fixed set of starts."""

from typing import Any, Literal, NamedTuple

import numpy as np

from samplers.minimise.descent import TOLERANCE, Descent, Status, compile_descent, descend
from samplers.minimise.local import Minimum, refine
from samplers.minimise.scaling import BLIND_RADIUS, MOST_DENSE, blind_curvature, first_curvature
from samplers.periodic import nearest_turn
from samplers.target import NoSupportError, Target, check_defined, is_usable

# Numbers that the automatic search may read: about two seconds of one core.
_SEARCH_WORK = 2e10
_FEWEST_STARTS = 4
MOST_REPORTED = 8  # Other minima. Up to `_MOST_KEPT` are kept if they are within 5σ of the best.
_MOST_KEPT = 64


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
    compile_minimiser(target)
    count = automatic_starts(target) if starts == "auto" else starts
    x, gradient = _first_point(target, trust_start)
    best = refine(target, x, first_curvature(target, x, gradient))
    if count == 1:
        return Search(best, [], 1)

    ends = descend_from_afar(target, spread_starts(target, count - 1), 1e-7)
    lowest = ends.lane(int(np.argmin(ends.value)))
    candidates = _as_candidates(best)
    if lowest.value < best.value - 1e-6:
        best = refine(target, lowest.x)
    away = ends.value > best.value + 1e-3
    away |= (np.abs(ends.x - best.x) >= best.errors).any(axis=1)
    candidates += [ends.lane(i) for i in np.flatnonzero(away & (ends.status == Status.CONVERGED))]
    walled = _against_walls(target, best, ends)
    others = _distinct(target, best, candidates)
    if others:  # A descent can stop early, so see that each one stays put.
        again = descend_blindly(target, np.array([other.x for other in others]))
        lanes = np.flatnonzero(again.status == Status.CONVERGED)
        others = _distinct(target, best, [again.lane(i) for i in lanes])
    others = _distinct(target, best, others + walled) if walled else others
    if others and others[0].value < best.value - 1e-6:
        best = refine(target, others[0].x)
        others = _distinct(target, best, others + candidates)
    return Search(best, others, count)


def compile_minimiser(target: Target) -> None:
    """Start compiling, in the background, what `minimise` will need."""
    compile_descent(target, target.size <= MOST_DENSE)


def adopt(target: Target, search: Search, x: np.ndarray) -> Search:
    """The search, with the minimum near `x` as its best."""
    best = refine(target, x)
    others = _distinct(target, best, _as_candidates(search.best) + search.others)
    return Search(best, others, search.starts)


def include(target: Target, search: Search, starts: np.ndarray) -> Search:
    """The search, with the minima near these points among its others."""
    ends = descend_blindly(target, starts)
    found = [ends.lane(i) for i in np.flatnonzero(ends.status == Status.CONVERGED)]
    return search._replace(
        others=_distinct(
            target, search.best, search.others + found + _against_walls(target, search.best, ends)
        )
    )


def descend_blindly(target: Target, starts: np.ndarray, tolerance: float = TOLERANCE) -> Descent:
    guess = blind_curvature(target.low < target.high, target.scale, target.size <= MOST_DENSE)
    return descend(target, starts, guess, tolerance=tolerance, radius=BLIND_RADIUS)


def descend_from_afar(target: Target, starts: np.ndarray, tolerance: float) -> Descent:
    """From points spread over the range, each to the minimum of its own basin.

    A blind descent overshoots along every direction that it has not learnt, and in many dimensions
    it is sure to leap out of a steep basin. So some begin from a guess that is far too cautious.
    """
    if target.size > 3:
        starts, free = starts.copy(), target.low < target.high
        guess = 1e-10 * blind_curvature(free, target.scale, target.size <= MOST_DENSE)
        options: dict[str, Any] = {"tolerance": 0, "radius": BLIND_RADIUS, "budget": 24}
        starts[::3] = descend(target, starts[::3], guess, **options).x
    return descend_blindly(target, starts, tolerance)


def _against_walls(target: Target, best: Minimum, ends: Descent) -> list[Descent]:
    """The minima of descents that a wall stopped, if a ridge or gap parts them from the rest."""
    lanes = np.flatnonzero((ends.status == Status.BLOCKED) & (ends.value < best.value + 12.5))
    lanes, last = lanes[np.argsort(ends.value[lanes])], best.x
    found: list[Descent] = []
    for _ in range(MOST_REPORTED + 1):
        if not lanes.size:
            break
        lines = last + np.linspace(0.02, 0.98, 12)[:, None, None] * (ends.x[lanes] - last)
        values = -target.evaluate(lines.reshape(-1, target.size))[0].reshape(12, -1)
        if not (lanes := lanes[~(values <= ends.value[lanes] + 1e-3).all(axis=0)]).size:
            break
        minimum = refine(target, ends.x[lanes[0]])
        found, last, lanes = found + _as_candidates(minimum), minimum.x, lanes[1:]
    return found


def _as_candidates(minimum: Minimum) -> list[Descent]:
    return [Descent(minimum.x, minimum.value, None, None, Status.CONVERGED, 0)] * minimum.converged


def quasi_random(count: int, size: int) -> np.ndarray:
    """Evenly spread rows of the unit cube: multiples of the square roots of primes, modulo 1."""
    sieve = np.ones(20 * size + 20, bool)
    for factor in range(2, int(sieve.size**0.5) + 1):
        sieve[2 * factor :: factor] = False
    primes = np.flatnonzero(sieve)[2 : size + 2]
    return np.outer(np.arange(1, count + 1), np.sqrt(primes)) % 1


def automatic_starts(target: Target) -> int:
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
    candidates = sorted(candidates, key=lambda candidate: candidate.value)
    points = np.array([candidate.x for candidate in candidates]).reshape(-1, target.size)
    values = np.array([candidate.value for candidate in candidates])
    unseen = np.ones(len(candidates), bool)
    kept: list[Descent] = []
    last: Minimum | Descent = best
    while len(kept) < (_MOST_KEPT if last.value < best.value + 12.5 else MOST_REPORTED):
        apart = nearest_turn(points - last.x, target.period)
        level = unseen & (np.abs(values - last.value) < 1e-3)
        unseen &= ~(level & (np.abs(apart) < errors).all(axis=1))
        if (level := np.flatnonzero(level & unseen)).size:  # A plateau, or mirror images?
            between = -target.evaluate(last.x + 0.382 * apart[level])[0]
            unseen[level] = ~(np.abs(between - last.value) < 1e-3)
        if not unseen.any():
            break
        last = candidates[int(np.argmax(unseen))]
        kept.append(last)
    return kept
