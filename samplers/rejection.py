"""Rejection sampling from a standard normal proposal, under an envelope that is checked.

A draw's score is its log ratio of target to proposal, plus an exponential. It is accepted under
any bound that its score exceeds. So only the highest scores are kept: once all of those exceed the
bound, they are exact and independent draws, however often the bound was raised on the way.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from samplers.runtime import Verdict, run
from samplers.runtime.seeds import generator
from samplers.target import NaNError, NoSupportError, find_edge

LogRatio = Callable[[np.ndarray], np.ndarray]

REACH = 7.0  # The bound is sought within this many sd, which hold all but 3e-12 of the proposal.
_CLIMBERS = 32
_MOST_NANS = 32
_NUMBERS_AT_ONCE = 2**20


class EnvelopeError(ValueError):
    """The log ratio at a point is above the bound that was given, or is infinite."""

    def __init__(self, position: np.ndarray, log_ratio: float) -> None:
        super().__init__(f"The log ratio is {log_ratio} at {position}, which is above the bound.")
        self.position, self.log_ratio = position, log_ratio


class State(NamedTuple):
    """Where a run stands."""

    points: np.ndarray  # Those with the highest scores, the highest first.
    log_ratios: np.ndarray
    scores: np.ndarray
    peak: np.ndarray  # Where the log ratio is highest, so far,
    height: float  # and its value there.
    bound: float = -math.inf
    log_sum: float = -math.inf  # Of the ratios of all draws,
    log_squares: float = -math.inf  # and of their squares.
    drawn: int = 0
    evaluations: int = 0
    nans: int = 0
    undefined: tuple[np.ndarray, ...] = ()  # A few of the points that gave NaN.

    @property
    def accepted(self) -> np.ndarray:
        return self.points[self.scores > self.bound]

    @property
    def logz(self) -> float:
        """The log of the mean ratio, which is more precise than a count of acceptances."""
        return self.log_sum - math.log(self.drawn)

    @property
    def logz_error(self) -> float:
        variance = math.exp(self.log_squares - 2 * self.log_sum) - 1 / self.drawn
        return math.sqrt(max(variance, 0) + self.drawn**-2)

    @property
    def acceptance(self) -> float:
        return min(math.exp(self.logz - self.bound), 1.0)


class Rejection(NamedTuple):
    """The engine. `log_ratio` takes rows of `size` coordinates, and needs no gradient.

    At least `survey` points are drawn, so that a narrow peak is met even if `wanted` is soon had.
    """

    log_ratio: LogRatio
    size: int
    wanted: int
    survey: int
    budget: float
    seed: int
    log_bound: float | None = None

    def sample(self, on_block: Callable[[Verdict], None] | None = None) -> tuple[State, bool]:
        """The last state, and whether the run was interrupted."""
        state, interrupted = run(self, on_block)
        if interrupted and not state.drawn:
            raise KeyboardInterrupt
        if state.height == -math.inf:
            raise NaNError(state.undefined[0]) if state.nans else NoSupportError(state.drawn)
        if state.nans and not interrupted:
            self._check_nans(state)
        return state, interrupted

    def init(self) -> State:
        nothing = np.zeros(0)
        return State(np.zeros((0, self.size)), nothing, nothing, np.zeros(self.size), -math.inf)

    def block(self, state: State) -> State:
        rng = generator(self.seed, 2 * state.drawn)
        length: float = max(state.drawn // 2, self.survey - state.drawn)
        length = min(length, _NUMBERS_AT_ONCE // self.size + 1, self.budget - state.evaluations)
        points = rng.standard_normal((math.ceil(length), self.size))
        ratios = self.log_ratio(points)
        missing = np.isnan(ratios)
        ratios = np.where(missing, -np.inf, ratios)
        scores = ratios + rng.standard_exponential(len(ratios))
        floor = state.scores[-1] if len(state.scores) == self.wanted else -np.inf
        rivals = np.flatnonzero(scores > floor)
        if len(rivals) > self.wanted:
            rivals = rivals[np.argpartition(-scores[rivals], self.wanted)[: self.wanted]]
        fresh: tuple[Any, ...] = points, ratios, scores
        kept: list[Any] = [
            np.concatenate([old, new[rivals]]) for old, new in zip(state[:3], fresh, strict=True)
        ]
        order, best = np.argsort(-kept[2])[: self.wanted], np.argmax(ratios)
        if ratios[best] == np.inf:
            raise EnvelopeError(points[best], math.inf)
        if ratios[best] > state.height:
            state = state._replace(peak=points[best].copy(), height=float(ratios[best]))
        if ratios[best] > -np.inf:
            shares = np.exp(ratios - ratios[best])
            state = state._replace(
                log_sum=np.logaddexp(state.log_sum, ratios[best] + math.log(shares.sum())),
                log_squares=np.logaddexp(
                    state.log_squares, 2 * ratios[best] + math.log(np.square(shares).sum())
                ),
            )
        return state._replace(
            points=kept[0][order],
            log_ratios=kept[1][order],
            scores=kept[2][order],
            drawn=state.drawn + len(points),
            evaluations=state.evaluations + len(points),
            nans=state.nans + int(missing.sum()),
            undefined=state.undefined or tuple(points[missing][:_MOST_NANS].copy()),
        )

    def adapt(self, state: State) -> State:
        """Climb from any draw above the bound, since it may be on the side of a higher peak."""
        if state.height <= state.bound + _rounding(state.bound):
            return state
        state = self._climbed(state)
        if self.log_bound is None and state.height < math.inf:
            return state._replace(bound=state.height + 0.01)
        if self.log_bound is None or state.height > self.log_bound + _rounding(self.log_bound):
            raise EnvelopeError(state.peak, state.height)
        return state._replace(bound=self.log_bound)

    def verdict(self, state: State) -> Verdict:
        progress = min(len(state.accepted) / self.wanted, state.drawn / self.survey)
        spent = state.evaluations >= self.budget
        return Verdict(progress >= 1 or spent or self.hopeless(state), progress, state.evaluations)

    def hopeless(self, state: State) -> bool:
        """Whether the budget is too small even if the draws so far were most unlucky."""
        expected = math.exp(state.log_sum - state.bound) if state.bound > -math.inf else 0.0
        return (expected + 4 * math.sqrt(expected) + 5) * self.budget < self.wanted * state.drawn

    def _climbed(self, state: State) -> State:
        """Search upward from the best draws, by steps of all lengths and along their chords."""
        rng = generator(self.seed, 2 * state.drawn + 1)
        best = np.argsort(-state.log_ratios)[: _CLIMBERS - 1]
        chosen = np.resize(np.arange(len(best) + 1), _CLIMBERS)
        points = np.vstack([state.peak, state.points[best]])[chosen]
        heights = np.r_[state.height, state.log_ratios[best]][chosen]
        tops, spent = [state.height], 0
        while len(tops) < 200 and state.evaluations + spent < self.budget and tops[-1] < math.inf:
            shape = (4, *points.shape)
            ends = points[rng.integers(_CLIMBERS, size=(2, *shape[:2]))]
            steps = (ends[0] - ends[1]) * rng.random((*shape[:2], 1))
            steps[0] += rng.random((_CLIMBERS, 1)) * (points[np.argmax(heights)] - points)
            steps[1] = rng.standard_normal(shape[1:]) * 10 ** rng.uniform(-6, 0.7, (_CLIMBERS, 1))
            tried = np.clip(points + steps, -REACH, REACH)
            found = np.fmax(self.log_ratio(tried.reshape(-1, self.size)), -np.inf).reshape(4, -1)
            winners = found.argmax(axis=0), np.arange(_CLIMBERS)
            better = found[winners] > heights
            points[better], heights[better] = tried[winners][better], found[winners][better]
            tops, spent = [*tops, float(heights.max())], spent + found.size
            if len(tops) > 15 and tops[-1] < tops[-15] + 1e-3:
                break
        return state._replace(
            peak=points[np.argmax(heights)], height=tops[-1], evaluations=state.evaluations + spent
        )

    def _check_nans(self, state: State) -> None:
        """Raise `NaNError` if the target is still high where it turns into NaN."""

        def defined(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            return np.maximum(self.log_ratio(points), -1e300), points

        outside = np.array(state.undefined)
        bulk = state.accepted if len(state.accepted) else state.peak[None]
        nearest = [np.square(bulk - point).sum(axis=1).argmin() for point in outside]
        inside, outside = find_edge(defined, bulk[nearest], outside, halvings=24)
        edge, typical = (
            self.log_ratio(points) - np.square(points).sum(axis=1) / 2
            for points in (inside, bulk[:1000])
        )
        if edge.max() > typical.min() - 3:
            raise NaNError(state.undefined[int(np.argmax(edge))])


def _rounding(bound: float) -> float:
    return 1e-9 + 1e-12 * abs(bound) if math.isfinite(bound) else 0.0
