"""Likelihoods on boxes, with uniform priors and known evidences.

An answer is a dict of plain numbers, with ln Z under `logz`.
"""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.paths import data_file
from benchmarks.problems import crab
from benchmarks.problems.base import Arrays, normal
from benchmarks.problems.bounds import BOUNDS

if TYPE_CHECKING:
    import jaxstat as js

LOG_ROOT_TAU = np.log(2 * np.pi) / 2


class Evidence(ABC):
    """One likelihood: a `js.Model` for us, and a function on the unit cube for the peers."""

    bounds: ClassVar[dict[str, tuple[float, float]]]
    size = 0  # the elements of the parameter `x`, where there is one
    costly = False

    def __init__(self, data: Arrays) -> None:
        self.data = data
        self.shapes = {name: (self.size,) if name == "x" else () for name in self.bounds}
        counts = [np.prod(shape, dtype=int) for shape in self.shapes.values()]
        self.low, self.high = np.repeat(np.array([*self.bounds.values()], float), counts, axis=0).T
        self.dimension = self.low.size
        self.log_volume = float(np.log(self.high - self.low).sum())
        self._ends = np.cumsum(counts)[:-1]

    @classmethod
    def read(cls) -> Arrays:
        """Read or simulate the data."""
        return {}

    @abstractmethod
    def log_likelihood(self, p: Arrays, data: Arrays) -> jax.Array: ...

    def answer(self) -> dict[str, Any]:
        """Unless overridden, that of a normalised density that lies within the box."""
        return {"logz": -self.log_volume}

    def model(self) -> "js.Model":
        import jaxstat as js

        priors = {
            name: js.Uniform(*ends, size=self.shapes[name] or None)
            for name, ends in self.bounds.items()
        }
        return js.Model(self.log_likelihood, priors, self.data)

    def on_cube(self, u: jax.Array) -> jax.Array:
        """The log-likelihood at one point of the unit cube."""
        parts = jnp.split(self.low + (self.high - self.low) * u, self._ends)
        p = {name: x.reshape(self.shapes[name]) for name, x in zip(self.bounds, parts, strict=True)}
        return self.log_likelihood(p, self.data)


def _normal(x: Any, mean: Any, sd: Any) -> jax.Array:
    """Summed normal log-density, with its constant."""
    return normal(x, mean, sd) - jnp.size(x) * LOG_ROOT_TAU


def _whitener(rng: np.random.Generator, widths: np.ndarray) -> np.ndarray:
    """The matrix that whitens a normal with these widths along random axes."""
    return np.linalg.qr(rng.normal(size=(widths.size, widths.size)))[0] / widths[:, None]


def _log_sum(log_terms: Any) -> float:
    return float(np.logaddexp.reduce(np.ravel(log_terms)))


def _least_squares(design: np.ndarray, y: np.ndarray) -> tuple[float, float]:
    """The smallest sum of squares, and ln of the coefficients' volume for errors of 1."""
    squares = np.linalg.lstsq(design, y)[1][0]
    return squares, design.shape[1] * LOG_ROOT_TAU - np.linalg.slogdet(design.T @ design)[1] / 2


class EggBox(Evidence):
    """Eighteen peaks of one height, some cut by the box."""

    bounds: ClassVar = {"x": (0, 10 * np.pi)}
    size = 2

    def log_likelihood(self, p: Arrays, data: Arrays) -> jax.Array:
        return (2 + jnp.cos(p["x"] / 2).prod()) ** 5

    def answer(self) -> dict[str, Any]:
        return {"logz": 235.855940}


class Shells2(Evidence):
    """Two thin spherical shells."""

    bounds: ClassVar = {"x": (-6, 6)}
    size = 2

    def log_likelihood(self, p: Arrays, data: Arrays) -> jax.Array:
        x = p["x"]
        radii = (jnp.sqrt((x[0] - c) ** 2 + jnp.sum(x[1:] ** 2)) for c in (-3.5, 3.5))
        return jnp.logaddexp(*(_normal(radius, 2, 0.1) for radius in radii))

    def answer(self) -> dict[str, Any]:
        return {"logz": {2: -1.745642, 10: -14.590491, 30: -60.127767}[self.size]}


