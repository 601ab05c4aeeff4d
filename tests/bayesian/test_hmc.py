import warnings

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import jaxstat as js
from samplers.hmc import HMC
from tests.support import (
    assert_mean,
    assert_moments,
    model_of,
    normal,
    poisson,
    published,
    two_modes,
    wall,
)

PUBLISHED = [
    "crab",
    "eight_schools",
    "kilpisjarvi_mod",
    "garch",
    "gp_pois_regr",
    "low_dim_gauss_mix",
    "diamonds",
]
SEEDS = pytest.mark.parametrize(
    "seeds", [range(2), pytest.param(range(2, 40), marks=pytest.mark.slow)], ids=["few", "many"]
)


def converged(model, **options):
    posterior = js.hmc(model, **{"seed": 0} | options)
    assert posterior.converged
    assert min(np.nanmin(ess) for ess in posterior.ess.values()) >= options.get("target_ess", 1000)
    return posterior


def tolerant(model, **options):
    """A run that may fail, but then warns exactly once."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        posterior = js.hmc(model, **options)
    assert [w.category for w in caught] == [js.JaxstatWarning] * (not posterior.converged)
    return posterior


@SEEDS
@pytest.mark.parametrize("name", PUBLISHED)
def test_published_posteriors(name, seeds):
    problem = published(name)
    model, answer = problem.model(), problem.answer()
    for seed in seeds:
        chains = dict(converged(model, seed=seed).chains)
        chains |= jax.vmap(jax.vmap(problem.derived))(chains)
        for key, sd in answer.sd.items():
            assert_moments(np.asarray(chains[key]), answer.mean[key], sd, answer.ess)


def test_tiny_and_mixed_scales():
    model = model_of(
        lambda F, index: poisson(30, 1e12 * F), F=js.Free(1e-10), index=js.Measured(2, 0.1)
    )
    chains = converged(model).chains
    assert_moments(chains["F"], 3.1e-11, 5.5678e-12)
    assert_moments(chains["index"], 2, 0.1)


@pytest.mark.parametrize("spec", [js.Free(0), js.Free(1), js.Uniform(-1e7, 1e7)], ids=repr)
def test_warm_up_freezes_no_parameter(spec):
    together = js.Model(
        lambda p, sd: normal(jnp.array(list(p.values())), 0, sd),
        dict.fromkeys("abc", spec),
        [1e-11, 1, 1e6],
    )
    for chains, sd in zip(converged(together).chains.values(), together.data, strict=True):
        assert_moments(chains, 0, sd)
    alone = js.Model(lambda p, sd: normal(p["x"], 0, sd), {"x": spec}, 1.0)
    for sd in together.data:
        assert_moments(converged(alone.with_data(sd)).chains["x"], 0, sd)


def test_every_kind_of_prior_is_sampled_as_itself():
    priors = {
        "uniform": js.Uniform(2, 5),
        "log_uniform": js.LogUniform(1e-12, 1e-3),
        "truncated": js.TruncatedNormal(0, 1, -np.inf, -2),
        "half": js.HalfNormal(3),
        "log_normal": js.LogNormal(1, 0.4),
        "exponential": js.Exponential(1e9),
        "gamma": js.Gamma(3, scale=2),
        "other_gamma": js.Gamma(0.7, scale=1e-3),
        "beta": js.Beta(0.5, 3),
        "student": js.StudentT(9, 1, 2),
        "density": js.Density(lambda x: jnp.log(x), 0, 1),
        "pair": js.MultivariateNormal([1, 2], [[1, 0.9], [0.9, 1]]),
        "shares": js.Dirichlet([1, 2, 5]),
        "angle": js.Uniform(-1, 1, periodic=True),
    }
    chains = converged(js.Model(lambda p, _: 0.0, priors)).chains
    for name, prior in priors.items():
        if prior.event_ndim:
            assert_moments(chains[name], prior.mean, prior.sd)
        else:
            assert_moments(np.asarray(prior.cdf(chains[name])), 0.5, 12**-0.5)


def test_a_best_fit_on_a_bound():
    chains = converged(model_of(lambda s: poisson(1, s + 3), s=js.Free(0, low=0))).chains
    assert_moments(chains["s"], 1.25, (3 - 1.25**2) ** 0.5)


@pytest.mark.parametrize("kernel", ["auto", "nuts"])
def test_a_wall_is_a_rejection_not_a_divergence(kernel):
    model = model_of(
        lambda x, y: -((x + 1) ** 2) - (y - 2) ** 2 + wall(x >= 0), x=js.Free(1), y=js.Free(0)
    )
    posterior = converged(model, kernel=kernel)
    exact = stats.truncnorm(2**0.5, np.inf, -1, 0.5**0.5)
    assert (posterior.divergences, posterior.kernel) == (0, kernel.replace("auto", "jittered"))
    assert_moments(posterior.chains["x"], exact.mean(), exact.std())
    assert_moments(posterior.chains["y"], 2, 0.5**0.5)


def test_log_prior_hides_what_the_likelihood_does_behind_it():
    model = model_of(
        lambda x, y: jnp.log(x) + 0 * jnp.sqrt(x - y),
        lambda x, y: wall(y < x),
        x=js.Uniform(0, 1),
        y=js.Uniform(0, 1),
    )
    assert_moments(converged(model).chains["x"], 0.75, (0.6 - 0.75**2) ** 0.5)


def test_counts_at_the_extremes():
    model = model_of(
        lambda s, big, on: (
            poisson(np.array([0, 3]), s * np.array([0, 1]))
            + poisson(1e7, big)
            - js.wstat(5, 0, 0.2, on) / 2
        ),
        s=js.Free(2, 0),
        big=js.Free(1, 0),
        on=js.Free(5, 1),
    )
    chains = converged(model).chains
    exact = stats.make_distribution(stats.gamma)(a=6)
    exact = stats.truncate(exact, lb=1)
    assert_moments(chains["s"], 4, 2)
    assert_moments(chains["big"], 1e7 + 1, 1e7**0.5)
    assert_moments(chains["on"], exact.mean(), exact.standard_deviation())


def test_a_mode_on_a_periodic_seam():
    model = model_of(
        lambda phi: 20 * jnp.cos(phi - 0.05), phi=js.Uniform(0, 2 * np.pi, periodic=True)
    )
    posterior = converged(model)
    phi, error = posterior.chains["phi"], 5 * 0.2265 / posterior.ess["phi"] ** 0.5
    assert 0 <= phi.min() < phi.max() < 2 * np.pi
    assert_mean(np.sin(phi - 0.05), 0)
    assert (posterior.mean("phi"), posterior.sd("phi")) == pytest.approx((0.05, 0.2265), abs=error)
    ends = (2 * np.pi + 0.05 - 0.2255, 0.05 + 0.2255)
    assert tuple(posterior.interval("phi")) == pytest.approx(ends, abs=1.5 * error)


@pytest.mark.parametrize("noise", [None, 0.01], ids=["no data", "strong data"])
def test_a_funnel_written_as_a_hierarchy_is_right(noise):
    y = np.random.default_rng(0).normal(size=9)
    model = model_of(
        lambda v, x: normal(y, x, noise) if noise else 0.0,
        v=js.Normal(0, 3),
        x=lambda p: js.Normal(0, jnp.exp(p["v"] / 2), size=9),
    )
    v = np.linspace(-20, 20, 4001)
    weight = stats.norm.pdf(v, 0, 3)
    if noise:
        weight *= stats.norm.pdf(y[:, None], 0, np.sqrt(np.exp(v) + noise**2)).prod(axis=0)
    mean = np.average(v, weights=weight)
    assert_moments(
        converged(model).chains["v"], mean, np.average((v - mean) ** 2, weights=weight) ** 0.5
    )


def test_bounds_that_move():
    model = model_of(
        lambda a, b, c: 0.0,
        a=js.Uniform(0, 1),
        b=lambda p: js.Uniform(0, p["a"]),
        c=lambda p: js.TruncatedNormal(p["a"], 1, p["a"], np.inf),
    )
    chains = converged(model).chains
    assert_moments(chains["b"], 1 / 4, (1 / 9 - 1 / 16) ** 0.5)
    assert_moments(chains["c"] - chains["a"], stats.halfnorm.mean(), stats.halfnorm.std())


def test_a_fixed_member_informs_its_hierarchy():
    model = model_of(
        lambda mu, x: 0.0, mu=js.Normal(0, 1), x=lambda p: js.Normal(p["mu"], 1, size=2)
    )
    assert_moments(converged(model.fix(**{"x[0]": 2})).chains["mu"], 1, 0.5**0.5)
    assert_moments(converged(model.fix(x=3)).chains["mu"], 2, 3**-0.5)


@SEEDS
def test_a_bare_funnel_is_right_or_says_that_it_is_not(seeds):
    model = model_of(
        lambda v, x: normal(v, 0, 3) + normal(x, 0, jnp.exp(v / 2)),
        v=js.Free(0),
        x=js.Free(np.zeros(9)),
    )
    for seed in seeds:
        if (posterior := tolerant(model, seed=seed)).converged:
            assert_moments(posterior.chains["v"], 0, 3)
        else:
            assert posterior.kernel == "nuts"


@SEEDS
def test_a_heavy_tail(seeds):
    model = model_of(lambda x: js.StudentT(3).log_prob(x).sum(), x=js.Free(np.zeros(3)))
    for seed in seeds:
        x = converged(model, seed=seed).chains["x"]
        assert_moments(stats.t(3).cdf(x), 0.5, 12**-0.5)
        assert_mean(np.abs(x) > stats.t(3).ppf(0.99), 0.02)


@pytest.mark.parametrize(
    ("function", "spec"),
    [
        (lambda a, b: normal(a), js.Free(1)),
        (lambda a, b: normal(a + b), js.Free(1)),
        (lambda a, b: normal(a) - 1 / b, js.Free(1, low=0)),
        (lambda a, b: normal(a) - b - jnp.log(b), js.Free(1, low=0)),
    ],
    ids=["unused", "ridge", "at infinity", "at zero"],
)
def test_an_improper_posterior(function, spec):
    with pytest.warns(js.JaxstatWarning, match="improper"):
        posterior = js.hmc(model_of(function, a=js.Free(0), b=spec), seed=0)
    assert not posterior.converged
    assert repr(posterior).startswith("NOT CONVERGED")


@SEEDS
def test_chains_that_cannot_weigh_two_modes_do_not_converge(seeds):
    model = model_of(two_modes, x=js.Uniform(-10, 10))
    for seed in seeds:
        if (posterior := tolerant(model, seed=seed)).converged:
            assert_mean(posterior.chains["x"] > 0, 0.2)


def test_a_negligible_mode_holds_no_chain():
    model = model_of(
        lambda x: jnp.logaddexp(normal(x, -4, 0.3), normal(x, 4, 0.3) - 60), x=js.Uniform(-10, 10)
    )
    assert_moments(converged(model).chains["x"], -4, 0.3)


@pytest.fixture(scope="module")
def banana():
    return model_of(lambda x, y: normal(x) + normal(y, x * x, 0.5), x=js.Free(0), y=js.Free(0))


def test_the_same_seed_gives_the_same_draws(banana):
    first = js.hmc(banana, target_ess=100, max_evaluations=1e7)
    assert np.array_equal(
        first.samples["x"],
        js.hmc(banana, target_ess=100, max_evaluations=1e7, seed=first.seed).samples["x"],
    )
    keyed = [
        js.hmc(banana, seed=key).samples["x"]
        for key in (jax.random.key(3), jax.random.PRNGKey(3), 4)
    ]
    assert np.array_equal(keyed[0], keyed[1])
    assert not np.array_equal(keyed[0][:9], keyed[2][:9])


def test_options_change_the_run(banana):
    assert_moments(converged(banana, target_ess=8000).chains["y"], 1, 1.5)
    many = converged(banana, chains=64)
    assert len(many.chains["x"]) == 64
    assert_moments(many.chains["y"], 1, 1.5)
    with pytest.warns(js.JaxstatWarning, match="max_evaluations"):
        assert js.hmc(banana, max_evaluations=6000, seed=0).num_evaluations < 7000


def test_a_start_finds_a_tiny_allowed_region():
    model = model_of(lambda x: normal(x, 3, 1e-9) + wall(abs(x - 3) < 1e-7), x=js.Uniform(0, 10))
    assert_moments(converged(model, start={"x": 3}).chains["x"], 3, 1e-9)


@pytest.mark.parametrize(
    ("moment", "draws"),
    [(lambda state: state.blocks == 2, 64), (lambda state: state.kept.transitions, 5000)],
    ids=["warm-up", "sampling"],
)
def test_ctrl_c_keeps_what_was_sampled(banana, monkeypatch, moment, draws):
    block = HMC.block

    def interrupted(self, state):
        if moment(state):
            raise KeyboardInterrupt
        return block(self, state)

    monkeypatch.setattr(HMC, "block", interrupted)
    with pytest.warns(js.JaxstatWarning, match="interrupted"):
        posterior = js.hmc(banana, seed=0, target_ess=20000)
    assert not posterior.converged
    assert len(posterior.samples["x"]) >= draws
    assert "NOT CONVERGED" in repr(posterior)


def test_progress(banana, capsys):
    js.hmc(banana, seed=0, progress=False)
    assert not capsys.readouterr().err
    js.hmc(banana, seed=0, progress=True)
    assert "hmc" in capsys.readouterr().err


@pytest.mark.parametrize(
    "seeds", [range(20), pytest.param(range(20, 200), marks=pytest.mark.slow)], ids=["few", "many"]
)
def test_priors_far_wider_than_the_posterior(seeds):
    times = np.linspace(0, 10, 50)
    counts = np.random.default_rng(0).poisson(200 * np.exp(-times / 2) + 10)

    def decay(most):
        wide = js.Uniform(0, most)
        return model_of(
            lambda a, life, b: poisson(counts, a * jnp.exp(-times / life) + b),
            a=wide,
            life=js.Uniform(0, most / 100),
            b=wide,
        )

    reference = converged(decay(1e3), target_ess=40_000, kernel="nuts")
    model = decay(1e6)
    for seed in seeds:
        life = converged(model, seed=seed).chains["life"]
        assert_moments(life, reference.mean("life"), reference.sd("life"), 40_000)


def test_a_sparse_dirichlet():
    prior = js.Dirichlet([0.1] * 4)
    assert_moments(converged(model_of(lambda f: 0.0, f=prior)).chains["f"], prior.mean, prior.sd)


@pytest.mark.parametrize("budget", [1, 100, 1000])
def test_a_tiny_budget_gives_a_verdict(banana, budget):
    assert not tolerant(banana, max_evaluations=budget, seed=0).converged
