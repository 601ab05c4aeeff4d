"""pyhf's toys and asymptotic limits, on the back end that `PYHF_BACKEND` names."""

import os
from typing import Any

import numpy as np
import pyhf
from scipy.optimize import toms748

from benchmarks.problems.limits import MU_BOUNDS
from benchmarks.tasks.limits import Run
from benchmarks.worker import Record, timed

TOYS = {"two_bin": 50, "twenty_bin": 8}  # for each hypothesis


def toys(name: str, data: Record, answer: Record) -> Run:
    (model, observed), mu = _model(data), answer["point"]["mu"]

    def run(seed: int) -> Record:
        np.random.seed(seed)  # noqa: NPY002, since pyhf draws from the global generator
        calculator = pyhf.infer.calculators.ToyCalculator(
            observed, model, ntoys=TOYS[name], track_progress=False
        )
        distributions, seconds = timed(calculator.distributions, mu)
        both, background, _ = calculator.pvalues(calculator.teststatistic(mu), *distributions)
        return {
            "cls": float(both) / max(float(background), 0.5 / TOYS[name]),
            "q_at_1": float(calculator.teststatistic(1.0)),
            "toys": 2 * TOYS[name],
            "seconds": seconds * TOYS[name] * 2 / (TOYS[name] * 2 + 1),  # less its two data fits
        }

    return run


def limit(name: str, data: Record, answer: Record) -> Run:
    model, observed = _model(data)

    def by_hand(seed: int) -> Record:
        """pyhf's own root finder fails on JAX's arrays. This is the same, with floats."""
        known: dict[float, np.ndarray] = {}

        def excess(mu: float, index: int) -> float:
            if mu not in known:
                first, rest = pyhf.infer.hypotest(mu, observed, model, return_expected_set=True)
                known[mu] = np.array([first, *rest], float) - 0.05
            return known[mu][index]

        def root(index: int) -> float:
            low = max((mu for mu in known if known[mu][index] > 0), default=0.01)
            high = min((mu for mu in known if known[mu][index] < 0), default=MU_BOUNDS[1])
            return toms748(excess, low, high, args=(index,), k=2, rtol=1e-4)

        return {"limits": np.array([root(index) for index in range(6)])}

    def run(seed: int) -> Record:
        first, rest = pyhf.infer.intervals.upper_limits.upper_limit(observed, model, level=0.05)
        return {"limits": np.array([first, *rest], float)}

    return by_hand if pyhf.tensorlib.name == "jax" else run


def _model(data: Record) -> tuple[Any, list[float]]:
    pyhf.set_backend(os.environ["PYHF_BACKEND"], precision="64b")
    keys = ("signal", "background", "background_uncertainty")
    model = pyhf.simplemodels.uncorrelated_background(*(data[key].tolist() for key in keys))
    return model, data["observed"].tolist() + model.config.auxdata
