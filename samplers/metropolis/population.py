"""Points from about the posterior, with every mode that was found, for chains to start from."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from samplers.markov import TRIES, trial_points
from samplers.metropolis.modes import Modes, find_modes
from samplers.metropolis.steppers import Stepper, default_stepper
from samplers.metropolis.tempering import Tempering, effective_count
from samplers.minimise.gradients import by_differences, has_gradient
from samplers.minimise.scaling import MOST_DENSE
from samplers.mixtures.kernel import Rows
from samplers.mixtures.mixture import Mixture, log_sum
from samplers.periodic import nearest_to
from samplers.runtime import Verdict, run
from samplers.runtime.seeds import generator, resampled
from samplers.target import NoSupportError, Target

_LEAST_SHARE = 0.05  # Of draws from Laplace's approximation that must be effective.


class Population(NamedTuple):
    """Rows in chain order, on the turn around `centre`; the peaks; and any tuning made so far."""

    x: np.ndarray
    centre: np.ndarray
    peaks: Mixture
    tuning: Any = None

    @classmethod
    def of(cls, x: np.ndarray, centre: np.ndarray) -> "Population":
        return cls(x, centre, Mixture.empty(x.shape[1]))


def find_population(
    target: Target, trust_start: bool, budget: float, seed: int,
    on_block: Callable[[Verdict], None] | None,
) -> Population:  # fmt: skip
    """From Laplace's approximation of the modes where that is enough, and else by tempering."""
    rng, centre = generator(seed, 0), target.start
    climbable = target.size <= MOST_DENSE and 0 < (~target.discrete).sum() >= target.discrete.sum()
    stepper = default_stepper(target, centre)
    stepper.evaluator.compile()
    slope = (target if has_gradient(target) else by_differences(target)) if climbable else None
    pool = _pool(target, stepper, trust_start, rng)

    def evaluate(x: np.ndarray) -> Rows:
        return stepper.evaluate(nearest_to(x, centre, target.period))

    modes = Modes.none(target.size) if slope is None else find_modes(slope, pool)
    peaks = modes.mixture
    if target.period.any():  # Put the seam opposite the best place.
        centre = np.r_[peaks.means, pool.x[[pool.log_density.argmax()]]][0]
        stepper = default_stepper(target, centre)
        peaks = peaks._replace(means=nearest_to(peaks.means, centre, target.period))
        pool = evaluate(pool.x)

    seeds = pool.take(slice(0))
    if len(peaks.weights):
        witnesses = Rows(np.concatenate([pool.array, evaluate(modes.ends).array]))
        seeds, enough = _from_peaks(stepper, peaks, witnesses, rng)
        if enough and not target.discrete.any():
            return Population(seeds.x, centre, peaks)
    engine = Tempering(stepper, pool, 2 * stepper.crowd, budget / 2, int(rng.integers(2**62)))
    state, interrupted = run(engine, on_block)
    if interrupted:
        raise KeyboardInterrupt
    points = state.points
    if (
        len(peaks.weights) > 1
        or seeds.log_density.max(initial=-np.inf) > points.log_density.max() + 3
    ):
        seeds = seeds.take(seeds.log_density > points.log_density.min() - 10 - 3 * target.size)
        points = Rows(np.concatenate([points.array, seeds.array[::2]]))
    return Population(points.x, centre, peaks, state.tuning)


def _pool(target: Target, stepper: Stepper, trust_start: bool, rng: np.random.Generator) -> Rows:
    """Allowed points, spread over the prior."""
    count, found, tried = 4 * stepper.crowd, [], 0
    for attempt in range(TRIES):
        x = trial_points(target, count, attempt, rng)
        rows = stepper.evaluate(nearest_to(x, target.start, target.period))
        allowed, tried = rows.log_density > -np.inf, tried + count
        if attempt == 0 and trust_start and not allowed[0]:
            stepper.evaluator.require_defined(x[:1])
        found.append(rows.array[allowed])
        if sum(map(len, found)) >= max(32, 2 * target.size):
            break
        count = min(2 * count, 16 * stepper.crowd if stepper.costly else 2**14)
    if not sum(map(len, found)):
        stepper.evaluator.require_defined(np.r_[target.start[None], x[:64]])
        raise NoSupportError(tried)
    return Rows(np.concatenate(found))


def _from_peaks(
    stepper: Stepper, peaks: Mixture, witnesses: Rows, rng: np.random.Generator
) -> tuple[Rows, bool]:
    """Resampled points; and whether their weights were even, and no witness shows more mass."""
    weights = peaks.weights + 0.3 / len(peaks.weights)
    mixture = peaks._replace(weights=weights / weights.sum()).with_long_tails()
    rows = stepper.evaluate(mixture.draw(8 * stepper.crowd, rng))
    logs = rows.log_density - log_sum(mixture.log_terms(rows.x))
    if logs.max() == -np.inf:
        return rows.take(slice(0)), False
    weights = np.exp(logs - logs.max())
    points = rows.take(np.sort(resampled(weights, len(weights), rng)))
    high = witnesses.take(witnesses.log_density > points.log_density.min() - 3)
    excess = high.log_density - log_sum(mixture.log_terms(high.x)) - logs.max()
    even = effective_count(weights) > max(_LEAST_SHARE * len(weights), 2 * stepper.target.size)
    return points, even and not (excess > math.log(3)).any()
