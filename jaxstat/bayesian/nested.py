"""`nested`: the nested sampler, in the user's names."""

from typing import Any

from jaxstat.bayesian.evidence import NestedPosterior
from jaxstat.bayesian.posterior import extreme_draws
from jaxstat.model import Model
from jaxstat.model.standard import standard_view
from jaxstat.model.views import probabilities_hint, with_checked_quadrature
from jaxstat.results.base import warned
from jaxstat.results.progress import progress_bar
from samplers import NaNError, NoSupportError
from samplers.nested import Problem, Result, sample
from samplers.nested.evidence import Estimate
from samplers.nested.priors import prior_target
from samplers.runtime.seeds import as_seed

_MORE = "Raise max_evaluations, or narrow the priors."
_CAUSES = {
    Problem.INTERRUPTED: "The run was interrupted; this is what it had found. Run it to the end.",
    Problem.BUDGET: (
        "The budget ran out after {evaluations:,} evaluations, while the likelihood was still "
        "rising, so ln Z may be too low. Raise max_evaluations, or see that it has a maximum."
    ),
    Problem.LOST_PEAK: f"A point was seen far above where the run ended: it lost a peak. {_MORE}",
    Problem.INSERTION: f"New live points did not rank evenly among the old ones. {_MORE}",
    Problem.PARTS: f"Independent parts of the run disagree about ln Z. {_MORE}",
    Problem.MIXING: (
        "New live points stayed too close to the old ones. Raise max_evaluations, or choose "
        "parameters in which the posterior is less curved."
    ),
    Problem.DISAGREEMENT: (
        "The run gives ln Z = {run.logz:.2f} ± {run.logz_error:.2f}, and the bridge estimate "
        f"disagrees with it, so one of them missed part of the posterior. {_MORE}"
    ),
    Problem.ESS: (
        "The posterior fell short of target_ess after {evaluations:,} evaluations. Raise "
        "max_evaluations, or choose parameters in which it is less curved."
    ),
    Problem.ERROR: (
        "The error of ln Z is still {logz_error:.2g} after {evaluations:,} evaluations. Raise "
        "max_evaluations, or logz_error."
    ),
}


def nested(
    model: Model,
    *,
    logz_error: float = 0.1,
    target_ess: float = 1000,
    max_evaluations: float | None = None,
    seed: Any = None,
    progress: bool | None = None,
) -> NestedPosterior:
    """The evidence and the posterior, by nested sampling. Every parameter needs a proper prior.

    Ctrl-C returns what has been found, marked as not converged.

    Parameters
    ----------
    logz_error : float
        The largest error of ln Z to accept. It often comes out well below this.
    target_ess : float
        The effective sample size that every parameter must reach.
    max_evaluations : float, optional
        The budget: by default 2e7 + 3e4 D² for D parameters.
    seed : int or JAX key, optional
        By default a fresh one, which the result keeps.
    progress : bool, optional
        By default a bar appears after two seconds.
    """
    options = {
        "logz_error": logz_error,
        "target_ess": target_ess,
        "max_evaluations": max_evaluations,
    }
    return warned(run_nested(model, progress, seed, **options))


def run_nested(model: Model, progress: bool | None, seed: Any, **options: Any) -> NestedPosterior:
    """`nested`, with no warning."""
    options["seed"] = as_seed(seed)
    return with_checked_quadrature(model, lambda m: _sample(m, progress, options), extreme_draws)


def _sample(model: Model, progress: bool | None, options: dict[str, Any]) -> NestedPosterior:
    standard = standard_view(model)
    view, culprit = standard.view, "log-likelihood" + " or log_prior" * (model._prior is not None)
    try:
        with progress_bar("nested", progress) as on_block:
            result = sample(view.target, normal=standard.normal, on_block=on_block, **options)
    except NaNError as error:
        raise ValueError(
            f"The {culprit} is NaN or +inf at {view.describe(error.position)}, which is within the "
            "priors. Narrow them to where it is defined, or return -inf there with jnp.where."
            + probabilities_hint(model)
        ) from None
    except NoSupportError as error:
        raise ValueError(
            f"The {culprit} is -inf at nearly all of {error.tried:,} draws from the priors. Check "
            "that the model can produce the data, or narrow the priors to what is allowed."
        ) from None
    norm = result.prior_norm if model._prior is not None else Estimate(0.0, 0.0)
    if standard.unweighted is not None:  # Take out what is not the user's factor.
        rest = sample(
            prior_target(standard_view(standard.unweighted).view.target), seed=result.seed
        )
        norm = Estimate(norm.logz - rest.logz, norm.error)
    return NestedPosterior(standard, result, norm.logz, _explain(result))


def _explain(result: Result) -> str | None:
    return None if result.converged else _CAUSES[result.problem].format(**result._asdict())
