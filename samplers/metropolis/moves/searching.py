"""Moves that look at several points for each step."""

import math
from typing import Any, Self

import numpy as np

from samplers.hmc.chains import Chains as Trajectories
from samplers.hmc.kernel import Mode
from samplers.hmc.metric import Metric
from samplers.hmc.tuning import QUARTER_TURN, Tuning
from samplers.metropolis.chains import Chains, Space, in_cells
from samplers.metropolis.moves.base import Move, Step
from samplers.runtime import current_device

_MOST_WIDENINGS, _MOST_SHRINKS = 8, 100
_VALUES_AT_ONCE = 16


class Slice(Move):
    """Slice sampling (Neal 2003) along a random direction in the posterior's shape."""

    natural = False

    def tune(self, rng: np.random.Generator, x: np.ndarray, tuning: Any, acceptance: float) -> Step:
        return Step.learnt(x, tuning, math.nan, 1.0)

    def step(self, rng: np.random.Generator, chains: Chains, tuning: Any) -> float:
        x, count = chains.rows.x[:, self.columns], len(chains.rows.array)
        direction = 3 / math.sqrt(x.shape[1]) * tuning.draw(rng, count)
        level = chains.height(chains.rows) - rng.standard_exponential(count)

        def at(lanes: np.ndarray, distance: np.ndarray) -> Any:
            rows = chains.moved(
                self.columns, x[lanes] + distance[:, None] * direction[lanes], lanes
            )
            return rows, chains.height(rows) > level[lanes]

        ends = np.array([[0.0], [1.0]]) - rng.random(count)
        share = rng.integers(_MOST_WIDENINGS + 1, size=count)
        left = np.array([share, _MOST_WIDENINGS - share])
        while left.any():
            side, lanes = np.nonzero(left)
            inside = at(lanes, ends[side, lanes])[1]
            ends[side, lanes] += inside * (2 * side - 1)
            left[side, lanes] = inside * (left[side, lanes] - 1)

        lanes = np.arange(count)
        for _ in range(_MOST_SHRINKS):
            distance = rng.uniform(ends[0, lanes], ends[1, lanes], len(lanes))
            rows, inside = at(lanes, distance)
            chains.rows.array[lanes[inside]] = rows.array[inside]
            ends[(distance > 0).astype(int), lanes] = distance
            if not (lanes := lanes[~inside]).size:
                break
        return 1 - len(lanes) / count


class Discrete(Move):
    """Draws each discrete element in turn from its conditional. Of many values it weighs 16:
    neighbours, or a comb over them all. By default its block is every discrete parameter.
    """

    natural = False

    def bound(self, space: Space) -> Self:
        move = super().bound(space)
        discrete = space.target.discrete[move.columns]
        if not (discrete.any() if self.on is None else discrete.all()):
            raise ValueError("Discrete moves only parameters whose prior is Categorical.")
        move.columns = move.columns[discrete]
        return move

    def step(self, rng: np.random.Generator, chains: Chains, tuning: Any) -> float:
        assert chains.target.levels is not None
        count, changed = len(chains.rows.array), 0.0
        for column in self.columns:
            levels, own = int(chains.target.levels[column]), chains.rows.x[:, column].round()
            # The groups do not depend on the present value, so a draw within one is exact.
            stride, width = -(-levels // _VALUES_AT_ONCE), min(levels, _VALUES_AT_ONCE)
            first = own % stride
            if stride > 1 and rng.random() < 0.5:
                first, stride = own - rng.integers(width, size=count), 1
            options = first[:, None] + stride * np.arange(width)
            places = in_cells(options, rng).reshape(-1, 1)
            rows = chains.moved(np.array([column]), places, np.arange(count).repeat(width))
            scores = chains.height(rows).reshape(count, width) + rng.gumbel(size=options.shape)
            chosen = np.arange(count) * width + scores.argmax(axis=1)
            chains.rows.array[:] = rows.array[chosen]
            changed += np.mean(options.flat[chosen] != own) / len(self.columns)
        return changed


class Hamiltonian(Move):
    """A trajectory of HMC. By default its block is every continuous parameter."""

    natural = False

    def bound(self, space: Space) -> Self:
        move = super().bound(space)
        if self.on is None and not space.target.discrete.all():
            move.columns = np.flatnonzero(~space.target.discrete)
        space.require_gradient(move.columns)
        return move

    def tune(self, rng: np.random.Generator, x: np.ndarray, tuning: Any, acceptance: float) -> Step:
        step = Step.learnt(x, tuning, acceptance, 0.8)
        return step._replace(size=0.5 if tuning is None else float(np.clip(step.size, 0.01, 1)))

    def step(self, rng: np.random.Generator, chains: Chains, tuning: Any) -> float:
        target, x = chains.target, chains.rows.x
        kernel = Trajectories(target, len(x), current_device())
        # Coordinates of no scale stay where they are.
        axes, stretch, _ = np.linalg.svd(tuning.root)
        rank = min(len(stretch), kernel.ranks.tiers[-1])
        metric = Metric(np.zeros(target.size), np.zeros((target.size, rank)), stretch[::-1][:rank])
        metric.scale[self.columns], metric.basis[self.columns] = tuning.sds, axes[:, ::-1][:, :rank]
        plan = Tuning(metric, tuning.size, min(QUARTER_TURN, 32 * tuning.size))
        rows, _ = kernel.advance(kernel.evaluate(x), plan, 1, Mode.SAMPLE, rng)
        target.tally["evaluations"] += int(rows.leaps.sum()) + len(x)
        chains.offer(self.columns, rows.x[:, 0, self.columns], np.inf)
        return float(rows.acceptance.mean())
