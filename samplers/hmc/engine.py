"""The HMC engine: climb to the bulk, tune, sample, and try harder when a check fails."""

import math
from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from samplers.diagnostics.assessment import DIVERGENCE_RATE, Assessment, Problem, assess, run_off
from samplers.hmc.chains import Chains
from samplers.hmc.kernel import Mode, Outcome, Rows
from samplers.hmc.starts import find_starts, rescue
from samplers.hmc.state import Result, Stage, State
from samplers.hmc.tuning import (
    MOST_LEAPS,
    Tuning,
    after_climb,
    after_first_draws,
    after_window,
    metric_change,
)
from samplers.markov import Kept, check_nan_edge, check_request, superchains_of
from samplers.periodic import unwrap
from samplers.runtime import Device, Verdict, current_device
from samplers.runtime.seeds import as_seed, generator
from samplers.target import Target

EVALUATIONS_PER_ESS = 5000  # The default budget.
_BLOCK_WORK = 2e9  # Numbers read in a block, which is a wait for Ctrl-C: well under a second.
_MOST_RETRIES = 4


class HMC:
    """The engine. See `calls.sample` for the arguments."""

    def __init__(
        self,
        target: Target,
        *,
        target_ess: float = 1000,
        max_evaluations: float | None = None,
        chains: int | None = None,
        kernel: Literal["auto", "jittered", "nuts"] = "auto",
        seed: Any = None,
        observe: Callable[[np.ndarray], np.ndarray] | None = None,
        trust_start: bool = True,
        device: Device | None = None,
    ) -> None:
        device = device or current_device()
        if chains is None:
            chains = device.chains if target.size <= 1000 else device.chains // 2
        check_request(target, target_ess, max_evaluations, chains)
        if kernel not in ("auto", "jittered", "nuts"):
            raise ValueError(f"kernel must be 'auto', 'jittered' or 'nuts', not {kernel!r}.")
        self.target_ess, self.kernel, self.trust_start = target_ess, kernel, trust_start
        self.budget = max_evaluations or EVALUATIONS_PER_ESS * max(target_ess, 1000)
        self.seed = as_seed(seed)
        self.observe = observe or (lambda draws: unwrap(draws, target.period))
        self.chains = Chains(target, chains, device)
        self.superchains = superchains_of(chains)

    def init(self) -> State:
        distinct = self.superchains or self.chains.count
        with np.errstate(all="ignore"):
            last, metric, spent = find_starts(
                self.chains, distinct, generator(self.seed, 0), self.trust_start
            )
        return State(last, Tuning(metric, nuts=self.kernel == "nuts"), spent, length=4)

    def block(self, state: State) -> State:
        cost, length = self._cost(state), state.length
        most = self._allowance(state) / cost + 1
        if state.stage == Stage.SAMPLE:
            length -= state.kept.transitions
            work = cost * self.chains.target.work
            most = min(most, _BLOCK_WORK / work, 2**23 / state.last.array.size)
        length = min(length, max(int(most), 4))
        mode = Mode.CLIMB if state.stage == Stage.CLIMB else Mode.SAMPLE
        rng = generator(self.seed, 2 * state.blocks + 1)
        rows, suspects = self.chains.advance(state.last, state.tuning, length, mode, rng)
        return state._replace(
            last=Rows(rows.array[:, -1]),
            before=state.last,
            latest=rows,
            suspects=suspects,
            blocks=state.blocks + 1,
            evaluations=state.evaluations + int(rows.leaps.sum()),
            nans=state.nans + int((rows.outcome == Outcome.NAN).sum()),
        )

    def adapt(self, state: State) -> State:
        assert state.before is not None and state.latest is not None
        with np.errstate(all="ignore"):
            if state.stage == Stage.SAMPLE:
                return self._after_sampling(state, state.latest)
            rng = generator(self.seed, 2 * state.blocks)
            before, rows, metric = state.before, state.latest, state.tuning.metric
            if state.stage == Stage.CLIMB:
                state = self._after_climbing(state, before, rows)
                last, _ = rescue(before, rows, metric, rng, patient=state.stage == Stage.CLIMB)
            else:
                last, moved = rescue(before, rows, metric, rng, patient=False)
                if 2 * moved > self.chains.count and state.blocks < 100:
                    # A chain has found a far better place, of which the tuning knows nothing.
                    tuning = state.tuning._replace(step=1.0, duration=1.0)
                    state = state._replace(
                        tuning=tuning, stage=Stage.CLIMB, rounds=0, length=4, earlier=None
                    )
                else:
                    state = self._after_tuning(state, rows, calm=not moved)
        if self._allowance(state) < 0.1 * self.budget:
            state = self._begin_sampling(state)
        return state._replace(last=last)

    def verdict(self, state: State) -> Verdict:
        done = state.stage == Stage.DONE
        sampled = state.kept.transitions / state.length if state.stage == Stage.SAMPLE else 0
        return Verdict(
            done, 1.0 if done else 0.05 * state.stage + 0.85 * sampled, state.evaluations
        )

    def result(self, state: State, interrupted: bool) -> Result:
        """What a run has sampled. One that was interrupted in warm-up gives its latest round."""
        kept, assessment = state.kept, state.assessment
        if interrupted or assessment is None:
            if kept.transitions < 4:
                if state.latest is None:
                    raise KeyboardInterrupt
                kept = _extended(Kept(), state.latest)
            kept = kept.joined()
            assessment = self._assess(kept, state.tuning)._replace(problem=Problem.INTERRUPTED)
        summary, (densities,) = assessment.summary, kept.densities
        return Result(
            draws=self.observe(kept.draws[0]),
            log_density=densities[..., 0],
            log_likelihood=densities[..., 1],
            converged=assessment.problem == Problem.NONE,
            problem=assessment.problem,
            rhat=summary.rhat,
            rhat_limit=assessment.rhat_limit,
            ess_bulk=summary.ess_bulk,
            ess_tail=summary.ess_tail,
            divergences=kept.divergences,
            nans=state.nans,
            evaluations=state.evaluations,
            kernel="nuts" if state.tuning.nuts else "jittered",
            metric=state.tuning.metric.kind,
            seed=self.seed,
        )

    def _after_climbing(self, state: State, before: Rows, rows: Rows) -> State:
        rounds = state.rounds + 1
        tuning = after_climb(state.tuning, before, rows, self.chains.ranks, min(rounds, 8))
        gains = rows.log_density[:, -1] - rows.log_density[:, 1]
        noise = 1 + 0.5 * math.sqrt(self.chains.target.size)
        level = np.mean(gains < noise) > 0.5
        moving = (rows.acceptance > 0.1).mean() > 0.4
        settled = level and moving and gains.max() < 5 * noise
        settled = settled and metric_change(state.tuning.metric, tuning.metric) < 0.7
        if settled or (level and moving and rounds >= 6) or rounds >= 40:
            return state._replace(tuning=tuning, stage=Stage.TUNE, rounds=0, length=8)
        return state._replace(tuning=tuning, rounds=rounds)

    def _after_tuning(self, state: State, rows: Rows, calm: bool) -> State:
        rounds, old = state.rounds + 1, state.tuning
        half = rows.array.shape[1] // 2
        drifts = rows.log_density[:, half:].mean(axis=1) - rows.log_density[:, :half].mean(axis=1)
        calm = calm and abs(drifts.mean()) < 3.5 * drifts.std() / math.sqrt(len(drifts))
        window = rows
        if calm and state.earlier is not None:
            window = Rows(np.concatenate([state.earlier.array, rows.array], axis=1))
        window.x[:] = unwrap(window.x, self.chains.target.period)
        leaps = min(max(2 * rows.leaps.mean(), 8), MOST_LEAPS)
        tuning = after_window(
            old,
            window,
            rows,
            self.chains.ranks,
            int(leaps),
            self.chains.overhead,
            bool(self.chains.target.period.any()),
        )
        state = state._replace(tuning=tuning, rounds=rounds, earlier=rows if calm else None)

        # A shorter step is safe without a trial; a longer one, or a new scale, is not.
        changes = np.log([tuning.step / old.step, tuning.duration / old.duration])
        steady = bool(changes.max() < 0.35 and changes.min() > -0.75)
        steady = steady and metric_change(old.metric, tuning.metric) < 0.35
        if (calm and steady) or rounds >= (6 if calm else 9):
            return self._begin_sampling(state)
        return state._replace(length=min(math.ceil(1.25 * state.length), 64))

    def _begin_sampling(self, state: State) -> State:
        length = max(math.ceil(1.02 * self.target_ess / self.chains.count), 32)
        return state._replace(stage=Stage.SAMPLE, length=length, kept=Kept(), earlier=None)

    def _after_sampling(self, state: State, rows: Rows) -> State:
        kept = _extended(state.kept, rows)
        state = state._replace(kept=kept, assessment=None)
        if (rows.outcome == Outcome.NAN).any() and not run_off(self.observe(rows.x)).any():
            assert state.suspects is not None
            self._check_nan(rows, state.suspects)
        if kept.transitions == rows.array.shape[1]:
            tuning, time = after_first_draws(state.tuning, rows, self.chains.overhead)
            if time > 12 and state.retries < 2 and self._allowance(state) > 0.3 * self.budget:
                return self._retry(state, rows)
            length = max(state.length, self._expected_length(min(time, 6)))
            if (
                time > 3.3 and length > 128 and kept.transitions >= 16
            ):  # Every other draw says nearly as much.
                kept = kept.joined(2)
            state = state._replace(tuning=tuning, length=length, kept=kept)
        diverging = kept.divergences > 2 * DIVERGENCE_RATE * max(self.target_ess, 1000)
        if kept.transitions < state.length and self._allowance(state) > 0 and not diverging:
            return state
        kept = kept.joined()
        found = self._assess(kept, state.tuning)
        return self._respond(state._replace(kept=kept, assessment=found), found, rows)

    def _respond(self, state: State, found: Assessment, rows: Rows) -> State:
        """After a check: stop, sample on, or try harder."""
        if found.problem in (Problem.NONE, Problem.IMPROPER):
            return state._replace(stage=Stage.DONE)
        done, allowance = state.kept.transitions, self._allowance(state)
        apart = found.apart
        needed = (found.shortfall - 1) * done * self._cost(state)
        if allowance <= 0 or (done > 1000 and (apart or needed > 3 * allowance)):
            return self._retry(state._replace(retries=_MOST_RETRIES), rows)
        if found.problem in (Problem.DIVERGENCES, Problem.STUCK):
            shorter = 0.6 * float(np.sqrt(np.mean(rows.step**2)))
            tuning = state.tuning._replace(step=shorter, longest_step=shorter)
            return self._retry(state._replace(tuning=tuning), rows)
        if found.shortfall > 4 and state.retries < (2 if apart else 1):
            return self._retry(state, rows)  # These draws can tune better than warm-up's did.
        growth = float(np.clip(1.15 * found.shortfall, 1.25, 4))
        state = state._replace(length=4 * math.ceil(done * growth / 4))
        # Chains that mix this slowly may not have reached the tails when sampling began.
        return state._replace(kept=Kept()) if found.shortfall > 4 else state

    def _expected_length(self, time: float) -> int:
        """Draws that should pass at the first check, which costs as much as many of them."""
        time *= 1 + 0.04 * math.log(self.chains.target.size)  # The worst of many estimates counts.
        # Split R-hat needs about 100 effective draws a chain, unless they are near independent.
        for_rhat = 0 if self.superchains else 130 * min(time - 0.6, 0.4 * time + 1.2)
        return 4 * math.ceil(max(1.1 * time * self.target_ess / self.chains.count, for_rhat) / 4)

    def _retry(self, state: State, rows: Rows) -> State:
        """Tune again, with NUTS once the fast kernel has had its tries; or give up."""
        tuning, retries = state.tuning, state.retries + 1
        if retries > _MOST_RETRIES or self._allowance(state) < 0.15 * self.budget:
            if not self._may_switch(state) or state.evaluations > 0.85 * self.budget:
                return state._replace(stage=Stage.DONE)
            tuning, retries = tuning._replace(nuts=True), _MOST_RETRIES - 2
        state = state._replace(
            tuning=tuning, retries=retries, stage=Stage.TUNE, rounds=1, length=24
        )
        return self._after_tuning(state, rows, calm=True)

    def _allowance(self, state: State) -> float:
        """Evaluations left to this kernel. The fast one leaves NUTS a share, if enough to use."""
        share = 0.6 if self._may_switch(state) and self.budget > 200 * self.target_ess else 1
        return share * self.budget - state.evaluations

    def _may_switch(self, state: State) -> bool:
        return self.kernel == "auto" and not state.tuning.nuts

    def _cost(self, state: State) -> float:
        """Evaluations for one transition of every chain."""
        tuning = state.tuning
        leaps = tuning.duration / tuning.step * (1 + 1.2 * tuning.heavy_tails)
        if tuning.nuts and state.latest is not None:
            leaps = state.latest.leaps.mean()
        return self.chains.count * max(float(leaps), 1)

    def _check_nan(self, rows: Rows, suspects: np.ndarray) -> None:
        def evaluate(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            found = self.chains.evaluate(points)
            return found.log_density, found.gradient

        met = (rows.outcome == Outcome.NAN).any(axis=1)
        check_nan_edge(evaluate, rows.x[met, -1], suspects[met], rows.log_density)

    def _assess(self, kept: Kept, tuning: Tuning) -> Assessment:
        draws = self.observe(kept.draws[0])
        hidden = tuning.metric.thinnest(unwrap(kept.draws[0], self.chains.target.period))
        return assess(draws, kept.divergences, self.target_ess, self.superchains, hidden)


def _extended(kept: Kept, rows: Rows) -> Kept:
    divergences = int((rows.outcome == Outcome.DIVERGENT).sum())
    return kept.extended(rows.x, rows.log_density, rows.log_likelihood, divergences)
