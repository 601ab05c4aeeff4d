"""JAXNS, with buffers of one size so that a new seed compiles nothing."""

from collections.abc import Callable

import jax
import numpy as np
from jaxns.constrained_sampler import UniDimSliceSampler
from jaxns.core import NestedSampler
from jaxns.depth_condition import DepthCondition
from jaxns.model import Model
from jaxns.priors import Prior
from tensorflow_probability.substrates.jax import distributions

from benchmarks.problems.evidences import Evidence
from benchmarks.tasks.nested import Run

LIVE, FEWEST = 500, 100


def slices(problem: Evidence) -> Callable[[int], Run]:
    size = problem.dimension

    def model() -> jax.Array:
        cube = distributions.Uniform(np.zeros(size), np.ones(size))
        return problem.on_cube(Prior(cube, name="u").realise())

    capacity = LIVE * (12 + 5 * size)
    sampler = NestedSampler(
        Model(prior_model=model),
        root_allocation_degree=LIVE,
        replacement_width=LIVE // 5,
        sampler=UniDimSliceSampler(num_slices=3 * size),
        depth_condition=DepthCondition(dlogZ=np.log1p(0.05)),
        initial_capacity=capacity,
        max_samples=capacity,
    )

    def run(seed: int) -> Run:
        found = sampler.run(jax.random.PRNGKey(seed)).to_result()
        figures = map(float, (found.log_Z_mean, found.log_Z_uncert, found.ess))
        return Run(*figures, int(found.total_num_likelihood_evaluations), FEWEST / LIVE)

    return run
