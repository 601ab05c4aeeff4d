"""A model with its parameters of interest, and its fits to one dataset under any hypothesis.

A hypothesis is a pair of equal bounds, so that the free fit and all others share compiled code.
"""

import math
import numbers
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from jaxstat.fitting.remarks import informative_priors
from jaxstat.model import Model
from jaxstat.model.names import Named, listing
from jaxstat.model.views import View, bounded_view, require_gradient, with_checked_quadrature
from samplers import NoSupportError, Target
from samplers.minimise import Search, adopt, minimise
from samplers.minimise.descent import Status, descend

Hypothesis = float | Sequence[float] | None  # Values of the parameters of interest; None if free.

_FEW_STARTS = 17


class Point(NamedTuple):
    """A fit under a hypothesis. If the data are impossible there, it has no `search`."""

    x: np.ndarray
    values: Named
    log_likelihood: float
    target: Target  # With the bounds of the hypothesis.
    search: Search | None


class Experiment:
    """`floor` raises the lower bound of one parameter of interest, as tests of a signal need.
    Unless `strict` is off, a model whose priors would be ignored is refused.

    Attributes
    ----------
    columns, low, high
        The coordinates of the parameters of interest, and their bounds.
    failures
        The hypotheses whose fits did not converge.
    """

    def __init__(
        self,
        model: Model,
        names: Sequence[str],
        caller: str,
        floor: float | None = None,
        strict: bool = True,
    ) -> None:
        require_gradient(model, caller)
        self.names, self.columns = tuple(names), np.array([_column(model, n) for n in names])
        if strict:
            require_likelihood_alone(model, self.names, caller)
        self.low, self.high = np.transpose(
            [model._elements.bounds(int(model._elements.find(name))) for name in names]
        )
        if floor is not None:
            self.low = np.array([self.checked(floor, "null")])
        self.failures: list[Hypothesis] = []
        self._parent: Experiment | None = None
        with_checked_quadrature(model, self._adopt, lambda best: [(self.model, best.values)])

    def checked(self, value: Any, title: str) -> float:
        """A user's value of the first parameter of interest, which must be within its bounds."""
        if not isinstance(value, numbers.Real) or not math.isfinite(value):
            raise ValueError(f"{title} is {value!r}. Pass one finite number.")
        if not self.low[0] <= value <= self.high[0]:
            raise ValueError(
                f"{title} is {value:g}, outside the range of {self.names[0]!r}, "
                f"[{self.low[0]:g}, {self.high[0]:g}]. Change it, or widen the parameter's bounds."
            )
        return float(value)

    @property
    def best(self) -> Point:
        return self.at(None)

    @property
    def estimate(self) -> float:
        """The best fit of the first parameter of interest."""
        return float(self.best.x[self.columns[0]])

    @property
    def rough_error(self) -> float:
        """Of `estimate`, even on a bound."""
        assert self.best.search is not None
        return float(self.best.search.best.errors[self.columns[0]])

    def at(self, hypothesis: Hypothesis) -> Point:
        """The best fit under a hypothesis."""
        key = None if hypothesis is None else tuple(np.ravel(hypothesis).tolist())
        if key not in self._points:
            with self.view.explaining():
                self._points[key] = point = self._fit(key)
                if key and point.log_likelihood > self.best.log_likelihood + 1e-4:
                    assert self.best.search is not None
                    search = adopt(self.best.target, self.best.search, point.x)
                    self._points[None] = self._point(self.best.target, search)
        return self._points[key]

    def delta(self, hypothesis: Hypothesis) -> float:
        """-2 Δln L from the best fit."""
        height = self.at(hypothesis).log_likelihood
        return max(2 * (self.best.log_likelihood - height), 0.0)

    def injected(self, point: Point, hypothesis: Hypothesis) -> Point:
        """A truth for toys: the nuisances of a fit, with other values of interest."""
        x = point.x.copy()
        x[self.columns] = hypothesis
        return Point(x, self._values(x), math.nan, point.target, None)

    def dropped_out(self, hypothesis: Hypothesis) -> np.ndarray:
        """The coordinates on which nothing depends under a hypothesis, as a line's place."""
        search = self.at(hypothesis).search
        if search is None or search.best.curvature is None:
            return np.zeros(self.view.target.size, bool)
        return search.best.curvature.absent

    def asimov(self, truth: Point) -> "Experiment":
        """The same experiment on the data that are expected at a point."""
        other = object.__new__(Experiment)
        vars(other).update(
            {n: vars(self)[n] for n in ("names", "columns", "low", "high", "failures")}
        )
        other._parent, other._start = self, truth.x
        other._adopt(self.model.with_data(self.model.asimov(truth.values)))
        return other

    @cached_property
    def obstacle(self) -> str | None:
        """Why the model cannot make toys, if it cannot."""
        return self._refusal(self.best)

    def can_draw(self, truth: Point) -> bool:
        return self._refusal(truth) is None

    @property
    def problem(self) -> str | None:
        if not self.failures:
            return None
        first = self.failures[0]
        where = (
            "The free fit" if first is None else f"The fit with {listing(self.names)} at {first}"
        )
        return f"{where} did not converge. See what js.fit says of the model."

    def _refusal(self, truth: Point) -> str | None:
        try:
            self.model.simulate(truth.values, 1, seed=0)
        except ValueError as error:
            return str(error)
        return None

    def _adopt(self, model: Model) -> Point:
        self.model, self.view = model, bounded_view(model, None, use_priors=False)
        self._points: dict[tuple[float, ...] | None, Point] = {}
        return self.best

    def _fit(self, key: tuple[float, ...] | None) -> Point:
        target = self.view.target
        low, high = target.low.copy(), target.high.copy()
        if key is not None:
            low[self.columns] = high[self.columns] = key
        elif not target.period[self.columns].any():
            low[self.columns] = self.low
        start = np.clip(self._nearest(key), low, high)
        target = replace(target, low=low, high=high, start=start)
        if key and (quick := self._follow(target)):
            return quick
        try:
            search = minimise(
                target, starts=self._starts(key) if (low < high).any() else 1, trust_start=False
            )
        except NoSupportError:
            if key is None:
                raise
            return Point(start, self._values(start), -math.inf, target, None)
        if not search.best.converged:
            self.failures.append(key)
        return self._point(target, search)

    def _follow(self, target: Target) -> Point | None:
        """On Asimov data with no rival minima, one descent from an earlier hypothesis will do."""
        earlier = [point.search for key, point in self._points.items() if key and point.search]
        if not (self._parent and earlier) or self._starts(()) != 1:
            return None
        end = descend(target, target.start[None], earlier[-1].best.inverse).lane(0)
        if end.status != Status.CONVERGED:
            return None
        best = earlier[-1].best._replace(x=end.x, value=float(end.value))
        return self._point(target, Search(best, [], 1))

    def _nearest(self, key: tuple[float, ...] | None) -> np.ndarray:
        known = [point.x for point in self._points.values() if point.search]
        if key is None or not known:
            return self._start if self._parent else self.view.target.start
        scale = self.view.target.scale[self.columns]
        return min(known, key=lambda x: np.abs((x[self.columns] - key) / scale).sum())

    def _starts(self, key: tuple[float, ...] | None) -> Any:
        """The whole search, unless the free fit of the real data showed no sign of rival minima."""
        if key is None and not self._parent:
            return "auto"
        search = (self._parent or self).best.search
        assert search is not None
        curvature = search.best.curvature
        if search.others or (curvature and curvature.absent.any()):
            return "auto"
        return 1 if self._parent else min(_FEW_STARTS, search.starts)

    def _point(self, target: Target, search: Search) -> Point:
        x = search.best.x
        return Point(x, self._values(x), -search.best.value, target, search)

    def _values(self, x: np.ndarray) -> Named:
        return self.model._elements.point(self.view.values(x[None])[0])

    model: Model
    view: View
    _start: np.ndarray


