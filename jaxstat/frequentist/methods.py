"""The choice between formula and toys, and how many toys are enough."""

import contextlib
import numbers
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from jaxstat.frequentist.asymptotic import log_ndtr, ndtri
from jaxstat.frequentist.experiment import Experiment
from jaxstat.frequentist.pool import Pool
from jaxstat.frequentist.tails import error_of
from jaxstat.results import Result
from jaxstat.results.progress import progress_bar
from jaxstat.results.table import Table, rounded
from samplers.runtime import Verdict
from samplers.runtime.seeds import as_seed, generator

Method = Literal["auto", "asymptotic", "toys"]

LIMIT_TOLERANCE, SIGMA_TOLERANCE = 0.02, 0.05
SMALLEST = 1e-250  # The least probability that weighted toys can hold.
LEAST_SUPPORT = 10  # Effective toys in a tail.
_FIRST_TOYS = 4000


class Outcome(NamedTuple):
    """Positive figures, their Monte Carlo errors, and where they come from."""

    values: np.ndarray
    errors: np.ndarray
    method: str
    checked: bool
    remark: str
    problem: str | None = None


class Inquiry:
    """The options of one question, and the toys that it has used."""

    def __init__(self, method: Any, toys: Any, precision: Any, seed: Any) -> None:
        if method not in ("auto", "asymptotic", "toys"):
            raise ValueError(f"method is {method!r}. Choose 'auto', 'asymptotic' or 'toys'.")
        whole = (
            isinstance(toys, numbers.Real) and not isinstance(toys, bool) and float(toys) % 1 == 0
        )
        if toys is not None and not (whole and toys >= 1):
            raise ValueError(f"toys is {toys!r}. Pass a whole number, 1 or more, or None.")
        if toys is not None and method == "asymptotic":
            raise ValueError("method='asymptotic' uses no toys. Leave out one of the two.")
        if not isinstance(precision, numbers.Real) or not 0 < float(precision) < 1:
            raise ValueError(f"precision is {precision!r}. Pass a relative error, such as 0.01.")
        self.method, self.toys, self.precision = method, toys and int(toys), float(precision)
        self.seed, self.pools, self._done = as_seed(seed), list[Pool](), 0.0

    @contextlib.contextmanager
    def showing(self, title: str, progress: bool | None) -> Iterator[None]:
        with progress_bar(title, progress) as self._show:
            yield

    def pool(self, experiment: Experiment, reweight: bool = True) -> Pool:
        def on_block(verdict: Verdict) -> None:
            self._show(Verdict(False, self._done, verdict.evaluations))

        self.pools.append(
            Pool(experiment, generator(self.seed, len(self.pools)), on_block, reweight)
        )
        return self.pools[-1]

    def nearness(self, pool: Pool) -> Callable[[], float]:
        """How close to a root of the pool's toys to look, relative to it."""
        return lambda: 1e-4 if pool.exact else self.precision * (1 if pool.reweights else 2)

    def settle(
        self, pool: Pool, by_toys: Callable[[int], np.ndarray], formula: np.ndarray, tolerance: Any,
        excuse: str | None = None, origin: float = 0.0,
    ) -> Outcome:  # fmt: skip
        """The formula's figures or the toys'. The first figure is the main one.

        `by_toys(count)` gives replicas from that many toys for each hypothesis, with NaN for a tail
        that they do not reach. Figures are measured from `origin`, and `tolerance` is relative.
        An `excuse` says why toys cannot check.
        """
        kept = Outcome(formula, np.zeros(len(formula)), "asymptotic", False, "")
        obstacle = self.method != "asymptotic" and pool.experiment.obstacle
        if obstacle and self.method == "toys":
            raise ValueError(obstacle)
        if self.method == "asymptotic" or (self.method == "auto" and (obstacle or excuse)):
            reason = "the model cannot simulate" if obstacle else excuse
            why = "" if self.method == "asymptotic" else f", since {reason}"
            return kept._replace(remark=f"Asymptotic formula, not checked by toys{why}.")

        replicas, problem = self._run(pool, by_toys, formula, tolerance)
        gaps, errors = _gaps(replicas, formula)
        wrong = gaps > tolerance + 3 * errors
        unsure = (errors > 0.6 * np.asarray(tolerance)) & ~wrong
        if self.method == "auto":
            if np.isnan(replicas[0, 0]) or (unsure[0] and not wrong.any()):
                return kept._replace(
                    remark="Asymptotic formula; the toys were too few to check it."
                )
            if ((gaps <= tolerance) | unsure).all():
                partly = " Some expected values were beyond their reach." * bool(unsure.any())
                return kept._replace(
                    checked=True, remark=f"Asymptotic formula, confirmed by toys.{partly}"
                )
        if np.isnan(replicas[0, 0]):
            problem = (
                f"Too few of {pool.size:,} toys are as extreme as the data. Pass more as toys=, or "
                "use method='asymptotic'."
            )
        elif not self.toys and errors[0] > 3 * self.precision:
            problem = problem or (
                f"After {pool.size:,} toys the error is still {errors[0]:.1%}. Pass more as toys=, "
                "or a larger precision."
            )
        remark = "By toys, summed exactly." if pool.exact else "By toys."
        remark += f" The formula gives {origin + formula[0]:.4g}."
        return Outcome(replicas[0], error_of(replicas), "toys", True, remark, problem)

    def _run(
        self, pool: Pool, by_toys: Callable[[int], np.ndarray], formula: np.ndarray, tolerance: Any
    ) -> tuple[np.ndarray, str | None]:
        """More toys, until they are precise enough or have plainly confirmed the formula."""
        count = self.toys or min(_FIRST_TOYS, pool.budget // 2)
        replicas = by_toys(count)
        while not self.toys and count < (most := pool.budget // 2):
            gaps, errors = _gaps(replicas, formula)
            goals = np.full(len(gaps), self.precision)
            if self.method == "auto" and not (gaps > tolerance + 3 * errors).any():
                if (gaps + 2.5 * errors < tolerance).all():
                    break
                undecided = np.abs(gaps - tolerance) < 2.5 * errors
                goals = np.minimum(goals, tolerance / np.where(undecided, 4, 2))
            shortfall = np.square(errors / goals)
            if pool.size > 2e4:  # Expected values that are still out of reach would stay so.
                shortfall[1:] = np.nan_to_num(shortfall[1:], posinf=0)
            if (factor := np.nanmax(shortfall)) <= 1:
                break
            self._done = 1 / factor
            count = min(int(count * np.clip(1.2 * factor, 1.5, 6)), most)
            try:
                replicas = by_toys(count)
            except KeyboardInterrupt:
                return replicas, "The toys were interrupted. Run them to the end."
        return replicas, None


def sigma_tolerance(probabilities: np.ndarray) -> np.ndarray:
    """The relative change of each probability that moves it by the tolerance in σ."""
    z = np.minimum(ndtri(np.clip(probabilities, SMALLEST, 1)), 0)
    return np.nan_to_num(log_ndtr(z + SIGMA_TOLERANCE) - log_ndtr(z), nan=0.04)


def _gaps(replicas: np.ndarray, formula: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How far the toys are from the formula, and their errors, both relative."""
    with np.errstate(all="ignore"):
        errors = np.where(replicas[0] > 0, error_of(replicas) / replicas[0], np.inf)
        gaps = np.nan_to_num(np.abs(np.log(replicas[0] / formula)), nan=0, posinf=1e9)
    gaps[1:] *= replicas[0, 1:] != 1  # At a statistic of 0, ties make the toys' 1.
    return gaps, errors


class Tested(Result):
    """An answer by formula or by toys.

    Attributes
    ----------
    name : str
        The parameter of interest.
    method : {"asymptotic", "toys"}
    checked : bool
        Whether toys gave the answer, or confirmed the formula's.
    toys, failed : int
        The toys that were drawn, and those of them whose fits failed.
    seed : int
    """

    name: str
    method: str
    checked: bool
    toys: int
    failed: int
    seed: int
    _remarks: list[str]
    _stored: ClassVar[tuple[str, ...]] = (
        "name",
        "method",
        "checked",
        "toys",
        "failed",
        "seed",
        "_remarks",
    )

    def __init__(
        self, experiment: Experiment, inquiry: Inquiry, outcome: Outcome, remarks: list[str],
        problem: str | None = None,
    ) -> None:  # fmt: skip
        toys, failed = (sum(getattr(p, n) for p in inquiry.pools) for n in ("size", "failed"))
        remarks = [outcome.remark, *remarks]
        if toys:
            remarks.append(f"{toys:,} toys, of which {failed:,} failed; seed {inquiry.seed}.")
        if outcome.checked and failed > 0.01 * toys:
            problem = problem or (
                f"The fits of {failed:,} of {toys:,} toys failed. Fit some from model.simulate "
                "with js.fit_many to see why; bounds on the nuisances often help."
            )
        self._set(
            model=experiment.model,
            problem=experiment.problem or problem or outcome.problem,
            name=experiment.names[0],
            method=outcome.method,
            checked=outcome.checked,
            toys=toys,
            failed=failed,
            seed=inquiry.seed,
            _remarks=remarks,
        )

    def _framed(self, title: str, header: list[str], rows: list[list[str]]) -> Table:
        title = title if self.valid else f"NOT VALID: {title}"
        return Table(title, self.problem, header, rows, len(rows), self._remarks)


def with_error(value: float, error: float) -> str:
    """A figure for a table."""
    return (
        f"{rounded(value, error)} ± {rounded(error, error)}"
        if error > 1e-4 * abs(value)
        else f"{value:.5g}"
    )
