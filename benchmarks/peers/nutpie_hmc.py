"""nutpie, on PyMC models compiled by numba. Its settings share one compilation."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import nutpie
import pymc as pm

from benchmarks.peers import pymc_models
from benchmarks.tasks.hmc import Run
from benchmarks.worker import CORES

WARMUPS = (100, 250)


def settings(name: str, data: dict[str, np.ndarray]) -> dict[str, Callable[[], Any]]:
    with pm.Model(check_bounds=False) as model:
        getattr(pymc_models, name)(data)
    starts = {
        variable: pymc_models.STARTS.get(name, {}).get(variable.name) for variable in model.free_RVs
    }
    compiled = nutpie.compile_pymc_model(
        model,
        backend="numba",
        initial_points={variable: x for variable, x in starts.items() if x is not None},
        jitter_rvs=set(),
    )
    options = {"chains": CORES, "cores": CORES, "progress_bar": False, "return_raw_trace": True}
    nutpie.sample(compiled, tune=1, draws=1, maxdepth=1, **options)  # some compiling is lazy

    def run(adaptation: str, warmup: int, seed: int, draws: int) -> Run:
        trace = nutpie.sample(
            compiled, tune=warmup, draws=draws // CORES, seed=seed, adaptation=adaptation, **options
        )
        batches, statistics = trace.get_arrow_trace()
        steps = np.array([chain.column("n_steps").to_numpy() for chain in statistics])

        def chains() -> dict[str, np.ndarray]:
            shapes = {v.name: v.type.shape for v in (*model.free_RVs, *model.deterministics)}
            return {
                name: np.stack([_column(chain, name, shape)[warmup:] for chain in batches])
                for name, shape in shapes.items()
                if not name.startswith("_")
            }

        return Run(chains, steps.sum(), steps[:, :warmup].sum())

    adaptations = ["low_rank", "diag"] if compiled.n_dim <= 50 else ["diag", "low_rank"]
    return {
        f"{adaptation}, warm-up {warmup}": partial(partial, run, adaptation, warmup)
        for adaptation in adaptations
        for warmup in WARMUPS
    }


def _column(batch: Any, name: str, shape: tuple[int, ...]) -> np.ndarray:
    import pyarrow

    column = pyarrow.array(batch.column(name))
    return (column.flatten() if shape else column).to_numpy().reshape(-1, *shape)
