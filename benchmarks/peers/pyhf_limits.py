"""pyhf's toys and asymptotic limits, on the back end that `PYHF_BACKEND` names."""

import os
from typing import Any

import numpy as np
import pyhf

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

    def run(seed: int) -> Record:
        first, rest = pyhf.infer.intervals.upper_limits.upper_limit(observed, model, level=0.05)
        return {"limits": np.array([first, *rest], float)}

    return run


def _model(data: Record) -> tuple[Any, list[float]]:
    pyhf.set_backend(os.environ["PYHF_BACKEND"], precision="64b")
    keys = ("signal", "background", "background_uncertainty")
    model = pyhf.simplemodels.uncorrelated_background(*(data[key].tolist() for key in keys))
    return model, data["observed"].tolist() + model.config.auxdata
