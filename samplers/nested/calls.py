"""Whole nested runs: shrink, settle, check each against the other, and try harder if need be."""

import enum
import math
import numbers
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from samplers.minimise.search import automatic_starts, compile_minimiser, spread_starts
from samplers.nested import evidence, settling, shrinking
from samplers.nested.evidence import Counted, Estimate
from samplers.nested.kernel import Rows
from samplers.nested.peaks import Peaks
from samplers.nested.shrinking import PARTS, REPLACED, Points
from samplers.nested.walkers import Walkers
from samplers.runtime import Verdict, run
from samplers.runtime.seeds import as_seed, generator
from samplers.target import NoSupportError, Target

MOST_COORDINATES = 500
_ERRORS = 4  # Standard errors that fail a check.
_ATTEMPTS = 4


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


def sample(
    target: Target | Callable[[jax.Array], jax.Array],
    size: int | None = None,
    *,
    normal: bool = True,
    logz_error: float = 0.1,
    target_ess: float = 1000,
    max_evaluations: float | None = None,
    seed: Any = None,
    on_block: Callable[[Verdict], None] | None = None,
) -> Result:
    """The evidence and posterior of a log-likelihood whose `size` coordinates are standard normal.

    A `Target`'s log prior is that of the standard normal. If it is not just `normal`, but has a
    further factor, that is normalised by a run of its own.
    """
    if not isinstance(target, Target):
        target = standard_target(target, size)
    budget = _checked_budget(target, logz_error, target_ess, max_evaluations)
    sampler = _Sampler(target, normal, logz_error, target_ess, budget, as_seed(seed), on_block)
    return sampler.result()


def standard_target(log_likelihood: Callable[[jax.Array], jax.Array], size: int | None) -> Target:
    """The target of a function of one flat array, under a standard normal prior."""
    if not isinstance(size, numbers.Integral) or size < 1:
        raise TypeError(f"A log-likelihood needs a size, its number of coordinates, not {size!r}.")
    target = Target.from_log_density(log_likelihood, np.zeros(size))
    return replace(target, log_prior=lambda x, _: log_normal(x), spread=normal_points)


def log_normal(x: jax.Array) -> jax.Array:
    """The log density of the standard normal."""
    return -0.5 * (jnp.square(x).sum() + x.size * math.log(2 * math.pi))


def normal_points(unit: np.ndarray) -> np.ndarray:
    """Rows of the unit cube, spread about as the standard normal is."""
    return 4.91 * (unit**0.14 - (1 - unit) ** 0.14)


def prior_target(target: Target) -> Target:
    """The target whose likelihood is the factor by which this one's prior is not normal."""
    log_prior = target.log_prior
    return replace(
        target,
        log_likelihood=lambda x, args: log_prior(x, args) - log_normal(x),
        log_prior=lambda x, _: log_normal(x),
        cache=target.cache.setdefault("prior", {}),
        tally=type(target.tally)(),
    )


