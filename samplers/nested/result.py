"""What a nested run gives."""

import enum
from typing import NamedTuple

import numpy as np

from samplers.nested.evidence import Estimate


class Problem(enum.Enum):
    NONE = enum.auto()
    INTERRUPTED = enum.auto()
    BUDGET = enum.auto()  # It ran out before the live points had levelled out.
    LOST_PEAK = enum.auto()  # A point was seen far above where the run ended.
    INSERTION = enum.auto()
    PARTS = enum.auto()
    MIXING = enum.auto()
    DISAGREEMENT = enum.auto()  # Of the bridge with the run.
    ESS = enum.auto()
    ERROR = enum.auto()


class Run(NamedTuple):
    """The classical run. Arrays are in the order of death."""

    points: np.ndarray
    log_weights: np.ndarray
    birth: np.ndarray
    death: np.ndarray
    log_volume: np.ndarray
    logz: float
    logz_error: float
    information: float
    live: int
    excluded: int  # Draws from the prior that had no likelihood, and are not among the points.
    insertion: float  # The insertion-rank statistic, which is standard normal if all is well.


class Result(NamedTuple):
    """`draws` have equal weights, and are shaped (chain, draw, ...)."""

    logz: float
    logz_error: float
    draws: np.ndarray
    log_likelihood: np.ndarray
    ess: np.ndarray | None  # Of each coordinate; None if the draws come straight from the run.
    run: Run
    bridged: bool  # Whether `logz` is the bridge's, or else the run's.
    problem: Problem
    evaluations: int
    seed: int
    prior_norm: Estimate = Estimate(0.0, 0.0)

    @property
    def converged(self) -> bool:
        return self.problem is Problem.NONE
