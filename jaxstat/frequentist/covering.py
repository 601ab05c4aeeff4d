"""`coverage`, and its result."""

import functools
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from jaxstat.fitting.intervals import SIDES, read_request
from jaxstat.frequentist.acceptance import ORDERINGS
from jaxstat.frequentist.experiment import Experiment, Point
from jaxstat.frequentist.judges import OneByOne, by_cls, by_neyman, by_profile, segments_of
from jaxstat.frequentist.methods import Inquiry
from jaxstat.frequentist.toys import Toys
from jaxstat.model import Model
from jaxstat.model.data import as_array
from jaxstat.model.names import Named, listing, read_only
from jaxstat.results import ONE_SIGMA, Interval, JaxstatWarning, Result
from jaxstat.results.base import warned
from jaxstat.results.interval import check_request
from jaxstat.results.progress import progress_bar
from jaxstat.results.table import MOST_ROWS, Table, percent
from samplers.runtime import Verdict
from samplers.runtime.seeds import generator

# For each method: its usual level, its kinds with the usual one first, and its toys for a value.
_METHODS: dict[str, tuple[float, tuple[str, ...], int]] = {
    "profile": (ONE_SIGMA, tuple(SIDES), 10_000),
    "neyman": (0.9, tuple(ORDERINGS), 2000),
    "cls": (0.95, ("upper",), 2000),
    "credible": (ONE_SIGMA, ("central", "hpd", "upper", "lower"), 200),
    "own": (ONE_SIGMA, ("",), 400),
}
_TOYS_IF_FEW_KINDS = 100_000


def coverage(
    model: Model,
    name: str,
    values: Any,
    method: str | Callable[[Model], Any] = "profile",
    *,
    level: float | None = None,
    kind: str | None = None,
    nuisances: Mapping[str, Any] | None = None,
    toys: int | None = None,
    seed: Any = None,
    progress: bool | None = None,
) -> "Coverage":
    """How often an interval holds the true value of a parameter, at each of some `values`.

    Parameters
    ----------
    method : {"profile", "neyman", "cls", "credible"} or function
        A function takes the model of one toy, and gives an `Interval` or ``(low, high)``.
    level : float, optional
        By default the method's own: 0.9 for "neyman", 0.95 for "cls", that of a function's
        `Interval`, and otherwise `ONE_SIGMA`.
    kind : str, optional
        The `kind` of a profile or credible interval, or the `ordering` of `neyman`.
    nuisances : dict, optional
        True values of other parameters. The rest are those of the best fit to the data.
    toys : int, optional
        The number for each value. By default it depends on what the method costs.
    """
    own = callable(method)
    if not own and not (isinstance(method, str) and method in _METHODS and method != "own"):
        raise ValueError(
            f"method is {method!r}. Choose from {listing(list(_METHODS)[:-1])}, or pass a function "
            "from a model to an interval."
        )
    usual, kinds, count = _METHODS["own" if own else str(method)]
    if own and kind is not None:
        raise ValueError("kind is for the named methods. Choose it within your function.")
    kind = kinds[0] if kind is None else kind
    check_request(usual if level is None else level, kind, kinds)
    inquiry = Inquiry("toys", toys, 0.01, seed)
    experiment = _experiment(model, name, method, kind)
    grid = np.atleast_1d(as_array(values, "values").astype(float))
    if grid.ndim != 1 or not grid.size:
        raise ValueError(f"values must be one or more true values of {name!r}, in a flat array.")
    grid = np.array([experiment.checked(value, "A true value") for value in grid.tolist()])
    base = _true_point(experiment, nuisances)

    if callable(method):
        usual = _level_on_data(method, model) or usual
    level = float(usual if level is None else level)
    rng = generator(inquiry.seed, 0)
    if method == "profile":
        read_request(level, kind)
    elif method == "credible":
        method = functools.partial(_credible, name, level, kind, rng)
    each = OneByOne(method) if callable(method) else None

    rows: list[tuple[float, float, int, int]] = []
    with progress_bar("coverage", progress) as show:

        def report(share: float) -> None:
            show(Verdict(False, (len(rows) + share) / len(grid), sum(row[3] for row in rows)))

        for value in grid.tolist():
            drawn = _draw(experiment, experiment.injected(base, value), inquiry.toys, count, rng)
            if each:
                found = each(drawn, value, report)
            elif method == "profile":
                found = by_profile(drawn, value, level, kind)
            elif method == "neyman":
                found = by_neyman(drawn, value, level, kind, rng)
            else:
                found = by_cls(drawn, value, level, rng)
            total, covered = len(drawn.index), found.covered[drawn.index].sum()
            steadied = (covered + 1) / (total + 2)  # So that the error is never 0.
            error = np.sqrt(steadied * (1 - steadied) * (1 / total + 1 / found.inner))
            rows.append((covered / total, error, found.failed[drawn.index].sum(), total))
            report(0)
    label = getattr(method, "__name__", "<").partition("<")[0] or "function" if own else None
    label = label or f"{'credible' if each else method}, {kind}"
    return warned(Coverage(experiment, base, grid, rows, label, level, inquiry.seed, each))


def _experiment(model: Model, name: str, method: Any, kind: str) -> Experiment:
    floor = 0.0 if method == "cls" else None
    # Priors are at home in a credible interval, and what a function does with them is its affair.
    strict = not (callable(method) or method == "credible")
    experiment = Experiment(model, [name], "js.coverage", floor, strict)
    if experiment.obstacle:
        raise ValueError(experiment.obstacle)
    one_sided = "upper" if (method, kind) == ("neyman", "central") else kind
    model._elements.bounds(int(model._elements.find(name)), one_sided)
    return experiment


