"""emcee, vectorised, on a jitted density or on one in NumPy. The second imports no JAX."""

from collections.abc import Callable
from functools import partial
from typing import Any

import emcee
import numpy as np

from benchmarks.peers import numpy_densities
from benchmarks.peers.walkers import BALL, burn_in, thinning
from benchmarks.problems import find
from benchmarks.tasks.hmc import Run
from benchmarks.worker import Record, prepared_answer

Density = Callable[[np.ndarray], np.ndarray]

# The moves, how much slower than a random walk they mix, and the walkers. Likely winners first.
SETTINGS = {
    "DE, 128": ([(emcee.moves.DEMove(), 1.0)], 1, 128),
    "DE, 64": ([(emcee.moves.DEMove(), 1.0)], 1, 64),
    "stretch, 128": ([(emcee.moves.StretchMove(), 1.0)], 3, 128),
    "DE + snooker, 64": ([(emcee.moves.DEMove(), 0.8), (emcee.moves.DESnookerMove(), 0.2)], 1, 64),
}


def jitted(name: str, data: Record) -> dict[str, Callable[[], Any]]:
    import jax

    log_density, size = find(name)(data).log_density, len(prepared_answer(name)["mean"])

    def compiled(setting: str) -> Callable[[int, int], Run]:
        moves, _, walkers = SETTINGS[setting]
        batch = jax.jit(jax.vmap(log_density))
        for splits in {move.nsplits for move, _ in moves}:
            batch(np.zeros((walkers // splits, size)))
        return partial(_run, name, data, lambda x: np.asarray(batch(x)), setting)

    return {setting: partial(compiled, setting) for setting in SETTINGS}


def with_numpy(name: str, data: Record) -> dict[str, Callable[[], Any]]:
    density = partial(getattr(numpy_densities, name), data)
    return {s: lambda s=s: partial(_run, name, data, density, s) for s in SETTINGS}


def _run(name: str, data: Record, density: Density, setting: str, seed: int, draws: int) -> Run:
    moves, slowness, walkers = SETTINGS[setting]
    mean, root = map(np.array, prepared_answer(name).values())
    burn, thin = burn_in(mean.size, slowness), thinning(mean.size, slowness)
    kept = max(round(draws / walkers), 20)

    def log_density(x: np.ndarray) -> np.ndarray:
        return np.fmax(density(x), -np.inf)  # emcee stops at NaN

    rng = np.random.default_rng(seed)
    start = mean + BALL * rng.normal(size=(walkers, mean.size)) @ root.T
    first = np.concatenate([log_density(half) for half in np.split(start, 2)])  # one shape
    state = emcee.State(start, first, random_state=np.random.RandomState(seed).get_state())
    sampler = emcee.EnsembleSampler(walkers, mean.size, log_density, moves=moves, vectorize=True)
    with np.errstate(all="ignore"):
        state = sampler.run_mcmc(state, burn, store=False, skip_initial_state_check=True)
        sampler.run_mcmc(state, kept, thin_by=thin, skip_initial_state_check=True)

    def chains() -> Record:
        import jax

        constrain = jax.jit(jax.vmap(jax.vmap(find(name)(data).constrain)))
        return jax.device_get(constrain(sampler.get_chain().swapaxes(0, 1)))

    return Run(chains, walkers * (burn + kept * thin), walkers * burn)
