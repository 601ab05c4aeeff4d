"""Discrete parameters in a corner plot: a bar at each value."""

from typing import Any

import numpy as np

from jaxstat.bayesian.marginals import DiscreteMarginal, Marginal, most, runs

_FEW = 6  # Values that are all shown, each with a tick.
_BINS = 160  # Along a continuous parameter.


def extent(marginal: DiscreteMarginal) -> tuple[float, float]:
    """The range to show."""
    few = len(marginal.choices) <= _FEW
    low, high = marginal.choices[[0, -1]] if few else marginal.extent(0.001)
    margin = 1.75 * _half_width(marginal)
    return low - margin, high + margin


def outline(marginal: DiscreteMarginal) -> tuple[np.ndarray, np.ndarray]:
    """One line round all the bars, of which the tallest has height 1."""
    seen, heights = marginal.counts > 0, marginal.counts / marginal.counts.max()
    x = marginal.choices[seen, None] + _half_width(marginal) * np.array([-1, -1, 1, 1, np.nan])
    return x.ravel(), np.outer(heights[seen], [0, 1, 1, 0, 0]).ravel()


def mark_choices(axis: Any, choices: np.ndarray, limits: tuple[float, float]) -> None:
    """Put an axis's ticks on the values, if few are in view, or else on whole numbers."""
    from matplotlib.ticker import FixedLocator, MaxNLocator

    visible = choices[(limits[0] <= choices) & (choices <= limits[1])]
    if len(visible) <= _FEW:
        axis.set_major_locator(FixedLocator(visible.tolist()))
    elif choices.dtype.kind == "i":
        axis.set_major_locator(MaxNLocator(4, integer=True))


class JointBars:
    """The regions of highest probability of two quantities, of which one or both are discrete."""

    def __init__(self, first: Marginal, second: Marginal) -> None:
        self._swapped = not isinstance(first, DiscreteMarginal)
        if self._swapped:
            first, second = second, first
        self._joined = not isinstance(second, DiscreteMarginal)
        (rows, self._across), (columns, self._up) = _cells(first), _cells(second)
        self._weights = np.zeros((len(self._across), len(self._up) + 1))
        np.add.at(self._weights, (rows, columns), 1)
        self._weights, beyond = self._weights[:, :-1], self._weights[:, -1].sum()
        self._in_view = 1 - beyond / len(rows)
        if self._joined:
            share = min(first.ess, second.ess) / len(rows)
            self._weights = np.array([_smoothed(row, share) for row in self._weights])

    def contour(self, level: float) -> list[np.ndarray]:
        """The closed outlines of the bars that make up a region."""
        boxes = []
        marks = most(self._weights, min(level / self._in_view, 1))
        for (left, right), marked in zip(self._across, marks, strict=True):
            single = np.repeat(np.flatnonzero(marked)[:, None], 2, axis=1)
            for first, last in runs(marked) if self._joined else single:
                low, high = self._up[first, 0], self._up[last, 1]
                boxes.append(np.c_[[left, right, right, left, left], [low, low, high, high, low]])
        return [box[:, ::-1] for box in boxes] if self._swapped else boxes

    area = contour


def _half_width(marginal: DiscreteMarginal) -> float:
    gaps = np.diff(marginal.choices)
    return 0.4 * (gaps.min() if gaps.size else abs(marginal.choices[0]) or 1)


def _cells(marginal: Marginal) -> tuple[np.ndarray, np.ndarray]:
    """The cell of each draw, or -1 for none; and the two ends of each cell."""
    if isinstance(marginal, DiscreteMarginal):
        seen, cells = np.unique(marginal.draws, return_inverse=True)
        return cells, seen[:, None] + _half_width(marginal) * np.array([-1, 1])
    (low, high), (_, lower, upper, _) = marginal.opened.extent(0.0005), marginal.landmarks
    edges = np.linspace(max(low, 2 * lower - upper), min(high, 2 * upper - lower), _BINS + 1)
    cells = np.searchsorted(edges, marginal.opened.draws, "right") - 1
    return np.where(cells < _BINS, cells, -1), np.c_[edges[:-1], edges[1:]]


def _smoothed(counts: np.ndarray, share: float) -> np.ndarray:
    """A kernel estimate from a histogram, of which each draw counts for a `share`."""
    if not (total := counts.sum()):
        return counts
    index = np.arange(len(counts))
    sd = np.sqrt(np.cov(index, aweights=counts, ddof=0))
    width = max(0.7 * sd * (share * total) ** -0.2, _BINS / 8 / total**0.5, 1)
    kernel = np.exp(-0.5 * (np.subtract.outer(index, index) / width) ** 2)
    estimate = kernel @ counts / kernel.sum(axis=1)
    return estimate * (total / estimate.sum())
