"""−ln L in numba, on the arithmetic and arrays of our own models.

A function here takes a problem's data and gives its cost: `cost(values)` for a single fit, and
`cost(values, toy)` for a batch, which leaves out the terms that `CONSTANTS` supplies.
"""

import math
from collections.abc import Callable

import numba
import numpy as np

from benchmarks.problems.bounds import LINE, WINDOW
from benchmarks.worker import Record

Cost = Callable[[np.ndarray], float]
ToyCost = Callable[[np.ndarray, np.ndarray], float]

compiled = numba.njit(fastmath=True, error_model="numpy")
parallel = numba.njit(fastmath=True, error_model="numpy", parallel=True)


def log_factorials(counts: np.ndarray) -> float:
    return sum(math.lgamma(n + 1) for n in counts)


def crab_toys(data: Record) -> ToyCost:
    keys = ("log_energy", "weight", "response", "alpha")
    log_energy, weight, response, ratio = (data[key].astype(float) for key in keys)

    @compiled
    def cost(values: np.ndarray, toy: np.ndarray) -> float:
        amplitude, alpha, beta = values[0], values[1], values[2]
        flux = np.empty(len(weight))
        for t in range(len(flux)):
            integral = 0.0
            for node in range(weight.shape[1]):
                x = log_energy[t, node]
                integral += weight[t, node] * math.exp(-(alpha + beta * x) * x)
            flux[t] = amplitude * integral
        total = 0.0
        for r in range(len(ratio)):
            s, on, off, a = 0.0, toy[r], toy[len(ratio) + r], ratio[r]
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


def crab_joint(data: Record) -> Cost:
    cost, counts = crab_toys(data), np.concatenate([data["n_on"], data["n_off"]], dtype=float)
    return lambda values: cost(values, counts)


def decay(data: Record) -> Cost:
    time, counts = data["time"], data["counts"]
    constant = log_factorials(counts)

    @compiled
    def cost(values: np.ndarray) -> float:
        total = constant
        for i in range(len(time)):
            fast = values[0] * math.exp(-time[i] / values[1])
            rate = fast + values[2] * math.exp(-time[i] / values[3]) + values[4]
            total += rate - counts[i] * math.log(rate)
        return total

    return cost


def peak(data: Record) -> ToyCost:
    x = data["x"]

    @compiled
    def cost(values: np.ndarray, counts: np.ndarray) -> float:
        height, centre, width, background, slope, floor = values
        total = 0.0
        for i in range(len(x)):
            rate = height * math.exp(-0.5 * ((x[i] - centre) / width) ** 2)
            rate += background * math.exp(-slope * x[i]) + floor
            total += rate - counts[i] * math.log(rate)
        return total

    return cost


def triplet(data: Record) -> ToyCost:
    x = data["x"]

    @compiled
    def cost(values: np.ndarray, counts: np.ndarray) -> float:
        total = 0.0
        for i in range(len(x)):
            rate = values[9] * math.exp(-values[10] * x[i]) + values[11]
            for k in range(0, 9, 3):
                rate += values[k] * math.exp(-0.5 * ((x[i] - values[k + 1]) / values[k + 2]) ** 2)
            total += rate - counts[i] * math.log(rate)
        return total

    return cost


def counting(data: Record) -> ToyCost:
    signal, background, tau = data["signal"], data["background"], data["tau"]

    @compiled
    def cost(values: np.ndarray, toy: np.ndarray) -> float:
        total = 0.0
        for i in range(len(tau)):
            gamma = values[1 + i]
            rate, control = values[0] * signal[i] + gamma * background[i], gamma * tau[i]
            total += rate - toy[i] * math.log(rate)
            total += control - toy[len(tau) + i] * math.log(control)
        return total

    return cost


def ringdown(data: Record) -> ToyCost:
    time, precision = data["time"], data["sd"] ** -2.0
    constant = 0.5 * np.log(2 * np.pi / precision).sum()

    @compiled
    def cost(values: np.ndarray, y: np.ndarray) -> float:
        amplitude, damping, frequency, phase, offset = values
        total = constant
        for i in range(len(time)):
            wave = amplitude * math.exp(-damping * time[i]) * math.cos(frequency * time[i] + phase)
            total += 0.5 * precision[i] * (wave + offset - y[i]) ** 2
        return total

    return cost


def _line(values: np.ndarray, centre: float, width: float, events: np.ndarray) -> float:
    signal, background, slope = values[0], values[1], values[2]
    height = signal / (width * math.sqrt(2 * math.pi))
    continuum = background * slope / -math.expm1(-slope * WINDOW)
    total = 0.0
    for i in numba.prange(len(events)):
        z = (events[i] - centre) / width
        total += math.log(
            height * math.exp(-0.5 * z * z) + continuum * math.exp(-slope * events[i])
        )
    return signal + background - total


def line(data: Record) -> ToyCost:
    cost, (centre, width) = compiled(_line), LINE.values()
    return lambda values, events: cost(values, centre, width, events)


def million_events(data: Record) -> Cost:
    cost, events = parallel(_line), data["events"]
    return lambda values: cost(values, values[3], values[4], events)


def resonance(data: Record) -> ToyCost:
    @compiled
    def cost(values: np.ndarray, events: np.ndarray) -> float:
        signal, background, mass, width = values
        area = math.atan((WINDOW - mass) / width) + math.atan(mass / width)
        height, flat = signal * width / area, background / WINDOW
        total = signal + background
        for x in events:
            total -= math.log(height / ((x - mass) ** 2 + width**2) + flat)
        return total

    return cost


COSTS = {cost.__name__: cost for cost in (crab_joint, decay, million_events)}
TOY_COSTS = {
    cost.__name__: cost for cost in (peak, triplet, crab_toys, counting, line, ringdown, resonance)
}
CONSTANTS = {"peak": log_factorials, "counting": log_factorials}
