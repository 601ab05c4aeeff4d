"""The nested run: replace the lower part of the live points, until they have levelled out."""

import math
from typing import NamedTuple

import numpy as np

from samplers.mixtures.kernel import Rows
from samplers.mixtures.mixture import Mixture
from samplers.mixtures.proposals import Proposal
from samplers.mixtures.walkers import Leg, Scales, Walkers
from samplers.nested.peaks import Peaks
from samplers.runtime import Verdict
from samplers.runtime.device import one_blas_thread, parallel_map
from samplers.runtime.seeds import generator

PARTS = 4  # Of a run, which share no ancestors.
REPLACED = 0.64  # Of the live points, in each round.
_LEVELLED = 0.05  # In ln L.
_LEAST_DEPTH = 8.0  # In ln X.
_SNAPSHOTS = 4


class Points(NamedTuple):
    """Rows, the levels above which they were drawn, and the parts of the run that they are in."""

    array: np.ndarray
    births: np.ndarray
    parts: np.ndarray

    @property
    def rows(self) -> Rows:
        return Rows(self.array)

    def take(self, index: np.ndarray | slice) -> "Points":
        return Points(*(field[index] for field in self))

    def joined(self, *others: "Points") -> "Points":
        return Points(*map(np.concatenate, zip(self, *others, strict=True)))


class Round(NamedTuple):
    """What one round of replacements showed."""

    insertion: float  # The new points' mean rank among the old, in standard errors.
    memory: float  # The correlation of the new points with their starts.
    steps: int
    highest: np.ndarray  # The row of the highest point that was visited.
    overtime: bool


class Half(NamedTuple):
    """Half of the parts. A mixture fitted to a chain's own past would draw it inwards, and bias
    the evidence upwards, so each half proposes from one that is fitted to the other.
    """

    visited: Rows  # Along its latest chains.
    proposal: Proposal
    scales: Scales = Scales()


class State(NamedTuple):
    live: Points
    halves: tuple[Half, Half]
    steps: float = _SNAPSHOTS
    dead: tuple[Points, ...] = ()
    rounds: tuple[Round, ...] = ()
    log_volume: float = 0.0
    logz: float = -math.inf
    spread: float = math.inf  # Of the live points' log-likelihoods.
    overtime: float = 0.0  # The depth since the remaining evidence became negligible.
    late: bool = False  # Whether the live points have reached the core of the posterior.
    done: bool = False

    @property
    def highest(self) -> Rows:
        """The highest point of each round."""
        return Rows(np.array([each.highest for each in self.rounds]))

    @property
    def memory(self) -> float:
        """That of a typical round, before the evidence was complete."""
        return float(np.median([each.memory for each in self.rounds if not each.overtime] or [0]))


