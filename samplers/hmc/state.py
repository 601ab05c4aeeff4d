"""What an HMC run knows as it goes, and what it gives at the end."""

import enum
from typing import NamedTuple

import numpy as np

from samplers.diagnostics.assessment import Assessment, Problem
from samplers.hmc.kernel import Rows
from samplers.hmc.tuning import Tuning
from samplers.markov import Kept


class Stage(enum.IntEnum):
    CLIMB = 0
    TUNE = 1
    SAMPLE = 2
    DONE = 3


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
