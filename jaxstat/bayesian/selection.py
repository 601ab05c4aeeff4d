"""`compare_models`."""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import jax
import numpy as np

from jaxstat.bayesian.evidence import NestedPosterior
from jaxstat.bayesian.posterior import Posterior
from jaxstat.bayesian.rejection import RejectionPosterior
from jaxstat.model.data import as_array
from jaxstat.model.datasets import concatenated
from jaxstat.model.elements import Elements
from jaxstat.model.entries import Entry
from jaxstat.model.fingerprint import same_observations
from jaxstat.model.names import ReadOnlyDict, UnknownName, listing
from jaxstat.results import Result
from jaxstat.results.base import warned
from jaxstat.results.table import Table, rounded
from samplers.runtime.seeds import generator, resampled


def compare_models(results: Mapping[Any, NestedPosterior], prior: Any = None) -> "ModelComparison":
    """Bayes factors, the probability of each model, and the average over them.

    Parameters
    ----------
    results : dict
        What `nested` gave for each model, by name. All must be of the same data.
    prior : dict or list, optional
        Prior odds or probabilities, by name or in order. By default they are equal.
    """
    if not isinstance(results, Mapping) or len(results) < 2:
        raise TypeError("compare_models needs a dict of two or more results of js.nested, by name.")
    for name, result in results.items():
        if not isinstance(result, NestedPosterior | RejectionPosterior) or math.isnan(result.logz):
            raise TypeError(
                f"{name!r} is a {type(result).__name__} with no evidence. Use js.nested."
            )
    first, *others = results
    for name in others:
        if not same_observations(results[first]._observed, results[name]._observed):
            raise ValueError(
                f"{first!r} and {name!r} are of different data, so their evidences cannot be "
                "compared. Give all the models the same data, and let each use what it needs. A "
                "Measured counts as data too, if it has a prior or is fixed."
            )
    return warned(ModelComparison(results, _prior_probabilities(prior, list(results))))


class ModelComparison(Result):
    """Several models of the same data. The first five attributes are dicts by model.

    Attributes
    ----------
    results, prior
        What was given, with the prior normalised.
    probabilities, probability_errors
        After the data, and their Monte Carlo errors.
    log_bayes_factors
        Against the model with the highest evidence; see `log_bayes_factor` for their errors.
    """

    results: ReadOnlyDict
    prior: ReadOnlyDict
    _stored = ("results", "prior")

    def __init__(self, results: Mapping[Any, NestedPosterior], prior: np.ndarray) -> None:
        failed = [(name, result.problem) for name, result in results.items() if result.problem]
        self._set(
            model=None,
            problem="For {!r}: {}".format(*failed[0]) if failed else None,
            results=ReadOnlyDict(results),
            prior=ReadOnlyDict(zip(results, prior.tolist(), strict=True)),
            _fingerprint=None,
        )

    @property
    def probabilities(self) -> ReadOnlyDict:
        return ReadOnlyDict(zip(self.results, self._shares.tolist(), strict=True))

    @property
    def probability_errors(self) -> ReadOnlyDict:
        shares, errors = self._shares, [result.logz_error for result in self.results.values()]
        slopes = np.diag(shares) - np.outer(shares, shares)
        return ReadOnlyDict(
            zip(self.results, np.linalg.norm(slopes * errors, axis=1).tolist(), strict=True)
        )

    @property
    def log_bayes_factors(self) -> ReadOnlyDict:
        return ReadOnlyDict(
            (name, self.log_bayes_factor(name, self._leader)[0]) for name in self.results
        )

    def log_bayes_factor(self, first: Any, second: Any) -> tuple[float, float]:
        """The log of the first model's evidence over the second's, and its error."""
        for name in (first, second):
            if name not in self.results:
                raise UnknownName(name, self.results, "model")
        a, b = self.results[first], self.results[second]
        return a.logz - b.logz, math.hypot(a.logz_error, b.logz_error) * (a is not b)

    def bayes_factor(self, first: Any, second: Any) -> tuple[float, float]:
        """The first model's evidence over the second's, and its error."""
        log, error = self.log_bayes_factor(first, second)
        factor = math.exp(log) if log < 700 else math.inf
        return factor, factor * error

    @cached_property
    def posterior(self) -> "AveragedPosterior":
        """The average over the models, of the parameters that they all have."""
        return AveragedPosterior(list(self.results.values()), self._shares, self.problem)

    def plot(self, ax: Any = None) -> Any:
        """The probability of each model, before and after the data. Returns the axes."""
        from jaxstat.plots.runs import plot_probabilities

        return plot_probabilities(self, ax)

    @property
    def _leader(self) -> Any:
        return max(self.results, key=lambda name: self.results[name].logz)

    @property
    def _shares(self) -> np.ndarray:
        with np.errstate(divide="ignore"):
            logs = np.log(list(self.prior.values())) + [r.logz for r in self.results.values()]
        return np.exp(logs - np.logaddexp.reduce(logs))

    def _table(self) -> Table:
        def cell(value: float, error: float) -> str:
            return f"{rounded(value, error)} ± {rounded(error, error)}" if error else f"{value:g}"

        rows = [
            [
                str(name),
                cell(result.logz, result.logz_error),
                cell(*self.log_bayes_factor(name, self._leader)),
                f"{self.prior[name]:.3g}",
                cell(self.probabilities[name], self.probability_errors[name]),
            ]
            for name, result in self.results.items()
        ]
        title = f"Comparison of {len(rows)} models"
        title = f"{title}: valid" if self.valid else f"NOT VALID: {title}"
        notes = ["An evidence depends on the width of its priors, however good the data."]
        header = ["model", "ln Z", "ln Bayes factor", "prior", "probability"]
        return Table(title, self.problem, header, rows, len(rows), notes)


