"""Normal steps."""

import math
from typing import Any, Self

import numpy as np

from samplers.metropolis.chains import Space
from samplers.metropolis.moves.base import Move, Step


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
