"""Which toys' intervals hold the true value, for each method of making intervals.

An interval that inverts a test holds the truth if the test accepts it, so no ends need be found.
"""

import contextlib
import hashlib
import math
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from jaxstat.fitting.intervals import SIDES, read_request
from jaxstat.frequentist.acceptance import ORDERINGS, accepts, testable
from jaxstat.frequentist.experiment import Point
from jaxstat.frequentist.pool import Pool
from jaxstat.frequentist.segments import holds
from jaxstat.frequentist.statistics import STATISTICS, Profiled, Statistic
from jaxstat.frequentist.toys import Toys
from jaxstat.model import Model
from jaxstat.results import Interval, JaxstatWarning
from samplers import NaNError, NoSupportError
from samplers.minimise import minimise

_SCOUTS, _MOST_REWEIGHTED_NUISANCES, _MOST_SHARED = 24, 2, 40_000

Critical = Callable[..., list[float]]  # From a pool and truths, a value for each tail.


class Verdicts(NamedTuple):
    """For each distinct toy. `inner` counts any toys within the method that all verdicts share."""

    covered: np.ndarray
    failed: np.ndarray
    inner: float = math.inf


def by_profile(toys: Toys, value: float, level: float, kind: str) -> Verdicts:
    """Where -2 Δln L is below the threshold of Wilks's theorem."""
    fits, failed = _profiled(toys, value)
    statistic = {(1,): "q", (-1,): "q0"}.get(SIDES[kind], "t")  # type: ignore[arg-type]
    return Verdicts(STATISTICS[statistic].function(fits) <= 2 * read_request(level, kind), failed)


def by_neyman(
    toys: Toys, value: float, level: float, ordering: str, rng: np.random.Generator
) -> Verdicts:
    """As `neyman` would find for each toy."""
    tails, experiment = ORDERINGS[ordering], toys.experiment
    limits = experiment.low[0], experiment.high[0]
    value = float(testable(value, tails, limits, 4 * experiment.rough_error))
    inner = _Inner(toys, [value], level, rng)

    def critical(pool: Pool, truth: Point) -> list[float]:
        share = (1 - level) / len(tails)
        return [pool.distribution(tail, value, truth).isf(share)[0] for tail in tails]

    return inner.verdicts(tails, critical)


