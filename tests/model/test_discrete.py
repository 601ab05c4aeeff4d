"""Discrete parameters, from the prior to the plot."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special, stats

import jaxstat as js
from jaxstat.bayesian.marginals import DiscreteMarginal
from jaxstat.model.views import unbounded_view
from tests.support import SIGMAS, model_of, normal, poisson

COUNTS = np.random.default_rng(3).poisson(np.where(np.arange(30) < 12, 4.0, 1.5))


def change_point():
    def observe(p, data):
        return {"n": js.Poisson(p["rates"][(jnp.arange(30) >= p["k"]).astype(int)])}

    k = js.Categorical(np.full(29, 1 / 29), np.arange(1, 30))
    parameters = {"k": k, "rates": js.Gamma(2, rate=1, size=2)}
    return js.Model.from_distributions(observe, parameters, {"n": COUNTS})


def mixture():
    """A discrete array below a Dirichlet, and above a normal."""
    return model_of(
        lambda w, z, x: normal(np.array([-1.0, 0.5, 3.0]), x),
        w=js.Dirichlet([1, 2]),
        z=lambda p: js.Categorical(p["w"], size=3),
        x=lambda p: js.Normal(jnp.array([-1.0, 2.0])[p["z"]], 1),
    )


@pytest.fixture(scope="module")
def posterior():
    return js.nested(change_point(), seed=0)


def assert_shares(posterior, name, values, expected):
    found = (posterior.samples[name][:, None] == values).mean(axis=0)
    ess = posterior.ess[name]
    assert (abs(found - expected) < SIGMAS * np.sqrt((expected + 1 / ess) / ess)).all()


def test_categorical_agrees_with_scipy():
    rng = np.random.default_rng(0)
    for count in (2, 5, 80):
        values, probs = rng.permutation(200)[:count] - 50, rng.dirichlet(np.ones(count))
        ours, theirs = js.Categorical(probs, values), stats.rv_discrete(values=(values, probs))
        x, q = np.arange(-52, 152), rng.random(50)
        np.testing.assert_allclose(np.exp(ours.log_prob(x)), theirs.pmf(x), rtol=1e-12)
        np.testing.assert_allclose(ours.cdf(x + 0.5), theirs.cdf(x), rtol=1e-12)
        np.testing.assert_array_equal(ours.icdf(q), theirs.ppf(q))
        np.testing.assert_array_equal(ours.from_normal(special.ndtri(q)), theirs.ppf(q))
        np.testing.assert_array_equal(ours.icdf(ours.cdf(values) - 1e-15), values)
        np.testing.assert_allclose([ours.mean, ours.sd], [theirs.mean(), theirs.std()])
        assert ours.mode == values[probs.argmax()]


def test_categorical_draws_each_row_and_keeps_its_tails():
    probs = np.array([[0.2, 0, 0.8], [0.5, 0.4, 0.1]])
    draws = js.Categorical(probs).sample(jax.random.key(0), 10_000)
    shares = (np.asarray(draws)[..., None] == np.arange(3)).mean(axis=0)
    assert (abs(shares - probs) <= SIGMAS * np.sqrt(probs / 10_000)).all()
    assert js.Categorical([1e-30, 1, 1e-30]).from_normal([-12, -11, 11, 12]).tolist() == [
        0,
        1,
        1,
        2,
    ]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: js.Categorical([1, 2]), "sum of probs is 3.*sum to 1"),
        (lambda: js.Categorical([1.5, -0.5]), "0 or more"),
        (lambda: js.Categorical([0.5, 0.5], [1, 1]), "repeat"),
        (lambda: js.Categorical([0.5, 0.5], [1, 2, 3]), "one value for each"),
        (lambda: js.Categorical([0.5, 0.5], ["a", "b"]), "real number"),
        (lambda: model_of(lambda n: n, n=js.Binomial(3, 0.5)), "js.Categorical"),
        (lambda: change_point().fix(k=0), "not on offer. Choose from 1, 2, 3, ..., 29"),
        (lambda: change_point().log_likelihood({"k": 2.5, "rates": 1}), "2.5, which is not on"),
        (lambda: js.fit(change_point()), "js.fit needs a gradient, but 'k' is discrete"),
        (lambda: js.fit_map(change_point()), "js.fit_map .*js.metropolis"),
        (lambda: js.fit_many(change_point(), {"n": [COUNTS]}), "js.fit_many .*model.fix"),
        (lambda: js.profile(change_point(), "rates[0]"), "js.profile .*'k'"),
        (lambda: js.compare(change_point(), "rates[0]"), "js.compare .*'k'"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_categorical_describes_data():
    model = js.Model.from_distributions(
        lambda p, _: {"face": js.Categorical(p["w"], [1, 2, 6])},
        {"w": js.Dirichlet([1, 1, 1])},
        {"face": [1, 6, 6, 2, 6]},
    )
    np.testing.assert_allclose(js.fit(model).values["w"], [0.2, 0.2, 0.6], atol=1e-3)
    assert np.unique(model.simulate({"w": [0.5, 0, 0.5]}, 20, seed=0)["face"]).tolist() == [1, 6]


@pytest.mark.parametrize("plain", [True, False])
def test_each_value_has_a_cell_of_constant_density(plain):
    x = js.HalfNormal(1) if plain else lambda p: js.HalfNormal(p["k"])
    model = model_of(lambda k, x: -0.1 * k, k=js.Categorical([0.2, 0.5, 0.3], [7, 1.5, 4]), x=x)
    view, coordinates = unbounded_view(model, None), model._coordinates
    target, rows = view.target, np.c_[[-0.51, -0.5, 0.49, 0.5, 2.49, 2.5], np.full(6, 0.3)]
    assert coordinates.plain == plain and target.levels.tolist() == [3, 0]
    assert model._elements.discrete.tolist() == [True, False]
    values = view.values(rows)[1:-1]
    assert values[:, 0].tolist() == [1.5, 1.5, 4, 7]

    priors = jax.vmap(target.log_prior, (0, None))(rows, target.args)
    expected = np.log([0.5, 0.5, 0.3, 0.2])
    expected += stats.halfnorm.logpdf(values[:, 1], scale=1 if plain else values[:, 0])
    np.testing.assert_allclose(priors[1:-1], expected + coordinates.log_jacobian(rows[1:-1]))
    assert priors[0] == priors[-1] == -np.inf

    wanted = np.c_[[7, 5, np.nan], np.full(3, np.nan)]
    cells = coordinates.convert(rows[:3], wanted=wanted).unbounded[:, 0]
    np.testing.assert_array_equal(cells, [2, np.nan, 0.49])
    spread = target.spread(np.repeat(np.linspace(0, 1, 30)[:, None], 2, 1).clip(1e-9, 1 - 1e-9))
    assert np.bincount(np.floor(spread[:, 0] + 0.5).astype(int)).tolist() == [10, 10, 10]


def test_change_point_matches_the_exact_sum(posterior):
    def log_evidence(n):
        gamma = special.gammaln(2 + n.sum()) - (2 + n.sum()) * np.log(1 + len(n))
        return gamma - special.gammaln(n + 1).sum()

    k = np.arange(1, 30)
    logs = np.array([log_evidence(COUNTS[:i]) + log_evidence(COUNTS[i:]) for i in k]) - np.log(29)
    assert abs(posterior.logz - special.logsumexp(logs)) < SIGMAS * posterior.logz_error
    assert_shares(posterior, "k", k, special.softmax(logs))


def test_three_coins_after_two_heads():
    coin = js.Categorical([0.4, 0.4, 0.2], [0.5, 0.6, 0.9])
    found = js.nested(model_of(lambda heads: 2 * jnp.log(heads), heads=coin), seed=0)
    assert abs(found.logz - np.log(0.406)) < SIGMAS * found.logz_error
    assert_shares(found, "heads", coin.values, np.array([0.2463, 0.3547, 0.3990]))
    assert len(found.modes) == 1 and "[0.5, 0.9]" in str(found)


@pytest.mark.slow
def test_hierarchy_matches_the_exact_sum():
    found, z = js.nested(mixture(), seed=0), np.indices((2, 2, 2)).reshape(3, -1).T
    terms = stats.norm.pdf([-1, 0.5, 3], np.array([-1, 2])[z], 2**0.5).prod(axis=1)
    terms *= special.beta(4 - z.sum(axis=1), 2 + z.sum(axis=1)) / special.beta(1, 2)
    assert abs(found.logz - np.log(terms.sum())) < SIGMAS * found.logz_error
    for i, share in enumerate(terms @ z / terms.sum()):
        assert_shares(found, f"z[{i}]", np.arange(2), np.array([1 - share, share]))


def test_whole_values_are_integers_everywhere(posterior):
    rates = jnp.array([1.0, 2.0, 5.0])
    model = js.Model(
        lambda p, d: poisson(d["n"], p["a"] * rates[p["k"]]),
        {"k": js.Categorical([0.2, 0.3, 0.5]), "a": js.Uniform(0, 10)},
        {"n": 10},
        log_prior=lambda p: -rates[p["k"]],
        simulate=lambda key, p, d: {"n": rates[p["k"]]},
    )
    assert model.simulate({"k": 2.0, "a": 1}, 1)["n"] == 5
    assert model.with_parameters(k=1).log_likelihood({"a": 1}) == pytest.approx(poisson(10, 2))
    fit = js.fit(js.combine({"a": model, "b": model.with_data({"n": 20})}).fix(k=2))
    assert fit.values["a"] == pytest.approx(3, rel=1e-3) and type(fit.values["k"]) is int

    assert posterior.samples["k"].dtype == posterior.run.points["k"].dtype == int
    assert type(posterior.mode("k")) is type(posterior.best["k"]) is int
    picked = posterior.derive(lambda p: jnp.asarray(COUNTS)[p["k"]])
    np.testing.assert_array_equal(picked, COUNTS[posterior.samples["k"]])
    assert posterior.mode(lambda p: p["k"] + 1) == posterior.mode("k") + 1
    assert posterior.predict()["n"].shape == (len(picked), 30)


@pytest.mark.slow
def test_fixed_members_still_inform_their_parents():
    fit = js.fit_map(mixture().fix(z=[0, 1, 1]))
    np.testing.assert_allclose(fit.values["w"], [0.25, 0.75], atol=1e-3)
    np.testing.assert_allclose(fit.values["x"], [-1, 1.25, 2.5], atol=1e-3)


def test_shared_parameters_must_offer_the_same_values():
    models = [
        model_of(lambda k: -1.0 * k, k=js.Categorical([0.5, 0.2, 0.3], [0, v, 9])) for v in (1, 2)
    ]
    with pytest.raises(ValueError, match="Specify it alike"):
        js.combine(dict(enumerate(models)))


def test_intervals_end_on_values():
    choices = np.array([1, 2, 4, 8, 16])
    draws = np.repeat(choices, [5, 40, 10, 30, 15])
    marginal = DiscreteMarginal(draws, 100, (1, 16), choices=choices)
    assert marginal.interval(0.7, "hpd").segments == ((2, 2), (8, 8))
    assert marginal.interval(0.71, "hpd").segments == ((2, 2), (8, 16))
    assert tuple(marginal.interval(0.7, "central")) == (2, 8)
    assert tuple(marginal.interval(0.91, "central")) == (1, 16)
    assert tuple(marginal.interval(0.5, "upper")) == (1, 4)
    assert tuple(marginal.interval(0.5, "lower")) == (4, 16)


def test_files_and_averages_keep_it_discrete(posterior, tmp_path):
    posterior.save(tmp_path / "k.npz")
    loaded = js.load(tmp_path / "k.npz", change_point())
    assert loaded.samples["k"].dtype == int and str(loaded) == str(posterior)
    other = js.Categorical(np.arange(1, 30) / 435, np.arange(1, 30))
    with pytest.raises(ValueError, match="prior differs"):
        js.load(tmp_path / "k.npz", change_point().with_parameters(k=other))
    average = js.compare_models({"a": posterior, "b": loaded}).posterior
    assert average.samples["k"].dtype == int


def test_corner_plot_has_a_bar_for_each_value(posterior):
    import matplotlib.pyplot as plt

    axes = posterior.plot(names=["rates[0]", "k", "rates[1]"])
    x, y = axes[1, 1].lines[0].get_data()
    values, counts = np.unique(posterior.samples["k"], return_counts=True)
    np.testing.assert_allclose((x[1::5] + x[2::5]) / 2, values)
    np.testing.assert_allclose(y[1::5], counts / counts.max())
    plt.close(axes[0, 0].figure)
