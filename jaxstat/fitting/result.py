"""The result of a fit."""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from jaxstat.fitting.errors import ValueMap, diagnose, undetermined
from jaxstat.fitting.intervals import profile_interval, read_request
from jaxstat.fitting.remarks import remarks
from jaxstat.fitting.sandwich import sandwiched
from jaxstat.fitting.subjects import subjects_of
from jaxstat.model.elements import Elements
from jaxstat.model.names import Named, read_only
from jaxstat.model.tracing import FINEST
from jaxstat.model.views import View, bounded_view
from jaxstat.results import ONE_SIGMA, Interval, Result
from jaxstat.results.base import warn
from jaxstat.results.table import MOST_ROWS, Table, rounded
from samplers.minimise import Search, curvature_at, include, refine
from samplers.minimise.hessian import Curvature
from samplers.minimise.local import MOST_CHECKED
from samplers.minimise.search import MOST_REPORTED

_MOST_FOR_COVARIANCE = 16_000  # Parameters: 2 GB for each copy of the matrix.


class OtherMinimum(NamedTuple):
    """A local best fit, and how much worse than the best it is, as -2 Δln L."""

    values: Named
    delta: float


class Fit(Result):
    """A best fit.

    Attributes
    ----------
    values : dict
        The best fit, fixed parameters included.
    names : tuple of str
        The free parameters in flat order, which label `covariance`.
    other_minima : tuple of OtherMinimum
        The best of the other minima that the search met.
    starts, num_evaluations : int
        The descents made, and the evaluations of the likelihood and its gradient.
    """

    values: Named
    starts: int
    num_evaluations: int
    _elements: Elements
    _is_map: bool
    _height: float  # The value that was maximised.
    _others: tuple[tuple[Named, float], ...]
    _covariance: np.ndarray | None  # None until it is computed.
    _intervals: dict[tuple[str, float, str], Interval]
    _stored = (
        "_elements", "values", "log_likelihood", "_height", "_is_map", "_on_bound", "_covariance",
        "_others", "starts", "num_evaluations", "_intervals", "_remarks",
    )  # fmt: skip

    def __init__(
        self, view: View, search: Search, is_map: bool, problem: str | None = None
    ) -> None:
        best, others, elements = search.best, search.others[:MOST_REPORTED], view.model._elements
        points = view.values(np.array([best.x, *(other.x for other in others)]))
        deltas = [float(2 * (other.value - best.value)) for other in others]
        self._set(
            model=view.model,
            values=elements.point(points[0]),
            starts=search.starts,
            num_evaluations=view.target.tally["evaluations"],
            _elements=elements,
            _is_map=is_map,
            _height=0.0 - best.value,
            _others=tuple(zip(map(elements.point, points[1:]), deltas, strict=True)),
            _covariance=None,
            _intervals={},
            _view=view,
            _search=search,
        )
        self._set(problem=problem or self._diagnose(best.curvature))

    @property
    def names(self) -> tuple[str, ...]:
        return self._elements.names

    @property
    def other_minima(self) -> tuple[OtherMinimum, ...]:
        return tuple(OtherMinimum(*other) for other in self._others)

    @cached_property
    def log_likelihood(self) -> float:
        """The log-likelihood at the best fit."""
        return self.model.log_likelihood(self.values) if self._is_map else self._height

    @property
    def log_posterior(self) -> float:
        """For `fit_map`, the log of the likelihood times the priors."""
        if not self._is_map:
            raise AttributeError("js.fit ignores priors. Use js.fit_map for log_posterior.")
        return self._height

    @cached_property
    def at_bound(self) -> Named:
        """Whether each parameter lies on a bound, or against a wall of -inf."""
        return self._elements.unflatten(self._on_bound, fill=False)

    @cached_property
    def errors(self) -> Named:
        """Standard errors from the Hessian: NaN on a bound, and conditional on it for the rest."""
        return self._elements.unflatten(np.sqrt(self.covariance.diagonal()), fill=np.nan)

    @property
    def covariance(self) -> np.ndarray:
        """The inverse Hessian of minus the log-likelihood, in the order of `names`."""
        if self._covariance is not None:
            return self._covariance
        if (size := self._elements.size) > _MOST_FOR_COVARIANCE:
            raise ValueError(
                f"The covariance of {size} parameters needs {8e-9 * size**2:.0f} GB, and the limit "
                f"is {_MOST_FOR_COVARIANCE} parameters. Use interval(name) for those that matter."
            )
        self._needed_model("Computing the errors")
        best = self._search.best
        curvature = curvature_at(self._view.target, best)
        if best.curvature is None and (problem := self._diagnose(curvature)):
            self._set(problem=problem)
            warn(problem)
        covariance = sandwiched(self._view, None, best.x[None], curvature.covariance[None])
        covariance = read_only(self._map.covariance(covariance, curvature.degenerate[None])[0])
        self._set(_covariance=covariance)
        return covariance

    def interval(self, name: Any, *, level: float = ONE_SIGMA, kind: str = "two-sided") -> Interval:
        """The profile interval: where -2 Δln L, with all else fitted again, stays below a level.

        By Wilks's theorem that level is the square of the normal quantile: 1 at `ONE_SIGMA`, and
        2.7055 for an ``"upper"`` or ``"lower"`` limit at 0.95. `fit_map` profiles the posterior.
        `name` may also be a JAX function of one `p`.
        """
        read_request(level, kind)
        if isinstance(name, str) and (name, level, kind) in self._intervals:
            return self._intervals[name, level, kind]
        subjects = subjects_of(self._needed_model("A new interval"), name)
        parts = [profile_interval(self._view, self._search, s, level, kind) for s in subjects.flat]
        interval = Interval.stack(parts, subjects.shape)
        if isinstance(name, str):
            self._intervals[name, level, kind] = interval
        return interval

    def plot(self, ax: Any = None, *, x: Any = None, entries: Any = None) -> Any:
        """The data and the fitted model, over residuals. Returns the axes of the data.

        A model without distributions gets a corner plot of its profiles instead.

        Parameters
        ----------
        x : key of the data, or array, optional
            Where the bins lie. By default they are counted.
        entries : list, optional
            The keys of the observed entries to show, or the names of combined models. By default
            the first twelve.
        """
        from jaxstat.plots.fits import plot_fit

        return plot_fit(self, ax, x, entries)

    @cached_property
    def _view(self) -> View:
        """A fit that was loaded rebuilds this and its search from its values."""
        model = self.model
        refinement = model._refinement_for(self._elements.complete(self.values))
        model = model._in_mode(refinement=min(refinement, FINEST - 1))
        return bounded_view(model, self.values, self._is_map)

    @cached_property
    def _search(self) -> Search:
        target = self._view.target
        search = Search(refine(target, target.start), [], self.starts)
        others = [bounded_view(self.model, at, False).target.start for at, _ in self._others]
        return include(target, search, np.array(others)) if others else search

    @cached_property
    def _map(self) -> ValueMap:
        best = self._search.best
        return ValueMap(self._view, best.x[None], best.held[None], best.errors)

    @cached_property
    def _on_bound(self) -> np.ndarray:
        return self._map.on_bound[0]

    @property
    def _anchor(self) -> Named:
        return self.values

    def _errors_at_hand(self) -> np.ndarray | None:
        """The flat errors, unless there are so many that they wait to be asked for."""
        waiting = self._covariance is None and self._elements.size > MOST_CHECKED
        if waiting and not ("_search" in vars(self) and self._search.best.curvature):
            return None
        return np.sqrt(self.covariance.diagonal())

    def _fields(self) -> dict[str, Any]:
        self._errors_at_hand()
        return super()._fields()

    def _diagnose(self, curvature: Curvature | None) -> str | None:
        best, names = self._search.best, []
        if curvature is not None and (faulty := undetermined(curvature, best.held)).any():
            names = [
                self.names[position] for position in np.flatnonzero(self._map.touched(faulty[None]))
            ]
        problem = diagnose(best.converged, names)
        if problem and names and not self._is_map and self.model._coordinates.hierarchical.any():
            problem += " js.fit ignores the priors of a hierarchy; js.hmc uses them."
        return problem

    def _table(self) -> Table:
        elements, errors, notes = self._elements, self._errors_at_hand(), list(self._remarks)
        if errors is None:
            errors = np.full(elements.size, np.nan)
            notes.append("Errors of so many parameters are computed when .errors is first read.")
        rows = [
            [
                name,
                rounded(value, error),
                "" if math.isnan(error) else rounded(error, error),
                "at bound" * int(flag),
            ]
            for name, value, error, flag in zip(
                self.names[:MOST_ROWS],
                elements.flatten(self.values),
                errors,
                self._on_bound,
                strict=False,
            )
        ]
        kind = "Maximum a posteriori fit" if self._is_map else "Maximum-likelihood fit"
        height = f"{'ln posterior' if self._is_map else 'ln L'} = {self._height:.4f}"
        title = f"{kind}: valid, {height}" if self.valid else f"NOT VALID: {kind.lower()}, {height}"
        header = ["parameter", "value", "error", ""]
        return Table(title, self.problem, header, rows, elements.size, notes)

    @cached_property
    def _remarks(self) -> list[str]:
        return remarks(self.model, self._search, self._map, self._is_map, self.valid)
