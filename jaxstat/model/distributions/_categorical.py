"""A choice among listed values."""

from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from . import _special as special
from ._arguments import (
    Argument,
    Rule,
    Shape,
    Size,
    Values,
    checked,
    is_traced,
    namespace,
    precision,
    require,
    show,
)
from ._base import Univariate

_TOLERANCE = 1e-6  # On the sum of the probabilities.


class Categorical(Univariate):
    """One of `values`, by default 0, 1, 2, ..., with probabilities `probs`.

    As a prior it makes a discrete parameter, which is an integer if all the values are whole.

    Parameters
    ----------
    probs : array_like
        Probabilities that sum to 1 along the last axis. Other axes make an array of choices.
    values : array_like, optional
        Distinct numbers, one for each probability.
    """

    discrete = True
    _arguments: ClassVar = {"probs": Argument("probs", Rule("0 or more", lambda x: x >= 0), 1)}
    _static: ClassVar = ("_values",)
    probs: Values

    def __init__(self, probs: Values, values: Values = None, *, size: Size = None) -> None:
        super().__init__(probs, size=size)
        if not is_traced(self.probs):
            total = self.probs.sum(-1)
            remedy = "They must sum to 1: divide them by their sum."
            require(_is_one(total), "Categorical", remedy, **{"the sum of probs": total})
        self._values = _checked_values(values, self.probs.shape[-1]).tobytes()

    @property
    def values(self) -> np.ndarray:
        """The values on offer, in the order of `probs`."""
        return np.frombuffer(self._values)

    @property
    def support(self) -> tuple[Values, Values]:
        return float(self.values.min()), float(self.values.max())

    def from_normal(self, z: Values) -> Array:
        """Map standard normal values to this distribution: ``icdf(Φ(z))``, exact in both tails."""
        return self._guarded_from_normal(self._input(z, "z"))

    def draw(self, rng: np.random.Generator, shape: Shape) -> np.ndarray:
        draws = super().draw(rng, shape)
        return draws.astype(int) if are_whole(self.values) and np.isfinite(draws).all() else draws

    def _shown(self) -> dict[str, Values]:
        usual = (self.values == np.arange(self.values.size)).all()
        return super()._shown() | ({} if usual else {"values": self.values})

    def _conditions(self) -> list[Values]:
        return [*super()._conditions(), _is_one(self.probs.sum(-1))]

    def _ascending(self) -> tuple[Array, Array]:
        """Return the values in rising order, and their probabilities."""
        order = np.argsort(self.values)
        probs = self.probs if (np.diff(order) > 0).all() else self.probs[..., order]
        return jnp.asarray(self.values[order]), jnp.asarray(probs)

    def _log_sums(self) -> tuple[Array, Array]:
        """Return ln cdf and ln sf at each value, in rising order."""
        probs = self._ascending()[1]
        later = jnp.concatenate([probs[..., 1:], jnp.zeros_like(probs[..., :1])], axis=-1)
        return _log(jnp.cumsum(probs, -1)), _log(jax.lax.cumsum(later, later.ndim - 1, True))

    def _outside(self, x: Array) -> None:
        return None

    def _placeholder(self) -> Values:
        return self.values[0]

    def _log_prob(self, x: Array) -> Array:
        values, probs = self._ascending()
        rank = rank_of(np.sort(self.values), x)
        term = jnp.where(values[rank] == x, _log(_at(probs, rank)), -jnp.inf)
        return jnp.where(jnp.isnan(x), jnp.nan, term)

    def _log_tails(self, x: Array) -> tuple[Array, Array]:
        rank = rank_of(np.sort(self.values), x)
        log_cdf, log_sf = (jnp.where(jnp.isnan(x), x, _at(s, rank)) for s in self._log_sums())
        return log_cdf, log_sf

    def _quantile(self, logit: Array) -> Array:
        """Count the steps below, with enough slack for rounding that ``icdf(cdf(k))`` is k."""
        log_cdf, log_sf = jax.lax.stop_gradient(self._log_sums())
        target = logit - precision().eps ** 0.75 * (1 + abs(logit))
        steps = (log_cdf - log_sf)[..., :-1]
        if steps.ndim == 1 and steps.size > 64:
            return self._ascending()[0][jnp.searchsorted(steps, target, method="scan_unrolled")]
        return self._ascending()[0][(steps < target[..., None]).sum(-1)]

    @jax.jit
    def _guarded_from_normal(self, z: Array) -> Array:
        log_cdf, log_sf = special.normal_log_tails(z)
        return self._finish(jnp.where(jnp.isnan(z), jnp.nan, self._quantile(log_cdf - log_sf)))

    def _sample(self, key: Array, shape: Shape) -> Array:
        return self._quantile(jax.random.logistic(key, shape))

    def _landmarks(self) -> tuple[Values, ...]:
        order = np.argsort(self.values)
        values, sums = (
            namespace(self).asarray(self.values[order]),
            self.probs[..., order].cumsum(-1),
        )
        return tuple(values[(sums < share).sum(-1)] for share in (0.16, 0.5, 0.84))

    def _moments(self) -> tuple[Values, Values]:
        mean = self.probs @ self.values
        return mean, (self.probs * (self.values - mean[..., None]) ** 2).sum(-1) ** 0.5

    def _mode(self) -> Values:
        return namespace(self).asarray(self.values)[self.probs.argmax(-1)]


def are_whole(values: np.ndarray) -> bool:
    """Return whether JAX's integers can hold these numbers."""
    largest = np.iinfo(jax.dtypes.canonicalize_dtype(int)).max
    return bool(((values == values.round()) & (abs(values) < largest)).all())


def rank_of(ascending: np.ndarray, x: Array) -> Array:
    """Return the position of the last of some rising values that is not above `x`, or else 0."""
    if ascending[0] % 1 == 0 and (np.diff(ascending) == 1).all():
        rank = jnp.nan_to_num(jnp.floor(x) - ascending[0])
    else:
        rank = jnp.searchsorted(ascending, x, side="right", method="scan_unrolled") - 1
    return jnp.clip(rank, 0, ascending.size - 1).astype(int)


def _checked_values(values: Values, count: int) -> np.ndarray:
    if values is None:
        return np.arange(count, dtype=float)
    if is_traced(values):
        raise TypeError(
            "Categorical: values depends on a parameter or the data. Pass plain numbers, or leave "
            "values out and use the choice as an index."
        )
    values = checked("Categorical", Argument("values", ndim=1), values)
    if values.shape != (count,):
        raise ValueError(
            f"Categorical: values has shape {values.shape}, but there are {count} probabilities. "
            "Pass one value for each."
        )
    if np.unique(values).size < count:
        raise ValueError(
            f"Categorical: values is {show(values)}, with a repeat. List each value once, "
            "with the sum of its probabilities."
        )
    return values


def _is_one(total: Values) -> Values:
    return abs(total - 1) <= max(_TOLERANCE, 100 * precision().eps)


def _log(probability: Array) -> Array:
    """Return the logarithm, with no NaN in its gradient at 0."""
    empty = probability == 0
    return jnp.where(empty, -jnp.inf, jnp.log(jnp.where(empty, 1, probability)))


def _at(table: Array, rank: Array) -> Array:
    """Pick along the last axis, broadcasting the others against `rank`."""
    rows = np.arange(table[..., 0].size).reshape(table.shape[:-1])
    return table.reshape(-1)[rows * table.shape[-1] + rank]
