"""What a sampling problem provides, and the formulae that the peers' densities share."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np

if TYPE_CHECKING:
    import jaxstat as js

Arrays = dict[str, Any]

TOLERANCE = 5.0  # Monte Carlo standard errors
KURTOSIS = 6.0  # allowed for in the error of a standard deviation


@dataclass(frozen=True)
class Answer:
    """Posterior means and standard deviations by name, and the ESS that they rest on."""

    mean: Arrays
    sd: Arrays
    ess: float = np.inf


class Problem(ABC):
    """One posterior, written twice: as a `js.Model`, and unconstrained for the peers."""

    # Hints for the JAX peers: the iterations of a short warm-up, and whether a dense metric pays.
    warmup = 150
    correlated = False

    def __init__(self, data: Arrays) -> None:
        self.data = data

    @classmethod
    @abstractmethod
    def read(cls) -> Arrays:
        """Read or simulate the data."""

    @abstractmethod
    def model(self) -> "js.Model":
        """The problem as a user of jaxstat would write it."""

    @abstractmethod
    def start(self) -> np.ndarray:
        """A sensible guess in the peers' coordinates, made without fitting."""

    @abstractmethod
    def constrain(self, x: jax.Array) -> Arrays:
        """The model's parameters at the peers' coordinates `x`."""

    @abstractmethod
    def log_density(self, x: jax.Array) -> jax.Array:
        """The log posterior at `x` with its Jacobian, up to a constant."""

    def derived(self, p: Arrays) -> Arrays:
        """Quantities in the answer that are not parameters, at one point."""
        return {}

    def answer(self) -> Answer:
        """The known answer; unless overridden, that of a long NUTS run, made once and cached."""
        from benchmarks.problems.reference import long_run

        return long_run(self)

    def miss(self, chains: Mapping[str, Any], ess: float) -> str | None:
        """Say how draws of shape (chain, draw, ...) miss the answer; None if they do not."""
        answer = self.answer()
        draws = {name: np.reshape(x, (-1, *x.shape[2:])) for name, x in chains.items()}
        draws |= jax.jit(jax.vmap(self.derived))(draws)
        allowed = TOLERANCE * np.sqrt(1 / ess + 1 / answer.ess)
        for name, sd in answer.sd.items():
            shift = np.max(np.abs(np.mean(draws[name], axis=0) - answer.mean[name]) / sd)
            stretch = np.max(np.abs(np.std(draws[name], axis=0) / sd - 1))
            if not shift <= allowed:
                return f"the mean of {name} is off by {shift:.2f} sd"
            if not stretch <= allowed * np.sqrt(KURTOSIS - 1) / 2:
                return f"the sd of {name} is off by {stretch:.0%}"
        return None


def normal(x: Any, mean: Any = 0.0, sd: Any = 1.0) -> jax.Array:
    """Summed normal log-density, up to a constant."""
    return jnp.sum(-0.5 * ((x - mean) / sd) ** 2 - jnp.log(sd))


def student(x: Any, df: float, loc: float, scale: float) -> jax.Array:
    """Student's log-density, up to a constant."""
    return -(df + 1) / 2 * jnp.log1p(((x - loc) / scale) ** 2 / df)


def poisson_log(counts: Any, log_rate: Any) -> jax.Array:
    """Summed Poisson log-probability, up to a constant."""
    return jnp.sum(counts * log_rate - jnp.exp(log_rate))


def bernoulli_logit(outcome: Any, logit: Any) -> jax.Array:
    """Summed log-probability of outcomes that are 0 or 1."""
    return jnp.sum(outcome * logit - jax.nn.softplus(logit))


def sigmoid_jacobian(x: Any) -> jax.Array:
    """Summed log-derivative of the map onto an interval, up to a constant."""
    return jnp.sum(x - 2 * jax.nn.softplus(x))
