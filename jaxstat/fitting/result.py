"""The result of a fit."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from jaxstat.fitting.intervals import jacobian, profile_interval
from jaxstat.model import Model
from jaxstat.model.distributions import LogUniform, Uniform
from jaxstat.model.names import Named, listing, read_only
from jaxstat.model.views import View
from jaxstat.results import ONE_SIGMA, Interval, Result
from jaxstat.results.base import warn
from jaxstat.results.interval import check_request
from jaxstat.results.table import MOST_ROWS, Table, rounded
from samplers.minimise import Search, curvature_at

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

    def __init__(self, view: View, search: Search, is_map: bool) -> None:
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
        self._set(problem=self._diagnose(best.curvature and best.curvature.degenerate))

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
        if best.curvature is None and (problem := self._diagnose(curvature.degenerate)):
            self._set(problem=problem)
            warn(problem)
        coordinates = self.model._coordinates
        if coordinates.direct:
            order = np.argsort(coordinates.element)
            covariance = curvature.covariance[np.ix_(order, order)]
        else:
            covariance = self._jacobian @ curvature.covariance @ self._jacobian.T
        undefined = self._on_bound | self._touched(curvature.degenerate)
        covariance[undefined] = covariance[:, undefined] = np.nan
        return read_only(covariance)

    def interval(self, name: str, *, level: float = ONE_SIGMA, kind: str = "two-sided") -> Interval:
        """The profile interval: where -2 Δln L, with all else fitted again, stays below a level.

        By Wilks's theorem that level is the square of the normal quantile: 1 at `ONE_SIGMA`, and
        2.7055 for an ``"upper"`` or ``"lower"`` limit at 0.95. `fit_map` profiles the posterior.
        """
        check_request(level, kind, ("two-sided", "upper", "lower"))
        if kind != "two-sided" and level <= 0.5:
            raise ValueError(f"level is {level}, but a one-sided limit needs one above 0.5.")
        positions = self.model._elements.find(name)
        with self._view.explaining():
            parts = [
                profile_interval(self._view, self._search, int(position), float(level), kind)
                for position in positions.flat
            ]
        return Interval.stack(parts, positions.shape)

    @cached_property
    def _jacobian(self) -> np.ndarray:
        return jacobian(self._view, self._search.best)

    @cached_property
    def _on_bound(self) -> np.ndarray:
        """Values that only held coordinates can move."""
        held = self._search.best.held
        return self._touched(held) & ~self._touched(~held) | self._on_moving_bound(held)

    def _on_moving_bound(self, held: np.ndarray) -> np.ndarray:
        return np.isin(np.arange(self.model._elements.size), self.model._coordinates.owner[held])

    def _touched(self, coordinates: np.ndarray) -> np.ndarray:
        """The values that depend on these coordinates."""
        if self.model._coordinates.direct:
            return coordinates[np.argsort(self.model._coordinates.element)]
        return (self._jacobian[:, coordinates] != 0).any(axis=1)

    def _diagnose(self, degenerate: np.ndarray | None) -> str | None:
        names = []
        if degenerate is not None and degenerate.any():
            names = [self.names[position] for position in np.flatnonzero(self._touched(degenerate))]
        if not self._search.best.converged:
            along = f" along {listing(names)}" if names else ""
            return (
                f"No maximum was reached{along}: the likelihood may rise without end, or be too "
                "noisy or rough. Bound the parameters, or pass a better start."
            )
        if names:
            return (
                f"The Hessian is singular: the data do not determine {listing(names)}"
                f"{' separately' * (len(names) > 1)}. Fix or constrain "
                f"{'one of these degenerate parameters' if len(names) > 1 else 'it'}."
            )
        return None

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
            if name not in fixed and not isinstance(entry.prior, Uniform | LogUniform | None)
        ]
        notes = []
        if fixed:
            notes.append(f"Fixed: {listing(fixed)}.")
        if not has_errors:
            notes.append("Errors of so many parameters are computed when .errors is first read.")
        if self._on_bound.any():
            notes.append("A parameter at a bound has no Hessian error; use interval(name).")
        if curvature and curvature.rough and self.valid:
            notes.append("The maximum is no parabola, so errors are rough; use interval(name).")
        if self.other_minima and self.other_minima[0].delta < 25:
            notes.append(
                f"Another minimum is only {self.other_minima[0].delta:.3g} higher in -2 ln L; "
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
