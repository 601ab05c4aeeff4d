"""A prior and the exact posterior that it leads to."""

from typing import Any

import numpy as np

from jaxstat.conjugate.curves import Curve
from jaxstat.model.distributions import Categorical
from jaxstat.plots.panels import MOST_PANELS, one_panel, panels
from jaxstat.plots.style import COLOURS, GREY, label_axis, legend
from jaxstat.results.table import percent

_FEW_VALUES = 30


def plot_update(update: Any, ax: Any) -> Any:
    """One panel; for an array prior, an array of them for its first elements."""
    if isinstance(update.posterior, Categorical):
        return _plot_values(update, one_panel(ax))
    shape, names = update.posterior.shape, update._names[:MOST_PANELS]
    axes = panels(ax, len(names), (4.4, 3.4) if shape else (6.0, 4.2))
    interval, posterior = update.interval(), Curve(update.posterior)
    low, high = _limits(posterior)
    steps = (np.arange(400).reshape(-1, *(1,) * len(shape)) + 0.5) / 400  # A bound may be a pole.
    x, band = (start + steps * (stop - start) for start, stop in [(low, high), interval])

    def columns(curve: Curve, x: np.ndarray) -> np.ndarray:
        return np.stack([x, np.exp(curve.log_density(x))]).reshape(2, len(x), -1)

    after, shaded = columns(posterior, x), columns(posterior, band)
    before = None if update.prior is None else columns(Curve(update.prior), x)
    for index, (panel, name) in enumerate(zip(axes, names, strict=True)):
        area = panel.fill_between(*shaded[..., index], color=COLOURS[0], alpha=0.25, linewidth=0)
        (line,) = panel.plot(*after[..., index], color=COLOURS[0])
        entries = [(line, "posterior"), (area, f"{percent(interval.level)} central")]
        if before is not None:
            entries.append((panel.plot(*before[..., index], "--", color=GREY)[0], "prior"))
        limits = np.ravel(low)[index], np.ravel(high)[index]
        _frame(panel, name, limits, "density", after[1, :, index].max())
        if index == 0:
            legend(panel, entries)
    return axes if shape else axes[0]


def _limits(curve: Curve) -> tuple[np.ndarray, np.ndarray]:
    """Nearly all of the mass, and a margin as far as the bounds allow."""
    low, high = curve.quantile(np.array(0.002)), curve.quantile(np.array(0.002), upper=True)
    margin = (high - low) / 4
    return np.fmax(low - margin, curve.support[0]), np.fmin(high + margin, curve.support[1])


def _plot_values(update: Any, ax: Any) -> Any:
    order = np.argsort(update.posterior.values)
    values = update.posterior.values[order]
    before, after = update.prior.probs[order], update.posterior.probs[order]
    if len(values) <= _FEW_VALUES:
        ax.vlines(values, 0, after, color=COLOURS[0])
        (line,) = ax.plot(values, after, "o", color=COLOURS[0])
        (prior,) = ax.plot(values, before, "o", color=GREY, fillstyle="none", markersize=10)
        low, high, top = values[0], values[-1], max(before.max(), after.max())
    else:
        (line,) = ax.plot(values, after, drawstyle="steps-mid", color=COLOURS[0])
        (prior,) = ax.plot(values, before, "--", drawstyle="steps-mid", color=GREY)
        seen, top = np.flatnonzero(after > 1e-4 * after.max()), after.max()
        low, high = values[max(seen[0] - 2, 0)], values[min(seen[-1] + 2, len(values) - 1)]
    margin = (high - low) / 10 or abs(high) or 1.0
    _frame(ax, "value", (low - margin, high + margin), "probability", top)
    legend(ax, [(line, "posterior"), (prior, "prior")])
    return ax


def _frame(ax: Any, name: str, limits: tuple[float, float], height: str, top: float) -> None:
    ax.set(xlim=limits, ylim=(0, 1.25 * top))
    label_axis(ax.xaxis, name, limits)
    label_axis(ax.yaxis, height, ax.get_ylim())
