"""The notes under a printed fit."""

import numpy as np

from jaxstat.fitting.errors import ValueMap
from jaxstat.model import Model
from jaxstat.model.distributions import Dirichlet, LogUniform, Uniform
from jaxstat.model.names import listing
from samplers.minimise import Search


def remarks(
    model: Model, search: Search, mapping: ValueMap, is_map: bool, valid: bool
) -> list[str]:
    """What a reader of the table could otherwise get wrong."""
    entries, curvature = model._elements.entries, search.best.curvature
    fixed = [name for name, entry in entries.items() if not entry.free.any()]
    informative = informative_priors(model)
    notes = []
    if fixed:
        notes.append(f"Fixed: {listing(fixed)}.")
    if mapping.on_bound.any():
        notes.append("A parameter at a bound has no Hessian error; use interval(name).")
    if curvature and valid and curvature.absent.any():
        absent = np.flatnonzero(mapping.touched(curvature.absent[None]))
        notes.append(
            f"At that bound, nothing depends on {listing(model.names[i] for i in absent)}."
        )
    if model._notes.weighted:
        notes.append("Events are weighted, so errors are sandwich errors.")
    if curvature and curvature.rough and valid:
        notes.append("The maximum is no parabola, so errors are rough; use interval(name).")
    if search.others and (delta := 2 * (search.others[0].value - search.best.value)) < 25:
        notes.append(f"Another minimum is within {abs(delta):.2f} in -2 ln L; see other_minima.")
    if informative and not is_map:
        notes.append(
            f"The priors of {listing(informative)} are ignored, apart from their bounds. "
            "For a constraint, use js.Measured; to include priors, js.fit_map."
        )
    if model._prior is not None and not is_map:
        notes.append("log_prior is ignored, except where it is -inf.")
    return notes


def informative_priors(model: Model) -> list[str]:
    """The free parameters whose priors say more than their bounds."""
    entries = model._elements.entries
    return [name for name in model._elements.varying if not _is_vague(entries[name].prior)]


def _is_vague(prior: object) -> bool:
    if isinstance(prior, Dirichlet):
        return bool((prior.concentration == 1).all())
    return isinstance(prior, Uniform | LogUniform | None)
