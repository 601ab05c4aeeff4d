"""The minimum over everything else, with one or two quantities held at given positions.

A coordinate is held by its bounds. Any other quantity is held by a tether, whose goal and
stiffness are further coordinates, so that both kinds run as lanes of the one descent.
"""

import math
from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from samplers.minimise.crossing import Points
from samplers.minimise.descent import Descent, Status, descend
from samplers.minimise.local import Minimum, refine
from samplers.minimise.scaling import BLIND_RADIUS, blind_curvature
from samplers.periodic import nearest_turn
from samplers.runtime.batching import Batcher, Tile, lanewise
from samplers.target import Target, is_usable

_MOST_TETHERS = 16  # Kept compiled.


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


def slices_at(target: Target, minimum: Minimum, axes: tuple[Axis, ...]) -> "Slices":
    """The slices along these axes, with first guesses from one minimum."""
    plain = not any(isinstance(axis.source, Quantity) for axis in axes)
    return (Slices if plain else _Tethered)(target, minimum, axes)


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
            position = middle + nearest_turn(position - middle, self.period)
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
        converged = ends.status == Status.CONVERGED
        points = Points(
            pins, np.array(ends.value), ends.gradient[:, held], ends.x.copy(), converged
        )
        for i in np.flatnonzero(~converged) if fallbacks is not None else ():
            assert fallbacks is not None
            alone = replace(target, low=low[i], high=high[i])
            x = self._usable(alone, ends.lane(i), fallbacks[i], starts[i] - fallbacks[i], pins[i])
            if x is None:
                points.value[i], points.x[i], converged[i] = math.inf, fallbacks[i], True
            else:
                points.x[i], points.value[i], converged[i] = refine(alone, x, self.inverse)[:3]
                points.slope[i] = self._slope_after_retry(alone, points.x[i], held)
        return points

    def _slope_after_retry(self, target: Target, x: np.ndarray, held: Any) -> Any:
        return np.nan  # Against a wall, the gradient is not the profile's slope.

    def _usable(
        self, target: Target, end: Descent, near: np.ndarray, step: np.ndarray, pins: np.ndarray
    ) -> np.ndarray | None:
        """Where to carry on from a failed descent, if need be from out of a wall's way."""
        if end.status != Status.EXCLUDED:
            return end.x
        errors = np.resize(self.minimum.errors, near.size)
        length = np.nanmax(np.abs(step / np.where(errors > 0, errors, np.nan)))
        axes = np.eye(min(near.size, 100), near.size) * errors * length
        moves = [k * step for k in (0, 0.5, 1.5, 3)]
        moves += [k * axis for k in (-30, -3, 3, 30) for axis in axes]
        points = np.clip(near + np.array(moves), target.low, target.high)
        values, gradients = target.evaluate(points)
        if (usable := is_usable(values, gradients)).any():
            return points[np.argmax(np.where(usable, values, -np.inf))]
        size = self.target.size
        self.refused.append((pins, (points[0, :size], values[0], gradients[0, :size])))
        return None


