"""Where a profile in two quantities is below a level.

The plane is triangulated, and edges that cross the level are halved until they are short. Unlike a
grid, that resolves a thin or bent region; unlike rays from the best fit, one of any shape.
"""

from typing import Any, NamedTuple

import numpy as np

from samplers.minimise.chart import Chart, correlation_root
from samplers.minimise.crossing import Points
from samplers.minimise.grids import profile_span
from samplers.minimise.local import refine
from samplers.minimise.scan import Scan
from samplers.minimise.slices import Axis, BetterMinimum, Slices
from samplers.minimise.tethers import slices_at
from samplers.target import Target

_MOST_POINTS, _MOST_ROUNDS = 20_000, 40


class Region(NamedTuple):
    """`curves` are (n, 2) arrays, closed unless they end on a bound or have no end."""

    curves: list[np.ndarray]
    resolved: bool  # If not, a thin part may be cut short, or into pieces.
    mesh: "_Mesh"

    def contains(self, positions: np.ndarray) -> np.ndarray:
        """Which rows lie inside."""
        from scipy.interpolate import LinearNDInterpolator

        mesh, chart = self.mesh, self.mesh.chart
        heights = LinearNDInterpolator(mesh.triangulation, np.minimum(mesh.heights, 3))
        return heights(chart.places(chart.near(positions))) < 1


def find_region(target: Target, known: Scan, axes: tuple[Axis, ...], rise: float) -> Region:
    """The region within `rise` of the best minimum, on the branches that a scan found."""
    search = known.search
    spans = [profile_span(target, search, axis, 1.4 * rise, known.hints) for axis in axes]
    mesh = _Mesh(slices_at(target, search.best, axes), np.array([s[:2] for s in spans]).T, rise)
    rivals = [refine(target, o.x) for o in search.others if o.value < search.best.value + rise]
    minima = [mesh.slices, *(slices_at(target, rival, axes) for rival in rivals)]
    mesh.seed(minima, known)
    for _ in range(_MOST_ROUNDS):
        edges, links = mesh.crossings()
        coarse, (bridges, fractions) = edges[mesh.too_long(edges, links)], mesh.bridges()
        split, fractions = np.r_[coarse, bridges], np.r_[np.full(len(coarse), 0.5), fractions]
        if len(mesh.heights) > _MOST_POINTS or not mesh.split(split, fractions):
            break
    else:
        edges, links = mesh.crossings()
    vertices = mesh.roots(edges)
    curves = [vertices[chain] for chain in _chains(links)]
    centres = mesh.chart.near(np.array([minimum.position for minimum in minima]))
    curves = [curve for curve in curves if not _is_speck(curve, vertices, centres)]
    return Region(curves, len(mesh.heights) <= _MOST_POINTS, mesh)


def _is_speck(curve: np.ndarray, vertices: np.ndarray, centres: np.ndarray) -> bool:
    """A tiny loop around no minimum is the last of a sharp tip."""
    around = (curve.min(axis=0) <= centres) & (centres <= curve.max(axis=0))
    tiny = (np.ptp(curve, axis=0) < 0.01 * np.ptp(vertices, axis=0)).all()
    return bool(tiny and not around.all(axis=1).any())


