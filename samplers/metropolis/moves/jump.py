"""Independent draws from a fitted mixture."""

from typing import Any, NamedTuple, Self

import numpy as np

from samplers.metropolis.chains import Space, in_cells
from samplers.metropolis.moves.base import Move
from samplers.mixtures.mixture import Mixture, log_sum
from samplers.mixtures.proposals import Proposal

_UNSEEN = 0.1  # The share of draws that hold a discrete value which their component has not seen.


class Jump(Move):
    """An independent draw from a mixture that is fitted in warm-up. It crosses between modes."""

    natural = False
    _levels: np.ndarray

    def bound(self, space: Space) -> Self:
        move, levels = super().bound(space), space.target.levels
        move._levels = (
            np.zeros(len(move.columns), int) if levels is None else levels[move.columns].astype(int)
        )
        return move

    def tune(self, rng: np.random.Generator, x: np.ndarray, tuning: Any, acceptance: float) -> Any:
        size = x.shape[1]
        proposal = Proposal.first(x, np.ones(size), None, rng) if tuning is None else tuning[0]
        splits = 0 if acceptance > 0.6 else min(1 + proposal.learnt, 4)
        proposal = proposal.refitted(x, Mixture.empty(size), splits, rng)
        if self._levels.any():
            return proposal, _Tabled.like(proposal.mixture, x, self._levels)
        return proposal, proposal.mixture.with_long_tails()

    def propose(self, rng: np.random.Generator, x: np.ndarray, tuning: Any) -> tuple[Any, Any]:
        new = tuning[1].draw(len(x), rng)
        back, forth = log_sum(tuning[1].log_terms(np.concatenate([x, new]))).reshape(2, -1)
        return new, back - forth


class _Tabled(NamedTuple):
    """A mixture whose components have a table of probabilities for each discrete coordinate, where
    an ellipsoid would mostly miss the corners of the cells.
    """

    weights: np.ndarray
    ellipsoids: Mixture | None  # Over the continuous coordinates.
    tables: np.ndarray  # Shaped (component, discrete coordinate, value).
    discrete: np.ndarray

    @classmethod
    def like(cls, mixture: Mixture, x: np.ndarray, levels: np.ndarray) -> "_Tabled":
        """Fitted to the rows that each component of a mixture holds."""
        terms, discrete = mixture.log_terms(x), levels > 0
        shares = np.exp(terms - log_sum(terms)) + 1e-6
        shares[0] = 1  # The overall component.
        values, counts = x[:, discrete].round().astype(int), levels[discrete, None]
        tables = np.array(
            [[np.bincount(v, s / s.sum(), counts.max()) for v in values.T] for s in shares]
        )
        spare = _UNSEEN / len(counts)
        tables = (1 - spare) * tables + spare * (np.arange(counts.max()) < counts) / counts
        ellipsoids = None
        if not discrete.all():
            rest = x[:, ~discrete]
            first = Mixture.around(rest.mean(axis=0), np.diag(rest.std(axis=0) + 1e-300))
            ellipsoids = first.take(np.zeros(len(shares), int))._replace(weights=mixture.weights)
            ellipsoids = ellipsoids.reshaped(rest, shares).reshaped(rest, shares)
            ellipsoids = ellipsoids.resized(rest, shares).with_long_tails()
        return cls(mixture.weights, ellipsoids, tables, discrete)

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        chosen = np.searchsorted(np.cumsum(self.weights[:-1]), rng.random(count))
        x, edges = np.empty((count, len(self.discrete))), self.tables[chosen].cumsum(axis=2)
        x[:, self.discrete] = in_cells((edges < rng.random((*edges.shape[:2], 1))).sum(axis=2), rng)
        if self.ellipsoids is not None:
            x[:, ~self.discrete] = self.ellipsoids.draw_from(chosen, rng)
        return x

    def log_terms(self, x: np.ndarray) -> np.ndarray:
        values = x[:, self.discrete].round().astype(int).clip(0, self.tables.shape[2] - 1)
        terms = np.log(self.tables[:, np.arange(values.shape[1]), values]).sum(axis=2)
        if self.ellipsoids is None:
            return terms + np.log(self.weights)[:, None]
        return terms + self.ellipsoids.log_terms(x[:, ~self.discrete])