class Shells10(Shells2):
    size = 10


class Shells30(Shells2):
    size = 30


class LogGamma2(Evidence):
    """Four modes, with long tails on one side."""

    bounds: ClassVar = {"x": (0, 1)}
    size = 2

    def log_likelihood(self, p: Arrays, data: Arrays) -> jax.Array:
        def skewed(z: jax.Array) -> jax.Array:
            return jnp.sum(z - jnp.exp(z))

        left, right, half = 30 * p["x"] - 10, 30 * p["x"] - 20, self.size // 2 + 1
        first = jnp.logaddexp(skewed(left[0]), skewed(right[0]))
        second = jnp.logaddexp(_normal(left[1], 0, 1), _normal(right[1], 0, 1))
        rest = skewed(right[2:half]) + _normal(right[half:], 0, 1)
        return first + second + rest + self.size * np.log(30) - np.log(4)

    def answer(self) -> dict[str, Any]:
        return {"logz": -2.3e-5}


class LogGamma10(LogGamma2):
    size = 10


class LogGamma30(LogGamma2):
    size = 30


class Rosenbrock2(Evidence):
    """A narrow curved valley."""

    bounds: ClassVar = {"x": (-10, 10)}
    size = 2

    def log_likelihood(self, p: Arrays, data: Arrays) -> jax.Array:
        x = p["x"]
        return -2 * jnp.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)

    def answer(self) -> dict[str, Any]:
        return {"logz": {2: -7.842475, 10: -53.933944}[self.size]}


class Rosenbrock10(Rosenbrock2):
    size = 10


class SpikeAndSlab(Evidence):
    """A broad normal that hides a narrow one with a hundred times its mass."""

    bounds: ClassVar = {"x": (-0.5, 0.5)}
    size = 20

    def log_likelihood(self, p: Arrays, data: Arrays) -> jax.Array:
        return jnp.logaddexp(_normal(p["x"], 0, 0.1), np.log(100) + _normal(p["x"], 0.031, 0.01))

    def answer(self) -> dict[str, Any]:
        return {"logz": 4.615120}


class Correlated10(Evidence):
    """A normal with widths from 0.05 to 1 along random axes."""

    bounds: ClassVar = {"x": (-10, 10)}
    size = 10

    @classmethod
    def read(cls) -> Arrays:
        whitener = _whitener(np.random.default_rng(cls.size), np.geomspace(0.05, 1, cls.size))
        return {"whitener": whitener, "log_det": np.linalg.slogdet(whitener)[1]}

    def log_likelihood(self, p: Arrays, data: Arrays) -> jax.Array:
        return _normal(data["whitener"] @ p["x"], 0, 1) + data["log_det"]


class Correlated30(Correlated10):
    size = 30


class Correlated100(Correlated10):
    size = 100


class Crab(Evidence):
    """The log-parabola of `examples/crab.py` on the H.E.S.S. runs, with ln L = −W / 2."""

    bounds: ClassVar = BOUNDS["crab_joint"]

    @classmethod
    def read(cls) -> Arrays:
        data = crab.Hess.read()
        counts = np.concatenate([data["n_on"], data["n_off"]])
        return data | {"saturated": np.sum(counts * np.log(np.maximum(counts, 1)) - counts)}

    def log_likelihood(self, p: Arrays, data: Arrays) -> jax.Array:
        return crab.log_likelihood([p[name] for name in crab.NAMES], data) - data["saturated"]

    def answer(self) -> dict[str, Any]:
        # Over six standard deviations each way, in steps of about the narrowest conditional width.
        axes, steps = np.linspace([2.6e-11, 1.0, -0.45], [6.6e-11, 3.6, 1.0], 48, retstep=True)
        grid = np.stack(np.meshgrid(*axes.T), axis=-1).reshape(-1, 3)
        log_l = jax.lax.map(lambda v: crab.log_likelihood(v, self.data), grid, batch_size=48)
        constant = np.log(steps).sum() - self.data["saturated"] - self.log_volume
        return {"logz": float(_log_sum(log_l) + constant)}


