"""Distributions as plain data, for files."""

from typing import Any

import numpy as np

from jaxstat.model import distributions
from jaxstat.model.distributions import Categorical, Distribution, _compound
from jaxstat.model.names import read_only

_FAMILIES = {
    name: family
    for name, family in (vars(_compound) | vars(distributions)).items()
    if isinstance(family, type) and issubclass(family, Distribution)
}


def recorded(value: Any) -> Any:
    """A distribution as a dict of its family and attributes; None if it holds a function."""
    if not isinstance(value, Distribution):
        return value
    family = type(value).__name__
    if family not in _FAMILIES or family in ("Density", "PoissonProcess"):
        return None
    if isinstance(value, Categorical):
        return {"family": family, "probs": value.probs, "values": value.values}
    leaves, static = value._flatten()
    arguments = [recorded(leaf) for leaf in leaves]
    if any(new is None and old is not None for new, old in zip(arguments, leaves, strict=True)):
        return None
    return {"family": family, "arguments": arguments, "options": static}


def rebuilt(record: Any) -> Any:
    if not isinstance(record, dict):
        return record if record is None else np.asarray(read_only(record), float)
    if "probs" in record:
        return Categorical(record["probs"], record["values"])
    return _FAMILIES[record["family"]]._unflatten(
        record["options"], map(rebuilt, record["arguments"])
    )
