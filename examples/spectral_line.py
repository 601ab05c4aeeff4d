"""A spectral line over a falling background: the best fit, its intervals and the posterior."""

import jax.numpy as jnp
import numpy as np

import jaxstat as js

RESOLUTION = 0.1  # The line's width, as a fraction of its energy.


def expected_counts(p, data):
    energy, width = data["energy"], data["width"]
    line = jnp.exp(js.Normal(p["energy"], RESOLUTION * p["energy"]).log_prob(energy))
    continuum = (energy / 100) ** -p["index"]
    return (p["signal"] * line + p["background"] * continuum) * width


def log_likelihood(p, data):
    return js.Poisson(expected_counts(p, data)).log_prob(data["counts"]).sum()


def main():
    edges = np.geomspace(20, 500, 61)  # GeV
    data = {"energy": np.sqrt(edges[1:] * edges[:-1]), "width": np.diff(edges)}
    truth = {"signal": 150, "energy": 130, "background": 10, "index": 2.3}
    data["counts"] = np.random.default_rng(1).poisson(expected_counts(truth, data))

    parameters = {
        "signal": js.Uniform(0, 500),  # photons in the line
        "energy": js.Uniform(50, 300),
        "background": js.LogUniform(0.1, 1000),  # photons per GeV, at 100 GeV
        "index": js.Measured(2.3, 0.1),  # known from another region of the sky
    }
    model = js.Model(log_likelihood, parameters, data)

    fit = js.fit(model)
    print(fit)
    print("signal, by profiling:", fit.interval("signal"), end="\n\n")

    posterior = js.hmc(model, seed=1)
    print(posterior)
    print("signal, marginalised:", posterior.interval("signal", kind="hpd"))
    print(f"P(energy > 130 GeV) = {posterior.probability(lambda p: p['energy'] > 130):.2f}")


if __name__ == "__main__":
    main()
