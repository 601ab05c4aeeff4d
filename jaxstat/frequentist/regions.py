"""The values of two parameters that a Neyman construction accepts.

Critical values change slowly, and the data's -2 Δln L may not. So toys are drawn on a grid, and the
boundary is where its critical values, interpolated, meet a scan of the data on a finer one.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxstat.fitting.intervals import adopting
from jaxstat.frequentist.acceptance import Test, Tests
from jaxstat.frequentist.tails import TIE
from samplers.minimise import Axis, Scan, Search, Span, profile_span, scan
from samplers.minimise.region import _chains

_POINTS, _FINE_POINTS, _MOST_DOUBLINGS = 21, 100, 3

Grids = tuple[np.ndarray, ...]


class Plane(NamedTuple):
    """`margin` is on the `fine` grid, and positive inside. Points far outside have no test."""

    grid: Grids
    tests: dict[tuple[int, ...], Test]
    delta: np.ndarray
    fine: Grids
    margin: np.ndarray
    excess: float  # The greatest error near the boundary, over that wanted.
    cut: bool  # Whether the region reaches an edge of the grid that is not a bound.


def find_plane(
    tests: Tests, axes: tuple[Axis, ...], given: Sequence[np.ndarray | int | None], precision: float
) -> Plane:
    """Widen an automatic grid until it holds the region."""
    reach = _clear_of(-2 * math.log(tests.size))
    for _ in range(_MOST_DOUBLINGS):
        plane = _plane(tests, axes, given, precision, reach)
        if not plane.cut or all(isinstance(grid, np.ndarray) for grid in given):
            break
        reach *= 2
    return plane


def _clear_of(critical: float) -> float:
    """A -2 Δln L that is well beyond a critical value, and beyond those of its neighbours."""
    return 1.5 * critical + 3


def _plane(
    tests: Tests, axes: tuple[Axis, ...], given: Sequence[np.ndarray | int | None],
    precision: float, reach: float,
) -> Plane:  # fmt: skip
    grid, fine, fine_delta = _scanned(tests, axes, given, reach)
    steps = [(len(f) - 1) // (len(g) - 1) for f, g in zip(fine, grid, strict=True)]
    delta = fine_delta[:: steps[0], :: steps[1]]
    # A narrow valley may pass between the points, so each stands for its neighbourhood.
    padded = np.pad(fine_delta, [(step // 2,) * 2 for step in steps], "edge")
    window = [step // 2 * 2 + 1 for step in steps]
    windows = np.lib.stride_tricks.sliding_window_view(padded, window)
    lowest = windows[:: steps[0], :: steps[1]].min(axis=(2, 3))

    # For a normal estimate, this error of a p-value moves the boundary by `precision` diameters.
    wanted = 4 * precision * tests.size * max(-math.log(tests.size), 1)

    def excess(test: Test) -> float:
        return test.error / wanted * (abs(test.p_value - tests.size) < 3 * test.error)

    found: dict[tuple[int, ...], Test] = {}
    ceiling = max(_clear_of(-2 * math.log(tests.size)), lowest.min())
    while len(places := [tuple(p) for p in np.argwhere(lowest <= ceiling).tolist()]) > len(found):
        tests.prepare(points := [(grid[0][i], grid[1][j]) for i, j in places])
        found = dict(zip(places, _settled(tests, points, excess), strict=True))
        criticals = [test.critical[0] for test in found.values() if np.isfinite(test.critical[0])]
        highest = np.quantile(criticals, 0.9) if criticals else 0
        ceiling = _clear_of(highest) if 1.2 * highest + 1.5 > ceiling else ceiling

    critical = np.full(delta.shape, np.nan)
    for place, test in found.items():
        critical[place] = test.critical[0]
    critical = _stretched(_filled(critical), steps)
    margin = np.sqrt(critical + TIE) - np.sqrt(np.minimum(fine_delta, 1e4))
    cut = any(
        (margin.take(end, axis=i) > 0).any() and not _is_limit(axis, grid[i], end)
        for i, axis in enumerate(axes)
        for end in (0, -1)
    )
    return Plane(grid, found, delta, fine, margin, max(map(excess, found.values())), cut)


def _settled(tests: Tests, points: list[Any], excess: Callable[[Test], float]) -> list[Test]:
    """The tests of some points, with enough toys. Those that share toys are settled together."""
    for group in [points] if tests.shared else [[point] for point in points]:
        while (over := max(excess(tests.at(p)) for p in group)) > 1 and tests.deepen(group, over):
            pass
        tests.release()
    return [tests.at(point) for point in points]


def _scanned(
    tests: Tests, axes: tuple[Axis, ...], given: Sequence[np.ndarray | int | None], reach: float
) -> tuple[Grids, Grids, np.ndarray]:
    """The grid, a finer one, and the data's -2 Δln L on that."""
    experiment, best = tests.experiment, tests.experiment.best
    assert best.search is not None

    def automatic(search: Search, index: int, count: int) -> np.ndarray:
        span = profile_span(best.target, search, axes[index], reach / 2)
        # Where the other parameter drops out, the span is far wider than the peak within it.
        error = search.best.errors[experiment.columns[index]]
        if 0 < 10 * error < span.widths[0]:
            span = span._replace(widths=np.r_[error / 2, span.widths[1:]])
        if not 0 < 100 * span.low < span.high:
            return span.grid(count)
        ends, centres = np.log(span[:2]), np.log(span.centres)  # It spans decades.
        widths = np.maximum(span.widths / span.centres, np.ptp(ends) / 30)
        return np.exp(Span(ends[0], ends[1], centres, widths).grid(count)).clip(*span[:2])

    def ask(search: Search) -> tuple[Grids, Grids, Scan]:
        grid = tuple(
            np.unique(
                part if isinstance(part, np.ndarray) else automatic(search, i, part or _POINTS)
            )
            for i, part in enumerate(given)
        )
        fine = tuple(_stretched(part, [max(_FINE_POINTS // (len(part) - 1), 1)]) for part in grid)
        return grid, fine, scan(best.target, search, axes, fine)

    (grid, fine, found), search = adopting(experiment.view, best.search, ask)
    if search is not best.search:
        experiment.at(search.best.x[experiment.columns].tolist())  # It adopts the better fit.
    delta = 2 * np.maximum(found.points.value - search.best.value, 0)
    return grid, fine, delta.reshape(len(fine[0]), -1)


def _is_limit(axis: Axis, grid: np.ndarray, end: int) -> bool:
    if axis.period:
        return bool(np.ptp(grid) >= axis.period * (1 - 1e-9))
    return bool(np.isclose(grid[end], (axis.low, axis.high)[end], 1e-9, 0))


def _filled(values: np.ndarray) -> np.ndarray:
    """With the nearest finite value in place of each that is not; zeros if there is none."""
    from scipy.ndimage import distance_transform_edt

    if (missing := ~np.isfinite(values)).all():
        return np.zeros(values.shape)
    return values[tuple(distance_transform_edt(missing, return_indices=True)[1])]


def _stretched(values: np.ndarray, steps: Sequence[int]) -> np.ndarray:
    """Interpolated linearly, with this many steps to a cell along each axis."""
    for axis, step in enumerate(steps):
        count = values.shape[axis]
        places = np.arange((count - 1) * step + 1) / step
        values = np.apply_along_axis(
            lambda row, at: np.interp(at, np.arange(len(row)), row), axis, values, places
        )
    return values


def curves_of(grid: Grids, margin: np.ndarray) -> list[np.ndarray]:
    """The (n, 2) curves where the margin is 0. Each is closed, unless it ends on an edge."""
    index, heights = np.arange(margin.size).reshape(margin.shape), margin.ravel()
    a, b, c, d = index[:-1, :-1], index[1:, :-1], index[1:, 1:], index[:-1, 1:]
    triangles = np.stack([a, b, c, a, c, d], axis=-1).reshape(-1, 3)
    sides = np.sort(triangles[:, [[0, 1], [1, 2], [2, 0]]], axis=-1)
    sides = sides[(heights[sides[..., 0]] > 0) != (heights[sides[..., 1]] > 0)]
    codes, links = np.unique(sides @ [margin.size, 1], return_inverse=True)
    first, second = np.divmod(codes, margin.size)
    points = np.stack(np.meshgrid(*grid, indexing="ij"), axis=-1).reshape(-1, 2)
    shares = (heights[first] / (heights[first] - heights[second]))[:, None]
    vertices = points[first] + shares * (points[second] - points[first])
    return [vertices[chain] for chain in _chains(links.reshape(-1, 2))]
