"""Data over predictive bands, and statistics beside their predicted distributions."""

from typing import Any

import numpy as np

from jaxstat.plots.entries import bin_places, chosen_entries
from jaxstat.plots.panels import MOST_PANELS, panels
from jaxstat.plots.style import COLOURS, INK, label_axis, legend, mark_invalid
from jaxstat.results.interval import ONE_SIGMA
from jaxstat.results.table import percent

_LEVELS = (0.95, ONE_SIGMA)


def plot_bands(check: Any, ax: Any, x: Any, entries: Any) -> Any:
    series = chosen_entries(check._series, entries)
    bands = [check.bands(level=level) for level in _LEVELS]
    places = [_places(each, check._data, x) for each in series]
    axes = panels(ax, len(series), (6.0, 4.2) if len(series) == 1 else (4.6, 3.4))
    for panel, each, (name, centres) in zip(axes, series, places, strict=True):
        artists = _draw_bands(panel, centres, [band[each.name] for band in bands])
        _label(panel, name, each.name if each.edges is None else "events per bin", centres)
        if panel is axes[0]:
            labels = ["data", f"{check.kind} predictive median", *map(percent, _LEVELS)]
            where = "best" if len(centres) < 2000 else "upper right"
            legend(panel, list(zip(artists, labels, strict=True)), loc=where)
    mark_invalid(axes[0], check)
    return axes if len(axes) > 1 else axes[0]


def plot_statistics(check: Any, ax: Any) -> Any:
    names = list(check.observed)[:MOST_PANELS]
    axes = panels(ax, len(names), (6.0, 4.2) if len(names) == 1 else (4.2, 3.2))
    for panel, name in zip(axes, names, strict=True):
        values, observed = check.statistics[name], check.observed[name]
        edges = _edges(values[np.isfinite(values)])
        shares = np.histogram(values, edges)[0] / len(values)
        area = panel.stairs(shares, edges, fill=True, color=COLOURS[0], alpha=0.4)
        line = panel.axvline(observed, color=INK)
        panel.set(ylim=(0, 1.3 * shares.max(initial=0.01)), ylabel="share of replicas")
        label_axis(panel.xaxis, name, panel.get_xlim())
        tails = f"P(≥) = {check.above[name]:.2g}, P(≤) = {check.below[name]:.2g}"
        panel.set_title(tails, loc="left", fontsize="medium")
        if panel is axes[0]:
            legend(panel, [(line, "data"), (area, f"{check.kind} predictive")], loc="best")
    mark_invalid(axes[0], check)
    return axes if len(axes) > 1 else axes[0]


def _places(series: Any, data: Any, x: Any) -> tuple[str, np.ndarray]:
    if series.edges is not None:
        return series.name, (series.edges[1:] + series.edges[:-1]) / 2
    for key in series.path[:-1]:
        data = data[key]
    return bin_places(x, data, series.values.shape[1], repr(series.name))


def _draw_bands(ax: Any, centres: np.ndarray, bands: list[Any]) -> list[Any]:
    """Each bin is a step, which reaches half way to its neighbours."""
    order = np.argsort(centres, kind="stable")[: np.isfinite(centres).sum()]
    x, edges = centres[order], bands[0].edges
    if edges is None:
        ends = (x[1] - x[0], x[-1] - x[-2]) if np.ptp(x) else (1, 1)
        edges = np.r_[x[0] - ends[0] / 2, (x[1:] + x[:-1]) / 2, x[-1] + ends[1] / 2]
    steps, dense = np.repeat(edges, 2)[1:-1], len(x) > 5000
    areas = [
        ax.fill_between(
            steps, *(end[order].repeat(2) for end in (band.low, band.high)),
            color=COLOURS[0], alpha=alpha, lw=0, rasterized=dense,
        )
        for band, alpha in zip(bands, (0.15, 0.3), strict=True)
    ]  # fmt: skip
    (line,) = ax.plot(steps, bands[0].median[order].repeat(2), color=COLOURS[0], lw=1)
    size = np.clip(30 / len(x) ** 0.5, 0.7, 4)
    (dots,) = ax.plot(x, bands[0].observed[order], "o", color=INK, ms=size, rasterized=dense)
    median, lowest = bands[0].median, np.fmin(bands[0].low, bands[0].observed)
    floor = median[median > 0].min(initial=np.inf)
    if (median > 100 * floor).any() and not (lowest < 0).any():
        if (lowest == 0).any():  # Empty bins must stay in view.
            ax.set_yscale("symlog", linthresh=floor, linscale=0.4)
        else:
            ax.set_yscale("log")
    return [dots, line, *areas]


def _label(ax: Any, x_name: str, y_name: str, centres: np.ndarray) -> None:
    low, middle, high = np.nanquantile(centres, [0, 0.5, 1])
    if low > 0 and high > 15 * low and middle < high / 4:
        ax.set_xscale("log")
    for axis, name, limits in (
        (ax.xaxis, x_name, ax.get_xlim()),
        (ax.yaxis, y_name, ax.get_ylim()),
    ):
        if axis.get_scale() == "linear":
            label_axis(axis, name, limits)
        else:
            axis.set_label_text(name, parse_math=False)


def _edges(values: np.ndarray) -> np.ndarray:
    """Bins over all but far outliers; for whole numbers, of a whole width."""
    if not values.size:
        return np.array([0.0, 1.0])
    lower, upper = np.quantile(values, [0.05, 0.95])
    low = max(values.min(), lower - (upper - lower))
    high = min(values.max(), upper + (upper - lower))
    if (values % 1 == 0).all() and high < 2**50:
        width = (high - low) // 40 + 1
        return np.arange(np.floor(low) - 0.5, high + width, width)
    return np.histogram_bin_edges(values, 30, (low, high))
