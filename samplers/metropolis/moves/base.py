"""The interface of a move, and the tuning that several share."""

import copy
import math
import numbers
from typing import Any, NamedTuple, Self

import numpy as np

from samplers.metropolis.chains import Chains, Space


class Move:
    """A way to propose new values for all chains at once. A subclass writes `propose`.

    Parameters
    ----------
    on : name or list of names, optional
        The block of parameters to move. By default, all.
    weight : float
        How often this move is chosen, relative to the others.
    """

    on: Any = None
    weight: float = 1.0
    natural = True  # Whether it works in the user's values, or else in unbounded coordinates.
    columns: np.ndarray  # Of the block, among the coordinates
    positions: np.ndarray  # and among the values.

    def __init__(self, on: Any = None, *, weight: float = 1.0) -> None:
        self.on, self.weight = on, positive("weight", weight)

    def __repr__(self) -> str:
        return f"{type(self).__name__}(on={self.on!r}, weight={self.weight:g})"

    def propose(self, rng: np.random.Generator, x: np.ndarray, tuning: Any) -> tuple[Any, Any]:
        """New rows for the rows `x`, which are one for each chain; and, for each, the log of
        q(x | new) / q(new | x), which is 0 for a symmetric proposal q.
        """
        raise NotImplementedError(f"{type(self).__name__} needs a method propose(rng, x, tuning).")

    def tune(self, rng: np.random.Generator, x: np.ndarray, tuning: Any, acceptance: float) -> Any:
        """The next `tuning`, from warm-up draws. At first it is None, and `acceptance` NaN."""
        return None

    def step(self, rng: np.random.Generator, chains: Chains, tuning: Any) -> float:
        """Move the chains once, and return the share that was accepted."""
        if not self.natural:
            proposal = self.propose(rng, chains.rows.x[:, self.columns], tuning)
            return chains.offer(self.columns, *proposal)
        values = chains.space.values(chains.rows.x)
        old = values[:, self.positions]
        values[:, self.positions], log_ratio = self._checked(
            self.propose(rng, old, tuning), old.shape
        )
        return chains.offer_values(values, log_ratio)

    def bound(self, space: Space) -> Self:
        """A copy that knows its block."""
        move = copy.copy(self)
        move.columns, move.positions = space.block(move.on)
        if not move.columns.size:
            raise ValueError(f"{type(self).__name__} has no parameter to move. Name some in `on`.")
        return move

    def block_of(self, x: np.ndarray, space: Space) -> np.ndarray:
        """Rows of coordinates as `propose` gets them."""
        return space.values(x)[:, self.positions] if self.natural else x[:, self.columns]

    def _checked(self, proposal: Any, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
        if isinstance(proposal, tuple) and len(proposal) == 2:
            new, log_ratio = (np.asarray(part, float) for part in proposal)
            if new.shape == shape and log_ratio.shape in ((), shape[:1]):
                return new, log_ratio
        raise ValueError(
            f"{type(self).__name__}.propose must return (new, log_ratio): an array of shape "
            f"{shape} like x, and one number or an array of shape {shape[:1]}."
        )


class Step(NamedTuple):
    """The sds of a block, a root of its correlations, and a factor on both."""

    sds: np.ndarray
    root: np.ndarray | None
    size: float

    @classmethod
    def learnt(
        cls, x: np.ndarray, old: "Step | None", acceptance: float, goal: float, dense: bool = True
    ) -> "Step":
        """In the shape of the rows, and of a size that brings the acceptance to the goal."""
        count, size = x.shape
        sds = x.std(axis=0)
        sds = np.where(sds > 0, sds, np.abs(x[0]) * 1e-3 + 1e-9 if old is None else old.sds)
        root = None
        if dense:
            scaled = (x - x.mean(axis=0)) / sds
            root = np.linalg.cholesky(scaled.T @ scaled / count + 1e-12 * size * np.eye(size))
        gain = np.clip(np.nan_to_num(acceptance / goal, nan=1), 0.1, 2.5)
        return cls(sds, root, 1.0 if old is None else min(old.size * gain, 100))

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        noise = rng.standard_normal((count, len(self.sds)))
        return (noise if self.root is None else noise @ self.root.T) * (self.size * self.sds)


def positive(name: str, value: Any) -> float:
    if not isinstance(value, numbers.Real) or not 0 < float(value) < math.inf:
        raise ValueError(f"{name} must be a positive number, not {value!r}.")
    return float(value)
