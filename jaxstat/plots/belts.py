"""Neyman belts and regions, and coverage curves."""

from typing import Any

import numpy as np

from jaxstat.model.names import listing
from jaxstat.plots.panels import one_panel
from jaxstat.plots.profiles import _draw_bars, _draw_point, _frame, draw_curves
from jaxstat.plots.style import COLOURS, GREY, INK, colour, label_axis, legend, mark_invalid, pieces
from jaxstat.results.table import percent


def plot_neyman(result: Any, ax: Any, kind: str) -> Any:
    kinds = _KINDS if len(result.names) == 1 else {"belt": _region}
    if kind not in kinds:
        raise ValueError(f"kind is {kind!r}. Choose from {listing(list(kinds))}.")
    ax = one_panel(ax)
    mark_invalid(ax, result)
    legend(ax, kinds[kind](ax, result))
    return ax


def plot_coverage(result: Any, ax: Any) -> Any:
    ax, order = one_panel(ax), np.argsort(result.values)
    mark_invalid(ax, result)
    earlier = [(c, c.get_label()) for c in ax.containers]  # Curves of other methods.
    curve = ax.errorbar(
        result.values[order], result.coverage[order], result.errors[order], lw=1, ms=4,
        marker="o" if len(order) <= 30 else "", color=colour(len(earlier)), label=result.method,
    )  # fmt: skip
    line = ax.axhline(result.level, color=GREY, ls="--", lw=1)
    label_axis(ax.xaxis, f"true {result.name}", ax.get_xlim())
    ax.set_ylabel("coverage")
    legend(ax, [*earlier, (curve, result.method), (line, percent(result.level))])
    return ax


def _belt(ax: Any, result: Any) -> list[tuple[Any, str]]:
    grid, belt = result.grid, result.belt
    shown = np.r_[grid, result.best, belt[:, 0], belt[:, 1] if result.ordering != "upper" else []]
    across = np.nanmin(shown) - 0.03 * np.ptp(grid), np.nanmax(shown)
    band = ax.fill_betweenx(grid, *belt.clip(*across).T, color=COLOURS[0], alpha=0.3, lw=0)
    limits = grid[0], grid[-1]
    data = ax.axvline(result.best, color=GREY, ls=":", lw=1)
    ends = [end for span in _spans(result, limits) for end in (*span, np.nan)]
    (bar,) = ax.plot([result.best] * len(ends), ends, color=COLOURS[1], lw=3, solid_capstyle="butt")
    ax.set(xlim=across, ylim=limits)
    label_axis(ax.xaxis, f"estimate of {result.names[0]}", across)
    label_axis(ax.yaxis, f"true {result.names[0]}", limits)
    return [(band, f"{percent(result.level)} belt"), (data, "data"), (bar, "interval")]


def _statistic(ax: Any, result: Any) -> list[tuple[Any, str]]:
    (limits,), grid = _frame(ax, result.names, [result.grid]), result.grid
    delta, critical = result.delta, result.critical.reshape(len(grid), -1)
    if result.ordering == "likelihood-ratio":
        ax.set(ylim=(0, 2.5 * np.nanmax(critical) + 0.1), ylabel="−2 Δln L")
    else:
        delta, critical = delta * np.sign(grid - result.best), critical * [1, -1][: len(critical.T)]
        ax.set_ylabel("−2 Δln L, negative below the estimate")
    (data,) = ax.plot(grid, delta, color=INK)
    line = ax.plot(grid, critical, color=COLOURS[0], ls="--")[0]
    bar = _draw_bars(ax, _spans(result, limits), 0, color=COLOURS[1], lw=4, clip_on=False)
    return [(data, "data"), (line, f"{percent(result.level)} critical value"), (bar, "interval")]


def _p_value(ax: Any, result: Any) -> list[tuple[Any, str]]:
    (limits,), p, size = _frame(ax, result.names, [result.grid]), result.p_values, 1 - result.level
    (curve,) = ax.plot(result.grid, p, color=COLOURS[0])
    ax.fill_between(result.grid, p - result.p_errors, p + result.p_errors, alpha=0.3, lw=0)
    ax.axhline(size, color=GREY, ls=":", lw=1)
    bar = _draw_bars(ax, _spans(result, limits), size, color=COLOURS[1], lw=3)
    ax.set(yscale="log", ylim=(size / 30, 1.1), ylabel="p-value")
    return [(curve, "by toys"), (bar, f"{percent(result.level)} interval")]


def _region(ax: Any, result: Any) -> list[tuple[Any, str]]:
    shown = []
    for grid, set_scale in zip(result.grid, (ax.set_xscale, ax.set_yscale), strict=True):
        positive = grid[grid > 0]
        decades = grid[0] >= 0 and 100 * positive[0] < grid[-1] and 4 * np.median(grid) < grid[-1]
        if decades:
            set_scale("log")
        shown.append(positive if decades else grid)
    limits, periods = _frame(ax, result.names, shown), result._periods
    fine, margin = result._answer["fine"], result._answer["margin"]
    ax.contourf(*fine, margin.T, [0, np.inf], colors=[COLOURS[0]], alpha=0.25)
    line = draw_curves(ax, result.contour(), periods, limits, color=COLOURS[0])
    best = np.where(periods, result.best, np.clip(result.best, *np.transpose(limits)))
    point = _draw_point(ax, best, periods, limits, marker="+", color=INK)
    return [(line, percent(result.level)), (point, "best fit")]


def _spans(result: Any, limits: Any) -> list[tuple[float, float]]:
    return pieces(result.interval, result._periods[0], limits)


_KINDS = {"belt": _belt, "statistic": _statistic, "p-value": _p_value}
