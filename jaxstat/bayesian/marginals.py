"""The draws of one scalar, and what follows from them."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from jaxstat.bayesian.density import Density
from jaxstat.model.elements import Elements
from jaxstat.results.interval import Interval, Segment
from samplers.periodic import nearest_to, unwrap


@dataclass(frozen=True, eq=False)
class Marginal:
    """Draws in the order of their chains. If `periodic`, the bounds span one turn."""

    draws: np.ndarray
    ess: float
    bounds: Segment = (-math.inf, math.inf)
    periodic: bool = False

    @property
    def period(self) -> float:
        return self.bounds[1] - self.bounds[0] if self.periodic else 0.0

    @cached_property
    def centred(self) -> np.ndarray:
        """The draws; periodic ones on the turn around their circular mean."""
        return unwrap(self.draws[:, None], np.array([self.period]))[:, 0]

    @cached_property
    def opened(self) -> "Marginal":
        """With any circle cut open where it has fewest draws."""
        if not self.periodic:
            return self
        ordered, window = np.sort(self.draws), int(math.sqrt(len(self.draws))) * 3
        turns = np.r_[ordered, ordered + self.period]
        first = int(np.argmax((turns[window:] - turns[:-window])[: len(ordered)]))
        first += int(np.argmax(np.diff(turns[first : first + window + 1])))
        low = (turns[first] + turns[first + 1]) / 2
        middle = np.median(low + (self.draws - low) % self.period)
        low += self.wrapped(middle) - middle
        return Marginal(low + (self.draws - low) % self.period, self.ess, (low, low + self.period))

    @cached_property
    def density(self) -> Density:
        opened = self.opened
        return Density(opened.draws, opened.ess, opened.bounds)

    @cached_property
    def landmarks(self) -> list[float]:
        """The 0.05%, 3%, 97% and 99.95% points of the opened draws."""
        return np.quantile(self.opened.draws, [0.0005, 0.03, 0.97, 0.9995]).tolist()

    def log_density(self, x: np.ndarray) -> np.ndarray:
        return self.density.log_density(self.on_opened(x))

    def on_opened(self, x: np.ndarray) -> np.ndarray:
        """The same points on the turn of `opened`."""
        middle = np.mean(self.opened.bounds) if self.periodic else 0.0
        return nearest_to(x, middle, self.period)

    def wrapped(self, value: float) -> float:
        return self.bounds[0] + (value - self.bounds[0]) % self.period if self.periodic else value

    def mean(self) -> float:
        if not self.periodic:
            return float(self.draws.mean())
        turn = self.period / (2 * np.pi)
        return self.wrapped(turn * float(np.angle(np.exp(1j * self.draws / turn).mean())))

    def sd(self) -> float:
        return float(self.centred.std(ddof=1))

    def mode(self) -> float:
        return self.wrapped(self.density.mode)

    def extent(self, tail: float) -> Segment:
        """All but two tails, or up to a bound nearby. It may cross a periodic seam."""
        opened = self.opened
        low, high = np.quantile(opened.draws, [tail, 1 - tail]).tolist()
        near = 0.05 * (high - low)
        if self.periodic and high - low > 0.9 * self.period:
            return self.bounds
        return (
            opened.bounds[0] if low - opened.bounds[0] < near else low,
            opened.bounds[1] if opened.bounds[1] - high < near else high,
        )

    def interval(self, level: float, kind: str) -> Interval:
        low, high = self.bounds
        if kind == "hpd":
            segments = self.density.highest(level)
        else:
            tail = (1 - level) / 2 if kind == "central" else 1 - level
            ends = np.quantile(self.centred, [tail, 1 - tail])
            segments = [(low if kind == "upper" else ends[0], high if kind == "lower" else ends[1])]
        at_bounds = segments[0][0] == low, segments[-1][1] == high
        return Interval.of(segments, level, kind, at_bounds, self.bounds if self.periodic else None)


@dataclass(frozen=True, eq=False)
class DiscreteMarginal(Marginal):
    """Draws of a quantity that takes only some values: its `choices`, in rising order."""

    choices: np.ndarray = field(kw_only=True)

    @cached_property
    def indexes(self) -> np.ndarray:
        """Of each draw among the choices."""
        return np.searchsorted(self.choices, self.draws)

    @cached_property
    def counts(self) -> np.ndarray:
        return np.bincount(self.indexes, minlength=len(self.choices))

    def mode(self) -> float:
        return self.choices[self.counts.argmax()]

    def extent(self, tail: float) -> Segment:
        """The values that leave out at most this share on each side."""
        allowed = tail * len(self.draws) * (1 + 1e-12)
        below, above = (
            int((c.cumsum() <= allowed).sum()) for c in (self.counts, self.counts[::-1])
        )
        return self.choices[below], self.choices[-1 - above]

    def interval(self, level: float, kind: str) -> Interval:
        """It holds at least `level`. An "hpd" one is the smallest such set of values."""
        low, high = self.bounds
        if kind == "hpd":
            segments = [
                (self.choices[a], self.choices[b]) for a, b in runs(most(self.counts, level))
            ]
        else:
            ends = self.extent((1 - level) / 2 if kind == "central" else 1 - level)
            segments = [(low if kind == "upper" else ends[0], high if kind == "lower" else ends[1])]
        return Interval.of(segments, level, kind, (segments[0][0] == low, segments[-1][1] == high))


def marginal_of(
    elements: Elements, position: int, draws: np.ndarray, ess: float, kind: str = ""
) -> Marginal:
    """The marginal of an element, for an interval of some kind."""
    bounds, ess = elements.bounds(position, kind), np.fmax(ess, 10)
    if (choices := elements.choices(position)) is not None:
        return DiscreteMarginal(draws, ess, bounds, choices=choices)
    return Marginal(draws, ess, bounds, bool(elements.period[position]))


def derived_marginal(draws: np.ndarray, ess: float) -> Marginal:
    """The marginal of a function of the parameters, which is discrete if it gives integers."""
    values, ess = draws.astype(float), np.fmax(ess, 10)
    if draws.dtype.kind in "iub" and np.ptp(values) < 1e6:
        choices = np.arange(int(draws.min()), int(draws.max()) + 1)
        return DiscreteMarginal(values, ess, choices=choices)
    return Marginal(values, ess)


def most(weights: np.ndarray, level: float) -> np.ndarray:
    """Mark the fewest cells that hold a share `level` of the weight."""
    order = np.argsort(-weights, axis=None, kind="stable")
    held = weights.ravel()[order].cumsum()
    marked = np.zeros(weights.size, bool)
    marked[order[: np.searchsorted(held, level * held[-1] * (1 - 1e-12)) + 1]] = True
    return marked.reshape(weights.shape)


def runs(marked: np.ndarray) -> np.ndarray:
    """The first and last index of each run of marks."""
    return np.flatnonzero(np.diff(np.r_[False, marked, False])).reshape(-1, 2) - [0, 1]
