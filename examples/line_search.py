"""A search for a spectral line of unknown energy: is the background right, and is the bump real?

Give a folder to save the figures in it.
"""

import sys
from pathlib import Path

import jax.numpy as jnp
import numpy as np

import jaxstat as js

RESOLUTION = 0.1  # The line's width, as a fraction of its energy.


def observe(p, data):
    line = jnp.exp(js.Normal(p["energy"], RESOLUTION * p["energy"]).log_prob(data["centre"]))
    continuum = (data["centre"] / 100) ** -p["index"]
    rate = p["signal"] * line + p["background"] * continuum
    return {"counts": js.Poisson(rate * data["width"])}


def main(folder=None):
    edges = np.geomspace(20, 500, 61)  # GeV
    data = {"centre": np.sqrt(edges[1:] * edges[:-1]), "width": np.diff(edges)}
    parameters = {
        "signal": js.Uniform(0, 500),  # photons in the line
        "energy": js.Uniform(30, 400),
        "background": js.Uniform(0, 100),  # photons per GeV, at 100 GeV
        "index": js.Measured(2.3, 0.1),  # known from another region of the sky
    }
    model = js.Model.from_distributions(observe, parameters, data | {"counts": np.zeros(60)})
    truth = {"signal": 55, "energy": 130, "background": 10, "index": 2.3}
    model = model.with_data({"counts": model.simulate(truth, 1, seed=1)["counts"][0]})

    # A test against everything has little power against one narrow line.
    goodness = js.goodness_of_fit(model.fix(signal=0, energy=130), seed=1)
    print(goodness, end="\n\n")

    search = js.search(model, "signal", over={"energy": None}, seed=1)
    print(search)
    print(f"Looking elsewhere costs a factor of {search.trials_factor:.0f} in p.")

    if folder:
        goodness.plot().figure.savefig(Path(folder) / "goodness.png")
        search.plot().figure.savefig(Path(folder) / "search.png")


if __name__ == "__main__":
    main(*sys.argv[1:])
