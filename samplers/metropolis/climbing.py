"""Climbs to the nearest peak, and the shape of a peak: by the gradient, or by values alone."""

from collections.abc import Callable

import numpy as np

from samplers.minimise.descent import Status
from samplers.minimise.hessian import measure
from samplers.minimise.search import descend_blindly, descend_from_afar
from samplers.mixtures.kernel import Rows
from samplers.target import Target

_SWEEPS = 30
_LADDER = 4.0 ** np.arange(-22, 10)  # Distances from a peak, in units of the scale.


class Climber:
    """It takes the gradient only if that is there, and the likelihood has no steps."""

    def __init__(
        self, target: Target, evaluate: Callable[[np.ndarray], Rows], differentiable: bool,
        some: Rows, rng: np.random.Generator,
    ) -> None:  # fmt: skip
        self.target, self.evaluate, self.rng = target, evaluate, rng
        self._axes = np.diag(target.scale)[~target.discrete]
        self.smooth = differentiable and not self._has_steps(some)

    def climb(self, starts: Rows) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The ends, their log densities, and whether each is surely a peak."""
        target = self.target
        if not self.smooth:
            ends = self._wander(starts, np.arange(target.size), _SWEEPS)
            return ends.x, ends.log_density, np.zeros(len(ends.array), bool)
        found = descend_from_afar(target, starts.x, 1e-6)
        for _ in range(2 * target.discrete.any()):
            moved = self._wander(self.evaluate(found.x), np.flatnonzero(target.discrete), 2)
            found = descend_blindly(target, moved.x, 1e-6)
        return found.x, -found.value, found.status == Status.CONVERGED

    def shape(
        self, x: np.ndarray, height: float, guess: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The centre and covariance of a peak, with zeros for discrete coordinates."""
        target, free = self.target, ~self.target.discrete
        if self.smooth:
            curvature = measure(target, x, free, guess)
            vague = free & (curvature.degenerate | (curvature.covariance.diagonal() == 0))
            return x, curvature.covariance + np.diag(vague * target.scale**2)
        # How far each way the density has fallen as a normal's has at two sds.
        ways, reach = np.r_[self._axes, -self._axes], np.ones(2 * len(self._axes))
        for rungs in (_LADDER, 4.0 ** -np.linspace(0.9, 0, 6)) if len(ways) else ():
            points = x + np.outer(rungs, reach)[..., None] * ways
            fallen = self.evaluate(points.reshape(-1, x.size)).log_density < height - 2
            fallen = np.vstack([fallen.reshape(len(rungs), -1)[:-1], np.ones(len(ways), bool)])
            reach *= rungs[fallen.argmax(axis=0)]
        above, below = reach.reshape(2, -1) @ self._axes
        return x + (above - below) / 2, np.diag(((above + below) / 4.4) ** 2)

    def _has_steps(self, some: Rows) -> bool:
        """Whether the likelihood changes along a coordinate, but not over a tiny distance."""
        points = some.x[:, None] + np.array([0, 1e-7, 0.05])[:, None, None, None] * self._axes
        here, near, far = self.evaluate(
            points.reshape(-1, self.target.size)
        ).log_likelihood.reshape(3, -1)
        return bool(
            (
                (near == here) & (np.abs(far - here) > 1e-8 * (1 + np.abs(here))) & (far > -np.inf)
            ).any()
        )

    def _wander(self, starts: Rows, columns: np.ndarray, sweeps: int) -> Rows:
        """Along each coordinate in turn, by a step that doubles, or else halves and turns."""
        target, rng, rows = self.target, self.rng, Rows(starts.array.copy())
        count = len(rows.array)
        steps = 0.1 * target.scale * rng.choice([-1.0, 1.0], rows.x.shape)
        for column in np.tile(columns, sweeps):
            x, step = rows.x.copy(), steps[:, column]
            if target.discrete[column]:  # Half keep their values, which may own a mode.
                assert target.levels is not None
                jumps = rng.integers(target.levels[column], size=count)
                near = x[:, column] + rng.choice([-1, 1], count)
                x[::2, column] = np.where(rng.random(count) < 0.5, jumps, near)[::2]
            else:
                x[:, column] += step * np.exp(0.3 * rng.standard_normal(count))
            trial = self.evaluate(x)
            better = trial.log_density > rows.log_density
            rows.array[better] = trial.array[better]
            # A longer step could leave the basin.
            most = 0.25 * np.maximum(
                target.scale[column], np.abs(x[:, column] - starts.x[:, column])
            )
            steps[:, column] = np.clip(step * np.where(better, 2, -0.5), -most, most)
        return rows
