"""The result of sampling."""

from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Any, ClassVar

import jax
import numpy as np

from jaxstat.bayesian.marginals import Marginal, derived_marginal, marginal_of
from jaxstat.model import Model
from jaxstat.model.elements import Elements
from jaxstat.model.names import Named, read_only
from jaxstat.model.snapshot import UNTRACEABLE, Snapshot
from jaxstat.results import ONE_SIGMA, Interval, Result
from jaxstat.results.interval import bracketed, check_request
from jaxstat.results.table import MOST_ROWS, Table, percent, rounded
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
    log_likelihood : array
        For each of `samples`.
    ess : dict
        The smaller of the bulk and tail effective sample sizes.
    num_evaluations : int
        Of the likelihood, warm-up included.
    seed : int
        Gives the same draws again.
    """

    log_likelihood: np.ndarray
    ess: Named
    num_evaluations: int
    seed: int
    _elements: Elements
    _draws: np.ndarray  # Shaped (chain, draw, element).
    _stored: ClassVar[tuple[str, ...]] = (
        "_elements",
        "_draws",
        "log_likelihood",
        "ess",
        "num_evaluations",
        "seed",
    )

    def __init__(
        self, elements: Elements, draws: np.ndarray, log_likelihood: np.ndarray, ess: np.ndarray,
        evaluations: int, seed: int,
    ) -> None:  # fmt: skip
        self._set(
            log_likelihood=read_only(log_likelihood.ravel()),
            ess=elements.unflatten(ess, fill=np.nan),
            num_evaluations=evaluations,
            seed=seed,
            _elements=elements,
            _draws=elements.wrap(draws),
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
        """The peak of the marginal, or the likeliest value. For the joint peak, use `fit_map`."""
        return self._each(name, lambda marginal: marginal.mode())

    def interval(
        self, name: Quantity, *, level: float = ONE_SIGMA, kind: str = "central"
    ) -> Interval:
        """A credible interval: ``"central"``, ``"hpd"``, or an ``"upper"`` or ``"lower"`` limit.

        That of a discrete parameter includes its ends, and holds at least `level`.
        """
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
        self, ax: Any = None, *, kind: str = "corner", names: Any = None, **options: Any
    ) -> Any:
        """A corner plot, with the options of `js.corner`. Returns the array of axes."""
        from jaxstat.plots.corner import corner

        if kind != "corner":
            raise ValueError(
                f"kind is {kind!r}. Choose 'corner', or else 'trace' or 'rank' for Markov chains "
                "and 'run' for nested sampling."
            )
        return corner(self, names, ax=ax, **options)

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
        given = np.asarray(self.derive(name))
        derived = np.asarray(given, float)
        if np.isnan(derived).any():
            where = self._elements.describe(self._rows[np.argwhere(np.isnan(derived))[0, 0]])
            raise ValueError(f"The function is NaN at {where}. Make it finite at every draw.")
        sizes = summarise(derived.reshape(*self._draws.shape[:2], -1)).ess_bulk
        return derived.shape[1:], map(derived_marginal, given.reshape(len(given), -1).T, sizes)

    def _marginal(self, position: int, ess: float, kind: str = "") -> Marginal:
        return marginal_of(self._elements, position, self._rows[:, position], ess, kind)

    def _checks(self) -> dict[str, list[str]]:
        """The last columns of the table."""
        return {"ESS": [f"{ess:.0f}" for ess in self._elements.flatten(self.ess)[:MOST_ROWS]]}

    def _headline(self) -> str:
        raise NotImplementedError

    def _notes(self) -> list[str]:
        return []

    def _table(self) -> Table:
        ess, checks, rows = self._elements.flatten(self.ess), self._checks(), []
        with np.errstate(all="ignore"):
            for position, name in enumerate(self.names[:MOST_ROWS]):
                marginal = self._marginal(position, ess[position])
                sd = marginal.sd()
                ends = marginal.interval(ONE_SIGMA, "central").segments[0]
                discrete = self._elements.discrete[position]
                span = "[{:.10g}, {:.10g}]".format(*ends) if discrete else bracketed(ends, sd)
                rest = (column[position] for column in checks.values())
                rows.append([name, rounded(marginal.mean(), sd), rounded(sd, sd), span, *rest])
        verdict = "Posterior: converged" if self.valid else "NOT CONVERGED: posterior"
        notes = self._notes()
        if len(ess) > MOST_ROWS:
            notes.append(f"The worst ESS of all is {ess.min():.0f}.")
        header = ["parameter", "mean", "sd", f"{percent(ONE_SIGMA)} central", *checks]
        return Table(f"{verdict}, {self._headline()}", self.problem, header, rows, len(ess), notes)


def extreme_draws(posterior: Posterior) -> list[tuple[Model, Mapping[str, Any]]]:
    """The draws at which each of the first parameters is least and greatest."""
    rows, model = posterior._rows, posterior.model
    extremes = np.unique([rows[:, :16].argmin(axis=0), rows[:, :16].argmax(axis=0)])
    return (
        [(model, model._elements.point(row)) for row in rows[extremes]] if posterior.valid else []
    )
