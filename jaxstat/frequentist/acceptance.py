"""The test of one hypothesis after another by toys, from which a Neyman construction is made."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxstat.frequentist.experiment import Experiment, Point
from jaxstat.frequentist.pool import Pool
from jaxstat.frequentist.statistics import STATISTICS, Profiled, Statistic, t
from jaxstat.frequentist.tails import TIE, error_of
from jaxstat.frequentist.toys import Toys
from samplers.periodic import nearest_turn
from samplers.runtime import Verdict


def _deficit(fits: Profiled) -> Any:
    """t with the sign of μ - μ̂. Unlike μ̂, it also ranks the data whose fits are on a bound."""
    return np.sign(fits.value - fits.estimate) * t(fits)


_DEFICIT = Statistic(_deficit, False, True, False)
_EXCESS = Statistic(lambda fits: -_deficit(fits), False, False, True)
# The statistics in whose upper tails an ordering rejects, with equal shares of 1 - level.
ORDERINGS = {
    "likelihood-ratio": (STATISTICS["t"],),
    "upper": (_DEFICIT,),
    "central": (_DEFICIT, _EXCESS),
}

_PILOT, _FIRST_IN_TAIL, _FIRST_SHARED, _FOR_EXACT_SUMS = 2000, 100, 10_000, 2**18
_MOST_TRUTHS = 100


class Test(NamedTuple):
    """One hypothesis. `critical` has a value for each tail."""

    p_value: float
    error: float
    delta: float
    critical: np.ndarray
    toys: int
    failed: float  # The probability of toys whose fits failed.


class Tests:
    """Toys for any hypotheses, with the nuisances at their best fits under each.

    Each hypothesis has toys of its own, unless another hypothesis costs little on toys that are
    already fitted: with no nuisances, or few distinct toys. Then all share one reweighted pool.

    Attributes
    ----------
    lumpy
        Whether toys repeat, so that p-values jump as datasets swap ranks.
    """

    def __init__(
        self, experiment: Experiment, ordering: str, level: float, toys: int | None,
        rng: np.random.Generator, report: Callable[[Verdict], None],
    ) -> None:  # fmt: skip
        self.experiment, self.tails, self.size = experiment, ORDERINGS[ordering], 1 - level
        self._rng, self._report, self._fixed = rng, report, toys is not None
        self.level = float(level)
        self._pool = Pool(experiment, rng)
        dimensions = len(experiment.names)
        distinct = Toys(experiment, [experiment.best], [_PILOT], rng).family.count / _PILOT
        self.lumpy, alone = distinct < 0.5, experiment.view.target.size == dimensions
        self.shared = self._pool.reweights and not self._fixed and (self.lumpy or alone)
        if not self.shared:
            first = _FIRST_IN_TAIL / self.size * (10 if self.lumpy else 1) / dimensions**2
        else:  # Weights reach any tail.
            first = _FOR_EXACT_SUMS if self.lumpy else _FIRST_SHARED / dimensions**2
        self.most = toys or self._pool.budget // (dimensions**2 if self.shared else 2)
        self._first = toys or min(math.ceil(first), self.most)
        self._own: dict[tuple[float, ...], Pool] = {}
        self._tests: dict[tuple[float, ...], Test] = {}
        self._truths: list[Point] = []
        self.drawn = self._expected = 0

    @property
    def exact(self) -> bool:
        return self.shared and self._pool.exact

    @property
    def best(self) -> tuple[float, ...]:
        """The estimates, within the bounds even if they are periodic."""
        return self._key(self.experiment.best.x[self.experiment.columns])

    def prepare(self, hypotheses: Sequence[Any]) -> None:
        """Announce hypotheses that span all those to come."""
        self._expected = len(hypotheses) + 10
        if self.shared:
            places = np.unique(np.linspace(0, len(hypotheses) - 1, _MOST_TRUTHS).astype(int))
            points = [self.experiment.at(self._key(hypotheses[i])) for i in places]
            self._truths = [point for point in points if point.search] or [self.experiment.best]
            self._pool.clear()
            self._share(self._first)

    def at(self, hypothesis: Any, toys: int = 0) -> Test:
        """The test of a hypothesis. A new one starts with at least this many toys."""
        key = self._key(hypothesis)
        if key not in self._tests:
            self._tests[key] = self._test(key, max(toys, self._first))
            done = len(self._tests)
            self._report(Verdict(False, done / max(self._expected, done + 5), self.drawn))
        return self._tests[key]

    def deepen(self, hypotheses: Sequence[Any], excess: float) -> bool:
        """Add toys to cut errors that are this many times too large. False if none can be."""
        growth, before = float(np.clip(1.2 * excess**2, 1.5, 8)), self.drawn
        if self._fixed:
            return False
        if self.shared:
            if (room := self.most - self._pool.size) > self.most / 10:
                self._share(min((growth - 1) * self._pool.size, room))
            return self.drawn > before
        sizes = {key: self._own[key].size for key in map(self._key, hypotheses) if key in self._own}
        wanted = min(math.ceil(growth * min(sizes.values(), default=0)), self.most)
        for key in (key for key, size in sizes.items() if size < wanted):
            self._tests[key] = self._test(key, wanted)
        return self.drawn > before

    def accepted_range(self, value: float) -> tuple[float, float]:
        """The estimates that remain when as many are cut from each side as the test rejects there.

        If the estimate is all that the data say, that is exactly the range that is accepted.
        """
        experiment, key, test = self.experiment, self._key(value), self.at(value)
        if not test.toys:
            return math.nan, math.nan
        pool = self._pool if self.shared else self._own[key]
        period = experiment.view.target.period[experiment.columns[0]]

        def offset(fits: Profiled) -> Any:
            return nearest_turn(fits.estimate - fits.value, period)

        def rejected_side(fits: Profiled) -> Any:
            return np.sign(offset(fits)) * ~accepts(self.tails, fits, test.critical)

        offsets, sides = (
            pool.distribution(self.tails[0]._replace(function=f), key, experiment.at(key))
            for f in (offset, rejected_side)
        )
        ends = []
        for side in (-1, 1):
            cut = sides.weights[sides.values == side].sum(dtype=float) + 1e-6
            place = np.searchsorted(offsets.weights[::side].cumsum(dtype=float), cut)
            ends.append(value + offsets.values[::side][min(place, len(offsets.values) - 1)])
        return ends[0], ends[1] if any(t.above for t in self.tails) else experiment.high[0]

    def release(self) -> None:
        """Free the toys of the hypotheses that have been tested."""
        self._own.clear()

    def _key(self, hypothesis: Any) -> tuple[float, ...]:
        experiment, values = self.experiment, np.ravel(hypothesis).astype(float)
        for i in np.flatnonzero(experiment.view.target.period[experiment.columns]):
            low, high = experiment.low[i], experiment.high[i]
            values[i] = low + (values[i] - low) % (high - low)
        return tuple(values.tolist())

    def _share(self, toys: float) -> None:
        self._pool.add(self._truths, [toys / len(self._truths)] * len(self._truths))
        self._tests.clear()
        self.drawn += math.ceil(toys)

    def _test(self, key: tuple[float, ...], toys: int) -> Test:
        experiment, pool = self.experiment, self._pool
        truth, best = experiment.at(key), experiment.best
        if truth.search is None:
            return Test(0, 0, math.inf, np.full(len(self.tails), np.nan), 0, 0)
        if not self.shared:
            pool = self._own.setdefault(key, Pool(experiment, self._rng, reweight=False))
            self.drawn += toys - pool.size
            pool.add([truth], [toys - pool.size])

        found = [pool.distribution(tail, key, truth) for tail in self.tails]
        observed = Profiled(key[0], experiment.estimate, truth.log_likelihood, best.log_likelihood)
        areas = [d.sf(tail.function(observed)) for d, tail in zip(found, self.tails, strict=True)]
        p = np.minimum(len(areas) * min(areas, key=lambda area: area[0]), 1)
        critical = np.array([d.isf(self.size / len(found))[0] for d in found])
        error = float(error_of(p))
        if not self.shared:  # The binomial error is steadier, and not 0 if no toy is in the tail.
            share = max(p[0] / len(areas), 1 / toys)
            error = len(areas) * math.sqrt(share * max(1 - share, 0) / toys)
        return Test(float(p[0]), error, experiment.delta(key), critical, pool.size, found[0].failed)


def testable(values: Any, tails: Sequence[Statistic], limits: Any, scale: float) -> Any:
    """On a bound all fits that end there tie, so signed orderings are tested just inside it."""
    margin = 0 if all(tail.above and tail.below for tail in tails) else 2e-4 * scale
    return np.clip(values, limits[0] + margin, limits[1] - margin)


def accepts(tails: Sequence[Statistic], fits: Profiled, critical: np.ndarray) -> np.ndarray:
    """Which datasets are within the critical values, whose last axis is that of the tails."""
    return (np.stack([tail.function(fits) for tail in tails], -1) <= critical + TIE).all(axis=-1)
