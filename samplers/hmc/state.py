"""What an HMC run knows as it goes, and what it gives at the end."""

import enum
from typing import NamedTuple

import numpy as np

from samplers.hmc.checks import Assessment, Problem
from samplers.hmc.kernel import Outcome, Rows
from samplers.hmc.tuning import Tuning

MOST_STORED = 2**28  # Numbers; beyond this, draws are thinned.


class Stage(enum.IntEnum):
    CLIMB = 0
    TUNE = 1
    SAMPLE = 2
    DONE = 3


class Kept(NamedTuple):
    """Draws made with one tuning. Each array is a block's, shaped (chain, draw, ...)."""

    draws: tuple[np.ndarray, ...] = ()
    densities: tuple[np.ndarray, ...] = ()  # The log density and log likelihood.
    thinning: int = 1
    transitions: int = 0  # Of each chain.
    divergences: int = 0

    def extended(self, draws: np.ndarray, rows: Rows) -> "Kept":
        part = np.s_[:, -self.transitions % self.thinning :: self.thinning]
        densities = np.stack([rows.log_density, rows.log_likelihood], axis=-1)
        kept = Kept(
            (*self.draws, np.ascontiguousarray(draws[part])),
            (*self.densities, densities[part]),
            self.thinning,
            self.transitions + draws.shape[1],
            self.divergences + int((rows.outcome == Outcome.DIVERGENT).sum()),
        )
        return kept.joined(2) if sum(d.size for d in kept.draws) > MOST_STORED else kept

    def joined(self, stride: int = 1) -> "Kept":
        draws, densities = ((np.concatenate(blocks, axis=1)[:, ::stride],) for blocks in self[:2])
        return self._replace(draws=draws, densities=densities, thinning=self.thinning * stride)


class State(NamedTuple):
    """All that a run knows."""

    last: Rows  # Of each chain.
    tuning: Tuning
    evaluations: int
    length: int  # Transitions in this round of a stage; for sampling, before the next check.
    stage: Stage = Stage.CLIMB
    rounds: int = 0  # Done in this stage.
    retries: int = 0  # With this kernel.
    blocks: int = 0
    nans: int = 0
    before: Rows | None = None  # The chains before the latest block.
    latest: Rows | None = None
    earlier: Rows | None = None  # The round of tuning before the latest.
    suspects: np.ndarray | None = None
    kept: Kept = Kept()
    assessment: Assessment | None = None


class Result(NamedTuple):
    """A finished run. Arrays of draws are shaped (chain, draw, ...)."""

    draws: np.ndarray
    log_density: np.ndarray
    log_likelihood: np.ndarray
    converged: bool
    problem: Problem
    rhat: np.ndarray
    rhat_limit: float
    ess_bulk: np.ndarray
    ess_tail: np.ndarray
    divergences: int
    nans: int  # Trajectories rejected for meeting NaN far from the bulk.
    evaluations: int
    kernel: str
    metric: str
    seed: int
