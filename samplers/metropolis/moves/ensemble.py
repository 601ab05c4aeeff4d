"""Moves that take their shape from other chains, and so need no tuning."""

import math
from typing import Any

import numpy as np

from samplers.metropolis.chains import Chains
from samplers.metropolis.moves.base import Move, positive


class Ensemble(Move):
    """Each half of the chains moves in turn. `propose` gets the other half in place of a tuning."""

    natural = False

    def step(self, rng: np.random.Generator, chains: Chains, tuning: Any) -> float:
        halves = np.array_split(rng.permutation(len(chains.rows.array)), 2)
        accepted = 0.0
        for own, others in (halves, halves[::-1]):
            x = chains.rows.x[:, self.columns]
            accepted += chains.offer(self.columns, *self.propose(rng, x[own], x[others]), own) / 2
        return accepted


class Stretch(Ensemble):
    """Towards or away from another chain, by a factor of up to `reach` (Goodman and Weare 2010)."""

    def __init__(self, on: Any = None, *, reach: float = 2.0, weight: float = 1.0) -> None:
        super().__init__(on, weight=weight)
        self.reach = positive("reach", reach)
        if self.reach <= 1:
            raise ValueError(f"reach must be above 1, not {reach!r}.")

    def propose(self, rng: np.random.Generator, x: np.ndarray, tuning: Any) -> tuple[Any, Any]:
        partners = tuning[rng.integers(len(tuning), size=len(x))]
        factor = rng.uniform(1, self.reach, len(x)) ** 2 / self.reach
        return partners + factor[:, None] * (x - partners), (x.shape[1] - 1) * np.log(factor)


class DifferentialEvolution(Ensemble):
    """Along the difference of two other chains (ter Braak 2006). One step in ten takes the whole
    difference, which can cross between modes.
    """

    def propose(self, rng: np.random.Generator, x: np.ndarray, tuning: Any) -> tuple[Any, Any]:
        count, size = x.shape
        first = rng.integers(len(tuning), size=count)
        second = (first + rng.integers(1, len(tuning), size=count)) % len(tuning)
        factor: Any = 2.38 / math.sqrt(2 * size) * np.exp(0.3 * rng.standard_normal(count))
        factor[rng.random(count) < 0.1] = 1
        jitter = 1 + 1e-5 * rng.standard_normal(x.shape)
        return x + factor[:, None] * jitter * (tuning[first] - tuning[second]), 0.0
