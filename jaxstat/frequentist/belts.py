"""`neyman`, and its result."""

import math
from collections.abc import Collection
from typing import Any

import numpy as np

from jaxstat.fitting.scans import read_grid
from jaxstat.fitting.subjects import read_names
from jaxstat.frequentist.acceptance import ORDERINGS, Test, Tests
from jaxstat.frequentist.experiment import Experiment
from jaxstat.frequentist.methods import Inquiry, with_error
from jaxstat.frequentist.regions import Plane, curves_of, find_plane
from jaxstat.frequentist.segments import Belt, find_belt, holds
from jaxstat.model import Model
from jaxstat.model.names import Named, listing, read_only
from jaxstat.results import Interval, Result
from jaxstat.results.base import warned
from jaxstat.results.interval import check_request, worded
from jaxstat.results.progress import progress_bar
from jaxstat.results.table import Table, percent, rounded
from samplers.runtime.seeds import generator

_FEWEST_IN_TAIL = 5


def neyman(
    model: Model,
    names: str | tuple[str, str],
    *,
    level: float = 0.9,
    ordering: str = "likelihood-ratio",
    toys: int | None = None,
    precision: float = 0.01,
    grid: Any = None,
    seed: Any = None,
    progress: bool | None = None,
) -> "Neyman":
    """A confidence interval or region by Neyman's construction: all values that toys do not reject.

    The toys for each value take the nuisances from the best fit to the data at that value.

    Parameters
    ----------
    names
        One name for an interval, or a tuple of two for a region.
    ordering : {"likelihood-ratio", "upper", "central"}
        The first is that of Feldman and Cousins. The others are for one parameter.
    toys : int, optional
        A fixed number for each value. By default they run until the Monte Carlo error of each end,
        or of the boundary, is `precision` times the length of the interval or region.
    grid : array or int, or a pair of them, optional
        The values to test, or their number. For one parameter, others are added as they are needed.
    """
    check_request(level, "", ("",))
    inquiry, subjects = Inquiry("toys", toys, precision, seed), _subjects(model, names)
    axes = tuple(subject.axis for subject in subjects)
    if not isinstance(ordering, str) or ordering not in ORDERINGS:
        raise ValueError(f"ordering is {ordering!r}. Choose from {listing(list(ORDERINGS))}.")
    if ordering != "likelihood-ratio" and (len(axes) > 1 or axes[0].period):
        raise ValueError(
            f"The {ordering} ordering needs one parameter that is not periodic. Leave it out."
        )
    grids = (None,) * len(axes) if grid is None else read_grid(grid, subjects, model)
    if len(axes) > 1 and any(isinstance(g, np.ndarray) and not np.ptp(g) for g in grids):
        raise ValueError("The grid of a region needs two values or more of each parameter.")
    experiment = Experiment(model, [subject.label for subject in subjects], "js.neyman")
    if experiment.obstacle:
        raise ValueError(experiment.obstacle)

    with progress_bar("neyman", progress) as report, experiment.view.explaining():
        tests = Tests(experiment, ordering, level, inquiry.toys, generator(inquiry.seed, 0), report)
        if tests.most * tests.size < _FEWEST_IN_TAIL * len(tests.tails) and not tests.shared:
            raise ValueError(
                f"{tests.most:,} toys for each value are too few for a level of {percent(level)}. "
                f"Pass toys={math.ceil(100 / tests.size):,} or so, or lower the level."
            )
        if len(axes) == 1:
            found: Belt | Plane = find_belt(tests, axes[0], grids[0], precision, ordering)
        else:
            found = find_plane(tests, axes, grids, precision)
    return warned(Neyman(tests, found, ordering, inquiry))


def _subjects(model: Model, names: Any) -> Any:
    parts = names if isinstance(names, tuple) else (names,)
    if not all(isinstance(part, str) for part in parts):
        raise TypeError(f"names is {names!r}. Pass one name, or a tuple of two for a region.")
    questions, alone = read_names(model, names)
    if not alone:
        raise ValueError(f"{names!r} is an array. Name one element, as {next(iter(questions))!r}.")
    return next(iter(questions.values()))


