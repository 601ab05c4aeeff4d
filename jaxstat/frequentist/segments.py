"""The values of one parameter that a Neyman construction accepts.

With counts the p-value is a sawtooth, and the accepted set has gaps and islands. So every cell of
the grid that could hide a crossing is halved, not only those whose ends differ.
"""

import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from jaxstat.frequentist.acceptance import Test, Tests, testable
from jaxstat.results import Interval
from samplers.minimise import Axis, profile_span
from samplers.periodic import nearest_turn

_POINTS, _POINTS_IF_CHEAP, _MOST_DOUBLINGS = 21, 81, 12
_FINEST = 1e-5  # The narrowest cell, as a share of the interval.


class Belt(NamedTuple):
    """`errors` are those of the interval's ends, and `excess` is their ratio to those wanted."""

    grid: np.ndarray
    tests: list[Test]
    ranges: np.ndarray
    interval: Interval
    errors: tuple[float, float]
    excess: float


def find_belt(
    tests: Tests, axis: Axis, grid: np.ndarray | int | None, precision: float, ordering: str
) -> Belt:
    """Start from a grid, then widen it, refine it and add toys, until the ends are known."""
    scan = _Scan(tests, axis, grid)
    scan.widen()
    while True:
        scan.refine(precision)
        segments, errors = scan.segments(), scan.errors()
        excess = errors.max() / (precision * scan.length(segments))
        if excess <= 1 or not tests.deepen(scan.deciding(), excess):
            break
    errors = np.where(errors > 0, errors.clip(_FINEST * scan.scale), 0)
    interval = scan.interval(segments, f"Neyman, {ordering}")
    ranges = np.array([tests.accepted_range(value) for value in scan.tested(scan.grid)])
    return Belt(scan.grid, scan.results(), ranges, interval, tuple(errors.tolist()), excess)


def holds(segments: Sequence[tuple[float, float]], values: Any, period: float) -> np.ndarray:
    """Which values are in any of the segments."""
    inside = np.zeros(np.shape(values), bool)
    for low, high in segments:
        if period and math.isfinite(high - low):
            inside |= (values - low) % period <= high - low + period * (high < low)
        else:
            inside |= (low <= values) & (values <= high)
    return inside


