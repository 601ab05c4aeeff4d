"""Errors, bounds and verdicts of minima, in the user's parameters. All work on a leading axis."""

from functools import cached_property
from typing import Any

import numpy as np

from jaxstat.model.names import listing
from jaxstat.model.views import View


class ValueMap:
    """How the values follow the coordinates at some minima, whose `held` ones are on a bound."""

    def __init__(self, view: View, x: np.ndarray, held: np.ndarray, errors: np.ndarray) -> None:
        self._view, self._x, self._held, self._errors = view, x, held, errors
        self._coordinates = view.model._coordinates
        self._order = np.argsort(self._coordinates.element)

    @cached_property
    def jacobian(self) -> np.ndarray:
        """By differences: the values are near linear in each coordinate."""
        target, (count, size) = self._view.target, self._x.shape
        steps = 1e-6 * np.diag(np.fmin(self._errors, target.scale))
        above, below = (
            np.clip(self._x[:, None] + s * steps, target.low, target.high) for s in (1, -1)
        )
        changes = self._view.values(above.reshape(-1, size)) - self._view.values(
            below.reshape(-1, size)
        )
        spans = np.diagonal(above - below, 0, 1, 2)[..., None]
        return (changes.reshape(count, size, -1) / spans).swapaxes(1, 2)

    @cached_property
    def on_bound(self) -> np.ndarray:
        """Values that only held coordinates can move, or whose own coordinate is held."""
        flags = self.touched(self._held) & ~self.touched(~self._held)
        owners = self._coordinates.owner
        flags[:, owners[owners >= 0]] |= self._held[:, owners >= 0]
        return flags

    def touched(self, coordinates: np.ndarray) -> np.ndarray:
        """The values that depend on these coordinates."""
        if self._coordinates.direct:
            return coordinates[:, self._order]
        return ((self.jacobian != 0) & coordinates[:, None]).any(axis=2)

    def variances(self, covariance: np.ndarray, degenerate: np.ndarray) -> np.ndarray:
        """The diagonal of `covariance`, without the rest."""
        if not self._coordinates.direct:
            return np.diagonal(self.covariance(covariance, degenerate), 0, 1, 2)
        variances = np.diagonal(covariance, 0, 1, 2)[:, self._order]
        return np.where(self._undefined(degenerate), np.nan, variances)

    def covariance(self, covariance: np.ndarray, degenerate: np.ndarray) -> np.ndarray:
        """That of the values, from that of the coordinates; NaN where there is none."""
        if self._coordinates.direct:
            mapped = covariance[:, self._order[:, None], self._order]
        else:
            mapped = self.jacobian @ covariance @ self.jacobian.swapaxes(1, 2)
        undefined = self._undefined(degenerate)
        mapped[undefined[:, None] | undefined[..., None]] = np.nan
        return mapped

    def _undefined(self, degenerate: np.ndarray) -> np.ndarray:
        return self.on_bound | self.touched(degenerate) | np.isnan(self._x[:, :1])


def undetermined(curvature: Any, held: np.ndarray) -> np.ndarray:
    """The degenerate coordinates that are a fault.

    One that drops out because another is on a bound, as the place of a line does when its height
    is zero, is not: the maximum is right all the same.
    """
    return curvature.degenerate & ~(curvature.absent & held.any(axis=-1, keepdims=True))


def diagnose(converged: bool, names: list[str]) -> str | None:
    """The problem with a minimum whose undetermined parameters are `names`, and its remedy."""
    if not converged:
        along = f" along {listing(names)}" if names else ""
        return (
            f"No maximum was reached{along}: the likelihood may rise without end, or be too "
            "noisy or rough. Bound the parameters, pass a better start, or subtract an offset from "
            "any that is over 1e13 times its error."
        )
    if names:
        if len(names) == 1:
            cause = ", or put it at infinity. Fix or constrain it."
        else:
            cause = (
                " separately, or put them at infinity. Fix or constrain one of these degenerate "
                "parameters, or rewrite them to be less correlated."
            )
        return f"The Hessian is singular: the data do not determine {listing(names)}{cause}"
    return None
