"""Rank normalisation, which is most of the cost of checking draws."""

import functools
from statistics import NormalDist

import numpy as np


def normal_scores(values: np.ndarray, out: np.ndarray) -> np.ndarray:
    """Write the normal score of each value's rank in its row, with ties averaged.

    Returns the flat indices that sort each row.

    Sorting is three times as fast as `argsort`, so each value carries its index in its last bits.
    Values that differ only there count as tied; centre the rows to make that harmless.
    """
    size = values.shape[1]
    index_bits = (1 << values.size.bit_length()) - 1
    keys = values.view(np.int64) & ~index_bits
    keys |= np.arange(values.size).reshape(values.shape)
    keys.view(float).sort()
    order = (keys & index_bits).ravel()
    keys &= ~index_bits

    new = np.ones(values.shape, bool)
    np.not_equal(keys[:, 1:], keys[:, :-1], out=new[:, 1:])
    edges = np.append(np.flatnonzero(new), values.size)
    # The first and last place of a run of ties add up to twice its mean rank.
    scores = np.tile(_score_table(size), len(values)).take(edges[1:] + edges[:-1] - 1)
    result = np.empty(values.size)
    result[order] = scores.take(new.cumsum() - 1)
    out[:] = result.reshape(values.shape)
    return order.reshape(values.shape)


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
