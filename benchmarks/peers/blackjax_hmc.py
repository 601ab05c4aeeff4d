"""BlackJAX: NUTS with three metrics, ChEES and adjusted MCLMC."""

from collections.abc import Callable
from typing import Any

import blackjax
import jax
import jax.numpy as jnp
from blackjax.adaptation.base import get_filter_adapt_info_fn
from blackjax.mcmc import adjusted_mclmc_dynamic

from benchmarks.peers.jax_driver import Kernel, entrant, on_gpu
from benchmarks.problems.base import Problem

MAX_DENSE = 50  # parameters; beyond it, the warm-up that a dense metric needs never pays
ONLY_STEPS = get_filter_adapt_info_fn(info_keys={"num_integration_steps"})


def nuts(log_density: Callable, metric: str, warmup: int, acceptance: float = 0.8) -> Kernel:
    """NUTS after Stan's windowed warm-up, or after nutpie's estimator for the low-rank metric."""

    def warm_up(key: jax.Array, x: jax.Array) -> Any:
        if metric == "low-rank":
            adaptation = blackjax.window_adaptation_low_rank(
                blackjax.nuts,
                log_density,
                max_rank=x.size if x.size <= 30 else 10,
                target_acceptance_rate=acceptance,
                gradient_based_init=True,
            )
        else:
            adaptation = blackjax.window_adaptation(
                blackjax.nuts,
                log_density,
                is_mass_matrix_diagonal=metric == "diagonal",
                target_acceptance_rate=acceptance,
                adaptation_info_fn=ONLY_STEPS,
            )
        (state, tuning), history = adaptation.run(key, x, warmup)
        if metric == "low-rank":  # it returns an estimate of the mean, not the last draw
            state = jax.tree.map(lambda leaf: leaf[-1], history.state)
        return (state, tuning), history.info.num_integration_steps

    def step(key: jax.Array, carry: Any) -> Any:
        state, info = blackjax.nuts(log_density, **carry[1]).step(key, carry[0])
        return (state, carry[1]), state.position, info.num_integration_steps

    return Kernel(warm_up, step)


@entrant
def diagonal(problem: Problem) -> dict[str, Kernel]:
    return {f"warm-up {problem.warmup}": nuts(problem.log_density, "diagonal", problem.warmup)}


@entrant
def dense(problem: Problem) -> dict[str, Kernel]:
    size = problem.start().size
    warmup = max(problem.warmup, 12 * size)
    kernels = {f"warm-up {warmup}": nuts(problem.log_density, "dense", warmup)}
    return kernels if size <= MAX_DENSE else {}


@entrant
def low_rank(problem: Problem) -> dict[str, Kernel]:
    return {f"warm-up {problem.warmup}": nuts(problem.log_density, "low-rank", problem.warmup)}


@entrant
def chees(problem: Problem) -> dict[str, Kernel]:
    """An ensemble on each device, with a diagonal metric."""
    import optax

    small = problem.start().size <= 200
    chains = 128 if on_gpu() else 4
    adaptation = blackjax.chees_adaptation(
        problem.log_density,
        chains,
        adaptation_info_fn=ONLY_STEPS,
        mass_matrix_estimation="diagonal",
        mass_matrix_window_fraction=0.25,
        _length_floor=small,  # it accumulates a dense covariance
    )
    functions = {}  # of the tuned kernel, which cannot pass through compiled code

    def warm_up(key: jax.Array, x: jax.Array) -> Any:
        optimiser = optax.adam(0.1, b1=0, b2=0.95)
        (states, tuning), history = adaptation.run(key, x, 0.1, optimiser, problem.warmup)
        functions.update({name: tuning.pop(name) for name in list(tuning) if name.endswith("_fn")})
        return (states, tuning), history.info.num_integration_steps

    def step(key: jax.Array, carry: Any) -> Any:
        kernel = blackjax.dynamic_hmc(problem.log_density, **carry[1], **functions)
        states, info = jax.vmap(kernel.step)(jax.random.split(key, chains), carry[0])
        return (states, carry[1]), states.position, info.num_integration_steps

    return {f"{chains} chains a device, warm-up {problem.warmup}": Kernel(warm_up, step, chains)}


@entrant
def mclmc(problem: Problem) -> dict[str, Kernel]:
    """Its integrator takes two gradients a step."""
    mean_steps = 2.0 if problem.start().size <= 10 else 4.0
    warmup = 3 * problem.warmup

    def jittered(key: jax.Array, mean: jax.Array) -> jax.Array:
        return jnp.ceil(jax.random.uniform(key) * adjusted_mclmc_dynamic.rescale(mean)).astype(int)

    kernel = adjusted_mclmc_dynamic.build_kernel(integration_steps_fn=jittered)

    def warm_up(key: jax.Array, x: jax.Array) -> Any:
        length_key, key = jax.random.split(key)
        state = adjusted_mclmc_dynamic.init(x, problem.log_density, length_key)
        state, tuning, steps = blackjax.adjusted_mclmc_find_L_and_step_size(
            kernel,
            problem.log_density,
            warmup,
            state,
            key,
            target=0.9,
            frac_tune1=0.25,
            frac_tune2=0.5,
            target_num_integration_steps=mean_steps,
        )
        return (state, tuning), 2 * steps

    def step(key: jax.Array, carry: Any) -> Any:
        state, tuning = carry
        state, info = kernel(
            key,
            state,
            problem.log_density,
            tuning.step_size,
            inverse_mass_matrix=tuning.inverse_mass_matrix,
            integration_steps_params=(mean_steps,),
        )
        return (state, tuning), state.position, 2 * info.num_integration_steps

    return {f"{mean_steps:.0f} steps, warm-up {warmup}": Kernel(warm_up, step)}
