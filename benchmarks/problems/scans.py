"""Profiles, comparisons and corner plots, on the models of the batches and one more."""

from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.problems import batches
from benchmarks.problems.base import Arrays
from benchmarks.problems.bounds import BOUNDS


class Triplet(batches.Peak):
    """Three overlapping peaks on the background of `Peak`, in 120 bins; 12 parameters."""

    name = "triplet"
    truth: ClassVar = dict(
        zip(BOUNDS[name], (400, 3, 0.4, 250, 4.6, 0.5, 300, 7, 0.3, 900, 0.35, 60), strict=True)
    )

    @classmethod
    def read(cls) -> Arrays:
        data = {"x": (np.arange(120) + 0.5) / 12}
        rate = np.asarray(cls.rate(cls.truth, data))
        return data | {"counts": np.random.default_rng(11).poisson(rate).astype(float)}

    @staticmethod
    def rate(p: Arrays, data: Arrays) -> jax.Array:
        rate = p["background"] * jnp.exp(-p["slope"] * data["x"]) + p["floor"]
        for i in "123":
            z = (data["x"] - p["centre" + i]) / p["width" + i]
            rate += p["height" + i] * jnp.exp(-0.5 * z**2)
        return rate


class Scan:
    """Adds the parameters to scan, and grids that reach three errors from the best fit."""

    scanned: tuple[str, ...] = ()

    def answer(self: Any) -> dict[str, Any]:
        import jaxstat as js

        fit, size = js.fit(self.model()), 40 if len(self.scanned) == 2 else 100
        grids = {}
        for name in self.scanned or fit.names:
            ends = fit.values[name] + 3 * fit.errors[name] * np.array([-1, 1])
            grids[name] = np.linspace(*np.clip(ends, *BOUNDS[self.name][name]), size).tolist()
        own = {"model": self.name, "grids": grids, "vector": self.vector(self.data).tolist()}
        return batches.Toys.answer(self) | own | {"names": list(BOUNDS[self.name])}


class PeakProfile(Scan, batches.Peak):
    scanned = ("height",)


class CrabProfile(Scan, batches.Crab):
    scanned = ("alpha",)


class RingdownProfile(Scan, batches.Ringdown):
    scanned = ("damping",)


class TripletSurface(Scan, Triplet):
    scanned = ("height2", "width1")


class RingdownSurface(Scan, batches.Ringdown):
    scanned = ("frequency", "amplitude")


class PeakComparison(Scan, batches.Peak):
    pass


class RingdownComparison(Scan, batches.Ringdown):
    pass


class TripletCorner(Scan, Triplet):
    pass
