"""Brings points from the prior to the posterior, by raising the likelihood's power from 0 to 1.

Each round resamples all that the last one visited (Dau and Chopin, arXiv:2011.02328). The result
only starts the chains, so it need not be exact.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from samplers.metropolis.steppers import Stepper
from samplers.mixtures.kernel import Rows
from samplers.mixtures.walkers import next_thinning
from samplers.runtime import Verdict
from samplers.runtime.seeds import generator, resampled

_DRAWS = 4  # Of each chain, in a round.
_KEPT_SHARE = 0.3  # The effective share of the points that a rise of the power leaves.
_MOST_ROUNDS = 400


class State(NamedTuple):
    points: Rows
    tuning: Any = None
    power: float = 0.0
    thinning: int = 1
    rounds: int = 0


class Tempering:
    """An engine that moves `count` chains."""

    def __init__(self, stepper: Stepper, pool: Rows, count: int, budget: float, seed: int) -> None:
        self.stepper, self.pool, self.count = stepper, pool, count
        self.budget, self.seed = budget, seed

    def init(self) -> State:
        return State(self.pool)

    def block(self, state: State) -> State:
        rng, stepper = generator(self.seed, state.rounds), self.stepper
        heights = state.points.log_likelihood - state.points.log_likelihood.max()
        rise = _rise(heights, 1 - state.power)
        power = 1.0 if rise == 1 - state.power else state.power + rise
        weights = np.exp(rise * heights)
        # In order, so that a point's copies and its chain stay together when some are held out.
        training = state.points.x[np.sort(resampled(weights, _DRAWS * self.count, rng))]
        tuning = stepper.learn(state.tuning, training, None, rng)
        starts = state.points.take(resampled(weights, self.count, rng))
        rows, tuning, _ = stepper.advance(starts, tuning, _DRAWS, state.thinning, rng, power)
        thinning = next_thinning(rows, state.thinning, stepper.most_thinning // 6)
        return State(rows.flat(), tuning, power, thinning, state.rounds + 1)

    def adapt(self, state: State) -> State:
        return state

    def verdict(self, state: State) -> Verdict:
        spent = self.stepper.target.tally["evaluations"]
        lost = state.rounds >= _MOST_ROUNDS or not np.abs(state.points.x).max() < 1e100
        finished = state.power >= 1 or lost or spent > self.budget
        return Verdict(finished, 0.2 * state.power**0.1, spent)


def effective_count(weights: np.ndarray) -> float:
    return float(weights.sum() ** 2 / (weights @ weights))


def _rise(heights: np.ndarray, most: float) -> float:
    """Bisect in the logarithm, since a rise may be anywhere from 1e-300 to 1."""
    low, high = math.log(min(0.5 / max(-np.median(heights), 1e-300), most)), math.log(most)
    for trial in range(14):
        middle = (low + high) / 2 if trial else high
        if effective_count(np.exp(math.exp(middle) * heights)) < _KEPT_SHARE * len(heights):
            high = middle
        elif trial:
            low = middle
        else:
            return most
    return math.exp(low)
