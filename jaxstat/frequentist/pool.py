"""The distribution of a test statistic by toys.

Where the likelihood is the density of the toys, as in a model made from distributions, toys drawn
at any truths serve for every other: each is weighted by its density there over that under the
mixture of all that were drawn (Veach and Guibas 1995). That reaches far tails, and makes a p-value
a smooth function of the tested value. If toys repeat so often that nearly every dataset has come
up, their probabilities are summed instead, and the answer is exact.

Errors come from the scatter of random halves of the toys, so every figure has a leading axis of
replicas, the first of which uses them all.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jaxstat.frequentist.experiment import Experiment, Hypothesis, Point
from jaxstat.frequentist.statistics import Profiled, Statistic
from jaxstat.frequentist.toys import Toys
from samplers.mixtures.mixture import log_sum
from samplers.runtime import Verdict

TIE = 1e-5  # Statistics this close are within the minimiser's noise.
_HALVES = 32
_MOST_TOYS, _LEAST_BUDGET, _WORK = 2**20, 2000, 4e9
_MOST_UNSEEN = 1e-3  # The share of toys that came up just once, for sums to count as exact.


class ToyDistribution:
    """Values of a statistic, with weights shaped (replica, toy).

    Attributes
    ----------
    failed : float
        The probability of the toys whose fits failed. Those with no value count as extreme.
    """

    def __init__(self, values: np.ndarray, weights: np.ndarray, failed: np.ndarray) -> None:
        values = np.where(np.isnan(values), np.inf, values)
        order = np.argsort(-values)
        self.values, self.weights = values[order], weights[0, order]
        self._tails = np.zeros((len(weights), len(values) + 1))
        np.cumsum(weights.take(order, axis=1), axis=1, out=self._tails[:, 1:])
        self.failed = float(weights[0] @ failed)

    def sf(self, value: Any) -> np.ndarray:
        """The probability of a value this high or higher, ties included. `value` may be a number,
        or have a leading axis of replicas.
        """
        return np.minimum(self._beyond(value), 1)

    def sides(self, value: np.ndarray) -> np.ndarray:
        """For each replica's value, the weights below it and from it up."""
        above = self._beyond(value)
        return np.array([self._tails[:, -1] - above, above])

    def isf(self, probability: Any) -> np.ndarray:
        """The highest value whose `sf` reaches each probability."""
        places = np.array([np.searchsorted(tails[1:], probability) for tails in self._tails])
        return self.values[np.minimum(places, len(self.values) - 1)]

    def support(self, value: float) -> float:
        """The effective number of toys in the tail from a value."""
        tails = self._beyond(value)
        return float(max(error_of(tails / tails[0]), 1e-9) ** -2) if tails[0] > 0 else 0.0

    def _beyond(self, value: Any) -> np.ndarray:
        counts = np.searchsorted(-self.values, TIE - np.asarray(value) * (1 - 1e-9), "right")
        replicas = np.arange(len(self._tails)).reshape(-1, *[1] * max(counts.ndim - 1, 0))
        return self._tails[replicas, counts]


class _Batch:
    def __init__(self, toys: Toys, reweights: bool, rng: np.random.Generator) -> None:
        self.toys, self.size = toys, len(toys.index)
        copies = np.bincount(toys.index)
        self.exact = reweights and toys.discrete and np.mean(copies[toys.index] == 1) < _MOST_UNSEEN
        halves: np.ndarray
        if copies.max() == 1:
            halves = 2 * rng.integers(2, size=(_HALVES, len(copies)), dtype=np.uint8)
        else:
            halves = 2 * rng.binomial(copies, 0.5, (_HALVES, len(copies)))
        self._copies = np.vstack([copies, halves]).astype(np.float32)
        self._mixture = None
        if reweights:
            terms = [toys.log_likelihood(truth) for truth in toys.truths]
            self._mixture = log_sum(terms + np.log(toys.counts)[:, None])

    def weights(self, truth: Point) -> np.ndarray:
        if self._mixture is None:
            return self._copies / self._copies.sum(axis=1, keepdims=True).clip(1)
        density = self.toys.log_likelihood(truth)
        if self.exact:
            return (self._copies > 0) * np.exp(density)
        weights = self._copies * np.exp(density - self._mixture)
        return weights / weights.sum(axis=1, keepdims=True) if self.drew(truth, 0.3) else weights

    def drew(self, truth: Point, share: float = 0.0) -> bool:
        pairs = zip(self.toys.truths, self.toys.counts, strict=True)
        return any(np.array_equal(own.x, truth.x) and n >= share * self.size for own, n in pairs)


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
            np.clip(_WORK / (target.work * (1 + target.size / 10)), _LEAST_BUDGET, _MOST_TOYS)
        )
        self._batches: list[_Batch] = []
        self._failed: dict[int, np.ndarray] = {}

    @property
    def size(self) -> int:
        return sum(batch.size for batch in self._batches)

    @property
    def failed(self) -> int:
        """The toys of which any fit has failed."""
        return sum(
            int(flags[self._batches[i].toys.index].sum()) for i, flags in self._failed.items()
        )

    @property
    def exact(self) -> bool:
        return bool(self._batches) and all(batch.exact for batch in self._batches)

    def count(self, truth: Point) -> int:
        """The toys that serve for a truth."""
        return sum(batch.size for batch in self._batches if self.reweights or batch.drew(truth))

    def add(self, truths: Sequence[Point], counts: Sequence[float]) -> None:
        """Draw about this many more at each truth."""
        groups = (
            [(truths, counts)]
            if self.reweights
            else [([t], [n]) for t, n in zip(truths, counts, strict=True)]
        )
        for some, numbers in groups:
            toys = Toys(
                self.experiment, some, list(map(math.ceil, numbers)), self._rng, self._on_block
            )
            self._batches.append(_Batch(toys, self.reweights, self._rng))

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
        self._batches, self._failed = [], {}

    def distribution(
        self, statistic: Statistic, tested: Hypothesis, truth: Point
    ) -> ToyDistribution:
        """That of the statistic for a tested value, if the truth is this."""
        parts, total = [], self.count(truth)
        for index, batch in enumerate(self._batches):
            if self.reweights or batch.drew(truth):
                free, value = batch.toys.fit(None), np.ravel(np.array(tested))[0]
                # A one-sided statistic is 0 on the other side, with no further fit.
                spared = np.zeros(len(free.failed), bool)
                if not (statistic.below and statistic.above):
                    spared = (free.estimates[:, 0] - value) * (1 if statistic.below else -1) >= 0
                held = batch.toys.fit(tested, ~spared)
                heights = np.where(spared, free.log_likelihood, held.log_likelihood)
                fits = Profiled(
                    value, free.estimates[:, 0], heights, free.log_likelihood, null=-math.inf
                )
                failed = free.failed | held.failed
                self._failed[index] = self._failed.get(index, False) | failed
                parts.append(
                    (statistic.function(fits), batch.weights(truth) * (batch.size / total), failed)
                )
        return ToyDistribution(
            *(np.concatenate(part, axis=-1) for part in zip(*parts, strict=True))
        )


def error_of(replicas: np.ndarray) -> Any:
    """The Monte Carlo error of the first along the leading axis; infinite if any has no value."""
    with np.errstate(invalid="ignore"):
        offsets = np.where(replicas[1:] == replicas[0], 0, replicas[1:] - replicas[0])
    return np.nan_to_num(np.sqrt(np.square(offsets).mean(axis=0)), nan=np.inf, posinf=np.inf)
