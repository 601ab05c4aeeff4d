"""The two ways to advance chains: by the compiled mixture kernel, or by a schedule of moves."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from samplers.metropolis.chains import Chains, Space
from samplers.metropolis.density import Evaluator, on_one_turn
from samplers.metropolis.moves import Adaptive, Discrete, Jump, Move
from samplers.minimise.gradients import has_gradient
from samplers.mixtures.kernel import Rows
from samplers.mixtures.mixture import Mixture, log_sum
from samplers.mixtures.proposals import Proposal
from samplers.mixtures.walkers import COSTLY, FEWEST_TO_GLIDE, Gait, Scales, Walkers
from samplers.periodic import nearest_to
from samplers.runtime import current_device
from samplers.runtime.seeds import resampled
from samplers.target import Target

_FEW_DISCRETE = 200  # Jumps change up to this many discrete coordinates, along with the rest.


class Stepper:
    """It learns a tuning from points, and advances chains with that.

    Attributes
    ----------
    crowd : int
        The chains to tune with.
    """

    def __init__(self, target: Target, centre: np.ndarray) -> None:
        self.target = on_one_turn(target, centre)
        self.evaluator = Evaluator(self.target)
        self.work = self.evaluator.target.work
        self.costly = self.work > COSTLY
        least = 1024 if current_device().accelerator else 64 if self.costly else 128
        self.crowd = max(least, 32 * math.ceil((~target.discrete).sum() / 8))
        self.most_thinning = 30 + 5 * target.size

    def evaluate(self, x: np.ndarray) -> Rows:
        return self.evaluator(x)

    def learn(
        self, tuning: Any, x: np.ndarray, peaks: Mixture | None, rng: np.random.Generator
    ) -> Any:
        """From rows in chain order. `tuning` is None at first, and `peaks` while tempering."""
        raise NotImplementedError

    def first(self, x: np.ndarray, peaks: Mixture, rng: np.random.Generator) -> Any:
        """The tuning to try first, if the peaks account for the posterior."""
        return self.learn(None, x, peaks, rng)

    def advance(
        self, starts: Rows, tuning: Any, draws: int, thinning: int, rng: np.random.Generator,
        power: float = 1.0, frozen: bool = False,
    ) -> tuple[Rows, Any, dict[str, float]]:  # fmt: skip
        """Rows shaped (chain, draw), the tuning, and the acceptance of each move."""
        raise NotImplementedError

    def fit(self, tuning: Any) -> float:
        """How often an independent draw is accepted, where that says how well chains mix."""
        return 0.0

    def is_plain(self, tuning: Any) -> bool:
        """Whether independent draws, from one ellipsoid for each mode, are all that is needed."""
        return False

    def needs_scouts(self, tuning: Any) -> bool:
        return False


class _Mixing(NamedTuple):
    proposal: Proposal
    scales: Scales = Scales()
    plain: Mixture | None = None  # What independent draws alone are being tried from.


class Jumps(Stepper):
    """Independent draws from a mixture, and smaller moves in the shapes of its components.

    Where Laplace's approximation is good, the draws alone suffice. They do not depend on the
    chains, so a whole block is evaluated at once, and the kernel is never compiled.
    """

    def __init__(self, target: Target, centre: np.ndarray) -> None:
        super().__init__(target, centre)
        self._original = target

    def learn(
        self, tuning: Any, x: np.ndarray, peaks: Mixture | None, rng: np.random.Generator
    ) -> _Mixing:
        if tuning is None:
            return _Mixing(Proposal.first(x, self.target.scale, peaks, rng))
        proposal, scales, _ = tuning
        for _ in range(1 if peaks is None else 2):
            splits = (scales.independent < (0.3 if peaks is None else 0.55)) * (1 + proposal.learnt)
            known = Mixture.empty(x.shape[1]) if peaks is None else peaks
            proposal = proposal.refitted(x, known, min(splits, 6), rng)
        return _Mixing(proposal, scales)

    def advance(
        self, starts: Rows, tuning: Any, draws: int, thinning: int, rng: np.random.Generator,
        power: float = 1.0, frozen: bool = False,
    ) -> tuple[Rows, Any, dict[str, float]]:  # fmt: skip
        scales, mixture = tuning.scales, tuning.proposal.mixture.with_long_tails()
        if tuning.plain is not None:
            rows, rate = self._jump(starts, tuning.plain, draws * thinning, rng)
            tuning = tuning._replace(scales=scales._replace(independent=rate))
            return rows.take(np.s_[:, thinning - 1 :: thinning]), tuning, {"mixture": rate}
        walkers = self._gliding if scales.independent < 0.06 else self._walking
        share = 0.3 if frozen and power != 1 else 0.7  # Only small moves find what is missing.
        leg = walkers.advance(
            starts, mixture, scales, draws, thinning, rng,
            power=power, frozen=frozen, most_independent=share,
        )  # fmt: skip
        return leg.rows, _Mixing(tuning.proposal, leg.scales), {"mixture": leg.acceptance}

    def first(self, x: np.ndarray, peaks: Mixture, rng: np.random.Generator) -> _Mixing:
        tuning = self.learn(None, x, peaks, rng)
        mixture = tuning.proposal.mixture
        if len(mixture.weights) <= len(peaks.weights):  # The kernel has no room for them all.
            mixture = mixture.take([0])._replace(weights=np.full(1, 0.03)).joined(peaks)
            weights = mixture.weights + 0.2 / len(peaks.weights)
            mixture = mixture._replace(weights=weights / weights.sum())
        return tuning._replace(plain=mixture.with_long_tails())

    def fit(self, tuning: Any) -> float:
        return tuning.scales.independent

    def is_plain(self, tuning: Any) -> bool:
        return tuning.plain is not None and tuning.scales.independent > 0.55

    def needs_scouts(self, tuning: Any) -> bool:
        return not self.is_plain(tuning)

    def _jump(
        self, starts: Rows, mixture: Mixture, steps: int, rng: np.random.Generator
    ) -> tuple[Rows, float]:
        count = len(starts.array)
        trials = self.evaluate(mixture.draw(steps * count, rng))
        rows = Rows(np.concatenate([starts.array, trials.array]))
        rows.log_proposal[:] = log_sum(mixture.log_terms(rows.x))
        weights = (rows.log_density - rows.log_proposal).reshape(-1, count)
        bars = weights[1:] + rng.standard_exponential((steps, count))
        held, accepted = weights[0].copy(), np.empty((steps, count), bool)
        for bar, weight, taken in zip(bars, weights[1:], accepted, strict=True):
            np.copyto(held, weight, where=np.greater(bar, held, out=taken))
        latest = np.maximum.accumulate(accepted * np.arange(1, steps + 1)[:, None])
        return rows.take((latest * count + np.arange(count)).T), float(accepted.mean())

    @cached_property
    def _walking(self) -> Walkers:
        return self._walkers(False)

    @cached_property
    def _gliding(self) -> Walkers:
        """Compiled only where the mixture fits so badly that the gradient pays."""
        smooth = self.target.size >= FEWEST_TO_GLIDE and has_gradient(self._original)
        return self._walkers(True) if smooth else self._walking

    def _walkers(self, glides: bool) -> Walkers:
        device, steps = current_device(), int(np.clip(2**10 // self.target.size, 8, 32))
        width = 8 if self.costly else 16 if self.work > 5e3 else 32
        if device.accelerator or self.evaluator.target.calls_out:
            width = device.chains
        gait = Gait(width, max(width, 64), steps, math.inf)
        return Walkers(self.target, False, glides, gait, self.evaluator.note)


class _Tuned(NamedTuple):
    tuning: Any
    acceptance: float
    weight: float


class Schedule(Stepper):
    """Moves, taken in a random order in proportion to their weights.

    Default moves are added for any coordinates that these leave out.
    """

    def __init__(
        self, target: Target, centre: np.ndarray, moves: Sequence[Move] = (),
        space: Space | None = None,
    ) -> None:  # fmt: skip
        super().__init__(target, centre)
        self._space, self._centre, self._period = space or Space(target), centre, target.period
        self.moves = [move.bound(self._space) for move in moves]
        self._chosen, left = len(moves), np.ones(target.size, bool)
        for move in self.moves:
            left[move.columns] = False
        weight = float(np.mean([move.weight for move in moves] or 1))
        self.moves += [
            move.bound(Space(target)) for move in _defaults(left, target.discrete, weight)
        ]
        kinds = [type(move).__name__ for move in self.moves]
        self._names = [
            f"{kind} #{kinds[: i + 1].count(kind)}" if kinds.count(kind) > 1 else kind
            for i, kind in enumerate(kinds)
        ]
        self.most_thinning += 10 * len(self.moves)

    def learn(
        self, tuning: Any, x: np.ndarray, peaks: Mixture | None, rng: np.random.Generator
    ) -> tuple[_Tuned, ...]:
        learnt = []
        for index, move in enumerate(self.moves):
            old, acceptance, _ = tuning[index] if tuning else (None, math.nan, 0)
            new, weight = (
                move.tune(rng, move.block_of(x, self._space), old, acceptance),
                move.weight,
            )
            if (
                index >= self._chosen and acceptance < 0.2
            ):  # A default that does little yields its turns.
                weight *= max(5 * acceptance, 0.1)
            learnt.append(_Tuned(new, math.nan, weight))
        return tuple(learnt)

    def advance(
        self, starts: Rows, tuning: Any, draws: int, thinning: int, rng: np.random.Generator,
        power: float = 1.0, frozen: bool = False,
    ) -> tuple[Rows, Any, dict[str, float]]:  # fmt: skip
        chains = Chains(
            starts, self.target, self.evaluator, self._space, self._onto_turn, power, rng
        )
        weights = np.array([each.weight for each in tuning])
        order = resampled(weights, draws * thinning, rng)
        history, rates = [], np.zeros(len(order))
        for step, index in enumerate(order):
            rates[step] = self.moves[index].step(rng, chains, tuning[index].tuning)
            if (step + 1) % thinning == 0:
                history.append(chains.rows.array.copy())
        means = np.bincount(order, rates, len(weights)) / np.bincount(order, None, len(weights))
        tuning = tuple(
            old._replace(acceptance=rate) for old, rate in zip(tuning, means, strict=True)
        )
        return Rows(np.stack(history, axis=1)), tuning, dict(zip(self._names, means, strict=True))

    def _onto_turn(self, x: np.ndarray) -> np.ndarray:
        return nearest_to(x, self._centre, self._period)


def default_stepper(target: Target, centre: np.ndarray) -> Stepper:
    return Schedule(target, centre) if target.discrete.any() else Jumps(target, centre)


def _defaults(left: np.ndarray, discrete: np.ndarray, weight: float) -> list[Move]:
    labels, rest = np.flatnonzero(left & discrete), np.flatnonzero(left & ~discrete)
    moves: list[Move] = [Discrete(labels, weight=weight)] if labels.size else []
    weight *= 1 + labels.size**0.5  # A sweep of the discrete ones costs many steps.
    if rest.size:
        moves += [Adaptive(rest, weight=weight / 2), Jump(rest, weight=weight / 2)]
    if 0 < labels.size <= _FEW_DISCRETE and left.sum() > 1:
        moves.append(Jump(np.flatnonzero(left), weight=weight / 2))
    return moves
