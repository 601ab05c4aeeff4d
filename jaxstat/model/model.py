"""The model: a snapshot of a likelihood, its parameters and its data."""

import copy
import functools
from collections import OrderedDict
from collections.abc import Callable, Hashable, Mapping
from types import MappingProxyType
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np

from jaxstat.model import data as datasets
from jaxstat.model.coordinates import Coordinates
from jaxstat.model.elements import Elements
from jaxstat.model.entries import Entry, conditional_entry, examples, make_entry
from jaxstat.model.layout import make_layout
from jaxstat.model.names import UnknownName, listing, read_only
from jaxstat.model.snapshot import Snapshot, signature

_MOST_CACHED = 64  # Structures whose compiled code a model and those derived from it keep.


class Model:
    """A log-likelihood with its parameters and data.

    The model copies the data and traces the functions when it is built, so later changes to
    either do not reach it.

    Parameters
    ----------
    log_likelihood : callable
        A pure JAX function of ``(p, data)`` that gives a scalar. `p` is a dict by name.
    parameters : dict
        For each name: a prior, a function of earlier entries that gives one, `Measured`, `Free`,
        or a number or array to fix it.
    data
        Any tree of array-likes. Tables become dicts of columns.
    log_prior : callable, optional
        A function of `p`, added to the log of the priors. Where it is -inf, fits stay out too.
    """

    def __init__(
        self,
        log_likelihood: Callable[[Any, Any], Any],
        parameters: Mapping[str, Any],
        data: Any = None,
        *,
        log_prior: Callable[[Any], Any] | None = None,
    ) -> None:
        if not isinstance(parameters, Mapping):
            raise TypeError(f"parameters must be a dict by name, not {parameters!r}.")
        self._likelihood = Snapshot(log_likelihood, "The log-likelihood")
        self._prior = None if log_prior is None else Snapshot(log_prior, "log_prior")
        self._caches: OrderedDict[Hashable, dict[Hashable, Any]] = OrderedDict()
        entries: dict[str, Entry] = {}
        for name, spec in parameters.items():
            entries[name] = make_entry(name, spec, entries)
        self._set_parameters(entries)
        self._set_data(datasets.clean(data))

    @property
    def parameters(self) -> Mapping[str, Any]:
        """What was given for each parameter; for one that is wholly fixed, its value."""
        entries = self._elements.entries.items()
        return MappingProxyType(
            {n: e.spec if e.free.any() else read_only(e.pins) for n, e in entries}
        )

    @property
    def data(self) -> Any:
        """The model's own copy of the data."""
        return jax.tree.map(read_only, self._data)

    @property
    def names(self) -> tuple[str, ...]:
        """The free parameters in flat order, arrays by element."""
        return self._elements.names

    def fix(self, /, **values: Any) -> Self:
        """A model with these parameters, or elements such as ``**{"theta[3]": 0}``, held fixed.

        A fixed `Measured` keeps its term in the likelihood, and a fixed member of a hierarchy
        still informs the parameters above it.
        """
        entries = dict(self._elements.entries)
        for name, pins in self._elements.read(values, "fix").items():
            entry = entries[name]
            if entry.simplex and np.isnan(pins).any():
                raise ValueError(f"The elements of {name!r} sum to one: fix all of them or none.")
            kept = pins if entry.pins is None else np.where(np.isnan(pins), entry.pins, pins)
            entries[name] = entry._replace(pins=kept)
        return self._derived(entries)

    def with_parameters(self, /, **specs: Any) -> Self:
        """A model in which these parameters are specified anew."""
        if unknown := [name for name in specs if name not in self._elements.entries]:
            raise UnknownName(unknown[0], self._elements.entries)
        entries: dict[str, Entry] = {}
        for name, entry in self._elements.entries.items():
            if name in specs:
                entry = make_entry(name, specs[name], entries)
            elif isinstance(entry.prior, Snapshot):  # Its shape may follow from one that changed.
                entry = conditional_entry(name, entry.spec, entry.prior, entries)._replace(
                    pins=entry.pins
                )
            entries[name] = entry
        return self._derived(entries)

    def with_data(self, data: Any) -> Self:
        """A model with these entries of the data replaced. The same shapes compile nothing."""
        model = copy.copy(self)
        model._set_data(datasets.replaced(self._data, datasets.clean(data)))
        return model

    def log_likelihood(self, values: Mapping[str, Any]) -> Any:
        """The log-likelihood, with the terms of `Measured` parameters. JAX can transform this.

        `values` must hold every free parameter, and may overrule fixed ones.
        """
        entries = self._elements.entries
        traced = any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(values))
        given: dict[str, Any] = dict(values) if traced else self._elements.read(values, "values")
        p: OrderedDict[str, Any] = OrderedDict()
        for name, entry in entries.items():
            pins = np.full(entry.shape, np.nan) if entry.pins is None else entry.pins
            value = given.pop(name, pins)
            if traced and value is not pins:
                p[name] = jnp.broadcast_to(jnp.asarray(value, float), entry.shape)
                continue
            p[name] = np.where(np.isnan(value), pins, value)
            if np.isnan(p[name]).any():
                raise ValueError(
                    f"values lacks {name!r}. Give all of {listing(self._elements.varying)}."
                )
        if given:
            raise UnknownName(next(iter(given)), entries)
        result = self._evaluate(p, self._device_data)
        return result if isinstance(result, jax.core.Tracer) else float(result)

    def __repr__(self) -> str:
        lines = [f"  {name}: {spec}" for name, spec in self.parameters.items()]
        count = self._elements.size
        shown = lines if len(lines) <= 30 else [*lines[:29], f"  ... and {len(lines) - 29} more"]
        return "\n".join([f"Model with {count} free parameter{'s' * (count > 1)}", *shown])

    def _derived(self, entries: dict[str, Entry]) -> Self:
        model = copy.copy(self)
        model._set_parameters(entries)
        model._check_functions()
        return model

    def _set_parameters(self, entries: dict[str, Entry]) -> None:
        self._elements = Elements(entries)
        if not self._elements.size:
            raise ValueError(
                "The model has no free parameter. Give at least one a prior, or js.Free(start); "
                "for the value at one point, use model.log_likelihood(values)."
            )
        self._layout, args = make_layout(entries)
        self._coordinates = Coordinates(
            self._elements, self._layout, args, self._cache("maps", args)
        )

    def _set_data(self, data: Any) -> None:
        self._data = data
        self._check_functions()
        self._device_data = jax.device_put(data)
        self._check_nan()

    def _check_functions(self) -> None:
        p = examples(self._elements.entries)
        self._likelihood.require_scalar(p, self._data)
        if self._prior is not None:
            self._prior.require_scalar(p)

    def _check_nan(self) -> None:
        """Refuse NaN in the data, unless the likelihood keeps it out of its value."""
        if not (places := datasets.nan_entries(self._data)):
            return
        start = self._elements.point(self._coordinates.start_values())
        p = OrderedDict((name, np.asarray(value)) for name, value in start.items())
        leaves, structure = jax.tree.flatten(self._data)

        def is_nan(spared: int | None) -> bool:
            filled = [
                np.nan_to_num(leaf, nan=1.0) if position in places and position != spared else leaf
                for position, leaf in enumerate(leaves)
            ]
            return bool(np.isnan(self._evaluate(p, jax.tree.unflatten(structure, filled))))

        if not is_nan(None):
            for position, place in places.items():
                if is_nan(position):
                    raise ValueError(
                        f"{place} is NaN or masked, and reaches the likelihood. Remove such "
                        "entries, or leave their terms out with jnp.where(mask, terms, 0)."
                    )

    def _evaluate(self, p: Mapping[str, Any], data: Any) -> jax.Array:
        cache = self._cache("point", None)
        if not cache:
            cache["function"] = jax.jit(
                functools.partial(total_log_likelihood, self._likelihood, self._layout)
            )
        return cache["function"](p, self._coordinates.args, data)

    def _cache(self, purpose: str, args: Any) -> dict[Hashable, Any]:
        """The store of compiled code for this structure, shared with related models."""
        key = (purpose, self._layout, signature(args))
        self._caches[key] = cache = self._caches.pop(key, {})
        if len(self._caches) > _MOST_CACHED:
            self._caches.popitem(last=False)
        return cache


def total_log_likelihood(
    likelihood: Snapshot, layout: Any, p: Any, args: Any, data: Any
) -> jax.Array:
    """The user's function and the measurements together."""
    return likelihood(p, data) + layout.log_measurements(p, args)
