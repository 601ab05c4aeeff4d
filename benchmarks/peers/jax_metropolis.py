"""BlackJAX's random walk, given the true covariance, and NumPyro's two ensemble samplers."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from benchmarks.peers.jax_driver import Kernel, entrant
from benchmarks.peers.walkers import BALL, burn_in, thinning
from benchmarks.problems.base import Problem
from benchmarks.problems.reference import spread

BLOCK = 1000  # draws of one device
SLICE_EVALUATIONS = 6  # for one update, roughly: NumPyro does not count them


@entrant
def random_walk(problem: Problem) -> dict[str, Kernel]:
    import blackjax

    root = np.array(spread(problem)["root"])
    walk = blackjax.additive_step_random_walk.normal_random_walk(
        problem.log_density, 2.38 / np.sqrt(len(root)) * root
    )

    def move(key: jax.Array, state: Any) -> Any:
        return jax.vmap(walk.step)(jax.random.split(key, len(state.position)), state)[0]

    def begin(key: jax.Array, x: jax.Array) -> Any:
        return jax.vmap(walk.init)(x)

    return {f"{n} chains a core": _kernel(problem, begin, move, n, 0.7) for n in (8, 32)}


@entrant
def affine_invariant(problem: Problem) -> dict[str, Kernel]:
    from numpyro.infer import AIES

    return {
        "DE": _ensemble(problem, AIES, 1, 2),  # it evaluates the old points again
        "stretch": _ensemble(problem, AIES, 3, 2, moves={AIES.StretchMove(): 1.0}),
    }


@entrant
def ensemble_slice(problem: Problem) -> dict[str, Kernel]:
    from numpyro.infer import ESS

    return {"differential": _ensemble(problem, ESS, 0.7, SLICE_EVALUATIONS)}


def _ensemble(problem: Problem, kind: Any, slowness: float, cost: int, **options: Any) -> Kernel:
    # A random split would shuffle the walkers, and hide their autocorrelation from the judge.
    sampler = kind(potential_fn=lambda x: -problem.log_density(x), randomize_split=False, **options)
    walkers = max(4 * problem.start().size, 32)

    def begin(key: jax.Array, x: jax.Array) -> Any:
        return sampler.init(jax.random.split(key, walkers), 0, x)

    def move(key: jax.Array, state: Any) -> Any:
        return sampler.sample(state, (), {})  # the state holds its own key

    begin(jax.random.key(0), np.zeros((walkers, problem.start().size)))  # it keeps arrays made here
    return _kernel(problem, begin, move, walkers, slowness, cost)


def _kernel(
    problem: Problem, begin: Callable, move: Callable, chains: int, slowness: float, cost: int = 1
) -> Kernel:
    """From `begin(key, x)` and `move(key, state)`, whose states hold the points first."""
    mean, root = map(np.array, spread(problem).values())
    burn, thin = burn_in(mean.size, slowness), thinning(mean.size, slowness)

    def advance(key: jax.Array, state: Any, steps: int) -> Any:
        return jax.lax.scan(lambda s, k: (move(k, s), None), state, jax.random.split(key, steps))[0]

    def warm_up(key: jax.Array, x: jax.Array) -> Any:
        keys = jax.random.split(key, 3)
        x = mean + BALL * jax.random.normal(keys[0], x.shape) @ root.T
        return advance(keys[2], begin(keys[1], x), burn), chains * burn * cost

    def step(key: jax.Array, state: Any) -> Any:
        state = advance(key, state, thin) if thin > 1 else move(key, state)
        return state, state[0], chains * thin * cost

    return Kernel(warm_up, step, chains, BLOCK)
