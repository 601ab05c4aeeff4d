"""`significance`."""

import math
from typing import Any

import numpy as np

from jaxstat.frequentist.asymptotic import AsymptoticDistribution, ndtri
from jaxstat.frequentist.distributions import Tails, observed, require_regular, tails_of
from jaxstat.frequentist.experiment import Experiment, Point
from jaxstat.frequentist.methods import (
    LEAST_SUPPORT,
    SMALLEST,
    Inquiry,
    Method,
    Tested,
    sigma_tolerance,
    with_error,
)
from jaxstat.frequentist.pool import Pool
from jaxstat.frequentist.statistics import STATISTICS
from jaxstat.frequentist.tails import TIE
from jaxstat.model import Model
from jaxstat.results.base import warned
from jaxstat.results.table import Table


def significance(
    model: Model,
    name: str,
    *,
    null: float = 0,
    sides: int = 1,
    method: Method = "auto",
    toys: int | None = None,
    precision: float = 0.03,
    seed: Any = None,
    progress: bool | None = None,
) -> "Significance":
    """How strongly the data reject a null value: by q0 for an excess, or by t for two `sides`.

    Parameters
    ----------
    method : {"auto", "asymptotic", "toys"}
        "auto" keeps the formula if toys show it right to 0.05σ, and else gives their answer.
    toys : int, optional
        A fixed number for each hypothesis. By default they run until the relative error of the
        p-value is `precision`.
    """
    if sides not in (1, 2):
        raise ValueError(f"sides is {sides!r}. Pass 1 for an excess, or 2 for either direction.")
    inquiry = Inquiry(method, toys, precision, seed)
    experiment = Experiment(model, [name], "js.significance", null if sides == 1 else None)
    null, statistic = experiment.checked(null, "null"), STATISTICS["q0" if sides == 1 else "t"]
    ts, idle = observed(experiment, statistic, null), require_regular(experiment, null, method)
    # On a bound the estimate can go only one way, whichever statistic is used.
    one_way = sides == 1 or null in (experiment.low[0], experiment.high[0])
    formula = AsymptoticDistribution(STATISTICS["q0" if one_way else "t"], 0, 0)
    p_value, truth, drawn = np.array([formula.sf(ts)]), experiment.at(null), None
    if idle and ts > TIE:
        inquiry.method = "toys"
    pool = inquiry.pool(experiment, reweight=not idle)

    def by_toys(count: int) -> np.ndarray:
        nonlocal drawn
        others = _towards_the_data(experiment, null, ts, sides) if pool.reweights else []
        if others and drawn and sides == 1:
            others += 3 * len(others) * pool.centre(drawn, ts, truth)
        pool.fill(truth, others, count)
        drawn = pool.distribution(statistic, null, truth)
        reached = drawn.support(ts) > (0 if inquiry.toys else LEAST_SUPPORT)
        return drawn.sf(ts)[:, None] * (1 if reached else np.nan)

    with inquiry.showing("significance", progress):
        outcome = inquiry.settle(
            pool, by_toys, p_value, sigma_tolerance(p_value / sides), _excuse(pool, ts, p_value[0])
        )
    p, error, remarks, problem = float(outcome.values[0]), float(outcome.errors[0]), [], None
    if idle:
        remarks = [f"Under the null nothing depends on {idle}, so this p-value is global."]
    if idle and math.isnan(p):
        problem = (
            f"Too few of {pool.size:,} toys are as extreme as the data. js.search reaches further, "
            f"with over={{{idle}: ...}}."
        )
    sigma = (
        math.sqrt(ts) if p < SMALLEST and (sides == 1 or not one_way) else -float(ndtri(p / sides))
    )
    result = Significance(experiment, inquiry, outcome, remarks, problem)
    result._set(
        null=null,
        sides=sides,
        ts=ts,
        p_value=p,
        p_value_error=error,
        sigma=sigma + 0.0,
        sigma_error=float(ndtri(min(p + error, 1) / sides) - ndtri(p / sides)) if error else 0.0,
        _tails=tails_of(f"{name} = {null:g}", None if idle and drawn else formula, drawn, ts),
    )
    return warned(result)


class Significance(Tested):
    """A test of a null value.

    Attributes
    ----------
    ts : float
        q0, or t for two sides.
    p_value, sigma : float
        With their Monte Carlo errors in `p_value_error` and `sigma_error`. `sigma` is the normal
        deviate that has this p-value on as many sides.
    """

    null: float
    sides: int
    ts: float
    p_value: float
    p_value_error: float
    sigma: float
    sigma_error: float
    _tails: Tails
    _stored = ("null", "sides", "ts", "p_value", "p_value_error", "sigma", "sigma_error", "_tails")

    def plot(self, ax: Any = None) -> Any:
        """The tail of the statistic under the null, and the observed value. Returns the axes."""
        from jaxstat.plots.limits import plot_tails

        return plot_tails(self, self._tails, "q0" if self.sides == 1 else "t", self.ts, ax)

    def _table(self) -> Table:
        rows = [
            ["q0" if self.sides == 1 else "t", f"{self.ts:.4f}"],
            ["p-value", with_error(self.p_value, self.p_value_error)],
            ["σ", with_error(self.sigma, self.sigma_error)],
        ]
        kind = "One" if self.sides == 1 else "Two"
        return self._framed(
            f"{kind}-sided test of {self.name} = {self.null:g}", ["", "value"], rows
        )


def _excuse(pool: Pool, ts: float, p_value: float) -> str | None:
    if ts <= TIE:
        return "the statistic is 0"
    least = SMALLEST if pool.reweights else LEAST_SUPPORT / pool.budget
    return "the tail is beyond their reach" if p_value < least else None


def _towards_the_data(experiment: Experiment, null: float, ts: float, sides: int) -> list[Point]:
    """Truths whose toys fill the tail: the best fit and short of it; the same signals and a larger
    one with the null's nuisances, which may allow what the best fit's rule out; and mirror images.
    """
    if not 1 < ts < math.inf:
        return []
    step = min(0.5, 1 / math.sqrt(ts))
    shares = np.outer([1, -1][:sides], [1, 1 - step, 1 + step])
    values = np.clip(null + shares * (experiment.estimate - null), experiment.low, experiment.high)
    points = [experiment.at(value) for value in values[:, :2].ravel().tolist()]
    points = [point for point in points if point.search]
    base = experiment.at(null)
    added = [experiment.injected(base, value) for value in values.flat]
    added += [
        experiment.injected(p._replace(x=(p.x + base.x) / 2), p.x[experiment.columns].tolist())
        for p in points
    ]
    return points + [point for point in added if experiment.can_draw(point)]
