"""Whether a likelihood's gradient can be used, and a stand-in for one that cannot."""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from samplers.minimise.search import compile_minimiser, spread_starts
from samplers.runtime.device import current_device
from samplers.target import Target


def has_gradient(target: Target) -> bool:
    """Whether JAX can differentiate it, and gets more than zero. The minimiser starts compiling."""
    if target.cache.get("differentiable", True):
        try:
            compile_minimiser(target)
        except (NotImplementedError, TypeError, ValueError):
            target.cache["differentiable"] = False
        else:
            x = spread_starts(target, 8)
            return not np.allclose(target.evaluate(x)[1], -x, rtol=1e-12, atol=0)
    return False


def by_differences(target: Target) -> Target:
    """The target, with central differences for the gradient of its likelihood."""
    plain, count = target.log_likelihood, 2 * target.size + 1
    # Descents run side by side too. A remainder would compile the likelihood twice.
    room = current_device().width(current_device().lanes * target.footprint, most=2**20)
    together = max(n for n in range(1, min(count, room) + 1) if count % n == 0)

    @jax.custom_jvp
    def log_likelihood(x: jax.Array, args: Any) -> jax.Array:
        return jnp.asarray(plain(x, args), x.dtype)

    @log_likelihood.defjvp
    def _slope(primals: Any, tangents: Any) -> tuple[jax.Array, jax.Array]:
        (x, args), size = primals, target.size
        step = jnp.finfo(x.dtype).eps ** 0.4
        offsets = np.r_[np.zeros((1, size)), np.eye(size), -np.eye(size)]
        values = jax.lax.map(
            lambda offset: log_likelihood(x + step * offset, args), offsets, batch_size=together
        )
        return values[0], (values[1 : 1 + size] - values[1 + size :]) / (2 * step) @ tangents[0]

    cache = target.cache.setdefault("differences", {})
    return replace(target, log_likelihood=log_likelihood, cache=cache)
