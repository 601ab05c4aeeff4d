"""Runs the compiled kernels for a set of chains."""

import math
from typing import Any

import numpy as np

from samplers.hmc.kernel import SCALARS, Mode, Rows, hmc_kernel
from samplers.hmc.metric import Metric, Ranks
from samplers.hmc.nuts import nuts_kernel
from samplers.hmc.tuning import QUARTER_TURN, Tuning
from samplers.periodic import unwrap
from samplers.runtime.device import Device, float_type
from samplers.runtime.seeds import normal_noise
from samplers.target import Program, Target

_WORK_FOR_TWO_CORES = 3000
_GOLDEN = (math.sqrt(5) - 1) / 2


class Chains:
    """The shapes of a run, which fix what is compiled, and the calls that use them."""

    def __init__(self, target: Target, count: int, device: Device) -> None:
        self.target, self.count, self.device = target, count, device
        together = device.accelerator or target.work < _WORK_FOR_TWO_CORES
        most = count if together else min(count // 2, device.lanes)
        self.width = device.width(target.footprint + 8 * target.size, most)
        # The most transitions in one call: its results should stay in a cache.
        self.capacity = int(np.clip(2**18 // (self.width * target.size), 4, 96))
        # What drawing, storing and checking a draw costs, in gradients.
        self.overhead = 400 * target.size / (target.work + 30 * target.size)
        self.ranks = Ranks.of(target.size, target.work)

    def evaluate(self, points: np.ndarray) -> Rows:
        """The density and gradient at each point, by the program that also samples."""
        per_lane = min(-(-len(points) // self.count), self.capacity)
        rows, _ = self._evaluator(*self._evaluation(points, per_lane), evaluations=per_lane)
        return Rows(rows[:, :per_lane].reshape(len(rows) * per_lane, -1)[: len(points)])

    def compile(self) -> None:
        """Start compiling in the background."""
        self._evaluator.compile(*self._evaluation(self.target.start[None], 1))

    @property
    def _evaluator(self) -> Program:
        return self.target.program(hmc_kernel, self.width, self.width, quick=False)

    def _evaluation(self, points: np.ndarray, per_lane: int) -> tuple[Any, ...]:
        size, lanes = self.target.size, -(-len(points) // per_lane)
        places = np.zeros((lanes, self.capacity, size), float_type())
        places[:, :per_lane] = np.resize(points, (lanes, per_lane, size))
        plan = np.ones(self.capacity + 2, np.int32)
        plan[:2] = Mode.EVALUATE, per_lane
        rows = np.zeros((lanes, 2 * size + SCALARS)), places, np.zeros((lanes, self.capacity, 2))
        return rows, Metric.diagonal(np.ones(size)).frame(self.ranks), plan

    def advance(
        self, last: Rows, tuning: Tuning, length: int, mode: Mode, rng: np.random.Generator
    ) -> tuple[Rows, np.ndarray]:
        """`length` transitions of every chain, and the last NaN point that each one met."""
        nuts = tuning.nuts and mode == Mode.SAMPLE
        # On a CPU, NUTS chains side by side would all wait for the longest tree.
        width = 1 if nuts and not self.device.accelerator else self.width
        program = self.target.program(
            nuts_kernel if nuts else hmc_kernel, width, self.width, quick=False
        )
        frame = tuning.metric.frame(self.ranks)
        shape = (self.count, self.capacity, 1 if nuts else self.target.size)
        parts, suspects = [], last.x
        for done in range(0, length, self.capacity):
            count = min(self.capacity, length - done)
            steps, leaps = self._trajectories(tuning, rng)
            numbers = rng.random((self.count, self.capacity, 2))
            numbers[..., 1] = (tuning.step if nuts else steps) * (0.85 + 0.3 * numbers[..., 1])
            noise = normal_noise(rng, shape, count, self.device)
            plan = np.concatenate([[mode, count], leaps]).astype(np.int32)
            rows, met = program(
                (last.array, noise, numbers), frame, plan, evaluations=count * leaps.mean()
            )
            suspects = np.where((met != last.x).any(axis=1, keepdims=True), met, suspects)
            parts.append(rows[:, :count])
            last = Rows(rows[:, count - 1])
        history = Rows(np.concatenate(parts, axis=1))
        if self.target.period.any():
            history.x[:] = unwrap(history.x, self.target.period)
        return history, suspects

    def _trajectories(self, tuning: Tuning, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        """Steps and leaps whose durations vary evenly, so that no direction can resonate."""
        phase = (rng.random() + _GOLDEN * np.arange(self.capacity)) % 1
        jitter = 0.1 if tuning.duration < 1.1 * QUARTER_TURN else 0.35
        durations = tuning.duration * (1 + jitter * (2 * phase - 1))
        if tuning.heavy_tails:  # An orbit that reaches far out takes far longer.
            durations *= np.minimum(rng.random(self.capacity) ** -0.6, 30)
        leaps = np.maximum(np.ceil(durations / tuning.step - 0.35), 1)
        # An occasional careful trajectory frees a chain from a tail that is steeper than the bulk.
        leaps[rng.integers(8) :: 8] *= 2 if tuning.step > 0.3 else 1
        return durations / leaps, leaps
