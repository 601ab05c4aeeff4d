"""Profiles, contours, and their comparison with a posterior."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxstat.fitting.intervals import read_request
from jaxstat.plots.panels import one_panel
from jaxstat.plots.style import (
    COLOURS,
    DASHES,
    GREY,
    INK,
    label_axis,
    legend,
    mark_invalid,
    pieces,
    turns,
)  # fmt: skip
from jaxstat.results.table import percent

_TOP = 9.0  # In -2 Δln L.


def plot_profile(profile: Any, ax: Any, levels: list[float]) -> Any:
    ax, entries = one_panel(ax), []
    mark_invalid(ax, profile)
    if len(profile.names) == 2:
        curves = [profile.contour(level=level) for level in levels]
        limits = _frame(ax, profile.names, profile.grid, [c for each in curves for c in each])
        for level, each, dashes in zip(levels, curves, DASHES * len(levels), strict=False):
            line = draw_curves(ax, each, profile._periods, limits, color=COLOURS[1], ls=dashes)
            entries.append((line, percent(level)))
        point = _draw_point(ax, profile.best, profile._periods, limits, marker="+", color=INK)
        legend(ax, [*entries, (point, "best fit")])
        return ax

    order = np.argsort(profile.grid)
    heights = [2 * read_request(level, "two-sided") for level in levels]
    limits = _frame(ax, profile.names, [profile.grid])[0]
    ax.plot(profile.grid[order], profile.delta[order], color=COLOURS[1])
    for level, height, dashes in zip(levels, heights, DASHES * len(levels), strict=False):
        spans = pieces(profile.interval(level=level), profile._periods[0], limits)
        entries.append((_draw_bars(ax, spans, height, color=INK, ls=dashes, lw=1), percent(level)))
    least = np.min(profile.delta, initial=1e9)
    top = max(_TOP, 1.3 * max(heights, default=0))
    ax.set_ylim(0, top if least < top / 2 else None)
    ax.set_ylabel("−2 Δln posterior" if profile.fit._is_map else "−2 Δln L")
    legend(ax, entries)
    return ax


def plot_comparison(comparison: Any, ax: Any) -> Any:
    ax, c, level = one_panel(ax), comparison, percent(comparison.level)
    mark_invalid(ax, c)
    if len(c.names) == 2:
        limits = _frame(ax, c.names, c.grid, [*c.profile_interval, *c.credible_interval])
        place = c._periods, limits
        entries = [
            (draw_curves(ax, c.profile_interval, *place, color=COLOURS[1]), f"profile, {level}"),
            (
                draw_curves(ax, c.credible_interval, *place, color=COLOURS[0], ls="--"),
                f"marginal, {level}",
            ),
            (_draw_point(ax, c.mle, *place, marker="+", color=COLOURS[1]), "MLE"),
            (_draw_point(ax, c.map, *place, marker="x", color=COLOURS[2]), "MAP"),
            (_draw_point(ax, c.mean, *place, marker=".", color=COLOURS[0]), "posterior mean"),
        ]
        legend(ax, entries)
        return ax

    order, limits = np.argsort(c.grid), _frame(ax, c.names, [c.grid])[0]
    curves = [
        (c.profile, "profile", {"color": COLOURS[1]}),
        (c.penalised, "with priors", {"color": COLOURS[2], "ls": ":"}),
        (c.marginal, "marginal", {"color": COLOURS[0], "ls": "--"}),
    ]
    entries = [
        (ax.plot(c.grid[order], curve[order], **style)[0], label)
        for curve, label, style in curves
        if not np.isnan(curve).all()
    ]
    # A density that peaks at a bound may have most of its mass far below that peak.
    low, high = c.credible_interval
    within = c.marginal[(c.grid > low) & (c.grid < high) & np.isfinite(c.marginal)]
    top = float(np.clip(5 + within.max(initial=0), _TOP, 100))
    bars = (c.profile_interval, -0.5, COLOURS[1]), (c.credible_interval, -1.0, COLOURS[0])
    for interval, height, shade in bars:
        _draw_bars(
            ax, pieces(interval, c._periods[0], limits), height * top / _TOP, color=shade, lw=4
        )
    ax.axhline(0, color=GREY, lw=0.5)
    ax.set(ylim=(-top / 6, top), yticks=np.arange(int(top**0.5) + 1) ** 2, ylabel="−2 Δln")
    legend(ax, entries, title=f"bars: {level} intervals", title_fontsize="small")
    return ax


def draw_curves(
    ax: Any, curves: list[np.ndarray], periods: Sequence[float], limits: Any, **style: Any
) -> Any:
    """One line through all the curves, on every turn that is in view."""
    parts = [np.r_[copy, [[np.nan] * 2]] for copy in in_view(curves, periods, limits)]
    return ax.plot(
        *np.concatenate([np.zeros((0, 2)), *parts]).T, scalex=False, scaley=False, **style
    )[0]


def in_view(curves: list[np.ndarray], periods: Sequence[float], limits: Any) -> list[np.ndarray]:
    """The curves, with a copy for each turn of a periodic axis that is within the limits."""
    return [
        curve + np.array([right, up])
        for curve in curves
        for right in turns(periods[0], curve[:, 0].min(), curve[:, 0].max(), limits[0])
        for up in turns(periods[1], curve[:, 1].min(), curve[:, 1].max(), limits[1])
    ]


def _draw_point(ax: Any, point: Any, periods: Sequence[float], limits: Any, **style: Any) -> Any:
    points = [np.array([point])] if np.isfinite(point).all() else []
    return draw_curves(ax, points, periods, limits, ls="", ms=9, clip_on=False, **style)


def _draw_bars(ax: Any, spans: list[tuple[float, float]], height: float, **style: Any) -> Any:
    x = [end for span in spans for end in (*span, np.nan)]
    return ax.plot(x, np.full(len(x), height), solid_capstyle="butt", **style)[0]


def _frame(ax: Any, names: Any, grids: Any, curves: Sequence[np.ndarray] = ()) -> list[Any]:
    """Set and label the axes that hold the grids and curves, and return their limits."""
    limits = []
    for index, (axis, name, grid) in enumerate(
        zip((ax.xaxis, ax.yaxis), names, grids, strict=False)
    ):
        values = np.concatenate([grid, *(curve[:, index] for curve in curves)])
        limits.append(
            axis.get_major_locator().nonsingular(values.min(), values.max())
            if not np.ptp(values)
            else (values.min(), values.max())
        )
        if 0 < 100 * values.min() < values.max() and np.median(grid) < values.max() / 12:
            (ax.set_yscale if index else ax.set_xscale)("log")
        (ax.set_ylim if index else ax.set_xlim)(limits[-1])
        label_axis(axis, name, limits[-1])
    return limits
