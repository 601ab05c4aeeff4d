"""iminuit with numba likelihoods, on the arithmetic and arrays of our own models."""

import math
from collections.abc import Callable

import numba
import numpy as np
from iminuit import Minuit

from benchmarks.problems.bounds import BOUNDS
from benchmarks.tasks.fit import Found
from benchmarks.worker import Record

compiled = numba.njit(fastmath=True, error_model="numpy")


def crab_joint(data: Record) -> Callable[[np.ndarray], float]:
    keys = ("log_energy", "weight", "response", "n_on", "n_off", "alpha")
    log_energy, weight, response, n_on, n_off, ratio = (data[key].astype(float) for key in keys)

    @compiled
    def cost(values: np.ndarray) -> float:
        amplitude, alpha, beta = values[0], values[1], values[2]
        flux = np.empty(len(weight))
        for t in range(len(flux)):
            integral = 0.0
            for node in range(weight.shape[1]):
                x = log_energy[t, node]
                integral += weight[t, node] * math.exp(-(alpha + beta * x) * x)
            flux[t] = amplitude * integral
        total = 0.0
        for r in range(len(n_on)):
            s, on, off, a = 0.0, n_on[r], n_off[r], ratio[r]
            for t in range(len(flux)):
                s += response[r, t] * flux[t]
            c = a * (on + off) - (1 + a) * s
            b = (c + math.sqrt(c * c + 4 * a * (1 + a) * off * s)) / (2 * a * (1 + a))
            total += s + (1 + a) * b - on - off
            if on > 0:
                total += on * math.log(on / (s + a * b))
            if off > 0:
                total += off * math.log(off / b)
        return total

    return cost


def decay(data: Record) -> Callable[[np.ndarray], float]:
    time, counts = data["time"], data["counts"]
    constant = sum(math.lgamma(n + 1) for n in counts)

    @compiled
    def cost(values: np.ndarray) -> float:
        total = constant
        for i in range(len(time)):
            fast = values[0] * math.exp(-time[i] / values[1])
            rate = fast + values[2] * math.exp(-time[i] / values[3]) + values[4]
            total += rate - counts[i] * math.log(rate)
        return total

    return cost


COSTS = {"crab_joint": crab_joint, "decay": decay}


def fitter(
    name: str, data: Record, start: Record, strategy: int, tolerance: float = 0.1
) -> Callable[[], Found]:
    """Migrad, Hesse and Minos."""
    cost, bounds = COSTS[name](data), BOUNDS[name]
    guess = np.array([start[parameter] for parameter in bounds], float)

    def fit() -> Found:
        minuit = Minuit(cost, guess, name=list(bounds))
        minuit.errordef, minuit.strategy, minuit.tol = Minuit.LIKELIHOOD, strategy, tolerance
        minuit.limits, minuit.errors = list(bounds.values()), 0.1 * guess
        minuit.migrad()
        if strategy == 0:  # the other strategies call it as needed
            minuit.hesse()
        minuit.minos()
        intervals = {
            parameter: (error.min + error.lower, error.min + error.upper)
            for parameter, error in minuit.merrors.items()
        }
        return Found(minuit.fval, intervals, minuit.nfcn, minuit.valid)

    return fit


def settings(name: str, data: Record, answer: Record) -> dict[str, Callable[[], Found]]:
    return {f"strategy {level}": fitter(name, data, answer["start"], level) for level in (1, 0)}
