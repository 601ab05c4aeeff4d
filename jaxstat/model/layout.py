"""The map from an engine's flat coordinates to named values, priors and measurements, in JAX."""

import itertools
from collections import OrderedDict
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxstat.model.blocks import Block, BlockArgs, Placed, make_blocks
from jaxstat.model.distributions import Normal
from jaxstat.model.entries import Entry
from jaxstat.model.names import Shape
from jaxstat.model.snapshot import Snapshot


class LayoutArgs(NamedTuple):
    """The numbers of a layout."""

    blocks: tuple[BlockArgs, ...]
    fixed: dict[str, Any]
    measurements: tuple[tuple[Any, Any], ...]  # What was observed, and its sd or None.


class Layout(NamedTuple):
    """The structure of a model's parameters. Equal layouts share compiled code."""

    shapes: tuple[tuple[str, Shape], ...]
    blocks: tuple[Block, ...]
    measurements: tuple[tuple[tuple[str, ...], Snapshot | None], ...]

    def place(
        self,
        x: jax.Array,
        args: LayoutArgs,
        weights: jax.Array | None = None,
        wanted: Mapping[str, jax.Array] | None = None,
    ) -> tuple[OrderedDict[str, jax.Array], list[Placed]]:
        """The user's `p` at coordinates `x`, and each block there. See `Block.place`."""
        cuts = list(itertools.accumulate(int(block.mask.sum()) for block in self.blocks))[:-1]
        block_weights = [None] * len(self.blocks) if weights is None else jnp.split(weights, cuts)
        p, placed = dict(args.fixed), []
        for block, block_args, part, weight in zip(
            self.blocks, args.blocks, jnp.split(x, cuts), block_weights, strict=True
        ):
            given = None if wanted is None else _joined(wanted, block.names)
            placed.append(block.place(part, block_args, p, weight, given))
            p.update(block.by_name(placed[-1].values))
        return OrderedDict((name, p[name]) for name, _ in self.shapes), placed

    def log_measurements(self, p: Mapping[str, jax.Array], args: LayoutArgs) -> Any:
        """The part of the log-likelihood that comes from `Measured` parameters."""
        total: Any = 0.0
        for (names, function), (observed, sd) in zip(
            self.measurements, args.measurements, strict=True
        ):
            values = _joined(p, names)
            distribution = Normal(values, sd) if function is None else function(values)
            total += distribution.log_prob(observed).sum()
        return total


def make_layout(entries: Mapping[str, Entry]) -> tuple[Layout, LayoutArgs]:
    """Split entries into what compiled code depends on and what it is given."""
    blocks, block_args = zip(*make_blocks(entries), strict=True)
    in_blocks = {name for block in blocks for name in block.names}
    fixed = {name: entry.fixed for name, entry in entries.items() if name not in in_blocks}

    measured = {name: entry.measurement for name, entry in entries.items() if entry.measurement}
    groups: dict[Any, list[str]] = {}
    for name, (_, sd) in measured.items():
        alone = isinstance(sd, Snapshot) or entries[name].shape
        groups.setdefault(name if alone else None, []).append(name)
    terms, numbers = [], []
    for names in groups.values():
        observed, sd = measured[names[0]]
        if len(names) > 1:
            observed, sd = np.array([measured[name] for name in names]).T
        function = sd if isinstance(sd, Snapshot) else None
        terms.append((tuple(names), function))
        numbers.append((observed, None if function else sd))

    shapes = tuple((name, entry.shape) for name, entry in entries.items())
    return Layout(shapes, blocks, tuple(terms)), LayoutArgs(block_args, fixed, tuple(numbers))


def _joined(p: Mapping[str, jax.Array], names: tuple[str, ...]) -> jax.Array:
    return jnp.stack([p[name] for name in names]) if len(names) > 1 else p[names[0]]
