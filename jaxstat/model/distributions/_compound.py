"""Binomial, Poisson and exponential data whose parameter is itself uncertain."""

import math
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from . import _special as special
from ._arguments import (
    POSITIVE,
    WHOLE,
    Argument,
    Rule,
    Shape,
    Size,
    Values,
    checked,
    common_shape,
    namespace,
    precision,
    show,
)
from ._base import Continuous, Univariate
from ._counts import Binomial, Poisson, _Counts
from ._incomplete import beta_log_tails

NOT_NEGATIVE = Rule("0 or more", lambda x: x >= 0)
_CHANCE = Rule("above 0 and at most 1", lambda x: (x > 0) & (x <= 1))

# A trapezium rule for a smooth peak of unit width, whose tails fall at least like exp(−|t|).
_STEP = 1 / 16
_GRID = _STEP * np.arange(-56, 57)
_NODES, _LOG_WEIGHTS = 3 * np.sinh(_GRID), np.log(3 * _STEP * np.cosh(_GRID))


def bisect(distribution: Univariate, logit: Array, low: Values, high: Values, whole: bool) -> Array:
    """Find the least value above `low` whose cdf reaches `logit`, given that of `high` does."""
    fixed, target, low, high = lax.stop_gradient((distribution, logit, low, high))
    if distribution.discrete:  # Slack for rounding, so that icdf(cdf(k)) is k.
        target -= precision().eps ** 0.75 * (1 + abs(target))

    def middle(bracket: tuple[Array, ...]) -> Array:
        centre = bracket[0] / 2 + bracket[1] / 2
        return jnp.floor(centre) if whole else centre

    def splits(bracket: tuple[Array, ...]) -> Array:
        return (bracket[0] < middle(bracket)) & (middle(bracket) < bracket[1])

    def step(bracket: tuple[Array, ...]) -> tuple[Array, ...]:
        x, (low, high) = jnp.where(splits(bracket), middle(bracket), bracket[1]), bracket
        log_cdf, log_sf = fixed._guarded_log_tails(x)
        reached = (log_cdf - log_sf >= target) | (x == high)
        return jnp.where(reached, low, x), jnp.where(reached, x, high)

    zeros = jnp.zeros(np.broadcast_shapes(target.shape, distribution.shape))
    start: tuple[Array, ...] = (low + zeros, high + zeros)
    return lax.while_loop(lambda bracket: splits(bracket).any(), step, start)[1]


def _log_split(first: Values, second: Values, x: Array, y: Array) -> Array:
    """Return the binomial log probability of two counts, with chances x and y = 1 − x."""
    total = first + second
    parts = special.log_poisson(first, total * x) + special.log_poisson(second, total * y)
    return parts - special.log_poisson(total, total)


class BetaBinomial(_Counts):
    """Successes in `trials` attempts that share one chance, which is drawn from ``Beta(a, b)``."""

    _arguments: ClassVar = {
        "trials": Argument("trials", WHOLE),
        "a": Argument("a", POSITIVE),
        "b": Argument("b", POSITIVE),
    }
    trials: Values
    a: Values
    b: Values

    def __init__(self, trials: Values, a: Values, b: Values, *, size: Size = None) -> None:
        super().__init__(trials, a, b, size=size)

    @property
    def support(self) -> tuple[Values, Values]:
        return 0.0, self.trials

    def _log_prob(self, x: Array) -> Array:
        """Likelihood times prior over posterior, at the chance where none of them cancels."""
        a, b = self.a + x, self.b + (self.trials - x)
        chances = lax.stop_gradient((a / (a + b), b / (a + b)))
        prior = special.log_beta_density(self.a, self.b, *chances)
        posterior = special.log_beta_density(a, b, *chances)
        return _log_split(x, self.trials - x, *chances) + prior - posterior

    def _log_tails(self, x: Array) -> tuple[Array, Array]:
        """The cdf at k is the chance that Beta(a, b) lies below Beta(k + 1, trials − k).

        The density of the narrower is integrated against a tail of the other, over the logit,
        where their product peaks. So the cost does not grow with `trials`.
        """
        k = jnp.floor(x)
        a, b, c, d = jnp.broadcast_arrays(self.a, self.b, k + 1, jnp.maximum(self.trials - k, 1))
        swapped = a + b > c + d
        a, b, c, d = (jnp.where(swapped, p, q) for p, q in [(c, a), (d, b), (a, c), (b, d)])

        column = (-1,) + (1,) * a.ndim
        odds, width = lax.stop_gradient(((a + c) / (b + d), jnp.sqrt(1 / (a + c) + 1 / (b + d))))
        odds = odds * jnp.exp(jnp.clip(width * _NODES.reshape(column), -60, 60))
        p, q = odds / (1 + odds), 1 / (1 + odds)
        log_weights = _LOG_WEIGHTS.reshape(column) + jnp.log(width * p * q)
        log_weights += special.log_beta_density(c, d, p, q)
        below, above = (
            jax.nn.logsumexp(log_weights + tail, axis=0) for tail in beta_log_tails(a, b, p, q)
        )
        # The nodes suit the tail that the means make the smaller, and both if that one is large.
        lower = jnp.where(a * d > b * c, below < -0.1, above >= -0.1)
        return special.both_tails(jnp.where(lower, below, above), lower != swapped)

    def _quantile(self, logit: Array) -> Array:
        return bisect(self, logit, -1.0, self.trials, whole=True)

    def _sample(self, key: Array, shape: Shape) -> Array:
        first, second = jax.random.split(key)
        chance = jax.random.beta(first, self.a, self.b, shape)
        return Binomial(self.trials, chance)._sample(second, shape)

    def draw(self, rng: np.random.Generator, shape: Shape) -> np.ndarray:
        return rng.binomial(np.asarray(self.trials, int), rng.beta(self.a, self.b, shape))

    def _moments(self) -> tuple[Values, Values]:
        n, total = self.trials, self.a + self.b
        mean = n * (self.a / total)
        return mean, (mean * (self.b / total) * (total + n) / (total + 1)) ** 0.5

    def _mode(self) -> Values:
        xp, n, excess = namespace(self), self.trials, self.a + self.b - 2
        peak = xp.floor((n + 1) * (self.a - 1) / xp.where(excess > 0, excess, 1))
        return xp.where(excess > 0, xp.clip(peak, 0, n), xp.where(self.a > self.b, n, 0))


