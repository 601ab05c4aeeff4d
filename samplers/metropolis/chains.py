"""What a move sees: the chains, and the way between their coordinates and the user's values."""

from collections.abc import Callable
from typing import Any

import numpy as np

from samplers.mixtures.kernel import Rows
from samplers.target import Target

Lanes = slice | np.ndarray
ALL = slice(None)


def in_cells(indexes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Coordinates drawn evenly from the cells of discrete values."""
    return indexes + rng.uniform(-0.4999999, 0.4999999, indexes.shape)


class Space:
    """Here values are the coordinates, and a block is a list of their indexes.

    `period` and `discrete` describe the values.
    """

    def __init__(self, target: Target) -> None:
        self.target, self.period, self.discrete = target, target.period, target.discrete

    def block(self, on: Any) -> tuple[np.ndarray, np.ndarray]:
        """The indexes of a block among the coordinates, and among the values."""
        columns = np.atleast_1d(np.arange(self.target.size)[ALL if on is None else np.asarray(on)])
        return columns, columns

    def values(self, x: np.ndarray) -> np.ndarray:
        return np.where(self.discrete, x.round(), x)

    def place(self, x: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, Any]:
        """The coordinates of values proposed from `x`, and what that adds to the log ratio."""
        return values, 0.0

    def require_gradient(self, columns: np.ndarray) -> None:
        if self.target.discrete[columns].any():
            raise ValueError("A Hamiltonian move needs continuous parameters. Name them in `on`.")


class Chains:
    """The present point of each chain, on the prior times the likelihood to a `power`."""

    def __init__(
        self, rows: Rows, target: Target, evaluate: Callable[[np.ndarray], Rows], space: Space,
        onto_turn: Callable[[np.ndarray], np.ndarray], power: float, rng: np.random.Generator,
    ) -> None:  # fmt: skip
        self.rows, self.target, self.space = Rows(rows.array.astype(float)), target, space
        self._evaluate, self._onto_turn, self._power, self._rng = evaluate, onto_turn, power, rng

    def height(self, rows: Rows) -> np.ndarray:
        return rows.log_prior + self._power * rows.log_likelihood

    def moved(self, columns: Lanes, block: np.ndarray, lanes: Lanes = ALL) -> Rows:
        """These chains, evaluated with a block of their coordinates replaced."""
        x = self.rows.x[lanes].copy()
        x[:, columns] = block
        return self._evaluate(x)

    def offer(self, columns: Lanes, block: np.ndarray, log_ratio: Any, lanes: Lanes = ALL) -> float:
        """Metropolis and Hastings's test. Returns the share that is accepted."""
        old = self.rows.take(lanes)
        possible = np.isfinite(block).all(axis=1) & (log_ratio > -np.inf)
        new = self.moved(columns, np.where(possible[:, None], block, old.x[:, columns]), lanes)
        gain = self.height(new) - self.height(old) + log_ratio
        accepted = possible & (gain > -self._rng.standard_exponential(len(gain)))
        self.rows.array[lanes] = np.where(accepted[:, None], new.array, old.array)
        return float(accepted.mean())

    def offer_values(self, values: np.ndarray, log_ratio: Any) -> float:
        """The same, for a proposal that was made in the user's values."""
        x, correction = self.space.place(self.rows.x, values)
        if self.target.discrete.any():
            x = np.where(self.target.discrete, in_cells(x.round(), self._rng), x)
        return self.offer(ALL, self._onto_turn(x), log_ratio + correction)
