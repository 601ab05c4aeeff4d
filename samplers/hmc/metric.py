"""The metric: a linear map from coordinates in which the target is near a standard normal.

It minimises the Fisher divergence between the two, so it is fitted to gradients as well as draws,
as in nutpie. For a Gaussian that is exact from any few points, in equilibrium or not, and in any
units. BlackJAX's estimators shrink towards an absolute scale, which freezes small parameters.
"""

from typing import Any, NamedTuple

import jax
import numpy as np

MOST_DENSE = 128  # Coordinates; above this, the metric is diagonal or low-rank.


class Limits(NamedTuple):
    """The highest rank on offer, and the factor by which using it slows a leap."""

    rank: int
    price: float

    @classmethod
    def of(cls, size: int, work: int) -> "Limits":
        """For a target of this size, whose gradient reads `work` numbers."""
        if size <= MOST_DENSE:
            return cls(size, 1.0)
        rank = 2 ** int(np.log2(np.clip(work / size, 16, 64)))
        return cls(rank, 1.1 + rank * size / work)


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

    def precondition(self, gradients: np.ndarray) -> np.ndarray:
        """Rows of gradients times the inverse mass matrix."""
        return self._stretched(gradients * self.scale, 2) * self.scale

    def _stretched(self, rows: np.ndarray, power: int) -> np.ndarray:
        if not self.stretch.size:
            return rows
        return rows + (rows @ self.basis * (self.stretch**power - 1)) @ self.basis.T

    def frame(self, rank: int) -> "DenseFrame | LowRankFrame":
        """The form that kernels take. Its shapes are fixed, so a new metric compiles nothing."""
        size = self.scale.size
        if size <= MOST_DENSE:
            return DenseFrame(self._stretched(np.eye(size), 1) * self.scale)
        basis, excess = np.zeros((rank, size)), np.zeros(rank)
        basis[: self.stretch.size], excess[: self.stretch.size] = self.basis.T, self.stretch - 1
        return jax.device_put(LowRankFrame(self.scale, basis, excess))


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
    """A metric with no matrix of size squared."""

    scale: Any
    basis: Any
    excess: Any

    def colour(self, rows: jax.Array) -> jax.Array:
        """Standardised displacements, in the target's coordinates."""
        return self._stretched(rows) * self.scale

    def whiten_gradient(self, rows: jax.Array) -> jax.Array:
        return self._stretched(rows * self.scale)

    def _stretched(self, rows: jax.Array) -> jax.Array:
        return jax.lax.cond(
            self.excess[0] != 0,
            lambda: rows + (rows @ self.basis.T * self.excess) @ self.basis,
            lambda: rows,
        )


Frame = DenseFrame | LowRankFrame


def fit_metric(steps: np.ndarray, changes: np.ndarray, limits: Limits, floor: float) -> Metric:
    """Fit to rows of displacements, and the changes of the gradient that go with them.

    The metric's variance in any direction stays below that of `steps` divided by `floor`, which
    is all that limits it where the density is flat.
    """
    count, size = steps.shape
    spread = np.einsum("ij,ij->j", steps, steps) / count
    stiffness = np.einsum("ij,ij->j", changes, changes) / count
    scale = np.sqrt(spread / np.maximum(np.sqrt(spread * stiffness), floor))
    rank, price = min(limits.rank, size, count // 2), limits.price
    if size == 1 or rank < 1:
        return Metric.diagonal(scale)
    x, g = steps / scale, changes * scale
    if np.square(x + g).mean() < 1e-3:
        return Metric.diagonal(scale)

    subspace = None
    if rank < size:
        # Stiff directions distort the scales of all others, so find those again without them.
        if size > MOST_DENSE and _low_rank_gain(x + g, rank) < price:
            return Metric.diagonal(scale)
        subspace = _misfit_directions(x + g, rank)
        rest_x, rest_g = (((a - a @ subspace @ subspace.T) ** 2).sum(axis=0) for a in (x, g))
        ridge = 0.01 * np.minimum(rest_x, rest_g).mean() + 1e-12
        factor = ((rest_x + ridge) / (rest_g + ridge)) ** 0.25
        scale, x, g = scale * factor, x / factor, g * factor
        subspace = _misfit_directions(x + g, rank)
        x, g = x @ subspace, g @ subspace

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


def _low_rank_gain(residuals: np.ndarray, rank: int) -> float:
    """How much longer a step could be with these directions mended, judged on other chains.

    The energy error goes as the step's fourth power times the sum of the squared eigenvalues of
    the residuals' covariance, which products of independent rows estimate without bias.
    """
    training, *tests = np.split(residuals, [len(residuals) // 2, 3 * len(residuals) // 4])
    subspace = _misfit_directions(training, min(rank, len(training) // 2))
    first, second = tests
    products = first @ second.T
    left = products - (first @ subspace) @ (second @ subspace).T
    return float((np.mean(products**2) + 1) / (np.mean(left**2) + 1)) ** 0.25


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
