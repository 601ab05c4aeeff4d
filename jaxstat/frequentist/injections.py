"""Signals of about a given strength, at each position of a scan."""

from collections.abc import Sequence

import numpy as np

from jaxstat.frequentist.scanner import Place, Scanner
from samplers import Family

_BACKGROUNDS, _MOST_RESCALINGS = 16, 8


def rough_signals(
    scanner: Scanner, places: Sequence[Place], sigma: float, rng: np.random.Generator
) -> np.ndarray:
    """For each place, coordinates that background toys exclude at about `sigma`.

    The curvature gives a first guess. On a sparse background it can be off by any factor.
    """
    null, column, target = scanner.null, scanner.column, scanner.experiment.best.target
    background = scanner.simulate([null.values], [_BACKGROUNDS], rng)
    rows = scanner.inverses(background, places)[:, column]
    steps = sigma * rows / np.sqrt(rows[:, column, None])
    base = scanner.evaluate(background, places, null.x).value.mean(axis=0)
    for _ in range(_MOST_RESCALINGS):
        x = np.clip(null.x + steps, (null.x + target.low) / 2, (null.x + target.high) / 2)
        heights = scanner.evaluate(background, places, x).value.mean(axis=0)
        # The nuisances make room for the signal, as they would in a fit, if the model allows.
        barred = ~np.isfinite(heights)[:, None] & (np.arange(target.size) != column)
        x, steps = np.where(barred, null.x, x), np.where(barred, 0, steps)
        ratios = np.nan_to_num(2 * (heights - base) / sigma**2, nan=1, posinf=1)
        weak = (ratios < 0.1) & (x[:, column] < (null.x + target.high)[column] / 2)
        if not (barred.any() or weak.any() or (ratios > 3).any()):
            break
        shrunk = (x - null.x) / ratios.clip(3)[:, None]
        steps = np.where((ratios > 3)[:, None], shrunk, steps * np.where(weak, 4, 1)[:, None])
    return x


def inject(
    scanner: Scanner, places: Sequence[Place], x: np.ndarray, each: int, rng: np.random.Generator
) -> tuple[Family, np.ndarray]:
    """Some toys with the signal `x` of each place, and the index of each toy's place."""
    toys = scanner.simulate(list(map(scanner.values, places, x)), [each] * len(places), rng)
    return toys, np.repeat(np.arange(len(places)), each)
