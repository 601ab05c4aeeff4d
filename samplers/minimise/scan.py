"""A profile on a grid, on its lowest branch.

Every point first descends from where a normal density would put it. Then it is offered other
starts: the other minima, points spread over the whole range, and its neighbours wherever the
solution jumps. Whatever improves a point is offered to its neighbours in turn.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from samplers.minimise.crossing import Points
from samplers.minimise.profile import NEAR
from samplers.minimise.search import Search, include, quasi_random, spread_starts
from samplers.minimise.slices import Axis, BetterMinimum, Slices
from samplers.minimise.tethers import slices_at
from samplers.periodic import nearest_turn
from samplers.runtime import Verdict
from samplers.target import Target


class Scan(NamedTuple):
    """The points of a grid in C order, and the search with the minima that they revealed."""

    points: Points
    search: Search
    best: np.ndarray  # The position of the best minimum.
    rivalled: bool  # Whether any other branch came near.
    hints: np.ndarray | None  # Some of the solutions, if the first branch was not the lowest.


def scan(
    target: Target,
    search: Search,
    axes: tuple[Axis, ...],
    grids: tuple[np.ndarray, ...],
    on_block: Callable[[Verdict], None] = lambda _: None,
) -> Scan:
    """Profile on the product of increasing `grids`. Points beyond an axis's bounds are infinite."""
    slices = slices_at(target, search.best, axes)
    grid = _Grid(slices, grids)
    points, floor = grid.points, search.best.value

    def report(progress: float) -> None:
        if points.value.min() < floor - 1e-3:
            raise BetterMinimum(points.x[np.argmin(points.value)])
        on_block(Verdict(progress == 1, progress, target.tally["evaluations"]))

    report(0.2)
    grid.relax(grid.jumps())
    report(0.4)
    for other in search.others:
        lanes = np.flatnonzero(grid.allowed & (points.value > other.value + 1e-3))
        lanes = _thinned(lanes, max(4 * search.starts // len(search.others), 64))
        grid.relax(grid.around(grid.offer(lanes, np.tile(other.x, (len(lanes), 1)), blind=True)))
    report(0.6)
    if search.starts > 1 and target.size > len(axes) and grid.allowed.any():
        starts = spread_starts(target, search.starts - 1)
        lanes, few = grid.probes(len(starts)), len(starts) // 8 + 1
        for part in (slice(few), slice(few, None)):  # The rest only if there are other branches.
            grid.relax(grid.around(grid.offer(lanes[part], starts[part], blind=True)))
            if not grid.rivalled:
                break
    report(0.8)
    grid.finish()
    report(1)

    dips = grid.dips(floor + 25)
    dips = dips[(np.abs(points.position[dips] - slices.position) > 0.5 * slices.error).any(axis=1)]
    if dips.size:
        search = include(target, search, points.x[dips])
        if search.others and search.others[0].value < floor - 1e-3:
            raise BetterMinimum(search.others[0].x)
    usable = _thinned(np.flatnonzero(np.isfinite(points.value)), 64)
    return Scan(
        points, search, slices.position, grid.rivalled, points.x[usable] if grid.branched else None
    )


def _thinned(lanes: np.ndarray, most: int) -> np.ndarray:
    if len(lanes) <= most:
        return lanes
    return lanes[(quasi_random(most, 1)[:, 0] * len(lanes)).astype(int)]


class _Grid:
    """The best points so far, and which are neighbours: `edges` has a row for each direction."""

    def __init__(self, slices: Slices, grids: tuple[np.ndarray, ...]) -> None:
        self.slices, self.grids = slices, grids
        self.branched = self.rivalled = False  # Whether another branch was lower, or near.
        positions = np.stack(np.meshgrid(*grids, indexing="ij"), axis=-1).reshape(-1, len(grids))
        inside = (slices.low <= positions) & (positions <= slices.high)
        self.allowed = (inside | (slices.period > 0)).all(axis=1)
        self.index = np.arange(len(positions)).reshape([len(grid) for grid in grids])
        lines = [np.moveaxis(self.index, axis, 0) for axis in range(len(grids))]
        pairs = np.concatenate([np.c_[line[:-1].ravel(), line[1:].ravel()] for line in lines])
        pairs = pairs[self.allowed[pairs].all(axis=1)]
        self.edges = np.r_[pairs, pairs[:, ::-1]]

        starts, lanes = slices.starts(positions), np.flatnonzero(self.allowed)
        value = np.full(len(positions), np.inf)
        self.points = Points(positions, value, np.zeros_like(positions), starts, ~self.allowed)
        if lanes.size:
            self.points.put(lanes, slices.solve(positions[lanes], starts[lanes]))

    def offer(self, lanes: np.ndarray, starts: np.ndarray, blind: bool = False) -> np.ndarray:
        """Descend from these starts, and keep what is better. Returns the points that improved."""
        if not lanes.size:
            return lanes
        points = self.points
        found = self.slices.solve(points.position[lanes], starts, blind=blind)
        with np.errstate(invalid="ignore"):
            lead = np.abs(found.value - points.value[lanes])
        self.rivalled |= bool((found.converged & (lead > 1e-3) & (lead < 2 * NEAR)).any())
        order = np.lexsort((found.value - 1e-5 * found.converged, lanes))
        lanes, first = np.unique(lanes[order], return_index=True)
        found, old = found.take(order[first]), points.take(lanes)
        settles = found.converged & ~old.converged
        better = found.value < old.value + np.where(settles, 1e-5, -1e-4)
        beaten = old.converged & np.isfinite(old.value) & (found.value < old.value - 1e-3)
        self.branched |= bool(beaten.any())
        points.put(lanes[better], found.take(better))
        return lanes[better]

    def relax(self, edges: np.ndarray) -> None:
        """Offer points to their neighbours along these edges, and onward while that helps."""
        for _ in range(4 * sum(self.index.shape)):
            values = self.points.value[edges[:, 0]]
            source, goal = edges[np.isfinite(values)].T
            if not source.size:
                return
            edges = self.around(self.offer(goal, self.points.x[source]))

    def around(self, lanes: np.ndarray) -> np.ndarray:
        """The edges that lead away from these points."""
        return self.edges[np.isin(self.edges[:, 0], lanes)] if lanes.size else self.edges[:0]

    def jumps(self) -> np.ndarray:
        """The edges of points that failed, or where the solutions bend too much for a branch."""
        shape, target = self.index.shape, self.slices.target
        x, errors = self.points.x.reshape(*shape, -1), self.slices.minimum.errors
        odd = (~self.points.converged | np.isinf(self.points.value)).reshape(shape)
        for axis, grid in enumerate(self.grids):
            steps = nearest_turn(np.diff(np.moveaxis(x, axis, 0), axis=0), target.period)
            gaps = np.diff(grid).reshape(-1, *[1] * len(shape))
            bend = np.abs(np.diff(steps / gaps, axis=0)) * np.maximum(gaps[1:], gaps[:-1])
            np.moveaxis(odd, axis, 0)[1:-1] |= (bend > 0.2 * errors).any(axis=-1)
        return self.edges[odd.ravel()[self.edges].any(axis=1)]

    def probes(self, count: int) -> np.ndarray:
        """Where to try spread starts: half on the rim, where other branches tend to take over."""
        everywhere, rim = np.flatnonzero(self.allowed), np.ones(self.index.shape, bool)
        rim[(slice(1, -1),) * rim.ndim] = False
        outer = (
            everywhere[rim.ravel()[everywhere]] if self.allowed[rim.ravel()].any() else everywhere
        )
        fraction, lanes = np.arange(count) * (np.sqrt(1009) % 1) % 1, np.empty(count, int)
        for half, choices in enumerate((everywhere, outer)):
            lanes[half::2] = choices[(fraction[half::2] * len(choices)).astype(int)]
        return lanes

    def finish(self) -> None:
        """Spend every retry on the points that still fail, nearest to the good ones first."""
        points, slices = self.points, self.slices
        for _ in range(2 * sum(self.index.shape)):
            if points.converged.all():
                return
            source, goal = self.edges.T
            usable = np.isfinite(points.value[source]) & points.converged[source]
            lanes = np.flatnonzero(~points.converged)
            nearby = np.tile(slices.minimum.x, (len(points.x), 1))
            nearby[goal[usable]] = points.x[source[usable]]
            waiting = lanes
            if (bordering := np.isin(lanes, goal[usable]) & np.isinf(points.value[lanes])).any():
                lanes = lanes[bordering]
            found = slices.solve(points.position[lanes], points.x[lanes], fallbacks=nearby[lanes])
            points.put(lanes, found)
            edges = self.around(lanes[np.isfinite(found.value)])
            self.relax(edges)
            # What was excluded may be within reach from here.
            points.converged[edges[np.isinf(points.value[edges[:, 1]]), 1]] = False
            if (
                lanes is waiting and np.isfinite(points.value[~points.converged]).all()
            ) or not found.converged.any():
                return

    def dips(self, ceiling: float) -> np.ndarray:
        """The points that are lower than all their neighbours."""
        value, (source, goal) = self.points.value, self.edges.T
        dips = value < ceiling
        dips[source[value[goal] < value[source] + 1e-6]] = False
        return np.flatnonzero(dips)
