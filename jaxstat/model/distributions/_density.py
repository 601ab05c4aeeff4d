"""A distribution given by the user's own density."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from . import _quadrature as quadrature
from ._arguments import Shape, Size, Values, as_real, is_traced, namespace, require_order
from ._base import Continuous
from ._incomplete import invert
from ._truncated import overlap

_CHUNK = 8192  # All tabulation goes through one compiled call of this length.


@dataclass(frozen=True)
class _Snapshot:
    """The user's function as it was when traced, with its table if it has a fixed one.

    The fingerprint tells apart two snapshots of a function whose globals changed in between.
    """

    function: Callable[[Array], Array]
    fingerprint: Any
    jaxpr: Any = field(compare=False, repr=False)
    constants: list[Any] = field(compare=False, repr=False)  # None in place of each tracer.
    table: quadrature.Table | None = field(default=None, compare=False, repr=False)


def _trace(function: Callable[[Array], Array]) -> tuple[_Snapshot, list[Array]]:
    """Trace a function afresh. Also returns the tracers that it closes over."""
    if not callable(function):
        raise TypeError(f"Density: log_density is {function!r}. Pass a function of x.")
    closed = jax.make_jaxpr(lambda x: jnp.asarray(function(x), dtype=float))(np.zeros(()))
    if shape := closed.out_avals[0].shape:
        raise ValueError(f"Density: log_density returns shape {shape}. Return one number per x.")
    constants = [None if is_traced(c) else np.array(c) for c in closed.consts]
    tracers = [c for c in closed.consts if is_traced(c)]
    return _Snapshot(function, object(), closed.jaxpr, constants), tracers


class Density(Continuous):
    """The distribution with density proportional to ``exp(log_density(x))``.

    Parameters
    ----------
    log_density : callable
        A JAX function of one scalar. It need not be normalised, and may return −inf.
    low, high : float
        Bounds, which may be infinite.
    size : int or tuple of int, optional
        The shape of an array of independent elements.

    Raises
    ------
    ValueError
        If the density is improper or NaN, or its integral does not settle. If the bounds or
        what the function closes over are traced, the quadrature cannot adapt or raise: it uses
        fixed panels, and all results are NaN where those are too coarse.
    """

    _derived = ("_low", "_high", "_tracers")
    _static = ("_snapshot",)
    _low: Values  # None stands for an infinite end, and keeps it out of the leaves.
    _high: Values

    def __init__(
        self, log_density: Callable[[Array], Array], low: Values, high: Values, *, size: Size = None
    ) -> None:
        low, high = as_real(low, "Density: low"), as_real(high, "Density: high")
        if low.ndim or high.ndim:
            raise ValueError(
                f"Density: low has shape {low.shape} and high has shape {high.shape}. "
                "Pass scalar bounds, and use size= or truncate() for an array."
            )
        require_order("Density", low, high)
        self._low, self._high = (x if is_traced(x) or np.isfinite(x) else None for x in (low, high))
        self._snapshot, self._tracers = _trace(log_density)
        self._set_size(size)
        if not is_traced(self):
            table = quadrature.tabulate(self._compile(), float(low), float(high))
            fingerprint = table.log_norm, table.edges.tobytes(), table.log_cdf.tobytes()
            self._snapshot = replace(self._snapshot, fingerprint=fingerprint, table=table)

    @property
    def support(self) -> tuple[Values, Values]:
        low, high = self._low, self._high
        return -math.inf if low is None else low, math.inf if high is None else high

    def truncate(self, low: Values = -math.inf, high: Values = math.inf) -> Continuous:
        """Return this distribution restricted to ``low ≤ x ≤ high`` and normalised again."""
        start, stop = overlap(self, low, high)
        if np.ndim(start) or np.ndim(stop) or is_traced(start, stop):
            return super().truncate(low, high)
        return Density(self._snapshot.function, start, stop, size=self.size)

    def _shown(self) -> dict[str, Any]:
        name = getattr(self._snapshot.function, "__name__", "<function>")
        return {"log_density": name, "low": self.support[0], "high": self.support[1]}

    def _batch_shapes(self) -> dict[str, Shape]:
        ends = {"low": np.shape(self._low), "high": np.shape(self._high)}
        return ends | super()._batch_shapes()

    def _conditions(self) -> list[Values]:
        return [jnp.less(*self.support)]

    def _evaluate(self, x: Values) -> Array:
        tracers = iter(self._tracers)
        constants = [next(tracers) if c is None else c for c in self._snapshot.constants]
        return jnp.vectorize(lambda x: jax.core.eval_jaxpr(self._snapshot.jaxpr, constants, x)[0])(
            x
        )

    def _compile(self) -> quadrature.LogDensity:
        """Return the function on NumPy arrays of any shape. It runs at once even under a trace."""
        compiled = jax.jit(self._evaluate).lower(np.zeros(_CHUNK)).compile()

        def evaluate(x: Values) -> Values:
            flat = np.ravel(x)
            chunks = np.pad(flat, (0, -flat.size % _CHUNK), "edge").reshape(-1, _CHUNK)
            values = np.concatenate([compiled(chunk) for chunk in chunks], dtype=float)
            return values[: flat.size].reshape(np.shape(x))

        return evaluate

    @property
    def _table(self) -> quadrature.Table:
        return self._snapshot.table or quadrature.tabulate_traced(self._evaluate, *self.support)

    def _outside(self, x: Array) -> Array:
        low, high = self.support
        return (x < low) | (x > high) | jnp.isinf(x)

    def _placeholder(self) -> Values:
        return lax.stop_gradient(self._landmarks()[1])

    def _log_prob(self, x: Array) -> Array:
        table = self._table
        value = jnp.where(jnp.isnan(x), jnp.nan, self._evaluate(x) - table.log_norm)
        # Beyond the table there is no probability to speak of, and the function may overflow.
        beyond = (x < table.edges[0]) | (x > table.edges[-1])
        return jnp.where(beyond & jnp.isnan(value), -jnp.inf, value)

    def _tails_in_panel(self, table: quadrature.Table, i: Array, x: Array) -> tuple[Array, Array]:
        def log_mass(start: Array, stop: Array) -> Array:
            values = self._evaluate(quadrature.nodes(start, stop))
            return quadrature.log_integral(values, stop - start) - table.log_norm

        return (
            jnp.logaddexp(table.log_cdf[i], log_mass(table.edges[i], x)),
            jnp.logaddexp(table.log_sf[i + 1], log_mass(x, table.edges[i + 1])),
        )

    def _log_tails(self, x: Array) -> tuple[Array, Array]:
        table = jax.tree.map(jnp.asarray, self._table)
        x = jnp.clip(x, table.edges[0], table.edges[-1])
        i = jnp.searchsorted(table.edges[1:-1], x)
        log_cdf, log_sf = self._tails_in_panel(table, i, x)
        # On an edge, a panel of no width would drop the slope. This term is zero, and restores it.
        edge = table.edges[i + 1]
        slope = jnp.exp(self._evaluate(edge) - table.log_norm - table.log_sf[i + 1])
        return log_cdf, log_sf + jnp.where((x == edge) & jnp.isfinite(slope), slope, 0) * (edge - x)

    def _quantile(self, logit: Array) -> Array:
        table = jax.tree.map(jnp.asarray, self._table)
        i = jnp.searchsorted((table.log_cdf - table.log_sf)[1:-1], logit)
        start, stop = lax.stop_gradient((table.edges[i], table.edges[i + 1]))
        return invert(
            lambda x: self._tails_in_panel(table, i, x), logit, (start + stop) / 2, (start, stop)
        )

    def _landmarks(self) -> tuple[Values, ...]:
        xp, table = namespace(self._table), self._table
        return tuple(xp.interp(np.array([0.16, 0.5, 0.84]), xp.exp(table.log_cdf), table.edges))

    @jax.jit
    def _moments(self) -> tuple[Values, Values]:
        return quadrature.moments(self._evaluate, self._table)

    def _mode(self) -> Values:
        return self._mode_within(*self.support)

    @jax.jit
    def _mode_within(self, low: Values, high: Values) -> Values:
        """Take the best node, then bisect on the sign of the slope between its neighbours."""
        edges = jnp.asarray(self._table.edges)
        grid = jnp.append(quadrature.nodes(edges[:-1], edges[1:])[:, :-1], edges[-1])

        def step(_: int, bracket: tuple[Array, Array]) -> tuple[Array, Array]:
            middle = (bracket[0] + bracket[1]) / 2
            rising = jax.grad(self._evaluate)(middle) > 0
            return jnp.where(rising, middle, bracket[0]), jnp.where(rising, bracket[1], middle)

        def search(low: Array, high: Array) -> Array:
            x = jnp.clip(grid, low, high)
            best = x[jnp.argmax(self._evaluate(x))]
            before = jnp.max(x, where=x < best, initial=x[0])
            after = jnp.min(x, where=x > best, initial=x[-1])
            refined = lax.fori_loop(0, 60, step, (before, after))[0]
            return jnp.where(self._evaluate(refined) >= self._evaluate(best), refined, best)

        return jnp.vectorize(search)(low, high)
