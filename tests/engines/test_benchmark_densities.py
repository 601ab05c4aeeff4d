"""The peers of the Metropolis benchmark all sample the same posteriors."""

import jax
import numpy as np
import pytest

from benchmarks.peers import numpy_densities
from benchmarks.suites.metropolis import PROBLEMS
from tests.support import published


@pytest.mark.parametrize("name", [name for name in PROBLEMS if name != "diagnostics"])
def test_the_numpy_density_is_the_jax_one(name):
    problem = published(name)
    x = problem.start() + 0.1 * np.random.default_rng(0).normal(size=(5, problem.start().size))
    expected = np.diff(jax.jit(jax.vmap(problem.log_density))(x))
    assert np.diff(getattr(numpy_densities, name)(problem.data, x)) == pytest.approx(expected)
