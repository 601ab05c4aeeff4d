"""Time batches of fits to toys. Our process draws the toys, and leaves some for the peer.

Each warm `run` holds the seconds per fit, and ln L and the verdict for each toy that both fit.
"""

import sys
import zlib
from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.problems import find
from benchmarks.worker import (
    Record,
    age,
    prepared_answer,
    prepared_data,
    report,
    resolve,
    scratch,
    timed,
)

Loop = Callable[[list[np.ndarray]], Record]

SHARED = 300  # toys of each batch that the peer fits too
SINGLES = 3  # toys that `js.fit` checks where there is no peer
SCALING = (10_000, 100_000, 1_000_000)


class Batches:
    """A problem's model, which draws batches of toys and fits them."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.problem = find(name)(prepared_data(name))
        self.model = self.problem.model()

    def simulate(self, seed: int, size: int | None = None) -> Record:
        return self.model.simulate(self.problem.truth, size or self.problem.size, seed=seed)

    def fit(self, toys: Record) -> Any:
        import jaxstat as js

        fits = js.fit_many(self.model, toys, progress=False)
        assert fits.errors  # they are computed on first use, and the peer computes its own
        return fits

    def share(self, toys: Record, seed: int) -> int:
        """Write the first toys for the peer, and return their checksum."""
        vectors = [self.problem.vector(_member(toys, i)).astype(float) for i in range(SHARED)]
        np.savez(scratch(f"{self.name}-{seed}.npz"), *vectors)
        return _checksum(vectors)

    def singles(self, toys: Record) -> list[float]:
        """The maxima that `js.fit` finds for the first few toys."""
        import jaxstat as js

        models = (self.model.with_data(_member(toys, i)) for i in range(SINGLES))
        return [js.fit(model, self.problem.truth, starts=1).log_likelihood for model in models]


def ours(entry: str, problem: str, seeds: int, singles: bool = False) -> None:
    batches: Batches = resolve(entry)(problem)
    size = batches.problem.size
    toys, drawing = timed(batches.simulate, 0)
    batches.fit(toys)
    report(size=size, cold=age() - drawing)
    for seed in range(1, seeds + 1):
        toys, drawing = timed(batches.simulate, seed)
        fits, seconds = timed(batches.fit, toys)
        run = {
            "per_fit": seconds / size,
            "simulating": drawing / seconds,
            "evaluations": np.sum(fits.num_evaluations) / size,
            "invalid": np.sum(~fits.valid),
            "log_likelihood": fits.log_likelihood[:SHARED],
            "valid": fits.valid[:SHARED],
            "checksum": batches.share(toys, seed),
        }
        report(run=run | ({"singles": batches.singles(toys)} if singles else {}))


def only_toys(problem: str, seeds: int) -> None:
    """Leave the peer its toys, where it runs in our place."""
    batches = Batches(problem)
    for seed in range(1, seeds + 1):
        batches.share(batches.simulate(seed), seed)
    report(size=batches.problem.size)


def peer(entry: str, problem: str, seeds: int) -> None:
    groups = []
    for seed in range(1, seeds + 1):
        with np.load(scratch(f"{problem}-{seed}.npz")) as file:
            groups.append(list(file.values()))
    answer = prepared_answer(problem)
    loops: dict[str, Loop] = resolve(entry)(problem, prepared_data(problem), answer, groups[0][0])
    ready = age()
    for setting, loop in loops.items():
        report(setting=setting, ready=ready)
        for toys in groups:
            report(run=loop(toys) | {"checksum": _checksum(toys)})


def scaling(problem: str) -> None:
    """Ever larger batches in one process, so that its peak memory is that of the latest."""
    batches = Batches(problem)

    def measure(size: int, seed: int) -> Record:
        toys = batches.simulate(seed, size)
        fits, seconds = timed(batches.fit, toys)
        arrays = [*toys.values(), *fits.values.values(), *fits.errors.values()]
        arrays += [fits.log_likelihood, fits.valid]
        covariance = size * len(fits.errors) ** 2 * 8  # not read, in case that would make a copy
        held = covariance + sum(array.nbytes for array in arrays)
        return {"size": size, "per_fit": seconds / size, "peak": _peak_memory(), "held": held}

    for size in SCALING:
        if size < SCALING[-1]:  # by the largest, the blocks have their full width and are compiled
            measure(size, seed=0)
        report(**measure(size, seed=1))


def _member(toys: Any, index: int) -> Any:
    import jaxstat as js

    if isinstance(toys, dict):
        return {name: _member(entry, index) for name, entry in toys.items()}
    if isinstance(toys, js.Events):
        return js.Events(toys.values[index], toys.weights[index])
    return toys[index]


def _checksum(toys: list[np.ndarray]) -> int:
    return zlib.crc32(np.concatenate(toys).tobytes())


def _peak_memory() -> int:
    """The most bytes of host memory that this process has held."""
    import resource

    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
