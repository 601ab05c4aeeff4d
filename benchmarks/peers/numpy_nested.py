"""nautilus, UltraNest and dynesty, which call the compiled likelihood from NumPy."""

import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np

from benchmarks.problems.evidences import Evidence
from benchmarks.tasks.nested import ESS, Run
from benchmarks.worker import CORES

BATCH = 25  # points in one compiled call
LIVE, FEWEST = 400, 100
REMAINING = 0.05  # the live points' share of the evidence at which a run ends


def _vectorised(problem: Evidence) -> Callable[[np.ndarray], np.ndarray]:
    """The likelihood of any number of points, compiled for one size, and on all cores if costly."""
    compiled = jax.jit(jax.vmap(problem.on_cube))
    compiled = compiled.lower(np.zeros((BATCH, problem.dimension))).compile()
    over = ThreadPoolExecutor(CORES).map if problem.costly else map

    def log_likelihood(u: np.ndarray) -> np.ndarray:
        batches = np.resize(u, (-(-len(u) // BATCH), BATCH, problem.dimension))
        return np.concatenate([*over(lambda x: np.asarray(compiled(x)), batches)])[: len(u)]

    return log_likelihood


def nautilus(problem: Evidence) -> Callable[[int], Run]:
    from nautilus import Sampler

    log_likelihood, size = _vectorised(problem), problem.dimension

    def run(seed: int) -> Run:
        # Training the networks takes most of its time: one is enough, on few points.
        sampler = Sampler(
            lambda u: u, log_likelihood, size, n_live=500, n_networks=1, vectorized=True, seed=seed
        )
        sampler.run(f_live=REMAINING, n_eff=ESS)
        # Its cost lies in the exploration, whatever the accuracy.
        return Run(sampler.log_z, sampler.n_eff**-0.5, sampler.n_eff, sampler.n_like, fixed=1)

    return run


def ultranest(problem: Evidence) -> Callable[[int], Run]:
    from ultranest import ReactiveNestedSampler
    from ultranest.mlfriends import MLFriends, RobustEllipsoidRegion

    logging.getLogger("ultranest").addHandler(logging.NullHandler())
    log_likelihood, names = _vectorised(problem), [f"u{i}" for i in range(problem.dimension)]

    def run(seed: int) -> Run:
        np.random.seed(seed)  # noqa: NPY002 (it has no generator of its own)
        found = ReactiveNestedSampler(names, log_likelihood, vectorized=True).run(
            min_num_live_points=LIVE,
            frac_remain=REMAINING,
            max_num_improvement_loops=0,
            region_class=MLFriends if problem.dimension < 10 else RobustEllipsoidRegion,
            show_status=False,
            viz_callback=False,
        )
        figures = (found[key] for key in ("logz", "logzerr_single", "ess", "ncall"))
        return Run(*figures, FEWEST / LIVE)

    return run


def dynesty(problem: Evidence) -> Callable[[int], Run]:
    from dynesty import NestedSampler

    compiled = jax.jit(problem.on_cube).lower(np.zeros(problem.dimension)).compile()

    def run(seed: int) -> Run:
        sampler = NestedSampler(
            lambda u: float(compiled(u)),
            lambda u: u,
            problem.dimension,
            nlive=LIVE,
            bootstrap=0,
            first_update={"min_eff": 50},
            rstate=np.random.default_rng(seed),
        )
        sampler.run_nested(dlogz=REMAINING, print_progress=False, save_bounds=False)
        found = sampler.results
        ess = 1 / np.sum(found.importance_weights() ** 2)
        return Run(found.logz[-1], found.logzerr[-1], ess, sampler.ncall, FEWEST / LIVE)

    return run