class NegativeBinomial(_Counts):
    """Poisson counts whose expected value is drawn from a gamma distribution.

    Parameters
    ----------
    shape : array_like
        That of the gamma distribution, kept as `concentration`. The variance is
        ``mean + mean**2 / shape``.
    mean, p : array_like
        Exactly one of them. With ``p = shape / (shape + mean)``, it counts the failures before
        `shape` successes of chance `p`.
    size : int or tuple of int, optional
        The shape of an array of independent elements.
    """

    _arguments: ClassVar = {
        "concentration": Argument("shape", POSITIVE),
        "expected": Argument("mean", NOT_NEGATIVE),
    }
    concentration: Values
    expected: Values
    support = (0.0, math.inf)

    def __init__(
        self, shape: Values, *, mean: Values = None, p: Values = None, size: Size = None
    ) -> None:
        owner = type(self).__name__
        if (mean is None) == (p is None):
            raise TypeError(
                f"{owner}: mean is {show(mean)} and p is {show(p)}. Pass exactly one of them."
            )
        if mean is None:
            shape = checked(owner, self._arguments["concentration"], shape)
            p = checked(owner, Argument("p", _CHANCE), p)
            common_shape(owner, shape=shape.shape, p=p.shape)
            mean = shape * (1 - p) / p
        super().__init__(shape, mean, size=size)

    def _log_prob(self, x: Array) -> Array:
        a, total = self.concentration, self.concentration + self.expected
        return _log_split(x, a, self.expected / total, a / total) - jnp.log1p(x / a)

    def _log_tails(self, x: Array) -> tuple[Array, Array]:
        empty = (self.expected == 0) & ~jnp.isnan(x)
        a, mean = self.concentration, jnp.where(empty, 1.0, self.expected)
        log_cdf, log_sf = beta_log_tails(a, jnp.floor(x) + 1, a / (a + mean), mean / (a + mean))
        return jnp.where(empty, 0.0, log_cdf), jnp.where(empty, -jnp.inf, log_sf)

    def _quantile(self, logit: Array) -> Array:
        mean, sd = self._moments()
        beyond = mean + 40 * sd + 800 * (1 + mean / self.concentration)  # The tail is geometric.
        return bisect(self, logit, -1.0, jnp.ceil(beyond), whole=True)

    def _sample(self, key: Array, shape: Shape) -> Array:
        first, second = jax.random.split(key)
        factor = jax.random.gamma(first, self.concentration, shape) / self.concentration
        return Poisson(self.expected * factor)._sample(second, shape)

    def draw(self, rng: np.random.Generator, shape: Shape) -> np.ndarray:
        return rng.poisson(rng.gamma(self.concentration, self.expected / self.concentration, shape))

    def _moments(self) -> tuple[Values, Values]:
        return self.expected, (self.expected * (1 + self.expected / self.concentration)) ** 0.5

    def _mode(self) -> Values:
        xp, a = namespace(self), self.concentration
        return xp.floor(self.expected * xp.maximum(a - 1, 0) / a)


class Lomax(Continuous):
    """A waiting time whose rate is drawn from ``Gamma(shape, rate=scale)``.

    The chance of a value above x ≥ 0 is ``(1 + x / scale)**-shape``. The first argument is kept as
    the attribute `concentration`.
    """

    _arguments: ClassVar = {
        "concentration": Argument("shape", POSITIVE),
        "scale": Argument("scale", POSITIVE),
    }
    concentration: Values
    scale: Values
    support = (0.0, math.inf)

    def __init__(self, shape: Values, scale: Values, *, size: Size = None) -> None:
        super().__init__(shape, scale, size=size)

    def _log_prob(self, x: Array) -> Array:
        a = self.concentration
        return jnp.log(a / self.scale) - (a + 1) * jnp.log1p(x / self.scale)

    def _log_tails(self, x: Array) -> tuple[Array, Array]:
        log_sf = -self.concentration * jnp.log1p(x / self.scale)
        return special.log1mexp(log_sf), log_sf

    def _from_exponential(self, depth: Any) -> Values:
        return self.scale * namespace(self, depth).expm1(depth / self.concentration)

    def _quantile(self, logit: Array) -> Array:
        return self._from_exponential(jax.nn.softplus(logit))

    def _sample(self, key: Array, shape: Shape) -> Array:
        return self._from_exponential(jax.random.exponential(key, shape))

    def _landmarks(self) -> tuple[Values, ...]:
        shrunk = namespace(self).minimum(10 * self.concentration, 1)  # Or they could overflow.
        return tuple(self._from_exponential(depth * shrunk) for depth in (0.17, 0.69, 1.83))

    def _spread(self, x: Values) -> Values:
        return (self.scale + x) / (self.concentration + 1)

    def _moments(self) -> tuple[Values, Values]:
        xp, a = namespace(self), self.concentration
        mean = self.scale / xp.where(a > 1, a - 1, 1)
        sd = mean * xp.sqrt(a / xp.where(a > 2, a - 2, 1))
        return xp.where(a > 1, mean, math.inf), xp.where(a > 2, sd, math.inf)

    def _mode(self) -> Values:
        return 0.0
