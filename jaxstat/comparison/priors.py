"""One likelihood under several priors."""

from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxstat.model import Free, Measured, Model
from jaxstat.model.distributions import Distribution, Normal
from jaxstat.model.entries import Entry
from jaxstat.model.snapshot import Snapshot


def with_priors(model: Model, priors: Any, name: Any) -> dict[Any, Model]:
    """A model for each label. A lone prior is that of the one parameter `name`."""
    if not isinstance(priors, Mapping) or not priors:
        raise TypeError(f"priors must be {{label: {{parameter: prior}}}}, not {priors!r}.")
    models = {}
    for label, specs in priors.items():
        if not isinstance(specs, Mapping):
            if not isinstance(name, str):
                raise TypeError(f"priors[{label!r}] must be a dict of priors by parameter name.")
            specs = {name: specs}
        models[label] = model.with_parameters(
            **{key: _keeping_measurement(model, key, spec) for key, spec in specs.items()}
        )
    return models


def union(models: list[Model]) -> Model:
    """A model whose parameters may take whatever values any of these allows."""
    bounds = np.array([(m._elements.low, -m._elements.high) for m in models])
    for model, own in zip(models, bounds, strict=True):
        if ((own <= bounds) | (np.isnan(own) & np.isnan(bounds))).all():
            return model
    first, specs, boxes = models[0], {}, {}
    for name, entry in first._elements.entries.items():
        entries = [model._elements.entries[name] for model in models]
        box = np.array(
            [[np.broadcast_to(end, entry.shape) for end in (e.low, e.high)] for e in entries]
        )
        if not all(np.array_equal(box[0], other, equal_nan=True) for other in box):
            specs[name], boxes[name] = _widest(name, entry, box), box
    log_prior = first._prior

    def allowed(p: Any) -> Any:
        inside = [
            ((box[:, 0] <= p[name]) & (p[name] <= box[:, 1])).reshape(len(box), -1).all(axis=1)
            for name, box in boxes.items()
        ]
        extra = 0.0 if log_prior is None else log_prior(p)
        return jnp.where(jnp.array(inside).all(axis=0).any(), extra, -jnp.inf)

    widest = first.with_parameters(**specs)
    widest._prior, widest._caches = Snapshot(allowed, "log_prior"), type(first._caches)()
    return widest


def _keeping_measurement(model: Model, name: str, spec: Any) -> Any:
    """Only the prior may change: a measurement or a fixed value is part of the likelihood."""
    entry = model._elements.entries.get(name)
    if entry is None:
        return spec  # The model refuses it by name.
    if entry.pins is not None:
        raise ValueError(f"{name!r} is fixed, in whole or in part, so it takes no other prior.")
    if entry.measurement and isinstance(spec, Distribution):
        return Measured(entry.spec.value, entry.spec.sd, prior=spec)
    if entry.measurement or not (isinstance(spec, Distribution | Free) or callable(spec)):
        raise TypeError(f"The prior of {name!r} is {spec!r}. Give one such as js.Uniform(0, 1).")
    return spec


def _widest(name: str, entry: Entry, box: np.ndarray) -> Any:
    low, high = box[:, 0].min(axis=0), box[:, 1].max(axis=0)
    if np.isnan(box).any() or entry.periodic or entry.simplex or entry.landmarks is None:
        raise ValueError(
            f"The priors of {name!r} have different supports, which cannot be joined because they "
            "move, wrap or follow other parameters. Compare with each prior in turn."
        )
    if entry.measurement is None:
        return Free(np.broadcast_to(entry.landmarks[1], entry.shape), low, high)
    lower, middle, upper = entry.landmarks
    wide = Normal(middle, 10 * (upper - lower)).truncate(low, high)
    return Measured(entry.spec.value, entry.spec.sd, prior=wide)
