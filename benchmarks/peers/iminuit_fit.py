"""iminuit with numba likelihoods: single fits, and a plain loop over toys."""

from collections.abc import Callable, Iterable

import numpy as np
from iminuit import Minuit

from benchmarks.peers.numba_costs import CONSTANTS, COSTS, TOY_COSTS, Cost
from benchmarks.problems.bounds import BOUNDS
from benchmarks.tasks.batch import Loop
from benchmarks.tasks.fit import Found
from benchmarks.worker import Record, timed


def new_minuit(cost: Cost, guess: Iterable[float], bounds: Iterable, strategy: int) -> Minuit:
    start = np.array(guess, float)
    minuit = Minuit(cost, start)
    minuit.errordef, minuit.strategy = Minuit.LIKELIHOOD, strategy
    minuit.limits, minuit.errors = list(bounds), 0.1 * start
    return minuit


def fitter(
    name: str,
    data: Record,
    start: Record,
    strategy: int,
    tolerance: float = 0.1,
    minos: bool = True,
) -> Callable[[], Found]:
    """Migrad, Hesse and Minos."""
    cost, bounds = COSTS[name](data), BOUNDS[name]
    guess = [start[parameter] for parameter in bounds]

    def fit() -> Found:
        minuit = new_minuit(cost, guess, bounds.values(), strategy)
        minuit.tol = tolerance
        minuit.migrad()
        if strategy == 0:  # the other strategies call it as needed
            minuit.hesse()
        if minos:
            minuit.minos()
        intervals = {
            parameter: (error.min + error.lower, error.min + error.upper)
            for parameter, error in zip(bounds, minuit.merrors.values(), strict=minos)
        }
        return Found(minuit.fval, intervals, minuit.nfcn, minuit.valid)

    return fit


def settings(name: str, data: Record, answer: Record) -> dict[str, Callable[[], Found]]:
    start, minos = answer["start"], bool(answer["intervals"])
    return {f"strategy {level}": fitter(name, data, start, level, minos=minos) for level in (1, 0)}


def loops(name: str, data: Record, answer: Record, example: np.ndarray) -> dict[str, Loop]:
    """Migrad and Hesse from the truth, with one Minuit whose first steps are `example`'s errors."""
    cost, constant = TOY_COSTS[name](data), CONSTANTS.get(name, lambda toy: 0.0)
    current = [example]

    def fresh(strategy: int) -> Minuit:
        return new_minuit(
            lambda x: cost(x, current[0]), answer["truth"], answer["bounds"], strategy
        )

    steps = np.array(fresh(1).migrad().hesse().errors)

    def loop(strategy: int) -> Loop:
        minuit = fresh(strategy)
        minuit.errors = steps

        def fit(toy: np.ndarray) -> tuple[float, bool, int]:
            current[0] = toy
            minuit.reset().migrad().hesse()
            return minuit.fval, minuit.valid, minuit.nfcn

        def fit_all(toys: list[np.ndarray]) -> Record:
            fits, seconds = timed(lambda: [fit(toy) for toy in toys])
            minima, valid, evaluations = np.transpose(fits)
            return {
                "per_fit": seconds / len(toys),
                "evaluations": evaluations.mean(),
                "log_likelihood": -minima - [constant(toy) for toy in toys],
                "valid": valid > 0,
            }

        return fit_all

    return {f"strategy {level}": loop(level) for level in (0, 1)}
