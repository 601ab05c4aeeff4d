"""The search for separate modes, and a normal ellipsoid for each.

Tempering alone loses a narrow mode, whose share is tiny at high temperatures. Climbing does not.
"""

from typing import NamedTuple

import numpy as np

from samplers.metropolis.climbing import Climber
from samplers.mixtures.kernel import Rows
from samplers.mixtures.mixture import Mixture
from samplers.periodic import nearest_turn

_MOST_STARTS, _FEWEST_STARTS = 300, 64  # With the first, a basin of 1% holds one in 95% of runs.
_CLIMBING_WORK = 3e8  # Climbs times the work of an evaluation.
_MOST_PEAKS, _MOST_SCANNED = 128, 24
_NEGLIGIBLE = 12.0  # In the log of a mass.
_BETWEEN = np.array([0.2, 0.5, 0.8])[:, None, None]


class Modes(NamedTuple):
    """Laplace's approximation, which may have no components; and where all climbs ended."""

    mixture: Mixture
    ends: np.ndarray

    @classmethod
    def none(cls, size: int) -> "Modes":
        return cls(Mixture.empty(size), np.zeros((0, size)))


def find_modes(climber: Climber, pool: Rows, work: float) -> Modes:
    """From points spread over the prior. `work` is that of one evaluation."""
    target, mixture = climber.target, Mixture.empty(climber.target.size)
    count = int(
        np.clip(_CLIMBING_WORK / work / (1 if climber.smooth else 4), _FEWEST_STARTS, _MOST_STARTS)
    )
    best = np.argsort(-pool.log_density)[: count // 8]
    x, heights, sure = climber.climb(pool.take(np.r_[best, : min(count - len(best), len(pool.x))]))
    unseen, guess, floor = np.isfinite(heights), 0.01 * target.scale, -np.inf
    masses: list[tuple[float, float]] = []  # By Laplace, and by sampling.
    ends = x[unseen]
    # A low peak can be heavier only by being broader, and none is much broader than the prior.
    broadest = np.log(5 * target.scale).sum()
    for _ in range(_MOST_PEAKS if climber.smooth else _MOST_SCANNED):
        unseen &= heights + broadest > floor
        if not unseen.any():
            break
        top = np.flatnonzero(unseen)[np.argmax(heights[unseen])]
        centre, covariance = climber.shape(x[top], heights[top], guess)
        peak = ellipsoid(centre, covariance + np.diag(target.discrete * 1.0))
        own = unseen & _same_hill(climber, x, heights, unseen & ~sure, top, peak)
        unseen &= ~own
        if (
            peak is not None and target.discrete.any()
        ):  # It spans the values that come near its height.
            near = x[own & (heights > heights[top] - 5)].round()
            centre = np.where(target.discrete, near.mean(axis=0), centre)
            peak = ellipsoid(
                centre, covariance + np.diag(target.discrete * (near.var(axis=0) + 1 / 12))
            )
        if peak is not None:
            mixture, guess = mixture.joined(peak), np.linalg.norm(peak.roots[0], axis=1)
            masses.append(_masses(climber, peak, heights[top]))
            floor = max(floor, masses[-1][1] - _NEGLIGIBLE)

    hoped, sampled = np.reshape(masses, (-1, 2)).T
    logs = np.minimum(hoped, sampled + 3)
    order = np.argsort(-logs)
    order = order[hoped[order] > floor]
    weights = np.exp(np.nan_to_num(logs[order] - logs.max(initial=-np.inf)).clip(-_NEGLIGIBLE))
    return Modes(mixture.take(order)._replace(weights=weights / weights.sum()), ends)


def _masses(climber: Climber, peak: Mixture, height: float) -> tuple[float, float]:
    """In logs. Laplace's is too high for a false peak, and a few draws' too low for a bent one."""
    x = peak.draw(32, climber.rng)
    sampled = np.logaddexp.reduce(climber.evaluate(x).log_density - peak.log_terms(x)[0]) - np.log(
        32
    )
    return height + peak.log_volumes[0] + x.shape[1] / 2 * np.log(2 * np.pi), sampled


def _same_hill(
    climber: Climber, x: np.ndarray, heights: np.ndarray, unsure: np.ndarray, top: np.intp,
    peak: Mixture | None,
) -> np.ndarray:  # fmt: skip
    """The ends that lie on a peak's flank; or that stopped short of it, with no valley between."""
    target = climber.target
    ways = nearest_turn(x[top] - x, target.period) * ~target.discrete
    own = np.arange(len(x)) == top
    if peak is not None:
        own |= np.square(ways @ peak.whiteners[0].T).sum(axis=1) < 1 + 3 * (heights[top] - heights)
    if (unsure := unsure & ~own).any():
        between = climber.evaluate((x[unsure] + _BETWEEN * ways[unsure]).reshape(-1, target.size))
        own[unsure] = between.log_density.reshape(3, -1).min(axis=0) > heights[unsure] - 2
    return own


def ellipsoid(centre: np.ndarray, covariance: np.ndarray) -> Mixture | None:
    """None unless the covariance is positive definite."""
    try:
        root = np.linalg.cholesky(covariance)
    except np.linalg.LinAlgError:
        return None
    return Mixture.around(centre, root) if np.isfinite(root).all() else None
