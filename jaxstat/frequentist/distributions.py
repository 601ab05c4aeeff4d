"""`statistic_distribution`, and the tails that results keep for their plots."""

from typing import Any

import numpy as np

from jaxstat.frequentist.asymptotic import AsymptoticDistribution, Formulae
from jaxstat.frequentist.experiment import Experiment
from jaxstat.frequentist.methods import Inquiry, Method, Outcome, Tested
from jaxstat.frequentist.statistics import STATISTICS, Profiled, Statistic
from jaxstat.frequentist.tails import ToyDistribution
from jaxstat.model import Model
from jaxstat.model.names import UnknownName, listing, read_only
from jaxstat.results.base import warned
from jaxstat.results.table import Table

Tails = dict[str, np.ndarray]  # By label, rows of values and of the probabilities of reaching them.

_TOYS = 20_000


def statistic_distribution(
    model: Model,
    name: str,
    value: float,
    *,
    statistic: str = "q_tilde",
    truth: float | None = None,
    null: float = 0,
    method: Method = "toys",
    toys: int | None = None,
    seed: Any = None,
    progress: bool | None = None,
) -> "StatisticDistribution":
    """The distribution of a statistic that tests a value, by formula or by toys.

    Parameters
    ----------
    statistic : {"t", "t_tilde", "q0", "q", "q_tilde"}
        See `js.statistics`. The tilde ones and q0 keep the estimate at or above `null`.
    truth : float, optional
        The value that makes the data. By default it is the one tested.
    method : {"toys", "asymptotic"}
    toys : int, optional
        By default 20,000, or fewer for a dear likelihood.
    """
    if statistic not in STATISTICS:
        raise UnknownName(statistic, STATISTICS, "statistic")
    if method == "auto":
        raise ValueError("method is 'auto', but a whole distribution needs 'toys' or 'asymptotic'.")
    inquiry, kind = Inquiry(method, toys, 0.5, seed), STATISTICS[statistic]
    floor = null if kind.floored else None
    experiment = Experiment(model, [name], "js.statistic_distribution", floor)
    value = experiment.checked(value, "value")
    truth = value if truth is None else experiment.checked(truth, "truth")
    idle = [require_regular(experiment, at, method) for at in (value, truth)]
    formulae = Formulae(experiment, null if kind.floored else value)
    formula, drawn = formulae.distribution(kind, value, truth), None
    if method == "toys":
        with inquiry.showing("toys", progress):
            pool, point = inquiry.pool(experiment, reweight=False), experiment.at(truth)
            pool.add([point], [inquiry.toys or min(_TOYS, pool.budget)])
            drawn = pool.distribution(kind, value, point)
    remark = "By toys." if drawn else "Asymptotic formula, not checked by toys."
    outcome = Outcome(np.zeros(0), np.zeros(0), method, drawn is not None, remark)
    result = StatisticDistribution(experiment, inquiry, outcome, formulae.remark)
    result._set(
        statistic=statistic,
        value=value,
        truth=truth,
        observed=observed(experiment, kind, value),
        samples=None
        if drawn is None
        else read_only(np.repeat(drawn.values, np.rint(drawn.weights * result.toys).astype(int))),
        _formula=None if any(idle) else formula[1:],
    )
    return warned(result)


class StatisticDistribution(Tested):
    """The distribution of `statistic` for testing `value`, if the parameter is really `truth`.

    Attributes
    ----------
    observed : float
        The statistic of the data.
    samples : array or None
        That of each toy, from the highest down.
    """

    statistic: str
    value: float
    truth: float
    observed: float
    samples: np.ndarray | None
    _formula: tuple[float, float] | None
    _stored = ("statistic", "value", "truth", "observed", "samples", "_formula")

    @property
    def p_value(self) -> float:
        """The probability of the observed statistic or more."""
        return self.sf(self.observed)

    def sf(self, value: Any) -> Any:
        """The probability of each value or more."""
        if self.samples is None:
            return read_only(self._asymptotic.sf(np.maximum(value, 0)))
        return read_only(self._drawn.sf(np.asarray(value, float)[None])[0])

    def isf(self, probability: Any) -> Any:
        """The highest value whose `sf` reaches each probability."""
        if self.samples is None:
            return read_only(self._asymptotic.isf(probability))
        return read_only(self._drawn.isf(probability)[0])

    def plot(self, ax: Any = None) -> Any:
        """The probability of reaching each value, by toys and by formula. Returns the axes."""
        from jaxstat.plots.limits import plot_tails

        drawn = None if self.samples is None else self._drawn
        tails = tails_of(f"{self.name} = {self.truth:.4g}", self._asymptotic, drawn, self.observed)
        return plot_tails(self, tails, self.statistic, self.observed, ax)

    @property
    def _asymptotic(self) -> Any:
        return self._formula and AsymptoticDistribution(STATISTICS[self.statistic], *self._formula)

    @property
    def _drawn(self) -> ToyDistribution:
        assert self.samples is not None
        count = len(self.samples)
        return ToyDistribution(self.samples, np.full((1, count), 1 / count), np.zeros(count))

    def _table(self) -> Table:
        title = f"{self.statistic} for {self.name} = {self.value:g}, if it is {self.truth:g}"
        rows = [["observed", f"{self.observed:.4f}", f"{self.p_value:.4g}"]]
        rows += [["quantile", f"{self.isf(p):.4f}", f"{p:g}"] for p in (0.5, 0.1, 0.05)]
        return self._framed(title, ["", self.statistic, "tail"], rows)


def require_regular(experiment: Experiment, null: float, method: str) -> str:
    """The parameters that drop out under the null, in words. The formulae do not hold with any."""
    owners = experiment.model._coordinates.element[experiment.dropped_out(null)]
    idle = listing(experiment.model.names[position] for position in owners)
    if idle and (method == "asymptotic" or experiment.obstacle):
        raise ValueError(
            f"At {experiment.names[0]} = {null:g} nothing depends on {idle}, so the asymptotic "
            "formula does not hold. Fix it with model.fix for a local answer. For a global "
            "significance, use js.search."
        )
    return idle


def observed(experiment: Experiment, statistic: Statistic, value: float) -> float:
    """The statistic of the real data."""
    held = experiment.at(value).log_likelihood
    fits = Profiled(value, experiment.estimate, held, experiment.best.log_likelihood, null=-np.inf)
    return float(statistic.function(fits))


def tails_of(
    label: str, formula: AsymptoticDistribution | None, drawn: ToyDistribution | None, mark: float
) -> Tails:
    """From 0 to beyond both a mark and the bulk."""
    top = max(np.max(each.isf(0.002)) for each in (formula, drawn) if each is not None)
    grid = np.linspace(0, max(1.3 * min(mark, 1e3), min(top, 1e3), 1), 400)
    tails = {} if drawn is None else {f"{label}, toys": np.array([grid, drawn.sf(grid[None])[0]])}
    return (
        tails
        if formula is None
        else tails | {f"{label}, formula": np.array([grid, formula.sf(grid)])}
    )
