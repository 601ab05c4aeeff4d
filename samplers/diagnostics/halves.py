"""R-hat and the effective sample size of any series, from the halves of its chains."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

SHORT_LAGS = 15
_LONG_SERIES = 400  # Draws, beyond which it pays to try a quarter of the lags first.


def effective_sizes(padded: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The ESS, the mean of each half-chain and the variance within them.

    The series are (..., draw, half-chain), end in `SHORT_LAGS` draws of zero, and are overwritten.
    """
    series = padded[..., :-SHORT_LAGS, :]
    half = series.shape[-2]
    size = half * series.shape[-1]
    means = np.full(half, 1 / half) @ series
    series -= means[..., None, :]
    between = means.var(axis=-1, ddof=1)
    variance, time = _autocorrelation(padded, between, size)
    return np.where(variance + between > 1e-20, size / time, size), means, variance


def variance_ratio(
    means: np.ndarray, variance: np.ndarray, half: int, superchains: int | None
) -> np.ndarray:
    """The square of split R-hat or, given `superchains`, of nested R-hat."""
    within = variance * half / (half - 1)
    if superchains is None:
        return (variance + means.var(axis=-1, ddof=1)) / within
    grouped = means.reshape(*variance.shape, superchains, -1)
    inside = within + grouped.var(axis=-1, ddof=1).mean(axis=-1)
    return 1 + grouped.mean(axis=-1).var(axis=-1, ddof=1) / inside


def autocovariance(series: np.ndarray, lags: int) -> np.ndarray:
    """At the first lags of centred series (row, chain, draw), averaged over the chains."""
    chains, length = series.shape[1:]
    points = min(2 ** math.ceil(math.log2((length + lags) / f)) * f for f in (1, 3, 5))
    parts = np.fft.rfft(np.ascontiguousarray(series), points).view(float)
    squares = np.einsum("rck,rck->rk", parts, parts)
    power = squares[:, ::2] + squares[:, 1::2]
    return np.fft.irfft(power, points)[:, :lags] / (chains * length)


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

    lagged = sliding_window_view(flat, size, axis=1)[:, : min(SHORT_LAGS, length) * chains : chains]
    covariance = np.vecdot(lagged, lagged[:, :1]) / size
    time, unfinished = estimate(covariance, between)
    for lags in (length // 4, length) if length > _LONG_SERIES else (length,):
        if lags > SHORT_LAGS and (left := np.flatnonzero(unfinished)).size:
            slow = flat[left, :size].reshape(-1, length, chains).swapaxes(1, 2)
            time[left], unfinished[left] = estimate(autocovariance(slow, lags), between[left])
    return covariance[:, 0].reshape(padded.shape[:-2]), time.reshape(padded.shape[:-2])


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
