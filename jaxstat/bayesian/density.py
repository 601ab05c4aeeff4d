"""The density of one quantity, from its draws: its mode, and its regions of highest density.

The draws are split at valleys. Within each piece the logarithm of the density is a parabola, plus
whatever further terms the draws demand, fitted as a Poisson regression on fine bins. A kernel
estimate would be biased at bounds and peaks; this is exact for a normal or gamma density.
"""

import itertools
import math

import numpy as np

from jaxstat.results.interval import Segment

_WORTH_A_TERM = 7.0  # In chi-square.
_MOST_TERMS = 20
_NOTHING, _SPIKE = -1e3, 300.0  # The log densities of a gap, and of a value with its own mass.

Table = tuple[np.ndarray, np.ndarray]  # Nodes, and the log density at them.


class Density:
    """`nodes` and `log_values` tabulate the density, over the range of the draws."""

    def __init__(self, draws: np.ndarray, ess: float, bounds: Segment) -> None:
        self._ordered = ordered = np.sort(draws)
        self.ess = min(ess, len(ordered))
        pieces = np.split(ordered, _cuts(ordered, self.ess))
        tables = []
        for piece in pieces:
            near = 0.05 * np.ptp(piece)
            low = bounds[0] if piece is pieces[0] and piece[0] - bounds[0] < near else piece[0]
            high = bounds[1] if piece is pieces[-1] and bounds[1] - piece[-1] < near else piece[-1]
            nodes, values = _fit(piece, (low, high), bounds, self.ess / len(ordered))
            tables.append((nodes, values + math.log(len(piece) / len(ordered))))
        gaps = [_is_gap(*pair, self.ess) for pair in itertools.pairwise(tables)]
        for pair in itertools.compress(itertools.pairwise(tables), np.logical_not(gaps)):
            _mend_seam(*pair)
        self.nodes, self.log_values = _joined(tables, gaps)
        self._ranking = _joined([(x, _single_peaked(x, y)) for x, y in tables], gaps)[1]

    def log_density(self, x: np.ndarray) -> np.ndarray:
        """It is -inf where there are no draws."""
        values = np.interp(x, self.nodes, self.log_values, _NOTHING, _NOTHING)
        return np.where(values > self.log_values.max() - 700, values, -np.inf)

    @property
    def mode(self) -> float:
        top = int(np.argmax(self.log_values + 1e-3 * (self._ranking - self.log_values)))
        return float(self.nodes[{1: 0, len(self.nodes) - 2: -1}.get(top, top)])

    def highest(self, level: float) -> list[Segment]:
        """The shortest set that holds a fraction `level` of the draws, a piece for each mode."""
        x, y = self.nodes, self._ranking
        threshold = np.quantile(np.interp(self._ordered, x, y), 1 - level, method="lower")
        above = np.r_[False, y >= threshold, False]
        segments = []
        for first, after in np.flatnonzero(above[1:] != above[:-1]).reshape(-1, 2).tolist():
            sides = [max(first - 1, 0), first], [min(after, len(x) - 1), after - 1]
            low, high = (
                float(x[i] if y[o] < _NOTHING else np.interp(threshold, y[[o, i]], x[[o, i]]))
                for o, i in sides
            )
            segments.append((low, high))
        return segments

    def quantile_error(self, x: float) -> float:
        """The Monte Carlo error of the quantile that lies at `x`."""
        ordered, last = self._ordered, len(self._ordered) - 1
        below = np.clip(np.searchsorted(ordered, x) / len(ordered), 1 / self.ess, 1 - 1 / self.ess)
        sides = below + np.array([-1, 1]) * math.sqrt(below * (1 - below) / self.ess)
        return float(np.ptp(ordered[np.clip(sides * last, 0, last).astype(int)]) / 2)


def _is_gap(left: Table, right: Table, ess: float) -> bool:
    """Whether the density on either side would have put draws between two pieces."""
    density = (max if len(left[0]) > 1 < len(right[0]) else min)(left[1][-1], right[1][0])
    return bool(math.log(ess * (right[0][0] - left[0][-1])) + density > math.log(10))


