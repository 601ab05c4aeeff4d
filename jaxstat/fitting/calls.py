"""`fit` and `fit_map`."""

import numbers
from collections.abc import Mapping
from typing import Any, Literal

from jaxstat.fitting.result import Fit
from jaxstat.model import Model
from jaxstat.model.views import bounded_view, require_gradient, with_checked_quadrature
from jaxstat.results.base import warned
from samplers.minimise import minimise


def fit(
    model: Model, start: Mapping[str, Any] | None = None, *, starts: int | Literal["auto"] = "auto"
) -> Fit:
    """Maximise the likelihood. Priors only bound the parameters.

    Parameters
    ----------
    start : dict, optional
        Where to begin, for any of the parameters. The default is the middle of each prior.
    starts : int or "auto"
        How many descents to make: the first from `start`, the rest from a fixed set of points
        spread over the parameters' ranges. 1 is a local fit.
    """
    require_gradient(model, "js.fit")
    return warned(best_fit(model, start, starts, use_priors=False))


def fit_map(
    model: Model, start: Mapping[str, Any] | None = None, *, starts: int | Literal["auto"] = "auto"
) -> Fit:
    """Maximise the likelihood times the priors, in the parameters as written. See `fit`."""
    require_gradient(model, "js.fit_map")
    return warned(best_fit(model, start, starts, use_priors=True))


def best_fit(model: Model, start: Mapping[str, Any] | None, starts: Any, use_priors: bool) -> Fit:
    """Either fit, with no warning."""
    if starts != "auto" and not (isinstance(starts, numbers.Integral) and int(starts) >= 1):
        raise ValueError(f"starts is {starts!r}. Pass 'auto' or a whole number, 1 or more.")

    def ask(model: Model) -> Fit:
        view = bounded_view(model, start, use_priors)
        with view.explaining():
            search = minimise(view.target, starts=starts, trust_start=view.trust_start)
        return Fit(view, search, use_priors)

    return with_checked_quadrature(model, ask, lambda fit: [(fit.model, fit.values)])
