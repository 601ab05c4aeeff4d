"""The grid of positions that a search scans."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jaxstat.frequentist.injections import inject, rough_signals
from jaxstat.frequentist.scanner import Place, Scanner
from jaxstat.model import Model
from jaxstat.model.distributions import axis_edges
from jaxstat.model.names import parse

Grid = dict[str, np.ndarray]

MOST_PLACES = 4096
# Between neighbouring fits, in radians. A peak midway loses an eighth of the square, in σ.
_ANGLE, _ANGLE_OF_SEVERAL = 0.3, 0.6
_PILOTS, _ROUNDS, _MOST_PIECES = 64, 4, 6
_SPARSE, _INJECTED = 0.25, 16  # The share of pilots with an excess; toys with a signal for a step.


def first_grid(model: Model, name: str, over: Any) -> tuple[Grid, list[str]]:
    """The user's grids and a coarse one for each range; and the names of the ranges."""
    if not isinstance(over, Mapping) or not over:
        raise TypeError(
            f"over is {over!r:.60}. Pass a dict that gives each position a grid, a range "
            "(low, high), or None for its bounds."
        )
    grid, ranges = {}, []
    for key, given in over.items():
        if key == name:
            raise ValueError(f"{key!r} is the signal. In over, name its position.")
        entry, index = parse(key, model._elements.shapes)
        spec = model._elements.entries[entry]
        if len(index) < len(spec.shape):
            raise ValueError(f"{key!r} is an array. In over, name one element.")
        ends = [np.broadcast_to(end, spec.shape)[index] for end in (spec.low, spec.high)]
        low, high = np.fmax(ends[0], -np.inf), np.fmin(ends[1], np.inf)
        if given is None and not (np.isfinite(high - low) and low < high):
            raise ValueError(f"{key!r} has no finite bounds. In over, give it a range or a grid.")
        values = _numbers(key, (low, high) if given is None else given)
        if given is None and spec.choices is not None:
            values = np.unique(spec.choices).astype(float)
        elif given is None or (isinstance(given, tuple) and len(given) == 2):
            values = axis_edges(values[0], values[1], 16 if len(over) == 1 else 6)
            ranges.append(key)
        if spec.free[index] and not spec.periodic and (values[0] < low or values[-1] > high):
            raise ValueError(
                f"over takes {key!r} from {values[0]:g} to {values[-1]:g}, outside its bounds "
                f"[{low:g}, {high:g}]. Narrow the one, or widen the other."
            )
        grid[key] = values
    return grid, ranges


def places_of(grid: Grid) -> list[Place]:
    """Every combination, in C order."""
    return list(itertools.product(*(axis.tolist() for axis in grid.values())))


def refined(scanner: Scanner, grid: Grid, ranges: Sequence[str]) -> tuple[Grid, bool]:
    """Split the steps of ranges until toys give much the same q0 at both ends of each.

    Also returns whether that was possible within `MOST_PLACES`. It never sees the data's scan.
    """
    if not ranges:
        return grid, True
    if scanner.experiment.obstacle:
        cells = int(256 ** (1 / len(ranges)))
        return grid | {n: axis_edges(grid[n][0], grid[n][-1], cells) for n in ranges}, True
    rng = np.random.default_rng(0)
    pilots = scanner.simulate([scanner.null.values], [_PILOTS], rng)
    goal = _ANGLE if len(grid) == 1 else _ANGLE_OF_SEVERAL
    for _ in range(_ROUNDS):
        places = places_of(grid)
        q0 = scanner.scan(pilots, places).q0
        z = np.sqrt(np.nan_to_num(q0, posinf=0)).reshape(-1, *map(len, grid.values()))
        finer = dict(grid)
        for name in ranges:
            angles = _angles(scanner, places, z, list(grid).index(name), rng)
            pieces = np.ceil(angles / goal).clip(1, _MOST_PIECES)
            steps = zip(grid[name][:-1], grid[name][1:], pieces.astype(int), strict=True)
            finer[name] = np.unique(np.concatenate([np.linspace(a, b, n + 1) for a, b, n in steps]))
        if (size := math.prod(map(len, finer.values()))) > MOST_PLACES:
            return grid, False
        if size == z[0].size:
            break
        grid = finer
    return grid, True


def _angles(
    scanner: Scanner, places: list[Place], z: np.ndarray, axis: int, rng: np.random.Generator
) -> np.ndarray:
    """For each step along an axis, the distance between its ends, where that is greatest."""
    lattice = np.moveaxis(np.arange(len(places)).reshape(z.shape[1:]), axis, 0)
    index, z = lattice.reshape(len(lattice), -1), z.reshape(len(z), -1)
    starts, ends = z[:, index[:-1]], z[:, index[1:]]
    power = (np.square(starts) + np.square(ends)).mean(axis=0) / 2
    squares = np.square(ends - starts).mean(axis=0) / (power + 1e-3)
    sparse = (np.maximum(starts, ends) > 0.1).mean(axis=0) < _SPARSE
    if sparse.any() and scanner.dense:
        here, there = ([places[i] for i in side[sparse]] for side in (index[:-1], index[1:]))
        squares[sparse] = np.square(_angles_by_signals(scanner, here, there, rng))
    return np.sqrt(np.quantile(squares, 0.75, axis=1))


def _angles_by_signals(
    scanner: Scanner, here: list[Place], there: list[Place], rng: np.random.Generator
) -> np.ndarray:
    """Where background seldom gives an excess: a signal here keeps cos² θ of its q0 there."""
    toys, own = inject(scanner, here, rough_signals(scanner, here, 4, rng), _INJECTED, rng)
    full, kept = (
        np.nan_to_num(scanner.scan(toys, places, own).q0, posinf=0).reshape(-1, _INJECTED).mean(1)
        for places in (here, there)
    )
    return np.arccos(np.sqrt(np.minimum((kept + 1e-3) / (full + 1e-3), 1)))


def _numbers(key: str, given: Any) -> np.ndarray:
    try:
        values = np.array(given, float)
    except (TypeError, ValueError):
        values = np.array(np.nan)
    if values.ndim != 1 or not np.isfinite(values).all() or len(np.unique(values)) < 2:
        raise ValueError(
            f"over gives {key!r} {given!r:.60}. Pass a flat grid of two or more finite numbers, or "
            "a range (low, high). For a single position, fix it and use js.significance."
        )
    return np.unique(values)
