"""One minimum, checked against its Hessian, with every retry that may help."""

from typing import NamedTuple

import numpy as np

from samplers.minimise.descent import Status, descend
from samplers.minimise.directions import pressed
from samplers.minimise.hessian import Curvature, measure
from samplers.minimise.scaling import first_curvature
from samplers.minimise.walls import slide
from samplers.target import Target

MOST_CHECKED = 500  # Coordinates; above this, the Hessian is left until it is asked for.
_ACCURACY = 1e-5  # The fall that may remain where rounding stops the descent short.


class Minimum(NamedTuple):
    """A minimum of minus the log density."""

    x: np.ndarray
    value: float
    converged: bool
    held: np.ndarray  # Coordinates on a bound or against a wall.
    curvature: Curvature | None  # Over the others; None above `MOST_CHECKED`.
    inverse: np.ndarray  # An inverse Hessian to start descents nearby with, or its diagonal.

    @property
    def errors(self) -> np.ndarray:
        """A rough error for every coordinate that can move."""
        return _errors(self.inverse)


def _errors(inverse: np.ndarray) -> np.ndarray:
    return np.sqrt(inverse.diagonal() if inverse.ndim == 2 else inverse)


def refine(target: Target, x: np.ndarray, inverse: np.ndarray | None = None) -> Minimum:
    """Descend from a usable point until nothing more can be gained."""
    if inverse is None:
        inverse = first_curvature(target, x, target.evaluate(x[None])[1][0])
    if target.size > MOST_CHECKED:
        return _refine_large(target, x, inverse)
    previous, converged = np.inf, False
    for _ in range(20):
        found = descend(target, x[None], inverse).lane(0)
        if found.status == Status.EXCLUDED:
            found = found._replace(status=Status.STALLED)
        x, value, gradient = found.x, found.value, found.gradient
        walled, reached = np.zeros(x.size, bool), True
        if found.status == Status.BLOCKED:
            x, walled, reached = slide(target, found)
            value, gradient = (-part[0] for part in target.evaluate(x[None]))
        free = ~(walled | pressed(x, gradient, target.low, target.high))
        errors = _errors(inverse)
        curvature = measure(target, x, free, errors)
        inverse = _completed(target, curvature, gradient, errors)
        slope = np.where(free, gradient, 0)
        with np.errstate(over="ignore", invalid="ignore"):
            fall = 0.5 * slope @ inverse @ slope
        stuck, previous = not previous > value + 1e-7, value
        if (lower := _escape(target, x, value, curvature.downhill)) is not None:
            x = lower
        elif fall < 1e-9 or stuck or walled.any() or not reached:
            converged = reached and bool(fall < _ACCURACY or curvature.rough)
            if fall < 1e-9 and not (curvature.rough or curvature.degenerate.any() or walled.any()):
                # One Newton step squares the remaining error, and is too short to need checking.
                x = np.clip(x - curvature.covariance @ slope, target.low, target.high)
                value -= fall
            break
    held = walled | (x <= target.low) | (x >= target.high)
    if (held & free).any():
        curvature = measure(target, x, ~held, errors)
    return Minimum(x, float(value), converged, held, curvature, inverse)


def curvature_at(target: Target, minimum: Minimum) -> Curvature:
    """The curvature at a minimum, measured now if it was not before."""
    return minimum.curvature or measure(target, minimum.x, ~minimum.held, minimum.errors)


def _refine_large(target: Target, x: np.ndarray, inverse: np.ndarray) -> Minimum:
    """With no Hessian to check against, a minimum is what a fresh start cannot improve on."""
    previous = np.inf
    for _ in range(20):
        found = descend(target, x[None], inverse, tolerance=2e-6).lane(0)
        x, gain, previous = found.x, previous - found.value, found.value
        if not gain > 5 * _ACCURACY:
            break
        inverse = first_curvature(target, x, -found.gradient)
    converged = gain <= 5 * _ACCURACY and found.status in (Status.CONVERGED, Status.STALLED)
    held = (x <= target.low) | (x >= target.high)
    return Minimum(x, float(found.value), bool(converged), held, None, inverse)


def _completed(
    target: Target, curvature: Curvature, gradient: np.ndarray, errors: np.ndarray
) -> np.ndarray:
    """The covariance, with a guess for each movable coordinate that it leaves out."""
    missing = (curvature.covariance.diagonal() == 0) | curvature.degenerate
    with np.errstate(divide="ignore", over="ignore"):
        guess = np.fmin(errors**2, target.scale / np.abs(gradient))
    guess = np.where(guess > 0, guess, errors**2)
    return curvature.covariance + np.diag(np.where(missing & (target.low < target.high), guess, 0))


def _escape(
    target: Target, x: np.ndarray, value: float, downhill: np.ndarray | None
) -> np.ndarray | None:
    """A clearly lower point along a direction of negative curvature."""
    if downhill is None:
        return None
    lengths = np.outer([1, -1], 4.0 ** np.arange(-5, 5)).reshape(-1, 1)
    points = np.clip(x + lengths * downhill, target.low, target.high)
    values = np.nan_to_num(-target.evaluate(points)[0], nan=np.inf, neginf=np.inf)
    return points[np.argmin(values)] if values.min() < value - 1e-7 else None
