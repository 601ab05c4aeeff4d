"""Peaks of the posterior, found with the gradient, and the ellipsoids that they imply.

Live points lose a mode whenever its share of the volume falls below about one in their number. A
known peak is proposed at every level instead, so it fills up when its time comes.
"""

from typing import NamedTuple

import numpy as np

from samplers.minimise.descent import Status
from samplers.minimise.hessian import measure
from samplers.minimise.search import descend_from_afar
from samplers.mixtures.mixture import Mixture, radii
from samplers.mixtures.proposals import capacity
from samplers.target import Target

_POWERS = np.geomspace(1e-30, 1e5, 400)


class Peaks(NamedTuple):
    """Each field has a leading axis. Coordinates are standard normal under the prior."""

    x: np.ndarray
    heights: np.ndarray  # The log posterior density, unnormalised.
    axes: np.ndarray  # The eigenvectors of the likelihood's Hessian,
    stiffness: np.ndarray  # and its eigenvalues.
    levels: np.ndarray  # The likelihood contour whose inside is most like each of `_POWERS`.

    @classmethod
    def none(cls, size: int) -> "Peaks":
        shapes = (size,), (), (size, size), (size,), _POWERS.shape
        return cls(*(np.zeros((0, *shape)) for shape in shapes))

    @property
    def log_masses(self) -> np.ndarray:
        """By Laplace's approximation."""
        return self.heights + 0.5 * np.log(2 * np.pi / (1 + self.stiffness)).sum(axis=1)

    def extended(self, target: Target, starts: np.ndarray) -> "Peaks":
        """With the peaks that these starts climb to. The heaviest are kept."""
        ends = descend_from_afar(target, starts, 1e-7)
        order = np.argsort(ends.value)
        order = order[ends.status[order] == Status.CONVERGED]
        x, heights, most = ends.x[order], -ends.value[order], capacity(target.size)
        unseen, found, errors = np.ones(len(x), bool), [self], np.full(target.size, 0.01)

        def forget(place: np.ndarray, height: float) -> None:
            unseen[(np.abs(heights - height) < 0.01) & (np.abs(x - place).max(axis=1) < 0.03)] = (
                False
            )

        for known in zip(self.x, self.heights, strict=True):
            forget(*known)
        while unseen.any() and len(found) <= most:
            first = int(np.argmax(unseen))
            forget(x[first], heights[first])
            # A low peak can be heavier only by being broader, and none is broader than the prior.
            best = max(part.log_masses.max(initial=-np.inf) for part in found)
            if heights[first] + 0.5 * target.size * np.log(2 * np.pi) < best - 12:
                break
            curvature = measure(target, x[first], np.ones(target.size, bool), errors)
            if not curvature.degenerate.any():
                errors = np.sqrt(curvature.covariance.diagonal())
                found.append(_peak(x[first], heights[first], curvature.covariance))
        peaks = Peaks(*map(np.concatenate, zip(*found, strict=True)))
        order = np.argsort(-peaks.log_masses)[:most]
        order = order[peaks.log_masses[order] > peaks.log_masses.max(initial=-np.inf) - 12]
        return Peaks(*(field[order] for field in peaks))

    def above(self, level: float, log_volume: float, least: float) -> Mixture:
        """The ellipsoids inside a contour that hold over a share `least` of its volume."""
        alive = self.levels[:, -1] > level
        logs = [np.interp(level, row, np.log(_POWERS)) for row in self.levels[alive]]
        mixture = Peaks(*(field[alive] for field in self))._tempered(np.exp(logs), filled=True)
        variances = np.square(mixture.roots).sum(axis=(1, 2)) + np.square(mixture.means).sum(axis=1)
        shares = np.exp(
            np.minimum(mixture.log_volumes + (self.x.shape[1] - variances) / 2 - log_volume, 0)
        )
        return mixture._replace(weights=shares).take(shares > least)

    def posterior(self) -> Mixture:
        """Laplace's approximation of the whole."""
        masses = np.exp(self.log_masses - self.log_masses.max(initial=-np.inf))
        return self._tempered(np.ones(len(masses)), filled=False)._replace(
            weights=masses / masses.sum()
        )

    def _tempered(self, powers: np.ndarray, filled: bool) -> Mixture:
        """The prior times a power of each peak's normal likelihood."""
        precision = 1 + powers[:, None] * self.stiffness
        along = np.einsum("kij,ki->kj", self.axes, self.x) * powers[:, None] * (1 + self.stiffness)
        stretch, turned = precision[:, None] ** -0.5, self.axes.swapaxes(1, 2)
        return Mixture(
            np.ones(len(powers)),
            np.einsum("kij,kj->ki", self.axes, along / precision),
            (self.axes * stretch) @ turned,
            (self.axes / stretch) @ turned,
            np.log(stretch).sum(axis=(1, 2)),
            radii(self.x.shape[1], filled * (1 - 1 / precision).mean(axis=1) ** 2),
        )


def _peak(x: np.ndarray, height: float, covariance: np.ndarray) -> Peaks:
    variances, axes = np.linalg.eigh(covariance)
    stiffness = np.maximum(1 / np.maximum(variances, 1e-15 * variances.max()) - 1, 1e-6)
    along, precision = x @ axes, 1 + _POWERS[:, None] * stiffness
    offset = along * (_POWERS[:, None] - 1) / precision
    change = along * offset - 0.5 * stiffness * (offset**2 + 1 / precision)
    log_likelihood = height + 0.5 * (x @ x + len(x) * np.log(2 * np.pi))
    levels = log_likelihood + change.sum(axis=1) - 1 / _POWERS
    return Peaks(*(np.array([field]) for field in (x, height, axes, stiffness, levels)))
