"""Profile intervals of a fit."""

from collections.abc import Callable
from statistics import NormalDist
from typing import TypeVar

import numpy as np

from jaxstat.fitting.sandwich import widening
from jaxstat.fitting.subjects import Subject
from jaxstat.model.views import View
from jaxstat.results import Interval
from jaxstat.results.base import warn
from jaxstat.results.interval import check_request
from samplers.minimise import BetterMinimum, Search, adopt, merged, profile_pieces

Answer = TypeVar("Answer")

SIDES = {"two-sided": (-1, 1), "upper": (1,), "lower": (-1,)}


def read_request(level: float, kind: str) -> float:
    """The rise in -ln L that marks the ends of an interval."""
    check_request(level, kind, tuple(SIDES))
    if kind != "two-sided" and level <= 0.5:
        raise ValueError(f"level is {level}, but a one-sided limit needs one above 0.5.")
    return NormalDist().inv_cdf((1 - level) / len(SIDES[kind])) ** 2 / 2


def adopting(view: View, search: Search, ask: Callable[[Search], Answer]) -> tuple[Answer, Search]:
    """Ask, and ask again from any better fit that turns up. Also returns the last search."""
    with view.explaining():
        for _ in range(10):
            try:
                return ask(search), search
            except BetterMinimum as better:
                search = adopt(view.target, search, better.x)
    raise ValueError(
        f"The likelihood keeps rising, now at {view.describe(search.best.x)}, so it has no "
        "profile. Bound the parameters."
    )


def around_best(view: View, search: Search, ask: Callable[[Search], Answer]) -> Answer:
    """`adopting`, for a result that has already stated its best fit."""
    answer, last = adopting(view, search, ask)
    if last is not search:
        warn(
            f"Profiling found a better fit, at {view.describe(last.best.x)}. "
            "This answer is around that one; fit again with it as the start."
        )
    return answer


def profile_interval(
    view: View,
    search: Search,
    subject: Subject,
    level: float,
    kind: str,
    hints: np.ndarray | None = None,
) -> Interval:
    """The interval around every known minimum that is good enough to count."""
    rise, axis = read_request(level, kind), subject.axis
    if isinstance(subject.given, str):
        view.model._elements.bounds(int(view.model._elements.find(subject.given)), kind)

    def ask(search: Search) -> list:
        widened = rise * widening(view, search.best, (axis,))
        return merged(profile_pieces(view.target, search, axis, widened, SIDES[kind], hints))

    pieces = around_best(view, search, ask)
    if not all(piece.lower.converged and piece.upper.converged for piece in pieces):
        warn(
            f"A fit at an end of the interval of {subject.label!r} did not converge, so it may be "
            "too short."
        )
    segments = [(piece.lower.position, piece.upper.position) for piece in pieces]
    at_bounds = pieces[0].lower.at_bound, pieces[-1].upper.at_bound
    return Interval.of(segments, level, kind, at_bounds, axis[1:3] if axis.period else None)
