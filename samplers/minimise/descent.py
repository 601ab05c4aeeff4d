"""The compiled part of the minimiser: a quasi-Newton descent within bounds.

It is one loop with one evaluation in it, the line search included, so that lanes of a batch never
wait for each other's line searches and the likelihood is compiled once. optax's drivers have no
bounds, scaling or stopping rule, and stall at -inf.
"""

import enum
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from samplers.minimise.directions import BFGS, LimitedBFGS, Method
from samplers.runtime.batching import Tile, lanewise
from samplers.runtime.device import current_device
from samplers.target import Density, Program, Target

TOLERANCE = 1e-10  # On the estimated fall still to come: 1e-5 standard errors.
_MOST_BLOCKED = 20


class Status(enum.IntEnum):
    """Why a descent ended."""

    RUNNING = 0
    CONVERGED = 1
    STALLED = 2  # No step lowers the value.
    BLOCKED = 3  # Steps keep landing on excluded points.
    EXHAUSTED = 4
    EXCLUDED = 5  # The start has no finite value or gradient, or is above the ceiling.


class Descent(NamedTuple):
    """Where descents ended. Values and gradients are those of minus the log density."""

    x: Any
    value: Any
    gradient: Any
    obstacle: Any  # The last excluded point that was tried.
    status: Any
    evaluations: Any
    first_value: Any = None  # At the start.

    def lane(self, index: int | np.integer) -> "Descent":
        """One descent of a batch."""
        return Descent(*(field[index] for field in self))


class _Search(NamedTuple):
    at: Descent
    memory: Any
    direction: jax.Array
    length: jax.Array  # Of the next trial step, as a multiple of `direction`.
    radius: jax.Array  # The longest step, in units of the scale.
    blocked: jax.Array  # Excluded trials since the last full step or large gain.
    calm: jax.Array  # Steps in a row that found the tolerance met.


def descend(
    target: Target,
    starts: np.ndarray,
    curvature: np.ndarray,
    *,
    low: np.ndarray | None = None,
    high: np.ndarray | None = None,
    tolerance: float = TOLERANCE,
    radius: float = 1.0,
    budget: int | None = None,
) -> Descent:
    """Descend from each row of `starts`.

    Parameters
    ----------
    curvature
        A guess at the inverse Hessian. A matrix selects BFGS; its diagonal alone, L-BFGS.
    low, high
        Bounds in place of the target's, for all rows or for each. Equal bounds fix a coordinate,
        whose row and column of `curvature` must be zero.
    radius
        The longest first step, in units of the target's scale.
    """
    dense = curvature.ndim == 2
    lanes = np.empty((len(starts), 3, target.size))
    lanes[:, 0] = starts
    lanes[:, 1] = target.low if low is None else low
    lanes[:, 2] = target.high if high is None else high
    budget = budget or (200 + 40 * target.size if dense else 5000)
    settings = np.concatenate([[tolerance, radius, budget], target.scale])
    ends = unpack(_program(target, dense, len(starts))(lanes, curvature, settings, evaluations=12))
    target.tally["evaluations"] += int(ends.evaluations.sum())
    return ends


def pack(end: Descent) -> jax.Array:
    """One row, which comes back from the device faster than several arrays."""
    scalars = jnp.stack([end.value, end.status, end.evaluations, end.first_value])
    return jnp.concatenate([scalars, end.x, end.gradient, end.obstacle])


def unpack(rows: np.ndarray) -> Descent:
    """The inverse of `pack`, for many rows."""
    value, status, evaluations, first = rows[:, :4].T
    x, gradient, obstacle = rows[:, 4:].reshape(len(rows), 3, -1).swapaxes(0, 1)
    return Descent(x, value, gradient, obstacle, status.astype(int), evaluations.astype(int), first)


def compile_descent(target: Target, dense: bool) -> None:
    """Start compiling what `descend` will need."""
    size = target.size
    curvature = np.zeros((size, size) if dense else size)
    _program(target, dense, 1).compile(np.zeros((1, 3, size)), curvature, np.zeros(size + 3))


