"""The normal distribution and its relatives."""

import math
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from . import _special as special
from ._arguments import POSITIVE, Argument, Shape, Size, Values, checked, namespace
from ._base import Continuous, Distribution
from ._truncated import Truncated


def _log_normal(offset: Array, sd: Array) -> Array:
    z = offset * (1 / sd)
    return -0.5 * z * z - (jnp.log(sd) + special.LOG_SQRT_2PI)


class Normal(Continuous):
    """The normal distribution with the given mean and standard deviation."""

    _arguments: ClassVar = {"loc": Argument("mean"), "scale": Argument("sd", POSITIVE)}
    loc: Values
    scale: Values

    def __init__(self, mean: Values, sd: Values, *, size: Size = None) -> None:
        super().__init__(mean, sd, size=size)

    def _log_prob(self, x: Array) -> Array:
        return _log_normal(x - self.loc, self.scale)

    def draw(self, rng: np.random.Generator, shape: Shape) -> np.ndarray:
        return rng.normal(self.loc, self.scale, shape)

    def _log_tails(self, x: Array) -> tuple[Array, Array]:
        return special.normal_log_tails((x - self.loc) / self.scale)

    def _quantile(self, logit: Array) -> Array:
        return self._from_normal(special.normal_quantile(logit))

    def _from_normal(self, z: Values) -> Values:
        return self.loc + self.scale * z

    def _landmarks(self) -> tuple[Values, ...]:
        return self.loc - self.scale, self.loc, self.loc + self.scale

    def _spread(self, x: Values) -> Values:
        return self.scale / (1 + abs(x - self.loc) / self.scale)

    def _moments(self) -> tuple[Values, Values]:
        return self.loc, self.scale

    def _mode(self) -> Values:
        return self.loc


class TruncatedNormal(Truncated):
    """``Normal(loc, scale)`` restricted to ``low ≤ x ≤ high``. Either bound may be infinite."""

    base: Normal

    def __init__(
        self, loc: Values, scale: Values, low: Values, high: Values, *, size: Size = None
    ) -> None:
        loc = checked("TruncatedNormal", Argument("loc"), loc)
        scale = checked("TruncatedNormal", Argument("scale", POSITIVE), scale)
        super().__init__(Normal(loc, scale), low, high, size=size)

    def __repr__(self) -> str:
        return Distribution.__repr__(self)

    def _shown(self) -> dict[str, Any]:
        low, high = self.support
        return {"loc": self.base.loc, "scale": self.base.scale, "low": low, "high": high}


class HalfNormal(Continuous):
    """The absolute value of ``Normal(0, sd)``. Its own standard deviation is about 0.6 `sd`."""

    _arguments: ClassVar = {"scale": Argument("sd", POSITIVE)}
    scale: Values
    support = (0.0, math.inf)

    def __init__(self, sd: Values, *, size: Size = None) -> None:
        super().__init__(sd, size=size)

    def _log_prob(self, x: Array) -> Array:
        return _log_normal(x, self.scale) + special.LOG_2

    def _log_tails(self, x: Array) -> tuple[Array, Array]:
        z = x / self.scale
        log_cdf, log_sf = jnp.log(lax.erf(z / math.sqrt(2))), special.normal_log_sf(z)
        return special.both_tails(jnp.where(z < 1, log_cdf, log_sf + special.LOG_2), z < 1)

    def _quantile(self, logit: Array) -> Array:
        lower = math.sqrt(2) * lax.erf_inv(jax.nn.sigmoid(jnp.where(logit < 0, logit, 0.0)))
        upper = special.normal_isf(jax.nn.log_sigmoid(-logit) - special.LOG_2)
        return self.scale * jnp.where(logit < 0, lower, upper)

    def _sample(self, key: Array, shape: Shape) -> Array:
        return self.scale * abs(jax.random.normal(key, shape))

    def _landmarks(self) -> tuple[Values, ...]:
        return tuple(self.scale * z for z in (0.2, 0.67, 1.41))

    def _spread(self, x: Values) -> Values:
        return self.scale / (1 + x / self.scale)

    def _moments(self) -> tuple[Values, Values]:
        return self.scale * math.sqrt(2 / math.pi), self.scale * math.sqrt(1 - 2 / math.pi)

    def _mode(self) -> Values:
        return 0.0


class LogNormal(Continuous):
    """A positive variable whose natural logarithm is ``Normal(log_mean, log_sd)``."""

    _arguments: ClassVar = {
        "log_mean": Argument("log_mean"),
        "log_sd": Argument("log_sd", POSITIVE),
    }
    log_mean: Values
    log_sd: Values
    support = (0.0, math.inf)

    def __init__(self, log_mean: Values, log_sd: Values, *, size: Size = None) -> None:
        super().__init__(log_mean, log_sd, size=size)

    def _outside(self, x: Array) -> Array:
        return (x <= 0) | (x == jnp.inf)

    def _log_prob(self, x: Array) -> Array:
        log_x = jnp.log(x)
        return _log_normal(log_x - self.log_mean, self.log_sd) - log_x

    def _log_tails(self, x: Array) -> tuple[Array, Array]:
        return special.normal_log_tails((jnp.log(x) - self.log_mean) / self.log_sd)

    def _quantile(self, logit: Array) -> Array:
        return self._from_normal(special.normal_quantile(logit))

    def _from_normal(self, z: Values) -> Values:
        return namespace(self, z).exp(self.log_mean + self.log_sd * z)

    def _landmarks(self) -> tuple[Values, ...]:
        return tuple(map(self._from_normal, (-1, 0, 1)))

    def _spread(self, x: Values) -> Values:
        z = (namespace(x).log(x) - self.log_mean) / self.log_sd
        return x * self.log_sd / (1 + abs(z))

    def _moments(self) -> tuple[Values, Values]:
        xp, mean = namespace(self), self._from_normal(self.log_sd / 2)
        return mean, mean * xp.sqrt(xp.expm1(self.log_sd**2))

    def _mode(self) -> Values:
        return self._from_normal(-self.log_sd)
