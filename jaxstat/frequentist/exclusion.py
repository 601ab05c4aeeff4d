"""CLs, observed and expected, at any value: by formula and by toys; and the limits that follow."""

import math

import numpy as np

from jaxstat.frequentist.asymptotic import BANDS, Formulae, log_cls, log_ndtr, ndtri
from jaxstat.frequentist.distributions import observed, require_regular
from jaxstat.frequentist.experiment import Experiment, Point
from jaxstat.frequentist.methods import LEAST_SUPPORT, LIMIT_TOLERANCE, SMALLEST, Inquiry, Outcome
from jaxstat.frequentist.roots import Rising, noisy_roots
from jaxstat.frequentist.statistics import STATISTICS
from jaxstat.frequentist.tails import ToyDistribution

Q_TILDE = STATISTICS["q_tilde"]
MEDIAN = 3  # Figures come in sixes: the observed one, then the expected from -2σ to +2σ.


class Exclusion:
    """The tests of signal values against a null, which is the experiment's floor."""

    def __init__(self, experiment: Experiment, inquiry: Inquiry) -> None:
        self.experiment, self.inquiry = experiment, inquiry
        self.null, self.high = float(experiment.low[0]), float(experiment.high[0])
        require_regular(experiment, self.null, inquiry.method)
        self.formulae, self.pool = Formulae(experiment, self.null), inquiry.pool(experiment)
        self.scan: dict[float, np.ndarray] = {}  # The toys' CLs at the values of the last round.

    def by_formula(self, value: float) -> np.ndarray:
        """The logs of the six."""
        return log_cls(np.r_[self.z(value), BANDS], self.formulae.distance(value))

    def z(self, value: float) -> float:
        """How far the data lie above the null, in σ, as the statistic at a value implies."""
        distribution = self.formulae.distribution(Q_TILDE, value, self.null)
        ts = observed(self.experiment, Q_TILDE, value)
        return float(distribution.z_below(min(ts, 1e6))) if distribution.tested else 0.0

    def excuse(self, value: float) -> str | None:
        """Why toys could not reach the observed tail."""
        least = SMALLEST if self.pool.reweights else LEAST_SUPPORT / self.pool.budget
        beyond = log_ndtr(self.z(value) - self.formulae.distance(value)) < math.log(least)
        return "the tail is beyond their reach" if beyond else None

    def draw(self, values: list[float], count: int) -> None:
        """Have this many toys for the null, and as many for testing these values."""
        truths = [self.experiment.at(value) for value in values]
        if self.pool.reweights:
            truths += self._deficit(values[0])
        self.pool.fill(self.experiment.at(self.null), truths, count)

    def distributions(self, value: float) -> tuple[ToyDistribution, ToyDistribution]:
        """Of the statistic, with the signal and without."""
        self.pool.cover(self.experiment.at(value))
        signal, null = (
            self.pool.distribution(Q_TILDE, value, self.experiment.at(truth))
            for truth in (value, self.null)
        )
        return signal, null

    def by_toys(self, value: float) -> np.ndarray:
        """Replicas of the six; NaN where the null's tail is not reached."""
        signal, null = self.distributions(value)
        with np.errstate(all="ignore"):  # CLs need not fall as the statistic rises.
            each = np.nan_to_num(signal.tail(null.values) / null.tail(null.values))
        ts, bands = (
            observed(self.experiment, Q_TILDE, value),
            null.quantile_by(each.round(12), np.exp(log_ndtr(BANDS))),
        )
        marks = np.c_[np.full(len(bands), ts), bands]
        with np.errstate(all="ignore"):
            ratios = np.minimum(signal.sf(marks) / null.sf(marks), 1)
        if not (self.inquiry.toys or null.support(ts) >= LEAST_SUPPORT):
            ratios[:, 0] = np.nan
        return ratios

    def limits(self, level: float, wanted: list[int]) -> Outcome:
        """Some of the six limits, as distances from the null. One beyond the bound is the bound."""
        goal, formula = math.sqrt(-2 * math.log(1 - level)), self._formula_limits(level, wanted)
        latest, size = formula, 0

        def curves(value: float) -> np.ndarray:
            if not self.pool.reweights:
                self.draw([value], size)
            self.scan[value] = ratios = self.by_toys(value)
            with np.errstate(divide="ignore"):
                return np.sqrt(-2 * np.log(ratios[:, wanted]))

        def by_toys(count: int) -> np.ndarray:
            nonlocal latest, size
            size, self.scan = count, {}
            self.draw(list(dict.fromkeys([latest[0], np.median(latest), latest.max()])), count)
            roots = noisy_roots(
                curves, latest, goal, self.null, self.high, self.inquiry.nearness(self.pool)
            )
            latest = np.where(np.isnan(roots[0]), latest, roots[0])
            return roots - self.null

        if formula.max() == math.inf:
            self.inquiry.method = "asymptotic"
        excuse = self.excuse(formula[0]) if 0 in wanted and self.inquiry.method == "auto" else None
        return self.inquiry.settle(
            self.pool, by_toys, formula - self.null, LIMIT_TOLERANCE, excuse, self.null
        )

    def bound_problem(self, limits: np.ndarray, what: str) -> str | None:
        if not (limits >= self.high - 1e-9 * np.abs(np.nan_to_num(limits, posinf=0))).any():
            return None
        name = self.experiment.names[0]
        if self.high == math.inf:
            return (
                f"No value of {name!r} is large enough for {what}: the data say too little of it."
            )
        return f"{what.capitalize()} reaches the upper bound of {name!r}, {self.high:g}. Raise it."

    def first_guess(self) -> float:
        return self.null + 2 * self.experiment.rough_error

    def _formula_limits(self, level: float, wanted: list[int]) -> np.ndarray:
        expected = Rising(self.formulae.distance, self.null, self.high)
        distances = BANDS - ndtri((1 - level) * np.exp(log_ndtr(BANDS)))
        limits = {k: expected.solve(distances[k - 1], self.first_guess()) for k in wanted if k}
        if 0 in wanted:
            curve = Rising(
                lambda v: math.sqrt(-2 * min(self.by_formula(v)[0], 0)), self.null, self.high
            )
            guess = self.experiment.estimate + min(limits[MEDIAN], self.first_guess()) - self.null
            limits[0] = curve.solve(math.sqrt(-2 * math.log(1 - level)), guess)
        return np.array([limits[k] for k in wanted])

    def _deficit(self, value: float) -> list[Point]:
        """For data far below the null, a negative signal whose toys are like them, if any."""
        z, distance = self.z(value), self.formulae.distance(value)
        for share in (1, 0.9, 0.7, 0.4) if z < -2 and distance else ():
            signal = self.null + share * z * (value - self.null) / distance
            point = self.experiment.injected(self.experiment.at(self.null), signal)
            if self.experiment.can_draw(point):
                return [point]
        return []
