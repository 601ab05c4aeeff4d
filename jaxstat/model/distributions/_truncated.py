"""Restriction of any continuous scalar distribution to a window."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ._arguments import (
    Shape,
    Size,
    Values,
    as_real,
    common_shape,
    is_traced,
    namespace,
    precision,
    require,
    require_order,
    show,
)
from ._base import Continuous

# Tanh-sinh nodes over probability, as logits, and their weights.
_GRID = np.arange(-192, 193) / 32
_LOGITS = np.pi * np.sinh(_GRID)
_WEIGHTS = np.pi / 128 * np.cosh(_GRID) / np.cosh(_LOGITS / 2) ** 2


def overlap(base: Continuous, low: Values, high: Values) -> tuple[Values, Values]:
    """Intersect a window with a support. A constant end that is not cut stays a Python float."""
    owner = f"Truncating {type(base).__name__}"
    low, high = as_real(low, f"{owner}: low"), as_real(high, f"{owner}: high")
    common_shape(owner, low=low.shape, high=high.shape, distribution=base.shape)
    require_order(owner, low, high)

    def inner(cut: Values, end: Values, sign: int) -> Values:
        if isinstance(end, float) and not is_traced(cut) and np.all(sign * cut <= sign * end):
            return end
        return namespace(cut, end).where(sign * cut <= sign * end, end, cut)

    first, last = base.support
    start, stop = inner(low, first, 1), inner(high, last, -1)
    if not is_traced(start, stop):
        remedy = f"Pass a window that overlaps the support, {show(first)} to {show(last)}."
        require(start < stop, owner, remedy, low=low, high=high)
    return start, stop


class _Point(NamedTuple):
    """A point with the log tail probabilities of the base distribution there."""

    x: Values
    log_cdf: Values
    log_sf: Values


class Truncated(Continuous):
    """The distribution `base`, restricted to ``low ≤ x ≤ high``. Made by `Continuous.truncate`."""

    _derived = ("base", "_low", "_high")
    _low: Values  # None stands for a constant end of the base, and keeps it out of the leaves.
    _high: Values

    def __init__(self, base: Continuous, low: Values, high: Values, *, size: Size = None) -> None:
        ends = overlap(base, low, high)
        self.base: Continuous = base.base if isinstance(base, Truncated) else base
        self._low, self._high = (None if isinstance(end, float) else end for end in ends)
        self._set_size(base.size if size is None else size)

    @property
    def support(self) -> tuple[Values, Values]:
        low, high = self.base.support
        return low if self._low is None else self._low, high if self._high is None else self._high

    def __repr__(self) -> str:
        return f"{self.base!r}.truncate({', '.join(map(show, self.support))})"

    def _batch_shapes(self) -> dict[str, Shape]:
        ends = {"low": np.shape(self._low), "high": np.shape(self._high)}
        return self.base._batch_shapes() | ends | super()._batch_shapes()

    def _conditions(self) -> list[Values]:
        return [*self.base._conditions(), jnp.less(*self.support)]

    def _point(self, x: Values) -> _Point:
        return _Point(x, *self.base._guarded_log_tails(x))

    def _ends(self) -> tuple[_Point, _Point]:
        low, high = self.support
        return (
            _Point(low, -math.inf, 0.0) if self._low is None else self._point(low),
            _Point(high, 0.0, -math.inf) if self._high is None else self._point(high),
        )

    def _log_mass(self, start: _Point, stop: _Point) -> Array:
        """Return the log of the base's probability between two points."""
        log_tail, share = _share_of_tail(start, stop)
        narrow, width, first, second = self._probe(start, stop, share < 1e-3)
        by_quadrature = jnp.logaddexp(first, second) + jnp.log(width / 2)
        return jnp.where(narrow, by_quadrature, log_tail + jnp.log(jnp.where(narrow, 1.0, share)))

    def _probe(self, start: _Point, stop: _Point, small: Array) -> tuple[Array, ...]:
        """Find windows so narrow that a difference of tails would lose digits.

        Returns a mask of them, their widths, and the log density at their two Gauss nodes.
        """
        origin = jnp.where(small, start.x, self.base._landmarks()[1])
        width = jnp.where(small, stop.x - start.x, 0.0)
        first, second = (
            self.base._guarded_log_prob(origin + width * (0.5 + side / math.sqrt(12)))
            for side in (-1, 1)
        )
        narrow = small & (abs(second - first) < 0.01)
        return narrow, *(jnp.where(narrow, value, 1.0) for value in (width, first, second))

    def _log_prob(self, x: Array) -> Array:
        start, stop = self._ends()
        if self._high is None and self.support[1] == math.inf:
            log_mass = start.log_sf
        elif self._low is None:
            log_mass = stop.log_cdf
        else:
            log_mass = self._log_mass(start, stop)
        return self.base._guarded_log_prob(x) - log_mass

    def _log_tails(self, x: Array) -> tuple[Array, Array]:
        (start, stop), point = self._ends(), self._point(x)
        logit = self._log_mass(start, point) - self._log_mass(point, stop)
        return jax.nn.log_sigmoid(logit), jax.nn.log_sigmoid(-logit)

    def _quantile(self, logit: Array) -> Array:
        start, stop = self._ends()
        log_p, log_q = jax.nn.log_sigmoid(logit), jax.nn.log_sigmoid(-logit)
        log_cdf = jnp.logaddexp(log_q + start.log_cdf, log_p + stop.log_cdf)
        log_sf = jnp.logaddexp(log_q + start.log_sf, log_p + stop.log_sf)
        x = self.base._quantile(log_cdf - log_sf)

        small = _share_of_tail(start, stop)[1] < 1e-5
        narrow, width, first, second = self._probe(start, stop, small)
        fraction = jnp.exp(log_p) * (1 + jnp.exp(log_q) * (second - first) * math.sqrt(3) / 2)
        x = jnp.where(narrow, start.x + width * fraction, x)
        return x + lax.stop_gradient(jnp.clip(x, start.x, stop.x) - x)

    def _landmarks(self) -> tuple[Values, ...]:
        xp, (low, high) = namespace(self), self.support
        anchor = xp.clip(self.base._landmarks()[1], low, high)
        reach = 1.6 * self.base._spread(anchor)
        start, stop = xp.maximum(low, anchor - reach), xp.minimum(high, anchor + reach)
        return tuple(start + p * (stop - start) for p in (0.16, 0.5, 0.84))

    @jax.jit
    def _moments(self) -> tuple[Values, Values]:
        column = (-1,) + (1,) * len(self.shape)
        used = abs(_LOGITS) < -0.9 * np.log(precision().tiny)
        logits, weights = _LOGITS[used].reshape(column), _WEIGHTS[used].reshape(column)
        x = self._quantile(jnp.broadcast_to(logits, (len(logits), *self.shape)))
        mean = (weights * x).sum(0)
        sd = jnp.sqrt(((np.sqrt(weights) * (x - mean)) ** 2).sum(0))

        # A tail that is left open keeps the base's infinite moments.
        below, above = (jnp.where(jnp.isinf(end), end, 0.0) for end in self.support)
        bounded = (below == 0) & (above == 0)
        has_mean, has_sd = (bounded | jnp.isfinite(moment) for moment in self.base._moments())
        return jnp.where(has_mean, mean, below + above), jnp.where(has_sd, sd, jnp.inf)

    def _mode(self) -> Values:
        return self.base._mode_within(*self.support)


def _share_of_tail(start: _Point, stop: _Point) -> tuple[Array, Array]:
    """Return the log of the smaller tail that holds a window, and the window's share of it."""
    lower = stop.log_cdf < start.log_sf
    log_tail = jnp.where(lower, stop.log_cdf, start.log_sf)
    return log_tail, -jnp.expm1(jnp.where(lower, start.log_cdf, stop.log_sf) - log_tail)
