"""`cls` and `upper_limit`."""

from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from jaxstat.frequentist.asymptotic import BANDS
from jaxstat.frequentist.distributions import Tails, observed, tails_of
from jaxstat.frequentist.exclusion import Q_TILDE, Exclusion
from jaxstat.frequentist.experiment import Experiment
from jaxstat.frequentist.methods import (
    Inquiry,
    Method,
    Outcome,
    Tested,
    sigma_tolerance,
    with_error,
)
from jaxstat.frequentist.tails import TIE
from jaxstat.model import Model
from jaxstat.model.names import read_only
from jaxstat.results.base import warned
from jaxstat.results.interval import check_request
from jaxstat.results.table import Table, percent


def cls(
    model: Model,
    name: str,
    value: float,
    *,
    null: float = 0,
    method: Method = "auto",
    toys: int | None = None,
    precision: float = 0.03,
    seed: Any = None,
    progress: bool | None = None,
) -> "CLs":
    """CLs at a value of the signal, by the statistic q̃, with what is expected under the `null`.

    `method`, `toys` and `precision` are as in `significance`.
    """
    inquiry = Inquiry(method, toys, precision, seed)
    experiment = Experiment(model, [name], "js.cls", null)
    value, tests = experiment.checked(value, "value"), Exclusion(experiment, inquiry)
    ts, formula = observed(experiment, Q_TILDE, value), np.exp(tests.by_formula(value))

    def by_toys(count: int) -> np.ndarray:
        tests.draw([value], count)
        return tests.by_toys(value)

    excuse = "the statistic is 0" if ts <= TIE else tests.excuse(value)
    with inquiry.showing("cls", progress):
        outcome = inquiry.settle(tests.pool, by_toys, formula, sigma_tolerance(formula), excuse)
    drawn = tests.distributions(value) if tests.pool.size else (None, None)
    tails: Tails = {}
    p_values = []
    for truth, toy in zip((value, tests.null), drawn, strict=True):
        distribution = tests.formulae.distribution(Q_TILDE, value, truth)
        tails |= tails_of(f"{name} = {truth:.4g}", distribution, toy, ts)
        p_values.append(
            float(toy.sf(ts)[0] if toy and outcome.method == "toys" else distribution.sf(ts))
        )
    result = CLs(experiment, inquiry, outcome, tests.formulae.remark)
    result._set(
        value=value, ts=ts, clsb=p_values[0], clb=p_values[1], _tails=tails, **_six(outcome, 0)
    )
    return warned(result)


def upper_limit(
    model: Model,
    name: str,
    *,
    level: float = 0.95,
    null: float = 0,
    method: Method = "auto",
    toys: int | None = None,
    precision: float = 0.01,
    seed: Any = None,
    progress: bool | None = None,
) -> "UpperLimit":
    """The value at which CLs falls to 1 - `level`, and the limits expected under the `null`.

    Parameters
    ----------
    method : {"auto", "asymptotic", "toys"}
        "auto" keeps the formula if toys show it right to 2%, and else gives their answer.
    toys : int, optional
        A fixed number for each hypothesis. By default they run until the relative error of every
        limit is `precision`.
    """
    check_request(level, "upper", ("upper",))
    inquiry = Inquiry(method, toys, precision, seed)
    experiment = Experiment(model, [name], "js.upper_limit", null)
    tests = Exclusion(experiment, inquiry)
    with inquiry.showing("upper_limit", progress):
        outcome = tests.limits(level, list(range(6)))
    limits = outcome.values + tests.null
    problem = tests.bound_problem(limits[:1], "the limit") or tests.bound_problem(
        limits, "an expected limit"
    )
    remarks = tests.formulae.remark + [
        "The limit is below the expected band: the data fall well short of the background."
    ] * bool(limits[0] < 0.99 * limits[1])
    result = UpperLimit(experiment, inquiry, outcome, remarks, problem)
    result._set(level=float(level), null=tests.null, _tests=tests, **_six(outcome, tests.null))
    if outcome.method == "toys":
        grid = sorted(tests.scan)
        result._set(
            _scan=np.array([[tests.null, *[1] * 6]] + [[v, *tests.scan[v][0]] for v in grid])
        )
    tests.pool.clear()
    return warned(result)


class _Banded(Tested):
    observed: float
    observed_error: float
    expected: np.ndarray
    expected_errors: np.ndarray
    _stored: ClassVar[tuple[str, ...]] = (
        "observed",
        "observed_error",
        "expected",
        "expected_errors",
    )

    def _rows(self) -> list[list[str]]:
        labels = [f"expected {n:+.0f}σ" if n else "expected median" for n in BANDS]
        figures = zip(labels, self.expected, self.expected_errors, strict=True)
        rows = [("observed", self.observed, self.observed_error), *figures]
        return [[label, with_error(value, error)] for label, value, error in rows]


class CLs(_Banded):
    """A test of one value of the signal.

    Attributes
    ----------
    observed, observed_error : float
        CLs, and its Monte Carlo error.
    expected, expected_errors : array
        The same for data under the null, from -2σ to +2σ.
    ts, clsb, clb : float
        q̃, and the probabilities of as much or more with the signal and without.
    """

    value: float
    ts: float
    clsb: float
    clb: float
    _tails: Tails
    _stored = ("value", "ts", "clsb", "clb", "_tails")

    def plot(self, ax: Any = None) -> Any:
        """The tails of the statistic with the signal and without. Returns the axes."""
        from jaxstat.plots.limits import plot_tails

        return plot_tails(self, self._tails, "q_tilde", self.ts, ax)

    def _table(self) -> Table:
        return self._framed(f"CLs at {self.name} = {self.value:g}", ["", "CLs"], self._rows())


class UpperLimit(_Banded):
    """A CLs upper limit.

    Attributes
    ----------
    observed, observed_error : float
        The limit, and its Monte Carlo error.
    expected, expected_errors : array
        The same for data under the null, from -2σ to +2σ.
    """

    level: float
    null: float
    _tests: Exclusion
    _stored = ("level", "null", "_scan")

    @property
    def scan(self) -> dict[str, np.ndarray]:
        """CLs along the ``"values"`` of the signal: ``"observed"``, and five ``"expected"``."""
        scan = read_only(self._scan)
        return {"values": scan[:, 0], "observed": scan[:, 1], "expected": scan[:, 2:]}

    def plot(self, ax: Any = None) -> Any:
        """CLs against the signal, with the expected bands. Returns the axes."""
        from jaxstat.plots.limits import plot_cls_scan

        return plot_cls_scan(self, ax)

    @cached_property
    def _scan(self) -> np.ndarray:
        limits = np.r_[self.observed, self.expected]
        top = np.max(limits[np.isfinite(limits)], initial=self._tests.first_guess())
        grid = np.linspace(
            self.null, min(self.null + 1.15 * (top - self.null), self._tests.high), 25
        )
        return np.array(
            [[value, *np.exp(self._tests.by_formula(value))] for value in grid.tolist()]
        )

    def _table(self) -> Table:
        title = f"{percent(self.level)} CLs upper limit on {self.name}"
        return self._framed(title, ["", "limit"], self._rows())


def _six(outcome: Outcome, origin: float) -> dict[str, Any]:
    values, errors = read_only(outcome.values + origin), read_only(outcome.errors)
    return {
        "observed": float(values[0]),
        "observed_error": float(errors[0]),
        "expected": values[1:],
        "expected_errors": errors[1:],
    }