def _true_point(experiment: Experiment, nuisances: Mapping[str, Any] | None) -> Point:
    """The best fit, with the user's values in place of its own."""
    if nuisances is None:
        return experiment.best
    model, x = experiment.model, experiment.best.x.copy()
    elements = model._elements
    for name, array in elements.read(nuisances, "nuisances").items():
        given = ~np.isnan(array)
        for position, value in zip(elements.positions[name][given], array[given], strict=True):
            (columns,) = np.nonzero(model._coordinates.element == position)
            if position < 0 or not columns.size or columns[0] in experiment.columns:
                raise ValueError(
                    f"nuisances gives {name!r}, which is fixed, tested, or bounded by other "
                    "parameters. Leave it out."
                )
            low, high = elements.bounds(position)
            if not (low <= value <= high and np.isfinite(value)):
                raise ValueError(
                    f"nuisances gives {name!r} the value {value:g}. Keep it in [{low:g}, {high:g}]."
                )
            x[columns[0]] = value
    return experiment.injected(experiment.best._replace(x=x), experiment.estimate)


def _draw(
    experiment: Experiment, truth: Point, asked: int | None, usual: int, rng: np.random.Generator
) -> Toys:
    """Unless a number is asked for, many more if they would be of just a few kinds."""
    toys = Toys(experiment, [truth], [asked or usual], rng)
    if not asked and toys.family.count < usual / 8:
        return Toys(experiment, [truth], [_TOYS_IF_FEW_KINDS], rng)
    return toys


def _level_on_data(function: Callable[[Model], Any], model: Model) -> float | None:
    """Try a function on the data, so that a mistake in it is raised and not counted."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", JaxstatWarning)
        segments_of(answer := function(model))
    return answer.level if isinstance(answer, Interval) else None


def _credible(name: str, level: float, kind: str, rng: np.random.Generator, model: Model) -> Any:
    from jaxstat.bayesian.metropolis import metropolis

    posterior = metropolis(model, seed=int(rng.integers(2**62)), progress=False)
    return posterior.interval(name, level=level, kind=kind)


class Coverage(Result):
    """The share of toys whose interval holds the truth, at each true value.

    Attributes
    ----------
    values, coverage, errors : array
        The true values, the share at each, and its Monte Carlo error.
    toys, failed : array of int
        At each value. A failed toy is one whose fit or method gave a warning or an error. It counts
        by the interval that it gave, and as a miss if it gave none.
    undercovers : array of bool
        Where the coverage is more than three errors below the `level`.
    nuisances : dict
        The true values of the other parameters.
    """

    name: str
    method: str
    level: float
    values: np.ndarray
    coverage: np.ndarray
    errors: np.ndarray
    toys: np.ndarray
    failed: np.ndarray
    nuisances: Named
    seed: int
    _truth: Named
    _stored = (
        "name", "method", "level", "values", "coverage", "errors", "toys", "failed", "nuisances",
        "seed",
    )  # fmt: skip

    def __init__(
        self, experiment: Experiment, truth: Point, values: np.ndarray, rows: list[Any],
        method: str, level: float, seed: int, each: OneByOne | None,
    ) -> None:  # fmt: skip
        shares, errors, failed, toys = (read_only(np.array(c)) for c in zip(*rows, strict=True))
        problem, worst = None, np.argmax(failed / toys)
        if failed[worst] / toys[worst] > 0.01:
            advice = "Fit some from model.simulate with js.fit_many to see why."
            problem = (
                f"The method failed on {failed[worst]:,} of {toys[worst]:,} toys at "
                f"{experiment.names[0]} = {values[worst]:g}. "
            ) + (f"Its first complaint: {each.complaint}" if each else advice)
        self._set(
            model=experiment.model,
            problem=problem or (experiment.problem if None in experiment.failures else None),
            name=experiment.names[0],
            method=method,
            level=level,
            values=read_only(values),
            coverage=shares,
            errors=errors,
            toys=toys,
            failed=failed,
            nuisances=Named({n: v for n, v in truth.values.items() if n != experiment.names[0]}),
            seed=seed,
            _truth=truth.values,
        )

    @property
    def undercovers(self) -> np.ndarray:
        return self.coverage < self.level - 3 * self.errors

    def plot(self, ax: Any = None) -> Any:
        """The coverage against the true value, beside the level. Returns the axes."""
        from jaxstat.plots.belts import plot_coverage

        return plot_coverage(self, ax)

    @property
    def _anchor(self) -> Named:
        return self._truth

    def _table(self) -> Table:
        title = f"Coverage of {percent(self.level)} intervals ({self.method})"
        fields = self.values, self.coverage, self.errors, self.toys, self.failed
        rows = [
            [f"{value:.4g}", f"{share:.2%} ± {error:.2%}", f"{toys:,}", f"{failed:,}"]
            for value, share, error, toys, failed in zip(*fields, strict=True)
        ]
        least = np.argmin(self.coverage)
        verdict = (
            f"It undercovers at {self.undercovers.sum()} of {len(rows)} values"
            if self.undercovers.any()
            else "No value is undercovered by more than three errors"
        )
        note = (
            f"{verdict}; the least is {self.coverage[least]:.1%}, at {self.name} = "
            f"{self.values[least]:.4g}. Seed {self.seed}."
        )
        return Table(
            title if self.valid else f"NOT VALID: {title}", self.problem,
            [self.name, "coverage", "toys", "failed"], rows[:MOST_ROWS], len(rows), [note],
        )  # fmt: skip
