"""Run a JAX sampler with a group of chains on each device, compiled once for every seed.

The warm-up is one compiled call. Sampling is a compiled block, queued as often as needed without
waiting, so that changing the number of draws compiles nothing.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, PartitionSpec

from benchmarks.problems import find
from benchmarks.problems.base import Arrays, Problem
from benchmarks.tasks.hmc import Run

JITTER = 0.1  # of the starting points
BLOCK = 100  # draws of one device
GPU_CHAINS = 32


@dataclass(frozen=True)
class Kernel:
    """`warm_up(key, x) -> (state, evaluations)`; `step(key, state) -> (state, x, evaluations)`.

    Both act on one chain, unless `chains` says how many of them are tuned together.
    `block` is the number of draws that a device makes in one call.
    """

    warm_up: Callable[..., Any]
    step: Callable[..., Any]
    chains: int | None = None
    block: int = BLOCK


def on_gpu() -> bool:
    return jax.default_backend() != "cpu"


def _vectorised(kernel: Kernel, chains: int) -> Kernel:
    def over_chains(function: Callable[..., Any]) -> Callable[..., Any]:
        return lambda key, x: jax.vmap(function)(jax.random.split(key, chains), x)

    return Kernel(over_chains(kernel.warm_up), over_chains(kernel.step), chains, kernel.block)


class Sampler:
    """A kernel compiled for one problem."""

    def __init__(self, problem: Problem, kernel: Kernel) -> None:
        if on_gpu() and not kernel.chains:
            kernel = _vectorised(kernel, GPU_CHAINS)
        devices = jax.devices()[:1] if on_gpu() else jax.devices()
        mesh, split = Mesh(np.array(devices), ("device",)), PartitionSpec("device")
        start = problem.start()
        shape = (kernel.chains, start.size) if kernel.chains else start.shape
        steps = max(kernel.block // (kernel.chains or 1), 20)

        def warm_up(seed: jax.Array) -> Any:
            start_key, warmup_key, key = jax.random.split(jax.random.key(seed), 3)
            x = start + JITTER * jax.random.uniform(start_key, shape, minval=-1)
            state, evaluations = kernel.warm_up(warmup_key, x)
            return (key, state), jnp.sum(evaluations)

        def block(carry: Any) -> Any:
            def step(state: Any, key: jax.Array) -> Any:
                state, x, evaluations = kernel.step(key, state)
                return state, (x.reshape(-1, start.size), evaluations)

            keys = jax.random.split(carry[0], steps + 1)
            state, (x, evaluations) = jax.lax.scan(step, carry[1], keys[1:])
            return (keys[0], state), x.swapaxes(0, 1), jnp.sum(evaluations)

        def on_each_device(function: Callable[[Any], Any], example: Any) -> Any:
            def local(x: Any) -> Any:
                result = function(jax.tree.map(lambda leaf: leaf[0], x))
                return jax.tree.map(lambda leaf: jnp.asarray(leaf)[None], result)

            mapped = jax.shard_map(
                local, mesh=mesh, in_specs=split, out_specs=split, check_vma=False
            )
            sharding = jax.NamedSharding(mesh, split)
            jitted = jax.jit(mapped, in_shardings=sharding, out_shardings=sharding)
            return jitted.lower(example).compile()

        self._lanes = np.arange(len(devices))
        self._warm_up = on_each_device(warm_up, self._lanes)
        self._block = on_each_device(block, self._warm_up.out_info[0])
        self._block_draws = len(devices) * (kernel.chains or 1) * steps
        self._constrain = jax.jit(jax.vmap(jax.vmap(problem.constrain)))

    def run(self, seed: int, draws: int) -> Run:
        carry, warmup = self._warm_up(seed * self._lanes.size + self._lanes)
        blocks, counts = [], [warmup]
        for _ in range(max(2, round(draws / self._block_draws))):
            carry, x, evaluations = self._block(carry)
            blocks.append(x)
            counts.append(evaluations)
        jax.block_until_ready(blocks)

        def chains() -> Arrays:
            x = np.concatenate(blocks, axis=2)
            return jax.device_get(self._constrain(x.reshape(-1, *x.shape[2:])))

        return Run(chains, int(np.sum(counts)), int(np.sum(warmup)))


def entrant(
    choose: Callable[[Problem], dict[str, Kernel]],
) -> Callable[[str, Arrays], dict[str, Callable[[], Any]]]:
    """Make a peer's entry from a function that gives its kernels by setting."""

    def entry(name: str, data: Arrays) -> dict[str, Callable[[], Any]]:
        problem = find(name)(data)
        return {
            setting: lambda kernel=kernel: Sampler(problem, kernel).run
            for setting, kernel in choose(problem).items()
        }

    return entry
