"""NumPyro's NUTS, through its functional interface so that a warm run compiles nothing."""

from collections.abc import Callable
from typing import Any

import jax
from numpyro.infer.hmc import hmc

from benchmarks.peers.jax_driver import Kernel, entrant
from benchmarks.problems.base import Problem


def nuts(log_density: Callable, metric: str, warmup: int, acceptance: float = 0.8) -> Kernel:
    initialise, transition = hmc(lambda x: -log_density(x), algo="NUTS")

    def step(key: jax.Array | None, state: Any) -> Any:
        state = transition(state)  # the state holds its own key
        return state, state.z, state.num_steps

    def warm_up(key: jax.Array, x: jax.Array) -> Any:
        state = initialise(
            x,
            warmup,
            dense_mass=metric == "dense",
            target_accept_prob=acceptance,
            regularize_mass_matrix=x.size
            > 10,  # it swamps small variances, but keeps a large matrix regular
            rng_key=key,
        )
        return jax.lax.scan(lambda state, _: step(None, state)[::2], state, length=warmup)

    return Kernel(warm_up, step)


@entrant
def settings(problem: Problem) -> dict[str, Kernel]:
    size = problem.start().size
    metric = "dense" if problem.correlated else "diagonal"
    warmup = max(problem.warmup, 12 * size) if problem.correlated else problem.warmup
    return {f"{metric}, warm-up {warmup}": nuts(problem.log_density, metric, warmup)}
