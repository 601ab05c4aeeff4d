"""Where rising functions of the signal reach their goals. Each finds its own range."""

import math
from collections.abc import Callable

import numpy as np

from jaxstat.frequentist.pool import Pool

_MOST_STEPS = 80


class Rising:
    """A function that is 0 at `low`. It remembers its values, for further goals."""

    def __init__(self, function: Callable[[float], float], low: float, high: float) -> None:
        self._function, self._low, self._high, self._known = function, low, high, {low: 0.0}

    def solve(self, goal: float, guess: float) -> float:
        """By secants within a bracket. It gives `high` if the goal is not reached."""
        known, low = self._known, self._low
        trial = self._next(goal) if len(known) > 1 else guess
        for step in range(_MOST_STEPS):
            trial = min(trial, self._high)
            if trial not in known:
                known[trial] = self._function(trial)
            if trial == self._high and known[trial] < goal:
                break
            last, trial = trial, self._next(goal, bisect=step > 8 and step % 2 == 1)
            if abs(trial - last) < 2e-6 * (trial - low):
                return trial
        return self._high

    def _next(self, goal: float, bisect: bool = False) -> float:
        known, low = self._known, self._low
        below = max(x for x, y in known.items() if y <= goal)
        above = min((x for x in known if x > below), default=math.inf)
        a, b = sorted(known, key=lambda x: abs(known[x] - goal))[:2]
        slope = (known[b] - known[a]) / (b - a)
        trial = a + (goal - known[a]) / slope if 0 < slope < math.inf else math.inf
        if above == math.inf:
            return min(trial if trial >= below else math.inf, low + 100 * (below - low))
        if below <= trial <= above and not bisect:
            return trial
        return low + math.sqrt(max(below - low, 1e-4 * (above - low)) * (above - low))


def noisy_roots(
    curves: Callable[[float], np.ndarray], starts: np.ndarray, goal: float, low: float, high: float,
    pool: Pool,
) -> np.ndarray:  # fmt: skip
    """Where curves that are nearly straight reach a goal.

    `curves` gives an array shaped (replica, curve), and so are the roots. Points are added
    until each root is near one: very near, if the pool's sums are exact. NaN gives NaN.
    """
    known: dict[float, np.ndarray] = {}
    wanted = starts
    for _ in range(12):
        count = len(known)
        for value in np.minimum(wanted[np.isfinite(wanted)], high).tolist():
            if all(
                abs(value - other) > (2e-4 if pool.exact else 0.05) * (value - low)
                for other in known
            ):
                known[value] = curves(value)
        if len(known) == count:
            break
        grid = np.array(sorted(known))
        roots = _interpolated(np.r_[low, grid], np.array([known[value] for value in grid]), goal)
        wanted = np.clip(roots[0], low + (grid[0] - low) / 3, low + 3 * (grid[-1] - low))
    return np.minimum(roots, high)


def _interpolated(grid: np.ndarray, heights: np.ndarray, goal: float) -> np.ndarray:
    """Along the last segment that starts below the goal. Heights are 0 at the first of the grid."""
    heights = np.concatenate([np.zeros_like(heights[:1]), np.minimum(heights, 3 * goal)])
    first = np.where(heights[:-1] < goal, np.arange(len(grid) - 1)[:, None, None], 0).max(axis=0)
    below, above = (np.take_along_axis(heights, first[None] + k, axis=0)[0] for k in (0, 1))
    least = (grid[first + 1] - grid[first]) / (grid[first + 1] - grid[0])  # Noise can tilt one.
    with np.errstate(all="ignore"):
        share = (goal - below) / np.maximum(above - below, 0.3 * above * least + 1e-9)
    return grid[first] + share * (grid[first + 1] - grid[first])
