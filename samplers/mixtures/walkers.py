"""Runs the kernel: which moves to make, how large, and how many."""

import math
import threading
from collections.abc import Callable
from dataclasses import fields
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from samplers.mixtures.kernel import SCALARS, Goal, Kernel, Move, Outcome, Rows
from samplers.mixtures.mixture import Mixture
from samplers.mixtures.proposals import capacity
from samplers.runtime.device import current_device, float_type
from samplers.target import NaNError, Target

COSTLY = 2e5  # Numbers read in one evaluation: about 50 µs.
_ACCEPTANCE, _GLIDE_ACCEPTANCE = 0.25, 0.6
FEWEST_TO_GLIDE = 9  # Coordinates.
_INDEPENDENT, _GLIDE = Move.JUMP + 1, Move.JUMP + 2  # Kinds of move that are tallied apart.


class Scales(NamedTuple):
    """A turn's sine, a walk's step, how often an independent draw is accepted, a glide's step."""

    turn: float = 1.0
    walk: float = 1.0
    independent: float = 0.5
    glide: float = 0.5


class Leg(NamedTuple):
    """Chains shaped (chain, draw, ...), the scales that they suggest, and their highest point."""

    rows: Rows
    scales: Scales
    highest: Rows
    acceptance: float


class Gait(NamedTuple):
    """The lanes in a tile, and the lanes and steps in a call; and how far out NaN counts."""

    width: int
    capacity: int
    steps: int
    farthest: float

    @classmethod
    def for_live_points(cls, target: Target) -> "Gait":
        """NaN beyond seven of the prior's standard deviations comes from rounding."""
        width = 2048 if current_device().accelerator else 32 if target.work > COSTLY else 128
        return cls(width, width, int(np.clip(2**11 // target.size, 8, 16)), 7.0)


class _Apart(Target):
    def _log_density(self, x: jax.Array, args: Any) -> tuple[jax.Array, jax.Array]:
        terms = self.log_prior(x, args), self.log_likelihood(x, args)
        return jnp.asarray(terms[0], x.dtype), jnp.asarray(terms[1], x.dtype)


def apart(target: Target) -> Target:
    """Its density gives the prior and the likelihood, since a sum would lose one to rounding."""
    own = {field.name: getattr(target, field.name) for field in fields(target)}
    return _Apart(**own | {"cache": target.cache.setdefault("apart", {})})


def _refuse(points: np.ndarray) -> None:
    raise NaNError(points[0])


class Walkers:
    """The shapes that are compiled. `normal` says that the prior is just the standard normal.

    `on_nan` gets rows at which the density was NaN or +inf.
    """

    def __init__(
        self, target: Target, normal: bool, differentiable: bool, gait: Gait | None = None,
        on_nan: Callable[[np.ndarray], None] = _refuse,
    ) -> None:  # fmt: skip
        self.target = target = apart(target)
        self.size, self.device, self.costly = target.size, current_device(), target.work > COSTLY
        gait = gait or Gait.for_live_points(target)
        self.width, self.steps, self._on_nan = gait.width, gait.steps, on_nan
        together = self.device.width(target.footprint, self.width)
        if not self.device.accelerator:  # What lanes share should stay in a cache.
            together = self.device.width(1, min(together, 2**19 // target.footprint + 2))
            together = 1 if self.costly and not target.calls_out else together
        self.glides = differentiable and self.size >= FEWEST_TO_GLIDE
        self._counting = threading.Lock()
        kernel = Kernel(together, normal, self.glides, gait.farthest)
        self._program = target.program(kernel, self.width, gait.capacity, quick=False)

    @property
    def evaluations(self) -> int:
        return self.target.tally["evaluations"]

    def compile(self) -> None:
        """Start compiling in the background."""
        lanes = (
            np.zeros((1, self.size + SCALARS)),
            np.zeros((1, self.steps, self.size)),
            np.zeros((1, self.steps, 7)),
        )
        self._program.compile(lanes, *self._shared(Mixture.normal(self.size), 1, 0.0, 0.0, 0))

    def evaluate(self, x: np.ndarray) -> Rows:
        """The prior and likelihood at rows."""
        return self._forced(Move.PLACE, x, Mixture.normal(self.size), np.random.default_rng(0))

    def draw(self, mixture: Mixture, count: int, rng: np.random.Generator) -> Rows:
        """Independent draws from a mixture."""
        return self._forced(Move.DRAW, rng.standard_normal((count, self.size)), mixture, rng)

    def advance(
        self,
        starts: Rows,
        mixture: Mixture,
        scales: Scales,
        draws: int,
        thinning: int,
        rng: np.random.Generator,
        *,
        level: float = -math.inf,
        power: float = 0.0,
        frozen: bool = False,
        most_independent: float = 0.75,
    ) -> Leg:
        """Make ``draws * thinning`` steps from each start, on the density that `Goal` describes."""
        count, kept, highest, accepted = len(starts.array), [], [], 0
        for done in range(0, draws * thinning, self.steps):
            steps = min(self.steps, draws * thinning - done)
            numbers = self._numbers(count, steps, rng)
            moves, sizes = self._moves(
                scales, most_independent, len(mixture.weights) > 1, (count, steps), rng
            )
            leaps = np.zeros(self.steps, np.int32)
            if self.glides and scales.independent < 0.2:
                gliding = np.flatnonzero((done + np.arange(steps)) % 4 == 0)
                leaps[gliding] = np.minimum(
                    rng.uniform(1, 2, len(gliding)) / scales.glide + 0.5, 40
                ).clip(1)
                moves[:, gliding] = Move.WALK
                sizes[:, gliding] = scales.glide * rng.uniform(0.6, 1.3, (count, len(gliding)))
            numbers[:, :steps, 0], numbers[:, :steps, 1] = moves, sizes
            noise = np.empty((count, self.steps, self.size), float_type())
            noise[:, :steps] = rng.standard_normal((count, steps, self.size), noise.dtype)
            rows = self._run((starts.array, noise, numbers), mixture, steps, level, power, leaps)
            taken = rows.outcome == Outcome.ACCEPTED
            accepted += int(np.count_nonzero(taken))
            if not frozen:
                scales = _tuned(scales, np.where(leaps[:steps] > 0, _GLIDE, moves), sizes, taken)
            kept.append(rows.array[:, (-done - 1) % thinning :: thinning])
            highest.append(rows.array[np.unravel_index(rows.log_likelihood.argmax(), moves.shape)])
            starts = rows.take(np.s_[:, -1])
        peaks = Rows(np.array(highest))
        top, rate = peaks.take(peaks.log_likelihood.argmax()), accepted / (count * draws * thinning)
        return Leg(Rows(np.concatenate(kept, axis=1)), scales, top, rate)

    def _moves(
        self,
        scales: Scales,
        most: float,
        several: bool,
        shape: tuple[int, int],
        rng: np.random.Generator,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The better the mixture fits, the more of the moves are independent draws from it."""
        independent = min(0.06 + 4 * scales.independent, most)
        rest = (1 - independent) * np.array([0.5, 0.2, 0.15 + 0.15 * (not several), 0.15 * several])
        kinds = np.searchsorted(np.cumsum(rest), rng.random(shape))
        moves, jitter = np.minimum(kinds, Move.JUMP), np.exp(rng.uniform(-0.8, 0.8, shape))
        sizes = np.where(
            kinds == 0,
            scales.walk / self.size**0.5 * jitter**2,
            np.minimum(scales.turn * jitter, 1),
        )
        return moves, np.where(kinds == _INDEPENDENT, 1, sizes)

    def _numbers(self, count: int, steps: int, rng: np.random.Generator) -> np.ndarray:
        """For each step: its move and size, three lots, a radius's fall, and a log threshold."""
        numbers = np.empty((count, self.steps, 7), float_type())
        numbers[:, :steps, 2:5] = rng.random((count, steps, 3))
        numbers[:, :steps, 5:] = rng.standard_exponential((count, steps, 2)) * [1, -1]
        return numbers

    def _forced(
        self, move: Move, x: np.ndarray, mixture: Mixture, rng: np.random.Generator
    ) -> Rows:
        tiles = max(
            -(-len(x) // (self.width * self.steps)), min(self.device.workers, len(x) // self.width)
        )
        count = tiles * self.width
        steps = -(-len(x) // count)
        noise, numbers = (
            np.empty((count, self.steps, self.size), float_type()),
            self._numbers(count, steps, rng),
        )
        noise[:, :steps], numbers[:, :steps, :2] = (
            np.resize(x, (count, steps, self.size)),
            (move, 1),
        )
        starts = np.ones((count, self.size + SCALARS), float_type())
        rows = self._run((starts, noise, numbers), mixture, steps, 0.0, 0.0, 0)
        return Rows(rows.array.reshape(count * steps, -1)[: len(x)])

    def _run(
        self, lanes: Any, mixture: Mixture, steps: int, level: float, power: float, leaps: Any
    ) -> Rows:
        shared = self._shared(mixture, steps, level, power, leaps)
        history, suspects = self._program(lanes, *shared, evaluations=4 * steps)
        if (met := ~np.isnan(suspects[:, 0])).any():
            self._on_nan(suspects[met])
        rows = Rows(history[:, :steps])
        with self._counting:
            self.target.tally["evaluations"] += int(
                np.count_nonzero(rows.outcome) + np.sum(leaps) * len(history)
            )
        return rows

    def _shared(
        self, mixture: Mixture, steps: int, level: float, power: float, leaps: Any
    ) -> tuple[Mixture, Goal]:
        count, real, padded = len(mixture.weights), float_type().type, []
        for field in mixture:
            padded.append(np.zeros((capacity(self.size), *field.shape[1:]), real))
            padded[-1][:count] = field
        return Mixture(*padded), Goal(
            np.int32(steps),
            np.int32(count),
            real(level),
            real(power),
            np.full(self.steps, leaps, np.int32),
        )


def _tuned(scales: Scales, moves: np.ndarray, sizes: np.ndarray, accepted: np.ndarray) -> Scales:
    """Scales that would bring the acceptance of walks and of turns to the goal."""
    kinds = np.where((moves == Move.JUMP) & (sizes == 1), _INDEPENDENT, moves).ravel()
    tries, successes = np.bincount(kinds, minlength=6), np.bincount(kinds, accepted.ravel(), 6)
    goals = np.array([1.3 * _ACCEPTANCE, _ACCEPTANCE, _GLIDE_ACCEPTANCE])
    tuned = [Move.WALK, Move.TURN, _GLIDE]
    rates = (successes[tuned] + 2 * goals) / (tries[tuned] + 2)
    walk, turn, glide = np.clip(rates / goals, 0.05, 3) ** 0.7
    independent = (successes[_INDEPENDENT] + 8 * scales.independent) / (tries[_INDEPENDENT] + 8)
    return Scales(
        min(scales.turn * turn, 2.5),
        min(scales.walk * walk, 1e3),
        independent,
        min(scales.glide * glide, 1.2),
    )


def next_thinning(rows: Rows, thinning: int, most: int, goal: float = 0.55) -> int:
    """The steps that bring the draws' correlation to a goal, from chains made with `thinning`."""
    features = np.concatenate([rows.x, rows.log_likelihood[..., None]], axis=-1)
    offsets = features - np.median(features[:, -1], axis=0)
    features = np.arcsinh(
        offsets
        / (3 * np.median(np.abs(offsets[:, -1]), axis=0) + 1e-12 * np.abs(features[0, 0]) + 1e-300)
    )
    changes = np.square(np.diff(features, axis=1)).mean(axis=(0, 1))
    variances = features.var(axis=(0, 1))
    varies = variances > 1e-4
    memory = np.clip(1 - np.min(changes[varies] / variances[varies], initial=2) / 2, 0.01, 0.97)
    return min(math.ceil(thinning * math.log(goal) / math.log(memory)), 4 * thinning, most)
