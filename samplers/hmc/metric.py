"""The metric: a linear map from coordinates in which the target is near a standard normal.

It minimises the Fisher divergence between the two, so it is fitted to gradients as well as draws,
as in nutpie. For a Gaussian that is exact from any few points, in equilibrium or not, and in any
units. BlackJAX's estimators shrink towards an absolute scale, which freezes small parameters.
"""

import functools
from typing import Any, NamedTuple

import jax
import numpy as np

MOST_DENSE = 40  # Coordinates; above this, a metric has only the directions that pay their way.


class Ranks(NamedTuple):
    """The ranks that a metric may have, and the factor by which each slows a leap."""

    tiers: tuple[int, ...]
    prices: tuple[float, ...]

    @classmethod
    def of(cls, size: int, work: int) -> "Ranks":
        """For a target of this size, whose gradient reads `work` numbers."""
        if size <= MOST_DENSE:
            return cls((size,), (1.0,))
        tiers: tuple[int, ...] = (16, 64) if size <= 2**16 else (8,)
        if size <= 512:
            tiers = (*(tier for tier in tiers if 2 * tier < size), size)
        return cls(tiers, tuple(1.1 + 0.7 * rank * size / (work + 30 * size) for rank in tiers))


class Metric(NamedTuple):
    """The map ``diag(scale) @ (1 + basis @ diag(stretch - 1) @ basis.T)``."""

    scale: np.ndarray
    basis: np.ndarray  # Orthonormal columns.
    stretch: np.ndarray

    @classmethod
    def diagonal(cls, scale: np.ndarray) -> "Metric":
        return cls(scale, np.zeros((scale.size, 0)), np.zeros(0))

    @property
    def kind(self) -> str:
        rank = self.stretch.size
        return "diagonal" if rank == 0 else "dense" if rank == self.scale.size else "low-rank"

    @property
    def variances(self) -> np.ndarray:
        """The variance of each coordinate if the metric were exact."""
        return self.scale**2 * (1 + self.basis**2 @ (self.stretch**2 - 1)).clip(1e-14)

    def whiten(self, steps: np.ndarray) -> np.ndarray:
        """Rows of displacements, in the standardised coordinates."""
        return self._stretched(steps / self.scale, -1)

    def whiten_gradient(self, gradients: np.ndarray) -> np.ndarray:
        """Rows of gradients, in the standardised coordinates."""
        return self._stretched(gradients * self.scale, 1)

    def thinnest(self, x: np.ndarray) -> np.ndarray:
        """The positions along up to three directions so thin that no coordinate shows them."""
        thin = np.argsort(self.stretch)[:3]
        thin = thin[self.stretch[thin] < 0.2 * self.stretch.max(initial=1)]
        return x @ (self.basis[:, thin] / self.scale[:, None])

    def precondition(self, gradients: np.ndarray) -> np.ndarray:
        """Rows of gradients times the inverse mass matrix."""
        return self._stretched(gradients * self.scale, 2) * self.scale

    def _stretched(self, rows: np.ndarray, power: int) -> np.ndarray:
        if not self.stretch.size:
            return rows
        return rows + (rows @ self.basis * (self.stretch**power - 1)) @ self.basis.T

    def frame(self, ranks: Ranks) -> "DenseFrame | LowRankFrame":
        """The form that kernels take. Its shapes are fixed, so a new metric compiles nothing."""
        size, rank = self.basis.shape
        if size <= MOST_DENSE:
            return DenseFrame(self._stretched(np.eye(size), 1) * self.scale)
        bases, excesses = [], []
        for first, end in zip((0, *ranks.tiers), ranks.tiers, strict=False):
            basis, excess = _unused_tier(end - first, size)
            if first < rank:
                used = slice(first, min(end, rank))
                spare = (0, end - used.stop)
                basis = np.pad(self.basis.T[used], (spare, (0, 0)))
                excess = np.pad(self.stretch[used] - 1, spare)
            bases.append(basis)
            excesses.append(excess)
        return LowRankFrame(self.scale, bases, excesses)


@functools.lru_cache(maxsize=6)
def _unused_tier(rank: int, size: int) -> tuple[Any, Any]:
    """Zeros that stay on the device, since sending them would cost more than a short block."""
    return jax.device_put((np.zeros((rank, size)), np.zeros(rank)))


class DenseFrame(NamedTuple):
    """A metric as one matrix."""

    root: Any

    def colour(self, rows: jax.Array) -> jax.Array:
        """Standardised displacements, in the target's coordinates."""
        return _times(rows, self.root)

    def whiten_gradient(self, rows: jax.Array) -> jax.Array:
        return _times(rows, self.root.T)


def _times(rows: jax.Array, matrix: jax.Array) -> jax.Array:
    """A matrix product. A small one calls no library, so XLA can make the loop one kernel."""
    return (rows[..., None] * matrix).sum(axis=-2) if len(matrix) <= 16 else rows @ matrix


