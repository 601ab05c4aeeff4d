"""Six posteriors of https://github.com/stan-dev/posteriordb, with its reference moments."""

import json
from collections import defaultdict
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.paths import data_file
from benchmarks.problems.base import (
    Answer,
    Arrays,
    Problem,
    normal,
    poisson_log,
    sigmoid_jacobian,
    student,
)

if TYPE_CHECKING:
    import jaxstat as js


class Published(Problem):
    """A problem whose data and answer are in one file."""

    file: str

    @classmethod
    def section(cls, key: str) -> dict[str, Any]:
        return json.loads(data_file(f"posteriordb/{cls.file}.json").read_text())[key]

    @classmethod
    def read(cls) -> Arrays:
        return {key: np.asarray(value, float) for key, value in cls.section("data").items()}

    def answer(self) -> Answer:
        rows = defaultdict(list)
        for label, moments in self.section("reference").items():
            rows[label.partition("[")[0]].append(moments)
        mean, sd = (
            {name: np.squeeze([row[key] for row in rows[name]]) for name in rows}
            for key in ("mean", "sd")
        )
        return Answer(mean, sd, ess=10_000)


class EightSchools(Published):
    """A non-centred hierarchy with a heavy-tailed scale; 10 parameters."""

    file = "eight_schools"

    def derived(self, p: Arrays) -> Arrays:
        return {"theta": p["mu"] + p["tau"] * p["z"]}

    def model(self) -> "js.Model":
        import jaxstat as js

        def log_likelihood(p: Arrays, data: Arrays) -> jax.Array:
            return js.Normal(self.derived(p)["theta"], data["sigma"]).log_prob(data["y"]).sum()

        parameters = {"mu": js.Normal(0, 5), "tau": js.HalfCauchy(5), "z": js.Normal(0, 1, size=8)}
        return js.Model(log_likelihood, parameters, self.data)

    def start(self) -> np.ndarray:
        return np.zeros(10)

    def constrain(self, x: jax.Array) -> Arrays:
        return {"mu": x[0], "tau": jnp.exp(x[1]), "z": x[2:]}

    def log_density(self, x: jax.Array) -> jax.Array:
        p = self.constrain(x)
        prior = normal(p["mu"], 0, 5) + student(p["tau"], 1, 0, 5) + normal(p["z"]) + x[1]
        return prior + normal(self.data["y"], self.derived(p)["theta"], self.data["sigma"])


class Kilpisjarvi(Published):
    """A straight line whose intercept and slope are almost perfectly correlated; 3 parameters."""

    file = "kilpisjarvi_mod"
    correlated = True

    def model(self) -> "js.Model":
        import jaxstat as js

        def log_likelihood(p: Arrays, data: Arrays) -> jax.Array:
            line = p["alpha"] + p["beta"] * data["x"]
            return js.Normal(line, p["sigma"]).log_prob(data["y"]).sum()

        parameters = {
            "alpha": js.Normal(self.data["pmualpha"], self.data["psalpha"]),
            "beta": js.Normal(self.data["pmubeta"], self.data["psbeta"]),
            "sigma": js.Free(1.0, low=0),
        }
        return js.Model(log_likelihood, parameters, self.data)

    def start(self) -> np.ndarray:
        return np.array([self.data["y"].mean(), 0, 0])

    def constrain(self, x: jax.Array) -> Arrays:
        return {"alpha": x[0], "beta": x[1], "sigma": jnp.exp(x[2])}

    def log_density(self, x: jax.Array) -> jax.Array:
        d = self.data
        prior = normal(x[0], d["pmualpha"], d["psalpha"]) + normal(x[1], d["pmubeta"], d["psbeta"])
        return prior + x[2] + normal(d["y"], x[0] + x[1] * d["x"], jnp.exp(x[2]))


class Garch(Published):
    """A recurrence over 200 steps, with the posterior against a joint limit; 4 parameters."""

    file = "garch"
    correlated = True

    @staticmethod
    def volatility(p: Arrays, data: Arrays) -> jax.Array:
        def step(variance: jax.Array, shock: jax.Array) -> tuple[jax.Array, jax.Array]:
            return shock + p["beta1"] * variance, variance

        shocks = p["alpha0"] + p["alpha1"] * (data["y"] - p["mu"]) ** 2
        return jnp.sqrt(jax.lax.scan(step, data["sigma1"] ** 2, shocks)[1])

    def model(self) -> "js.Model":
        import jaxstat as js

        def log_likelihood(p: Arrays, data: Arrays) -> jax.Array:
            return js.Normal(p["mu"], self.volatility(p, data)).log_prob(data["y"]).sum()

        def stationary(p: Arrays) -> jax.Array:
            return jnp.where(p["alpha1"] + p["beta1"] < 1, 0.0, -jnp.inf)

        parameters = {
            "mu": js.Free(self.data["y"].mean()),
            "alpha0": js.Free(1.0, low=0),
            "alpha1": js.Uniform(0, 1),
            "beta1": js.Uniform(0, 1),
        }
        return js.Model(log_likelihood, parameters, self.data, log_prior=stationary)

    def start(self) -> np.ndarray:
        return np.array([self.data["y"].mean(), 0, 0, 0])

    def constrain(self, x: jax.Array) -> Arrays:
        alpha1 = jax.nn.sigmoid(x[2])
        beta1 = (1 - alpha1) * jax.nn.sigmoid(x[3])
        return {"mu": x[0], "alpha0": jnp.exp(x[1]), "alpha1": alpha1, "beta1": beta1}

    def log_density(self, x: jax.Array) -> jax.Array:
        p = self.constrain(x)
        jacobian = x[1] + sigmoid_jacobian(x[2:]) + jnp.log1p(-p["alpha1"])
        return jacobian + normal(self.data["y"], p["mu"], self.volatility(p, self.data))


