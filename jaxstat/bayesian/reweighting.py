"""`reweight`: a posterior under another prior, likelihood or data, without sampling again."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from jaxstat.bayesian.posterior import Posterior, extreme_draws
from jaxstat.bayesian.predictive import PriorDraws
from jaxstat.bayesian.selection import AveragedPosterior
from jaxstat.model import Model
from jaxstat.model.distributions import Normal
from jaxstat.model.draws import (
    log_likelihoods,
    log_posteriors,
    log_priors,
    prior_norm,
    without_prior,
)
from jaxstat.model.elements import Elements
from jaxstat.model.model import require_model
from jaxstat.model.names import Named, listing, read_only
from jaxstat.model.standard import standard_view
from jaxstat.model.views import unbounded_view, with_checked_quadrature
from jaxstat.results.base import warned
from jaxstat.results.table import percent, rounded
from samplers.importance import STEPS, normalised, pareto_k, variance_of_mean, wander, weighted_ess
from samplers.nested.evidence import Estimate
from samplers.periodic import unwrap
from samplers.runtime.seeds import as_seed, generator, resampled

_LEAST_ESS = 100
_MOST_K = 0.5
_REMEDY = "Sample the new model itself, or reweight from a posterior that is wider than it."


class _Weighted(NamedTuple):
    """Draws with weights. The other fields have the shape (chain, draw)."""

    draws: np.ndarray
    log_likelihood: np.ndarray
    log_weights: np.ndarray
    share: float  # Of the draws that were effective before any weighting.

    @property
    def rows(self) -> np.ndarray:
        return self.draws.reshape(-1, self.draws.shape[-1])


class ReweightedPosterior(Posterior):
    """A `Posterior` whose samples are those of another, picked in proportion to their weights.

    Attributes
    ----------
    points : dict
        The samples of the posterior that was first drawn.
    weights : array
        Of `points`. They sum to one.
    pareto_k : float
        The shape of the weights' tail. Above 0.5 their variance cannot be trusted.
    uncovered : float
        The share of the new posterior that was found where no sample can stand for it.
    log_evidence_ratio, log_evidence_ratio_error : float
        The new ln Z minus the old. NaN if `Free` parameters leave it undefined.
    """

    pareto_k: float
    uncovered: float
    log_evidence_ratio: float
    log_evidence_ratio_error: float
    _weighted: Any
    _stored = (
        "pareto_k",
        "uncovered",
        "log_evidence_ratio",
        "log_evidence_ratio_error",
        "_weighted",
    )

    def __init__(self, old: Posterior, model: Model, seed: int) -> None:
        before, rng = _as_weighted(old), generator(seed, 0)
        after = _reweighted(before, old.model, model)
        (weights, log_mean), (former, log_former) = (
            normalised(each.log_weights) for each in (after, before)
        )
        picks = np.sort(resampled(weights.ravel(), weights.size, rng))
        ess = _ess(after, weights, model._elements)
        picked = after.rows[picks]
        super().__init__(
            model._elements, picked.reshape(after.draws.shape), after.log_likelihood.ravel()[picks],
            ess, weights.size, seed,
        )  # fmt: skip
        walkers = int(np.clip(2**26 // unbounded_view(model, None).target.work, 128, 2048))
        strays, uncovered = _strays(picked, after, before, old.model, model, walkers, rng)
        # The ratio lacks what is uncovered, and any part too small for draws or walkers to meet.
        missed = uncovered + 1 / walkers + 1 / ess.min()
        variance = float(variance_of_mean(weights - former)) + missed**2
        norm = _norm_ratio(old.model, model, seed + 1)
        self._set(
            model=model,
            num_evaluations=weights.size + (STEPS + 5) * walkers,
            pareto_k=pareto_k(weights),
            uncovered=uncovered,
            log_evidence_ratio=log_mean - log_former - norm.logz,
            log_evidence_ratio_error=math.sqrt(variance + norm.error**2),
            _weighted=after,
        )
        self._set(problem=self._explain(old, strays, weights.max()))

    @property
    def points(self) -> Named:
        return self._elements.unflatten(_as_weighted(self).rows)

    @property
    def weights(self) -> np.ndarray:
        weights = normalised(_as_weighted(self).log_weights)[0].ravel()
        return read_only(weights / weights.size)

    def _explain(self, old: Posterior, strays: np.ndarray, heaviest: float) -> str | None:
        ess = self._elements.flatten(self.ess)
        if old.problem:
            return f"The posterior that was reweighted is not valid. {old.problem}"
        if ess.min() < _LEAST_ESS:
            return (
                f"The effective sample size of {self.names[int(np.argmin(ess))]!r} is "
                f"{ess.min():.0f}, below {_LEAST_ESS}. Sample the new model itself, or the old one "
                "with a higher target_ess."
            )
        if self.uncovered > 0.3 / math.sqrt(ess.min()):
            return (
                f"At least {100 * self.uncovered:.2g}% of the new posterior lies where the old one "
                f"has no samples, as at {self._elements.describe(strays[0])}. {_REMEDY}"
            )
        if self.pareto_k > _MOST_K and heaviest > 3:  # Light weights are harmless in any shape.
            return (
                f"The weights have a heavy tail: Pareto k is {self.pareto_k:.2f}, above {_MOST_K}, "
                f"so the errors would be too small. {_REMEDY}"
            )
        return None

    def _headline(self) -> str:
        error = self.log_evidence_ratio_error
        change = (
            f", ln Z changes by {rounded(self.log_evidence_ratio, error)} ± {rounded(error, error)}"
        )
        return "reweighted" + change * math.isfinite(error)

    def _notes(self) -> list[str]:
        return [
            f"Importance reweighting of {len(self._rows):,} samples: Pareto k {self.pareto_k:.2f}, "
            f"largest weight {percent(min(self.weights.max(), 0.999))}, "
            f"{self.num_evaluations:,} evaluations, seed {self.seed}."
        ]


def reweight(posterior: Posterior, model: Model, *, seed: Any = None) -> ReweightedPosterior:
    """The posterior of `model`, from the samples of one with another prior, likelihood or data.

    The two models must have the same free parameters, and the new posterior should lie within the
    old. The result says if it does not.

    Parameters
    ----------
    seed : int or JAX key, optional
        By default a fresh one, which the result keeps.
    """
    if not isinstance(posterior, Posterior) or isinstance(
        posterior, PriorDraws | AveragedPosterior
    ):
        raise TypeError(
            "reweight needs the posterior of one model, as js.hmc gives, and then the new model; "
            f"not a {type(posterior).__name__}."
        )
    old, new = posterior._needed_model("reweight"), require_model(model)
    if odd := sorted(set(old.names) ^ set(new.names)):
        raise ValueError(
            f"The two models must have the same free parameters, but only one has {listing(odd)}. "
            "Sample the new model itself."
        )
    discrete = [set(np.compress(m._elements.discrete, m.names).tolist()) for m in (old, new)]
    if odd := sorted(discrete[0] ^ discrete[1]):
        raise ValueError(
            f"{listing(odd)} is discrete in only one of the models. Sample the new model itself."
        )
    ask = functools.partial(ReweightedPosterior, posterior, seed=as_seed(seed))
    return warned(with_checked_quadrature(model, ask, extreme_draws))


def _as_weighted(posterior: Posterior) -> _Weighted:
    """Reweighting again starts from the first draws, and so loses nothing to resampling."""
    if isinstance(posterior, ReweightedPosterior):
        return _Weighted(*posterior._weighted)
    shape = posterior._draws.shape[:2]
    share = min(posterior._elements.flatten(posterior.ess).min() / math.prod(shape), 1)
    log_likelihood = posterior.log_likelihood.reshape(shape)
    return _Weighted(posterior._draws, log_likelihood, np.zeros(shape), float(share))


def _order(source: Model, to: Model) -> list[int]:
    """Where each element of one model is in the other."""
    positions = {name: position for position, name in enumerate(source.names)}
    return [positions[name] for name in to.names]


def _carried(rows: np.ndarray, source: Model, to: Model) -> np.ndarray:
    """Rows in another model's order of parameters, and on its turn of each shared period."""
    order = _order(source, to)
    rows, same = rows[:, order], np.isclose(source._elements.period[order], to._elements.period)
    outside = (rows < to._elements.low) | (rows > to._elements.high)
    return np.where(same & outside, to._elements.wrap(rows), rows)


