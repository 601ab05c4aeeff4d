"""Models whose toys are fitted in batches, and one fit to a million events."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.problems import crab
from benchmarks.problems.base import Arrays
from benchmarks.problems.bounds import BOUNDS, LINE, WINDOW
from benchmarks.problems.fits import Mode

if TYPE_CHECKING:
    import jaxstat as js


def uniform(problem: str) -> Arrays:
    import jaxstat as js

    return {name: js.Uniform(*bounds) for name, bounds in BOUNDS[problem].items()}


class Toys(ABC):
    """A model, the values at which its toys are drawn, and how many make a batch."""

    name: str
    size: int
    truth: ClassVar[Arrays]

    def __init__(self, data: Arrays) -> None:
        self.data = data

    @classmethod
    @abstractmethod
    def read(cls) -> Arrays:
        """Read or simulate the model's own data."""

    def observe(self, p: Arrays, data: Arrays) -> Arrays:
        """The distribution of each observed entry."""
        raise NotImplementedError

    @abstractmethod
    def vector(self, toy: Arrays) -> np.ndarray:
        """One toy, as the peer's likelihood takes it."""

    def parameters(self) -> Arrays:
        return uniform(self.name)

    def model(self) -> "js.Model":
        import jaxstat as js

        return js.Model.from_distributions(self.observe, self.parameters(), self.data)

    def answer(self) -> dict[str, Any]:
        """The peer's start and bounds in flat order. Its minima are the answers."""
        pairs = [
            (x, ends) for n, ends in BOUNDS[self.name].items() for x in np.ravel(self.truth[n])
        ]
        return {"truth": [float(x) for x, _ in pairs], "bounds": [ends for _, ends in pairs]}


class Peak(Toys):
    """A normal peak on an exponential and a constant, in 60 Poisson bins; 6 parameters."""

    name, size = "peak", 100_000
    truth: ClassVar = dict(zip(BOUNDS[name], (50.0, 5.0, 0.4, 170.0, 0.35, 10.0), strict=True))

    @classmethod
    def read(cls) -> Arrays:
        data = {"x": (np.arange(60) + 0.5) / 6}
        rate = np.asarray(cls.rate(cls.truth, data))
        return data | {"counts": np.random.default_rng(7).poisson(rate).astype(float)}

    @staticmethod
    def rate(p: Arrays, data: Arrays) -> jax.Array:
        peak = p["height"] * jnp.exp(-0.5 * ((data["x"] - p["centre"]) / p["width"]) ** 2)
        return peak + p["background"] * jnp.exp(-p["slope"] * data["x"]) + p["floor"]

    def observe(self, p: Arrays, data: Arrays) -> Arrays:
        import jaxstat as js

        return {"counts": js.Poisson(self.rate(p, data))}

    def vector(self, toy: Arrays) -> np.ndarray:
        return toy["counts"]


class Crab(Toys):
    """The H.E.S.S. fit of `examples/crab.py`. The observed OFF counts are the toys' background."""

    name, size = "crab_toys", 10_000
    truth: ClassVar = {"amplitude": 4.5e-11, "alpha": 2.4, "beta": 0.16}

    @classmethod
    def read(cls) -> Arrays:
        data = crab.Hess.read()
        return data | {"background": data["n_off"].astype(float)}

    def model(self) -> "js.Model":
        import jaxstat as js
        from examples.crab import log_likelihood

        def simulate(key: jax.Array, p: Arrays, data: Arrays) -> Arrays:
            on, off = jax.random.split(key)
            signal, background = crab.signal([p[n] for n in crab.NAMES], data), data["background"]
            return {
                "n_on": js.Poisson(signal + data["alpha"] * background).sample(on),
                "n_off": js.Poisson(background).sample(off),
            }

        return js.Model(log_likelihood, self.parameters(), self.data, simulate=simulate)

    def vector(self, toy: Arrays) -> np.ndarray:
        return np.concatenate([toy["n_on"], toy["n_off"]])


class Counting(Toys):
    """A signal strength, and a background factor with a Poisson measurement in each of 20 bins."""

    name, size = "counting", 10_000
    truth: ClassVar = {"mu": 1.0, "gamma": np.ones(20)}

    @classmethod
    def read(cls) -> Arrays:
        bins = np.arange(20)
        signal, background = 5 * np.exp(-0.5 * ((bins - 11) / 2.5) ** 2), 70 * np.exp(-bins / 5.5)
        counts = np.random.default_rng(8).poisson(signal + background).astype(float)
        tau = np.round(np.linspace(0.1, 0.2, 20) ** -2)  # uncertainties of 10% to 20%
        return {"signal": signal, "background": background, "tau": tau, "counts": counts}

    def parameters(self) -> Arrays:
        import jaxstat as js

        tau = self.data["tau"]
        prior = js.Uniform(*BOUNDS[self.name]["gamma"], size=len(tau))
        gamma = js.Measured(tau, lambda g: js.Poisson(g * tau), prior=prior)
        return super().parameters() | {"gamma": gamma}

    def observe(self, p: Arrays, data: Arrays) -> Arrays:
        import jaxstat as js

        return {"counts": js.Poisson(p["mu"] * data["signal"] + p["gamma"] * data["background"])}

    def vector(self, toy: Arrays) -> np.ndarray:
        return np.concatenate([toy["counts"], toy["Measured"]["gamma"]])


