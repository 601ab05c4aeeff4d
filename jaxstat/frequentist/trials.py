"""The look-elsewhere effect: how often a scan of background reaches a given q0.

Toys at the null answer that down to some 1e-2. Beyond it, toys are given a signal of about the
right strength at a random place, and weighted back to the null, as in
`pool`. The formula counts upcrossings (Gross and Vitells 2010, arXiv:1005.1891).
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxstat.frequentist.injections import inject, rough_signals
from jaxstat.frequentist.scanner import Place, Scanner
from jaxstat.frequentist.tails import TIE, error_of
from samplers.mixtures.mixture import log_sum

_NUMBERS_AT_ONCE = 2**24
_AT_NULL, _AT_BEST = 0.2, 0.2  # Shares of the aimed toys; the rest go to all places alike.
_PILOTS, _ROUNDS = 12, 3
_HALVES = 32


class Tail(NamedTuple):
    """A probability with its Monte Carlo error, and the effective number of toys behind it."""

    p: Any
    error: Any
    support: Any = math.inf

    @property
    def sigma(self) -> Any:
        from scipy.special import ndtri

        return -ndtri(self.p) + 0.0

    @property
    def sigma_error(self) -> float:
        """Above p = 1/2, where σ means little, it is taken as if there."""
        if not self.p:
            return math.inf
        return self.error * math.sqrt(2 * math.pi) * math.exp(max(self.sigma, 0) ** 2 / 2)


class Trials:
    """Scanned toys, and how they compare with the scan `observed`."""

    def __init__(
        self, scanner: Scanner, places: Sequence[Place], observed: np.ndarray,
        rng: np.random.Generator,
    ) -> None:  # fmt: skip
        self._scanner, self._places, self._observed, self._rng = scanner, places, observed, rng
        self.maxima, self.weights, self.failed = np.zeros(0), np.zeros(0), np.zeros(0, bool)
        self.crossings = np.zeros((0, len(places) - 1), bool)
        self._sums = np.zeros((2, len(places)))  # Of the weights that reach, and their squares.
        self._aims: np.ndarray | None = None

    @property
    def size(self) -> int:
        return len(self.maxima)

    @property
    def locally(self) -> Tail:
        """For each place, the probability of its observed q0 or more."""
        return self._tail(*self._sums)

    def globally(self, q0: float) -> Tail:
        """The probability of this q0 or more at any place."""
        weights = self.weights[self.maxima >= q0 - TIE]
        return Tail(*map(float, self._tail(weights.sum(), weights @ weights)))

    def add(self, count: int) -> None:
        """Draw and scan more."""
        target = self._scanner.data.target
        each = sum(leaf.size for leaf in target.leaves) + len(self._places) * 4 * (target.size + 2)
        for part in np.array_split(range(count), min(-(-count * each // _NUMBERS_AT_ONCE), count)):
            self._add(len(part))

    def aim(self) -> None:
        """Give later toys signals that reach about the highest observed q0."""
        scanner, places, column = self._scanner, self._places, self._scanner.column
        goal, target = math.sqrt(self._observed.max()), scanner.experiment.best.target
        low, high = target.low, target.high
        aims = rough_signals(scanner, places, goal, self._rng)
        for _ in range(_ROUNDS):  # At low counts, errors grow with the signal.
            pilots, own = inject(scanner, places, aims, _PILOTS, self._rng)
            z = np.sqrt(scanner.scan(pilots, places, own).q0).reshape(-1, _PILOTS).mean(axis=1)
            factors = np.clip(goal / (z + 1e-9), 0.4, 2.5) ** 1.25
            signals = low[column] + factors * (aims[:, column] - low[column])
            aims[:, column] = np.minimum(signals, high[column])
            if np.median(np.abs(z - goal)) < 0.4:
                break
        self._aims = aims

    def _add(self, count: int) -> None:
        scanner, places = self._scanner, self._places
        if self._aims is None:
            toys, weights = scanner.simulate([scanner.null.values], [count], self._rng), 1.0
        else:
            shares = np.r_[_AT_NULL, np.full(len(places), (1 - _AT_NULL - _AT_BEST) / len(places))]
            shares[1 + self._observed.argmax()] += _AT_BEST
            truths = [scanner.null.values, *map(scanner.values, places, self._aims)]
            toys = scanner.simulate(truths, self._rng.multinomial(count, shares), self._rng)
            null = scanner.evaluate(toys, [places[0], places[-1]], scanner.null.x).value[:, :1]
            logs = -np.hstack([null, scanner.evaluate(toys, places, self._aims).value])
            logs[np.isnan(logs)] = -np.inf
            weights = np.exp(logs[:, 0] - log_sum((logs + np.log(shares)).T))
        scan, each = scanner.scan(toys, places), np.broadcast_to(weights, count)
        self.maxima = np.r_[self.maxima, scan.q0.max(axis=1)]
        self.weights = np.r_[self.weights, each]
        self.failed = np.r_[self.failed, scan.failed.any(axis=1)]
        self.crossings = np.vstack([self.crossings, crossings(scan.q0)])
        self._sums += np.array([each, each**2]) @ (scan.q0 >= self._observed - TIE)

    def _tail(self, total: Any, squares: Any) -> Tail:
        p = total / self.size
        error = np.sqrt(np.maximum(squares / self.size - p**2, 0) / self.size)
        return Tail(np.minimum(p, 1), error, total**2 / np.maximum(squares, 1e-300))


def crossings(q0: np.ndarray) -> np.ndarray:
    """Whether the best signal leaves the null or returns to it, in each step of some scans."""
    return np.diff(q0 > TIE, axis=-1)


def local_formula(q0: Any) -> Any:
    """Φ(−√q0), which is 1/2 where there is no excess."""
    from scipy.special import ndtr

    return ndtr(-np.sqrt(q0))


def global_formula(q0: float, crossed: np.ndarray, rng: np.random.Generator) -> Tail:
    """The global p-value from the `crossings` of some scans, or of the data's alone.

    A Gaussian field whose neighbours have correlation cos θ changes sign between them with
    probability θ / π, and rises through z with 2 T(z, tan(θ / 2)), by Owen's function. On a fine
    grid that falls as exp(−q0 / 2), as Gross and Vitells have it; and it holds on a coarse one too.
    They bound the p-value by the expected count, which is taken here as a Poisson mean.
    """
    from scipy.special import owens_t

    if len(crossed) > 1:
        halves = np.vstack([np.ones(len(crossed)), rng.integers(2, size=(_HALVES, len(crossed)))])
        rates = halves.astype(np.float32) @ crossed / halves.sum(axis=1, keepdims=True).clip(1)
    else:
        count = max(crossed.sum(), 1)
        counts = count + math.sqrt(count) * np.array([[0], [1], [-1]])
        rates = np.broadcast_to(counts / crossed.size, (3, crossed.size))
    expected = 2 * owens_t(math.sqrt(q0), np.tan(np.pi / 2 * rates.clip(0, 0.999))).sum(axis=1)
    p = -np.expm1(np.log1p(-local_formula(q0)) - expected)
    return Tail(float(p[0]), float(error_of(p)))
