"""Counting experiments, a line search and a table of intervals, with their published answers."""

import json
from typing import TYPE_CHECKING, Any

import numpy as np

from benchmarks.paths import data_file

if TYPE_CHECKING:
    import jaxstat as js

Arrays = dict[str, Any]

WINDOW, RESOLUTION = (20, 500), 0.1  # of the photons, in GeV; a line's width over its energy
MU_BOUNDS, GAMMA_BOUNDS = (0, 10), (1e-10, 10)


def _references() -> Arrays:
    return json.loads(data_file("references.json").read_text())


class TwoBin:
    """A signal strength, and a background factor with a Poisson measurement in each bin."""

    name, tested = "two_bin", 1.0

    def __init__(self, data: Arrays) -> None:
        self.data = data

    @classmethod
    def read(cls) -> Arrays:
        model = _references()["counting"][cls.name]["model"]
        return {key: np.array(values, float) for key, values in model.items()}

    def answer(self) -> Arrays:
        known = _references()["counting"][self.name]
        (point,) = (p for p in known["toys_precise"]["points"] if p["mu"] == self.tested)
        return {"point": point, "toys": known["toys_precise"], "exact": known["asymptotic_precise"]}

    def model(self) -> "js.Model":
        import jaxstat as js

        data = self.data
        tau = (data["background"] / data["background_uncertainty"]) ** 2
        prior = js.Uniform(*GAMMA_BOUNDS, size=len(tau))
        gamma = js.Measured(tau, lambda g: js.Poisson(g * tau), prior=prior)

        def observe(p: Arrays, data: Arrays) -> Arrays:
            rate = p["mu"] * data["signal"] + p["gamma"] * data["background"]
            return {"observed": js.Poisson(rate)}

        parameters = {"mu": js.Uniform(*MU_BOUNDS), "gamma": gamma}
        return js.Model.from_distributions(observe, parameters, data)


class TwentyBin(TwoBin):
    name, tested = "twenty_bin", 0.62


class FermiSearch:
    """A line at 47 energies over a power law, in 2787 photons from the Galactic centre."""

    def __init__(self, data: Arrays) -> None:
        self.data = data

    @classmethod
    def read(cls) -> Arrays:
        energy = np.loadtxt(data_file("fermi_gc_energies.csv"), skiprows=1)
        return {"energy": energy, "grid": np.geomspace(30, 300, 47)}

    def answer(self) -> Arrays:
        return _references()["fermi_line"]["look_elsewhere"]

    def model(self) -> "js.Model":
        import jax.numpy as jnp

        import jaxstat as js

        def observe(p: Arrays, data: Arrays) -> Arrays:
            line = js.TruncatedNormal(p["e_line"], RESOLUTION * p["e_line"], *WINDOW)
            power = 1 - p["gamma"]
            height = p["nb"] * power / (WINDOW[1] ** power - WINDOW[0] ** power)

            def intensity(energy: Any) -> Any:
                continuum = height * jnp.exp(-p["gamma"] * jnp.log(energy))
                return p["ns"] * jnp.exp(line.log_prob(energy)) + continuum

            return {"energy": js.PoissonProcess(intensity, *WINDOW, total=p["ns"] + p["nb"])}

        parameters = {
            "ns": js.Free(10, low=0),
            "nb": js.Free(2000),
            "gamma": js.Free(2),
            "e_line": js.Uniform(30, 300),
        }
        return js.Model.from_distributions(observe, parameters, {"energy": self.data["energy"]})


class UnifiedTable:
    """Feldman and Cousins' 90% intervals for 0 to 20 counts and their 20 backgrounds."""

    def __init__(self, data: Arrays) -> None:
        self.data = data

    @classmethod
    def read(cls) -> Arrays:
        return {"n": np.arange(21), "b": np.r_[np.arange(0, 4, 0.5), np.arange(4, 16)]}

    def answer(self) -> Arrays:
        rows = json.loads(data_file("published_tables.json").read_text())["feldman_cousins_poisson"]
        known = [r for r in rows if r["level"] == 0.9 and r["n"] <= 20 and r["b"] in self.data["b"]]
        return {"rows": known}
