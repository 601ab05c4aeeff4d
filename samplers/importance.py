"""Importance weights on chains of draws: what they are worth, and whether to trust them."""

import math
from collections.abc import Callable

import numpy as np

from samplers.diagnostics.statistics import MCSE_MEAN_AND_TIME

LogDensity = Callable[[np.ndarray], np.ndarray]

STEPS = 16  # Of a walk.
_FEWEST_IN_A_TAIL = 5


def normalised(log_weights: np.ndarray) -> tuple[np.ndarray, float]:
    """Weights whose mean is one, and the log of what their mean was."""
    top = log_weights.max()
    weights = np.exp(log_weights - top)
    return weights / weights.mean(), float(top + math.log(weights.mean()))


def variance_of_mean(series: np.ndarray) -> np.ndarray:
    """Of series shaped (chain, draw, ...), allowing for their autocorrelation.

    A chain whose weights are all zero is not stuck, so this goes round the check for that.
    """
    rows = np.array(series.reshape(*series.shape[:2], -1).T, order="C")
    with np.errstate(all="ignore"):
        errors = MCSE_MEAN_AND_TIME.compute(rows)[:, 0]
    return np.where(np.ptp(rows, axis=(1, 2)) > 0, errors**2, 0).reshape(series.shape[2:])


def weighted_ess(draws: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The least effective sample size of the weighted mean and 5% and 95% quantiles of each column.

    To first order the error of a weighted mean is the plain mean of weight × deviation, whose
    autocorrelation holds that of both. `draws` is (chain, draw, column); `weights` has mean one.
    """
    flat, shares = draws.reshape(weights.size, -1), weights.ravel() / weights.size
    tails = np.quantile(flat, [0.05, 0.95], axis=0, weights=shares, method="inverted_cdf")
    ess = np.full(flat.shape[1], np.inf)
    for values in (flat - flat[0], flat <= tails[0], flat >= tails[1]):
        deviations = values - shares @ values
        spread = np.sqrt(shares @ np.square(deviations))
        varies = np.ptp(values[shares > 0].astype(float), axis=0) * spread > 0
        influence = weights[..., None] * (deviations / np.where(varies, spread, 1)).reshape(
            draws.shape
        )
        with np.errstate(divide="ignore"):
            ess = np.where(varies, np.minimum(ess, 1 / variance_of_mean(influence)), ess)
    return ess


def pareto_k(weights: np.ndarray) -> float:
    """The shape of the weights' upper tail: above 1/2 they have no variance, and above 1 no mean.

    The fit is Zhang and Stephens's (2009), with the tail and prior of Vehtari et al.
    (arXiv:1507.02646). It is -inf for weights whose highest values tie.
    """
    ordered = np.sort(weights, axis=None)
    length = math.ceil(min(ordered.size / 5, 3 * math.sqrt(ordered.size)))
    tail = ordered[-length:] - ordered[-length - 1]
    tail = tail[tail > 1e-9 * ordered[-1]]
    if len(np.unique(tail)) < _FEWEST_IN_A_TAIL:
        return -math.inf
    count, points = len(tail), 30 + int(math.sqrt(len(tail)))
    rates = 1 - np.sqrt(points / (np.arange(points) + 0.5))
    rates = 1 / tail[-1] + rates / (3 * tail[int(count / 4 + 0.5) - 1])
    shapes = np.log1p(-rates[:, None] * tail).mean(axis=1)
    fits = normalised(count * (np.log(-rates / shapes) - shapes - 1))[0]
    shape = np.log1p(-np.mean(fits * rates) * tail).mean()
    return float((count * shape + 5) / (count + 10))


def wander(
    log_density: LogDensity,
    draws: np.ndarray,
    redraw: Callable[[np.ndarray, np.random.Generator], np.ndarray],
    continuous: np.ndarray,
    walkers: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """Where some of the draws get to in a short Metropolis walk, shaped (visit, column).

    If they follow the density they stay among their kind; if they lack a part of it, they leak
    there. Most steps are reversible under the draws' own Gaussian, and so work in many dimensions.
    Every fourth is `redraw`, a symmetric proposal that can reach discrete values and distant modes.
    """
    mean, sd = draws.mean(axis=0), draws.std(axis=0) * continuous
    scaled = (draws - mean) / np.where(sd > 0, sd, np.inf)
    variances, axes = np.linalg.eigh(scaled.T @ scaled / len(draws))
    kept = variances > 1e-10  # A simplex has no width across its constraint.
    colour = (axes[:, kept] * np.sqrt(variances[kept])).T * sd
    whiten = axes[:, kept] / np.sqrt(variances[kept]) / np.where(sd > 0, sd, np.inf)[:, None]

    points = draws[rng.choice(len(draws), walkers)]
    heights, visits = log_density(points), []
    for step in range(1, STEPS + 1):
        if step % 4 == 1:
            tried, correction = redraw(points, rng), 0.0
        else:
            old, angle = (points - mean) @ whiten, 10 ** rng.uniform(-0.7, 0.2, (walkers, 1))
            new = np.cos(angle) * old + np.sin(angle) * rng.standard_normal(old.shape)
            tried, correction = points + (new - old) @ colour, (new**2 - old**2).sum(axis=1) / 2
        found = log_density(tried)
        moved = found - heights + correction > -rng.standard_exponential(walkers)
        points, heights = np.where(moved[:, None], tried, points), np.where(moved, found, heights)
        visits += [points] * (step in (STEPS - 4, STEPS))
    return np.concatenate(visits)
