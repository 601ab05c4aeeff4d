"""BlackJAX's nested slice sampler, with each batch of replacements shared among the cores."""

from collections.abc import Callable
from typing import Any

import blackjax
import jax
import jax.numpy as jnp
import numpy as np
from blackjax.ns.from_mcmc import update_with_mcmc_take_last
from jax.sharding import Mesh, PartitionSpec

from benchmarks.problems.evidences import Evidence
from benchmarks.tasks.nested import Run

LIVE, DELETE = 1000, 250
FEWEST = 200  # live points; a run is not scaled down further
REMAINING = -3.0  # ln of the live points' evidence over the dead points', at which a run ends


def nss(problem: Evidence, live: int = LIVE, delete: int = DELETE) -> Callable[[int], Run]:
    mesh = Mesh(np.array(jax.devices()), ("device",))
    delete -= delete % mesh.size
    whole = jax.NamedSharding(mesh, PartitionSpec())

    def on_each_device(move: Callable[..., Any], steps: int, count: int) -> Callable[..., Any]:
        update = update_with_mcmc_take_last(move, steps, count // mesh.size)

        def local(key: jax.Array, state: Any, level: jax.Array, tuning: Any) -> Any:
            key = jax.random.fold_in(key, jax.lax.axis_index("device"))
            return update(key, state, level, **tuning)

        mapped = jax.shard_map(
            local,
            mesh=mesh,
            in_specs=whole.spec,
            out_specs=PartitionSpec("device"),
            check_vma=False,
        )
        return lambda key, state, level, **tuning: mapped(key, state, level, tuning)

    sampler = blackjax.nss(
        lambda u: jnp.where(jnp.all((u > 0) & (u < 1)), 0.0, -jnp.inf),
        problem.on_cube,
        num_inner_steps=max(5, 2 * problem.dimension),  # as its documentation advises
        num_delete=delete,
        update_strategy=on_each_device,
    )

    def start(seed: jax.Array) -> Any:
        key, other = jax.random.split(jax.random.key(seed))
        return key, sampler.init(jax.random.uniform(other, (live, problem.dimension)))

    def step(carry: Any) -> Any:
        key, other = jax.random.split(carry[0])
        state, info = sampler.step(other, carry[1])
        evaluations = jnp.sum(2 + info.update_info.num_expansions + info.update_info.num_shrink)
        remaining = state.integrator.logZ_live - state.integrator.logZ
        return (key, state), info.particles, evaluations, remaining

    start = jax.jit(start, out_shardings=whole).lower(0).compile()
    step = jax.jit(step, in_shardings=whole, out_shardings=whole).lower(start.out_info).compile()

    def run(seed: int) -> Run:
        carry, dead, evaluations, remaining = start(seed), [], live, 0.0
        while float(remaining) > REMAINING:
            carry, particles, count, remaining = step(carry)
            dead.append(particles)
            evaluations += int(count)
        log_l = np.concatenate([each.loglikelihood for each in [*dead, carry[1].particles]])
        alive = np.r_[np.tile(live - np.arange(delete), len(dead)), live - np.arange(live)]
        return Run(*_integrate(np.sort(log_l), alive), evaluations, FEWEST / live)

    return run


def rough(problem: Evidence) -> Callable[[int], Run]:
    """Few live points, for an error of about 1 in a hundred dimensions."""
    return nss(problem, live=400, delete=200)


def _integrate(log_l: np.ndarray, alive: np.ndarray) -> tuple[float, float, float]:
    """ln Z, its error and Kish's ESS, from the number of live points at each death."""
    log_weights = log_l - np.cumsum(1 / alive) + np.log(np.expm1(1 / alive))
    logz = np.logaddexp.reduce(log_weights)
    weights = np.exp(log_weights - logz)
    # A change in one shrinkage rescales all later mass, and moves some into the point itself.
    slopes = 1 - np.cumsum(weights) - weights / np.expm1(1 / alive)
    return logz, np.linalg.norm(slopes / alive), 1 / np.sum(weights**2)
