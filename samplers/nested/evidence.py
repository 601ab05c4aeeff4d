"""Two estimates of the evidence: by counting births and deaths, and by a bridge to a mixture."""

import math
from typing import NamedTuple

import numpy as np

from samplers.mixtures.mixture import log_sum


class Estimate(NamedTuple):
    logz: float
    error: float


class Counted(NamedTuple):
    """What the births and deaths of a run imply. Arrays are in the order of death."""

    logz: float
    error: float
    information: float  # From the prior to the posterior, in nats.
    log_weights: np.ndarray  # They sum to one.
    log_volumes: np.ndarray


def count(births: np.ndarray, deaths: np.ndarray, excluded: int, memory: float = 0.0) -> Counted:
    """From increasing `deaths`, and the number of draws from the prior that had no likelihood.

    Each death shrinks the volume by n / (n + 1) with n points alive. That is right on plateaus too,
    where many die before any is replaced. A `memory` of their starts widens the error.
    """
    alive = np.searchsorted(np.sort(births), deaths) - np.arange(len(deaths))
    allowed = (alive[0] + 1) / (alive[0] + excluded + 1)
    log_volumes = math.log(allowed) - np.cumsum(np.log1p(1 / alive))
    edges = np.r_[math.log(allowed), log_volumes, -np.inf]
    terms = deaths + edges[:-2] + np.log(-np.expm1(edges[2:] - edges[:-2]) / 2)
    logz = float(log_sum(terms))
    weights = np.exp(terms - logz)
    # How much of the evidence moves with each shrinkage.
    leverage = 1 - np.cumsum(weights) - np.exp(deaths + log_volumes - logz)
    variance = np.square(leverage / alive).sum() + (1 - allowed) / alive[0]
    variance *= (1 + memory) / max(1 - memory, 0.1)
    information = float(weights[weights > 0] @ (deaths - logz)[weights > 0])
    return Counted(logz, math.sqrt(variance), information, terms - logz, log_volumes)


def bridge(chains: np.ndarray, draws: np.ndarray, ess: float, steps: int) -> tuple[Estimate, float]:
    """Meng and Wong's optimal bridge, and the part of its variance that comes from the `draws`.

    Both arrays hold the log of the posterior over the mixture: along independent chains on the
    posterior, shaped (chain, draw), and at independent draws from the mixture. Unlike importance
    sampling, its variance is finite however the tails compare.

    Where the mixture is so thin that a chain would not leave in its `steps`, the posterior's weight
    is only what the chains started with. Half of that weight is added to the error.
    """
    odds, logz = math.log(ess / len(draws)), float(np.median(chains))
    for _ in range(100):
        ours = np.exp(-np.logaddexp(0, logz - draws - odds)) + 1e-300
        theirs = np.exp(-np.logaddexp(0, chains - logz + odds)) + 1e-300
        change = math.log(ours.mean() / theirs.mean()) - odds
        logz += change
        if abs(change) < 1e-4:
            break
    parts = [(part / part.mean()).var(ddof=1) / len(part) for part in (ours, theirs.mean(axis=1))]
    if min(ours.sum(), theirs.mean() * ess) < 30:  # The two hardly overlap.
        return Estimate(logz, 1.0), 0.5
    parts.append((np.mean(chains - logz > math.log(steps / 2)) / 2) ** 2)
    return Estimate(logz, math.sqrt(sum(parts))), parts[0] / (sum(parts) + 1e-300)
