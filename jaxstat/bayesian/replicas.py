"""Data beside their replicas, as rows of bins, and the default measures of their discrepancy."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxstat.model.distributions import Events, axis_edges
from jaxstat.model.names import UnknownName

Path = tuple[Any, ...]
Windows = Mapping[Path, tuple[Any, Any]]


class Series(NamedTuple):
    """An entry of the data, or a histogram of events along one axis."""

    path: Path
    name: str
    edges: np.ndarray | None  # Of a histogram.
    values: np.ndarray  # The data, and then each replica. NaN where the data are masked.


def entries(replicas: Any, data: Any, path: Path = ()) -> Iterator[tuple[Path, Any, Any]]:
    """Each entry that varies: where it is, what was observed, and its replicas."""
    if isinstance(replicas, Mapping | tuple | list):
        for key in replicas if isinstance(replicas, Mapping) else range(len(replicas)):
            if isinstance(data, Mapping) and key not in data:
                raise UnknownName(key, data, "entry of data named")
            yield from entries(replicas[key], data[key], (*path, key))
    else:
        yield path, data, replicas


def dataset(replicas: Any, data: Any, index: int | None) -> Any:
    """One replica in the form of the whole data; with no index, the data. Events lose padding."""
    if isinstance(replicas, Mapping):
        return {k: dataset(replicas[k], v, index) if k in replicas else v for k, v in data.items()}
    if isinstance(replicas, tuple | list):
        parts = (dataset(*pair, index) for pair in zip(replicas, data, strict=True))
        return getattr(data, "_make", type(data))(parts)
    entry = data if index is None else replicas[index]
    if isinstance(replicas, Events):
        events = _real(entry)
        return events if isinstance(data, Events) else events.values
    return np.ma.array(entry, mask=data.mask) if np.ma.is_masked(data) else entry


def binned(replicas: Any, data: Any, windows: Windows) -> list[Series]:
    """Every entry that varies as a row of bins."""
    found = []
    for path, observed, drawn in entries(replicas, data):
        name = " / ".join(map(str, path)) or "data"
        if isinstance(drawn, Events):
            found += _histograms(path, name, _real(observed), drawn, windows.get(path))
            continue
        if drawn.shape[1:] != np.shape(observed):
            raise ValueError(
                f"simulate gives {name!r} the shape {drawn.shape[1:]}, but the data have "
                f"{np.shape(observed)}. Return that shape, or js.Events for events."
            )
        first = np.ma.filled(np.ma.asarray(observed, float), np.nan).ravel()
        values = np.vstack([first, np.ma.getdata(drawn).reshape(len(drawn), -1)])
        values[:, ~np.isfinite(first)] = np.nan
        found.append(Series(path, name, None, values))
    return found


def discrepancies(series: list[Series]) -> dict[str, np.ndarray]:
    """Three measures of the residuals, for the data and each replica. High values are bad.

    Residuals are taken from the mean and sd of all rows together, which treats the data just as it
    does a replica, and so keeps tail probabilities exact.
    """
    found: dict[str, np.ndarray] = {}
    for each in series:
        values = each.values[:, ~np.isnan(each.values[0])]
        if (values >= 0).all() and not (values[1:] % 1).any():  # This power unskews small counts.
            values = values ** (2 / 3)
        residuals = standardised(values)
        squares = np.square(residuals)
        measures = {"χ²": squares.sum(axis=1)}
        if residuals.shape[1] > 3:
            measures["largest residual"] = np.sqrt(squares.max(axis=1))
            products = np.vecdot(residuals[:, 1:], residuals[:, :-1])
            measures["neighbour correlation"] = products / np.maximum(measures["χ²"], 1e-300)
        prefix = f"{each.name}: " * (len(series) > 1)
        found |= {prefix + name: values for name, values in measures.items()}
    return found


def statistics(statistic: Any, replicas: Any, data: Any, count: int) -> dict[str, np.ndarray]:
    """The user's functions of the data and of each replica, as numbers by name."""
    functions: Mapping[Any, Callable[[Any], Any]] = statistic
    rows = []
    for index in (None, *range(count)):
        one, row = dataset(replicas, data, index), {}
        for name, function in functions.items():
            result = function(one)
            for label, value in result.items() if isinstance(result, Mapping) else [(name, result)]:
                row[str(label)] = _number(label, value, index)
        rows.append(row)
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


def standardised(values: np.ndarray) -> np.ndarray:
    """Each column less its mean, over its sd; 0 where it is constant."""
    shifted = values - values[0]
    shifted /= np.where((size := np.abs(shifted).max(axis=0)) > 0, size, 1)
    return (shifted - shifted.mean(axis=0)) / np.where(size > 0, shifted.std(axis=0), 1)


def _number(name: Any, value: Any, index: int | None) -> float:
    array = np.asarray(jax.device_get(value))
    if array.size != 1 or array.dtype.kind not in "biuf":
        raise TypeError(
            f"The statistic {name!r} gives {value!r:.60}. Return one number, or a dict of numbers."
        )
    if np.isnan(array):
        raise ValueError(
            f"The statistic {name!r} is NaN for {'the data' if index is None else 'a replica'}. "
            "Define it for every dataset, empty ones too."
        )
    return float(array.item())


def _real(entry: Any) -> Events:
    """Events without their padding, or those that are masked."""
    if isinstance(entry, Events):
        return entry[np.asarray(entry.weights != 0)]
    hidden = np.ma.getmaskarray(entry).any(axis=tuple(range(1, np.ndim(entry))))
    return Events.unweighted(np.ma.getdata(entry)[~hidden], np.ones((~hidden).sum(), bool))


def _histograms(
    path: Path, name: str, observed: Events, drawn: Events, window: Any
) -> list[Series]:
    if observed.weighted:
        raise ValueError(
            f"The events of {name!r} have weights, which replicas lack, so the two cannot be "
            "compared. Check a model of unweighted events."
        )
    owners, size = np.nonzero(drawn.weights)[0] + 1, int(np.prod(drawn.values.shape[2:]))
    real = _real(drawn)
    values = np.vstack([observed.values.reshape(-1, size), real.values.reshape(-1, size)])
    weights = np.r_[observed.weights, real.weights].astype(float)
    owners, rows = np.r_[np.zeros(len(observed), int), owners], len(drawn) + 1
    bins = int(np.clip(2 * (len(values) / rows) ** 0.4, 8, 60))
    found = []
    for axis, x in enumerate(values.T):
        if window is None:
            edges = np.histogram_bin_edges(x, bins)
        else:
            edges = axis_edges(np.ravel(window[0])[axis], np.ravel(window[1])[axis], bins)
        cells = owners * bins + np.searchsorted(edges[1:-1], x, side="right")
        counts = np.bincount(cells, weights, rows * bins).reshape(rows, bins).astype(float)
        found.append(Series(path, name + f"[{axis}]" * (drawn.values.ndim > 2), edges, counts))
    return found