class AveragedPosterior(Posterior):
    """A `Posterior` whose samples come from several models, in proportion to their probabilities.

    It has the parameters that all of them have, in the same shape. One that a model fixes keeps its
    value there. `derive` and `predict` use each sample's own model.
    """

    _parts: list[NestedPosterior]
    _picks: list[np.ndarray]  # The samples that each part gives.
    _order: np.ndarray
    _stored = ("_parts", "_picks", "_order")

    def __init__(
        self, parts: list[NestedPosterior], shares: np.ndarray, problem: str | None
    ) -> None:
        rng, elements = generator(parts[0].seed, 2**30), _shared([part._elements for part in parts])
        sizes = np.array([len(part._rows) for part in parts])
        counts = np.bincount(
            resampled(shares, int(1 / (shares / sizes).max()), rng), minlength=len(parts)
        )
        picks = [
            np.linspace(0, size - 1, count).astype(int)
            for size, count in zip(sizes, counts, strict=True)
        ]
        self._set(
            _parts=parts, _picks=picks, _order=rng.permutation(counts.sum()), _fingerprint=None
        )
        points = [part._elements.points(part._rows) for part in parts]
        columns = [
            self._mixed([p[name].reshape(len(p[name]), -1) for p in points])
            for name in elements.entries
        ]
        draws = np.concatenate([np.zeros((counts.sum(), 0)), *columns], axis=1)
        worst = np.array([part._elements.flatten(part.ess).min() for part in parts])
        ess = np.full(elements.size, min(1 / (shares**2 / np.fmax(worst, 1)).sum(), len(draws)))
        log_likelihood = self._mixed([part.log_likelihood for part in parts])
        spent = sum(part.num_evaluations for part in parts)
        super().__init__(elements, draws[None], log_likelihood, ess, spent, parts[0].seed)
        self._set(model=None, problem=problem)

    def derive(self, fn: Any) -> Any:
        return jax.tree.map(
            lambda *each: self._mixed(each), *(part.derive(fn) for part in self._parts)
        )

    def predict(self, *, seed: Any = None) -> Any:
        if any(part.model is None for part in self._parts):
            raise ValueError(
                "predict needs the models, which a file does not hold. Save each result, load it "
                "with js.load(path, model), and call js.compare_models again."
            )
        drawn = [part.predict(seed=seed) for part in self._parts]
        picked = [
            jax.tree.map(lambda a, i=i: a[i], d) for d, i in zip(drawn, self._picks, strict=True)
        ]
        return jax.tree.map(lambda array: array[self._order], concatenated(picked))

    @property
    def _rows(self) -> np.ndarray:
        return self._draws[0]

    def _mixed(self, arrays: Any) -> np.ndarray:
        join: Any = np.ma.concatenate if any(map(np.ma.isMaskedArray, arrays)) else np.concatenate
        return join([array[picks] for array, picks in zip(arrays, self._picks, strict=True)])[
            self._order
        ]

    def _headline(self) -> str:
        return f"the average over {len(self._parts)} models"


def _shared(models: list[Elements]) -> Elements:
    """The parameters that all have and any frees, between the widest of their bounds."""
    entries = {}
    for name, shape in models[0].shapes.items():
        if all(m.shapes.get(name) == shape for m in models) and any(
            name in m.varying for m in models
        ):
            own = [model.entries[name] for model in models]
            ends = [
                (e.low, e.high)
                if e.pins is None
                else (np.where(e.free, e.low, e.pins), np.where(e.free, e.high, e.pins))
                for e in own
            ]
            low, high = np.transpose(
                [[np.broadcast_to(end, shape) for end in pair] for pair in ends],
                (1, 0, *range(2, 2 + len(shape))),
            )
            periodic = all(entry.periodic for entry in own if entry.free.any())
            entries[name] = Entry(
                None, shape, low=low.min(axis=0), high=high.max(axis=0), periodic=periodic,
                choices=_all_choices(own),
            )  # fmt: skip
    return Elements(entries)


def _all_choices(entries: list[Entry]) -> np.ndarray | None:
    """Of a parameter that is discrete in every model that frees it."""
    if any(entry.choices is None and entry.free.any() for entry in entries):
        return None
    return np.unique(
        np.concatenate([np.ravel(e.fixed if e.choices is None else e.choices) for e in entries])
    )


def _prior_probabilities(prior: Any, names: list[Any]) -> np.ndarray:
    if isinstance(prior, Mapping):
        if set(prior) != set(names):
            raise ValueError(
                f"prior must have exactly the keys {listing(names)}, not {listing(prior)}."
            )
        prior = [prior[name] for name in names]
    odds = np.ones(len(names)) if prior is None else as_array(prior, "prior").astype(float)
    if odds.shape != (len(names),) or not ((odds >= 0).all() and 0 < odds.sum() < np.inf):
        raise ValueError(
            f"prior is {prior!r}. Give each of the {len(names)} models a number, 0 or more."
        )
    return odds / odds.sum()
