"""Draws of a Poisson process, by thinning one whose intensity is a step function above it.

A second step function below the intensity spares most points an evaluation. Thinning is exact
wherever the two enclose it. They are set from a fine grid, and moved apart, with all draws made
again, if any point turns out to lie outside.
"""

import functools
import itertools
import math
from collections.abc import Callable

import numpy as np

from jaxstat.model.distributions import Events, axis_edges
from samplers.runtime.device import parallel_map

_CELLS = {1: 4096, 2: 160, 3: 40, 4: 16}  # Along each axis, by dimension; 2**16 in all at most.
_SLOTS_PER_CELL = 32
_EVENTS_AT_ONCE = 2**17
_MOST_NUMBERS = 2**31


def scatter_events(
    rates: Callable[[np.ndarray], np.ndarray],
    low: np.ndarray,
    high: np.ndarray,
    total: np.ndarray | None,
    count: int,
    rng: np.random.Generator,
    name: str,
) -> Events:
    """`count` draws, padded to one length, of the process whose intensity is `rates`."""
    cells = _CELLS[low.size]
    edges = [axis_edges(a, b, cells) for a, b in zip(low.flat, high.flat, strict=True)]
    corners, starts, widths = (
        np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, *low.shape)
        for axes in (edges, [e[:-1] for e in edges], [np.diff(e) for e in edges])
    )
    volumes = widths.reshape(len(widths), -1).prod(axis=1)
    grid = _checked(rates, corners, name).reshape((cells + 1,) * low.size)
    shifted = [
        grid[part].ravel() for part in itertools.product((np.s_[1:], np.s_[:-1]), repeat=low.size)
    ]
    margin = 0.01 * low.size**2
    floors = (1 - margin) * functools.reduce(np.minimum, shifted)
    ceilings = (1 + margin) * functools.reduce(np.maximum, shifted)
    mean = float(np.mean(shifted, axis=0) @ volumes)
    require_room(count, mean * low.size)
    if total is not None and total > 1.01 * (ceilings @ volumes):
        raise ValueError(
            f"The intensity of {name} adds up to {mean:.4g} on a grid, but its total is "
            f"{float(total):.4g}. Correct the total or, if a line is so narrow, shrink the window."
        )

    rows = max(int(_EVENTS_AT_ONCE / (mean + 1)), 1)
    sizes = [min(rows, count - done) for done in range(0, count, rows)]
    for _ in range(30):
        steps = _Steps(starts, widths, volumes, floors, ceilings)
        thin = functools.partial(steps.thin, functools.partial(_checked, rates, name=name))
        parts = parallel_map(thin, list(zip(sizes, rng.spawn(len(sizes)), strict=True)))
        if not steps.breached:
            # A length that rarely depends on the draws lets toys share their compiled fit.
            return pad_events(parts, 8 * math.ceil((mean + 5 * math.sqrt(mean)) / 8 + 1))
        for cell, rate in steps.breached:
            floors[cell] = 0
            np.maximum.at(ceilings, cell, 4 * rate)
    raise ValueError(f"The intensity of {name} seems to have no upper limit, so toys are refused.")


class _Steps:
    """Two step functions, rounded to whole slots of a table so that one look-up picks a cell.

    The slots below the floors come first, then those between the floors and the ceilings.
    """

    def __init__(
        self,
        starts: np.ndarray,
        widths: np.ndarray,
        volumes: np.ndarray,
        floors: np.ndarray,
        ceilings: np.ndarray,
    ) -> None:
        slot = max(ceilings @ volumes, 1e-300) / (_SLOTS_PER_CELL * len(volumes))
        below, above = (
            np.floor(heights * volumes / slot).astype(int) for heights in (floors, ceilings)
        )
        cells = np.arange(len(volumes), dtype=np.uint16)
        self._table = np.concatenate([cells.repeat(below), cells.repeat(above + 1 - below)])
        self._sure, self._total = below.sum(), slot * len(self._table)
        self._starts, self._widths = starts, widths
        self._floors, self._ceilings = below * slot / volumes, (above + 1) * slot / volumes
        self.breached: list[tuple[np.ndarray, np.ndarray]] = []  # Cells, and rates outside them.

    def thin(
        self, rates: Callable[[np.ndarray], np.ndarray], job: tuple[int, np.random.Generator]
    ) -> tuple[np.ndarray, np.ndarray]:
        """The events of some toys in a row, and how many each has."""
        toys, rng = job
        ends = rng.poisson(self._total, toys).cumsum()
        slot = rng.integers(len(self._table), size=ends[-1])
        cell = self._table.take(slot).astype(np.intp)
        x = rng.random((len(cell), *self._starts.shape[1:]))
        x *= self._widths.take(cell, axis=0)
        x += self._starts.take(cell, axis=0)

        unsure = np.flatnonzero(slot >= self._sure)
        cell, found = cell[unsure], rates(x[unsure])
        floors, ceilings = self._floors[cell], self._ceilings[cell]
        if (outside := (found < floors) | (found > ceilings)).any():
            self.breached.append((cell[outside], found[outside]))
        rejected = unsure[rng.uniform(floors, ceilings) >= found]
        return np.delete(x, rejected, axis=0), np.diff(
            ends - np.searchsorted(rejected, ends), prepend=0
        )


def require_room(count: int, size: float) -> None:
    """Refuse toys of `size` numbers each that could not be held."""
    if count * size > _MOST_NUMBERS:
        raise ValueError(
            f"{count:,} toys need {count * size * 8e-9:,.0f} GB. Draw fewer at a time."
        )


def pad_events(parts: list[tuple[np.ndarray, np.ndarray]], length: int) -> Events:
    """Toys of at least this length, from parts that hold their events in a row, and their sizes."""
    sizes = np.concatenate([sizes for _, sizes in parts])
    real = np.empty((len(sizes), max(length, sizes.max())), bool)
    values = np.zeros((*real.shape, *parts[0][0].shape[1:]))
    firsts = np.cumsum([0, *(len(sizes) for _, sizes in parts)])

    def fill(part: int) -> None:
        rows = np.s_[firsts[part] : firsts[part + 1]]
        real[rows] = np.arange(real.shape[1]) < sizes[rows, None]
        values[rows][real[rows]] = parts[part][0]

    parallel_map(fill, range(len(parts)))
    return Events.unweighted(values, real)


def _checked(rates: Callable[[np.ndarray], np.ndarray], x: np.ndarray, name: str) -> np.ndarray:
    found = rates(x)
    if not (found.min(initial=0) >= 0 and found.max(initial=0) < np.inf):
        bad = np.argmin(np.isfinite(found) & (found >= 0))
        raise ValueError(
            f"The intensity of {name} is {found[bad]} at {x[bad]}. To simulate, it must be finite "
            "and not negative over the whole window."
        )
    return found
