"""Rank-normalised R-hat and effective sample sizes.

After Vehtari et al. 2021 (arXiv:1903.08008), and Margossian et al. (arXiv:2110.13017) for nested
R-hat. They are written in NumPy because BlackJAX's compile anew for every number of draws, and
pass chains that never moved; here those get an infinite R-hat and no effective draws.
"""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from samplers.diagnostics.halves import SHORT_LAGS, effective_sizes, variance_ratio
from samplers.diagnostics.ranks import normal_scores
from samplers.runtime.device import parallel_map

VALUES_PER_CHUNK = 2**17  # What stays in a core's cache.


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
    chains, length = checked_shape(array.shape, superchains)
    columns = array.reshape(chains, length, -1)
    pieces = max(-(-array.size // VALUES_PER_CHUNK), 1 + (2.5 * array.size > VALUES_PER_CHUNK))
    step = -(-columns.shape[2] // pieces)
    parts = parallel_map(
        lambda start: _summarise(columns[..., start : start + step], superchains),
        range(0, columns.shape[2], step),
    )
    return Summary(*np.concatenate(parts, axis=1).reshape(4, *array.shape[2:]))


def checked_shape(shape: tuple[int, ...], superchains: int | None = None) -> tuple[int, ...]:
    """The numbers of chains and of draws, if they will do."""
    if len(shape) < 2 or shape[1] < 4 or 0 in shape:
        raise ValueError(f"Draws must be (chain, draw, ...) with 4 or more draws: {shape}.")
    if superchains is not None and (superchains < 2 or shape[0] % superchains):
        raise ValueError(
            f"superchains={superchains} must be 2 or more and divide {shape[0]} chains."
        )
    return shape[:2]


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
    padded = np.zeros((4, count, half + SHORT_LAGS, 2 * chains))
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

        ess, means, variance = effective_sizes(padded)
        ratio = variance_ratio(means[:2], variance[:2], half, superchains)

    summary = np.stack([np.sqrt(np.fmax(*ratio)), ess[0], np.minimum(ess[2], ess[3]), ess[1]])
    broken = (variance[0] < 1e-20) | ~np.isfinite(values.sum(axis=1))
    summary[:, broken] = [[np.inf], [0], [0], [0]]
    return summary
