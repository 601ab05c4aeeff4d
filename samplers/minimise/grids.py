"""Grids that cover a profile, with most points where it changes fastest."""

from typing import NamedTuple

import numpy as np

from samplers.minimise.profile import profile_pieces
from samplers.minimise.search import Search
from samplers.minimise.slices import Axis
from samplers.minimise.tethers import slices_at
from samplers.target import Target


class Span(NamedTuple):
    """A finite range, and the centre and width of each feature within it."""

    low: float
    high: float
    centres: np.ndarray
    widths: np.ndarray

    def joined(self, other: "Span") -> "Span":
        features = (np.r_[a, b] for a, b in zip(self[2:], other[2:], strict=True))
        return Span(min(self.low, other.low), max(self.high, other.high), *features)

    def grid(self, count: int) -> np.ndarray:
        """Nearly even across a feature, even in the logarithm far from it, and on its centre."""
        if 0 < 100 * self.low < self.high and self.low not in self.centres:  # It spans decades.
            return self.joined(Span(self.low, self.high, *self.low * np.array([[1], [0.2]]))).grid(
                count
            )
        scales = 5 * self.widths[:, None]
        reach = np.arcsinh((np.array([self.low, self.high]) - self.centres[:, None]) / scales)
        fine = self.centres[:, None] + scales * np.sinh(
            np.linspace(reach[:, 0], reach[:, 1], count, axis=1)
        )
        fine = np.sort(fine, axis=None)
        rank = np.arcsinh((fine - self.centres[:, None]) / scales).sum(axis=0)
        grid = np.interp(np.linspace(rank[0], rank[-1], count), rank, fine)
        for centre in self.centres[::-1]:
            grid[np.argmin(np.abs(grid - centre))] = centre
        grid[0], grid[-1] = self.low, self.high
        return grid


def profile_span(
    target: Target,
    search: Search,
    axis: Axis,
    rise: float,
    hints: np.ndarray | None = None,
    rough: bool = False,
) -> Span:
    """About where the profile is within `rise` of the best. If it never is, where it flattens."""

    def offsets(rise: float) -> tuple[np.ndarray, np.ndarray]:
        pieces = profile_pieces(target, search, axis, rise, hints=hints, rough=rough)
        rows = np.array([(p.centre, p.lower.position, p.upper.position) for p in pieces])
        return rows[:, 0], rows[:, 1:]

    centres, ends = offsets(rise)
    for fraction in (1 / 3, 1 / 12, 1 / 100):
        if np.isinf(ends).any():
            nearer = offsets(rise * fraction)[1][0]
            ends = np.where(np.isinf(ends), centres[0] + 4 * (nearer - centres[0]), ends)
    sides = np.abs(ends - centres[:, None])
    shortest = np.where(sides > 0, sides, np.inf).min(axis=1)
    if np.isinf(shortest).any():
        error = slices_at(target, search.best, (axis,)).error[0]
        shortest = np.where(np.isinf(shortest), 5 * error, shortest)
    ends = np.where(np.isinf(ends), centres[:, None] + np.outer(shortest, [-3, 3]), ends)
    low, high = ends.min(), ends.max()
    if axis.period and high - low >= axis.period:
        low, high = axis.low, axis.high
        centres = low + (centres - low) % axis.period
    # A side that a bound cuts short says nothing about the width.
    free = np.where((ends == axis.low) | (ends == axis.high), np.inf, sides).min(axis=1)
    widths = np.where(np.isfinite(free) & (free > 0), free, high - low) / np.sqrt(2 * rise)
    return Span(low, high if high > low else low + shortest[0], centres, np.fmax(widths, 1e-300))
