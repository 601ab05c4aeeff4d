"""A density to propose from: a mixture of ellipsoids, each with its own radial profile.

In a component, directions are uniform after whitening, and the log radius has an asymmetric
Laplace law. That is exact for a filled ellipsoid, which is what nested sampling mostly meets; it
also fits a thin shell or a normal density, and its tails are power laws, so no point is stranded.
"""

import math
from typing import Any, NamedTuple

import numpy as np

# The laws from a sharp outer edge to a long tail, by the angle whose tangent is outer / inner.
_ANGLES = np.linspace(0.2, 1.1, 32)
_SKEWS = 2 * (np.sin(_ANGLES) ** 3 - np.cos(_ANGLES) ** 3)
_REDUNDANCY = 2.0  # Training points for each independent one.


class Mixture(NamedTuple):
    """Each field has a leading axis of components."""

    weights: np.ndarray
    means: np.ndarray
    roots: np.ndarray  # From whitened offsets to coordinates.
    whiteners: np.ndarray
    log_volumes: np.ndarray  # The log determinants of the roots.
    radii: np.ndarray  # The log radius: its mode, and its mean fall inside and outside that.

    @classmethod
    def normal(cls, size: int) -> "Mixture":
        """Close to the standard normal."""
        identity = np.eye(size)[None]
        return cls(
            np.ones(1),
            np.zeros((1, size)),
            identity,
            identity,
            np.zeros(1),
            radii(size, np.zeros(1)),
        )

    @classmethod
    def empty(cls, size: int) -> "Mixture":
        return cls.normal(size).take(slice(0))

    @classmethod
    def around(cls, mean: np.ndarray, root: np.ndarray) -> "Mixture":
        """Close to the normal whose covariance has this triangular root."""
        scale = np.linalg.norm(root, axis=1)
        return cls.normal(len(mean))._replace(
            means=mean[None],
            roots=root[None],
            whiteners=np.linalg.inv(root / scale[:, None])[None] / scale,
            log_volumes=np.log(root.diagonal()).sum(keepdims=True),
        )

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Independent rows."""
        return self.draw_from(np.searchsorted(np.cumsum(self.weights[:-1]), rng.random(count)), rng)

    def draw_from(self, chosen: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A row from each of these components."""
        count = len(chosen)
        (mode, inner, outer), y = (
            self.radii[chosen].T,
            rng.standard_normal((count, self.means.shape[1])),
        )
        fall = np.where(rng.random(count) * (inner + outer) < inner, -inner, outer)
        radius = np.exp(mode + fall * rng.standard_exponential(count))
        y *= (radius / np.sqrt(np.einsum("ni,ni->n", y, y)))[:, None]
        for component, (mean, root) in enumerate(zip(self.means, self.roots, strict=True)):
            own = np.flatnonzero(chosen == component)
            y[own] = y.take(own, axis=0) @ root.T + mean
        return y

    def take(self, index: Any) -> "Mixture":
        return Mixture(*(field[index] for field in self))

    def joined(self, *others: "Mixture") -> "Mixture":
        return Mixture(*map(np.concatenate, zip(self, *others, strict=True)))

    def with_long_tails(self) -> "Mixture":
        """For a posterior, which has no edge: chains stick wherever its tail is the longer."""
        mode, inner, outer = self.radii.T
        longer = np.maximum(outer, np.minimum(inner, 2.5 * outer))
        return self._replace(radii=np.c_[mode - (longer - outer) / 2, inner, longer])

    def whitened(self, x: np.ndarray) -> np.ndarray:
        """Shaped (component, coordinate, point), from rows."""
        return self.whiteners @ (x.T - self.means[:, :, None])

    def log_terms(self, x: np.ndarray) -> np.ndarray:
        """The log of each component's weighted density, shaped (component, point)."""
        y = self.whitened(x)
        logs = radial_log_density(
            np, np.einsum("kdn,kdn->kn", y, y), self.radii.T[..., None], x.shape[1]
        )
        return logs + (np.log(self.weights) - self.log_volumes)[:, None]

    def reshaped(self, x: np.ndarray, shares: np.ndarray) -> "Mixture":
        """With each ellipsoid fitted to its `shares` (component, point) of the rows.

        The new shape is measured in the frame of the old. What chance alone would give, by the law
        of Marchenko and Pastur, is mostly ignored, so in many dimensions the shape has a memory.
        """
        size, counts = x.shape[1], shares.sum(axis=1, keepdims=True)
        moved = self._replace(means=shares @ x / counts)
        y = moved.whitened(x)
        values, axes = np.linalg.eigh((y * (shares / counts)[:, None]) @ y.swapaxes(1, 2))
        noise = _REDUNDANCY * size / counts
        typical = np.where(noise > 0.5, values.mean(axis=1, keepdims=True), values[:, [size // 2]])
        typical = np.maximum(typical, 1e-8)
        least, most = np.maximum(1 - noise**0.5, 0) ** 2, (1 + noise**0.5) ** 2
        chance = (values > least * typical - 1e-12) & (values < most * typical)
        values = np.where(chance, typical + (values - typical) / (1 + 12 * noise), values)
        stretch = np.sqrt(np.maximum(values, 1e-6 * values[:, -1:] + 1e-12))[:, None]
        return moved._replace(
            roots=self.roots @ (axes * stretch) @ axes.swapaxes(1, 2),
            whiteners=(axes / stretch) @ axes.swapaxes(1, 2) @ self.whiteners,
            log_volumes=self.log_volumes + np.log(stretch).sum(axis=(1, 2)),
        )

    def resized(self, x: np.ndarray, shares: np.ndarray) -> "Mixture":
        """With each radial law fitted to its shares of the rows; the old one counts for a few."""
        y, (mode, inner, outer) = self.whitened(x), self.radii.T
        logs = 0.5 * np.log(np.einsum("kdn,kdn->kn", y, y) + 1e-300).clip(-20, None)
        old = 12.0
        counts = shares.sum(axis=1) + old
        before = mode + outer - inner
        mean = (np.vecdot(shares, logs) + old * before) / counts
        offsets = logs - mean[:, None]
        squares = shares * offsets * offsets
        variance = (squares.sum(axis=1) + old * (inner**2 + outer**2)) / counts
        third = (np.vecdot(squares, offsets) + 2 * old * (outer**3 - inner**3)) / counts
        return self._replace(radii=_laws(mean, np.sqrt(variance), third / variance**1.5))


def radii(size: int, filled: np.ndarray) -> np.ndarray:
    """Radial laws of unit variance, from that of a normal (0) to that of a filled ellipsoid (1)."""
    normal = 0.5 * np.log(size) - 0.64 / size, np.sqrt(0.5 / size + 0.7 / size**2), -1.5 / size**0.5
    ball = 0.5 * np.log(size + 2) - 1 / size, 1.1 / size, -2.0
    return _laws(*(a + filled * (b - a) for a, b in zip(normal, ball, strict=True)))


def _laws(mean: np.ndarray, sd: np.ndarray, skew: np.ndarray) -> np.ndarray:
    angle = np.interp(skew, _SKEWS, _ANGLES)
    inner, outer = sd * np.cos(angle), sd * np.sin(angle)
    return np.stack([mean + inner - outer, inner, outer], axis=1)


def radial_log_density(xp: Any, squares: Any, law: Any, size: int) -> Any:
    """The log density of whitened points at these squared radii, in NumPy or JAX."""
    mode, inner, outer = law
    log_sphere = math.log(2) + size / 2 * math.log(math.pi) - math.lgamma(size / 2)
    logs = 0.5 * xp.log(squares + 1e-30)
    fall = xp.maximum((mode - logs) / inner, (logs - mode) / outer)
    return -fall - size * logs - (xp.log(inner + outer) + log_sphere)


def log_sum(terms: np.ndarray) -> np.ndarray:
    """The log of the sum of the exponentials along the first axis."""
    top = terms.max(axis=0)
    return top + np.log(np.exp(terms - top).sum(axis=0))
