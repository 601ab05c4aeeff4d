"""BlackJAX's NUTS, behind the same interface as the fast kernel."""

from typing import Any

import jax
import jax.numpy as jnp

from samplers.hmc.kernel import DIVERGENT_ENERGY, Outcome, Rows
from samplers.hmc.metric import Frame
from samplers.runtime.batching import Tile, lanewise
from samplers.target import Density


def nuts_kernel(density: Density, frame: Frame, plan: jax.Array) -> Tile:
    """A block of transitions, each seeded by its uniform number. See `hmc_kernel`."""
    from blackjax.mcmc import hmc, nuts

    kernel = nuts.build_kernel(divergence_threshold=DIVERGENT_ENERGY)
    evaluate = jax.jit(jax.value_and_grad(density, has_aux=True))

    def chain(lane: tuple[jax.Array, jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        first, _, numbers = lane
        origin = jnp.zeros_like(Rows(first).x)

        def transition(index: jax.Array, carry: tuple[Any, ...]) -> tuple[Any, ...]:
            row, suspect, rows = carry
            old, (uniform, step) = Rows(row), numbers[index]

            def place(z: jax.Array) -> jax.Array:
                return old.x + frame.colour(z)

            key = jax.random.key(jax.lax.bitcast_convert_type(uniform, int))
            state = hmc.HMCState(origin, old.log_density, frame.whiten_gradient(old.gradient))
            new, info = kernel(key, state, lambda z: density(place(z))[0], step, origin + 1)
            x = place(new.position)
            (log_density, log_likelihood), gradient = evaluate(x)

            # BlackJAX calls every bad end a divergence. The end itself shows which kind it was.
            left, right = info.trajectory_leftmost_state, info.trajectory_rightmost_state
            left_is_bad = ~jnp.isfinite(left.logdensity + left.momentum.sum())
            end = jax.tree.map(lambda a, b: jnp.where(left_is_bad, a, b), left, right)
            reach = step * info.num_integration_steps
            gentle = (end.position**2).sum() < 2 * (DIVERGENT_ENERGY + x.size) * reach**2
            outcome = jnp.where(info.is_divergent, Outcome.DIVERGENT, Outcome.FINE)
            undefined = jnp.isnan(end.logdensity + end.momentum.sum())
            outcome = jnp.where(gentle & undefined, Outcome.NAN, outcome)
            outcome = jnp.where(gentle & (end.logdensity == -jnp.inf), Outcome.WALL, outcome)
            row = Rows.pack(
                x,
                gradient,
                log_density,
                log_likelihood,
                info.acceptance_rate,
                outcome,
                step,
                info.num_integration_steps + 1,
            )
            suspect = jnp.where(outcome == Outcome.NAN, place(end.position), suspect)
            return row, suspect, rows.at[index].set(row)

        start = (first, Rows(first).x, jnp.zeros((len(numbers), first.size)))
        _, suspect, rows = jax.lax.fori_loop(0, plan[1], transition, start)
        return rows, suspect

    return lanewise(chain)
