"""The course of a nested run, and the probabilities of models."""

from typing import Any

import numpy as np

from jaxstat.plots.layers import chosen_names
from jaxstat.plots.panels import one_panel, panels
from jaxstat.plots.style import COLOURS, GREY, INK, label_axis, legend, mark_invalid

_MOST_POINTS = 4000


def plot_run(posterior: Any, names: Any, ax: Any) -> np.ndarray:
    run, names = (
        posterior.run,
        chosen_names(posterior._elements, names)[: 6 if names is None else None],
    )
    axes, depth = panels(ax, 1 + len(names), (7.0, 1.7), columns=1), -run.log_volume
    edges = np.linspace(0, depth[-1], 100)
    mass = np.histogram(depth, edges, weights=np.exp(run.log_weights))[0]
    area = axes[0].stairs(mass / mass.max(), edges, fill=True, color=COLOURS[0], alpha=0.4)
    (line,) = axes[0].plot(depth, np.exp(run.death - run.death[-1]), color=COLOURS[1])
    axes[0].set(ylim=(0, 1.05), ylabel="relative")
    legend(axes[0], [(line, "likelihood"), (area, "posterior mass")], loc="upper left")
    mark_invalid(axes[0], posterior)

    shown = slice(None, None, len(depth) // _MOST_POINTS + 1)
    heavy = np.interp(depth[shown], edges[1:], mass) > 0.05 * mass.max()
    for panel, name in zip(axes[1:], names, strict=True):
        values = run.points[name][shown]
        for part, shade in ((~heavy, GREY), (heavy, COLOURS[0])):
            panel.plot(depth[shown][part], values[part], ".", ms=1.5, color=shade, rasterized=True)
        label_axis(panel.yaxis, name, panel.get_ylim(), ticks=5, wrap=16)
    for panel in axes:
        panel.set_xlim(0, depth[-1])
    axes[-1].set_xlabel("−ln (share of the prior that is left)")
    return axes


def plot_probabilities(comparison: Any, ax: Any) -> Any:
    places = np.arange(len(comparison.results))
    ax = one_panel(ax, (6.0, 1.4 + 0.45 * len(places)))
    errors = list(comparison.probability_errors.values())
    bars = ax.barh(
        places, list(comparison.probabilities.values()), 0.6, xerr=errors, color=COLOURS[0]
    )
    (marks,) = ax.plot(list(comparison.prior.values()), places, "|", ms=18, color=INK)
    ax.set_yticks(places, list(map(str, comparison.results)), parse_math=False)
    ax.set(xlim=(0, 1), ylim=(len(places) - 0.5, -0.5), xlabel="probability")
    legend(ax, [(bars, "after the data"), (marks, "prior")], markerscale=0.5)
    mark_invalid(ax, comparison)
    return ax
