"""Random numbers that depend on the seed and the block alone."""

import numbers
import secrets
from typing import Any

import jax
import numpy as np

from samplers.runtime.device import Device, float_type


def as_seed(seed: Any) -> int:
    """An integer seed from an integer or a JAX key; a fresh one from None."""
    if seed is None:
        return secrets.randbits(63)
    if isinstance(seed, jax.Array) and jax.dtypes.issubdtype(seed.dtype, jax.dtypes.prng_key):
        seed = jax.random.key_data(seed)
    if isinstance(seed, jax.Array | np.ndarray):
        if seed.dtype == np.uint32 and seed.ndim == 1:
            return int.from_bytes(np.asarray(seed, ">u4").tobytes(), "big")
        seed = seed.item() if seed.ndim == 0 else seed
    if not isinstance(seed, numbers.Integral) or isinstance(seed, bool):
        raise TypeError(f"seed must be an integer or one JAX key, not {seed!r}.")
    if int(seed) < 0:
        raise ValueError(f"seed must not be negative, but is {seed}.")
    return int(seed)


def generator(seed: int, block: int) -> np.random.Generator:
    """The stream of one block."""
    return np.random.Generator(np.random.SFC64(np.random.SeedSequence(seed, spawn_key=[block])))


def resampled(weights: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Indexes in proportion to the weights, systematically, in a random order."""
    places = (rng.permutation(count) + rng.random()) / count
    return np.searchsorted(np.cumsum(weights), places * weights.sum()).clip(0, len(weights) - 1)


def normal_noise(
    rng: np.random.Generator, shape: tuple[int, int, int], rows: int, device: Device
) -> Any:
    """Standard normals in the first `rows` of the second axis, made where they will be used.

    On a CPU, NumPy makes them faster than XLA does, and needs no compiling.
    """
    if device.accelerator:
        return jax.random.normal(jax.random.key(rng.integers(2**31)), shape)
    noise = np.empty(shape, float_type())
    for lane in noise:
        rng.standard_normal(out=lane[:rows], dtype=noise.dtype)
    return noise
