"""The distribution of a test statistic by toys.

Where the likelihood is the density of the toys, as in a model made from distributions, toys drawn
at any truths serve for every other: each is weighted by its density there over that under the
mixture of all that were drawn (Veach and Guibas 1995). That reaches far tails, and makes a p-value
a smooth function of the tested value. If the data are counts, each distinct dataset counts once,
over the chance that it would come up at all (Horvitz and Thompson 1952). So where nearly all have
come up, the answer is an exact sum.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from jaxstat.frequentist.experiment import Experiment, Hypothesis, Point
from jaxstat.frequentist.statistics import Profiled, Statistic
from jaxstat.frequentist.tails import TIE, ToyDistribution, error_of
from jaxstat.frequentist.toys import Toys
from samplers.runtime import Verdict

_REPLICAS = 33
_MOST_TOYS, _LEAST_BUDGET, _WORK = 2**20, 2000, 1e9
_MOST_UNSEEN = 1e-3  # The share of toys that were unlikely to come up, for sums to count as exact.


class _Batch:
    """`mixture` is the log of how often all draws so far would give each distinct toy."""

    def __init__(self, toys: Toys, rng: np.random.Generator) -> None:
        self.toys, self.size, self.copies = toys, len(toys.index), np.bincount(toys.index)
        count = len(self.copies)
        self.signs = 2 * rng.integers(2, size=(_REPLICAS, count), dtype=np.int8) - 1
        self.signs[0] = 0
        self.mixture, self.failed = np.full(count, -np.inf), np.zeros(count, bool)
        self.fresh = np.ones(count, bool)  # Which are in no earlier batch.

    def mix(self, draws: Sequence[tuple[Point, int]]) -> None:
        for truth, count in draws:
            term = self.toys.log_likelihood(truth) + math.log(count)
            self.mixture = np.logaddexp(self.mixture, np.where(np.isnan(term), -np.inf, term))

    def drew(self, truth: Point) -> bool:
        return any(np.array_equal(own.x, truth.x) for own in self.toys.truths)


class Pool:
    """A growing stock of toys of one experiment.

    Attributes
    ----------
    reweights : bool
        Whether toys serve for truths other than their own.
    budget : int
        The most toys that a question should ask for unbidden.
    """

    def __init__(
        self, experiment: Experiment, rng: np.random.Generator,
        on_block: Callable[[Verdict], None] | None = None, reweight: bool = True,
    ) -> None:  # fmt: skip
        self.experiment, self._rng, self._on_block = experiment, rng, on_block
        self.reweights = reweight and experiment.model._likelihood.is_density
        target = experiment.view.target
        self.budget = int(
            np.clip(_WORK / (target.work * (1 + target.size / 5)), _LEAST_BUDGET, _MOST_TOYS)
        )
        self.clear()

    @property
    def size(self) -> int:
        return sum(batch.size for batch in self._batches)

    @property
    def failed(self) -> int:
        """The toys of which any fit has failed."""
        return sum(int(batch.copies @ batch.failed) for batch in self._batches)

    @property
    def exact(self) -> bool:
        """Whether nearly every dataset that could come up has done so."""
        if not self._summed:
            return False
        lone = sum(np.count_nonzero(b.fresh & (b.mixture < 0.5)) for b in self._batches)
        return bool(lone < _MOST_UNSEEN * self.size)

    def count(self, truth: Point) -> int:
        """The toys that serve for a truth."""
        return sum(batch.size for batch in self._serving(truth))

    def add(self, truths: Sequence[Point], counts: Sequence[float]) -> None:
        """Draw about this many more at each truth."""
        totals: dict[bytes, tuple[Point, float]] = {}
        for truth, count in zip(truths, counts, strict=True):
            key = truth.x.tobytes()
            totals[key] = truth, count + totals.get(key, (truth, 0))[1]
        draws = [(truth, math.ceil(count)) for truth, count in totals.values()]
        for group in [draws] if self.reweights else [[draw] for draw in draws]:
            points, numbers = zip(*group, strict=True)
            batch = _Batch(
                Toys(self.experiment, points, numbers, self._rng, self._on_block), self._rng
            )
            if self.reweights:
                self._join(batch, group)
            self._batches.append(batch)

    def cover(self, truth: Point) -> None:
        """Draw toys at a truth too, if those at hand are unlike its own."""
        if self.reweights and truth.x.tobytes() not in self._draws:
            totals = self._weights(truth).sum(axis=1)
            if not max(abs(totals[0] - 1), error_of(totals)) < (2e-3 if self.exact else 0.06):
                self.add([truth], [self.size / 6])

    def fill(self, null: Point, others: Sequence[Point], count: int) -> None:
        """Have `count` toys for the null, and as many for each of the others; or, if toys are
        reweighted, for all of those together.
        """
        if not self.reweights:
            for truth in (null, *others):
                if (missing := count - self.count(truth)) > 0:
                    self.add([truth], [missing])
        elif (missing := count - self.size // 2) > 0:
            shares = [missing / len(others)] * len(others) if others else []
            self.add([null, *others], [missing * (1 if others else 2), *shares])

    def clear(self) -> None:
        self._batches: list[_Batch] = []
        self._draws: dict[bytes, tuple[Point, int]] = {}
        self._summed = False

    def distribution(
        self, statistic: Statistic, tested: Hypothesis, truth: Point
    ) -> ToyDistribution:
        """That of the statistic for a tested value, if the truth is this."""
        values, failed, value = [], [], np.ravel(np.array(tested))[0]
        for batch in self._serving(truth):
            free = batch.toys.fit(None, batch.fresh)
            # A one-sided statistic is 0 on the other side, with no further fit.
            spared = np.zeros(len(batch.fresh), bool)
            if not (statistic.below and statistic.above):
                spared = (free.estimates[:, 0] - value) * (1 if statistic.below else -1) >= 0
            held = batch.toys.fit(tested, batch.fresh & ~spared)
            heights = np.where(spared, free.log_likelihood, held.log_likelihood)
            fits = Profiled(
                value, free.estimates[:, 0], heights, free.log_likelihood, null=-math.inf
            )
            batch.failed |= free.failed | held.failed
            values.append(statistic.function(fits)[batch.fresh])
            failed.append((free.failed | held.failed)[batch.fresh])
        return ToyDistribution(np.concatenate(values), self._weights(truth), np.concatenate(failed))

    def centre(self, found: ToyDistribution, value: float, like: Point) -> list[Point]:
        """The mean best fit of the toys in a tail, if it has any: the truth that best fills it."""
        x = np.concatenate(
            [batch.toys.fit(None, batch.fresh).x[batch.fresh] for batch in self._batches]
        )
        x = x[found.order]
        weights = found.weights * (found.values >= value - TIE) * np.isfinite(x).all(axis=1)
        if not weights.sum() > 0:
            return []
        mean = weights / weights.sum() @ np.nan_to_num(x)
        point = self.experiment.injected(like._replace(x=mean), mean[self.experiment.columns])
        return [point] * self.experiment.can_draw(point)

    def _serving(self, truth: Point) -> list[_Batch]:
        return [batch for batch in self._batches if self.reweights or batch.drew(truth)]

    def _join(self, batch: _Batch, draws: list[tuple[Point, int]]) -> None:
        codes = batch.toys.codes
        if not self._batches:
            self._summed = codes is not None and len(codes) < batch.size
        for earlier in self._batches:
            earlier.mix(draws)
            if self._summed and codes is not None and earlier.toys.codes is not None:
                batch.fresh &= ~np.isin(codes, earlier.toys.codes)
        for truth, count in draws:
            key = truth.x.tobytes()
            self._draws[key] = truth, count + self._draws.get(key, (truth, 0))[1]
        batch.mix(list(self._draws.values()))

    def _weights(self, truth: Point) -> np.ndarray:
        parts = []
        for batch in self._serving(truth):
            weights, noise = 1.0 * batch.copies, batch.copies**-0.5
            if self.reweights:
                ratio = np.nan_to_num(np.exp(batch.toys.log_likelihood(truth) - batch.mixture))
                weights = batch.copies * ratio
                if self._summed:
                    expected = np.exp(batch.mixture).clip(1e-300)
                    weights, noise = ratio * expected / -np.expm1(-expected), np.exp(-expected / 2)
            parts.append((weights + batch.signs * (weights * noise)).compress(batch.fresh, axis=1))
        weights = np.concatenate(parts, axis=1) if len(parts) > 1 else parts[0]
        own = self._draws.get(truth.x.tobytes(), (truth, 0))[1]
        if not self.reweights or (own > 0.3 * self.size and not self.exact):
            weights /= weights.sum(axis=1, keepdims=True).clip(1e-300)
        return weights