class _Scan:
    """Periodic values are kept on the turn around the best fit."""

    def __init__(self, tests: Tests, axis: Axis, grid: np.ndarray | int | None) -> None:
        self.tests, self.axis, self.size = tests, axis, tests.size
        experiment, best = tests.experiment, tests.experiment.best
        assert best.search is not None
        z = max(-NormalDist().inv_cdf(self.size / 2), 1)
        rough = profile_span(best.target, best.search, axis, z**2 / 2, rough=True)
        self.scale = min(rough.high - rough.low, 2 * z * rough.widths[0])
        count = _POINTS_IF_CHEAP if tests.shared and tests.lumpy else _POINTS
        values = profile_span(best.target, best.search, axis, z**2 + 2).grid(
            grid if isinstance(grid, int) else count
        )
        values = np.r_[values, grid] if isinstance(grid, np.ndarray) else values
        self.limits = np.array([axis.low, axis.high])
        if axis.period:
            (centre,) = tests.best
            self.limits = centre + axis.period * np.array([-0.5, 0.5])
            offsets = values - experiment.estimate
            values = centre + nearest_turn(offsets, np.array(axis.period))
            values = (
                np.r_[values, self.limits] if np.abs(offsets).max() >= axis.period / 2 else values
            )
        self.grid = np.unique(values.clip(*self.limits))
        self.one_sided = not any(tail.above for tail in tests.tails)

    def results(self) -> list[Test]:
        return [self.tests.at(value) for value in self.tested(self.grid)]

    def widen(self) -> None:
        """Until each end of the grid is a bound, or is rejected by a margin that no gap spans."""
        self.tests.prepare(self.tested(self.grid).tolist())
        for _ in range(_MOST_DOUBLINGS):
            ends = self.grid[[0, -1]]
            p = np.array([self.tests.at(end).p_value for end in self.tested(ends)])
            going = p > self.size / 3
            going[0] = p[0] < min(2 * self.size, 0.9) if self.one_sided else going[0]
            if not (going := going & (ends != self.limits)).any():
                return
            steps = np.outer(np.array([-1, 1])[going], np.ptp(ends) * np.array([0.1, 0.25, 0.5, 1]))
            self.grid = np.union1d(self.grid, (ends[going, None] + steps).clip(*self.limits))
            self.tests.prepare(self.tested(self.grid).tolist())

    def refine(self, precision: float) -> None:
        """Halve cells until they cannot hide a crossing, or halving would only show noise."""
        while True:
            p, errors = self._p_values()
            widths, steps, length = np.diff(self.grid), np.abs(np.diff(p)), self.scale
            noise = np.maximum(errors[1:], errors[:-1])
            split = np.diff(p > self.size) & (steps > 5 * noise)
            if self.tests.lumpy:
                slopes = np.pad(steps / widths, 1)
                steepest = 2 * np.max([slopes[:-2], slopes[1:-1], slopes[2:]], axis=0)
                reach = widths * np.minimum(steepest, 3 * math.sqrt(self.size) / length)
                distance = np.abs(p - self.size)
                split |= (np.minimum(distance[1:], distance[:-1]) < reach) & (reach > 3 * noise)
            split &= widths > length * (_FINEST if self.tests.shared else precision / 4)
            if not split.any():
                return
            middles, toys = self.grid[:-1] + widths / 2, [test.toys for test in self.results()]
            for cell in np.flatnonzero(split):
                self.tests.at(self.tested(middles[cell]), max(toys[cell : cell + 2]))
            self.grid = np.union1d(self.grid, middles[split])

    def segments(self, shift: float = 0) -> np.ndarray:
        """Rows (low, high), if each p-value were higher by `shift` times its error."""
        p, errors = self._p_values()
        p = p + shift * errors
        accepted = p > self.size
        for first, stop in _runs(~accepted):  # A gap that noise could make is closed.
            if first > 0 and stop < len(p) and (p + 2 * errors > self.size)[first:stop].all():
                accepted[first:stop] = True
        # For a normal estimate, these heights are nearly straight.
        heights = np.sqrt(-np.log(p.clip(self.size / 100, 1))) - math.sqrt(-math.log(self.size))

        def end(inside: int, outside: int) -> float:
            if not 0 <= outside < len(p):
                return self.limits[int(outside > 0)]
            share = heights[inside] / (heights[inside] - heights[outside])
            return self.grid[inside] + share * (self.grid[outside] - self.grid[inside])

        return np.reshape([(end(a, a - 1), end(b - 1, b)) for a, b in _runs(accepted)], (-1, 2))

    def errors(self) -> np.ndarray:
        """How far the outer ends move, if the p-values move by their errors."""
        hulls = [rows.flat[[0, -1]] for shift in (0, 1, -1) if (rows := self.segments(shift)).size]
        if len(hulls) == 1:  # The set might as well be empty.
            return np.full(2, np.ptp(hulls[0]) / 2)
        with np.errstate(invalid="ignore"):
            moves = [np.nan_to_num(np.abs(hull - hulls[0]), posinf=np.inf) for hull in hulls[1:]]
        return np.mean(moves, axis=0) if moves else np.zeros(2)

    def length(self, segments: np.ndarray) -> float:
        lengths = np.diff(segments).ravel()
        return float(lengths[np.isfinite(lengths)].max(initial=self.scale))

    def deciding(self) -> list[float]:
        """The values whose p-values set the ends."""
        p, errors = self._p_values()
        crossed = np.pad(np.diff(p > self.size), 1)
        near = crossed[1:] | crossed[:-1] | (np.abs(p - self.size) < 2 * errors)
        return self.tested(self.grid[near]).tolist()

    def interval(self, segments: np.ndarray, kind: str) -> Interval:
        level, axis, pieces = self.tests.level, self.axis, [(a, b) for a, b in segments.tolist()]
        if not pieces:
            return Interval(math.nan, math.nan, level, kind, ())
        low, high = segments.flat[[0, -1]] == self.limits
        if not axis.period:
            return Interval.of(pieces, level, kind, (low, high))
        circle = axis.low, axis.high
        if low and high and len(pieces) == 1:
            return Interval.of([circle], level, kind, (True, True))
        if low and high:
            pieces = [*pieces[1:-1], (pieces[-1][0], pieces[0][1] + axis.period)]
        return Interval.of(pieces, level, kind, (False, False), circle)

    def tested(self, values: np.ndarray) -> np.ndarray:
        return testable(values, self.tests.tails, self.limits, self.scale)

    def _p_values(self) -> np.ndarray:
        return np.transpose([(test.p_value, test.error) for test in self.results()])


def _runs(flags: np.ndarray) -> np.ndarray:
    """The first index and the stop of each run of true values."""
    return np.flatnonzero(np.diff(np.r_[False, flags, False])).reshape(-1, 2)
