"""The Crab Nebula spectrum of `examples/crab.py`, on the H.E.S.S. runs."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.paths import data_file
from benchmarks.problems.base import Answer, Arrays, Problem, sigmoid_jacobian
from benchmarks.problems.reference import stored

if TYPE_CHECKING:
    import jaxstat as js

FILE = "crab_spectra.npz"
NAMES = ("amplitude", "alpha", "beta")
LOW, HIGH = np.array([0, 0, -1.0]), np.array([2e-10, 5, 2])
GUESS = np.array([3e-11, 2.3, 0.1])


def signal(values: Iterable[jax.Array], data: Arrays) -> jax.Array:
    """The source's expected counts in each bin."""
    amplitude, alpha, beta = values
    x = data["log_energy"]
    flux = amplitude * (data["weight"] * jnp.exp(-(alpha + beta * x) * x)).sum(axis=1)
    return data["response"] @ flux


def log_likelihood(values: jax.Array, data: Arrays) -> jax.Array:
    """The example's likelihood without jaxstat, up to a constant."""
    s, on, off, a = signal(values, data), data["n_on"], data["n_off"], data["alpha"]
    c = a * (on + off) - (1 + a) * s
    b = (c + jnp.sqrt(c**2 + 4 * a * (1 + a) * off * s)) / (2 * a * (1 + a))
    logs = on * jnp.log(s + a * b) + off * jnp.log(jnp.where(off > 0, b, 1))
    return jnp.sum(logs - s - (1 + a) * b)


class Hess(Problem):
    """Three parameters with very different units. The answer is by quadrature."""

    correlated = True

    @classmethod
    def read(cls) -> Arrays:
        from examples import crab

        return crab.load(data_file(FILE), crab.HESS)

    def model(self) -> "js.Model":
        from examples import crab

        return crab.build_model(data_file(FILE))

    def start(self) -> np.ndarray:
        return np.log((GUESS - LOW) / (HIGH - GUESS))

    def constrain(self, x: jax.Array) -> Arrays:
        return dict(zip(NAMES, LOW + (HIGH - LOW) * jax.nn.sigmoid(x), strict=True))

    def log_density(self, x: jax.Array) -> jax.Array:
        return log_likelihood(self.constrain(x).values(), self.data) + sigmoid_jacobian(x)

    @stored
    def answer(self) -> Answer:
        # Over six standard deviations each way, in steps below the narrowest conditional width.
        axes = np.linspace([2.6e-11, 1.0, -0.45], [6.6e-11, 3.6, 1.0], 48).T
        grid = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 3)
        log_l = jax.lax.map(lambda v: log_likelihood(v, self.data), grid, batch_size=48)
        weights = np.exp(log_l - np.max(log_l))
        mean = np.average(grid, axis=0, weights=weights)
        sd = np.sqrt(np.average((grid - mean) ** 2, axis=0, weights=weights))
        return Answer(dict(zip(NAMES, mean, strict=True)), dict(zip(NAMES, sd, strict=True)))