def _mend_seam(left: Table, right: Table) -> None:
    """Bend the ends of two pieces to meet."""
    if min(len(left[0]), len(right[0])) == 1:
        return
    step, seam = right[1][0] - left[1][-1], left[0][-1]
    for (x, y), change in ((left, step / 2), (right, -step / 2)):
        y += change * np.maximum(1 - np.abs(x - seam) / (0.2 * np.ptp(x)), 0) ** 2


def _joined(tables: list[Table], gaps: list[bool]) -> tuple[np.ndarray, ...]:
    parts = tables[:1]
    for gap, (left, right) in zip(gaps, itertools.pairwise(tables), strict=True):
        ends = np.nextafter([left[0][-1], right[0][0]], [np.inf, -np.inf])
        parts += [(ends, np.full(2, 2 * _NOTHING))] * gap + [right]
    return tuple(map(np.concatenate, zip(*parts, strict=True)))


def _single_peaked(nodes: np.ndarray, values: np.ndarray) -> np.ndarray:
    """With dips filled in, which are noise; on a plateau, the middle ranks highest."""
    filled = np.minimum(np.maximum.accumulate(values), np.maximum.accumulate(values[::-1])[::-1])
    return filled - 1e-6 * ((nodes - np.median(nodes)) / (np.ptp(nodes) or 1)) ** 2


def _fit(
    ordered: np.ndarray, domain: Segment, bounds: Segment, weight: float
) -> tuple[np.ndarray, np.ndarray]:
    """Nodes and the normalised log density of one piece, whose draws each count for `weight`."""
    count = len(ordered)
    if ordered[0] == ordered[-1]:
        return ordered[:1], np.full(1, _SPIKE)  # One value, drawn many times.
    tails = 1 / (1 + np.exp(np.linspace(1, -1, 90) * math.log(count)))
    ranks = (np.r_[tails, np.linspace(0, 1, 41)[1:-1]] * (count - 1)).astype(int)
    between = (ordered[ranks] + ordered[ranks + 1]) / 2
    edges = np.unique(np.r_[between, np.linspace(*domain, 41)])
    counts = np.diff(np.r_[0, np.searchsorted(ordered, edges[1:-1]), count]) * weight
    # The fit is made at the middles of the bins, and tabulated on either side too.
    nodes = (edges[:-1, None] + np.diff(edges)[:, None] * [1 / 6, 1 / 2, 5 / 6]).ravel()
    terms, offset = _terms(nodes, ordered, bounds, count * weight), np.log(np.diff(edges))
    basis = terms[1::3]

    chosen = [0, 1, 2]
    flat = np.log(counts.sum() / np.ptp(edges))
    coefficients, means = _regress(basis[:, chosen], offset, counts, None)
    while len(chosen) < _MOST_TERMS:
        weighted = basis * np.sqrt(means)[:, None]
        span = np.linalg.qr(weighted[:, chosen])[0]
        rest = weighted - span @ (span.T @ weighted)
        sizes = (rest**2).sum(axis=0) + 1e-18 * (weighted**2).sum(axis=0) + 1e-300
        scores = ((counts - means) / np.sqrt(means) @ rest) ** 2 / sizes
        scores[chosen] = 0
        if not scores.max() > _WORTH_A_TERM:
            break
        chosen.append(int(np.argmax(scores)))
        coefficients, means = _regress(basis[:, chosen], offset, counts, np.r_[coefficients, 0])
    values = terms[:, chosen] @ coefficients
    # Nothing holds the curve between the middles of wide, empty bins.
    middles = np.pad(values[1::3], 1, "edge")
    around = np.array([middles[:-2], middles[1:-1], middles[2:]]).repeat(3, axis=1)
    values = np.clip(values, around.min(axis=0) - 0.1, around.max(axis=0) + 0.1)
    if 2 * counts @ (values[1::3] - flat) < _WORTH_A_TERM:
        values = np.full(len(nodes), flat)
    values = np.clip(
        values - math.log(counts.sum()), values.max() - 600 - math.log(counts.sum()), None
    )
    return np.r_[domain[0], nodes, domain[1]], np.r_[values[0], values, values[-1]]


