"""The result of sampling."""

from collections import OrderedDict
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import jax
import numpy as np

from jaxstat.bayesian.marginals import Marginal
from jaxstat.model import Model
from jaxstat.model.elements import Elements
from jaxstat.model.names import Named, read_only
from jaxstat.model.snapshot import UNTRACEABLE, Snapshot
from jaxstat.results import ONE_SIGMA, Interval, Result
from jaxstat.results.interval import bracketed, check_request
from jaxstat.results.table import MOST_ROWS, Table, percent, rounded
from samplers import hmc
from samplers.diagnostics import summarise
from samplers.runtime import Batcher, current_device
from samplers.runtime.seeds import as_seed, generator

Quantity = str | Callable[[dict[str, Any]], Any]


class Posterior(Result):
    """Draws from a posterior.

    Where a method takes a name, it also takes an element such as ``"theta[3]"``, or a function
    of one `p`.

    Attributes
    ----------
    chains : dict
        The draws of each free parameter, shaped (chain, draw, ...).
    log_likelihood : array
        For each of `samples`.
    ess, rhat : dict
        The smaller of the bulk and tail effective sample sizes, and the rank-normalised R-hat.
    divergences, num_evaluations : int
        Divergent trajectories among those kept, and gradient evaluations, warm-up included.
    kernel, metric : str
        What made the draws.
    seed : int
        Gives the same draws again.
    """

    log_likelihood: np.ndarray
    ess: Named
    rhat: Named
    divergences: int
    num_evaluations: int
    kernel: str
    metric: str
    seed: int
    _elements: Elements
    _draws: np.ndarray
    _nans: int
    _stored = (
        "_elements", "_draws", "log_likelihood", "ess", "rhat", "divergences", "num_evaluations",
        "kernel", "metric", "seed", "_nans",
    )  # fmt: skip

    def __init__(self, model: Model, run: hmc.Result, problem: str | None) -> None:
        elements = model._elements
        draws = elements.wrap(run.draws)
        self._set(
            model=model,
            problem=problem,
            log_likelihood=read_only(run.log_likelihood.ravel()),
            ess=elements.unflatten(np.minimum(run.ess_bulk, run.ess_tail), fill=np.nan),
            rhat=elements.unflatten(run.rhat, fill=np.nan),
            divergences=run.divergences,
            num_evaluations=run.evaluations,
            kernel=run.kernel,
            metric=run.metric,
            seed=run.seed,
            _elements=elements,
            _draws=draws,
            _nans=run.nans,
        )

    @property
    def converged(self) -> bool:
        """The same as `valid`."""
        return self.valid

    @property
    def names(self) -> tuple[str, ...]:
        """The free parameters in flat order."""
        return self._elements.names

    @cached_property
    def chains(self) -> Named:
        return self._elements.unflatten(self._draws)

    @cached_property
    def samples(self) -> Named:
        """The draws of all chains together, shaped (draw, ...), with equal weights."""
        return self._elements.unflatten(self._rows)

    @property
    def best(self) -> Named:
        """The sample with the highest likelihood, fixed parameters included."""
        return self._elements.point(self._rows[np.argmax(self.log_likelihood)])

    def mean(self, name: Quantity) -> Any:
        """The posterior mean; for a periodic parameter, the circular mean."""
        return self._each(name, Marginal.mean)

    def sd(self, name: Quantity) -> Any:
        """The posterior standard deviation; for a periodic parameter, about its circular mean."""
        return self._each(name, Marginal.sd)

    def mode(self, name: Quantity) -> Any:
        """The peak of the marginal density. For the joint peak, use `fit_map`."""
        return self._each(name, Marginal.mode)

    def interval(
        self, name: Quantity, *, level: float = ONE_SIGMA, kind: str = "central"
    ) -> Interval:
        """A credible interval: ``"central"``, ``"hpd"``, or an ``"upper"`` or ``"lower"`` limit."""
        check_request(level, kind, ("central", "hpd", "upper", "lower"))
        shape, marginals = self._marginals(name, kind)
        return Interval.stack([part.interval(float(level), kind) for part in marginals], shape)

    def derive(self, fn: Callable[[dict[str, Any]], Any]) -> Any:
        """A function of one `p` at each of `samples`, shaped (draw, ...). It may return a dict.

        A JAX function is run in batches; any other is called draw by draw.
        """
        fixed = OrderedDict((n, np.asarray(v)) for n, v in self.best.items())
        samples = dict(self.samples)
        try:
            graph = Snapshot(lambda some, rest: fn(rest | some), "The function").graph(
                {name: fixed[name] for name in samples}, fixed
            )
        except TypeError as error:
            if not isinstance(error.__cause__, UNTRACEABLE):
                raise
            results = [fn(self._elements.point(row)) for row in self._rows]
            return jax.tree.map(lambda *leaves: np.array(leaves), *results)
        width = current_device().width(graph.cost()[0], most=1024)
        return Batcher(lambda rest: jax.vmap(lambda some: graph(some, rest)), width, width)(
            samples, fixed
        )

    def probability(self, fn: Callable[[dict[str, Any]], Any]) -> Any:
        """The posterior probability that a condition on one `p` holds."""
        holds = np.asarray(self.derive(fn))
        if not np.isin(holds, (0, 1)).all():
            raise TypeError("probability needs a condition, such as lambda p: p['x'] > 0.")
        return read_only(holds.mean(axis=0))

    def predict(self, *, seed: Any = None) -> Any:
        """A dataset drawn at each of `samples`: the entries that vary, shaped (draw, ...).

        By default the draws follow from the posterior's own seed.
        """
        rng = generator(self.seed, 2**31) if seed is None else generator(as_seed(seed), 0)
        model = self._needed_model("predict")
        return model._likelihood.predict(self._elements.points(self._rows), model._data, rng)

    def plot(
        self, ax: Any = None, *, names: Any = None, kind: str = "corner", **options: Any
    ) -> Any:
        """A ``"corner"`` plot, with the options of `js.corner`; or each chain's ``"trace"`` or
        ``"rank"`` histogram. Returns the array of axes.
        """
        from jaxstat.plots.chains import plot_chains
        from jaxstat.plots.corner import corner

        if kind not in ("corner", "trace", "rank"):
            raise ValueError(f"kind is {kind!r}. Choose from 'corner', 'trace', 'rank'.")
        if kind == "corner":
            return corner(self, names, ax=ax, **options)
        return plot_chains(self, names, kind, ax, **options)

    @property
    def _anchor(self) -> Named:
        return self.best

    @property
    def _rows(self) -> np.ndarray:
        return self._draws.reshape(-1, self._draws.shape[-1])

    def _each(self, name: Quantity, statistic: Callable[[Marginal], float]) -> Any:
        shape, marginals = self._marginals(name)
        return read_only(np.reshape([statistic(marginal) for marginal in marginals], shape))

    def _marginals(
        self, name: Quantity, kind: str = ""
    ) -> tuple[tuple[int, ...], Iterator[Marginal]]:
        if not callable(name):
            positions = self._elements.find(name)
            sizes = np.ravel(self.ess[name])
            return positions.shape, map(self._marginal, positions.flat, sizes, [kind] * len(sizes))
        derived = np.asarray(self.derive(name), float)
        if np.isnan(derived).any():
            where = self._elements.describe(self._rows[np.argwhere(np.isnan(derived))[0, 0]])
            raise ValueError(f"The function is NaN at {where}. Make it finite at every draw.")
        sizes = summarise(derived.reshape(*self._draws.shape[:2], -1)).ess_bulk
        return derived.shape[1:], map(
            Marginal, derived.reshape(len(derived), -1).T, np.fmax(sizes, 10)
        )

    def _marginal(self, position: int, ess: float, kind: str = "") -> Marginal:
        bounds, period = self._elements.bounds(position, kind), self._elements.period[position]
        return Marginal(self._rows[:, position], np.fmax(ess, 10), bounds, bool(period))

    def _table(self) -> Table:
        elements = self._elements
        ess, rhat = elements.flatten(self.ess), elements.flatten(self.rhat)
        rows = []
        with np.errstate(all="ignore"):
            for position, name in enumerate(self.names[:MOST_ROWS]):
                marginal = self._marginal(position, ess[position])
                sd = marginal.sd()
                span = bracketed(marginal.interval(ONE_SIGMA, "central").segments[0], sd)
                checks = f"{ess[position]:.0f}", f"{rhat[position]:.3f}"
                rows.append([name, rounded(marginal.mean(), sd), rounded(sd, sd), span, *checks])
        chains, length = self._draws.shape[:2]
        size = f"{chains} chains of {length} draws"
        title = (
            f"Posterior: converged, {size}" if self.valid else f"NOT CONVERGED: posterior, {size}"
        )
        notes = [
            f"HMC ({self.kernel}, {self.metric} metric): {self.num_evaluations:,} evaluations, "
            f"{self.divergences} divergences, seed {self.seed}."
        ]
        if elements.size > MOST_ROWS:
            notes.append(f"The worst ESS of all is {ess.min():.0f}, and R-hat {rhat.max():.3f}.")
        if self._nans:
            notes.append(f"{self._nans} trajectories met NaN far from the bulk, and were rejected.")
        header = ["parameter", "mean", "sd", f"{percent(ONE_SIGMA)} central", "ESS", "R-hat"]
        return Table(title, self.problem, header, rows, elements.size, notes)