def by_cls(toys: Toys, value: float, level: float, rng: np.random.Generator) -> Verdicts:
    """As `upper_limit` would find for each toy by toys. The null is the experiment's floor."""
    q_tilde, null = STATISTICS["q_tilde"], float(toys.experiment.low[0])
    inner = _Inner(toys, [value, null], level, rng)

    def critical(pool: Pool, *truths: Point) -> list[float]:
        signal, background = (pool.distribution(q_tilde, value, truth) for truth in truths)
        values = np.unique(signal.values)
        values = values[:: max(len(values) // 2000, 1)]
        excluded = signal.sf(values[None])[0] < (1 - level) * background.sf(values[None])[0]
        return [values[max(excluded.argmax() - 1, 0) if excluded.any() else -1]]

    return inner.verdicts((q_tilde,), critical)


class _Inner:
    """The toys that a method would draw for each toy, at that toy's own nuisances.

    Critical values change little with the nuisances, so they are found for a few scouts, and then
    only for the toys whose statistic is within the range of all that have been found.
    """

    def __init__(
        self, toys: Toys, hypotheses: list[float], level: float, rng: np.random.Generator
    ) -> None:
        self.toys, self.hypotheses, self.rng = toys, hypotheses, rng
        self.nuisances = toys.experiment.view.target.size - 1
        self.scouts = list(dict.fromkeys(toys.index[: _SCOUTS if self.nuisances else 1].tolist()))
        self.pool = Pool(toys.experiment, rng)
        self.shared = not self.nuisances or (
            self.pool.reweights and self.nuisances <= _MOST_REWEIGHTED_NUISANCES
        )
        lumpy = toys.family.count < len(toys.index) / 4
        wanted = max(min(4 * len(toys.index), _MOST_SHARED), 400 / (1 - level), 2**17 * lumpy)
        self.count = min(wanted if self.shared else 200 / (1 - level), self.pool.budget)
        scouted = [self._truths(toy) for toy in self.scouts]
        if self.shared:
            truths = [truth for each in scouted for truth in each]
            self.pool.add(truths, [self.count * len(hypotheses) / len(truths)] * len(truths))
        # Toys whose nuisances are within a small part of their scatter share critical values.
        scatter = np.std([[truth.x for truth in each] for each in scouted], axis=0)
        self._cell = np.maximum(scatter * (1e-6 if lumpy else 0.1), 1e-150)
        self._known: dict[bytes, list[float]] = {}

    def verdicts(self, tails: tuple[Statistic, ...], critical: Critical) -> Verdicts:
        fits, failed = _profiled(self.toys, self.hypotheses[0])
        criticals, asked = np.full((len(failed), len(tails)), np.nan), np.zeros(len(failed), bool)
        pending: Any = self.scouts
        while len(pending):
            criticals[pending], asked[pending] = [self._ask(critical, toy) for toy in pending], True
            least, most = criticals[asked].min(axis=0), criticals[asked].max(axis=0)
            doubtful = accepts(tails, fits, most) & ~accepts(tails, fits, least)
            pending = np.flatnonzero(doubtful & ~asked)
        criticals[~asked] = least
        noisy = self.shared and not self.pool.exact
        return Verdicts(accepts(tails, fits, criticals), failed, self.count if noisy else math.inf)

    def _ask(self, critical: Critical, toy: int) -> list[float]:
        truths, pool = self._truths(toy), self.pool
        key = np.round(np.array([truth.x for truth in truths]) / self._cell).tobytes()
        if key not in self._known:
            if not self.shared:
                pool = Pool(self.toys.experiment, self.rng, reweight=False)
                pool.add(truths, [self.count] * len(truths))
            self._known[key] = critical(pool, *truths)
        return self._known[key]

    def _truths(self, toy: int) -> list[Point]:
        experiment, truths = self.toys.experiment, []
        for hypothesis in self.hypotheses:
            point = experiment.at(hypothesis)
            low, high, x = point.target.low, point.target.high, point.x
            if self.nuisances:
                target = replace(self.toys.family.member(toy), low=low, high=high, start=x)
                with contextlib.suppress(NaNError, NoSupportError):
                    x = minimise(target, starts=1, trust_start=False).best.x
            truths.append(experiment.injected(point._replace(x=x), hypothesis))
        return truths


def _profiled(toys: Toys, value: float) -> tuple[Profiled, np.ndarray]:
    free, held = toys.fit(None), toys.fit(value)
    fits = Profiled(
        value, free.estimates[:, 0], held.log_likelihood, free.log_likelihood, null=-math.inf
    )
    return fits, free.failed | held.failed


class OneByOne:
    """Calls a function on the model of each dataset, once whatever truths it comes up under.

    Attributes
    ----------
    complaint : str or None
        The first error or warning that it gave.
    """

    def __init__(self, function: Callable[[Model], Any]) -> None:
        self.function = function
        self.complaint: str | None = None
        self._known: dict[bytes, tuple[Any, bool]] = {}

    def __call__(self, toys: Toys, value: float, report: Callable[[float], None]) -> Verdicts:
        experiment, family, rows = toys.experiment, toys.family, []
        period = experiment.view.target.period[experiment.columns[0]]
        for toy in range(family.count):
            leaves = (np.asarray(leaf[toy]).tobytes() for leaf in family.varying.values())
            if (key := hashlib.sha256(b"".join(leaves)).digest()) not in self._known:
                self._known[key] = self._attempt(toys.datasets.member(experiment.model, toy))
                report(toy / family.count)
            segments, failed = self._known[key]
            rows.append((holds(segments, value, period), failed))
        return Verdicts(*np.array(rows).T)

    def _attempt(self, model: Model) -> tuple[Any, bool]:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", JaxstatWarning)
            try:
                answer = self.function(model)
            except (ValueError, ArithmeticError, RuntimeError) as error:
                self.complaint = self.complaint or str(error)
                return (), True
        ours = [str(w.message) for w in caught if w.category is JaxstatWarning]
        self.complaint = self.complaint or next(iter(ours), None)
        return segments_of(answer), bool(ours)


def segments_of(answer: Any) -> Any:
    """Those of what a user's function gave."""
    if isinstance(answer, Interval) and not np.ndim(answer.low):
        return answer.segments
    try:
        low, high = map(float, answer)
    except (TypeError, ValueError):
        raise TypeError(
            f"The method gave a {type(answer).__name__}, but must give one Interval or a pair of "
            "numbers (low, high). For an upper limit, give (-math.inf, limit)."
        ) from None
    return ((low, high),)
