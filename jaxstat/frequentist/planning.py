"""`sensitivity` and `power`: what an experiment can find.

The signal is added to the nuisances that fit the data under the null. Fitting them under the signal
would lower the background to make room for it.
"""

import math
import numbers
from functools import cached_property
from typing import Any

import numpy as np

from jaxstat.frequentist.asymptotic import Formulae, log_ndtr, ndtri
from jaxstat.frequentist.distributions import require_regular
from jaxstat.frequentist.exclusion import MEDIAN, Exclusion
from jaxstat.frequentist.experiment import Experiment, Point
from jaxstat.frequentist.methods import (
    LEAST_SUPPORT,
    LIMIT_TOLERANCE,
    Inquiry,
    Method,
    Tested,
    with_error,
)
from jaxstat.frequentist.roots import Rising, noisy_roots
from jaxstat.frequentist.statistics import STATISTICS
from jaxstat.frequentist.tails import TIE
from jaxstat.model import Model
from jaxstat.model.data import as_array
from jaxstat.model.names import read_only
from jaxstat.results.base import warned
from jaxstat.results.interval import check_request
from jaxstat.results.table import MOST_ROWS, Table, percent

_POWER_TOLERANCE = 0.02  # What 0.05σ does to a power of one half.


def sensitivity(
    model: Model,
    name: str,
    *,
    sigma: float = 5,
    power: float = 0.5,
    level: float = 0.95,
    null: float = 0,
    method: Method = "auto",
    toys: int | None = None,
    precision: float = 0.01,
    seed: Any = None,
    progress: bool | None = None,
) -> "Sensitivity":
    """The signal that gives `sigma` with probability `power`, and the median CLs limit without one.

    "asymptotic" uses Asimov data. `method`, `toys` and `precision` are as in `upper_limit`.
    """
    check_request(level, "upper", ("upper",))
    inquiry = Inquiry(method, toys, precision, seed)
    experiment = Experiment(model, [name], "js.sensitivity", null)
    detection, tests = _Detection(experiment, inquiry, sigma), Exclusion(experiment, inquiry)
    if not isinstance(power, numbers.Real) or not detection.size < float(power) < 1:
        raise ValueError(
            f"power is {power!r}. Pass a probability, above the test's size and below 1."
        )
    null, goal = tests.null, sigma + float(ndtri(power))
    formula = np.array([detection.strength.solve(goal, tests.first_guess())])
    latest = np.array([detection.rung(goal) if formula[0] < math.inf else math.inf])

    def by_toys(count: int) -> np.ndarray:
        nonlocal latest

        def curve(value: float) -> np.ndarray:
            return sigma + ndtri(detection.by_toys([value], count))

        roots = noisy_roots(curve, latest, goal, null, tests.high, inquiry.nearness(detection.pool))
        latest = np.where(np.isnan(roots[0]), latest, roots[0])
        return roots - null

    with inquiry.showing("sensitivity", progress):
        if formula[0] == math.inf:
            inquiry.method = "asymptotic"
        found = inquiry.settle(
            detection.pool, by_toys, formula - null, LIMIT_TOLERANCE, detection.excuse, null
        )
        inquiry.method = "toys" if found.method == "toys" else inquiry.method
        limit = tests.limits(level, [MEDIAN])
    discovery, exclusion = (null + float(each.values[0]) for each in (found, limit))
    both = limit._replace(
        checked=found.checked and limit.checked,
        remark=f"Discovery: {found.remark} Exclusion: {limit.remark}",
        problem=found.problem or limit.problem,
    )
    problem = tests.bound_problem(np.array([discovery, exclusion]), "the sensitivity")
    result = Sensitivity(experiment, inquiry, both, [], problem)
    result._set(
        sigma=float(sigma),
        power=float(power),
        level=float(level),
        discovery=discovery,
        discovery_error=float(found.errors[0]),
        exclusion=exclusion,
        exclusion_error=float(limit.errors[0]),
    )
    return warned(result)


def power(
    model: Model,
    name: str,
    values: Any,
    *,
    sigma: float = 5,
    null: float = 0,
    method: Method = "auto",
    toys: int | None = None,
    precision: float = 0.01,
    seed: Any = None,
    progress: bool | None = None,
) -> "Power":
    """The probability of a significance of `sigma` or more, at each true value of the signal.

    Here `precision` is an absolute error, and "auto" keeps the formula if it is right to 0.02.
    """
    inquiry = Inquiry(method, toys, precision, seed)
    experiment = Experiment(model, [name], "js.power", null)
    values = as_array(values, "values").astype(float)
    if values.ndim > 1 or not values.size:
        raise ValueError(f"values has shape {values.shape}. Pass a number, or a list of them.")
    flat = [experiment.checked(value, "A value") for value in values.ravel().tolist()]
    detection = _Detection(experiment, inquiry, sigma)
    formula = np.exp(log_ndtr(np.array([detection.by_formula(value) for value in flat]) - sigma))
    with inquiry.showing("power", progress):
        # Relative changes of the exponential are absolute ones of the power.
        outcome = inquiry.settle(
            detection.pool, lambda count: np.exp(detection.by_toys(flat, count)), np.exp(formula),
            _POWER_TOLERANCE, detection.excuse,
        )  # fmt: skip
    found = formula if outcome.method == "asymptotic" else np.log(outcome.values)
    result = Power(
        experiment,
        inquiry,
        outcome._replace(remark=outcome.remark.partition(" The formula gives")[0]),
        [],
    )
    result._set(
        sigma=float(sigma),
        values=read_only(values),
        power=read_only(found.reshape(values.shape)),
        errors=read_only((outcome.errors / outcome.values).reshape(values.shape)),
    )
    return warned(result)


