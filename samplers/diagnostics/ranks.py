"""Rank normalisation, which is most of the cost of checking draws."""

import functools
from statistics import NormalDist

import numpy as np


def normal_scores(values: np.ndarray, out: np.ndarray) -> np.ndarray:
    """Write the normal score of each value's rank in its row, with ties averaged.

    Returns the flat indices that sort each row.

    Values that differ only in their last bits count as tied; centre the rows to make that harmless.
    """
    order, keys = _rough_sort(values)
    _write_scores(order, keys, out)
    return order


def exact_scores(values: np.ndarray, out: np.ndarray) -> np.ndarray:
    """As `normal_scores`, for finite values of any range. Returns the sorted rows."""
    order = _rough_sort(values)[0]
    ordered = values.take(order)
    for row in np.flatnonzero((ordered[:, 1:] < ordered[:, :-1]).any(axis=1)):
        repair = ordered[row].argsort(kind="stable")  # Quick on what is nearly sorted.
        order[row], ordered[row] = order[row].take(repair), ordered[row].take(repair)
    _write_scores(order, ordered, out)
    return ordered


def _rough_sort(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The flat indices that sort each row by all but its last bits, and the bits sorted by.

    Sorting is three times as fast as `argsort`, so each value carries its index in those last bits.
    """
    index_bits = (1 << values.size.bit_length()) - 1
    keys = values.view(np.int64) & ~index_bits
    keys |= np.arange(values.size).reshape(values.shape)
    keys.view(float).sort()
    order = keys & index_bits
    keys &= ~index_bits
    return order, keys


def _write_scores(order: np.ndarray, keys: np.ndarray, out: np.ndarray) -> None:
    table = _score_table(keys.shape[1])
    new = np.ones(keys.shape, bool)
    np.not_equal(keys[:, 1:], keys[:, :-1], out=new[:, 1:])
    result = np.empty(keys.size)
    if new.all():
        result[order] = table[::2]
    else:
        edges = np.append(np.flatnonzero(new), keys.size)
        # The first and last place of a run of ties add up to twice its mean rank.
        scores = np.tile(table, len(keys)).take(edges[1:] + edges[:-1] - 1)
        result[order.ravel()] = scores.take(new.cumsum() - 1)
    out[:] = result.reshape(keys.shape)


@functools.lru_cache(maxsize=4)
def _score_table(size: int) -> np.ndarray:
    """Blom's normal scores for ranks 1, 1.5, ... size, and a spare entry to make 2 × size."""
    levels = (np.arange(size) / 2 + 5 / 8) / (size + 1 / 4)
    lower = np.interp(np.sqrt(-2 * np.log(levels)), *_quantiles())
    return np.concatenate([lower, -lower[-2::-1], [0]])


@functools.cache
def _quantiles() -> tuple[np.ndarray, np.ndarray]:
    """Normal quantiles against √(-2 ln p), in which they are near linear. SciPy imports slowly."""
    radii = np.geomspace(np.sqrt(2 * np.log(2)), 7, 4000)
    return radii, np.array([NormalDist().inv_cdf(p) for p in np.exp(-(radii**2) / 2).tolist()])
