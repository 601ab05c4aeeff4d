"""Belts, orderings and limits for one count."""

from typing import Any

import numpy as np

from jaxstat.plots.panels import one_panel
from jaxstat.plots.style import COLOURS, GREY, INK, label_axis, legend, mark_invalid
from jaxstat.results.table import percent


def plot_belt(belt: Any, ax: Any, n: float | None) -> Any:
    """Each accepted count is a column of width 1."""
    ax, order = one_panel(ax), np.argsort(belt.s)
    s, low, high, b = belt.s[order], belt.low[order], belt.high[order], belt.b[0]
    finite = np.isfinite(high).all()
    right = high.max() + 1 if finite else s[-1] + b + 2 * np.sqrt(s[-1] + b) + 1
    limits = (max(low.min() - 1.5, -0.5), right + 0.5)
    area = ax.fill_betweenx(
        s, low - 0.5, np.minimum(high, right) + 0.5, step="mid", color=COLOURS[0], alpha=0.35, lw=0
    )
    entries = [(area, f"{percent(belt.level)} {belt.ordering}, b = {b:g}")]
    if n is not None:
        limits = (min(limits[0], n - 0.5), max(limits[1], n + 0.5))
        ax.axvline(n, color=GREY, linestyle=":", linewidth=1)
        accepting = np.where((low <= n) & (n <= high), s, np.nan)
        (line,) = ax.plot(np.full(len(s), n), accepting, color=COLOURS[1], linewidth=3)
        line.set_solid_capstyle("butt")
        entries.append((line, f"signals that accept n = {n:.0f}"))
    _frame(ax, "count", limits, "signal", (s[0], s[-1]))
    legend(ax, entries, loc="lower right")
    return ax


def plot_ranking(ranking: Any, ax: Any) -> Any:
    ax, seen = one_panel(ax), (ranking.ratio > 1e-4) | ranking.accepted
    n, chance, accepted = ranking.n[seen], ranking.probability[seen], ranking.accepted[seen]
    edges = np.append(n, n[-1] + 1) - 0.5
    inside = ax.stairs(chance * accepted, edges, fill=True, color=COLOURS[0], alpha=0.35)
    outline = ax.stairs(chance, edges, color=COLOURS[0])
    (ratio,) = ax.plot(n, ranking.ratio[seen], "o-" if len(n) < 50 else "-", color=COLOURS[1])
    _frame(ax, "count", (edges[0], edges[-1]), "probability, and likelihood ratio", (0, 1.05))
    level = percent(ranking.level)
    legend(ax, [(ratio, "R"), (outline, "P(n)"), (inside, f"accepted at {level}")])
    return ax


def plot_limits(limit: Any, ax: Any) -> Any:
    ax, bands, observed = one_panel(ax), limit.expected.reshape(5, -1), np.ravel(limit.observed)
    edges = np.arange(len(observed) + 1) - 0.5
    outer = ax.stairs(bands[4], edges, baseline=bands[0], fill=True, color=COLOURS[4], alpha=0.6)
    inner = ax.stairs(bands[3], edges, baseline=bands[1], fill=True, color=COLOURS[2])
    median = ax.stairs(bands[2], edges, baseline=None, color=INK, linestyle="--")
    (points,) = ax.plot(observed, "o", color=INK, clip_on=False)
    top = 1.25 * max(bands.max(), observed.max()) or 1.0
    name = f"{percent(limit.level)} limit on the signal ({limit.kind})"
    _frame(ax, "measurement", (-1, len(observed)), name, (0, top))
    entries = [(points, "observed"), (median, "median"), (inner, "±1σ"), (outer, "±2σ")]
    legend(ax, entries, loc="upper center", ncols=4)
    mark_invalid(ax, limit)
    return ax


def _frame(ax: Any, x_name: str, x_limits: Any, y_name: str, y_limits: Any) -> None:
    ax.set(xlim=x_limits, ylim=y_limits)
    label_axis(ax.xaxis, x_name, x_limits)
    label_axis(ax.yaxis, y_name, y_limits)
    ax.xaxis.get_major_locator().set_params(integer=True)
