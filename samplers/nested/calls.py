"""Whole nested runs."""

import math
import numbers
from collections.abc import Callable
from typing import Any

import jax

from samplers.nested.priors import standard_target
from samplers.nested.result import Result
from samplers.nested.sampler import Sampler
from samplers.runtime import Verdict
from samplers.runtime.seeds import as_seed
from samplers.target import Target

MOST_COORDINATES = 500


def sample(
    target: Target | Callable[[jax.Array], jax.Array],
    size: int | None = None,
    *,
    normal: bool = True,
    logz_error: float = 0.1,
    target_ess: float = 1000,
    max_evaluations: float | None = None,
    seed: Any = None,
    on_block: Callable[[Verdict], None] | None = None,
) -> Result:
    """The evidence and posterior of a log-likelihood whose `size` coordinates are standard normal.

    A `Target`'s log prior is that of the standard normal. If it is not just `normal`, but has a
    further factor, that is normalised by a run of its own.
    """
    if not isinstance(target, Target):
        target = standard_target(target, size)
    budget = _checked_budget(target, logz_error, target_ess, max_evaluations)
    return Sampler(target, normal, logz_error, target_ess, budget, as_seed(seed), on_block).result()


def _checked_budget(target: Target, error: Any, target_ess: Any, budget: Any) -> float:
    given = {
        "logz_error": error,
        "target_ess": target_ess,
        "max_evaluations": 1 if budget is None else budget,
    }
    for name, value in given.items():
        if not isinstance(value, numbers.Real) or not 0 < float(value) < math.inf:
            raise ValueError(f"{name} is {value!r}. Pass a positive number.")
    if target.size > MOST_COORDINATES:
        raise ValueError(
            f"Nested sampling takes at most {MOST_COORDINATES} parameters, not {target.size}. "
            "For the posterior alone, use HMC."
        )
    if target_ess * target.size > 2**24:
        raise ValueError(
            f"target_ess={target_ess:g} needs over {target_ess * target.size * 3e-8:.0f} GB. "
            "Lower it."
        )
    return budget or (2e7 + 3e4 * target.size**2) * max(1, target_ess / 1e4, 0.01 / error)
