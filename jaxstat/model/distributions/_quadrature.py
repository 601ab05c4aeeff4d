"""Checked quadrature of a log density, in panels.

Panels start on ladders of powers of two about 0 and each finite end, so that no unit is
preferred, and on an even grid. Everything is summed in logarithms, so that a peak shows in its
wings even where they would underflow.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ._arguments import Values, namespace, precision

LogDensity = Callable[[Values], Values]

_ACCEPTED_ERROR = 1e-6
_MOST_PANELS = 200_000
_DEPTH = 800  # A panel this many e-folds lighter than the whole can reach no result.
_STEEP = 8  # The most e-folds that the rule spans with full accuracy.


def _clenshaw_curtis(n: int) -> tuple[np.ndarray, np.ndarray]:
    angle, order = np.linspace(0, np.pi, n + 1), np.arange(n + 1)
    moments = np.zeros(n + 1)
    moments[::2] = 1 / (1 - order[::2] ** 2)
    return (1 - np.cos(angle)) / 2, np.linalg.solve(np.cos(order[:, None] * angle), moments)


# The nodes include both edges, so no step can hide between panels. Every other one gives a check.
_NODES, _WEIGHTS = _clenshaw_curtis(16)
_ERROR_WEIGHTS = _WEIGHTS.copy()
_ERROR_WEIGHTS[::2] -= _clenshaw_curtis(8)[1]


class Table(NamedTuple):
    """Panel edges, the log of the probability below and above each, and the log normalisation."""

    edges: Values
    log_cdf: Values
    log_sf: Values
    log_norm: Values


def nodes(start: Values, stop: Values) -> Values:
    start, stop = start[..., None], stop[..., None]
    x = start + (stop - start) * _NODES
    return namespace(x).where(_NODES == 1, stop, x)


def log_integral(values: Values, width: Values, weights: np.ndarray = _WEIGHTS) -> Values:
    """Integrate over panels, given the log density at their nodes."""
    xp = namespace(values, width)
    top = values.max(-1)
    top = xp.where(xp.isfinite(top), top, 0)
    mass = abs((xp.exp(values - top[..., None]) * weights).sum(-1)) * width
    return xp.where(mass == 0, -np.inf, top + xp.log(xp.where(mass == 0, 1, mass)))


def moments(log_density: LogDensity, table: Table) -> tuple[Values, Values]:
    """Return the mean and sd, which are not finite if the outermost panels still add to them."""
    edges = jnp.asarray(table.edges)
    x = nodes(edges[:-1], edges[1:])
    mass = jnp.exp(log_density(x) - table.log_norm + jnp.log(jnp.diff(edges)[:, None] * _WEIGHTS))
    first = (mass * x).sum(-1)
    mean = first.sum()
    second = (mass * (x - mean) ** 2).sum(-1)
    ends, far = np.array([0, -1]), abs(edges[np.array([0, -1])]) > 1e15 * abs(first).sum()
    no_mean = far & (abs(first[ends]) > 1e-9 * abs(first).sum())
    no_sd = far & (second[ends] > 1e-9 * second.sum())
    mean += jnp.where(no_mean, jnp.array([-np.inf, np.inf]), 0).sum()
    return mean, jnp.where(no_sd.any(), np.inf, jnp.sqrt(second.sum()))


def _table(edges: Values, log_mass: Values) -> Table:
    xp = namespace(log_mass)
    accumulate = np.logaddexp.accumulate if xp is np else jax.lax.cumlogsumexp
    below, above = accumulate(log_mass), accumulate(log_mass[::-1])[::-1]
    total = below[-1] if xp is np else jax.nn.logsumexp(log_mass)
    below, above = xp.append(-np.inf, below), xp.append(above, -np.inf)
    return Table(edges, below - total, above - total, total)


def tabulate_traced(log_density: LogDensity, low: Values, high: Values) -> Table:
    """Tabulate on fixed panels, as tracing requires. The result is NaN if they are too coarse."""
    ladder = np.append(0, 2 ** np.arange(-60, 60, 0.25))
    if isinstance(low, float) and isinstance(high, float):
        edges = jnp.asarray(np.append(-ladder[:0:-1], ladder))
    elif isinstance(low, float) or isinstance(high, float):
        edges = high - ladder[::-1] if isinstance(low, float) else low + ladder
    else:
        edges = jnp.linspace(low, high, 257)
    values, width = log_density(nodes(edges[:-1], edges[1:])), jnp.diff(edges)
    log_mass = log_integral(values, width)
    table = _table(edges, jnp.maximum(log_mass, precision().min / 2))
    open_ends = [log_mass[i] for i, end in [(0, low), (-1, high)] if isinstance(end, float)]
    errors = jnp.append(log_integral(values, width, _ERROR_WEIGHTS), jnp.array(open_ends))
    good = jnp.exp(errors - table.log_norm).sum() < _ACCEPTED_ERROR
    return Table(edges, *(jnp.where(good, column, jnp.nan) for column in table[1:]))


def tabulate(log_density: LogDensity, low: float, high: float) -> Table:
    """Refine panels until the integral is certain, or raise a ValueError that says why not."""
    with np.errstate(all="ignore"):
        edges, failures = _usable_edges(log_density, low, high)
        table = _refine(log_density, edges)
        median = table.edges[np.argmax(table.log_cdf > -np.log(2))]
        for end, index, failure in zip((low, high), (0, -1), failures, strict=True):
            cut = edges[index]
            if cut == end:
                continue
            gap = abs(cut) + abs(median) if np.isinf(end) else abs(cut - end)
            near_end = abs(cut) > abs(median) if np.isinf(end) else gap < 1e-6 * abs(median - end)
            missed = np.exp(log_density(cut) - table.log_norm) * gap
            if failure is not None and np.isnan(log_density(failure)) and not near_end:
                raise _not_finite(failure, np.nan)
            if missed > _ACCEPTED_ERROR / 10:
                raise ValueError(
                    f"Density: log_density is improper, or too nearly so to integrate: it still "
                    f"gathers probability at x = {cut:.15g}, towards the bound {end:g}. "
                    "Narrow the bounds, or make the density fall off faster."
                )
    return table


def _not_finite(x: float, value: float) -> ValueError:
    return ValueError(
        f"Density: log_density is {value} at x = {x:.15g}. "
        "Narrow the bounds, or return -inf where the density is zero."
    )


def _usable_edges(
    log_density: LogDensity, low: float, high: float
) -> tuple[np.ndarray, list[float | None]]:
    """Lay out the first edges, less any at either end where the function overflows or is NaN.

    Also returns the innermost edge dropped at each end.
    """
    reach = precision().maxexp // 2 - 8
    ladder = 2 ** np.append(np.arange(-reach, reach), np.arange(-50, 50, 1 / 16))
    anchors = [x for x in {low, 0.0, high} if np.isfinite(x)]
    parts = [x + np.concatenate([-ladder, [0], ladder]) for x in anchors]
    if np.isfinite(high - low):
        parts.append(np.linspace(low, high, 4097))
    edges = np.unique(np.concatenate(parts))
    edges = edges[(edges >= low) & (edges <= high)]
    values = log_density(edges)
    usable = np.flatnonzero(values < np.inf)
    if len(usable) < 2:
        raise _not_finite(edges[len(edges) // 2], values[len(edges) // 2])
    first, last = usable[0], usable[-1] + 1
    failures = [edges[first - 1] if first else None, edges[last] if last < len(edges) else None]
    return edges[first:last], failures


def _refine(log_density: LogDensity, edges: np.ndarray) -> Table:
    def survey(start: np.ndarray, stop: np.ndarray) -> np.ndarray:
        x, width = nodes(start, stop), stop - start
        values = log_density(x)
        if not (usable := values < np.inf).all():
            raise _not_finite(x[~usable][0], values[~usable][0])
        integrals = (log_integral(values, width, w) for w in (_WEIGHTS, _ERROR_WEIGHTS))
        return np.array([start, stop, values.max(-1), values.min(-1), *integrals])

    eps = precision().eps
    panels = survey(edges[:-1], edges[1:])
    for _ in range(60):
        start, stop, top, bottom, log_mass, log_error = panels
        total = np.logaddexp.reduce(log_mass)
        peak = (top >= np.append(-np.inf, top[:-1])) & (top >= np.append(top[1:], -np.inf))
        unresolved = (top - bottom > _STEEP) & (peak | (log_mass > total - _DEPTH))
        split = unresolved | (log_error > total + 0.8 * np.log(eps))
        split &= stop - start > 8 * eps * np.maximum(abs(start), abs(stop))
        if not split.any() or len(start) + 3 * split.sum() > _MOST_PANELS:
            break
        cuts = np.linspace(start[split], stop[split], 5)
        panels = np.hstack([panels[:, ~split], survey(cuts[:-1].ravel(), cuts[1:].ravel())])
        panels = panels[:, np.argsort(panels[0])]

    start, stop, _, _, log_mass, log_error = panels
    table = _table(np.append(start, stop[-1]), log_mass)
    if table.log_norm == -np.inf:
        raise ValueError(
            "Density: log_density is -inf at every point tried. "
            "Narrow the bounds to the range where the density is not zero."
        )
    error = np.exp(log_error - table.log_norm)
    if error.sum() > max(_ACCEPTED_ERROR, 100 * eps):
        raise ValueError(
            f"Density: the integral of log_density does not settle near x = "
            f"{start[error.argmax()]:.15g}, and may be improper. "
            "Smooth the density there, or narrow the bounds."
        )
    return table
