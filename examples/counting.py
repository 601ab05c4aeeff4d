"""Counts and confidence intervals: belts, flip-flopping, Feldman-Cousins, power and sensitivity.

python examples/counting.py [folder for the figures]
"""

import sys
import warnings
from pathlib import Path

import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np

import jaxstat as js
from jaxstat import counting

SIGNAL = js.Free(1, low=0)


def listed(numbers, digits=3):
    return ", ".join("empty" if np.isnan(x) else f"{x:.{digits}f}" for x in numbers)


def one_count():
    """Direct detection: 5 recoils over 3 expected, a background that is known or measured."""

    def observe(p, data):
        return {"n": js.Poisson(p["s"] + p["b"])}

    for name, b in [("known", 3), ("uncertain", js.Measured(36, lambda b: js.Poisson(12 * b)))]:
        fit = js.fit(js.Model.from_distributions(observe, {"s": SIGNAL, "b": b}, {"n": 5}))
        print(f"Background {name}: s = {fit.values['s']:.3f} ± {fit.errors['s']:.3f}")
    limits = counting.cls_limit(5, 3), counting.on_off_limit(5, *counting.as_on_off(3, 0.5))
    print(f"95% limits for b = 3 and 3 ± 0.5: {listed(limits)}")


def bins_and_events():
    """A collider bump at 125 GeV, from the masses of the events and from a histogram of them."""
    bump, continuum = js.Normal(125, 2), js.Exponential(1 / 30).truncate(100, 160)
    rng, edges = np.random.default_rng(1), np.linspace(100, 160, 31)
    masses = np.append(rng.normal(125, 2, 60), 100 + rng.exponential(30, 500))
    masses = masses[masses < 160]
    shares = {"s": np.diff(bump.cdf(edges)), "b": np.diff(continuum.cdf(edges))}

    def binned(p, data):
        return {"counts": js.Poisson(p["s"] * shares["s"] + p["b"] * shares["b"])}

    def unbinned(p, data):
        def intensity(m):
            return p["s"] * jnp.exp(bump.log_prob(m)) + p["b"] * jnp.exp(continuum.log_prob(m))

        return {"masses": js.PoissonProcess(intensity, 100, 160, total=p["s"] + p["b"])}

    parameters = {"s": SIGNAL, "b": js.Free(400, low=0)}
    counts = np.histogram(masses, edges)[0]
    for observe, data in [(binned, {"counts": counts}), (unbinned, {"masses": masses})]:
        fit = js.fit(js.Model.from_distributions(observe, parameters, data))
        print(f"60 in the bump, {observe.__name__}: {fit.values['s']:.1f} ± {fit.errors['s']:.1f}")


def errors_on_each_event():
    """A gamma-ray line from a point source. Each photon has its own errors on energy and place."""
    rng, low, high = np.random.default_rng(2), np.array([100, -3, -3]), np.array([160, 3, 3])
    source = np.array([130, 0, 0])  # GeV, and two angles in degrees.
    errors = rng.uniform(0.5, 1.5, (330, 1)) * [4, 0.3, 0.3]
    photons = np.vstack([rng.normal(source, errors[:30]), rng.uniform(low, high, (300, 3))])

    def log_likelihood(p, data):
        line = jnp.exp(js.Normal(source, data["errors"]).log_prob(data["photons"]).sum(axis=1))
        return jnp.log(p["s"] * line + p["b"] / np.prod(high - low)).sum() - p["s"] - p["b"]

    parameters = {"s": SIGNAL, "b": js.Free(100, low=0)}
    fit = js.fit(js.Model(log_likelihood, parameters, {"photons": photons, "errors": errors}))
    print(f"30 in the line: {fit.values['s']:.1f} ± {fit.errors['s']:.1f}")


def poisson_model():
    """A rate of 2.5 gives Poisson counts, which are nearly normal after a long time."""
    for time in (1, 400):
        counts, r = js.Poisson(2.5 * time), round(2.5 * time + (2.5 * time) ** 0.5)
        normal = js.Normal(counts.mean, counts.sd)
        exact = np.exp(counts.log_prob(r)), counts.cdf(r)
        limit = np.exp(normal.log_prob(r)), normal.cdf(r + 0.5)
        print(f"Time {time}, {r} counts: pmf and cdf {listed(exact, 4)}; normal {listed(limit, 4)}")

    def log_likelihood(p, data):
        return js.Poisson(p["rate"] * data["time"]).log_prob(data["r"])

    fit = js.fit(js.Model(log_likelihood, {"rate": SIGNAL}, {"r": 7, "time": 4}))
    print(f"7 counts in time 4: rate {fit.values['rate']:.3f}")


