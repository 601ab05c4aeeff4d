"""Figures and their axes."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

MOST_PANELS = 12


def one_panel(ax: Any, size: tuple[float, float] = (6.0, 4.2)) -> Any:
    """The user's axes, or those of a new figure."""
    return panels(ax, 1, size)[0]


def panels(
    ax: Any, count: int, size: tuple[float, float], columns: int | None = None
) -> np.ndarray:
    """A flat array of axes: the user's, or parts of the user's one, or those of a new figure."""
    import matplotlib.pyplot as plt

    columns = columns or (count if count <= 3 else 2 if count == 4 else 3)
    rows = math.ceil(count / columns)
    if ax is not None and (count == 1 or np.ndim(ax)):
        return given_axes(ax, count)[:count]
    if ax is None:
        figure = plt.figure(figsize=(columns * size[0], rows * size[1]), layout="tight")
        cells = figure.add_gridspec(rows, columns)
    else:
        figure, cells = ax.figure, subdivide(ax, rows, columns, wspace=0.4, hspace=0.5)
    return np.array([figure.add_subplot(cells[index]) for index in range(count)], object)


def given_axes(ax: Any, count: int) -> np.ndarray:
    """The user's axes, flat."""
    from matplotlib.axes import Axes

    axes = np.ravel(np.array(ax, object))
    if len(axes) < count or not all(isinstance(each, Axes | None) for each in axes):
        raise TypeError(f"ax must be matplotlib axes, one or an array of {count}, not {ax!r}.")
    return axes


def subdivide(ax: Any, rows: int, columns: int, **spacing: float) -> Any:
    """A grid in the place of the user's axes, which are hidden."""
    given_axes(ax, 1)[0].set_axis_off()
    if (place := ax.get_subplotspec()) is not None:
        return place.subgridspec(rows, columns, **spacing)
    sides = dict(zip(("left", "bottom", "right", "top"), ax.get_position().extents, strict=True))
    return ax.figure.add_gridspec(rows, columns, **sides, **spacing)


def plot_each(results: Mapping[Any, Any], ax: Any) -> np.ndarray:
    """A panel for each result; for each under several priors, a row."""
    nested = isinstance(next(iter(results.values())), Mapping)
    rows = list(results.values() if nested else [results])[:MOST_PANELS]
    members = [(label, result) for row in rows for label, result in row.items()]
    members = members if nested else members[: 2 * MOST_PANELS]
    axes = panels(ax, len(members), (4.4, 3.4), len(rows[0]) if nested else None)
    for panel, (label, result) in zip(axes, members, strict=True):
        result.plot(ax=panel)
        if label != result.names and (label,) != result.names:
            panel.set_title(str(label), parse_math=False, fontsize="medium")
        if panel is not axes[0] and panel.get_legend():
            panel.get_legend().remove()
    return axes
