"""`profile`."""

import numbers
from collections.abc import Callable, Mapping
from typing import Any, Literal

import numpy as np

from jaxstat.fitting.calls import best_fit
from jaxstat.fitting.intervals import adopting
from jaxstat.fitting.profiles import Profile
from jaxstat.fitting.result import Fit
from jaxstat.fitting.sandwich import widening
from jaxstat.fitting.subjects import Subject, read_names
from jaxstat.model import Model
from jaxstat.model.data import as_array
from jaxstat.model.views import require_gradient, with_checked_quadrature
from jaxstat.results import Results
from jaxstat.results.base import warned
from jaxstat.results.progress import progress_bar
from samplers.minimise import Scan, Search, Span, profile_span, scan
from samplers.runtime import Verdict

Questions = Mapping[Any, tuple[Subject, ...]]
# For one axis: its values, or how many to spread over the profile's own range.
Grid = np.ndarray | int

_POINTS = {1: 100, 2: 40}
_RISE = {1: 5.5, 2: 7.0}  # In -ln L, at the ends of an automatic grid: a little over 3σ.
_MOST_NUMBERS = 2**28


def profile(
    model: Model | Fit,
    names: Any = None,
    grid: Any = None,
    *,
    start: Mapping[str, Any] | None = None,
    starts: int | Literal["auto"] = "auto",
    progress: bool | None = None,
) -> Any:
    """The profile likelihood: -2 Δln L, with all other parameters fitted again at each point.

    Parameters
    ----------
    model : Model or Fit
        A fit is used as it stands. One from `fit_map` gives the profile of the posterior.
    names
        A name, an element such as ``"theta[3]"`` or a JAX function of `p` gives a `Profile`, and
        a tuple of two a joint one. A list, a dict by label or None gives a dict of them.
    grid : array or int, or a pair of them, optional
        The values to scan, or their number. By default 100, or 40 × 40, that reach beyond 3σ.
    start, starts
        As for `fit`. The scan spends as many starts again on looking for lower branches.
    progress : bool, optional
        By default a bar appears after two seconds.
    """
    given = model if isinstance(model, Fit) else None
    base = given._needed_model("A profile") if given else model
    if given and (start is not None or starts != "auto"):
        raise ValueError("start and starts are for a model. This fit has made its search already.")
    assert not isinstance(base, Fit)
    require_gradient(base, "js.profile")
    questions, alone = read_names(base, names)
    grids = {key: read_grid(grid, subjects, base) for key, subjects in questions.items()}

    def ask(model: Model) -> dict[Any, Profile]:
        fit = given
        if fit is None or model is not base:
            fit = best_fit(model, start, starts, bool(given and given._is_map))
        return profiles_of(fit, questions, grids, progress)

    found = with_checked_quadrature(base, ask, _outer_points)
    return warned(next(iter(found.values())) if alone else Results(base, found))


def profiles_of(
    fit: Fit,
    questions: Questions,
    grids: Mapping[Any, tuple[Grid, ...]],
    progress: bool | None,
    widen: Callable[[Subject, Span], Span] = lambda _, span: span,
) -> dict[Any, Profile]:
    """Profiles around one best fit. `widen` may add to the range of an automatic grid."""
    view, target = fit._view, fit._view.target

    def one(
        search: Search, key: Any, on_block: Callable[[Verdict], None]
    ) -> tuple[tuple[np.ndarray, ...], Scan]:
        subjects, hints = questions[key], None
        axes = tuple(subject.axis for subject in subjects)
        rise = _RISE[len(axes)] * widening(view, search.best, axes)
        for _ in range(2):  # Lower branches, or further minima, widen the range.
            rough = hints is None and len(axes) == 1  # That scan will show any lower branch.
            chosen = tuple(
                grid
                if isinstance(grid, np.ndarray)
                else widen(s, profile_span(target, search, s.axis, rise, hints, rough)).grid(grid)
                for s, grid in zip(subjects, grids[key], strict=True)
            )
            found = scan(target, search, axes, tuple(map(np.unique, chosen)), on_block)
            settled = found.hints is None and len(found.search.others) <= len(search.others)
            if settled or all(isinstance(grid, np.ndarray) for grid in grids[key]):
                break
            search, hints = found.search, found.hints
        return chosen, found._replace(hints=hints if found.hints is None else found.hints)

    def ask(search: Search) -> dict[Any, Any]:
        with progress_bar("profile", progress, parts=len(questions)) as on_block:
            return {key: one(search, key, on_block) for key in questions}

    found, search = adopting(view, fit._search, ask)
    fit = fit if search is fit._search else Fit(view, search, fit._is_map)
    return {key: Profile(fit, questions[key], *found[key]) for key in questions}


def read_grid(grid: Any, subjects: tuple[Subject, ...], model: Model) -> tuple[Grid, ...]:
    """Check a user's grid."""
    if len(subjects) == 1 or grid is None or isinstance(grid, numbers.Integral):
        grid = [grid] * len(subjects)
    if not hasattr(grid, "__len__") or len(grid) != len(subjects):
        raise ValueError("grid must be a pair for two parameters: (values of one, of the other).")
    grids = tuple(
        _POINTS[len(subjects)] if part is None else _axis_grid(part, subject)
        for part, subject in zip(grid, subjects, strict=True)
    )
    count = np.prod([float(part if isinstance(part, int) else len(part)) for part in grids])
    if count * (size := model._elements.size) > _MOST_NUMBERS:
        raise ValueError(
            f"A grid of {count:,.0f} points with {size:,} parameters needs over "
            f"{64e-9 * count * size:.0f} GB. Pass a smaller grid: intervals do not depend on it."
        )
    return grids


def _axis_grid(grid: Any, subject: Subject) -> Grid:
    where, axis = f"The grid of {subject.label!r}", subject.axis
    if isinstance(grid, numbers.Integral):
        if int(grid) < 3:
            raise ValueError(f"{where} has {grid} points. Ask for 3 or more, or pass the values.")
        return int(grid)
    values = as_array(grid, where).astype(float)
    if values.ndim != 1 or not values.size or not np.isfinite(values).all():
        raise ValueError(f"{where} must be a flat array of finite values, or a number of points.")
    outside = values[(values < axis.low) | (values > axis.high)]
    if outside.size and not axis.period:
        raise ValueError(
            f"{where} holds {outside[0]:g}, outside its bounds [{axis.low:g}, {axis.high:g}]. "
            "Keep it between them, or widen them with model.with_parameters."
        )
    return values


def _outer_points(profiles: dict[Any, Profile]) -> list[tuple[Model, Any]]:
    """The best fit, and the first and last points of each scan that are within about 3σ of it."""
    places = []
    for found in profiles.values():
        fit, points = found.fit, found._scan.points
        near = points.x[points.value < fit._search.best.value + 5]
        rows = fit._view.values(np.r_[[fit._search.best.x], near[:1], near[-1:]])
        places += [(fit.model, fit._elements.point(row)) for row in rows]
    return places
