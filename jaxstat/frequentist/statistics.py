"""The test statistics of Cowan, Cranmer, Gross and Vitells 2011 (arXiv:1007.1727).

Each takes a `Profiled`, whose fields may be arrays. λ is the profile likelihood ratio.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np


class Profiled(NamedTuple):
    """What the fits of a dataset gave: the greatest ln L at the tested value μ and at the estimate
    μ̂; and, needed only where μ̂ is below it, that at the value of no signal.
    """

    value: Any
    estimate: Any
    at_value: Any
    at_estimate: Any
    at_null: Any = np.nan
    null: float = 0.0


def t(fits: Profiled) -> Any:
    """-2 ln λ(μ), for two-sided tests and intervals (equation 8).

    >>> float(t(Profiled(value=3, estimate=1, at_value=-2, at_estimate=0)))
    4.0
    """
    return np.maximum(2 * (np.asarray(fits.at_estimate) - fits.at_value), 0.0)


def t_tilde(fits: Profiled) -> Any:
    """t for a signal that cannot be negative: below the null, μ̂ is set to it (equation 11).

    >>> float(t_tilde(Profiled(value=1, estimate=-1, at_value=-2, at_estimate=0, at_null=-0.5)))
    3.0
    """
    below = np.less(fits.estimate, fits.null)
    return t(fits._replace(at_estimate=np.where(below, fits.at_null, fits.at_estimate)))


def q0(fits: Profiled) -> Any:
    """For a discovery: t where μ̂ is above the tested value, and else 0 (equation 12).

    >>> float(q0(Profiled(value=0, estimate=-1, at_value=-0.5, at_estimate=0)))
    0.0
    """
    return np.where(np.less(fits.estimate, fits.value), 0.0, t(fits))


def q(fits: Profiled) -> Any:
    """For an upper limit: t where μ̂ is below the tested value, and else 0 (equation 14).

    >>> float(q(Profiled(value=1, estimate=-1, at_value=-2, at_estimate=0)))
    4.0
    """
    return np.where(np.greater(fits.estimate, fits.value), 0.0, t(fits))


def q_tilde(fits: Profiled) -> Any:
    """q for a signal that cannot be negative, which CLs uses (equation 16).

    >>> float(q_tilde(Profiled(value=1, estimate=2, at_value=-0.5, at_estimate=0)))
    0.0
    """
    return np.where(np.greater(fits.estimate, fits.value), 0.0, t_tilde(fits))


class Statistic(NamedTuple):
    """Whether μ̂ stops at the null, and whether it counts against μ from below and from above."""

    function: Callable[[Profiled], Any]
    floored: bool
    below: bool
    above: bool


STATISTICS = {
    "t": Statistic(t, False, True, True),
    "t_tilde": Statistic(t_tilde, True, True, True),
    "q0": Statistic(q0, True, False, True),
    "q": Statistic(q, False, True, False),
    "q_tilde": Statistic(q_tilde, True, True, False),
}
