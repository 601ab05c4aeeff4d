"""Looks beyond where the chains have been: for tails and necks, and for no end at all."""

import math
from typing import Any, NamedTuple

import numpy as np

from samplers.metropolis.steppers import Stepper
from samplers.mixtures.kernel import Rows
from samplers.runtime.seeds import resampled

_HOT, _COLD = 0.3, 1.2  # The likelihood's powers for scouts, which go into tails and into necks.


class Scouts(NamedTuple):
    """Chains stick where the mixture is thin, and reach such places too seldom to show it. So
    scouts run at other powers, and the next mixture leans towards what this one missed.
    """

    last: Rows | None = None
    covered: bool = True  # Whether they found no such place that matters.
    levels: tuple[tuple[np.ndarray, np.ndarray], ...] = ()  # Of chains and cold scouts, by round.

    @property
    def creeping(self) -> bool:
        """Whether chains or scouts are still climbing, as they do slowly down a funnel."""
        gains = map(np.subtract, self.levels[-1], self.levels[0]) if self.levels else ()
        return any(each.mean() > 0.2 + 2.5 * each.std() / math.sqrt(len(each)) for each in gains)

    def sent(
        self, stepper: Stepper, tuning: Any, rows: Rows, thinning: int, rng: np.random.Generator
    ) -> tuple["Scouts", np.ndarray]:
        """After a round beside the chains' `rows`; and the points to fit the next mixture to."""
        (count, draws), steps = rows.log_prior.shape, thinning + (2 if stepper.costly else 6)
        starts = rows.take(np.s_[:, -1]) if self.last is None else self.last
        hot, cold = (
            stepper.advance(Rows(part), tuning, draws, steps, rng, power, True)[0]
            for part, power in zip(
                np.split(starts.array, [2 * count // 3]), (_HOT, _COLD), strict=True
            )
        )
        scouts = np.concatenate([hot.array, cold.array])
        both = Rows(np.concatenate([rows.array, rng.permutation(scouts)], axis=1)).flat()
        typical = np.median(rows.log_density - rows.log_proposal)
        logs = both.log_density - both.log_proposal - typical
        depth = rows.log_density.min() - both.log_density
        weights = (depth < 10) * np.exp(0.6 * np.minimum(logs, 2))
        levels = (*self.levels[-4:], (rows.log_density.mean(axis=1), cold.log_density.mean(axis=1)))
        covered = bool(np.mean((logs > 3) & (depth < 2)) < 0.003)
        training = both.x[np.sort(resampled(weights, len(weights), rng))]
        return Scouts(Rows(scouts[:, -1]), covered, levels), training


def blended(old: np.ndarray, new: np.ndarray) -> np.ndarray:
    """The new rows and at most as many of the old, still chain by chain."""
    old = old[:: -(-len(old) // len(new))]
    return np.r_[old, new][
        np.argsort(np.r_[np.linspace(0, 1, len(old)), np.linspace(0, 1, len(new))])
    ]


def is_endless(stepper: Stepper, rows: Rows) -> bool:
    """Whether the density is as high 100 sds out, along a coordinate or the longest axis."""
    sds, best = rows.x.std(axis=0) * ~stepper.target.discrete, rows.x[rows.log_density.argmax()]
    scaled = np.nan_to_num((rows.x - best) / sds, posinf=0, neginf=0)
    scaled -= scaled.mean(axis=0)
    ways = 100 * np.vstack([np.diag(sds), sds * np.linalg.eigh(scaled.T @ scaled)[1][:, -1]])
    if not len(ways := ways[ways.any(axis=1)]):
        return False
    return bool(
        stepper.evaluate(best + np.r_[ways, -ways]).log_density.max() > rows.log_density.max() - 5
    )
