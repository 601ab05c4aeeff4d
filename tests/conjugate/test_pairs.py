import jax
import matplotlib.pyplot as plt
import mpmath
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

import jaxstat as js
from jaxstat.conjugate import beta_binomial, gamma_exponential, gamma_poisson, normal_normal
from tests.support import SIGMAS

# For each pair: random columns of data, and the log-likelihood of each observation.
DATA = {
    beta_binomial: lambda rng, n: (rng.integers(0, 4, n), rng.integers(3, 9, n)),
    gamma_poisson: lambda rng, n: (rng.integers(0, 6, n), rng.uniform(0.5, 2, n)),
    gamma_exponential: lambda rng, n: (rng.exponential(0.7, n),),
    normal_normal: lambda rng, n: (rng.normal(1, 1, n), rng.uniform(0.5, 2, n)),
}
TERMS = {
    beta_binomial: lambda x, k, n: stats.binom.logpmf(k, n, x),
    gamma_poisson: lambda x, n, t: stats.poisson.logpmf(n, x * t),
    gamma_exponential: lambda x, t: stats.expon.logpdf(t, scale=1 / x),
    normal_normal: lambda x, y, sd: stats.norm.logpdf(y, x, sd),
}
NODES, WEIGHTS = special.roots_legendre(400)
WHOLE = [
    (beta_binomial, js.Beta(2.5, 1.5), stats.beta(2.5, 1.5)),
    (beta_binomial, js.Uniform(0, 1), stats.uniform()),
    (gamma_poisson, js.Gamma(2, scale=3), stats.gamma(2, scale=3)),
    (gamma_exponential, js.Exponential(2), stats.expon(scale=0.5)),
    (normal_normal, js.Normal(-1, 2), stats.norm(-1, 2)),
]
CUT = [
    (beta_binomial, js.Uniform(0.2, 0.4), stats.uniform(0.2, 0.2)),
    (gamma_poisson, js.Uniform(1, 3), stats.uniform(1, 2)),
    (gamma_exponential, js.Exponential(1).truncate(0, 2), stats.truncexpon(2)),
    (normal_normal, js.HalfNormal(2), stats.halfnorm(scale=2)),
    (normal_normal, js.TruncatedNormal(0, 1, 5, 9), stats.truncnorm(5, 9)),
]


@pytest.mark.parametrize(("pair", "prior", "reference"), WHOLE + CUT)
def test_against_quadrature(pair, prior, reference):
    data = DATA[pair](np.random.default_rng(0), 4)
    update, (low, high) = pair(prior, *data), np.clip(reference.support(), -15, 30)

    def mass(low, high):
        x = low + (NODES + 1) / 2 * (high - low)
        return density(x) @ WEIGHTS * (high - low) / 2

    def density(x):
        return np.exp(TERMS[pair](x[:, None], *data).sum(1) - update.logz) * reference.pdf(x)

    assert mass(low, high) == pytest.approx(1, abs=1e-9)
    central = update.interval(level=0.9)
    assert (mass(low, central.low), mass(central.high, high)) == pytest.approx((0.05, 0.05))
    hpd = update.interval(level=0.5, kind="hpd")
    assert mass(*hpd) == pytest.approx(0.5)
    first, second = density(np.array([*hpd]))
    if hpd.low_at_bound or hpd.high_at_bound:
        assert (first > second) == hpd.low_at_bound
    else:
        assert first == pytest.approx(second)


@pytest.mark.parametrize(("pair", "prior", "_"), WHOLE + CUT)
def test_one_at_a_time_is_all_at_once(pair, prior, _):
    rng = np.random.default_rng(1)
    for size in rng.integers(1, 20, 5):
        data = DATA[pair](rng, size)
        joint, step, logz = pair(prior, *data), prior, 0
        for index in rng.permutation(size):
            step = pair(step, *(column[index] for column in data))
            logz += step.logz
        assert logz == pytest.approx(joint.logz, rel=1e-11)
        assert_allclose(jax.tree.leaves(step.posterior), jax.tree.leaves(joint.posterior), 1e-12)


@pytest.mark.parametrize(("pair", "prior", "_"), WHOLE)
def test_a_prediction_is_the_evidence_of_the_next_observation(pair, prior, _):
    data = DATA[pair](np.random.default_rng(2), 3)
    update, (x, *setting) = pair(prior, *data), (column[-1] for column in data)
    assert update.predictive.log_prob(x) == pytest.approx(pair(update, x, *setting).logz)
    assert update.prior_predictive.log_prob(x) == pytest.approx(pair(prior, x, *setting).logz)
    other = dict.fromkeys(update._setting, 11)
    assert update.predictive_for(**other).log_prob(x) == pytest.approx(
        pair(update, x, *other.values()).logz
    )


