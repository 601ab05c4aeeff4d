"""Exact credible intervals."""

from typing import Any

import numpy as np

from jaxstat.conjugate.curves import Curve
from jaxstat.model.distributions import Beta, Categorical
from jaxstat.model.distributions._arguments import Values
from jaxstat.results.interval import Interval, Segment

_REACH = 40.0  # A share of the excluded mass with this logit counts as none, or as all.
_SLACK = 1e-12  # For rounding in a sum of probabilities.


def credible_interval(distribution: Any, level: float, kind: str) -> Interval:
    low, high = (np.broadcast_to(end, distribution.shape).ravel() for end in distribution.support)
    if isinstance(distribution, Categorical):
        elements = [_among_values(distribution, level, kind)]
    else:
        elements = _on_curve(distribution, level, kind)
    parts = [
        Interval.of(segments, level, kind, (segments[0][0] == first, segments[-1][1] == last))
        for segments, first, last in zip(elements, low, high, strict=True)
    ]
    return Interval.stack(parts, distribution.shape)


def _on_curve(distribution: Any, level: float, kind: str) -> list[list[Segment]]:
    """The segments of each element."""
    curve, base = Curve(distribution), getattr(distribution, "base", distribution)
    # A density with a pole at each end has its highest region in two pieces, around a gap.
    gap = kind == "hpd" and isinstance(base, Beta) and (base.a < 1) & (base.b < 1)
    gap = np.broadcast_to(gap, distribution.shape)
    beyond = np.where(gap, level, 1 - level)
    if kind == "hpd":
        logit = _level_split(curve, beyond, gap)
    else:
        logit = np.full(gap.shape, {"central": 0, "upper": -_REACH, "lower": _REACH}[kind], float)
    low, high = _ends(curve, beyond, logit)
    low = np.where(logit < 0.01 - _REACH, curve.support[0], low)
    high = np.where(logit > _REACH - 0.01, curve.support[1], high)
    return [
        [(a, b) for a, b in [(first, start), (stop, last)] if a < b or a in (0, 1)]
        if split
        else [(start, stop)]
        for split, start, stop, first, last in np.broadcast(gap, low, high, *curve.support)
    ]


def _ends(curve: Curve, beyond: Values, logit: Values) -> tuple[np.ndarray, np.ndarray]:
    """The points that leave mass `beyond` outside, of which a share with this logit is below."""
    below, above = beyond / (1 + np.exp(-logit)), beyond / (1 + np.exp(logit))
    return curve.quantile(below), curve.quantile(above, upper=True)


def _level_split(curve: Curve, beyond: Values, gap: np.ndarray) -> np.ndarray:
    """Bisect for the logit at which the two ends have the same density."""
    logit = np.zeros(gap.shape)
    for step in _REACH / 2.0 ** np.arange(1, 50):
        first, second = map(curve.log_density, _ends(curve, beyond, logit))
        rising = 1.0 * (second > first + 1e-14) - (first > second + 1e-14)
        logit = logit + step * np.where(gap, -rising, rising)
    return logit


def _among_values(distribution: Categorical, level: float, kind: str) -> list[Segment]:
    """Runs of neighbouring values, which together hold at least `level`."""
    order = np.argsort(distribution.values)
    values, probs = distribution.values[order], distribution.probs[order]
    allowed = (1 - level) * (1 + _SLACK)
    if kind == "hpd":  # Values that are equally likely stay together.
        rising = np.sort(probs)
        kept = probs >= rising[:-1][np.cumsum(rising[:-1]) > allowed].min(initial=rising[-1]) * (
            1 - _SLACK
        )
    else:
        share = {"central": 0.5, "upper": 0.0, "lower": 1.0}[kind]
        kept = (np.cumsum(probs) > allowed * share) | (kind == "upper")
        kept &= (np.cumsum(probs[::-1])[::-1] > allowed * (1 - share)) | (kind == "lower")
    edges = np.flatnonzero(np.diff(kept, prepend=False, append=False))
    return list(zip(values[edges[::2]], values[edges[1::2] - 1], strict=True))
