"""The tails of weighted toys.

Errors come from the scatter of replicas in which the weights are shaken, so every figure has a
leading axis of replicas, the first of which is the figure itself.
"""

from typing import Any

import numpy as np

TIE = 1e-5  # Statistics this close are within the minimiser's noise.


class ToyDistribution:
    """Values of a statistic, with weights shaped (replica, toy).

    Attributes
    ----------
    failed : float
        The probability of the toys whose fits failed. Those with no value count as extreme.
    """

    def __init__(self, values: np.ndarray, weights: np.ndarray, failed: np.ndarray) -> None:
        values = np.where(np.isnan(values), np.inf, values)
        self.order = order = np.argsort(-values)
        self.values, self.weights = values[order], weights[0, order]
        self._tails = np.zeros((len(weights), len(values) + 1))
        np.cumsum(weights.take(order, axis=1), axis=1, out=self._tails[:, 1:])
        self.failed = float(weights[0] @ failed)

    def sf(self, value: Any) -> np.ndarray:
        """The probability of a value this high or higher, ties included. `value` may be a number,
        or have a leading axis of replicas.
        """
        return np.minimum(self._beyond(value), 1)

    def sides(self, value: np.ndarray) -> np.ndarray:
        """For each replica's value, the weights below it and from it up."""
        above = self._beyond(value)
        return np.array([self._tails[:, -1] - above, above])

    def isf(self, probability: Any) -> np.ndarray:
        """The highest value whose `sf` reaches each probability."""
        places = np.array([np.searchsorted(tails[1:], probability) for tails in self._tails])
        return self.values[np.minimum(places, len(self.values) - 1)]

    def quantile_by(self, keys: np.ndarray, probability: np.ndarray) -> np.ndarray:
        """The values at the quantiles of something else, of which `keys` has one for each value."""
        order = np.argsort(keys, kind="stable")
        sums = np.diff(self._tails, axis=1).take(order, axis=1).cumsum(axis=1)
        places = np.array([np.searchsorted(row, probability) for row in sums])
        return self.values[order[np.minimum(places, len(order) - 1)]]

    def tail(self, values: np.ndarray) -> np.ndarray:
        """`sf` by all the toys alone."""
        return self._tails[0, self._counts(values)]

    def support(self, value: float) -> float:
        """The effective number of toys in the tail from a value."""
        tails = self._beyond(value)
        return float(max(error_of(tails / tails[0]), 1e-9) ** -2) if tails[0] > 0 else 0.0

    def _beyond(self, value: Any) -> np.ndarray:
        counts = self._counts(value)
        replicas = np.arange(len(self._tails)).reshape(-1, *[1] * max(counts.ndim - 1, 0))
        return self._tails[replicas, counts]

    def _counts(self, value: Any) -> np.ndarray:
        return np.searchsorted(-self.values, TIE - np.asarray(value) * (1 - 1e-9), "right")


def error_of(replicas: np.ndarray) -> Any:
    """The Monte Carlo error of the first along the leading axis; infinite if any has no value."""
    with np.errstate(invalid="ignore"):
        offsets = np.where(replicas[1:] == replicas[0], 0, replicas[1:] - replicas[0])
    return np.nan_to_num(np.sqrt(np.square(offsets).mean(axis=0)), nan=np.inf, posinf=np.inf)
