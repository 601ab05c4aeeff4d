"""Draws from the prior, and checks of the data against what a prior or posterior predicts."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxstat.bayesian import replicas
from jaxstat.bayesian.posterior import Posterior
from jaxstat.model import Model
from jaxstat.model import data as datasets
from jaxstat.model.distributions import Distribution
from jaxstat.model.draws import checked_count, draw_prior, without_prior
from jaxstat.model.model import require_model
from jaxstat.model.names import Named, ReadOnlyDict, listing, read_only
from jaxstat.results import ONE_SIGMA, Result
from jaxstat.results.base import warned
from jaxstat.results.interval import bracketed, check_request
from jaxstat.results.table import MOST_ROWS, Table, percent, rounded
from samplers.runtime.seeds import as_seed, generator

_SURPRISING = 0.01


class PriorDraws(Posterior):
    """Draws from a prior, with the methods of a `Posterior`. Their `log_likelihood` is NaN."""

    def __init__(self, model: Model, count: int, seed: int) -> None:
        if free := without_prior(model):
            raise ValueError(
                f"There is no prior to draw {listing(free)} from: js.Free has none. Give one such "
                "as js.Uniform(low, high), with model.with_parameters."
            )
        drawn = draw_prior(model, count, seed)
        ess, unknown = np.full(model._elements.size, float(drawn.ess)), np.full(count, np.nan)
        super().__init__(model._elements, drawn.rows[None], unknown, ess, 0, seed)
        problem = (
            "log_prior moves the prior so far from the priors of the parameters that it could not "
            "be sampled. Bring those closer to it."
        )
        self._set(model=model, problem=None if drawn.converged else problem)

    def _headline(self) -> str:
        return f"{len(self._rows):,} draws, seed {self.seed}"

    def _table(self) -> Table:
        title = "Prior" if self.valid else "NOT CONVERGED: prior"
        return super()._table()._replace(title=f"{title}: {self._headline()}")


class Band(NamedTuple):
    """What is predicted of one entry, flat. For events these are counts between `edges`."""

    observed: np.ndarray
    low: np.ndarray
    median: np.ndarray
    high: np.ndarray
    edges: np.ndarray | None


class PredictiveCheck(Result):
    """The data beside datasets that the model predicts.

    Attributes
    ----------
    kind : {"prior", "posterior"}
    replicated
        The entries of the data that vary, with a leading axis of replicas.
    observed, statistics : dict
        Each statistic of the data, and of the replicas.
    above, below : dict
        The probability of a statistic at or above that of the data, and at or below it.
    p_value : float
        How often a replica is as extreme in any statistic as the data are in their worst.
    consistent : bool
        Whether `p_value` is above 0.01. `valid` only says that the check itself can be trusted.
    seed : int
    """

    kind: str
    seed: int
    _values: ReadOnlyDict  # Of each statistic: for the data, and then each replica.
    _two_sided: bool
    _replicas: Any
    _data: Any
    _windows: replicas.Windows
    _point: Named
    _stored = ("kind", "seed", "_values", "_two_sided", "_replicas", "_data", "_windows")

    def __init__(self, source: Posterior, statistic: Any, count: int, seed: int) -> None:
        model, rng = source._needed_model("predictive_check"), generator(seed, 2**31)
        rows = source._rows[np.resize(rng.permutation(len(source._rows)), count)]
        points = model._elements.points(rows)
        drawn = model._likelihood.predict(points, model._data, rng)
        checked_count("n", count, sum(leaf[0].size for leaf in jax.tree.leaves(drawn)))
        first = jax.tree.map(lambda values: values[0], points)
        self._set(
            model=model,
            problem=source.problem and f"The draws are not valid. {source.problem}",
            kind="prior" if isinstance(source, PriorDraws) else "posterior",
            seed=seed,
            _two_sided=statistic is not None,
            _replicas=datasets.clean(drawn),
            _data=model._data,
            _point=source.best,
            _windows={
                each.path: each.expected[:2]
                for each in model._likelihood.observations(first, model._data)
                if not isinstance(each.expected, Distribution)
            },
        )
        for each in self._series:
            if (bad := ~np.isfinite(each.values) & ~np.isnan(each.values[0])).any():
                where = model._elements.describe(rows[np.argwhere(bad)[0, 0] - 1])
                raise ValueError(
                    f"A replica of {each.name!r} is NaN or infinite at {where}. Narrow the priors "
                    "to where the model is defined."
                )
        if statistic is None:
            values = replicas.discrepancies(self._series)
        else:
            values = replicas.statistics(statistic, self.replicated, model.data, count)
        self._set(_values=ReadOnlyDict((name, read_only(v)) for name, v in values.items()))

    @cached_property
    def replicated(self) -> Any:
        return datasets.shown(self._replicas)

    @property
    def observed(self) -> ReadOnlyDict:
        return self._by_name(float(values[0]) for values in self._values.values())

    @property
    def statistics(self) -> ReadOnlyDict:
        return self._by_name(values[1:] for values in self._values.values())

    @property
    def above(self) -> ReadOnlyDict:
        return self._by_name(float(_tails(values)[0]) for values in self._values.values())

    @property
    def below(self) -> ReadOnlyDict:
        return self._by_name(float(_tails(-values)[0]) for values in self._values.values())

    @cached_property
    def p_value(self) -> float:
        """Where several rows are each the most extreme in something, the farthest out is first."""
        signs = (1, -1) if self._two_sided else (1,)
        columns = np.transpose([sign * v for v in self._values.values() for sign in signs])
        tails = np.transpose([_tails(column) for column in columns.T])
        least = tails.min(axis=1)
        finite = np.nan_to_num(columns, posinf=1e300, neginf=-1e300)
        reach = np.where(tails == least[:, None], replicas.standardised(finite), -np.inf).max(
            axis=1
        )
        return float(np.mean((least < least[0]) | (least == least[0]) & (reach >= reach[0] - 1e-6)))

    @property
    def consistent(self) -> bool:
        return self.p_value > _SURPRISING

    def bands(self, *, level: float = ONE_SIGMA) -> dict[str, Band]:
        """For each entry, the median and central interval of the replicas in every bin."""
        check_request(level, "central", ("central",))
        found = {}
        for each in self._series:
            levels = [(1 - level) / 2, 0.5, (1 + level) / 2]
            low, median, high = np.quantile(each.values[1:], levels, axis=0, method="inverted_cdf")
            found[each.name] = Band(read_only(each.values[0]), low, median, high, each.edges)
        return found

    def plot(
        self, ax: Any = None, *, kind: str | None = None, x: Any = None, entries: Any = None
    ) -> Any:
        """The ``"data"`` over predictive bands, or the distribution of each ``"statistic"``.

        The second is the default if statistics were given. `x` and `entries` are as in `Fit.plot`.
        Returns the axes, or an array of them.
        """
        from jaxstat.plots.predictive import plot_bands, plot_statistics

        kind = kind or (
            "statistic" if self._two_sided and x is None and entries is None else "data"
        )
        if kind not in ("data", "statistic"):
            raise ValueError(f"kind is {kind!r}. Choose 'data' or 'statistic'.")
        return plot_bands(self, ax, x, entries) if kind == "data" else plot_statistics(self, ax)

    @property
    def _anchor(self) -> Named:
        return self._point

    @cached_property
    def _series(self) -> list[replicas.Series]:
        return replicas.binned(self.replicated, datasets.shown(self._data), self._windows)

    def _by_name(self, values: Any) -> ReadOnlyDict:
        return ReadOnlyDict(zip(self._values, values, strict=True))

    def _table(self) -> Table:
        rows, above, below = [], self.above, self.below
        for name, values in list(self._values.items())[:MOST_ROWS]:
            levels = [(1 - ONE_SIGMA) / 2, (1 + ONE_SIGMA) / 2]
            low, high = np.quantile(values[1:], levels, method="inverted_cdf").tolist()
            width = (high - low) / 2
            tails = f"{above[name]:.3g}", f"{below[name]:.3g}"
            rows.append([name, rounded(values[0], width), bracketed((low, high), width), *tails])
        outcome = "consistent" if self.consistent else "NOT CONSISTENT"
        title = f"{self.kind} predictive check: the data are {outcome}, p = {self.p_value:.2g}"
        title = title[0].upper() + title[1:] if self.valid else f"NOT VALID: {title}"
        header = ["statistic", "data", f"{percent(ONE_SIGMA)} central", "P(≥ data)", "P(≤ data)"]
        sides = "both tails" if self._two_sided else "the upper tail"
        notes = [
            f"{len(values) - 1:,} replicas, seed {self.seed}. p counts {sides} of every statistic."
        ]
        return Table(title, self.problem, header, rows, len(self._values), notes)


def sample_prior(model: Model, n: int = 1000, *, seed: Any = None) -> PriorDraws:
    """`n` draws from a model's prior, with `log_prior` and hierarchies. No data are used.

    A `Measured` with no prior is drawn from its measurement, as the evidence takes it.
    """
    count = checked_count("n", n, require_model(model)._elements.size)
    return warned(PriorDraws(model, count, as_seed(seed)))


def predictive_check(
    source: Model | Posterior, statistic: Any = None, *, n: int = 1000, seed: Any = None
) -> PredictiveCheck:
    """Compare the data with `n` datasets that a model's prior, or a posterior, predicts.

    Parameters
    ----------
    source : Model or Posterior
        The model must be able to simulate.
    statistic : callable or dict of them, optional
        A function of one dataset, in NumPy, that gives a number or a dict of numbers. By default:
        χ², the largest residual and the correlation of neighbouring residuals, for each entry.
    seed : int or JAX key, optional
        By default a fresh one, which the result keeps.
    """
    if not isinstance(source, Model | Posterior):
        raise TypeError(
            f"predictive_check needs a Model or a Posterior, not {type(source).__name__}."
        )
    if callable(statistic):
        name = getattr(statistic, "__name__", "<lambda>")
        statistic = {"statistic" if name == "<lambda>" else name: statistic}
    usable = isinstance(statistic, Mapping) and statistic and all(map(callable, statistic.values()))
    if statistic is not None and not usable:
        raise TypeError(
            f"statistic is {statistic!r:.60}. Pass a function of the data, or a dict of them."
        )
    count, seed = checked_count("n", n, 1, least=200), as_seed(seed)
    if isinstance(source, Model):
        source = PriorDraws(source, count, seed)
    return warned(PredictiveCheck(source, statistic, count, seed))


def _tails(values: np.ndarray) -> np.ndarray:
    """For each value, the share that are at or above it. Those within rounding of it tie."""
    slack = 1e-12 * np.abs(np.where(np.isfinite(values), values, 0))
    return 1 - np.searchsorted(np.sort(values), values - slack) / len(values)
