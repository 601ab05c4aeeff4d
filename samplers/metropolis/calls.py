"""Whole Metropolis runs."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from samplers.markov import check_request, superchains_of
from samplers.metropolis.chains import Space
from samplers.metropolis.engine import Metropolis, Result
from samplers.metropolis.moves import Move
from samplers.metropolis.moves.ensemble import Ensemble
from samplers.metropolis.population import Population, find_population
from samplers.metropolis.steppers import Schedule, default_stepper
from samplers.mixtures.walkers import COSTLY, apart
from samplers.periodic import unwrap
from samplers.runtime import Verdict, current_device, run
from samplers.runtime.device import one_blas_thread
from samplers.runtime.seeds import as_seed
from samplers.target import Target

MOST_CONTINUOUS = 500
EVALUATIONS_PER_ESS = 30_000  # The default budget.


def sample(
    target: Target | Callable[[Any], Any],
    start: ArrayLike | None = None,
    *,
    moves: Move | Sequence[Move] | None = None,
    target_ess: float = 1000,
    max_evaluations: float | None = None,
    chains: int | None = None,
    seed: Any = None,
    space: Space | None = None,
    population: Population | None = None,
    trust_start: bool = True,
    on_block: Callable[[Verdict], None] | None = None,
) -> Result:
    """Sample a `Target`, or a log density of one flat array from around a `start`.

    Parameters
    ----------
    moves
        In place of the default, which jumps by a fitted mixture. Their blocks are indexes.
    space
        Maps coordinates to the values that are checked and returned, and reads the moves' blocks.
    population
        What `explore` gave, to spare the search.

    The rest are those of `samplers.hmc.sample`.
    """
    target = Target.given(target, start)
    space, seed = space or Space(target), as_seed(seed)
    listed = _listed(moves)
    chains, budget = _checked(target, listed, space, target_ess, max_evaluations, chains)

    def observe(draws: np.ndarray) -> np.ndarray:
        values = unwrap(space.values(draws.reshape(-1, target.size)), space.period)
        return values.reshape(*draws.shape[:2], -1)

    with np.errstate(all="ignore"), one_blas_thread():
        population = population or find_population(target, trust_start, budget, seed, on_block)
        if listed:
            stepper: Any = Schedule(target, population.centre, listed, space)
            population = population._replace(tuning=None)
        else:
            stepper = default_stepper(target, population.centre)
        # An ensemble never leaves the space that its chains span, so they must all start apart.
        groups = None if any(isinstance(m, Ensemble) for m in listed) else superchains_of(chains)
        engine = Metropolis(
            stepper, population, chains, target_ess, budget, seed, observe, space.discrete, groups
        )
        return engine.result(*run(engine, on_block))


def explore(
    target: Target,
    *,
    moves: Move | Sequence[Move] | None = None,
    target_ess: float = 1000,
    max_evaluations: float | None = None,
    chains: int | None = None,
    seed: Any = None,
    space: Space | None = None,
    trust_start: bool = True,
    on_block: Callable[[Verdict], None] | None = None,
) -> Population:
    """The first part of `sample`: points from about the posterior."""
    listed = _listed(moves)
    budget = _checked(target, listed, space or Space(target), target_ess, max_evaluations, chains)[
        1
    ]
    with np.errstate(all="ignore"), one_blas_thread():
        return find_population(target, trust_start, budget, as_seed(seed), on_block)


def _listed(moves: Any) -> list[Move]:
    listed = [] if moves is None else list(moves) if isinstance(moves, list | tuple) else [moves]
    if not all(isinstance(move, Move) for move in listed) or (moves is not None and not listed):
        raise TypeError(
            f"moves is {moves!r}. Pass a move or a list of them, such as "
            "[js.moves.Stretch(weight=3), js.moves.Slice()]."
        )
    return listed


def _checked(
    target: Target, moves: list[Move], space: Space, target_ess: Any, budget: Any, chains: Any
) -> tuple[int, float]:
    """The number of chains, and the budget."""
    if (size := int((~target.discrete).sum())) > MOST_CONTINUOUS:
        raise ValueError(
            f"Metropolis takes at most {MOST_CONTINUOUS} continuous parameters, not {size}. "
            "Use HMC."
        )
    bound = [move.bound(space) for move in moves]
    needed = max((2 * len(m.columns) for m in bound if isinstance(m, Ensemble)), default=0)
    if chains is None:
        device = current_device()
        chains = device.chains * (1 if device.accelerator or apart(target).work > COSTLY else 2)
        chains = max(chains, 16 * math.ceil(needed / 16))
    check_request(target, target_ess, budget, chains)
    if chains < needed:
        raise ValueError(f"chains is {chains}, but an ensemble move here needs {needed} or more.")
    sweep = max(target.discrete.sum() / 5, 1)
    return chains, budget or EVALUATIONS_PER_ESS * max(target_ess, 1000) * sweep