class _Mesh:
    """Profiled points in a box. Their heights are 1 on the contour, and linear for a Gaussian."""

    points: Points
    triangulation: Any

    def __init__(self, slices: Slices, box: np.ndarray, rise: float) -> None:
        self.slices, self.box, self.rise = slices, box, rise
        self.chart = Chart(slices, box, rise)

    @property
    def heights(self) -> np.ndarray:
        return self._heights(self.points)

    def seed(self, minima: list[Slices], known: Scan) -> None:
        """A lattice over the box, rings around each minimum, and the floor of the valley."""
        from scipy.spatial import KDTree

        chart, lattice = self.chart, np.meshgrid(*np.linspace(self.box[0], self.box[1], 9).T)
        parts = [(self.slices, np.stack(lattice, axis=-1).reshape(-1, 2))]
        rings = np.outer([0.5, 0.95, 1.05], np.exp(2j * np.pi * np.arange(96) / 96)).ravel()
        for slices in minima:
            room = self.rise - (slices.minimum.value - self.slices.minimum.value)
            unit = np.r_[0, rings[:96:8], rings[96 :: 1 if slices is self.slices else 4]]
            offsets = np.c_[unit.real, unit.imag] @ correlation_root(slices).T * slices.error
            parts.append(
                (slices, chart.bent(chart.near(slices.position), np.sqrt(2 * room) * offsets))
            )
        positions = np.concatenate([chart.floor.position, *(part for _, part in parts)])
        starts = np.concatenate([chart.floor.x, *(slices.starts(part) for slices, part in parts)])
        positions, first = np.unique(positions, axis=0, return_index=True)

        usable = known.points.take(np.isfinite(known.points.value))
        nearby = np.tile(self.slices.minimum.x, (len(positions), 1))
        if usable.value.size:
            tree = KDTree(chart.places(chart.near(usable.position)))
            nearby = usable.x[tree.query(chart.places(positions))[1]]
        self.points = self._lower_of(positions, starts[first], nearby)

    def split(self, edges: np.ndarray, fractions: np.ndarray) -> bool:
        """Add points along these edges. Returns whether any were new."""
        first, second = map(self.points.take, edges.T)
        positions = self.chart.straightened(first.position, second.position, fractions)
        new = ~np.isin(positions @ [1, 1j], self.points.position @ [1, 1j])
        if new.any():
            found = self._lower_of(positions[new], second.x[new], first.x[new])
            self.points = Points(*map(np.concatenate, zip(self.points, found, strict=True)))
        return bool(new.any())

    def crossings(self) -> tuple[np.ndarray, np.ndarray]:
        """The edges from inside to outside, and the pairs of them that share a triangle."""
        from scipy.spatial import Delaunay

        positions, inside = self.points.position, self.heights < 1
        self.triangulation = Delaunay(self.chart.places(positions))
        triangles = self.triangulation.simplices
        # Rounding makes slivers of the points along each side of the box.
        slivers = (positions[triangles][:, :, None] == self.box).all(axis=1).any(axis=(1, 2))
        sides = triangles[~slivers][:, [[0, 1], [1, 2], [2, 0]]]
        sides = sides[inside[sides[..., 0]] != inside[sides[..., 1]]]
        sides = np.where(inside[sides[:, :1]], sides, sides[:, ::-1]).astype(np.int64)
        codes, links = np.unique(sides @ [len(inside), 1], return_inverse=True)
        return np.stack(np.divmod(codes, len(inside)), axis=1), links.reshape(-1, 2)

    @np.errstate(all="ignore")
    def too_long(self, edges: np.ndarray, links: np.ndarray) -> np.ndarray:
        """Edges that are long beside the region, its width, or the bend of its contour."""
        places, heights, (inner, outer) = self.triangulation.points, self.heights, edges.T
        if not edges.size:
            return np.zeros(0, bool)
        extent = max(np.ptp(places[inner], axis=0).max(), 1e-6)
        lengths = np.linalg.norm(places[outer] - places[inner], axis=1) / extent
        jump = heights[outer] - heights[inner]
        normals = self.chart.gradients(self.points)[outer] @ [1, 1j]
        bent = np.zeros(len(edges), bool)
        bent[links[np.abs(np.angle(normals[links[:, 0]] / normals[links[:, 1]])) > 0.2]] = True
        longest = np.where(np.isinf(jump), 0.03, np.where(bent | (jump > 1), 5e-4, 0.07))
        return lengths > longest

    @np.errstate(all="ignore")
    def bridges(self) -> tuple[np.ndarray, np.ndarray]:
        """Edges whose ends are on one side, but whose tangents meet on the other; and where."""
        first, neighbours = self.triangulation.vertex_neighbor_vertices
        a, b = np.repeat(np.arange(len(first) - 1), np.diff(first)), neighbours
        heights, points = self.heights, self.points
        keep = (a < b) & ((heights[a] < 1) == (heights[b] < 1))
        a, b = a[keep], b[keep]
        gradients = self.chart.gradients(points) / (2 * self.rise * heights[:, None])
        step = self.triangulation.points[b] - self.triangulation.points[a]
        leaving, arriving = (gradients[a] * step).sum(axis=1), (gradients[b] * step).sum(axis=1)
        fraction = (heights[b] - heights[a] - arriving) / (leaving - arriving)
        meeting = heights[a] + fraction * leaving
        crosses = np.where(heights[a] < 1, meeting > 1.02, meeting < 0.98)
        crosses &= np.linalg.norm(step, axis=1) > 1e-3
        crosses &= (fraction > 0) & (fraction < 1) & (leaving * arriving < 0)
        return np.c_[a, b][crosses], np.clip(fraction[crosses], 0.1, 0.9)

    def roots(self, edges: np.ndarray) -> np.ndarray:
        """Where each edge crosses, by false position; towards a wall, by halving."""
        inner, outer = map(self.points.take, edges.T)
        found, lanes = inner.position.copy(), np.arange(len(edges))
        for attempt in range(12):
            if not lanes.size:
                break
            near, far = inner.take(lanes), outer.take(lanes)
            low, high = self._heights(near), self._heights(far)
            fraction = np.where(np.isinf(high) | (attempt > 3), 0.5, (1 - low) / (high - low))
            positions = self.chart.straightened(near.position, far.position, fraction)
            point = self._lower_of(positions, far.x, near.x)
            height = self._heights(point)
            found[lanes[np.isfinite(height)]] = point.position[np.isfinite(height)]
            for end, moves in ((inner, height < 1), (outer, height >= 1)):
                end.put(lanes[moves], point.take(moves))
            lanes = lanes[np.abs(height - 1) > 2e-4]
        return found

    def _heights(self, points: Points) -> np.ndarray:
        return np.sqrt(np.maximum(points.value - self.slices.minimum.value, 0) / self.rise)

    def _lower_of(self, positions: np.ndarray, starts: np.ndarray, nearby: np.ndarray) -> Points:
        count = len(positions)
        both = self.slices.solve(np.r_[positions, positions], np.r_[starts, nearby])
        value = (both.value - 1e-5 * both.converged).reshape(2, count)
        points = both.take(np.arange(count) + count * np.argmin(value, axis=0))
        if (failed := np.flatnonzero(~points.converged)).size:
            again = positions[failed], points.x[failed]
            points.put(failed, self.slices.solve(*again, fallbacks=nearby[failed]))
        if points.value.min() < self.slices.minimum.value - 1e-3:
            raise BetterMinimum(points.x[np.argmin(points.value)])
        return points


def _chains(links: np.ndarray) -> list[list[int]]:
    """Join pairs into paths, the open ones first. A closed one ends where it began."""
    neighbours: dict[int, list[int]] = {}
    for a, b in links.tolist():
        neighbours.setdefault(a, []).append(b)
        neighbours.setdefault(b, []).append(a)
    chains = []
    for first in sorted(neighbours, key=lambda node: len(neighbours[node])):
        chain = [first]
        while onward := neighbours[chain[-1]]:
            neighbours[onward[-1]].remove(chain[-1])
            chain.append(onward.pop())
        chains += [chain] * (len(chain) > 1)
    return chains
