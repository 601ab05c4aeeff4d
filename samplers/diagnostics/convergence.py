"""Rank-normalised R-hat and effective sample sizes.

After Vehtari et al. 2021 (arXiv:1903.08008), and Margossian et al. (arXiv:2110.13017) for nested
R-hat. They are written in NumPy because BlackJAX's compile anew for every number of draws, and
pass chains that never moved; here those get an infinite R-hat and no effective draws.
"""

import functools
import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from samplers.runtime.device import parallel_map

_VALUES_PER_CHUNK = 2**16  # What stays in a core's cache.


class Summary(NamedTuple):
    """Diagnostics of each parameter. `ess_folded` is that of the distance from the median."""

    rhat: np.ndarray
    ess_bulk: np.ndarray
    ess_tail: np.ndarray
    ess_folded: np.ndarray


def summarise(draws: ArrayLike, *, superchains: int | None = None) -> Summary:
    """All diagnostics of draws shaped (chain, draw, ...), from one pass over them.

    R-hat is the split kind, or, given `superchains`, the nested kind, which compares that many
    runs of consecutive chains. The chains of a superchain should have started at one point.
    """
    array = np.asarray(draws, dtype=float)
    if array.ndim < 2 or array.shape[1] < 4:
        raise ValueError(f"Draws must be (chain, draw, ...) with 4 or more draws: {array.shape}.")
    chains, length = array.shape[:2]
    if superchains is not None and (superchains < 2 or chains % superchains):
        raise ValueError(f"superchains={superchains} must be 2 or more and divide {chains} chains.")
    columns = array.reshape(chains, length, -1)
    step = max(_VALUES_PER_CHUNK // (chains * length), 1)
    parts = parallel_map(
        lambda start: _summarise(columns[..., start : start + step], superchains),
        range(0, columns.shape[2], step),
    )
    return Summary(*np.concatenate(parts, axis=1).reshape(4, *array.shape[2:]))


def rhat(draws: ArrayLike, *, superchains: int | None = None) -> np.ndarray:
    """The larger of the rank-normalised R-hats of the draws and of their folded values."""
    return summarise(draws, superchains=superchains).rhat


def ess_bulk(draws: ArrayLike) -> np.ndarray:
    """The effective sample size of the rank-normalised draws."""
    return summarise(draws).ess_bulk


def ess_tail(draws: ArrayLike) -> np.ndarray:
    """The smaller of the effective sample sizes of the 5% and 95% quantiles."""
    return summarise(draws).ess_tail


def rhat_limit(parameters: int, groups: int) -> float:
    """The usual 1.01, raised so that the worst of many parameters passes as easily as a few do.

    The excess of R-hat over 1 is a chi-square in the number of groups compared, whose quantiles
    are taken here by the Wilson-Hilferty approximation.
    """

    def quantile(tests: int) -> float:
        spread = 2 / (9 * (groups - 1))
        return (1 - spread + math.sqrt(spread) * NormalDist().inv_cdf(1 - 0.5 / tests)) ** 3

    return 1 + 0.01 * max(quantile(parameters) / quantile(30), 1)


def _summarise(draws: np.ndarray, superchains: int | None) -> np.ndarray:
    chains, length, count = draws.shape
    half = length // 2
    series = np.empty((4, count, 2 * chains, half))
    split = np.empty((count, chains, 2, half))
    split[:, :, 0] = draws[:, :half].transpose(2, 0, 1)
    split[:, :, 1] = draws[:, -half:].transpose(2, 0, 1)
    values = split.reshape(count, -1)
    bulk, folded, lower, upper = series.reshape(4, count, -1)

    with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
        ordered = _normal_scores(values, out=bulk)
        size = values.shape[1]
        median = (ordered[:, size // 2 - 1] + ordered[:, size // 2]) / 2
        _normal_scores(np.abs(values - median[:, None]), out=folded)
        if length % 2:  # The quantiles count the middle draws, which splitting leaves out.
            ordered = np.sort(draws.reshape(-1, count).T)
        for indicator, level in ((lower, 0.05), (upper, 0.95)):
            indicator[:] = values <= ordered[:, int(level * (ordered.shape[1] - 1)), None]

        means = series.mean(axis=-1)
        series -= means[..., None]
        covariance = _mean_autocovariance(series)
        within = covariance[..., 0] * half / (half - 1)
        pooled = covariance[..., 0] + means.var(axis=-1, ddof=1)
        correlation = 1 - (within[..., None] - covariance) / pooled[..., None]
        ess = np.where(pooled > 0, size / _autocorrelation_time(correlation, size), size)
        if superchains is None:
            ratio = pooled[:2] / within[:2]
        else:
            grouped = means[:2].reshape(2, count, superchains, -1)
            inside = within[:2] + grouped.var(axis=-1, ddof=1).mean(axis=-1)
            ratio = 1 + grouped.mean(axis=-1).var(axis=-1, ddof=1) / inside

    summary = np.stack([np.sqrt(np.fmax(*ratio)), ess[0], np.minimum(ess[2], ess[3]), ess[1]])
    frozen = (split[..., 0] == split[..., -1]).all(axis=(1, 2)) & (within[0] < 1e-20)
    summary[:, frozen | ~np.isfinite(ordered[:, [0, -1]]).all(axis=1)] = [[np.inf], [0], [0], [0]]
    return summary


def _normal_scores(values: np.ndarray, out: np.ndarray) -> np.ndarray:
    """Write the normal score of each value's rank in its row, ties averaged. Returns sorted rows."""
    count, size = values.shape
    order = np.argsort(values, axis=1)
    order += size * np.arange(count)[:, None]
    ordered = values.take(order)
    new = np.ones((count, size), bool)
    new[:, 1:] = ordered[:, 1:] != ordered[:, :-1]
    first = np.flatnonzero(new)
    lengths = np.diff(first, append=count * size)
    scores = _score_table(size).take(2 * (first % size) + lengths - 1)
    out.reshape(-1)[order.reshape(-1)] = np.repeat(scores, lengths)
    return ordered


@functools.lru_cache(maxsize=4)
def _score_table(size: int) -> np.ndarray:
    """Blom's normal scores for ranks 1, 1.5, ... size. SciPy takes too long to import."""
    levels = (np.arange(size) / 2 + 5 / 8) / (size + 1 / 4)
    lower = np.fromiter(map(NormalDist().inv_cdf, levels.tolist()), float, size)
    return np.concatenate([lower, -lower[-2::-1]])


def _mean_autocovariance(series: np.ndarray) -> np.ndarray:
    """The autocovariance of centred series (..., chain, draw), averaged over chains."""
    chains, length = series.shape[-2:]
    padded = min(2 ** math.ceil(math.log2(2 * length / f)) * f for f in (1, 3, 5))
    spectrum = np.fft.rfft(series, int(padded)).view(float)
    power = np.einsum("...cf,...cf->...f", spectrum, spectrum)
    total = np.fft.irfft(power[..., ::2] + power[..., 1::2], int(padded))
    return total[..., :length] / (chains * length)


def _autocorrelation_time(correlation: np.ndarray, size: int) -> np.ndarray:
    """Geyer's initial monotone sequence estimate, as in Stan."""
    correlation[..., 0] = 1
    last = max((correlation.shape[-1] - 3) // 2, 0)
    even = correlation[..., 0 : 2 * last + 1 : 2]
    pairs = even + correlation[..., 1 : 2 * last + 2 : 2]
    positive = np.logical_and.accumulate(pairs[..., :last] > 0, axis=-1)
    total = (np.minimum.accumulate(pairs[..., :last], axis=-1) * positive).sum(axis=-1)
    end = positive.sum(axis=-1)[..., None]
    end_even, end_pair = (np.take_along_axis(a, end, axis=-1)[..., 0] for a in (even, pairs))
    extra = np.where(end_pair >= 0, end_even, np.maximum(end_even, 0))
    return np.maximum(2 * total - 1 + extra, 1 / math.log10(size))