class _Tethered(Slices):
    """An augmented Lagrangian: shift each tether's goal until it holds its quantity in place."""

    def __init__(self, target: Target, minimum: Minimum, axes: tuple[Axis, ...]) -> None:
        self._tethered, self._measure = _tether(target, axes)
        super().__init__(target, minimum, axes)
        correlation = np.abs(np.triu(self.covariance / self.error / self.error[:, None], 1)).max()
        self._width = self.error * math.sqrt(max(1 - correlation**2, 1e-8))
        self.inverse = np.pad(self.inverse, (0, 2 * len(axes)))

    def solve(
        self,
        positions: np.ndarray,
        starts: np.ndarray,
        *,
        slopes: np.ndarray | None = None,
        blind: bool = False,
        fallbacks: np.ndarray | None = None,
    ) -> Points:
        size, (count, rank) = self.target.size, positions.shape
        pulls = np.zeros((count, rank)) if slopes is None else np.nan_to_num(slopes)
        points = Points(
            positions, np.full(count, np.inf), pulls, starts.copy(), np.ones(count, bool)
        )
        lanes, tightness, missed = np.arange(count), np.full(count, 100.0), np.full(count, np.inf)
        held = np.arange(size, size + 2 * rank)
        nudge = 1e-3 * self.minimum.errors * np.cos(np.arange(size))  # Off a saddle.
        while lanes.size:
            stiffness = tightness[lanes, None] / self._width**2
            pins = np.c_[positions[lanes] + pulls[lanes] / stiffness, stiffness]
            nearby = None if fallbacks is None else np.c_[fallbacks[lanes], pins]
            found = self._descend(
                self._tethered, held, pins, np.c_[points.x[lanes], pins], blind, nearby, 1e-10
            )
            with np.errstate(invalid="ignore", over="ignore"):
                pull = found.slope[:, :rank]
                gap = (pull - pulls[lanes]) / stiffness
                value = found.value + (pull * gap - 0.5 * pull**2 / stiffness).sum(axis=1)
                miss = np.abs(gap / self._width).max(axis=1)
            lost = ~np.isfinite(value)
            done, slow = ~lost & (miss < 1e-5), miss > missed[lanes] / 4
            points.value[lanes[done]] = value[done]
            points.converged[lanes] = np.where(done | lost, found.converged, True)
            points.x[lanes] = found.x[:, :size] + (slow & ~done)[:, None] * nudge
            pulls[lanes], missed[lanes] = pull, miss
            tightness[lanes[slow]] *= 30
            lanes = lanes[~done & ~lost & (tightness[lanes] < 1e13)]  # The rest are out of reach.
        return points

    def locate(self, x: np.ndarray) -> np.ndarray:
        return self._measure(x)[0]

    def _jacobian(self) -> np.ndarray:
        return np.nan_to_num(self._measure(self.minimum.x[None])[1][0], posinf=0, neginf=0)

    def _errors(self) -> np.ndarray:
        """The linear error, unless the quantity is far from linear, as a square is at 0."""
        target, errors = self.target, self.minimum.errors
        steps = np.eye(min(target.size, 100), target.size) * errors
        points = np.clip(self.minimum.x + np.r_[steps, -steps], target.low, target.high)
        changes = nearest_turn(self.locate(points) - self.position, self.period)
        reach = np.abs(np.nan_to_num(changes, posinf=0, neginf=0)).max(axis=0)
        linear = np.sqrt(np.maximum(self.covariance.diagonal(), 0))
        slopes = np.abs(self.jacobian * errors).max(axis=1)
        flat = ~(slopes > 0.1 * reach)
        self.tangent[flat] = 0
        return np.where(flat, np.where(reach > 0, reach, 1), linear)

    def _slope_after_retry(self, target: Target, x: np.ndarray, held: Any) -> Any:
        return -target.evaluate(x[None])[1][0, held]


def _tether(target: Target, axes: tuple[Axis, ...]) -> tuple[Target, Callable[[np.ndarray], Any]]:
    """The tethered target, and a function that gives the quantities and their Jacobian at rows."""
    quantities = [
        Quantity(_coordinate, None, np.int32(source)) if isinstance(source, int) else source
        for source, *_ in axes
    ]
    size, rank = target.size, len(axes)
    functions, periods = [q.function for q in quantities], np.array([a.period for a in axes])
    log_likelihood, log_prior = target.log_likelihood, target.log_prior

    def values(x: jax.Array, args: Any) -> jax.Array:
        return jnp.stack([f(x, args[0], s) for f, s in zip(functions, args[1], strict=True)])

    def tethered_prior(x: jax.Array, args: Any) -> jax.Array:
        gap = nearest_turn(values(x[:size], args) - x[size : size + rank], periods)
        return log_prior(x[:size], args[0]) - 0.5 * (x[size + rank :] * gap**2).sum()

    def measure(args: Any) -> Tile:
        return lanewise(lambda x: (values(x, args), jax.jacrev(values)(x, args)))

    kept = target.cache.setdefault("tethers", {})
    key = (*(q.key for q in quantities), *periods)
    kept[key] = cache = kept.pop(key, None) or {"measure": Batcher(measure, 8, 8)}
    if len(kept) > _MOST_TETHERS:
        del kept[next(iter(kept))]
    more = {
        name: np.r_[getattr(target, name), np.full(2 * rank, name == "scale")]
        for name in ("start", "scale", "low", "high", "period")
    }
    tethered = replace(
        target,
        log_likelihood=lambda x, args: log_likelihood(x[:size], args[0]),
        log_prior=tethered_prior,
        args=(target.args, [q.selector for q in quantities]),
        cache=cache,
        **more,
    )
    return tethered, lambda x: cache["measure"](x, tethered.args, work=0)


def _coordinate(x: jax.Array, args: Any, index: jax.Array) -> jax.Array:
    return x[index]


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
