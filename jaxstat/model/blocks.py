"""Parameters as blocks of coordinates. Like scalars share a block, and so need no loop.

A block has two kinds of coordinates. *Box* coordinates have fixed bounds: they are the values
themselves, unless bounds move with other parameters or the values must sum to one. *Unbounded*
coordinates are those mapped onto the real line; in a hierarchy they are also measured from the
prior's centre in units of its width, to a degree set by a weight from 0 to 1. The unbounded
coordinate of a discrete value is any point of the unit cell round its index.
"""

import math
from collections import OrderedDict
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxstat.model import links
from jaxstat.model.distributions import Distribution
from jaxstat.model.distributions._categorical import are_whole
from jaxstat.model.entries import Entry
from jaxstat.model.names import Shape
from jaxstat.model.snapshot import Snapshot


class BlockArgs(NamedTuple):
    """The numbers of a block, which reach compiled code as arguments."""

    prior: Distribution | None
    low: Any  # Of the box coordinates.
    high: Any
    pins: Any


class Placed(NamedTuple):
    """A block at one point. Coordinates are those of its free elements."""

    values: jax.Array
    log_prior: jax.Array
    log_jacobian: jax.Array
    box: jax.Array
    unbounded: jax.Array
    width: jax.Array  # Of a hierarchical prior, on the real line.


class Block(NamedTuple):
    """The structure of a block: all that compiled code depends on."""

    names: tuple[str, ...]  # Several are scalars, stacked.
    shape: Shape
    ends: bytes  # Which bounds of each box coordinate are finite.
    free: bytes | None
    periodic: bool
    simplex: bool
    moving: bool
    conditional: Snapshot | None
    earlier: tuple[str, ...]
    offered: bytes | None  # The choices of a discrete parameter.

    @property
    def choices(self) -> np.ndarray | None:
        return None if self.offered is None else np.frombuffer(self.offered)

    @property
    def box_shape(self) -> Shape:
        return (*self.shape[:-1], self.shape[-1] - 1) if self.simplex else self.shape

    @property
    def mask(self) -> np.ndarray:
        """Which box coordinates vary, flat."""
        return (
            np.ones(len(self.ends), bool) if self.free is None else np.frombuffer(self.free, bool)
        )

    def by_name(self, values: jax.Array) -> dict[str, jax.Array]:
        """The block's part of the user's `p`."""
        if self.choices is not None and are_whole(self.choices):
            values = values.astype(int)
        parts = jnp.unstack(values) if len(self.names) > 1 else [values]
        return dict(zip(self.names, parts, strict=True))

    def place(
        self,
        coordinates: jax.Array,
        args: BlockArgs,
        p: Mapping[str, jax.Array],
        weights: jax.Array | None,
        wanted: jax.Array | None = None,
    ) -> Placed:
        """Work out values from box coordinates or, given `weights`, from unbounded ones.

        Values in `wanted` that are not NaN overrule the coordinates.
        """
        prior = self.prior_at(args, p)
        ends = np.frombuffer(self.ends, np.int8).reshape(self.box_shape)
        interval = (args.low, args.high, 0 * ends if self.periodic else ends)
        box = unbounded = self.spread(coordinates)
        remainders, inside = None, None
        log_slopes, width = jnp.zeros(self.box_shape), jnp.ones(self.box_shape)

        if weights is not None and (choices := self.choices) is not None:
            box = links.to_choice(jnp, unbounded, choices)
            if wanted is not None:
                box = jnp.where(jnp.isnan(wanted), box, wanted)
                cells = links.to_cell(jnp, wanted, choices)
                unbounded = jnp.where(jnp.isnan(wanted), unbounded, cells)
            inside = self._gather((unbounded >= -0.5) & (unbounded < choices.size - 0.5)).all()
        elif weights is not None:
            shift, stretch = jnp.zeros(()), jnp.ones(())
            if self.conditional is not None and not self.simplex and not self.periodic:
                assert prior is not None
                lower, centre, upper = (
                    links.to_unbounded(jnp, self._to_box(mark, prior), *interval)
                    for mark in prior.landmarks
                )
                weights, width = self.spread(weights), (upper - lower) / 2
                log_slopes = weights * jnp.log(width)
                shift, stretch = weights * centre, jnp.exp(log_slopes)
                box = shift + stretch * unbounded
            if self.simplex:  # 1 - box would round a tiny remainder to 0.
                remainders = links.to_bounded(jnp, -box, *interval)[0]
            box, link_slopes = links.to_bounded(jnp, box, *interval)
            log_slopes += link_slopes
            if wanted is not None:
                given = self._to_box(wanted, prior)
                box = jnp.where(jnp.isnan(given), box, given)
                if remainders is not None:
                    remainders = jnp.where(jnp.isnan(given), remainders, 1 - given)
                given = (links.to_unbounded(jnp, given, *interval) - shift) / stretch
                unbounded = jnp.where(jnp.isnan(given), unbounded, given)

        values, box_slopes = self._from_box(box, remainders, args, prior)
        if args.pins is not None:
            values = jnp.where(jnp.isnan(args.pins), values, args.pins)
        log_prior = self._log_prior(values, args, prior)
        return Placed(
            values,
            log_prior if inside is None else jnp.where(inside, log_prior, -jnp.inf),
            self._gather(log_slopes + box_slopes).sum(),
            *map(self._gather, (box, unbounded, width)),
        )

    def prior_at(self, args: BlockArgs, p: Mapping[str, jax.Array]) -> Any:
        """The prior, given the earlier parameters; None if it is flat."""
        if self.conditional is None:
            return args.prior
        return self.conditional(OrderedDict((name, p[name]) for name in self.earlier))

    def _log_prior(self, values: jax.Array, args: BlockArgs, prior: Any) -> jax.Array:
        if prior is None:
            return jnp.zeros(())
        if self.conditional is not None:
            return prior.log_prob(values).sum()
        # Values never leave the bounds, so a flat prior is a constant, worked out only once.
        terms = prior.log_prob(args.low if prior.flat else values)
        return (terms if prior.event_ndim else self._gather(terms)).sum()

    def _from_box(
        self, box: jax.Array, remainders: Any, args: BlockArgs, prior: Any
    ) -> tuple[jax.Array, Any]:
        if self.periodic:
            return args.low + (box - args.low) % (args.high - args.low), 0.0
        if self.simplex:  # Each coordinate is the share that it takes of what is left.
            one = jnp.ones((*self.shape[:-1], 1))
            remainders = 1 - box if remainders is None else remainders
            left = jnp.concatenate([one, jnp.cumprod(remainders, axis=-1)], axis=-1)
            return left * jnp.concatenate([box, one], axis=-1), jnp.log(left[..., :-1])
        if self.moving:
            origin, length = self._frame(prior)
            values, high = origin + length * box, prior.support[1]
            # Rounding must not carry a value on its upper bound past it.
            overshoot = jax.lax.stop_gradient(jnp.maximum(values - high, 0))
            return values - overshoot, jnp.log(length)
        return box, 0.0

    def _to_box(self, values: jax.Array, prior: Any) -> jax.Array:
        if self.simplex:
            left = jnp.cumsum(values[..., ::-1], axis=-1)[..., :0:-1]
            return values[..., :-1] / jnp.where(left == 0, 1, left)
        if self.moving:
            origin, length = self._frame(prior)
            return (values - origin) / length
        return values

    def _frame(self, prior: Distribution) -> tuple[jax.Array, jax.Array]:
        """The origin and unit of box coordinates between bounds that move."""
        ends = np.frombuffer(self.ends, np.int8).reshape(self.shape)
        low, high = prior.support
        origin = jnp.where(ends & links.LOW, low, jnp.where(ends & links.HIGH, high, 0))
        return origin, jnp.where(ends == links.BOTH, high - low, 1.0)

    def spread(self, coordinates: jax.Array) -> jax.Array:
        """In the shape of the box, with a stand-in for each that is fixed."""
        if self.free is not None:
            padded = jnp.concatenate([jnp.full(1, 0.5), coordinates])
            coordinates = padded[np.cumsum(self.mask) * self.mask]
        return coordinates.reshape(self.box_shape)

    def _gather(self, elements: jax.Array) -> jax.Array:
        flat = jnp.broadcast_to(elements, self.box_shape).reshape(-1)
        return flat if self.free is None else flat[np.flatnonzero(self.mask)]


