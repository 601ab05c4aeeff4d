"""Moves that make one proposal from a learnt or given density."""

import math
from typing import Any, Self

import numpy as np

from samplers.metropolis.chains import Space
from samplers.metropolis.moves.base import Move, Step
from samplers.mixtures.mixture import Mixture, log_sum
from samplers.mixtures.proposals import Proposal


class Adaptive(Move):
    """A normal step with the posterior's covariance (Haario et al. 2001), learnt in warm-up."""

    natural = False
    _dense = True

    def tune(self, rng: np.random.Generator, x: np.ndarray, tuning: Any, acceptance: float) -> Step:
        return Step.learnt(x, tuning, acceptance, 0.234 + 0.2 / x.shape[1], self._dense)

    def propose(self, rng: np.random.Generator, x: np.ndarray, tuning: Any) -> tuple[Any, Any]:
        return x + 2.38 / math.sqrt(x.shape[1]) * tuning.draw(rng, len(x)), 0.0


class RandomWalk(Adaptive):
    """Independent normal steps. Their sds are learnt, unless `scale` gives one for all or one for
    each element of the block, in the parameters' own units.
    """

    _dense = False

    def __init__(self, on: Any = None, *, scale: Any = None, weight: float = 1.0) -> None:
        super().__init__(on, weight=weight)
        self.scale, self.natural = np.ravel(np.array(scale, float)), scale is not None
        if self.natural and not ((self.scale > 0) & (self.scale < np.inf)).all():
            raise ValueError(f"scale must be positive, not {scale!r}.")

    def bound(self, space: Space) -> Self:
        move = super().bound(space)
        if self.scale.size not in (1, count := len(move.positions)):
            raise ValueError(f"scale has {self.scale.size} entries, but its block has {count}.")
        return move

    def propose(self, rng: np.random.Generator, x: np.ndarray, tuning: Any) -> tuple[Any, Any]:
        if self.natural:
            return x + self.scale * rng.standard_normal(x.shape), 0.0
        return super().propose(rng, x, tuning)


class Jump(Move):
    """An independent draw from a mixture that is fitted in warm-up. It crosses between modes."""

    natural = False

    def tune(self, rng: np.random.Generator, x: np.ndarray, tuning: Any, acceptance: float) -> Any:
        if tuning is None:
            proposal = Proposal.first(x, np.ones(x.shape[1]), None, rng)
        else:
            proposal = tuning[0]
        splits = 0 if acceptance > 0.6 else min(1 + proposal.learnt, 4)
        proposal = proposal.refitted(x, Mixture.empty(x.shape[1]), splits, rng)
        return proposal, proposal.mixture.with_long_tails()

    def propose(self, rng: np.random.Generator, x: np.ndarray, tuning: Any) -> tuple[Any, Any]:
        new = tuning[1].draw(len(x), rng)
        back, forth = log_sum(tuning[1].log_terms(np.concatenate([x, new]))).reshape(2, -1)
        return new, back - forth
