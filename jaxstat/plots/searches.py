"""Scans of the local p-value, and tests of a fit."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxstat.plots.panels import MOST_PANELS, one_panel, panels
from jaxstat.plots.predictive import _edges
from jaxstat.plots.style import COLOURS, GREY, INK, label_axis, legend, mark_invalid


def plot_search(search: Any, ax: Any) -> Any:
    """The local p-value along one position, or the local σ over the first two."""
    ax = one_panel(ax)
    mark = _curve(ax, search) if len(search.grid) == 1 else _map(ax, search)
    label = f"local {search.local_sigma:.1f}σ, global {search.global_sigma:.1f}σ"
    label += f" (p = {search.global_p_value:.2g})"
    legend(ax, [(mark, label)], loc="lower left", bbox_to_anchor=(0, 1), borderaxespad=0)
    for axis, (name, values) in zip((ax.xaxis, ax.yaxis), search.grid.items(), strict=False):
        if values[0] > 0 and values[-1] > 30 * values[0]:
            getattr(ax, f"set_{axis.axis_name}scale")("log")
        label_axis(axis, name, values[[0, -1]])
    mark_invalid(ax, search)
    return ax


def plot_goodness(result: Any, tests: Mapping[str, tuple[np.ndarray, float]], ax: Any) -> Any:
    """For each label, a statistic of the data and then of each toy, and its own p-value."""
    shown = list(tests.items())[:MOST_PANELS]
    axes = panels(ax, len(shown), (6.0, 4.2) if len(shown) == 1 else (4.4, 3.4))
    for panel, (label, (row, p)) in zip(axes, shown, strict=True):
        toys = row[1:][np.isfinite(row[1:])]
        edges = _edges(toys)
        area = panel.stairs(np.histogram(toys, edges)[0], edges, fill=True, color=COLOURS[0])
        area.set_alpha(0.4)
        # Data that lie far out stay at the edge, so that the toys can still be seen.
        place = min(row[0], edges[-1] + 2 * np.ptp(edges))
        line = panel.axvline(place, color=INK, ls="-" if place == row[0] else ":")
        legend(panel, [(area, "toys"), (line, f"data: {row[0]:.4g}, p = {p:.2g}")])
        label_axis(panel.xaxis, label, panel.get_xlim())
        panel.set_ylabel("toys")
        mark_invalid(panel, result)
    return axes[0] if len(axes) == 1 else axes


def _curve(ax: Any, search: Any) -> Any:
    from scipy.special import ndtr

    ((name, x),) = search.grid.items()
    p = search.scan_p_values.clip(1e-300)
    ax.plot(x, p, color=COLOURS[0])
    ax.set(yscale="log", ylim=(min(p.min() ** 1.1 / 2, 1e-3), 1), ylabel="local p-value")
    ax.set_xlim(x[0], x[-1])
    top = int(min(max(search.local_sigma, 0), 36)) + 2
    for sigma in range(1, max(top, 4), top // 8 + 1):
        if (level := ndtr(-sigma)) > ax.get_ylim()[0]:
            ax.axhline(level, color=GREY, lw=0.6, ls=":")
            ax.text(1.01, level, f"{sigma}σ", color=GREY, va="center", size="small",
                    transform=ax.get_yaxis_transform())  # fmt: skip
    return ax.plot(search.position[name], p[search.scan.argmax()], "o", color=COLOURS[1])[0]


def _map(ax: Any, search: Any) -> Any:
    from scipy.special import ndtri

    x, y, *others = search.grid.values()
    p = search.scan_p_values.min(axis=tuple(range(2, 2 + len(others))))
    sigma = -ndtri(p.clip(1e-300, 0.5))
    mesh = ax.pcolormesh(x, y, sigma.T, cmap="Blues", vmin=0, rasterized=True)
    ax.figure.colorbar(mesh, ax=ax, label="local σ")
    return ax.plot(*list(search.position.values())[:2], "o", color=COLOURS[1])[0]
