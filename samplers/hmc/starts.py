"""Where chains start, and which of them are too far off to be worth waiting for."""

import math

import numpy as np

from samplers.hmc.chains import Chains
from samplers.hmc.kernel import Rows
from samplers.hmc.metric import Metric
from samplers.markov import TRIES, trial_points
from samplers.target import NoSupportError, check_defined, is_usable


def find_starts(
    chains: Chains, distinct: int, rng: np.random.Generator, trust_start: bool
) -> tuple[Rows, Metric, int]:
    """Starts for all chains, at `distinct` points; a first metric; and the evaluations spent.

    Half are the best of a pool spread over the prior, which finds narrow modes. The rest come
    evenly from its better half, which keeps the chains apart so that R-hat means something.
    """
    target = chains.target
    count = max(2 * distinct, min(256, 2**13 // target.size))
    pools, usable = [], np.zeros(0, bool)
    for attempt in range(TRIES):
        pools.append(chains.evaluate(trial_points(target, count, attempt, rng)).array)
        pool = Rows(np.concatenate(pools))
        if attempt == 0 and trust_start:
            check_defined(pool.x[0], pool.log_density[0], pool.gradient[0])
        usable = is_usable(pool.log_density, pool.gradient)
        if usable.sum() >= distinct:
            break
    if not usable.any():
        for point in zip(pool.x, pool.log_density, pool.gradient, strict=True):
            check_defined(*point)
        raise NoSupportError(len(usable))

    ranked = pool.array[usable][np.argsort(-pool.log_density[usable])]
    better = Rows(ranked[: max(len(ranked) // 2, distinct)])
    best = distinct // 2
    ranks = np.r_[:best, np.linspace(best, len(better.array) - 1, distinct - best).astype(int)]
    starts = np.repeat(better.array[ranks % len(better.array)], chains.count // distinct, axis=0)

    # For independent Gaussians this is exact, however far the points are from the bulk.
    differences = Rows(np.median(np.abs(better.array - np.roll(better.array, 1, axis=0)), axis=0))
    spread = np.where(differences.x > 0, differences.x, 1e-3 * target.scale)
    scale = np.where(differences.gradient > 0, np.sqrt(spread / differences.gradient), spread)
    return Rows(starts), Metric.diagonal(scale), len(usable)


def rescue(
    before: Rows, rows: Rows, metric: Metric, rng: np.random.Generator, patient: bool
) -> tuple[Rows, int]:
    """The chains' last rows, with those in negligible places moved to others; and their number.

    A chain counts as lost only if the volume around it, judged by its gradients, cannot make up
    for its low density and, if `patient`, it is not gaining fast. Chains in rival modes stay, and
    fail R-hat.
    """
    last = rows.array[:, -1].copy()
    level = rows.log_density[:, -1]
    hope = level + 3 * patient * np.maximum(level - before.log_density, 0)
    margin = 10 + 4 * math.sqrt(rows.x.shape[-1])
    if hope.min() > level.max() - margin:
        return Rows(last), 0
    pull = np.sqrt(np.mean(metric.whiten_gradient(rows.gradient[:, -4:]) ** 2, axis=1))
    volume = -np.log(np.clip(pull, 1e-3, 1e100)).sum(axis=1)
    leader = np.argmax(level + volume)
    lost = (hope < level[leader] - margin) & (hope + volume < (level + volume)[leader] - margin)
    hosts = np.flatnonzero(level >= level[leader] - margin)
    last[lost] = last[rng.choice(hosts, lost.sum())]
    return Rows(last), int(lost.sum())
