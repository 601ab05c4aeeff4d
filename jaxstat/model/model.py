"""The model: a snapshot of a likelihood, its parameters and its data."""

import copy
import functools
import math
import numbers
from collections import OrderedDict
from collections.abc import Callable, Hashable, Mapping
from types import MappingProxyType
from typing import Any, Self

import jax
import numpy as np

from jaxstat.model import data as datasets
from jaxstat.model import measurements
from jaxstat.model.coordinates import Coordinates
from jaxstat.model.elements import Elements
from jaxstat.model.entries import Entry, conditional_entry, examples, make_entries, make_entry
from jaxstat.model.layout import make_layout
from jaxstat.model.likelihoods import DistributionLikelihood, FunctionLikelihood, Likelihood
from jaxstat.model.names import UnknownName, read_only
from jaxstat.model.relay import relaying
from jaxstat.model.snapshot import Snapshot, signature
from jaxstat.model.tracing import FINEST, Mode
from samplers.runtime.seeds import as_seed, generator

_MOST_CACHED = 64  # Structures whose compiled code a model and those derived from it keep.


class Model:
    """A log-likelihood with its parameters and data.

    The model copies the data and traces the functions when it is built, so later changes to
    either do not reach it.

    Parameters
    ----------
    log_likelihood : callable
        A pure JAX function of ``(p, data)`` that gives a scalar. `p` is a dict by name. Wrap
        any other function in `external`.
    parameters : dict
        For each name: a prior, a function of earlier entries that gives one, `Measured`, `Free`,
        or a number or array to fix it.
    data
        Any tree of array-likes. Tables become dicts of columns.
    log_prior : callable, optional
        A function of `p`, added to the log of the priors. Where it is -inf, fits stay out too.
    simulate, asimov : callable, optional
        ``simulate(key, p, data)`` and ``asimov(p, data)`` give drawn and expected values of the
        entries of the data that vary. Without `asimov`, the mean of `simulate` is used.
    """

    def __init__(
        self,
        log_likelihood: Callable[[Any, Any], Any],
        parameters: Mapping[str, Any],
        data: Any = None,
        *,
        log_prior: Callable[[Any], Any] | None = None,
        simulate: Callable[[jax.Array, Any, Any], Any] | None = None,
        asimov: Callable[[Any, Any], Any] | None = None,
    ) -> None:
        likelihood = FunctionLikelihood(log_likelihood, simulate, asimov)
        self._build(likelihood, make_entries(parameters), datasets.clean(data), log_prior)
        if self._notes.external:  # No trace can show what it returns, so call it once.
            p = self._start()
            if self._prior is None or self._prior(p) > -math.inf:
                self._evaluate(p, self._device_data, 0)

    @classmethod
    def from_distributions(
        cls,
        observe: Callable[[Any, Any], Mapping[Any, Any]],
        parameters: Mapping[str, Any],
        data: Any,
        *,
        log_prior: Callable[[Any], Any] | None = None,
    ) -> Self:
        """A model from ``observe(p, data)``, which gives ``{key of data: distribution}``.

        The log-likelihood, toys, Asimov data and predictions all follow from it.
        """
        model = cls.__new__(cls)
        model._build(
            DistributionLikelihood(observe),
            make_entries(parameters),
            datasets.clean(data),
            log_prior,
        )
        return model

    @property
    def parameters(self) -> Mapping[str, Any]:
        """What was given for each parameter; for one that is wholly fixed, its value."""
        entries = self._elements.entries.items()
        return MappingProxyType(
            {n: e.spec if e.free.any() else read_only(e.fixed) for n, e in entries}
        )

    @property
    def data(self) -> Any:
        """The model's own copy of the data."""
        return datasets.shown(self._data)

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
                choices, entry = entry.choices, make_entry(name, specs[name], entries)
                if choices is not None and entry.pins is not None:
                    offered = np.isin(entry.pins, choices).all()  # If so, an integer stays one.
                    entry = entry._replace(choices=choices if offered else None)
            elif isinstance(entry.prior, Snapshot):  # Its shape may follow from one that changed.
                entry = conditional_entry(name, entry.spec, entry.prior, entries)._replace(
                    pins=entry.pins
                )
            entries[name] = entry
        return self._derived(entries)

    def with_data(self, data: Any) -> Self:
        """A model with these entries of the data replaced. The same shapes compile nothing.

        A toy's entry ``"Measured"`` replaces what was observed of `Measured` parameters.
        """
        data, observed = measurements.split(
            datasets.clean(data), self._elements.entries, self._data
        )
        model = copy.copy(self)
        if observed:
            model._set_parameters(measurements.remeasured(self._elements.entries, observed))
        model._set_data(datasets.replaced(self._data, data))
        return model

    def log_likelihood(self, values: Mapping[str, Any]) -> Any:
        """The log-likelihood, with the terms of `Measured` parameters. JAX can transform this.

        `values` must hold every free parameter, and may overrule fixed ones.
        """
        result = self._evaluate(self._elements.complete(values), self._device_data, FINEST)
        return result if isinstance(result, jax.core.Tracer) else float(result)

    def simulate(self, values: Mapping[str, Any], n: int, *, seed: Any = None) -> Any:
        """`n` toys at these values: the entries that vary, with a leading axis, for `fit_many`.

        `Measured` values are drawn again too, under the key ``"Measured"``.
        """
        if not isinstance(n, numbers.Real) or isinstance(n, bool) or not (n >= 1 and n % 1 == 0):
            raise ValueError(f"n is {n!r}. Pass a whole number of toys, 1 or more.")
        p, rng = self._elements.complete(values), generator(as_seed(seed), 0)
        toys = self._likelihood.simulate(p, self._data, int(n), rng)
        drawn = measurements.simulate(self._elements.entries, p, int(n), rng)
        return measurements.join(toys, drawn, self._data)

    def asimov(self, values: Mapping[str, Any]) -> Any:
        """The expected data at these values, for `with_data`. Events become weighted nodes."""
        p = self._elements.complete(values)
        expected = self._likelihood.asimov(p, self._data, Mode(self._refinement_for(p)))
        return measurements.join(
            expected, measurements.expected(self._elements.entries, p), self._data
        )

    def __repr__(self) -> str:
        lines = [f"  {name}: {spec}" for name, spec in self.parameters.items()]
        count = self._elements.size
        shown = lines if len(lines) <= 30 else [*lines[:29], f"  ... and {len(lines) - 29} more"]
        return "\n".join([f"Model with {count} free parameter{'s' * (count > 1)}", *shown])

    def _build(
        self, likelihood: Likelihood, entries: dict[str, Entry], data: Any, log_prior: Any
    ) -> None:
        self._likelihood = likelihood
        self._prior = None if log_prior is None else Snapshot(log_prior, "log_prior")
        self._caches: OrderedDict[Hashable, dict[Hashable, Any]] = OrderedDict()
        self._mode = Mode()
        self._set_parameters(entries)
        self._set_data(data)

    def _with_unchecked(self, data: Any) -> Self:
        """A model on cleaned data, whose values may be at fault."""
        model = copy.copy(self)
        model._data, model._device_data, model._has_nan = data, jax.device_put(data), False
        model._check_functions()
        return model

    def _in_mode(self, **changes: Any) -> Self:
        model = copy.copy(self)
        model._mode = self._mode._replace(**changes)
        return model

    def _refinement_for(self, p: Mapping[str, Any]) -> int:
        """The coarsest quadrature, from the present one on, that is good enough at a point."""
        if not self._notes.integrates:
            return self._mode.refinement
        exact = float(self._evaluate(p, self._device_data, FINEST))
        if exact == -math.inf:
            return self._mode.refinement
        for refinement in range(self._mode.refinement, FINEST):
            error = abs(float(self._evaluate(p, self._device_data, refinement)) - exact)
            # At the last, settle for an error in the total that is small beside its noise.
            if error <= (1e-4 if refinement < FINEST - 1 else 0.02 * math.sqrt(1 + abs(exact))):
                return refinement
        return FINEST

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
        self._likelihood.check_events(examples(self._elements.entries), data, data, "data")
        self._device_data = jax.device_put(data)
        self._check_nan()

    def _check_functions(self) -> None:
        p = examples(self._elements.entries)
        self._notes = self._likelihood.inspect(p, self._data)
        if self._prior is not None:
            self._prior.require_scalar(p)

    def _start(self) -> OrderedDict[str, np.ndarray]:
        start = self._elements.point(self._coordinates.start_values())
        return OrderedDict((name, np.asarray(value)) for name, value in start.items())

    def _check_nan(self) -> None:
        """Refuse NaN in the data, unless the likelihood keeps it out of its value."""
        places = datasets.nan_entries(self._data)
        self._has_nan = bool(places)
        if not places:
            return
        p = self._start()
        leaves, structure = jax.tree.flatten(self._data)

        def is_nan(spared: int | None) -> bool:
            filled = [
                np.nan_to_num(leaf, nan=1.0) if position in places and position != spared else leaf
                for position, leaf in enumerate(leaves)
            ]
            return math.isnan(self._evaluate(p, jax.tree.unflatten(structure, filled), 0))

        if not is_nan(None):
            for position, place in places.items():
                if is_nan(position):
                    raise ValueError(
                        f"{place} is NaN or masked, and reaches the likelihood. Remove such "
                        "entries, or leave their terms out with jnp.where(mask, terms, 0)."
                    )

    def _evaluate(self, p: Mapping[str, Any], data: Any, refinement: int) -> jax.Array:
        mode = Mode(refinement * self._notes.integrates)
        cache = self._cache("point", None)
        if mode not in cache:
            cache[mode] = jax.jit(
                functools.partial(total_log_likelihood, self._likelihood, self._layout, mode)
            )
        with relaying(self._notes.external):
            value = cache[mode](p, self._coordinates.args, data)
            return jax.block_until_ready(value) if self._notes.external else value

    def _cache(self, purpose: Hashable, args: Any) -> dict[Hashable, Any]:
        """The store of compiled code for this structure, shared with related models."""
        key = (purpose, self._layout, signature(args))
        self._caches[key] = cache = self._caches.pop(key, {})
        if len(self._caches) > _MOST_CACHED:
            self._caches.popitem(last=False)
        return cache


def require_model(model: Any) -> Model:
    """The model, if it is one."""
    if not isinstance(model, Model):
        raise TypeError(
            f"Expected js.Model(log_likelihood, parameters, data), not a {type(model).__name__}."
        )
    return model


def total_log_likelihood(
    likelihood: Likelihood, layout: Any, mode: Mode, p: Any, args: Any, data: Any
) -> jax.Array:
    """The user's function and the measurements together."""
    return likelihood(p, data, mode) + layout.log_measurements(p, args)