class Ringdown(Toys):
    """Least squares for a damped oscillation at 80 times; 5 parameters."""

    name, size = "ringdown", 20_000
    truth: ClassVar = dict(zip(BOUNDS[name], (2.0, 0.25, 3.0, 0.6, 0.3), strict=True))

    @classmethod
    def read(cls) -> Arrays:
        data = {"time": np.linspace(0, 8, 80), "sd": np.linspace(0.15, 0.3, 80)}
        mean = np.asarray(cls.curve(cls.truth, data))
        return data | {"y": np.random.default_rng(9).normal(mean, data["sd"])}

    @staticmethod
    def curve(p: Arrays, data: Arrays) -> jax.Array:
        envelope = p["amplitude"] * jnp.exp(-p["damping"] * data["time"])
        return envelope * jnp.cos(p["frequency"] * data["time"] + p["phase"]) + p["offset"]

    def observe(self, p: Arrays, data: Arrays) -> Arrays:
        import jaxstat as js

        return {"y": js.Normal(self.curve(p, data), data["sd"])}

    def vector(self, toy: Arrays) -> np.ndarray:
        return toy["y"]


class Unbinned(Toys):
    """Events from 0 to `WINDOW`, of which `signal` and `background` are the expected numbers."""

    @classmethod
    def read(cls) -> Arrays:
        rng, grid = np.random.default_rng(10), np.linspace(0, WINDOW, 100_001)
        cumulative = np.cumsum(np.asarray(cls.intensity(cls.truth, grid)))
        quantiles = rng.uniform(cumulative[0], cumulative[-1], round(cls.total(cls.truth)))
        return {"events": np.interp(quantiles, cumulative, grid)}

    @staticmethod
    @abstractmethod
    def intensity(p: Arrays, x: Any) -> jax.Array:
        """Expected events per unit of `x`."""

    @staticmethod
    def total(p: Arrays) -> Any:
        return p["signal"] + p["background"]

    def observe(self, p: Arrays, data: Arrays) -> Arrays:
        import jaxstat as js

        total = self.total(p)
        return {"events": js.PoissonProcess(lambda x: self.intensity(p, x), 0, WINDOW, total=total)}

    def vector(self, toy: Arrays) -> np.ndarray:
        return toy["events"].values[toy["events"].weights > 0]


class Line(Unbinned):
    """A normal line of known shape on an exponential, with 1000 events; 3 parameters."""

    name, size = "line", 5000
    truth: ClassVar = {"signal": 100.0, "background": 900.0, "slope": 0.3}

    @staticmethod
    def intensity(p: Arrays, x: Any) -> jax.Array:
        centre, width = (p.get(name, known) for name, known in LINE.items())
        line = p["signal"] / (width * np.sqrt(2 * np.pi))
        continuum = p["background"] * p["slope"] / -jnp.expm1(-p["slope"] * WINDOW)
        z = (x - centre) / width
        return line * jnp.exp(-0.5 * z**2) + continuum * jnp.exp(-p["slope"] * x)


class Resonance(Unbinned):
    """A Breit-Wigner resonance on a flat background, with 400 events; 4 parameters."""

    name, size = "resonance", 10_000
    truth: ClassVar = {"signal": 150.0, "background": 250.0, "mass": 4.0, "width": 0.3}

    @staticmethod
    def intensity(p: Arrays, x: Any) -> jax.Array:
        mass, width = p["mass"], p["width"]
        area = jnp.arctan((WINDOW - mass) / width) + jnp.arctan(mass / width)
        return p["signal"] * width / area / ((x - mass) ** 2 + width**2) + p["background"] / WINDOW


class MillionEvents(Line):
    """One fit of the line, with its centre and width free, to 1e6 events; 5 parameters."""

    name = "million_events"
    truth: ClassVar = {"signal": 1e5, "background": 9e5, "slope": 0.3, **LINE}

    def start(self) -> np.ndarray:
        return np.zeros(len(self.truth))

    def log_density(self, x: jax.Array) -> jax.Array:
        """ln L at offsets from the truth, in units that are about one standard error."""
        p = {name: value * (1 + 1e-3 * x[i]) for i, (name, value) in enumerate(self.truth.items())}
        return jnp.log(self.intensity(p, self.data["events"])).sum() - self.total(p)

    def answer(self) -> dict[str, Any]:
        start = {"signal": 8e4, "background": 1e6, "slope": 0.25, "centre": 4.9, "width": 0.35}
        return Mode.answer(self) | {"start": start, "intervals": {}}
