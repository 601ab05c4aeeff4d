"""The search for separate modes, and a normal ellipsoid for each.

Tempering alone loses a narrow mode, whose share is tiny at high temperatures. Climbing does not.
"""

import math
from typing import NamedTuple

import numpy as np

from samplers.minimise.descent import Descent, Status
from samplers.minimise.hessian import measure
from samplers.minimise.search import automatic_starts, descend_blindly
from samplers.mixtures.kernel import Rows
from samplers.mixtures.mixture import Mixture
from samplers.mixtures.proposals import capacity
from samplers.periodic import nearest_turn
from samplers.target import Target

_STARTS = 300  # With these, a basin of 1% holds one in 95% of runs.
_CLIMBING_WORK = 6e7  # Climbs times the work of an evaluation.
_NEGLIGIBLE = 12.0  # In the log of a mass.


class Modes(NamedTuple):
    """Laplace's approximation, which may have no components; and where all climbs ended."""

    mixture: Mixture
    ends: np.ndarray

    @classmethod
    def none(cls, size: int) -> "Modes":
        return cls(Mixture.empty(size), np.zeros((0, size)))


def find_modes(target: Target, pool: Rows) -> Modes:
    """From points spread over the prior. `target` must have a gradient, or a stand-in for one."""
    count = min(_STARTS, automatic_starts(target), max(int(_CLIMBING_WORK / target.work), 8))
    best = np.argsort(-pool.log_density)[: count // 8]
    ends = descend_blindly(target, np.r_[pool.x[best], pool.x[: count - len(best)]], 1e-6)
    peaks = _Peaks(target)
    peaks.add(ends)
    return Modes(peaks.mixture(), ends.x[np.isfinite(ends.value)])


class _Peaks:
    def __init__(self, target: Target) -> None:
        self.target, self.parts = target, Mixture.empty(target.size)
        self.heights: list[float] = []

    def ways_from(self, x: np.ndarray) -> np.ndarray:
        """Shaped (peak, point, coordinate)."""
        return nearest_turn(self.parts.means[:, None] - x, self.target.period)

    def add(self, ends: Descent) -> None:
        target, unseen = self.target, np.isfinite(ends.value)
        # A low peak can be heavier only by being broader, and none is much broader than the prior.
        broadest = np.log(3 * target.scale).sum()
        for _ in range(capacity(target.size)):
            whitened = self.parts.whiteners @ self.ways_from(ends.x).swapaxes(1, 2)
            # A climb that ends early, as at a wall or step, may lie anywhere on a peak's flank.
            reach = np.where(ends.status == Status.CONVERGED, 1 + 3 * target.discrete.sum(), 9)
            reach = reach + 3 * np.maximum(np.add.outer(self.heights, ends.value), 0)
            unseen &= ~(np.square(whitened).sum(axis=1) < reach).any(axis=0)
            unseen &= broadest - ends.value > self._masses.max(initial=-np.inf) - _NEGLIGIBLE
            if not unseen.any() or len(self.heights) >= 2 * capacity(target.size):
                return
            best = np.flatnonzero(unseen)[np.argmin(ends.value[unseen])]
            unseen[best] = False
            if (peak := self._ellipsoid(ends.x[best])) is not None:
                self.parts = self.parts.joined(peak)
                self.heights.append(-float(ends.value[best]))

    def mixture(self) -> Mixture:
        masses = self._masses - self._masses.max(initial=-np.inf)
        order = np.argsort(-masses)[: capacity(self.target.size) - 1]
        order = order[masses[order] > -_NEGLIGIBLE]
        weights = np.exp(masses[order])
        return self.parts.take(order)._replace(weights=weights / weights.sum())

    @property
    def _masses(self) -> np.ndarray:
        return self.heights + self.parts.log_volumes

    def _ellipsoid(self, x: np.ndarray) -> Mixture | None:
        target = self.target
        known = np.linalg.norm(self.parts.roots[:1], axis=2)
        curvature = measure(
            target, x, ~target.discrete, known[0] if known.size else 0.01 * target.scale
        )
        vague = np.where(target.discrete, 1 / math.sqrt(12), target.scale)
        vague *= curvature.degenerate | (curvature.covariance.diagonal() == 0)
        try:
            root = np.linalg.cholesky(curvature.covariance + np.diag(vague**2))
        except np.linalg.LinAlgError:
            return None
        centre = np.where(target.discrete, x.round(), x)
        return Mixture.around(centre, root) if np.isfinite(root).all() else None
