"""The Poisson and binomial distributions.

They have their own samplers because ``jax.random.poisson`` works in float32, and is visibly wrong
from a rate of 1e6. Small means are drawn by inversion, and the rest by the transformed rejection
methods PTRS and BTRS (Hörmann 1993), tested against a log probability that does not cancel.
"""

import math
from collections.abc import Callable
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ._arguments import PROBABILITY, WHOLE, Argument, Shape, Size, Values, namespace, precision
from ._base import Univariate
from ._incomplete import beta_log_tails, gamma_log_tails
from ._special import log_poisson, poisson_constant, poisson_kernel

_LARGE_MEAN = 40.0  # Transformed rejection is exact from 10 up, but slower below this.


def _log_binomial(k: Values, trials: Values, p: Values) -> Array:
    """Write the probability as that of two Poisson counts, given their total."""
    rest = trials - k
    constant = poisson_constant(k) + poisson_constant(rest) - log_poisson(trials, trials)
    return poisson_kernel(k, trials * p) + poisson_kernel(rest, trials * (1 - p)) + constant


def _draw_by_inversion(
    key: Array, shape: Shape, first: Array, ratio: Callable[[Array], Array]
) -> Array:
    """Walk up from P(0) = `first`, with P(k) / P(k − 1) = ``ratio(k)``."""

    def going(state: tuple[Array, ...]) -> Array:
        _, _, probability, remainder = state
        return (remainder > 0) & (probability > precision().eps ** 2 * first)

    def step(state: tuple[Array, ...]) -> tuple[Array, ...]:
        k, count, probability, remainder = state
        probability = probability * ratio(k)
        return (
            k + 1,
            count + (going(state) & (probability > 0)),
            probability,
            remainder - probability,
        )

    remainder = jax.random.uniform(key, shape) - first
    state: tuple[Array, ...] = (jnp.ones(()), jnp.zeros(shape), first, remainder)
    return lax.while_loop(lambda state: going(state).any(), step, state)[1]


def _draw_by_rejection(
    key: Array, wanted: Array, hat: tuple[Array, ...], log_prob: Callable[[Array], Array]
) -> Array:
    """Draw where `wanted`, under a hat given by Hörmann's a, b, centre and log height."""
    a, b, centre, log_height = hat

    def step(state: tuple[Array, ...]) -> tuple[Array, ...]:
        key, count, wanted = state
        key, subkey = jax.random.split(key)
        u, v = jax.random.uniform(subkey, (2, *wanted.shape))
        margin = 0.5 - abs(u - 0.5)
        k = jnp.floor((2 * a / margin + b) * (u - 0.5) + centre)
        accepted = jnp.log(v / (a / margin**2 + b)) + log_height < log_prob(k)
        return key, jnp.where(wanted, k, count), wanted & ~(accepted & (k >= 0))

    state: tuple[Array, ...] = (key, jnp.full(wanted.shape, jnp.nan), wanted & jnp.isfinite(centre))
    return lax.while_loop(lambda state: state[2].any(), step, state)[1]


class _Counts(Univariate):
    discrete = True

    def _placeholder(self) -> Values:
        return 0.0

    def _quantile(self, logit: Array) -> Array:
        """Bisect, with enough slack for rounding that ``icdf(cdf(k))`` is k."""
        target, (mean, sd) = lax.stop_gradient((logit, self._moments()))
        target -= precision().eps ** 0.75 * (1 + abs(target))
        fixed = lax.stop_gradient(self)

        def step(_: Array, bracket: tuple[Array, Array]) -> tuple[Array, Array]:
            low, high = bracket
            middle = jnp.floor((low + high) / 2)
            log_cdf, log_sf = fixed._guarded_log_tails(middle)
            reached = log_cdf - log_sf >= target
            return jnp.where(reached, low, middle), jnp.where(reached, middle, high)

        reach = 40 * sd + 500 + jnp.zeros_like(target)
        steps = jnp.log2(2 * jnp.max(reach, initial=1, where=jnp.isfinite(reach))).astype(int) + 2
        return lax.fori_loop(0, steps, step, (jnp.floor(mean - reach), jnp.ceil(mean + reach)))[1]


