"""Evidences: the choice of a prior, averaging over models, and what scans and chains miss."""

import math
import warnings

import jax.numpy as jnp
import numpy as np

import jaxstat as js


def gravity(prior: js.Distribution, measurements: int = 1) -> js.Model:
    """g, measured as 12 ± 2 some number of times."""
    return js.Model.from_distributions(
        lambda p, _: {"g": js.Normal(p["g"], 2)}, {"g": prior}, {"g": [12.0] * measurements}
    )


GRAVITY_PRIORS = {"anything": js.Uniform(0, 30), "known": js.Normal(9.8, 0.1)}


def narrow_peak(size: int = 20) -> js.Model:
    """A normal likelihood of width 0.05, in the middle of the unit cube."""
    return js.Model(
        lambda p, _: js.Normal(0.5, 0.05).log_prob(p["x"]).sum(), {"x": js.Uniform(0, 1, size=size)}
    )


def random_scan(size: int, points: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The distances of uniform points in the unit cube from its corner, and from its middle."""
    x = rng.random((points, size))
    return np.linalg.norm(x, axis=1), np.linalg.norm(x - 0.5, axis=1)


def ball_share(size: int) -> float:
    """The share of a cube that its inscribed ball holds."""
    return math.pi ** (size / 2) / math.gamma(size / 2 + 1) / 2**size


def two_modes() -> js.Model:
    """A broad mode with 80% of the mass, and a narrow one that is higher."""

    def log_likelihood(p, data):
        modes = js.Normal(np.array([-4, 4]), np.array([0.5, 0.05])).log_prob(p["x"])
        return jnp.logaddexp(*(modes + np.log([0.8, 0.2])))

    return js.Model(log_likelihood, {"x": js.Uniform(-10, 10)})


def main() -> None:
    results = {name: js.nested(gravity(prior), seed=1) for name, prior in GRAVITY_PRIORS.items()}
    models = js.compare_models(results)
    print(models, models.posterior, sep="\n")
    print("Bayes factor: {:.2f} ± {:.2f}".format(*models.bayes_factor("known", "anything")))
    print(f"The next measurement is expected at {models.posterior.predict()['g'].mean():.1f}.")
    period = models.posterior.derive(lambda p: 2 * np.pi / jnp.sqrt(p["g"]))
    print(f"A pendulum of one metre swings in {np.median(period):.2f} s.\n")

    for high in (30, 3000):
        many = js.nested(gravity(js.Uniform(0, high), 100), seed=1)
        print(f"100 measurements, g < {high}: g = {many.mean('g'):.1f}, ln Z = {many.logz:.1f}")

    corner, middle = random_scan(20, 1_000_000, np.random.default_rng(1))
    peak = js.nested(narrow_peak(), seed=1)
    found = np.linalg.norm(peak.best["x"] - 0.5)
    print(
        f"\nA random scan in 20 dimensions lies {corner.mean():.2f} ± {corner.std():.2f} from the "
        f"corner, as √(D/3) = {math.sqrt(20 / 3):.2f} says.\n"
        f"The inscribed ball holds {ball_share(20):.2e} of the cube.\n"
        f"The best of 1e6 points is {middle.min() / 0.05:.0f} widths from a peak in the middle.\n"
        f"Nested sampling gets within {found / 0.05:.0f} in {peak.num_evaluations:.0e} "
        f"evaluations; a grid of 20 a side takes {20.0**20:.0e}.\n"
    )

    with warnings.catch_warnings(action="ignore", category=js.JaxstatWarning):
        chains = js.hmc(two_modes(), max_evaluations=2e5, seed=1)
    crossed = np.ptp(np.sign(chains.chains["x"]), axis=1).astype(bool).sum()
    print(f"HMC converged: {chains.converged}; {crossed} of its chains changed mode.")
    print(js.nested(two_modes(), seed=1))


if __name__ == "__main__":
    main()
