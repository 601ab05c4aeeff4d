"""Chains on the posterior, from a run's weighted points, and the bridge from them to a mixture."""

import math
from typing import NamedTuple

import numpy as np

from samplers.diagnostics import summarise
from samplers.mixtures.kernel import Rows
from samplers.mixtures.mixture import Mixture
from samplers.mixtures.proposals import Proposal
from samplers.mixtures.walkers import Scales, Walkers, next_thinning
from samplers.nested.evidence import Estimate, bridge
from samplers.nested.peaks import Peaks
from samplers.runtime import Verdict
from samplers.runtime.seeds import generator, resampled

_DRAWS, _BURN_IN = 16, 6  # Of each chain, in a block.
_MOST_STORED = 2**26  # Numbers.
_LEAST_FOR_A_CHAIN = 5  # Effective draws. Fewer could come from chains that never mix.


class State(NamedTuple):
    last: Rows
    training: np.ndarray
    proposal: Proposal
    scales: Scales = Scales()
    thinning: int = 1
    blocks: int = 0
    tuned: int = 0  # Rounds in a row in which the mixture needed no change.
    kept: Rows | None = None
    ratios: np.ndarray = np.zeros(0)  # The log of the posterior over the mixture, at its draws.
    ess: np.ndarray = np.zeros(1)
    estimate: Estimate = Estimate(math.nan, math.inf)
    from_draws: float = 1.0  # The share of its variance.


class Settling:
    """An engine that goes on until the posterior has `target_ess` and the bridge its `error`."""

    def __init__(
        self, walkers: Walkers, peaks: Peaks, points: Rows, weights: np.ndarray, chains: int,
        target_ess: float, error: float, budget: float, seed: int,
    ) -> None:  # fmt: skip
        self.walkers, self.peaks, self.points, self.weights = (
            walkers,
            peaks.posterior(),
            points,
            weights,
        )
        self.chains, self.error, self.budget, self.seed = chains, error, budget, seed
        self.target_ess = max(target_ess, _LEAST_FOR_A_CHAIN * chains)

    def init(self) -> State:
        rng, size = generator(self.seed, 0), self.walkers.size
        training = self.points.x[resampled(self.weights, max(1500, 20 * size), rng)]
        # Copies of a point stay together, so that held-out points are new.
        training = training[np.argsort(training[:, 0] * 1e9 % 1, kind="stable")]
        proposal = Proposal(Mixture.normal(size))
        for _ in range(2 + size // 10):
            proposal = proposal.refitted(training, self.peaks.take(slice(0)), 0, rng)
        return State(
            self.points.take(resampled(self.weights, self.chains, rng)), training, proposal
        )

    def block(self, state: State) -> State:
        rng, walkers, draws = generator(self.seed, state.blocks + 1), self.walkers, _DRAWS // 2
        skipped = 0
        if tuning := state.tuned < 2:
            for _ in range(2):
                splits = (state.scales.independent < 0.6) * (1 + state.proposal.learnt)
                state = state._replace(
                    proposal=state.proposal.refitted(state.training, self.peaks, splits, rng)
                )
        elif state.kept is None:
            # Fitting the mixture to the chains drew them inwards, so start afresh from the run.
            draws, skipped = _DRAWS + _BURN_IN, _BURN_IN
            state = state._replace(last=self.points.take(resampled(self.weights, self.chains, rng)))
        else:
            draws = int(
                state.kept.array.shape[1] * np.clip(self._shortfall(state) * 1.1 - 1, 0.25, 1)
            )
            draws = min(
                draws, max(int(2e9 / (self.chains * state.thinning * walkers.target.work)), 4)
            )
        mixture = state.proposal.mixture.with_long_tails()
        leg = walkers.advance(
            state.last, mixture, state.scales, draws, state.thinning, rng, power=1.0
        )
        state = state._replace(last=leg.rows.take(np.s_[:, -1]), blocks=state.blocks + 1)
        if tuning:
            return self._after_tuning(state, leg.rows, leg.scales)
        before = [] if state.kept is None else [state.kept.array]
        kept = Rows(np.concatenate([*before, leg.rows.array[:, skipped:]], axis=1))
        if kept.array.size > _MOST_STORED:
            kept, state = kept.take(np.s_[:, ::2]), state._replace(thinning=2 * state.thinning)
        count = self.chains * draws * state.thinning // 4 if state.from_draws > 0.25 else 0
        if count and (state.kept is None or state.estimate.error > self.error):
            fresh = walkers.draw(
                mixture, min(max(count, 512), _MOST_STORED // 8 // walkers.size), rng
            )
            state = state._replace(ratios=np.r_[state.ratios, _ratios(fresh)])
        return state._replace(kept=kept)

    def adapt(self, state: State) -> State:
        if state.kept is None:
            return state
        ratios = _ratios(state.kept)
        summary = summarise(np.concatenate([state.kept.x, ratios[..., None]], axis=-1))
        ess = np.minimum(summary.ess_bulk, summary.ess_tail)
        steps = ratios.shape[1] * state.thinning
        estimate, from_draws = bridge(ratios, state.ratios, max(summary.ess_bulk[-1], 10), steps)
        return state._replace(
            ess=np.r_[ess[:-1], summary.ess_bulk[-1]], estimate=estimate, from_draws=from_draws
        )

    def verdict(self, state: State) -> Verdict:
        shortfall, spent = self._shortfall(state), self.walkers.evaluations
        finished = shortfall <= 1 or (spent > self.budget and state.kept is not None)
        return Verdict(finished, 0.85 + 0.15 / max(shortfall, 1), spent)

    def _shortfall(self, state: State) -> float:
        return max(
            self.target_ess / max(state.ess.min(), 1e-3), (state.estimate.error / self.error) ** 2
        )

    def _after_tuning(self, state: State, rows: Rows, scales: Scales) -> State:
        """Thin until draws are nearly independent, and end when the mixture gains no more."""
        thinning = next_thinning(rows, state.thinning, 30 + 5 * self.walkers.size)
        steady = 0.6 * state.thinning <= thinning <= 1.5 * state.thinning + 1
        steady &= scales.independent < 1.15 * state.scales.independent + 0.01
        tuned = state.tuned + 1 if steady else 0
        if (
            state.blocks >= 12
            or scales.independent > (0.5 if state.blocks >= 2 else 0.7)
            or self.walkers.evaluations > self.budget
        ):
            tuned = 2
        training = rows.x[:, ::-1][:, :: 1 + (self.walkers.size < 12)].reshape(
            -1, self.walkers.size
        )
        return state._replace(training=training, scales=scales, thinning=thinning, tuned=tuned)


def _ratios(rows: Rows) -> np.ndarray:
    return rows.log_prior + rows.log_likelihood - rows.log_proposal
