"""Quasi-Newton directions within bounds: BFGS for few coordinates, L-BFGS for many."""

from typing import Any, Protocol

import jax
import jax.numpy as jnp
from jax import Array


class Method(Protocol):
    """A model of the curvature, learnt from steps and the changes of gradient along them."""

    patience: int  # How many steps in a row must claim convergence.

    def init(self, curvature: Array) -> Any:
        """The memory, from a guess at the inverse Hessian."""

    def advance(
        self,
        memory: Any,
        x: Array,
        gradient: Array,
        step: Array,
        change: Array,
        convex: Array,
        low: Array,
        high: Array,
    ) -> tuple[Any, Array]:
        """Learn from a step if it was `convex`; give the memory and the direction from `x`."""


def pressed(x: Any, gradient: Any, low: Any, high: Any) -> Any:
    """Which coordinates are fixed, or lie on a bound that the descent would cross."""
    return (low == high) | ((x <= low) & (gradient > 0)) | ((x >= high) & (gradient < 0))


class BFGS:
    """BFGS on the inverse Hessian, with no factorisation, so that it batches well."""

    patience = 1

    def init(self, curvature: Array) -> Array:
        return curvature

    def advance(
        self,
        memory: Array,
        x: Array,
        gradient: Array,
        step: Array,
        change: Array,
        convex: Array,
        low: Array,
        high: Array,
    ) -> tuple[Array, Array]:
        predicted = (memory * change).sum(axis=1)
        bend = (step * change).sum()
        ratio = (predicted * change).sum() / bend
        # BFGS soon mends an inverse that is too large, but not one too small (Al-Baali 1998).
        growth = jnp.clip(1 / ratio, 1, 10)
        half = (0.5 * (1 + growth * ratio) * step - growth * predicted) / bend
        updated = growth * memory + half[:, None] * step + step[:, None] * half
        inverse = jnp.where(convex, updated, memory)
        return inverse, _bounded_step(inverse, x, gradient, low, high)


def _bounded_step(inverse: Array, x: Array, gradient: Array, low: Array, high: Array) -> Array:
    """Head for the quadratic model's minimum; at each bound met, stay on it and aim again.

    Holding a coordinate is Gaussian conditioning, one rank-one change to the inverse Hessian.
    """
    held_from_start = pressed(x, gradient, low, high)
    # A step to a bound goes a few roundings past it, so that clipping lands on it exactly.
    past = 1 + 4 * jnp.finfo(x.dtype).eps
    least = jnp.where(held_from_start, 0, (low - x) * past)
    most = jnp.where(held_from_start, 0, (high - x) * past)

    def crossing(state: tuple[Array, ...]) -> Array:
        _, _, goal, free = state
        return free & (held_from_start | (goal < least) | (goal > most))

    def hold_first(state: tuple[Array, ...]) -> tuple[Array, ...]:
        inverse, point, goal, free = state
        limit = jnp.clip(goal, least, most)
        fraction = jnp.where(held_from_start, 0, (limit - point) / (goal - point))
        fraction = jnp.where(crossing(state), fraction, 2)
        first = jnp.arange(x.size) == jnp.argmin(fraction)
        column = jnp.where(first, inverse, 0).sum(axis=1)
        pivot = jnp.where(first, column, 0).sum()
        slope = jnp.where(free & (pivot > 0), column / pivot, 0)
        shift = jnp.where(first, limit - goal, 0).sum()
        return (
            inverse - slope[:, None] * column,
            point + fraction.min() * (goal - point),
            jnp.where(first, limit, goal + shift * slope),
            free & ~first,
        )

    newton = -(inverse * jnp.where(held_from_start, 0, gradient)).sum(axis=1)
    state: tuple[Array, ...] = (inverse, jnp.zeros_like(x), newton, low < high)
    return jax.lax.while_loop(lambda state: crossing(state).any(), hold_first, state)[2]


class LimitedBFGS:
    """optax's L-BFGS on scaled coordinates, leaving out those pressed against a bound."""

    patience = 3  # Its estimate of the fall still to come is a rough one.

    def __init__(self) -> None:
        import optax

        self._transform = optax.scale_by_lbfgs(memory_size=5)

    def init(self, curvature: Array) -> Any:
        # A count of 1 skips optax's first step, of unit length, which ignores our scale.
        state = self._transform.init(curvature)._replace(count=jnp.ones((), jnp.int32))
        return state, jnp.sqrt(curvature)

    def advance(
        self,
        memory: Any,
        x: Array,
        gradient: Array,
        step: Array,
        change: Array,
        convex: Array,
        low: Array,
        high: Array,
    ) -> tuple[Any, Array]:
        state, scale = memory
        free = ~pressed(x, gradient, low, high)
        scaled = jnp.where(free, gradient * scale, 0)
        # optax takes differences from the point in its state. Give it ones that it may learn from.
        moved = convex & (step != 0)
        state = state._replace(
            params=jnp.where(moved, -step / scale, 0),
            updates=scaled - jnp.where(convex & (moved | free), change * scale, 0),
        )
        direction, state = self._transform.update(scaled, state, jnp.zeros_like(x))
        return (state, scale), jnp.where(free, -direction * scale, 0)
