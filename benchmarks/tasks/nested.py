"""Time one nested sampler on one problem: the cold run first, then the warm seeds.

An entry takes the problem and returns `run(seed) -> Run`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf, sqrt
from statistics import fmean, median
from typing import TYPE_CHECKING

from benchmarks.problems import find
from benchmarks.worker import (
    Record,
    age,
    deadline,
    prepared_answer,
    prepared_data,
    report,
    resolve,
    timed,
)

if TYPE_CHECKING:
    from benchmarks.problems.evidences import Evidence

ERROR, ESS = 0.1, 1000  # the accuracy to which every time is scaled
SEEDS = 10
TOLERANCE = 5  # quoted errors, taken as at least ERROR, beyond which a run has missed
ROOM = 1.25  # times the leading peer's time, for a pilot
BEHIND = 2  # times the leading peer's warm time, beyond which a peer gets no more seeds


@dataclass(frozen=True)
class Run:
    """A finished run. `fixed` is the share of its cost that less accuracy would not save."""

    logz: float
    error: float
    ess: float
    evaluations: int
    fixed: float
    converged: bool = True


def jaxstat(problem: "Evidence") -> Callable[[int], Run]:
    import numpy as np

    import jaxstat as js

    model = problem.model()

    def run(seed: int) -> Run:
        found = js.nested(model, seed=seed, progress=False)
        ess = min(np.min(each) for each in found.ess.values())
        # On default settings no part of the run is optional, so it is never scaled down.
        return Run(found.logz, found.logz_error, ess, found.num_evaluations, 1, found.converged)

    return run


def contestant(
    entry: str, problem: str, compiled: bool, patience: float, leaders: Record, growth: float = 1
) -> None:
    """Run SEEDS warm seeds; fewer if they would pass `patience` seconds, or are far behind.

    If the entry has `compiled` everything, the first run is a warm one too, and a pilot. It is
    given up once `growth` times its time cannot match the best `warm` or `cold` in `leaders`.
    """
    run = resolve(entry)(find(problem)(prepared_data(problem)))
    truth = prepared_answer(problem)["logz"]
    warm, cold = (leaders.get(key) or inf for key in ("warm", "cold"))
    with deadline(max(ROOM * max(warm, cold - age()) / growth, 2) if compiled else inf):
        first = _judge(*timed(run, 0), truth)
    report(first=first | {"seconds": age()})

    runs: list[Record] = []
    for seed in range(SEEDS):
        runs.append(first if compiled and seed == 0 else _judge(*timed(run, seed + 1), truth))
        report(run=runs[-1])
        spent = sum(each["seconds"] for each in runs)
        behind = at_target(runs).get("warm", 0) / warm
        if spent + runs[-1]["seconds"] > patience or (behind > BEHIND and spent > 1):
            break


def at_target(runs: list[Record], first: Record | None = None) -> Record:
    """The warm and cold seconds and the evaluations for an RMS error of ERROR and an ESS of ESS.

    Seeds short of SEEDS count with the error that the sampler quotes. A run that missed the answer
    has no time, but its miss counts in the RMS.
    """
    figures = {
        key: median(run[key] for run in runs) for key in ("ess", "evaluations", "fixed", "error")
    }
    squares = [run["offset"] ** 2 for run in runs] + [figures["error"] ** 2] * (SEEDS - len(runs))
    rms, seconds = sqrt(fmean(squares)), median(run["seconds"] for run in runs)
    scale = max((rms / ERROR) ** 2, ESS / figures["ess"], figures["fixed"])
    figures |= {"rms": rms, "seconds": seconds, "scale": scale, "seeds": len(runs)}
    misses = [run["miss"] for run in runs if run["miss"]]
    if misses:
        figures["note"] = f"{len(misses)} of {len(runs)} warm runs missed: {misses[0]}"
    if 2 * len(misses) >= len(runs) or not scale < inf:
        return figures
    figures["warm"] = scale * median(inf if run["miss"] else run["seconds"] for run in runs)
    figures["needed"] = scale * figures["evaluations"]
    if first and first["miss"]:
        figures.setdefault("note", f"the cold run missed: {first['miss']}")
    elif first:
        figures["cold"] = first["seconds"] + (scale - 1) * seconds
    return figures


def _judge(run: Run, seconds: float, truth: float) -> Record:
    offset, miss = float(run.logz) - truth, None
    if not run.converged:
        miss = "it did not converge"
    elif not abs(offset) <= TOLERANCE * max(run.error, ERROR):
        miss = f"ln Z is off by {offset:+.2f} ± {run.error:.2f}"
    figures = {key: float(getattr(run, key)) for key in ("error", "ess", "evaluations", "fixed")}
    return figures | {"seconds": seconds, "offset": offset, "miss": miss}
