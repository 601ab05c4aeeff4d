"""Corner plots."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxstat.fitting.profiles import LEVELS
from jaxstat.model.names import UnknownName
from jaxstat.plots.bars import mark_choices
from jaxstat.plots.layers import Draws, Limits, Profiles, chosen_names, layer_of
from jaxstat.plots.panels import given_axes, subdivide
from jaxstat.plots.profiles import draw_curves, in_view
from jaxstat.plots.style import DASHES, INK, colour, label_axis, legend, mark_invalid, turns
from jaxstat.results.interval import check_request
from jaxstat.results.table import percent

_MOST_NAMES = 30


def corner(
    results: Any,
    names: Any = None,
    *,
    truths: Mapping[str, Any] | None = None,
    levels: Any = LEVELS,
    ax: Any = None,
) -> np.ndarray:
    """Each parameter and each pair. Returns the square array of axes, with None above the diagonal.

    Parameters
    ----------
    results
        One result, or a list or a dict by label of several to overlay. A `Posterior` or `FitBatch`
        is drawn as densities, or bars if discrete; a `Fit` as its profiles; a `Profile` in its own
        panel.
    names : list, optional
        By default the first twelve parameters.
    truths : dict, optional
        Values to mark.
    levels
        The probabilities that the contours stand for.
    """
    if not isinstance(results, Mapping):
        listed = results if isinstance(results, list | tuple) else [results]
        results = {
            f"{type(r).__name__} {i + 1}" if len(listed) > 1 else "": r
            for i, r in enumerate(listed)
        }
    layers = [layer_of(result) for result in results.values()]
    levels = sorted(np.atleast_1d(levels).tolist())
    for level in levels:
        check_request(level, "", ("",))
    names = _names(layers, names)
    marks = _truths(layers, names, truths)
    periods = {name: _period(layers, name) for name in names}
    logarithmic = {name for name in names if _spans_decades(layers, name, marks.get(name))}
    for layer in layers:
        if isinstance(layer, Draws):
            layer.logarithmic = logarithmic
    limits = {name: _limits(layers, name, periods[name], marks.get(name)) for name in names}

    axes = _triangle(ax, len(names))
    for row, column in zip(*np.tril_indices(len(names)), strict=True):
        panel, pair = axes[row, column], (names[column], names[row])
        if pair[0] in logarithmic:
            panel.set_xscale("log")
        if row > column and pair[1] in logarithmic:
            panel.set_yscale("log")
        panel.set(xlim=limits[pair[0]], ylim=limits[pair[1]] if row > column else (0, 1.08))
        place = [periods[name] for name in pair], [limits[name] for name in pair]
        for index, layer in enumerate(layers):
            if set(pair) <= set(layer.names):
                style = {"color": colour(index), "ls": DASHES[index % len(DASHES)], "lw": 1.1}
                if row > column:
                    _draw_regions(panel, layer.regions(pair, levels), place, style)
                elif (curve := layer.curve(pair[0], limits[pair[0]])) is not None:
                    panel.plot(*curve, scalex=False, scaley=False, **style)
        _draw_truths(panel, [marks.get(name) for name in pair][: 1 + (row > column)], *place)
    _label(axes, names, limits, {name: _choices(layers, name) for name in names})
    _key(axes, list(results), levels, bool(marks))
    mark_invalid(axes[0, 0], *results.values())
    return axes


def _names(layers: list[Draws | Profiles], names: Any) -> list[str]:
    if not layers:
        raise ValueError("results is empty. Pass a result, or a dict of them by label.")
    if names is None:
        return list(dict.fromkeys(itertools.chain(*(layer.names[:12] for layer in layers))))[:12]
    found = []
    for name in [names] if isinstance(names, str) else names:
        found += chosen_names(_owner(layers, name).elements, name)
    if not 0 < len(found := list(dict.fromkeys(found))) <= _MOST_NAMES:
        raise ValueError(f"A corner plot shows 1 to {_MOST_NAMES} parameters, not {len(found)}.")
    return found


def _owner(layers: list[Draws | Profiles], name: str) -> Draws | Profiles:
    """The first layer in which a parameter is free; or else the first, which will refuse it."""
    owners = (la for la in layers if name in la.elements.varying or name in la.elements.names)
    return next(owners, layers[0])


def _spans_decades(layers: list[Draws | Profiles], name: str, truth: float | None) -> bool:
    """Whether all draws do, and nothing else reaches zero."""
    present = [layer for layer in layers if name in layer.names]
    draws = [layer.spans_decades(name) for layer in present if isinstance(layer, Draws)]
    if not draws or not all(draws) or (truth is not None and truth <= 0):
        return False
    return all((layer.extent(name) or (1,))[0] > 0 for layer in present)


def _period(layers: list[Draws | Profiles], name: str) -> float:
    elements = _owner(layers, name).elements
    return float(elements.period[elements.find(name)]) if name in elements.names else 0.0


def _choices(layers: list[Draws | Profiles], name: str) -> np.ndarray | None:
    """The values on offer, if the parameter is discrete wherever it is free."""
    owners = [layer.elements for layer in layers if name in layer.names]
    found = [elements.choices(int(elements.find(name))) for elements in owners]
    known = [choices for choices in found if choices is not None]
    return np.unique(np.concatenate(known)) if known and len(known) == len(found) else None


def _truths(layers: list[Draws | Profiles], names: list[str], truths: Any) -> dict[str, float]:
    if not isinstance(truths := {} if truths is None else truths, Mapping):
        raise TypeError(f"truths must be a dict by parameter name, not {truths!r}.")
    marks: dict[str, float] = {}
    for name, value in truths.items():
        elements = _owner(layers, name).elements
        flat = elements.flatten(elements.read({name: value}, "truths"))
        marks |= {elements.names[i]: flat[i] for i in np.flatnonzero(np.isfinite(flat))}
    return {name: marks[name] for name in names if name in marks}


def _limits(layers: list[Draws | Profiles], name: str, period: float, truth: Any) -> Limits:
    ranges = [layer.extent(name) for layer in layers if name in layer.names]
    ends = np.array([found for found in ranges if found is not None]).reshape(-1, 2)
    if not ends.size:
        raise UnknownName(name, layers[0].names, "result for")
    if truth is not None:
        ends = np.r_[
            ends,
            [
                truth
                + min(0.03 * np.ptp(ends), truth / 2 if ends.min() > 0 < truth else np.inf)
                * np.array([-1, 1])
            ],
        ]
    if period:
        ends -= period * np.round((ends.mean(axis=1, keepdims=True) - ends[0].mean()) / period)
        if np.ptp(ends) >= period:
            elements = _owner(layers, name).elements
            return elements.bounds(int(elements.find(name)))
    margin = 0 if np.ptp(ends) else 0.1 * abs(ends.max()) or 1
    return ends.min() - margin, ends.max() + margin


def _triangle(ax: Any, count: int) -> np.ndarray:
    """Only the panels in use are made, with fixed margins: layout engines take seconds here."""
    import matplotlib.pyplot as plt

    if ax is not None and (count == 1 or np.ndim(ax)):
        axes = given_axes(ax, count**2)[: count**2].reshape(count, count)
        for unused in filter(None, axes[np.triu_indices(count, 1)]):
            unused.set_axis_off()
        return axes
    if ax is None:
        side = 1.3 + count * max(3.2 / count**0.45, 1.15)
        figure, (near, far) = plt.figure(figsize=(side, side)), (1.0 / side, 1 - 0.3 / side)
        sides = {"left": near, "bottom": near, "right": far, "top": far}
        cells = figure.add_gridspec(count, count, wspace=0.06, hspace=0.06, **sides)
    else:
        figure, cells = ax.figure, subdivide(ax, count, count, wspace=0.06, hspace=0.06)
    axes = np.full((count, count), None)
    for column, row in itertools.combinations_with_replacement(range(count), 2):
        axes[row, column] = figure.add_subplot(cells[row, column])
    return axes


def _draw_regions(ax: Any, regions: list[tuple[Any, Any]], place: Any, style: dict) -> None:
    from matplotlib.patches import PathPatch
    from matplotlib.path import Path

    for _, outlines in regions:
        if paths := [Path(outline, closed=True) for outline in in_view(outlines, *place)]:
            path = Path.make_compound_path(*paths)
            ax.add_artist(PathPatch(path, fc=style["color"], alpha=0.22, lw=0))
    if regions:
        draw_curves(ax, [curve for curves, _ in regions for curve in curves], *place, **style)


def _draw_truths(ax: Any, values: list[Any], periods: list[float], limits: list[Limits]) -> None:
    lines = ax.axvline, ax.axhline
    for line, value, period, ends in zip(lines, values, periods, limits, strict=False):
        for shift in turns(period, value, value, ends) if value is not None else ():
            line(value + shift, color=INK, lw=0.7)


def _label(
    axes: np.ndarray, names: list[str], limits: dict[str, Limits], choices: dict[str, Any]
) -> None:
    """Ticks are the dearest part of a figure, so inner panels have none."""
    from matplotlib.ticker import NullLocator

    small = len(names) > 4
    text = {"fontsize": 9 if small else 10, "wrap": 14 if small else 26}
    for row, column in zip(*np.tril_indices(len(names)), strict=True):
        panel = axes[row, column]
        sides = (panel.xaxis, column, row == len(names) - 1), (panel.yaxis, row, row > column == 0)
        for axis, index, outer in sides:
            if outer:
                label_axis(axis, names[index], limits[names[index]], 3 if small else 4, **text)
                if (offered := choices[names[index]]) is not None:
                    mark_choices(axis, offered, limits[names[index]])
                axis.set_tick_params(labelsize=8 if small else 9)
            else:
                axis.set_major_locator(NullLocator())
                axis.set_visible(False)
        panel.set_title("", y=1)  # Spares matplotlib the search for a title's place.
    axes[0, 0].figure.align_ylabels(list(axes[1:, 0]))


def _key(axes: np.ndarray, labels: list[Any], levels: list[float], truths: bool) -> None:
    from matplotlib.lines import Line2D

    entries = [
        (Line2D([], [], color=colour(index), ls=DASHES[index % len(DASHES)]), label)
        for index, label in enumerate(labels)
        if label != ""
    ]
    entries += [(Line2D([], [], color=INK, lw=0.7), "truth")] * truths
    if len(axes) > 1:
        entries.append((Line2D([], [], ls=""), f"contours: {', '.join(map(percent, levels))}"))
        where = {"loc": "upper left", "bbox_to_anchor": (1.05, 1), "fontsize": 9}
        legend(axes[0, 0], entries, **where)
    elif entries:
        legend(axes[0, 0], entries)
