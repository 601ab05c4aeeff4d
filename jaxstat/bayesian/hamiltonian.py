"""`hmc`: the HMC engine, in the user's names."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from jaxstat.bayesian.chains import ChainPosterior
from jaxstat.bayesian.posterior import extreme_draws
from jaxstat.model import Model
from jaxstat.model.names import listing
from jaxstat.model.views import View, unbounded_view, with_checked_quadrature
from jaxstat.results.base import warned
from jaxstat.results.progress import progress_bar
from samplers.hmc import DIVERGENCE_RATE, Problem, Result, explore, sample
from samplers.hmc.checks import run_off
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
) -> ChainPosterior:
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
) -> ChainPosterior:
    """`hmc`, with no warning."""
    options["seed"] = as_seed(seed)
    return with_checked_quadrature(
        model, lambda model: _sample(model, start, progress, options), extreme_draws
    )


def _sample(
    model: Model, start: Mapping[str, Any] | None, progress: bool | None, options: dict[str, Any]
) -> ChainPosterior:
    view = unbounded_view(model, start)
    with progress_bar("hmc", progress) as on_block:
        spent = 0
        if model._coordinates.hierarchical.any():
            with view.explaining():
                pilot, spent = explore(
                    view.target, on_block=on_block, trust_start=view.trust_start, **options
                )
            view = _recentred(view, pilot)
        with view.explaining():
            result = sample(
                view.target,
                on_block=on_block,
                observe=_observer(view),
                trust_start=view.trust_start,
                **options,
            )
    result = result._replace(evaluations=result.evaluations + spent)
    return ChainPosterior(
        model,
        result,
        _explain(result, model.names if not result.converged else (), options["target_ess"]),
    )


def _observer(view: View) -> Callable[[np.ndarray], np.ndarray]:
    def observe(draws: np.ndarray) -> np.ndarray:
        values = view.values(draws.reshape(-1, draws.shape[-1]))
        return unwrap(values, view.model._elements.period).reshape(*draws.shape[:2], -1)

    return observe


def _recentred(view: View, pilot: np.ndarray) -> View:
    """Choose how far to measure each member of a hierarchy from its prior, given pilot draws.

    Where the prior rules a member, doing so removes a funnel; where the data do, it makes one.
    For normal terms the best weight is the posterior's variance over the prior's (Gorinova et al.
    2020, arXiv:1906.03028).
    """
    coordinates = view.model._coordinates
    with np.errstate(all="ignore"):
        points = coordinates.convert(pilot)
        # The funnel's neck, where the prior is narrowest, is what matters.
        narrow = np.quantile(points.width, 0.1, axis=0)
        absolute = coordinates.from_box(points.box).var(axis=0) / narrow**2
        share = np.fmin(pilot.var(axis=0), absolute)
    # Both ends are exact in their limits, and the estimate is noisy, so lean towards them.
    weights = np.clip(3 * share - 0.3, 0, 1)
    starts = coordinates.convert(pilot, weights, points.values).unbounded
    starts = starts[np.isfinite(starts).all(axis=1)]
    if not len(starts):
        return view
    recentred = unbounded_view(view.model, None, weights)
    target = replace(
        recentred.target,
        start=starts[-1],
        spread=lambda unit: starts[(unit[:, 0] * len(starts)).astype(int)],
    )
    return replace(recentred, target=target, trust_start=False)


def _explain(result: Result, names: tuple[str, ...], target_ess: float) -> str | None:
    """The cause of a failure, and its remedy."""
    if result.converged:
        return None
    ess = np.minimum(result.ess_bulk, result.ess_tail)
    worst = int(np.argmax(result.rhat))
    disagreement = (
        f"The chains disagree about {names[worst]!r}: R-hat is {result.rhat[worst]:.3f}, above "
        f"{result.rhat_limit:.3f}. "
    )
    match result.problem:
        case Problem.INTERRUPTED:
            return "Sampling was interrupted; these are the draws so far. Run it again to the end."
        case Problem.IMPROPER:
            culprits = listing(names[i] for i in np.flatnonzero(run_off(result.draws)))
            return (
                f"{culprits} ran off to the limits of floating point, so the posterior is probably "
                "improper, or too vague to represent. Give a narrower prior, or bounds."
            )
        case Problem.DIVERGENCES:
            return (
                f"{result.divergences} trajectories diverged, more than one for every "
                f"{1 / DIVERGENCE_RATE:.0f} effective draws: the posterior has a region too "
                "narrow to enter, such as a funnel. Write hierarchies as functions in "
                "`parameters`, which are rescaled for you, or rescale them in the likelihood."
            )
        case Problem.RIDGE:
            return (
                "The posterior is a thin ridge, and the chains have not mixed across it. Raise "
                "max_evaluations, narrow the priors, or choose parameters that are less correlated."
            )
        case Problem.STUCK:
            return (
                "A chain is stuck. Look for steps in the likelihood, or a gradient that is wrong."
            )
        case Problem.RHAT if result.rhat[worst] > 1.2:
            return disagreement + (
                "The posterior may have separate modes, or be improper. Use js.nested to weigh "
                "modes, and give every parameter that the data leave open a proper prior. If it is "
                "only slow to mix, raise max_evaluations."
            )
        case Problem.RHAT:
            return disagreement + f"Raise max_evaluations from the {result.evaluations:,} spent."
    return (
        f"The effective sample size of {names[int(np.argmin(ess))]!r} is short of {target_ess:g} "
        f"after {result.evaluations:,} evaluations. Raise max_evaluations, or lower target_ess."
    )
