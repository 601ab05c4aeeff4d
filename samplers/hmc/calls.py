"""Whole HMC runs."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from samplers.hmc.engine import HMC
from samplers.hmc.state import Result, Stage, State
from samplers.runtime import Verdict, run
from samplers.target import Target


def sample(
    target: Target | Callable[[Any], Any],
    start: ArrayLike | None = None,
    *,
    on_block: Callable[[Verdict], None] | None = None,
    **options: Any,
) -> Result:
    """Sample a `Target`, or a log density of one flat array from around a `start`.

    Parameters
    ----------
    on_block
        Called after every block, to show progress.
    target_ess : float, default 1000
        The bulk and tail effective sample size that every coordinate must reach.
    max_evaluations : float, default 5000 for each effective draw asked for, and 5e6 or more
        The budget of gradient evaluations.
    chains : int, default set by the device
        Above 32 it must be a multiple of 16, and R-hat is the nested kind.
    kernel : {"auto", "jittered", "nuts"}
        "auto" turns from the first to the second if it does not converge.
    seed : int or JAX key
    observe : callable
        Maps draws to the quantities that are checked and returned.
    trust_start : bool, default True
        Whether NaN at the target's start is an error.
    """
    engine = HMC(Target.given(target, start), **options)
    return engine.result(*run(engine, on_block))


def compile_hmc(target: Target) -> None:
    """Start compiling, in the background, what `sample` will need by default."""
    HMC(target).chains.compile()


class _Pilot(HMC):
    def verdict(self, state: State) -> Verdict:
        finished = state.stage > Stage.TUNE or (state.stage == Stage.TUNE and state.rounds >= 2)
        return Verdict(finished, 0.0, state.evaluations)


def explore(
    target: Target, *, on_block: Callable[[Verdict], None] | None = None, **options: Any
) -> tuple[np.ndarray, int]:
    """Rows of points from about the bulk, by a short warm-up alone; and the evaluations spent."""
    state, interrupted = run(_Pilot(target, **options), on_block)
    if interrupted or state.latest is None:
        raise KeyboardInterrupt
    return state.latest.x.reshape(-1, target.size), state.evaluations
