"""Conversions between engines' coordinates and values, for many points at once.

See `blocks` for the two kinds of coordinates. Most models need only NumPy for this, and so compile
nothing; hierarchies and simplexes go through their layout in JAX.
"""

import functools
from collections.abc import Hashable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxstat.model import links
from jaxstat.model.elements import Elements
from jaxstat.model.layout import Layout, LayoutArgs
from samplers.runtime.batching import Batcher, Tile


class Points(NamedTuple):
    """The same rows of points in each form."""

    values: np.ndarray
    box: np.ndarray
    unbounded: np.ndarray
    width: np.ndarray  # Of each hierarchical prior, on the real line.


class Coordinates:
    """The coordinates of a model.

    Attributes
    ----------
    low, high, period
        Of the box coordinates.
    element
        The flat position of the value that each coordinate equals, or -1 if there is none.
    owner
        The flat position of the value that is on a bound when the coordinate is, or -1.
    hierarchical
        Which coordinates take a weight.
    levels
        The number of values of each discrete coordinate, and 0 for the others.
    centre, width
        Of the region worth trying, in unbounded coordinates with full weights.
    """

    def __init__(
        self, elements: Elements, layout: Layout, args: LayoutArgs, cache: dict[Hashable, Any]
    ) -> None:
        self.elements, self._layout, self._cache = elements, layout, cache
        self.args = jax.device_put(args)
        columns: list[np.ndarray] = []
        self._discrete: list[tuple[slice, np.ndarray]] = []  # Coordinates, and their choices.
        for block, numbers in zip(layout.blocks, args.blocks, strict=True):
            positions = np.ravel([elements.positions[name] for name in block.names])
            nowhere = np.full(numbers.low.size, -1)
            owners = nowhere if block.simplex else positions
            positions = nowhere if block.moving else owners
            share = np.zeros(block.box_shape)
            if block.simplex:  # Equal values take ever larger shares of what is left.
                share += links.normal_quantile(1 / np.arange(block.shape[-1], 1, -1))
            tied = block.conditional is not None and not (block.simplex or block.periodic)
            levels = 0
            if block.choices is not None:
                first, levels, tied = sum(c.shape[1] for c in columns), block.choices.size, False
                self._discrete.append((slice(first, first + block.mask.sum()), block.choices))
                share += (levels - 1) // 2
            parts = (
                positions,
                owners,
                numbers.low.ravel(),
                numbers.high.ravel(),
                block.periodic,
                tied,
                levels,
                share.ravel(),
            )
            columns.append(np.array(np.broadcast_arrays(*parts))[:, block.mask])
        element, owner, low, high, periodic, hierarchical, counts, self.centre = np.concatenate(
            columns, axis=1
        )
        self.element, self.hierarchical = element.astype(int), hierarchical.astype(bool)
        self.owner, self.levels = owner.astype(int), counts.astype(int)
        self.period = np.where(periodic, high - low, 0)
        self.low, self.high = np.where(periodic, -np.inf, low), np.where(periodic, np.inf, high)
        self.size = len(element)
        self.direct = bool((self.element >= 0).all())
        self.plain = self.direct and not self.hierarchical.any()
        ends = links.finite_ends(self.low, self.high) * (self.levels == 0)
        self._interval = self.low, self.high, ends
        in_order = (self.element == np.arange(self.size)).all()
        self._order = slice(None) if in_order else np.argsort(self.element)

        entries = elements.entries.items()
        lower, middle, upper = (
            self.from_box(self._pick({n: e.landmarks[k] for n, e in entries if e.landmarks}))
            for k in range(3)
        )
        known = np.isfinite(lower + middle + upper)
        self.centre = np.where(known, middle, self.centre)
        self.width = np.where(known, (upper - lower) / 2, 1)
        self.width = np.where(self.levels, self.levels / 12**0.5, self.width)
        self.given = elements.flatten({n: e.start for n, e in entries if e.start is not None})

    def from_box(self, box: np.ndarray) -> np.ndarray:
        """Box coordinates on the real line, taking no account of hierarchies."""
        with np.errstate(all="ignore"):
            unbounded = links.to_unbounded(np, box, *self._interval)
        return self._with_discrete(unbounded, links.to_cell)

    def spread(self, unit: np.ndarray) -> np.ndarray:
        """Unbounded coordinates for rows of the unit cube. A uniform prior is filled evenly."""
        normal = links.normal_quantile(unit)
        offsets = np.where(self.period, (unit - 0.5) / 0.34, normal)
        cells = np.minimum(unit, 1 - 1e-6) * self.levels - 0.5
        return np.where(self.levels, cells, self.centre + self.width * offsets)

    def start_values(self) -> np.ndarray:
        """The values at the users' starts, and the priors' centres for the rest."""
        return self.convert(self.centre[None], wanted=self.given[None]).values[0]

    def values(self, box: np.ndarray) -> np.ndarray:
        """The values at rows of box coordinates."""
        if self.direct:
            return self.elements.wrap(box[:, self._order])
        return self._batcher(_box_values)(box, self.args)

    def convert(
        self,
        unbounded: np.ndarray,
        weights: np.ndarray | None = None,
        wanted: np.ndarray | None = None,
    ) -> Points:
        """All forms of rows of unbounded coordinates. Values in `wanted` overrule them."""
        if not self.plain:
            if wanted is None:
                wanted = np.full((len(unbounded), self.elements.size), np.nan)
            weights = np.ones(self.size) if weights is None else weights
            return Points(*self._batcher(_all_forms)((unbounded, wanted), self.args, weights))
        with np.errstate(over="ignore"):
            box = (
                links.to_bounded(np, unbounded, *self._interval)[0]
                if self._interval[2].any()
                else unbounded
            )
        box = self._with_discrete(box, links.to_choice)
        if wanted is not None:
            given = wanted[:, self.element]
            box = np.where(np.isnan(given), box, given)
            unbounded = np.where(np.isnan(given), unbounded, self.from_box(given))
        return Points(self.values(box), box, unbounded, np.ones((1, self.size)))

    def log_jacobian(self, unbounded: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        """Of the map to values, at rows of unbounded coordinates: what their log prior gains."""
        if not self.plain:
            weights = np.ones(self.size) if weights is None else weights
            return self._batcher(_log_jacobian)(unbounded, self.args, weights)
        with np.errstate(over="ignore"):
            return links.to_bounded(np, unbounded, *self._interval)[1].sum(axis=-1)

    def _with_discrete(self, rows: np.ndarray, link: Any) -> np.ndarray:
        """The rows, with their discrete coordinates put through a link."""
        rows = np.array(rows, float) if self._discrete else rows
        for columns, choices in self._discrete:
            rows[..., columns] = link(np, rows[..., columns], choices)
        return rows

    def _pick(self, values: dict[str, Any]) -> np.ndarray:
        return np.append(self.elements.flatten(values), np.nan)[self.element]

    def _batcher(self, kernel: Any) -> Batcher:
        if kernel not in self._cache:
            width = max(min(256, 2**15 // self.size), 1)
            prepare = functools.partial(kernel, self._layout, self.elements.positions)
            self._cache[kernel] = Batcher(prepare, width, width)
        return self._cache[kernel]


def flat_values(p: dict[str, jax.Array], positions: dict[str, np.ndarray]) -> jax.Array:
    """The free elements of `p`, in flat order."""
    parts = [(p[name].ravel(), np.ravel(where) >= 0) for name, where in positions.items()]
    return jnp.concatenate(
        [part if free.all() else part[free] for part, free in parts if free.any()], dtype=float
    )


def _box_values(layout: Layout, positions: dict[str, np.ndarray], args: LayoutArgs) -> Tile:
    return jax.vmap(lambda box: flat_values(layout.place(box, args)[0], positions))


def _log_jacobian(
    layout: Layout, positions: dict[str, np.ndarray], args: LayoutArgs, weights: jax.Array
) -> Tile:
    return jax.vmap(lambda x: sum(part.log_jacobian for part in layout.place(x, args, weights)[1]))


def _all_forms(
    layout: Layout, positions: dict[str, np.ndarray], args: LayoutArgs, weights: jax.Array
) -> Tile:
    def lane(rows: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, ...]:
        unbounded, flat = rows
        padded = jnp.append(flat, jnp.nan)
        wanted = {name: padded[where] for name, where in positions.items()}
        p, placed = layout.place(unbounded, args, weights, wanted)
        forms = zip(*[(part.box, part.unbounded, part.width) for part in placed], strict=True)
        return flat_values(p, positions), *map(jnp.concatenate, forms)

    return jax.vmap(lane)
