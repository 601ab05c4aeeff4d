"""How far a quantity can move before the profiled value has risen by a given amount."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import numpy as np

from samplers.family import Family
from samplers.minimise.crossing import Ends, Points, find_crossings
from samplers.minimise.descent import Descent, Status, descend, unpack
from samplers.minimise.lanes import descent_kernel
from samplers.minimise.local import Minimum, refine
from samplers.minimise.minima import Minima
from samplers.minimise.search import minimise
from samplers.target import Target, check_defined, is_usable

_TOLERANCE = 1e-7


class Quantity(NamedTuple):
    """A function of the coordinates, to be profiled like one of them.

    `tether` is a term for `Target.with_term`. From ``(selector, goal, stiffness)`` it gives
    ``-0.5 * stiffness * (quantity - goal)**2``.
    """

    value: Callable[[np.ndarray], float]
    gradient: np.ndarray  # At the minimum.
    tether: Callable[[jax.Array, Any, Any], jax.Array]
    selector: Any


class End(NamedTuple):
    """One end of a range."""

    position: float
    at_bound: bool  # The value had not risen enough where the allowed region ends.
    converged: bool


class BetterMinimum(Exception):
    """A profile found a point `x` below the minimum that it started from."""

    def __init__(self, x: np.ndarray) -> None:
        self.x = x


def profile_range(
    target: Target,
    minimum: Minimum,
    which: int | Quantity,
    floor: float,
    rise: float,
    sides: tuple[int, ...],
) -> list[End]:
    """Where the profile along a coordinate or quantity is `rise` above `floor`, the lowest
    value known, on each side (-1, 1) of a minimum.
    """
    profile = _Profile(target, minimum, which)
    side = np.array(sides)
    best = profile.best.take(0 * side)
    error, limit = np.full(side.size, profile.error), np.where(side < 0, *profile.limits)
    lead = minimum.value - floor
    ends = find_crossings(profile, best, error, limit, side, rise - lead, lead)
    if ends.lowest.value.min() < minimum.value:
        raise BetterMinimum(ends.lowest.x[np.argmin(ends.lowest.value)])
    for lane in np.flatnonzero(ends.at_bound & (ends.position != limit)).tolist():
        if lane in profile.refused:  # A wall of NaN within the range borders the answer.
            check_defined(*profile.refused[lane])
    return [End(*end) for end in zip(*(field.tolist() for field in ends[:3]), strict=True)]


def follow_branches(
    target: Target, best: Minimum, which: int, rise: float, side: int, end: End
) -> End:
    """Search globally at the end of a range, and carry on along any lower branch found there."""
    fixed = np.arange(target.size) == which
    for _ in range(8):
        if end.at_bound:
            break
        low, high = (np.where(fixed, end.position, bound) for bound in (target.low, target.high))
        found = minimise(replace(target, low=low, high=high, start=best.x), trust_start=False).best
        if found.value > best.value + rise - 1e-3:
            break
        guess = fixed * best.errors**2
        inverse = found.inverse + (np.diag(guess) if found.inverse.ndim == 2 else guess)
        (end,) = profile_range(
            target, found._replace(inverse=inverse), which, best.value, rise, (side,)
        )
    return end


def profile_many(
    family: Family, minima: Minima, members: np.ndarray, which: int, rise: float, side: int
) -> Ends:
    """One end of the range of a coordinate for many members, each up by `rise` from its minimum.

    Ends that need more than plain descents are left as not converged, for `profile_range`.
    """
    target, count = family.target, len(members)
    fixed = np.arange(target.size) == which
    error, tangent, inverse = _conditioned(minima.inverses(members), 1.0 * fixed, which)
    regular = (
        ~(minima.held[members] | minima.degenerate[members]).any(axis=1) & ~minima.rough[members]
    )
    x, value = minima.x[members], minima.value[members]
    best = Points(x[:, which], value, np.where(regular, 0, np.nan), x, np.ones(count, bool))

    def profiler(lanes: np.ndarray, positions: np.ndarray, near: Points) -> Points:
        low, high = (np.where(fixed, positions[:, None], end) for end in (target.low, target.high))
        starts = near.x + _extrapolate(best.take(lanes), tangent[lanes], near, positions)
        rows = np.concatenate(
            [np.stack([np.clip(starts, low, high), low, high], 1), inverse[lanes]], 1
        )
        ends = unpack(
            family.run(descent_kernel, members[lanes], rows, target.scale, np.float64(500))
        )
        # A start that is excluded calls for a shorter step; any other failure ends the search.
        lost = (ends.status != Status.CONVERGED) & (ends.status != Status.EXCLUDED)
        return Points(
            positions, np.where(lost, -1e300, ends.value), ends.gradient[:, which], ends.x, ~lost
        )

    period = target.period[which]
    limit = (
        best.position + side * period
        if period
        else np.full(count, (target.low, target.high)[side > 0][which])
    )
    ends = find_crossings(profiler, best, error, limit, np.full(count, side), rise)
    plain = (ends.lowest.value == value) & ~(ends.at_bound & (ends.position != limit))
    return ends._replace(converged=ends.converged & plain)


def _conditioned(
    inverse: np.ndarray, gradient: np.ndarray, which: int | Quantity
) -> tuple[np.ndarray, ...]:
    """A quantity's error, how the coordinates follow it, and the inverse Hessian with it held.

    `inverse` is a diagonal, a matrix or a stack of them.
    """
    column = inverse @ gradient if inverse.ndim > 1 else inverse * gradient
    variance = column @ gradient
    variance = np.where(variance > 0, variance, 1)
    tangent = column / variance[..., None]
    if inverse.ndim > 1:  # A tether is not quite rigid.
        share = 0.99 if isinstance(which, Quantity) else 1
        inverse = inverse - share * column[..., None] * tangent[..., None, :]
    if not isinstance(which, Quantity):
        inverse = inverse * (1 - gradient) * (1 - gradient[:, None] if inverse.ndim > 1 else 1)
    return np.sqrt(variance), tangent, inverse


def _extrapolate(
    best: Points, tangent: np.ndarray, near: Points, positions: np.ndarray
) -> np.ndarray:
    """The steps from nearby points, along the lines that led to them."""
    moved = (near.position - best.position)[:, None]
    tangents = np.where(moved == 0, tangent, (near.x - best.x) / moved)
    return tangents * (positions - near.position)[:, None]


class _Profile:
    """Minimises over everything else, at any position of a coordinate or quantity."""

    def __init__(self, target: Target, minimum: Minimum, which: int | Quantity) -> None:
        self.target, self.which, self.errors = target, which, minimum.errors
        self.refused: dict[int, tuple[np.ndarray, float, np.ndarray]] = {}
        if isinstance(which, Quantity):
            gradient, position = which.gradient, which.value(minimum.x)
            self.limits = (-math.inf, math.inf)
        else:
            gradient, position = 1.0 * (np.arange(target.size) == which), minimum.x[which]
            self.limits = (target.low[which], target.high[which])
            if period := target.period[which]:
                self.limits = (position - period, position + period)

        error, self.tangent, self.inverse = _conditioned(minimum.inverse, gradient, which)
        self.error = float(error)

        curvature = minimum.curvature
        regular = curvature and not (curvature.rough or (minimum.held | curvature.degenerate).any())
        start = position, minimum.value, 0.0 if regular else np.nan, minimum.x, True
        self.best = Points(*(np.array([field]) for field in start))

    def __call__(self, lanes: np.ndarray, positions: np.ndarray, near: Points) -> Points:
        """The profile at some positions, each started by extrapolating from a point near it."""
        steps = _extrapolate(self.best, self.tangent, near, positions)
        if isinstance(self.which, Quantity):
            cases = zip(lanes, positions, near.x, near.slope, steps, strict=True)
            found = [self._tethered(self.which, *case) for case in cases]
            return Points(positions, *map(np.array, zip(*found, strict=True)))

        target, fixed = self.target, np.arange(self.target.size) == self.which
        low, high = (np.where(fixed, positions[:, None], end) for end in (target.low, target.high))
        starts = np.clip(near.x + steps, low, high)
        ends = descend(target, starts, self.inverse, low=low, high=high, tolerance=_TOLERANCE)
        converged = ends.status == Status.CONVERGED
        points = Points(positions, ends.value, ends.gradient[:, self.which], ends.x, converged)
        if converged.all():
            return points
        points = Points(*map(np.array, points))
        for i in np.flatnonzero(~converged):
            held = replace(target, low=low[i], high=high[i])
            retried = self._retry(held, ends.lane(i), lanes[i], near.x[i], steps[i])
            points.value[i], points.x[i], points.converged[i] = retried
            points.slope[i] = np.nan
        return points

    def _tethered(
        self, quantity: Quantity, lane: int, position: float, x: np.ndarray, pull: float, step: Any
    ) -> tuple[float, float, np.ndarray, bool]:
        """An augmented Lagrangian: shift the tether's goal until it holds the quantity there."""
        stiffness, pull = 100 / self.error**2, np.nan_to_num(pull)
        for attempt in range(16):
            goal = position + pull / stiffness
            extra = (quantity.selector, np.float64(goal), np.float64(stiffness))
            target = self.target.with_term(quantity.tether, extra)
            start = np.clip(x + step, target.low, target.high)
            end = descend(target, start[None], self.inverse, tolerance=_TOLERANCE).lane(0)
            if end.status == Status.CONVERGED:
                value, x, converged = end.value, end.x, True
            else:
                value, x, converged = self._retry(target, end, lane, x, step)
            if math.isinf(value):
                break
            step, reached = 0 * step, quantity.value(x)
            pull = stiffness * (goal - reached)
            if abs(reached - position) < 1e-6 * self.error:
                value += pull * (position - reached) - 0.5 * pull**2 / stiffness
                return value, pull, x, converged
            stiffness *= 10 if attempt % 3 == 2 else 1
        return math.inf, math.nan, x, True

    def _retry(
        self, target: Target, end: Descent, lane: int, near: np.ndarray, step: np.ndarray
    ) -> tuple[float, np.ndarray, bool]:
        """Finish a descent that did not converge, if need be from out of a wall's way."""
        x = end.x
        if end.status == Status.EXCLUDED:
            length = np.abs(step / self.errors).max()
            axes = np.eye(min(near.size, 100), near.size) * self.errors * length
            moves = [k * step for k in (0, 0.5, 1.5, 3)]
            moves += [k * axis for k in (-30, -3, 3, 30) for axis in axes]
            points = np.clip(near + np.array(moves), target.low, target.high)
            values, gradients = target.evaluate(points)
            if not (usable := is_usable(values, gradients)).any():
                self.refused[lane] = points[0], values[0], gradients[0]
                return math.inf, near, True
            x = points[np.argmax(np.where(usable, values, -np.inf))]
        minimum = refine(target, x, self.inverse)
        return minimum.value, minimum.x, minimum.converged
