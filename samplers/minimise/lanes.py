"""The compiled kernels of batched fits: all that one member needs, with no visit to the host."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from samplers.minimise.descent import Descent, Status, descent_loop, pack
from samplers.minimise.directions import BFGS, pressed
from samplers.runtime.batching import row_at
from samplers.target import Density

TOLERANCE = 1e-7  # On the fall still to come, as BFGS sees it.
MOST_FALL = 1e-4  # As the Hessian sees it. A Newton step then squares the error.


class Plan(NamedTuple):
    """How to fit each member."""

    count: Any  # Of the starts in use.
    starts: Any
    inverses: Any  # A guess at the inverse Hessian from each start.
    margins: Any  # A start is skipped where it is this much worse than the first.
    radius: Any
    low: Any
    high: Any
    scale: Any
    steps: Any  # For differences of the gradient.
    sides: Any  # 1 for forward differences, 2 for central ones.


class Fitted(NamedTuple):
    """The columns of what `fit_kernel` gives."""

    value: Any
    status: Any
    evaluations: Any
    first_value: Any  # At the first start.
    runner_up: Any  # The value of the next best minimum.
    gap: Any  # The least difference in value between two minima that are not mirror images.
    fall: Any  # Still to come, by the Hessian; NaN unless that is positive definite.
    inflation: Any  # The largest ratio of a variance to its value with all else held.
    x: Any
    covariance: Any  # With zero rows for coordinates on a bound, or without effect.

    @classmethod
    def of(cls, rows: Any, size: int) -> "Fitted":
        matrices = rows[:, 8 + size :].reshape(len(rows), size, size)
        return cls(*rows[:, :8].T, rows[:, 8 : 8 + size], matrices)  # type: ignore[call-arg]


def fit_kernel(density: Density, plan: Plan) -> Callable[[Any], jax.Array]:
    """Descend from each start, and check the best end against its Hessian."""
    objective = jax.value_and_grad(lambda x: -density(x)[0])
    size = plan.low.size

    def attempt(index: jax.Array, carry: tuple[Any, ...]) -> tuple[Any, ...]:
        best, runner_up, gap = carry
        start, inverse, margin = (
            row_at(a, index) for a in (plan.starts, plan.inverses, plan.margins)
        )
        end = descent_loop(
            objective, BFGS(), start, plan.low, plan.high, inverse, plan.scale,
            TOLERANCE, plan.radius, 200 + 40 * size, best.first_value + margin,
        )  # fmt: skip
        # A converged end is worth more than a slightly lower one that is not.
        handicap = jnp.where(end.status == Status.CONVERGED, 1e-6, 1e-4)
        unsettled = (best.status != Status.CONVERGED) & (end.status == Status.CONVERGED)
        better = (end.value < best.value - jnp.where(unsettled, -1e-4, handicap)) | (index == 0)
        apart = (jnp.abs(end.x - best.x) > 1e4 * plan.steps).any()
        other = jnp.where(apart, jnp.maximum(end.value, best.value), jnp.inf)
        kept = jax.tree.map(lambda a, b: jnp.where(better, a, b), end, best)
        kept = kept._replace(
            evaluations=best.evaluations + end.evaluations,
            first_value=jnp.where(index == 0, end.first_value, best.first_value),
        )
        difference = jnp.abs(end.value - best.value)
        distinct = (end.status == Status.CONVERGED) & (difference > 1e-3)
        # A gap to a minimum that has since been beaten by far says nothing about the best.
        gap = jnp.where(
            better & distinct, difference, jnp.where(distinct, jnp.minimum(gap, difference), gap)
        )
        return kept, jnp.minimum(runner_up, other), gap

    def lane(_: Any) -> jax.Array:
        zero, still = jnp.zeros(()), jnp.zeros(size)
        nothing = Descent(still, zero + jnp.inf, still, still, zero, zero, zero + jnp.inf)
        first = (nothing, zero + jnp.inf, zero + jnp.inf)
        best, runner_up, gap = jax.lax.fori_loop(0, plan.count, attempt, first)
        free = (plan.low < best.x) & (best.x < plan.high)
        hessian = _hessian(objective, best, plan)
        covariance, inflation = _invert(hessian, free)
        newton = (covariance * jnp.where(free, best.gradient, 0)).sum(axis=1)
        fall = 0.5 * (newton * jnp.where(free, best.gradient, 0)).sum()
        # A coordinate on a bound may yet want to leave it.
        leaving = (
            ~free & ~pressed(best.x, best.gradient, plan.low, plan.high) & (best.gradient != 0)
        )
        fall += jnp.where(
            leaving, 0.5 * best.gradient**2 / jnp.maximum(hessian.diagonal(), 0), 0
        ).sum()
        x = jnp.where(fall < MOST_FALL, jnp.clip(best.x - newton, plan.low, plan.high), best.x)
        value = best.value - jnp.where(fall < MOST_FALL, fall, 0)
        evaluations = best.evaluations + plan.sides * size
        scalars = [
            value,
            best.status,
            evaluations,
            best.first_value,
            runner_up,
            gap,
            fall,
            inflation,
        ]
        return jnp.concatenate([jnp.stack(scalars), x, covariance.ravel()])

    return lane


def descent_kernel(
    density: Density, scale: jax.Array, budget: jax.Array
) -> Callable[[Any], jax.Array]:
    """One descent from a lane's own start, bounds and inverse Hessian, which are its rows."""
    objective = jax.value_and_grad(lambda x: -density(x)[0])

    def lane(rows: jax.Array) -> jax.Array:
        start, low, high, inverse = rows[0], rows[1], rows[2], rows[3:]
        return pack(
            descent_loop(
                objective, BFGS(), start, low, high, inverse, scale, TOLERANCE, 1.0, budget
            )
        )

    return lane


