"""The fast kernel: HMC with all chains in lock step.

It is written here, not taken from BlackJAX, for three reasons. Its leapfrog is exact for a
standard normal at any step, so a well-scaled target needs one or two gradients a draw. It takes
its random numbers ready-made. And it tells a wall of -inf from a divergence.
"""

import enum
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from samplers.hmc.metric import Frame
from samplers.runtime.batching import Tile
from samplers.target import Density

DIVERGENT_ENERGY = 1000.0
SCALARS = 6  # In a row, after the position and the gradient.


class Outcome(enum.IntEnum):
    """How a trajectory ended."""

    FINE = 0
    WALL = 1
    NAN = 2
    DIVERGENT = 3


class Mode(enum.IntEnum):
    """What a block is for. One compiled program serves all."""

    SAMPLE = 0
    CLIMB = 1  # Take any large gain, and shorten the steps of chains that stall: not reversible.
    EVALUATE = 2  # Go to the points given in place of momenta.


class Rows(NamedTuple):
    """States of chains, and the transitions to them, side by side along the last axis."""

    array: Any

    @staticmethod
    def pack(x: jax.Array, gradient: jax.Array, *scalars: jax.Array) -> jax.Array:
        columns = [jnp.broadcast_to(s, x.shape[:-1]).astype(x.dtype)[..., None] for s in scalars]
        return jnp.concatenate([x, gradient, *columns], axis=-1)

    @property
    def x(self) -> Any:
        return self.array[..., : (self.array.shape[-1] - SCALARS) // 2]

    @property
    def gradient(self) -> Any:
        return self.array[..., (self.array.shape[-1] - SCALARS) // 2 : -SCALARS]

    @property
    def log_density(self) -> Any:
        return self.array[..., -6]

    @property
    def log_likelihood(self) -> Any:
        return self.array[..., -5]

    @property
    def acceptance(self) -> Any:
        return self.array[..., -4]

    @property
    def outcome(self) -> Any:
        return self.array[..., -3]

    @property
    def step(self) -> Any:
        return self.array[..., -2]

    @property
    def leaps(self) -> Any:
        return self.array[..., -1]


def hmc_kernel(density: Density, frame: Frame, plan: jax.Array) -> Tile:
    """A block of transitions.

    `plan` holds the mode, the number of transitions, and the leaps of each. A lane holds a chain's
    last row, its momenta, and for each transition a uniform number and a step. It gets back a row
    for each transition, and the last point at which it met NaN.
    """
    evaluate = jax.jit(jax.vmap(jax.value_and_grad(density, has_aux=True)))
    climbing, evaluating = plan[0] == Mode.CLIMB, plan[0] == Mode.EVALUATE

    def force_of(gradient: jax.Array) -> jax.Array:
        """Any force keeps the kernel exact, so coast where there is none: the end will tell."""
        return frame.whiten_gradient(jnp.where(jnp.isfinite(gradient), gradient, 0))

    def trajectory(old: _Point, momentum: jax.Array, step: jax.Array, leaps: jax.Array) -> Any:
        """The proposal, its energy error and its outcome."""
        # With these in place of step and step / 2, a leap is an exact rotation of (x, p).
        drift, kick = jnp.sin(step)[:, None], jnp.tan(step / 2)[:, None]

        def leap(_: Any, path: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
            x, speed = path
            speed = speed + 2 * kick * force_of(evaluate(x)[1])  # The value is never computed.
            return x + frame.colour(drift * speed), speed

        speed = momentum + kick * old.force
        x = jnp.where(evaluating, momentum, old.x + frame.colour(drift * speed))
        x, speed = jax.lax.fori_loop(1, leaps, leap, (x, speed))
        (log_density, log_likelihood), gradient = evaluate(x)
        force = force_of(gradient)
        gained = 0.5 * ((speed + kick * force) ** 2 - momentum**2 + 0 * gradient).sum(axis=1)
        error = gained + old.log_density - log_density

        # A trajectory that blows up can overflow to anything; its speed gives it away.
        gentle = 0.5 * (speed**2).sum(axis=1) <= DIVERGENT_ENERGY + x.shape[1]
        outcome = jnp.where(error <= DIVERGENT_ENERGY, Outcome.FINE, Outcome.DIVERGENT)
        outcome = jnp.where(gentle & jnp.isnan(error), Outcome.NAN, outcome)
        outcome = jnp.where(gentle & (log_density == -jnp.inf), Outcome.WALL, outcome)
        outcome = jnp.where(log_density == jnp.inf, Outcome.DIVERGENT, outcome)
        return _Point(x, gradient, force, log_density, log_likelihood), error, outcome

    def tile(lanes: tuple[jax.Array, jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        first, momenta, numbers = Rows(lanes[0]), lanes[1], lanes[2]
        width, capacity, size = momenta.shape

        def transition(index: jax.Array, carry: tuple[Any, ...]) -> tuple[Any, ...]:
            old, caution, suspect, rows = carry
            uniform, step = jnp.unstack(_pick(numbers, index), axis=1)
            step, leaps = step * caution, _pick(plan[None], index + 2)[0]
            new, error, outcome = trajectory(old, _pick(momenta, index), step, leaps)
            acceptance = jnp.where(outcome == Outcome.FINE, jnp.exp(jnp.minimum(-error, 0)), 0)
            gain = new.log_density - old.log_density
            leapt = climbing & (gain > 2 + 2 * size**0.5) & jnp.isfinite(error)
            acceptance = jnp.where(leapt | evaluating, 1, acceptance)
            accepted = uniform < acceptance
            now = jax.tree.map(
                lambda a, b: jnp.where(accepted.reshape(-1, *[1] * (a.ndim - 1)), a, b), new, old
            )
            row = Rows.pack(now.x, now.gradient, *now[3:], acceptance, outcome, step, leaps)
            stalled = climbing & ~accepted & (acceptance < 0.1)
            return (
                now,
                jnp.where(stalled, 0.25 * caution, jnp.minimum(1.5 * caution, 1)),
                jnp.where((outcome == Outcome.NAN)[:, None], new.x, suspect),
                jax.lax.dynamic_update_index_in_dim(
                    rows, row, index, 1, allow_negative_indices=False
                ),
            )

        force = force_of(first.gradient)
        start = _Point(first.x, first.gradient, force, first.log_density, first.log_likelihood)
        rows = jnp.zeros((width, capacity, first.array.shape[1]))
        carry = (start, jnp.ones(width), first.x, rows)
        *_, suspect, rows = jax.lax.fori_loop(0, plan[1], transition, carry)
        return rows, suspect

    return tile


class _Point(NamedTuple):
    x: jax.Array
    gradient: jax.Array
    force: jax.Array  # The gradient in standardised coordinates.
    log_density: jax.Array
    log_likelihood: jax.Array


def _pick(array: jax.Array, index: jax.Array) -> jax.Array:
    return jax.lax.dynamic_index_in_dim(array, index, 1, False, allow_negative_indices=False)