@pytest.mark.slow
def test_a_posterior_is_a_prior_for_nested_sampling():
    first = gamma_poisson(js.Gamma(2, scale=3), 7, 4)
    model = js.Model.from_distributions(
        lambda p, d: {"n": js.Poisson(p["rate"] * d["t"])},
        {"rate": first.posterior},
        {"n": [9, 4], "t": [2, 1.5]},
    )
    sampled, exact = js.nested(model, seed=0), gamma_poisson(first, [9, 4], [2, 1.5])
    assert sampled.logz == pytest.approx(exact.logz, abs=SIGMAS * sampled.logz_error)
    error = exact.posterior.sd / sampled.ess["rate"] ** 0.5
    assert sampled.mean("rate") == pytest.approx(exact.posterior.mean, abs=SIGMAS * error)


def test_censored_waits():
    update = gamma_exponential(js.Gamma(2, rate=1), [1, 3], censored=[False, True])
    evidence = integrate.quad(lambda x: stats.gamma.pdf(x, 2) * x * np.exp(-4 * x), 0, np.inf)[0]
    assert (update.posterior.concentration, update.posterior.rate) == (3, 5)
    assert update.logz == pytest.approx(np.log(evidence))


def test_huge_counts():
    assert beta_binomial(js.Uniform(0, 1), 3e14, 1e15).logz == pytest.approx(-np.log(1e15), 1e-12)
    assert beta_binomial(js.Uniform(0, 1), 1e15, 1e15).logz == pytest.approx(-np.log(1e15), 1e-12)
    with mpmath.workdps(50):
        a, b, n, t = map(mpmath.mpf, (1e13, 2e23, 5e13 + 1e7, 1e24))
        exact = mpmath.loggamma(a + n) - mpmath.loggamma(a) - mpmath.loggamma(n + 1)
        exact += a * mpmath.log(b / (b + t)) + n * mpmath.log(t / (b + t))
    update = gamma_poisson(js.Gamma(1e13, rate=2e23), 5e13 + 1e7, 1e24)
    assert update.logz == pytest.approx(float(exact), abs=1e-8)


def test_bounds_at_huge_counts():
    for high, kept in (1e13, 1), (1e12, 0.5):  # Gamma(1e12 + 1) has its median at 1e12 + 2/3.
        update = gamma_poisson(js.Uniform(0, high), 1e12)
        assert update.logz == pytest.approx(np.log(kept / high), abs=1e-6)
    rare = beta_binomial(js.Uniform(0, 1e-14), 0, 1e14)
    assert rare.logz == pytest.approx(np.log(1 - 1 / np.e), abs=1e-10)


def test_far_tails_at_huge_counts():
    n, level = np.array([3, 9e5, 2e6, 1e9, 1e13]), 1 - 2.0**-26
    for update in (
        gamma_poisson(js.Exponential(1, size=5), n, 1e20),
        beta_binomial(js.Beta(1, 1, size=5), n, 3 * n),
        beta_binomial(js.Beta(1, 1, size=5), n, 1e15),
    ):
        low, high = update.interval(level=level)
        assert_allclose([update.posterior.cdf(low), update.posterior.sf(high)], 2.0**-27, 1e-6)


@pytest.mark.parametrize("unit", [1e-200, 4e-11, 1e200])
def test_units_do_not_matter(unit):
    plain = normal_normal(js.Normal(1, 2), [3, 4], [1, 2])
    scaled = normal_normal(js.Normal(unit, 2 * unit), [3 * unit, 4 * unit], [unit, 2 * unit])
    assert scaled.logz + 2 * np.log(unit) == pytest.approx(plain.logz, abs=1e-11)
    assert_allclose([*scaled.interval(kind="hpd")], unit * np.array([*plain.interval()]), 1e-11)
    plain, scaled = (gamma_poisson(js.Gamma(2, scale=u), 7, 4 / u) for u in (1, unit))
    assert scaled.logz == pytest.approx(plain.logz, abs=1e-11)
    ends = (np.array([*update.interval(kind="hpd")]) for update in (scaled, plain))
    assert_allclose(next(ends) / next(ends), unit, 1e-10)


def test_an_offset_does_not_matter():
    plain, far = (normal_normal(js.Normal(x, 2), [x + 3, x + 5], [1, 3]) for x in (0, 2.0**50))
    assert far.logz == pytest.approx(plain.logz, rel=1e-13)


