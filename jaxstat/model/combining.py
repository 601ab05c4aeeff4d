"""`combine`."""

from collections import OrderedDict
from collections.abc import Hashable, Mapping
from typing import Any

import jax
import numpy as np

from jaxstat.model.entries import Entry, conditional_entry, examples
from jaxstat.model.likelihoods.combined import CombinedLikelihood, subset
from jaxstat.model.model import Model
from jaxstat.model.snapshot import Snapshot


def combine(models: Mapping[Any, Model]) -> Model:
    """The joint model of independent datasets. Its data are ``{name: data}``.

    Parameters of one name are shared and must be specified alike. Their prior or measurement
    counts once, as does a `log_prior` that several models have.
    """
    if (
        not isinstance(models, Mapping)
        or not models
        or not all(isinstance(m, Model) for m in models.values())
    ):
        raise TypeError(f"combine needs a dict of models by name, not {models!r}.")
    entries: dict[str, Entry] = {}
    firsts: dict[str, tuple[Any, Hashable]] = {}
    priors = {}
    for label, model in models.items():
        own = model._elements.entries
        for position, (name, entry) in enumerate(own.items()):
            earlier = (
                dict(list(own.items())[:position]) if isinstance(entry.prior, Snapshot) else {}
            )
            likeness = _likeness(entry, earlier)
            first, expected = firsts.setdefault(name, (label, likeness))
            if likeness != expected:
                raise ValueError(
                    f"{name!r} is {models[first].parameters[name]!r} in {first!r} but "
                    f"{model.parameters[name]!r} in {label!r}. Specify it alike to share it, "
                    "or give the two different names."
                )
            if name not in entries:
                entries[name] = _widened(name, entry, tuple(earlier), entries)
        if model._prior is not None:
            priors[model._prior.fingerprint(examples(own))] = model._prior, tuple(own)

    def log_prior(p: Any) -> Any:
        return sum(prior(subset(p, names)) for prior, names in priors.values())

    parts = {label: (m._likelihood, tuple(m._elements.entries)) for label, m in models.items()}
    data = OrderedDict((label, model._data) for label, model in models.items())
    joint = Model.__new__(Model)
    joint._build(CombinedLikelihood(parts), entries, data, log_prior if priors else None)
    return joint


def _likeness(entry: Entry, earlier: Mapping[str, Entry]) -> Hashable:
    """Equal for entries that mean the same."""
    prior, (observed, sd) = entry.prior, entry.measurement or (None, None)
    functions = []
    if isinstance(prior, Snapshot):
        functions.append(prior.fingerprint(examples(earlier)))
        prior = None
    if isinstance(sd, Snapshot):
        functions.append(sd.fingerprint(jax.ShapeDtypeStruct(entry.shape, entry.dtype)))
        sd = None
    numbers = [observed, sd, entry.pins, entry.choices]
    if entry.free.any():
        numbers += [prior, entry.low, entry.high, entry.start]
    described = tuple(
        (type(part).__name__ * (part is prior), *map(_bytes, jax.tree.leaves(part)))
        for part in numbers
    )
    return entry.shape, described, entry.periodic and bool(entry.free.any()), tuple(functions)


def _bytes(array: Any) -> bytes:
    return (np.asarray(array, float) + 0.0).tobytes()


def _widened(name: str, entry: Entry, seen: tuple[str, ...], entries: Mapping[str, Entry]) -> Entry:
    """The entry, with a hierarchical prior made to take the joint model's `p`."""
    if not isinstance(prior := entry.prior, Snapshot):
        return entry
    wide = Snapshot(lambda p: prior(subset(p, seen)), prior.title)
    return conditional_entry(name, entry.spec, wide, entries)._replace(pins=entry.pins)
