"""Answers that take a while to work out, and so are kept in an ignored folder."""

import copy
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
from benchmarks.problems.base import Answer, Arrays, Problem


def stored(compute: Callable[[Any], Answer]) -> Callable[[Any], Answer]:
    """Keep a problem's answer on disk."""

    @cache
    @wraps(compute)
    def answer(problem: Problem) -> Answer:
        fields = _kept(problem, "", lambda: asdict(compute(problem)))
        mean, sd = ({k: np.asarray(x) for k, x in fields[key].items()} for key in ("mean", "sd"))
        return Answer(mean, sd, fields["ess"])

    return answer


@stored
def long_run(problem: Problem) -> Answer:
    """The moments of a long run of NUTS."""
    draws = 10_000 if problem.start().size > 1000 else 40_000
    chains = _nuts_chains(problem, draws)
    mean = {name: np.mean(x, axis=(0, 1)) for name, x in chains.items()}
    sd = {name: np.std(x, axis=(0, 1)) for name, x in chains.items()}
    return Answer(mean, sd, ess=draws / 4)  # a cautious figure for tuned NUTS on these problems


def spread(problem: Problem) -> dict[str, Any]:
    """The `mean` in the peers' coordinates, and the Cholesky `root` of the covariance, as lists."""

    def compute() -> Arrays:
        plain: Any = copy.copy(problem)
        plain.constrain, plain.log_density = lambda x: {"x": x}, problem.log_density
        draws = np.concatenate(_nuts_chains(plain, 20_000)["x"])
        return {"mean": draws.mean(axis=0), "root": np.linalg.cholesky(np.cov(draws.T))}

    return _kept(problem, "-spread", compute)


def _kept(problem: Problem, suffix: str, compute: Callable[[], Arrays]) -> dict[str, Any]:
    """What `compute` gives, from a file named after a fingerprint of the problem's density."""
    probe = problem.start() + 0.1 * np.sin(np.arange(problem.start().size))
    fingerprint = hashlib.sha256(f"{jax.jit(problem.log_density)(probe):.9e}".encode())
    path = CACHE / f"{type(problem).__name__}-{fingerprint.hexdigest()[:12]}{suffix}.json"
    if not path.exists():
        text = json.dumps(compute(), default=lambda array: array.tolist())
        CACHE.mkdir(exist_ok=True)
        path.write_text(text)
    return json.loads(path.read_text())


def _nuts_chains(problem: Problem, draws: int) -> Arrays:
    """By BlackJAX, or else by NumPyro."""
    from benchmarks.peers.jax_driver import Sampler

    if find_spec("blackjax"):
        from benchmarks.peers.blackjax_hmc import nuts
    else:
        from benchmarks.peers.numpyro_hmc import nuts

    metric = "dense" if problem.correlated else "diagonal"
    sampler = Sampler(problem, nuts(problem.log_density, metric, warmup=600, acceptance=0.9))
    return dict(sampler.run(seed=2718, draws=draws).chains())
