"""Answers from a long NUTS run, for posteriors with no exact or published one."""

import hashlib
import json
from importlib.util import find_spec

import jax
import numpy as np

from benchmarks.paths import CACHE
from benchmarks.problems.base import Answer, Problem


def long_run(problem: Problem) -> Answer:
    """The problem's moments, cached under a fingerprint of its density."""
    probe = problem.start() + 0.1 * np.sin(np.arange(problem.start().size))
    fingerprint = hashlib.sha256(f"{jax.jit(problem.log_density)(probe):.9e}".encode())
    path = CACHE / f"{type(problem).__name__}-{fingerprint.hexdigest()[:12]}.json"
    if not path.exists():
        text = json.dumps(_moments(problem), default=lambda array: array.tolist())
        CACHE.mkdir(exist_ok=True)
        path.write_text(text)
    return Answer(**json.loads(path.read_text()))


def _moments(problem: Problem) -> dict[str, object]:
    from benchmarks.peers.jax_driver import Sampler

    if find_spec("blackjax"):
        from benchmarks.peers.blackjax_hmc import nuts
    else:
        from benchmarks.peers.numpyro_hmc import nuts

    size = problem.start().size
    metric = "dense" if size <= 30 else "diagonal"
    sampler = Sampler(problem, nuts(problem.log_density, metric, warmup=600, acceptance=0.9))
    draws = 8000 if size > 1000 else 40_000
    chains = sampler.run(seed=2718, draws=draws).chains()
    return {
        "mean": {name: np.mean(x, axis=(0, 1)) for name, x in chains.items()},
        "sd": {name: np.std(x, axis=(0, 1)) for name, x in chains.items()},
        "ess": draws / 4,  # a cautious figure for tuned NUTS on these problems
    }
