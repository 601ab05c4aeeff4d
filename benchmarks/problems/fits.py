"""Fits with known minima: two small ones with profile intervals, and two of 10,000 parameters.

An answer is a dict of plain numbers. `minimum` is that of −ln L, or of minus the log posterior.
"""

import json
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.paths import data_file
from benchmarks.problems import crab, synthetic
from benchmarks.problems.base import Arrays, Problem, bernoulli_logit, normal
from benchmarks.problems.bounds import BOUNDS

if TYPE_CHECKING:
    import jaxstat as js


class JointCrab:
    """The ten Crab datasets of `examples/crab.py`. The answer is gammapy's."""

    def __init__(self, data: Arrays) -> None:
        self.data = data

    @classmethod
    def read(cls) -> Arrays:
        from examples import crab as example

        return example.load(data_file(crab.FILE), example.JOINT)

    def model(self) -> "js.Model":
        from examples import crab as example

        return example.build_model(data_file(crab.FILE), joint=True)

    def answer(self) -> dict[str, Any]:
        joint = json.loads(data_file("references.json").read_text())["crab"]["joint"]
        offsets = joint["minos_68_offsets"]
        return {
            "start": dict(zip(crab.NAMES, crab.GUESS, strict=True)),
            "minimum": joint["stat"] / 2,
            "intervals": {n: [joint["best_fit"][n] + x for x in offsets[n]] for n in crab.NAMES},
        }


class Decay:
    """Two exponential decays over a flat background, in 100 bins; 5 parameters."""

    def __init__(self, data: Arrays) -> None:
        self.data = data

    @classmethod
    def read(cls) -> Arrays:
        data = {"time": np.linspace(0.1, 20, 100)}
        truth = {"fast": 3000, "fast_life": 0.7, "slow": 600, "slow_life": 4, "background": 15}
        rate = np.asarray(cls.rate(truth, data))
        return data | {"counts": np.random.default_rng(5).poisson(rate).astype(float)}

    @staticmethod
    def rate(p: Arrays, data: Arrays) -> jax.Array:
        decays = (p[name] * jnp.exp(-data["time"] / p[f"{name}_life"]) for name in ("fast", "slow"))
        return sum(decays, p["background"])

    def model(self) -> "js.Model":
        import jaxstat as js

        def log_likelihood(p: Arrays, data: Arrays) -> jax.Array:
            return js.Poisson(self.rate(p, data)).log_prob(data["counts"]).sum()

        parameters = {name: js.Uniform(*bounds) for name, bounds in BOUNDS["decay"].items()}
        return js.Model(log_likelihood, parameters, self.data)

    def answer(self) -> dict[str, Any]:
        """From Minuit at its most careful."""
        from benchmarks.peers.iminuit_fit import fitter

        start = {"fast": 2000, "fast_life": 1, "slow": 400, "slow_life": 5, "background": 10}
        found = fitter("decay", self.data, start, strategy=2, tolerance=1e-5)()
        return {"start": start, "minimum": found.minimum, "intervals": found.intervals}


class Mode:
    """Turns a sampling problem into a search for its mode."""

    def answer(self: Any) -> dict[str, Any]:
        """From L-BFGS-B, run until it can do no better."""
        from scipy.optimize import minimize

        objective = jax.jit(jax.value_and_grad(lambda x: -self.log_density(x)))
        options = {"ftol": 0, "gtol": 1e-7}
        found = minimize(objective, self.start(), jac=True, method="L-BFGS-B", options=options)
        return {"minimum": float(found.fun)}


class FieldMap(Mode, synthetic.Field):
    """Counts on a 100 × 100 log-normal field."""

    side = 100
    log_mean = 2.0


class RatingsMap(Mode, Problem):
    """Bradley-Terry ratings of 10,000 players, some far busier than others, from 100,000 games."""

    players = 10_000

    @classmethod
    def read(cls) -> Arrays:
        rng = np.random.default_rng(6)
        activity = rng.lognormal(0, 1.2, cls.players)
        home, away = rng.choice(cls.players, (2, 100_000), p=activity / activity.sum())
        rating = rng.normal(size=cls.players)
        won = synthetic.coin_flips(rng, rating[home] - rating[away])
        return {"home": home, "away": away, "won": won}

    @staticmethod
    def log_likelihood(p: Arrays, data: Arrays) -> jax.Array:
        return bernoulli_logit(data["won"], p["rating"][data["home"]] - p["rating"][data["away"]])

    def model(self) -> "js.Model":
        import jaxstat as js

        parameters = {"rating": js.Normal(0, 1, size=self.players)}
        return js.Model(self.log_likelihood, parameters, self.data)

    def start(self) -> np.ndarray:
        return np.zeros(self.players)

    def constrain(self, x: jax.Array) -> Arrays:
        return {"rating": x}

    def log_density(self, x: jax.Array) -> jax.Array:
        return normal(x) + self.log_likelihood({"rating": x}, self.data)
