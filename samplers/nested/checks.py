"""The checks that decide whether a run has converged."""

import math

from samplers.nested import evidence
from samplers.nested.evidence import Counted, Estimate
from samplers.nested.result import Problem
from samplers.nested.shrinking import PARTS, Points, State

_ERRORS = 4  # Standard errors that fail a check.


def insertion(state: State) -> float:
    """The insertion-rank statistic of all rounds together."""
    return sum(each.insertion for each in state.rounds) / math.sqrt(len(state.rounds) or 1)


def problem_of(state: State, points: Points, whole: Counted, excluded: int) -> Problem:
    """The first check of the classical run that fails."""
    if not state.done:
        return Problem.BUDGET
    if not state.rounds:
        return Problem.NONE
    if state.highest.log_likelihood.max() > points.rows.log_likelihood[-1] + 1 + state.spread:
        return Problem.LOST_PEAK
    if abs(insertion(state)) > _ERRORS:
        return Problem.INSERTION
    parts = [points.take(points.parts == part) for part in range(PARTS)]
    counts = [
        evidence.count(p.births, p.rows.log_likelihood, excluded // PARTS, state.memory)
        for p in parts
    ]
    scatter = sum(((part.logz - whole.logz) / (part.error + 0.01)) ** 2 for part in counts)
    if scatter > 1.5 * _ERRORS**2:
        return Problem.PARTS
    return Problem.MIXING if state.memory > 0.9 else Problem.NONE


def disagree(bridge: Estimate, run: Counted) -> bool:
    """Whether the two estimates differ. Counting mean shrinkages leaves the run's a little high."""
    gap = bridge.logz - run.logz + run.error**2 / 4
    return abs(gap) > _ERRORS * math.hypot(bridge.error, run.error) + 0.01
