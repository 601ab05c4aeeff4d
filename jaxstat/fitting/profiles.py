"""The result of a scan."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from jaxstat.fitting.intervals import adopting, around_best, profile_interval, read_request
from jaxstat.fitting.result import Fit
from jaxstat.fitting.sandwich import widening
from jaxstat.fitting.subjects import Subject, subjects_of
from jaxstat.model.names import Named, listing, read_only
from jaxstat.results import ONE_SIGMA, Interval, Result
from jaxstat.results.base import warn
from jaxstat.results.interval import check_request, worded
from jaxstat.results.table import Table, percent, rounded
from samplers.minimise import Region, Scan, find_region, scan

LEVELS = (ONE_SIGMA, 0.95)  # Those that are printed, plotted and saved unasked.


class Profile(Result):
    """-2 Δln L on a grid, with every other parameter fitted again at each point.

    Attributes
    ----------
    names : tuple of str
        The one or two quantities that were scanned.
    grid : array, or a pair of them
        In two dimensions, ``delta[i, j]`` is at ``(grid[0][i], grid[1][j])``.
    delta : array
        From the best fit of all; infinite where the model allows nothing.
    nuisances : dict
        The other free parameters at each point of the grid.
    best : float, or a pair of them
        Where `delta` is 0.
    fit : Fit
        The best fit, which the scan may have improved.
    """

    names: tuple[str, ...]
    grid: Any
    delta: np.ndarray
    nuisances: Named
    best: Any
    fit: Fit
    _derived: bool
    _periods: tuple[float, ...]
    _intervals: dict[tuple[float, str], Interval]
    _contours: dict[float, list[np.ndarray]]
    _stored = (
        "names", "grid", "delta", "nuisances", "best", "fit", "_derived", "_periods", "_intervals",
        "_contours",
    )  # fmt: skip

    def __init__(
        self, fit: Fit, subjects: tuple[Subject, ...], grids: tuple[np.ndarray, ...], found: Scan
    ) -> None:
        """`found` is the scan over the sorted and distinct values of the `grids`."""
        view, best, axes = fit._view, fit._search.best, tuple(s.axis for s in subjects)
        places = [np.unique(grid, return_inverse=True) for grid in grids]
        index = np.arange(len(found.points.value)).reshape([len(values) for values, _ in places])
        index = index[np.ix_(*(inverse for _, inverse in places))]
        delta = 2 * np.maximum(found.points.value - best.value, 0) / widening(view, best, axes)
        values = np.where(np.isinf(delta)[:, None], np.nan, view.values(found.points.x))
        nuisances = dict(fit._elements.unflatten(values[index]))
        position = found.best.tolist()
        scanned = [subject.given for subject in subjects]
        self._set(
            model=fit.model,
            names=tuple(subject.label for subject in subjects),
            grid=tuple(map(read_only, grids)) if len(grids) > 1 else read_only(grids[0]),
            delta=read_only(delta[index]),
            nuisances=Named({n: v for n, v in nuisances.items() if n not in scanned}, len(grids)),
            best=tuple(position) if len(grids) > 1 else position[0],
            fit=fit,
            _derived=any(map(callable, scanned)),
            _periods=tuple(axis.period for axis in axes),
            _intervals={},
            _contours={},
            _subjects=subjects,
            _scan=found,
        )
        self._set(problem=fit.problem if not best.converged else self._diagnose())

    def interval(self, *, level: float = ONE_SIGMA, kind: str = "two-sided") -> Interval:
        """Where `delta` is below the level's threshold, by root finding. See `Fit.interval`."""
        rise = read_request(level, kind)
        if len(self.names) > 1:
            raise ValueError("A profile in two parameters has contour(level=), not an interval.")
        if (level, kind) not in self._intervals:
            (subject,), found = self._subjects, self._scan
            # Within its grid, a scan that met no other branch has done the searching.
            covered = min(self.delta[self.grid.argmin()], self.delta[self.grid.argmax()]) > 2 * rise
            search = (
                found.search._replace(starts=1) if covered and not found.rivalled else found.search
            )
            self._intervals[level, kind] = profile_interval(
                self.fit._view, search, subject, level, kind, found.hints
            )
        return self._intervals[level, kind]

    def contour(self, *, level: float = ONE_SIGMA) -> list[np.ndarray]:
        """The (n, 2) curves where `delta` is -2 ln(1 - level), whatever the grid.

        Each is closed, unless it ends on a bound or the region has no end.
        """
        check_request(level, "", ("",))
        if len(self.names) == 1:
            raise ValueError("A profile in one parameter has interval(level=), not a contour.")
        if level not in self._contours:
            self._region(level)
        return list(self._contours[level])

    def plot(self, ax: Any = None, *, levels: Any = LEVELS) -> Any:
        """The curve and its intervals, or the contours, at these levels. Returns the axes."""
        from jaxstat.plots.profiles import plot_profile

        return plot_profile(self, ax, np.atleast_1d(levels).tolist())

    @property
    def _grids(self) -> tuple[np.ndarray, ...]:
        return self.grid if len(self.names) > 1 else (self.grid,)

    @property
    def _anchor(self) -> Named:
        return self.fit.values

    @cached_property
    def _subjects(self) -> tuple[Subject, ...]:
        """A profile that was loaded rebuilds these and its scan."""
        model = self._needed_model("A new interval or contour")
        if self._derived:
            raise ValueError(
                "A file does not hold a derived quantity's function. Profile it again."
            )
        return tuple(subjects_of(model, name).item() for name in self.names)

    @cached_property
    def _scan(self) -> Scan:
        axes, grids = tuple(s.axis for s in self._subjects), tuple(map(np.unique, self._grids))
        view = self.fit._view
        return adopting(view, self.fit._search, lambda s: scan(view.target, s, axes, grids))[0]

    def _region(self, level: float) -> Region:
        axes, view = tuple(subject.axis for subject in self._subjects), self.fit._view
        rise = -math.log1p(-level) * widening(view, self._scan.search.best, axes)
        region = around_best(
            view,
            self._scan.search,
            lambda search: find_region(view.target, self._scan._replace(search=search), axes, rise),
        )
        if not region.resolved:
            warn(
                f"The region of {listing(self.names)} is too thin or rough to resolve, so its "
                "contour may be cut short or into pieces. Profile less correlated quantities."
            )
        self._contours[level] = [read_only(curve) for curve in region.curves]
        return region

    def _diagnose(self) -> str | None:
        failed = self._scan.points.position[~self._scan.points.converged]
        if not failed.size:
            return None
        where = ", ".join(f"{n}={v:.6g}" for n, v in zip(self.names, failed[0], strict=True))
        return (
            f"The fit did not converge at {len(failed)} points of the grid, the first at {where}, "
            "so the profile may be too high there. Bound the other parameters, or narrow the grid."
        )

    def _fields(self) -> dict[str, Any]:
        for level in LEVELS:
            (self.interval if len(self.names) == 1 else self.contour)(level=level)
        return super()._fields()

    def _table(self) -> Table:
        kind = "Profile posterior" if self.fit._is_map else "Profile likelihood"
        title = (
            f"{kind} of {listing(self.names)} on {' × '.join(map(str, self.delta.shape))} points"
        )
        title = f"{title}: valid" if self.valid else f"NOT VALID: {title}"
        if len(self.names) == 1:
            intervals = [self.interval(level=level) for level in LEVELS]
            error = min(abs(end - self.best) or math.inf for end in intervals[0]) / 5
            rows = [["best fit", rounded(self.best, error)]]
            rows += [[f"{percent(i.level)} {i.kind}", worded(i)] for i in intervals]
            return Table(title, self.problem, ["", self.names[0]], rows, len(rows), [])
        scales = [np.ptp(grid) / 8 for grid in self.grid]
        rows = [
            [name, *(rounded(value, scale) for value in (best, grid.min(), grid.max()))]
            for name, best, grid, scale in zip(
                self.names, self.best, self.grid, scales, strict=True
            )
        ]
        notes = ["contour(level=) gives the joint region, at two degrees of freedom."]
        return Table(title, self.problem, ["", "best fit", "grid from", "to"], rows, 2, notes)
