"""First guesses at the inverse Hessian, which make a descent blind to units."""

import numpy as np

from samplers.minimise.hessian import standard_errors
from samplers.target import Target, is_usable

MOST_DENSE = 100  # Coordinates; above this, descents use L-BFGS.
BLIND_RADIUS = 0.01  # A short first step keeps a descent in the basin where it starts.


def blind_curvature(free: np.ndarray, scale: np.ndarray, dense: bool) -> np.ndarray:
    """A guess for starts that are spread over the whole range."""
    guess = free * (0.1 * scale) ** 2
    return np.diag(guess) if dense else guess


def first_curvature(target: Target, x: np.ndarray, gradient: np.ndarray) -> np.ndarray:
    """A diagonal guess, in the form that selects the right method for the size."""
    free = target.low < target.high
    if target.size > MOST_DENSE:
        return free * _equilibrate(target, x, gradient) ** 2
    # The error of a parameter is rarely as large as its scale.
    errors = standard_errors(target, x, 0.1 * target.scale, tries=1)
    with np.errstate(divide="ignore"):
        return np.diag(free * np.fmin(errors**2, target.scale / np.abs(gradient)))


def _equilibrate(target: Target, x: np.ndarray, gradient: np.ndarray) -> np.ndarray:
    """Scales that give the Hessian rows of about unit length, from its products with a few
    random vectors (Bradley and Murray, arXiv:1110.2805).

    The lengths are noisy, and noise would spoil a scaling that is already good, so only what
    lies beyond a factor of three from the typical length is mended.
    """
    rng = np.random.default_rng(0)
    scale = target.scale.copy()
    for _ in range(12):
        steps = 1e-6 * scale * rng.choice([-1.0, 1.0], (4, x.size))
        points = np.clip(x + steps, target.low, target.high)
        values, gradients = target.evaluate(points)
        usable = is_usable(values, gradients)
        changes = (gradients[usable] - gradient) * scale / 1e-6
        lengths = np.sqrt((changes**2).sum(axis=0) / 4)
        curved = np.isfinite(lengths) & (lengths > 0)
        if not curved.any():
            break
        logs = np.log(lengths[curved])
        typical = np.median(logs)
        excess = logs - np.clip(logs, typical - np.log(3), typical + np.log(3))
        scale /= np.exp(typical / 2)
        scale[curved] /= np.exp(excess / 2)
        if np.abs(excess).max() < 3 and abs(typical) < 12:
            break
    return scale
