"""The density of two quantities, from their draws.

It is a kernel estimate on a lattice that is sheared along their correlation, so that a thin ridge
stays thin. Kernels are renormalised at bounds, one round of multiplicative correction removes most
of the smoothing (Jones, Linton and Nielsen 1995), and the halves of the run choose the bandwidth.
"""

import functools
from typing import Any

import numpy as np

from jaxstat.bayesian.marginals import Marginal

_NODES = 72


class JointDensity:
    """`values` is the density, but for a factor, at the nodes of the lattice."""

    def __init__(self, first: Marginal, second: Marginal) -> None:
        self._marginals, self.ess = (first, second), min(first.ess, second.ess)
        self._ranges = [_range(marginal) for marginal in self._marginals]
        x, y = (marginal.on_opened(marginal.draws) for marginal in self._marginals)
        self._centre, self._slope = float(np.mean(self._ranges[0])), 0.0
        u, v = (
            np.clip(z, *ends) - np.mean(ends) for z, ends in zip((x, y), self._ranges, strict=True)
        )
        u, v = u - u.mean(), v - v.mean()
        if (u @ v) ** 2 > 0.36 * (u @ u) * (v @ v):
            self._slope = float(u @ v / (u @ u))
            self._ranges[1] = _range(Marginal(y - self._slope * (x - self._centre), second.ess))

        across, up = (np.linspace(*ends, _NODES) for ends in self._ranges)
        self._x = np.repeat(across[:, None], _NODES, axis=1)
        self._y = up + self._slope * (self._x - self._centre)
        # The part of each node's cell that is inside the lattice and the bounds.
        cell, (low, high) = up[1] - up[0], second.opened.bounds
        inside = np.clip(np.minimum(self._y - low, high - self._y) / cell + 0.5, 0, 1)
        rim = np.r_[0.5, np.ones(_NODES - 2), 0.5]
        self._allowed = np.minimum(inside, rim) * rim[:, None]
        self._beyond = np.minimum(self._y - low, high - self._y) < -1.5 * cell

        places = self._places(x, y)
        within = ((places >= 0) & (places <= _NODES - 1)).all(axis=0)
        cells = np.where(within, np.rint(places[0]) * _NODES + np.rint(places[1]), _NODES**2)
        self._halves = [
            np.bincount(half, minlength=_NODES**2 + 1)[:-1].reshape(_NODES, _NODES) / len(half)
            for half in np.array_split(cells.astype(np.intp), 2)
        ]
        self._widths = self._bandwidths()
        self.values = self._smoothed(self._halves[0] + self._halves[1], self._widths)

    def __call__(
        self, x: np.ndarray, y: np.ndarray, values: np.ndarray | None = None
    ) -> np.ndarray:
        """The density at points, by bilinear interpolation; 0 outside the lattice or the bounds."""
        values = self.values if values is None else values
        x, y = (m.on_opened(z) for m, z in zip(self._marginals, (x, y), strict=True))
        places = self._places(x, y)
        i, j = np.clip(places, 0, _NODES - 2).astype(int)
        a, b = places[0] - i, places[1] - j
        below = values[i, j] * (1 - a) + values[i + 1, j] * a
        above = values[i, j + 1] * (1 - a) + values[i + 1, j + 1] * a
        low, high = self._marginals[1].opened.bounds
        inside = (np.abs(places - (_NODES - 1) / 2) < _NODES / 2 - 0.499).all(axis=0)
        return np.where(inside & (low <= y) & (y <= high), below * (1 - b) + above * b, 0)

    @property
    def mode(self) -> np.ndarray:
        """The centre of the highest peak."""
        top = np.unravel_index(np.argmax(self.values), self.values.shape)
        near = tuple(slice(max(index - 2, 0), index + 3) for index in top)
        weights = np.maximum(self.values[near] - 0.98 * self.values[top], 0)
        centre = [np.average(nodes[near], weights=weights) for nodes in (self._x, self._y)]
        return self._clipped(np.array([centre]))[0]

    def members(self, level: float, half: int | None = None) -> np.ndarray:
        """Which draws lie in the region of highest density, as all draws or one half have it."""
        values = None if half is None else self._smoothed(self._halves[half], self._widths)
        densities = self(self._marginals[0].draws, self._marginals[1].draws, values)
        return densities >= np.quantile(densities, 1 - level)

    def contour(self, level: float) -> list[np.ndarray]:
        """The (n, 2) curves around the region of highest density; open where they meet a bound."""
        return [self._clipped(line) for line in self._tracer.lines(self._threshold(level))]

    def area(self, level: float) -> list[np.ndarray]:
        """The closed outlines of that region and of its holes, which run the other way."""
        points, offsets = self._tracer.filled(self._threshold(level), np.inf)
        return [
            self._clipped(outline)
            for polygon, starts in zip(points, offsets, strict=True)
            for outline in np.split(polygon, starts[1:-1])
        ]

    @functools.cached_property
    def _tracer(self) -> Any:
        import contourpy

        values = np.ma.array(self.values, mask=self._beyond)
        return contourpy.contour_generator(self._x.T, self._y.T, values.T)

    def _threshold(self, level: float) -> float:
        order = np.argsort(-self.values, axis=None)
        held = np.cumsum((self._halves[0] + self._halves[1]).ravel()[order]) / 2
        return max(float(np.interp(level, held, self.values.ravel()[order])), 1e-12)

    def _clipped(self, curve: np.ndarray) -> np.ndarray:
        return np.c_[curve[:, 0], np.clip(curve[:, 1], *self._marginals[1].opened.bounds)]

    def _places(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        sheared = x, y - self._slope * (x - self._centre)
        return np.array(
            [
                (z - a) * ((_NODES - 1) / (b - a))
                for z, (a, b) in zip(sheared, self._ranges, strict=True)
            ]
        )

    def _bandwidths(self) -> list[np.ndarray]:
        """In cells: as for a normal density, and narrower while each half then fits the other."""
        counts, index = self._halves[0] + self._halves[1], np.arange(_NODES)
        shares = np.array([counts.sum(axis=1), counts.sum(axis=0)]) / counts.sum()
        spread = np.sqrt(np.maximum(shares @ index**2 - (shares @ index) ** 2, 0))
        chosen: list[np.ndarray] = []
        fits: list[Any] = [None, None]
        least = np.inf
        for factor in 1.5 * self.ess ** (-1 / 8) * 0.5 ** np.arange(6):
            widths = np.maximum(factor * spread, 0.6)
            fits = [
                self._refined(fit, half, widths)
                for fit, half in zip(fits, self._halves, strict=True)
            ]
            pairs = zip(fits, self._halves[::-1], strict=True)
            loss = -sum((other * np.log(fit + 0.02 / _NODES**2)).sum() for fit, other in pairs)
            if loss > least - 0.01:
                break
            chosen, least = [*chosen, widths], loss
        return chosen

    def _smoothed(self, counts: np.ndarray, bandwidths: list[np.ndarray]) -> np.ndarray:
        values = None
        for widths in bandwidths:
            values = self._refined(values, counts, widths)
        return np.asarray(values)

    def _refined(self, wider: Any, counts: np.ndarray, widths: np.ndarray) -> Any:
        """The estimate at these widths where they take in enough draws; elsewhere a wider one."""
        offsets = np.subtract.outer(np.arange(_NODES), np.arange(_NODES))
        left, right = np.exp(-0.5 * np.minimum((offsets / widths[:, None, None]) ** 2, 200))
        room, nearby = left @ self._allowed @ right, left @ counts @ right
        first = nearby / room
        values = first * (left @ (counts / first) @ right) / room
        if wider is not None:
            enough = (nearby * self.ess / counts.sum() / 30) ** 2
            values = (enough * values + np.minimum(wider, 3 * first + 1e-3 * wider)) / (enough + 1)
        return np.where(self._beyond, 0, values * counts.sum() / (values * self._allowed).sum())


def _range(marginal: Marginal) -> tuple[float, float]:
    """Nearly all draws and a margin, but no more of heavy tails than the lattice can resolve."""
    low, lower, upper, high = marginal.landmarks
    width = upper - lower or high - low or abs(low) * 1e-9 or 1.0
    low, high = max(low, lower - 2 * width), min(high, upper + 2 * width)
    bounds = marginal.opened.bounds
    return max(low - 0.1 * width, bounds[0]), min(high + 0.1 * width, bounds[1])
