"""The one measure of effective sample size by which every sampler is judged."""

from collections.abc import Mapping
from importlib.util import find_spec

import numpy as np
from scipy import fft

SHORTLIST = 256


def smallest_ess(chains: Mapping[str, np.ndarray]) -> float:
    """The smallest bulk ESS over all parameters, of values and of squared deviations."""
    values = np.concatenate([np.reshape(x, (*x.shape[:2], -1)) for x in chains.values()], axis=2)
    if not np.isfinite(values).all():
        return 0.0
    squares = (values - values.mean(axis=(0, 1))) ** 2
    return float(min(np.min(_bulk_ess(_shortlist(x))) for x in (values, squares)))


def _bulk_ess(draws: np.ndarray) -> np.ndarray:
    if find_spec("arviz_stats"):
        from arviz_stats.base import array_stats

        return array_stats.ess(draws, chain_axis=0, draw_axis=1, method="bulk")
    from samplers.diagnostics import ess_bulk

    return np.asarray(ess_bulk(draws))


def _shortlist(draws: np.ndarray) -> np.ndarray:
    """The columns that mix worst, by Geyer's sum. ArviZ takes a minute over thousands of them."""
    if draws.shape[2] <= SHORTLIST:
        return draws
    length = draws.shape[1]
    mean = draws.mean(axis=(0, 1))
    size = fft.next_fast_len(2 * length, real=True)
    centred = ((chain - mean).astype(np.float32) for chain in draws)
    power = sum(np.abs(fft.rfft(chain, size, axis=0, workers=-1)) ** 2 for chain in centred)
    covariance = fft.irfft(power, size, axis=0)[: length - length % 2]
    pairs = (covariance[0::2] + covariance[1::2]) / covariance[0]
    times = np.minimum.accumulate(pairs.clip(min=0), axis=0).sum(axis=0)
    return draws[:, :, np.argsort(times)[-SHORTLIST:]]
