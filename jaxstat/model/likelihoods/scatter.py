"""Draws of a Poisson process, by thinning one whose intensity is a step function above it.

Thinning is exact wherever the steps are above the intensity. They are set from a fine grid, and
raised, with all draws made again, if any point turns out higher.
"""

import functools
import itertools
import math
from collections.abc import Callable

import numpy as np

from jaxstat.model.distributions import Events, axis_edges
from samplers.runtime.device import parallel_map

_CELLS = {1: 4096, 2: 160, 3: 40, 4: 16}  # Along each axis, by dimension.
_SLOTS_PER_CELL = 32
_EVENTS_AT_ONCE = 2**16
_MOST_EVENTS = 2**31


def scatter_events(
    rates: Callable[[np.ndarray], np.ndarray],
    low: np.ndarray,
    high: np.ndarray,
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
    ceilings = (1 + 0.02 * low.size**2) * functools.reduce(np.maximum, shifted)
    mean = float(np.mean(shifted, axis=0) @ volumes)
    if count * mean > _MOST_EVENTS:
        needed = count * mean * 9e-9 * low.size
        raise ValueError(f"{count} toys of {name} need {needed:.0f} GB. Draw fewer at a time.")

    rows = max(int(_EVENTS_AT_ONCE / (mean + 1)), 1)
    sizes = [min(rows, count - done) for done in range(0, count, rows)]
    for _ in range(30):
        steps = _Steps(starts, widths, volumes, ceilings)
        thin = functools.partial(steps.thin, functools.partial(_checked, rates, name=name))
        parts = parallel_map(thin, list(zip(sizes, rng.spawn(len(sizes)), strict=True)))
        if not steps.exceeded:
            # A length that rarely depends on the draws lets toys share their compiled fit.
            return pad_events(parts, 8 * math.ceil((mean + 5 * math.sqrt(mean)) / 8 + 1))
        for cell, rate in steps.exceeded:
            np.maximum.at(ceilings, cell, 4 * rate)
    raise ValueError(f"The intensity of {name} seems to have no upper limit, so toys are refused.")


class _Steps:
    """A step function, rounded up to whole slots of a table so that one look-up picks a cell."""

    def __init__(
        self, starts: np.ndarray, widths: np.ndarray, volumes: np.ndarray, ceilings: np.ndarray
    ) -> None:
        slot = max(ceilings @ volumes, 1e-300) / (_SLOTS_PER_CELL * len(volumes))
        slots = np.floor(ceilings * volumes / slot).astype(int) + 1
        self._table = np.repeat(np.arange(len(slots)), slots)
        self._starts, self._widths, self._heights = starts, widths, slots * slot / volumes
        self._total = slot * len(self._table)
        self.exceeded: list[tuple[np.ndarray, np.ndarray]] = []  # Cells, and rates above them.

    def thin(
        self, rates: Callable[[np.ndarray], np.ndarray], job: tuple[int, np.random.Generator]
    ) -> tuple[np.ndarray, np.ndarray]:
        """The events of some toys in a row, and how many each has."""
        toys, rng = job
        ends = rng.poisson(self._total, toys).cumsum()
        cell = self._table.take(rng.integers(len(self._table), size=ends[-1]))
        x = rng.random((len(cell), *self._starts.shape[1:]))
        x *= self._widths.take(cell, axis=0)
        x += self._starts.take(cell, axis=0)
        found, heights = rates(x), self._heights.take(cell)
        if (above := found > heights).any():
            self.exceeded.append((cell[above], found[above]))
        heights *= rng.random(len(cell))
        kept = np.flatnonzero(heights < found)
        return x.take(kept, axis=0), np.diff(np.searchsorted(kept, ends), prepend=0)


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