def _terms(x: np.ndarray, ordered: np.ndarray, bounds: Segment, ess: float) -> np.ndarray:
    """Columns: the parabola; then terms for skew, heavy tails, power laws, and local bends."""
    fractions = 1 / (1 + np.exp(np.linspace(1, -1, 21) * math.log(max(ess / 30, 4))))
    knots = ordered[(fractions * (len(ordered) - 1)).astype(int)]
    scale = (ordered[-1 - len(ordered) // 8] - ordered[len(ordered) // 8]) / 2 or np.ptp(ordered)
    z, knots = (x - knots[10]) / scale, (knots - knots[10]) / scale
    origins = [end for end in {*bounds, 0.0} if math.isfinite(end) and not x[0] <= end <= x[-1]]
    columns = [np.ones_like(z), z, z**2, z**3, np.log1p(z**2), np.log1p(4 * z**2)]
    columns += [np.log(np.abs((x - origin) / scale)) for origin in sorted(origins)]
    bends = np.maximum((z[:, None] - knots) * np.where(knots < 0, -1, 1), 0) ** 2
    return np.c_[np.transpose(columns), bends]


def _regress(
    basis: np.ndarray, offset: np.ndarray, counts: np.ndarray, start: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Poisson regression by damped Newton steps: the coefficients and the fitted means."""

    def solve(means: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        weighted = basis * np.sqrt(means)[:, None]
        sizes = np.linalg.norm(weighted, axis=0) + 1e-300
        return np.linalg.lstsq(weighted / sizes, wanted * np.sqrt(means), 1e-12)[0] / sizes

    def fitted(coefficients: np.ndarray) -> tuple[np.ndarray, float]:
        logs = offset + basis @ coefficients
        means = np.exp(np.clip(logs, -60, 200))
        return means, counts @ logs - means.sum()

    if start is None:
        start = solve(counts + 0.1, np.log(counts + 0.1) - offset)
    coefficients, (means, height) = start, fitted(start)
    for _ in range(50):
        step = solve(means, counts / means - 1)
        for _ in range(30):
            if (trial := fitted(coefficients + step))[1] >= height:
                break
            step /= 2
        else:
            break
        coefficients, gain, (means, height) = coefficients + step, trial[1] - height, trial
        if gain < 1e-2:
            break
    return coefficients, means


def _cuts(ordered: np.ndarray, ess: float) -> list[int]:
    """Where pieces end: at valleys, and around any one value that many draws share."""
    starts = np.r_[0, np.flatnonzero(np.diff(ordered)) + 1, len(ordered)]
    if len(starts) < ess / 10:  # A discrete quantity.
        return starts[1:-1].tolist()
    common = np.flatnonzero(np.diff(starts) > max(0.01, 10 / ess) * len(ordered))
    ends = np.unique(np.r_[0, starts[common], starts[common + 1], len(ordered)])
    cuts = set(ends[1:-1].tolist())
    for begin, end in itertools.pairwise(ends.tolist()):
        part = ordered[begin:end]
        cuts.update(begin + cut for cut in valleys(part, ess * len(part) / len(ordered)))
    return sorted(cut for cut in cuts if ordered[cut] > ordered[cut - 1])


def valleys(ordered: np.ndarray, ess: float, strictness: float = 1) -> list[int]:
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
        if (rims - part).max() > 7 * strictness / effective**0.5:
            cuts.append(
                deepest + 1 + int(np.argmax(np.diff(ordered[deepest : deepest + window + 1])))
            )
            stretches += [(begin, deepest + 1), (deepest, end)]
    return sorted(set(cuts))
