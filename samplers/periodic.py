"""Coordinates that wrap."""

from typing import Any

import numpy as np


def unwrap(values: np.ndarray, period: np.ndarray) -> np.ndarray:
    """Shift each periodic column by whole periods to lie around its circular mean.

    `period` has one entry for each element of the last axis, 0 where it does not wrap.
    """
    columns = np.flatnonzero(period)
    if not columns.size:
        return values
    turns = values[..., columns] / period[columns]
    mean = np.exp(2j * np.pi * turns).reshape(-1, columns.size).mean(axis=0)
    unwrapped = values.copy()
    unwrapped[..., columns] -= period[columns] * np.round(turns - np.angle(mean) / (2 * np.pi))
    return unwrapped


def nearest_turn(difference: Any, period: np.ndarray) -> Any:
    """Differences, in NumPy or JAX, the short way round wherever `period` is not 0."""
    if not np.any(period):
        return difference
    return difference - period * (difference / np.where(period, period, 1)).round()


def nearest_to(values: Any, centre: Any, period: Any) -> Any:
    """The values, shifted by whole periods to lie within half of one from `centre`."""
    if not np.any(period):
        return values
    return values - period * np.round((values - centre) / np.where(period, period, 1))
