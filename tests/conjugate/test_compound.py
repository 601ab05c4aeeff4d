import jax
import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import jaxstat as js
from tests.support import SIGMAS

FAMILIES = pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (js.BetaBinomial(20, 2.5, 7), stats.betabinom(20, 2.5, 7)),
        (js.NegativeBinomial(2.5, p=0.2), stats.nbinom(2.5, 0.2)),
        (js.Lomax(9, 3e-11), stats.lomax(9, scale=3e-11)),
    ],
    ids=["BetaBinomial", "NegativeBinomial", "Lomax"],
)


@FAMILIES
def test_against_scipy(ours, theirs):
    p = np.array([1e-3, 0.1, 0.5, 0.9, 0.9999])
    x, log_prob = theirs.ppf(p), theirs.logpmf if ours.discrete else theirs.logpdf
    assert_allclose(ours.log_prob(x), log_prob(x), 1e-11)
    assert_allclose(ours.cdf(x), theirs.cdf(x), 1e-10)
    assert_allclose(ours.icdf(p), x, 1e-11)
    assert_allclose(ours.icdf(ours.cdf(x)), x, 1e-10)
    assert_allclose((ours.mean, ours.sd), (theirs.mean(), theirs.std()), 1e-12)
    assert log_prob(ours.mode) == pytest.approx(log_prob(np.arange(21)).max(), rel=1e-12)
    assert ours.log_prob(x - x.max() - 1).max() == -np.inf


@FAMILIES
def test_draws(ours, theirs):
    size, x = 20_000, theirs.ppf([0.1, 0.5, 0.9])
    p = theirs.cdf(x)
    for draws in ours.sample(jax.random.key(0), size), ours.draw(np.random.default_rng(0), (size,)):
        shares = (np.asarray(draws)[:, None] <= x).mean(0)
        assert (abs(shares - p) < SIGMAS * np.sqrt(p * (1 - p) / size)).all()


def test_both_tails_of_the_beta_binomial_are_sums_of_its_terms():
    rng, cases = np.random.default_rng(0), []
    for _ in range(60):
        n, (a, b) = int(10 ** rng.uniform(0, 2.5)), 10 ** rng.uniform(-4, 5, 2)
        with mpmath.workdps(30):
            a, b = mpmath.mpf(a), mpmath.mpf(b)
            terms = [mpmath.beta(a, b + n) / mpmath.beta(a, b)]
            for k in range(n):
                terms.append(terms[-1] * (n - k) * (k + a) / ((k + 1) * (n - k - 1 + b)))
            for k in (0, n - 1, rng.integers(n), min(int(n * a / (a + b)), n - 1)):
                cases.append((n, a, b, k, sum(terms[: k + 1]), sum(terms[k + 1 :]), terms[k]))
    n, a, b, k, cdf, sf, term = np.array(cases, float).T
    counts = js.BetaBinomial(n, a, b)
    assert_allclose(counts.cdf(k), cdf, 1e-10, 1e-300)
    assert_allclose(counts.sf(k), sf, 1e-10, 1e-300)
    assert_allclose(np.exp(counts.log_prob(k)), term, 1e-10, 1e-300)


def test_huge_counts_and_heavy_tails():
    flat, k = js.BetaBinomial(1e12, 1, 1), np.array([0, 5, 1e6, 3e11, 9e11])
    assert_allclose(flat.log_prob(k), -np.log(1e12 + 1), 1e-10)
    assert_allclose(flat.cdf(k), (k + 1) / (1e12 + 1), 1e-9)
    p = np.array([0.5, 0.99, 0.999, 0.99999, 1 - 1e-8])
    heavy = js.NegativeBinomial(1e-3, mean=100)
    assert_array_equal(heavy.icdf(p), stats.nbinom(1e-3, 1e-3 / (100 + 1e-3)).ppf(p))
    k = np.arange(5.0)
    assert_allclose(
        js.NegativeBinomial(1e15, mean=3).log_prob(k), stats.poisson(3).logpmf(k), 1e-12
    )
    assert_array_equal(js.NegativeBinomial(2, mean=0).icdf(p), 0)
    assert_array_equal(js.BetaBinomial(0, 2, 3).cdf(k), 1)


def test_modes_at_the_ends():
    a, b = np.array([[0.5, 0.2, 0.5, 3, 1.2], [0.2, 0.5, 3, 0.5, 0.3]])
    assert_array_equal(js.BetaBinomial(9, a, b).mode, [9, 0, 0, 9, 9])
    assert js.NegativeBinomial(0.5, mean=30).mode == 0


@pytest.mark.slow
@FAMILIES
def test_as_descriptions_of_data(ours, theirs):
    """The gradient that a fit follows is right, as the likelihood is level where it stops."""
    make, reference = {
        js.BetaBinomial: (lambda x: js.BetaBinomial(20, x, 7), lambda x: stats.betabinom(20, x, 7)),
        js.NegativeBinomial: (
            lambda x: js.NegativeBinomial(x, p=0.2),
            lambda x: stats.nbinom(x, 0.2),
        ),
        js.Lomax: (lambda x: js.Lomax(x, 3e-11), lambda x: stats.lomax(x, scale=3e-11)),
    }[type(ours)]
    data = np.r_[0, theirs.rvs(200, random_state=0)]
    model = js.Model.from_distributions(
        lambda p, _: {"n": make(p["x"])}, {"x": js.Uniform(0.1, 50)}, {"n": data}
    )
    fit = js.fit(model)
    near = reference(fit.values["x"] + fit.errors["x"] * np.array([[-0.01], [0], [0.01]]))
    logs = (near.logpmf if ours.discrete else near.logpdf)(data).sum(1)
    assert logs.argmax() == 1
    assert fit.log_likelihood == pytest.approx(logs[1], rel=1e-11)


def test_bad_arguments():
    with pytest.raises(TypeError, match="exactly one"):
        js.NegativeBinomial(2)
    for make, name in [
        (lambda: js.NegativeBinomial(2, p=0), "p is 0"),
        (lambda: js.NegativeBinomial(2, mean=-1), "mean is -1"),
        (lambda: js.BetaBinomial(2.5, 1, 1), "trials is 2.5"),
        (lambda: js.Lomax(0, 1), "shape is 0"),
    ]:
        with pytest.raises(ValueError, match=name):
            make()