def test_highest_density_at_the_ends():
    falling = gamma_poisson(js.Free(1, low=0), 0).interval(level=0.9, kind="hpd")
    assert (*falling, falling.low_at_bound) == pytest.approx((0, np.log(10), True))
    rising = beta_binomial(js.Uniform(0, 1), 4, 4).interval(level=0.9, kind="hpd")
    assert (*rising, rising.high_at_bound) == pytest.approx((0.1**0.2, 1, True))
    poles = beta_binomial(js.Beta(0.5, 0.5), [], 1).interval(level=0.5, kind="hpd")
    edge = stats.beta(0.5, 0.5).ppf(0.25)
    assert_allclose(poles.segments, [(0, edge), (1 - edge, 1)])
    lower = gamma_poisson(js.Free(1, low=0), 0).interval(level=0.9, kind="lower")
    assert tuple(lower) == pytest.approx((-np.log(0.9), np.inf))


def test_an_array_prior_updates_each_element():
    counts, rates = np.array([[1, 5, 0], [2, 7, 0]]), np.array([1, 2, 3])
    together = gamma_poisson(js.Exponential(rates), counts, [[1], [2]])
    hpd = together.interval(kind="hpd")
    for index, rate in enumerate(rates):
        alone = gamma_poisson(js.Exponential(rate), counts[:, index], [1, 2])
        assert together.logz[index] == pytest.approx(alone.logz)
        assert together.predictive.mean[index] == pytest.approx(alone.predictive.mean)
        assert (hpd.low[index], hpd.high[index]) == pytest.approx((*alone.interval(kind="hpd"),))


def test_kinds_of_input():
    clean = beta_binomial(js.Beta(2, 3), [1.0, 0.0, 1.0], 200.0).logz
    for successes in pd.Series([1, 0, 1]), np.array([1, 0, 1], ">i2"), [True, False, True]:
        assert beta_binomial(js.Beta(2, 3), successes, np.full(3, 200, np.uint8)).logz == clean


FLAT, BETA = js.Free(1, low=0), js.Beta(1, 1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: beta_binomial(BETA, 10, 7), "successes is 10 and trials is 7. Pass"),
        (lambda: beta_binomial(BETA, [1, 2], [3, 4, 5]), "do not broadcast"),
        (lambda: beta_binomial(BETA, np.ma.array([1, 2], mask=[0, 1]), 3), "successes is nan"),
        (lambda: beta_binomial(js.Uniform(0, 2), 1, 2), "between 0 and 1"),
        (lambda: beta_binomial(js.Beta([1], 1), [1, 2], 3), "last axes"),
        (lambda: beta_binomial(BETA, 1, 2).predictive_for(exposure=2), "takes trials="),
        (lambda: beta_binomial(BETA, [], []).predictive, r"predictive_for\(trials="),
        (lambda: beta_binomial(BETA, 1, 2).interval(level=90), "probability"),
        (lambda: gamma_poisson(js.LogUniform(1, 2), 1), "js.Gamma.*js.nested"),
        (lambda: gamma_poisson(FLAT, -1), "counts is -1"),
        (lambda: gamma_poisson(FLAT, 3, 0), "without exposure"),
        (lambda: gamma_poisson(FLAT, []), "flat prior needs data"),
        (lambda: gamma_poisson(FLAT, 3).logz, "no evidence"),
        (lambda: normal_normal(FLAT, 1, 0), "sd is 0"),
        (lambda: normal_normal(FLAT, 1, 1).predictive, "no exact prediction"),
        (lambda: jax.jit(lambda n: gamma_poisson(FLAT, n).logz)(1), "plain numbers"),
    ],
)
def test_refusals(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


@pytest.mark.parametrize(
    "make",
    [
        lambda: beta_binomial(js.Beta(1, 1, size=2), [0, 5], 10),
        lambda: gamma_poisson(FLAT, 3),
        lambda: gamma_exponential(js.Gamma(3, rate=1), [1, 2]),
        lambda: normal_normal(js.Uniform(0, 30), 12, 2),
        lambda: js.conjugate.discrete([0.5, 0.5], lambda k: js.Poisson(k + 1), 3),
    ],
)
def test_files_and_plots(make, tmp_path):
    update = make()
    update.save(tmp_path / "update.npz")
    loaded = js.load(tmp_path / "update.npz")
    assert loaded.valid and repr(loaded) == repr(update)
    assert repr(loaded.predictive) == repr(update.predictive)
    assert_allclose(loaded.predictive.sd, update.predictive.sd, 0)
    plt.switch_backend("agg")
    ax = np.ravel(loaded.plot())[0]
    x, y = ax.lines[0].get_data()
    assert (y.sum() if update.posterior.discrete else np.trapezoid(y, x)) == pytest.approx(1, 0.02)
    plt.close("all")
