"""Apply statistics to every parameter, in bounded memory and on all cores."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from samplers.diagnostics.convergence import VALUES_PER_CHUNK, checked_shape
from samplers.runtime.device import CORES, one_blas_thread, parallel_map

_CACHE_LINE = 8  # Neighbouring parameters, which cost no more to fetch than one.
_MOST_VALUES = 2**22  # What a thread copies at a time, unless one parameter has more.
_NO_CHANCE = 1e-12


class Statistic(NamedTuple):
    """A function of rows (parameter, draw, chain), and its value for stuck or non-finite draws."""

    compute: Callable[[np.ndarray], np.ndarray]
    if_broken: Any


def measure(draws: ArrayLike, *statistics: Statistic) -> list[np.ndarray]:
    """Each statistic of draws (chain, draw, ...), with any axis of its own before the `...`."""
    array = np.asarray(draws)
    chains, length = checked_shape(array.shape)
    columns = array.reshape(chains, length, -1)
    count, size = columns.shape[2], chains * length
    step = max(VALUES_PER_CHUNK // size, 1)
    width = max(step, min(_CACHE_LINE, _MOST_VALUES // size, -(-count // CORES)))

    def of_block(start: int) -> list[list[np.ndarray]]:
        block = np.ascontiguousarray(columns[..., start : start + width])
        return [
            _of_rows(np.array(block[..., first : first + step].T, float, order="C"), statistics)
            for first in range(0, block.shape[2], step)
        ]

    with one_blas_thread():
        blocks = parallel_map(of_block, range(0, count, width))
    parts = [part for block in blocks for part in block]
    joined = (np.concatenate(values).T for values in zip(*parts, strict=True))
    return [values.reshape(values.shape[:-1] + array.shape[2:]) for values in joined]


def _of_rows(rows: np.ndarray, statistics: tuple[Statistic, ...]) -> list[np.ndarray]:
    rows[~np.isfinite(rows).all(axis=(1, 2))] = 0
    broken = _stuck(rows)
    with np.errstate(all="ignore"):
        results = [statistic.compute(rows) for statistic in statistics]
    for result, statistic in zip(results, statistics, strict=True):
        result[broken] = statistic.if_broken
    return results


def _stuck(rows: np.ndarray) -> np.ndarray:
    """Whether a chain never moved, or stood still for whole quarters of its run beyond chance.

    A chain of integers may stay on one value by chance, if the other chains seldom move either.
    """
    count, length, chains = rows.shape
    moved = rows[:, 1:] != rows[:, :-1]
    quarters = min(4, length - 1)
    steps = (length - 1) // quarters
    still = ~moved[:, : quarters * steps].reshape(count, quarters, steps, chains).any(axis=2)
    stuck = np.zeros(count, bool)
    for row in np.flatnonzero(still.any(axis=(1, 2))):
        moves = moved[row].sum(axis=0)
        rate = moves.sum() / max((length - 1) * np.count_nonzero(moves), 1)
        chance = (1 - rate) ** (steps * still[row].sum(axis=0).max())
        constant = not moves.all() and (rows[row] % 1).any()
        stuck[row] = constant or not rate or chance < _NO_CHANCE
    return stuck
