"""The minimum over everything else, with one or two coordinates held at given positions."""

import math
from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import numpy as np

from samplers.minimise.crossing import Points
from samplers.minimise.descent import Descent, Status, descend
from samplers.minimise.local import Minimum, refine
from samplers.minimise.scaling import BLIND_RADIUS, blind_curvature
from samplers.minimise.search import quasi_random
from samplers.periodic import nearest_to, nearest_turn
from samplers.target import Target, is_usable


class Quantity(NamedTuple):
    """A scalar ``function(x, args, selector)``. Equal keys share compiled code."""

    function: Callable[[jax.Array, Any, Any], jax.Array]
    key: Hashable
    selector: Any = None


class Axis(NamedTuple):
    """A coordinate or quantity to profile. If it has a period, `low` and `high` span one turn."""

    source: int | Quantity
    low: float = -math.inf
    high: float = math.inf
    period: float = 0.0


class BetterMinimum(Exception):
    """A profile found a point `x` below the minimum that it started from."""

    def __init__(self, x: np.ndarray) -> None:
        self.x = x


class Slices:
    """Slices at fixed coordinates. Positions and slopes have a column for each axis.

    Attributes
    ----------
    position, jacobian, covariance
        Of the axes, at the minimum.
    tangent
        How the coordinates follow each axis there.
    refused
        Positions that were found excluded, each with the point tried, its value and its gradient.
    """

    def __init__(self, target: Target, minimum: Minimum, axes: tuple[Axis, ...]) -> None:
        self.target, self.minimum, self.axes = target, minimum, axes
        self.low, self.high, self.period = np.array([axis[1:] for axis in axes], float).T
        self.refused: list[tuple[np.ndarray, tuple[Any, ...]]] = []
        position, self.jacobian = self.locate(minimum.x[None])[0], self._jacobian()
        if self.period.any():
            middle = np.array([a.low + a.period / 2 if a.period else 0 for a in axes])
            position = nearest_to(position, middle, self.period)
        self.position = np.clip(position, self.low, self.high)

        inverse = minimum.inverse
        columns = self.jacobian @ inverse if inverse.ndim == 2 else self.jacobian * inverse
        self.covariance = columns @ self.jacobian.T
        self.tangent = np.zeros((len(axes), target.size))
        for index, row in enumerate(self.jacobian):
            _, tangent, inverse = conditioned(inverse, row, type(self) is Slices)
            self.tangent -= np.outer(self.tangent @ row, tangent)
            self.tangent[index] = tangent
        self.inverse, self.error = inverse, self._errors()

    @property
    def regular(self) -> bool:
        """Whether the profile is a parabola at the minimum, whose Hessian gives its errors."""
        held, curvature = self.minimum.held, self.minimum.curvature
        odd = not curvature or curvature.rough or (held | curvature.degenerate).any()
        return not odd and bool(self.tangent.any(axis=1).all())

    def starts(self, positions: np.ndarray) -> np.ndarray:
        """Where the minima would be if the density were normal."""
        return self.minimum.x + nearest_turn(positions - self.position, self.period) @ self.tangent

    def solve(
        self,
        positions: np.ndarray,
        starts: np.ndarray,
        *,
        slopes: np.ndarray | None = None,
        blind: bool = False,
        fallbacks: np.ndarray | None = None,
    ) -> Points:
        """Descend from each start, given the `slopes` that may be expected.

        `blind` starts are far from the minimum, and each stays in its own basin. With `fallbacks`,
        usable points nearby, every retry is spent on a descent that fails.
        """
        held = self._coordinates
        return self._descend(self.target, held, positions, starts, blind, fallbacks, 1e-7)

    def locate(self, x: np.ndarray) -> np.ndarray:
        """The positions of rows of coordinates."""
        return x[:, self._coordinates]

    @property
    def _coordinates(self) -> np.ndarray:
        return np.array([axis.source for axis in self.axes])

    def _jacobian(self) -> np.ndarray:
        return 1.0 * (np.arange(self.target.size) == self._coordinates[:, None])

    def _settled(self, ends: Descent) -> np.ndarray:
        return ends.status == Status.CONVERGED

    def _errors(self) -> np.ndarray:
        variances = self.covariance.diagonal()
        return np.sqrt(np.where(variances > 0, variances, 1))

    def _descend(
        self,
        target: Target,
        held: Any,
        pins: np.ndarray,
        starts: np.ndarray,
        blind: bool,
        fallbacks: np.ndarray | None,
        tolerance: float,
    ) -> Points:
        low, high = (np.repeat(end[None], len(pins), axis=0) for end in (target.low, target.high))
        low[:, held] = high[:, held] = pins
        inverse, radius = self.inverse, 1.0
        if blind:
            inverse = blind_curvature(low[0] < high[0], target.scale, inverse.ndim == 2)
            radius = BLIND_RADIUS
        ends = descend(
            target, np.clip(starts, low, high), inverse,
            low=low, high=high, tolerance=tolerance, radius=radius,
        )  # fmt: skip
        converged = self._settled(ends)
        points = Points(
            pins, np.array(ends.value), ends.gradient[:, held], ends.x.copy(), converged
        )
        for i in self._to_retry(ends, converged) if fallbacks is not None else ():
            assert fallbacks is not None
            alone = replace(target, low=low[i], high=high[i])
            x = self._usable(alone, ends.lane(i), fallbacks[i], starts[i] - fallbacks[i], pins[i])
            if x is None:
                points.value[i], points.x[i], converged[i] = math.inf, fallbacks[i], True
            else:
                points.x[i], points.value[i], converged[i] = refine(alone, x, self.inverse)[:3]
                points.slope[i] = self._slope_after_retry(alone, points.x[i], held)
        return points

    def _to_retry(self, ends: Descent, converged: np.ndarray) -> np.ndarray:
        return np.flatnonzero(~converged)

    def _slope_after_retry(self, target: Target, x: np.ndarray, held: Any) -> Any:
        return np.nan  # Against a wall, the gradient is not the profile's slope.

    def _usable(
        self, target: Target, end: Descent, near: np.ndarray, step: np.ndarray, pins: np.ndarray
    ) -> np.ndarray | None:
        """Where to carry on from a failed descent, if need be from out of a wall's way."""
        if end.status != Status.EXCLUDED:
            return end.x
        size, free = self.target.size, target.low < target.high
        errors = np.resize(self.minimum.errors, near.size)
        shift = np.where(free, 0, target.low - near)[:size]  # Of what is held.
        lengths = np.abs(
            np.r_[step[:size], shift] / np.tile(np.where(errors > 0, errors, np.inf)[:size], 2)
        )
        directions = np.r_[
            np.eye(min(size, 100), near.size),
            2 * quasi_random(min(48, 2**16 // size), near.size) - 1,
        ]
        reaches = np.outer([1, -1], [1, 3, 10, 30]).reshape(-1, 1, 1) * lengths.max()
        # Along the way so far; all together, which keeps an order; and in every direction.
        moves = [k * step for k in (0, 0.5, 1.5, 3)] + [
            k * d * free for k in (1.01, 2) for d in shift[shift != 0]
        ]
        moves += list((reaches * directions * errors).reshape(-1, near.size))
        points = np.clip(near + np.array(moves), target.low, target.high)
        values, gradients = target.evaluate(points)
        if (usable := is_usable(values, gradients)).any():
            return points[np.argmax(np.where(usable, values, -np.inf))]
        self.refused.append((pins, (points[0, :size], values[0], gradients[0, :size])))
        return None


def conditioned(inverse: np.ndarray, gradient: np.ndarray, rigid: bool) -> tuple[np.ndarray, ...]:
    """A quantity's error, how the coordinates follow it, and the inverse Hessian with it held.

    `inverse` is a diagonal, a matrix or a stack of them. A `rigid` quantity is a coordinate.
    """
    column = inverse @ gradient if inverse.ndim > 1 else inverse * gradient
    variance = column @ gradient
    variance = np.where(variance > 0, variance, 1)
    tangent = column / variance[..., None]
    if inverse.ndim > 1:
        inverse = inverse - (1 if rigid else 0.99) * column[..., None] * tangent[..., None, :]
    if rigid:
        inverse = inverse * (1 - gradient) * (1 - gradient[:, None] if inverse.ndim > 1 else 1)
    return np.sqrt(variance), tangent, inverse
