"""The result of a fit."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from jaxstat.fitting.errors import ValueMap, diagnose, undetermined
from jaxstat.fitting.intervals import profile_interval, read_request
from jaxstat.fitting.sandwich import sandwiched, widening
from jaxstat.model import Model
from jaxstat.model.distributions import Dirichlet, LogUniform, Uniform
from jaxstat.model.names import Named, listing, read_only
from jaxstat.model.views import View
from jaxstat.results import ONE_SIGMA, Interval, Result
from jaxstat.results.base import warn
from jaxstat.results.table import MOST_ROWS, Table, rounded
from samplers.minimise import Search, curvature_at
from samplers.minimise.hessian import Curvature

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

    model: Model
    values: Named
    other_minima: tuple[OtherMinimum, ...]
    starts: int
    num_evaluations: int
    _view: View
    _search: Search
    _is_map: bool

    def __init__(
        self, view: View, search: Search, is_map: bool, problem: str | None = None
    ) -> None:
        best, elements = search.best, view.model._elements
        points = view.values(np.array([best.x, *(other.x for other in search.others)]))
        others = (
            OtherMinimum(elements.point(point), float(2 * (other.value - best.value)))
            for point, other in zip(points[1:], search.others, strict=True)
        )
        self._set(
            model=view.model,
            values=elements.point(points[0]),
            other_minima=tuple(others),
            starts=search.starts,
            num_evaluations=view.target.tally["evaluations"],
            _view=view,
            _search=search,
            _is_map=is_map,
        )
        self._set(problem=problem or self._diagnose(best.curvature))

    @property
    def names(self) -> tuple[str, ...]:
        return self.model.names

    @cached_property
    def log_likelihood(self) -> float:
        """The log-likelihood at the best fit."""
        return self.model.log_likelihood(self.values) if self._is_map else -self._search.best.value

    @property
    def log_posterior(self) -> float:
        """For `fit_map`, the log of the likelihood times the priors."""
        if not self._is_map:
            raise AttributeError("js.fit ignores priors. Use js.fit_map for log_posterior.")
        return -self._search.best.value

    @cached_property
    def at_bound(self) -> Named:
        """Whether each parameter lies on a bound, or against a wall of -inf."""
        return self.model._elements.unflatten(self._on_bound, fill=False)

    @cached_property
    def errors(self) -> Named:
        """Standard errors from the Hessian: NaN on a bound, and conditional on it for the rest."""
        return self.model._elements.unflatten(np.sqrt(self.covariance.diagonal()), fill=np.nan)

    @cached_property
    def covariance(self) -> np.ndarray:
        """The inverse Hessian of minus the log-likelihood, in the order of `names`."""
        best, size = self._search.best, self.model._elements.size
        if size > _MOST_FOR_COVARIANCE:
            raise ValueError(
                f"The covariance of {size} parameters needs {8e-9 * size**2:.0f} GB, and the limit "
                f"is {_MOST_FOR_COVARIANCE} parameters. Use interval(name) for those that matter."
            )
        curvature = curvature_at(self._view.target, best)
        if best.curvature is None and (problem := self._diagnose(curvature)):
            self._set(problem=problem)
            warn(problem)
        covariance = curvature.covariance[None]
        covariance = sandwiched(self._view, None, best.x[None], covariance)
        return read_only(self._map.covariance(covariance, curvature.degenerate[None])[0])

    def interval(self, name: str, *, level: float = ONE_SIGMA, kind: str = "two-sided") -> Interval:
        """The profile interval: where -2 Δln L, with all else fitted again, stays below a level.

        By Wilks's theorem that level is the square of the normal quantile: 1 at `ONE_SIGMA`, and
        2.7055 for an ``"upper"`` or ``"lower"`` limit at 0.95. `fit_map` profiles the posterior.
        """
        rise = read_request(level, kind)
        positions = self.model._elements.find(name)
        with self._view.explaining():
            parts = [
                profile_interval(
                    self._view,
                    self._search,
                    int(position),
                    rise * self._widening(position),
                    level,
                    kind,
                )
                for position in positions.flat
            ]
        return Interval.stack(parts, positions.shape)

    @cached_property
    def _map(self) -> ValueMap:
        best = self._search.best
        return ValueMap(self._view, best.x[None], best.held[None], best.errors)

    @property
    def _on_bound(self) -> np.ndarray:
        return self._map.on_bound[0]

    def _widening(self, position: int) -> float:
        """The factor on -2 Δln L that makes an interval of weighted events agree with its error."""
        if not self.model._notes.weighted:
            return 1.0
        return widening(self._view, self._search.best, position)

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
        elements, best = self.model._elements, self._search.best
        has_errors = best.curvature is not None or "covariance" in vars(self)
        errors = (
            np.sqrt(self.covariance.diagonal()) if has_errors else np.full(elements.size, np.nan)
        )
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
        height = f"{'ln posterior' if self._is_map else 'ln L'} = {0.0 - best.value:.4f}"
        title = f"{kind}: valid, {height}" if self.valid else f"NOT VALID: {kind.lower()}, {height}"
        header = ["parameter", "value", "error", ""]
        return Table(title, self.problem, header, rows, elements.size, self._notes(has_errors))

    def _notes(self, has_errors: bool) -> list[str]:
        entries, curvature = self.model._elements.entries, self._search.best.curvature
        fixed = [name for name, entry in entries.items() if not entry.free.any()]
        informative = [
            name
            for name, entry in entries.items()
            if name not in fixed and not _is_vague(entry.prior)
        ]
        notes = []
        if fixed:
            notes.append(f"Fixed: {listing(fixed)}.")
        if not has_errors:
            notes.append("Errors of so many parameters are computed when .errors is first read.")
        if self._on_bound.any():
            notes.append("A parameter at a bound has no Hessian error; use interval(name).")
        if curvature and self.valid and curvature.absent.any():
            absent = np.flatnonzero(self._map.touched(curvature.absent[None]))
            notes.append(
                f"At that bound, nothing depends on {listing(self.names[i] for i in absent)}."
            )
        if self.model._notes.weighted:
            notes.append("Events are weighted, so errors are sandwich errors.")
        if curvature and curvature.rough and self.valid:
            notes.append("The maximum is no parabola, so errors are rough; use interval(name).")
        if self.other_minima and self.other_minima[0].delta < 25:
            notes.append(
                f"Another minimum is within {abs(self.other_minima[0].delta):.2f} in -2 ln L; "
                "see other_minima."
            )
        if informative and not self._is_map:
            notes.append(
                f"The priors of {listing(informative)} are ignored, apart from their bounds. "
                "For a constraint, use js.Measured; to include priors, js.fit_map."
            )
        if self.model._prior is not None and not self._is_map:
            notes.append("log_prior is ignored, except where it is -inf.")
        return notes


def _is_vague(prior: object) -> bool:
    if isinstance(prior, Dirichlet):
        return bool((prior.concentration == 1).all())
    return isinstance(prior, Uniform | LogUniform | None)