class Shrinking:
    """An engine. It starts from draws of the prior, and replaces `lanes` points in each round.

    `memory` is the correlation with its start that a new point may keep.
    """

    def __init__(
        self, walkers: Walkers, peaks: Peaks, first: Rows, log_volume: float, lanes: int,
        memory: float, budget: float, seed: int,
    ) -> None:  # fmt: skip
        self.walkers, self.peaks, self.first, self.log_volume = walkers, peaks, first, log_volume
        self.lanes, self.memory, self.budget, self.seed = lanes, memory, budget, seed
        size = walkers.size
        self.most_steps = (100 if walkers.glides else 60 + 15 * size) * 0.2 / memory
        # Deep enough for a normal likelihood to level out, and then as far again.
        self.most_overtime = 20 + size * math.log(4 * size)

    def init(self) -> State:
        count = len(self.first.array)
        live = Points(self.first.array, np.full(count, -np.inf), np.arange(count) % PARTS)
        proposal = Proposal(Mixture.normal(self.walkers.size))
        flat = not np.ptp(self.first.log_likelihood)
        first, second = (Half(self.first.take(live.parts % 2 == side), proposal) for side in (0, 1))
        return State(live, (first, second), log_volume=self.log_volume, done=flat)

    def block(self, state: State) -> State:
        rng, size = generator(self.seed, len(state.rounds)), self.walkers.size
        # Where only a spike could still matter, a dear run goes on with fewer points.
        lanes = (
            self.lanes // 2 if state.overtime and (self.walkers.costly or size > 40) else self.lanes
        )
        total = round(lanes / REPLACED / PARTS) * PARTS
        heights = np.sort(state.live.rows.log_likelihood)
        level = heights[max(len(heights) - (total - lanes), len(heights) // 2) - 1]
        level = min(level, heights[np.searchsorted(heights, heights[-1]) - 1])  # Below a plateau.
        survives = state.live.rows.log_likelihood > level
        dead, live = state.live.take(~survives), state.live.take(survives)
        log_volume = state.log_volume + math.log(survives.mean())
        mass = (
            np.logaddexp.reduce(dead.rows.log_likelihood)
            + state.log_volume
            - math.log(len(heights))
        )

        peaks = self.peaks.above(level, log_volume, 0.01 / total)
        parents, parts = _parents(live.parts, total, rng)
        thinning, streams = max(int(state.steps / _SNAPSHOTS + rng.random()), 1), rng.spawn(2)

        def advance(side: int) -> tuple[Half, Leg]:
            (_, proposal, scales), seen = state.halves[side], state.halves[1 - side].visited
            on_peaks = proposal.mixture.weights[proposal.learnt :].sum()
            if on_peaks > 0.4 and scales.independent > 0.45 and 0.5 < peaks.weights.sum() < 2:
                proposal = proposal.around(peaks)
            else:
                training = seen.x[seen.log_likelihood > level]
                training = training[:: len(training) // max(600, 40 * size) + 1]
                splits = min(2 + proposal.learnt // 3, int(state.steps + 2) // 7) * (
                    scales.independent < 0.4
                )
                proposal = proposal.refitted(training, peaks, splits, streams[side])
            starts = live.rows.take(parents[parts % 2 == side])
            leg = self.walkers.advance(
                starts, proposal.mixture, scales, _SNAPSHOTS, thinning, streams[side], level=level
            )
            if state.late and 3 <= size <= 40 and not self.walkers.costly:
                # A spike off the centre fills little of any contour, so look at more points.
                more = self.walkers.draw(proposal.mixture, 6 * lanes, streams[side])
                top = more.take(more.log_likelihood.argmax())
                leg = leg._replace(
                    highest=max(leg.highest, top, key=lambda row: row.log_likelihood)
                )
            return Half(Rows(np.concatenate(leg.rows.array)), proposal, leg.scales), leg

        with one_blas_thread():
            halves, legs = zip(
                *parallel_map(advance, (0, 1), self.walkers.device.workers), strict=True
            )
        order = np.argsort(parts % 2, kind="stable")
        chains = Rows(np.concatenate([leg.rows.array for leg in legs]))
        born = Points(chains.array[:, -1].copy(), np.full(len(parents), level), parts[order])
        fading = _fading(live.rows.take(parents[order]), chains)
        highest = max((leg.highest for leg in legs), key=lambda row: row.log_likelihood)
        this = Round(
            _insertion(live.rows, born.rows),
            fading**_SNAPSHOTS,
            _SNAPSHOTS * thinning,
            highest.array,
            bool(state.overtime),
        )
        return state._replace(
            live=live.joined(born),
            halves=halves,
            dead=(*state.dead, dead),
            rounds=(*state.rounds, this),
            log_volume=log_volume,
            logz=np.logaddexp(state.logz, mass),
            overtime=state.overtime and state.overtime + state.log_volume - log_volume,
        )

    def adapt(self, state: State) -> State:
        latest, heights = state.rounds[-1], state.live.rows.log_likelihood
        needed = latest.steps * math.log(self.memory) / math.log(np.clip(latest.memory, 1e-6, 0.9))
        steps = min(
            math.sqrt(needed * state.steps),
            state.steps + 1e-9 if state.overtime else self.most_steps,
        )
        spread = float(np.ptp(heights))
        negligible = heights.max() + state.log_volume < state.logz - 4
        late = heights.max() + state.log_volume < state.logz - (0 if self.walkers.size < 8 else 4)
        overtime = (state.overtime or 1e-9) * negligible
        # A spread that is small but growing is the foot of a peak.
        levelled = spread < min(_LEVELLED, state.spread)
        levelled &= (
            state.log_volume < -_LEAST_DEPTH or heights.min() > self.first.log_likelihood.mean() + 2
        )
        rounding = spread <= 1e3 * np.spacing(np.abs(heights).max())
        spent = overtime > self.most_overtime and heights.max() + state.log_volume < state.logz - 12
        done = levelled or rounding or spent
        return state._replace(
            steps=steps, spread=spread, overtime=overtime, late=late, done=bool(done)
        )

    def verdict(self, state: State) -> Verdict:
        spent, size = self.walkers.evaluations, self.walkers.size
        to_come = size / 2 * math.log1p(min(state.spread, 1e30) / _LEVELLED)
        progress = 0.85 * -state.log_volume / (to_come - state.log_volume + 1e-9)
        return Verdict(state.done or spent > self.budget, progress, spent)


def _parents(parts: np.ndarray, total: int, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """Starts that bring each part back to its size, shared evenly among its own survivors."""
    parents, owners = [], []
    for part in range(PARTS):
        own = np.flatnonzero(parts == part)
        missing = max(total // PARTS - len(own), 1)
        parents.append(np.resize(rng.permutation(own if own.size else len(parts)), missing))
        owners.append(np.full(missing, part))
    return np.concatenate(parents), np.concatenate(owners)


def _fading(starts: Rows, snapshots: Rows) -> float:
    """The correlation between snapshots: of the likelihood, or the mean of the coordinates'."""
    path = np.concatenate([starts.array[None], snapshots.array.swapaxes(0, 1)])[..., :-2]
    heights = path[..., -1]  # Its logarithm above the least is nearly its rank.
    path[..., -2] = np.log(
        heights - heights.min() + 0.2 * (heights[-1].mean() - heights.min()) + 1e-300
    )
    steps, late = np.diff(path[..., :-1], axis=0), path[-1, :, :-1] - path[-1, :, :-1].mean(axis=0)
    variances = np.einsum("nd,nd->d", late, late) / len(late)
    varies = np.ptp(late, axis=0) > 0
    changes = np.einsum("snd,snd->d", steps, steps) / (2 * steps[..., 0].size)
    fading = np.where(varies, 1 - changes / np.where(varies, variances, 1), 0)
    return float(np.clip(max(fading[-1], fading[:-1].mean(), np.mean(steps[..., 0] == 0)), 0, 1))


def _insertion(old: Rows, new: Rows) -> float:
    """Mann and Whitney's statistic: right draws rank evenly among the survivors."""
    ordered, sizes = np.sort(old.log_likelihood), (len(old.array), len(new.array))
    ranks = np.searchsorted(ordered, new.log_likelihood)
    ranks += np.searchsorted(ordered, new.log_likelihood, "right")
    return (ranks.mean() / (2 * sizes[0]) - 0.5) / math.sqrt((1 / sizes[0] + 1 / sizes[1]) / 12)
