"""Targets whose prior is the standard normal."""

import math
import numbers
from collections.abc import Callable
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np

from samplers.target import Target


def standard_target(log_likelihood: Callable[[jax.Array], jax.Array], size: int | None) -> Target:
    """The target of a function of one flat array, under a standard normal prior."""
    if not isinstance(size, numbers.Integral) or size < 1:
        raise TypeError(f"A log-likelihood needs a size, its number of coordinates, not {size!r}.")
    target = Target.from_log_density(log_likelihood, np.zeros(size))
    return replace(target, log_prior=lambda x, _: log_normal(x), spread=normal_points)


def log_normal(x: jax.Array) -> jax.Array:
    """The log density of the standard normal."""
    return -0.5 * (jnp.square(x).sum() + x.size * math.log(2 * math.pi))


def normal_points(unit: np.ndarray) -> np.ndarray:
    """Rows of the unit cube, spread about as the standard normal is."""
    return 4.91 * (unit**0.14 - (1 - unit) ** 0.14)


def prior_target(target: Target) -> Target:
    """The target whose likelihood is the factor by which this one's prior is not normal."""
    log_prior = target.log_prior
    return replace(
        target,
        log_likelihood=lambda x, args: log_prior(x, args) - log_normal(x),
        log_prior=lambda x, _: log_normal(x),
        cache=target.cache.setdefault("prior", {}),
        tally=type(target.tally)(),
    )
