"""The choice of a sampler for a comparison."""

import numpy as np

from jaxstat.bayesian.hamiltonian import run_hmc
from jaxstat.bayesian.nested import run_nested
from jaxstat.bayesian.posterior import Posterior
from jaxstat.fitting import Fit
from jaxstat.model import Free, Model
from jaxstat.model.distributions import Uniform
from samplers.nested.calls import MOST_COORDINATES

_RIVAL = 15.0  # In -2 ln: a minimum this near the best may hold a good part of the posterior.


def sampled(
    model: Model, fit: Fit, target_ess: float, seed: int, progress: bool | None
) -> Posterior:
    """By HMC; or by nested sampling, if that can be used and there are modes or HMC fails."""
    proper = _with_proper_priors(model)
    several = fit.valid and any(other.delta < _RIVAL for other in fit.other_minima)
    if proper is None or not several:  # HMC could converge within one of several modes.
        chains = run_hmc(model, None, progress, seed, target_ess=target_ess)
        if proper is None or chains.valid or "interrupted" in str(chains.problem):
            return chains
    return run_nested(proper, progress, seed, target_ess=target_ess)


def _with_proper_priors(model: Model) -> Model | None:
    """The same posterior, with each `Free` uniform between its bounds; None if any has none."""
    entries = model._elements.entries.items()
    free = {name: e for name, e in entries if isinstance(e.spec, Free) and e.free.any()}
    bounded = all(np.isfinite(e.high - e.low).all() and e.pins is None for e in free.values())
    if not bounded or model._elements.size > MOST_COORDINATES:
        return None
    priors = {name: Uniform(e.low, e.high, size=e.shape) for name, e in free.items()}
    return model.with_parameters(**priors) if priors else model
