"""Posteriors on data simulated from fixed seeds."""

from typing import TYPE_CHECKING, ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.problems.base import (
    Answer,
    Arrays,
    Problem,
    bernoulli_logit,
    normal,
    poisson_log,
    sigmoid_jacobian,
)

if TYPE_CHECKING:
    import jaxstat as js


def correlation_root(size: int, neighbour: float) -> np.ndarray:
    """The Cholesky factor of correlations that fall by a factor `neighbour` at each step."""
    index = np.arange(size)
    return np.linalg.cholesky(neighbour ** np.abs(index[:, None] - index))


def coin_flips(rng: np.random.Generator, logit: np.ndarray) -> np.ndarray:
    return (rng.logistic(size=logit.shape) < logit).astype(float)


class Logistic(Problem):
    """Logistic regression on 1000 rows of correlated columns; 25 parameters."""

    correlated = True

    @classmethod
    def read(cls) -> Arrays:
        rng = np.random.default_rng(1)
        columns = rng.normal(size=(1000, 25)) @ correlation_root(25, 0.9).T
        return {"X": columns, "y": coin_flips(rng, columns @ rng.normal(0, 0.5, 25))}

    @staticmethod
    def log_likelihood(p: Arrays, data: Arrays) -> jax.Array:
        return bernoulli_logit(data["y"], data["X"] @ p["b"])

    def model(self) -> "js.Model":
        import jaxstat as js

        return js.Model(self.log_likelihood, {"b": js.Normal(0, 2.5, size=25)}, self.data)

    def start(self) -> np.ndarray:
        return np.zeros(25)

    def constrain(self, x: jax.Array) -> Arrays:
        return {"b": x}

    def log_density(self, x: jax.Array) -> jax.Array:
        return normal(x, 0, 2.5) + self.log_likelihood({"b": x}, self.data)


class Gaussian(Problem):
    """Independent normals with widths from 0.03 to 3; 100 parameters. The answer is exact."""

    @classmethod
    def read(cls) -> Arrays:
        return {"width": np.geomspace(0.03, 3, 100)}

    def model(self) -> "js.Model":
        import jaxstat as js

        def log_likelihood(p: Arrays, data: Arrays) -> jax.Array:
            return js.Normal(0, data["width"]).log_prob(p["x"]).sum()

        return js.Model(log_likelihood, {"x": js.Free(self.start())}, self.data)

    def start(self) -> np.ndarray:
        return np.ones(100)

    def constrain(self, x: jax.Array) -> Arrays:
        return {"x": x}

    def log_density(self, x: jax.Array) -> jax.Array:
        return normal(x, 0, self.data["width"])

    def answer(self) -> Answer:
        return Answer({"x": np.zeros(100)}, {"x": self.data["width"]})


class Banana(Problem):
    """A normal bent along a parabola; 2 parameters. The answer is exact."""

    @classmethod
    def read(cls) -> Arrays:
        return {"width": np.array(0.5)}

    @staticmethod
    def log_likelihood(p: Arrays, data: Arrays) -> jax.Array:
        return normal(p["x"]) + normal(p["y"], p["x"] ** 2 - 1, data["width"])

    def model(self) -> "js.Model":
        import jaxstat as js

        parameters = {"x": js.Uniform(-8, 8), "y": js.Uniform(-10, 70)}
        return js.Model(self.log_likelihood, parameters, self.data)

    def start(self) -> np.ndarray:
        return np.zeros(2)

    def constrain(self, x: jax.Array) -> Arrays:
        return {"x": x[0], "y": x[1]}

    def log_density(self, x: jax.Array) -> jax.Array:
        return self.log_likelihood(self.constrain(x), self.data)

    def answer(self) -> Answer:
        return Answer({"x": 0.0, "y": 0.0}, {"x": 1.0, "y": np.sqrt(2 + self.data["width"] ** 2)})


