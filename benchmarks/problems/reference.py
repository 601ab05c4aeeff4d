"""Answers that take a while to work out, and so are kept in an ignored folder."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import asdict
from functools import cache, wraps
from importlib.util import find_spec
from typing import Any

import jax
import numpy as np

from benchmarks.paths import CACHE
from benchmarks.problems.base import Answer, Problem


def stored(compute: Callable[[Any], Answer]) -> Callable[[Any], Answer]:
    """Keep a problem's answer on disk, under a fingerprint of its density."""

    @cache
    @wraps(compute)
    def answer(problem: Problem) -> Answer:
        probe = problem.start() + 0.1 * np.sin(np.arange(problem.start().size))
        fingerprint = hashlib.sha256(f"{jax.jit(problem.log_density)(probe):.9e}".encode())
        path = CACHE / f"{type(problem).__name__}-{fingerprint.hexdigest()[:12]}.json"
        if not path.exists():
            text = json.dumps(asdict(compute(problem)), default=lambda array: array.tolist())
            CACHE.mkdir(exist_ok=True)
            path.write_text(text)
        fields = json.loads(path.read_text())
        mean, sd = ({k: np.asarray(x) for k, x in fields[key].items()} for key in ("mean", "sd"))
        return Answer(mean, sd, fields["ess"])

    return answer


@stored
def long_run(problem: Problem) -> Answer:
    """The moments of a long run of BlackJAX's NUTS, or else of NumPyro's."""
    from benchmarks.peers.jax_driver import Sampler

    if find_spec("blackjax"):
        from benchmarks.peers.blackjax_hmc import nuts
    else:
        from benchmarks.peers.numpyro_hmc import nuts

    metric = "dense" if problem.correlated else "diagonal"
    sampler = Sampler(problem, nuts(problem.log_density, metric, warmup=600, acceptance=0.9))
    draws = 10_000 if problem.start().size > 1000 else 40_000
    chains = sampler.run(seed=2718, draws=draws).chains()
    mean = {name: np.mean(x, axis=(0, 1)) for name, x in chains.items()}
    sd = {name: np.std(x, axis=(0, 1)) for name, x in chains.items()}
    return Answer(mean, sd, ess=draws / 4)  # a cautious figure for tuned NUTS on these problems
