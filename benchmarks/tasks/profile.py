"""Time one contestant on a profile, a comparison or a corner plot.

A contestant's entry takes the problem's name, data and answer, and gives `{setting: run}`.
`run(seed)` starts afresh, and gives a dict with any of `delta` and `chains`.
"""

import io
import itertools
from collections.abc import Callable
from statistics import median
from typing import Any

import numpy as np

from benchmarks.problems import find
from benchmarks.worker import Record, age, prepared_answer, prepared_data, report, resolve, timed

Runs = dict[str, Callable[[int], Record]]

CORNER_DRAWS = 20_000


def contestant(entry: str, problem: str, repeats: int) -> None:
    """Report the cold time and the median warm one, with the answers of the last run."""
    settings = resolve(entry)(problem, prepared_data(problem), prepared_answer(problem))
    for position, (setting, run) in enumerate(settings.items()):
        run(0)
        cold, runs = None if position else age(), []
        for seed in itertools.count(1):
            runs.append(timed(run, seed))
            if seed >= repeats and (seed >= 200 or sum(took for _, took in runs) > 1):
                break
        record = {"setting": setting, "cold": cold, "warm": median(took for _, took in runs)}
        if "chains" in runs[0][0]:
            from benchmarks.tasks.ess import smallest_ess

            record["ess"] = median(smallest_ess(found["chains"]) for found, _ in runs[:repeats])
        report(delta=runs[-1][0].get("delta"), **record)


def profiles(name: str, data: Record, answer: Record) -> Runs:
    """On the peer's grid, as a local fit from its start; and with no options at all."""
    import jaxstat as js

    model, names = find(name)(data).model(), tuple(answer["grids"])
    grids = [np.array(grid) for grid in answer["grids"].values()]
    local = {"start": dict(zip(answer["names"], answer["truth"], strict=True)), "starts": 1}
    local["grid"] = grids if len(grids) > 1 else grids[0]

    def run(**options: Any) -> Record:
        found = js.profile(model, names, **options)
        assert found.valid
        return {"delta": found.delta} if options else {}

    return {"starts=1": lambda _: run(**local), "default": lambda _: run()}


def comparisons(name: str, data: Record, answer: Record) -> Runs:
    import jaxstat as js

    model = find(name)(data).model()

    def run(seed: int) -> Record:
        found = js.compare(model, seed=seed)
        assert found.valid
        chains = next(iter(found.values())).posterior.chains
        return {"chains": chains}

    return {"default": run}


def corner_posterior(name: str, data: Record) -> Any:
    """A posterior with just the stated number of draws."""
    import jaxstat as js

    posterior = js.hmc(find(name)(data).model(), target_ess=CORNER_DRAWS, seed=0, progress=False)
    posterior._set(_draws=posterior._draws[:, : CORNER_DRAWS // len(posterior._draws)])
    assert len(posterior.samples[posterior.names[0]]) == CORNER_DRAWS
    return posterior


def rendered(figure: Any) -> Record:
    """Write the figure as a PNG, and close it."""
    import matplotlib.pyplot as plt

    figure.savefig(io.BytesIO(), format="png", dpi=100)
    plt.close(figure)
    return {}


def corners(name: str, data: Record, answer: Record) -> Runs:
    posterior = corner_posterior(name, data)
    return {"default": lambda _: rendered(posterior.plot()[0, 0].figure)}