def make_blocks(entries: Mapping[str, Entry]) -> list[tuple[Block, BlockArgs]]:
    """Blocks for all entries that vary or are part of a hierarchy, those of hierarchies last."""
    groups: dict[Any, list[str]] = {}
    for name, entry in sorted(
        entries.items(), key=lambda item: isinstance(item[1].prior, Snapshot)
    ):
        if isinstance(entry.prior, Snapshot):
            groups[name] = [name]
        elif entry.free.any():
            leaves, structure = jax.tree.flatten(entry.prior)
            scalar = not entry.shape and not any(np.ndim(leaf) for leaf in leaves)
            kind = (structure, int(links.finite_ends(entry.low, entry.high))) if scalar else name
            groups.setdefault(kind, []).append(name)
    return [_make_block(names, entries) for names in groups.values()]


def _make_block(names: list[str], entries: Mapping[str, Entry]) -> tuple[Block, BlockArgs]:
    entry = entries[names[0]]
    shape, prior, low, high = entry.shape, entry.prior, entry.low, entry.high
    if len(names) > 1:
        members = [(entries[n].prior, entries[n].low, entries[n].high) for n in names]
        prior, low, high = jax.tree.map(lambda *leaves: np.stack(leaves), *members)
        shape = (len(names),)
    moving = bool(np.isnan(low).any() or np.isnan(high).any())
    box_shape = shape
    if entry.simplex:
        box_shape, low, high = (*shape[:-1], shape[-1] - 1), 0.0, 1.0
    low, high = (np.broadcast_to(end, box_shape).astype(float) for end in (low, high))
    ends = links.finite_ends(low, high)
    if moving:
        low = np.where(ends & links.LOW, 0, -np.inf)
        high = np.where(ends & links.HIGH, 1.0 * (ends == links.BOTH), np.inf)
    conditional = prior if isinstance(prior, Snapshot) else None
    free = None if entry.pins is None else entry.free.ravel()[: math.prod(box_shape)].tobytes()
    earlier = tuple(list(entries)[: list(entries).index(names[0])]) if conditional else ()
    block = Block(
        tuple(names),
        shape,
        ends.tobytes(),
        free,
        entry.periodic,
        entry.simplex,
        moving,
        conditional,
        earlier,
        None if entry.choices is None else entry.choices.tobytes(),
    )
    return block, BlockArgs(None if isinstance(prior, Snapshot) else prior, low, high, entry.pins)
