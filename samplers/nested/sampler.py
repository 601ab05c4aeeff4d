"""The course of a run: shrink, settle, check each against the other, and try harder if need be."""

import math
from collections.abc import Callable

import numpy as np

from samplers.minimise.gradients import by_differences, has_gradient
from samplers.minimise.search import automatic_starts, spread_starts
from samplers.mixtures.kernel import Rows
from samplers.mixtures.walkers import Walkers
from samplers.nested import checks, evidence, settling, shrinking
from samplers.nested.evidence import Counted, Estimate
from samplers.nested.peaks import Peaks
from samplers.nested.priors import prior_target
from samplers.nested.result import Problem, Result, Run
from samplers.nested.shrinking import PARTS, REPLACED
from samplers.runtime import Verdict, run
from samplers.runtime.seeds import generator, resampled
from samplers.target import NoSupportError, Target

_ATTEMPTS = 4
_CLIMBING_WORK = 6e7  # Starts times the work of an evaluation: less than the run itself will cost.


class Sampler:
    """See `calls.sample` for the arguments."""

    def __init__(
        self, target: Target, normal: bool, error: float, target_ess: float, budget: float,
        seed: int, on_block: Callable[[Verdict], None] | None,
    ) -> None:  # fmt: skip
        self.target, self.normal, self.error, self.target_ess = target, normal, error, target_ess
        self.budget, self.seed, self.rng = budget, seed, generator(seed, 0)
        self.on_block = on_block and (lambda verdict: on_block(verdict._replace(finished=False)))
        self.peaks, smooth = Peaks.none(target.size), has_gradient(target)
        self.slope = target if smooth else by_differences(target)
        self.walkers, self.norm = Walkers(target, normal, smooth), Estimate(0.0, 0.0)
        self.walkers.compile()

    def result(self) -> Result:
        walkers, size = self.walkers, self.target.size
        wanted = (128 if walkers.costly else 256) * max(0.1 / self.error, 0.5) ** 0.5
        lanes = walkers.width * math.ceil(min(max(wanted, 5 * size), 2048) / walkers.width - 0.2)
        work = self.target.work * (1 if self.slope is self.target else 2 * size + 1)
        starts = min(automatic_starts(self.target), int(_CLIMBING_WORK / work))
        self._climb(spread_starts(self.target, max(starts, 4)))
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
        options = self.error / 2, count, self.budget, self._fresh_seed(), self.on_block
        prior = Sampler(prior_target(self.target), True, *options).result()
        if prior.problem is Problem.INTERRUPTED:
            raise KeyboardInterrupt
        self.norm = Estimate(prior.logz, prior.logz_error if prior.converged else math.inf)
        draws = prior.draws.reshape(-1, self.target.size)
        return draws[np.linspace(0, len(draws) - 1, min(count, len(draws))).astype(int)]

    def _climb(self, starts: np.ndarray) -> None:
        self.peaks = self.peaks.extended(self.slope, starts)

    def _attempt(self, first: Rows, excluded: int, lanes: int, memory: float) -> Result:
        log_volume = -math.log1p(excluded / len(first.array))
        engine = shrinking.Shrinking(
            self.walkers,
            self.peaks,
            first,
            log_volume,
            lanes,
            memory,
            0.8 * self.budget,
            self._fresh_seed(),
        )
        state, interrupted = run(engine, self.on_block)
        points = state.live.joined(*state.dead)
        points = points.take(np.argsort(points.rows.log_likelihood, kind="stable"))
        rows = points.rows
        counted = evidence.count(points.births, rows.log_likelihood, excluded, state.memory)
        classical = Run(
            rows.x, counted.log_weights, points.births, rows.log_likelihood, counted.log_volumes,
            *counted[:3], round(lanes / REPLACED), excluded, checks.insertion(state),
        )  # fmt: skip
        weights = np.exp(counted.log_weights)
        draws = rows.take(resampled(weights, max(int(1 / (weights @ weights)), 8), self.rng)[None])
        problem = (
            Problem.INTERRUPTED
            if interrupted
            else checks.problem_of(state, points, counted, excluded)
        )
        result = Result(
            counted.logz, counted.error, draws.x, draws.log_likelihood, None, classical, False,
            problem, self.walkers.evaluations, self.seed, self.norm,
        )  # fmt: skip
        if problem in (Problem.INTERRUPTED, Problem.BUDGET):
            return result
        try:
            if state.rounds:
                late, most = state.highest, 2 if self.walkers.costly else None
                self._climb(late.x[np.argsort(-late.log_likelihood)[:most]])
            return self._settled(result, rows, counted, lanes)
        except KeyboardInterrupt:
            return result._replace(problem=Problem.INTERRUPTED)

    def _settled(self, result: Result, points: Rows, counted: Counted, lanes: int) -> Result:
        """The result, with draws from chains on the posterior, and the bridge's estimate."""
        walkers, norm = self.walkers, self.norm
        error = 0.4 * math.sqrt(max(self.error**2 - norm.error**2, 0.25 * self.error**2))
        budget = min(self.budget, 4 * walkers.evaluations + 2000 * self.target_ess + 100 / error**2)
        chains = min(lanes, walkers.width * (1 if walkers.device.accelerator else 2))
        engine = settling.Settling(
            walkers, self.peaks, points, np.exp(counted.log_weights), chains, self.target_ess,
            error, budget, self._fresh_seed(),
        )  # fmt: skip
        state, interrupted = run(engine, self.on_block)
        if (kept := state.kept) is not None:
            result = result._replace(
                draws=kept.x, log_likelihood=kept.log_likelihood, ess=state.ess[:-1]
            )
        bridge = Estimate(
            state.estimate.logz - norm.logz, math.hypot(state.estimate.error, norm.error)
        )
        if bridge.error < max(counted.error, 0.5 * self.error):
            result = result._replace(logz=bridge.logz, logz_error=bridge.error, bridged=True)
        failures = [
            (Problem.INTERRUPTED, interrupted),
            (result.problem, not result.converged),
            (Problem.DISAGREEMENT, checks.disagree(bridge, counted)),
            (Problem.ESS, state.ess.min() < engine.target_ess),
            (Problem.ERROR, max(result.logz_error, norm.error) > self.error),
        ]
        problem = next((kind for kind, failed in failures if failed), Problem.NONE)
        return result._replace(problem=problem, evaluations=walkers.evaluations)

    def _fresh_seed(self) -> int:
        return int(self.rng.integers(2**62))
