"""Why Markov chains have not converged, in the user's names."""

import numpy as np

from jaxstat.bayesian.chains import Run
from jaxstat.model.names import listing
from samplers.diagnostics.assessment import Problem, run_off


def explain(result: Run, names: tuple[str, ...], target_ess: float, for_modes: str) -> str | None:
    """The cause of a failure, and its remedy. `for_modes` is the remedy for separate modes."""
    if result.converged:
        return None
    ess = np.minimum(result.ess_bulk, result.ess_tail)
    worst = int(np.argmax(result.rhat))
    disagreement = (
        f"The chains disagree about {names[worst]!r}: R-hat is {result.rhat[worst]:.4f}, above "
        f"{result.rhat_limit:.4f}. "
    )
    match result.problem:
        case Problem.INTERRUPTED:
            return "Sampling was interrupted; these are the draws so far. Run it again to the end."
        case Problem.IMPROPER:
            gone = np.flatnonzero(run_off(result.draws))
            culprits = listing(names[i] for i in (gone if gone.size else [worst]))
            return (
                f"{culprits} ran off without limit, so the posterior is probably "
                "improper, or too vague to represent. Give a narrower prior, or bounds."
            )
        case Problem.RIDGE:
            return (
                "The posterior is a thin ridge, and the chains have not mixed across it. Raise "
                "max_evaluations, narrow the priors, or choose parameters that are less correlated."
            )
        case Problem.RHAT if result.rhat[worst] > 1.1:
            return disagreement + (
                f"The posterior may have separate modes, or be improper. {for_modes}, "
                "and give every parameter that the data leave open a proper prior. If it is "
                "only slow to mix, raise max_evaluations."
            )
        case Problem.RHAT:
            return disagreement + f"Raise max_evaluations from the {result.evaluations:,} spent."
    return (
        f"The effective sample size of {names[int(np.argmin(ess))]!r} is short of {target_ess:g} "
        f"after {result.evaluations:,} evaluations. Raise max_evaluations, or lower target_ess."
    )
