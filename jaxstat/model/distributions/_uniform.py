"""Distributions that are flat between two bounds, in x or in ln x."""

import math
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
from jax import Array

from ._arguments import POSITIVE, Argument, Shape, Size, Values, namespace, require_order
from ._base import Continuous
from ._truncated import overlap


class _Bounded(Continuous):
    """Flat in some coordinate, which `_distance` measures and `_advance` moves along."""

    low: Values
    high: Values

    def __init__(self, low: Values, high: Values, *, size: Size = None) -> None:
        super().__init__(low, high, size=size)
        require_order(type(self).__name__, self.low, self.high)

    @property
    def support(self) -> tuple[Values, Values]:
        return self.low, self.high

    def truncate(self, low: Values = -math.inf, high: Values = math.inf) -> Self:
        """Return the same kind of distribution on a narrower range. It is never periodic."""
        low, high = overlap(self, low, high)
        return type(self)(low, high, size=self.size)

    def _distance(self, start: Values, end: Values) -> Values:
        raise NotImplementedError

    def _advance(self, start: Values, distance: Values) -> Values:
        raise NotImplementedError

    @property
    def _width(self) -> Values:
        return self._distance(self.low, self.high)

    def _conditions(self) -> list[Values]:
        return [*super()._conditions(), self.low < self.high]

    def _log_tails(self, x: Array) -> tuple[Array, Array]:
        below, above = self._distance(self.low, x), self._distance(x, self.high)
        return jnp.log(below / self._width), jnp.log(above / self._width)

    def _quantile(self, logit: Array) -> Array:
        lower = logit < 0
        fraction = jnp.where(lower, 1, -1) * jax.nn.sigmoid(jnp.where(lower, logit, -logit))
        return self._advance(jnp.where(lower, self.low, self.high), fraction * self._width)

    def _from_normal(self, z: Array) -> Array:
        """Measured from the nearest of the ends and the middle, to keep all digits."""
        scaled, half = z * math.sqrt(0.5), self._width / 2
        central, lower = abs(scaled) < 0.5, z < 0
        start = jnp.where(
            central, self._advance(self.low, half), jnp.where(lower, self.low, self.high)
        )
        tail = jnp.where(lower, 1, -1) * jax.lax.erfc(abs(scaled))
        return self._advance(start, half * jnp.where(central, jax.lax.erf(scaled), tail))

    def _sample(self, key: Array, shape: Shape) -> Array:
        x = self._advance(self.low, jax.random.uniform(key, shape) * self._width)
        return jnp.minimum(x, self.high)

    def _landmarks(self) -> tuple[Values, ...]:
        return tuple(self._advance(self.low, p * self._width) for p in (0.16, 0.5, 0.84))


class Uniform(_Bounded):
    """Constant density from `low` to `high`.

    Parameters
    ----------
    low, high : array_like
        Finite bounds.
    periodic : bool
        Whether the two bounds are one point, as for an angle.
    size : int or tuple of int, optional
        The shape of an array of independent elements.
    """

    flat = True
    _arguments: ClassVar = {"low": Argument("low"), "high": Argument("high")}
    _static = ("periodic",)

    def __init__(
        self, low: Values, high: Values, periodic: bool = False, *, size: Size = None
    ) -> None:
        if periodic not in (True, False):
            raise TypeError(f"Uniform: periodic is {periodic!r}. Pass True or False.")
        self.periodic = bool(periodic)
        super().__init__(low, high, size=size)

    def _shown(self) -> dict[str, Any]:
        return super()._shown() | ({"periodic": True} if self.periodic else {})

    def _distance(self, start: Values, end: Values) -> Values:
        return end - start

    def _advance(self, start: Values, distance: Values) -> Values:
        return start + distance

    def _log_prob(self, x: Array) -> Array:
        return jnp.where(jnp.isnan(x), jnp.nan, -jnp.log(self._width))

    def _moments(self) -> tuple[Values, Values]:
        return self._mode(), self._width / math.sqrt(12)

    def _mode(self) -> Values:
        return (self.low + self.high) / 2


class LogUniform(_Bounded):
    """Density proportional to 1 / x from `low` to `high`, both positive and finite."""

    _arguments: ClassVar = {"low": Argument("low", POSITIVE), "high": Argument("high", POSITIVE)}

    def _distance(self, start: Values, end: Values) -> Values:
        xp = namespace(start, end)
        close = xp.log1p(xp.minimum(end - start, 2 * start) / start)
        return xp.where(end < 2 * start, close, xp.log(end) - xp.log(start))

    def _advance(self, start: Values, distance: Values) -> Values:
        root = namespace(distance).exp(distance / 2)  # The whole factor could overflow.
        return start * root * root

    def _log_prob(self, x: Array) -> Array:
        return -jnp.log(x) - jnp.log(self._width)

    def _moments(self) -> tuple[Values, Values]:
        xp, half = namespace(self), self._width / 2
        mean = (self.high - self.low) / self._width
        series = half**2 / 3 - half**4 / 45 + 2 * half**6 / 945
        return mean, mean * xp.sqrt(xp.where(half < 0.02, series, half / xp.tanh(half) - 1))

    def _mode(self) -> Values:
        return self.low
