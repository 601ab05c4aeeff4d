"""Data beside a fitted model, over their residuals."""

from typing import Any, NamedTuple

import numpy as np

from jaxstat.model.distributions import Distribution, Events, Poisson
from jaxstat.model.distributions._process import axis_edges
from jaxstat.model.likelihoods.base import Observation
from jaxstat.model.tracing import Masked
from jaxstat.plots.corner import corner
from jaxstat.plots.entries import bin_places, chosen_entries
from jaxstat.plots.panels import panels
from jaxstat.plots.style import COLOURS, GREY, INK, label_axis, legend, mark_invalid

_MOST_PROFILED = 6
_CELLS = 2**18  # Of the lattice on which an intensity is integrated.


class _Series(NamedTuple):
    title: str
    x_name: str
    y_name: str
    x: np.ndarray
    observed: np.ndarray
    expected: np.ndarray
    spread: np.ndarray  # The sd that the model expects.
    residuals: np.ndarray


def plot_fit(fit: Any, ax: Any, x: Any, entries: Any) -> Any:
    model = fit._needed_model("A plot of a fit")
    found = model._likelihood.observations(model._elements.complete(fit.values), model._data)
    if not found:
        if x is not None or entries is not None:
            raise ValueError("x and entries need a model made by Model.from_distributions.")
        return corner(fit, fit.names[:_MOST_PROFILED], ax=ax)
    series = [
        part
        for each in chosen_entries(found, entries)
        for part in (
            [_binned(each, x)] if isinstance(each.expected, Distribution) else _unbinned(each)
        )
    ]
    axes = panels(ax, len(series), (6.0, 4.8) if len(series) == 1 else (4.6, 3.8))
    for panel, part in zip(axes, series, strict=True):
        _draw(panel, part, panel is axes[0])
    mark_invalid(axes[0], fit)
    return axes if len(axes) > 1 else axes[0]


def _binned(observation: Observation, x: Any) -> _Series:
    (*models, key), data, distribution = observation
    observed = np.asarray(data[key].values if isinstance(data[key], Masked) else data[key], float)
    expected, spread = distribution.mean, distribution.sd
    if not np.isfinite(spread).all() and not distribution.discrete:  # Heavy tails.
        lower, expected, upper = distribution.landmarks
        spread = (upper - lower) / 2
    expected, spread = (
        np.broadcast_to(part, observed.shape).ravel() for part in (expected, spread)
    )
    with np.errstate(all="ignore"):
        residuals = (observed.ravel() - expected) / spread
    if isinstance(distribution, Poisson):
        residuals = _deviance_residuals(observed.ravel(), expected)
    name, places = bin_places(x, data, observed.size, f"data[{key!r}]")
    title = " / ".join(map(str, models))
    return _Series(
        title, name, str(key), places.ravel(), observed.ravel(), expected, spread, residuals
    )