def _reweighted(before: _Weighted, old: Model, new: Model) -> _Weighted:
    rows, shape = _carried(before.rows, old, new), before.log_weights.shape
    former, prior = log_priors(old, before.rows), log_priors(new, rows)
    likelihood = log_likelihoods(new, rows, prior)
    with np.errstate(invalid="ignore"):
        change = np.where(prior == former, 0, prior - former)  # Both may have a pole.
        change += likelihood - before.log_likelihood.ravel()
        excluded = (before.log_weights.ravel() == -np.inf) | (prior == -np.inf)
        log_weights = np.where(excluded, -np.inf, before.log_weights.ravel() + change)
    if not (defined := log_weights < np.inf).all():
        raise ValueError(
            f"The new log-likelihood or prior is NaN or +inf at "
            f"{new._elements.describe(rows[np.argmin(defined)])}, which is one of the samples. "
            "Narrow its priors to where it is defined, or return -inf there with jnp.where."
        )
    if log_weights.max() == -np.inf:
        raise ValueError("The new model excludes every sample. Sample the new model itself.")
    return _Weighted(
        rows.reshape(*shape, -1),
        likelihood.reshape(shape),
        log_weights.reshape(shape),
        before.share,
    )


def _ess(after: _Weighted, weights: np.ndarray, elements: Elements) -> np.ndarray:
    """No more than the weights leave of the old effective draws; less the noise of resampling."""
    ess = weighted_ess(unwrap(after.draws, elements.period), weights)
    most = max(after.share * weights.size / np.square(weights).mean(), 1)
    return 1 / (1 / np.clip(ess, 1, most) + np.mean(weights % 1 * (1 - weights % 1)) / weights.size)


