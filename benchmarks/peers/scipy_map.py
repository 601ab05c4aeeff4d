"""scipy's L-BFGS-B with a jitted gradient, told the minimum so as to stop at equal accuracy."""

from collections.abc import Callable
from functools import partial

import jax
import numpy as np
from scipy.optimize import OptimizeResult, minimize

from benchmarks.problems import find
from benchmarks.tasks.fit import LOG_L_TOLERANCE, Found
from benchmarks.worker import Record


def settings(name: str, data: Record, answer: Record) -> dict[str, Callable[[], Found]]:
    problem = find(name)(data)
    value_and_gradient = jax.jit(jax.value_and_grad(lambda x: -problem.log_density(x)))

    def objective(x: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = value_and_gradient(x)
        return float(value), np.asarray(gradient)

    def stop(intermediate_result: OptimizeResult) -> None:
        if intermediate_result.fun - answer["minimum"] <= LOG_L_TOLERANCE:
            raise StopIteration

    def fit(memory: int) -> Found:
        options = {"maxcor": memory, "ftol": 0, "gtol": 0}
        found = minimize(
            objective, problem.start(), jac=True, method="L-BFGS-B", callback=stop, options=options
        )
        return Found(found.fun, evaluations=found.nfev)

    return {f"memory {memory}": partial(fit, memory) for memory in (10, 5, 3)}
