"""`metropolis`: the Metropolis engine, in the user's names."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from jaxstat.bayesian.centring import recentred, reweighted
from jaxstat.bayesian.chains import MetropolisPosterior
from jaxstat.bayesian.posterior import extreme_draws
from jaxstat.bayesian.verdicts import explain
from jaxstat.model import Model
from jaxstat.model.views import unbounded_view, with_checked_quadrature
from jaxstat.moves import Move
from jaxstat.moves.space import ModelSpace
from jaxstat.results.base import warned
from jaxstat.results.progress import progress_bar
from samplers.diagnostics.assessment import Problem
from samplers.metropolis import Result, explore, sample
from samplers.runtime.seeds import as_seed


def metropolis(
    model: Model,
    *,
    moves: Move | Sequence[Move] | None = None,
    target_ess: float = 1000,
    max_evaluations: float | None = None,
    start: Mapping[str, Any] | None = None,
    chains: int | None = None,
    seed: Any = None,
    progress: bool | None = None,
) -> MetropolisPosterior:
    """Sample the posterior until it has converged. It may have steps, discrete parameters or
    separate modes, and needs no gradient.

    Ctrl-C returns what has been sampled, marked as not converged.

    Parameters
    ----------
    moves : Move or list of them, optional
        From `js.moves`. By default, and for parameters that they leave out, proposals come from a
        mixture that is fitted in warm-up.
    target_ess : float
        The effective sample size, in bulk and tails, that every parameter must reach.
    max_evaluations : float, optional
        The budget: by default 30,000 times `target_ess`, and 3e7 or more.
    start : dict, optional
        A point to look near, beside those drawn from the priors.
    chains : int, optional
        By default 32 on a CPU, or 16 for a dear likelihood, and 256 on a GPU.
    seed : int or JAX key, optional
        By default a fresh one, which the result keeps.
    progress : bool, optional
        By default a bar appears after two seconds.
    """
    options = {
        "moves": moves,
        "target_ess": target_ess,
        "max_evaluations": max_evaluations,
        "chains": chains,
        "seed": as_seed(seed),
    }
    return warned(
        with_checked_quadrature(
            model, lambda m: _sample(m, start, progress, options), extreme_draws
        )
    )


def _sample(
    model: Model, start: Mapping[str, Any] | None, progress: bool | None, options: dict[str, Any]
) -> MetropolisPosterior:
    view = unbounded_view(model, start)
    with progress_bar("metropolis", progress) as on_block:
        options = options | {"on_block": lambda verdict: on_block(verdict._replace(finished=False))}
        with view.explaining():
            population = explore(
                view.target, space=ModelSpace(view), trust_start=view.trust_start, **options
            )
        if model._coordinates.hierarchical.any():
            moved = recentred(view, population.x)
            weights = moved.target.args.weights
            if (weights[model._coordinates.hierarchical] < 0.7).any():
                moved.target.tally.update(view.target.tally)
                view, population = moved, population.mapped(partial(reweighted, view, weights))
        with view.explaining():
            result = sample(view.target, space=ModelSpace(view), population=population, **options)
    return MetropolisPosterior(model, result, _explain(result, model, options))


def _explain(result: Result, model: Model, options: dict[str, Any]) -> str | None:
    if result.converged:
        return None
    chosen = options["moves"] is not None
    worst = min(result.acceptance, key=lambda move: result.acceptance[move], default="")
    stuck = result.problem == Problem.STUCK or np.isinf(result.rhat).any()
    if chosen and stuck and (rate := result.acceptance.get(worst, 1)) < 0.05:
        return f"A chain is stuck: {rate:.2%} of the moves {worst!r} were accepted. Mend that move."
    if result.problem == Problem.STUCK:
        return (
            "A chain is stuck in a place that proposals seldom reach. Remove any symmetry between "
            "modes with log_prior, write hierarchies as functions in `parameters`, or use "
            "js.nested."
        )
    for_modes = "Add js.moves.Jump() to cross between modes" if chosen else "Try js.nested"
    return explain(result, model.names, options["target_ess"], for_modes)
