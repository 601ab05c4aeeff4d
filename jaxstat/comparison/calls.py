"""`compare`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxstat.bayesian.marginals import Marginal
from jaxstat.bayesian.posterior import Posterior
from jaxstat.comparison.priors import union, with_priors
from jaxstat.comparison.result import Comparison
from jaxstat.comparison.sampling import sampled
from jaxstat.fitting import Fit, Profile
from jaxstat.fitting.calls import best_fit
from jaxstat.fitting.scans import profiles_of, read_grid
from jaxstat.fitting.subjects import Subject, read_names
from jaxstat.model import Model
from jaxstat.model.fingerprint import difference
from jaxstat.model.views import require_gradient, unbounded_view
from jaxstat.results import ONE_SIGMA, Results
from jaxstat.results.base import warned
from jaxstat.results.interval import check_request
from samplers.hmc import compile_hmc
from samplers.minimise import Span
from samplers.periodic import nearest_turn
from samplers.runtime.seeds import as_seed


def compare(
    model: Model,
    names: Any = None,
    posterior: Posterior | None = None,
    *,
    level: float = ONE_SIGMA,
    priors: Mapping[Any, Any] | None = None,
    grid: Any = None,
    target_ess: float = 4000,
    seed: Any = None,
    progress: bool | None = None,
) -> Any:
    """The profile likelihood beside the marginal posterior, and why they differ.

    Parameters
    ----------
    names, grid
        As for `profile`: one quantity or a pair gives a `Comparison`, and several a dict of them.
    posterior : Posterior, optional
        One that was sampled from this model. By default it is sampled now, to `target_ess`: by
        `hmc`, or by `nested` if there are several modes or that does not converge.
    level : float
        Of both intervals.
    priors : dict, optional
        ``{label: {parameter: prior}}``, which gives a dict of comparisons by label. They share
        one profile, over the union of the priors' supports.
    """
    check_request(level, "", ("",))
    questions, alone = read_names(model, names)
    models = {None: model} if priors is None else with_priors(model, priors, names)
    for each in models.values():
        require_gradient(each, "js.compare")
    widest = union(list(models.values()))
    asked = questions if priors is None else read_names(widest, names)[0]
    grids = {key: read_grid(grid, subjects, widest) for key, subjects in asked.items()}
    if posterior is not None:
        _check(posterior, model, priors)

    seed = as_seed(seed)
    if posterior is None:  # It compiles while the fit is made.
        compile_hmc(unbounded_view(next(iter(models.values())), None).target)
    fit = best_fit(widest, None, "auto", use_priors=False)
    maps = {
        label: fit
        if each is widest and _is_flat(each)
        else best_fit(each, None, "auto", use_priors=True)
        for label, each in models.items()
    }
    posteriors = {
        label: posterior or sampled(each, maps[label], target_ess, seed, progress)
        for label, each in models.items()
    }
    givens = {subject.given for subjects in asked.values() for subject in subjects}
    marginals = {
        label: {given: next(each._marginals(given)[1]) for given in givens}
        for label, each in posteriors.items()
    }

    def widen(subject: Subject, span: Span) -> Span:
        for each in marginals.values():
            span = _covering(span, each[subject.given], subject)
        return span

    profiles = profiles_of(fit, asked, grids, progress, widen)
    found: dict[Any, dict[Any, Comparison]] = {key: {} for key in questions}
    for label, each in models.items():
        penalised = (
            profiles if maps[label] is fit else _penalised(maps[label], names, profiles, progress)
        )
        for key, subjects in asked.items():
            draws = [marginals[label][subject.given] for subject in subjects]
            parts = profiles[key], penalised[key], posteriors[label]
            found[key][label] = Comparison(each, *parts, draws, float(level))
    results = {
        key: by_prior[None] if priors is None else Results(model, by_prior)
        for key, by_prior in found.items()
    }
    return warned(next(iter(results.values())) if alone else Results(model, results))


def _check(posterior: Any, model: Model, priors: Any) -> None:
    if priors is not None:
        raise ValueError("Pass posterior or priors, not both: each prior needs its own posterior.")
    if not isinstance(posterior, Posterior) or np.isnan(posterior.log_likelihood).all():
        raise TypeError(
            f"posterior must be what js.hmc or js.nested gives, not a {type(posterior).__name__}."
        )
    if posterior.model is not model and (reason := difference(posterior._fingerprint, model)):
        raise ValueError(f"The posterior was not sampled from this model: {reason}. Leave it out.")


def _covering(span: Span, marginal: Marginal, subject: Subject) -> Span:
    """The span, widened to hold the posterior too."""
    ends = np.array(marginal.extent(0.002))
    segments = np.array(marginal.density.highest(ONE_SIGMA))
    centres, widths = segments.mean(axis=1), np.diff(segments)[:, 0] / 2
    if period := np.array(subject.axis.period):
        offset = ends.mean() - (span.low + span.high) / 2
        ends += nearest_turn(offset, period) - offset
        if max(span.high, ends[1]) - min(span.low, ends[0]) >= period:
            ends = np.array(subject.axis[1:3])
            span = span._replace(low=ends[0], high=ends[1])
        low = min(span.low, ends[0])
        centres = low + (centres - low) % period
        span = span._replace(centres=low + (span.centres - low) % period)
    return span.joined(Span(ends[0], ends[1], centres[widths > 0], widths[widths > 0]))


def _is_flat(model: Model) -> bool:
    priors = [entry.prior for entry in model._elements.entries.values() if entry.prior is not None]
    return model._prior is None and all(getattr(prior, "flat", False) for prior in priors)


def _penalised(
    fit: Fit, names: Any, profiles: dict[Any, Profile], progress: bool | None
) -> Mapping[Any, Profile | None]:
    """The profiles of the posterior density on the same grids; None if it has no maximum."""
    if not fit._search.best.converged:
        return dict.fromkeys(profiles)
    grids = {key: found._grids for key, found in profiles.items()}
    return profiles_of(fit, read_names(fit.model, names)[0], grids, progress)
