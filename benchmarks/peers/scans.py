"""iminuit's profiles, iminuit with emcee, and the corner package."""

import numpy as np

from benchmarks.tasks.profile import Runs, corner_posterior, rendered
from benchmarks.worker import Record

WALKERS, BURN_IN, STEPS = 64, 200, 1500


def _fitter(data: Record, answer: Record):
    """The numba cost of the model's own data, and a function that fits it from the truth."""
    from benchmarks.peers.iminuit_fit import new_minuit
    from benchmarks.peers.numba_costs import TOY_COSTS

    cost, vector = TOY_COSTS[answer["model"]](data), np.array(answer["vector"], float)

    def fit(strategy: int):
        start, bounds = answer["truth"], answer["bounds"]
        return new_minuit(lambda x: cost(x, vector), start, bounds, strategy).migrad()

    return cost, vector, fit


def profiles(name: str, data: Record, answer: Record) -> Runs:
    """`mnprofile` in one parameter; in two, a loop in which each fit starts from the last."""
    fit = _fitter(data, answer)[2]
    indexes = [answer["names"].index(name) for name in answer["grids"]]
    grids = list(answer["grids"].values())

    def run(strategy: int) -> Record:
        minuit = fit(strategy)
        floor = minuit.fval
        if len(grids) == 1:
            return {"delta": 2 * (minuit.mnprofile(indexes[0], grid=grids[0])[1] - floor)}
        minuit.fixed[indexes], values = True, np.empty((len(grids[0]), len(grids[1])))
        for i, first in enumerate(grids[0]):
            for j, second in list(enumerate(grids[1]))[:: -1 if i % 2 else 1]:
                minuit.values[indexes] = first, second
                values[i, j] = minuit.migrad().fval
        return {"delta": 2 * (values - floor)}

    return {f"strategy {level}": lambda _, level=level: run(level) for level in (0, 1)}


def comparisons(name: str, data: Record, answer: Record) -> Runs:
    """Minos and `mnprofile` for each parameter; then emcee, vectorised, from the best fit."""
    import emcee
    import numba

    cost, vector, fit = _fitter(data, answer)
    low, high = np.array(answer["bounds"], float).T.copy()

    @numba.njit
    def log_posterior(rows: np.ndarray) -> np.ndarray:
        values = np.full(len(rows), -np.inf)
        for i, row in enumerate(rows):
            if (low <= row).all() and (row <= high).all():
                values[i] = -cost(row, vector)
        return values

    def run(seed: int) -> Record:
        minuit = fit(0).hesse().minos()
        for index, grid in enumerate(answer["grids"].values()):
            minuit.mnprofile(index, grid=grid)
        rng = np.random.default_rng(seed)
        starts = rng.multivariate_normal(minuit.values, minuit.covariance, WALKERS)
        sampler = emcee.EnsembleSampler(
            WALKERS, len(low), log_posterior, moves=emcee.moves.DEMove(), vectorize=True
        )
        sampler.random_state = np.random.RandomState(seed).get_state()
        sampler.run_mcmc(np.clip(starts, low, high), BURN_IN + STEPS)
        return {"chains": {"all": sampler.get_chain(discard=BURN_IN).swapaxes(0, 1)}}

    return {"differential evolution": run}


def corners(name: str, data: Record, answer: Record) -> Runs:
    import corner

    samples = corner_posterior(name, data).samples
    draws, options = np.transpose(list(samples.values())), {"labels": list(samples)}
    plain = {"plot_datapoints": False, "plot_density": False, "levels": (0.683, 0.95)}
    return {
        "contours only": lambda _: rendered(corner.corner(draws, **options, **plain)),
        "default": lambda _: rendered(corner.corner(draws, **options)),
    }
