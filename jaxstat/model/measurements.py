"""The observed values of `Measured` parameters, which toys carry beside the data."""

from collections.abc import Iterator, Mapping
from typing import Any

import jax
import numpy as np

from jaxstat.model.distributions import Distribution, Normal
from jaxstat.model.entries import Entry
from jaxstat.model.likelihoods.distributed import draw_many, expectation
from jaxstat.model.names import UnknownName
from jaxstat.model.parameters import Measured
from jaxstat.model.snapshot import Snapshot

KEY = "Measured"


def simulate(
    entries: Mapping[str, Entry], p: Mapping[str, Any], count: int, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """Each measurement, made again `count` times at a point."""
    return {
        name: draw_many(distribution, shape, count, rng, f"The measurement of {name!r}")
        for name, distribution, shape in _distributions(entries, p)
    }


def expected(entries: Mapping[str, Entry], p: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """The mean of each measurement at a point."""
    return {name: expectation(d, shape) for name, d, shape in _distributions(entries, p)}


def join(varying: Any, observed: dict[str, np.ndarray], data: Any) -> Any:
    """One dataset, from the entries that vary and the measurements."""
    if not observed:
        return varying
    if not isinstance(varying, Mapping) or (isinstance(data, Mapping) and KEY in data):
        raise ValueError(
            f"Toys keep their measurements under the key {KEY!r}, so a model with Measured "
            "parameters needs its data as a dict without that key."
        )
    return {**varying, KEY: observed}


def split(dataset: Any, entries: Mapping[str, Entry], data: Any) -> tuple[Any, dict[str, Any]]:
    """The inverse of `join`, for a cleaned dataset."""
    if (
        not isinstance(dataset, dict)
        or KEY not in dataset
        or KEY in (data if isinstance(data, dict) else ())
    ):
        return dataset, {}
    observed = dataset.pop(KEY)
    measured = [name for name, entry in entries.items() if entry.measurement]
    if not isinstance(observed, dict):
        raise TypeError(f"The entry {KEY!r} must be a dict by parameter name.")
    for name in observed:
        if name not in measured:
            raise UnknownName(name, measured, "Measured parameter")
    return dataset if dataset or data is not None else None, observed


def remeasured(entries: Mapping[str, Entry], observed: Mapping[str, Any]) -> dict[str, Entry]:
    """The entries, with other values observed."""
    changed = dict(entries)
    for name, value in observed.items():
        entry = entries[name]
        assert entry.measurement is not None
        old, sd = entry.measurement
        if np.shape(value) != old.shape:
            raise ValueError(f"{KEY}[{name!r}] has shape {np.shape(value)}, but needs {old.shape}.")
        spec = Measured(value, entry.spec.sd, prior=entry.spec.prior)
        changed[name] = entry._replace(spec=spec, measurement=(spec.value, sd))
    return changed


def _distributions(
    entries: Mapping[str, Entry], p: Mapping[str, Any]
) -> Iterator[tuple[str, Distribution, tuple[int, ...]]]:
    for name, entry in entries.items():
        if entry.measurement:
            observed, sd = entry.measurement
            made = (
                jax.tree.map(np.asarray, sd(p[name]))
                if isinstance(sd, Snapshot)
                else Normal(p[name], sd)
            )
            yield name, made, observed.shape
