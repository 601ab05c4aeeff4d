"""The exponential, gamma and beta distributions."""

import math
from typing import ClassVar

import jax
import jax.numpy as jnp
from jax import Array

from . import _special as special
from ._arguments import POSITIVE, Argument, Shape, Size, Values, checked, namespace, precision, show
from ._base import Continuous
from ._incomplete import beta_log_tails, gamma_log_tails, invert


def _rough_gamma(a: Values, z: Values) -> Values:
    """Approximate the quantile of Gamma(a) at normal score z, keeping it well above 0.

    This is the larger of the Wilson-Hilferty cube and the power law that holds near 0.
    """
    xp = namespace(a, z)
    a = xp.maximum(a, 0.1)
    cube = a * (1 - 1 / (9 * a) + z / (3 * xp.sqrt(a))) ** 3
    return xp.maximum(cube, 0.8 * (1 + xp.exp(-1.66 * z)) ** (-1 / a))


def _rough_beta_odds(a: Values, b: Values, z: Values) -> Values:
    return _rough_gamma(a, z * (b / (a + b)) ** 0.5) / _rough_gamma(b, -z * (a / (a + b)) ** 0.5)


def beta_landmarks(a: Values, b: Values) -> tuple[Values, ...]:
    xp, eps = namespace(a, b), precision().eps
    return tuple(
        xp.minimum(1 / (1 + 1 / _rough_beta_odds(a, b, z)), 1 - (2 - z) * eps) for z in (-1, 0, 1)
    )


def beta_moments(a: Values, b: Values) -> tuple[Values, Values]:
    return a / (a + b), (a * b / (a + b + 1)) ** 0.5 / (a + b)


class Exponential(Continuous):
    """Density ``rate * exp(-rate * x)`` for x ≥ 0."""

    _arguments: ClassVar = {"rate": Argument("rate", POSITIVE)}
    rate: Values
    support = (0.0, math.inf)

    def __init__(self, rate: Values, *, size: Size = None) -> None:
        super().__init__(rate, size=size)

    def _log_prob(self, x: Array) -> Array:
        return jnp.log(self.rate) - self.rate * x

    def _log_tails(self, x: Array) -> tuple[Array, Array]:
        return special.log1mexp(-self.rate * x), -self.rate * x

    def _quantile(self, logit: Array) -> Array:
        return jax.nn.softplus(logit) / self.rate

    def _sample(self, key: Array, shape: Shape) -> Array:
        return jax.random.exponential(key, shape) / self.rate

    def _landmarks(self) -> tuple[Values, ...]:
        return tuple(x / self.rate for x in (0.17, 0.69, 1.83))

    def _moments(self) -> tuple[Values, Values]:
        return 1 / self.rate, 1 / self.rate

    def _mode(self) -> Values:
        return 0.0


class Gamma(Continuous):
    """Density proportional to ``x**(shape - 1) * exp(-rate * x)`` for x ≥ 0.

    Parameters
    ----------
    shape : array_like
        Kept as the attribute `concentration`, since `shape` is the shape of a draw.
    rate, scale : array_like
        Exactly one of them; ``scale = 1 / rate``.
    size : int or tuple of int, optional
        The shape of an array of independent elements.
    """

    _arguments: ClassVar = {
        "concentration": Argument("shape", POSITIVE),
        "rate": Argument("rate", POSITIVE),
    }
    concentration: Values
    rate: Values
    support = (0.0, math.inf)

    def __init__(
        self, shape: Values, *, rate: Values = None, scale: Values = None, size: Size = None
    ) -> None:
        if (rate is None) == (scale is None):
            raise TypeError(
                f"Gamma: rate is {show(rate)} and scale is {show(scale)}. Pass exactly one of them."
            )
        if rate is None:
            rate = 1 / checked("Gamma", Argument("scale", POSITIVE), scale)
        super().__init__(shape, rate, size=size)

    @property
    def scale(self) -> Values:
        """The inverse of the rate."""
        return 1 / self.rate

    def _log_prob(self, x: Array) -> Array:
        return special.log_gamma_density(self.concentration, self.rate * x) + jnp.log(self.rate)

    def _log_tails(self, x: Array) -> tuple[Array, Array]:
        return gamma_log_tails(self.concentration, self.rate * x)

    def _quantile(self, logit: Array) -> Array:
        a = self.concentration
        start = jnp.log(_rough_gamma(a, special.normal_quantile(logit)))
        return jnp.exp(invert(lambda t: gamma_log_tails(a, jnp.exp(t)), logit, start)) / self.rate

    def _sample(self, key: Array, shape: Shape) -> Array:
        return jax.random.gamma(key, self.concentration, shape) / self.rate

    def _landmarks(self) -> tuple[Values, ...]:
        return tuple(_rough_gamma(self.concentration, z) / self.rate for z in (-1, 0, 1))

    def _spread(self, x: Values) -> Values:
        return x / (abs(self.rate * x - self.concentration) + self.concentration**0.5)

    def _moments(self) -> tuple[Values, Values]:
        return self.concentration / self.rate, self.concentration**0.5 / self.rate

    def _mode(self) -> Values:
        return namespace(self).maximum(self.concentration - 1, 0) / self.rate


class Beta(Continuous):
    """Density proportional to ``x**(a - 1) * (1 - x)**(b - 1)`` from 0 to 1."""

    _arguments: ClassVar = {"a": Argument("a", POSITIVE), "b": Argument("b", POSITIVE)}
    a: Values
    b: Values
    support = (0.0, 1.0)

    def __init__(self, a: Values, b: Values, *, size: Size = None) -> None:
        super().__init__(a, b, size=size)

    def _log_prob(self, x: Array) -> Array:
        return special.log_beta_density(self.a, self.b, x, 1 - x)

    def _log_tails(self, x: Array) -> tuple[Array, Array]:
        return beta_log_tails(self.a, self.b, x, 1 - x)

    def _quantile(self, logit: Array) -> Array:
        def log_tails(t: Array) -> tuple[Array, Array]:
            return beta_log_tails(self.a, self.b, jax.nn.sigmoid(t), jax.nn.sigmoid(-t))

        start = jnp.log(_rough_beta_odds(self.a, self.b, special.normal_quantile(logit)))
        return jax.nn.sigmoid(invert(log_tails, logit, start))

    def _sample(self, key: Array, shape: Shape) -> Array:
        return jax.random.beta(key, self.a, self.b, shape)

    def _landmarks(self) -> tuple[Values, ...]:
        return beta_landmarks(self.a, self.b)

    def _spread(self, x: Values) -> Values:
        a, b = self.a, self.b
        return x * (1 - x) / (abs(a * (1 - x) - b * x) + (a * b / (a + b)) ** 0.5)

    def _moments(self) -> tuple[Values, Values]:
        return beta_moments(self.a, self.b)

    def _mode(self) -> Values:
        xp, a, b = namespace(self), self.a, self.b
        peaked = (a > 1) & (b > 1)
        edge = xp.where((a == 1) & (b == 1), 0.5, xp.where(a > b, 1.0, 0.0))
        return xp.where(peaked, (a - 1) / xp.where(peaked, a + b - 2, 1), edge)

    def _mode_within(self, low: Values, high: Values) -> Values:
        higher_end = jnp.where(self.log_prob(high) > self.log_prob(low), high, low)
        return jnp.where((self.a < 1) & (self.b < 1), higher_end, super()._mode_within(low, high))
