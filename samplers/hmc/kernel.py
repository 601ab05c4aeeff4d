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

    FIELDS = 6  # type: ignore[misc]

    @staticmethod
    def pack(x: jax.Array, gradient: jax.Array, *scalars: jax.Array) -> jax.Array:
        columns = [jnp.broadcast_to(s, x.shape[:-1]).astype(x.dtype)[..., None] for s in scalars]
        return jnp.concatenate([x, gradient, *columns], axis=-1)

    @property
    def x(self) -> Any:
        return self.array[..., : (self.array.shape[-1] - self.FIELDS) // 2]

    @property
    def gradient(self) -> Any:
        return self.array[..., (self.array.shape[-1] - self.FIELDS) // 2 : -self.FIELDS]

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
    evaluate = jax.vmap(jax.value_and_grad(density, has_aux=True))
    climbing, evaluating = plan[0] == Mode.CLIMB, plan[0] == Mode.EVALUATE

    def tile(lanes: tuple[jax.Array, jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        first, momenta, numbers = Rows(lanes[0]), lanes[1], lanes[2]
        width, capacity, size = momenta.shape

        def transition(index: jax.Array, carry: tuple[Any, ...]) -> tuple[Any, ...]:
            old, caution, suspect, rows = carry
            momentum, number = (_pick(array, index) for array in (momenta, numbers))
            step, leaps = number[:, 1] * caution, _pick(plan[None], index + 2)[0]
            # With these in place of step and step / 2, a leap is an exact rotation of (x, p).
            drift, kick = jnp.sin(step)[:, None], jnp.tan(step / 2)[:, None]
            energy = 0.5 * (momentum**2).sum(axis=1) - old.log_density

            def leap(_: Any, path: _Path) -> _Path:
                halfway = path.momentum + kick * path.force
                x = path.x + frame.colour(drift * halfway)
                x = jnp.where(evaluating, momentum, x)
                (log_density, log_likelihood), gradient = evaluate(x)
                force = frame.whiten_gradient(gradient)
                new_momentum = halfway + kick * force
                error = 0.5 * (new_momentum**2).sum(axis=1) - log_density - energy
                # A trajectory that blows up can overflow at once; its speed gives it away.
                flung = 0.5 * (halfway**2).sum(axis=1) - path.log_density - energy
                outcome = jnp.where(error <= DIVERGENT_ENERGY, Outcome.FINE, Outcome.DIVERGENT)
                gentle = flung <= DIVERGENT_ENERGY + size
                outcome = jnp.where(gentle & jnp.isnan(error), Outcome.NAN, outcome)
                outcome = jnp.where(gentle & (log_density == -jnp.inf), Outcome.WALL, outcome)
                outcome = jnp.where(log_density == jnp.inf, Outcome.DIVERGENT, outcome)
                going = path.outcome == Outcome.FINE
                return _Path(
                    jnp.where(going[:, None], x, path.x),
                    gradient,
                    force,
                    new_momentum,
                    log_density,
                    log_likelihood,
                    error,
                    jnp.where(going, outcome, path.outcome),
                )

            fine = jnp.zeros(width, int)
            new = jax.lax.fori_loop(0, leaps, leap, old._replace(momentum=momentum, outcome=fine))
            acceptance = jnp.where(
                new.outcome == Outcome.FINE, jnp.exp(jnp.minimum(-new.error, 0)), 0
            )
            gain = new.log_density - old.log_density
            leapt = climbing & (gain > 2 + 2 * size**0.5) & jnp.isfinite(new.error)
            leapt &= (new.outcome == Outcome.FINE) | (leaps == 1)
            accepted = (number[:, 0] < acceptance) | leapt | evaluating
            now = jax.tree.map(
                lambda a, b: jnp.where(accepted.reshape(-1, *[1] * (a.ndim - 1)), a, b), new, old
            )
            stalled = climbing & ~accepted & (acceptance < 0.1)
            row = Rows.pack(
                now.x,
                now.gradient,
                now.log_density,
                now.log_likelihood,
                jnp.where(leapt, 1, acceptance),
                new.outcome,
                step,
                leaps,
            )
            return (
                now,
                jnp.where(stalled, 0.25 * caution, jnp.minimum(1.5 * caution, 1)),
                jnp.where((new.outcome == Outcome.NAN)[:, None], new.x, suspect),
                jax.lax.dynamic_update_index_in_dim(
                    rows, row, index, 1, allow_negative_indices=False
                ),
            )

        force = frame.whiten_gradient(first.gradient)
        ones = jnp.ones(width)
        start = _Path(
            first.x,
            first.gradient,
            force,
            force,
            first.log_density,
            first.log_likelihood,
            ones,
            jnp.zeros(width, int),
        )
        rows = jnp.zeros((width, capacity, first.array.shape[1]))
        *_, suspect, rows = jax.lax.fori_loop(0, plan[1], transition, (start, ones, first.x, rows))
        return rows, suspect

    return tile


class _Path(NamedTuple):
    x: jax.Array
    gradient: jax.Array
    force: jax.Array  # The gradient in standardised coordinates.
    momentum: jax.Array
    log_density: jax.Array
    log_likelihood: jax.Array
    error: jax.Array  # Of the energy.
    outcome: jax.Array


def _pick(array: jax.Array, index: jax.Array) -> jax.Array:
    return jax.lax.dynamic_index_in_dim(array, index, 1, False, allow_negative_indices=False)
