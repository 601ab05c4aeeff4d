"""The distributions of the test statistics for many data (Cowan et al. 2011, section 3).

The estimate μ̂ is then normal, with an sd σ that Asimov data give, and each statistic is a function
of z = (μ̂ - null) / σ.
"""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from jaxstat.frequentist.experiment import Experiment, Point
from jaxstat.frequentist.statistics import Statistic

BANDS = np.arange(-2.0, 3.0)  # In σ.


class AsymptoticDistribution(NamedTuple):
    """`tested` and `truth` are measured from the null, in σ."""

    statistic: Statistic
    tested: float
    truth: float

    def sf(self, value: Any) -> Any:
        """The probability of a higher value."""
        return np.exp(self.log_sf(value))

    def log_sf(self, value: Any) -> Any:
        below = log_ndtr(self.z_below(value) - self.truth) if self.statistic.below else -np.inf
        above = log_ndtr(self.truth - self.tested - np.sqrt(value))
        return np.logaddexp(below, above if self.statistic.above else -np.inf)

    def isf(self, probability: Any) -> Any:
        """The highest value whose `sf` reaches each probability."""
        low = np.zeros(np.shape(probability))
        high = low + 2 * abs(self.tested) + abs(self.truth) + 40
        for _ in range(60):
            middle = (low + high) / 2
            reached = self.sf(middle**2) >= probability
            low, high = np.where(reached, middle, low), np.where(reached, high, middle)
        return low**2

    def z_below(self, value: Any) -> Any:
        """The z below the tested one at which the statistic has a value."""
        root, tested = np.sqrt(value), self.tested
        with np.errstate(divide="ignore", invalid="ignore"):
            floored = np.divide(tested**2 - value, 2 * tested) if tested else -np.inf
        return np.where(self.statistic.floored & (root >= tested), floored, tested - root)


class Formulae:
    """The σ of an experiment, and the distributions that follow."""

    def __init__(self, experiment: Experiment, null: float) -> None:
        self.experiment, self.null = experiment, null

    @cached_property
    def has_asimov(self) -> bool:
        try:
            self.experiment.model.asimov(self.experiment.best.values)
        except ValueError:
            return False
        return True

    @property
    def remark(self) -> list[str]:
        return ["The model has no Asimov data, so σ is from the observed profile."] * (
            not self.has_asimov
        )

    def distance(self, value: float) -> float:
        """From the null to a value, in σ."""
        experiment, null = self.experiment, self.null
        if value == null:
            return 0.0
        if self.has_asimov:
            return math.copysign(math.sqrt(self._background.delta(value)), value - null)
        ends = [experiment.delta(at) for at in (null, value)]
        if experiment.estimate > experiment.low[0]:
            signs = np.sign(np.array([null, value]) - experiment.estimate)
            return float(np.diff(signs * np.sqrt(ends))[0])
        bend = 2 * (sum(ends) - 2 * experiment.delta((null + value) / 2))
        return math.sqrt(max(bend, 1e-8 * ends[1]))

    def significance(self, truth: Point) -> float:
        """The median significance against the null, if the truth is this."""
        return math.sqrt(self.experiment.asimov(truth).delta(self.null))

    def distribution(
        self, statistic: Statistic, tested: float, truth: float
    ) -> AsymptoticDistribution:
        if truth in (tested, self.null) or not self.has_asimov:
            return AsymptoticDistribution(statistic, self.distance(tested), self.distance(truth))
        experiment = self.experiment
        scale = math.sqrt(experiment.asimov(experiment.at(truth)).delta(tested)) / abs(
            tested - truth
        )
        return AsymptoticDistribution(
            statistic, *(scale * (v - self.null) for v in (tested, truth))
        )

    @cached_property
    def _background(self) -> Experiment:
        return self.experiment.asimov(self.experiment.at(self.null))


def log_cls(z: Any, distance: float) -> Any:
    """If μ̂ is `z` from the null, and the tested value is `distance` from it."""
    return log_ndtr(z - distance) - log_ndtr(z) if distance else np.zeros(np.shape(z))


def log_ndtr(z: Any) -> Any:
    from scipy import special

    return special.log_ndtr(z)


def ndtri(probability: Any) -> Any:
    from scipy import special

    return special.ndtri(probability)