class FermiLine(Evidence):
    """A line of unknown energy on a power law, in 2787 photons from the Galactic centre.

    The answer also has the line energy's marginal `density` and `cdf` on the grid `e_line`.
    """

    bounds: ClassVar = {
        "ns": (0, 200),
        "nb": (2000, 3500),
        "gamma": (1.5, 3.5),
        "e_line": (30, 300),
    }
    window = (20.0, 500.0)

    @classmethod
    def read(cls) -> Arrays:
        energy = np.loadtxt(data_file("fermi_gc_energies.csv"), skiprows=1)
        return {"energy": energy, "log_energy": np.log(energy)}

    def intensity(self, p: Arrays, data: Arrays) -> jax.Array:
        (low, high), centre, power = self.window, p["e_line"], 1 - p["gamma"]
        width = 0.1 * centre
        inside = jnp.diff(jax.scipy.special.ndtr((jnp.array(self.window) - centre) / width))[0]
        height = p["ns"] / (np.sqrt(2 * np.pi) * width * inside)
        level = p["nb"] * power / (high**power - low**power)
        line = jnp.exp(-0.5 * ((data["energy"] - centre) / width) ** 2)
        return height * line + level * jnp.exp(-p["gamma"] * data["log_energy"])

    def log_likelihood(self, p: Arrays, data: Arrays) -> jax.Array:
        return jnp.log(self.intensity(p, data)).sum() - p["ns"] - p["nb"]

    def answer(self) -> dict[str, Any]:
        from scipy.integrate import cumulative_simpson
        from scipy.special import gammaln, roots_sh_legendre

        # In terms of ns + nb and the line's share of it, the first integral is a gamma function.
        count = self.data["energy"].size
        shares, weights = np.array(roots_sh_legendre(24)) * self.bounds["ns"][1] / count
        gammas, step = np.linspace(2.18, 2.6, 13, retstep=True)
        energies = np.geomspace(*self.bounds["e_line"], 161)

        def at(energy: jax.Array) -> jax.Array:
            share = shares[:, None, None]
            p = {"ns": share, "nb": 1 - share, "gamma": gammas[:, None], "e_line": energy}
            log_l = jnp.log(self.intensity(p, self.data)).sum(axis=-1)
            return jax.nn.logsumexp(log_l, b=step * weights[:, None])

        log_marginal = np.asarray(jax.lax.map(at, energies))
        density = np.exp(log_marginal - log_marginal.max())
        mass = cumulative_simpson(density, x=energies, initial=0)
        logz = np.log(mass[-1]) + log_marginal.max() + gammaln(count + 2) - self.log_volume
        return {
            "logz": float(logz),
            "e_line": energies.tolist(),
            "density": (density / mass[-1]).tolist(),
            "cdf": (mass / mass[-1]).tolist(),
        }


class Costly(Evidence):
    """A mixin that makes a likelihood cost about 1 ms on one core, and leaves its value alone."""

    costly = True

    def log_likelihood(self, p: Arrays, data: Arrays) -> jax.Array:
        # Sines around a whole circle sum to zero, which a compiler cannot know.
        angles = np.linspace(0, 2 * np.pi, 256, endpoint=False)
        log_l = super().log_likelihood(p, data)

        def turn(total: jax.Array, shift: jax.Array) -> tuple[jax.Array, None]:
            return total + jnp.sin(angles + shift + jnp.tanh(log_l)), None

        total, _ = jax.lax.scan(jax.checkpoint(turn), 0 * angles, np.linspace(0, 1, 850))
        return log_l + total.mean()


class CostlyCrab(Costly, Crab):
    pass


class CostlyCorrelated10(Costly, Correlated10):
    pass


