"""`goodness_of_fit`."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxstat.fitting.many import batch_of
from jaxstat.frequentist.discrepancies import SHAPE, Rows, Statistics, statistics
from jaxstat.frequentist.experiment import require_likelihood_alone
from jaxstat.frequentist.methods import Inquiry, with_error
from jaxstat.model import Model
from jaxstat.model.datasets import Datasets
from jaxstat.model.names import Named, ReadOnlyDict, read_only
from jaxstat.model.views import bounded_view, require_gradient, with_checked_quadrature
from jaxstat.results import Result
from jaxstat.results.base import warned
from jaxstat.results.progress import progress_bar
from jaxstat.results.table import MOST_ROWS, Table
from samplers.minimise import minimise
from samplers.runtime import Verdict
from samplers.runtime.seeds import generator

_FIRST_TOYS, _MOST_TOYS, _ENOUGH = 1000, 16_000, 25
_WORK, _NUMBERS_AT_ONCE, _MOST_NUMBERS = 5e8, 2**22, 2**25
_TIE, _CONSTANT = 1e-4, 0.05  # The minimiser's noise in a statistic, and in its range over toys.


class GoodnessOfFit(Result):
    """How often toys, drawn at the best fit and fitted again, fit as badly as the data.

    Attributes
    ----------
    p_value, p_value_error : float
        Of all the data, with its Monte Carlo error. It is at least 1 / (toys + 1).
    p_values, p_value_errors : dict
        Of each dataset. The terms of `Measured` parameters count as one, ``"Measured"``.
    observed, statistics : dict
        By (dataset, kind): each statistic of the data, and of the toys.
    values : dict
        The best fit.
    toys, failed : int
        The toys, and those whose fits failed.
    """

    values: Named
    failed: int
    seed: int
    _statistics: ReadOnlyDict  # For the data, and then each toy.
    _stored = ("values", "failed", "seed", "_statistics")

    def __init__(
        self, model: Model, values: Named, found: Statistics, failed: int, seed: int
    ) -> None:
        rows = ReadOnlyDict((key, read_only(_settled(row))) for key, row in found.items())
        self._set(model=model, values=values, failed=failed, seed=seed, _statistics=rows)

    @property
    def toys(self) -> int:
        return len(next(iter(self._statistics.values()))) - 1

    @property
    def observed(self) -> ReadOnlyDict:
        return ReadOnlyDict((key, float(row[0])) for key, row in self._statistics.items())

    @property
    def statistics(self) -> ReadOnlyDict:
        return ReadOnlyDict((key, row[1:]) for key, row in self._statistics.items())

    @property
    def p_value(self) -> float:
        return _worst(list(self._overall.values()))

    @property
    def p_value_error(self) -> float:
        return self._error(self.p_value)

    @property
    def p_values(self) -> ReadOnlyDict:
        rows: dict[str, list[np.ndarray]] = {}
        for (name, _), row in self._statistics.items():
            rows.setdefault(name, []).append(row)
        return ReadOnlyDict((name, _worst(own)) for name, own in rows.items())

    @property
    def p_value_errors(self) -> ReadOnlyDict:
        return ReadOnlyDict((name, self._error(p)) for name, p in self.p_values.items())

    def plot(self, ax: Any = None) -> Any:
        """Each statistic behind `p_value`, in toys and data. Returns axes, or an array of them."""
        from jaxstat.plots.searches import plot_goodness

        tests = {label: (row, _worst([row])) for label, row in self._overall.items()}
        return plot_goodness(self, tests, ax)

    @property
    def _overall(self) -> dict[str, np.ndarray]:
        """The sum of all that adds up as χ² does, and each test of a shape."""
        added = {key: row for key, row in self._statistics.items() if key[1] != SHAPE}
        label = " + ".join(dict.fromkeys(kind for _, kind in added))
        shapes = {
            f"{k} of {name}": row for (name, k), row in self._statistics.items() if k == SHAPE
        }
        return {"total " * (len(added) > 1) + label: _settled(sum(added.values())), **shapes}

    @property
    def _anchor(self) -> Named:
        return self.values

    def _error(self, p: float) -> float:
        return math.sqrt(p * (1 - p) / self.toys)

    def _table(self) -> Table:
        rows, unshown = [], dict(self.p_values)
        for (name, kind), row in list(self._statistics.items())[:MOST_ROWS]:
            p = unshown.pop(name, None)
            shown = "" if p is None else with_error(p, self._error(p))
            rows.append([name, kind, f"{row[0]:.4g}", f"{np.median(row[1:]):.4g}", shown])
        title = f"Goodness of fit: p = {with_error(self.p_value, self.p_value_error)}"
        notes = [f"{self.toys:,} toys, of which {self.failed:,} failed; seed {self.seed}."]
        if self.p_value * (self.toys + 1) < 1.5:
            title = f"Goodness of fit: p < {1 / self.toys:.2g}"
            notes.append("No toy fits as badly as the data.")
        header = ["dataset", "statistic", "data", "median toy", "p of dataset"]
        title = title if self.valid else f"NOT VALID: {title}"
        return Table(title, self.problem, header, rows, len(self._statistics), notes)


def goodness_of_fit(
    model: Model, *, toys: int | None = None, seed: Any = None, progress: bool | None = None
) -> GoodnessOfFit:
    """Test whether a model describes its data, by toys that are fitted as the data are.

    Bins are judged by the deviance. Events, whose likelihood says nothing of the fit, are judged
    by the deviance in cells and by Anderson-Darling, allowing for having tried both.

    Parameters
    ----------
    toys : int, optional
        By default 1000, and up to 16,000 while few of them fit as badly as the data.
    seed : int or JAX key, optional
        By default a fresh one, which the result keeps.
    progress : bool, optional
        By default a bar appears after two seconds.
    """
    inquiry = Inquiry("toys", toys, 0.1, seed)
    require_gradient(model, "js.goodness_of_fit")
    require_likelihood_alone(model, (), "js.goodness_of_fit")
    fitted, best, converged = with_checked_quadrature(model, _fit, lambda fit: [fit[:2]])
    target = bounded_view(fitted, None, use_priors=False).target
    size = sum(leaf.size for leaf in target.leaves) + target.size**2
    budget = min(_WORK / target.work, _MOST_NUMBERS / size, _MOST_TOYS)
    rng, batches, count = generator(inquiry.seed, 0), list[Rows](), inquiry.toys or _FIRST_TOYS
    done = failed = 0
    with progress_bar("goodness_of_fit", progress) as on_block:
        while True:
            while done < count:
                part = min(count - done, max(_NUMBERS_AT_ONCE // size, 16))
                drawn = fitted.simulate(best, part, seed=int(rng.integers(2**62)))
                fits = batch_of(fitted, Datasets(fitted, drawn), False)
                if fits._reached < part:
                    raise KeyboardInterrupt
                batches.append(Rows(drawn, fits.values))
                done, failed = done + part, failed + int(np.sum(~fits._minima.converged))
                on_block(Verdict(False, done / count, fits.num_evaluations))
            result = GoodnessOfFit(
                model, best, statistics(fitted, best, batches), failed, inquiry.seed
            )
            if inquiry.toys or result.p_value * count >= _ENOUGH or 4 * count > budget:
                break
            count *= 4
    result._set(problem=_problem(result, converged))
    return warned(result)


def _fit(model: Model) -> tuple[Model, Named, bool]:
    view = bounded_view(model, None, use_priors=False)
    with view.explaining():
        best = minimise(view.target, trust_start=False).best
    return model, model._elements.point(view.values(best.x[None])[0]), best.converged


def _problem(result: GoodnessOfFit, converged: bool) -> str | None:
    if not converged:
        return "The fit to the data did not converge. See what js.fit says of the model."
    if result.failed > max(0.01, result.p_value_error) * result.toys:
        return (
            f"The fits of {result.failed:,} of {result.toys:,} toys failed. Fit some from "
            "model.simulate with js.fit_many to see why; bounds on the parameters often help."
        )
    if all((row == row[0]).all() for row in result._statistics.values()):
        return (
            "The model fits every dataset equally well, so there is nothing to test. It needs "
            "more data than free parameters, and a best fit that expects some counts."
        )
    return None


def _settled(row: Any) -> np.ndarray:
    """A statistic with no value counts as extreme, and one that the fit fixes as constant."""
    row = np.where(np.isnan(row), np.inf, row)
    return np.full(len(row), row[0]) if row.max() < row.min() + _CONSTANT else row


def _worst(rows: Sequence[np.ndarray]) -> float:
    """The share of datasets whose least p-value, of several statistics, is as low as the first's.

    Datasets that tie in that are ordered by their other p-values.
    """
    tails = np.array([len(row) - np.searchsorted(np.sort(row), row - _TIE) for row in rows])
    scores = tails.min(axis=0) + tails.mean(axis=0) / (tails.shape[1] + 1)
    return float(np.mean(scores <= scores[0]))
