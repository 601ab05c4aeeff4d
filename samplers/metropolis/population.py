"""Points from about the posterior, with every mode that was found, for chains to start from."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from samplers.markov import TRIES, trial_points
from samplers.metropolis.climbing import Climber
from samplers.metropolis.laplace import Laplace
from samplers.metropolis.modes import Modes, ellipsoid, find_modes
from samplers.metropolis.steppers import Stepper, default_stepper
from samplers.metropolis.tempering import Tempering
from samplers.minimise.gradients import has_gradient
from samplers.minimise.scaling import MOST_DENSE
from samplers.mixtures.kernel import Rows
from samplers.mixtures.mixture import Mixture
from samplers.periodic import nearest_to
from samplers.runtime import Verdict, run
from samplers.runtime.seeds import generator
from samplers.target import NoSupportError, Target


class Population(NamedTuple):
    """Rows in chain order, on the turn around `centre`; the peaks; and any tuning made so far."""

    x: np.ndarray
    centre: np.ndarray
    peaks: Mixture
    tuning: Any = None
    laplace: bool = False  # Whether the peaks account for the posterior.

    def mapped(self, function: Callable[[np.ndarray], np.ndarray]) -> "Population":
        """In other coordinates."""
        rng, peaks = np.random.default_rng(0), Mixture.empty(self.x.shape[1])
        for mean, root in zip(self.peaks.means, self.peaks.roots, strict=True):
            near = function(mean + 0.1 * rng.standard_normal((40 * len(mean), len(mean))) @ root.T)
            peak = ellipsoid(near.mean(axis=0), 100 * np.atleast_2d(np.cov(near.T)))
            peaks = peaks if peak is None else peaks.joined(peak)
        if len(peaks.weights) == len(self.peaks.weights):
            peaks = peaks._replace(weights=self.peaks.weights)
        x = function(self.x)
        return Population(x[np.isfinite(x).all(axis=1)], self.centre, peaks)


def find_population(
    target: Target, trust_start: bool, budget: float, seed: int,
    on_block: Callable[[Verdict], None] | None,
) -> Population:  # fmt: skip
    """From Laplace's approximation of the modes where that is enough, and else by tempering too."""
    rng, centre = generator(seed, 0), target.start
    stepper = default_stepper(target, centre)
    stepper.evaluator.compile()

    def evaluate(x: np.ndarray) -> Rows:
        return stepper.evaluate(nearest_to(x, centre, target.period))

    modes, climbs = Modes.none(target.size), target.size <= MOST_DENSE
    differentiable = climbs and not target.discrete.all() and has_gradient(target)
    pool = _pool(target, stepper, trust_start, rng)
    if climbs:
        climber = Climber(target, evaluate, differentiable, pool.take(np.s_[-3:]), rng)
        modes = find_modes(climber, pool, stepper.work)
    peaks = modes.mixture
    if target.period.any():  # Put the seam opposite the best place.
        centre = np.r_[peaks.means, pool.x[[pool.log_density.argmax()]]][0]
        stepper = default_stepper(target, centre)
        peaks = peaks._replace(means=nearest_to(peaks.means, centre, target.period))
        pool = evaluate(pool.x)

    seeds = pool.take(slice(0))
    if len(peaks.weights):
        laplace = Laplace(stepper, peaks, rng)
        if not target.discrete.any() and laplace.is_enough(pool, evaluate(modes.ends)):
            return Population(laplace.resampled().x, centre, peaks, laplace=True)
        seeds = laplace.seeds()
    engine = Tempering(stepper, pool, 2 * stepper.crowd, budget / 2, int(rng.integers(2**62)))
    state, interrupted = run(engine, on_block)
    if interrupted:
        raise KeyboardInterrupt
    # Neither knows how much the other has found. Jumps will weigh them.
    x, depths = state.points.x, state.points.log_density
    seeds = seeds.take(seeds.log_density > depths.min() - 10 - 8 * target.size)
    if (tempered := ellipsoid(x.mean(axis=0), np.atleast_2d(np.cov(x.T)))) is not None:
        peaks = tempered.joined(peaks)
    return Population(np.r_[x, seeds.x], centre, peaks, state.tuning)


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