class _Detection:
    """The test of the null at a given significance, under injected signals."""

    def __init__(self, experiment: Experiment, inquiry: Inquiry, sigma: Any) -> None:
        if not isinstance(sigma, numbers.Real) or not 0 < float(sigma) <= 30:
            raise ValueError(f"sigma is {sigma!r}. Pass a significance between 0 and 30.")
        self.experiment, self.sigma, self.null = experiment, float(sigma), float(experiment.low[0])
        require_regular(experiment, self.null, "asymptotic")
        self.size, self._formulae = math.exp(log_ndtr(-self.sigma)), Formulae(experiment, self.null)
        self.strength = Rising(self.by_formula, self.null, float(experiment.high[0]))
        self.pool = inquiry.pool(experiment)
        beyond = not self.pool.reweights and self.size * self.pool.budget < LEAST_SUPPORT
        self.excuse = "the tail is beyond their reach" if beyond else None

    def by_formula(self, value: float) -> float:
        """The median significance."""
        return 0.0 if value == self.null else self._formulae.significance(self._truth(value))

    def by_toys(self, values: list[float], count: int) -> np.ndarray:
        """Replicas of the power at each value."""
        null, truths = self.experiment.at(self.null), [self._truth(value) for value in values]
        self.pool.fill(null, self._ladder if self.pool.reweights else truths, count)
        for truth in truths:
            self.pool.cover(truth)
        under_null, *others = (
            self.pool.distribution(STATISTICS["q0"], self.null, truth) for truth in (null, *truths)
        )
        last_kept = under_null.isf(self.size * (1 + 1e-9))
        if under_null.support(last_kept[0]) < LEAST_SUPPORT:
            return np.full((len(last_kept), len(values)), np.nan)
        # Weighted toys give the smaller side of the threshold precisely.
        sides = np.array([each.sides(last_kept * (1 + 2e-9) + 2 * TIE) for each in others]).T
        strong = np.array(values) > self.rung(self.sigma)
        return np.where(strong, 1 - sides[:, 0], sides[:, 1]).clip(0, 1)

    @cached_property
    def _ladder(self) -> list[Point]:
        """Signals around the threshold; and, for the null's tail, one that mimics its fit."""
        truths = [self._truth(self.rung(max(self.sigma + step, 0.5))) for step in (0, -1, 1)]
        experiment, target = self.experiment, self.experiment.view.target
        pull = experiment.asimov(truths[0]).at(self.null).x - experiment.at(self.null).x
        start = truths[0].x
        x = start - np.clip(pull, 0.9 * (start - target.high), 0.9 * (start - target.low))
        mimic = experiment.injected(truths[0]._replace(x=x), x[experiment.columns])
        return truths + [mimic] * 2 * experiment.can_draw(mimic)

    def rung(self, significance: float) -> float:
        """The signal of a median significance; or a rough one, if any signal at all is certain."""
        guess = self.null + self.experiment.rough_error * significance
        found = self.strength.solve(significance, guess)
        rough = found < self.experiment.high[0] and abs(self.by_formula(found) - significance) > 0.1
        return min(guess, self.experiment.high[0]) if rough else found

    def _truth(self, value: float) -> Point:
        return self.experiment.injected(self.experiment.at(self.null), value)


class Sensitivity(Tested):
    """What an experiment can find, and what it can rule out.

    Attributes
    ----------
    discovery, discovery_error : float
        The signal that gives `sigma` with probability `power`, and its Monte Carlo error.
    exclusion, exclusion_error : float
        The median CLs limit at `level`, if there is no signal.
    """

    sigma: float
    power: float
    level: float
    discovery: float
    discovery_error: float
    exclusion: float
    exclusion_error: float
    _stored = (
        "sigma",
        "power",
        "level",
        "discovery",
        "discovery_error",
        "exclusion",
        "exclusion_error",
    )

    def plot(self, ax: Any = None) -> Any:
        """The two signals as bars. Returns the axes."""
        from jaxstat.plots.limits import plot_sensitivity

        return plot_sensitivity(self, [row[0] for row in self._table().rows], ax)

    def _table(self) -> Table:
        rows = [
            [
                f"{self.sigma:g}σ with {percent(self.power)} power",
                with_error(self.discovery, self.discovery_error),
            ],
            [
                f"median {percent(self.level)} CLs limit",
                with_error(self.exclusion, self.exclusion_error),
            ],
        ]
        return self._framed(f"Sensitivity to {self.name}", ["", self.name], rows)


class Power(Tested):
    """The probability of a detection.

    Attributes
    ----------
    values, power, errors : array
        True signals, the probability of `sigma` or more at each, and its Monte Carlo error.
    """

    sigma: float
    values: np.ndarray
    power: np.ndarray
    errors: np.ndarray
    _stored = ("sigma", "values", "power", "errors")

    def plot(self, ax: Any = None) -> Any:
        """The power against the signal. Returns the axes."""
        from jaxstat.plots.limits import plot_power

        return plot_power(self, ax)

    def _table(self) -> Table:
        columns = zip(*map(np.ravel, (self.values, self.power, self.errors)), strict=True)
        rows = [[f"{value:g}", with_error(power, error)] for value, power, error in columns]
        table = self._framed(
            f"Power of a {self.sigma:g}σ test of {self.name}", [self.name, "power"], rows
        )
        return table._replace(rows=rows[:MOST_ROWS])
