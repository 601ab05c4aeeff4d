"""The samplers side by side, a trapped chain, diagnostics, and how to report a posterior.

Run it as `python examples/sampling_methods.py [FOLDER]`; figures go to the folder, if one is given.
"""

import sys
import warnings
from pathlib import Path

import jax.numpy as jnp
import numpy as np

import jaxstat as js

counts = np.array([4, 7, 5, 9])


def log_likelihood(p, counts):
    """A rate that is counted, and a flux that is measured against it."""
    counted = js.Poisson(p["rate"]).log_prob(counts).sum()
    return counted + js.Normal(p["flux"] - p["rate"], 1).log_prob(2.0)


def compare_samplers(model):
    """All must find the rate's exact posterior, Gamma(27, rate 5), whose mean is 5.4."""
    moves = js.moves
    choices = {
        "default": None,
        "random walk": moves.RandomWalk(),
        "Metropolis-Hastings": moves.Hastings(
            {"rate": lambda p: js.Gamma(30, scale=p["rate"] / 30)}
        ),
        "adaptive": moves.Adaptive(),
        "Hamiltonian": moves.Hamiltonian(),
        "Gibbs for the flux": moves.Gibbs({"flux": lambda p: js.Normal(p["rate"] + 2, 1)}),
        "slice": moves.Slice(),
        "affine-invariant": moves.Stretch(),
        "a mixture": [moves.DifferentialEvolution(weight=4), moves.Slice()],
    }
    posteriors = {name: js.metropolis(model, moves=m, seed=0) for name, m in choices.items()}
    posteriors["rejection"] = js.rejection(model, seed=0)
    print(f"{'sampler':20} {'rate':>13} {'evaluations / ESS':>18}")
    for name, posterior in posteriors.items():
        ess = posterior.ess["rate"]
        mean = f"{posterior.mean('rate'):.3f} ± {posterior.sd('rate') / ess**0.5:.3f}"
        print(f"{name:20} {mean:>13} {posterior.num_evaluations / ess:18.0f}")
    return posteriors


def trap_a_chain():
    """A fifth of the mass is in a narrow mode, which short steps neither reach nor leave."""

    def two_modes(p, _):
        broad, narrow = js.Normal(-4, 0.5).log_prob(p["x"]), js.Normal(4, 0.05).log_prob(p["x"])
        return jnp.logaddexp(np.log(0.8) + broad, np.log(0.2) + narrow)

    model = js.Model(two_modes, {"x": js.Uniform(-10, 10)})
    with warnings.catch_warnings(action="ignore", category=js.JaxstatWarning):
        walk = js.metropolis(
            model, moves=js.moves.RandomWalk(scale=0.2), max_evaluations=1e5, seed=0
        )
    crossed = np.ptp(np.sign(walk.chains["x"]), axis=1).astype(bool).sum()
    print(f"\nShort steps: {crossed} chains changed mode. Converged: {walk.converged}")
    for name, sampler in {"The default jumps": js.metropolis, "Nested sampling": js.nested}.items():
        print(f"{name}: P(x > 0) = {sampler(model, seed=0).probability(lambda p: p['x'] > 0):.2f}")
    return walk


def report(model, posterior):
    print(f"\n{posterior}")
    print(f"Best fit {js.fit(model).values['rate']:.2f}, best sample {posterior.best['rate']:.2f}")
    print(f"Mean {posterior.mean('rate'):.2f}, marginal mode {posterior.mode('rate'):.2f}")
    print("Shortest interval", posterior.interval("rate", level=0.9, kind="hpd"))


def main():
    model = js.Model(
        log_likelihood, {"rate": js.Gamma(2, rate=1), "flux": js.Uniform(-5, 20)}, counts
    )
    posteriors = compare_samplers(model)
    trapped = trap_a_chain()
    print(f"\n{js.diagnose(posteriors['random walk'])}")
    report(model, posteriors["default"])
    if len(sys.argv) > 1:
        figures = {
            "corner": posteriors["default"].plot(),
            "trapped": trapped.plot(kind="trace"),
            "autocorrelation": posteriors["random walk"].plot(kind="autocorrelation"),
            "spectrum": posteriors["random walk"].plot(kind="spectrum"),
        }
        for name, axes in figures.items():
            np.ravel(axes)[0].figure.savefig(Path(sys.argv[1]) / f"{name}.png", dpi=120)


if __name__ == "__main__":
    main()