class Field(Problem):
    """Counts on a 64 × 64 log-normal field, in whitened coordinates; 4096 parameters."""

    side = 64
    log_mean = 0.0

    @classmethod
    def read(cls) -> Arrays:
        rng = np.random.default_rng(2)
        data = {"root": 0.9 * correlation_root(cls.side, 0.7)}
        truth = {"z": rng.normal(size=(cls.side, cls.side))}
        return data | {"counts": rng.poisson(np.exp(cls.log_rate(truth, data))).astype(float)}

    @classmethod
    def log_rate(cls, p: Arrays, data: Arrays) -> jax.Array:
        return cls.log_mean + data["root"] @ p["z"] @ data["root"].T

    def model(self) -> "js.Model":
        import jaxstat as js

        def log_likelihood(p: Arrays, data: Arrays) -> jax.Array:
            return js.Poisson(jnp.exp(self.log_rate(p, data))).log_prob(data["counts"]).sum()

        parameters = {"z": js.Normal(0, 1, size=(self.side, self.side))}
        return js.Model(log_likelihood, parameters, self.data)

    def start(self) -> np.ndarray:
        return np.zeros(self.side**2)

    def constrain(self, x: jax.Array) -> Arrays:
        return {"z": x.reshape(self.side, self.side)}

    def log_density(self, x: jax.Array) -> jax.Array:
        log_rate = self.log_rate(self.constrain(x), self.data)
        return normal(x) + poisson_log(self.data["counts"], log_rate)


class ItemResponse(Problem):
    """A hierarchical Rasch model of 100 people who answer 20 questions; 123 parameters."""

    @classmethod
    def read(cls) -> Arrays:
        rng = np.random.default_rng(3)
        logit = rng.normal(0, 1.2, (100, 1)) - rng.normal(-0.5, 1, 20)
        return {"correct": coin_flips(rng, logit)}

    @staticmethod
    def log_likelihood(p: Arrays, data: Arrays) -> jax.Array:
        return bernoulli_logit(data["correct"], p["ability"][:, None] - p["difficulty"])

    def model(self) -> "js.Model":
        import jaxstat as js

        parameters = {
            "mean": js.Normal(0, 3),
            "spread": js.HalfNormal(2, size=2),
            "ability": lambda p: js.Normal(0, p["spread"][0], size=100),
            "difficulty": lambda p: js.Normal(p["mean"], p["spread"][1], size=20),
        }
        return js.Model(self.log_likelihood, parameters, self.data)

    def start(self) -> np.ndarray:
        return np.zeros(123)

    def constrain(self, x: jax.Array) -> Arrays:
        return {"mean": x[0], "spread": jnp.exp(x[1:3]), "ability": x[3:103], "difficulty": x[103:]}

    def log_density(self, x: jax.Array) -> jax.Array:
        p = self.constrain(x)
        top = normal(p["mean"], 0, 3) + normal(p["spread"], 0, 2) + x[1:3].sum()
        people = normal(p["ability"], 0, p["spread"][0])
        questions = normal(p["difficulty"], p["mean"], p["spread"][1])
        return top + people + questions + self.log_likelihood(p, self.data)


class Spectrum(Problem):
    """An absorbed power law, a line and a flat background in 200 bins; 7 parameters."""

    correlated = True
    bounds: ClassVar = {
        "norm": (0, 2000),
        "index": (0, 4),
        "absorption": (0, 5),
        "line": (0, 1000),
        "centre": (5.5, 7.5),
        "width": (0.05, 1),
        "background": (0, 20),
    }

    @classmethod
    def read(cls) -> Arrays:
        data = {"energy": np.linspace(1, 11, 200)}
        truth = dict(zip(cls.bounds, (400, 1.8, 1.5, 200, 6.4, 0.2, 3), strict=True))
        rate = np.asarray(cls.rate(truth, data))
        return data | {"counts": np.random.default_rng(4).poisson(rate).astype(float)}

    @staticmethod
    def rate(p: Arrays, data: Arrays) -> jax.Array:
        energy = data["energy"]
        continuum = p["norm"] * jnp.exp(-p["index"] * jnp.log(energy) - p["absorption"] / energy**3)
        profile = jnp.exp(-0.5 * ((energy - p["centre"]) / p["width"]) ** 2) / p["width"]
        return continuum + 0.02 * p["line"] * profile + p["background"]

    def model(self) -> "js.Model":
        import jaxstat as js

        def log_likelihood(p: Arrays, data: Arrays) -> jax.Array:
            return js.Poisson(self.rate(p, data)).log_prob(data["counts"]).sum()

        parameters = {name: js.Uniform(*bounds) for name, bounds in self.bounds.items()}
        return js.Model(log_likelihood, parameters, self.data)

    def start(self) -> np.ndarray:
        return np.array([-1.0, 0, -1, -1, 0, -1, -1])

    def constrain(self, x: jax.Array) -> Arrays:
        low, high = np.array(list(self.bounds.values())).T
        return dict(zip(self.bounds, low + (high - low) * jax.nn.sigmoid(x), strict=True))

    def log_density(self, x: jax.Array) -> jax.Array:
        rate = self.rate(self.constrain(x), self.data)
        return jnp.sum(self.data["counts"] * jnp.log(rate) - rate) + sigmoid_jacobian(x)
