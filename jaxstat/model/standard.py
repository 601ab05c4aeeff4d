"""A model in coordinates that are standard normal under its priors, for nested sampling.

A unit cube would lose the tails. Whatever the map from those coordinates leaves out of the prior,
such as `log_prior`, remains as a factor that the engine normalises.
"""

import copy
import functools
from collections import OrderedDict
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxstat.model.blocks import Block, BlockArgs
from jaxstat.model.coordinates import flat_values
from jaxstat.model.distributions import Normal, TruncatedNormal
from jaxstat.model.entries import Entry
from jaxstat.model.external import withheld
from jaxstat.model.layout import Layout, LayoutArgs, make_layout
from jaxstat.model.likelihoods import Likelihood
from jaxstat.model.model import Model, require_model, total_log_likelihood
from jaxstat.model.names import listing
from jaxstat.model.snapshot import Snapshot
from jaxstat.model.tracing import Mode
from jaxstat.model.views import View
from samplers import Target
from samplers.nested.priors import log_normal, normal_points
from samplers.runtime.batching import Batcher, Tile


class Standard(NamedTuple):
    """The view, and what `nested` must know about it."""

    view: View
    normal: bool  # Whether the prior has no further factor.
    unweighted: "Model | None"  # The model without its `log_prior`, if it has another factor too.
    measurements: Any  # From rows of coordinates to the terms that became priors, or None.


class _Args(NamedTuple):
    parameters: LayoutArgs  # With each flat `Measured` turned into a prior.
    data: Any
    moved: LayoutArgs  # Holds those measurements alone.


class _Terms(NamedTuple):
    layout: Layout
    moved: Layout
    likelihood: Likelihood
    mode: Mode
    prior: Snapshot | None
    stand_ins: tuple[str, ...]  # Whose priors only stand in for their measurements.
    external: bool

    def place(self, z: jax.Array, args: _Args) -> tuple[OrderedDict[str, jax.Array], Any]:
        p, factor, start = dict(args.parameters.fixed), 0.0, 0
        for block, numbers in zip(self.layout.blocks, args.parameters.blocks, strict=True):
            size = int(block.mask.sum())
            values, term = _from_normal(block, z[start : start + size], numbers, p)
            p.update(block.by_name(values))
            if block.conditional and block.offered:  # An integer would hide invalid probabilities.
                term += jnp.where(jnp.isnan(values).any(), jnp.nan, 0.0)
            standing = np.isin(block.names, self.stand_ins)
            if standing.any() and numbers.prior is not None:
                terms = numbers.prior.log_prob(values).reshape(len(block.names), -1)
                term -= terms[standing].sum()
            factor, start = factor + term, start + size
        return OrderedDict((name, p[name]) for name, _ in self.layout.shapes), factor

    def log_likelihood(self, z: jax.Array, args: _Args) -> jax.Array:
        p = self.place(z, args)[0]
        if self.external:
            p = withheld(p, self.log_prior(z, args))
        return total_log_likelihood(
            self.likelihood, self.layout, self.mode, p, args.parameters, args.data
        )

    def log_prior(self, z: jax.Array, args: _Args) -> jax.Array:
        p, factor = self.place(z, args)
        if self.stand_ins:
            factor += self.moved.log_measurements(p, args.moved)
        return log_normal(z) + factor + (0.0 if self.prior is None else self.prior(p))


def standard_view(model: Model) -> Standard:
    """Refuses parameters with no prior."""
    entries = require_model(model)._elements.entries
    flat = [name for name, entry in entries.items() if entry.prior is None and entry.free.any()]
    if free := [name for name in flat if not entries[name].measurement]:
        raise ValueError(
            f"An evidence needs a proper prior for every parameter, but {listing(free)} "
            f"{'is' if len(free) == 1 else 'are'} js.Free. Give a prior such as "
            "js.Uniform(low, high), with model.with_parameters."
        )
    # A normal measurement is its own prior. Any other is a factor on a prior of about its shape.
    exact = all(not callable(entries[n].spec.sd) and entries[n].pins is None for n in flat)
    layout, args = make_layout(
        dict(entries) | {name: _as_prior(entries[name], exact) for name in flat}
    )
    others = {
        name: entry._replace(measurement=None)
        for name, entry in entries.items()
        if name not in flat
    }
    moved, moved_args = make_layout(dict(entries) | others)
    terms = _Terms(
        layout, moved, model._likelihood, model._mode, model._prior, () if exact else tuple(flat),
        model._notes.external,
    )  # fmt: skip
    arguments = _Args(
        jax.device_put(args),
        model._device_data,
        jax.device_put(moved_args._replace(blocks=(), fixed={})),
    )
    cache = model._cache(("standard", layout, model._mode, model._prior is None), arguments)

    size = model._coordinates.size
    zeros, endless = np.zeros(size), np.full(size, np.inf)
    target = Target(
        terms.log_likelihood, terms.log_prior, arguments, zeros, zeros + 1, normal_points,
        -endless, endless, zeros, cache, guard_nan=model._has_nan,
    )  # fmt: skip
    width = max(min(2048, 2**16 // size), 1)
    positions = model._elements.positions
    batcher = cache.setdefault(
        "values", Batcher(functools.partial(_values, terms, positions), width, width)
    )
    view = View(model, target, lambda z: batcher(z, arguments)[0], trust_start=False)

    pinned = any(
        entry.pins is not None
        and (
            isinstance(entry.prior, Snapshot)
            or (entry.free.any() and getattr(entry.prior, "event_ndim", 0))
        )
        for entry in entries.values()
    )
    weighted, unweighted = pinned or not exact, None
    if weighted and model._prior is not None:
        unweighted = copy.copy(model)
        unweighted._prior = None
    measurements = (lambda z: batcher(z, arguments)[1]) if flat else None
    return Standard(view, not weighted and model._prior is None, unweighted, measurements)


def _as_prior(entry: Entry, exact: bool) -> Entry:
    assert entry.measurement is not None and entry.landmarks is not None
    (observed, sd), (lower, middle, upper) = entry.measurement, entry.landmarks
    if exact:
        prior: Any = Normal(observed, sd, size=entry.shape)
    else:
        prior = TruncatedNormal(middle, upper - lower, entry.low, entry.high, size=entry.shape)
    return entry._replace(prior=prior, measurement=None)


def _from_normal(
    block: Block, z: jax.Array, args: BlockArgs, p: Mapping[str, jax.Array]
) -> tuple[jax.Array, Any]:
    """A block's values, and the log of the factor by which its fixed elements weight the prior."""
    prior: Any = block.prior_at(args, p)
    z = block.spread(z)
    if args.pins is None:
        return prior.from_normal(z), 0.0
    free = jnp.isnan(args.pins)
    if not prior.event_ndim:
        values = jnp.where(free, prior.from_normal(z), args.pins)
        return values, jnp.where(
            free, 0, prior.log_prob(values)
        ).sum() if block.conditional else 0.0
    if block.simplex:  # It is fixed as a whole.
        return args.pins, prior.log_prob(args.pins).sum()
    stand_in = Normal(prior.mean, prior.sd)
    values = jnp.where(free, stand_in.from_normal(z), args.pins)
    return values, prior.log_prob(values).sum() - jnp.where(
        free, stand_in.log_prob(values), 0
    ).sum()


def _values(terms: _Terms, positions: dict[str, np.ndarray], args: _Args) -> Tile:
    def lane(z: jax.Array) -> tuple[jax.Array, jax.Array]:
        p = terms.place(z, args)[0]
        return flat_values(p, positions), jnp.asarray(terms.moved.log_measurements(p, args.moved))

    return jax.vmap(lane)
