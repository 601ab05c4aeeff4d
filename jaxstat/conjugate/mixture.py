"""The distribution of an observation under each of a list of hypotheses, and their average."""

from collections.abc import Callable
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxstat.model.distributions import Categorical, Distribution, Univariate
from jaxstat.model.distributions._arguments import Argument, Shape, Values, namespace, show
from jaxstat.model.distributions._categorical import are_whole
from jaxstat.model.distributions._compound import bisect

_FEW = 500  # Up to this many hypotheses, calling for each is quicker than tracing.


def stacked(likelihood: Callable[[Any], Any], values: np.ndarray) -> Any:
    """One distribution whose arguments have a leading axis over `values`, as `vmap` takes it."""
    if not callable(likelihood):
        raise TypeError(
            f"discrete: the likelihood is {likelihood!r}. Pass a function from a value to a "
            "distribution, such as lambda p: js.Binomial(1, p)."
        )
    values = values.astype(int) if are_whole(values) else values
    if not isinstance(first := likelihood(values[0]), Distribution):
        raise TypeError(
            f"discrete: the likelihood gives {first!r}. Return a distribution, such as "
            "js.Binomial(1, p); or pass an array of likelihoods in place of the function."
        )
    if len(values) > _FEW:
        try:
            return jax.tree.map(np.asarray, jax.vmap(likelihood)(jnp.asarray(values)))
        except TypeError:  # It is not a JAX function.
            pass
    parts = [first, *map(likelihood, values[1:])]
    try:
        return jax.tree.map(lambda *each: np.stack(np.broadcast_arrays(*each)), *parts)
    except ValueError:
        raise ValueError(
            "discrete: the likelihood must give one family and shape of distribution for every "
            "value. Otherwise pass an array of likelihoods in place of the function."
        ) from None


def first_part(parts: Any) -> Any:
    return jax.tree.map(lambda leaf: leaf[0], parts)


class Mixture(Univariate):
    """A draw from one of `parts`, which are `stacked`, chosen with probabilities `probs`."""

    _arguments: ClassVar = {"probs": Argument("probs", ndim=1)}
    _derived = ("parts",)
    probs: Values

    def __init__(self, probs: Values, parts: Any) -> None:
        one = first_part(parts)
        if not isinstance(one, Univariate) or one.shape:
            raise ValueError(
                f"A prediction is of one number, but the likelihood gives {one!r}. Use "
                "predictive_for(likelihood=...), with a function that describes one observation."
            )
        super().__init__(probs)
        self.parts = parts

    @property
    def discrete(self) -> bool:  # type: ignore[override]
        return bool(self.parts.discrete)

    @property
    def support(self) -> tuple[Values, Values]:
        xp, (low, high) = namespace(self), self.parts.support
        return xp.min(low), xp.max(high)

    def __repr__(self) -> str:
        return f"{self.parts!r}, mixed with probabilities {show(self.probs)}"

    def _each(self, method: Callable[[Any], Any]) -> Any:
        return jax.vmap(method)(self.parts)

    def _log_average(self, logs: Array) -> Array:
        weights = self.probs.reshape(-1, *(1,) * (logs.ndim - 1))
        return jax.nn.logsumexp(jnp.where(weights > 0, logs + jnp.log(weights), -jnp.inf), axis=0)

    def _outside(self, x: Array) -> None:
        return None

    def _log_prob(self, x: Array) -> Array:
        return self._log_average(self._each(lambda part: part._guarded_log_prob(x)))

    def _guarded_log_tails(self, x: Array) -> tuple[Array, Array]:  # type: ignore[override]
        log_cdf, log_sf = self._each(lambda part: part._guarded_log_tails(x))
        return self._log_average(log_cdf), self._log_average(log_sf)

    def _quantile(self, logit: Array) -> Array:
        each = self._each(lambda part: part._quantile(logit))
        low, whole = each.min(0), self.discrete and not isinstance(self.parts, Categorical)
        return bisect(self, logit, low - self.discrete, each.max(0), whole)

    def _sample(self, key: Array, shape: Shape) -> Array:
        first, second = jax.random.split(key)
        chosen = jax.random.choice(first, len(self.probs), shape, p=self.probs)
        return jax.tree.map(lambda leaf: leaf[chosen], self.parts)._sample(second, shape)

    def _moments(self) -> tuple[Values, Values]:
        xp = namespace(self)
        means, sds = (xp.where(self.probs > 0, x, 0) for x in (self.parts.mean, self.parts.sd))
        mean = self.probs @ means
        return mean, (self.probs @ (sds**2 + (means - mean) ** 2)) ** 0.5

    @jax.jit
    def _mode(self) -> Values:
        """Zoom in on the best of the parts' modes, and of a grid between them."""
        if isinstance(self.parts, Categorical):
            return jnp.asarray(self.parts.values)[(self.probs @ self.parts.probs).argmax()]

        def best(x: Array) -> Array:
            x = jnp.round(x) if self.discrete else x
            return x[self._log_prob(x).argmax()]

        modes, grid = jnp.asarray(self.parts.mode), jnp.arange(-64, 65) / 64
        start = best(modes[jnp.argsort(-self.probs)[:256]])
        return jax.lax.fori_loop(
            0, 20, lambda n, x: best(x + grid * jnp.ptp(modes) / 8.0**n), start
        )