def _strays(
    picked: np.ndarray, after: _Weighted, before: _Weighted, old: Model, new: Model,
    walkers: int, rng: np.random.Generator,
) -> tuple[np.ndarray, float]:  # fmt: skip
    """Under the new model: the points met that would outweigh every sample, and their share."""
    elements = new._elements
    low, high = np.fmax(elements.low, -np.inf), np.fmin(elements.high, np.inf)
    order = _order(old, new)
    walls = old._elements.low[order], old._elements.high[order]
    mirror = np.where(walls[0] > low, walls[0], np.where(walls[1] < high, walls[1], np.nan))
    discrete, sd = elements.discrete, picked.std(axis=0)
    opened = np.flatnonzero(np.isfinite(mirror) | discrete)

    def redraw(points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Change one element: to anywhere in its range, or to its image in a wall that has gone."""
        tried = points.copy()
        columns = rng.choice(opened if opened.size else elements.size, len(points))
        for column in np.unique(columns):
            x = points[columns == column, column]
            if (choices := elements.choices(column)) is not None:
                values = rng.choice(choices, len(x))
            elif np.isfinite(high[column] - low[column]):
                values = rng.uniform(low[column], high[column], len(x))
            else:
                values = x + 5 * sd[column] * rng.standard_cauchy(len(x))
            if np.isfinite(mirror[column]) and not discrete[column]:
                values = np.where(rng.random(len(x)) < 0.3, 2 * mirror[column] - x, values)
            tried[columns == column, column] = values
        return tried

    with np.errstate(invalid="ignore"):
        density = functools.partial(log_posteriors, new)
        visits = wander(density, picked, redraw, ~discrete, walkers, rng)
        ratios = density(visits) - log_posteriors(old, _carried(visits, new, old))
        seen = np.nanmax(after.log_weights - before.log_weights)
    stray = ~(ratios < seen + 0.1)
    return visits[stray], float(stray.mean())


def _norm_ratio(old: Model, new: Model, seed: int) -> Estimate:
    """The log of the integral of the new prior over that of the old."""
    if old._elements is new._elements and old._prior is new._prior:
        return Estimate(0.0, 0.0)
    undefined, models = Estimate(math.nan, math.nan), (old, new)
    if any(map(without_prior, models)):  # A flat prior cancels if it is the same in both.
        flat = [{n: m._elements.entries[n] for n in without_prior(m)} for m in models]
        same = flat[0].keys() == flat[1].keys() and all(
            np.all((entry.low == flat[1][n].low) & (entry.high == flat[1][n].high))
            for n, entry in flat[0].items()
        )
        proper = {name: Normal(0, 1, size=entry.shape) for name, entry in flat[0].items()}
        if same and all(standard_view(m.with_parameters(**proper)).normal for m in models):
            return Estimate(0.0, 0.0)
        return undefined
    first, second = (prior_norm(model, seed + i) for i, model in enumerate(models))
    return Estimate(second.logz - first.logz, math.hypot(first.error, second.error))
