"""Modes and highest-density regions of one quantity, from its draws."""

import numpy as np

from jaxstat.results.interval import Segment


def highest_density(draws: np.ndarray, level: float, ess: float, bounds: Segment) -> list[Segment]:
    """The shortest set that holds a fraction `level` of the draws, with a piece for each mode.

    Within a mode, the piece is the one that holds most in excess of a flat density, which is
    lowered until the pieces hold enough. No bandwidth enters, so bounds and tails do no harm.
    """
    ordered = np.sort(draws)
    modes = np.split(ordered, _valleys(ordered, ess))
    if len(modes) == 1:
        count = min(max(round(level * len(ordered)), 1), len(ordered) - 1)
        first = int(np.argmin(ordered[count:] - ordered[:-count]))
        spans = [(ordered[first], ordered[first + count])]
    else:
        low, high = np.log(len(ordered) / np.ptp(ordered)) + np.array([-10, 60])
        for _ in range(40):
            middle = (low + high) / 2
            held = sum(j - i for i, j in (_excess_span(mode, np.exp(middle)) for mode in modes))
            low, high = (middle, high) if held >= level * len(ordered) else (low, middle)
        pieces = [(mode, *_excess_span(mode, np.exp(low))) for mode in modes]
        spans = [(mode[i], mode[j]) for mode, i, j in pieces if j - i > len(ordered) / ess]
        spans = spans or [(ordered[0], ordered[-1])]

    # No draw lies on a bound, but a piece that begins among the very first ones means to.
    few = max(round(5 * len(ordered) / ess), 1) % len(ordered)
    reach = 0.05 * (spans[-1][1] - spans[0][0])
    if spans[0][0] <= ordered[few] and spans[0][0] - bounds[0] < reach:
        spans[0] = bounds[0], spans[0][1]
    if spans[-1][1] >= ordered[-1 - few] and bounds[1] - spans[-1][1] < reach:
        spans[-1] = spans[-1][0], bounds[1]
    return spans


def peak(draws: np.ndarray, ess: float, bounds: Segment) -> float:
    """The top of a kernel density estimate that is mirrored at the bounds."""
    spans = highest_density(draws, 0.5, ess, bounds)
    low, high = max(
        spans, key=lambda s: np.mean((draws >= s[0]) & (draws <= s[1])) / (s[1] - s[0] or 1)
    )
    if low == high:
        return float(low)
    bandwidth = 0.7 * (high - low) * ess ** (-1 / 7)
    edges = np.linspace(low - 4 * bandwidth, high + 4 * bandwidth, 1025)
    mirrored = np.concatenate([draws, 2 * bounds[0] - draws, 2 * bounds[1] - draws])
    counts = np.histogram(mirrored[np.isfinite(mirrored)], edges)[0]
    grid = np.linspace(low, high, 513)
    offsets = (grid[:, None] - (edges[1:] + edges[:-1]) / 2) / bandwidth
    top = float(grid[np.argmax(np.exp(-0.5 * offsets**2) @ counts)])
    return next((bound for bound in bounds if abs(bound - top) < 0.1 * bandwidth), top)


def _valleys(ordered: np.ndarray, ess: float) -> list[int]:
    """Where the density dips below peaks on both sides by more than chance allows."""
    effective = max(min(ess, len(ordered)) ** 0.5, 10)
    window = int(effective * len(ordered) / min(ess, len(ordered)))
    if len(ordered) < 4 * window:
        return []
    with np.errstate(divide="ignore"):
        density = np.minimum(-np.log(ordered[window:] - ordered[:-window]), 700)
    cuts: list[int] = []
    stretches = [(0, len(density))]
    while stretches:
        begin, end = stretches.pop()
        part = density[begin:end]
        rims = np.minimum(np.maximum.accumulate(part), np.maximum.accumulate(part[::-1])[::-1])
        deepest = begin + int(np.argmax(rims - part))
        if (rims - part).max() > 7 / effective**0.5:
            cuts.append(
                deepest + 1 + int(np.argmax(np.diff(ordered[deepest : deepest + window + 1])))
            )
            stretches += [(begin, deepest + 1), (deepest, end)]
    return sorted(set(cuts))


def _excess_span(ordered: np.ndarray, density: float) -> tuple[int, int]:
    """The first and last draw of the span whose count most exceeds `density` times its length."""
    excess = np.arange(len(ordered)) - density * (ordered - ordered[0])
    last = int(np.argmax(excess - np.minimum.accumulate(excess)))
    return int(np.argmin(excess[: last + 1])), last
