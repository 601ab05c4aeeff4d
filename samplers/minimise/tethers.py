"""Slices at fixed values of any quantity.

It is held by a tether, whose goal and stiffness are further coordinates, so that these slices too
run as lanes of the one descent.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from samplers.minimise.crossing import Points
from samplers.minimise.descent import Descent, Status
from samplers.minimise.local import Minimum
from samplers.minimise.slices import Axis, Quantity, Slices
from samplers.periodic import nearest_turn
from samplers.runtime.batching import Batcher, Tile, lanewise
from samplers.target import Target, is_usable

_MOST_TETHERS = 16  # Kept compiled.


def slices_at(target: Target, minimum: Minimum, axes: tuple[Axis, ...]) -> "Slices":
    """The slices along these axes, with first guesses from one minimum."""
    plain = not any(isinstance(axis.source, Quantity) for axis in axes)
    return (Slices if plain else _Tethered)(target, minimum, axes)


class _Tethered(Slices):
    """An augmented Lagrangian: shift each tether's goal until it holds its quantity in place."""

    def __init__(self, target: Target, minimum: Minimum, axes: tuple[Axis, ...]) -> None:
        self._tethered, self._measure = _tether(target, axes)
        super().__init__(target, minimum, axes)
        correlation = np.abs(np.triu(self.covariance / self.error / self.error[:, None], 1)).max()
        self._thinness = math.sqrt(max(1 - correlation**2, 1e-8))
        self.inverse = np.pad(self.inverse, (0, 2 * len(axes)))

    @np.errstate(all="ignore")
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
        errors = np.tile(self.error, (count, 1))
        if fallbacks is not None:  # An extrapolated start may lie where the quantity is infinite.
            undefined = ~np.isfinite(
                self.locate(np.clip(starts, self.target.low, self.target.high))
            ).all(axis=1)
            points.x[undefined] = fallbacks[undefined]
            errors = self._rescaled(errors, self._measure(fallbacks)[1])
        for attempt in range(80):
            if not lanes.size:
                break
            width = self._thinness * errors[lanes]
            stiffness = tightness[lanes, None] / width**2
            lead = np.clip(pulls[lanes] / stiffness, -30 * width, 30 * width)
            pins = np.c_[positions[lanes] + lead, stiffness]
            nearby = None if fallbacks is None else np.c_[fallbacks[lanes], pins]
            found = self._descend(
                self._tethered,
                held,
                pins,
                np.c_[points.x[lanes], pins],
                blind and not attempt,
                nearby,
                1e-10,
            )
            reached, jacobians = self._measure(found.x[:, :size])
            pull, gap = found.slope[:, :rank], nearest_turn(positions[lanes] - reached, self.period)
            value = found.value + (pull * gap - 0.5 * pull**2 / stiffness).sum(axis=1)
            errors[lanes] = self._rescaled(errors[lanes], jacobians)
            slack = 1e-5 * np.fmin(
                self._thinness * self._linear_errors(jacobians), 1 / np.abs(pull)
            )
            done = (np.abs(gap) <= slack + 8 * np.spacing(np.abs(reached))).all(axis=1)
            lost, slow = ~np.isfinite(value), ~(np.abs(gap).max(axis=1) < missed[lanes] / 2)
            done &= ~lost & (found.converged | (attempt > 3))
            points.value[lanes[done]] = value[done]
            points.converged[lanes] = np.where(done | lost, found.converged, True)
            points.x[lanes] = found.x[:, :size] + (slow & ~done & (attempt < 3))[:, None] * nudge
            pulls[lanes], missed[lanes] = (
                np.where(found.converged[:, None], pull, 0),
                np.abs(gap).max(axis=1),
            )
            tightness[lanes[slow]] *= 30
            lanes = lanes[~done & ~lost & (tightness[lanes] < 1e11)]  # The rest are out of reach.
        return points

    def _rescaled(self, errors: np.ndarray, jacobians: np.ndarray) -> np.ndarray:
        """The errors at other points: a quantity such as exp(x) has no one scale."""
        return np.maximum(self._linear_errors(jacobians), errors / 30)

    def _linear_errors(self, jacobians: np.ndarray) -> np.ndarray:
        inverse = self.minimum.inverse
        columns = jacobians @ inverse if inverse.ndim == 2 else jacobians * inverse
        return np.sqrt(np.nan_to_num((columns * jacobians).sum(axis=-1), posinf=0).clip(0))

    def _settled(self, ends: Descent) -> np.ndarray:
        return np.isin(ends.status, (Status.CONVERGED, Status.STALLED))

    def _to_retry(self, ends: Descent, converged: np.ndarray) -> np.ndarray:
        """Only the target's own walls: the next round mends whatever the tether caused."""
        lanes = np.flatnonzero(np.isin(ends.status, (Status.BLOCKED, Status.EXCLUDED)))
        if not lanes.size:
            return lanes
        return lanes[~is_usable(*self.target.evaluate(ends.obstacle[lanes, : self.target.size]))]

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
        up, down = np.split(np.abs(np.nan_to_num(changes, posinf=0, neginf=0)), 2)
        # The smaller side, since the other may cross a pole or a cut.
        reach = np.where(up * down > 0, np.minimum(up, down), up + down).max(axis=0)
        linear = self._linear_errors(self.jacobian)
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
    kept[key] = cache = kept.pop(key, None) or {"measure": Batcher(measure, 8, 128)}
    if len(kept) > _MOST_TETHERS:
        del kept[next(iter(kept))]
    more: dict[str, Any] = {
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
