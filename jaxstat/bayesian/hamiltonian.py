"""`hmc`: the HMC engine, in the user's names."""

from collections.abc import Callable, Mapping
from typing import Any, Literal

import numpy as np

from jaxstat.bayesian.centring import recentred
from jaxstat.bayesian.chains import HMCPosterior
from jaxstat.bayesian.posterior import extreme_draws
from jaxstat.bayesian.verdicts import explain
from jaxstat.model import Model
from jaxstat.model.views import View, require_gradient, unbounded_view, with_checked_quadrature
from jaxstat.results.base import warned
from jaxstat.results.progress import progress_bar
from samplers.hmc import DIVERGENCE_RATE, Problem, Result, explore, sample
from samplers.periodic import unwrap
from samplers.runtime.seeds import as_seed


def hmc(
    model: Model,
    *,
    target_ess: float = 1000,
    max_evaluations: float | None = None,
    start: Mapping[str, Any] | None = None,
    chains: int | None = None,
    kernel: Literal["auto", "jittered", "nuts"] = "auto",
    seed: Any = None,
    progress: bool | None = None,
) -> HMCPosterior:
    """Sample the posterior by Hamiltonian Monte Carlo, until it has converged.

    Ctrl-C returns what has been sampled, marked as not converged.

    Parameters
    ----------
    target_ess : float
        The effective sample size, in bulk and tails, that every parameter must reach.
    max_evaluations : float, optional
        The budget of gradient evaluations: by default 5000 times `target_ess`, and 5e6 or more.
    start : dict, optional
        A point to look near, beside those drawn from the priors.
    chains : int, optional
        By default 16 on a CPU and 256 on a GPU, and half that above 1000 parameters.
    kernel : {"auto", "jittered", "nuts"}
        "auto" is the fast jittered kernel, and NUTS if that does not converge.
    seed : int or JAX key, optional
        By default a fresh one, which the result keeps.
    progress : bool, optional
        By default a bar appears after two seconds.
    """
    options = {"max_evaluations": max_evaluations, "chains": chains, "kernel": kernel}
    return warned(run_hmc(model, start, progress, target_ess=target_ess, seed=seed, **options))


def run_hmc(
    model: Model, start: Mapping[str, Any] | None, progress: bool | None, seed: Any, **options: Any
) -> HMCPosterior:
    """`hmc`, with no warning."""
    require_gradient(model, "js.hmc")
    options["seed"] = as_seed(seed)
    return with_checked_quadrature(
        model, lambda model: _sample(model, start, progress, options), extreme_draws
    )


def _sample(
    model: Model, start: Mapping[str, Any] | None, progress: bool | None, options: dict[str, Any]
) -> HMCPosterior:
    view = unbounded_view(model, start)
    with progress_bar("hmc", progress) as on_block:
        spent = 0
        if model._coordinates.hierarchical.any():
            with view.explaining():
                pilot, spent = explore(
                    view.target, on_block=on_block, trust_start=view.trust_start, **options
                )
            view = recentred(view, pilot)
        with view.explaining():
            result = sample(
                view.target,
                on_block=on_block,
                observe=_observer(view),
                trust_start=view.trust_start,
                **options,
            )
    result = result._replace(evaluations=result.evaluations + spent)
    return HMCPosterior(
        model,
        result,
        _explain(result, model.names if not result.converged else (), options["target_ess"]),
    )


def _observer(view: View) -> Callable[[np.ndarray], np.ndarray]:
    def observe(draws: np.ndarray) -> np.ndarray:
        values = view.values(draws.reshape(-1, draws.shape[-1]))
        return unwrap(values, view.model._elements.period).reshape(*draws.shape[:2], -1)

    return observe


def _explain(result: Result, names: tuple[str, ...], target_ess: float) -> str | None:
    match result.problem:
        case Problem.DIVERGENCES:
            return (
                f"{result.divergences} trajectories diverged, more than one for every "
                f"{1 / DIVERGENCE_RATE:.0f} effective draws: the posterior has a region too "
                "narrow to enter, such as a funnel. Write hierarchies as functions in "
                "`parameters`, which are rescaled for you, or rescale them in the likelihood."
            )
        case Problem.STUCK:
            return (
                "A chain is stuck. Look for steps in the likelihood, which need js.metropolis, or "
                "a gradient that is wrong."
            )
    return explain(result, names, target_ess, "Use js.metropolis or js.nested to weigh modes")
