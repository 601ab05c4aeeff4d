"""Time each diagnostic, ours and ArviZ's, on the same draws."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from benchmarks.problems import load
from benchmarks.worker import report, timed

ARVIZ_PARAMETERS = 40  # All of them would take it minutes.


def jaxstat(problem: str) -> None:
    import jaxstat as js

    names = "rhat", "ess_bulk", "ess_tail", "mcse_mean", "mcse_sd"
    _time(problem, {name: getattr(js.diagnostics, name) for name in names}, None)


def arviz(problem: str) -> None:
    from arviz_stats.base import array_stats

    axes = {"chain_axis": 0, "draw_axis": 1}
    functions = {
        "rhat": partial(array_stats.rhat, **axes),
        "ess_bulk": partial(array_stats.ess, **axes, method="bulk"),
        "ess_tail": partial(array_stats.ess, **axes, method="tail", prob=(0.05, 0.95)),
        "mcse_mean": partial(array_stats.mcse, **axes, method="mean"),
        "mcse_sd": partial(array_stats.mcse, **axes, method="sd"),
    }
    _time(problem, functions, ARVIZ_PARAMETERS)


def _time(problem: str, functions: dict[str, Callable[..., Any]], most: int | None) -> None:
    """Report the seconds for all parameters, and a figure by which to check the first of them."""
    for case, draws in load(problem).cases():
        total, logs = 0.0, 0.0
        for name, function in functions.items():
            values, seconds = timed(function, draws[..., :most])
            seconds *= draws.shape[2] / len(values)
            first = values[:ARVIZ_PARAMETERS].mean()
            report(work=f"{name}, {case}", seconds=seconds, first=first)
            total, logs = total + seconds, logs + np.log(first)
        report(work=f"all five, {case}", seconds=total, first=np.exp(logs / len(functions)))
