"""Bayes' theorem where it can be done exactly: updates, predictions, priors and intervals.

python examples/bayesian_inference.py

See model_selection.py for the same choice of prior by nested sampling, with averaged predictions
and derived quantities, and profile_or_marginal.py for the MAP as a penalised fit.
"""

import math

import numpy as np

import jaxstat as js
from jaxstat import conjugate


def toss(chance: float) -> js.Distribution:
    """1 for a head, and 0 for a tail."""
    return js.Binomial(1, chance)


def three_coins() -> None:
    """One of three kinds of coin is drawn from a drawer. Each head is news about which."""
    drawer = js.Categorical([0.4, 0.4, 0.2], values=[0.5, 0.6, 0.9])
    one = conjugate.discrete(drawer, toss, 1)
    two = conjugate.discrete(one, toss, 1)  # An update is the prior of the next.
    print(f"Before any toss, a head has chance {one.prior_predictive.mean:.4f}.")
    for heads, update, logz in [("One head", one, one.logz), ("Two", two, one.logz + two.logz)]:
        print(
            f"{heads}: evidence {math.exp(logz):.3f}, posterior {update.posterior.probs.round(4)}, "
            f"next head {update.predictive.mean:.4f}"
        )


def any_coin() -> None:
    """The prior density 2θ is Beta(2, 1). Three sequences give two heads in three tosses."""
    sequence = conjugate.beta_binomial(js.Beta(2, 1), [1, 1, 0], trials=1)
    count = conjugate.beta_binomial(js.Beta(2, 1), 2, trials=3)
    print(f"Head, head, tail: evidence {math.exp(sequence.logz):.4f}, {sequence.posterior}")
    print(f"Two heads in three: evidence {math.exp(count.logz):.4f}, {count.posterior}")


def choice_of_prior() -> None:
    """g is measured as 12 ± 2. More data wash a prior out of g, but not out of the evidence."""
    priors = js.Uniform(0, 30), js.Normal(9.8, 0.1)
    anything, known = (conjugate.normal_normal(prior, 12, sd=2) for prior in priors)
    for update in (anything, known):
        g = update.posterior
        print(f"{update.prior}: g = {g.mean:.5f} ± {g.sd:.5f}, ln Z = {update.logz:.5f}")
    factor = math.exp(known.logz - anything.logz)
    print(f"Bayes factor {factor:.3f}; at even odds, probability {factor / (1 + factor):.3f}")

    for count in (1, 100, 1_000_000):
        wide, narrow = (conjugate.normal_normal(p, 9.85, sd=2 / count**0.5) for p in priors)
        print(
            f"{count:>7} measured, with mean 9.85: g = {wide.posterior.mode:.3f} or "
            f"{narrow.posterior.mode:.3f}, Bayes factor {math.exp(narrow.logz - wide.logz):.0f}"
        )


def conjugate_pairs() -> None:
    """The posterior is of the prior's family, with the data added to its arguments."""
    counts = conjugate.gamma_poisson(js.Gamma(2, scale=3), counts=7, exposure=4)
    print(counts, f"Evidence {math.exp(counts.logz):.6f}", sep="\n")
    for update in (
        conjugate.normal_normal(js.Normal(0, 4), [4, 6], sd=8**0.5),
        conjugate.beta_binomial(js.Beta(2, 2), successes=7, trials=10),
        conjugate.gamma_exponential(js.Gamma(2, rate=1), times=[0.5, 2, 1.5]),
    ):
        print(f"{update.prior} becomes {update.posterior}, and predicts {update.predictive}")


def credible_intervals() -> None:
    """Three counts, and a flat prior on their mean. Each kind holds 90% of the posterior."""
    update = conjugate.gamma_poisson(js.Free(1, low=0), 3)
    for kind in ("upper", "central", "hpd"):
        low, high = update.interval(level=0.9, kind=kind)
        print(f"{kind}: [{low:.3f}, {high:.3f}]")


def physical_bound() -> None:
    """A mean cannot be negative, although its measurement can. The prior says so."""
    for x in (-2, -1, 0, 1):
        limit = conjugate.normal_normal(js.Free(1, low=0), x, 1).interval(level=0.9, kind="upper")
        print(f"x = {x}: mean < {limit.high:.3f} at 90%")


def map_from_a_bound() -> None:
    """With g = 30 sin² u for its bounds, a fit begun at g = 0 would see no slope, and stay."""
    model = js.Model(lambda p, _: js.Normal(p["g"], 2).log_prob(12), {"g": js.Uniform(0, 30)})
    found = js.fit_map(model, start={"g": 0}, starts=1)
    print(f"js.fit_map keeps the true bounds, and finds g = {found.values['g']:.4f}")


def stopping_rules() -> None:
    """Five heads, then a tail. Why the tossing stopped changes a p-value, but no posterior."""
    rules = {
        "Six tosses": lambda chance: js.Binomial(6, chance),
        "Until a tail": lambda chance: js.NegativeBinomial(1, p=1 - chance),
    }
    chances = (np.arange(2000) + 0.5) / 2000
    weights = (chances * (1 - chances)) ** 2  # Beta(3, 3), on a grid.
    prior = js.Categorical(weights / weights.sum(), chances)
    for rule, heads in rules.items():
        p_value = heads(0.5).sf(4)
        biased = conjugate.discrete(prior, heads, 5).posterior.sf(0.5)
        print(f"{rule}: p = {p_value:.6f}, P(θ > 0.5) = {biased:.5f}")
    exact = conjugate.beta_binomial(js.Beta(3, 3), 5, 6).posterior
    print(f"Exactly, {exact}: P(θ > 0.5) = {exact.sf(0.5):.5f}")


def ridership() -> None:
    """12 of 40 people asked would take a new bus. How many of the town's 5000 will?"""
    survey = conjugate.beta_binomial(js.Beta(2, 8), successes=12, trials=40)
    riders = survey.predictive_for(trials=5000)
    print(f"{riders.mean:.0f} ± {riders.sd:.0f} riders, and 95% sure of {riders.icdf(0.05):.0f}")
    print(f"A chance that was known would give ± {js.Binomial(5000, survey.posterior.mean).sd:.0f}")


TOPICS = (
    three_coins,
    any_coin,
    choice_of_prior,
    conjugate_pairs,
    credible_intervals,
    physical_bound,
    map_from_a_bound,
    stopping_rules,
    ridership,
)


def main() -> None:
    for topic in TOPICS:
        print(f"\n{topic.__doc__}")
        topic()


if __name__ == "__main__":
    main()