class LowRankFrame(NamedTuple):
    """A metric whose directions come in tiers, of which only those in use cost anything."""

    scale: Any
    bases: list[Any]
    excesses: list[Any]

    def colour(self, rows: jax.Array) -> jax.Array:
        """Standardised displacements, in the target's coordinates."""
        return self._stretched(rows) * self.scale

    def whiten_gradient(self, rows: jax.Array) -> jax.Array:
        return self._stretched(rows * self.scale)

    def _stretched(self, rows: jax.Array) -> jax.Array:
        def add_tier(rows: jax.Array, basis: jax.Array, excess: jax.Array) -> jax.Array:
            return rows + (rows @ basis.T * excess) @ basis

        def add_tiers(rows: jax.Array) -> jax.Array:
            rows = add_tier(rows, self.bases[0], self.excesses[0])
            for basis, excess in zip(self.bases[1:], self.excesses[1:], strict=True):
                rows = jax.lax.cond(excess[0] != 0, add_tier, lambda r, *_: r, rows, basis, excess)
            return rows

        return jax.lax.cond(self.excesses[0][0] != 0, add_tiers, lambda rows: rows, rows)


Frame = DenseFrame | LowRankFrame


def fit_metric(steps: np.ndarray, changes: np.ndarray, ranks: Ranks, floor: float) -> Metric:
    """Fit to rows of displacements, and the changes of the gradient that go with them.

    The metric's variance in any direction stays below that of `steps` divided by `floor`, which
    is all that limits it where the density is flat.
    """
    count, size = steps.shape
    spread = np.einsum("ij,ij->j", steps, steps) / count
    stiffness = np.einsum("ij,ij->j", changes, changes) / count
    scale = np.sqrt(spread / np.maximum(np.sqrt(spread * stiffness), floor))
    x, g = steps / scale, changes * scale
    if size == 1 or count < 8 or np.square(x + g).mean() < 1e-3:
        return Metric.diagonal(scale)
    rank = min(size, count // 2) if size <= MOST_DENSE else _best_rank(x, g, ranks)
    if not rank:
        return Metric.diagonal(scale)

    subspace = None
    if rank < size:
        factor, subspace = _misfit_subspace(x, g, rank)
        scale, x, g = scale * factor, (x / factor) @ subspace, (g * factor) @ subspace

    # The geometric mean of the draws' covariance and the inverse of the gradients'.
    root_x, root_g = _root(x), _root(g)
    _, variances, right = np.linalg.svd(root_g.T @ root_x)
    limited = np.maximum(variances, floor * (1 - np.sqrt(rank / count)) ** 2)
    basis, stretch, _ = np.linalg.svd(root_x @ right.T / np.sqrt(limited))
    if subspace is not None:
        basis = subspace @ basis
    metric = Metric(scale, basis, stretch)

    # Keep the directions that stand out from the noise, which a Gaussian does not have.
    residual = metric.whiten(steps) + metric.whiten_gradient(changes)
    noise = min(np.sqrt(np.square(residual).sum() / variances.mean()) / count, 0.4)
    kept = np.abs(np.log(stretch)) > 0.5 * noise
    return Metric(scale, basis[:, kept], stretch[kept])


def _best_rank(x: np.ndarray, g: np.ndarray, ranks: Ranks) -> int:
    """The rank that saves most, fitted to half of the chains and judged on the others.

    The leaps that a trajectory needs go as the fourth root of the sum of the squared eigenvalues
    of the residuals' covariance, which products of independent rows estimate without bias.
    """
    half = len(x) // 2

    def leaps(residuals: np.ndarray) -> float:
        products = residuals[: half // 2][:128] @ residuals[half // 2 :][:128].T
        return float(np.square(products).mean() + 1) ** 0.25

    costs = {0: leaps(x[half:] + g[half:])}
    for tier, price in zip(*ranks, strict=True):
        # No metric gets far below two leaps, unless the target is Gaussian.
        if 1.5 * price < min(costs.values()) and max(costs) < half:
            factor, subspace = _misfit_subspace(x[:half], g[:half], min(tier, half - 2))
            left = x[half:] / factor + g[half:] * factor
            costs[min(tier, half)] = price * leaps(left - left @ subspace @ subspace.T)
    return min(costs, key=lambda rank: costs[rank])


def _misfit_subspace(x: np.ndarray, g: np.ndarray, rank: int) -> tuple[np.ndarray, np.ndarray]:
    """A correction to the scales, which stiff directions distort; and those directions."""
    subspace = _misfit_directions(x + g, rank)
    rest_x, rest_g = (np.square(a - a @ subspace @ subspace.T).sum(axis=0) for a in (x, g))
    ridge = 0.01 * np.minimum(rest_x, rest_g).mean() + 1e-9
    factor = ((rest_x + ridge) / (rest_g + ridge)) ** 0.25
    return factor, _misfit_directions(x / factor + g * factor, rank)


def _misfit_directions(residuals: np.ndarray, rank: int) -> np.ndarray:
    """Orthonormal columns that span most of the residuals; a standard normal has none."""
    if residuals.shape[1] <= len(residuals):
        return np.linalg.eigh(residuals.T @ residuals)[1][:, -rank:]
    values, vectors = np.linalg.eigh(residuals @ residuals.T)
    top = np.flatnonzero(values > 1e-9 * values[-1])[-rank:]
    return residuals.T @ (vectors[:, top] / np.sqrt(values[top]))


def _root(rows: np.ndarray) -> np.ndarray:
    covariance = rows.T @ rows / len(rows)
    covariance.flat[:: len(covariance) + 1] += 1e-14 * np.trace(covariance) + 1e-30
    return np.linalg.cholesky(covariance)
