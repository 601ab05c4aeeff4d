"""Coordinates for the plane of two quantities in which a profile's contours are nearly round."""

import numpy as np

from samplers.minimise.crossing import Points
from samplers.minimise.slices import Slices
from samplers.minimise.tethers import slices_at
from samplers.periodic import nearest_to


class Chart:
    """Places are measured along one axis, and across from the floor of the profile's valley.

    `floor` has points of that floor within a `box`, whose rows are its least and greatest corner.
    """

    def __init__(self, slices: Slices, box: np.ndarray, rise: float) -> None:
        from scipy.interpolate import CubicSpline

        self.slices, self.box, self.middle = slices, box, box.mean(axis=0)
        half, (rho, thinness) = (box[1] - box[0]) / 2, correlation_root(slices)[1]
        floors = [self._floor(axis, rise) for axis in (0, 1)]
        self.floor = Points(*map(np.concatenate, zip(*floors, strict=True)))
        straight = self.middle + np.outer([-1, 1], half * [1, rho])
        choices = [([0, 1], straight, 0.5)]
        for order, floor in zip(([0, 1], [1, 0]), floors, strict=True):
            choices += [(order, floor.position[:, order], 1)] * _is_smooth(floor.position[:, order])

        def adopt(order: list[int], line: np.ndarray, handicap: float) -> float:
            """How far both floors then stray from the line. A ring strays from any."""
            self._order, self._curve, self._ends = order, CubicSpline(*line.T), line[[0, -1], 0]
            self._scale = half[order]
            return handicap * np.abs(self.places(self.floor.position)[:, 1]).max(initial=0)

        best = min(choices, key=lambda choice: adopt(*choice))
        stray, across = adopt(*best), self._order[1]
        local = 1.2 * np.sqrt(2 * rise) * slices.error[across] / half[across] * thinness
        bent = best is not choices[0] and slices.regular
        self._scale[1] *= max(min(local, thinness) if bent else thinness, stray)

    def near(self, positions: np.ndarray) -> np.ndarray:
        """The same positions, on the turn of the box."""
        return nearest_to(positions, self.middle, self.slices.period)

    def places(self, positions: np.ndarray) -> np.ndarray:
        along, across = positions[:, self._order].T
        offsets = along - self.middle[self._order[0]], across - self._valley(along)[0]
        return np.transpose(offsets) / self._scale

    def straightened(
        self, first: np.ndarray, second: np.ndarray, fraction: np.ndarray
    ) -> np.ndarray:
        """The positions whose places lie a `fraction` of the way between two others'."""
        along, across = self._order
        positions = first + fraction[:, None] * (second - first)
        start, end, here = (self._valley(part[:, along])[0] for part in (first, second, positions))
        on_side = (first[:, across] == second[:, across]) & np.isin(
            first[:, across], self.box[:, across]
        )
        positions[:, across] += np.where(on_side, 0, here - start - fraction * (end - start))
        return np.clip(positions, *self.box)

    def bent(self, centre: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        """Positions at these offsets from a centre, if the valley were straight."""
        (along, across), positions = self._order, centre + offsets
        level, slope = self._valley(centre[along])
        positions[:, across] += (
            self._valley(positions[:, along])[0] - level - slope * offsets[:, along]
        )
        return np.clip(positions, *self.box)

    def gradients(self, points: Points) -> np.ndarray:
        """The slopes of the profile with respect to the places."""
        along, across = points.slope[:, self._order].T
        tilt = self._valley(points.position[:, self._order[0]])[1]
        return np.c_[along + tilt * across, across] * self._scale

    def _valley(self, along: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The floor and its slope, carried straight on beyond its ends."""
        within = np.clip(along, *self._ends)
        slope = self._curve(within, 1)
        return self._curve(within) + slope * (along - within), slope

    def _floor(self, axis: int, rise: float) -> Points:
        slices, along = self.slices, np.linspace(self.box[0], self.box[1], 65)[:, [axis]]
        line = slices_at(slices.target, slices.minimum, (slices.axes[axis],))
        found = line.solve(along, line.starts(along))
        low = found.value < slices.minimum.value + 1.3 * rise
        positions = np.clip(self.near(slices.locate(found.x)), *self.box)
        positions[:, axis] = along[:, 0]
        free = ~np.isin(positions[:, 1 - axis], self.box[:, 1 - axis])  # Of a bound, at the ends.
        low &= np.logical_or.accumulate(free) & np.logical_or.accumulate(free[::-1])[::-1]
        return found._replace(position=positions).take(low)


def correlation_root(slices: Slices) -> np.ndarray:
    """The Cholesky factor of the axes' correlation matrix."""
    curvature = slices.minimum.curvature
    most = 0.9 if curvature and curvature.degenerate.any() else 1 - 1e-10
    rho = np.clip(slices.covariance[0, 1] / slices.error.prod(), -most, most)
    return np.array([[1, 0], [rho, np.sqrt(1 - rho**2)]])


def _is_smooth(line: np.ndarray) -> bool:
    """Whether rows of (along, across) have neither gaps nor jumps."""
    if len(line) < 16:
        return False
    steps, rises = np.diff(line, axis=0).T
    gapless = steps.max() < 1.5 * steps.min()
    return bool(gapless and np.abs(np.diff(rises)).max() <= 0.06 * np.ptp(line[:, 1]))
