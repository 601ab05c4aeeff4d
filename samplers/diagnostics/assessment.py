"""Whether a set of draws can be trusted, and if not, why."""

import enum
from typing import NamedTuple

import numpy as np

from samplers.diagnostics import Summary, rhat_limit, summarise

DIVERGENCE_RATE = 0.004  # The most divergent trajectories allowed for each effective draw.


class Problem(enum.IntEnum):
    """Why a run has not converged."""

    NONE = 0
    FEW_DRAWS = 1
    RHAT = 2
    STUCK = 3
    DIVERGENCES = 4
    IMPROPER = 5
    INTERRUPTED = 6
    RIDGE = 7


class Assessment(NamedTuple):
    """The diagnostics of a set of draws."""

    summary: Summary
    rhat_limit: float
    problem: Problem
    shortfall: float  # The factor by which the number of draws probably must grow.
    apart: bool  # Whether the chains are far from agreeing.


def assess(
    draws: np.ndarray,
    divergences: int,
    target_ess: float,
    superchains: int | None,
    hidden: np.ndarray | None = None,
) -> Assessment:
    """Judge draws shaped (chain, draw, parameter), and any `hidden` quantities that must mix too.

    Chains that cannot cross a thin ridge agree about every parameter along it.
    """
    both = draws if hidden is None or not hidden.size else np.concatenate([draws, hidden], axis=2)
    summary = summarise(both, superchains=superchains)
    limit = rhat_limit(draws.shape[2], superchains or 2 * len(draws))
    ess = min(summary.ess_bulk.min(), summary.ess_tail.min(), summary.ess_folded.min())
    excess = (summary.rhat.max() - 1) / (limit - 1)
    failures = {
        Problem.IMPROPER: run_off(draws[:, :: max(draws.shape[1] // 16, 1)]).any(),
        Problem.DIVERGENCES: divergences > DIVERGENCE_RATE * max(ess, target_ess),
        Problem.STUCK: _has_stuck_chain(both),
        Problem.RHAT: not excess <= 1,
        Problem.FEW_DRAWS: not ess >= target_ess,
    }
    problem = next((problem for problem, failed in failures.items() if failed), Problem.NONE)
    shown = Summary(*(column[: draws.shape[2]] for column in summary))
    if problem == Problem.RHAT and shown.rhat.max() <= limit:
        problem = Problem.RIDGE
    shortfall = max(target_ess / max(ess, 1e-3), excess)
    return Assessment(shown, limit, problem, shortfall, bool(summary.rhat.max() > 1.2))


def run_off(draws: np.ndarray) -> np.ndarray:
    """Which parameters only overflow or underflow has stopped."""
    sizes = np.abs(draws)
    largest, smallest = sizes.max(axis=(0, 1)), sizes.min(axis=(0, 1))
    limits = np.finfo(draws.dtype)
    vanishing = (smallest < limits.tiny**0.45) & (smallest > 0) & (largest > limits.tiny**0.3)
    return ~(largest < limits.max**0.45) | vanishing


def _has_stuck_chain(draws: np.ndarray) -> bool:
    """Whether a chain stood still for a quarter of the run, and for 20 draws or more."""
    span = max(draws.shape[1] // 4, 20)
    some = draws[..., [*range(min(draws.shape[2], 8)), -1]]
    return bool((some[:, span:] == some[:, :-span]).all(axis=2).any())