def _unbinned(observation: Observation) -> list[_Series]:
    """A histogram along each axis of the events."""
    (*models, key), data, (low, high, rates) = observation
    entry, shape = data[key], low.shape
    values = np.reshape(
        entry.values if isinstance(entry, Events | Masked) else entry, (-1, low.size)
    )
    weights = (
        np.asarray(entry.weights, float) if isinstance(entry, Events) else np.ones(len(values))
    )
    real = (weights != 0) & ~np.isnan(values).any(axis=1)
    values, weights = values[real], weights[real]
    low = np.where(np.isinf(low), values.min(axis=0, initial=np.inf), low)
    high = np.where(np.isinf(high), values.max(axis=0, initial=-np.inf), high)
    if low.size > 4 or not (low < high).all():
        raise ValueError(f"To plot data[{key!r}], give it a finite window of at most 4 dimensions.")

    most = int(_CELLS ** (1 / low.size))
    bins = int(np.clip(2 * len(values) ** 0.4, 8, min(60, most)))
    cells = bins * min(most // bins, 256)
    edges = [axis_edges(a, b, cells) for a, b in zip(low, high, strict=True)]
    middles = np.meshgrid(*[(e[1:] + e[:-1]) / 2 for e in edges], indexing="ij")
    masses = rates(np.stack(middles, axis=-1).reshape(-1, *shape)).reshape(middles[0].shape)
    masses = masses * np.prod(np.meshgrid(*map(np.diff, edges), indexing="ij"), axis=0)
    # Weighted counts scatter as plain ones do, in units of this weight.
    unit = weights @ weights / weights.sum() if getattr(entry, "weighted", False) else 1.0
    series = []
    for axis, fine in enumerate(edges):
        coarse = fine[:: cells // bins]
        expected = np.moveaxis(masses, axis, 0).reshape(bins, -1).sum(axis=1)
        observed = np.histogram(values[:, axis], coarse, weights=weights)[0]
        residuals = _deviance_residuals(np.maximum(observed, 0) / unit, expected / unit)
        names = (
            " / ".join(map(str, models)),
            f"{key}[{axis}]" if shape else str(key),
            "events per bin",
        )
        x, spread = (coarse[1:] + coarse[:-1]) / 2, np.sqrt(np.maximum(expected, 0) * unit)
        series.append(_Series(*names, x, observed, expected, spread, residuals))
    return series


def _deviance_residuals(counts: np.ndarray, rates: np.ndarray) -> np.ndarray:
    """Nearly normal even for a few counts, where the difference over the sd is not."""
    with np.errstate(all="ignore"):
        terms = np.where(counts > 0, counts * np.log(counts / rates), 0) + rates - counts
    return np.sign(counts - rates) * np.sqrt(2 * np.maximum(terms, 0))


def _draw(ax: Any, series: _Series, with_legend: bool) -> None:
    from mpl_toolkits.axes_grid1 import make_axes_locatable

    order = np.argsort(series.x, kind="stable")
    x, observed, expected, spread, residuals = (part[order] for part in series[3:])
    dots = {"marker": "o", "ls": "", "color": INK, "ms": np.clip(30 / len(x) ** 0.5, 0.7, 4)}
    dots["rasterized"] = len(x) > 5000
    line_x, repeats = (x, 1) if np.ptp(x) else (np.r_[x - 0.5, x + 0.5], 2)
    middle, width = np.tile(expected, repeats), np.tile(spread, repeats)
    band = ax.fill_between(
        line_x, middle - width, middle + width, color=COLOURS[0], alpha=0.2, lw=0
    )
    (line,), (points,) = ax.plot(line_x, middle, color=COLOURS[0]), ax.plot(x, observed, **dots)

    below = make_axes_locatable(ax).append_axes("bottom", "30%", pad=0.06, sharex=ax)
    below.axhspan(-1, 1, color=COLOURS[0], alpha=0.2, lw=0)
    below.axhline(0, color=GREY, lw=0.7)
    below.plot(x, residuals, **dots)
    reach = 1.15 * np.abs(residuals[np.isfinite(residuals)]).max(initial=2.5)
    below.set(ylim=(-reach, reach), ylabel="residual / σ")
    ax.tick_params(labelbottom=False, which="both")

    gaps = np.diff(x)
    if x[0] > 0 and x[-1] > 15 * x[0] and gaps[-1] > 5 * gaps[0] and np.median(x) < x[-1] / 3:
        ax.set_xscale("log")
        below.set_xlabel(series.x_name, parse_math=False)
    else:
        label_axis(below.xaxis, series.x_name, ax.get_xlim())
    positive = np.r_[expected, observed[observed > 0]]
    if (
        np.nanmin(expected) > 0
        and np.nanmax(expected) > 100 * np.nanmin(expected)
        and not (observed < 0).any()
    ):
        floor = max(
            np.nanmin(positive), 0.1 * observed[observed > 0].min(initial=np.nanmax(expected))
        )
        ax.set(yscale="log", ylim=(floor / 2, 2 * np.nanmax(positive)))
        ax.set_ylabel(series.y_name, parse_math=False)
    else:
        label_axis(ax.yaxis, series.y_name, ax.get_ylim())
    ax.set_title(series.title, parse_math=False, fontsize="medium")
    if with_legend:
        legend(
            ax,
            [(points, "data"), ((band, line), "fit ± 1σ of the data")],
            loc="best" if len(x) < 2000 else "upper right",
        )