def neyman_belts():
    """Read a belt upward from the count. A low one may miss it altogether."""
    figure, axes = plt.subplots(1, 3, figsize=(13, 4.2), layout="tight")
    for ax, ordering in zip(axes, ["upper", "central", "likelihood-ratio"], strict=True):
        counting.belt(3, ordering=ordering).plot(ax, n=6)
    for kind in ("upper", "central"):
        print(f"{kind}, n = 0 to 3: {listed(counting.classical(range(4), 3, kind=kind).high)}")
    return figure


def flip_flopping():
    """Choosing between a limit and an interval by the data loses coverage."""
    one_side, two_sides = counting.to_sigma([0.1, 0.05])

    def flip_flop(x, sd):
        if x < 3 * sd:
            return 0, max(x, 0) + one_side * sd
        return x - two_sides * sd, x + two_sides * sd

    start, stop = 3 - two_sides, 3 + one_side
    worst = counting.coverage_gaussian(flip_flop, np.linspace(start, stop, 20))
    print(f"From {start:.3f} to {stop:.3f}, coverage is {worst.min():.4f} to {worst.max():.4f}")

    figure, ax = plt.subplots(layout="tight")
    means = np.linspace(0, 6, 301)
    for name, rule in [("flip-flop", flip_flop), ("unified", counting.feldman_cousins_gaussian)]:
        ax.plot(means, counting.coverage_gaussian(rule, means), label=name)
    ax.set(xlabel="true mean", ylabel="coverage of a 90% interval")
    ax.legend()
    return figure


def feldman_cousins_ordering():
    """Counts are accepted in the order of R, until they hold 90%."""
    print(ranking := counting.ranking(0.5, 3))
    for ordering in ("upper", "central"):
        region = counting.belt(3, s=0.5, ordering=ordering)
        print(f"{ordering}: {region.low:.0f} to {region.high:.0f}")
    return ranking.plot().figure


def feldman_cousins_intervals():
    """The limit turns into a two-sided interval by itself, and is never empty."""
    for n in (0, 6, 10):
        print(f"n = {n}: [{listed(counting.feldman_cousins(n, 3))}]")
    print(f"Gaussian, x = -2 to 1: {listed(counting.feldman_cousins_gaussian(range(-2, 2)).high)}")


def more_background_lower_limit():
    """With no count, the worse experiment reports the better Feldman-Cousins limit."""
    b = [0, 3, 10]
    print(f"n = 0, b = {b}: {listed(counting.feldman_cousins(0, b).high)}")
    print(f"raw: {listed(counting.feldman_cousins(0, b, adjusted=False).high)}")
    print(f"CLs: {listed(counting.cls_limit(0, b, 0.9))}")
    print(f"flat prior: {listed(counting.flat_prior_limit(0, b, 0.9))}")


def size_and_power():
    """The size is set before the data. The p-value is a tail from the count that was seen."""
    print(f"A 3σ test over b = 3 needs {counting.critical_count(3, sigma=3)} counts.")
    print(f"Type I error {counting.size(3, sigma=3):.5f}, nominal {counting.to_p_value(3):.5f}")
    print(f"Type II error for s = 10: {1 - counting.power(10, 3, sigma=3):.4f}")
    print(f"n = 12: p = {counting.p_value(12, 3):.2e}, or {counting.significance(12, 3):.2f}σ")


def sensitivity():
    """The signal that could be discovered, and the one that could be excluded, differ."""
    b, level = [3, 10, 100], 1 - counting.to_p_value(5)
    print(f"An even chance of 5σ: {listed(counting.detection_potential(b), 2)}")
    print(f"Asimov: {listed(counting.detection_potential(b, method='asimov'), 2)}")
    print(f"90% power: {listed(counting.detection_potential(b, power=0.9), 2)}")
    print(f"Median 5σ limit: {listed(counting.sensitivity(b, level, kind='upper'), 2)}")
    with warnings.catch_warnings(action="ignore", category=js.JaxstatWarning):  # It is printed.
        print(limits := counting.check_limit([0, 8, 14], 10, 0.9, kind="feldman-cousins"))
    return limits.plot().figure


TOPICS = [
    one_count,
    bins_and_events,
    errors_on_each_event,
    poisson_model,
    neyman_belts,
    flip_flopping,
    feldman_cousins_ordering,
    feldman_cousins_intervals,
    more_background_lower_limit,
    size_and_power,
    sensitivity,
]


def main(folder=None):
    for topic in TOPICS:
        print(f"\n{topic.__doc__}")
        if (figure := topic()) and folder:
            figure.savefig(Path(folder) / f"{topic.__name__}.png")
    if not folder:
        plt.show()


if __name__ == "__main__":
    main(*sys.argv[1:])
