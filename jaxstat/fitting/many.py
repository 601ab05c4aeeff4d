"""`fit_many`."""

from typing import Any

import numpy as np

from jaxstat.fitting.batch import FitBatch
from jaxstat.model import Model
from jaxstat.model.datasets import Datasets
from jaxstat.model.views import View, bounded_view, require_gradient, with_checked_quadrature
from jaxstat.results.base import warned
from jaxstat.results.progress import progress_bar
from samplers import Family, NaNError, NoSupportError, Target
from samplers.minimise import Search, compile_many, minimise, minimise_many


def fit_many(model: Model, datasets: Any, *, progress: bool | None = None) -> FitBatch:
    """Maximise the likelihood of each of many datasets, as `fit` does for one.

    Each fit starts from every minimum of the model's own data. Ctrl-C returns the fits made so
    far, with the rest marked as not valid.

    Parameters
    ----------
    datasets
        The entries of the data that vary, each with one more leading axis, as `Model.simulate`
        gives them.
    progress : bool, optional
        By default a bar appears after two seconds.
    """
    require_gradient(model, "js.fit_many")
    return warned(batch_of(model, Datasets(model, datasets), progress))


def batch_of(model: Model, given: Datasets, progress: bool | None) -> FitBatch:
    """The fits, with no warning."""

    def ask(model: Model) -> FitBatch:
        view = bounded_view(given.template(model), None, use_priors=False)
        family = Family.of(view.target, given.args(view))
        compile_many(family)
        with progress_bar("fit_many", progress) as on_block:
            minima, reached = minimise_many(family, *_guide(model, view, family), on_block)
        return FitBatch(model, given, view, family, minima, reached)

    return with_checked_quadrature(model, ask, _extremes)


def _guide(model: Model, view: View, family: Family) -> tuple[Target, Search]:
    """The minima of the model's own data or, if those are only a placeholder, of a member's."""
    own = bounded_view(model, None, use_priors=False)
    found, failure = [], None
    for index in range(-1, min(family.count, 8)):
        target = own.target if index < 0 else family.member(index)
        try:
            found.append((target, minimise(target, trust_start=False)))
        except (NaNError, NoSupportError) as error:
            failure = failure or error
            continue
        best = found[-1][1].best
        if best.converged and not (best.curvature and best.curvature.degenerate.any()):
            return found[-1]
    if not found:
        with own.explaining():
            raise failure or NoSupportError(0)
    return found[0]


def _extremes(batch: FitBatch) -> list[tuple[Model, Any]]:
    """The valid members in which each of the first parameters is least and greatest."""
    members = np.flatnonzero(batch.valid)
    if not members.size:
        return []
    x = batch._minima.x[members, :16]
    fits = [batch[i] for i in members[np.unique([x.argmin(axis=0), x.argmax(axis=0)])]]
    return [(fit.model, fit.values) for fit in fits]
