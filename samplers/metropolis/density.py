"""The density at any number of points, and the record of where it was NaN."""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from samplers.markov import check_nan_edge
from samplers.mixtures.kernel import SCALARS, Rows
from samplers.mixtures.walkers import apart
from samplers.runtime import current_device
from samplers.runtime.batching import Tile, lanewise
from samplers.target import Density, Target, check_defined

_MOST_SUSPECTS = 32


class Evaluator:
    """Needs no gradient."""

    def __init__(self, target: Target) -> None:
        self.target, device = apart(target), current_device()
        most = device.lanes if device.accelerator else min(2**19 // self.target.footprint + 2, 32)
        width = device.width(self.target.footprint, most)
        # One program serves single steps and whole blocks.
        capacity = int(np.clip(2**13 // target.size, 128, 2**24 // self.target.work + 128))
        self._program = self.target.program(_terms, width, max(width, capacity), quick=False)
        self.suspects = np.zeros((0, target.size))

    def compile(self) -> None:
        """Start compiling in the background."""
        self._program.compile(self.target.start[None])

    def __call__(self, x: np.ndarray) -> Rows:
        """NaN and +inf count as excluded, and are noted."""
        rows = Rows(np.zeros((len(x), x.shape[1] + SCALARS)))
        rows.x[:], (rows.log_prior[:], rows.log_likelihood[:]) = x, self._terms(x).T
        if (odd := ~(rows.log_likelihood < np.inf) | ~(rows.log_prior < np.inf)).any():
            rows.log_prior[odd] = rows.log_likelihood[odd] = -np.inf
            self.note(x[odd])
        return rows

    def note(self, points: np.ndarray) -> None:
        """Record points at which the density was NaN."""
        self.target.tally["nans"] += len(points)
        self.suspects = np.concatenate([points, self.suspects])[:_MOST_SUSPECTS]

    def require_defined(self, x: np.ndarray) -> None:
        """Raise `NaNError` if the density is NaN at any of these rows."""
        for point in zip(x, *self._with_no_gradient(x), strict=True):
            check_defined(*point)

    def check_suspects(self, rows: Rows) -> None:
        """Raise `NaNError` if the NaN that was met borders the bulk, where these rows lie."""
        suspects, self.suspects = self.suspects, self.suspects[:0]
        draws = np.resize(rows.x, suspects.shape)
        check_nan_edge(self._with_no_gradient, draws, suspects, rows.log_density)

    def _terms(self, x: np.ndarray) -> np.ndarray:
        self.target.tally["evaluations"] += len(x)
        return self._program(x, evaluations=3)

    def _with_no_gradient(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._terms(x).sum(axis=1), np.zeros_like(x)


def _terms(density: Density) -> Tile:
    def lane(x: jax.Array) -> jax.Array:
        prior, likelihood = density(x)
        return jnp.stack([prior, jnp.where(prior == -jnp.inf, prior, likelihood)])

    return lanewise(lane)


def on_one_turn(target: Target, centre: np.ndarray) -> Target:
    """A periodic density has no total, so exclude all but the turn around a centre."""
    if not target.period.any():
        return target
    half = np.where(target.period, target.period / 2, np.inf)
    return replace(target.with_term(_within, (centre, half)), period=np.zeros(target.size))


def _within(x: jax.Array, _: Any, window: tuple[jax.Array, jax.Array]) -> jax.Array:
    return jnp.where((jnp.abs(x - window[0]) <= window[1]).all(), 0.0, -jnp.inf)
