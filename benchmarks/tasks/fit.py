"""Time one minimiser on one problem: the cold call first, then warm repeats.

A contestant's entry takes the problem's name, data and answer, and gives `{setting: fit}`, where
`fit() -> Found` starts afresh each time. Only the first setting has a cold time.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from statistics import median
from typing import Any

from benchmarks.problems import find
from benchmarks.worker import Record, age, prepared_answer, prepared_data, report, resolve, timed

LOG_L_TOLERANCE = 1e-3
INTERVAL_TOLERANCE = 0.01  # of the half-width
MAX_REPEATS = 200
REPEAT_SECONDS = 1.0


@dataclass(frozen=True)
class Found:
    """The minimum reached, or a function that works it out afterwards, and profile intervals."""

    minimum: float | Callable[[], float]
    intervals: dict[str, tuple[float, float]] = field(default_factory=dict)
    evaluations: int | None = None
    valid: bool = True


def one_start(name: str, data: Record, answer: Record) -> dict[str, Callable[[], Found]]:
    """jaxstat as a local minimiser, from the peers' start."""
    return {"starts=1": _jaxstat(name, data, answer, start=answer["start"], starts=1)}


def default(name: str, data: Record, answer: Record) -> dict[str, Callable[[], Found]]:
    return {"default": _jaxstat(name, data, answer)}


def _jaxstat(name: str, data: Record, answer: Record, **options: Any) -> Callable[[], Found]:
    import jaxstat as js

    problem = find(name)(data)
    model = problem.model()

    def with_intervals() -> Found:
        fit = js.fit(model, **options)
        assert fit.errors  # they are computed on first use, and the peers compute theirs
        intervals = {name: fit.interval(name) for name in answer["intervals"]}
        ends = {name: (interval.low, interval.high) for name, interval in intervals.items()}
        return Found(-fit.log_likelihood, ends, getattr(fit, "num_evaluations", None), fit.valid)

    def mode() -> Found:
        fit = js.fit_map(model, **options)
        (values,) = fit.values.values()
        evaluations = getattr(fit, "num_evaluations", None)
        return Found(lambda: -problem.log_density(values.ravel()), {}, evaluations, fit.valid)

    return with_intervals if "intervals" in answer else mode


def contestant(entry: str, problem: str, repeats: int) -> None:
    """Report the cold time, and the median of at least `repeats` warm ones unless that is 0."""
    answer = prepared_answer(problem)
    settings = resolve(entry)(problem, prepared_data(problem), answer)
    for position, (setting, fit) in enumerate(settings.items()):
        found = fit()
        cold = None if position else age()
        seconds: list[float] = []
        while repeats and len(seconds) < MAX_REPEATS:
            found, took = timed(fit)
            seconds.append(took)
            if len(seconds) >= repeats and sum(seconds) > REPEAT_SECONDS:
                break
        if miss := _miss(found, answer):
            report(setting=setting, note=f"missed: {miss}")
        else:
            times = {"cold": cold, "warm": median(seconds) if repeats else None}
            report(setting=setting, evaluations=found.evaluations, **times)


def _miss(found: Found, answer: Record) -> str | None:
    if not found.valid:
        return "it reports failure"
    minimum = found.minimum() if callable(found.minimum) else found.minimum
    if not abs(excess := minimum - answer["minimum"]) <= LOG_L_TOLERANCE:
        return f"its minimum is off by {excess:.2g}"
    for name, (low, high) in answer.get("intervals", {}).items():
        for end, expected in zip(found.intervals[name], (low, high), strict=True):
            if not (error := abs(end - expected) / (high - low) * 2) <= INTERVAL_TOLERANCE:
                return f"the interval of {name} is off by {error:.1%}"
    return None
