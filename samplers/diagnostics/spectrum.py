"""The power-spectrum test of Dunkley et al. 2005 (astro-ph/0405462).

A chain is a random walk on short scales and white noise on long ones, so the power in its Fourier
mode j is close to P0 / (1 + (j / j*)^alpha). Several chains are joined end to end.
"""

import functools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from samplers.diagnostics.columns import Statistic, measure
from samplers.diagnostics.statistics import deviations, mean_square
from samplers.runtime.device import one_blas_thread

LEAST_J_STAR, MOST_R = 20, 0.01
_FIRST_MODES, _FEWEST_MODES = 1000, 50
_BIN_WIDTH, _J_STAR_STEP = 0.15, 0.05  # In ln j.
_ALPHAS = np.linspace(1, 3.5, 26)
_FITS_AT_ONCE = 64


class Spectrum(NamedTuple):
    """The fit to the power spectrum of draws that are scaled to unit variance.

    Attributes
    ----------
    p0
        The power on the longest scales, which estimates the autocorrelation time.
    alpha, j_star
        The slope on short scales, and the mode at which the spectrum turns over.
    r
        P0 / N: the variance of the mean of all N draws, over that of one draw.
    passed
        Whether j* > 20 and r < 0.01.
    """

    p0: Any
    alpha: Any
    j_star: Any
    r: Any
    passed: Any


def spectrum_test(draws: ArrayLike) -> Spectrum:
    """The test of each parameter of draws shaped (chain, draw, ...)."""
    array = np.asarray(draws)
    return fit_spectrum(measure(array, LOG_POWER)[0], array.shape[0] * array.shape[1])


def fit_spectrum(log_power: np.ndarray, size: int) -> Spectrum:
    """Fit `LOG_POWER`, shaped (bin, ...), of `size` draws in all."""
    rows = log_power.reshape(len(log_power), -1).T
    with one_blas_thread():
        batches = np.array_split(rows, -(-len(rows) // _FITS_AT_ONCE))
        fits = np.concatenate([_fit(batch, size) for batch in batches])
    fits[np.isnan(rows[:, 0])] = np.inf, np.nan, 0
    p0, alpha, j_star = fits.T.reshape(3, *log_power.shape[1:])
    return Spectrum(p0, alpha, j_star, p0 / size, (j_star > LEAST_J_STAR) & (p0 / size < MOST_R))


def log_template(modes: Any, alpha: Any, j_star: Any) -> np.ndarray:
    """ln(P / P0)."""
    return -np.log1p(np.exp(alpha * (np.log(modes) - np.log(j_star))))


@functools.lru_cache(maxsize=4)
def bins(size: int) -> tuple[np.ndarray, np.ndarray]:
    """The geometric mean of the modes in each bin, and the edges. The first bins hold one each."""
    end = (size + 1) // 2
    edges = np.append(np.unique(np.exp(np.arange(0, np.log(end), _BIN_WIDTH)).astype(int)), end)
    return np.exp(_bin_means(np.log(np.arange(1, end)), edges)), edges


def _bin_means(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    return np.add.reduceat(values, edges[:-1] - 1, axis=-1) / np.diff(edges)


def _log_power(rows: np.ndarray) -> np.ndarray:
    """The mean of ln P in each bin. That of a periodogram is low by Euler's constant."""
    scaled, size = deviations(rows)[0], rows[0].size
    edges = bins(size)[1]
    modes = np.fft.rfft(scaled.swapaxes(1, 2).reshape(len(rows), size))[:, 1 : edges[-1]]
    logs = _bin_means(np.log(modes.real**2 + modes.imag**2 + 1e-300), edges)
    return logs - np.log(size * mean_square(scaled))[:, None] + np.euler_gamma


def _fit(log_power: np.ndarray, size: int) -> np.ndarray:
    """Least squares in ln P: first to 1000 modes, and then, twice, to those below 10 j*."""
    modes, edges = bins(size)
    grid, templates, squares = _templates(size)
    last = np.full((len(log_power), 1), _FIRST_MODES)
    for _ in range(3):
        weights = np.diff(edges) * (modes <= last)
        weights = weights / weights.sum(axis=1, keepdims=True)
        offsets = np.vecdot(weights, log_power)[:, None] - weights @ templates
        misfits = weights @ squares - 2 * (weights * log_power) @ templates - offsets**2
        best = misfits.argmin(axis=1)
        last = np.maximum(10 * grid[best, 1:], _FEWEST_MODES)
    return np.column_stack([np.exp(offsets[np.arange(len(best)), best]), grid[best]])


@functools.lru_cache(maxsize=2)
def _templates(size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A grid of (alpha, j*), on which no fit can go astray; its templates, and their squares."""
    j_stars = np.exp(np.arange(-1, np.log(2 * size), _J_STAR_STEP))
    grid = np.stack(np.meshgrid(_ALPHAS, j_stars), axis=-1).reshape(-1, 2)
    templates = log_template(bins(size)[0][:, None], *grid.T)
    return grid, templates, templates**2


LOG_POWER = Statistic(_log_power, np.nan)