def _column(model: Model, name: Any) -> int:
    if not isinstance(name, str):
        raise TypeError(f"The parameter of interest is {name!r}. Pass its name.")
    positions = model._elements.find(name)
    if positions.size != 1:
        raise ValueError(
            f"{name!r} is an array. Name one element, such as {model.names[positions.flat[0]]!r}."
        )
    (matches,) = np.nonzero(model._coordinates.element == positions.flat[0])
    if not matches.size:
        raise ValueError(
            f"The bounds of {name!r} depend on other parameters, so it cannot be tested. Give it "
            "bounds of its own."
        )
    return int(matches[0])


def require_likelihood_alone(model: Model, names: tuple[str, ...], caller: str) -> None:
    """A frequentist answer would quietly ignore a prior that was meant as a constraint."""
    entries, wanted = model._elements.entries, {n.partition("[")[0] for n in names} | set(names)
    ignored = [
        n for n in informative_priors(model) if n not in wanted and not entries[n].measurement
    ]
    if ignored:
        raise ValueError(
            f"{caller} would ignore the prior of {listing(ignored)}. If it stands for a "
            "measurement, write js.Measured(value, sd); if not, use js.Free or js.Uniform."
        )
    if model._notes.weighted:
        raise ValueError(
            f"{caller} needs a true likelihood, which weighted events do not give. For an interval "
            "with sandwich errors, use js.fit(model).interval(name)."
        )
