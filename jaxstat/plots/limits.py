"""Tails of test statistics, CLs scans, and what an experiment can find."""

from typing import Any

import numpy as np

from jaxstat.plots.panels import one_panel
from jaxstat.plots.style import COLOURS, GREY, INK, colour, label_axis, legend, mark_invalid
from jaxstat.results.table import percent

_BAND_COLOURS = "#f0e442", "#009e73"


def plot_tails(result: Any, tails: dict, statistic: str, observed: float, ax: Any) -> Any:
    ax, entries = one_panel(ax), []
    truths = list(dict.fromkeys(label.rpartition(",")[0] for label in tails))
    for label, (values, tail) in tails.items():
        truth, _, method = label.rpartition(", ")
        style = {"ls": "--", "lw": 1} if method == "formula" else {"drawstyle": "steps-pre"}
        shown = np.where(tail > 0, tail, np.nan)
        entries.append(
            (ax.plot(values, shown, color=colour(truths.index(truth)), **style)[0], label)
        )
    if np.isfinite(observed):
        entries.append((ax.axvline(observed, color=INK, lw=1), "observed"))
    least = min(np.interp(observed, *pair) or 1 for pair in tails.values())
    ax.set(yscale="log", ylim=(max(min(least / 30, 1e-3), 1e-300), 1.3), xlim=(0, None))
    ax.set(xlabel=statistic, ylabel="probability of this or more")
    legend(ax, entries)
    mark_invalid(ax, result)
    return ax


def plot_cls_scan(limit: Any, ax: Any) -> Any:
    from scipy.interpolate import PchipInterpolator

    ax, scan = one_panel(ax), limit.scan
    values = np.linspace(scan["values"][0], scan["values"][-1], 200)
    heights = np.sqrt(-2 * np.log(np.c_[scan["observed"], scan["expected"]].clip(1e-300, 1)))
    curves = np.exp(-(PchipInterpolator(scan["values"], np.nan_to_num(heights))(values).T ** 2) / 2)
    bands = [
        (
            ax.fill_between(values, curves[3 - n], curves[3 + n], color=shade, lw=0),
            f"expected ± {n}σ",
        )
        for n, shade in zip((2, 1), _BAND_COLOURS, strict=True)
    ]
    (median,), (seen,) = (
        ax.plot(values, curves[3], "--", color=INK, lw=1),
        ax.plot(values, curves[0], color=INK),
    )
    ax.axhline(1 - limit.level, color=COLOURS[1], lw=1)
    (mark,) = ax.plot(limit.observed, 1 - limit.level, "o", color=COLOURS[1])
    ax.set(yscale="log", ylim=((1 - limit.level) / 30, 1.2), xlim=values[[0, -1]], ylabel="CLs")
    label_axis(ax.xaxis, limit.name, ax.get_xlim())
    label = f"{percent(limit.level)} limit: {limit.observed:.3g}"
    legend(
        ax,
        [(seen, "observed"), (mark, label), (median, "expected"), *bands[::-1]],
        loc="lower left",
    )
    mark_invalid(ax, limit)
    return ax


def plot_power(result: Any, ax: Any) -> Any:
    ax, order = one_panel(ax), np.argsort(np.ravel(result.values))
    values, power, errors = (
        np.ravel(a)[order] for a in (result.values, result.power, result.errors)
    )
    ax.errorbar(values, power, errors, marker="o", ms=3, color=COLOURS[0])
    ax.axhline(0.5, color=GREY, ls=":", lw=1)
    ax.set(ylim=(-0.02, 1.02), ylabel=f"probability of {result.sigma:g}σ or more")
    label_axis(ax.xaxis, result.name, ax.get_xlim())
    mark_invalid(ax, result)
    return ax


def plot_sensitivity(result: Any, labels: list[str], ax: Any) -> Any:
    ax, errors = one_panel(ax, (6.0, 2.0)), [result.discovery_error, result.exclusion_error]
    signals = np.nan_to_num([result.discovery, result.exclusion], posinf=0)
    ax.barh(labels, signals, 0.6, xerr=np.nan_to_num(errors, posinf=0), color=COLOURS[:2])
    label_axis(ax.xaxis, result.name, ax.get_xlim())
    mark_invalid(ax, result)
    return ax