class _Sampler:
    def __init__(
        self, target: Target, normal: bool, error: float, target_ess: float, budget: float,
        seed: int, on_block: Callable[[Verdict], None] | None,
    ) -> None:  # fmt: skip
        self.target, self.normal, self.error, self.target_ess = target, normal, error, target_ess
        self.budget, self.seed, self.rng = budget, seed, generator(seed, 0)
        self.on_block = on_block and (lambda verdict: on_block(verdict._replace(finished=False)))
        self.peaks, self.climbs = Peaks.none(target.size), _has_gradient(target)
        self.walkers, self.norm = Walkers(target, normal, self.climbs), Estimate(0.0, 0.0)
        self.walkers.compile()

    def result(self) -> Result:
        walkers, size = self.walkers, self.target.size
        wanted = (128 if walkers.costly else 256) * max(0.1 / self.error, 0.5) ** 0.5
        lanes = walkers.width * math.ceil(min(max(wanted, 5 * size), 2048) / walkers.width - 0.2)
        if self.climbs:
            self._climb(spread_starts(self.target, max(automatic_starts(self.target), 4)))
        memory, first = 0.2, self._prior_draws(lanes)
        for attempt in range(1, _ATTEMPTS + 1):
            known = self.peaks.log_masses
            result = self._attempt(*first, lanes, memory)
            spent = walkers.evaluations > 0.6 * self.budget
            if (
                result.problem in (Problem.NONE, Problem.INTERRUPTED)
                or spent
                or attempt == _ATTEMPTS
            ):
                break
            if np.array_equal(known, self.peaks.log_masses):  # Or else a new peak may be the cause.
                lanes, memory = 3 * lanes, memory / 2
            try:
                first = self._prior_draws(lanes)
            except KeyboardInterrupt:
                break
        return result

    def _prior_draws(self, lanes: int) -> tuple[Rows, int]:
        """Enough draws from the prior that have a likelihood; and the number that have none."""
        found: list[np.ndarray] = []
        tried, count = 0, 2 * lanes if self.walkers.costly else 16 * lanes
        while (have := sum(len(rows) for rows in found)) < lanes:
            if tried > 0.1 * self.budget or (not have and tried > 2e10 / self.target.work):
                if have >= 2 * PARTS:
                    break
                raise NoSupportError(tried)
            if self.normal:
                x = self.rng.standard_normal((count, self.target.size))
            else:
                x = self._weighted_prior_draws(count)
            rows = self.walkers.evaluate(x)
            found.append(rows.array[rows.log_likelihood > -np.inf])
            tried, count = tried + len(x), min(2 * count, 2**22 // self.target.size)
        return Rows(np.concatenate(found)), tried - have

    def _weighted_prior_draws(self, count: int) -> np.ndarray:
        options = {"logz_error": self.error / 2, "target_ess": count, "on_block": self.on_block}
        prior = sample(prior_target(self.target), seed=int(self.rng.integers(2**62)), **options)  # type: ignore[arg-type]
        if prior.problem is Problem.INTERRUPTED:
            raise KeyboardInterrupt
        self.norm = Estimate(prior.logz, prior.logz_error if prior.converged else math.inf)
        draws = prior.draws.reshape(-1, self.target.size)
        return draws[np.linspace(0, len(draws) - 1, min(count, len(draws))).astype(int)]

    def _climb(self, starts: np.ndarray) -> None:
        self.peaks = self.peaks.extended(self.target, starts)

    def _attempt(self, first: Rows, excluded: int, lanes: int, memory: float) -> Result:
        walkers, seeds = self.walkers, self.rng.integers(2**62, size=2).tolist()
        log_volume = -math.log1p(excluded / len(first.array))
        engine = shrinking.Shrinking(
            walkers, self.peaks, first, log_volume, lanes, memory, 0.8 * self.budget, seeds[0]
        )
        state, interrupted = run(engine, self.on_block)
        points = state.live.joined(*state.dead)
        points = points.take(np.argsort(points.rows.log_likelihood, kind="stable"))
        counted = evidence.count(points.births, points.rows.log_likelihood, excluded)
        weights = np.exp(counted.log_weights)
        problem = _problem_of(state, points, counted, excluded)
        problem = Problem.INTERRUPTED if interrupted else problem

        chains = points.rows.take(
            settling.resampled(weights, max(int(1 / (weights @ weights)), 8), self.rng)[None]
        )
        best, bridged, ess = Estimate(counted.logz, counted.error), False, None
        if problem not in (Problem.INTERRUPTED, Problem.BUDGET):
            if self.climbs and state.rounds:
                late = Rows(np.array([each.highest for each in state.rounds]))
                chosen = np.argsort(-late.log_likelihood)[:2] if walkers.costly else slice(None)
                self._climb(late.x[chosen])
            error = 0.4 * math.sqrt(max(self.error**2 - self.norm.error**2, 0.25 * self.error**2))
            allowance = min(
                self.budget, 4 * walkers.evaluations + 2000 * self.target_ess + 100 / error**2
            )
            count = min(lanes, max(2 * walkers.width // (1 + walkers.device.accelerator), 64))
            settler = settling.Settling(
                walkers,
                self.peaks,
                points.rows,
                weights,
                count,
                self.target_ess,
                error,
                allowance,
                seeds[1],
            )
            settled, interrupted = run(settler, self.on_block)
            if settled.kept is not None:
                chains, ess = settled.kept, settled.ess[:-1]
            logz, error = (
                settled.estimate.logz - self.norm.logz,
                math.hypot(settled.estimate.error, self.norm.error),
            )
            if bridged := error < max(counted.error, 0.5 * self.error):
                best = Estimate(logz, error)
            checks = {
                Problem.INTERRUPTED: interrupted,
                problem: problem is not Problem.NONE,
                Problem.DISAGREEMENT: abs(logz - counted.logz)
                > _ERRORS * math.hypot(error, counted.error) + 0.01,
                Problem.ESS: settled.ess.min() < settler.target_ess,
                Problem.ERROR: best.error > self.error or self.norm.error > self.error,
            }
            problem = next((kind for kind, failed in checks.items() if failed), Problem.NONE)
        classical = Run(
            points.rows.x, counted.log_weights, points.births, points.rows.log_likelihood,
            counted.log_volumes, *counted[:3], round(lanes / REPLACED), excluded, _insertion(state),
        )  # fmt: skip
        return Result(
            *best, chains.x, chains.log_likelihood, ess, classical, bridged, problem,
            walkers.evaluations, self.seed, self.norm,
        )  # fmt: skip


def _insertion(state: shrinking.State) -> float:
    return sum(each.insertion for each in state.rounds) / math.sqrt(len(state.rounds) or 1)


def _problem_of(state: shrinking.State, points: Points, whole: Counted, excluded: int) -> Problem:
    """The first check of the classical run that fails."""
    if not state.done:
        return Problem.BUDGET
    if not state.rounds:
        return Problem.NONE
    highest = Rows(np.array([each.highest for each in state.rounds])).log_likelihood.max()
    if highest > points.rows.log_likelihood[-1] + 1 + state.spread:
        return Problem.LOST_PEAK
    if abs(_insertion(state)) > _ERRORS:
        return Problem.INSERTION
    parts = [points.take(points.parts == part) for part in range(PARTS)]
    counts = [evidence.count(p.births, p.rows.log_likelihood, excluded // PARTS) for p in parts]
    if (
        sum(((part.logz - whole.logz) / (part.error + 0.01)) ** 2 for part in counts)
        > 1.5 * _ERRORS**2
    ):
        return Problem.PARTS
    return (
        Problem.MIXING if np.median([each.memory for each in state.rounds]) > 0.9 else Problem.NONE
    )


def _has_gradient(target: Target) -> bool:
    """Whether JAX can differentiate the target. If so, the minimiser starts compiling."""
    if "differentiable" not in target.cache:
        try:
            compile_minimiser(target)
            target.cache["differentiable"] = True
        except (NotImplementedError, TypeError, ValueError):
            target.cache["differentiable"] = False
    return target.cache["differentiable"]


def _checked_budget(target: Target, error: Any, target_ess: Any, budget: Any) -> float:
    given = {
        "logz_error": error,
        "target_ess": target_ess,
        "max_evaluations": 1 if budget is None else budget,
    }
    for name, value in given.items():
        if not isinstance(value, numbers.Real) or not 0 < float(value) < math.inf:
            raise ValueError(f"{name} is {value!r}. Pass a positive number.")
    if target.size > MOST_COORDINATES:
        raise ValueError(
            f"Nested sampling takes at most {MOST_COORDINATES} parameters, not {target.size}. "
            "For the posterior alone, use HMC."
        )
    if target_ess * target.size > 2**24:
        raise ValueError(
            f"target_ess={target_ess:g} needs over {target_ess * target.size * 3e-8:.0f} GB. "
            "Lower it."
        )
    return budget or (2e7 + 3e4 * target.size**2) * max(1, target_ess / 1e4, 0.01 / error)
