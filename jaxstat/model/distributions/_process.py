"""Unbinned events."""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxstat.model import tracing

from ._arguments import Values, as_real, is_traced, namespace, require_order
from ._chunks import sum_in_chunks

# By dimension: the nodes of a Gauss-Legendre panel, and the panels of an axis at each refinement.
_RULES = {
    1: (16, (16, 64, 256, 1024, 4096)),
    2: (16, (4, 8, 16, 32, 64)),
    3: (12, (2, 3, 4, 6, 8)),
    4: (6, (1, 2, 3, 4, 5)),
}


@jax.tree_util.register_pytree_node_class
class Events:
    """Events with weights. One of weight 0 is padding, and its value is never used.

    Parameters
    ----------
    values : array_like
        Shaped (n,), or (n, d) in d dimensions.
    weights : array_like
        Shaped (n,). Unless all are 0 or 1, fits give sandwich errors.
    """

    def __init__(self, values: Values, weights: Values) -> None:
        flags = getattr(weights, "dtype", None) == np.dtype(bool)
        self.values = as_real(values, "Events: values")
        self.weights = (
            weights if flags and is_traced(weights) else as_real(weights, "Events: weights")
        )
        if (
            self.weights.shape not in (self.values.shape, self.values.shape[:-1])
            or not self.weights.ndim
        ):
            raise ValueError(
                f"Events: values has shape {self.values.shape} and weights {self.weights.shape}. "
                "Give one weight for each event."
            )
        self.weighted = not flags and (
            is_traced(weights) or not np.isin(self.weights, (0, 1)).all()
        )

    @classmethod
    def unweighted(cls, values: Values, weights: Values) -> "Events":
        """Events whose weights count them, as in toys and Asimov data, and so need no sandwich."""
        return cls.tree_unflatten(False, (values, weights))

    def __getitem__(self, index: Any) -> "Events":
        return self.tree_unflatten(self.weighted, (self.values[index], self.weights[index]))

    def __len__(self) -> int:
        return len(self.values)

    def __repr__(self) -> str:
        return f"Events(values {np.shape(self.values)}, weights {np.shape(self.weights)})"

    def tree_flatten(self) -> tuple[tuple[Any, Any], bool]:
        return (self.values, self.weights), self.weighted

    @classmethod
    def tree_unflatten(cls, weighted: bool, leaves: Any) -> "Events":
        self = object.__new__(cls)
        (self.values, self.weights), self.weighted = leaves, weighted
        return self