class Sinusoid(Evidence):
    """A weak tone of unknown frequency on a trend, seen about once a day, so with aliases."""

    bounds: ClassVar = {"frequency": (0.1, 2.4), "x": (-6, 6)}
    size = 4

    @classmethod
    def read(cls) -> Arrays:
        rng = np.random.default_rng(21)
        time = np.repeat(np.arange(-10.0, 10), 4) + rng.normal(0, 0.08, 80)
        signal = 1.1 * np.sin(2 * np.pi * 1.27 * time + 0.6) + 0.5 + 0.04 * time
        return {"time": time, "y": rng.normal(signal)}

    @staticmethod
    def columns(frequency: Any, time: Any, xp: Any) -> list[Any]:
        phase = 2 * np.pi * frequency * time
        return [xp.cos(phase), xp.sin(phase), xp.ones_like(time), time / 10]

    def log_likelihood(self, p: Arrays, data: Arrays) -> jax.Array:
        columns = self.columns(p["frequency"], data["time"], jnp)
        return _normal(data["y"], sum(x * c for x, c in zip(p["x"], columns, strict=True)), 1)

    def answer(self) -> dict[str, Any]:
        time, y = self.data["time"], self.data["y"]
        frequencies, step = np.linspace(*self.bounds["frequency"], 4000, retstep=True)
        designs = (np.column_stack(self.columns(f, time, np)) for f in frequencies)
        squares, volume = np.transpose([_least_squares(design, y) for design in designs])
        constant = np.log(step) - y.size * LOG_ROOT_TAU - self.log_volume
        return {"logz": float(_log_sum(volume - squares / 2) + constant)}


class Clusters(Evidence):
    """Three correlated normals of unequal mass, size and direction."""

    bounds: ClassVar = {"x": (-10, 10)}
    size = 6

    @classmethod
    def read(cls) -> Arrays:
        rng = np.random.default_rng(22)
        widths = np.outer([0.9, 0.5, 0.7], np.geomspace(0.2, 1, cls.size))
        return {
            "centre": rng.uniform(-5, 5, widths.shape),
            "whitener": np.array([_whitener(rng, each) for each in widths]),
            "log_height": np.log([0.6, 0.3, 0.1]) - np.sum(np.log(widths) + LOG_ROOT_TAU, axis=1),
        }

    def log_likelihood(self, p: Arrays, data: Arrays) -> jax.Array:
        z = jnp.einsum("kij,kj->ki", data["whitener"], p["x"] - data["centre"])
        return jax.nn.logsumexp(data["log_height"] - jnp.sum(z**2, axis=1) / 2)


class Regression(Evidence):
    """A linear regression on 500 rows of eleven correlated columns, with unknown noise."""

    bounds: ClassVar = {"x": (-5, 5), "noise": (0.1, 5)}
    size = 11

    @classmethod
    def read(cls) -> Arrays:
        rng = np.random.default_rng(23)
        columns = rng.normal(size=(500, cls.size)) + rng.normal(size=(500, 1))
        return {"X": columns, "y": rng.normal(columns @ rng.uniform(-2, 2, cls.size), 1.5)}

    def log_likelihood(self, p: Arrays, data: Arrays) -> jax.Array:
        residual = data["y"] - data["X"] @ p["x"]
        return _normal(residual / p["noise"], 0, 1) - residual.size * jnp.log(p["noise"])

    def answer(self) -> dict[str, Any]:
        squares, volume = _least_squares(self.data["X"], self.data["y"])
        noise, step = np.linspace(*self.bounds["noise"], 2000, retstep=True)
        rows = self.data["y"].size
        log_l = (self.size - rows) * np.log(noise) - squares / (2 * noise**2)
        constant = np.log(step) + volume - rows * LOG_ROOT_TAU - self.log_volume
        return {"logz": float(_log_sum(log_l) + constant)}


class BentStudent(Evidence):
    """Student's t with six degrees of freedom, bent in two planes; 1e-4 of it is cut off."""

    bounds: ClassVar = {"x": (-10, 10)}
    size = 8

    def log_likelihood(self, p: Arrays, data: Arrays) -> jax.Array:
        x, df, scale = p["x"], 6, np.geomspace(0.3, 0.06, self.size)
        straight = jnp.concatenate([x[:-2], x[-2:] - x[:2] ** 2])
        power, gammaln = (df + self.size) / 2, jax.scipy.special.gammaln
        constant = gammaln(power) - gammaln(df / 2) - np.log(np.sqrt(df * np.pi) * scale).sum()
        return constant - power * jnp.log1p(jnp.sum((straight / scale) ** 2) / df)
