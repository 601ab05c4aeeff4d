"""Rank-normalised R-hat and effective sample sizes.

After Vehtari et al. 2021 (arXiv:1903.08008), and Margossian et al. (arXiv:2110.13017) for nested
R-hat. They are written in NumPy because BlackJAX's compile anew for every number of draws, and
pass chains that never moved; here those get an infinite R-hat and no effective draws.
"""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from samplers.diagnostics.ranks import normal_scores
from samplers.runtime.device import parallel_map

_VALUES_PER_CHUNK = 2**17  # What stays in a core's cache.
_SHORT_LAGS = 15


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
    pieces = max(-(-array.size // _VALUES_PER_CHUNK), 1 + (2.5 * array.size > _VALUES_PER_CHUNK))
    step = -(-columns.shape[2] // pieces)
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
    half, size = length // 2, length // 2 * 2 * chains
    # With half-chains on the last axis, a lag is a shift of the whole flat row.
    split = np.empty((count, half, chains, 2))
    split[..., 0], split[..., 1] = draws[:, :half].T, draws[:, -half:].T
    values = split.reshape(count, size)
    padded = np.zeros((4, count, half + _SHORT_LAGS, 2 * chains))
    series = padded[:, :, :half]
    bulk, folded, lower, upper = padded.reshape(4, count, -1)[..., :size]

    with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
        order = normal_scores(values - values[:, :1], bulk)
        middle = values.take(order[:, size // 2 - 1 : size // 2 + 1])
        normal_scores(np.abs(values - middle.mean(axis=1, keepdims=True)), folded)
        # The quantiles count the middle draws, which splitting leaves out.
        places = [int(level * (chains * length - 1)) for level in (0.05, 0.95)]
        if length % 2:
            quantiles = np.sort(np.concatenate([values, draws[:, half].T], axis=1))[:, places]
        else:
            quantiles = values.take(order[:, places])
        np.less_equal(values, quantiles[:, :1], lower)
        np.less_equal(values, quantiles[:, 1:], upper)

        means = np.full(half, 1 / half) @ series
        series -= means[:, :, None]
        between = means.var(axis=-1, ddof=1)
        variance, time = _autocorrelation(padded, between, size)
        within = variance * half / (half - 1)
        ess = np.where(variance + between > 1e-20, size / time, size)
        if superchains is None:
            ratio = (variance + between)[:2] / within[:2]
        else:
            grouped = means[:2].reshape(2, count, superchains, -1)
            inside = within[:2] + grouped.var(axis=-1, ddof=1).mean(axis=-1)
            ratio = 1 + grouped.mean(axis=-1).var(axis=-1, ddof=1) / inside

    summary = np.stack([np.sqrt(np.fmax(*ratio)), ess[0], np.minimum(ess[2], ess[3]), ess[1]])
    broken = (within[0] < 1e-20) | ~np.isfinite(values.sum(axis=1))
    summary[:, broken] = [[np.inf], [0], [0], [0]]
    return summary


def _autocorrelation(
    padded: np.ndarray, between: np.ndarray, size: int
) -> tuple[np.ndarray, np.ndarray]:
    """The variance within chains and the autocorrelation time of centred series (..., draw, chain).

    A few lags by direct products settle most series, at a fraction of the cost of an FFT.
    """
    chains = padded.shape[-1]
    length = size // chains
    flat, between = padded.reshape(between.size, -1), between.reshape(-1, 1)

    def estimate(covariance: np.ndarray, between: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        within = covariance[:, :1] * length / (length - 1)
        correlation = 1 - (within - covariance) / (covariance[:, :1] + between)
        return _geyer_time(correlation, size)

    lagged = sliding_window_view(flat, size, axis=1)[
        :, : min(_SHORT_LAGS, length) * chains : chains
    ]
    covariance = np.vecdot(lagged, lagged[:, :1]) / size
    time, unfinished = estimate(covariance, between)
    if length > _SHORT_LAGS and unfinished.any():
        slow = flat[unfinished, :size].reshape(-1, length, chains).swapaxes(1, 2)
        points = min(2 ** math.ceil(math.log2(2 * length / f)) * f for f in (1, 3, 5))
        spectrum = np.fft.rfft(np.ascontiguousarray(slow), points)
        power = (spectrum.real**2 + spectrum.imag**2).sum(axis=1)
        time[unfinished] = estimate(
            np.fft.irfft(power, points)[:, :length] / size, between[unfinished]
        )[0]
    return covariance[:, 0].reshape(padded.shape[:2]), time.reshape(padded.shape[:2])


def _geyer_time(correlation: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Geyer's initial monotone sequence estimate, as in Stan, and where it ran out of lags."""
    correlation[..., 0] = 1
    last = max((correlation.shape[-1] - 3) // 2, 0)
    even = correlation[..., 0 : 2 * last + 1 : 2]
    pairs = even + correlation[..., 1 : 2 * last + 2 : 2]
    positive = np.logical_and.accumulate(pairs[..., :last] > 0, axis=-1)
    total = (np.minimum.accumulate(pairs[..., :last], axis=-1) * positive).sum(axis=-1)
    end = np.arange(len(pairs)), positive.sum(axis=-1)
    end_even, end_pair = even[end], pairs[end]
    extra = np.where(end_pair >= 0, end_even, np.maximum(end_even, 0))
    return np.maximum(2 * total - 1 + extra, 1 / math.log10(size)), end_pair > 0
