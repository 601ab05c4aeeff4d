"""The minima of many targets, as arrays."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from samplers.minimise.hessian import Curvature
from samplers.minimise.local import Minimum


@dataclass(frozen=True)
class Minima:
    """The fields of a `Minimum` and its `Curvature`, with a leading axis."""

    x: np.ndarray
    value: np.ndarray
    converged: np.ndarray
    held: np.ndarray
    covariance: np.ndarray
    degenerate: np.ndarray
    absent: np.ndarray
    rough: np.ndarray
    runner_up: np.ndarray  # The value of the next best minimum that was met.
    gap: np.ndarray  # From the best to the next that is not its mirror image.
    errors: np.ndarray  # Rough ones, which all members share.
    failures: dict[int, ValueError | None]  # Why a member has no minimum; None for NaN in it.

    @classmethod
    def empty(cls, count: int, errors: np.ndarray) -> "Minima":
        shape = (count, errors.size)
        held, degenerate, absent = np.zeros((3, *shape), bool)
        converged, rough = np.zeros((2, count), bool)
        x, covariance = np.full(shape, np.nan), np.zeros((*shape, errors.size))
        value, rivals = np.full(count, np.nan), np.full((2, count), np.inf)
        flags = degenerate, absent, rough
        return cls(x, value, converged, held, covariance, *flags, rivals[0], rivals[1], errors, {})

    def inverses(self, members: Any) -> np.ndarray:
        """The covariances, with a guess for each coordinate that they leave out."""
        covariance = self.covariance[members]
        missing = np.diagonal(covariance, 0, -2, -1) == 0
        return (
            covariance + np.diag(self.errors**2) * (missing | self.degenerate[members])[..., None]
        )

    def __getitem__(self, i: int) -> Minimum:
        curvature = Curvature(
            self.covariance[i], self.degenerate[i], self.absent[i], None, bool(self.rough[i])
        )
        return Minimum(
            self.x[i],
            float(self.value[i]),
            bool(self.converged[i]),
            self.held[i],
            curvature,
            self.inverses(i),
        )

    def __setitem__(self, i: int, minimum: Minimum) -> None:
        for name in ("x", "value", "converged", "held"):
            getattr(self, name)[i] = getattr(minimum, name)
        for name in ("covariance", "degenerate", "absent", "rough"):
            getattr(self, name)[i] = getattr(minimum.curvature, name)
