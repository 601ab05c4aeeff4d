"""Where rising functions of the signal reach their goals. Each finds its own range."""

from collections.abc import Callable

import numpy as np

_MOST_WIDENINGS, _MOST_PASSES = 60, 40


class Rising:
    """A function that is 0 at `low`. It remembers its values, for further goals."""

    def __init__(self, function: Callable[[float], float], low: float, high: float) -> None:
        self._function, self._low, self._high, self._known = function, low, high, {low: 0.0}

    def solve(self, goal: float, guess: float) -> float:
        """It gives `high` if the goal is not reached."""
        from scipy.optimize import brentq

        known, low = self._known, self._low

        def excess(x: float) -> float:
            if x not in known:
                known[x] = self._function(x)
            miss = min(known[x], 100 * goal) - goal
            return miss if abs(miss) > 2e-6 * goal else 0.0

        for _ in range(_MOST_WIDENINGS):
            below = max(x for x, y in known.items() if y < goal * (1 - 2e-6))
            if above := [x for x in known if x > below]:
                span = min(above) - low
                return brentq(
                    excess,
                    below,
                    min(above),
                    xtol=1e-12 * span,
                    rtol=3e-7 * span / (span + abs(low)) + 1e-15,
                )
            if below == self._high:
                break
            growth = min(1.1 * goal / max(known[below], 1e-9), 100)
            excess(min(guess if below == low else low + growth * (below - low), self._high))
        return self._high


def noisy_roots(
    curves: Callable[[float], np.ndarray], starts: np.ndarray, goal: float, low: float, high: float,
    nearness: Callable[[], float],
) -> np.ndarray:  # fmt: skip
    """Where curves that are 0 at `low` reach a goal. A curve of NaN gives NaN.

    `curves` gives an array shaped (replica, curve), and so are the roots. Points are added until
    each root is near one, as a share of its distance from `low`. What is left counts as noise.
    """
    known: dict[float, np.ndarray] = {}
    wanted = np.minimum(starts, high)
    for attempt in range(_MOST_PASSES):
        for value in wanted.tolist():
            if all(abs(value - other) > nearness() / 2 * (value - low) for other in known):
                known[value] = curves(value)
        grid, heights = (
            np.r_[low, sorted(known)],
            np.array([known[value] for value in sorted(known)]),
        )
        roots, first = _interpolated(grid, heights, goal)
        roots, ends = np.minimum(roots, high), grid[np.array([first[0], first[0] + 1])]
        near = np.abs(ends - roots[0]).argmin(axis=0)
        gaps = np.abs(ends - roots[0]).min(axis=0)
        # A chord may also pass close to a point because the curve is far from straight.
        misses = np.abs(
            heights[np.maximum(first[0] + near - 1, 0), 0, np.arange(len(near))] / goal - 1
        )
        scale = nearness() * (roots[0] - low)
        open_ = (gaps > scale) | ((misses > 2 * nearness()) & (np.ptp(ends, axis=0) > 2 * scale))
        open_ &= (roots[0] < high) | (grid[-1] < high)
        if not open_.any():
            break
        wanted = np.minimum(roots[0], low + 3 * (grid[-1] - low))
        halve = (roots[0] < ends[1]) & ((gaps <= scale) | (attempt % 3 == 2))
        wanted = np.where(halve, ends.mean(axis=0), wanted)[open_]
    roots[1:] += np.resize([0.3, -0.3], len(roots) - 1)[:, None] * np.where(
        open_, 10 * gaps + scale, gaps
    )
    return roots


def _interpolated(
    grid: np.ndarray, heights: np.ndarray, goal: float
) -> tuple[np.ndarray, np.ndarray]:
    """Roots along the last segment that starts below the goal, and the index of that segment."""
    heights = np.concatenate([np.zeros_like(heights[:1]), heights.clip(-goal, 3 * goal)])
    first = np.where(heights[:-1] < goal, np.arange(len(grid) - 1)[:, None, None], 0).max(axis=0)
    below, above = (np.take_along_axis(heights, first[None] + k, axis=0)[0] for k in (0, 1))
    length = grid[first + 1] - grid[first]
    # Beyond the last point, noise could tilt a short segment.
    least = (above < goal) * 0.5 * above * length / (grid[first + 1] - grid[0])
    with np.errstate(all="ignore"):
        return grid[first] + length * (goal - below) / np.maximum(
            above - below, least + 1e-9
        ), first
