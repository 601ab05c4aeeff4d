"""Student's t distribution and the Cauchy distributions."""

import math
from typing import ClassVar

import jax
import jax.numpy as jnp
from jax import Array

from . import _special as special
from ._arguments import POSITIVE, Argument, Shape, Size, Values, namespace
from ._base import Continuous
from ._incomplete import beta_log_tails, invert


def _log_t(df: Array, z: Array) -> Array:
    half = df / 2
    gamma_ratio = special.log_gamma_density(half, half) - special.log_gamma_density(
        half + 0.5, half
    )
    constant = gamma_ratio - special.LOG_SQRT_2PI
    return constant - (half + 0.5) * special.log1p_square(z * df**-0.5)


@jax.jit
def _t_log_tails(df: Array, z: Array) -> tuple[Array, Array]:
    # The beta function sees only z², so near 0 a straight line has to supply the slope.
    central = abs(z) < 1e-6
    distance = jnp.where(central, 1.0, abs(z))
    log_density, odds = _log_t(df, z), jnp.minimum(distance, 1e18) ** 2 / df
    front = jnp.log(distance) + jnp.where(central, _log_t(df, jnp.ones(())), log_density)
    beyond, _ = beta_log_tails(df / 2, 0.5, 1 / (1 + odds), odds / (1 + odds), front)
    within = 2 * special.magnitude(jnp.where(central, z, 0.0)) * jnp.exp(log_density)
    log_tail = jnp.where(central, jnp.log1p(-within), beyond) - special.LOG_2
    return special.both_tails(log_tail, z < 0)


def _log_cauchy(offset: Array, scale: Array) -> Array:
    return -special.log1p_square(offset * (1 / scale)) - jnp.log(math.pi * scale)


class StudentT(Continuous):
    """Student's t with `df` degrees of freedom, stretched by `scale` and centred on `loc`."""

    _arguments: ClassVar = {
        "df": Argument("df", POSITIVE),
        "loc": Argument("loc"),
        "scale": Argument("scale", POSITIVE),
    }
    df: Values
    loc: Values
    scale: Values

    def __init__(
        self, df: Values, loc: Values = 0, scale: Values = 1, *, size: Size = None
    ) -> None:
        super().__init__(df, loc, scale, size=size)

    def _log_prob(self, x: Array) -> Array:
        return _log_t(self.df, (x - self.loc) * (1 / self.scale)) - jnp.log(self.scale)

    def _log_tails(self, x: Array) -> tuple[Array, Array]:
        return _t_log_tails(self.df, (x - self.loc) / self.scale)

    def _quantile(self, logit: Array) -> Array:
        z = special.normal_quantile(logit)
        start = jnp.arcsinh(z) + z * abs(z) / (3 * self.df)
        t = invert(lambda t: _t_log_tails(self.df, jnp.sinh(t)), logit, start)
        return self.loc + self.scale * jnp.sinh(t)

    def _sample(self, key: Array, shape: Shape) -> Array:
        return self.loc + self.scale * jax.random.t(key, self.df, shape)

    def _landmarks(self) -> tuple[Values, ...]:
        xp = namespace(self)
        width = self.scale * xp.exp(0.7 / xp.maximum(self.df, 0.1))
        return self.loc - width, self.loc, self.loc + width

    def _spread(self, x: Values) -> Values:
        z = abs(x - self.loc) / self.scale
        return self.scale * (1 / (1 + z) + z / self.df)

    def _moments(self) -> tuple[Values, Values]:
        xp, df = namespace(self), self.df
        sd = self.scale * xp.sqrt(df / xp.where(df > 2, df - 2, 1))
        heavy = xp.where(df > 1, math.inf, math.nan)
        return xp.where(df > 1, self.loc, math.nan), xp.where(df > 2, sd, heavy)

    def _mode(self) -> Values:
        return self.loc


class Cauchy(Continuous):
    """The Cauchy distribution, centred on `loc`, with half width `scale` at half maximum."""

    _arguments: ClassVar = {"loc": Argument("loc"), "scale": Argument("scale", POSITIVE)}
    loc: Values
    scale: Values

    def __init__(self, loc: Values, scale: Values, *, size: Size = None) -> None:
        super().__init__(loc, scale, size=size)

    def _log_prob(self, x: Array) -> Array:
        return _log_cauchy(x - self.loc, self.scale)

    def _log_tails(self, x: Array) -> tuple[Array, Array]:
        angle = jnp.arctan2(self.scale, special.magnitude(x - self.loc))
        return special.both_tails(jnp.log(angle / math.pi), x < self.loc)

    def _quantile(self, logit: Array) -> Array:
        tail = jax.nn.sigmoid(-special.magnitude(logit))
        z = jnp.sin(math.pi / 2 * jnp.tanh(logit / 2)) / jnp.sin(math.pi * tail)
        return self.loc + self.scale * z

    def _landmarks(self) -> tuple[Values, ...]:
        return self.loc - 1.8 * self.scale, self.loc, self.loc + 1.8 * self.scale

    def _spread(self, x: Values) -> Values:
        return 3 * (self.scale + abs(x - self.loc))

    def _moments(self) -> tuple[Values, Values]:
        return math.nan, math.nan

    def _mode(self) -> Values:
        return self.loc


class HalfCauchy(Continuous):
    """The absolute value of ``Cauchy(0, scale)``."""

    _arguments: ClassVar = {"scale": Argument("scale", POSITIVE)}
    scale: Values
    support = (0.0, math.inf)

    def __init__(self, scale: Values, *, size: Size = None) -> None:
        super().__init__(scale, size=size)

    def _log_prob(self, x: Array) -> Array:
        return _log_cauchy(x, self.scale) + special.LOG_2

    def _log_tails(self, x: Array) -> tuple[Array, Array]:
        below, above = jnp.arctan2(x, self.scale), jnp.arctan2(self.scale, x)
        return jnp.log(below * (2 / math.pi)), jnp.log(above * (2 / math.pi))

    def _quantile(self, logit: Array) -> Array:
        below, above = (jnp.sin(math.pi / 2 * jax.nn.sigmoid(t)) for t in (logit, -logit))
        return self.scale * below / above

    def _landmarks(self) -> tuple[Values, ...]:
        return tuple(self.scale * z for z in (0.26, 1.0, 3.9))

    def _spread(self, x: Values) -> Values:
        return 3 * (self.scale + x)

    def _moments(self) -> tuple[Values, Values]:
        return math.inf, math.inf

    def _mode(self) -> Values:
        return 0.0