class Diamonds(Published):
    """A regression on 5000 rows with strongly collinear columns; 26 parameters."""

    file = "diamonds"
    correlated = True

    @classmethod
    def read(cls) -> Arrays:
        data = super().read()
        columns = data["X"][:, 1:]
        return {"X": columns - columns.mean(axis=0), "Y": data["Y"]}

    def model(self) -> "js.Model":
        import jaxstat as js

        def log_likelihood(p: Arrays, data: Arrays) -> jax.Array:
            mean = p["Intercept"] + data["X"] @ p["b"]
            return js.Normal(mean, p["sigma"]).log_prob(data["Y"]).sum()

        parameters = {
            "b": js.Normal(0, 1, size=24),
            "Intercept": js.StudentT(3, 8, 10),
            "sigma": js.StudentT(3, 0, 10).truncate(0, np.inf),
        }
        return js.Model(log_likelihood, parameters, self.data)

    def start(self) -> np.ndarray:
        return np.r_[np.zeros(24), self.data["Y"].mean(), 0]

    def constrain(self, x: jax.Array) -> Arrays:
        return {"b": x[:24], "Intercept": x[24], "sigma": jnp.exp(x[25])}

    def log_density(self, x: jax.Array) -> jax.Array:
        b, intercept, sigma = self.constrain(x).values()
        prior = normal(b) + student(intercept, 3, 8, 10) + student(sigma, 3, 0, 10) + x[25]
        return prior + normal(self.data["Y"], intercept + self.data["X"] @ b, sigma)


class GaussianProcess(Published):
    """Counts from a latent Gaussian process, with a Cholesky factor inside; 13 parameters."""

    file = "gp_pois_regr"
    correlated = True

    @staticmethod
    def latent(p: Arrays, data: Arrays) -> jax.Array:
        distance = (data["x"][:, None] - data["x"]) / p["rho"]
        covariance = p["alpha"] ** 2 * jnp.exp(-0.5 * distance**2) + 1e-10 * jnp.eye(11)
        return jnp.linalg.cholesky(covariance) @ p["z"]

    def derived(self, p: Arrays) -> Arrays:
        return {"f": self.latent(p, self.data)}

    def model(self) -> "js.Model":
        import jaxstat as js

        def log_likelihood(p: Arrays, data: Arrays) -> jax.Array:
            return js.Poisson(jnp.exp(self.latent(p, data))).log_prob(data["k"]).sum()

        parameters = {
            "rho": js.Gamma(25, rate=4),
            "alpha": js.HalfNormal(2),
            "z": js.Normal(0, 1, size=11),
        }
        return js.Model(log_likelihood, parameters, self.data)

    def start(self) -> np.ndarray:
        return np.r_[np.log([6.0, 2.0]), np.zeros(11)]

    def constrain(self, x: jax.Array) -> Arrays:
        return {"rho": jnp.exp(x[0]), "alpha": jnp.exp(x[1]), "z": x[2:]}

    def log_density(self, x: jax.Array) -> jax.Array:
        p = self.constrain(x)
        prior = 25 * x[0] - 4 * p["rho"] + normal(p["alpha"], 0, 2) + x[1] + normal(p["z"])
        return prior + poisson_log(self.data["k"], self.latent(p, self.data))


class Mixture(Published):
    """Two ordered normal components on 1000 points; 5 parameters."""

    file = "low_dim_gauss_mix"

    @staticmethod
    def log_likelihood(p: Arrays, data: Arrays) -> jax.Array:
        first, second = jax.scipy.stats.norm.logpdf(
            data["y"], p["mu"][:, None], p["sigma"][:, None]
        )
        return jnp.logaddexp(jnp.log(p["theta"]) + first, jnp.log1p(-p["theta"]) + second).sum()

    def model(self) -> "js.Model":
        import jaxstat as js

        def ordered(p: Arrays) -> jax.Array:
            return jnp.where(p["mu"][0] < p["mu"][1], 0.0, -jnp.inf)

        parameters = {
            "mu": js.Normal(0, 2, size=2),
            "sigma": js.HalfNormal(2, size=2),
            "theta": js.Beta(5, 5),
        }
        return js.Model(self.log_likelihood, parameters, self.data, log_prior=ordered)

    def start(self) -> np.ndarray:
        return np.array([-1, np.log(2), 0, 0, 0])

    def constrain(self, x: jax.Array) -> Arrays:
        mu = jnp.stack([x[0], x[0] + jnp.exp(x[1])])
        return {"mu": mu, "sigma": jnp.exp(x[2:4]), "theta": jax.nn.sigmoid(x[4])}

    def log_density(self, x: jax.Array) -> jax.Array:
        p = self.constrain(x)
        prior = normal(p["mu"], 0, 2) + normal(p["sigma"], 0, 2) + 5 * sigmoid_jacobian(x[4])
        return prior + x[1:4].sum() + self.log_likelihood(p, self.data)