def _hessian(objective: Callable[[jax.Array], Any], at: Descent, plan: Plan) -> jax.Array:
    """Differences of the gradient, which turn inwards at a bound."""
    size = at.x.size
    steps = jnp.maximum(plan.steps, 2.0**-40 * jnp.abs(at.x))
    steps = jnp.where(plan.high - at.x > at.x - plan.low, steps, -steps)

    def probe(index: jax.Array, sums: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        sign = jnp.where(index < size, 1.0, -1.0)
        axis = jnp.arange(size) == jnp.where(index < size, index, index - size)
        point = jnp.clip(at.x + jnp.where(axis, sign * steps, 0), plan.low, plan.high)
        change = sign * (objective(point)[1] - at.gradient)
        return sums[0] + jnp.where(axis[:, None], change, 0), sums[1] + sign * (point - at.x)

    empty = jnp.zeros((size, size)), jnp.zeros(size)
    changes, spans = jax.lax.fori_loop(0, plan.sides * size, probe, empty)
    matrix = changes / spans[:, None]
    return (matrix + matrix.T) / 2


def _invert(matrix: jax.Array, free: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The inverse over the free coordinates that matter, by Gauss-Jordan sweeps; its inflation.

    LAPACK would cost a call for each member, and stop XLA from making the loop one kernel.
    """
    size = free.size
    identity = jnp.arange(size)[:, None] == jnp.arange(size)
    matrix = jnp.where(free[:, None] & free, matrix, 0)
    used = (matrix != 0).any(axis=1)
    scale = jnp.where(used, jax.lax.rsqrt(jnp.where(identity, matrix, 0).sum(axis=1)), 0)
    unit = jnp.where(identity, 1, matrix * scale[:, None] * scale)

    def sweep(index: jax.Array, swept: jax.Array) -> jax.Array:
        axis, row = jnp.arange(size) == index, row_at(swept, index)
        pivot = row_at(row, index)
        column = jnp.where(axis, -1, row)
        rest = jnp.where(axis[:, None] | axis, 0, swept)
        return rest - column[:, None] * column / jnp.where(pivot > 0, pivot, jnp.nan)

    inverse = -jax.lax.fori_loop(0, size, sweep, unit)
    return inverse * scale[:, None] * scale, jnp.abs(inverse).max()