class Poisson(_Counts):
    """Counts with expected value `rate`.

    `log_prob` takes counts that are not integers too, and is −inf for a negative rate.
    """

    _arguments: ClassVar = {"rate": Argument("rate")}
    rate: Values
    support = (0.0, math.inf)

    def __init__(self, rate: Values, *, size: Size = None) -> None:
        super().__init__(rate, size=size)

    def _log_prob(self, x: Array) -> Array:
        return log_poisson(x, self.rate)

    def draw(self, rng: np.random.Generator, shape: Shape) -> np.ndarray:
        return rng.poisson(self.rate, shape)

    def _log_tails(self, x: Array) -> tuple[Array, Array]:
        empty = (self.rate == 0) & ~jnp.isnan(x)
        log_sf, log_cdf = gamma_log_tails(jnp.floor(x) + 1, jnp.where(empty, 1.0, self.rate))
        log_cdf_at_zero = jnp.where(x < 1, -self.rate, 0.0)  # Zero, with the right slope.
        return jnp.where(empty, log_cdf_at_zero, log_cdf), jnp.where(empty, -jnp.inf, log_sf)

    def _sample(self, key: Array, shape: Shape) -> Array:
        rate, keys = lax.stop_gradient(self.rate), jax.random.split(key)
        small = (rate >= 0) & (rate < _LARGE_MEAN)
        first = jnp.where(small, jnp.exp(-rate), 0.0)
        few = _draw_by_inversion(keys[0], shape, first, lambda k: rate / k)

        b = 0.931 + 2.53 * jnp.sqrt(rate)
        hat = 0.02483 * b - 0.059, b, rate + 0.43, jnp.log(1.1239 + 1.1328 / (b - 3.4))
        wanted = jnp.broadcast_to(rate >= _LARGE_MEAN, shape)
        many = _draw_by_rejection(keys[1], wanted, hat, lambda k: log_poisson(k, rate))
        return jnp.where(small, few, many)

    def _moments(self) -> tuple[Values, Values]:
        return self.rate, namespace(self).where(self.rate < 0, math.nan, self.rate) ** 0.5

    def _mode(self) -> Values:
        return namespace(self).floor(self.rate)


class Binomial(_Counts):
    """The number of successes in `trials` independent attempts, each with probability `p`.

    `log_prob` takes counts that are not integers too.
    """

    _arguments: ClassVar = {"trials": Argument("trials", WHOLE), "p": Argument("p", PROBABILITY)}
    trials: Values
    p: Values

    def __init__(self, trials: Values, p: Values, *, size: Size = None) -> None:
        super().__init__(trials, p, size=size)

    @property
    def support(self) -> tuple[Values, Values]:
        return 0.0, self.trials

    def _log_prob(self, x: Array) -> Array:
        return _log_binomial(x, self.trials, self.p)

    def _log_tails(self, x: Array) -> tuple[Array, Array]:
        k, certain = jnp.floor(x), ((self.p == 0) | (self.p == 1)) & ~jnp.isnan(x)
        p = jnp.where(certain, 0.5, self.p)
        log_sf, log_cdf = beta_log_tails(k + 1, jnp.maximum(self.trials - k, 1), p, 1 - p)
        none = jnp.where(self.p == 0, 0.0, -jnp.inf)
        every = jnp.where(self.p == 1, 0.0, -jnp.inf)
        return jnp.where(certain, none, log_cdf), jnp.where(certain, every, log_sf)

    def _sample(self, key: Array, shape: Shape) -> Array:
        n, p = lax.stop_gradient((self.trials, jnp.minimum(self.p, 1 - self.p)))
        keys, mean = jax.random.split(key), n * p
        small = (p >= 0) & (n >= 0) & (mean < _LARGE_MEAN)
        first = jnp.where(small, jnp.exp(n * jnp.log1p(-p)), 0.0)
        few = _draw_by_inversion(keys[0], shape, first, lambda k: (n + 1 - k) / k * p / (1 - p))

        def log_prob(k: Array) -> Array:
            return jnp.where(k <= n, _log_binomial(k, n, p), -jnp.inf)

        sd = jnp.sqrt(mean * (1 - p))
        b = 1.15 + 2.53 * sd
        log_height = jnp.log((2.83 + 5.1 / b) * sd) + log_prob(jnp.floor(mean + p))
        hat = 0.0248 * b + 0.01 * p - 0.0873, b, mean + 0.5, log_height
        wanted = jnp.broadcast_to((p > 0) & (mean >= _LARGE_MEAN), shape)
        rarer = jnp.where(small, few, _draw_by_rejection(keys[1], wanted, hat, log_prob))
        return jnp.where(self.p > 0.5, n - rarer, rarer)

    def _moments(self) -> tuple[Values, Values]:
        return self.trials * self.p, (self.trials * self.p * (1 - self.p)) ** 0.5

    def _mode(self) -> Values:
        xp = namespace(self)
        return xp.minimum(xp.floor((self.trials + 1) * self.p), self.trials)
