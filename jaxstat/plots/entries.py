"""Which observed entries a plot shows, and where their bins lie."""

from typing import Any

import numpy as np

from jaxstat.model.data import as_array, shown
from jaxstat.model.names import UnknownName
from jaxstat.plots.panels import MOST_PANELS


def chosen_entries(found: list[Any], entries: Any) -> list[Any]:
    """Those whose `path` has any of the user's keys, or else the first few."""
    if entries is not None:
        entries = entries if isinstance(entries, list) else [entries]
        known = dict.fromkeys(key for each in found for key in each.path)
        if unknown := [entry for entry in entries if entry not in known]:
            raise UnknownName(unknown[0], known, "observed entry")
        found = [each for each in found if set(each.path) & set(entries)]
    return found[:MOST_PANELS]


def bin_places(x: Any, data: Any, size: int, title: str) -> tuple[str, np.ndarray]:
    """The axis's name and each bin's place, from a key of the data, centres, edges or None."""
    if x is None:
        name, places = "index", np.arange(size, dtype=float)
    elif not isinstance(x, str):
        name, places = "x", as_array(x, "x")
    elif isinstance(data, dict) and x in data:
        name, places = x, as_array(shown(data[x]), x)
    else:
        raise UnknownName(x, data if isinstance(data, dict) else (), "entry of data named")
    if places.shape == (size + 1,):
        places = (places[1:] + places[:-1]) / 2
    if places.size != size:
        raise ValueError(f"x has {places.size} values, but {title} has {size}.")
    return name, places.ravel().astype(float)
