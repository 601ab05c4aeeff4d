"""Loops of iminuit over toys, with numba likelihoods: CLs, and the global p-value of a line.

Each keeps one Minuit, at its quickest strategy, with no Hesse and first steps from the data's fit.
"""

import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from iminuit import Minuit

from benchmarks.peers.numba_costs import compiled, counting
from benchmarks.problems.limits import GAMMA_BOUNDS, MU_BOUNDS, RESOLUTION, WINDOW
from benchmarks.tasks.limits import Run
from benchmarks.worker import Record, timed

TOYS = {"two_bin": 1000, "twenty_bin": 100}  # for each hypothesis
SEARCH_TOYS = 20
LOW, HIGH = WINDOW


class Fitter:
    """`cost(values, *arguments)`, whose first parameter is the signal."""

    def __init__(self, cost: Callable, start: Iterable, bounds: list, *arguments: Any) -> None:
        self._arguments = arguments
        self.minuit = minuit = Minuit(lambda x: cost(x, *self._arguments), np.array(start))
        minuit.errordef, minuit.limits = Minuit.LIKELIHOOD, bounds
        self._steps = np.array(minuit.migrad().hesse().errors)
        minuit.strategy = 0

    def fit(self, start: Any, *arguments: Any, held: bool) -> tuple[float, np.ndarray]:
        """−ln L at the minimum, and where that lies."""
        minuit, self._arguments = self.minuit.reset(), arguments
        minuit.values, minuit.errors, minuit.fixed[0] = start, self._steps, held
        minuit.migrad(iterate=1)
        return minuit.fval, np.array(minuit.values)


def toys(name: str, data: Record, answer: Record) -> Run:
    signal, background, mu = data["signal"], data["background"], answer["point"]["mu"]
    tau = (background / data["background_uncertainty"]) ** 2
    observed, ones = np.r_[data["observed"], tau], np.ones(len(tau))
    bounds = [MU_BOUNDS] + [GAMMA_BOUNDS] * len(tau)
    fitter = Fitter(counting(data | {"tau": tau}), np.r_[1, ones], bounds, observed)

    def statistic(toy: np.ndarray, value: float, gamma: np.ndarray) -> float:
        free, best = fitter.fit(np.r_[value, gamma], toy, held=False)
        if best[0] > value:
            return 0.0
        return 2 * (fitter.fit(np.r_[value, gamma], toy, held=True)[0] - free)

    def run(seed: int) -> Record:
        rng, q = np.random.default_rng(seed), statistic(observed, mu, ones)
        truths = [fitter.fit(np.r_[value, ones], observed, held=True)[1] for value in (mu, 0)]

        def tail(x: np.ndarray) -> float:
            rates = np.r_[x[0] * signal + x[1:] * background, x[1:] * tau]
            drawn = rng.poisson(rates, (TOYS[name], len(rates))).astype(float)
            return float(np.mean([statistic(toy, mu, x[1:]) >= q for toy in drawn]))

        (both, alone), seconds = timed(lambda: list(map(tail, truths)))
        found = {"cls": both / alone, "q_at_1": statistic(observed, 1, ones)}
        return found | {"toys": 2 * TOYS[name], "seconds": seconds}

    return run


@compiled
def _line_cost(values: np.ndarray, logs: np.ndarray, line: np.ndarray) -> float:
    signal, background, gamma = values[0], values[1], values[2]
    height = background * (1 - gamma) / (HIGH ** (1 - gamma) - LOW ** (1 - gamma))
    total = signal + background
    for i in range(len(logs)):
        total -= math.log(signal * line[i] + height * math.exp(-gamma * logs[i]))
    return total


def _line(energy: np.ndarray, centre: float) -> np.ndarray:
    width = RESOLUTION * centre * math.sqrt(2)
    area = (math.erf((HIGH - centre) / width) - math.erf((LOW - centre) / width)) / 2
    return np.exp(-np.square((energy - centre) / width)) / (area * width * math.sqrt(math.pi))


def search(name: str, data: Record, answer: Record) -> Run:
    """The line's shape and the logarithms are worked out once for each fit, as ours are."""
    photons, bounds = data["energy"], [(0, None), (None, None), (None, None)]
    fitter = Fitter(_line_cost, [10, 2000, 2.0], bounds, np.log(photons), _line(photons, 120))

    def scan(energy: np.ndarray, start: Any) -> tuple[float, np.ndarray]:
        logs = np.log(energy)
        null, x = fitter.fit(start, logs, np.zeros(len(logs)), held=True)
        first = np.r_[5, x[1:]]  # Minuit cannot leave a limit on which it starts
        fits = (fitter.fit(first, logs, _line(energy, at), held=False) for at in data["grid"])
        return 2 * (null - min(value for value, _ in fits)), x

    def run(seed: int) -> Record:
        rng, (ts, null) = np.random.default_rng(seed), scan(photons, [0, len(photons), 2.4])
        power = 1 - null[2]

        def highest() -> float:
            powers = rng.uniform(HIGH**power, LOW**power, rng.poisson(null[1]))
            return scan(powers ** (1 / power), null)[0]

        maxima, seconds = timed(lambda: np.array([highest() for _ in range(SEARCH_TOYS)]))
        return {"ts": ts, "p": np.mean(maxima >= ts), "toys": SEARCH_TOYS, "seconds": seconds}

    return run
