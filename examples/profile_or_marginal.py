"""When the profile likelihood and the marginal posterior agree, and why they sometimes do not.

python examples/profile_or_marginal.py [folder for the figures]
"""

import sys
from pathlib import Path

import jax.numpy as jnp
import numpy as np

import jaxstat as js

LINE = {"x": [1, 2, 3, 4, 5, 6], "y": [2.9, 5.2, 6.8, 9.3, 10.9, 13.2], "sd": 0.3}


def straight_line() -> js.Model:
    """Linear and normal, with flat priors: profile, marginal and propagated errors agree."""

    def observe(p, data):
        return {"y": js.Normal(p["intercept"] + p["slope"] * data["x"], data["sd"])}

    return js.Model.from_distributions(
        observe, {"intercept": js.Free(0), "slope": js.Free(1)}, LINE
    )


def at_ten(p):
    """The line, extrapolated."""
    return p["intercept"] + 10 * p["slope"]


def widening_valley() -> js.Model:
    """The best fit is at x = 0, but four nuisances have ever more room as x grows."""

    def log_likelihood(p, data):
        return -0.5 * p["x"] ** 2 - 0.5 * jnp.sum(p["nuisance"] ** 2) * jnp.exp(-0.6 * p["x"])

    return js.Model(log_likelihood, {"x": js.Uniform(-5, 5), "nuisance": js.Free(np.zeros(4))})


def weak_decay() -> js.Model:
    """A fast decay that the data hardly need, on a slow one: its priors matter."""

    def observe(p, data):
        fast, slow = (p[n] * jnp.exp(-data["time"] / p[f"{n} life"]) for n in ("fast", "slow"))
        return {"counts": js.Poisson(fast + slow)}

    data = {"time": np.arange(0.25, 8, 0.5)}
    data["counts"] = [52, 40, 29, 27, 22, 23, 16, 17, 12, 14, 9, 11, 6, 8, 5, 6]
    parameters = {name: js.Uniform(*ends) for name, ends in DECAY_RANGES.items()}
    return js.Model.from_distributions(observe, parameters, data)


DECAY_RANGES = {"fast": (0.5, 100), "fast life": (0.1, 1.5), "slow": (5, 100), "slow life": (2, 12)}
DECAY_PRIORS = {
    "flat priors": {},
    "log priors": {name: js.LogUniform(*ends) for name, ends in DECAY_RANGES.items()},
}


def measured_g(prior: js.Distribution) -> js.Model:
    """g, measured as 12 ± 2. The MAP is a fit with the prior as a penalty."""
    return js.Model(lambda p, _: js.Normal(p["g"], 2).log_prob(12), {"g": prior})


def main() -> None:
    line = straight_line()
    fit = js.fit(line)
    linear = js.compare(line, ["slope", at_ten], seed=1)
    gradient = np.array([1, 10])
    print(linear, end="\n\n")
    print(f"at_ten, by the linear formula: ± {np.sqrt(gradient @ fit.covariance @ gradient):.2f}\n")

    volume = js.compare(widening_valley(), "x", seed=1)
    print(volume, end="\n\n")

    priors = js.compare(weak_decay(), "fast", priors=DECAY_PRIORS, seed=1)
    print(priors, end="\n\n")

    for prior in (js.Uniform(0, 30), js.Uniform(0, 11), js.Normal(9.8, 0.1)):
        print(f"MAP under {prior}: g = {js.fit_map(measured_g(prior)).values['g']:.5f}")

    if len(sys.argv) > 1:
        figures = {
            "line": fit.plot(x="x"),
            "linear": linear.plot(),
            "volume": volume.plot(),
            "priors": priors.plot(),
            "panels": three_panels(priors),
        }
        Path(sys.argv[1]).mkdir(parents=True, exist_ok=True)
        for name, axes in figures.items():
            np.ravel(axes)[0].figure.savefig(Path(sys.argv[1], f"{name}.png"))


def three_panels(priors: js.Results) -> np.ndarray:
    """One pair of parameters under flat priors, under log priors, and profiled."""
    import matplotlib.pyplot as plt

    results = {label: each.posterior for label, each in priors.items()}
    results["profile"] = js.fit(weak_decay())
    _, axes = plt.subplots(1, 3, figsize=(15, 5))
    for ax, (label, result) in zip(axes, results.items(), strict=True):
        js.corner({label: result}, ["fast", "fast life"], ax=ax)
    return axes


if __name__ == "__main__":
    main()
