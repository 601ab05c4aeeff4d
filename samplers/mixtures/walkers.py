"""Runs the kernel: which moves to make, how large, and how many."""

import math
import threading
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
_FEWEST_TO_GLIDE = 9  # Coordinates.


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


class _Apart(Target):
    """Gives the prior and the likelihood, since a sum would lose the first to rounding."""

    def _log_density(self, x: jax.Array, args: Any) -> tuple[jax.Array, jax.Array]:
        terms = self.log_prior(x, args), self.log_likelihood(x, args)
        return jnp.asarray(terms[0], x.dtype), jnp.asarray(terms[1], x.dtype)


class Walkers:
    """The shapes that are compiled. `normal` says that the prior is just the standard normal."""

    def __init__(self, target: Target, normal: bool, differentiable: bool) -> None:
        own = {field.name: getattr(target, field.name) for field in fields(target)}
        self.target = target = _Apart(**own | {"cache": target.cache.setdefault("apart", {})})
        self.size, self.device, self.costly = target.size, current_device(), target.work > COSTLY
        self.width = 2048 if self.device.accelerator else 32 if self.costly else 128
        together = self.device.width(target.footprint, self.width)
        if not self.device.accelerator:  # What lanes share should stay in a cache.
            together = (
                1
                if self.costly
                else self.device.width(1, min(together, 2**19 // target.footprint + 2))
            )
        self.steps = int(np.clip(2**11 // self.size, 8, 16))
        self.glides = differentiable and self.size >= _FEWEST_TO_GLIDE
        self._counting = threading.Lock()
        self._program = target.program(
            Kernel(together, normal, self.glides), self.width, self.width, quick=False
        )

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
    ) -> Leg:
        """Make ``draws * thinning`` steps from each start, on the density that `Goal` describes."""
        count, kept, highest = len(starts.array), [], []
        for done in range(0, draws * thinning, self.steps):
            steps = min(self.steps, draws * thinning - done)
            numbers = self._numbers(count, steps, rng)
            moves, sizes = self._moves(scales, len(mixture.weights) > 1, (count, steps), rng)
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
            scales = _tuned(
                scales,
                np.where(leaps[:steps] > 0, 5, moves),
                sizes,
                rows.outcome == Outcome.ACCEPTED,
            )
            kept.append(rows.array[:, (-done - 1) % thinning :: thinning])
            highest.append(rows.array[np.unravel_index(rows.log_likelihood.argmax(), moves.shape)])
            starts = rows.take(np.s_[:, -1])
        peaks = Rows(np.array(highest))
        return Leg(
            Rows(np.concatenate(kept, axis=1)), scales, peaks.take(peaks.log_likelihood.argmax())
        )

    def _moves(
        self, scales: Scales, several: bool, shape: tuple[int, int], rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """The better the mixture fits, the more of the moves are independent draws from it."""
        independent = min(0.06 + 4 * scales.independent, 0.75)
        rest = (1 - independent) * np.array([0.5, 0.2, 0.15 + 0.15 * (not several), 0.15 * several])
        kinds = np.searchsorted(np.cumsum(rest), rng.random(shape))
        moves, jitter = np.minimum(kinds, Move.JUMP), np.exp(rng.uniform(-0.8, 0.8, shape))
        sizes = np.where(
            kinds == 0,
            scales.walk / self.size**0.5 * jitter**2,
            np.minimum(scales.turn * jitter, 1),
        )
        return moves, np.where(kinds == 4, 1, sizes)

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
        for suspect in suspects[~np.isnan(suspects[:, 0])]:
            raise NaNError(suspect)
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
    kinds = np.where((moves == Move.JUMP) & (sizes == 1), 4, moves).ravel()
    tries, successes = np.bincount(kinds, minlength=6), np.bincount(kinds, accepted.ravel(), 6)
    goals = np.array([1.3 * _ACCEPTANCE, _ACCEPTANCE, _GLIDE_ACCEPTANCE])
    rates = (successes[[0, 1, 5]] + 2 * goals) / (tries[[0, 1, 5]] + 2)
    walk, turn, glide = np.clip(rates / goals, 0.05, 3) ** 0.7
    independent = (successes[4] + 8 * scales.independent) / (tries[4] + 8)
    return Scales(
        min(scales.turn * turn, 2.5),
        min(scales.walk * walk, 1e3),
        independent,
        min(scales.glide * glide, 1.2),
    )