def _program(target: Target, dense: bool, count: int) -> Program:
    """On a CPU lanes would only wait for each other, so they run in turn, on one program."""
    device, width = current_device(), 1
    if device.accelerator and count > 4:
        width = device.width(target.footprint + dense * 4 * target.size**2)
    capacity = min(128, 2**12 // target.size)
    return target.program(_dense_kernel if dense else _limited_kernel, width, capacity)


def _dense_kernel(density: Density, curvature: jax.Array, settings: jax.Array) -> Tile:
    return _kernel(BFGS(), density, curvature, settings)


def _limited_kernel(density: Density, curvature: jax.Array, settings: jax.Array) -> Tile:
    return _kernel(LimitedBFGS(), density, curvature, settings)


def _kernel(method: Method, density: Density, curvature: jax.Array, settings: jax.Array) -> Tile:
    objective = jax.value_and_grad(lambda x: -density(x)[0])
    tolerance, radius, budget, scale = settings[0], settings[1], settings[2], settings[3:]

    def lane(rows: jax.Array) -> jax.Array:
        start, low, high = jnp.unstack(rows)
        end = descent_loop(
            objective, method, start, low, high, curvature, scale, tolerance, radius, budget
        )
        return pack(end)

    return lanewise(lane)


def descent_loop(
    objective: Callable[[jax.Array], tuple[jax.Array, jax.Array]],
    method: Method,
    start: jax.Array,
    low: jax.Array,
    high: jax.Array,
    curvature: jax.Array,
    scale: jax.Array,
    tolerance: Any,
    radius: Any,
    budget: Any,
    ceiling: Any = np.inf,
) -> Descent:
    """One descent, in pure JAX; `objective` gives the value and the gradient.

    A start whose value is above `ceiling` is not followed.
    """
    movable = low < high
    zero = jnp.zeros((), start.dtype)
    rounding = 16 * jnp.finfo(start.dtype).eps

    def iterate(search: _Search) -> _Search:
        at = search.at
        trial = jnp.clip(at.x + search.length * search.direction, low, high)
        value, full_gradient = objective(trial)
        gradient = jnp.where(movable, full_gradient, 0)
        old_gradient = jnp.where(movable, at.gradient, 0)
        step = trial - at.x
        old_slope, slope = (old_gradient * step).sum(), (gradient * step).sum()
        usable = jnp.isfinite(value + slope)
        rise = value - at.value
        # Where rounding hides the fall, the slopes still show it (Hager and Zhang 2005).
        hidden = (rise < 1e-8 + rounding * jnp.abs(value)) & (jnp.abs(slope) < -0.9 * old_slope)
        accepted = usable & ((rise < 1e-4 * jnp.minimum(old_slope, 0)) | hidden)
        accepted &= ~(value > ceiling)
        first_value = jnp.where(at.evaluations == 0, value, at.first_value)
        at = at._replace(evaluations=at.evaluations + 1, first_value=first_value)

        def advance() -> _Search:
            convex = slope > old_slope + 1e-8 * jnp.abs(old_slope)
            memory, direction = method.advance(
                search.memory, trial, gradient, step, gradient - old_gradient, convex, low, high
            )
            fall = -0.5 * (gradient * direction).sum()
            goal = trial + direction
            landing = ((goal <= low) & (trial > low)) | ((goal >= high) & (trial < high))
            calm = jnp.where((fall < tolerance) & ~landing.any(), search.calm + 1, 0)
            done = (calm >= method.patience) | (fall == 0)
            radius = jnp.maximum(search.radius, 4 * (jnp.abs(step) / scale).max())
            # A concave stretch teaches the method nothing, so lengthen the step instead.
            length = jnp.where(convex | (old_slope == 0), 1, 4 * search.length)
            return _Search(
                at._replace(
                    x=trial,
                    value=value,
                    gradient=full_gradient,
                    status=jnp.where(done, zero + Status.CONVERGED, Status.RUNNING),
                ),
                memory,
                direction,
                jnp.minimum(length, radius / (jnp.abs(direction) / scale).max()),
                radius,
                jnp.where((search.length >= 1) | (rise < -0.1), 0, search.blocked),
                calm,
            )

        def retreat() -> _Search:
            parabola = jnp.clip(-0.5 * old_slope / (rise - old_slope), 0.1, 0.5)
            blocked = search.blocked + ~usable
            negligible = jnp.abs(old_slope) < 1e-4 * tolerance
            status = jnp.where(negligible, zero + Status.STALLED, Status.RUNNING)
            stopped = ~usable & (negligible | (blocked >= _MOST_BLOCKED))
            status = jnp.where(stopped, Status.BLOCKED, status)
            status = jnp.where(at.evaluations == 1, Status.EXCLUDED, status)
            return search._replace(
                at=at._replace(obstacle=jnp.where(usable, at.obstacle, trial), status=status),
                length=search.length * jnp.where(usable & (parabola > 0), parabola, 0.25),
                blocked=blocked,
            )

        return jax.lax.cond(accepted, advance, retreat)

    def running(search: _Search) -> jax.Array:
        return (search.at.status == Status.RUNNING) & (search.at.evaluations < budget)

    still = jnp.zeros_like(start)
    at = Descent(start, zero + jnp.inf, still, start, zero, zero, zero)
    first = _Search(at, method.init(curvature), still, zero + 1, zero + radius, zero, zero)
    end = jax.lax.while_loop(running, iterate, first).at
    return end._replace(
        status=jnp.where(end.status == Status.RUNNING, Status.EXHAUSTED, end.status)
    )