class PoissonProcess:
    """Events scattered over a window, with ``ln L = Σ w ln intensity(x) − total``.

    Parameters
    ----------
    intensity : callable
        The expected events per unit of x, as a JAX function of one event or of an array of them.
    low, high : array_like
        The window: numbers, or one for each dimension.
    total : float, optional
        The integral of the intensity over the window. Without it, that is done by quadrature,
        which is checked at every answer.
    """

    def __init__(
        self,
        intensity: Callable[[Array], Array],
        low: Values,
        high: Values,
        *,
        total: Values = None,
    ) -> None:
        if not callable(intensity):
            raise TypeError(f"PoissonProcess: intensity is {intensity!r}. Pass a function of x.")
        low, high = as_real(low, "PoissonProcess: low"), as_real(high, "PoissonProcess: high")
        require_order("PoissonProcess", low, high)
        self.low, self.high = namespace(low, high).broadcast_arrays(low, high)
        self.intensity, self.given_total = intensity, total
        if self.low.ndim > 1 or np.shape(total) != ():
            raise ValueError("PoissonProcess: low and high must be flat, and total one number.")
        endless = not is_traced(low, high) and not np.isfinite(high - low).all()
        if total is None and (endless or self.low.size not in _RULES):
            raise ValueError(
                "PoissonProcess: quadrature needs a finite window of at most "
                f"{max(_RULES)} dimensions. Pass total=, the integral of the intensity."
            )

    @property
    def total(self) -> Array:
        """The expected number of events."""
        if self.given_total is not None:
            return jnp.asarray(self.given_total, float)
        trace = tracing.current()
        trace.notes.integrates = True
        nodes, weights = quadrature(self.low, self.high, trace.mode.refinement)
        return (weights * self.rates(nodes)).sum()

    def rates(self, x: Values) -> Array:
        """The intensity at each of some events."""
        one = jax.ShapeDtypeStruct(self.low.shape, float)
        try:
            takes_one = math.prod(jax.eval_shape(self.intensity, one).shape) == 1
        except (IndexError, TypeError, ValueError):
            takes_one = False
        rates = (jax.vmap(self.intensity) if takes_one else self.intensity)(jnp.asarray(x))
        if np.size(rates) != len(x):
            raise ValueError(
                f"PoissonProcess: intensity gives shape {np.shape(rates)} for events of shape "
                f"{x.shape}. Return one number for each event."
            )
        return jnp.reshape(rates, -1).astype(float)

    def log_prob(self, events: Values) -> Array:
        """Return the log-likelihood of an array of events, or of `Events`, as one number."""
        trace = tracing.current()
        given, weights = (
            (events.values, events.weights) if isinstance(events, Events) else (events, None)
        )
        values = as_real(given, "PoissonProcess: the events")
        values = values.reshape(-1, *self.low.shape) if not values.size else values
        if values.shape[1:] != self.low.shape or not values.ndim:
            raise ValueError(
                f"PoissonProcess: the events have shape {values.shape}, but the window needs "
                f"{('n', *self.low.shape)}. Give low and high an entry for each dimension."
            )
        if not is_traced(self.low, self.high):
            if not is_traced(values, weights):
                require_inside(values, weights, self.low, self.high, "events")
            elif id(given) in trace.positions:
                positions = trace.positions[id(given)], trace.positions.get(id(weights))
                trace.notes.windows.append(tracing.Window(*positions, self.low, self.high))
        if not len(values):
            return -self.total

        if (mask := trace.masks.get(id(given))) is not None:
            weights = ~mask.reshape(len(values), -1).any(axis=1)
        real = jnp.ones(len(values), bool) if weights is None else weights != 0
        if weights is not None:  # Padding stands in for a real event, or else for a point inside.
            inside = jnp.where(
                real.any(), values[jnp.argmax(real)], jnp.clip(1.0, self.low, self.high)
            )
            values = jnp.where(real.reshape(-1, *[1] * self.low.ndim), values, inside)
        stray = jnp.where(((values < self.low) | (values > self.high)).any(), jnp.nan, 0)

        if self.given_total is None and trace.mode.refinement == tracing.FINEST:
            # A line that falls between all nodes shows only in the events that lie on it.
            seen = self.rates(quadrature(self.low, self.high, tracing.FINEST)[0]).max()
            stray += jnp.where(self.rates(values).max() > 4 * seen, jnp.nan, 0)

        weighted = getattr(events, "weighted", False)
        trace.notes.weighted |= weighted
        weights = None if weights is None else jnp.asarray(weights, float)
        if weighted and trace.mode.sandwich:
            terms = self._terms(values, weights)
            return -0.5 * jnp.square(terms - jax.lax.stop_gradient(terms)).sum()
        return sum_in_chunks(self._terms, values, weights) - self.total + stray

    def _terms(self, values: Array, weights: Array | None) -> Array:
        """Each event's part of the sum. An intensity that is not positive excludes the point."""
        rates = self.rates(values)
        logs = jnp.log(jnp.where(rates <= 0, 1, rates))
        if weights is None:
            return jnp.where(rates <= 0, -jnp.inf, logs)
        return jnp.where(weights == 0, 0, jnp.where(rates <= 0, -jnp.inf, weights * logs))


def require_inside(values: Any, weights: Any, low: Any, high: Any, where: str) -> None:
    """Refuse an event outside the window, unless it is padding."""
    outside = (values < low) | (values > high)
    outside = outside.any(axis=-1) if np.ndim(low) else outside
    if (outside := outside if weights is None else outside & (weights != 0)).any():
        index = tuple(np.argwhere(outside)[0].tolist())
        raise ValueError(
            f"{where}{list(index)} is {values[index]}, outside the window from {low} to {high}. "
            "Select the events inside it, or widen it."
        )


def axis_edges(low: Any, high: Any, cells: int) -> Any:
    """Even cells; or, over a range of the kind that power laws have, even in the logarithm."""
    xp, steps = namespace(low, high), np.linspace(0, 1, cells + 1)
    wide = (low > 0) & (high > 20 * low)
    base = xp.where(wide, low, 1.0)
    edges = xp.where(
        wide, base * xp.where(wide, high / base, 1.0) ** steps, low + (high - low) * steps
    )
    return xp.clip(edges, low, high)


def quadrature(low: Any, high: Any, refinement: int) -> tuple[Any, Any]:
    """Nodes and weights over a window."""
    xp, (order, panels) = namespace(low, high), _RULES[low.size]
    points, masses = np.polynomial.legendre.leggauss(order)
    axes, weights = [], []
    for start, end in zip(low.ravel(), high.ravel(), strict=True):
        edges = axis_edges(start, end, panels[refinement])[:, None]
        half = (edges[1:] - edges[:-1]) / 2
        axes.append((edges[:-1] + half * (points + 1)).ravel())
        weights.append((half * masses).ravel())
    nodes = xp.stack(xp.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, *low.shape)
    return nodes, functools.reduce(xp.outer, weights).ravel()
