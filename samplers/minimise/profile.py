"""How far a quantity can move before the profiled value has risen by a given amount."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from samplers.minimise.descent import Descent, Status, descend
from samplers.minimise.local import Minimum, fixing, refine
from samplers.target import Target, check_defined, is_usable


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


class _Point(NamedTuple):
    position: float
    value: float
    slope: float  # Of the profile; NaN where it is unknown.
    x: np.ndarray
    converged: bool = True


def profile_range(
    target: Target, minimum: Minimum, which: int | Quantity, ceiling: float, sides: tuple[int, ...]
) -> list[End]:
    """Where the profile along a coordinate or quantity reaches `ceiling`, on each side (-1, 1)."""
    profile = _Profile(target, minimum, which)
    return [_crossing(profile, side, ceiling - minimum.value) for side in sides]


class _Profile:
    """Minimises over everything else, at any position of a coordinate or quantity."""

    def __init__(self, target: Target, minimum: Minimum, which: int | Quantity) -> None:
        self.target, self.which, inverse = target, which, minimum.inverse
        if isinstance(which, Quantity):
            gradient, position = which.gradient, which.value(minimum.x)
            self.limits = (-math.inf, math.inf)
        else:
            gradient, position = 1.0 * (np.arange(target.size) == which), minimum.x[which]
            period = target.period[which]
            self.limits = (
                (position - period, position + period)
                if period
                else (target.low[which], target.high[which])
            )
        column = inverse @ gradient if inverse.ndim == 2 else inverse * gradient
        self.error = math.sqrt(column @ gradient) or 1.0
        self.tangent = column / self.error**2
        self.best = _Point(position, minimum.value, 0.0, minimum.x)
        self.errors = minimum.errors
        if inverse.ndim == 2:
            share = 0.99 if isinstance(which, Quantity) else 1
            inverse = inverse - share * np.outer(column, self.tangent)
        if not isinstance(which, Quantity):
            inverse = inverse * (1 - gradient)
            inverse[which] = 0
        self.inverse = inverse

    def at(self, position: float, near: _Point) -> _Point | None:
        """The profile at a position, starting from a point near it; None if it is excluded."""
        moved = near.position - self.best.position
        tangent = (near.x - self.best.x) / moved if moved else self.tangent
        step = tangent * (position - near.position)
        if isinstance(self.which, Quantity):
            return self._tethered(self.which, position, near, step)
        found = self._minimum(fixing(self.target, self.which, position), near.x, step)
        if found is None:
            return None
        converged = found.status == Status.CONVERGED
        return _Point(position, found.value, found.gradient[self.which], found.x, converged)

    def _tethered(
        self, quantity: Quantity, position: float, near: _Point, step: np.ndarray
    ) -> _Point | None:
        """An augmented Lagrangian: shift the tether's goal until it holds the quantity there."""
        stiffness, x = 100 / self.error**2, near.x
        pull = near.slope if math.isfinite(near.slope) else 0.0
        for attempt in range(16):
            goal = position + pull / stiffness
            extra = (quantity.selector, np.float64(goal), np.float64(stiffness))
            found = self._minimum(self.target.with_term(quantity.tether, extra), x, step)
            if found is None:
                return None
            x, step, reached = found.x, 0 * step, quantity.value(found.x)
            pull = stiffness * (goal - reached)
            if abs(reached - position) < 1e-6 * self.error:
                value = found.value - 0.5 * pull**2 / stiffness + pull * (position - reached)
                return _Point(position, value, pull, x, found.status == Status.CONVERGED)
            stiffness *= 10 if attempt % 3 == 2 else 1
        return None

    def _minimum(self, target: Target, near: np.ndarray, step: np.ndarray) -> Descent | None:
        start = np.clip(near + step, target.low, target.high)
        found = descend(target, start[None], self.inverse, tolerance=1e-8).lane(0)
        if found.status == Status.CONVERGED:
            return found
        x = found.x if found.status != Status.EXCLUDED else self._way_in(target, near, step)
        if x is None:
            return None
        end = refine(target, x, self.inverse)
        status = Status.CONVERGED if end.converged else Status.STALLED
        return Descent(end.x, end.value, np.full(x.size, np.nan), None, status, 0)

    def _way_in(self, target: Target, near: np.ndarray, step: np.ndarray) -> np.ndarray | None:
        """A usable start, found by moving the other coordinates out of a wall's way."""
        length = np.abs(step / self.errors).max()
        axes = np.eye(min(near.size, 100), near.size) * self.errors * length
        moves = [k * step for k in (0, 0.5, 1.5, 3)]
        moves += [k * axis for k in (-30, -3, 3, 30) for axis in axes]
        points = np.clip(near + np.array(moves), target.low, target.high)
        values, gradients = target.evaluate(points)
        usable = is_usable(values, gradients)
        self.refused = points[0], values[0], gradients[0]
        return points[np.argmax(np.where(usable, values, -np.inf))] if usable.any() else None


def _crossing(profile: _Profile, side: int, rise: float) -> End:
    """Newton's method on the root of twice the rise, which is linear for a Gaussian."""
    best, error, limit = profile.best, profile.error, profile.limits[side > 0]
    goal = math.sqrt(2 * rise)
    inner, outer, last, last_root = best, None, best, 0.0
    position, longest, converged = best.position + side * goal * error, math.inf, True
    for _ in range(400):
        if inner.position == limit:
            return End(limit, True, converged)
        position = min(position, limit) if side > 0 else max(position, limit)
        grain = max(1e-10 * error, 4 * math.ulp(position))
        point = profile.at(position, inner)
        if point is None:
            longest = abs(position - inner.position) / 2
            if longest < grain:
                _check_wall(profile, position, limit)
                return End(limit if abs(limit - position) < grain else inner.position, True, True)
            position = inner.position + side * longest
            continue
        if point.value < best.value - 1e-3:
            raise BetterMinimum(point.x)

        root = math.sqrt(2 * max(point.value - best.value, 0))
        exact = math.isfinite(point.slope) and root > 0
        run = position - last.position
        rate = point.slope / root if exact else (root - last_root) / (run or math.inf)
        newton = position + (goal - root) / rate if rate * side > 0 else math.nan
        last, last_root = point, root
        # Newton's last step squares the error, so it need not be checked.
        if abs(root - goal) < (1e-3 if exact else 1e-5) * goal and math.isfinite(newton):
            beyond = side * (newton - limit) > 0
            return End(limit if beyond else newton, beyond, point.converged)
        if root < goal:
            inner = point
        else:
            outer, converged = point, point.converged

        if outer is not None:
            if abs(outer.position - inner.position) < grain:
                return End(inner.position, False, converged)
            between = (newton - inner.position) / (outer.position - inner.position)
            position = newton if 0 < between < 1 else (inner.position + outer.position) / 2
            continue
        distance = abs(position - best.position)
        if distance > 1e12 * max(error, abs(best.position)) and math.isinf(limit):
            return End(limit, True, True)
        longest *= 2
        step = min(3 * distance, longest)
        position += side * (min(abs(newton - position), step) if math.isfinite(newton) else step)
    return End(inner.position, False, False)


def _check_wall(profile: _Profile, position: float, limit: float) -> None:
    """A wall of NaN within the range borders the answer."""
    if position != limit and hasattr(profile, "refused"):
        check_defined(*profile.refused)
