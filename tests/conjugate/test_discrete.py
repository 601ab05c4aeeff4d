import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, stats

import jaxstat as js
from jaxstat.conjugate import discrete
from tests.support import SIGMAS

PRIOR = js.Categorical([0.2, 0.5, 0.3], [6.5, 1, 3])


def test_every_way_to_give_the_likelihood_and_one_at_a_time():
    data = np.random.default_rng(0).poisson(4, 6)
    table = stats.poisson.pmf(data[:, None], PRIOR.values)
    joint = PRIOR.probs * table.prod(0)
    for update in (
        discrete(PRIOR, js.Poisson, data),
        discrete(PRIOR, table),
        discrete(list(PRIOR.probs), table.prod(0)),
        discrete(PRIOR, log_likelihood=np.log(table)),
    ):
        assert_allclose(update.posterior.probs, joint / joint.sum(), 1e-11)
        assert update.logz == pytest.approx(np.log(joint.sum()), rel=1e-12)
    step, logz = PRIOR, 0
    for count in data:
        step = discrete(step, js.Poisson, count)
        logz += step.logz
    assert_allclose(step.posterior.probs, joint / joint.sum(), 1e-11)
    assert logz == pytest.approx(np.log(joint.sum()), rel=1e-12)


def test_a_value_whose_probability_underflowed_can_come_back():
    first = discrete([0.25, 0.75], log_likelihood=[-1e15, -1e15 - 5000])
    assert first.posterior.probs[1] == 0
    assert_allclose(discrete(first, log_likelihood=[-5000, 0]).posterior.probs, [0.25, 0.75])


def test_a_fine_grid_approaches_the_conjugate_answer():
    grid = (np.arange(1000) + 0.5) / 1000
    prior, exact = js.Categorical(np.full(1000, 1e-3), grid), js.Uniform(0, 1)
    exact = js.conjugate.beta_binomial(exact, [3, 5], 10)
    for likelihood in (lambda p: js.Binomial(10, p), lambda p: js.Binomial(10, float(p))):
        update = discrete(prior, likelihood, [3, 5])
        assert update.logz == pytest.approx(exact.logz, abs=1e-9)
    assert update.predictive.sd == pytest.approx(exact.predictive.sd)
    for kind in ("central", "hpd", "upper", "lower"):
        assert_allclose([*update.interval(kind=kind)], [*exact.interval(kind=kind)], atol=1e-3)


def test_intervals_hold_at_least_their_level():
    update = discrete(js.Categorical([0.05, 0.4, 0.1, 0.4, 0.05], [1, 2, 3, 4, 5]), np.ones(5))
    assert update.interval(level=0.8, kind="hpd").segments == ((2, 2), (4, 4))
    assert update.interval(level=0.81, kind="hpd").segments == ((2, 4),)
    assert tuple(update.interval(level=0.9)) == (2, 4)
    assert tuple(update.interval(level=0.91)) == (1, 5)
    assert tuple(update.interval(level=0.5, kind="upper")) == (1, 3)


def test_a_prediction_of_counts():
    update, k = discrete(PRIOR, js.Poisson, 4), np.arange(60)
    counts = update.predictive
    pmf = stats.poisson.pmf(k[:, None], PRIOR.values) @ update.posterior.probs
    assert_allclose(np.exp(counts.log_prob(k)), pmf, 1e-11)
    assert_allclose(counts.cdf(k), pmf.cumsum(), 1e-11)
    assert_array_equal(counts.icdf([0.01, 0.5, 0.99]), pmf.cumsum().searchsorted([0.01, 0.5, 0.99]))
    mean = pmf @ k
    assert (counts.mean, counts.sd) == pytest.approx((mean, (pmf @ (k - mean) ** 2) ** 0.5))
    assert counts.mode == pmf.argmax()
    draws = counts.sample(jax.random.key(0), 10_000)
    assert draws.mean() == pytest.approx(mean, abs=SIGMAS * counts.sd / 100)


def test_other_predictions():
    update = discrete(PRIOR, [1, 1, 1])
    smeared = update.predictive_for(likelihood=lambda x: js.Normal(x, 2))
    assert stats.norm.cdf(smeared.icdf(0.3), PRIOR.values, 2) @ PRIOR.probs == pytest.approx(0.3)
    peak = optimize.minimize_scalar(lambda x: -stats.norm.pdf(x, PRIOR.values, 2) @ PRIOR.probs)
    assert smeared.mode == pytest.approx(peak.x, abs=1e-5)
    urns = [js.Categorical([0.9, 0.1], [0.5, 2.5]), js.Categorical([0.2, 0.8], [0.5, 2.5])]
    ball = discrete([0.5, 0.5], lambda urn: urns[urn], 2.5).predictive
    assert ball.cdf(1) == pytest.approx((0.1 * 0.9 + 0.8 * 0.2) / 0.9)
    assert (*ball.icdf([0.1, 0.9]), ball.mode) == (0.5, 2.5, 2.5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: discrete(js.Beta(1, 1), [1, 1]), "js.Categorical"),
        (lambda: discrete(PRIOR, js.Poisson), "together with data"),
        (lambda: discrete(PRIOR, [1, 1]), "has 3 values"),
        (lambda: discrete(PRIOR, [-1, -2, -3]), "log_likelihood="),
        (lambda: discrete(PRIOR, log_likelihood=[0, np.nan, 0]), "value is 1 and"),
        (lambda: discrete([1, 0], [0, 1]), "impossible"),
        (lambda: discrete(PRIOR, lambda x: x, 1), "Return a distribution"),
        (lambda: discrete(PRIOR, lambda x: js.Poisson([x, x]), 1), "data has shape"),
        (lambda: discrete(PRIOR, lambda x: js.Poisson([x, x]), [1, 2]).predictive, "one number"),
        (lambda: discrete([1, 0], [js.Poisson(1), js.Normal(0, 1)].__getitem__, 1), "one family"),
        (lambda: discrete(PRIOR, [1, 1, 1]).predictive, r"predictive_for\(likelihood="),
    ],
)
def test_refusals(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
