"""Each diagnostic on its own, for `measure`. They take rows shaped (parameter, draw, chain).

The definitions are those of Vehtari et al. 2021 (arXiv:1903.08008), and the figures are ArviZ's.
"""

from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from samplers.diagnostics.columns import Statistic, measure
from samplers.diagnostics.convergence import checked_shape
from samplers.diagnostics.halves import SHORT_LAGS, autocovariance, effective_sizes, variance_ratio
from samplers.diagnostics.ranks import exact_scores

_ONE_SIGMA_ENDS = (0.1586553, 0.8413447)


def rhat(draws: ArrayLike, *, superchains: int | None = None) -> np.ndarray:
    """The larger of the rank-normalised R-hats of the draws and of their folded values."""
    return measure(draws, rhat_of(superchains))[0]


def ess_bulk(draws: ArrayLike) -> np.ndarray:
    """The effective sample size of the rank-normalised draws."""
    return measure(draws, ESS_BULK)[0]


def ess_tail(draws: ArrayLike) -> np.ndarray:
    """The smaller of the effective sample sizes of the 5% and 95% quantiles."""
    return measure(draws, ESS_TAIL)[0]


def rhat_of(superchains: int | None) -> Statistic:
    """Split R-hat or, given `superchains`, nested R-hat."""
    return Statistic(partial(_rhat, superchains=superchains), np.inf)


def mcse_of_quantile(level: float) -> Statistic:
    """The Monte Carlo error of the quantile below which a share `level` of the draws lie."""
    return Statistic(partial(_mcse_quantile, level=level), np.inf)


def autocorrelation_to(max_lag: int | None) -> Statistic:
    """The autocorrelation at lags from 0, about the mean of all chains."""

    def compute(rows: np.ndarray) -> np.ndarray:
        lags = rows.shape[1] if max_lag is None else min(max_lag + 1, rows.shape[1])
        covariance = autocovariance(deviations(rows)[0].swapaxes(1, 2), lags)
        return covariance / covariance[:, :1]

    return Statistic(compute, 1.0)


def deviations(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distances from the mean in units of the largest, so that no power overflows; the unit."""
    centred = rows - rows.mean(axis=(1, 2), keepdims=True)
    unit = np.maximum(centred.max(axis=(1, 2)), -centred.min(axis=(1, 2)))
    centred /= unit[:, None, None]
    return centred, unit


def mean_square(rows: np.ndarray) -> np.ndarray:
    return np.einsum("rdc,rdc->r", rows, rows) / rows[0].size


def _flat(rows: np.ndarray) -> np.ndarray:
    return rows.reshape(len(rows), -1)


def _halves(rows: np.ndarray, padding: int = 0) -> np.ndarray:
    """Each chain as two neighbouring ones, without any middle draw, and then draws of zero."""
    count, length, chains = rows.shape
    half = length // 2
    split = np.empty((count, half + padding, chains, 2))
    split[:, :half, :, 0], split[:, :half, :, 1] = rows[:, :half], rows[:, -half:]
    split[:, half:] = 0
    return split.reshape(count, half + padding, 2 * chains)


def _ess(rows: np.ndarray) -> np.ndarray:
    return effective_sizes(_halves(rows, SHORT_LAGS))[0]


def _rhat(rows: np.ndarray, superchains: int | None) -> np.ndarray:
    checked_shape(rows.T.shape, superchains)
    scores = _halves(rows)
    values, half = _flat(scores).copy(), scores.shape[1]

    def ratio() -> np.ndarray:
        means = scores.mean(axis=1)
        variance = mean_square(scores - means[:, None])
        return variance_ratio(means, variance, half, superchains)

    ordered = exact_scores(values, _flat(scores))
    bulk, middle = ratio(), values.shape[1] // 2
    values -= ordered[:, middle - 1 : middle + 1].mean(axis=1, keepdims=True)
    exact_scores(np.abs(values, out=values), _flat(scores))
    return np.sqrt(np.fmax(bulk, ratio()))


def _ess_bulk(rows: np.ndarray) -> np.ndarray:
    padded = _halves(rows, SHORT_LAGS)
    values = _flat(padded)[:, : -SHORT_LAGS * padded.shape[2]]
    exact_scores(values, values)
    return effective_sizes(padded)[0]


def _ess_quantile(rows: np.ndarray, ordered: np.ndarray, level: float) -> np.ndarray:
    place, fraction = divmod(level * (ordered.shape[1] - 1), 1)
    quantile = np.quantile(ordered[:, int(place) : int(place) + 2], fraction, axis=1)
    return _ess(rows <= quantile[:, None, None])


def _ess_tail(rows: np.ndarray) -> np.ndarray:
    ordered = np.sort(_flat(rows))
    return np.minimum(_ess_quantile(rows, ordered, 0.05), _ess_quantile(rows, ordered, 0.95))


def _mean_and_time(rows: np.ndarray) -> np.ndarray:
    scaled, unit = deviations(rows)
    ess, size = _ess(scaled), rows[0].size
    error = unit * np.sqrt(mean_square(scaled) * size / (size - 1) / ess)
    return np.stack([error, rows.shape[1] // 2 * 2 * rows.shape[2] / ess], axis=1)


def _mcse_sd(rows: np.ndarray) -> np.ndarray:
    squares, unit = deviations(rows)
    np.square(squares, out=squares)
    variance = squares.mean(axis=(1, 2))
    spread = np.maximum(mean_square(squares) - variance**2, 0)
    return unit * np.sqrt(spread / _ess(squares) / variance) / 2


def _mcse_quantile(rows: np.ndarray, level: float) -> np.ndarray:
    from scipy.special import betaincinv

    ordered = np.sort(_flat(rows))
    ess, size = _ess_quantile(rows, ordered, level), ordered.shape[1]
    low, high = (
        betaincinv(ess * level + 1, ess * (1 - level) + 1, end) * size - 1
        for end in _ONE_SIGMA_ENDS
    )
    places = np.stack([np.floor(low), np.ceil(high)], axis=1).astype(int).clip(0, size - 1)
    return np.diff(np.take_along_axis(ordered, places, axis=1))[:, 0] / 2


ESS_BULK = Statistic(_ess_bulk, 0.0)
ESS_TAIL = Statistic(_ess_tail, 0.0)
MCSE_MEAN_AND_TIME = Statistic(_mean_and_time, np.inf)  # And the autocorrelation time.
MCSE_SD = Statistic(_mcse_sd, np.inf)