class Neyman(Result):
    """A confidence interval or region, and the belt that it was read from.

    Attributes
    ----------
    interval : Interval
        For one parameter. It may have several segments, or none.
    errors : pair of float
        The Monte Carlo errors of its outer ends.
    grid : array, or a pair of them
        The tested values. In two dimensions, ``p_values[i, j]`` is at ``(grid[0][i], grid[1][j])``.
    p_values, p_errors : array
        Values whose p-value is above 1 - `level` are accepted. NaN far outside a region.
    delta, critical : array
        The data's -2 Δln L, and the most that is accepted. For the upper ordering, that is
        if the estimate is below the value; the central has a second column, for if it is above.
    belt : array
        For one parameter, the range of the estimate that is accepted at each value.
    best : float, or a pair of them
        The estimate from the data.
    toys : int
        All that were drawn.
    failed : float
        The greatest share of toys whose fits failed, at any value.
    exact : bool
        Whether the probabilities of datasets were summed, as they are for few counts.
    """

    names: tuple[str, ...]
    level: float
    ordering: str
    best: Any
    grid: Any
    p_values: np.ndarray
    p_errors: np.ndarray
    delta: np.ndarray
    critical: np.ndarray
    toys: int
    failed: float
    exact: bool
    seed: int
    _periods: tuple[float, ...]
    _answer: dict[str, Any]  # What only an interval has, or only a region.
    _values: Named
    _stored = (
        "names", "level", "ordering", "best", "grid", "p_values", "p_errors", "delta", "critical",
        "toys", "failed", "exact", "seed", "_periods", "_answer",
    )  # fmt: skip

    def __init__(self, tests: Tests, found: Belt | Plane, ordering: str, inquiry: Inquiry) -> None:
        experiment = tests.experiment
        best = tests.best
        made = found.tests if isinstance(found, Belt) else found.tests.values()
        self._set(
            model=experiment.model,
            names=experiment.names,
            level=tests.level,
            ordering=ordering,
            best=best if len(best) > 1 else best[0],
            toys=tests.drawn,
            failed=max(test.failed for test in made),
            exact=tests.exact,
            seed=inquiry.seed,
            _periods=tuple(experiment.view.target.period[experiment.columns].tolist()),
            _values=experiment.best.values,
            **(_of_belt(found) if isinstance(found, Belt) else _of_plane(found)),
        )
        self._set(problem=experiment.problem or self._diagnose(found, made, inquiry))

    @property
    def interval(self) -> Interval:
        return self._only(1)["interval"]

    @property
    def errors(self) -> tuple[float, float]:
        return self._only(1)["errors"]

    @property
    def belt(self) -> np.ndarray:
        return self._only(1)["belt"]

    def contour(self) -> list[np.ndarray]:
        """The (n, 2) curves around the region. Each is closed, unless it ends on a bound."""
        return curves_of(self._only(2)["fine"], self._answer["margin"])

    def contains(self, *values: Any) -> Any:
        """Whether a point is accepted, given a number or an array for each parameter."""
        if len(values) != len(self.names):
            raise TypeError(f"contains takes a value for each of {listing(self.names)}, in turn.")
        arrays = np.broadcast_arrays(*(np.asarray(value, float) for value in values))
        if len(values) == 1:
            return holds(self.interval.segments, arrays[0], self._periods[0])[()]
        from scipy.interpolate import RegularGridInterpolator

        fine, margin = self._answer["fine"], self._answer["margin"]
        turned = [
            grid[0] + (array - grid[0]) % period if period else array
            for array, grid, period in zip(arrays, fine, self._periods, strict=True)
        ]
        heights = RegularGridInterpolator(fine, margin, bounds_error=False)(np.stack(turned, -1))
        return (heights > 0).reshape(arrays[0].shape)[()]

    def plot(self, ax: Any = None, *, kind: str = "belt") -> Any:
        """The region; or for one parameter its ``"belt"``, ``"statistic"`` or ``"p-value"``.

        Returns the axes.
        """
        from jaxstat.plots.belts import plot_neyman

        return plot_neyman(self, ax, kind)

    @property
    def _anchor(self) -> Named:
        return self._values

    def _only(self, count: int) -> dict[str, Any]:
        if len(self.names) != count:
            raise AttributeError(
                "A construction in two parameters has contour() and contains(), not an interval."
                if count == 1
                else "A construction in one parameter has an interval, not a contour."
            )
        return self._answer

    def _diagnose(
        self, found: Belt | Plane, made: Collection[Test], inquiry: Inquiry
    ) -> str | None:
        size = 1 - self.level
        if any(test.failed > max(size / 10, abs(test.p_value - size) * 2) for test in made):
            return (
                f"The fits of up to {self.failed:.1%} of the toys failed. Fit some from "
                "model.simulate with js.fit_many to see why; bounds on the nuisances often help."
            )
        if isinstance(found, Plane) and found.cut:
            return (
                "The region reaches an edge of the grid that is not a bound. Pass a wider grid, "
                "or bound the parameters."
            )
        if not inquiry.toys and found.excess > 3:
            return (
                f"After {self.toys:,} toys the error is still {found.excess:.0f} times the "
                "precision. Pass more as toys=, or a larger precision."
            )
        return None

    def _table(self) -> Table:
        shape = "interval" if len(self.names) == 1 else "region"
        title = f"{percent(self.level)} Neyman {shape} of {listing(self.names)}"
        title = f"{title}: valid" if self.valid else f"NOT VALID: {title}"
        notes = [
            f"{self.ordering.capitalize()} ordering, by {self.toys:,} toys"
            f"{', summed exactly' * self.exact}; seed {self.seed}."
        ]
        notes += [f"The fits of up to {self.failed:.2g} of them failed."] * (self.failed > 0)
        if len(self.names) == 1:
            header, rows = ["", self.names[0]], self._interval_rows()
        else:
            header, rows = ["", "best fit", "region from", "to"], self._region_rows()
        return Table(title, self.problem, header, rows, len(rows), notes)

    def _interval_rows(self) -> list[list[str]]:
        ends = zip(("lower end", "upper end"), self.interval, self.errors, strict=True)
        return [
            ["best fit", rounded(self.best, np.ptp(self.grid) / 100)],
            ["interval", worded(self.interval)],
            *([label, with_error(end, error)] for label, end, error in ends if error > 0),
        ]

    def _region_rows(self) -> list[list[str]]:
        inside, curves, rows = self._answer["margin"] > 0, self.contour(), []
        for i, (name, fine) in enumerate(zip(self.names, self._answer["fine"], strict=True)):
            held = np.concatenate([fine[inside.any(axis=1 - i)], *(c[:, i] for c in curves)])
            low, high = (held.min(), held.max()) if held.size else (math.nan, math.nan)
            figures = self.best[i], low, high
            rows.append([name, *(rounded(v, min((high - low) / 10, abs(v) or 1)) for v in figures)])
        return rows


def _of_belt(found: Belt) -> dict[str, Any]:
    p, errors, delta, critical = (
        read_only(np.array([getattr(test, field) for test in found.tests], float))
        for field in ("p_value", "error", "delta", "critical")
    )
    belt = read_only(found.ranges)
    return {
        "grid": read_only(found.grid),
        "p_values": p,
        "p_errors": errors,
        "delta": delta,
        "critical": critical[:, 0] if critical.shape[1] == 1 else critical,
        "_answer": {"interval": found.interval, "errors": found.errors, "belt": belt},
    }


def _of_plane(found: Plane) -> dict[str, Any]:
    p, errors, critical = figures = np.full((3, *found.delta.shape), np.nan)
    for (i, j), test in found.tests.items():
        figures[:, i, j] = test.p_value, test.error, test.critical[0]
    return {
        "grid": tuple(map(read_only, found.grid)),
        "p_values": read_only(p),
        "p_errors": read_only(errors),
        "delta": read_only(found.delta),
        "critical": read_only(critical),
        "_answer": {"fine": found.fine, "margin": found.margin},
    }
