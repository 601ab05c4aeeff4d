"""What HMC and Metropolis share: their options, first points, store of draws and test for NaN."""

import math
import numbers
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from samplers.target import Target, check_defined, find_edge

MOST_STORED = 2**28  # Numbers; beyond this, draws are thinned.
TRIES = 12  # Sets of trial points.
_MOST_SPLIT_CHAINS, _SUPERCHAINS = 32, 16


class Kept(NamedTuple):
    """Draws made with one tuning. Each array is a block's, shaped (chain, draw, ...)."""

    draws: tuple[np.ndarray, ...] = ()
    densities: tuple[np.ndarray, ...] = ()  # The log density and log likelihood.
    thinning: int = 1
    transitions: int = 0  # Of each chain.
    divergences: int = 0

    def extended(
        self, draws: np.ndarray, log_density: np.ndarray, log_likelihood: np.ndarray,
        divergences: int = 0,
    ) -> "Kept":  # fmt: skip
        part = np.s_[:, -self.transitions % self.thinning :: self.thinning]
        kept = Kept(
            (*self.draws, np.ascontiguousarray(draws[part])),
            (*self.densities, np.stack([log_density, log_likelihood], axis=-1)[part]),
            self.thinning,
            self.transitions + draws.shape[1],
            self.divergences + divergences,
        )
        return kept.joined(2) if sum(d.size for d in kept.draws) > MOST_STORED else kept

    def joined(self, stride: int = 1) -> "Kept":
        draws, densities = ((np.concatenate(blocks, axis=1)[:, ::stride],) for blocks in self[:2])
        return self._replace(draws=draws, densities=densities, thinning=self.thinning * stride)


def superchains_of(chains: int) -> int | None:
    """The groups that nested R-hat compares, or None where split R-hat is affordable."""
    return _SUPERCHAINS if chains > _MOST_SPLIT_CHAINS else None


def check_request(target: Target, target_ess: Any, budget: Any, chains: Any) -> None:
    """Refuse options that make no sense, or draws that could not be stored."""
    for name, value in {"target_ess": target_ess, "max_evaluations": budget}.items():
        if value is None and name == "max_evaluations":
            continue
        if not (isinstance(value, numbers.Real) and 0 < float(value) < math.inf):
            raise ValueError(f"{name} must be a positive number, not {value!r}.")
    whole = isinstance(chains, numbers.Integral) and int(chains) >= 4
    if not whole or (chains > _MOST_SPLIT_CHAINS and chains % _SUPERCHAINS):
        raise ValueError(f"chains must be 4 to 32, or a larger multiple of 16, not {chains!r}.")
    if (np.isfinite(target.low) | np.isfinite(target.high)).any():
        raise ValueError(
            "Chains need unbounded coordinates: transform them, or return -inf outside."
        )
    if (needed := 2 * target_ess * target.size) > MOST_STORED:
        raise ValueError(
            f"target_ess={target_ess} for {target.size} parameters needs {needed * 8e-9:.1f} GB of "
            f"draws, and the limit is {MOST_STORED * 8e-9:.1f} GB. Ask for a smaller target_ess."
        )


def trial_points(target: Target, count: int, attempt: int, rng: np.random.Generator) -> np.ndarray:
    """Rows spread over the prior. The first of the first attempt is the target's start."""
    strata = rng.permuted(np.tile(np.arange(count), (target.size, 1)), axis=1).T
    points = target.spread((strata + rng.uniform(0.01, 0.99, strata.shape)) / count)
    if attempt % 2:  # Look nearer and farther too.
        moved = target.start + (points - target.start) * np.geomspace(1e-4, 1e2, count)[:, None]
        points = np.where(target.discrete, points, moved)
    if attempt == 0:
        points[0] = target.start
    return points


def check_nan_edge(
    evaluate: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]],
    draws: np.ndarray,
    suspects: np.ndarray,
    log_densities: np.ndarray,
) -> None:
    """Raise `NaNError` if the way from a draw to a point that was NaN has an edge near the bulk."""
    near = np.isfinite(suspects).all(axis=1)
    inside, outside = draws[near], suspects[near]
    for _ in range(4):  # A suspect may lie very far off.
        if len(inside):
            inside, outside = find_edge(evaluate, inside, outside, halvings=32)
            near = evaluate(inside)[0] > np.quantile(log_densities, 0.05) - 6
            inside, outside = inside[near], outside[near]
    # Otherwise the edge has not been found, and `inside` may still be the draw.
    closed = np.abs(outside - inside) <= 1e-6 * np.abs(draws).max(axis=0, initial=0)
    if len(outside := outside[closed.all(axis=1)]):
        for point in zip(outside, *evaluate(outside), strict=True):
            check_defined(*point)
