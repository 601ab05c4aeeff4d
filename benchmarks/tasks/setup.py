"""Small tasks around the contests."""

import json
import platform
from importlib import import_module
from importlib.metadata import version
from importlib.util import find_spec

from benchmarks.problems import CURVED, POSTERIORS, MissingData, load
from benchmarks.worker import CORES, report, scratch, timed


def describe() -> None:
    import jax

    packages = [name for name in ("jax", "blackjax", "numpyro", "iminuit") if find_spec(name)]
    report(
        device=jax.devices()[0].device_kind,
        cores=CORES,
        python=platform.python_version(),
        ess="by ArviZ" if find_spec("arviz_stats") else "by samplers.diagnostics",
        **{name: version(name) for name in packages},
    )


def prepare(names: list[str]) -> None:
    """Write each problem's data, and work out its answer before any clock runs."""
    import numpy as np

    for name in names:
        try:
            problem = load(name)
            answer = problem.answer()
        except MissingData as error:
            report(problem=name, skipped=str(error))
            continue
        np.savez(scratch(f"{name}.npz"), **problem.data)
        if name not in POSTERIORS | CURVED:
            scratch(f"{name}.json").write_text(json.dumps(answer))


def prepare_spread(problem: str) -> None:
    """Write the posterior's mean and covariance, for the peers that are given them."""
    from benchmarks.problems.reference import spread

    scratch(f"{problem}.json").write_text(json.dumps(spread(load(problem))))


def time_import(module: str) -> None:
    report(seconds=timed(import_module, module)[1])
