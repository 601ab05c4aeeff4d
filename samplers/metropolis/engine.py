"""The Metropolis engine: tune on a crowd of chains, freeze, sample, and try harder if need be."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from samplers.diagnostics.assessment import Assessment, Problem, assess, run_off
from samplers.markov import Kept
from samplers.metropolis.population import Population
from samplers.metropolis.scouting import Scouts, blended, is_endless
from samplers.metropolis.steppers import Stepper
from samplers.mixtures.kernel import Rows
from samplers.mixtures.walkers import next_thinning
from samplers.runtime import Verdict
from samplers.runtime.seeds import generator

_DRAWS, _BURN_IN = 8, 6  # Of each chain: in a round of tuning, and dropped after it.
_ROUNDS, _MOST_ROUNDS, _MOST_ENDLESS, _MOST_RETRIES = 12, 50, 8, 3
_BLOCK_WORK = 2e9  # Numbers read in a block, which is a wait for Ctrl-C.


class State(NamedTuple):
    """All that a run knows."""

    last: Rows  # Of each chain.
    training: np.ndarray
    tuning: Any
    thinning: int = 1
    length: int = 0  # Draws of each chain before the next check; 0 while tuning.
    rounds: int = 0  # Of tuning.
    steady: int = 0  # Rounds in a row that changed little.
    endless: int = 0  # Rounds in a row that found no fall of the density, far beyond the chains.
    retries: int = 0
    blocks: int = 0
    cost: float = 1.0  # Evaluations for a step of a chain.
    latest: Rows | None = None
    scouts: Scouts = Scouts()
    kept: Kept = Kept()
    acceptances: tuple[dict[str, float], ...] = ()  # Of each block that was kept.
    assessment: Assessment | None = None
    done: bool = False


class Result(NamedTuple):
    """A finished run. Arrays of draws are shaped (chain, draw, ...)."""

    draws: np.ndarray
    log_density: np.ndarray
    log_likelihood: np.ndarray
    converged: bool
    problem: Problem
    rhat: np.ndarray
    rhat_limit: float
    ess_bulk: np.ndarray
    ess_tail: np.ndarray
    acceptance: dict[str, float]  # By move.
    thinning: int
    nans: int  # Proposals rejected for being NaN far from the bulk.
    evaluations: int
    seed: int


class Metropolis:
    """The engine. See `calls.sample` for the arguments."""

    def __init__(
        self, stepper: Stepper, population: Population, chains: int, target_ess: float,
        budget: float, seed: int, observe: Callable[[np.ndarray], np.ndarray],
        discrete: np.ndarray, superchains: int | None,
    ) -> None:  # fmt: skip
        self.stepper, self.population, self.chains = stepper, population, chains
        self.target_ess, self.budget, self.seed = target_ess, budget, seed
        self.observe, self.discrete, self.superchains = observe, discrete, superchains

    def init(self) -> State:
        x, crowd = self.population.x, max(self.stepper.crowd, self.chains)
        starts = x[np.linspace(0, len(x) - 1, crowd).astype(int)]
        return State(self.stepper.evaluate(starts), x, self.population.tuning)

    def block(self, state: State) -> State:
        rng, stepper, before = generator(self.seed, 2**20 + state.blocks), self.stepper, self._spent
        tuning, draws = state.tuning, _DRAWS
        if state.length:
            each = self.chains * state.thinning * state.cost
            most = min((self.budget - before) / each + 1, _BLOCK_WORK / (each * stepper.work))
            most = min(most, 2**21 / (state.last.array.size), 4000 / state.thinning)
            draws = min(state.length - state.kept.transitions, max(int(most), 4))
            draws += 0 if state.kept.transitions else self._burn_in
        elif self.population.laplace and not state.blocks:
            tuning = stepper.first(state.training, self.population.peaks, rng)
        else:
            tuning = stepper.learn(tuning, state.training, self.population.peaks, rng)
        rows, tuning, acceptance = stepper.advance(
            state.last, tuning, draws, state.thinning, rng, frozen=state.length > 0
        )
        return state._replace(
            last=rows.take(np.s_[:, -1]),
            tuning=tuning,
            blocks=state.blocks + 1,
            cost=(self._spent - before) / (rows.log_prior.size * state.thinning),
            latest=rows,
            acceptances=(*state.acceptances, acceptance),
        )

    def adapt(self, state: State) -> State:
        assert state.latest is not None
        if not state.length:
            return self._after_tuning(state, state.latest)
        rows = state.latest.take(np.s_[:, 0 if state.kept.transitions else self._burn_in :])
        if len(self.stepper.evaluator.suspects) and not run_off(self.observe(rows.x)).any():
            self.stepper.evaluator.check_suspects(state.last)
        kept = state.kept.extended(rows.x, rows.log_density, rows.log_likelihood)
        if kept.transitions < state.length and self._spent < self.budget:
            return state._replace(kept=kept, assessment=None)
        kept = kept.joined()
        return self._respond(state._replace(kept=kept), self._assess(kept))

    def verdict(self, state: State) -> Verdict:
        sampled = state.kept.transitions / state.length if state.length else 0
        return Verdict(state.done, 1.0 if state.done else 0.25 + 0.7 * sampled, self._spent)

    def result(self, state: State, interrupted: bool) -> Result:
        """What a run has sampled. One that was interrupted in warm-up gives its latest round."""
        kept, found = state.kept, state.assessment
        if interrupted or found is None:
            if kept.transitions < 4:
                if (rows := state.latest) is None:
                    raise KeyboardInterrupt
                kept = Kept().extended(rows.x, rows.log_density, rows.log_likelihood)
            kept = kept.joined()
            found = self._assess(kept)._replace(problem=Problem.INTERRUPTED)
        rates = np.array([list(each.values()) for each in state.acceptances] or [[]])
        means = np.nansum(rates, axis=0) / np.maximum(np.isfinite(rates).sum(axis=0), 1)
        (densities,), summary = kept.densities, found.summary
        return Result(
            draws=self.observe(kept.draws[0]),
            log_density=densities[..., 0],
            log_likelihood=densities[..., 1],
            converged=found.problem == Problem.NONE,
            problem=found.problem,
            rhat=summary.rhat,
            rhat_limit=found.rhat_limit,
            ess_bulk=summary.ess_bulk,
            ess_tail=summary.ess_tail,
            acceptance=dict(zip((*state.acceptances, {})[0], means.tolist(), strict=True)),
            thinning=state.thinning * kept.thinning,
            nans=self.stepper.target.tally["nans"],
            evaluations=self._spent,
            seed=self.seed,
        )

    @property
    def _spent(self) -> int:
        return self.stepper.target.tally["evaluations"]

    @property
    def _burn_in(self) -> int:
        """The chains of a superchain start at one point, and must also forget each other."""
        return _BURN_IN * (3 if self.superchains else 1)

    def _after_tuning(self, state: State, rows: Rows) -> State:
        """Thin until draws are nearly independent, and end when the tuning gains no more."""
        stepper, fit = self.stepper, self.stepper.fit(state.tuning)
        # Checking a draw costs more than a cheap step, and tails mix more slowly than this shows.
        goal = 0.55 if stepper.is_plain(state.tuning) else 0.4
        used = state.thinning
        thinning = next_thinning(rows, used, stepper.most_thinning, goal)
        drifts = np.diff(rows.log_density.reshape(len(rows.array), 2, -1).mean(axis=2))
        calm = bool(abs(drifts.mean()) <= 3.5 * drifts.std() / math.sqrt(len(drifts)))
        steady = calm and 0.6 * state.thinning <= thinning <= 1.4 * state.thinning + 0.7
        state = state._replace(
            thinning=thinning,
            rounds=state.rounds + 1,
            steady=state.steady + 1 if steady else 0,
            endless=state.endless + 1 if is_endless(stepper, rows.flat()) else 0,
        )
        if state.endless >= _MOST_ENDLESS or not np.abs(rows.x).max() < 1e100:
            kept = Kept().extended(rows.x, rows.log_density, rows.log_likelihood)
            found = self._assess(kept)._replace(problem=Problem.IMPROPER)
            return state._replace(kept=kept, assessment=found, done=True)
        if stepper.needs_scouts(state.tuning):
            rng = generator(self.seed, 2**21 + state.blocks)
            scouts, seen = state.scouts.sent(stepper, state.tuning, rows, used, rng)
            # Rare places must not be forgotten.
            known = calm and (state.scouts.last is not None or state.retries)
            state = state._replace(
                scouts=scouts, training=blended(state.training, seen) if known else seen
            )
        else:
            state = state._replace(training=rows.flat().x)
        good = calm and thinning <= 4 and fit > (0.55, 0.45, 0.3)[min(state.rounds - 1, 2)]
        ready = (state.scouts.covered and (good or state.steady >= 3)) or state.rounds >= _ROUNDS
        ready &= state.rounds >= _MOST_ROUNDS or not state.scouts.creeping
        if (state.endless or not ready) and self._spent < 0.7 * self.budget:
            return state
        distinct = self.superchains or self.chains
        starts = np.linspace(0, len(state.last.array) - 1, distinct).astype(int)
        # Split R-hat needs about 100 effective draws in each chain.
        length = max(3.2 * self.target_ess / self.chains, 64 if self.superchains else 300)
        return state._replace(
            last=state.last.take(starts.repeat(self.chains // distinct)),
            length=4 * math.ceil(length / 4),
            acceptances=(),
        )

    def _respond(self, state: State, found: Assessment) -> State:
        """After a check: stop, sample on, or tune again."""
        state, allowance = state._replace(assessment=found), self.budget - self._spent
        if found.problem in (Problem.NONE, Problem.IMPROPER) or allowance <= 0:
            return state._replace(done=True)
        done = state.kept.transitions
        used = done * state.thinning * self.chains * state.cost
        slow = found.shortfall > 3 or found.problem == Problem.STUCK
        if slow and state.retries < _MOST_RETRIES and allowance > 3 * used:
            return self._retry(state)
        if (
            (found.shortfall - 1) * used > 2 * allowance
            or (done > 1000 and found.apart)
            or (done > 5000 and found.shortfall > 8)
        ):
            return state._replace(done=True)
        growth = float(np.clip(1.15 * found.shortfall, 1.25, 3))
        return state._replace(length=4 * math.ceil(done * growth / 4))

    def _retry(self, state: State) -> State:
        """These draws know the posterior better than warm-up's did."""
        (draws,), crowd = state.kept.draws, max(self.stepper.crowd, self.chains)
        x = draws.reshape(-1, draws.shape[-1])
        training = x[:: max(len(x) // (4 * _DRAWS * crowd), 1)]
        last = self.stepper.evaluate(x[np.linspace(0, len(x) - 1, crowd).astype(int)])
        thinning = min(2 * state.thinning, self.stepper.most_thinning)
        return State(
            last, training, state.tuning, thinning, rounds=_ROUNDS - 3,
            retries=state.retries + 1, blocks=state.blocks, latest=state.latest,
        )  # fmt: skip

    def _assess(self, kept: Kept) -> Assessment:
        (x,), (densities,) = kept.draws, kept.densities
        draws, hidden = self.observe(x), densities[..., :1]
        if np.ptp(hidden) <= 1e-9 * np.abs(hidden).max() or self.discrete.all():
            hidden = x.sum(axis=2, keepdims=True)
        if self.discrete.any():
            # A value that is certain never moves, so judge its coordinate, which does.
            values = draws[..., self.discrete]
            certain = np.ptp(values, axis=(0, 1)) == 0
            draws = draws.astype(float)
            draws[..., self.discrete] = np.where(
                certain, x[..., self.stepper.target.discrete], values
            )
        return assess(draws, 0, self.target_ess, self.superchains, hidden)
